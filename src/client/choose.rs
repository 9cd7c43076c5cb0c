//! Which instance a client means, and under which lease.

use std::time::Duration;

use super::{Ask, Client, Place, Progress, Wait};
use crate::error::{Code, Result};
use crate::lease::{Handle, Lease, LeasedInstance, Need, Purpose};
use crate::platform::Moment;
use crate::registry::{Instance, InstanceId, Selector, Slot};

/// An instance, and the explicit lease on it that the client has presented or remembers.
#[derive(Clone, Debug)]
pub struct Target {
    pub instance: Instance,
    pub lease: Option<Lease>,
}

impl Client {
    /// What a request is for, once the client's earlier requests have had their say in that.
    /// `presented` is a handle that came with it.
    pub async fn target(
        &self,
        place: &Place,
        (selector, presented): (&Selector, Option<&Handle>),
        until: Moment,
        progress: Progress<'_>,
    ) -> Result<Target> {
        if let Some(handle) = presented {
            let target = self.under(handle, selector, until).await?;
            place.concerns(vec![target.instance.process]);
            return place.after_leasing(true, until, progress).await.map(|()| target);
        }
        // One that names its instance does not depend on them, unless they are to launch it.
        let named = match selector.instance {
            Some(_) => self.unleased(selector, until).await.ok(),
            None => None,
        };
        let target = match named {
            Some(target) => target,
            None => {
                place.after_attaching(until, progress).await?;
                match self.unleased(selector, until).await {
                    Err(none) if none.code == Code::NoInstance => {
                        let instance = self.summon(selector, until, progress).await?.ok_or(none)?;
                        Target { instance, lease: None }
                    }
                    found => found?,
                }
            }
        };
        place.concerns(vec![target.instance.process]);
        place.after_leasing(false, until, progress).await?;
        Ok(if target.lease.is_some() { target } else { self.target_of(target.instance) })
    }

    async fn under(&self, handle: &Handle, selector: &Selector, until: Moment) -> Result<Target> {
        // Reading the table costs more the more leases there are. The gate tells of a loss.
        let (lease, known) = match self.recall(handle) {
            Some(own) => own,
            None => (self.context.lease(handle).await?, Vec::from_iter(self.attached())),
        };
        let instance = self.within(&lease, &known, selector, until).await?.ok_or_else(|| {
            let seats: Vec<_> = lease.seats.iter().map(|seat| seat.identity.to_string()).collect();
            let seats = seats.join(", ");
            Code::InvalidParams
                .error(format!("the lease is on {seats}, which is not what was selected"))
                .hint("leave out the selector, or the lease")
        })?;
        Ok(Target { instance, lease: Some(lease) })
    }

    /// The target of a request without a handle, with a lease only if that is inherited.
    async fn unleased(&self, selector: &Selector, until: Moment) -> Result<Target> {
        match self.inherited(selector, until).await? {
            Some(target) => Ok(target),
            None => Ok(Target { instance: self.instance(selector).await?, lease: None }),
        }
    }

    /// Has an elastic pool start what `selector` means, and takes an implicit lease on it. `None`
    /// if no pool would.
    pub async fn summon(
        &self,
        selector: &Selector,
        until: Moment,
        progress: Progress<'_>,
    ) -> Result<Option<Instance>> {
        if !self.summons {
            return Ok(None);
        }
        let mut live = self.context.registry.list()?;
        let filter = self.context.filter(selector, &mut live).await?;
        let would_serve = |slot: &Slot| slot.standby.is_some() && filter.admits(&slot.identity);
        if !self.context.registry.slots().iter().any(|it| it.is_running() && would_serve(it)) {
            return Ok(None);
        }
        let ask = Ask {
            needs: vec![Need { filter, count: 1 }],
            resources: Default::default(),
            purpose: Purpose::Implicit,
            ttl: None,
            tied_to: Some(self.context.process),
            wait: Wait::ForTurnUpTo(until.left()),
            listing: None,
            role: Default::default(),
        };
        let held = self.queue_for(ask, progress).await?;
        let Some(instance) = held.instances().first().cloned() else { return Ok(None) };
        if self.attaches && self.attached().is_none() {
            self.attach(&instance);
        }
        self.with_state(&instance, |state| state.implicit = Some(held.into()));
        Ok(Some(instance))
    }

    /// `instance`, under the explicit lease that this client remembers for it.
    pub fn target_of(&self, instance: Instance) -> Target {
        let lease = self.remembered().into_iter().find(|lease| lease.covers(instance.process));
        Target { instance, lease }
    }

    /// The instance that a command would reach now, without attaching to it.
    pub async fn attached_or_only(&self) -> Result<Instance> {
        match self.attached() {
            Some(_) => self.instance(&Selector::new()).await,
            None => self.context.find(&Selector::new()).await,
        }
    }

