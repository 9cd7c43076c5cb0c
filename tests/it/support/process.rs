//! Running programs and looking at what they did.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use serde_json::Value;

use super::platform::{is_running, terminate};
use super::{PATIENCE, eventually};

#[derive(Debug)]
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Its stdout, after checking that it succeeded.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.status, Some(0), "{self:#?}");
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    /// Checks the exit status, and that stderr has each of `words`.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{self:#?}");
        for word in words {
            assert!(self.stderr.contains(word), "{word:?} is not in {self:#?}");
        }
    }
}

/// A running program, killed when this is dropped.
pub struct Background {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl Background {
    pub fn of(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let (stdout, stderr) =
            (lines(child.stdout.take().unwrap()), lines(child.stderr.take().unwrap()));
        Self { stdin: child.stdin.take(), child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, line: &str) {
        self.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        match self.stdout.recv_timeout(PATIENCE) {
            Ok(line) => line,
            Err(cause) => {
                panic!("no line ({cause}); stderr: {:?}", Vec::from_iter(self.stderr.try_iter()))
            }
        }
    }

    #[track_caller]
    pub fn json_line(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    /// The first line on stderr that has `words`.
    #[track_caller]
    pub fn await_stderr(&mut self, words: &str) -> String {
        let (mut seen, began) = (Vec::new(), Instant::now());
        while let Ok(line) = self.stderr.recv_timeout(PATIENCE.saturating_sub(began.elapsed())) {
            if line.contains(words) {
                return line;
            }
            seen.push(line);
        }
        panic!("{words:?} is not in {seen:?}");
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for its end, with stdin still open.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let status = eventually("a process to end", || self.child.try_wait().unwrap());
        let rest = |from: &Receiver<String>| {
            std::iter::from_fn(|| from.recv_timeout(PATIENCE).ok())
                .map(|line| line + "\n")
                .collect()
        };
        Finished { status: status.code(), stdout: rest(&self.stdout), stderr: rest(&self.stderr) }
    }

    /// Closes its stdin and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.stdin = None;
        self.wait()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn lines(from: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        BufReader::new(from).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    receiver
}

/// Kills a process of this test outright, and waits until it has gone.
pub fn kill(pid: impl ToString) {
    let pid = pid.to_string();
    terminate(&pid);
    super::wait_until("a killed process to go", || !is_running(&pid));
}
