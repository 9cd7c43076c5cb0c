//! Running a program that prepares a project, and keeping what matters of its output.

use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::watch;

use crate::engines::cannot_start;
use crate::error::{Error, Result};
use crate::plan::{Plan, shown};
use crate::platform::{self, Attachment, Tether};
use crate::registry::Launch;

/// A plugin may flood the output for the whole import.
const MOST_ERRORS: usize = 20;

#[derive(Clone, Default)]
pub struct Output {
    pub last_line: String,
    /// The first few, each once.
    pub errors: Vec<String>,
}

/// Returns its exit status. `progress` is given its last line each second. Whatever it has
/// started ends with it, or when this is dropped.
pub async fn run(
    mut command: Command,
    plan: &Plan,
    is_error: fn(&str) -> bool,
    progress: &dyn Fn(&str),
) -> Result<(i32, Output)> {
    let no_pipe = |cause| Error::system("make a pipe for its output", &cause);
    let (pipe, mut output) = pipe(is_error).map_err(no_pipe)?;
    let program = Path::new(command.as_std().get_program()).to_owned();
    let own = Vec::from_iter(command.as_std().get_envs().map(|it| it.0.to_owned()));
    command.envs(plan.env.iter().filter(|(name, _)| !own.iter().any(|it| it == name.as_str())));
    command.env_remove(Launch::VARIABLE).stdin(Stdio::null());
    command.stdout(pipe.try_clone().map_err(no_pipe)?).stderr(pipe);
    let mut tether = Tether::new().map_err(|it| Error::system("start a guard process", &it))?;
    tether.hold_strays(None);
    let spawned = tether.spawn(&mut command, Attachment::Background);
    let mut child = spawned.map_err(|cause| cannot_start(&program, &cause))?;
    // It has our copies of the pipe, which would otherwise never end.
    drop(command);
    while tokio::time::timeout(Duration::from_secs(1), child.wait()).await.is_err() {
        progress(&output.borrow().last_line);
    }
    let status = tether.end(&mut child, Duration::ZERO).await;
    let status = status.map_err(|cause| Error::system("wait for its end", &cause))?;
    let _ = tokio::time::timeout(Duration::from_secs(1), output.wait_for(|_| false)).await;
    Ok((platform::exit_code(status), output.borrow().clone()))
}

fn pipe(is_error: fn(&str) -> bool) -> io::Result<(PipeWriter, watch::Receiver<Output>)> {
    let ((reader, writer), (tell, output)) = (io::pipe()?, watch::channel(Output::default()));
    std::thread::Builder::new().name("output".into()).spawn(move || {
        let (mut reader, mut bytes) = (BufReader::new(reader), Vec::new());
        while let Ok(1..) = reader.by_ref().take(16 << 10).read_until(b'\n', &mut bytes) {
            let line = format!("{:.400}", shown(&std::mem::take(&mut bytes)).trim());
            tell.send_modify(|it| {
                if is_error(&line) && it.errors.len() < MOST_ERRORS && !it.errors.contains(&line) {
                    it.errors.push(line.clone());
                }
                // The place of a message says nothing without it.
                if !line.is_empty() && !line.starts_with("at: ") {
                    it.last_line = line;
                }
            });
        }
    })?;
    Ok((writer, output))
}

/// Off the async thread, since a project can have very many files.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|cause| Error::system("look through the project", &cause.into()))?
}
