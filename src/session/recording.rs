//! Writing a holder's record as it goes. No fault in that fails a request.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::Holder;
use crate::client::{Caller, Context, Held, Invocation, Target};
use crate::error::{Code, FileContext, Result};
use crate::lease::{Handle, Lease};
use crate::platform::{self, files};
use crate::record::{Game, Head, Latest, Line, Outcome, Record, RecordId, Records, Step};
use crate::registry::{Instance, Registry};
use crate::settings::Recording;
use crate::wire::Answer;

/// After every earlier note of this process.
fn post(context: &Context, work: impl Fn(&Registry) -> Result<()> + Send + 'static) {
    if context.settings().recording == Recording::On {
        let registry = context.registry.clone();
        let warn = |error| tracing::warn!("cannot keep the record of a lease: {error}");
        context.arbiter.post(move || work(&registry).unwrap_or_else(warn));
    }
}

pub fn open(holder: &Holder, Held { lease, instances, .. }: &Held) {
    let head = Head::new(Head::id_of(lease.handle()), &lease.terms.holder, true);
    let (instances, is_agents) = (instances.clone(), holder.agent.is_some());
    post(holder.context(), move |registry| {
        let mut lines = Vec::new();
        for (seat, instance) in instances.iter().enumerate() {
            lines.push(Latest::introduce(
                Latest::read(registry, instance.process)?,
                instance,
                seat,
            ));
            // A pool resets a test's game before anyone else has it.
            if is_agents || instance.entry.pool.is_none_or(|pool| !pool.resets) {
                Latest::Played { record: head.id.clone(), by: None }
                    .note(registry, instance.process)?;
            }
        }
        for (seat, instance) in instances.iter().enumerate() {
            let file =
                instance.entry.start.as_ref().and_then(|it| start_file(registry, instance, it));
            let start = file.map(|file| Records::read_file(&file)).transpose()?.flatten();
            let steps = start.iter().flat_map(Record::steps).cloned();
            lines.extend(steps.map(|it| Line::Step(Step { seat, at: head.at, ..it }.into())));
        }
        match instances.is_empty() {
            true => Ok(()),
            false => Records::of(registry).create(head.clone(), lines),
        }
    });
}

/// Keeps the steps so far, for the records of the games that are forked from here.
pub fn keep_start(context: &Context, target: &Target, start: String) {
    let Target { instance, lease: Some(lease) } = target.clone() else { return };
    post(context, move |registry| {
        let record = Records::of(registry).read(&Head::id_of(lease.handle()))?;
        let Some((mut record, file)) = record.zip(start_file(registry, &instance, &start)) else {
            return Ok(());
        };
        let seat = seat_of(&lease, &instance);
        record.lines.retain(|line| matches!(line, Line::Step(step) if step.seat == seat));
        files::write_volatile(&file, record.text().as_bytes()).at("write", &file)
    });
}

fn start_file(registry: &Registry, game: &Instance, start: &str) -> Option<PathBuf> {
    let entry = &game.entry;
    let name = format!("{:?}", (start, entry.seed, entry.stepped, &entry.saves));
    let ending = format!("start.{:x}", xxhash_rust::xxh3::xxh3_64(name.as_bytes()));
    Some(registry.slot_file(entry.slot.as_ref()?, &ending))
}

fn seat_of(lease: &Lease, game: &Instance) -> usize {
    lease.instances().iter().position(|seat| seat.process == game.process).unwrap_or(0)
}

/// Where a holder's next line about a game goes.
#[derive(Clone)]
enum Place {
    Lease {
        record: RecordId,
        seat: usize,
    },
    /// With the instance's latest as it was beforehand, since that goes when the instance ends.
    Run {
        game: Arc<Instance>,
        holder: String,
        before: Arc<OnceLock<Latest>>,
    },
}

