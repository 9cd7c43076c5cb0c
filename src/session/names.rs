//! A command line with a name goes on where its last command ended: instance, scene and lease.

use super::Holder;
use super::stays::{self, Stay};
use crate::client::{Caller, Target};
use crate::error::{Code, Error, Result};
use crate::lease::Handle;
use crate::protocol::{Released, Request, Response};
use crate::registry::{Instance, Resource, Selector};

/// What a request has been completed from.
#[derive(Default)]
pub struct Recalled {
    /// The stays that it could mean, the latest at the end.
    meant: Vec<Stay>,
    /// The one that it goes on with.
    chosen: Option<Stay>,
    /// The lease that it gives back by its handle.
    releases: Option<Handle>,
    /// It gives back all that its name has.
    releases_all: bool,
}

impl Recalled {
    /// Fills in what `request` leaves out. [`Self::remember`] has to follow, also after an error.
    pub async fn complete(&mut self, holder: &Holder, request: &mut Request) -> Result<()> {
        let (client, context) = (&holder.client, holder.context());
        if let Request::Release(release) = request {
            (self.releases, self.releases_all) = (release.lease.clone(), release.lease.is_none());
        }
        if client.caller != Caller::NamedShell || self.releases.is_some() {
            return Ok(());
        }
        let live = self.recall(holder, request.selector().cloned().unwrap_or_default()).await?;
        let find = |stay: &Stay| live.iter().find(|it| it.process == stay.process);
        let mut kept = Vec::new();
        for instance in self.meant.iter().filter_map(find) {
            kept.extend(client.kept_lease(instance).await?.map(|it| (instance, it.terms.handle)));
        }
        let has_handle = request.lease().is_some() || context.settings().inherited_lease.is_some();
        match request {
            Request::Renew(_) | Request::Release(_) => {
                let mut handles = Vec::from_iter(kept.into_iter().map(|it| it.1));
                for handle in self.meant.iter().filter_map(|it| it.lease.as_ref()) {
                    handles.extend((!handles.contains(handle)).then(|| handle.clone()));
                }
                holder.state().leases_of_name = handles;
            }
            Request::Acquire(acquire) => {
                let is_for_one = acquire.count.is_none_or(|it| it == 1) && acquire.needs.is_empty();
                // It goes on with the game that it is driving, which a pool must not reset.
                if let Some(&(instance, _)) = kept.last().filter(|_| is_for_one) {
                    acquire.selector.instance = Some(instance.id().to_string());
                    holder.state().attached = Some(instance.clone());
                }
                // Otherwise it would wait for itself.
                for (_, handle) in &kept {
                    context.arbiter.release(handle).await?;
                }
            }
            _ if has_handle => {}
            _ => {
                self.chosen = self.meant.iter().rfind(|it| !Resource::is_key(it.process)).cloned();
                let Some(stay) = &self.chosen else { return Ok(()) };
                let is_live = !context.is_dead(stay.process);
                match request {
                    Request::Stop(it) => it.lease.clone_from(&stay.lease),
                    Request::Call(it) if stay.lease.is_some() => it.lease.clone_from(&stay.lease),
                    Request::Restart(it) if stay.lease.is_some() => {
                        it.lease.clone_from(&stay.lease)
                    }
                    _ if is_live => {
                        let id = stay.identity.id.to_string();
                        request
                            .selector()
                            .into_iter()
                            .for_each(|it| it.instance = Some(id.clone()));
                    }
                    // The next copy has the same commands.
                    Request::Commands(_) => {}
                    _ => return Err(context.gone(&stay.identity).await),
                }
            }
        }
        Ok(())
    }

    /// Gives the holder its scenes back, finds what `selector` means, and returns who is there.
    async fn recall(&mut self, holder: &Holder, selector: Selector) -> Result<Vec<Instance>> {
        let (client, context) = (&holder.client, holder.context());
        let mut own = stays::read(context).await?;
        own.retain(|it| it.name == client.name);
        if own.is_empty() {
            return Ok(Vec::new());
        }
        let (mut filter, live) = context.filter(&selector).await?;
        filter.skips_private = false;
        for stay in &own {
            if let Some(instance) = live.iter().find(|it| it.process == stay.process) {
                client.contact(instance).adopt_scene(stay.scene.clone());
                client.leases.set_last_fence(instance, stay.fence);
            }
        }
        let (root, is_plain) = (context.settings().root.clone(), selector == Selector::new());
        // A live one goes by the listing, in which a better name can hide it.
        let selected = filter.select(&live);
        own.retain(|stay| match live.iter().any(|it| it.process == stay.process) {
            _ if is_plain && stay.root == root => true,
            true => selected.iter().any(|it| it.process == stay.process),
            false => filter.may_match(stay.process, &stay.identity, &[]),
        });
        self.meant = own;
        Ok(live)
    }

