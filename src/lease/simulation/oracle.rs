//! What the rules may do and must do, judged from books that only the history fills in.
//!
//! Times are microseconds. An instance is known by its slot, and a process by its pid.

use std::collections::BTreeSet;

use super::supply::{all_met, most_met, without};
use super::{Asking, INSTANCES};
use crate::lease::table::{Ending, Handle};

#[derive(Clone, Debug)]
pub struct Wanting {
    pub handle: Handle,
    pub asking: Asking,
    pub pid: u32,
    pub since: u64,
}

#[derive(Debug)]
struct Holding {
    request: Wanting,
    fence: u64,
    /// Those that still live.
    slots: Vec<usize>,
    granted_at: u64,
    active_at: u64,
    /// One of its instances has died, and the rules have not noted that yet.
    has_lost_one: bool,
}

/// A turn on an instance.
#[derive(Clone, Debug)]
pub struct Flight {
    pub pid: u32,
    pub slot: usize,
    pub fence: Option<u64>,
    pub until: u64,
    pub sent: bool,
    pub orphaned: bool,
}

#[derive(Debug, Default)]
pub struct Oracle {
    pub now: u64,
    pub dead: BTreeSet<u32>,
    pub live: Vec<usize>,
    /// The empty slots that are to be filled.
    pub coming: Vec<usize>,
    queue: Vec<Wanting>,
    holdings: Vec<Holding>,
    flights: Vec<Flight>,
    last_fence: u64,
    /// The request that this step's client gave up, and the slot that it broke free.
    pub releasing: Option<Handle>,
    pub breaking: Option<usize>,
}

impl Wanting {
    fn is_over(&self, now: u64) -> bool {
        self.asking.wait_ms.is_some_and(|wait| self.since + wait * 1000 < now)
    }

    fn could_use(&self, slot: usize) -> bool {
        self.asking.wishes.iter().any(|wish| wish.accepts(slot))
    }

    fn ttl(&self) -> u64 {
        self.asking.ttl_ms * 1000
    }
}

/// What the history does.
impl Oracle {
    pub fn ask(&mut self, wanting: Wanting) {
        self.queue.push(wanting);
    }

    pub fn end_instance(&mut self, slot: usize) {
        self.live = without(&self.live, &[slot]);
        for holding in self.holdings.iter_mut().filter(|it| it.slots.contains(&slot)) {
            (holding.slots, holding.has_lost_one) = (without(&holding.slots, &[slot]), true);
        }
        self.flights.retain(|flight| flight.slot != slot);
    }

    pub fn forget_table(&mut self) {
        (self.queue, self.holdings) = Default::default();
    }

    /// Whether the lease stands.
    pub fn renew(&mut self, fence: Option<u64>) -> bool {
        let holding = self.holdings.iter_mut().find(|it| Some(it.fence) == fence);
        holding.map(|holding| holding.active_at = self.now).is_some()
    }

    /// Whether `flight` passes the gate, and whether it then takes its turn or keeps it.
    pub fn enter(&mut self, flight: Flight) -> (bool, bool) {
        let is_own = |other: &Flight| other.pid == flight.pid && !other.orphaned;
        let is_new = !self.flights.iter().any(is_own);
        let holding = self.holding(flight.slot);
        let admitted = match flight.fence {
            Some(_) if is_new && holding.is_some_and(|it| self.must_yield(it)) => false,
            Some(_) => self.renew(flight.fence),
            None if is_new => {
                holding.is_none_or(|it| it.request.asking.implicit)
                    && self.first_for(flight.slot).is_none()
            }
            None => true,
        };
        let alone = self.flights.iter().all(|other| other.slot != flight.slot || is_own(other));
        if admitted && alone {
            self.flights.retain(|other| !is_own(other));
            self.flights.push(flight);
        }
        (admitted, admitted && alone)
    }

