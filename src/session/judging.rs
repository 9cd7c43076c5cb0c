//! The requests that read a lease's account: `verdict` and `errors`.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::cases::{Facts, Inquiry};
use super::{Holder, recording};
use crate::client::{Context, Errand, Invocation, Place, Target};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::lease::{Handle, Lease};
use crate::platform::Moment;
use crate::protocol::{self, EngineErrors, Errors, Judged, Verdict};
use crate::record::{Outcome, Record};
use crate::registry::{ErrorPolicy, Instance, InstanceId, Rules};
use crate::verdict::{self, Account, CallNote, Case, Evidence, Fate, Fault, Finding, Logged, Note};
use crate::wire::{Image, Instruction};

/// For an answer, after which a game counts as hung.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same for one that has already let a call go unanswered.
const SECOND_CHANCE: Duration = Duration::from_secs(3);
const CALLS_KEPT: usize = 1000;

/// An account, as it has been read.
#[derive(Default)]
struct History {
    /// Unless it has ended with its games.
    lease: Option<Lease>,
    fence: u64,
    began: f64,
    rules: Rules,
    has_ports: bool,
    /// Each is one process, and then those that restarts have put in its place.
    games: Vec<Vec<Run>>,
    told: HashSet<u64>,
    calls: Vec<CallNote>,
    has_all_calls: bool,
}

struct Run {
    instance: Instance,
    may_end: Option<i32>,
    logged: Vec<Logged>,
}

impl History {
    async fn read(context: &Context, handle: &Handle) -> Result<Self> {
        // What this process has posted is written first.
        crate::arbiter::flush().await;
        let account = Account::of(&context.registry, handle);
        let read = move |_: &Context| Ok((account.notes()?, account.calls()?));
        let (notes, (calls, has_all_calls)) = context.files(read).await?;
        let lease = match context.lease(handle).await {
            Err(error) if error.code == Code::LeaseLost || notes.is_empty() => return Err(error),
            Ok(_) if notes.is_empty() => {
                let none = Code::IoError.error("there is no account of this lease in the registry");
                return Err(none.hint("an agent's lease has none, and a deleted one is lost"));
            }
            lease => lease.ok(),
        };
        let mut history = Self { lease, calls, has_all_calls, ..Self::default() };
        notes.into_iter().for_each(|note| history.take_in(note));
        Ok(history)
    }

    fn take_in(&mut self, note: Note) {
        match note {
            Note::Began { fence, at, rules, has_ports, .. } => {
                (self.fence, self.began, self.rules, self.has_ports) =
                    (fence, at, rules, has_ports);
            }
            Note::Seated(seat) => {
                let run = Run { instance: seat.instance(), may_end: None, logged: Vec::new() };
                let follows = |it: &Run| Some(it.instance.id()) == seat.replaces.as_ref();
                match self.games.iter_mut().find(|game| game.iter().any(follows)) {
                    Some(game) => game.push(run),
                    None => self.games.push(vec![run]),
                }
            }
            Note::MayEnd(id, status) => self.change(&id, |run| run.may_end = Some(status)),
            Note::Logged(id, logged) => self.change(&id, |run| run.logged = logged),
            Note::Told(keys) => self.told.extend(keys),
        }
    }

    fn change(&mut self, id: &InstanceId, change: impl FnOnce(&mut Run)) {
        self.games.iter_mut().flatten().find(|run| run.instance.id() == id).map(change);
    }

    fn calls_to<'a>(&'a self, runs: &'a [Run]) -> impl DoubleEndedIterator<Item = &'a CallNote> {
        self.calls.iter().filter(|call| runs.iter().any(|run| *run.instance.id() == call.instance))
    }

    fn inquiry<'a>(&self, holder: &'a Holder, run: &'a Run) -> Inquiry<'a> {
        let last_call = self.calls_to(std::slice::from_ref(run)).next_back();
        let patience = match last_call.is_some_and(|call| call.was_silent) {
            true => SECOND_CHANCE,
            false => PATIENCE.max(holder.context().settings().command_timeout.unwrap_or_default()),
        };
        Inquiry { holder, instance: &run.instance, fence: self.fence, patience }
    }

