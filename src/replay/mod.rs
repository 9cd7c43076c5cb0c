//! Running a record again, on new games of the caller's own project.
//!
//! [`history`] says what is to be done, [`stage`] launches the games, [`compare`] finds where a
//! step differs, and [`script`] writes a test that does the same.

mod compare;
mod history;
mod peers;
mod python;
mod script;
mod stage;

pub use history::History;
pub use script::as_pytest;
pub use stage::Showing;

use history::Beat;
use peers::Peers;
use serde::Serialize;
use stage::Stage;

use crate::client::{Context, Progress};
use crate::error::Result;
use crate::json::Json;
use crate::protocol::Call;

/// So that a video does not end on the frame of the last command.
const LAST_FRAMES: u64 = 60;

/// How a replay has gone.
#[derive(Default, Serialize)]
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

pub async fn replay(
    context: &Context,
    history: &History,
    showing: &Showing,
    progress: Progress<'_>,
) -> Result<Replayed> {
    let mut stage = Stage::set(context, history, showing, progress).await?;
    let played = play(&mut stage, history, *showing != Showing::Nothing).await;
    let doubts = std::mem::take(&mut stage.notes);
    let videos = stage.close().await;
    let replayed = played?;
    let notes = [history.notes.clone(), doubts, replayed.notes].concat();
    Ok(Replayed { notes, videos: videos?, ..replayed })
}

/// A replay that is watched goes on to its end.
async fn play(stage: &mut Stage<'_>, history: &History, is_watched: bool) -> Result<Replayed> {
    let (mut so_far, mut peers) = (Replayed::default(), Peers::default());
    let mut has_compared_state = false;
    stage.reset(&history.games()).await?;
    for beat in history.beats() {
        match beat {
            Beat::Holder { is_explicit } => stage.begin(is_explicit).await?,
            Beat::Restart(game) => stage.restart(game).await?,
            Beat::Pause { seat, frames } => stage.step(seat, frames).await,
            Beat::Step(recorded, game) => {
                if recorded.peers().is_some() {
                    stage.put_in_step().await?;
                }
                let (command, args) =
                    (&recorded.command, peers.translate(recorded).lasting_args().clone());
                let call =
                    Call { expect_exit: recorded.expect_exit, ..Call::new(command, args.clone()) };
                let replayed = stage.run(recorded.seat, call).await;
                peers.learn(recorded, &replayed);
                so_far.steps += 1;
                has_compared_state |= recorded.trace.is_some() && replayed.trace.is_some();
                let what = compare::difference(&peers.translate(recorded), &replayed, game.stepped);
                what.into_iter().for_each(|what| so_far.differs(command, args.clone(), what));
            }
        }
        if so_far.difference.is_some() && !is_watched {
            return Ok(so_far);
        }
    }
    if history.is_stepped() && !has_compared_state {
        so_far
            .notes
            .push("the game has reported no state, so only its answers are compared".into());
    }
    if let Some(then) = history.failure().and_then(|it| it.failures.first()) {
        match stage.failures().await?.first() {
            Some(now) => so_far.notes.push(format!("the game fails again: {now:.300}")),
            None => {
                let what = format!("the game had failed, and now has not: {then:.300}");
                so_far.steps += 1;
                so_far.differs("verdict", Json::empty_object(), what);
            }
        }
    }
    if is_watched && history.is_stepped() {
        stage.step(0, LAST_FRAMES).await;
    }
    Ok(so_far)
}

impl Replayed {
    /// In its latest step. Only the first difference is kept.
    fn differs(&mut self, command: &str, args: Json, what: String) {
        self.difference.get_or_insert(Difference {
            step: self.steps,
            command: command.into(),
            args,
            what,
        });
    }
}