    /// Ends the turn that `wanted` picks, as a reply does. False if there is none.
    pub fn land(&mut self, wanted: impl Fn(&Flight) -> bool) -> bool {
        let landed = self.flights.extract_if(.., |flight| wanted(flight)).next();
        landed.map(|flight| self.renew(flight.fence)).is_some()
    }

    pub fn abandon(&mut self, pid: u32) {
        let own = self.flights.iter_mut().find(|flight| flight.pid == pid && !flight.orphaned);
        if let Some(flight) = own {
            flight.orphaned = true;
            let fence = flight.fence;
            self.renew(fence);
        }
    }

    pub fn clear(&mut self, slot: usize) {
        self.flights.retain(|flight| flight.slot != slot);
    }

    /// Lets time and death act on `slot`. True if the watchdog is due there.
    pub fn expire(&mut self, slot: usize) -> bool {
        let (now, dead) = (self.now, &self.dead);
        self.flights.iter_mut().for_each(|flight| flight.orphaned |= dead.contains(&flight.pid));
        let is_over = |it: &mut Flight| it.until <= now || (it.orphaned && !it.sent);
        self.flights.extract_if(.., |it| it.slot == slot && is_over(it)).any(|flight| flight.sent)
    }
}

/// What follows from the books.
impl Oracle {
    fn holding(&self, slot: usize) -> Option<&Holding> {
        self.holdings.iter().find(|holding| holding.slots.contains(&slot))
    }

    /// The requests that count, oldest first.
    pub fn servable(&self) -> impl Iterator<Item = &Wanting> {
        let stands = |it: &&Wanting| !self.dead.contains(&it.pid) && !it.is_over(self.now);
        let supply = [&self.live[..], &self.coming].concat();
        self.queue.iter().filter(stands).filter(move |it| all_met(&it.asking.wishes, &supply))
    }

    fn first_for(&self, slot: usize) -> Option<&Wanting> {
        self.servable().find(|wanting| wanting.could_use(slot))
    }

    fn is_commanded(&self, holding: &Holding) -> bool {
        self.flights.iter().any(|flight| flight.fence == Some(holding.fence) && !flight.orphaned)
    }

    fn has_lapsed(&self, holding: &Holding) -> bool {
        !self.is_commanded(holding) && holding.active_at + holding.request.ttl() <= self.now
    }

    fn must_yield(&self, holding: &Holding) -> bool {
        let waited_out = |first: &Wanting| {
            first.since.max(holding.granted_at) + holding.request.ttl() <= self.now
        };
        holding.request.asking.implicit
            && holding.slots.iter().filter_map(|&slot| self.first_for(slot)).any(waited_out)
    }

    fn has_dead_holder(&self, holding: &Holding) -> bool {
        holding.request.asking.tied && self.dead.contains(&holding.request.pid)
    }

    /// The slots that could be granted now.
    fn available(&self) -> Vec<usize> {
        let is_open = |&slot: &usize| {
            self.flights.iter().all(|flight| flight.slot != slot)
                && self.holding(slot).is_none_or(|holding| self.has_lapsed(holding))
        };
        self.live.iter().copied().filter(is_open).collect()
    }
}

/// The checks.
impl Oracle {
    fn dequeue(&mut self, handle: &Handle) -> Wanting {
        let place = self.queue.iter().position(|wanting| wanting.handle == *handle);
        self.queue.remove(place.expect("a request that is not waiting was served or dropped"))
    }

    pub fn left(&mut self, handle: &Handle) {
        let wanting = self.dequeue(handle);
        let cancelled = self.releasing.as_ref() == Some(handle);
        let gone = self.dead.contains(&wanting.pid) || wanting.is_over(self.now);
        assert!(cancelled || gone, "a waiter lost its place: {wanting:?}");
    }

