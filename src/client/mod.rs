//! Driving an instance under a lease.
//!
//! A [`Context`] is what a whole process has in common, and finds instances. A [`Client`] is one
//! holder: its [`Leases`], the [`Arrivals`] that keep its requests in order, and its [`Contact`]
//! with each instance. It waits for a lease in [`acquire`]. Each command is an [`Errand`], which
//! is tried until it has been sent or its time is up. What a client holds, it gives back by
//! dropping it: a [`Held`] lease, or a [`turn`].

mod acquire;
mod call;
mod caller;
mod contact;
mod context;
mod dial;
mod discover;
mod editor;
mod errand;
mod find;
mod held;
mod invocation;
mod leases;
mod listing;
mod mutation;
mod offers;
mod open_scene;
mod order;
mod orphans;
mod poll;
mod reach;
mod send;
mod staleness;
mod turn;
mod waiting;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub use acquire::{Ask, InPlaceOf, Wait, could_deadlock};
pub use caller::{AGENT_TTL, Caller};
pub use contact::Contact;
pub use context::Context;
pub use dial::no_ports;
pub use errand::{Errand, Target};
pub use held::Held;
pub use invocation::{Invocation, Limit, read_only};
use leases::Leases;
pub use listing::Listed;
pub use offers::Offer;
use order::Arrivals;
pub use order::{Place, Role};
pub use poll::Poll;
pub use staleness::{IfStale, wrong_build};

use crate::platform::Process;
use crate::registry::Instance;
use crate::sync::lock;
use crate::wire::Author;

/// Told, in a sentence, what a slow step is waiting for.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// One holder. Its leases end when it is dropped.
pub struct Client {
    pub context: Context,
    /// What others see as the holder.
    pub name: String,
    pub caller: Caller,
    /// Set for an agent, and a shell with a name. To an editor, all other clients are one.
    pub author: Option<Author>,
    pub arrivals: Arc<Arrivals>,
    /// Before the leases, so that its connections close before the next holder opens its own.
    contacts: Mutex<HashMap<Process, Arc<Mutex<contact::State>>>>,
    pub leases: Leases,
    notices: Mutex<Vec<String>>,
}

impl Client {
    pub fn new(context: Context, name: &str) -> Self {
        let (caller, author, arrivals, contacts, leases, notices) = Default::default();
        Self { context, name: short(name), caller, author, arrivals, contacts, leases, notices }
    }

    /// Its way to `instance`, with the connections that it has kept.
    pub fn contact<'a>(&'a self, instance: &'a Instance) -> Contact<'a> {
        let mut contacts = lock(&self.contacts);
        if !contacts.contains_key(&instance.process) {
            for (ended, _) in contacts.extract_if(|&process, _| self.context.is_dead(process)) {
                self.leases.forget_instance(ended);
            }
        }
        let state = Arc::clone(contacts.entry(instance.process).or_default());
        Contact { context: &self.context, instance, state }
    }

    /// Closes its connections and gives back its leases, as dropping it would.
    pub fn close(&self) {
        lock(&self.contacts).clear();
        self.leases.clear();
    }

    /// Adds to what its next reply will say.
    pub fn notify(&self, notice: String) {
        let mut notices = lock(&self.notices);
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notices))
    }
}

/// Names are copied into small records and narrow tables.
fn short(name: &str) -> String {
    name.chars().take(100).collect()
}