    pub fn attached(&self) -> Option<Instance> {
        self.memory().attached.clone()
    }

    /// The instance that `selector` names, else the one that this client is attached to, or holds.
    pub async fn instance(&self, selector: &Selector) -> Result<Instance> {
        if !self.attaches {
            let held = self.remembered().into_iter().filter_map(|it| self.recall(it.handle()));
            return match Vec::from_iter(held.flat_map(|(_, instances)| instances)).as_slice() {
                [only] if *selector == Selector::new() => Ok(only.clone()),
                _ => self.context.find(selector).await,
            };
        }
        let Some(attached) = self.attached() else {
            return self.find(selector).await.inspect(|found| self.attach(found));
        };
        let has_ended = self.context.is_dead(attached.process);
        let names_it = match &selector.instance {
            // A name may have passed to a successor, which only connecting again may reach.
            Some(word) => {
                attached.answers_to(word) || (has_ended && *word == attached.identity().name)
            }
            None => *selector == Selector::new(),
        };
        match names_it {
            true if has_ended => Err(self.context.gone(attached.identity())),
            true => Ok(attached),
            false => self.find(selector).await,
        }
    }

    async fn find(&self, selector: &Selector) -> Result<Instance> {
        self.context.find(selector).await.inspect(|found| self.tell_of_crossing(selector, found))
    }

    /// Tells an agent that it has reached a project which it may not have meant.
    pub fn tell_of_crossing(&self, selector: &Selector, instance: &Instance) {
        let is_news = self.attached().is_none_or(|own| own.process != instance.process);
        if is_news && self.context.settings().keeps_to_project {
            self.context.crossing(selector, instance).into_iter().for_each(|it| self.notify(it));
        }
    }

    /// Inside `gmcp exec`, its lease covers its own instances, and no other.
    pub async fn inherited(&self, selector: &Selector, until: Moment) -> Result<Option<Target>> {
        let Some(handle) = self.context.settings().inherited_lease.clone() else {
            return Ok(None);
        };
        let lease = self.context.lease(&handle.as_str().into()).await?;
        let known = Vec::from_iter(self.attached());
        let instance = self.within(&lease, &known, selector, until).await?;
        Ok(instance.map(|instance| Target { instance, lease: Some(lease) }))
    }

    /// The one instance of `lease` that `selector` means; `None` if it means none of them. One
    /// that lives and has no entry, as during a reload, is waited for.
    async fn within(
        &self,
        lease: &Lease,
        known: &[Instance],
        selector: &Selector,
        until: Moment,
    ) -> Result<Option<Instance>> {
        let is_plainly_meant = |it: &&Instance| match *selector == Selector::new() {
            true => lease.instances().len() == 1,
            false => *selector == Selector::new().instance(it.id().as_str()),
        };
        if let Some(known) =
            known.iter().filter(is_plainly_meant).find(|it| lease.covers(it.process))
        {
            // Another game may have its port by now.
            let has_ended = self.context.is_dead(known.process);
            return if has_ended {
                Err(self.context.gone(known.identity()))
            } else {
                Ok(Some(known.clone()))
            };
        }
        loop {
            match self.listed_within(lease, selector) {
                Err(unlisted) if unlisted.code == Code::Unreachable && Moment::now() < until => {
                    self.context.hold_on(lease).await?;
                    tokio::time::sleep(Duration::from_millis(100).min(until.left())).await;
                }
                found => return found,
            }
        }
    }

    fn listed_within(&self, lease: &Lease, selector: &Selector) -> Result<Option<Instance>> {
        let (filter, live) = (selector.everywhere(), self.context.registry.list()?);
        let selected: Vec<_> = filter.select(&live).iter().map(|it| it.process).collect();
        // What the lease says of it stands in for any of its entries that is missing now.
        let is_meant = |LeasedInstance { process, identity, aliases, .. }: &&LeasedInstance| {
            let listed = live.iter().find(|it| it.process == *process);
            let is_listed = |id: &InstanceId| listed.is_some_and(|it| it.answers_to(id.as_str()));
            let lacks_an_entry = !aliases.iter().chain([&identity.id]).all(is_listed);
            selected.contains(process)
                || (lacks_an_entry && filter.may_match(*process, identity, aliases))
        };
        let seats: Vec<_> = lease.instances().iter().filter(is_meant).collect();
        match seats.as_slice() {
            [] => Ok(None),
            [seat] => self.context.seated(&seat.identity, seat.process, &live).map(Some),
            several => {
                let names: Vec<_> = several.iter().map(|seat| seat.identity.to_string()).collect();
                Err(Code::Ambiguous
                    .error(format!("the lease covers {}", names.join(", ")))
                    .hint("name one with --instance (over MCP: `instance`)"))
            }
        }
    }
}
