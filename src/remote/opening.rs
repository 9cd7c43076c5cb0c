//! Starting a remote's command, up to the point where gmcp at its far end has agreed to serve us.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin};
use tokio::task::JoinHandle;
use tokio_util::io::InspectReader;

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::protocol::LINK_VERSION;
use crate::settings::Visitor;
use crate::sync::lock;
use crate::wire::jsonrpc::Message;
use crate::wire::lines::{self, LineReader};
use crate::{platform, text};

const GREETS_WITHIN: Duration = Duration::from_secs(30);
/// How much is kept of what else the command prints, to explain a failure.
const KEPT: usize = 2000;
const MESSAGE_START: &[u8] = br#"{"jsonrpc""#;

pub type Output = LineReader<Box<dyn AsyncRead + Send + Unpin>>;

pub struct Process {
    name: String,
    program: String,
    pub child: Child,
    printed: Arc<Mutex<Vec<u8>>>,
    collector: JoinHandle<()>,
    is_greeted: bool,
}

/// A link ends with its input. A command that hangs before it gets there would outlive us.
impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_greeted {
            let _ = self.child.start_kill();
        }
    }
}

/// Starts `command`. `heard` is called whenever bytes arrive.
pub fn start(
    name: &str,
    command: &[String],
    mut heard: impl FnMut() + Send + Unpin + 'static,
) -> Result<(Process, ChildStdin, Output)> {
    let (program, words) = command.split_first().map_or(("", command), |it| (it.0, it.1));
    let mut command =
        std::process::Command::new(platform::find_program(program.as_ref(), ".".as_ref()));
    command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // Ctrl-C must not end it, and so our leases, before we have wound down.
    platform::detach(&mut command);
    let unstarted = |cause: &dyn std::fmt::Display| {
        Code::Unreachable
            .error(format!("cannot reach {name}, as {program} does not start: {cause}"))
            .hint("install that program; `gmcp remote ls` shows each remote's command")
    };
    let mut child = tokio::process::Command::from(command).spawn().map_err(|it| unstarted(&it))?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((input, output), mut errors) = pipes.ok_or_else(|| unstarted(&"it has no pipes"))?;
    let printed = Arc::default();
    let kept = Arc::clone(&printed);
    let collector = tokio::spawn(async move {
        let mut chunk = [0; 1024];
        while let Ok(length @ 1..) = errors.read(&mut chunk).await {
            keep(&kept, &chunk[..length]);
        }
    });
    let output: Box<dyn AsyncRead + Send + Unpin> =
        Box::new(InspectReader::new(output, move |_| heard()));
    let (name, program) = (name.into(), program.into());
    let process = Process { name, program, child, printed, collector, is_greeted: false };
    Ok((process, input, LineReader::new(output)))
}

fn keep(printed: &Mutex<Vec<u8>>, more: &[u8]) {
    let mut printed = lock(printed);
    printed.extend(&more[more.len().saturating_sub(KEPT)..]);
    let excess = printed.len().saturating_sub(KEPT);
    printed.drain(..excess);
}

/// The message that ends `line`. A login script may print anything before it.
pub fn message_in(line: &[u8]) -> Option<Json> {
    let start = line.windows(MESSAGE_START.len()).position(|it| it == MESSAGE_START)?;
    lines::parse(&line[start..]).ok()
}

impl Process {
    /// Reads the link's greeting, and tells it who we are.
    pub async fn greet(
        &mut self,
        input: &mut ChildStdin,
        output: &mut Output,
        visitor: &Visitor,
    ) -> Result<()> {
        let greeted = async {
            let Some(hello) = self.next(output).await else { return Ok(false) };
            self.check(&hello)?;
            let begin = Message::request(Json::of(&0), "begin", Json::of(visitor));
            // If this fails, the reading does too, and says why.
            let _ = input.write_all(&lines::encode(&begin)?).await;
            let Some(answer) = self.next(output).await else { return Ok(false) };
            match answer.get("error").get("message").as_string() {
                Some(_) if answer.get("error").get("data").get("code") == "UNREACHABLE" => {
                    self.check(&answer).map(|()| false)
                }
                Some(refusal) => Err(self.incompatible(&format!("it said: {refusal}"))),
                None => Ok(true),
            }
        };
        match tokio::time::timeout(GREETS_WITHIN, greeted).await {
            Ok(Ok(true)) => {
                self.is_greeted = true;
                Ok(())
            }
            Ok(Ok(false)) => Err(self.explain_early_end().await),
            Ok(Err(error)) => Err(error),
            Err(_) => {
                let (name, span) = (&self.name, text::duration(GREETS_WITHIN));
                Err(Code::Unreachable
                    .error(format!("no gmcp answered on {name} within {span}{}", self.last_words()))
                    .hint("check that its command ends in `gmcp link`, and asks nothing"))
            }
        }
    }

    async fn next(&self, output: &mut Output) -> Option<Json> {
        loop {
            let line = output.next().await.ok()??;
            match message_in(&line) {
                Some(message) => return Some(message),
                None => keep(&self.printed, &line),
            }
            // An endless banner must not keep the timer from running.
            tokio::task::consume_budget().await;
        }
    }

    fn check(&self, hello: &Json) -> Result<()> {
        if let Ok(mut error) = hello.get("error").get("data").read::<Error>() {
            error.message = format!("on {}: {}", self.name, error.message);
            return Err(error);
        }
        let (link, release) = (hello.get("params").get("link"), hello.get("params").get("gmcp"));
        if link.as_f64() != Some(LINK_VERSION.into()) {
            let cause =
                format!("{release:.40} speaks link {link:.20}, and this one {LINK_VERSION}");
            return Err(self.incompatible(&cause));
        }
        Ok(())
    }

    fn incompatible(&self, cause: &str) -> Error {
        Code::ProtocolError
            .error(format!("{} has an incompatible gmcp: {cause}", self.name))
            .hint("install the same release on both machines")
    }

    async fn explain_early_end(&mut self) -> Error {
        let status = self.finish().await;
        let (name, program, said) = (&self.name, &self.program, self.last_words());
        let says = |words: &[&str]| words.iter().any(|word| said.contains(word));
        let is_missing = says(&["not found", "not recognized", "No such file"]) && says(&["gmcp"]);
        let (what, hint) = match status {
            _ if says(&["Host key verification failed"]) => (
                format!("cannot reach {name}: its host key is unknown, or has changed"),
                "check the key, and then connect once with ssh to record it",
            ),
            _ if matches!(status, Some(126 | 127)) || (is_missing && status != Some(255)) => (
                format!("{name} has no gmcp"),
                "install it there, on the PATH of a session that is not interactive",
            ),
            _ => (
                format!("cannot reach {name}: {program} has ended"),
                "check that its command works by hand, and asks for no password",
            ),
        };
        Code::Unreachable.error(what + &said).hint(hint)
    }

    /// Gives it a moment to end and to say why, and returns its status.
    pub async fn finish(&mut self) -> Option<i32> {
        let ended = async {
            let _ = (&mut self.collector).await;
            self.child.wait().await.ok()?.code()
        };
        tokio::time::timeout(Duration::from_secs(1), ended).await.ok()?
    }

    /// The end of what it has printed besides messages, on lines of their own.
    pub fn last_words(&self) -> String {
        let printed = crate::plan::shown(&lock(&self.printed));
        let lines = Vec::from_iter(printed.lines().filter(|line| !line.trim().is_empty()));
        lines[lines.len().saturating_sub(4)..].iter().map(|line| format!("\n  {line}")).collect()
    }
}
