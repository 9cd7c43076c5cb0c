//! Waiting for a lease: the one path for the command line, MCP and the library.

use std::time::Duration;

use super::held::Claim;
use super::queue::{Lookout, obstacles, orphans, sleep};
use super::{Client, Held, Progress};
use crate::error::{Code, Error, Result};
use crate::lease::{Handle, Lease, Need, Purpose, Request, Standing, Terms, Waiter, can_satisfy};
use crate::platform::{Bell, Moment, Process, patiently};
use crate::registry::Instance;
use crate::text;

/// How soon a retry has to come to keep its place in the queue.
const PLACE_KEPT_FOR: Duration = Duration::from_secs(15);
/// How long a living instance may be missing from the registry before it counts as withdrawn.
const REPUBLISHED_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Without limit for a turn, but not for instances that are not there.
    ForTurn,
    /// This long for a turn, but not for instances that are not there.
    ForTurnUpTo(Duration),
    /// This long, for instances to appear too.
    UpTo(Duration),
}

/// A request for a lease.
#[derive(Clone, Debug)]
pub struct Ask {
    pub needs: Vec<Need>,
    pub purpose: Purpose,
    pub ttl: Option<Duration>,
    pub tied_to: Option<Process>,
    pub wait: Wait,
}

/// What a waiter knows between looks.
struct Waiting {
    waiter: Waiter,
    wait: Wait,
    /// The instances that could have served it at the last good look.
    seen: Vec<Process>,
    /// The first look since then. The last good one may be long past, as a waiter sleeps.
    short_since: Option<Moment>,
    told: String,
}

impl Client {
    /// Waits for a lease. Dropping the future leaves the queue.
    pub async fn acquire(&self, ask: Ask, progress: Progress<'_>) -> Result<Held> {
        let held = self.queue_for(ask, progress).await?;
        for instance in &held.instances {
            self.cache_catalog(instance, &held.lease).await;
        }
        Ok(held)
    }

    pub(super) async fn queue_for(&self, ask: Ask, progress: Progress<'_>) -> Result<Held> {
        let mut waiting = self.begin_waiting(ask)?;
        let leases = &self.context.leases;
        let mut claim = None;
        let (mut bell, mut lookout) = (None, Lookout::default());
        loop {
            let live = self.context.registry.list()?;
            self.check_supply(&mut waiting, &live)?;
            let bell = bell.get_or_insert_with(Bell::new);
            waiting.waiter.bell = bell.port();
            let (waiter, handle) = (&waiting.waiter, &waiting.waiter.terms.handle);
            let standing = match self.join(waiter, &live).await {
                Err(frozen) if frozen.contended && !waiting.is_over() => {
                    waiting.tell(frozen.message, progress);
                    continue;
                }
                standing => standing?,
            };
            let claim = claim.get_or_insert_with(|| Claim::new(leases, handle));
            lookout.keep_watch(waiter, &standing);
            let mut lease = standing.table.lease(handle).cloned();
            if lease.is_none() {
                let orphans = orphans(waiter, &standing, &live);
                if !orphans.is_empty() && self.ask_after_any(&orphans, waiter.until).await {
                    // Asking may have used up the wait, and the instance was free all along.
                    let one_more_look = Moment::now() + Duration::from_millis(250);
                    waiting.waiter.until = waiter.until.map(|until| until.max(one_more_look));
                    continue;
                }
                if waiting.is_over() {
                    return Err(self.give_up(&waiting, &standing, &live));
                }
                let obstacles = obstacles(waiter, &standing, &live);
                waiting.tell(format!("waiting for {obstacles}"), progress);
                sleep(&waiting.waiter, &standing, bell).await;
                // Whoever freed the instance has usually granted it too, so look before locking.
                lease = leases.granted(&waiting.waiter.terms.handle);
            }
            if let Some(lease) = lease {
                if lease.processes().any(Process::is_dead) {
                    // It ended before this waiter woke. Another may do, and the place is kept.
                    patiently(|| leases.step(Request::Release(lease.handle()), None)).await?;
                    continue;
                }
                let instances = self.seated(&lease, live)?;
                claim.disarm();
                let notices =
                    lease.processes().filter_map(|it| standing.activity.get(&it)?.notice.clone());
                notices.for_each(|notice| self.notify(notice));
                return Ok(Held { claim: Claim::new(leases, lease.handle()), lease, instances });
            }
        }
    }

