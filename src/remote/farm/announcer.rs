//! `gmcp farm join`: keeping a host's record in etcd true, and carrying out the orders for it.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;

use super::Farm;
use super::etcd::Tenant;
use super::mirror::{Mirror, mirror};
use super::offering::Offering;
use super::presence::Standing;
use super::records::{Game, HOSTS, Holding, Member, ORDERS, USAGE};
use super::replies::LeaseId;
use crate::client::{Context, Offer, Progress};
use crate::error::{Code, FileContext, Result};
use crate::platform::{FileLock, Moment};
use crate::registry::{Instance, write_json};
use crate::remote::{Membership, SshAddress};
use crate::text;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const USAGE_EVERY: Duration = Duration::from_secs(1);

pub struct Announcer<'a> {
    pub farm: &'a Farm,
    pub context: &'a Context,
    pub name: &'a str,
    pub members: Mirror<Member>,
    pub own: &'a watch::Sender<Member>,
    orders: Mirror<bool>,
    /// What was last put, on which lease, and when.
    usage: Option<(Vec<Holding>, LeaseId, Moment)>,
    has_joined: bool,
}

/// Offers this machine's instances, until the future is dropped or the host cannot be a member.
pub async fn announce(
    farm: &Farm,
    context: &Context,
    name: &str,
    reach: &SshAddress,
    tell: Progress<'_>,
) -> Result<Infallible> {
    let path = context.registry.dir().join("farm.lock");
    let _only_one = FileLock::try_keep(&path).at("lock", &path)?.ok_or_else(|| {
        let hint = "stop that one first";
        Code::Busy.error("`gmcp farm join` runs on this registry already").hint(hint)
    })?;
    Offer::forget_all(&context.registry);
    let before = Membership::of(&context.registry)?;
    let (id, draining) =
        before.map_or_else(|| (text::random(16), false), |it| (it.id, it.draining));
    let own =
        &watch::Sender::new(Member { id, reach: reach.to_string(), draining, games: Vec::new() });
    let (members, orders) =
        (mirror(&farm.etcd, HOSTS.into()), mirror(&farm.etcd, format!("{ORDERS}{name}")));
    let announcer =
        Announcer { farm, context, name, members, orders, own, usage: None, has_joined: false };
    let offering = Offering::beside(&announcer);
    tokio::select! {
        ended = announcer.run(tell) => ended,
        never = offering.run() => Ok(never),
    }
}

impl Announcer<'_> {
    async fn run(mut self, tell: Progress<'_>) -> Result<Infallible> {
        let (mut standing, mut told) = (self.farm.presence().standing.clone(), String::new());
        loop {
            let now = standing.borrow_and_update().clone();
            let news = match self.keep_up(&now).await {
                Ok(news) => news,
                Err(error) if error.code == Code::InvalidConfig && !self.has_joined => {
                    return Err(error);
                }
                Err(error) => {
                    let hint = error.hint.as_ref().map(|hint| format!(" ({hint})"));
                    Some(format!("trying again: {error}{}", hint.unwrap_or_default()))
                }
            };
            if let Some(news) = news.filter(|news| *news != told) {
                tell(&news);
                told = news;
            }
            tokio::select! {
                _ = standing.changed() => {}
                _ = self.orders.changed() => {}
                () = tokio::time::sleep(LOOK_EVERY) => {}
            }
        }
    }

    /// What to tell the user, once etcd has its record.
    async fn keep_up(&mut self, standing: &Standing) -> Result<Option<String>> {
        let (stored, is_current, fault) = {
            let members = self.members.borrow();
            (members.entries.get(self.name).cloned(), members.is_current, members.fault.clone())
        };
        let fault = fault.or_else(|| standing.fault());
        let Some(lease) = standing.lease.filter(|_| is_current) else {
            return fault.map_or(Ok(None), Err);
        };
        if stored.as_ref().is_some_and(|it| it.value.id != self.own.borrow().id) {
            self.own.send_if_modified(|own| !std::mem::take(&mut own.games).is_empty());
            let message = format!("another machine is in the farm as {}", self.name);
            let hint =
                "choose another name with --as; if it has just been stopped, try again in 5s";
            return Err(Code::InvalidConfig.error(message).hint(hint));
        }
        self.obey().await?;
        self.save(self.own.borrow().draining)?;
        let live = self.context.registry.list()?;
        let listed = live.clone();
        let games = self.context.files(move |context| games_of(context, &listed)).await?;
        self.own.send_if_modified(|own| std::mem::replace(&mut own.games, games) != own.games);
        let own = self.own.borrow().clone();
        if stored.as_ref().is_none_or(|stored| stored.value != own || stored.lease != lease) {
            let unreadable = self.members.borrow().unreadable.get(self.name).copied();
            let modified = stored.map(|it| it.modified).or(unreadable).unwrap_or_default();
            let key = format!("{HOSTS}{}", self.name);
            self.usage = None;
            if !self.farm.etcd.swap(&key, modified, &own, Tenant::Lease(lease)).await? {
                return Ok(None);
            }
        }
        self.has_joined = true;
        if self.usage.as_ref().is_none_or(|(.., at)| *at + USAGE_EVERY <= Moment::now()) {
            let usages = self.context.arbiter.overview(&live).await?;
            let holders = Vec::from_iter(live.iter().zip(usages).filter_map(|(it, usage)| {
                Some(Holding { instance: it.identity().name.clone(), holder: usage.lease?.holder })
            }));
            if self.usage.as_ref().is_none_or(|(told, on, _)| (told, *on) != (&holders, lease)) {
                self.farm.etcd.put(&format!("{USAGE}{}", self.name), &holders, lease).await?;
                self.usage = Some((holders, lease, Moment::now()));
            }
        }
        let draining = if own.draining { ", and is draining" } else { "" };
        fault.map_or_else(|| Ok(Some(format!("joined the farm as {}{draining}", self.name))), Err)
    }

    /// Also after the registry has been deleted.
    fn save(&self, draining: bool) -> Result<()> {
        let (registry, id) = (&self.context.registry, self.own.borrow().id.clone());
        let now = Membership { id, name: self.name.into(), draining };
        if Membership::of(registry)?.as_ref() != Some(&now) {
            write_json(&Membership::path(registry), &now)?;
        }
        Ok(())
    }

    async fn obey(&mut self) -> Result<()> {
        // A restored snapshot may hold an order that was on a lease of an earlier run.
        let lease = self.farm.presence().standing.borrow().lease;
        let order = self.orders.borrow_and_update().entries.get("").cloned();
        let Some(order) = order else { return Ok(()) };
        if Some(order.lease) == lease {
            self.save(order.value)?;
            self.own.send_modify(|own| own.draining = order.value);
        }
        self.farm.etcd.delete(&format!("{ORDERS}{}", self.name)).await
    }
}

/// What this machine has or could start, for anyone.
fn games_of(context: &Context, live: &[Instance]) -> Result<Vec<Game>> {
    let mut games = Vec::new();
    for instance in live.iter().filter(|it| !it.identity().private) {
        games.push(Game::of(instance.identity().clone(), context.build_on_offer(instance)?));
    }
    for slot in
        context.registry.vacancies(live)?.iter().filter(|it| it.refills && !it.identity.private)
    {
        games.push(Game::of(slot.identity.clone(), context.build_to_come(slot)?));
    }
    games.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(games)
}
