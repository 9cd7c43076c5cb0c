//! A grant that is kept for a client elsewhere, until that client has come for it.
//!
//! The keeper leaves the handle in the registry, under an id that is no secret. So only a client
//! that can run gmcp on this machine can take it up.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::{Ask, Client, Context, Held, IfStale, InPlaceOf, Progress, Wait};
use crate::error::{Code, Error, FileContext, Result};
use crate::lease::{Handle, Need, Purpose, can_satisfy};
use crate::platform::{Moment, files};
use crate::registry::{Filter, Instance, InstanceId, Registry, Resource};

const GONE: &str = "OFFER_GONE";
/// The instances are the heir's at once, unless the offer has just been withdrawn.
const HANDOVER_LIMIT: Duration = Duration::from_secs(2);

/// It is returned unused when this is dropped, unless it has been taken up.
pub struct Offer {
    pub id: InstanceId,
    file: PathBuf,
    _held: Held,
}

impl Offer {
    /// The longest that one stands.
    pub const LIMIT: Duration = Duration::from_secs(10);

    /// Waits in this machine's queue, in the place of a client that has waited `since`.
    pub async fn make(
        context: &Context,
        keeper: &str,
        needs: Vec<Need>,
        resources: BTreeSet<Resource>,
        since: Moment,
        if_stale: IfStale,
    ) -> Result<Self> {
        let ask = Ask {
            resources,
            if_stale,
            ttl: Some(Self::LIMIT + HANDOVER_LIMIT),
            since: Some(since),
            in_place_of: Some(InPlaceOf::Visitor),
            ..Ask::new(needs, Purpose::Explicit, Wait::ForTurn, context)
        };
        let held = ask.acquire(&Client::new(context.clone(), keeper), &|_| ()).await?;
        let id = InstanceId::random();
        let file = file(&context.registry, &id);
        files::write_volatile(&file, held.lease.handle().as_str().as_bytes()).at("write", &file)?;
        Ok(Self { id, file, _held: held })
    }

    /// Whether `error` says only that the client has to ask again.
    pub fn is_gone(error: &Error) -> bool {
        error.code.as_str() == GONE
    }

    /// Turns the offer with this `id` into a lease of `client`'s own, which `ask` describes.
    /// `wanted` is what it had asked the farm for.
    pub async fn take_up(
        id: &str,
        wanted: &[Need],
        ask: Ask,
        client: &Client,
        progress: Progress<'_>,
    ) -> Result<Held> {
        let context = &client.context;
        let gone = |why: &dyn std::fmt::Display| {
            Code::Game(GONE.into()).error(format!("the offer is over: {why}")).hint("ask again")
        };
        let id = InstanceId::try_from(id.to_owned()).map_err(|it| gone(&it))?;
        let file = file(&context.registry, &id);
        let take = move |_: &Context| {
            let handle = files::read(&file, 256).at("read", &file)?;
            Ok(handle.filter(|_| std::fs::remove_file(&file).is_ok()))
        };
        let handle =
            context.files(take).await?.ok_or_else(|| gone(&"it was withdrawn, or taken"))?;
        let kept = context.lease(&Handle::from(&*String::from_utf8_lossy(&handle))).await;
        let kept = kept.map_err(|lost| gone(&lost))?;
        let live = ask.listing.iter().flat_map(|listing| listing.instances.iter());
        let seated = |seat| live.clone().find(|it| it.process == seat).cloned();
        let instances: Vec<Instance> = kept.processes().filter_map(seated).collect();
        // Whoever passed the id on may have been wrong about it.
        let resources = ask.resources.iter().map(Resource::key);
        let is_as_asked = can_satisfy(wanted, &instances, &[])
            && instances.len() == wanted.iter().map(|need| need.count).sum::<usize>()
            && resources.eq(kept.resources().iter().map(|seat| seat.process));
        if !is_as_asked {
            return Err(gone(&"it is not what was asked for, or a game has ended"));
        }
        let ask = Ask {
            needs: instances.iter().map(|it| Need { filter: Filter::only(it), count: 1 }).collect(),
            wait: Wait::ForTurnUpTo(HANDOVER_LIMIT),
            if_stale: IfStale::Take,
            in_place_of: Some(InPlaceOf::Keeper(kept.handle().clone())),
            ..ask
        };
        ask.acquire(client, progress).await.map_err(|error| gone(&error))
    }

    /// Removes what a keeper that was killed has left.
    pub fn forget_all(registry: &Registry) {
        let left = files::list(&registry.dir().join("offers")).unwrap_or_default();
        left.iter().for_each(|file| files::remove(file));
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        files::remove(&self.file);
    }
}

fn file(registry: &Registry, id: &InstanceId) -> PathBuf {
    registry.dir().join("offers").join(id.as_str())
}
