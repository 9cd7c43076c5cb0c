//! A client's side of the queue: keeping a ticket in it until a host's offer has been taken up.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::etcd::{Etcd, Tenant};
use super::mirror::{Entry, Mirror, mirror};
use super::records::{Claim, Game, HOSTS, Member, QUEUE, Ticket};
use super::replies::{LeaseId, Revision};
use super::shunned::Shunned;
use super::{Farm, none_has, presence};
use crate::client::{Offer, Wait};
use crate::error::{Code, Error, Result};
use crate::lease::Need;
use crate::platform::Moment;
use crate::protocol::{Acquire, Progress, Wants, check_one_project, wrong_host};
use crate::registry::Identity;
use crate::remote::hosts::Take;
use crate::remote::{Host, Pipe};
use crate::text;

/// Even a request that would not wait has to hear from the hosts.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// A shorter wait lasts this long if a host is slow to answer, since ssh takes its time.
const TIME_TO_DIAL: Duration = Duration::from_secs(5);
/// After etcd has lost its keys, every host has announced itself again within this time.
const REJOINED_WITHIN: Duration = presence::TTL;
/// Without a wait of its own, for an etcd that this process has never reached.
const FIRST_CONTACT: Duration = Duration::from_secs(30);
/// How long a host that could not be reached is left out, while others could serve.
const SHUNNED_FOR: Duration = Duration::from_secs(30);
/// After so many, a host whose offer is gone counts as one that cannot be reached.
const MOST_OFFERS_GONE: usize = 5;
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// What the requests of one process share: two watches, however many wait.
pub struct Watches {
    prefix: String,
    members: Mirror<Member>,
    tickets: Mirror<Ticket>,
    /// The numbers of the tickets that are wanted. Any other is taken out of the queue.
    wanted: watch::Sender<HashSet<String>>,
    last_number: AtomicU64,
    has_reached_etcd: AtomicBool,
    _tidying: JoinSet<()>,
}

impl Watches {
    fn open(etcd: &Arc<Etcd>) -> Self {
        let prefix = format!("{QUEUE}{}/", text::random(16));
        let (members, tickets) = (mirror(etcd, HOSTS.into()), mirror(etcd, prefix.clone()));
        let (wanted, mut tidying) = (watch::Sender::default(), JoinSet::new());
        tidying.spawn(tidy(Arc::clone(etcd), prefix.clone(), tickets.clone(), wanted.subscribe()));
        let (last_number, has_reached_etcd) = Default::default();
        Self { prefix, members, tickets, wanted, last_number, has_reached_etcd, _tidying: tidying }
    }
}

/// Also removes a ticket that was put late, or that a restored snapshot has brought back.
async fn tidy(
    etcd: Arc<Etcd>,
    prefix: String,
    mut tickets: Mirror<Ticket>,
    mut wanted: watch::Receiver<HashSet<String>>,
) {
    let mut removed = HashSet::new();
    loop {
        let strays: HashSet<_> = {
            let (tickets, wanted) = (tickets.borrow_and_update(), wanted.borrow_and_update());
            let is_stray = |number| tickets.is_current && !wanted.contains(number);
            let strays = tickets.entries.iter().filter(|(number, _)| is_stray(*number));
            strays.map(|(number, entry)| (number.clone(), entry.created)).collect()
        };
        removed.retain(|it| strays.contains(it));
        for stray in strays {
            if !removed.contains(&stray)
                && etcd.delete(&format!("{prefix}{}", stray.0)).await.is_ok()
            {
                removed.insert(stray);
            }
        }
        tokio::select! { _ = tickets.changed() => {}, _ = wanted.changed() => {} }
    }
}

/// One request on its way. Dropping it takes its ticket out of the queue.
struct Placing<'a> {
    farm: &'a Farm,
    watches: &'a Watches,
    number: String,
    ticket: Ticket,
    /// The revision of the ticket that was last written over, and when.
    written_over: Option<(Revision, Moment)>,
    /// Why that write has failed.
    unwritten: Option<Error>,
    began: Moment,
    until: Option<Moment>,
    shunned: Shunned,
    /// Why the host of an instance that etcd does not know could not be found out.
    unfound: Option<Error>,
    short_since: Option<Moment>,
    offers_gone: usize,
    /// For each need, a game that matched at first, which settles the project that it means.
    meant: Vec<Identity>,
}

