//! One process of a framework: starting it, following its output, and taking its report.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Batch, LOOK_EVERY, News, Run, interrupted};
use crate::engines::suite::{Results, Sign};
use crate::error::{Code, Error, Result};
use crate::launch::Task;
use crate::platform::Moment;

/// Of more output, the start and the end are kept.
const MOST_OUTPUT: usize = 32 << 20;
/// A start that takes longer may be waiting for something, and holds up the others no more.
const LONGEST_TURN: Duration = Duration::from_secs(10);
const QUOTED_LINES: usize = 20;

pub struct Ended {
    pub batch: Batch,
    pub end: End,
    pub course: Course,
    pub report: Result<Option<Vec<Results>>>,
}

#[derive(Clone, Copy)]
pub enum End {
    Status(i32),
    /// It was ended, as no script began for this long.
    Hung(Duration),
}

/// What a process has shown while it ran.
#[derive(Default)]
pub struct Course {
    pub output: String,
    /// The scripts that have begun, and how long after the start.
    pub begun: Vec<(String, Duration)>,
    /// The last of those has not ended.
    pub is_in_script: bool,
    pub length: Duration,
    /// The start of a line whose end has not been read.
    rest: String,
}

impl Course {
    /// The end of the output, to follow a message. It has none from before the running script.
    pub fn last_output(&self) -> String {
        let lines = self.output.lines().rev().filter(|it| !it.trim().is_empty());
        let running = self.begun.last().filter(|_| self.is_in_script);
        let is_own = |line: &&str| running.is_none_or(|(script, _)| !line.ends_with(script));
        let lines = Vec::from_iter(lines.take_while(is_own).take(QUOTED_LINES));
        let opening = if lines.is_empty() { "; it printed nothing" } else { "; its last output:" };
        lines.iter().rev().fold(opening.into(), |all, line| format!("{all}\n  {line:.400}"))
    }

    /// Returns the lines that are whole now.
    fn add(&mut self, printed: &str) -> String {
        self.output.push_str(printed);
        if self.output.len() > MOST_OUTPUT {
            let [from, to] = [1, 3].map(|it| self.output.floor_char_boundary(it * MOST_OUTPUT / 4));
            self.output.replace_range(from..to, "\n");
        }
        self.rest.push_str(printed);
        let overlong = if self.rest.len() > 1 << 20 { self.rest.len() } else { 0 };
        let whole = self.rest.rfind('\n').map_or(overlong, |last| last + 1);
        self.rest.drain(..whole).collect()
    }
}

impl Run<'_> {
    pub(super) async fn process(&self, batch: Batch, turns: &Semaphore) -> Result<Ended> {
        let turn = self.stop.run_until_cancelled(turns.acquire()).await.ok_or_else(interrupted)?;
        let (framework, mut plan) =
            (&self.suite.frameworks[batch.framework], self.suite.plan.clone());
        let mut task = Task::new(self.context, "test", &plan.default_project)?;
        plan.command.extend(framework.arguments(&batch.scripts, &task.file("settings"))?);
        let mut course = Course::default();
        let watching = async {
            task.start(&plan).await?;
            self.watch(&mut task, &batch, &mut course, turn.ok()).await
        };
        let end = self.stop.run_until_cancelled(watching).await;
        task.end().await;
        let end = end.ok_or_else(interrupted)??;
        self.follow(&mut task, &batch, &mut course)?;
        let report = framework.report(&task.saves(), &course.output);
        Ok(Ended { batch, end, course, report })
    }

    async fn watch(
        &self,
        task: &mut Task,
        batch: &Batch,
        course: &mut Course,
        mut turn: Option<SemaphorePermit<'_>>,
    ) -> Result<End> {
        let started = Moment::now();
        loop {
            let status = task.wait(LOOK_EVERY).await?;
            course.length = Moment::now().since(started);
            if let Some(status) = status {
                return Ok(End::Status(status));
            }
            self.follow(task, batch, course)?;
            turn.take_if(|_| !course.begun.is_empty() || course.length > LONGEST_TURN);
            let last_begun = course.begun.last().map_or(Duration::ZERO, |it| it.1);
            if course.length - last_begun > self.limit {
                return Ok(End::Hung(self.limit));
            }
        }
    }

    fn follow(&self, task: &mut Task, batch: &Batch, course: &mut Course) -> Result<()> {
        let framework = &self.suite.frameworks[batch.framework];
        for line in course.add(&task.output()).lines() {
            match framework.sign(line) {
                Some(Sign::Begins(script)) if batch.scripts.iter().any(|it| it.path == script) => {
                    if course.begun.iter().all(|it| it.0 != script) {
                        course.begun.push((script.into(), course.length));
                        (self.tell)(News::Began(script));
                        task.show(Some(script))?;
                    }
                    // Each of its inner classes begins anew.
                    course.is_in_script |= course.begun.last().is_some_and(|it| it.0 == script);
                }
                Some(Sign::Ends) => course.is_in_script = false,
                Some(Sign::Broken) if course.begun.is_empty() => {
                    return Err(self.broken(framework.name(), course));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn broken(&self, framework: &str, course: &Course) -> Error {
        let cause = match (self.suite.errors_in)(&course.output).first() {
            Some(first) => format!(": {}: {}", first.place(), first.message),
            None => course.last_output(),
        };
        Code::LaunchFailed
            .error(format!("{framework} cannot run{cause}"))
            .hint("check its settings, and that its version is for this version of the engine")
    }
}
