//! A slot's log: what its instances printed, in two files of bounded size.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use crate::client::{Context, Held};
use crate::plan::{LogReader, log_files, shown};
use crate::platform::files;
use crate::registry::{InstanceId, Registry};
use crate::sync::lock;
use crate::text;

/// The size at which the newer file becomes the older one.
const ROTATE_AT: u64 = 4 << 20;
/// A longer line is taken in pieces.
const LONGEST_LINE: usize = 16 << 10;
const CHUNK: usize = 64 << 10;
/// So much of what a template has printed is printed again for each fork.
const REPEATED_BYTES: usize = 256 << 10;
const TAIL_LINES: usize = 20;
const TAIL_BYTES: usize = 32 << 10;
/// Introduces those lines in an error.
pub const LAST_OUTPUT: &str = "; its last output:";
const GRANT_MARK: &str = "[gmcp] leased with fence ";
const END_MARK: &str = "[gmcp] end of ";

/// Where a foreground `gmcp run` repeats its children's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Echo {
    Stdout,
    Stderr,
    Nowhere,
}

/// Is done once a pipe has been read to its end.
pub type Pump = oneshot::Receiver<()>;

#[derive(Clone)]
pub struct Log {
    writer: Arc<Mutex<Writer>>,
    echo: Echo,
    prefix: String,
}

#[derive(Default)]
struct Writer {
    paths: [PathBuf; 2],
    file: Option<File>,
    size: u64,
    /// In memory, so that an error can quote it even when the disk is full.
    tail: Vec<u8>,
    /// The start of what the present child has printed.
    head: Vec<u8>,
}

impl Log {
    pub fn new(registry: &Registry, slot: &InstanceId, echo: Echo, prefix: String) -> Self {
        let writer = Writer { paths: log_files(registry, slot), ..Writer::default() };
        Self { writer: Arc::new(Mutex::new(writer)), echo, prefix }
    }

    /// A pipe for a child to print into. A thread of its own empties it, so that a game that floods
    /// its log slows nothing but itself.
    pub fn pipe(&self) -> io::Result<(PipeWriter, Pump)> {
        let ((reader, writer), (done, pump)) = (io::pipe()?, oneshot::channel());
        let log = self.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || {
            log.copy(reader);
            let _ = done.send(());
        })?;
        Ok((writer, pump))
    }

    /// Whole lines, so that stdout and stderr never mix within one.
    fn copy(&self, mut output: PipeReader) {
        let (mut buffer, mut filled) = (vec![0; CHUNK], 0);
        loop {
            match output.read(&mut buffer[filled..]) {
                Ok(0) => return self.take(&buffer[..filled]),
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(_) => return,
            }
            let lines = buffer[..filled].iter().rposition(|&byte| byte == b'\n');
            let lines = lines.map_or(0, |last| last + 1);
            let taken = if filled - lines < LONGEST_LINE { lines } else { filled };
            self.take(&buffer[..taken]);
            buffer.copy_within(taken..filled, 0);
            filled -= taken;
        }
    }

    /// A log that cannot be written must not stall the game.
    fn take(&self, lines: &[u8]) {
        if lines.is_empty() {
            return;
        }
        lock(&self.writer).append_output(lines);
        let echoed = || {
            let line = |line| format!("{}{line}\n", self.prefix);
            String::from_iter(shown(lines).lines().map(line)).into_bytes()
        };
        let _ = match self.echo {
            Echo::Stdout => io::stdout().write_all(&echoed()),
            Echo::Stderr => io::stderr().write_all(&echoed()),
            Echo::Nowhere => Ok(()),
        };
    }

    /// For a new child, which as a fork has `printed` that already.
    pub fn begin(&self, printed: &[u8]) {
        lock(&self.writer).head.clear();
        self.take(printed);
    }

    /// What the present child has printed.
    pub fn printed(&self) -> Vec<u8> {
        lock(&self.writer).head.clone()
    }

    /// A line of the supervisor's own.
    pub fn note(&self, note: &str) {
        lock(&self.writer).append(format!("[gmcp] {note}\n").as_bytes());
    }

    /// Marks the end of an instance's output, and gives what there is since the last grant.
    pub fn conclude(&self, registry: &Registry, slot: &InstanceId, id: &InstanceId) -> String {
        let mut text = LogReader::new(registry, slot).read();
        if text.contains(GRANT_MARK) || log_files(registry, slot)[0].exists() {
            lock(&self.writer).append(format!("{END_MARK}{id}\n").as_bytes());
        }
        text.split_off(text.rfind(GRANT_MARK).unwrap_or(0))
    }

    /// The last lines printed since this was last asked, to end an error message with.
    pub fn take_last_output(&self) -> String {
        let tail = shown(&std::mem::take(&mut lock(&self.writer).tail));
        let quote = |line: &str| format!("\n  {:.400}", line.trim_end());
        let mut lines: Vec<_> = tail.lines().rev().take(TAIL_LINES).map(quote).collect();
        lines.reverse();
        let opening = if lines.is_empty() { "; it printed nothing" } else { LAST_OUTPUT };
        opening.to_owned() + &lines.concat()
    }

    /// Replaces a file that was deleted, or that others have made too long.
    pub fn restore(&self) {
        let writer = &mut *lock(&self.writer);
        writer.file.take_if(|file| !files::is_linked(file, &writer.paths[1]));
        // Holders add their marks, also while the game prints nothing.
        writer.size = writer.paths[1].metadata().map_or(0, |found| found.len());
        writer.append(&[]);
    }
}