impl Drop for Placing<'_> {
    fn drop(&mut self) {
        self.watches.wanted.send_if_modified(|wanted| wanted.remove(&self.number));
    }
}

impl Farm {
    pub async fn place<T>(
        &self,
        request: &Acquire,
        wait: Wait,
        holder: &str,
        take: Take<'_, T>,
        progress: Progress<'_>,
    ) -> Result<T> {
        let wants = request.wants()?;
        if wants.needs.is_empty() {
            let hint = "ask for it together with an instance, or on one host with --remote";
            return Err(Code::InvalidParams.error("each host has resources of its own").hint(hint));
        }
        let watches = self.watches.get_or_init(|| Watches::open(&self.etcd));
        let number = watches.last_number.fetch_add(1, Ordering::Relaxed).to_string();
        watches.wanted.send_if_modified(|wanted| !wanted.insert(number.clone()));
        let ttl_ms = request.ttl_ms.map(u64::from).or(self.visitor.lease_ttl_ms);
        let holder = self.visitor.name(holder);
        let began = Moment::now();
        let placing = Placing {
            farm: self,
            watches,
            number,
            ticket: Ticket { holder, wants, ttl_ms, not_on: Vec::new(), claim: None },
            written_over: None,
            unwritten: None,
            began,
            until: wait.until().map(|until| until.max(began + SHORTEST_WAIT)),
            shunned: Shunned::none(),
            unfound: None,
            short_since: None,
            offers_gone: 0,
            meant: Vec::new(),
        };
        placing.run(wait, take, progress).await
    }
}

