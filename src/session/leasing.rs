//! Taking, keeping and giving back leases.

use std::sync::Arc;

use tokio::sync::watch;

use super::restart::{self, RESTART_WITHIN};
use super::{Holder, accounting, builds, keep_to_builds, lockstep, recording, target};
use crate::arbiter::{self, Listing};
use crate::client::{
    AGENT_TTL, Ask, Caller, Context, Held, IfStale, Offer, Place, Poll, Target, Wait,
    could_deadlock,
};
use crate::error::{Code, Result};
use crate::launch::{self, Setup};
use crate::lease::{Handle, Lease, Need, Purpose, can_satisfy};
use crate::platform::Moment;
use crate::protocol::{
    self, Acquire, Break, Broken, Check, DEFAULT_WAIT, Grant, Progress, Release,
};
use crate::protocol::{Granted, Released, Renew, Renewed, Span, Standing, Wants};
use crate::registry::{Filter, Instance, Rules, Selector};
use crate::verdict::Allowed;

pub async fn acquire(
    holder: &Holder,
    request: Acquire,
    place: &Place,
    progress: Progress<'_>,
) -> Result<Grant> {
    let (client, context, is_agent) = (&holder.client, holder.context(), holder.agent.is_some());
    let (wants, wait, settings) = (request.wants()?, request.wait(is_agent), context.settings());
    Allowed::new(&request.allow_errors)?;
    if wait == Wait::ForTurn && place.follows_an_acquire() {
        return Err(could_deadlock());
    }
    let until = wait.until().unwrap_or(Moment::NEVER);
    if is_agent && wants.needs.iter().all(|need| need.selector.instance.is_none()) {
        place.after_attaching(until, progress).await?;
    }
    let (mut needs, live) = needs(holder, &wants).await?;
    let live: Arc<[Instance]> = live.into();
    if !wants.builds.is_empty() {
        let (all, wanted) = (Arc::clone(&live), wants.builds.clone());
        let narrow =
            move |it: &Context| keep_to_builds(it, &mut needs, &wanted, &all).map(|()| needs);
        needs = context.files(narrow).await?;
    } else if settings.visitor.is_some() && request.offer.is_none() {
        let all = Arc::clone(&live);
        let coming = context.files(move |context| context.registry.coming(&all)).await?;
        protocol::check_one_project(&needs, live.iter().map(Instance::identity).chain(&coming))?;
    }
    let matches = Vec::from_iter(needs.iter().flat_map(|need| need.filter.select(&live)));
    place.concerns(matches.iter().map(|instance| instance.process).collect());
    place.after_leasing(!is_agent, until, progress).await?;
    place.after_commands(until, progress).await?;
    if is_agent && request.offer.is_none() {
        if let Some(grant) = held_already(holder, &needs, &live).await {
            return Ok(grant);
        }
        refuse_own_instances(holder, &needs, &live).await?;
    }
    let wait = match wait {
        Wait::ForTurn => Wait::ForTurn,
        Wait::ForTurnUpTo(_) => Wait::ForTurnUpTo(until.left()),
        Wait::UpTo(_) => Wait::UpTo(until.left()),
    };
    let ttl = protocol::span(request.ttl_ms).or(settings.lease_ttl);
    let continues = matches!(matches.as_slice(), [only] if holder.is_attached_to(only));
    let if_stale = match holder.agent {
        _ if continues || request.any_build || settings.any_build => IfStale::Take,
        Some(_) => IfStale::Replace,
        None => IfStale::Refuse,
    };
    let thinks = is_agent || (request.detached && client.caller == Caller::NamedShell);
    let ask = Ask {
        resources: wants.resources.clone(),
        continues,
        if_stale,
        since: place.since(),
        ttl: ttl.or(thinks.then_some(AGENT_TTL)),
        tied_to: (!request.detached).then(|| request.anchor.unwrap_or(context.process)),
        listing: Some(Listing { instances: Arc::clone(&live), is_whole: true }),
        ..Ask::new(needs, Purpose::Explicit, wait, context)
    };
    let queued = |news: &str| place.mark_queued(news, progress);
    let held = match &request.offer {
        Some(id) => Offer::take_up(id, &wants.needs(), ask, client, &queued).await?,
        None => ask.acquire(client, &queued).await?,
    };
    builds::check_granted(context, &held.instances, &wants.builds).await?;
    launch::mark_grant(context, &held);
    let Acquire { saves, clock, seed, start, errors, allow_errors, .. } = request;
    let setup = Setup { saves, clock, seed, start, is_first: true };
    let held = get_ready(holder, held, &setup, progress).await?;
    if !held.instances.iter().any(|it| lockstep::awaits_start(it, setup.start.as_ref())) {
        lockstep::introduce(holder, &held.lease, &held.instances).await?;
    }
    recording::open(holder, &held);
    if !is_agent {
        let has_ports = request.anchor.is_some() && settings.visitor.is_none();
        accounting::open(context, &held, Rules { errors, allow_errors }, has_ports);
    }
    for (_, selector) in &wants.counted() {
        held.instances.iter().for_each(|it| holder.tell_of_crossing(selector, it));
    }
    if let [only] = held.instances.as_slice() {
        if let Some(old) = holder.attached().filter(|it| it.identity().kind != only.identity().kind)
        {
            client.notify(format!("calls without `instance` now go to {only}, and not to {old}"));
        }
        holder.attach(only).await?;
    }
    let grant = grant_of(holder, &held.lease, &held.instances);
    match request.detached || holder.span() == Span::Request {
        true => {
            held.leave_standing();
            arbiter::flush().await;
        }
        false => client.leases.remember(held),
    }
    Ok(grant)
}