    fn begin_waiting(&self, ask: Ask) -> Result<Waiting> {
        let now = Moment::now();
        let until = match ask.wait {
            Wait::ForTurn if self.holds_any() => {
                return Err(Code::InvalidParams
                    .error("a holder that asks for more must give a finite wait, against deadlock")
                    .hint("add --wait, or ask for everything at once with --count or --need"));
            }
            Wait::ForTurn => None,
            Wait::ForTurnUpTo(span) | Wait::UpTo(span) => Some(now + span),
        };
        let place = self.memory().place.take();
        let place =
            place.filter(|(needs, _, left)| *needs == ask.needs && now < *left + PLACE_KEPT_FOR);
        let since = match ask.purpose {
            Purpose::Upkeep => Moment::default(),
            _ => place.map_or(now, |(_, since, _)| since),
        };
        if ask.purpose == Purpose::Explicit {
            // Otherwise it would wait for itself.
            self.yield_implicit();
        }
        let (handle, holder) = (Handle::random(), self.name.clone());
        let waiter = Waiter {
            terms: Terms { handle, holder, purpose: ask.purpose, tied_to: ask.tied_to },
            needs: ask.needs,
            ttl_ms: ask.ttl.or(self.context.settings.lease_ttl).map(text::millis),
            process: self.context.process,
            bell: None,
            since,
            until,
        };
        let (seen, short_since, told) = Default::default();
        Ok(Waiting { waiter, wait: ask.wait, seen, short_since, told })
    }

    fn holds_any(&self) -> bool {
        let inherited = self.context.settings.inherited_lease.as_deref();
        let stands = |handle: &str| self.context.leases.granted(&handle.into()).is_some();
        !self.memory().explicit.is_empty() || inherited.is_some_and(stands)
    }

    async fn join(&self, waiter: &Waiter, live: &[Instance]) -> Result<Standing> {
        patiently(|| self.context.leases.step(Request::Ask(waiter), Some(live))).await
    }

    /// Fails if too few instances match, unless more are to be waited for or are known to come.
    fn check_supply(&self, waiting: &mut Waiting, live: &[Instance]) -> Result<()> {
        let (needs, now) = (&waiting.waiter.needs, Moment::now());
        let pinned: Vec<_> = needs.iter().filter_map(|need| need.filter.process).collect();
        if can_satisfy(needs, live, &[]) {
            let matches = needs.iter().flat_map(|need| need.filter.select(live));
            waiting.seen = matches.map(|instance| instance.process).collect();
            waiting.short_since = None;
            return Ok(());
        }
        let unlisted = |process: &Process| {
            live.iter().all(|instance| instance.process != *process) && !process.is_dead()
        };
        let hopeful = (matches!(waiting.wait, Wait::UpTo(_)) && pinned.is_empty())
            || (now < *waiting.short_since.get_or_insert(now) + REPUBLISHED_WITHIN
                && waiting.seen.iter().chain(&pinned).any(unlisted))
            || can_satisfy(needs, live, &self.context.registry.coming(live));
        if hopeful && !waiting.is_over() {
            return Ok(());
        }
        let short = needs.iter().find(|need| need.filter.places(live).len() < need.count);
        let too_few = |need: &Need| {
            self.context.registry.blame_crash(need.filter.too_few(need.count, live), &need.filter)
        };
        Err(short.map(too_few).unwrap_or_else(|| {
            Code::NoInstance
                .error("too few live instances match for each need to have its own")
                .hint("start more with `gmcp run`")
        }))
    }

    /// The instances of `lease`, which may be newer than our last listing.
    fn seated(&self, lease: &Lease, mut live: Vec<Instance>) -> Result<Vec<Instance>> {
        if !lease.processes().all(|seat| live.iter().any(|it| it.process == seat)) {
            live = self.context.registry.list()?;
        }
        lease
            .seats
            .iter()
            .map(|seat| self.context.seated(&seat.facts, seat.process, &live))
            .collect()
    }

    async fn ask_after_any(&self, orphans: &[&Instance], until: Option<Moment>) -> bool {
        let asked = orphans.iter().map(|instance| self.ask_after_orphan(instance, None, until));
        futures_util::future::join_all(asked).await.contains(&true)
    }

    fn give_up(&self, waiting: &Waiting, standing: &Standing, live: &[Instance]) -> Error {
        let waiter = &waiting.waiter;
        self.memory().place = Some((waiter.needs.clone(), waiter.since, Moment::now()));
        Code::Busy
            .error(format!("no lease in time on {}", obstacles(waiter, standing, live)))
            .hint("try again or wait longer; `gmcp lease break` frees an instance by force")
    }
}

impl Waiting {
    fn is_over(&self) -> bool {
        self.waiter.until.is_some_and(|until| until <= Moment::now())
    }

    fn tell(&mut self, news: String, progress: Progress<'_>) {
        if news != self.told {
            progress(&news);
            self.told = news;
        }
    }
}
