//! Running a record again, on new games of the caller's own project.
//!
//! [`stage`] launches them, [`compare`] finds where a step differs, and [`script`] writes a test
//! that does the same.

mod compare;
mod python;
mod script;
mod stage;

pub use script::as_pytest;
pub use stage::Showing;

use serde::Serialize;
use stage::Stage;

use crate::client::{Context, Progress};
use crate::engines;
use crate::error::{Code, Result};
use crate::json::Json;
use crate::protocol::Call;
use crate::record::{Game, Line, Record, Records, Step};
use crate::registry::Kind;

/// The most that one `step` takes on any clock.
const LONGEST_GAP: u64 = 3600;
/// So that a video does not end on the frame of the last command.
const LAST_FRAMES: u64 = 60;

/// How a replay has gone.
#[derive(Serialize)]
pub struct Replayed {
    pub steps: usize,
    pub difference: Option<Difference>,
    /// What may make it differ.
    pub notes: Vec<String>,
    pub videos: Vec<std::path::PathBuf>,
}

#[derive(Serialize)]
pub struct Difference {
    /// From 1, through the earlier records too.
    pub step: usize,
    pub command: String,
    pub args: Json,
    pub what: String,
}

/// A record, after those of what had been done in its game before.
pub struct History {
    pub records: Vec<Record>,
    pub notes: Vec<String>,
}

impl History {
    pub fn of(record: Record, kept: &Records) -> Result<Self> {
        let (mut records, mut notes) = (vec![record], Vec::new());
        while let Some(id) = records[0].games().iter().find_map(|game| game.after.clone()) {
            let is_usable = |it: &Record| it.games().len() == 1 && records[0].games().len() == 1;
            let is_new = records.iter().all(|it| it.head.id != id);
            match kept.read(&id)?.filter(|earlier| is_new && is_usable(earlier)) {
                Some(earlier) => records.insert(0, earlier),
                None => {
                    notes.push(format!(
                        "its game had been played before, in the record {id}, which is not replayed"
                    ));
                    break;
                }
            }
        }
        if let earlier @ 1.. = records.len() - 1 {
            notes.push(format!(
                "it comes after {earlier} more in the same game, with which it begins"
            ));
        }
        if records.iter().any(|record| record.damaged > 0 || record.is_cut()) {
            notes.push(
                "the record is not whole: it was full, or some of it could not be written".into(),
            );
        }
        let refuse = |cause: &str, hint| Err(Code::InvalidParams.error(cause).hint(hint));
        let (games, look) = (records[0].games(), "`gmcp show RECORD` shows what was done");
        if games.is_empty() || games.iter().any(|game| game.kind == Kind::Editor) {
            return refuse("only the record of a game can be replayed, and not an editor's", look);
        }
        for step in records.iter().flat_map(Record::steps) {
            if !step.args.is_object() || step.seat >= games.len() {
                return refuse("one of its steps is damaged, or was too large to keep", look);
            }
        }
        Ok(Self { records, notes })
    }

    /// Whether a replay of it has the stepped clock. Games that talk to each other need theirs.
    fn is_stepped(&self) -> bool {
        let games = self.records[0].games();
        games.iter().all(|game| game.stepped) || matches!(games[..], [only] if only.addon)
    }
}

pub async fn replay(
    context: &Context,
    history: &History,
    showing: &Showing,
    progress: Progress<'_>,
) -> Result<Replayed> {
    history.records.iter().try_for_each(check_is_data)?;
    let mut stage = Stage::set(context, history, showing, progress).await?;
    let played = play(&mut stage, history, showing).await;
    let notes = [history.notes.clone(), std::mem::take(&mut stage.notes)].concat();
    let videos = stage.close().await;
    let (steps, difference) = played?;
    Ok(Replayed { steps, difference, notes, videos: videos? })
}

/// A record may come from anyone, and must run no code but the game's.
fn check_is_data(record: &Record) -> Result<()> {
    let refuse = |part: String| {
        let error = Code::InvalidParams.error(format!("{part} could bring a script into the game"));
        Err(error.hint("read it first: `gmcp replay RECORD --as pytest` prints what it does"))
    };
    for (number, step) in (1..).zip(record.steps()) {
        // Parsed, so that no escape hides a word.
        let args = step.lasting_args().tree().map(|tree| tree.to_string());
        if args.map_or(true, |args| engines::holds_code("", args.as_bytes())) {
            return refuse(format!("the record's step {number}"));
        }
    }
    for line in &record.lines {
        let Line::Game(Game { saves, .. }) = line else { continue };
        let mut files = saves.files()?.into_iter().flatten();
        if let Some((name, _)) = files.find(|(name, bytes)| engines::holds_code(name, bytes))
            && !saves.is_at_hand()
        {
            return refuse(format!("the record's save {name:?}"));
        }
    }
    Ok(())
}

/// A replay that is watched goes on to its end.
async fn play(
    stage: &mut Stage<'_>,
    history: &History,
    showing: &Showing,
) -> Result<(usize, Option<Difference>)> {
    let (mut count, mut difference, is_watched) = (0, None, *showing != Showing::Nothing);
    for record in &history.records {
        stage.begin(record.head.explicit).await?;
        let mut seats = record.games();
        for line in &record.lines {
            let recorded = match line {
                Line::Game(game)
                    if seats.get(game.seat).is_some_and(|it| !std::ptr::eq(*it, game)) =>
                {
                    seats[game.seat] = game;
                    stage.restart(game).await?;
                    continue;
                }
                Line::Step(step) => step,
                _ => continue,
            };
            let was_stepped = seats[recorded.seat].stepped;
            if history.is_stepped() && !was_stepped {
                catch_up(stage, recorded).await;
            }
            let (command, args) = (recorded.command.clone(), recorded.lasting_args().clone());
            let call =
                Call { expect_exit: recorded.expect_exit, ..Call::new(&command, args.clone()) };
            let replayed = stage.run(recorded.seat, call).await;
            count += 1;
            let what = compare::difference(recorded, &replayed, was_stepped);
            difference =
                difference.or(what.map(|what| Difference { step: count, command, args, what }));
            if difference.is_some() && !is_watched {
                return Ok((count, difference));
            }
        }
    }
    if is_watched && history.is_stepped() {
        step(stage, 0, LAST_FRAMES).await;
    }
    Ok((count, difference))
}

/// Lets as many frames pass as the real clock had by then.
async fn catch_up(stage: &mut Stage<'_>, to: &Step) {
    let began = to.trace.as_ref().map_or(0, |trace| trace.frames[0]);
    let gap = began.saturating_sub(stage.frame + stage.skipped);
    stage.skipped += gap.saturating_sub(LONGEST_GAP);
    if gap > 0 {
        step(stage, to.seat, gap.min(LONGEST_GAP)).await;
    }
}

/// The next step tells of a game that has ended.
async fn step(stage: &mut Stage<'_>, seat: usize, frames: u64) {
    stage.run(seat, Call::new("step", Json::object([("frames", Json::of(&frames))]))).await;
}
