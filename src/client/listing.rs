//! Instances as they are shown: the entry without its secret, and how each is being used.

use serde::Serialize;

use super::Context;
use crate::error::Result;
use crate::lease::Usage;
use crate::registry::{Address, Entry, Filter, Instance, InstanceId};

#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub entry: Entry,
    pub address: Address,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<InstanceId>,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Context {
    /// The live instances that match.
    pub fn listing(&self, filter: &Filter) -> Result<Vec<Listed>> {
        let live = self.registry.list()?;
        let usages = self.leases.overview(&live)?;
        let mut places = filter.places(&live).into_iter().peekable();
        let rows = live.into_iter().zip(usages).enumerate();
        let rows = rows.filter(|(place, _)| places.next_if_eq(place).is_some());
        let listed = |(_, (instance, usage)): (usize, (Instance, Usage))| Listed {
            address: instance.address(),
            entry: Entry { token: None, token_path: None, ..instance.entry },
            aliases: instance.aliases,
            usage,
        };
        Ok(rows.map(listed).collect())
    }

    /// One instance as it is shown.
    pub fn listed(&self, instance: &Instance) -> Result<Listed> {
        self.listing(&Filter::only(instance))?.pop().ok_or_else(|| self.gone(instance.facts()))
    }
}
