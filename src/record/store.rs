//! The folder of records. Any process may add to one, a whole line at a time.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::bounds::{self, FULL_AT, Facts};
use super::{Head, Line, Record, RecordId, Summary};
use crate::error::{Code, Error, FileContext, Result};
use crate::json::Json;
use crate::platform::files;
use crate::registry::Registry;
use crate::sync::lock;

const ENDING: &str = "jsonl";
/// Of an empty file beside a record, which spares a sweep from reading that.
const FAILED: &str = "failed";
/// A full record may still get restarts and verdicts.
const FILE_LIMIT: u64 = 4 * FULL_AT;

/// By the record's file, with the size that it had. A console asks every second.
static SUMMARIES: Mutex<BTreeMap<PathBuf, (u64, Summary)>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Records(PathBuf);

impl Records {
    pub fn of(registry: &Registry) -> Self {
        Self(registry.dir().join("records"))
    }

    fn file(&self, id: &RecordId) -> PathBuf {
        self.0.join(format!("{id}.{ENDING}"))
    }

    pub fn create(&self, head: Head, lines: Vec<Line>) -> Result<()> {
        let (path, text) = (self.file(&head.id), Record { head, lines, damaged: 0 }.text());
        let file = files::create(files::options().append(true), &path);
        file.and_then(|mut file| file.write_all(text.as_bytes())).at("write", &path)?;
        // A sweep costs as much as some dozens of leases.
        if text.len() > 1 << 18 || getrandom::u32().is_ok_and(|it| it % 64 == 0) {
            self.sweep().map(drop)
        } else {
            Ok(())
        }
    }

    /// Does nothing if there is no such record, as for a lease that was taken with records off.
    pub fn add(&self, id: &RecordId, line: &Line) -> Result<()> {
        let path = self.file(id);
        let sizes = match append(&path, line) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            sizes => sizes.at("write", &path)?,
        };
        let has_failed = match line {
            Line::Verdict(outcome) => outcome.failed,
            Line::Step(step) => step.shows_a_fault(),
            _ => false,
        };
        if has_failed {
            let mark = path.with_extension(FAILED);
            files::create(files::options().write(true), &mark).at("write", &mark)?;
        }
        if sizes[0] >> 20 == sizes[1] >> 20 { Ok(()) } else { self.sweep().map(drop) }
    }

    pub fn takes_steps(&self, id: &RecordId) -> bool {
        // With room for one more, which would otherwise be cut.
        self.file(id).metadata().is_ok_and(|file| file.len() < FULL_AT - (1 << 20))
    }

    pub fn read(&self, id: &RecordId) -> Result<Option<Record>> {
        Self::read_file(&self.file(id))
    }

    pub fn read_file(path: &Path) -> Result<Option<Record>> {
        let named =
            |it: Error| Error { message: format!("{}: {}", path.display(), it.message), ..it };
        let bytes = files::read(path, FILE_LIMIT).at("read", path)?;
        bytes.map(|bytes| Record::parse(&bytes).map_err(named)).transpose()
    }

    /// The whole lines from the byte `from` on, as text, and where they end.
    pub fn read_from(&self, id: &RecordId, from: u64) -> Result<(String, u64)> {
        let (path, mut bytes) = (self.file(id), Vec::new());
        let read = files::open(&path).and_then(|mut file| {
            file.seek(SeekFrom::Start(from))?;
            file.take(FILE_LIMIT).read_to_end(&mut bytes)
        });
        if read.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
            return Err(Self::no_such(id.as_str()));
        }
        read.at("read", &path)?;
        bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |last| last + 1));
        Ok((String::from_utf8_lossy(&bytes).into(), from + bytes.len() as u64))
    }

    pub fn no_such(name: &str) -> Error {
        Code::InvalidParams
            .error(format!("there is no record {name:.200}"))
            .hint("give an id from `gmcp records`, a file, or `last`")
    }

    /// The one that was last added to comes first. What cannot be read is passed to `warn`.
    pub fn list(&self, warn: impl Fn(Error)) -> Result<Vec<Summary>> {
        let files = self.sweep()?;
        let (mut known, mut now) = (lock(&SUMMARIES), BTreeMap::new());
        for (path, bytes, changed) in files {
            let summary = match known.remove(&path).filter(|it| it.0 == bytes) {
                Some((_, summary)) => Ok(Some(summary)),
                None if bytes == 0 => Ok(None),
                None => Self::read_file(&path).map(|it| it.map(|it| summary(&it, changed))),
            };
            now.extend(summary.map_err(&warn).ok().flatten().map(|it| (path, (bytes, it))));
        }
        let mut rows = Vec::from_iter(now.values().map(|it| it.1.clone()));
        rows.sort_by(|a, b| b.until.total_cmp(&a.until).then(b.at.total_cmp(&a.at)));
        *known = now;
        Ok(rows)
    }

    fn files(&self) -> Result<Vec<(PathBuf, u64, SystemTime)>> {
        let mut paths = files::list(&self.0).at("read", &self.0)?;
        paths.retain(|path| path.extension().is_some_and(|it| it == ENDING));
        // Another process may have swept it.
        let examined = |path: PathBuf| {
            let file = path.metadata().ok()?;
            Some((path, file.len(), file.modified().ok()?))
        };
        Ok(paths.into_iter().filter_map(examined).collect())
    }

    /// Returns the files that stay.
    fn sweep(&self) -> Result<Vec<(PathBuf, u64, SystemTime)>> {
        let mut all = self.files()?;
        let facts = all.iter().map(|&(ref path, bytes, changed)| Facts {
            age: changed.elapsed().unwrap_or_default(),
            bytes,
            has_failed: path.with_extension(FAILED).exists(),
        });
        let mut surplus = bounds::surplus(&Vec::from_iter(facts));
        surplus.sort_unstable();
        for place in surplus.into_iter().rev() {
            let (path, ..) = all.swap_remove(place);
            files::remove(&path.with_extension(FAILED));
            files::remove(&path);
        }
        Ok(all)
    }
}

