//! Slots: the places that `gmcp run` keeps filled. A slot outlasts its instance, so that a game
//! can be stopped or waited for while it restarts, and its log read after a crash.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::listing::is_stale;
use super::{Identity, Instance, InstanceId, Registry};
use super::{entry::ENTRY_LIMIT, read_json, write_json};
use crate::error::{FileContext, Result};
use crate::platform::{self, BellPort, Life, LifeLock, Process, files};
use crate::text;

/// How many slots of crashed games keep their logs.
const KEPT_AFTER_FAILURE: usize = 32;

/// What a supervisor does for its instance between holders. It always replaces one whose holder
/// died or whose watchdog fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    /// Whether it also resets it after an orderly release.
    pub resets: bool,
    /// Rung when there is something to do.
    pub bell: Option<BellPort>,
}

/// What a launcher tells one of our own instances, so that the two make one entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub id: InstanceId,
    pub token: String,
    pub port: u16,
    /// Where the instance writes the entry that it would have published.
    pub report: PathBuf,
}

impl Launch {
    pub const VARIABLE: &str = "GMCP_LAUNCH";

    /// The instance's report; `None` from a game that knows nothing of gmcp.
    pub fn read_report(&self) -> Option<super::Entry> {
        super::Entry::parse(&files::read(&self.report, ENTRY_LIMIT).ok()??).ok()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Slot {
    /// `id` is the slot's own, and stays across restarts.
    #[serde(rename = "facts")]
    pub identity: Identity,
    pub supervisor: Process,
    pub bell: Option<BellPort>,
    pub started_at: f64,
    /// Whether another instance follows when this one ends.
    pub refills: bool,
    /// It ended badly, and is kept only for its log.
    pub failed: bool,
    /// When it failed after it had been live, unless it has been launched again since.
    pub crashed_at: Option<f64>,
    /// Why its last start failed, while that is what keeps it empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// Set if it is filled only while it is needed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<Standby>,
    /// What its next instance will be started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources: Option<super::Watched>,
    /// The process that does its job, if that is not the supervisor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<Worker>,
    /// Its supervisor had died when this was read.
    #[serde(skip)]
    pub orphaned: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worker {
    pub pid: u32,
    /// What it works on, from the project's folder.
    pub file: Option<String>,
}

/// How a slot stands that is filled on demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standby {
    /// Empty until a request waits for it.
    Spare,
    /// Empty, because this cap on what is started on demand has been reached.
    Capped(usize),
    Started,
}

/// Keeps an instance from being stopped as idle, until it is dropped.
pub struct Use {
    pub instance: InstanceId,
    path: PathBuf,
}

impl Drop for Use {
    fn drop(&mut self) {
        files::remove(&self.path);
    }
}

/// It is shown as the ending of its file.
#[derive(Clone, Copy, Debug, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Order {
    Stop,
    Restart,
    /// The client that it was launched for has gone, though that client's process lives on.
    Disown,
}

impl Slot {
    pub fn new(identity: Identity, supervisor: Process, refills: bool) -> Self {
        Self { identity, supervisor, started_at: platform::unix_time(), refills, ..Self::default() }
    }

    /// Whether nothing is started in it until a request needs that.
    pub fn is_spare(&self) -> bool {
        matches!(self.standby, Some(Standby::Spare | Standby::Capped(_)))
    }

    pub fn holds(&self, instance: &Instance) -> bool {
        instance.entry.slot.as_ref() == Some(&self.identity.id)
    }

    pub fn is_running(&self) -> bool {
        !self.failed && !self.orphaned
    }

    /// Tells the supervisor to look at its files again.
    pub fn ring(&self) {
        if let (Some(bell), Life::Alive) = (self.bell, self.supervisor.life()) {
            bell.ring();
        }
    }
}

impl Registry {
    pub(super) fn slots_dir(&self) -> PathBuf {
        self.dir().join("slots")
    }

    /// One of the files of a slot, all of which go when it does.
    pub fn slot_file(&self, id: &InstanceId, ending: &str) -> PathBuf {
        self.slots_dir().join(format!("{id}.{ending}"))
    }

    pub fn slot(&self, id: &InstanceId) -> Result<Option<Slot>> {
        self.read_slot(&self.slot_file(id, "json"))
    }

    fn read_slot(&self, path: &Path) -> Result<Option<Slot>> {
        let slot = read_json::<Slot>(path, ENTRY_LIMIT)?;
        Ok(slot.map(|slot| Slot { orphaned: self.is_dead(slot.supervisor), ..slot }))
    }

    /// Whether the slot has a supervisor that attends to it.
    pub fn is_supervised(&self, id: &InstanceId) -> Result<bool> {
        Ok(self.slot(id)?.is_some_and(|slot| slot.is_running()))
    }

    /// Every slot, oldest first.
    pub fn slots(&self) -> Result<Vec<Slot>> {
        self.slots_but(&BTreeSet::new())
    }

    fn slot_files(&self) -> Result<Vec<PathBuf>> {
        files::list(&self.slots_dir()).at("read", &self.slots_dir())
    }

