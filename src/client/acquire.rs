//! Waiting for a lease: the one path for every front end.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::held::Claim;
use super::orphans::{Asker, Questions};
use super::staleness::wrong_build;
use super::waiting::Waiting;
use super::{Client, Context, Errand, Held, IfStale, Progress, Target};
use crate::arbiter::{self, Listing, Seen};
use crate::error::{Code, Error, Result};
use crate::lease::{self, Action, Handle, Lease, Need, Outlook, Purpose, Terms, Waiter};
use crate::platform::{Bell, Listener, Moment, Process, Stamp};
use crate::registry::{Filter, Identity, Instance, InstanceId, Resource};
use crate::sync::lock;
use crate::{engines, text};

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
    /// The asker has been driving the instance, which its pool must not reset for this lease.
    pub continues: bool,
    pub if_stale: IfStale,
    pub ttl: Option<Duration>,
    pub tied_to: Option<Process>,
    pub wait: Wait,
    /// When it was made, if that was not just now.
    pub since: Option<Moment>,
    /// For the first look, if the caller has just made one.
    pub listing: Option<Listing>,
    pub in_place_of: Option<InPlaceOf>,
}

/// Whose place in the queue a request takes, if not its own.
#[derive(Clone, Debug)]
pub enum InPlaceOf {
    /// A client on another machine, for which the grant will be kept.
    Visitor,
    /// The holder of this lease, which has kept the instances for the asker.
    Keeper(Handle),
}

impl Ask {
    /// For instances alone, tied to this process.
    pub fn new(needs: Vec<Need>, purpose: Purpose, wait: Wait, of: &Context) -> Self {
        let (resources, continues, ttl, since, listing, in_place_of) = Default::default();
        let tied_to = Some(of.process);
        Self {
            needs,
            resources,
            purpose,
            continues,
            if_stale: IfStale::Take,
            ttl,
            tied_to,
            wait,
            since,
            listing,
            in_place_of,
        }
    }

    /// For `instance` and no other, tied to this process.
    pub fn only(instance: &Instance, purpose: Purpose, wait: Duration, of: &Context) -> Self {
        let is_as_listed = of.registry.is_unchanged_since(instance.listed)
            && !instance.is_in_doubt()
            && !of.is_dead(instance.process);
        let listing = || Listing { instances: [instance.clone()].into(), is_whole: false };
        let needs = vec![Need { filter: Filter::only(instance), count: 1 }];
        let ask = Self::new(needs, purpose, Wait::ForTurnUpTo(wait), of);
        Self { listing: is_as_listed.then(listing), ..ask }
    }

    /// [`Ask::queue`]. While the new holder may connect to a game that serves one client, it also
    /// learns the commands, for the clients that then may not.
    pub async fn acquire(self, client: &Client, progress: Progress<'_>) -> Result<Held> {
        let held = self.queue(client, progress).await?;
        for instance in held.instances.iter().filter(|it| engines::manner(it).serves_one) {
            if client.contact(instance).known_catalog().await.is_none() {
                let target = Target { instance: instance.clone(), lease: Some(held.lease.clone()) };
                let greeting = Errand::at_once(client, &target).catalog();
                let _ = tokio::time::timeout(Duration::from_millis(500), greeting).await;
            }
        }
        Ok(held)
    }