impl Placing<'_> {
    async fn run<T>(mut self, wait: Wait, take: Take<'_, T>, progress: Progress<'_>) -> Result<T> {
        let began = self.began;
        let (mut tickets, mut members) =
            (self.watches.tickets.clone(), self.watches.members.clone());
        let (mut standing, mut told) = (self.farm.presence().standing.clone(), String::new());
        let (mut tried, mut has_looked_for_id, mut next_check) = (None, false, began);
        loop {
            let (stored, is_current, fault) = {
                let (tickets, members) = (tickets.borrow_and_update(), members.borrow());
                let fault = tickets.fault.clone().or_else(|| members.fault.clone());
                let stored = tickets.entries.get(&self.number).cloned();
                (stored, tickets.is_current && members.is_current, fault)
            };
            let claim = stored.as_ref().and_then(|it| it.value.claim.clone());
            if let Some(claim) = claim.filter(|claim| tried.as_ref() != Some(claim)) {
                if let Some(placed) = self.take_up(&claim, take, progress).await? {
                    return Ok(placed);
                }
                (tried, next_check) = (Some(claim), began);
            }
            if is_current && !self.watches.has_reached_etcd.swap(true, Ordering::Relaxed) {
                self.until = self.until.map(|until| until.max(Moment::now() + SHORTEST_WAIT));
            }
            if is_current && next_check <= Moment::now() {
                next_check = Moment::now() + LOOK_EVERY;
                self.check_supply(wait)?;
            }
            if self.short_since.is_some()
                && !std::mem::replace(&mut has_looked_for_id, true)
                && let Some(host) = self.host_of_id().await
            {
                return take(host, None).await;
            }
            let own = standing.borrow_and_update().clone();
            if let Some(lease) = own.lease.filter(|_| is_current && next_check != began) {
                self.write(stored, lease).await;
            }
            let fault = fault.or_else(|| own.fault()).or_else(|| self.unwritten.clone());
            let never_reached = !self.watches.has_reached_etcd.load(Ordering::Relaxed);
            let limit = self.until.or(never_reached.then(|| began + FIRST_CONTACT));
            let is_over =
                limit.is_some_and(|it| it <= Moment::now()) && (fault.is_some() || !never_reached);
            let obstacle = match (fault, self.short_since) {
                (Some(fault), _) if is_over || fault.code == Code::InvalidConfig => {
                    return Err(fault);
                }
                (Some(fault), _) => format!("the farm: {fault}"),
                (None, Some(_)) if is_over => return Err(self.lack()),
                (None, Some(_)) => format!("a host that has {}", self.ticket.wants),
                (None, None) => format!("{} in the farm", self.ticket.wants),
            };
            if is_over {
                if let Some(silence) = self.shunned.last_silence().filter(|_| !self.has_other(None))
                {
                    return Err(silence);
                }
                let hint =
                    "try again or wait longer; `gmcp farm ls` shows the holders and the queue";
                return Err(Code::Busy.error(format!("no lease in time on {obstacle}")).hint(hint));
            }
            if began + LOOK_EVERY * 2 <= Moment::now() && told != obstacle {
                progress(&format!("waiting for {obstacle}"));
                told = obstacle;
            }
            tokio::select! {
                _ = tickets.changed() => {}
                _ = members.changed() => next_check = began,
                _ = standing.changed() => {}
                () = tokio::time::sleep(LOOK_EVERY) => {}
            }
        }
    }

    /// Makes etcd have the ticket, without a claim. One that is there already keeps its place.
    async fn write(&mut self, stored: Option<Entry<Ticket>>, lease: LeaseId) {
        let unreadable = || self.watches.tickets.borrow().unreadable.get(&self.number).copied();
        let modified =
            stored.as_ref().map(|it| it.modified).or_else(unreadable).unwrap_or_default();
        let is_as_wanted = stored.is_some_and(|it| it.value == self.ticket && it.lease == lease);
        // The watch has yet to bring our own change.
        let is_on_its_way =
            |(over, at): (Revision, Moment)| over == modified && Moment::now() < at + SHORTEST_WAIT;
        if is_as_wanted {
            self.unwritten = None;
        } else if !self.written_over.is_some_and(is_on_its_way) {
            let key = format!("{}{}", self.watches.prefix, self.number);
            let swap = self.farm.etcd.swap(&key, modified, &self.ticket, Tenant::Lease(lease));
            self.unwritten = swap.await.err();
            self.written_over = Some((modified, Moment::now()));
        }
    }

    /// `None` if it has to ask again.
    async fn take_up<T>(
        &mut self,
        claim: &Claim,
        take: Take<'_, T>,
        progress: Progress<'_>,
    ) -> Result<Option<T>> {
        let member = self.watches.members.borrow().entries.get(&claim.host).cloned();
        if member.is_some_and(|member| self.is_foreign(&member.value)) {
            return Ok(None);
        }
        let taken = match self.farm.host(&claim.host, &claim.reach) {
            Ok(host) => tokio::select! {
                biased;
                taken = ask_for(&claim.offer, &host, take) => taken,
                pipe = self.passes_over(&host) => {
                    progress(&format!("going on without one host: {}", pipe.no_answer()));
                    self.shunned.add_silent(&claim.host, pipe);
                    self.until = self.last_moment();
                    return Ok(None);
                }
            },
            Err(error) => Err(error),
        };
        match taken {
            Ok(placed) => return Ok(Some(placed)),
            Err(error) if Offer::is_gone(&error) && self.offers_gone < MOST_OFFERS_GONE => {
                self.offers_gone += 1;
                tracing::info!("on {}, {error}", claim.host);
            }
            Err(error) if error.code == Code::InvalidParams => return Err(error),
            Err(error) => {
                progress(&format!("going on without one host: {error}"));
                self.shunned.add_failed(&claim.host, error);
            }
        }
        Ok(None)
    }

    /// Returns once `host` is silent, and either another could serve or the time is up.
    async fn passes_over(&self, host: &Host) -> Arc<Pipe> {
        loop {
            let pipe = host.falls_silent().await;
            let is_late = self.last_moment().is_some_and(|it| it <= Moment::now());
            let has_had_its_time = self.shunned.patience <= pipe.silence();
            if is_late || (has_had_its_time && self.has_other(Some(host))) {
                return pipe;
            }
        }
    }

    /// Until when a host that is slow to answer is waited for.
    fn last_moment(&self) -> Option<Moment> {
        self.until.map(|until| until.max(self.began + TIME_TO_DIAL))
    }

    /// Whether a host that is not `this` one, and is not shunned, could serve it.
    fn has_other(&self, this: Option<&Host>) -> bool {
        self.watches.members.borrow().entries.iter().any(|(name, Entry { value: member, .. })| {
            this.is_none_or(|this| this.name != *name)
                && !self.shunned.contains(name)
                && !member.draining
                && member.could_serve(&self.ticket.wants)
                && !self.is_foreign(member)
        })
    }

    /// Fails if no host could serve it, once that has lasted and unless more are waited for.
    fn check_supply(&mut self, wait: Wait) -> Result<()> {
        self.shunned.look_again();
        let (members, wants, now) =
            (self.watches.members.borrow(), &self.ticket.wants, Moment::now());
        let mut able = members.entries.iter().filter(|(_, member)| member.value.could_serve(wants));
        // A build says which project is meant.
        if self.meant.is_empty() && wants.builds.is_empty() && able.clone().next().is_some() {
            let games = members.entries.values().flat_map(|member| &member.value.games);
            let games: Vec<_> = games.map(Game::identity).collect();
            check_one_project(&wants.needs(), games.iter())?;
            let one_of = |need: &Need| {
                games.iter().find(|it| it.project.is_some() && need.filter.admits(it)).cloned()
            };
            self.meant = wants.needs().iter().filter_map(one_of).collect();
        }
        let foreign = able.clone().filter(|(_, member)| self.is_foreign(&member.value));
        let foreign: Vec<_> = foreign.map(|(name, _)| name.clone()).collect();
        let has_a_host =
            able.any(|(name, _)| !self.shunned.has_failed(name) && !foreign.contains(name));
        self.short_since = (!has_a_host).then(|| self.short_since.unwrap_or(now));
        // The last host may have been restarting, so it gets further tries until the time is up.
        let shunned_for = if has_a_host { SHUNNED_FOR } else { SHORTEST_WAIT };
        self.ticket.not_on = self.shunned.names(shunned_for).chain(foreign).collect();
        self.ticket.not_on.sort();
        match self.short_since {
            Some(since) if !matches!(wait, Wait::UpTo(_)) && since + REJOINED_WITHIN < now => {
                Err(self.lack())
            }
            _ => Ok(()),
        }
    }

    /// Whether the request might get another project's there than it meant.
    fn is_foreign(&self, member: &Member) -> bool {
        let games: Vec<_> = member.games.iter().map(Game::identity).collect();
        let wants = &self.ticket.wants;
        wants.builds.is_empty()
            && check_one_project(&wants.needs(), games.iter().chain(&self.meant)).is_err()
    }

    fn lack(&self) -> Error {
        let (members, wants) = (self.watches.members.borrow(), &self.ticket.wants);
        let of_any_build = Wants { builds: Vec::new(), ..wants.clone() };
        match self.shunned.last_failure().or_else(|| self.unfound.clone()) {
            Some(error) => error,
            None if members.entries.values().any(|it| it.value.could_serve(&of_any_build)) => {
                wrong_host("no host of the farm has this build")
            }
            None => none_has(wants, members.entries.len()),
        }
    }

    /// etcd knows no ids, and no private instances. Such a request goes to its host's own queue.
    async fn host_of_id(&mut self) -> Option<Arc<Host>> {
        let mut selectors = self.ticket.wants.needs.iter().map(|need| &need.selector);
        let selector = selectors.find(|it| it.instance.is_some())?;
        let one = Wants::one(selector);
        let is_announced =
            self.watches.members.borrow().entries.values().any(|it| it.value.could_serve(&one));
        if is_announced {
            return None;
        }
        let time = self.last_moment().map_or(Duration::MAX, Moment::left);
        let found = tokio::time::timeout(time, self.farm.find(selector, &[])).await;
        let found = found.unwrap_or_else(|_| {
            Err(Code::Unreachable
                .error(format!("not every host has said in time whether it has {one}"))
                .hint("wait longer; `gmcp doctor` names the hosts that do not answer"))
        });
        self.unfound = found.as_ref().err().filter(|it| it.code != Code::NoInstance).cloned();
        found.ok()
    }
}

async fn ask_for<T>(offer: &str, host: &Arc<Host>, take: Take<'_, T>) -> Result<T> {
    let (was_dialled, ask) = (host.has_pipe(), || take(Arc::clone(host), Some(offer.into())));
    match ask().await {
        // That pipe may date from before the host restarted.
        Err(error) if was_dialled && error.code == Code::Unreachable => ask().await,
        outcome => outcome,
    }
}