    fn slots_but(&self, left_out: &BTreeSet<&str>) -> Result<Vec<Slot>> {
        let is_wanted = |path: &PathBuf| {
            let id = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".json"));
            id.is_some_and(|id| !left_out.contains(id))
        };
        let paths = self.slot_files()?.into_iter().filter(is_wanted);
        let slots = paths.filter_map(|it| self.read_slot(&it).transpose());
        let mut slots: Vec<_> = slots.collect::<Result<_>>()?;
        slots.sort_by(|a, b| a.started_at.total_cmp(&b.started_at));
        Ok(slots)
    }

    /// The slots that have a supervisor, and no instance in `live`.
    pub fn vacancies(&self, live: &[Instance]) -> Result<Vec<Slot>> {
        let filled = live.iter().filter_map(|it| Some(it.entry.slot.as_ref()?.as_str()));
        let mut slots = self.slots_but(&filled.collect())?;
        slots.retain(Slot::is_running);
        Ok(slots)
    }

    /// Whether `gmcp run` may be about to publish `process`, under a name of its own choosing.
    pub fn may_be_launching(&self, process: Process, live: &[Instance]) -> bool {
        let has_it = |of: Process| of.tree().map_or(true, |tree| tree.contains(&process));
        let starts_it = |slot: &Slot| !slot.is_spare() && has_it(slot.supervisor);
        self.vacancies(live).map_or(true, |slots| slots.iter().any(starts_it))
    }

    /// What is not in `live` now, but that a supervisor is starting, or would start if asked.
    pub fn coming(&self, live: &[Instance]) -> Result<Vec<Identity>> {
        let refilled = self.vacancies(live)?.into_iter().filter(|it| it.refills);
        Ok(refilled.map(|it| it.identity).collect())
    }

    pub fn write_slot(&self, slot: &Slot) -> Result<()> {
        write_json(&self.slot_file(&slot.identity.id, "json"), slot)
    }

    /// Gives a supervisor an order. A file does on every system what a signal would not: it
    /// reaches one copy of several.
    pub fn request(&self, slot: &Slot, order: Order) -> Result<()> {
        self.touch(&slot.identity.id, &order.to_string()).map(|_| slot.ring())
    }

    /// Whether `order` has been given. A restart is then taken as done; the others stand.
    pub fn take_order(&self, id: &InstanceId, order: Order) -> bool {
        let path = self.slot_file(id, &order.to_string());
        match order {
            Order::Stop | Order::Disown => path.exists(),
            Order::Restart => std::fs::remove_file(path).is_ok(),
        }
    }

    /// Notes that `client` uses the slot, for as long as it lives, and `instance` in it.
    pub fn add_user(&self, id: &InstanceId, client: Process, instance: InstanceId) -> Result<Use> {
        self.touch(id, &format!("user.{client}"))?;
        let path = self.touch(id, &format!("on.{instance}.{}.{client}", text::random(8)))?;
        Ok(Use { instance, path })
    }

    /// Whether a live process other than `but` is a user of the slot, or of the instance `on`.
    pub fn has_user(
        &self,
        id: &InstanceId,
        on: Option<&InstanceId>,
        but: Option<Process>,
    ) -> Result<bool> {
        let start = on.map_or(format!("{id}.user."), |instance| format!("{id}.on.{instance}."));
        let (locks, paths) = (self.processes_dir(), self.slot_files()?);
        let names = paths.iter().filter_map(|it| it.file_name()?.to_str()?.strip_prefix(&start));
        for user in names.filter_map(|name| name.rsplit('.').next()?.parse().ok()) {
            if Some(user) != but && LifeLock::is_still_held(&locks, user).at("read", &locks)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn touch(&self, id: &InstanceId, ending: &str) -> Result<PathBuf> {
        let path = self.slot_file(id, ending);
        files::create(files::options().write(true), &path).at("write", &path).map(|_| path)
    }

    /// What may have spoilt a test in the slot, each thing once. The journal may forget it.
    pub fn warnings_of(&self, id: &InstanceId) -> Result<Vec<String>> {
        Ok(read_json(&self.slot_file(id, "warnings"), 1 << 20)?.unwrap_or_default())
    }

    /// The first hundred are kept.
    pub fn add_warning(&self, id: &InstanceId, warning: &str) -> Result<()> {
        let (mut all, warning) = (self.warnings_of(id)?, format!("{warning:.2000}"));
        if all.len() == 100 || all.contains(&warning) {
            return Ok(());
        }
        all.push(warning);
        write_json(&self.slot_file(id, "warnings"), &all)
    }

    pub fn remove_slot(&self, id: &InstanceId) {
        let (record, start) = (self.slot_file(id, "json"), format!("{id}."));
        let Ok(paths) = self.slot_files() else { return files::remove(&record) };
        for path in paths {
            let name = path.file_name().and_then(|name| name.to_str());
            if path != record && name.is_some_and(|name| name.starts_with(&start)) {
                let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
            }
        }
        // Last, so that a removal that is cut short is taken up again.
        files::remove(&record);
    }

    pub(super) fn tidy_slots(&self) -> Result<()> {
        // A supervisor writes a deleted record again within moments, unless it is killed first.
        if is_stale(&self.slots_dir()) {
            let paths = self.slot_files()?;
            let names = paths.iter().filter_map(|path| path.file_name()?.to_str()?.split_once('.'));
            let ids = names.filter_map(|(id, _)| InstanceId::try_from(id.to_owned()).ok());
            let lost =
                ids.filter(|id| matches!(self.slot_file(id, "json").try_exists(), Ok(false)));
            lost.for_each(|id| self.remove_slot(&id));
        }
        let (failed, others): (Vec<_>, Vec<_>) =
            self.slots()?.into_iter().partition(|it| it.failed);
        let surplus = failed.iter().rev().skip(KEPT_AFTER_FAILURE);
        let abandoned = others.iter().filter(|slot| !slot.is_running());
        surplus.chain(abandoned).for_each(|slot| self.remove_slot(&slot.identity.id));
        Ok(())
    }
}
