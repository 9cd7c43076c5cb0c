//! Waiting for a lease: the one path for every front end.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::held::Claim;
use super::orphans::Questions;
use super::waiting::Waiting;
use super::{Client, Context, Held, Progress};
use crate::arbiter::{self, Listing, Seen};
use crate::error::{Code, Error, Result};
use crate::lease::{self, Handle, Lease, Need, Outlook, Purpose, Terms, Waiter};
use crate::platform::{Bell, Listener, Moment, Process, Stamp};
use crate::registry::{Filter, Instance, Resource};
use crate::text;

/// How soon a retry has to come to keep its place in the queue.
const PLACE_KEPT_FOR: Duration = Duration::from_secs(15);
/// How often to list again when instances can come or go without a change in the registry.
const UNSURE_FOR: Duration = Duration::from_secs(1);
/// The most processes that a waiter watches, each with a descriptor.
const MOST_WATCHED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Without limit for a turn, but not for instances that are not there.
    ForTurn,
    /// This long for a turn, but not for instances that are not there.
    ForTurnUpTo(Duration),
    /// This long, for instances to appear too.
    UpTo(Duration),
}

impl Wait {
    pub fn until(self) -> Option<Moment> {
        match self {
            Self::ForTurn => None,
            Self::ForTurnUpTo(span) | Self::UpTo(span) => Some(Moment::now() + span),
        }
    }
}

/// A request for a lease.
#[derive(Clone, Debug)]
pub struct Ask {
    pub needs: Vec<Need>,
    pub resources: BTreeSet<Resource>,
    pub purpose: Purpose,
    pub ttl: Option<Duration>,
    pub tied_to: Option<Process>,
    pub wait: Wait,
    /// For the first look, if the caller has just made one.
    pub listing: Option<Listing>,
    pub role: AskedAs,
}

/// Whose turn a request takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum AskedAs {
    #[default]
    Itself,
    /// That of a client elsewhere, which has waited since then. The asker only keeps the grant for it.
    KeeperSince(Moment),
    /// That of the keeper with this lease, whose instances it asks for.
    HeirOf(Handle),
}

