//! The faults: signals to processes of this run, junk in its registry, and the folder deleted.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;

use super::processes::{is_stopped, locked_files, send};
use super::stage::{INSTANCES, Stage, TTL_MS, can_move, is_pooled};
use super::verdict::micros;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill(Victim),
    Freeze(Victim),
    /// A client is suspended, as from its terminal.
    CtrlZ,
    /// A game closes its port, and publishes another a moment later.
    Move,
    /// A pooled game closes its port, and lives on.
    GoDeaf,
    ReplaceBinary,
    AddJunk,
    OverwriteWithJunk,
    DeleteFolder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Victim {
    Client,
    Supervisor,
    Game,
}

/// Each fault, and how many of it a deck holds. Every deck is played out, so that even a short
/// run has them all.
const DECK: [(Fault, usize); 13] = [
    (Fault::Kill(Victim::Client), 8),
    (Fault::Freeze(Victim::Client), 5),
    (Fault::CtrlZ, if cfg!(target_os = "linux") { 4 } else { 0 }),
    (Fault::Move, 2),
    (Fault::GoDeaf, 2),
    (Fault::ReplaceBinary, 1),
    (Fault::Kill(Victim::Game), 3),
    (Fault::Freeze(Victim::Game), 3),
    (Fault::Kill(Victim::Supervisor), 2),
    (Fault::Freeze(Victim::Supervisor), 2),
    (Fault::AddJunk, 2),
    (Fault::OverwriteWithJunk, 5),
    (Fault::DeleteFolder, 1),
];

pub struct Faults<'a> {
    stage: &'a Stage,
    random: Rng,
    deck: Vec<Fault>,
    frozen: Vec<(Instant, Victim, usize)>,
    last: Instant,
    junk: Vec<(PathBuf, Vec<u8>)>,
    pub counts: BTreeMap<Fault, u64>,
    /// When the record of leases or of commands in flight was destroyed.
    pub wipes: Vec<Range<u64>>,
}

impl<'a> Faults<'a> {
    pub fn new(stage: &'a Stage, seed: u64) -> Self {
        let (deck, frozen, junk, counts, wipes) = Default::default();
        let (random, last) = (Rng::with_seed(seed), Instant::now());
        Self { stage, random, deck, frozen, last, junk, counts, wipes }
    }

    /// How many have struck. One that found no victim does not count.
    pub fn count(&self) -> u64 {
        self.counts.values().sum()
    }

    /// Thaws whatever is due, and strikes if fewer than `due` have, so that faults keep pace with
    /// grants on any machine.
    pub fn tick(&mut self, due: u64) {
        std::thread::sleep(Duration::from_millis(10));
        self.thaw(|until| until <= Instant::now());
        self.stage.keep_supervisors();
        if self.count() < due && self.last.elapsed() > Duration::from_millis(30) {
            if self.deck.is_empty() {
                self.deck = DECK.iter().flat_map(|&(fault, count)| vec![fault; count]).collect();
                self.random.shuffle(&mut self.deck);
            }
            let fault = self.deck[0];
            if self.strike(fault).is_some() {
                *self.counts.entry(self.deck.remove(0)).or_default() += 1;
                self.last = Instant::now();
            }
        }
    }

    pub fn heal(&mut self) {
        self.thaw(|_| true);
    }

    /// Removes the junk that is still there. gmcp leaves alone what it cannot read.
    pub fn take_junk_away(&self) {
        for (path, junk) in &self.junk {
            if std::fs::read(path).is_ok_and(|found| found == *junk) {
                std::fs::remove_file(path).unwrap();
            }
        }
    }

    fn thaw(&mut self, is_due: impl Fn(Instant) -> bool) {
        for (_, victim, number) in Vec::from_iter(self.frozen.extract_if(.., |it| is_due(it.0))) {
            self.signal(victim, number, Signal::CONT);
        }
    }

    fn thaw_later(&mut self, victim: Victim, number: usize) {
        // One in four outlasts the TTL, and some the command timeout.
        let span = if self.random.u8(..4) == 0 { TTL_MS..TTL_MS * 5 / 2 } else { 10..200 };
        let until = Instant::now() + Duration::from_millis(self.random.u64(span));
        self.frozen.push((until, victim, number));
    }