impl Place {
    /// To be taken before the game is sent anything.
    fn of(holder: &Holder, Target { instance, lease }: &Target) -> Self {
        if let Some(lease) = lease {
            return Self::Lease {
                record: Head::id_of(lease.handle()),
                seat: seat_of(lease, instance),
            };
        }
        let (before, process) = (Arc::new(OnceLock::new()), instance.process);
        let found = Arc::clone(&before);
        post(holder.context(), move |registry| {
            Latest::read(registry, process)
                .map(|it| it.into_iter().for_each(|it| _ = found.set(it)))
        });
        // Each has a name of its own, with its pid.
        let is_shell = holder.client.caller == Caller::Shell;
        let holder = if is_shell { "the command line".into() } else { holder.client.name.clone() };
        Self::Run { game: instance.clone().into(), holder, before }
    }

    fn seat(&self) -> usize {
        if let Self::Lease { seat, .. } = self { *seat } else { 0 }
    }

    fn record(&self, registry: &Registry, writes: bool) -> Result<Option<RecordId>> {
        match self {
            Self::Lease { record, .. } => Ok(Some(record.clone())),
            Self::Run { game, holder, before } => {
                let latest = Latest::read(registry, game.process)?.or(before.get().cloned());
                Latest::run_of(latest, registry, game, holder, writes)
            }
        }
    }
}

/// A command under way. If it has been sent, it is recorded even if its caller gives up.
pub struct Pending<'a> {
    holder: &'a Holder,
    /// `None` if it is not to be recorded.
    place: Option<Place>,
    call: &'a Invocation,
    at: f64,
}

impl<'a> Pending<'a> {
    pub fn new(holder: &'a Holder, target: &Target, call: &'a Invocation) -> Self {
        let place = call.sent.is_some().then(|| Place::of(holder, target));
        Self { holder, place, call, at: platform::unix_time() }
    }

    pub fn end(&self, outcome: Result<&Answer, &crate::Error>) {
        let Self { holder, call, at, .. } = *self;
        let Some((sent, place)) = call.take_sent().zip(self.place.clone()) else { return };
        let step = Step {
            seat: place.seat(),
            at,
            took_ms: ((platform::unix_time() - at) * 1e4).round() / 10.0,
            command: call.command.clone(),
            args: call.args.clone(),
            scene: call.scene.clone(),
            mutation: sent.is_mutation,
            expect_exit: call.expect_exit,
            data: outcome.map(|answer| answer.data.clone()).unwrap_or_default(),
            digest: None,
            error: outcome.err().cloned(),
            logged: sent.logged,
            trace: sent.trace.read().unwrap_or_default(),
        };
        if holder.context().settings().recording == Recording::ForTheCaller {
            holder.state().step = Some(step.bounded());
            return;
        }
        post(holder.context(), move |registry| match place.record(registry, step.mutation)? {
            Some(id) => Records::of(registry).add(&id, &Line::Step(step.clone().bounded().into())),
            None => Ok(()),
        });
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.call.is_sent() {
            self.end(Err(&Code::Timeout.error("its caller gave up on it")));
        }
    }
}

/// A restart under way.
pub struct Restart(Place);

impl Restart {
    pub async fn begin(holder: &Holder, old: &Target) -> Self {
        let place = Place::of(holder, old);
        crate::arbiter::flush().await;
        Self(place)
    }

    pub fn end(self, context: &Context, new: &Instance) {
        let (Self(place), new) = (self, new.clone());
        post(context, move |registry| {
            let Some(record) = place.record(registry, true)? else { return Ok(()) };
            Records::of(registry).add(&record, &Line::Game(Game::of(&new, place.seat()).into()))?;
            let by =
                if let Place::Run { holder, .. } = &place { Some(holder.clone()) } else { None };
            Latest::Played { record, by }.note(registry, new.process)
        });
    }
}

/// Returns the record as it then is, if that is `wanted`.
pub fn verdict(
    context: &Context,
    lease: &Handle,
    outcome: Outcome,
    wanted: bool,
) -> Option<Record> {
    let (records, id) = (Records::of(&context.registry), Head::id_of(lease));
    let warn = |error| tracing::warn!("cannot keep the record of a lease: {error}");
    records.add(&id, &Line::Verdict(outcome)).unwrap_or_else(warn);
    wanted.then(|| records.read(&id).map_err(warn).ok().flatten()).flatten()
}
