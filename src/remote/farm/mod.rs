//! A farm: hosts that announce themselves in etcd, and one queue for all of them.
//!
//! A client puts a ticket into the queue. Each host waits in its own queue on behalf of the oldest
//! ticket that it could serve, and writes its claim into the ticket once it has been granted the
//! games. The client then takes them over through its link. etcd only introduces the two, so
//! nothing that happens to it can give a game two holders.

mod announcer;
mod endpoint;
mod etcd;
mod gateway;
mod mirror;
mod offering;
mod placing;
mod presence;
mod records;
mod replies;
mod shunned;
mod survey;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

pub use announcer::announce;
use etcd::Etcd;
use placing::Watches;
use presence::Presence;
use records::{HOSTS, Member};
use replies::Stored;
pub use survey::Survey;

use super::{Host, SshAddress, book, secret_of};
use crate::error::{Code, Result};
use crate::lease::Handle;
use crate::protocol::Wants;
use crate::registry::Selector;
use crate::settings::Visitor;
use crate::sync::lock;
use crate::text;

pub struct Farm {
    etcd: Arc<Etcd>,
    visitor: Visitor,
    hosts: Mutex<Vec<Arc<Host>>>,
    presence: OnceLock<Presence>,
    watches: OnceLock<Watches>,
}

impl Farm {
    /// It connects to nothing yet.
    pub fn new(urls: &str, visitor: Visitor) -> Result<Self> {
        let (hosts, presence, watches) = Default::default();
        Ok(Self { etcd: Arc::new(Etcd::new(urls)?), visitor, hosts, presence, watches })
    }

    fn presence(&self) -> &Presence {
        self.presence.get_or_init(|| Presence::begin(&self.etcd))
    }

    pub async fn leave(&self) {
        if let Some(presence) = self.presence.get() {
            presence.end().await;
        }
    }

    pub async fn check_endpoints(&self) -> Vec<Result<String>> {
        self.etcd.check_each().await
    }

    /// The values under `prefix`, by the rest of their key.
    async fn read<T: DeserializeOwned>(&self, prefix: &str) -> Result<BTreeMap<String, T>> {
        let stored = self.etcd.range(prefix).await?.kvs;
        let named = |it: &Stored| Some((it.key.strip_prefix(prefix)?.into(), it.read()?));
        Ok(stored.iter().filter_map(named).collect())
    }

    /// The way to a host that etcd has named: the user's remote of that name, or else plain ssh.
    fn host(&self, name: &str, reach: &str) -> Result<Arc<Host>> {
        let known = |word: &str| self.known(|it| it.name == name && it.word == word);
        if let Some(host) = known(name).filter(|_| book::parse_name(name).is_ok()) {
            return Ok(host);
        }
        let address = book::parse_name(name).and(reach.parse::<SshAddress>());
        match address.map(|address| address.to_string()) {
            Ok(address) if let Some(host) = known(&address) => Ok(host),
            _ if book::read()?.contains_key(name) => self.host_at(name, name),
            Ok(address) => self.host_at(name, &address),
            Err(cause) => Err(Code::Unreachable
                .error(format!("cannot reach {}: in etcd, {cause}", text::excerpt(name.as_bytes())))
                .hint("gmcp has run nothing of that; see who can write to etcd")),
        }
    }

    fn known(&self, is_meant: impl Fn(&Host) -> bool) -> Option<Arc<Host>> {
        lock(&self.hosts).iter().rfind(|host| is_meant(host)).cloned()
    }

    /// A handle may give only an address, which is then the name too.
    fn host_at(&self, name: &str, word: &str) -> Result<Arc<Host>> {
        let own = self.inherited().filter(|lease| word_of(lease) == Some(word));
        let lease = own.map(|lease| secret_of(&lease).as_str().into());
        let visitor =
            Visitor { lease, expects: book::parse_name(name).ok(), ..self.visitor.clone() };
        let host = Arc::new(Host::new(name, word, visitor)?);
        lock(&self.hosts).push(Arc::clone(&host));
        Ok(host)
    }

    /// The lease of the `gmcp exec` that this process runs under.
    fn inherited(&self) -> Option<Handle> {
        self.visitor.lease.as_deref().map(Handle::from)
    }

