//! What a waiter knows between its looks: whether it can still be served, and what to tell its user.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::{Context, Progress, Wait};
use crate::arbiter::Listing;
use crate::error::{Code, Error, Result};
use crate::lease::{Need, Outlook, Waiter, can_satisfy};
use crate::platform::{Moment, Process, Stamp};
use crate::registry::{Instance, Slot, Standby};

/// How long a living instance may be missing from the registry before it counts as withdrawn.
const REPUBLISHED_WITHIN: Duration = Duration::from_secs(5);
/// How many of the empty slots are named.
const SHOWN: usize = 4;

pub(super) struct Waiting {
    pub waiter: Waiter,
    pub wait: Wait,
    /// `None` when it has to list again.
    pub listing: Option<Listing>,
    /// Of the registry, from before that listing.
    pub listed: Stamp,
    /// The instances that could have served it at the last good look.
    pub seen: Vec<Process>,
    /// The first look since then. The last good one may be long past, as a waiter sleeps.
    pub short_since: Option<Moment>,
    /// The empty slots whose instance could serve it.
    pub vacancies: Vec<Slot>,
    pub told: String,
    /// Each game that it has passed over for its old build.
    pub refused: Vec<(Process, Error)>,
    pub began: Moment,
}

impl Waiting {
    pub fn new(waiter: Waiter, wait: Wait, listed: Stamp) -> Self {
        let (listing, seen, short_since, vacancies, told, refused) = Default::default();
        let began = Moment::now();
        Self { waiter, wait, listing, listed, seen, short_since, vacancies, told, refused, began }
    }

    pub fn is_over(&self) -> bool {
        self.waiter.until.is_some_and(|until| until <= Moment::now())
    }

    pub fn tell(&mut self, news: String, progress: Progress<'_>) {
        if news != self.told {
            progress(&news);
            self.told = news;
        }
    }

    /// Fails if too few instances match, unless more are to be waited for or are known to come.
    pub async fn check_supply(&mut self, live: &Arc<[Instance]>, context: &Context) -> Result<()> {
        let (needs, now) = (self.waiter.instance_needs(), Moment::now());
        let pinned: Vec<_> = needs.iter().filter_map(|need| need.filter.process).collect();
        if can_satisfy(needs, live, &[]) {
            let matches = needs.iter().flat_map(|need| need.filter.select(live));
            self.seen = matches.map(|instance| instance.process).collect();
            self.short_since = None;
            return Ok(());
        }
        let unlisted = |process: &Process| {
            live.iter().all(|it| it.process != *process) && !context.is_dead(*process)
        };
        let short_since = *self.short_since.get_or_insert(now);
        let may_come = (matches!(self.wait, Wait::UpTo(_)) && pinned.is_empty())
            || (now < short_since + REPUBLISHED_WITHIN && self.seen.iter().any(unlisted))
            || (self.waiter.until.is_some() && pinned.iter().any(unlisted));
        if may_come && !self.is_over() {
            return Ok(());
        }
        let (needs, live) = (needs.to_vec(), Arc::clone(live));
        let lack = context.files(move |context| check_coming(&needs, &live, context)).await;
        lack.map_err(|lack| self.refused.last().map_or(lack, |(_, refusal)| refusal.clone()))
    }

    /// Finds the empty slots that could serve it, and wakes the supervisors of the spare ones.
    pub async fn call_for_more(&mut self, live: &Arc<[Instance]>, context: &Context) -> Result<()> {
        let (needs, live) = (self.waiter.instance_needs(), Arc::clone(live));
        if needs.iter().all(|need| need.filter.process.is_some()) {
            return Ok(());
        }
        self.vacancies = context.files(move |context| context.registry.vacancies(&live)).await?;
        self.vacancies.retain(|slot| needs.iter().any(|need| need.filter.admits(&slot.identity)));
        let mut rung = BTreeSet::new();
        let spare = self.vacancies.iter().filter(|slot| slot.standby == Some(Standby::Spare));
        spare.filter(|slot| rung.insert(slot.supervisor)).for_each(Slot::ring);
        Ok(())
    }

    /// What it waits for: holders, launches, or the cap.
    pub fn obstacles(&self, outlook: &Outlook) -> String {
        let (mut found, mut spare) = (outlook.obstacles.clone(), None);
        for slot in &self.vacancies {
            let name = crate::text::printable(&slot.identity.name);
            match (&slot.failure, slot.standby) {
                (Some(cause), _) => found.push(format!("{name}, which does not start: {cause}")),
                (_, Some(Standby::Capped(cap))) if spare.is_none() => {
                    spare = Some(format!(
                        "{name}, kept from starting by the cap of {cap} on what starts on demand \
                         (GMCP_MAX_INSTANCES)"
                    ));
                }
                (_, Some(Standby::Spare)) if spare.is_none() => {
                    spare = Some(format!("{name}, which is yet to be launched"));
                }
                (_, Some(Standby::Spare | Standby::Capped(_))) => {}
                _ => found.push(format!("{name}, being launched")),
            }
        }
        found.truncate(outlook.obstacles.len() + SHOWN);
        found.extend(spare);
        if found.is_empty() {
            return Vec::from_iter(self.waiter.needs.iter().map(Need::to_string)).join(" and ");
        }
        found.join("; ")
    }
}

/// Fails unless `live` and what supervisors are starting are enough for `needs`.
fn check_coming(needs: &[Need], live: &[Instance], context: &Context) -> Result<()> {
    if can_satisfy(needs, live, &context.registry.coming(live)?) {
        return Ok(());
    }
    Err(match needs.iter().find(|need| need.filter.places(live).len() < need.count) {
        Some(Need { filter, count }) => {
            context.explain_lack(filter.too_few(*count, live), filter, live)
        }
        None => Code::NoInstance
            .error("too few live instances match for each need to have its own")
            .hint("start more with `gmcp run`"),
    })
}