/// Returns the file's size before and after.
fn append(path: &Path, line: &Line) -> io::Result<[u64; 2]> {
    let mut file = files::options().read(true).append(true).open(path)?;
    let (size, mut last, mut text) = (file.seek(SeekFrom::End(-1))? + 1, [0], String::new());
    file.read_exact(&mut last)?;
    // A full disk or a kill has cut the last line short, which must not spoil this one.
    if last != *b"\n" {
        text.push('\n');
    }
    let is_step = matches!(line, Line::Step(_));
    if is_step && size >= FULL_AT {
        return Ok([size; 2]);
    }
    text.extend([Json::of(line).text(), "\n"]);
    if size < FULL_AT && size + text.len() as u64 >= FULL_AT {
        text.extend([Json::of(&Line::Cut {}).text(), "\n"]);
    }
    // One write, so that the lines of different processes never interleave.
    file.write_all(text.as_bytes()).map(|()| [size, size + text.len() as u64])
}

fn summary(record: &Record, changed: SystemTime) -> Summary {
    let Head { id, holder, at, .. } = record.head.clone();
    let (mut instances, mut has_failed) = (Vec::new(), None);
    for line in &record.lines {
        match line {
            Line::Game(game) => instances.push(game.id.clone()),
            Line::Verdict(outcome) => has_failed = has_failed.max(Some(outcome.failed)),
            _ => {}
        }
    }
    let has_errors = record.steps().any(|step| step.shows_a_fault());
    let judged = has_failed.map(|failed| if failed { "failed" } else { "passed" });
    let games = record.games();
    Summary {
        id,
        holder,
        commands: record.steps().count(),
        verdict: judged.or(has_errors.then_some("errors")).map(Into::into),
        at,
        until: changed.duration_since(SystemTime::UNIX_EPOCH).map_or(at, |it| it.as_secs_f64()),
        name: Vec::from_iter(games.iter().map(|game| game.name.as_str())).join(", "),
        project: games.first().and_then(|game| game.project.clone()),
        instances,
        host: None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Outcome, Step};
    use super::*;

    fn begun() -> (tempfile::TempDir, Records, RecordId) {
        let (folder, id) = (tempfile::tempdir().unwrap(), RecordId::random());
        let records = Records(folder.path().into());
        records.create(Head::new(id.clone(), "me", true), Vec::new()).unwrap();
        (folder, records, id)
    }

    fn step(command: &str) -> Line {
        Line::Step(Step { command: command.into(), ..Step::default() }.into())
    }

    #[test]
    fn a_line_that_is_cut_short_spoils_no_other() {
        let (_folder, records, id) = begun();
        ["first", "törn"].iter().for_each(|it| records.add(&id, &step(it)).unwrap());
        let bytes = std::fs::read(records.file(&id)).unwrap();
        let in_a_letter = bytes.iter().position(|&byte| byte == 0xc3).unwrap() + 1;
        std::fs::write(records.file(&id), &bytes[..in_a_letter]).unwrap();
        records.add(&id, &step("last")).unwrap();
        let read = records.read(&id).unwrap().unwrap();
        let commands = Vec::from_iter(read.steps().map(|it| it.command.as_str()));
        assert_eq!((commands, read.damaged), (vec!["first", "last"], 1));
    }

    #[test]
    fn a_full_record_says_so_once_and_still_takes_its_verdict() {
        let (_folder, records, id) = begun();
        let large = step(&"x".repeat(1 << 20));
        (0..20).for_each(|_| records.add(&id, &large).unwrap());
        records.add(&id, &Line::Verdict(Outcome { failed: true, ..Outcome::default() })).unwrap();
        let lines = records.read(&id).unwrap().unwrap().lines;
        assert!(matches!(lines[15..], [Line::Step(_), Line::Cut {}, Line::Verdict(_)]));
        let rows = records.list(|error| panic!("{error}")).unwrap();
        assert_eq!((rows[0].commands, rows[0].verdict.as_deref()), (16, Some("failed")));
    }
}