    /// Notes how the request has ended.
    pub async fn remember(&self, holder: &Holder, outcome: &mut Result<Response>) -> Result<()> {
        let (client, context) = (&holder.client, holder.context());
        if self.releases.is_some() {
            return stays::leave(context, |it| it.lease == self.releases).await;
        }
        if self.releases_all {
            // A lease that was lost is as good as given back.
            if let Err(lost) = outcome
                && lost.code == Code::LeaseLost
            {
                client.notify(lost.message.clone());
                *outcome = Ok(Response::Release(Released { released: false }));
            }
            return stays::leave(context, |it| self.meant.contains(it)).await;
        }
        if client.caller != Caller::NamedShell {
            return Ok(());
        }
        let reached = holder.state().reached.take();
        let mut new = Vec::new();
        match outcome {
            Ok(Response::Stop(_)) => {
                let is_stopped = |it: &Stay| self.meant.contains(it) && context.is_dead(it.process);
                return stays::change(context, |all| all.retain(|it| !is_stopped(it))).await;
            }
            Ok(Response::Acquire(grant)) => {
                let (name, root) = (&client.name, &context.settings().root);
                new.extend(context.lease(&grant.lease).await?.seats.into_iter().map(|seat| Stay {
                    name: name.clone(),
                    root: root.clone(),
                    process: seat.process,
                    identity: seat.identity,
                    scene: None,
                    lease: Some(grant.lease.clone()),
                    fence: None,
                }));
            }
            Err(lost) if lost.code == Code::LeaseLost => {
                let hint = "with this name, `gmcp lease acquire` takes a new one, and `gmcp lease \
                    release` goes on without";
                lost.hint = Some(hint.into());
            }
            _ => {}
        }
        if let Some(target) = reached.filter(|it| !context.is_dead(it.instance.process)) {
            new.push(self.stay_with(holder, &target).await);
        }
        // By now it has been told of the end, or has followed a restart.
        let tells_of_end = |it: &Error| matches!(it.code, Code::InstanceGone | Code::LeaseLost);
        let is_settled = !new.is_empty() || outcome.as_ref().is_err_and(tells_of_end);
        let ended = self.chosen.as_ref().filter(|it| is_settled && context.is_dead(it.process));
        stays::change(context, |all| {
            all.retain(|it| Some(it) != ended);
            new.iter().for_each(|stay| renew(all, stay.clone()));
        })
        .await
    }

    async fn stay_with(&self, holder: &Holder, Target { instance, lease }: &Target) -> Stay {
        let (client, chosen) = (&holder.client, self.chosen.as_ref());
        // After a restart, that of the old process.
        let of_chosen = chosen.filter(|it| holder.context().is_dead(it.process));
        let contact = client.contact(instance);
        if contact.adopt_scene(of_chosen.and_then(|it| it.scene.clone())).is_none() {
            // An editor that does not say is asked again at the next command.
            let _ = holder.adopt_open_scene(instance).await;
        }
        let is_own = |it: &&Handle| chosen.is_some_and(|own| own.lease.as_ref() == Some(it));
        Stay {
            name: client.name.clone(),
            root: holder.context().settings().root.clone(),
            process: instance.process,
            identity: instance.identity().clone(),
            scene: contact.adopt_scene(None),
            lease: lease.as_ref().map(|it| it.handle()).filter(is_own).cloned(),
            fence: client.leases.last_fence(instance),
        }
    }
}

/// Makes `new` the latest, with whatever it does not know from the stay that it replaces.
fn renew(all: &mut Vec<Stay>, mut new: Stay) {
    let is_same = |it: &mut Stay| it.name == new.name && it.process == new.process;
    if let Some(old) = all.extract_if(.., is_same).last() {
        new.scene = new.scene.or(old.scene);
        new.lease = new.lease.or(old.lease);
    }
    all.push(new);
}
