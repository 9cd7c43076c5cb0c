//! Which instance a request means, and under which lease.

use std::time::Duration;

use super::Holder;
use crate::client::{Ask, Context, Place, Progress, Target, Wait};
use crate::error::{Code, Result};
use crate::lease::{Handle, Lease, LeasedInstance, Need, Purpose};
use crate::platform::Moment;
use crate::registry::{Instance, InstanceId, Selector, Slot};

/// One request's search for its target.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub holder: &'a Holder,
    pub selector: &'a Selector,
    pub until: Moment,
    pub progress: Progress<'a>,
}

impl Search<'_> {
    /// The target, once the holder's earlier requests have had their say in that. `presented` is a
    /// handle that came with the request.
    pub async fn target(self, place: &Place, presented: Option<&Handle>) -> Result<Target> {
        let Self { holder, until, progress, .. } = self;
        if let Some(handle) = presented {
            let target = match self.under(handle).await {
                // Another process that has the handle may have restarted it.
                Err(gone)
                    if gone.code == Code::InstanceGone && holder.follow_restarts().await? =>
                {
                    self.under(handle).await?
                }
                found => found?,
            };
            place.concerns(vec![target.instance.process]);
            return place.after_leasing(true, until, progress).await.map(|()| target);
        }
        // One that names its instance does not depend on them, unless they are to launch it.
        let named = match self.selector.instance {
            Some(_) => self.unleased().await.ok(),
            None => None,
        };
        let target = match named {
            Some(target) => target,
            None => {
                place.after_attaching(until, progress).await?;
                match self.unleased().await {
                    Err(none) if none.code == Code::NoInstance => {
                        Target { instance: self.summon(true).await?.ok_or(none)?, lease: None }
                    }
                    found => found?,
                }
            }
        };
        place.concerns(vec![target.instance.process]);
        place.after_leasing(false, until, progress).await?;
        Ok(if target.lease.is_some() { target } else { holder.target_of(target.instance) })
    }

    async fn under(self, handle: &Handle) -> Result<Target> {
        let holder = self.holder;
        // Reading the table costs more the more leases there are. The gate tells of a loss.
        let (lease, known) = match holder.client.leases.recall(handle) {
            Some(own) => own,
            None => (holder.context().lease(handle).await?, Vec::from_iter(holder.attached())),
        };
        let instance = self.within(&lease, &known).await?.ok_or_else(|| {
            let seats: Vec<_> = lease.seats.iter().map(|seat| seat.identity.to_string()).collect();
            let seats = seats.join(", ");
            Code::InvalidParams
                .error(format!("the lease is on {seats}, which is not what was selected"))
                .hint("leave out the selector, or the lease")
        })?;
        Ok(Target { instance, lease: Some(lease) })
    }

    /// The target of a request without a handle, with a lease only if that is inherited.
    async fn unleased(self) -> Result<Target> {
        if let Some(target) = self.inherited().await? {
            return Ok(target);
        }
        Ok(Target { instance: instance(self.holder, self.selector).await?, lease: None })
    }

    /// Has an elastic pool start a match, and takes an implicit lease on it. `None` if none would.
    /// With `or_next`, so does any pool that is between two copies.
    pub async fn summon(self, or_next: bool) -> Result<Option<Instance>> {
        let (holder, context) = (self.holder, self.holder.context());
        if holder.is_read_only() {
            return Ok(None);
        }
        let (filter, _) = context.filter(self.selector).await?;
        let would_serve = |it: &Slot| {
            it.is_running()
                && (it.standby.is_some() || (or_next && it.refills))
                && filter.admits(&it.identity)
        };
        if !context.files(|context| context.registry.slots()).await?.iter().any(would_serve) {
            return Ok(None);
        }
        let (needs, wait) = (vec![Need { filter, count: 1 }], Wait::ForTurnUpTo(self.until.left()));
        let ask = Ask::new(needs, Purpose::Implicit, wait, context);
        let kind = self.selector.kind.unwrap_or_default();
        let held = holder.client.queue_implicit(ask, kind, self.progress).await?;
        let Some(instance) = held.instances.first().cloned() else { return Ok(None) };
        holder.client.leases.keep_implicit(&instance, held);
        if holder.attached().is_none() {
            holder.attach(&instance).await?;
        }
        Ok(Some(instance))
    }

    /// Inside `gmcp exec`, its lease covers its own instances, and no other.
    pub async fn inherited(self) -> Result<Option<Target>> {
        let Some(handle) = self.holder.context().settings().inherited_lease.clone() else {
            return Ok(None);
        };
        let lease = self.holder.context().lease(&handle.into()).await?;
        let instance = self.within(&lease, &Vec::from_iter(self.holder.attached())).await?;
        Ok(instance.map(|instance| Target { instance, lease: Some(lease) }))
    }

    /// The one instance of `lease` that is selected; `None` if none of them is. One that lives and
    /// has no entry, as during a reload, is waited for.
    async fn within(self, lease: &Lease, known: &[Instance]) -> Result<Option<Instance>> {
        let (context, Self { selector, until, .. }) = (self.holder.context(), self);
        let is_plainly_meant = |it: &&Instance| match *selector == Selector::new() {
            true => lease.instances().len() == 1,
            false => *selector == Selector::new().instance(it.id().as_str()),
        };
        if let Some(known) =
            known.iter().filter(is_plainly_meant).find(|it| lease.covers(it.process))
        {
            return unless_ended(context, known.clone()).await.map(Some);
        }
        loop {
            match listed_within(context, lease, selector).await {
                Err(unlisted) if unlisted.code == Code::Unreachable && Moment::now() < until => {
                    context.hold_on(lease).await?;
                    tokio::time::sleep(Duration::from_millis(100).min(until.left())).await;
                }
                found => return found,
            }
        }
    }
}

