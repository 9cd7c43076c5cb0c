//! The verdict, from the games' own logs and what clients were told. It reads no file of gmcp's.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use serde::Deserialize;

pub fn micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

/// What a client was told of a mutation, where that was definite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Told {
    Ran,
    DidNotRun,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Line {
    edge: String,
    at: u64,
    /// As it came on the wire; a plain game gets none.
    fence: Option<u64>,
    args: Args,
}

/// Empty for a pool's reset.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Args {
    id: Option<String>,
    /// One lease of one client.
    session: Option<String>,
    asked_at: u64,
    /// The fence that the client was granted, where it saw the grant.
    granted: Option<u64>,
    /// Its lease has the run's one resource.
    resource: bool,
}

/// What one run of one game wrote.
pub struct Log {
    name: String,
    lines: Vec<Line>,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// Leases under which a mutation ran. One for several instances counts once.
    pub grants: u64,
    pub mutations: usize,
    /// A plain game cannot refuse a command that was checked just before the registry was wiped.
    pub late_on_a_plain_game_after_a_wipe: usize,
}

pub fn read_logs(folder: &Path) -> Vec<Log> {
    let read = |path: std::path::PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        // A kill can cut a write at a page boundary.
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let lines = whole.map(|line| serde_json::from_str(line).unwrap()).collect();
        Log { name: path.file_name().unwrap().to_str().unwrap().into(), lines }
    };
    super::files_in(folder).into_iter().map(read).collect()
}

pub fn judge(
    logs: &[Log],
    told: &HashMap<String, Told>,
    wipes: &[Range<u64>],
) -> Result<Tally, String> {
    let mut tally = Tally::default();
    let (mut ran, mut sessions) = (HashSet::new(), HashSet::new());
    for log in logs {
        let blame = |fault: &str, line: &Line| format!("{fault}, in {}: {line:?}", log.name);
        for pair in log.lines.chunks(2) {
            let matched = |end: &Line| end.edge == "end" && end.args.id == pair[0].args.id;
            if pair[0].edge != "start" || !pair.get(1).is_none_or(matched) {
                return Err(blame("two mutations at once", &pair[0]));
            }
        }
        let mut order = Order::default();
        for line in log.lines.iter().step_by(2) {
            if line.args.id.as_ref().is_some_and(|id| !ran.insert(id)) {
                return Err(blame("a mutation ran twice", line));
            }
            sessions.extend(&line.args.session);
            let is_plain = log.name.starts_with("plain");
            let granted = line.args.granted;
            if !is_plain
                && (line.fence.is_none() || granted.is_some_and(|it| Some(it) != line.fence))
            {
                return Err(blame("a mutation ran without its lease's fence", line));
            }
            let wiped = line.follows_one_of(wipes);
            match order.follow(line) {
                Err(_) if is_plain && wiped => tally.late_on_a_plain_game_after_a_wipe += 1,
                other => other.map_err(|fault| blame(fault, line))?,
            }
        }
    }
    match told.iter().find(|(id, told)| ran.contains(id) != (**told == Told::Ran)) {
        Some((id, told)) => Err(format!("the logs contradict the answer {told:?} for {id}")),
        None => Ok(Tally { grants: sessions.len() as u64, mutations: ran.len(), ..tally }),
    }
}

/// The holders of the resource must follow one another, whichever games they drove. Returns how
/// many there were.
pub fn judge_resource(logs: &[Log], wipes: &[Range<u64>]) -> Result<usize, String> {
    let counts = |line: &&Line| line.args.resource;
    let mut lines: Vec<_> = logs.iter().flat_map(|log| &log.lines).filter(counts).collect();
    lines.sort_by_key(|line| line.at);
    let mut order = Order::default();
    for line in lines {
        match order.follow(line) {
            Err(fault) if !line.follows_one_of(wipes) => {
                return Err(format!("{fault}, on the resource: {line:?}"));
            }
            _ => {}
        }
    }
    Ok(order.past.len())
}

impl Line {
    /// Whether its lease may have been destroyed before it was written.
    fn follows_one_of(&self, wipes: &[Range<u64>]) -> bool {
        wipes.iter().any(|wipe| self.args.asked_at < wipe.end && wipe.start < self.at)
    }
}

/// The holders of one game so far.
#[derive(Default)]
struct Order {
    past: HashSet<String>,
    present: String,
    fence: u64,
}

impl Order {
    fn follow(&mut self, line: &Line) -> Result<(), &'static str> {
        let fence = line.fence.or(line.args.granted);
        let holder = line.args.session.clone().unwrap_or(format!("reset {fence:?}"));
        if holder == self.present {
            return Ok(());
        }
        if self.past.contains(&holder) {
            return Err("two holders overlapped");
        }
        if fence.is_some_and(|fence| fence <= self.fence) {
            return Err("a fence did not rise");
        }
        self.fence = fence.unwrap_or(self.fence);
        self.past.insert(std::mem::replace(&mut self.present, holder));
        Ok(())
    }
}

/// A log written as `+ID:SESSION:FENCE` for a start and `-ID:SESSION:FENCE` for an end.
/// Without a sign it is both.
fn sketched(name: &str, sketch: &str) -> Log {
    let lines = sketch.split(' ').flat_map(|word| {
        let parts: Vec<_> = word.trim_start_matches(['+', '-']).split(':').collect();
        let (id, session) = (Some(parts[0].to_owned()), Some(parts[1].to_owned()));
        let args =
            Args { id, session, asked_at: 10, granted: parts[2].parse().ok(), resource: true };
        let edges = [("start", '-'), ("end", '+')].into_iter().filter(|it| !word.starts_with(it.1));
        edges.map(move |it| Line {
            edge: it.0.into(),
            at: 20,
            fence: args.granted,
            args: args.clone(),
        })
    });
    Log { name: name.into(), lines: lines.collect() }
}

#[test]
fn the_verdict_finds_each_broken_promise() {
    let (during, before) = ([12..14, 30..31], [1..2, 30..31]);
    for (name, sketch, told, wipes, expected) in [
        ("guarded", "1:a:1 2:a:1 3:b:2 +4:b:2", Told::Ran, &before, "grants: 2, mutations: 4"),
        ("guarded", "+1:a:1 +2:a:1 -1:a:1 -2:a:1", Told::Ran, &during, "two mutations at once"),
        ("guarded", "1:a:1 1:a:1", Told::Ran, &during, "ran twice"),
        ("guarded", "1:a:1 2:b:2 3:a:1", Told::Ran, &during, "two holders overlapped"),
        ("guarded", "1:a:1 2:b:1", Told::Ran, &during, "a fence did not rise"),
        ("guarded", "1:a:", Told::Ran, &during, "without its lease's fence"),
        ("guarded", "1:a:1", Told::DidNotRun, &during, "contradict"),
        ("guarded", "2:a:1", Told::Ran, &during, "contradict"),
        ("plain", "1:a: 2:b: 3:a:", Told::Ran, &before, "two holders overlapped"),
        ("plain", "1:a: 2:b: 3:a:", Told::Ran, &during, "after_a_wipe: 1"),
    ] {
        let told = HashMap::from([("1".into(), told)]);
        let verdict = format!("{:?}", judge(&[sketched(name, sketch)], &told, wipes));
        assert!(verdict.contains(expected), "{sketch}: {verdict}");
    }
    let on_two_games = |first| [sketched("guarded", first), sketched("guarded", "3:b:2 4:a:1")];
    assert!(judge_resource(&on_two_games("1:a:1"), &before).is_err());
    assert_eq!(judge_resource(&[sketched("guarded", "1:a:1 2:b:2")], &before), Ok(2));
}