    pub fn granted(&mut self, handle: &Handle, fence: u64, slots: Vec<usize>) {
        let request = self.dequeue(handle);
        assert!(self.releasing.as_ref() != Some(handle), "a cancelled request was granted");
        assert!(!request.is_over(self.now), "a request was granted after its wait");
        assert!(!self.dead.contains(&request.pid), "a dead waiter was granted");
        let wishes = &request.asking.wishes;
        let whole = slots.len() == wishes.len() && all_met(wishes, &slots);
        assert!(whole, "the grant is not what was asked for: {slots:?} for {wishes:?}");
        for &slot in &slots {
            assert!(self.holding(slot).is_none(), "two holders");
            let busy = self.flights.iter().any(|flight| flight.slot == slot);
            assert!(!busy, "a lease changed hands during a command");
        }
        assert!(fence > self.last_fence, "a fence did not rise");
        let (before, now) = (self.available(), self.now);
        for earlier in self.servable().filter(|other| other.since < request.since) {
            let wishes = &earlier.asking.wishes;
            let harmless = most_met(wishes, &without(&before, &slots)) == most_met(wishes, &before);
            assert!(harmless, "an earlier request was overtaken: {earlier:?}");
        }
        self.last_fence = fence;
        let (granted_at, active_at, has_lost_one) = (now, now, false);
        self.holdings.push(Holding { request, fence, slots, granted_at, active_at, has_lost_one });
    }

    /// A death may restart the TTL, once.
    pub fn outlived(&mut self, fence: u64) {
        let holding = self.holdings.iter_mut().find(|it| it.fence == fence).expect("no such lease");
        assert!(std::mem::take(&mut holding.has_lost_one), "a lease was prolonged without cause");
        holding.active_at = self.now;
    }

    pub fn ended(&mut self, handle: &Handle, ending: &Ending) {
        let place = self.holdings.iter().position(|holding| holding.request.handle == *handle);
        let holding = self.holdings.remove(place.expect("a lease ended twice"));
        let is_wanted = holding.slots.iter().any(|&slot| self.first_for(slot).is_some());
        let justified = match ending {
            Ending::Released | Ending::Unused => self.releasing.as_ref() == Some(handle),
            Ending::Broken { .. } => self.breaking.is_some_and(|it| holding.slots.contains(&it)),
            Ending::HolderDied => self.has_dead_holder(&holding),
            Ending::InstancesEnded => holding.slots.is_empty(),
            Ending::Lapsed { .. } => self.has_lapsed(&holding) && is_wanted,
            Ending::Displaced { .. } => self.must_yield(&holding) && !self.is_commanded(&holding),
        };
        assert!(justified, "a lease ended without cause: {ending:?}, {holding:?}");
    }

    /// After a release or a break.
    pub fn has_let_go(&mut self) {
        let (releasing, breaking) = (self.releasing.take(), self.breaking.take());
        let requests = self.queue.iter().chain(self.holdings.iter().map(|it| &it.request));
        assert!(
            requests.into_iter().all(|it| Some(&it.handle) != releasing.as_ref()),
            "not let go"
        );
        assert!(
            breaking
                .is_none_or(|slot| self.holding(slot).is_none_or(|it| it.granted_at == self.now))
        );
    }

    /// After a sweep.
    pub fn no_holder_is_dead(&self) {
        let outlived = self.holdings.iter().any(|holding| self.has_dead_holder(holding));
        assert!(!outlived, "a lease outlived its process");
    }

    /// Nothing that is due to a waiter was left undone.
    pub fn nobody_waits_needlessly(&self) {
        for holding in &self.holdings {
            let is_wanted = holding.slots.iter().any(|&slot| self.first_for(slot).is_some());
            assert!(!(is_wanted && self.has_dead_holder(holding)), "a waiter missed a death");
            let overstays = self.must_yield(holding) && !self.is_commanded(holding);
            assert!(!overstays, "an implicit lease outstayed its one more TTL");
        }
        let mut unclaimed = self.available();
        for wanting in self.servable() {
            let served = all_met(&wanting.asking.wishes, &unclaimed);
            assert!(!served, "a request that could be served was not: {wanting:?}");
            let claimed = Vec::from_iter((0..INSTANCES).filter(|&slot| wanting.could_use(slot)));
            unclaimed = without(&unclaimed, &claimed);
        }
    }
}
