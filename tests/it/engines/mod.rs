//! Engines with endpoints of their own. Unless a test says otherwise, the engine is the stand-in
//! in `tests/games/stand_in`.

mod bevy;
mod blazium;
mod everything;
mod forks;
mod godot_json;
mod http_servers;
mod none;
mod real_toolkit;
mod real_toolkit_beside;
mod redot;
mod shared;
mod toolkit;
mod toolkit_beside;
mod toolkit_registry;
mod toolkit_scenes;
mod unity;
mod unreal;

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Finished, Sandbox, example, spare_port, wait_until};

/// A sandbox whose `PATH` has only the stand-ins, under the names of their engines.
struct Bench {
    sandbox: Sandbox,
    _programs: tempfile::TempDir,
    path: std::path::PathBuf,
}

impl Deref for Bench {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Bench {
    fn new() -> Self {
        let stand_in = example("stand-in");
        // Links, on the same disk: a fresh copy cannot be run while a fork still has it open.
        let programs = tempfile::tempdir_in(Path::new(&stand_in).parent().unwrap()).unwrap();
        for engine in ["godot", "redot", "blazium", "plain", "Unity", "UnrealEditor"] {
            let name = format!("{engine}{}", std::env::consts::EXE_SUFFIX);
            std::fs::hard_link(&stand_in, programs.path().join(name)).unwrap();
        }
        let sandbox = Sandbox::new();
        sandbox.write("journal", "");
        sandbox.write("work/project.godot", "[application]\nconfig/name=\"Alpha\"\n");
        Self { sandbox, path: programs.path().into(), _programs: programs }
    }

    fn staged(&self, mut command: Command, quirks: &str) -> Command {
        command.env("PATH", &self.path).env("STAND_IN_QUIRKS", quirks);
        command.env("STAND_IN_JOURNAL", self.path("journal"));
        command
    }

    /// `gmcp run --detach` with these further words, not started yet.
    fn launcher(&self, quirks: &str, words: &str) -> Command {
        self.staged(self.command(&format!("--json run --detach {words}")), quirks)
    }

    /// Launches, and gives the first row.
    #[track_caller]
    fn run(&self, quirks: &str, words: &str) -> Value {
        Finished::of(&mut self.launcher(quirks, words)).json()[0].take()
    }

    fn journal(&self) -> Vec<String> {
        std::fs::read_to_string(self.path("journal")).unwrap().lines().map(Into::into).collect()
    }

    fn count(&self, event: &str) -> usize {
        self.journal().iter().filter(|noted| *noted == event).count()
    }

    #[track_caller]
    fn await_event(&self, event: &str) {
        wait_until(event, || self.count(event) > 0);
    }

    /// The `gate` of a command that lasts until [`Bench::open_gate`].
    fn gate(&self) -> String {
        self.path("gate").to_str().unwrap().into()
    }

    fn open_gate(&self) {
        self.write("gate", "");
    }
}

/// The words of a `gmcp call`.
fn call(options: &str, command: &str, args: &Value) -> String {
    let args = args.to_string();
    format!("call {options} {command} {}", shlex::try_quote(&args).unwrap())
}

/// The row of `gmcp commands --json` for `name`.
#[track_caller]
fn offered(sandbox: &Sandbox, options: &str, name: &str) -> Value {
    let all = commands(sandbox, options);
    all.into_iter().find(|command| command["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}

#[track_caller]
fn commands(sandbox: &Sandbox, options: &str) -> Vec<Value> {
    serde_json::from_value(sandbox.json(&format!("commands {options}"))).unwrap()
}

fn port_of(endpoint: &Value) -> u16 {
    endpoint["address"].as_str().unwrap().rsplit_once(':').unwrap().1.parse().unwrap()
}
