//! A holder and a waiter on one game, each a `gmcp lease hold` process.

use std::time::Duration;

use crate::Result;
use crate::stage::{Running, Stage, Talking};
use crate::timing::{settle, time};

const GRANTED: &str = "\"fence\"";
const WAITING: &str = "waiting for";

pub struct Queue {
    holder: Talking,
    waiter: Talking,
    _game: Talking,
    stage: Stage,
}

impl Queue {
    pub fn new() -> Result<Self> {
        let stage = Stage::new()?;
        let game = stage.sample()?;
        let holder = ask(&stage, GRANTED)?;
        Ok(Self { holder, waiter: ask(&stage, WAITING)?, _game: game, stage })
    }

    /// From closing the holder's stdin, which makes it release, to the next one's printed grant.
    pub fn release(&mut self) -> Result<Duration> {
        self.pass_on(|holder| {
            holder.0.stdin = None;
            Ok(())
        })
    }

    /// From killing the holder to the next one's printed grant.
    pub fn kill(&mut self) -> Result<Duration> {
        self.pass_on(|holder| Ok(holder.0.kill()?))
    }

    fn pass_on(&mut self, end: impl FnOnce(&mut Running) -> Result<()>) -> Result<Duration> {
        settle();
        let span = time(|| {
            end(&mut self.holder.process)?;
            self.waiter.await_line(GRANTED)
        })?;
        self.holder.process.0.wait()?;
        self.holder = std::mem::replace(&mut self.waiter, ask(&self.stage, WAITING)?);
        Ok(span)
    }
}

fn ask(stage: &Stage, until: &str) -> Result<Talking> {
    let mut client = Talking::start(stage.gmcp("lease hold"))?;
    client.await_line(until)?;
    Ok(client)
}