/// Gives each game what was asked for, and then sets it going.
async fn get_ready(
    holder: &Holder,
    mut held: Held,
    setup: &Setup,
    progress: Progress<'_>,
) -> Result<Held> {
    for place in 0..held.instances.len() {
        if setup.is_met_by(&held.instances[place].entry) {
            continue;
        }
        let old =
            Target { instance: held.instances[place].clone(), lease: Some(held.lease.clone()) };
        let poll = Poll::new(RESTART_WITHIN, progress);
        let Target { instance, lease } =
            restart::replace(holder, old, setup.clone(), false, poll).await?;
        (held.instances[place], held.lease) = (instance, lease.unwrap_or(held.lease));
    }
    for instance in &held.instances {
        holder.client.contact(instance).begin(Some(&held.lease)).await;
        if holder.agent.is_some() {
            builds::tell_if_stale(holder, instance).await;
        }
    }
    Ok(held)
}

/// An agent that asks for any one instance means the one that it is attached to.
async fn needs(holder: &Holder, wants: &Wants) -> Result<(Vec<Need>, Vec<Instance>)> {
    let (context, wanted) = (holder.context(), wants.counted());
    if wanted != [(1, Selector::new())] || holder.attached().is_none() {
        return context.needs(&wanted).await;
    }
    let filter = Filter::only(&target::instance(holder, &Selector::new()).await?);
    Ok((vec![Need { filter, count: 1 }], context.live().await?))
}

fn grant_of(holder: &Holder, lease: &Lease, instances: &[Instance]) -> Grant {
    let grant = Grant::of(lease, instances);
    Grant {
        instances: grant.instances.into_iter().map(|it| as_seen_by(holder, it)).collect(),
        ..grant
    }
}

/// On a visitor's machine, its port and its pid would be some other program's.
pub fn as_seen_by(holder: &Holder, granted: Granted) -> Granted {
    match holder.context().settings().visitor {
        Some(_) => Granted { address: granted.address.with_port(0), pid: None, ..granted },
        None => granted,
    }
}

/// A lease of its own that is what `needs` ask for. Asking again would make it wait for itself,
/// or move it to another game of the pool.
async fn held_already(holder: &Holder, needs: &[Need], live: &[Instance]) -> Option<Grant> {
    let (client, [need]) = (&holder.client, needs) else { return None };
    let wanted: Vec<_> = need.filter.select(live).iter().map(|it| it.process).collect();
    let will_do = |lease: &Lease| {
        let usable = lease.processes().filter(|seat| wanted.contains(seat)).count();
        usable == need.count && (usable == lease.instances().len() || usable == wanted.len())
    };
    let own = client.leases.remembered().into_iter().find(will_do)?;
    client.context.renew(&own).await.ok()?;
    let (lease, instances) = client.leases.recall(own.handle())?;
    client.notify(
        "you hold this lease already; release it first for another TTL, or for more instances \
         with `count`. If another subagent took it, give `holder` to get your own"
            .into(),
    );
    Some(grant_of(holder, &lease, &instances))
}

/// Fails if `needs` can be met only with instances that the holder has.
async fn refuse_own_instances(
    holder: &Holder,
    needs: &[Need],
    live: &Arc<[Instance]>,
) -> Result<()> {
    let (context, mut without_own) = (holder.context(), needs.to_vec());
    for lease in holder.client.leases.remembered() {
        if context.arbiter.granted(lease.handle()).await?.is_some() {
            without_own.iter_mut().for_each(|need| need.filter.except.extend(lease.processes()));
        }
    }
    if without_own == needs {
        return Ok(());
    }
    let all = Arc::clone(live);
    let coming = context.files(move |context| context.registry.coming(&all)).await?;
    if can_satisfy(needs, live, &coming) && !can_satisfy(&without_own, live, &coming) {
        return Err(Code::Busy
            .error("this would need an instance that you hold yourself")
            .hint("release your lease, and then ask for everything at once"));
    }
    Ok(())
}