/// The instance that `selector` names, else the one that an agent is attached to or a program holds.
pub async fn instance(holder: &Holder, selector: &Selector) -> Result<Instance> {
    let (context, is_plain) = (holder.context(), *selector == Selector::new());
    if holder.agent.is_none() {
        let held = holder.handles().into_iter().filter_map(|it| holder.client.leases.recall(&it));
        return match Vec::from_iter(held.flat_map(|(_, instances)| instances)).as_slice() {
            [only] if is_plain => Ok(only.clone()),
            _ => context.find(selector).await,
        };
    }
    // A name may have passed to a successor, which only connecting again may reach.
    let is_named = |own: &Instance, word: &String| {
        own.answers_to(word) || (*word == own.identity().name && context.is_dead(own.process))
    };
    match holder.attached() {
        Some(own) if is_plain || selector.instance.iter().any(|word| is_named(&own, word)) => {
            unless_ended(context, own).await
        }
        _ => {
            let found = context.find(selector).await?;
            holder.tell_of_crossing(selector, &found);
            if holder.attached().is_none() {
                holder.attach(&found).await?;
            }
            Ok(found)
        }
    }
}

/// Another game may have its port by now.
async fn unless_ended(context: &Context, known: Instance) -> Result<Instance> {
    match context.is_dead(known.process) {
        true => Err(context.gone(known.identity()).await),
        false => Ok(known),
    }
}

async fn listed_within(
    context: &Context,
    lease: &Lease,
    selector: &Selector,
) -> Result<Option<Instance>> {
    let (filter, live) = (selector.everywhere(), context.live().await?);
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
        [seat] => context.seated(seat, &live).await.map(Some),
        several => {
            let names: Vec<_> = several.iter().map(|seat| seat.identity.to_string()).collect();
            Err(Code::Ambiguous
                .error(format!("the lease covers {}", names.join(", ")))
                .hint("name one with --instance (over MCP: `instance`)"))
        }
    }
}
