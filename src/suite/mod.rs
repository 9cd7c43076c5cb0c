//! Running a suite that lives inside the engine, shared out over several processes.
//!
//! The [`schedule`] puts the scripts into batches. Each batch is one [`process`] of its framework,
//! and the [`judge`] says what that proved, and what has to run again.

mod judge;
pub mod junit;
mod process;
mod schedule;

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::client::Context;
use crate::engines::suite::{Results, Script, Suite, Test};
use crate::engines::{self, Preparation};
use crate::error::{Code, Error, Result};
use crate::launch;
use crate::platform::Moment;
use judge::Tally;
use schedule::Times;

const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Run<'a> {
    pub context: &'a Context,
    pub suite: &'a Suite,
    /// How many processes may run at once.
    pub width: usize,
    /// How many of them may be starting. That takes a core, while tests mostly wait for frames.
    pub cores: usize,
    /// How long one script may take.
    pub limit: Duration,
    pub stop: CancellationToken,
    pub tell: &'a dyn Fn(News<'_>),
}

pub enum News<'a> {
    Note(String),
    Found { scripts: usize },
    Began(&'a str),
    Done(&'a Results),
}

/// The scripts of one process.
struct Batch {
    /// Its place among those of the suite.
    framework: usize,
    scripts: Vec<Script>,
}

impl Run<'_> {
    /// The results of the scripts in `paths`, or of the whole suite, in the order of their names.
    pub async fn all(&self, paths: &[PathBuf]) -> Result<Vec<Results>> {
        self.prepare().await?;
        let mut times = Times::read(&self.suite.notes);
        let batches = times.share_out(self.find(paths)?, self.width, self.cores);
        let mut tally = Tally::new(self.suite, self.tell);
        let outcome = self.work_off(batches.into(), &mut tally, &mut times).await;
        if let Err(error) = times.write(&self.suite.notes) {
            self.note(format!("warning: the scripts' times are not kept: {error}"));
        }
        outcome?;
        let results = tally.conclude();
        // A script that is skipped as a whole, as by a filter in the settings, has run no test.
        let counts = |it: &Test| !it.name.ends_with(Test::SCRIPT) || !it.faults().is_empty();
        let has_any = results.iter().flat_map(|it| &it.tests).any(counts);
        if has_any { Ok(results) } else { Err(self.no_tests(paths)) }
    }

    fn note(&self, note: String) {
        (self.tell)(News::Note(note));
    }

    async fn prepare(&self) -> Result<()> {
        let Context { registry, process, .. } = self.context;
        let (plan, tell) = (&self.suite.plan, &|it| self.note(it));
        let preparation = Preparation { plan, copy: 1, registry, sources: None, tell };
        let mut preparing = pin!(engines::prepare_project(preparation));
        if let Some(prepared) = self.stop.run_until_cancelled(&mut preparing).await {
            return prepared;
        }
        // An import outlives its caller. Whoever else waits for this one then starts another.
        let own = process.tree().map_err(|cause| Error::system("list the processes", &cause))?;
        let mut slots = registry.slots()?;
        slots.retain(|it| it.is_job() && own.contains(&it.supervisor));
        launch::stop(self.context, slots).await.and(Err(interrupted()))
    }

    /// The scripts of each framework.
    fn find(&self, paths: &[PathBuf]) -> Result<Vec<Batch>> {
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        for (framework, it) in self.suite.frameworks.iter().enumerate() {
            let mut scripts = it.scripts(paths, &|it| self.note(format!("warning: {it}")))?;
            scripts.retain(|script| seen.insert(script.path.clone()));
            found.push(Batch { framework, scripts });
        }
        if seen.is_empty() {
            return Err(self.no_tests(paths));
        }
        (self.tell)(News::Found { scripts: seen.len() });
        Ok(found)
    }

    fn no_tests(&self, paths: &[PathBuf]) -> Error {
        let names = Vec::from_iter(self.suite.frameworks.iter().map(|it| it.name())).join(" or ");
        let places = match paths {
            [] => self.suite.plan.default_project.display().to_string(),
            _ => Vec::from_iter(paths.iter().map(|it| it.display().to_string())).join(", "),
        };
        Code::InvalidParams
            .error(format!("found no {names} tests in {places}"))
            .hint("name their folder, as in `gmcp test tests`, or check the framework's settings")
    }

    async fn work_off(
        &self,
        mut queue: VecDeque<Batch>,
        tally: &mut Tally<'_>,
        times: &mut Times,
    ) -> Result<()> {
        let (registry, cap) = (&self.context.registry, self.context.settings().cap());
        let full = format!("the cap of {cap} on what starts on demand (GMCP_MAX_INSTANCES)");
        let turns = Semaphore::new(self.cores);
        let (mut running, mut is_told) = (FuturesUnordered::new(), false);
        let mut last_end = Moment::now();
        let steps = async {
            while !queue.is_empty() || !running.is_empty() {
                while running.len() < self.width && !queue.is_empty() {
                    let Some(permit) = registry.take_permits(1, cap)? else {
                        if !std::mem::replace(&mut is_told, true) {
                            let (now, width) = (running.len(), self.width);
                            self.note(format!("{full} has room for {now} of {width} processes"));
                        }
                        break;
                    };
                    running.extend(
                        queue.pop_front().map(|it| permit.during(self.process(it, &turns))),
                    );
                }
                if running.is_empty() && (cap == 0 || last_end + self.limit < Moment::now()) {
                    return Err(Code::Busy
                        .error(format!("the tests could not go on, because of {full}"))
                        .hint("stop a game that `gmcp ls` shows, or raise GMCP_MAX_INSTANCES"));
                }
                tokio::select! {
                    Some(ended) = running.next() => {
                        let ended = ended?;
                        times.note(&ended);
                        tally.judge(ended).into_iter().rev().for_each(|it| queue.push_front(it));
                        last_end = Moment::now();
                    }
                    () = tokio::time::sleep(LOOK_EVERY) => {}
                    () = self.stop.cancelled() => return Err(interrupted()),
                }
            }
            Ok(())
        };
        let outcome = steps.await;
        self.stop.cancel();
        while running.next().await.is_some() {}
        outcome
    }
}

fn interrupted() -> Error {
    Code::LaunchFailed.error("the test run was interrupted")
}
