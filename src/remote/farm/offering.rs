//! A host's side of the queue: waiting in its own for the tickets that it could serve.
//!
//! It has one place there for each kind of request, however many tickets ask alike, and claims a
//! ticket only once it has been granted the games. So a game that comes free costs one transaction,
//! and wakes one client.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;

use super::Farm;
use super::announcer::Announcer;
use super::etcd::Tenant;
use super::mirror::{Entry, Mirror, View, mirror};
use super::records::{Claim, Member, QUEUE, Ticket};
use super::replies::Revision;
use crate::client::{Context, IfStale, Offer};
use crate::env::from_millis;
use crate::error::Result;
use crate::lease::{Lease, can_satisfy};
use crate::platform::Moment;
use crate::protocol::Wants;
use crate::session::keep_to_builds;

/// What this machine's listings and journal call the holder of an offer.
const KEEPER: &str = "the farm";
/// Hosts try a ticket in waves of 1, 2, 4 and so on, so that an idle farm does not race for each.
const WAVE: Duration = Duration::from_millis(25);
/// A host that keeps coming too late, as where etcd is slow, widens its waves up to this.
const WIDEST_WAVE: Duration = Duration::from_millis(400);
/// For hosts that would have to start a game.
const LAUNCH_WAVE: Duration = Duration::from_secs(3);
/// Further kinds of request wait until one of the older has been served.
const MOST_KINDS: usize = 64;
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// A ticket, and the rest of its key.
type Open = (String, Entry<Ticket>);

pub struct Offering<'a> {
    farm: &'a Farm,
    context: &'a Context,
    name: &'a str,
    own: watch::Receiver<Member>,
    members: Mirror<Member>,
    tickets: Mirror<Ticket>,
    /// The tickets that the mirror still shows as open, and are not, by key and revision.
    settled: RefCell<Vec<(String, Revision)>>,
    width: Cell<Duration>,
}

impl<'a> Offering<'a> {
    pub fn beside(announcer: &Announcer<'a>) -> Self {
        let Announcer { farm, context, name, .. } = *announcer;
        let (own, members) = (announcer.own.subscribe(), announcer.members.clone());
        let tickets = mirror(&farm.etcd, QUEUE.into());
        let (settled, width) = (RefCell::default(), Cell::new(WAVE));
        Self { farm, context, name, own, members, tickets, settled, width }
    }

    pub async fn run(&self) -> Infallible {
        let (mut own, mut tickets) = (self.own.clone(), self.tickets.clone());
        let (mut kinds, mut serving) = (Vec::<Wants>::new(), FuturesUnordered::new());
        // Remembered, as a long queue is looked through at each change.
        let mut hopeless = Vec::<Wants>::new();
        loop {
            {
                let view = tickets.borrow_and_update();
                let is_shown = |(key, at): &(String, Revision)| {
                    view.entries.get(key).is_some_and(|it| it.modified == *at)
                };
                self.settled.borrow_mut().retain(|settled| view.is_current && is_shown(settled));
                let is_new = |it: &&Entry<Ticket>| {
                    !kinds.contains(&it.value.wants) && !hopeless.contains(&it.value.wants)
                };
                let mut open: Vec<_> = self.open(&view).map(|it| it.1).filter(is_new).collect();
                open.sort_by_key(|entry| entry.created);
                for wants in open.into_iter().map(|entry| &entry.value.wants) {
                    if kinds.len() == MOST_KINDS || kinds.contains(wants) {
                        continue;
                    }
                    if own.borrow().could_serve(wants) {
                        kinds.push(wants.clone());
                        serving.push(self.serve(wants.clone()));
                    } else if hopeless.len() < MOST_KINDS && !hopeless.contains(wants) {
                        hopeless.push(wants.clone());
                    }
                }
            }
            tokio::select! {
                _ = tickets.changed() => {}
                _ = own.changed() => hopeless.clear(),
                Some(served) = serving.next() => kinds.retain(|wants| *wants != served),
            }
        }
    }