    pub fn of_lease(&self, lease: &Handle) -> Result<Arc<Host>> {
        let word = word_of(lease).ok_or_else(|| {
            let hint =
                "check the handle, or use it as it was acquired: with --remote, or on its host";
            let message = "this handle names no host, so the farm did not grant it";
            Code::LeaseLost.error(message).hint(hint)
        })?;
        self.known(|host| host.word == word).map_or_else(|| self.host_at(word, word), Ok)
    }

    /// One that cannot be dialled is there too, and fails each request.
    pub async fn all(&self) -> Result<Vec<Arc<Host>>> {
        let members = self.read::<Member>(HOSTS).await?;
        let host = |(name, member): (&String, &Member)| {
            self.host(name, &member.reach)
                .unwrap_or_else(|fault| Arc::new(Host::unreachable(name, fault)))
        };
        Ok(members.iter().map(host).collect())
    }

    pub async fn find(&self, selector: &Selector, own: &[Arc<Host>]) -> Result<Arc<Host>> {
        let mut own = own.to_vec();
        own.extend(self.inherited().and_then(|lease| self.of_lease(&lease).ok()));
        let is_plain = *selector == Selector::new();
        if let Some(first) =
            own.first().filter(|it| is_plain && own.iter().all(|other| Arc::ptr_eq(it, other)))
        {
            return Ok(Arc::clone(first));
        }
        // It may be an id, and a holder goes on while etcd is away.
        own.dedup_by(|a, b| Arc::ptr_eq(a, b));
        if let [only] = self.having(selector, &own).await.unwrap_or_default().as_slice() {
            return Ok(Arc::clone(only));
        }
        let (members, wants) = (self.read::<Member>(HOSTS).await?, Wants::one(selector));
        let mut able = Vec::from_iter(members.iter().filter(|(_, it)| it.could_serve(&wants)));
        if able.iter().any(|(_, member)| !member.draining) {
            able.retain(|(_, member)| !member.draining);
        }
        let found = able.into_iter().map(|(name, member)| self.host(name, &member.reach));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        if found.is_empty() && selector.instance.is_some() {
            found = self.having(selector, &self.all().await?).await?;
        }
        match found.as_slice() {
            [only] => Ok(Arc::clone(only)),
            [] => Err(none_has(&wants, members.len())),
            several => {
                let names = Vec::from_iter(several.iter().take(32).map(|host| host.name.as_str()));
                Err(Code::Ambiguous
                    .error(format!("instances on several hosts match: {}", names.join(", ")))
                    .hint("name one by its id in `gmcp ls`, or take a lease on any"))
            }
        }
    }

    /// Those of `hosts` that list a match. If none does, any that could not be asked is an error.
    /// Once one does, those that are silent are not waited for.
    async fn having(&self, selector: &Selector, hosts: &[Arc<Host>]) -> Result<Vec<Arc<Host>>> {
        let (mut found, mut fault, has_match) = (Vec::new(), None, CancellationToken::new());
        let ask = async |host: &Arc<Host>| {
            let given_up = async {
                has_match.cancelled().await;
                host.falls_silent().await
            };
            tokio::select! {
                rows = host.list(selector) => Ok((!rows?.is_empty()).then(|| Arc::clone(host))),
                pipe = given_up => Err(pipe.no_answer()),
            }
        };
        let mut asked = FuturesUnordered::from_iter(hosts.iter().map(ask));
        while let Some(outcome) = asked.next().await {
            match outcome {
                Ok(Some(host)) => {
                    found.push(host);
                    has_match.cancel();
                }
                Ok(None) => {}
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        found.sort_by(|a, b| a.name.cmp(&b.name));
        fault.filter(|_| found.is_empty()).map_or(Ok(found), Err)
    }
}

fn word_of(lease: &Handle) -> Option<&str> {
    Some(lease.as_str().split_once('@')?.1)
}

fn none_has(wants: &Wants, hosts: usize) -> crate::Error {
    let hint =
        "one host has to have all of it; `gmcp farm ls` shows them, and `gmcp ls` their games";
    Code::NoInstance.error(format!("none of the farm's {hosts} hosts has {wants}")).hint(hint)
}
