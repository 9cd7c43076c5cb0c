//! Getting a slot its next instance, by a launch or a fork, up to the moment at which it listens.

use std::sync::Arc;

use super::display::{self, VirtualDisplay};
use super::rules::Run;
use super::running::{Running, StartFailure};
use super::shelf::{Recipe, Source};
use super::slot::{Outcome, STOPPED, SlotSupervisor};
use super::start;
use super::supervisor::Supervision;
use crate::client::no_ports;
use crate::engines::{self, Preparation};
use crate::error::{Code, Result};
use crate::plan::Start;
use crate::platform::Listener;
use crate::registry::{Entry, Origin};

/// A start that is ready, with its recipe if it may be a fork.
struct Prepared(Start, Option<VirtualDisplay>, Option<Recipe>);

impl SlotSupervisor<'_> {
    pub async fn start(&mut self) -> Result<(Running, Entry), Outcome> {
        let (orders, mut ports_tried) = (self.orders.clone(), 0);
        self.templates.begin_instance();
        loop {
            if self.shared.has_lost_project() {
                return Err(STOPPED);
            }
            let prepared = orders.unless_stopped(self.prepare()).await;
            let Prepared(start, display, recipe) = prepared.ok_or(STOPPED)??;
            let to_keep = match recipe.as_ref().map(|it| self.templates.choose(it)) {
                Some(Source::Fork(..)) if let Some(recipe) = &recipe => {
                    let forked = orders.unless_stopped(self.fork(start, recipe));
                    match forked.await.ok_or(STOPPED)? {
                        Some(started) => return Ok(started),
                        None => continue,
                    }
                }
                Some(Source::NewTemplate) => recipe,
                _ => None,
            };
            self.log.begin(&[]);
            let mut running = Running::spawn(start, display, &self.log).map_err(|error| {
                let run = if error.code == Code::IoError { Run::Refused } else { Run::NoProgram };
                Outcome(run, Some(error))
            })?;
            let mut listened = orders.unless_stopped(running.listening()).await;
            if let (Some(Ok(entry)), Some(recipe)) = (&listened, to_keep)
                && entry.is_addons_game()
            {
                let recipe = Recipe { start: None, ..recipe };
                listened = match orders.unless_stopped(self.copy(&running, entry, &recipe)).await {
                    Some(Some(template)) => {
                        running.end().await;
                        self.shelve(recipe, template);
                        continue;
                    }
                    Some(None) => orders.unless_stopped(running.wake()).await,
                    None => None,
                };
            }
            let fault = match listened {
                Some(Ok(entry)) if self.has_lost_report(&entry) => {
                    running.end().await;
                    continue;
                }
                Some(Ok(entry)) => return Ok((running, entry)),
                Some(Err(fault)) => Some(fault),
                None => None,
            };
            let port = running.start.launch.port;
            running.end().await;
            let fault = fault.ok_or(STOPPED)?;
            ports_tried += 1;
            // A program that is not gmcp can take the port between our choice and the child's bind.
            let taken = Listener::is_on(port).map_err(no_ports)?;
            if !taken || ports_tried == 3 {
                let fault = if taken { StartFailure::PortTaken } else { fault };
                let name = &self.slot.identity.name;
                return Err(fault.into_error(name, port, self.shared.plan, &self.log).into());
            }
        }
    }

    /// Whether the registry was deleted, perhaps with the child's report in it.
    pub fn has_lost_report(&self, entry: &Entry) -> bool {
        let registry = &self.shared.context.registry;
        entry.token.is_none() && matches!(registry.slot(&self.slot.identity.id), Ok(None))
    }

    async fn prepare(&self) -> Result<Prepared> {
        let (plan, registry) = (self.shared.plan, &self.shared.context.registry);
        let origin = self.prepare_project().await?;
        let port = engines::reserve_ports(plan, &|news| self.tell(news)).await?;
        registry.write_slot(&self.slot)?;
        let (slot, restart) = (&self.slot.identity.id, self.restart.as_ref());
        let ports = self.templates.recipes().next_back().map(|recipe| &recipe.ports);
        let mut start = start::prepare(plan, self.copy, port, slot, registry, restart, ports)?;
        start.origin = origin;
        let (display, recipe) = (display::provide(&mut start).await?, self.recipe(&start).await?);
        Ok(Prepared(start, display, recipe))
    }

    /// Does what the project needs, such as an import, and says which sources that was for.
    async fn prepare_project(&self) -> Result<Option<Origin>> {
        let (Supervision { context, plan, sources, .. }, copy) = (self.shared, self.copy);
        let read = async || match sources.cloned() {
            Some(sources) => context.files(move |it| it.builds.begin(&sources)).await.map(Some),
            None => Ok(None),
        };
        let (registry, tell) = (&context.registry, &|it| self.tell(it));
        let (mut before, mut tries) = (read().await?, 1..3);
        loop {
            let paths = before.as_ref().map(|it| Arc::new(it.1.shared.keys().cloned().collect()));
            let sources = paths.as_ref();
            engines::prepare_project(Preparation { plan, copy, registry, sources, tell }).await?;
            let after = read().await?;
            // An edit in the meantime may need the same again.
            let [was, is] = [&before, &after].map(|it| it.as_ref().map(|it| &it.0.reading.build));
            if was == is || tries.next().is_none() {
                return Ok(after.map(|(origin, _)| origin));
            }
            before = after;
        }
    }
}
