//! What a record says is to be done, for a replay and for a test alike.

use crate::engines;
use crate::error::{Code, Result};
use crate::json::Json;
use crate::record::{Game, Line, Outcome, Record, Records, Step};
use crate::registry::Kind;

/// The most that one `step` takes on any clock. The rest of a longer pause is left out.
const LONGEST_GAP: u64 = 3600;
/// For the time after the last command, whose frames nobody has counted.
const FRAMES_A_SECOND: f64 = 60.0;

/// A record, after those of what had been done in its game before.
pub struct History {
    records: Vec<Record>,
    /// What may make a replay differ.
    pub notes: Vec<String>,
}

pub enum Beat<'a> {
    /// A record begins, with or without an explicit lease.
    Holder {
        is_explicit: bool,
    },
    Restart(&'a Game),
    /// So many frames had passed by themselves, under the real clock.
    Pause {
        seat: usize,
        frames: u64,
    },
    Step(&'a Step, &'a Game),
}

impl History {
    pub fn of(record: Record, kept: &Records) -> Result<Self> {
        let (mut records, mut notes) = (vec![record], Vec::new());
        while let Some(id) = records[0].games().iter().find_map(|game| game.after.clone()) {
            let is_usable = |it: &Record| it.games().len() == 1 && records[0].games().len() == 1;
            let is_new = records.iter().all(|it| it.head.id != id);
            let Some(earlier) = kept.read(&id)?.filter(|it| is_new && is_usable(it)) else {
                notes.push(format!("its game had been played before: {id} is not replayed"));
                break;
            };
            records.insert(0, earlier);
        }
        if let earlier @ 1.. = records.len() - 1 {
            notes.push(format!("it begins with {earlier} more, of the same game before it"));
        }
        if records.iter().any(|record| record.damaged > 0 || record.is_cut()) {
            notes.push("the record is not whole: it was full, or could not be written".into());
        }
        let history = Self { records, notes };
        history.check().map(|()| history)
    }

    fn check(&self) -> Result<()> {
        let (games, look) = (self.games(), "`gmcp show RECORD` shows what was done");
        let is_unfit = |step: &Step| !step.args.is_object() || step.seat >= games.len();
        let cause = if games.is_empty() || games.iter().any(|game| game.kind == Kind::Editor) {
            "only the record of a game can be replayed, and not an editor's".into()
        } else if let Some(place) = self.steps().position(is_unfit) {
            format!("its step {} is damaged, or was too large to keep", place + 1)
        } else {
            return Ok(());
        };
        Err(Code::InvalidParams.error(cause).hint(look))
    }

    /// A record from elsewhere must run no code but the game's.
    pub fn check_is_data(&self) -> Result<()> {
        let refuse = |part: String| {
            Err(Code::InvalidParams
                .error(format!("the record's {part} could bring a script into the game"))
                .hint("read it first: `gmcp replay RECORD --as pytest` prints what it does"))
        };
        // Parsed, so that no escape hides a word.
        let holds_code = |args: &Json| {
            args.tree().map_or(true, |tree| engines::holds_code("", tree.to_string().as_bytes()))
        };
        for (number, step) in (1..).zip(self.last().steps()) {
            if holds_code(step.lasting_args()) {
                return refuse(format!("step {number}"));
            }
        }
        for line in &self.last().lines {
            let Line::Game(game) = line else { continue };
            let Game { saves, reset, .. } = &**game;
            let mut files = saves.files()?.into_iter().flatten();
            if reset.as_ref().is_some_and(|it| holds_code(&it.args)) {
                return refuse("reset".into());
            } else if let Some((name, _)) = files.find(|it| engines::holds_code(it.0, &it.1))
                && !saves.is_at_hand()
            {
                return refuse(format!("save {name:?}"));
            }
        }
        Ok(())
    }

    /// As they were at the beginning.
    pub fn games(&self) -> Vec<&Game> {
        self.records[0].games()
    }

    /// The one that was asked for.
    pub fn last(&self) -> &Record {
        &self.records[self.records.len() - 1]
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.records.iter().flat_map(Record::steps)
    }

    /// The first verdict that says that it has failed.
    pub fn failure(&self) -> Option<&Outcome> {
        self.last().lines.iter().find_map(|line| match line {
            Line::Verdict(outcome) if outcome.failed => Some(outcome),
            _ => None,
        })
    }

    /// Whether a replay of it has the stepped clock. Games that talk to each other need theirs.
    pub fn is_stepped(&self) -> bool {
        let games = self.games();
        games.iter().all(|game| game.stepped) || matches!(games[..], [only] if only.addon)
    }

    pub fn beats(&self) -> Vec<Beat<'_>> {
        let (mut beats, mut seats) = (Vec::new(), self.games());
        let is_converted = self.is_stepped() && !seats[0].stepped;
        // In which the last command ended. A game that was reset had stood still since.
        let mut frame = seats[0].reset.is_none().then_some(1);
        for record in &self.records {
            beats.push(Beat::Holder { is_explicit: record.head.explicit });
            for line in record.lines.iter().skip(seats.len()) {
                match line {
                    Line::Game(game) if game.seat < seats.len() => {
                        (seats[game.seat], frame) = (game, Some(1));
                        beats.push(Beat::Restart(game));
                    }
                    Line::Step(step) => {
                        if let Some(trace) = step.trace.as_ref().filter(|_| is_converted) {
                            let [began, ended] = trace.frames;
                            let last = frame.replace(ended).unwrap_or(began);
                            beats.extend(pause(began.saturating_sub(last)));
                        }
                        beats.push(Beat::Step(step, seats[step.seat]));
                    }
                    _ => {}
                }
            }
        }
        // The game may have failed while its test only slept.
        if let Some(failure) = self.failure().filter(|it| is_converted && !it.failures.is_empty()) {
            let ended = |step: &Step| step.at + step.took_ms / 1000.0;
            let since = self.steps().last().map_or(self.last().head.at, ended);
            beats.extend(pause(((failure.at - since) * FRAMES_A_SECOND).ceil() as u64));
        }
        beats
    }
}

fn pause<'a>(frames: u64) -> Option<Beat<'a>> {
    (frames > 0).then_some(Beat::Pause { seat: 0, frames: frames.min(LONGEST_GAP) })
}
