//! How soon `gmcp registry wait` sees a game that publishes itself.

use std::time::Duration;

use gmcp::game::Game;

use crate::Result;
use crate::bare::Watched;
use crate::report::{Goal, Row};
use crate::stage::{Stage, Talking};
use crate::timing::{Turns, time};

/// It does not say when it watches. If this is too short, the rest of its start counts against it.
const TO_START: Duration = Duration::from_millis(30);

pub fn rows() -> Result<Vec<Row>> {
    let (stage, watched) = (Stage::new()?, Watched::new()?);
    let [seen, rename] =
        Turns::single(100).medians([&mut || publish(&stage), &mut || watched.rename_seen()])?;
    let seen = ("published to seen by a watcher", seen);
    Ok(vec![Row::timed(seen, (Watched::NAME, rename), Goal::Within(10.0))])
}

fn publish(stage: &Stage) -> Result<Duration> {
    let mut watcher = Talking::start(stage.gmcp("registry wait --json --timeout 30s"))?;
    std::thread::sleep(TO_START);
    let game = Game::builder("newcomer").registry(stage.registry()).project(stage.home());
    time(|| {
        let game = game.publish()?;
        watcher.await_line(game.id())?;
        Ok(game)
    })
}
