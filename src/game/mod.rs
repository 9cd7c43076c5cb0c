//! The instance side: publish a Rust game and serve its commands.
//!
//! Commands are handed to your own loop, so they can use the game's state without locks. The
//! token, the fence, the open scene and the scan are checked before you see one.
//!
//! ```
//! use gmcp::game::{Access, Command, Game};
//!
//! # let scratch = tempfile::tempdir()?;
//! let mut game = Game::builder("counter")
//! #   .registry(scratch.path())
//!     .command(Command::new("add", "Adds one to the count"))
//!     .command(Command::new("count", "The count").access(Access::Read))
//!     .publish()?;
//! let mut count = 0;
//! // Once a frame:
//! while let Some(call) = game.poll() {
//!     count += u64::from(call.command() == "add");
//!     call.reply(count);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod call;
mod listing;
mod server;
mod strangers;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use serde_json::json;

pub use crate::wire::Access;
pub use builder::{Builder, Command};
pub use call::Call;

use crate::env::from_millis;
use crate::registry::{Address, InstanceId};
use crate::wire::ndjson::{LIST_COMMANDS, PROMPT, PROMPTS, STATUS};
use crate::wire::{CommandSpec, Status};

/// A published game. Dropping it withdraws it from the registry.
pub struct Game {
    id: InstanceId,
    address: Address,
    commands: Vec<CommandSpec>,
    places: HashMap<String, usize>,
    /// Commands that it does not list, and requests for prompts, are handed over too.
    open_ended: bool,
    incoming: mpsc::Receiver<Call>,
    fence: u64,
    status: Status,
    /// The mutation whose [`Call`] is still held, and when it stops counting.
    pending: Option<(Weak<()>, Instant)>,
    _server: server::Server,
}

impl Game {
    /// Its id in the registry.
    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address.socket()
    }

    /// The next of its commands that may run, if one has come.
    pub fn poll(&mut self) -> Option<Call> {
        self.wait(Duration::ZERO)
    }

    /// Like [`Game::poll`], but waits up to `limit` for one.
    pub fn wait(&mut self, limit: Duration) -> Option<Call> {
        let started = Instant::now();
        loop {
            let call = self.incoming.recv_timeout(limit.saturating_sub(started.elapsed())).ok()?;
            if let Some(call) = self.admit(call) {
                return Some(call);
            }
        }
    }

    /// For an editor: whether it is scanning its files.
    pub fn set_scanning(&mut self, scanning: bool) {
        self.status.scanning = scanning;
    }

    /// For an editor: the scene that is open. It should offer `scene_open {file_path}` too.
    pub fn set_scene(&mut self, scene: Option<&str>) {
        self.status.scene = scene.map(Into::into);
    }

    pub(crate) fn set_commands(&mut self, commands: Vec<CommandSpec>) {
        self.places = commands.iter().map(|spec| spec.name.clone()).zip(0..).collect();
        self.commands = commands;
    }

    /// Checks `call` at the moment that it would run. Answers it here if it is refused or built in.
    fn admit(&mut self, mut call: Call) -> Option<Call> {
        if call.request.fence.is_some_and(|fence| fence < self.fence) {
            call.refuse("LEASE_LOST", "the lease has passed to another client");
            return None;
        }
        self.fence = self.fence.max(call.request.fence.unwrap_or(0));
        let over = |(held, until): &mut (Weak<()>, Instant)| {
            call.request.force || held.strong_count() == 0 || *until <= Instant::now()
        };
        self.pending.take_if(over);
        self.status.busy = self.pending.is_some();
        let spec = self.places.get(call.command()).map(|&place| &self.commands[place]);
        let unlisted = CommandSpec::default();
        let spec = spec.or(self.open_ended.then_some(&unlisted));
        let mutates = spec.is_some_and(|it| it.access_with(&call.request.args).is_mutation());
        match (call.command(), spec) {
            (LIST_COMMANDS, _) => {
                let mut list = json!({"gmcp": 1, "instance": self.id, "commands": self.commands});
                if self.open_ended {
                    list["hosted"] = true.into();
                }
                call.reply(list);
            }
            (STATUS, _) => call.reply(&self.status),
            (PROMPTS | PROMPT, _) if self.open_ended => return Some(call),
            (name, None) => {
                let message = format!("there is no command {name:?}");
                call.fail_with("COMMAND_FAILED", message, "`gmcp commands` lists them");
            }
            _ if call.is_withdrawn() => call.refuse("CANCELLED", "it was cancelled before it ran"),
            _ if mutates && self.status.busy => {
                call.refuse("BUSY", "another mutation is still running");
            }
            (_, Some(spec)) if spec.needs_idle && self.status.scanning => {
                call.refuse("SCANNING", "the editor is scanning its files");
            }
            _ if call.request.scene.is_some() && call.request.scene != self.status.scene => {
                call.refuse("WRONG_SCENE", "another scene is open");
            }
            (_, Some(spec)) if mutates => {
                let allowed = spec.timeout_ms.unwrap_or(0).max(300_000).saturating_add(60_000);
                let held = call.pending.insert(Arc::new(()));
                self.pending = Some((Arc::downgrade(held), Instant::now() + from_millis(allowed)));
                return Some(call);
            }
            _ => return Some(call),
        }
        None
    }
}
