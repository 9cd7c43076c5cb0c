//! The holders of one connection: one for each name, and one for the requests that give none.
//!
//! Subagents share their parent's connection, and the tests of one program share its link.

use std::sync::{Arc, Mutex};

use super::Holder;
use crate::client::{Caller, Client, Context, Limit};
use crate::error::{Code, Result};
use crate::protocol::{Peer, Request, Span};
use crate::sync::lock;
use crate::text;
use crate::wire::Author;

/// Beyond so many names, those with nothing under way and no lease are forgotten.
const KEPT_FOR_A_PROGRAM: usize = 64;
/// An agent cannot have more.
const KEPT_FOR_AN_AGENT: usize = 256;
const LONGEST_NAME: usize = 40;

pub struct Holders {
    pub unnamed: Arc<Holder>,
    /// The one that was heard from last is at the end.
    named: Mutex<Vec<Arc<Holder>>>,
}

/// Whose a request is.
pub struct Sender {
    pub holder: Arc<Holder>,
    /// It gave no name, and may be from a subagent that forgot its own.
    pub is_in_doubt: bool,
}

impl Holders {
    pub fn new(context: Context, Peer { name, agent, caller }: Peer) -> Self {
        let mut client = Client::new(context, &name);
        let lasts = agent.is_some_and(|agent| agent.span != Span::Request);
        let id = match caller {
            Caller::NamedShell => Some(format!("shell:{name}")),
            _ => lasts.then(|| text::random(12)),
        };
        client.author = id.map(|id| Author { id, name: client.name.clone() });
        client.caller = caller;
        Self { unnamed: Arc::new(Holder::new(client, None, agent)), named: Mutex::default() }
    }

    pub fn all(&self) -> Vec<Arc<Holder>> {
        [&self.unnamed].into_iter().chain(&*lock(&self.named)).cloned().collect()
    }

    /// A request with a lease is from the holder that acquired it.
    pub fn sender(&self, name: Option<&str>, request: &mut Request) -> Result<Sender> {
        let is_agents = self.unnamed.agent.is_some();
        let (name, lease) = (name.map(str::trim), request.lease().cloned());
        let holds = |it: &&Arc<Holder>| lease.iter().any(|own| it.client.leases.remembers(own));
        let owner = [&self.unnamed].into_iter().chain(&*lock(&self.named)).find(holds).cloned();
        let is_in_doubt = is_agents && name.is_none() && lease.is_none() && self.has_subagents();
        let holder = match (name, owner) {
            (Some(name), Some(owner)) if is_agents && owner.name.as_deref() != Some(name) => {
                let owner = &owner.client.name;
                return Err(Code::InvalidParams
                    .error(format!("that lease belongs to {owner}, and not to {name:.40}"))
                    .hint("take one of your own with lease_acquire"));
            }
            (_, Some(owner)) => owner,
            (Some(name), None) => self.called(name)?,
            (None, None) => self.unnamed.clone(),
        };
        match request {
            Request::Renew(_) | Request::Release(_) | Request::Stop(_) | Request::Restart(_)
                if is_in_doubt =>
            {
                return Err(Limit::UnknownSender.refuse(&format!("this {}", request.method())));
            }
            Request::Acquire(_) => holder.state().has_asked_for_a_lease = true,
            _ => {}
        }
        Ok(Sender { holder, is_in_doubt })
    }

    /// Whether a request without a name could be meant for another holder than the unnamed one.
    fn has_subagents(&self) -> bool {
        match lock(&self.named).as_slice() {
            [] => false,
            // One that has connected by itself, or has let go, is out of its parent's way.
            [only] if !self.unnamed.state().has_asked_for_a_lease => {
                only.client.leases.remembers_any() && !only.state().has_connected
            }
            _ => true,
        }
    }

    fn called(&self, name: &str) -> Result<Arc<Holder>> {
        let is_agents = self.unnamed.agent.is_some();
        if is_agents && !(1..=LONGEST_NAME).contains(&name.chars().count()) {
            let message = format!("holder: it must have 1 to {LONGEST_NAME} characters");
            return Err(Code::InvalidParams.error(message).hint("give a short name for your task"));
        }
        let mut named = lock(&self.named);
        let known = named.iter().rposition(|it| it.name.as_deref() == Some(name));
        let kept = if is_agents { KEPT_FOR_AN_AGENT } else { KEPT_FOR_A_PROGRAM };
        if known.is_none() && named.len() >= kept {
            let is_idle = |it: &mut Arc<Holder>| {
                Arc::strong_count(it) == 1 && !it.client.leases.remembers_any()
            };
            let surplus = named.len() + 1 - kept;
            if named.extract_if(.., is_idle).take(surplus).count() == 0 && is_agents {
                return Err(Code::Busy
                    .error(format!("{kept} holders of this connection have or await leases"))
                    .hint("release those that are done"));
            }
        }
        let holder = known.map_or_else(|| self.newcomer(name), |place| named.remove(place));
        named.push(holder.clone());
        Ok(holder)
    }

    fn newcomer(&self, name: &str) -> Arc<Holder> {
        let (first, context) = (&self.unnamed, self.unnamed.context());
        let shown = match (first.agent, &context.settings().visitor) {
            (Some(_), _) => format!("{name} in {}", first.client.name),
            (None, Some(visitor)) => visitor.name(name),
            (None, None) => name.into(),
        };
        let mut client = Client::new(context.apart(), &shown);
        // Where the connection ends with this request, only the name is the same next time.
        let id = match first.span() {
            Span::Request => format!("{}:{name}", context.process.pid),
            Span::Process | Span::Session => text::random(12),
        };
        client.author = first.agent.map(|_| Author { id, name: client.name.clone() });
        client.caller = first.client.caller;
        let holder = Holder::new(client, Some(name.into()), first.agent);
        holder.follow(first);
        Arc::new(holder)
    }

    /// A program's test is over with its last lease, and its connections close. A visitor gives a
    /// name to its unnamed holder too.
    pub fn forget_if_done(&self, holder: &Arc<Holder>) {
        let mut named = lock(&self.named);
        let has_only_this_request = Arc::strong_count(holder) == 2;
        let is_a_test = holder.agent.is_none() && holder.context().settings().visitor.is_none();
        if is_a_test && has_only_this_request && !holder.client.leases.remembers_any() {
            named.retain(|other| !Arc::ptr_eq(other, holder));
        }
    }

    /// No subagent waits for an idle implicit lease of another on its own connection.
    pub fn make_way_for(&self, sender: &Holder, request: &Request) {
        use Request::{Commands, List, Logs, Prompts};
        if !matches!(request, List(_) | Commands(_) | Logs(_) | Prompts(_)) {
            let others = self.all().into_iter().filter(|it| !std::ptr::eq(&**it, sender));
            others.for_each(|other| _ = other.client.leases.yield_implicit(None));
        }
    }

    /// Takes along those that have no instance of their own choosing, and hold none.
    pub fn follow_the_unnamed(&self) {
        for holder in lock(&self.named).iter() {
            let has_chosen = holder.state().has_connected;
            if !has_chosen && !holder.client.leases.remembers_any() {
                holder.follow(&self.unnamed);
            }
        }
    }
}