impl Writer {
    fn append_output(&mut self, lines: &[u8]) {
        if self.head.len() < REPEATED_BYTES {
            self.head.extend_from_slice(lines);
        }
        self.tail.extend_from_slice(&lines[lines.len().saturating_sub(TAIL_BYTES)..]);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..self.tail.len() - TAIL_BYTES);
        }
        self.append(lines);
    }

    fn append(&mut self, bytes: &[u8]) {
        let [older, newer] = &self.paths;
        if self.size > ROTATE_AT {
            (self.file, self.size) = (None, 0);
            // A rename over a file would first have ext4 start writing the log to disk.
            files::remove(older);
            let _ = std::fs::rename(newer, older);
        }
        if self.file.is_none() {
            self.file = files::create(files::options().read(true).append(true), newer).ok();
        }
        if self.file.as_mut().is_some_and(|file| file.write_all(bytes).is_ok()) {
            self.size += bytes.len() as u64;
        }
    }
}

/// Notes a grant in the logs of its instances. A mark outlasts a rotation, as an offset would not.
pub fn mark_grant(context: &Context, Held { lease, instances, .. }: &Held) {
    let line =
        format!("{GRANT_MARK}{} to {}\n", lease.fence.0, text::printable(&lease.terms.holder));
    let slots = instances.iter().filter_map(|instance| instance.entry.slot.as_ref());
    for [_, newer] in slots.map(|slot| log_files(&context.registry, slot)) {
        let line = line.clone();
        context.arbiter.post(move || {
            let file = files::create(files::options().append(true), &newer);
            let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
        });
    }
}

/// The part of `log` from the mark of the grant with `fence` to the next mark. If that mark is
/// older than the log, the part starts with the log.
pub fn under_lease(log: &str, fence: u64) -> &str {
    let marks = log.match_indices(GRANT_MARK).filter_map(|(at, _)| {
        let (number, _) = log[at + GRANT_MARK.len()..].split_once(' ')?;
        Some((at, number.parse::<u64>().ok()?))
    });
    let mut start = Some(0);
    for (at, marked) in marks {
        if marked > fence {
            return start.map_or("", |start| &log[start..at]);
        }
        start = (marked == fence).then_some(at);
    }
    start.map_or("", |start| &log[start..])
}

/// The part of a lease's `log` that the instance `id` has printed, and whether that is all of its
/// output, as it is if a restart has started it.
pub fn of_process<'a>(log: &'a str, id: &InstanceId) -> (&'a str, bool) {
    let own = log.split(&format!("{END_MARK}{id}\n")).next().unwrap_or_default();
    let after_another = own.rsplit_once(END_MARK).and_then(|(_, rest)| rest.split_once('\n'));
    after_another.map_or((own, false), |(_, rest)| (rest, true))
}
