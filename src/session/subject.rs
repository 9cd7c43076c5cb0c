//! Reading the journal for a selector.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::registry::{Event, Filter, Identity, InstanceId, JournalReader, Registry, Selector};

/// What the selector means: the instances that match, and the requests that they could serve.
pub struct Subject {
    journal: JournalReader,
    filter: Filter,
    matches: BTreeMap<InstanceId, Identity>,
}

impl Subject {
    pub fn new(registry: &Registry, selector: &Selector) -> Result<Self> {
        let (journal, filter) = (registry.read_journal(), selector.everywhere());
        let mut subject = Self { journal, filter, matches: BTreeMap::new() };
        // The journal may have forgotten that they were published.
        subject.learn(registry.list()?.iter().map(|it| it.identity()));
        Ok(subject)
    }

    /// Every event since the last call, whether or not it is included.
    pub fn read(&mut self) -> Vec<Event> {
        let events = self.journal.read();
        self.learn(events.iter().filter_map(|it| it.instance.as_ref()));
        events
    }

    fn learn<'a>(&mut self, instances: impl Iterator<Item = &'a Identity>) {
        for identity in instances.filter(|identity| self.filter.admits(identity)) {
            self.matches.entry(identity.id.clone()).or_insert_with(|| identity.clone());
        }
    }

    pub fn includes(&self, event: &Event) -> bool {
        let could_serve = |wanted: &Filter| {
            *wanted == self.filter || self.matches.values().any(|identity| wanted.admits(identity))
        };
        match &event.instance {
            Some(identity) => self.filter.admits(identity),
            None => self.filter == Filter::default() || event.wanted.iter().any(could_serve),
        }
    }
}
