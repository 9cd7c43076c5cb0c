//! The addon in the real engine, which `GODOT_PATH` names. Only `init` needs no Godot.

mod editor;
#[cfg(target_os = "linux")]
mod exports;
mod files;
mod game;
mod import;
mod init;
#[cfg(unix)]
mod jobs;
mod launch;
mod names;
#[cfg(target_os = "linux")]
mod pictures;
mod ports;
mod suites;
mod wire;
#[cfg(unix)]
mod worktrees;

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// A project made for these tests.
const PROBE: &str = "tests/it/godot/project";
const COIN_RUN: &str = "examples/coin-run";

fn godot() -> String {
    std::env::var("GODOT_PATH").expect("run with GODOT_PATH=$(scripts/get-godot)")
}

/// A sandbox whose working directory is a copy of `project`, with the addon installed.
fn sandbox_of(project: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.add_project(project, "work");
    sandbox
}

fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for item in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        match item.file_name() {
            name if name == "addons" || name == ".godot" => {}
            name if item.path().is_dir() => copy_folder(&item.path(), &to.join(name)),
            name => drop(std::fs::copy(item.path(), to.join(name)).unwrap()),
        }
    }
}

/// A port that is taken for as long as the listener lives.
fn taken_port() -> (TcpListener, u16) {
    let port = spare_port();
    (TcpListener::bind(("127.0.0.1", port)).unwrap(), port)
}

fn port_of(row: &Value) -> u16 {
    row["address"].as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap()
}

fn id_of(row: &Value) -> &str {
    row["id"].as_str().unwrap()
}

impl Sandbox {
    fn add_project(&self, project: &str, folder: &str) {
        copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join(project), &self.path(folder));
        self.gmcp(&format!("init godot --project ../{folder}")).ok();
    }

    fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Headless Godot on the working directory, as a person would start it.
    fn by_hand(&self) -> Command {
        let mut command = self.program(godot());
        command.args(["--headless", "--path", "."]);
        command
    }

    /// Starts `command`, and gives its row once it is listed.
    #[track_caller]
    fn listed(&self, command: &mut Command) -> (Background, Value) {
        let process = Background::of(command);
        let row = self.row_of(&process);
        (process, row)
    }

    #[track_caller]
    fn row_of(&self, process: &Background) -> Value {
        let is_it = |row: &Value| row["pid"] == process.pid();
        eventually("Godot to be listed", || self.ls().into_iter().find(is_it))
    }

    /// `gmcp run` of headless Godot with these arguments.
    fn launcher(&self, options: &str, arguments: &str) -> Command {
        let mut command = self.command(&format!("--json run --detach --timeout 5m {options} --"));
        command.arg(godot()).arg("--headless").args(arguments.split(' '));
        command
    }

    #[track_caller]
    fn launch(&self, arguments: &str) -> Value {
        Finished::of(&mut self.launcher("", arguments)).json()[0].take()
    }

    /// `words` are the options of `gmcp call`, and the command.
    fn attempt(&self, words: &str, args: Value) -> Finished {
        let mut call = self.command(&format!("call --timeout 2m {words}"));
        Finished::of(call.arg(args.to_string()).env("GMCP_SCAN_IDLE_TIMEOUT", "2m"))
    }

    #[track_caller]
    fn call(&self, words: &str, args: Value) -> Value {
        self.attempt(words, args).json()
    }

    /// A connection that goes around gmcp, and so shows what the engine enforces by itself.
    fn dial(&self, row: &Value) -> Socket {
        let entry = self.read(&format!("registry/instances/{}.json", id_of(row)));
        let token = serde_json::from_str::<Value>(&entry).unwrap()["token"].take();
        let stream = TcpStream::connect(row["address"].as_str().unwrap()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Socket { stream: BufReader::new(stream), token }
    }
}

struct Socket {
    stream: BufReader<TcpStream>,
    token: Value,
}

impl Socket {
    fn write(&mut self, text: &str) {
        self.stream.get_mut().write_all(text.as_bytes()).unwrap();
    }

    fn send(&mut self, mut request: Value) {
        request["id"] = request["command"].clone();
        request.as_object_mut().unwrap().entry("token").or_insert(self.token.clone());
        self.write(&format!("{request}\n"));
    }

    /// Null once the other side has closed.
    fn receive(&mut self) -> Value {
        let mut line = String::new();
        match self.stream.read_line(&mut line) {
            Ok(0) => Value::Null,
            Err(cause) if cause.kind() == std::io::ErrorKind::ConnectionReset => Value::Null,
            read => serde_json::from_str(read.map(|_| &line).unwrap()).unwrap(),
        }
    }

    fn ask(&mut self, request: Value) -> Value {
        self.send(request);
        self.receive()
    }

    #[track_caller]
    fn data(&mut self, command: &str) -> Value {
        let mut reply = self.ask(json!({"command": command}));
        assert_eq!(reply["success"], true, "{reply}");
        reply["data"].take()
    }

    #[track_caller]
    fn is_refused(&mut self, request: Value, code: &str) {
        let reply = self.ask(request);
        assert_eq!((&reply["code"], &reply["ran"]), (&json!(code), &json!(false)), "{reply}");
    }

    /// What the probe project has seen happen, in order.
    fn events(&mut self) -> Vec<String> {
        serde_json::from_value(self.data("events")).unwrap()
    }
}
