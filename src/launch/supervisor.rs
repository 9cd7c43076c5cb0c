//! Supervising all the copies of a plan, in this process.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Echo;
use super::slot::SlotSupervisor;
use super::spares::Spares;
use crate::build::Service;
use crate::client::Context;
use crate::engines;
use crate::error::{Code, Error, Result};
use crate::plan::Plan;
use crate::platform::Moment;
use crate::registry::{Address, Identity, Kind, Permits, Publication, Slot, Watched, is_made_anew};

/// What a supervisor says as it goes.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// A copy is published.
    Live(Identity, Address),
    /// Every copy that is to be kept has been live, or has been stopped.
    Ready,
    Note(String),
    Failed(Error),
}

/// What all the slots of one plan share.
#[derive(Clone, Copy)]
pub struct Supervision<'a> {
    pub context: &'a Context,
    pub plan: &'a Plan,
    pub sources: Option<&'a Watched>,
    /// If the project's folder was there then.
    began: Option<SystemTime>,
    pub echo: Echo,
    pub stop: &'a CancellationToken,
    pub report: &'a dyn Fn(Report),
    /// Why games are not forked, as far as that has been said.
    pub said: &'a RefCell<BTreeSet<String>>,
}

/// Runs the plan until every copy has ended or `stop` is cancelled, and returns the first exit
/// status that is not 0. If a copy fails before all were live, the others are stopped.
pub async fn supervise(
    context: &Context,
    plan: &Plan,
    echo: Echo,
    stop: &CancellationToken,
    report: &dyn Fn(Report),
) -> Result<i32> {
    let plan = &engines::recognise(plan.clone());
    let service = engines::sources(plan).map(|sources| Service::new(&context.builds, sources));
    let sources = service.as_ref().map(|service| &service.watched);
    sources.iter().try_for_each(|it| context.builds.check(&it.sources, &plan.sources))?;
    let began = engines::opens(plan).1.is_dir().then(SystemTime::now);
    let said = &RefCell::default();
    let shared = Supervision { context, plan, sources, began, echo, stop, report, said };
    context.arbiter.show_life();
    let Some(permits) = stop.run_until_cancelled(shared.wait_for_permits()).await else {
        return Ok(0);
    };
    tokio::select! {
        outcome = permits?.during(shared.run_all()) => outcome,
        never = shared.end_with_project() => match never {},
    }
}

impl Supervision<'_> {
    async fn run_all(self) -> Result<i32> {
        let spares = Spares::new(self)?;
        let (starting, has_any) =
            (Cell::new(self.plan.copies()), Cell::new(self.plan.max.is_some()));
        let ready = || {
            let _ = self.context.registry.forget_crashes(self.context.process);
            (self.report)(Report::Ready);
        };
        let keep = async |copy| {
            let is_counted = Cell::new(false);
            let count = || {
                let is_last =
                    !is_counted.replace(true) && starting.replace(starting.get() - 1) == 1;
                if is_last && has_any.get() && !self.stop.is_cancelled() {
                    ready();
                }
            };
            let report = |news: Report| {
                let is_live = matches!(news, Report::Live(..));
                (self.report)(news);
                if is_live {
                    has_any.set(true);
                    count();
                }
            };
            let outcome = SlotSupervisor::keep(Supervision { report: &report, ..self }, copy).await;
            match &outcome {
                // It may have been stopped before it was ever live.
                Ok(_) => count(),
                Err(error) if starting.get() == 0 && self.plan.most_copies() > 1 => {
                    (self.report)(Report::Note(error.message.clone()));
                }
                Err(_) => self.stop.cancel(),
            }
            outcome
        };
        if self.plan.copies() == 0 {
            ready();
        }
        let kept = futures_util::future::join_all((1..=self.plan.copies()).map(keep));
        let (outcomes, ()) = tokio::join!(kept, spares.run());
        let statuses: Vec<i32> = outcomes.into_iter().collect::<Result<_>>()?;
        Ok(statuses.into_iter().find(|&status| status != 0).unwrap_or(0))
    }

    /// Whether its project's folder has been deleted. One that is made in its place is another's.
    pub fn has_lost_project(self) -> bool {
        let project =
            self.sources.map_or_else(|| engines::opens(self.plan).1, |it| it.sources.root.clone());
        let is_gone = || matches!(project.try_exists(), Ok(false));
        self.began.is_some_and(|began| is_gone() || is_made_anew(&project, began))
    }

    /// Nobody would stop the pool of a worktree that is gone. A game in none may have work in it.
    async fn end_with_project(self) -> std::convert::Infallible {
        if self.plan.is_pool() && engines::opens(self.plan).0 == Kind::Game {
            while !self.has_lost_project() {
                tokio::time::sleep(Publication::CHECK_EVERY).await;
            }
            (self.report)(Report::Note("stopping, as the project's folder was deleted".into()));
            self.stop.cancel();
        }
        std::future::pending().await
    }

    /// What an agent launches counts against the cap. What a person starts does not.
    async fn wait_for_permits(self) -> Result<Permits> {
        let cap = self.context.settings().cap();
        let count = if self.plan.on_demand { self.plan.copies().into() } else { 0 };
        let full = format!("the cap of {cap} on what starts on demand (GMCP_MAX_INSTANCES)");
        let (until, mut is_told) = (Moment::now() + engines::start_limit(self.plan), false);
        loop {
            // A profile that is larger than the cap may still run, when nothing else does.
            if let Some(permits) = self.context.registry.take_permits(count.min(cap.max(1)), cap)? {
                return Ok(permits);
            }
            if until <= Moment::now() || cap == 0 {
                return Err(Code::Busy
                    .error(format!("nothing was launched, because of {full}"))
                    .hint("stop a game that `gmcp ls` shows, or raise GMCP_MAX_INSTANCES"));
            }
            if !std::mem::replace(&mut is_told, true) {
                (self.report)(Report::Note(format!("waiting for room under {full}")));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// The record of a copy's slot, before anything has run in it.
    pub fn new_slot(self, copy: u16) -> Slot {
        let slot =
            Slot::new(self.plan.identity(copy, None), self.context.process, self.plan.refills());
        Slot { sources: self.sources.cloned(), ..slot }
    }
}