/// The lease that was presented. An agent with a session may leave it out, to mean all of its own.
fn meant(holder: &Holder, presented: Option<Handle>) -> Result<Vec<Handle>> {
    match (presented, holder.agent.map(|agent| agent.span)) {
        (Some(handle), _) => Ok(vec![handle]),
        (None, Some(Span::Process | Span::Session)) => Ok(holder.handles()),
        (None, Some(Span::Request)) => Err(protocol::invalid("lease", "it is missing")
            .hint("there is no session, so pass the `lease` from lease_acquire")),
        (None, None) if holder.client.caller == Caller::NamedShell => {
            Ok(holder.state().leases_of_name.clone())
        }
        (None, None) => Err(protocol::invalid("lease", "it is missing")),
    }
}

async fn own_or_listed(holder: &Holder, handle: &Handle) -> Result<Lease> {
    match holder.client.leases.recall(handle) {
        Some((lease, _)) => Ok(lease),
        None => holder.context().lease(handle).await,
    }
}

pub async fn renew(holder: &Holder, Renew { lease }: Renew) -> Result<Renewed> {
    let mut renewed = None;
    for handle in meant(holder, lease)? {
        let lease = own_or_listed(holder, &handle).await?;
        holder.context().renew(&lease).await?;
        renewed = Some(Renewed { lease: handle, ttl_ms: lease.ttl_ms });
    }
    let none = Code::InvalidParams.error("there is no lease to renew");
    renewed.ok_or_else(|| none.hint("pass `lease`, or acquire one"))
}

pub async fn check(holder: &Holder, Check { lease }: Check) -> Result<Standing> {
    holder.context().lease(&lease).await.map(|_| Standing { lease })
}

pub async fn release(
    holder: &Holder,
    Release { lease, abandon: is_abandoned }: Release,
    place: &Place,
    progress: Progress<'_>,
) -> Result<Released> {
    let (client, until) = (&holder.client, Moment::now() + DEFAULT_WAIT);
    if is_abandoned {
        meant(holder, lease)?.iter().for_each(|handle| abandon(holder, handle));
        arbiter::flush().await;
        return Ok(Released { released: true });
    }
    if let Some(handle) = &lease {
        let lease = own_or_listed(holder, handle).await;
        place.concerns(lease.iter().flat_map(Lease::processes).collect());
    }
    // What is still waiting after that long loses the lease, which is what was asked for.
    let _ = place.after_leasing(lease.is_some(), until, &|_| ()).await;
    let _ = place.after_commands(until, &|_| ()).await;
    let handles = meant(holder, lease)?;
    let released = client.leases.yield_implicit(None) + handles.len() > 0;
    let (held_up, mut news) = watch::channel(String::new());
    let tell = |why: &str| match holder.agent {
        Some(_) => drop(held_up.send_replace(why.into())),
        None => progress(why),
    };
    let release = async |handle: &Handle| {
        accounting::close(holder.context(), handle);
        client.leases.forget(handle).into_iter().for_each(|held| held.leave_standing());
        client.context.release(handle, &tell).await
    };
    let all = futures_util::future::join_all(Vec::from_iter(handles.iter().map(release)));
    tokio::select! {
        outcomes = all => {
            arbiter::flush().await;
            outcomes.into_iter().collect::<Result<()>>()?;
        }
        // An agent has nothing to gain by waiting for a frozen lock.
        _ = news.changed() => {
            client.notify(format!("{}; the release follows by itself", *held_up.borrow()));
        }
    }
    Ok(Released { released })
}

pub fn abandon(holder: &Holder, handle: &Handle) {
    accounting::close(holder.context(), handle);
    holder.client.leases.forget(handle).into_iter().for_each(|held| held.leave_standing());
    drop(holder.context().arbiter.abandon(handle));
}

pub async fn break_lease(holder: &Holder, Break { selector, resource }: Break) -> Result<Broken> {
    let (client, context) = (&holder.client, holder.context());
    if holder.is_read_only() {
        return Err(crate::client::read_only("breaking a lease is a mutation"));
    }
    let instance = match resource {
        Some(resource) => resource.as_instance(),
        None => context.find_listed(&selector).await?,
    };
    let (ended, notice) = context.arbiter.break_lease(&instance, &client.name).await?;
    notice.into_iter().for_each(|notice| client.notify(notice));
    let holder = ended.map(|lease| lease.terms.holder);
    Ok(Broken { instance: instance.id().clone(), shown: instance.to_string(), holder })
}