    /// Waits for the lease. Dropping the future leaves the queue.
    pub async fn queue(self, client: &Client, progress: Progress<'_>) -> Result<Held> {
        let (context, arbiter) = (&client.context, &client.context.arbiter);
        let bell = lock(&context.spare_bell).take().unwrap_or_else(Bell::new);
        let (mut in_place_of, if_stale) = (self.in_place_of.clone(), self.if_stale);
        let mut waiting = self.begin(client, &bell).await?;
        let (mut claim, mut questions) = (None, Questions::default());
        loop {
            let listing = waiting.list(context).await?;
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
                    let taken = waiting.take_up(&lease, &listing, context).await?;
                    if let Some(instances) = &taken
                        && waiting.turn_down(instances, if_stale, context, progress).await?
                    {
                        arbiter.return_unused(&handle).await?;
                    } else if let Some(instances) = taken {
                        notices.into_iter().for_each(|notice| client.notify(notice));
                        joined.is_handed_over = !matches!(in_place_of, Some(InPlaceOf::Visitor));
                        *lock(&context.spare_bell) = waiting.told.is_empty().then_some(bell);
                        return Ok(Held { claim: joined, lease, instances });
                    } else {
                        // Another may do, and the place is kept.
                        arbiter.release(&handle).await?;
                    }
                }
                // It is first in line now, so the instances pass straight to it.
                Seen::Progress(_) if let Some(InPlaceOf::Keeper(kept)) = &in_place_of => {
                    arbiter.return_unused(kept).await?;
                    in_place_of = None;
                }
                Seen::Progress(lease::Progress::Waiting(mut outlook)) => {
                    let has_orphan = |it: &&Instance| outlook.orphans.contains(&it.process);
                    let to_ask = listing.instances.iter().filter(has_orphan).cloned().collect();
                    let until = waiting.waiter.until;
                    if questions.ask(client, to_ask, Asker::Waiter, until).await {
                        // Asking may have used up the wait, and the instance was free all along.
                        let one_more_look = Moment::now() + Duration::from_millis(250);
                        waiting.waiter.until = until.map(|until| until.max(one_more_look));
                    } else {
                        waiting.call_for_more(&listing.instances, context).await?;
                        let obstacles = waiting.obstacles(&outlook);
                        if waiting.is_over() {
                            let Waiter { needs, since, .. } = &waiting.waiter;
                            client.leases.keep_place(needs.clone(), *since);
                            return Err(no_lease_in_time(&waiting.waiter, &obstacles));
                        }
                        waiting.tell(format!("waiting for {obstacles}"), progress);
                        if questions.are_open() {
                            // Our own question shows in the record as a command, and would
                            // have us look again at once.
                            let soonest = Moment::now() + outlook.glance_every;
                            outlook.look_again = outlook.look_again.max(soonest);
                        }
                        tokio::select! {
                            slept = waiting.sleep(&outlook, table, &bell, context) => slept?,
                            true = questions.any_is_idle() => {}
                        }
                    }
                }
            }
            claim = Some(joined);
        }
    }

    async fn begin(self, client: &Client, bell: &Bell) -> Result<Waiting> {
        let (context, until) = (&client.context, self.wait.until());
        if until.is_none() && holds_any(client).await? {
            return Err(could_deadlock());
        }
        let resources = self.resources.iter().map(|it| Need { filter: it.filter(), count: 1 });
        let needs: Vec<_> = resources.chain(self.needs).collect();
        let since = match (self.purpose, &self.in_place_of) {
            (Purpose::Maintenance, _) | (_, Some(InPlaceOf::Keeper(_))) => Moment::default(),
            _ => client.leases.take_place(&needs).or(self.since).unwrap_or_else(Moment::now),
        };
        // Otherwise it would wait for itself.
        if self.purpose == Purpose::Explicit && client.leases.yield_implicit(None) > 0 {
            arbiter::flush().await;
        }
        let Self { purpose, continues, tied_to, .. } = self;
        let (handle, holder) = (Handle::random(), client.name.clone());
        let waiter = Waiter {
            terms: Terms { handle, holder, purpose, continues, tied_to },
            needs,
            ttl_ms: self.ttl.or(context.settings().lease_ttl).map(text::millis),
            process: context.process,
            bell: bell.port(),
            since,
            until,
        };
        let first =
            self.listing.as_ref().filter(|it| it.is_whole).and_then(|it| it.instances.first());
        let listed = first.map_or(Stamp::Unsure, |instance| instance.listed);
        let mut waiting = Waiting::new(waiter, self.wait, listed);
        if let Some(listing) = self.listing {
            waiting.check_supply(&listing.instances, context).await?;
            waiting.listing = Some(listing);
        }
        Ok(waiting)
    }
}

