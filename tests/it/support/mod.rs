//! What every test stands on.

mod fake;
pub mod http;
mod link;
mod mcp;
#[allow(unsafe_code)]
mod platform;
mod ports;
mod process;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use fake::Fake;
pub use link::Link;
pub use mcp::{Agent, data, error_code, texts};
pub use platform::{is_running, swap};
#[cfg(unix)]
pub use platform::{pass_down, signal};
pub use ports::spare_port;
pub use process::{Background, Finished, kill};

pub const GMCP: &str = env!("CARGO_BIN_EXE_gmcp");

/// Runs a program in a PID namespace of its own, as in a container. Linux only.
#[cfg(unix)]
pub const OWN_PIDS: &str = "unshare -Urpf --mount-proc --kill-child";

/// Only a failing test ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// A program from the manifest's `[[example]]` list, which `cargo test` builds.
pub fn example(name: &str) -> String {
    let file = format!("examples/{name}{}", std::env::consts::EXE_SUFFIX);
    let path = Path::new(GMCP).with_file_name(file);
    assert!(path.exists(), "{} is missing: run `cargo build --examples`", path.display());
    path.to_str().unwrap().into()
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        // A probe often starts a process, so a long wait must not take a processor from the others.
        let pause = (started.elapsed() / 4).clamp(Duration::from_millis(10), LONGEST_PAUSE);
        std::thread::sleep(pause);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Dates a file or folder an hour back.
#[cfg(unix)]
pub fn make_old(path: &Path) {
    let then = std::time::SystemTime::now() - Duration::from_secs(3600);
    std::fs::File::open(path).unwrap().set_modified(then).unwrap();
}

/// A machine of one's own. Whatever gmcp started in it is stopped at the end.
pub struct Sandbox {
    root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = dunce::canonicalize(folder.path()).unwrap();
        std::fs::create_dir(root.join("work")).unwrap();
        Self { root, _folder: folder }
    }

    /// A path in the sandbox. Commands run in `work`, and the registry is `registry`.
    pub fn path(&self, relative: &str) -> PathBuf {
        relative.split('/').fold(self.root.clone(), |path, part| path.join(part))
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Puts gmcp at `bin/gmcp`, in place of the one there, as an upgrade does.
    #[cfg(unix)]
    pub fn install_gmcp(&self) -> PathBuf {
        let (draft, path) = (self.write("bin/draft", ""), self.path("bin/gmcp"));
        std::fs::remove_file(&draft).unwrap();
        // Not in this process, whose other threads' children would inherit the open file.
        Finished::of(Command::new("cp").arg(GMCP).arg(&draft)).ok();
        std::fs::rename(draft, &path).unwrap();
        path
    }

    /// Any program, with a clean environment that points into the sandbox.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let kept = |name: &str| {
            ["PATH", "PATHEXT", "SYSTEMROOT"].contains(&name) || name.starts_with("WINE")
        };
        command.env_clear().envs(std::env::vars().filter(|it| kept(&it.0.to_uppercase())));
        for name in ["HOME", "APPDATA", "TMPDIR", "TEMP"] {
            command.env(name, &self.root);
        }
        command.env("GMCP_REGISTRY_DIR", self.path("registry"));
        command.env("GMCP_CONFIG_DIR", self.path("config"));
        command.env("UNITY_MCP_STATUS_DIR", self.path(".unity-mcp"));
        command.current_dir(self.path("work")).stdin(Stdio::null());
        command
    }

    /// `gmcp` with these words, split as a shell would.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program(GMCP);
        let word = |word: String| match word.as_str() {
            "GMCP" => GMCP.into(),
            "PLAIN" => example("plain-game"),
            _ => word,
        };
        command.args(shlex::split(words).unwrap().into_iter().map(word));
        command
    }

    /// Runs `gmcp`. The words `GMCP` and `PLAIN` stand for it and for the plain game.
    pub fn gmcp(&self, words: &str) -> Finished {
        Finished::of(&mut self.command(words))
    }

    /// The JSON of a command that has to succeed.
    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        self.gmcp(&format!("--json {words}")).json()
    }

    pub fn spawn(&self, words: &str) -> Background {
        Background::of(&mut self.command(words))
    }

    /// Starts the sample game with these options of `gmcp run`, and gives its row.
    #[track_caller]
    pub fn sample(&self, options: &str) -> Value {
        self.json(&format!("run --detach {options} -- GMCP sample"))[0].take()
    }

    #[track_caller]
    pub fn ls(&self) -> Vec<Value> {
        serde_json::from_value(self.json("ls")).unwrap()
    }

    /// Writes `gmcp.toml` with one profile, called `pool`.
    pub fn profile(&self, command: &[&str], rest: &str) {
        let command = serde_json::json!(command);
        self.write("work/gmcp.toml", format!("[profiles.pool]\ncommand = {command}\n{rest}\n"));
    }

    /// The names of the live instances.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        self.ls().iter().map(|row| row["name"].as_str().unwrap().into()).collect()
    }

    /// Waits until the first row is as `wanted`.
    #[track_caller]
    pub fn await_row(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || self.ls().into_iter().next().filter(&wanted))
    }

    /// The handle of a new lease.
    #[track_caller]
    pub fn acquire(&self, options: &str) -> String {
        self.gmcp(&format!("lease acquire {options}")).ok().trim().into()
    }

    /// A `gmcp lease hold` that has been granted, and its grant.
    #[track_caller]
    pub fn hold(&self, options: &str) -> (Background, Value) {
        let mut holder = self.spawn(&format!("lease hold {options}"));
        let grant = holder.json_line();
        assert!(grant["lease"].is_string(), "{grant}");
        (holder, grant)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.command("stop --all --force").current_dir(&self.root).output();
    }
}
