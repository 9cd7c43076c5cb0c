//! `gmcp ls` of many instances, beside a program that only reads files and probes locks.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::Result;
use crate::crowd::Crowd;
use crate::report::{Goal, Row};
use crate::stage::{Stage, output};
use crate::timing::{Turns, time};

/// The argument that makes this program a [`prober`].
pub const PROBER: &str = "--prober";

pub fn rows() -> Result<Vec<Row>> {
    let (hundred, thousand) = (Folder::new(100)?, Folder::new(1000)?);
    Ok([hundred.rows(100)?, thousand.rows(40)?].into_iter().flatten().collect())
}

/// A group of its own, since it starts more processes than some machines allow.
pub fn crowd() -> Result<Vec<Row>> {
    let (small, large) = (Folder::new(1000)?, Folder::new(10_000)?);
    let mut rows = Vec::from(large.rows(7)?);
    let [small, large] = Turns::single(7).medians([&mut || small.ls(), &mut || large.ls()])?;
    rows.push(Row::timed(("`ls` of 10,000", large), ("ten times 1,000", small * 10), Goal::SAME));
    Ok(rows)
}

struct Folder {
    crowd: Crowd,
    stage: Stage,
}

impl Folder {
    fn new(count: usize) -> Result<Self> {
        let stage = Stage::new()?;
        Ok(Self { crowd: Crowd::new(&stage, count)?, stage })
    }

    fn rows(&self, rounds: usize) -> Result<[Row; 2]> {
        let mut prober = self.stage.own(PROBER, &self.stage.registry().join("instances"))?;
        let [table, json, bare] = Turns::single(rounds).medians([
            &mut || self.ls(),
            &mut || {
                self.time(&mut self.stage.gmcp("ls --json"), |it| it.matches("\"pid\"").count())
            },
            &mut || self.time(&mut prober, |it| it.trim().parse().unwrap_or(0)),
        ])?;
        let count = match self.crowd.count() {
            few @ ..1000 => few.to_string(),
            many => format!("{},{:03}", many / 1000, many % 1000),
        };
        Ok([("ls", table), ("ls --json", json)].map(|(words, span)| {
            let baseline = ("reading and lock-probing the files", bare);
            Row::timed((&format!("`{words}` of {count}"), span), baseline, Goal::Within(5.0))
        }))
    }

    fn ls(&self) -> Result<Duration> {
        self.time(&mut self.stage.gmcp("ls"), |table| table.lines().skip(1).count())
    }

    /// Times `command`, in whose output `count` has to find every instance.
    fn time(&self, command: &mut Command, count: fn(&str) -> usize) -> Result<Duration> {
        let mut printed = String::new();
        let span = time(|| output(command).map(|it| printed = it))?;
        match (count(&printed), self.crowd.count()) {
            (found, all) if found == all => Ok(span),
            (found, all) => Err(format!("{command:?} found {found} of {all}").into()),
        }
    }
}

/// The baseline: prints how many of the entries in `folder` are locked.
pub fn prober(folder: &Path) -> Result<()> {
    let mut locked = 0;
    for found in fs::read_dir(folder)? {
        let path = found?.path();
        if path.extension().is_some_and(|ending| ending == "json") {
            fs::read(&path)?;
            locked +=
                usize::from(File::open(path.with_extension("lock"))?.try_lock_shared().is_err());
        }
    }
    println!("{locked}");
    Ok(())
}