impl Ask {
    /// For `instance` and no other, tied to this process.
    pub fn only(instance: &Instance, purpose: Purpose, wait: Duration, of: &Context) -> Self {
        let is_as_listed = of.registry.is_unchanged_since(instance.listed)
            && !instance.is_in_doubt()
            && !of.is_dead(instance.process);
        let listing = || Listing { instances: [instance.clone()].into(), is_whole: false };
        Self {
            needs: vec![Need { filter: Filter::only(instance), count: 1 }],
            resources: BTreeSet::new(),
            purpose,
            ttl: None,
            tied_to: Some(of.process),
            wait: Wait::ForTurnUpTo(wait),
            listing: is_as_listed.then(listing),
            role: AskedAs::Itself,
        }
    }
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
        let (arbiter, bell) = (&self.context.arbiter, Bell::new());
        let mut role = ask.role.clone();
        let mut waiting = self.begin_waiting(ask, &bell).await?;
        let (mut claim, mut questions) = (None, Questions::default());
        loop {
            let listing = self.list_for(&mut waiting).await?;
            let handle = waiting.waiter.terms.handle.clone();
            let mut joined = claim.take().unwrap_or_else(|| Claim::new(arbiter, &handle));
            let table = arbiter.stamp();
            match arbiter.look(&waiting.waiter, &listing).await? {
                Seen::Frozen(error) if waiting.is_over() => return Err(error),
                Seen::Frozen(error) => {
                    waiting.tell(error.message, progress);
                    waiting.listing = None;
                }
                Seen::Progress(lease::Progress::Granted(lease, notices)) => {
                    if let Some(instances) = self.take_up(&lease, &mut waiting, &listing).await? {
                        notices.into_iter().for_each(|notice| self.notify(notice));
                        joined.is_handed_over = !matches!(role, AskedAs::KeeperSince(_));
                        return Ok(Held { claim: joined, lease, instances });
                    }
                    // Another may do, and the place is kept.
                    arbiter.release(&handle).await?;
                }
                // It is first in line now, so the instances pass straight to it.
                Seen::Progress(_) if let AskedAs::HeirOf(kept) = &role => {
                    arbiter.return_unused(kept).await?;
                    role = AskedAs::Itself;
                }
                Seen::Progress(lease::Progress::Waiting(mut outlook)) => {
                    let has_orphan = |it: &&Instance| outlook.orphans.contains(&it.process);
                    let to_ask = listing.instances.iter().filter(has_orphan).cloned().collect();
                    let until = waiting.waiter.until;
                    if questions.ask(self, to_ask, None, until).await {
                        // Asking may have used up the wait, and the instance was free all along.
                        let one_more_look = Moment::now() + Duration::from_millis(250);
                        waiting.waiter.until = until.map(|until| until.max(one_more_look));
                    } else {
                        waiting.call_for_more(&listing.instances, &self.context);
                        let obstacles = waiting.obstacles(&outlook);
                        if waiting.is_over() {
                            return Err(self.give_up(&waiting, &obstacles));
                        }
                        waiting.tell(format!("waiting for {obstacles}"), progress);
                        if questions.are_open() {
                            // The outlook takes a question for a command that is about to end.
                            let soonest = Moment::now() + outlook.glance_every;
                            outlook.look_again = outlook.look_again.max(soonest);
                        }
                        tokio::select! {
                            slept = self.sleep(&mut waiting, &outlook, table, &bell) => slept?,
                            true = questions.any_is_idle() => {}
                        }
                    }
                }
            }
            claim = Some(joined);
        }
    }

    async fn begin_waiting(&self, ask: Ask, bell: &Bell) -> Result<Waiting> {
        let (now, until) = (Moment::now(), ask.wait.until());
        if until.is_none() && self.holds_any().await {
            return Err(could_deadlock());
        }
        let resources = ask.resources.iter().map(|it| Need { filter: it.filter(), count: 1 });
        let needs: Vec<_> = resources.chain(ask.needs).collect();
        let place = self.memory().place.take();
        let place =
            place.filter(|(asked, _, left)| *asked == needs && now < *left + PLACE_KEPT_FOR);
        let since = match (ask.purpose, &ask.role) {
            (Purpose::Maintenance, _) | (_, AskedAs::HeirOf(_)) => Moment::default(),
            (_, AskedAs::KeeperSince(since)) => *since,
            _ => place.map_or(now, |(_, since, _)| since),
        };
        // Otherwise it would wait for itself.
        if ask.purpose == Purpose::Explicit && self.yield_implicit() > 0 {
            arbiter::flush().await;
        }
        let (handle, holder) = (Handle::random(), self.name.clone());
        let waiter = Waiter {
            terms: Terms { handle, holder, purpose: ask.purpose, tied_to: ask.tied_to },
            needs,
            ttl_ms: ask.ttl.or(self.context.settings().lease_ttl).map(text::millis),
            process: self.context.process,
            bell: bell.port(),
            since,
            until,
        };
        let first =
            ask.listing.as_ref().filter(|it| it.is_whole).and_then(|it| it.instances.first());
        let listed = first.map_or(Stamp::Unsure, |instance| instance.listed);
        let mut waiting = Waiting::new(waiter, ask.wait, listed);
        if let Some(listing) = ask.listing {
            waiting.check_supply(&listing.instances, &self.context)?;
            waiting.listing = Some(listing);
        }
        Ok(waiting)
    }

    async fn holds_any(&self) -> bool {
        let inherited = self.context.settings().inherited_lease.as_deref().map(Handle::from);
        let remembered = self.remembered().into_iter().map(|lease| lease.terms.handle);
        for handle in remembered.chain(inherited) {
            if matches!(self.context.arbiter.granted(&handle).await, Ok(Some(_))) {
                return true;
            }
        }
        false
    }

    async fn list_for(&self, waiting: &mut Waiting) -> Result<Listing> {
        if let Some(listing) = &waiting.listing {
            return Ok(listing.clone());
        }
        waiting.listed = self.context.registry.stamp();
        let mut live = self.context.registry.list()?;
        let mut filters: Vec<_> =
            waiting.waiter.needs.iter_mut().map(|it| &mut it.filter).collect();
        self.context.leave_out_unreachable(&mut filters, &mut live).await;
        waiting.check_supply(&live, &self.context)?;
        Ok(waiting.listing.insert(Listing { instances: live.into(), is_whole: true }).clone())
    }

    /// The instances of `lease`; `None` if one has ended since, or is of no use to this client.
    async fn take_up(
        &self,
        lease: &Lease,
        waiting: &mut Waiting,
        listing: &Listing,
    ) -> Result<Option<Vec<Instance>>> {
        let context = &self.context;
        let known = |seat| listing.instances.iter().find(|it| it.process == seat);
        let mut live: Vec<_> = lease.processes().filter_map(known).cloned().collect();
        if live.len() < lease.instances().len() {
            live = context.registry.list()?;
        }
        // Those that it could see at its last listing were asked then.
        let is_unasked = |it: &Instance| {
            let was_asked = waiting.told.is_empty() && waiting.seen.contains(&it.process);
            lease.covers(it.process) && !was_asked
        };
        let unreachable = context.ask_the_doubtful(&mut live, is_unasked).await;
        if !unreachable.is_empty() || lease.processes().any(|seat| context.is_dead(seat)) {
            waiting.listing = None;
            return Ok(None);
        }
        let seated = lease.instances().iter();
        let seated = seated.map(|seat| context.seated(&seat.identity, seat.process, &live));
        let seated: Vec<_> = seated.collect::<Result<_>>()?;
        let needs = waiting.waiter.instance_needs();
        // gmcp 0.1 may have made the grant, and it knows of no private instances.
        let is_meant = |it: &Instance| {
            needs.iter().any(|need| need.filter.may_match(it.process, it.identity(), &it.aliases))
        };
        let is_chosen_for_it = needs.iter().all(|need| need.filter.process.is_none());
        let deaf = seated.iter().filter(|instance| is_chosen_for_it && is_deaf_in_a_pool(instance));
        let deaf: Vec<_> = deaf.collect();
        deaf.iter().for_each(|instance| context.arbiter.note_silence(instance, true));
        if !deaf.is_empty() || !seated.iter().all(is_meant) {
            waiting.listing = None;
            return Ok(None);
        }
        Ok(Some(seated))
    }

    /// Returns when it is worth looking again. `table` is from before the last look.
    async fn sleep(
        &self,
        waiting: &mut Waiting,
        outlook: &Outlook,
        table: Stamp,
        bell: &Bell,
    ) -> Result<()> {
        let Context { registry, arbiter, .. } = &self.context;
        let is_doubtful = |it: &Instance| it.is_in_doubt() && waiting.seen.contains(&it.process);
        let is_unsure = waiting.short_since.is_some()
            || !waiting.vacancies.is_empty()
            || waiting.listing.iter().any(|listing| listing.instances.iter().any(is_doubtful));
        let unsure_until = is_unsure.then(|| Moment::now() + UNSURE_FOR.max(outlook.glance_every));
        let until = [waiting.waiter.until, unsure_until].into_iter().flatten();
        let until = until.fold(outlook.look_again, Moment::min);
        let watched = outlook.watch.iter().filter(|process| !process.is_foreign());
        let exits = watched.take(MOST_WATCHED).map(|process| Box::pin(process.exited()));
        let mut exits: FuturesUnordered<_> = Vec::from_iter(exits).into_iter().collect();
        let has_ended = loop {
            tokio::select! {
                rung = bell.wait(outlook.glance_every.min(until.left())) => {
                    let is_as_seen = || {
                        arbiter.is_unchanged_since(table)
                            && registry.is_unchanged_since(waiting.listed)
                    };
                    if rung || until <= Moment::now() || !is_as_seen() {
                        break false;
                    }
                }
                Some(()) = exits.next() => break true,
            }
        };
        // Whoever freed the instance has usually granted it too, and then no listing is needed.
        let is_stale = has_ended || is_unsure || !registry.is_unchanged_since(waiting.listed);
        if (is_stale || waiting.is_over())
            && arbiter.granted(&waiting.waiter.terms.handle).await?.is_none()
        {
            waiting.listing = None;
        }
        Ok(())
    }

    fn give_up(&self, waiting: &Waiting, obstacles: &str) -> Error {
        let waiter = &waiting.waiter;
        self.memory().place = Some((waiter.needs.clone(), waiter.since, Moment::now()));
        let frees = match waiter.resources().next() {
            Some(_) => "an instance by force, and with --resource a resource",
            None => "an instance by force",
        };
        Code::Busy
            .error(format!("no lease in time on {obstacles}"))
            .hint(format!("try again or wait longer; `gmcp lease break` frees {frees}"))
    }
}

/// A holder may dial the port itself, and then gmcp would never learn that nothing listens there.
fn is_deaf_in_a_pool(instance: &Instance) -> bool {
    instance.entry.pool.is_some()
        && instance.has_endpoint()
        && !crate::engines::manner(instance).reloads
        && instance.entry.shares_network() != Some(false)
        && Listener::is_on(instance.address().port()).is_ok_and(|listens| !listens)
}

pub fn could_deadlock() -> Error {
    Code::InvalidParams
        .error("a holder that asks for more must give a finite wait, against deadlock")
        .hint("add --wait (wait_ms), or ask for everything at once with --count or --need")
}
