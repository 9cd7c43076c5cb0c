//! A scratch home and registry, and the processes that run in it.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, PipeReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::Result;

pub struct Stage(tempfile::TempDir);

impl Stage {
    /// Under the build folder, which like a real registry is on a disk. `/tmp` often is not.
    pub fn new() -> Result<Self> {
        let stage = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?);
        // A project of its own, whatever the build folder lies in.
        std::fs::write(stage.home().join("gmcp.toml"), "")?;
        Ok(stage)
    }

    pub fn home(&self) -> &Path {
        self.0.path()
    }

    pub fn registry(&self) -> PathBuf {
        self.home().join("registry")
    }

    /// Any program, with a clean environment that points here.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let kept = ["PATH", "SYSTEMROOT"].map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(kept.into_iter().flatten());
        command.env("HOME", self.home()).env("APPDATA", self.home());
        command.env("GMCP_REGISTRY_DIR", self.registry());
        command.current_dir(self.home()).stdin(Stdio::null());
        command
    }

    pub fn gmcp(&self, words: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_gmcp"));
        command.args(words.split(' '));
        command
    }

    /// Runs `gmcp`, which has to succeed.
    pub fn run(&self, words: &str) -> Result<String> {
        output(&mut self.gmcp(words))
    }

    /// This program, playing `role` on `path`.
    pub fn own(&self, role: &str, path: &Path) -> Result<Command> {
        let mut command = self.program(std::env::current_exe()?);
        command.arg(role).arg(path);
        Ok(command)
    }

    /// Starts the sample game, and waits until it is published.
    pub fn sample(&self) -> Result<Talking> {
        let mut game = Talking::start(self.gmcp("sample"))?;
        game.await_line("listening")?;
        Ok(game)
    }
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// A child that is killed when this is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn()?))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A child with an open stdin, whose stdout and stderr are read as one.
pub struct Talking {
    pub process: Running,
    lines: BufReader<PipeReader>,
}

impl Talking {
    pub fn start(mut command: Command) -> Result<Self> {
        let (source, sink) = std::io::pipe()?;
        command.stdin(Stdio::piped()).stdout(sink.try_clone()?).stderr(sink);
        Ok(Self { process: Running::start(&mut command)?, lines: BufReader::new(source) })
    }

    /// Reads up to a line that holds `text`.
    pub fn await_line(&mut self, text: &str) -> Result<()> {
        let mut passed = String::new();
        while !passed.contains(text) {
            if self.lines.read_line(&mut passed)? == 0 {
                return Err(format!("expected {text:?}, but the output was {passed:?}").into());
            }
        }
        Ok(())
    }
}