    /// It must not stop inside a lock that others need.
    fn suspend_a_client(&mut self) -> Option<()> {
        let number = self.choose(Victim::Client);
        let place = &self.stage.clients[number];
        let is_frozen = self.frozen.iter().any(|it| (it.1, it.2) == (Victim::Client, number));
        // The first process of a PID namespace is not stopped by job control.
        (!is_frozen && !place.is_contained).then_some(())?;
        let pid = place.pid()?;
        place.signal(Signal::TSTP).then_some(())?;
        self.thaw_later(Victim::Client, number);
        wait_until("Ctrl-Z to take effect", || place.pid() != Some(pid) || is_stopped(pid));
        let activity = self.stage.sandbox.path("registry/activity");
        let is_shared =
            |path: &PathBuf| path.ends_with("leases.lock") || path.starts_with(&activity);
        assert_eq!(locked_files(pid).into_iter().find(is_shared), None, "stopped inside a lock");
        Some(())
    }

    fn signal(&self, victim: Victim, number: usize, signal: Signal) -> bool {
        match victim {
            Victim::Client => self.stage.clients[number].signal(signal),
            Victim::Supervisor => self.stage.supervisors[number].signal(signal),
            Victim::Game => self.stage.game(number).is_some_and(|pid| send(pid, signal)),
        }
    }

    fn choose(&mut self, victim: Victim) -> usize {
        self.random.usize(match victim {
            Victim::Client => ..self.stage.clients.len(),
            Victim::Supervisor => ..self.stage.supervisors.len(),
            Victim::Game => ..INSTANCES,
        })
    }

    fn strike(&mut self, fault: Fault) -> Option<()> {
        let (registry, began) = (self.stage.sandbox.path("registry"), micros());
        match fault {
            Fault::Kill(Victim::Client) => {
                let number = self.choose(Victim::Client);
                self.signal(Victim::Client, number, Signal::KILL).then_some(())?;
            }
            Fault::Kill(victim) => {
                let number = self.choose(victim);
                let game = self.stage.game(number)?;
                self.signal(victim, number, Signal::KILL).then_some(())?;
                wait_until("the game to end", || !is_running(game));
                let rows = self.stage.sandbox.ls();
                assert!(rows.iter().all(|row| row["pid"] != game), "a ghost row: {game}");
            }
            Fault::Freeze(victim) => {
                let number = self.choose(victim);
                self.signal(victim, number, Signal::STOP).then_some(())?;
                self.thaw_later(victim, number);
            }
            Fault::CtrlZ => self.suspend_a_client()?,
            Fault::Move => {
                let number = Some(self.choose(Victim::Game)).filter(|&number| can_move(number))?;
                self.stage.sandbox.write(&format!("move-{}", self.stage.game(number)?), "");
            }
            Fault::GoDeaf => {
                let number = Some(self.choose(Victim::Game)).filter(|&number| is_pooled(number))?;
                self.stage.sandbox.write(&format!("deaf-{}", self.stage.game(number)?), "");
            }
            Fault::ReplaceBinary => drop(self.stage.sandbox.install_gmcp()),
            Fault::AddJunk => {
                let folder = self.random.choice(["", "instances", "activity", "slots"])?;
                let path = registry.join(folder).join(format!("junk{}.json", self.count()));
                let junk = self.junk(b"{\"version\":1}");
                std::fs::write(&path, &junk).ok()?;
                self.junk.push((path, junk));
            }
            Fault::OverwriteWithJunk => {
                let table = vec![registry.join("leases.json")];
                let files =
                    if self.random.u8(..10) == 0 { table } else { super::files_in(&registry) };
                let path = self.random.choice(files)?;
                let junk = self.junk(&std::fs::read(&path).ok()?);
                let mut file =
                    std::fs::File::options().write(true).truncate(true).open(&path).ok()?;
                file.write_all(&junk).unwrap();
                if path.ends_with("leases.json") || path.starts_with(registry.join("activity")) {
                    self.wipes.push(began..micros());
                }
                self.junk.push((path, junk));
            }
            Fault::DeleteFolder => {
                // As with `rm -r`, it may find the folder filled again before it is done.
                let _ = std::fs::remove_dir_all(&registry);
                self.wipes.push(began..micros());
            }
        }
        Some(())
    }

    fn junk(&mut self, original: &[u8]) -> Vec<u8> {
        match self.random.u8(..6) {
            0 => Vec::new(),
            1 => original[..original.len() / 2].into(),
            2 => vec![b'['; 100_000],
            3 => self.random.choice(["null", "{}", "[]", "0"]).unwrap().into(),
            _ => (0..self.random.usize(1..2000)).map(|_| self.random.u8(..)).collect(),
        }
    }
}
