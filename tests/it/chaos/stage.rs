//! The processes of a chaos run, and what its threads share.

use std::collections::{BTreeMap, HashMap};
use std::io::{PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use rustix::process::Signal;

use super::door::Door;
use super::processes::Place;
use super::verdict::Told;
use crate::support::*;

/// Those that always run. One more supervisor has an elastic pool.
pub const INSTANCES: usize = 16;
/// A debug build that shares a small machine with other tests cannot serve a longer queue in time.
const CLIENTS: usize = if cfg!(debug_assertions) { 32 } else { 64 };
/// Short, so that a frozen holder loses its lease within the run.
pub const TTL_MS: u64 = if cfg!(debug_assertions) { 2000 } else { 1000 };

/// What is special about some of a run's processes.
#[derive(PartialEq)]
pub enum Mix {
    Alike,
    /// A quarter of each kind of client, and two supervisors, each have a PID namespace.
    WithContainers,
}

pub fn is_pooled(number: usize) -> bool {
    number % 4 == 1
}

/// Those that publish a new port when they are told to.
pub fn can_move(number: usize) -> bool {
    number % 4 == 3
}

pub struct Stage {
    pub sandbox: Sandbox,
    pub supervisors: Vec<Place>,
    pub clients: Vec<Place>,
    /// Leases under which a mutation was acknowledged.
    pub grants: AtomicU64,
    pub finishing: AtomicBool,
    pub door: Door,
    pub told: Mutex<HashMap<String, Told>>,
    /// How often clients met each error code.
    pub errors: Mutex<BTreeMap<String, u64>>,
    /// Every descendant inherits the writer, so the reader ends only when none is left.
    roll_call: (PipeReader, Mutex<Option<PipeWriter>>),
}

/// Ends the clients when dropped, so that their threads can be joined.
pub struct Curtain<'a>(&'a Stage);

impl Stage {
    pub fn new(mix: Mix) -> Self {
        let sandbox = Sandbox::new();
        std::fs::create_dir(sandbox.path("logs")).unwrap();
        sandbox.install_gmcp();
        let place = |may_be_contained| Place {
            is_contained: may_be_contained && mix == Mix::WithContainers,
            ..Place::default()
        };
        let (reader, writer) = std::io::pipe().unwrap();
        Self {
            sandbox,
            supervisors: (0..=INSTANCES).map(|number| place(number % 8 == 6)).collect(),
            clients: (0..CLIENTS).map(|number| place(number / 8 % 4 == 3)).collect(),
            grants: AtomicU64::new(0),
            finishing: AtomicBool::new(false),
            door: Door::default(),
            told: Mutex::default(),
            errors: Mutex::default(),
            roll_call: (reader, Mutex::new(Some(writer))),
        }
    }

    pub fn curtain(&self) -> Curtain<'_> {
        Curtain(self)
    }

    /// `gmcp` with these words, for a client.
    pub fn client_command(&self, client: usize, words: &str) -> Command {
        self.command(&self.clients[client], words)
    }

    /// A process that has to be gone at the end.
    fn command(&self, place: &Place, words: &str) -> Command {
        let program = &self.sandbox.path("bin/gmcp");
        let mut command = self.sandbox.program(program);
        if place.is_contained {
            let mut wrapper = OWN_PIDS.split(' ');
            command = self.sandbox.program(wrapper.next().unwrap());
            command.args(wrapper).arg(program);
        }
        let words = self.sandbox.command(words);
        command
            .args(words.get_args().map(|word| if word == GMCP { program.as_ref() } else { word }));
        // The kernel would discard a Ctrl-Z in the test's own group, if that has no terminal.
        command.process_group(0);
        command.env("GMCP_LEASE_TTL", format!("{TTL_MS}ms"));
        command.env("COMMAND_TIMEOUT_MS", (2 * TTL_MS).to_string()).stderr(Stdio::null());
        let writer = self.roll_call.1.lock().unwrap().as_ref().unwrap().as_raw_fd();
        pass_down(&mut command, writer);
        command
    }

    /// Starts a `gmcp run` wherever one was killed, or has given up on a crash loop.
    pub fn keep_supervisors(&self) {
        for (number, place) in self.supervisors.iter().enumerate() {
            if place.pid().is_none() {
                let (mode, pool) = match number % 4 {
                    _ if number == INSTANCES => ("guarded", "-n 0 --max 3 --idle-timeout 300ms"),
                    0 => ("plain", ""),
                    _ if is_pooled(number) => ("guarded", "-n 1 --reset reset"),
                    _ => ("guarded", ""),
                };
                let role = if number < 5 { "server" } else { "client" };
                let labels = match number {
                    INSTANCES => "-l elastic=yes".into(),
                    _ => format!("-l chaos=yes -l role={role} -l n={number}"),
                };
                let words = format!("run --restart --name g{number} {labels} {pool}");
                let mut run = self.command(place, &words);
                run.args(["--", &example("witness"), mode]).arg(self.sandbox.path("logs"));
                *place.child.lock().unwrap() = Some(run.stdout(Stdio::null()).spawn().unwrap());
            }
        }
    }

    /// The game of a supervisor: the child of it that is a witness, at this moment.
    pub fn game(&self, number: usize) -> Option<u32> {
        self.supervisors[number].child_called("witness")
    }

    pub fn assert_nobody_is_stuck(&self) {
        for (number, client) in self.clients.iter().enumerate() {
            let since = *client.busy_since.lock().unwrap();
            let stuck = since.is_some_and(|since| since.elapsed() > PATIENCE);
            if stuck {
                let (process, rows) = (client.describe(), self.sandbox.gmcp("ls").stdout);
                let table = std::fs::read_to_string(self.sandbox.path("registry/leases.json"));
                panic!("client {number} is stuck:\n{process}\n{rows}\n{table:?}");
            }
        }
    }

    /// Ends half of the supervisors in order and kills the rest. Nothing may outlive them.
    pub fn end_every_process(&self) {
        for (number, place) in self.supervisors.iter().enumerate() {
            place.signal(if number < INSTANCES / 2 { Signal::TERM } else { Signal::KILL });
        }
        self.roll_call.1.lock().unwrap().take();
        let mut reader = self.roll_call.0.try_clone().unwrap();
        let end = std::thread::spawn(move || reader.read(&mut [0]));
        wait_until("the last process to end", || end.is_finished());
    }
}

impl Drop for Curtain<'_> {
    fn drop(&mut self) {
        self.0.finishing.store(true, SeqCst);
        self.0.door.set_rush(true);
        // Twice, since a client may have been between two of its processes.
        for _ in 0..2 {
            self.0.clients.iter().for_each(|place| _ = place.signal(Signal::KILL));
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        for place in self.supervisors.iter().chain(&self.clients) {
            place.signal(Signal::KILL);
            place.reap();
        }
    }
}
