//! A holder and its waiters on one game, each a `gmcp lease hold` process.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Result;
use crate::stage::{Running, Stage, Talking};
use crate::timing::{settle, time};

const GRANTED: &str = "\"fence\"";

pub struct Queue {
    holder: Talking,
    waiters: VecDeque<Talking>,
    _game: Talking,
    stage: Stage,
}

impl Queue {
    pub fn new(waiters: usize) -> Result<Self> {
        let stage = Stage::new()?;
        let game = stage.sample()?;
        let holder = ask(&stage, GRANTED)?;
        let mut queue = Self { holder, waiters: VecDeque::new(), _game: game, stage };
        (0..waiters).try_for_each(|_| queue.lengthen())?;
        Ok(queue)
    }

    pub fn waiter_pids(&self) -> Vec<u32> {
        self.waiters.iter().map(|waiter| waiter.process.0.id()).collect()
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
        let mut next = self.waiters.pop_front().ok_or("nobody waits")?;
        settle();
        let span = time(|| {
            end(&mut self.holder.process)?;
            next.await_line(GRANTED)
        })?;
        self.holder.process.0.wait()?;
        self.holder = next;
        self.lengthen()?;
        Ok(span)
    }

    fn lengthen(&mut self) -> Result<()> {
        self.waiters.push_back(ask(&self.stage, "waiting for")?);
        Ok(())
    }
}

fn ask(stage: &Stage, until: &str) -> Result<Talking> {
    let mut client = Talking::start(stage.gmcp("lease hold"))?;
    client.await_line(until)?;
    Ok(client)
}
