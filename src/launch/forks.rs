//! Making a slot's templates, and forking them. Whatever goes wrong here, the game is launched.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::running::Running;
use super::saves;
use super::shelf::{Recipe, Source};
use super::slot::SlotSupervisor;
use super::template::Template;
use crate::engines;
use crate::error::{Code, Result};
use crate::plan::{Display, Start};
use crate::platform::{FORK_OBSTACLE, Stamp, Unfit, files};
use crate::registry::{Entry, Instance, InstanceId, Registry, read_json};

/// A holder's order to keep an instance as it is now, for later holders with the same `start`.
/// The supervisor deletes its file when the instance can be used again.
#[derive(Serialize, Deserialize)]
pub struct KeepOrder {
    pub instance: InstanceId,
    pub start: String,
}

impl KeepOrder {
    pub fn file(registry: &Registry, slot: &InstanceId) -> PathBuf {
        registry.slot_file(slot, "keep")
    }
}

impl SlotSupervisor<'_> {
    /// `None` for a start that is not meant to be a fork, such as a restart with what was saved.
    pub async fn recipe(&self, start: &Start) -> Result<Option<Recipe>> {
        let (plan, context) = (&start.plan, self.shared.context);
        let setup = self.restart.as_ref().map(|it| &it.setup);
        let relaunches = plan.reset.as_ref().is_some_and(|reset| reset.command().is_none());
        let is_allowed = plan.fork != Some(false) && context.settings().forks;
        if !relaunches || !is_allowed || setup.is_some_and(|it| !it.is_first) {
            return Ok(None);
        }
        let data = plan.has_private_data().then(|| start.file(saves::FOLDER));
        let saves = context.files(move |_| data.map_or(Ok(0), |it| saves::digest(&it))).await?;
        let program = which::which_in(plan.program(), std::env::var_os("PATH"), &plan.working_dir);
        let program = program.ok().map(|file| Stamp::of(&file));
        let sources = start.origin.as_ref().map(|origin| &origin.reading.state);
        Ok(Some(Recipe {
            build: format!("{sources:?} {program:?}"),
            clock: plan.clock,
            seed: plan.seed,
            ports: start.named_ports.clone(),
            saves,
            start: setup.and_then(|it| it.start.clone()),
        }))
    }

    /// A template of the game as it is now, or else it says why not. The game has to be woken.
    pub async fn copy(
        &mut self,
        running: &Running,
        entry: &Entry,
        of: &Recipe,
    ) -> Option<Template> {
        let (context, plan) = (self.shared.context, &running.start.plan);
        let is_shown = engines::game(plan).is_some_and(|game| game.has_window);
        let has_window =
            (is_shown || plan.display == Display::Virtual).then_some("it has a window");
        let as_expected = FORK_OBSTACLE.or(has_window);
        let made = match as_expected {
            Some(why) => Err(Unfit::Lasting(why.into())),
            None if !plan.has_private_data() => Err(Unfit::Lasting("it has the real saves".into())),
            None if entry.origin.is_none() => Err(Unfit::Lasting("its sources are unknown".into())),
            None => {
                let game = Instance::new(entry.clone(), entry.process.unwrap_or(context.process));
                Template::of(context, running, &game).await
            }
        };
        made.map_err(|unfit| self.refuse(of, &unfit, as_expected.is_none())).ok()
    }

    /// With what the game has printed up to now.
    pub fn shelve(&mut self, recipe: Recipe, mut template: Template) {
        template.output = self.log.printed();
        self.templates.put(recipe, Some(template));
    }

    /// `None` if the template has failed, and is dropped.
    pub async fn fork(&mut self, start: Start, wanted: &Recipe) -> Option<(Running, Entry)> {
        let is_in_log = self.templates.has_new();
        let Source::Fork(recipe, template) = self.templates.choose(wanted) else { return None };
        if !is_in_log {
            self.log.begin(&template.output);
        }
        let (recipe, forked) =
            (recipe.clone(), template.fork(self.shared.context, start, &self.log));
        let error = match forked.await {
            Ok(mut running) => {
                running.reported().await;
                let (listened, port) = (running.listening().await, running.start.launch.port);
                let error = match listened {
                    Ok(entry) if entry.token.is_some() => {
                        let starts = self.templates.recipes().filter_map(|it| it.start.clone());
                        let (starts, start) = (starts.collect(), recipe.start.clone());
                        running.recipe = Some(recipe);
                        return Some((running, Entry { forked: true, start, starts, ..entry }));
                    }
                    Ok(_) => Code::IoError.error("its report is lost"),
                    Err(fault) => fault.into_error("it", port, self.shared.plan, &self.log),
                };
                running.end().await;
                error
            }
            Err(error) => error,
        };
        let why = format!("a fork has failed: {}", super::slot::gist(&error));
        match self.templates.discard(&recipe, error.code == Code::IoError) {
            true => self.refuse(&recipe, &Unfit::Lasting(why), true),
            false => self.tell(why),
        }
        None
    }

    /// Carries out a [`KeepOrder`], if there is one.
    pub async fn keep_start(&mut self, running: &mut Running, entry: &Entry) {
        let Some(forked_from) = &running.recipe else { return };
        let file = KeepOrder::file(&self.shared.context.registry, &self.slot.identity.id);
        // One that cannot be read now is read at the next look.
        let Ok(Some(order)) = read_json::<KeepOrder>(&file, 64 << 10) else { return };
        let recipe = Recipe { start: Some(order.start), ..forked_from.clone() };
        let is_due = forked_from.start.is_none() && !self.templates.has_tried(&recipe);
        if is_due && order.instance == entry.identity.id {
            if let Some(template) = self.copy(running, entry, &recipe).await {
                self.shelve(recipe, template);
            }
            // Its holder learns of a game that does not come back.
            let _ = running.wake().await;
        }
        files::remove(&file);
    }

    /// Says why, once for all the slots. A pool's warnings are for what its user could change.
    fn refuse(&mut self, recipe: &Recipe, unfit: &Unfit, is_unexpected: bool) {
        if matches!(unfit, Unfit::Lasting(_)) {
            self.templates.put(recipe.clone(), None);
        }
        let news = match recipe.start {
            Some(_) => format!(
                "`start` runs before each test, as the game cannot be forked after it: {unfit}"
            ),
            None => format!("each game is launched, as it cannot be forked: {unfit}"),
        };
        match self.shared.said.borrow_mut().insert(news.clone()) {
            true if is_unexpected => {
                self.warn(format!("{news} (GMCP_FORK=0 or `fork = false` does not try)"))
            }
            true => self.tell(news),
            false => {}
        }
    }
}
