//! Which scripts share a process, and which go first, by the times of the last run.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Batch;
use super::process::Ended;
use crate::engines::suite::Script;
use crate::error::Result;
use crate::registry::{read_json, write_json};

const FILE: &str = "test-times.json";
/// Before the first run: how long a process takes to start, and how much of a script takes as long.
const USUAL_START: f64 = 1.0;
const BYTES_A_SECOND: f64 = 5000.0;
/// How much longer one process can make the start that is remembered.
const SLOWER_BY: f64 = 0.1;
/// More batches than processes make up for wrong times, if starts stay this small a part of them.
const STARTS_A_BATCH: f64 = 10.0;
const MOST_ROUNDS: f64 = 4.0;
/// Windows limits a command line to 32,767 characters.
const MOST_SCRIPTS: usize = 150;

/// In seconds.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Times {
    /// From the start of a process to its first script.
    start: Option<f64>,
    scripts: BTreeMap<String, f64>,
}

impl Times {
    /// They only make a run faster, so a damaged file is as good as none.
    pub fn read(notes: &Path) -> Self {
        read_json(&notes.join(FILE), 16 << 20).ok().flatten().unwrap_or_default()
    }

    pub fn write(&self, notes: &Path) -> Result<()> {
        write_json(&notes.join(FILE), self)
    }

    pub fn note(&mut self, Ended { course, .. }: &Ended) {
        if let Some((_, start)) = course.begun.first() {
            // One run on a busy machine must not spoil the next.
            let most = self.start.map_or(f64::INFINITY, |known| known + SLOWER_BY);
            self.start = Some(start.as_secs_f64().min(most));
        }
        let ends = course.begun.iter().skip(1).map(|it| it.1).chain([course.length]);
        for ((script, began), ended) in course.begun.iter().zip(ends) {
            self.scripts.insert(script.clone(), (ended - *began).as_secs_f64());
        }
    }

    fn of(&self, script: &Script) -> f64 {
        let guess = || (script.bytes as f64 / BYTES_A_SECOND).max(USUAL_START);
        // Never nothing, so that the shortest are spread too.
        self.scripts.get(&script.path).copied().unwrap_or_else(guess).max(0.01)
    }

    /// Splits each of `found` for `width` processes at once, of which `cores` start together.
    /// The longest batch is the first.
    pub fn share_out(&self, found: Vec<Batch>, width: usize, cores: usize) -> Vec<Batch> {
        let mut all = Vec::new();
        for Batch { framework, mut scripts } in found {
            scripts.sort_by(|a, b| self.of(b).total_cmp(&self.of(a)));
            // One that waits for its turn to start gets that much less to do.
            let wait = |at: usize| (at % width / cores) as f64 * self.start.unwrap_or(0.0);
            let empty = (0..self.count(&scripts, width)).map(|at| (wait(at), Vec::new()));
            let mut batches = Vec::from_iter(empty);
            for script in scripts {
                let with_room = batches.iter_mut().filter(|it| it.1.len() < MOST_SCRIPTS);
                let shortest = with_room.min_by(|a, b| a.0.total_cmp(&b.0));
                let (seconds, batch) = shortest.expect("the count leaves room for every script");
                *seconds += self.of(&script);
                batch.push(script);
            }
            for (_, mut scripts) in batches.into_iter().filter(|it| !it.1.is_empty()) {
                let seconds: f64 = scripts.iter().map(|it| self.of(it)).sum();
                // Within a process the order gains no time, so it stays the same from run to run.
                scripts.sort_by(|a, b| a.path.cmp(&b.path));
                all.push((seconds, Batch { framework, scripts }));
            }
        }
        all.sort_by(|a, b| b.0.total_cmp(&a.0));
        all.into_iter().map(|it| it.1).collect()
    }

    /// How many batches these make.
    fn count(&self, scripts: &[Script], width: usize) -> usize {
        let seconds: f64 = scripts.iter().map(|it| self.of(it)).sum();
        let starts = seconds / self.start.unwrap_or(USUAL_START).max(0.1);
        let rounds = (starts / width as f64 / STARTS_A_BATCH).clamp(1.0, MOST_ROUNDS) as usize;
        // Not by the measured start, which a busy machine makes long, though starts overlap.
        let worthwhile = (seconds / USUAL_START).ceil() as usize;
        let wanted = if width == 1 { 1 } else { (width * rounds).min(worthwhile) };
        wanted.max(scripts.len().div_ceil(MOST_SCRIPTS)).min(scripts.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The batches of scripts that took so long, as their numbers.
    fn batches(seconds: &[f64], width: usize) -> Vec<Vec<usize>> {
        batches_after(1.0, seconds, width, width)
    }

    fn batches_after(start: f64, seconds: &[f64], width: usize, cores: usize) -> Vec<Vec<usize>> {
        let scripts = seconds.iter().enumerate().map(|(at, it)| (format!("{at:03}"), *it));
        let times = Times { start: Some(start), scripts: scripts.collect() };
        let script = |path: &String| Script { path: path.clone(), bytes: 0, must_report: true };
        let found = Batch { framework: 0, scripts: times.scripts.keys().map(script).collect() };
        let numbers = |it: Batch| it.scripts.iter().map(|it| it.path.parse().unwrap()).collect();
        times.share_out(vec![found], width, cores).into_iter().map(numbers).collect()
    }

    #[test]
    fn the_longest_goes_first_and_short_ones_share_a_process() {
        assert_eq!(batches(&[1.0, 2.0, 9.0, 1.0, 5.0], 3), [vec![2], vec![4], vec![0, 1, 3]]);
        assert_eq!(batches(&[0.1; 5], 4), [[0, 1, 2, 3, 4]]);
    }

    #[test]
    fn a_long_suite_has_more_batches_than_processes_unless_it_is_to_have_one() {
        assert_eq!(batches(&[10.0; 40], 2).len(), 8);
        assert_eq!(batches(&[10.0; 40], 1), [Vec::from_iter(0..40)]);
    }

    #[test]
    fn a_slow_start_makes_fewer_rounds_but_leaves_no_process_unused() {
        assert_eq!(batches_after(200.0, &[10.0; 40], 8, 8).len(), 8);
    }

    #[test]
    fn a_process_that_starts_later_has_less_to_do() {
        let sizes = Vec::from_iter(batches_after(2.0, &[1.0; 12], 4, 2).iter().map(Vec::len));
        assert_eq!(sizes, [4, 4, 2, 2]);
    }

    #[test]
    fn no_batch_is_empty_or_too_long_for_a_command_line() {
        assert_eq!(batches(&[], 4), Vec::<Vec<usize>>::new());
        let sizes =
            |seconds: &[f64], width| Vec::from_iter(batches(seconds, width).iter().map(Vec::len));
        assert_eq!(sizes(&[0.0, 50.0], 8), [1, 1]);
        assert_eq!(sizes(&[&[9.0][..], &[0.0; 299]].concat(), 1), [150, 150]);
    }
}