    /// The tickets that this host may claim.
    fn open<'v>(
        &self,
        view: &'v View<Ticket>,
    ) -> impl Iterator<Item = (&'v String, &'v Entry<Ticket>)> {
        let (takes_any, settled) =
            (view.is_current && !self.own.borrow().draining, self.settled.borrow());
        view.entries.iter().filter(move |(key, Entry { value, modified, .. })| {
            takes_any
                && value.claim.is_none()
                && value.not_on.iter().all(|host| host != self.name)
                && !settled.iter().any(|it| (&it.0, &it.1) == (*key, modified))
        })
    }

    fn oldest(&self, wants: &Wants) -> Option<Open> {
        let view = self.tickets.borrow();
        let alike = self.open(&view).filter(|(_, entry)| entry.value.wants == *wants);
        let (key, entry) = alike.min_by_key(|(_, entry)| entry.created)?;
        Some((key.clone(), entry.clone()))
    }

    /// Returns when the queue or this host's record changes after the call.
    fn change(&self) -> impl Future<Output = ()> + use<> {
        let (mut own, mut tickets) = (self.own.clone(), self.tickets.clone());
        own.mark_unchanged();
        tickets.mark_unchanged();
        async move {
            tokio::select! { _ = own.changed() => {}, _ = tickets.changed() => {} }
        }
    }

    /// Serves the tickets that ask for `wants`, oldest first, until there is none.
    async fn serve(&self, wants: Wants) -> Wants {
        // After a lost race, the waves begin anew for each ticket that comes to the front.
        let mut front: Option<(String, Moment)> = None;
        while let Some((key, entry)) =
            self.oldest(&wants).filter(|_| self.own.borrow().could_serve(&wants))
        {
            if let Some(front) = front.as_mut().filter(|front| front.0 != key) {
                *front = (key.clone(), Moment::now());
            }
            let rank = self.rank(&key, &wants);
            let wave = (rank + 1).ilog2();
            let usual = entry.seen + self.width.get() * wave;
            let due = front.as_ref().map_or(usual, |it| it.1 + WAVE * wave);
            let launch_at = || entry.seen + self.wait_before_launch(rank, &wants);
            if Moment::now() < due || Moment::now() < launch_at() {
                // A copy may have come up meanwhile.
                let pause = if Moment::now() < due { due.left() } else { WAVE * 4 };
                let _ = tokio::time::timeout(pause, self.change()).await;
                continue;
            }
            match self.offer(&wants, entry.seen).await {
                Ok(Some(true)) => front = None,
                Ok(Some(false)) => front = Some((String::new(), Moment::now())),
                Ok(None) => {}
                Err(error) => {
                    tracing::info!("cannot make an offer for {wants}: {error}");
                    tokio::time::sleep(RETRY_AFTER).await;
                }
            }
        }
        wants
    }

    /// Nothing if it has the games running. Otherwise as many hosts start one as there are tickets.
    fn wait_before_launch(&self, rank: usize, wants: &Wants) -> Duration {
        let is_alike = |entry: &&Entry<Ticket>| entry.value.wants == *wants;
        let tickets =
            self.tickets.borrow().entries.values().filter(is_alike).take(rank + 1).count();
        let wave = (rank / tickets.max(1) + 1).ilog2();
        let has_them = |live: Vec<_>| can_satisfy(&wants.needs(), &live, &[]);
        // Without a listing it only lets the other hosts try first.
        let must_launch = wave > 0 && !self.context.registry.list().is_ok_and(has_them);
        LAUNCH_WAVE * wave * u32::from(must_launch)
    }

    /// How many hosts try a ticket before this one. Every host works out the same order.
    fn rank(&self, ticket: &str, wants: &Wants) -> usize {
        let lot = |host: &str| {
            let mut hasher = DefaultHasher::new();
            (ticket, host).hash(&mut hasher);
            hasher.finish()
        };
        let (members, own) = (self.members.borrow(), lot(self.name));
        let ahead =
            members.entries.iter().filter(|(name, it)| !it.value.draining && lot(name) < own);
        ahead.filter(|(_, it)| it.value.could_serve(wants)).count()
    }

    /// Waits for the games, and claims the ticket that is oldest by then. Says whether that won,
    /// if it came to a claim.
    async fn offer(&self, wants: &Wants, since: Moment) -> Result<Option<bool>> {
        let unwanted = async {
            while self.oldest(wants).is_some() {
                self.change().await;
            }
        };
        let (mut needs, builds) = (wants.needs(), wants.builds.clone());
        let if_stale = if builds.is_empty() { IfStale::Replace } else { IfStale::Refuse };
        if !builds.is_empty() {
            let narrow = move |context: &Context| {
                keep_to_builds(context, &mut needs, &builds, &context.registry.list()?)
                    .map(|()| needs)
            };
            needs = self.context.files(narrow).await?;
        }
        let resources = wants.resources.clone();
        let offer = tokio::select! {
            offer = Offer::make(self.context, KEEPER, needs, resources, since, if_stale) => offer?,
            () = unwanted => return Ok(None),
        };
        let first_here = self.context.arbiter.first_waiter().await?;
        let Some((key, Entry { value, modified, seen, .. })) = self.oldest(wants) else {
            self.widen();
            return Ok(None);
        };
        // The place was that of an older ticket, and somebody here has waited longer than this one.
        if since < seen && first_here.is_some_and(|first| first < seen) {
            return Ok(None);
        }
        let (host, reach) = (self.name.into(), self.own.borrow().reach.clone());
        let claim = Some(Claim { host, reach, offer: offer.id.to_string() });
        let (ticket, whole_key) = (Ticket { claim, ..value }, format!("{QUEUE}{key}"));
        let has_won = self.farm.etcd.swap(&whole_key, modified, &ticket, Tenant::Unchanged).await?;
        self.settled.borrow_mut().push((key.clone(), modified));
        if has_won {
            self.width.set((self.width.get() * 3 / 4).max(WAVE));
            tokio::spawn(keep(offer, self.tickets.clone(), (key, modified), ticket));
        } else if self.oldest(wants).is_none() {
            self.widen();
        }
        Ok(Some(has_won))
    }

    /// After it has taken a game for nothing.
    fn widen(&self) {
        self.width.set((self.width.get() * 2).min(WIDEST_WAVE));
    }
}

/// Keeps `offer` while its claim is in the ticket, for as long as that client may be silent.
async fn keep(
    offer: Offer,
    mut tickets: Mirror<Ticket>,
    (key, before): (String, Revision),
    claimed: Ticket,
) {
    let limit = claimed.ttl_ms.map_or(Lease::DEFAULT_TTL, from_millis).min(Offer::LIMIT);
    let stands = |it: &Entry<Ticket>| it.modified == before || it.value.claim == claimed.claim;
    let is_over = |view: &View<Ticket>| !view.entries.get(&key).is_some_and(stands);
    let _ = tokio::time::timeout(limit, tickets.wait_for(is_over)).await.map(drop);
    drop(offer);
}
