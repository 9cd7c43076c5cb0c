//! Taking turns between a measure and its baselines, so that load on the machine hits all alike.

use std::time::{Duration, Instant};

use crate::Result;

/// Does one thing once, and says how long the part that counts took.
pub type Trial<'a> = &'a mut dyn FnMut() -> Result<Duration>;

/// How many times each trial runs.
#[derive(Clone, Copy)]
pub struct Turns {
    pub rounds: usize,
    /// In a row, within one round. Work of microseconds is otherwise measured on the caches and
    /// the sleeping cores that the trial before it left.
    pub each: usize,
}

impl Turns {
    pub const fn single(rounds: usize) -> Self {
        Self { rounds, each: 1 }
    }

    /// The median of each trial, after one round that does not count.
    pub fn medians<const N: usize>(self, mut trials: [Trial<'_>; N]) -> Result<[Duration; N]> {
        let mut samples = [const { Vec::new() }; N];
        for round in 0..=self.rounds {
            for (trial, samples) in trials.iter_mut().zip(&mut samples) {
                for _ in 0..self.each {
                    let span = trial()?;
                    samples.extend((round > 0).then_some(span));
                }
            }
        }
        Ok(samples.map(|mut samples| {
            samples.sort_unstable();
            samples[samples.len() / 2]
        }))
    }
}

pub fn time<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let started = Instant::now();
    let outcome = work()?;
    let span = started.elapsed();
    drop(outcome);
    Ok(span)
}

/// Lets the processes that are to be woken fall asleep first.
pub fn settle() {
    std::thread::sleep(Duration::from_millis(10));
}
