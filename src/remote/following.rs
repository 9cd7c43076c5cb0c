//! Logs and events as they come from other machines.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use serde::de::DeserializeOwned;

use super::pipe::{News, Pending};
use super::{Host, Hosts};
use crate::error::{Error, Result};
use crate::json::Json;
use crate::protocol::{self, Additions, Events, Reply, read_part};
use crate::registry::Event;

/// How often a farm is asked for its hosts.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// What there is so far, and each addition.
pub type Batches<T> = (Vec<T>, Additions<T>);

/// There are additions only if `request` follows.
pub async fn batches<T: DeserializeOwned + Send + 'static>(
    request: Pending,
    unit: &'static str,
) -> Result<Batches<T>> {
    let next = move |request: Option<Pending>| async move {
        let mut request = request?;
        loop {
            return Some(match request.next().await {
                News::Progress(_) => continue,
                News::More(more) => (read_part(&more.get(unit)), Some(request)),
                News::Answer(Reply { outcome: Ok(all), .. }) => (read_part(&all.get(unit)), None),
                News::Answer(Reply { outcome: Err(error), .. }) => {
                    (Err(request.of_host(error)), None)
                }
                News::Broken(error, _) => (Err(error), None),
            });
        }
    };
    let mut all = stream::unfold(Some(request), next).boxed();
    Ok((all.next().await.transpose()?.unwrap_or_default(), all))
}

pub async fn events_of(host: Arc<Host>, request: &Events) -> Result<Batches<Event>> {
    let (first, rest) = batches(host.pipe().ask("events", Json::of(request)), "events").await?;
    let mark = move |events: Vec<Event>| {
        Vec::from_iter(events.into_iter().map(|it| Event { host: Some(host.name.clone()), ..it }))
    };
    Ok((mark(first), rest.map(move |batch| batch.map(&mark)).boxed()))
}

/// The events of a farm's hosts, also of those that join later or come back.
pub struct Followed {
    hosts: Hosts,
    request: Events,
    /// Each host's name with its batches, and with `None` at their end.
    streams: SelectAll<BoxStream<'static, (String, Option<Vec<Event>>)>>,
    names: HashSet<String>,
    /// By each host's own clock.
    last_heard: HashMap<String, f64>,
    looks: tokio::time::Interval,
}

impl Followed {
    pub fn new(
        hosts: Hosts,
        request: Events,
        so_far: &[Event],
        additions: Vec<(String, Additions<Event>)>,
    ) -> Self {
        let (streams, names, last_heard) = Default::default();
        let mut looks = tokio::time::interval(LOOK_EVERY);
        looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut followed = Self { hosts, request, streams, names, last_heard, looks };
        followed.note(so_far);
        additions.into_iter().for_each(|(name, batches)| followed.add(name, batches));
        followed
    }

    fn add(&mut self, name: String, batches: Additions<Event>) {
        self.names.insert(name.clone());
        // The host is asked again, from where it left off.
        let warn = |error: &Error| tracing::warn!("a host's events have broken off: {error}");
        let batches = batches.map(move |batch| batch.inspect_err(warn).unwrap_or_default());
        let to_the_end = batches.map(Some).chain(stream::iter([None]));
        self.streams.push(to_the_end.map(move |batch| (name.clone(), batch)).boxed());
    }

    fn note(&mut self, events: &[Event]) {
        self.last_heard.extend(events.iter().filter_map(|it| Some((it.host.clone()?, it.at))));
    }

    async fn look(&mut self) {
        for host in self.hosts.all().await.unwrap_or_default() {
            if !self.names.contains(&host.name) {
                let (name, last) = (host.name.clone(), self.last_heard.get(&host.name).copied());
                let request = Events { since: last.or(self.request.since), ..self.request.clone() };
                let all = async move {
                    let Ok((mut first, rest)) = events_of(host, &request).await else {
                        return stream::empty().boxed();
                    };
                    first.retain(|event| Some(event.at) > last);
                    protocol::batches(first, Some(rest))
                };
                self.add(name, all.flatten_stream().boxed());
            }
        }
    }

    pub fn into_stream(self) -> Additions<Event> {
        let next = async |mut all: Self| loop {
            tokio::select! {
                Some((name, batch)) = all.streams.next() => match batch {
                    Some(events) => {
                        all.note(&events);
                        return Some((Ok(events), all));
                    }
                    None => drop(all.names.remove(&name)),
                },
                _ = all.looks.tick() => all.look().await,
            }
        };
        stream::unfold(self, next).boxed()
    }
}