    async fn facts(&self, holder: &Holder, game: &[Run]) -> Result<Vec<Facts>> {
        let facts =
            |run| self.inquiry(holder, run).facts(run.may_end.is_some(), run.logged.clone());
        try_join_all(Vec::from_iter(game.iter().map(facts))).await
    }

    fn faults(&self, holder: &Holder, run: &Run, facts: &Facts) -> Result<Vec<Fault>> {
        let (settings, calls) = (holder.context().settings(), std::slice::from_ref(run));
        let case = Case {
            errors: facts.errors.clone(),
            fate: facts.fate.clone(),
            may_end: run.may_end,
            is_unobserved: self.has_ports && self.calls_to(calls).next().is_none(),
        };
        let rules = settings.rules_for(&run.instance.entry, &self.rules);
        let mut faults = verdict::judge(&case, &rules)?;
        if self.rules.errors == Some(ErrorPolicy::Fail) && !facts.has_errors {
            let name = &run.instance.identity().name;
            let line = format!("{name} cannot report errors, despite errors=\"fail\"");
            faults.push(Fault { key: line.clone(), line, fails: false });
        }
        Ok(faults)
    }

    fn call_lines(&self, game: &[Run]) -> Vec<String> {
        let line = |CallNote { at, request, outcome, .. }: &CallNote| {
            format!("{:7.3}s {request} -> {outcome}", (at - self.began).max(0.0))
        };
        let mut lines = Vec::from_iter(self.calls_to(game).map(line));
        if !self.has_all_calls {
            let left_out = ..lines.len().saturating_sub(CALLS_KEPT);
            lines.splice(left_out, ["(the calls before these were not kept)".into()]);
        }
        lines
    }
}

pub async fn verdict(
    holder: &Holder,
    Verdict { lease, report, failed }: Verdict,
    place: &Place,
) -> Result<Judged> {
    let context = holder.context();
    let history = History::read(context, &lease).await?;
    let facts = Vec::from_iter(history.games.iter().map(|game| history.facts(holder, game)));
    let (facts, mut findings, mut told) = (try_join_all(facts).await?, Vec::new(), Vec::new());
    for (game, facts) in history.games.iter().zip(&facts) {
        let (mut failures, mut warnings) = (Vec::new(), Vec::new());
        for (run, facts) in game.iter().zip(facts) {
            for Fault { key, line, fails } in history.faults(holder, run, facts)? {
                let key = format!("{} {key}", game[0].instance.id());
                let key = xxhash_rust::xxh3::xxh3_64(key.as_bytes());
                if !history.told.contains(&key) && !told.contains(&key) {
                    told.push(key);
                    if fails { &mut failures } else { &mut warnings }.push(line);
                }
            }
        }
        let last = game[game.len() - 1].instance.identity();
        let (name, id) = (last.name.clone(), last.id.clone());
        findings.push(Finding { name, id, failures, warnings, evidence: None });
    }
    if report.is_some() && (failed || findings.iter().any(|it| !it.failures.is_empty())) {
        for ((finding, game), facts) in findings.iter_mut().zip(&history.games).zip(facts) {
            finding.evidence = Some(evidence(holder, &history, game, facts, place).await?);
        }
    }
    let (account, is_visited) =
        (Account::of(&context.registry, &lease), context.settings().visitor.is_some());
    let conclude = move |context: &Context| {
        if !told.is_empty() {
            account.add(&Note::Told(told))?;
        }
        let all = |of: fn(&Finding) -> &[String]| findings.iter().flat_map(of).cloned().collect();
        let (failures, warnings): (Vec<_>, _) = (all(|it| &it.failures), all(|it| &it.warnings));
        let outcome = Outcome {
            at: crate::platform::unix_time(),
            failed: failed || !failures.is_empty(),
            failures,
            warnings,
        };
        let evidence = findings.iter_mut().find_map(|finding| finding.evidence.as_mut());
        let record = recording::verdict(context, &lease, outcome, evidence.is_some());
        evidence.into_iter().for_each(|it| it.record = record.as_ref().map(Record::text));
        Ok(match is_visited {
            true => Judged { findings, ..Judged::default() },
            false => verdict::write_up(findings, None, report.as_deref()),
        })
    };
    context.files(conclude).await
}

