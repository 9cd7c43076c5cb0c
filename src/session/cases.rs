//! Finding out what each process under a lease has logged, and what has become of it.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::Holder;
use crate::client::Context;
use crate::error::{Code, Result};
use crate::plan::LogReader;
use crate::platform::Moment;
use crate::registry::Instance;
use crate::verdict::{End, Ending, Fate, LastWords, Logged};
use crate::wire::{Instruction, LeaseKind, lines};
use crate::{engines, launch};

/// How long a game has to end once it has been told to.
const ENDS_WITHIN: Duration = Duration::from_secs(10);
/// How long its supervisor may take to say how it has.
const NOTED_WITHIN: Duration = Duration::from_secs(6);
/// A game keeps some thousand entries.
const MOST_PAGES: usize = 64;

/// One process, as the lease with this fence sees it.
#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub holder: &'a Holder,
    pub instance: &'a Instance,
    pub fence: u64,
    /// For each answer.
    pub patience: Duration,
}

pub struct Facts {
    /// The game's own, with the warnings.
    pub errors: Vec<Logged>,
    pub fate: Fate,
    /// What it has printed under the lease.
    pub output: String,
    /// Whether its errors would be among them.
    pub has_errors: bool,
}

impl Inquiry<'_> {
    /// `known` are its errors as they were last read.
    pub async fn facts(self, is_ending: bool, known: Vec<Logged>) -> Result<Facts> {
        let (context, instance) = (self.holder.context(), self.instance);
        let contact = self.holder.client.contact(instance);
        if is_ending {
            contact.ends_within(ENDS_WITHIN).await;
        }
        let asked = match context.is_dead(instance.process) {
            true => Ok(None),
            false => self.ask().await,
        };
        let fate = match asked {
            Ok(Some(errors)) => {
                let output = String::new();
                return Ok(Facts { errors, fate: Fate::Running, output, has_errors: true });
            }
            Err(lost) if lost.code == Code::LeaseLost => return Err(lost),
            // A crash handler may take its time.
            Err(fault) if !contact.ends_within(Duration::from_secs(1)).await => {
                Fate::Silent(fault.message)
            }
            _ if context.is_dead(instance.process) => return self.remains(known).await,
            _ => Fate::Running,
        };
        // A log can be long, and only some engines' say anything of errors.
        let is_telling = engines::errors_in(&instance.entry, "").is_some();
        let log = if is_telling { self.log().await? } else { String::new() };
        Ok(self.with_output(known, fate, &log))
    }

    /// Its errors, if it can tell them. One with gmcp's addon that cannot must still answer.
    pub async fn ask(self) -> Result<Option<Vec<Logged>>> {
        #[derive(Deserialize)]
        struct Page {
            errors: Vec<Logged>,
            next_offset: Option<f64>,
        }
        let (contact, entry) = (self.holder.client.contact(self.instance), &self.instance.entry);
        if entry.errors.is_none() {
            if entry.is_addons_game() {
                contact.probe(self.patience).await?;
            }
            return Ok(None);
        }
        let (mut errors, mut args) = (Vec::new(), json!({"scope": "lease", "limit": 1000}));
        for _ in 0..MOST_PAGES {
            let (fence, lease) = (Some(self.fence), Some(LeaseKind::Explicit));
            let request = Instruction::new("get_errors");
            let request = Instruction { args: args.clone().into(), fence, lease, ..request };
            let answer = contact.ask_within(&request, self.patience).await?;
            let unreadable = |cause| lines::broken(format!("errors that cannot be read: {cause}"));
            let page: Page = answer.data.read().map_err(unreadable)?;
            errors.extend(page.errors);
            match page.next_offset.filter(|_| answer.data.get("has_more") == true) {
                Some(offset) => args["offset"] = (offset as u64).into(),
                None => return Ok(Some(errors)),
            }
        }
        Err(lines::broken(format!("more than {MOST_PAGES} pages of errors")))
    }

    /// The log of its slot, under the lease.
    pub async fn log(self) -> Result<String> {
        let (slot, fence) = (self.instance.entry.slot.clone(), self.fence);
        let read = move |it: &Context| {
            let whole = slot.map(|slot| LogReader::new(&it.registry, &slot).read());
            Ok(launch::under_lease(&whole.unwrap_or_default(), fence).to_owned())
        };
        self.holder.context().files(read).await
    }

    async fn remains(self, mut errors: Vec<Logged>) -> Result<Facts> {
        let until = Moment::now() + NOTED_WITHIN;
        let (ending, words) = loop {
            let instance = self.instance.clone();
            let look = move |Context { registry, .. }: &Context| {
                let slot = instance.entry.slot.as_ref();
                let may_come = slot.map(|it| registry.is_supervised(it)).transpose()? == Some(true);
                let ending = Ending::read(registry, instance.id())?;
                Ok((may_come, ending, LastWords::read(registry, &instance)?))
            };
            match self.holder.context().files(look).await? {
                (true, None, _) if Moment::now() < until => {}
                (_, ending, words) => break (ending, words),
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        };
        let fate = match ending.as_ref().map_or(End::Unknown, |it| it.end) {
            End::Unknown | End::Status(0) if words.as_ref().is_some_and(|it| it.crashed) => {
                Fate::Crashed
            }
            end => Fate::Ended(end),
        };
        if let Some(words) = words {
            errors = words.errors;
        }
        let output = match &ending {
            Some(ending) => launch::under_lease(&ending.output, self.fence).into(),
            None => self.log().await?,
        };
        Ok(self.with_output(errors, fate, &output))
    }

    /// Adds to the errors that it has `told` those that are only in the `log`.
    fn with_output(self, mut told: Vec<Logged>, fate: Fate, log: &str) -> Facts {
        let entry = &self.instance.entry;
        let (output, has_start) = launch::of_process(log, self.instance.id());
        let printed = entry.slot.as_ref().and_then(|_| engines::errors_in(entry, output));
        let has_errors = printed.is_some() || entry.errors.is_some();
        if told.is_empty() && !has_start {
            let at_start = entry.start_errors.iter().flat_map(|errors| &errors.first);
            told.extend(at_start.map(|message| {
                let (level, during) = ("error".into(), "start".into());
                Logged { level, message: message.clone(), during, ..Logged::default() }
            }));
        }
        let gist = |it: &Logged| String::from_iter(it.message.split_whitespace().take(20));
        let known: HashSet<_> = told.iter().map(gist).collect();
        let mut index = told.iter().map(|it| it.index + 1).max().unwrap_or(0)..;
        for logged in printed.into_iter().flatten().filter(|it| !known.contains(&gist(it))) {
            let index = index.next().unwrap_or_default();
            told.push(Logged { index, during: "play".into(), ..logged });
        }
        told.retain(Logged::is_games);
        Facts { errors: told, fate, output: output.into(), has_errors }
    }
}