async fn holds_any(Client { context, leases, .. }: &Client) -> Result<bool> {
    let inherited = context.settings().inherited_lease.as_deref().map(Handle::from);
    let remembered = leases.remembered().into_iter().map(|lease| lease.terms.handle);
    for handle in remembered.chain(inherited) {
        if context.arbiter.granted(&handle).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Waiting {
    async fn list(&mut self, context: &Context) -> Result<Listing> {
        if let Some(listing) = &self.listing {
            return Ok(listing.clone());
        }
        self.listed = context.registry.stamp();
        let mut live = context.live().await?;
        let mut filters: Vec<_> = self.waiter.needs.iter_mut().map(|it| &mut it.filter).collect();
        context.leave_out_unreachable(&mut filters, &mut live).await;
        let refused = self.refused.iter().map(|(process, _)| *process);
        filters.iter_mut().for_each(|filter| filter.except.extend(refused.clone()));
        let instances = live.into();
        self.check_supply(&instances, context).await?;
        Ok(self.listing.insert(Listing { instances, is_whole: true }).clone())
    }

    /// The instances of `lease`; `None` if one has ended since, or is of no use to this client.
    async fn take_up(
        &mut self,
        lease: &Lease,
        listing: &Listing,
        context: &Context,
    ) -> Result<Option<Vec<Instance>>> {
        let known = |seat| listing.instances.iter().find(|it| it.process == seat);
        let mut live: Vec<_> = lease.processes().filter_map(known).cloned().collect();
        if live.len() < lease.instances().len() {
            live = context.live().await?;
        }
        // Those that it could see at its last listing were asked then.
        let is_unasked = |it: &Instance| {
            let was_asked = self.told.is_empty() && self.seen.contains(&it.process);
            lease.covers(it.process) && !was_asked
        };
        let unreachable = context.ask_the_doubtful(&mut live, is_unasked).await;
        self.listing = None;
        if !unreachable.is_empty() || lease.processes().any(|seat| context.is_dead(seat)) {
            return Ok(None);
        }
        let mut seated = Vec::new();
        for seat in lease.instances() {
            seated.push(context.seated(seat, &live).await?);
        }
        let takes_any = self.waiter.instance_needs().iter().all(|it| it.filter.process.is_none());
        let deaf = seated.iter().filter(|instance| takes_any && is_deaf_in_a_pool(instance));
        let deaf = deaf.map(|instance| context.arbiter.note_silence(instance, true)).count();
        Ok((deaf == 0).then_some(seated))
    }

    /// Whether any of `granted` has an old build that will not do. A pool replaces its own.
    async fn turn_down(
        &mut self,
        granted: &[Instance],
        if_stale: IfStale,
        context: &Context,
        progress: Progress<'_>,
    ) -> Result<bool> {
        let mut has_any = false;
        for instance in granted {
            let (needs, identity) = (&self.waiter.needs, instance.identity());
            let successor = Identity { id: InstanceId::random(), ..identity.clone() };
            let is_replaced = instance.entry.pool.is_some()
                && needs.iter().any(|need| need.filter.admits(&successor));
            if if_stale == IfStale::Take || (if_stale == IfStale::Replace && !is_replaced) {
                continue;
            }
            let Some(change) = context.change_since(instance, self.began).await? else { continue };
            has_any = true;
            if is_replaced {
                progress(&format!("waiting for {instance} to be replaced, as {change}"));
                context.arbiter.act((instance.process, identity), Action::Condemn).await?;
            } else {
                self.refused.push((instance.process, wrong_build(instance, &change)));
            }
        }
        Ok(has_any)
    }

    /// Returns when it is worth looking again. `table` is from before the last look.
    async fn sleep(
        &mut self,
        outlook: &Outlook,
        table: Stamp,
        bell: &Bell,
        Context { registry, arbiter, .. }: &Context,
    ) -> Result<()> {
        let is_doubtful = |it: &Instance| it.is_in_doubt() && self.seen.contains(&it.process);
        let is_unsure = self.short_since.is_some()
            || !self.vacancies.is_empty()
            || self.listing.iter().any(|listing| listing.instances.iter().any(is_doubtful));
        let unsure_until = is_unsure.then(|| Moment::now() + UNSURE_FOR.max(outlook.glance_every));
        let until = [self.waiter.until, unsure_until].into_iter().flatten();
        let until = until.fold(outlook.look_again, Moment::min);
        let watched = outlook.watch.iter().filter(|process| !process.is_foreign());
        let exits = watched.take(MOST_WATCHED).map(|process| Box::pin(process.exited()));
        let mut exits: FuturesUnordered<_> = Vec::from_iter(exits).into_iter().collect();
        let has_ended = loop {
            tokio::select! {
                rung = bell.wait(outlook.glance_every.min(until.left())) => {
                    let is_as_seen = || {
                        arbiter.is_unchanged_since(table)
                            && registry.is_unchanged_since(self.listed)
                    };
                    if rung || until <= Moment::now() || !is_as_seen() {
                        break false;
                    }
                }
                Some(()) = exits.next() => break true,
            }
        };
        // Whoever freed the instance has usually granted it too, and then no listing is needed.
        let is_stale = has_ended || is_unsure || !registry.is_unchanged_since(self.listed);
        if (is_stale || self.is_over())
            && arbiter.granted(&self.waiter.terms.handle).await?.is_none()
        {
            self.listing = None;
        }
        Ok(())
    }
}

fn no_lease_in_time(waiter: &Waiter, obstacles: &str) -> Error {
    let frees = match waiter.resources().next() {
        Some(_) => "an instance by force, and with --resource a resource",
        None => "an instance by force",
    };
    Code::Busy
        .error(format!("no lease in time on {obstacles}"))
        .hint(format!("try again or wait longer; `gmcp lease break` frees {frees}"))
}

/// A holder may dial the port itself, and then gmcp would never learn that nothing listens there.
fn is_deaf_in_a_pool(instance: &Instance) -> bool {
    instance.entry.pool.is_some()
        && instance.has_endpoint()
        && !engines::manner(instance).reloads
        && instance.entry.shares_network() != Some(false)
        && Listener::is_on(instance.address().port()).is_ok_and(|listens| !listens)
}

pub fn could_deadlock() -> Error {
    Code::InvalidParams
        .error("a holder that asks for more must give a finite wait, against deadlock")
        .hint("add --wait (wait_ms), or ask for everything at once with --count or --need")
}