async fn evidence(
    holder: &Holder,
    history: &History,
    game: &[Run],
    facts: Vec<Facts>,
    place: &Place,
) -> Result<Evidence> {
    let last = &game[game.len() - 1];
    let picture = match (facts.last().map(|it| &it.fate), &history.lease) {
        (Some(Fate::Running), Some(lease)) => picture(holder, &last.instance, lease, place).await,
        (Some(Fate::Silent(_)), _) => Err(Code::Timeout.error("the game does not answer")),
        _ => Err(Code::InstanceGone.error("the game has ended")),
    };
    let is_running = facts.last().is_some_and(|it| it.fate == Fate::Running);
    let snapshot = match is_running && last.instance.entry.is_addons_game() {
        true => Some(snapshot(holder, &last.instance).await),
        false => None,
    };
    let mut log = history.inquiry(holder, last).log().await?;
    if last.instance.entry.slot.is_none() {
        log = format!("no log: {}", crate::launch::not_ours(&last.instance));
    } else if log.is_empty() {
        log.extend(facts.iter().map(|it| it.output.as_str()));
    }
    let errors = Vec::from_iter(facts.into_iter().flat_map(|it| it.errors));
    let (calls, errors) = (history.call_lines(game), Logged::with_stacks(&errors));
    Ok(Evidence {
        calls,
        errors,
        log: log.lines().map(Into::into).collect(),
        picture,
        snapshot,
        record: None,
    })
}

/// Read without the lease, so that no error which it causes is the test's.
async fn snapshot(holder: &Holder, of: &Instance) -> String {
    let (contact, request) = (holder.client.contact(of), Instruction::new("snapshot"));
    match contact.ask_within(&request, SECOND_CHANCE).await {
        Ok(mut answer) => answer.take_screen("snapshot").unwrap_or_default(),
        Err(error) => format!("no snapshot: {error}"),
    }
}

async fn picture(holder: &Holder, of: &Instance, lease: &Lease, place: &Place) -> Result<Image> {
    let target = Target { instance: of.clone(), lease: Some(lease.clone()) };
    let timeout = Some(Duration::from_secs(5));
    let call = Invocation { timeout, ..Invocation::new("screenshot", Json::empty_object()) };
    let errand =
        Errand::new(&holder.client, &target, Moment::now(), Duration::from_secs(2), &|_| ());
    let answer = errand.call(&call, place).await?;
    let none = || Code::CommandFailed.error("\"screenshot\" ran, but returned no image");
    answer.images.into_iter().next().ok_or_else(none)
}

pub async fn errors(holder: &Holder, request: Errors) -> Result<EngineErrors> {
    let history = History::read(holder.context(), &request.lease).await?;
    let is_meant = |game: &&Vec<Run>| match &request.instance {
        Some(id) => game.iter().any(|run| run.instance.answers_to(id)),
        None => history.games.len() == 1,
    };
    let unknown = || protocol::invalid("instance", "it must be the id of one game of the lease");
    let game = history.games.iter().find(is_meant).ok_or_else(unknown)?;
    let (name, mut errors) = (&game[0].instance.identity().name, Vec::<Logged>::new());
    for facts in history.facts(holder, game).await? {
        if !facts.has_errors {
            return Err(Code::CommandFailed
                .error(format!("{name} cannot report its errors"))
                .hint(
                    "it takes the addon of `gmcp init godot`; before Godot 4.5, gmcp must start it",
                ));
        } else if let Fate::Silent(cause) = facts.fate {
            return Err(Code::Timeout.error(cause));
        }
        let first = errors.last().map_or(0, |it| it.index + 1);
        errors.extend(facts.errors.into_iter().map(|it| Logged { index: first + it.index, ..it }));
    }
    errors.retain(|it| request.warnings || !it.is_warning());
    Ok(EngineErrors { errors })
}
