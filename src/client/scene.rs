//! Before a command in an editor: waiting out the file scan, and bringing back the client's scene.

use std::time::Duration;

use super::call::{Call, Line, Setback};
use super::turn::Turn;
use super::{Client, Progress};
use crate::error::{Code, Result};
use crate::platform::Moment;
use crate::registry::Instance;
use crate::text;
use crate::wire::{Catalog, Effect, Request, Status};

const SCAN_POLL: Duration = Duration::from_millis(25);

impl Client {
    /// Takes the scene that is open now as this client's, as connecting does.
    pub async fn adopt_open_scene(&self, instance: &Instance) -> Result<Option<String>> {
        let Some(catalog) = self.known_catalog(instance).filter(|it| it.scene_opener.is_some())
        else {
            return Ok(None);
        };
        let Some(mut wire) = self.shared_link(instance).await? else {
            return Ok(None);
        };
        let scene = self.in_time(instance, wire.status(None)).await?.scene;
        self.keep_idle(instance, wire, &catalog);
        Ok(self.with_tie(instance, |tie| {
            tie.scene = tie.scene.take().or(scene);
            tie.scene.clone()
        }))
    }

    /// Makes the instance ready for `request`, and names in it the scene that must be open.
    pub(super) async fn set_stage(
        &self,
        instance: &Instance,
        mut line: Line,
        catalog: &Catalog,
        call: &Call,
        request: &mut Request,
        progress: Progress<'_>,
    ) -> Result<Line, Setback> {
        let effect = catalog.effect(request);
        if call.scene.is_some() && catalog.scene_opener.is_none() {
            let message = format!("a scene was named, but {instance} cannot open scenes");
            return Err(Code::InvalidParams
                .error(message)
                .hint("choose an editor, or name none")
                .into());
        }
        if effect.needs_scene {
            let open = self.status(instance, &mut line).await?.scene;
            request.scene = match call.scene.clone().or_else(|| self.scene(instance, &line)) {
                Some(wanted) if !is_same(&wanted, open.as_deref()) => {
                    line = self.reopen(instance, line, catalog, &wanted, call, progress).await?;
                    Some(self.expect_open(instance, &mut line, &wanted).await?)
                }
                _ => open,
            };
            self.set_scene(instance, &mut line.turn, request.scene.clone());
        }
        if effect.needs_idle {
            self.await_idle(instance, &mut line, &request.command, progress).await?;
        }
        Ok(line)
    }

    /// The client has opened `path`, saved its scene as that, or closed it. If that moved its
    /// scene, the one now open is its scene. The command has run, so nothing here may fail it.
    pub(super) async fn follow_scene(
        &self,
        instance: &Instance,
        kept: &mut Option<Line>,
        effect: Effect,
        path: &str,
    ) {
        let Some(line) = kept else { return };
        let closes = !effect.opens_scene && !effect.needs_scene;
        // Closing another scene can switch tabs too, and the client must not follow that.
        if closes && !self.scene(instance, line).is_some_and(|own| is_within(&own, path)) {
            return;
        }
        // This stands if the editor does not answer, or the caller gives up meanwhile.
        self.set_scene(instance, &mut line.turn, (!closes).then(|| path.into()));
        match self.status(instance, line).await {
            // The toolkit reports success for a scene that does not load. The client's next
            // command must fail then, and not run in the scene that stayed open.
            Ok(Status { scene, .. })
                if effect.opens_scene
                    && path.starts_with("res://")
                    && !is_same(path, scene.as_deref()) => {}
            Ok(status) => self.set_scene(instance, &mut line.turn, status.scene),
            Err(_) => *kept = None,
        }
    }

    fn scene(&self, instance: &Instance, line: &Line) -> Option<String> {
        let remembered = self.with_tie(instance, |tie| tie.scene.clone());
        remembered.or_else(|| line.turn.as_ref()?.scene.clone())
    }

    fn set_scene(&self, instance: &Instance, turn: &mut Option<Turn>, scene: Option<String>) {
        turn.iter_mut().for_each(|turn| turn.scene.clone_from(&scene));
        self.with_tie(instance, |tie| tie.scene = scene);
    }

    async fn reopen(
        &self,
        instance: &Instance,
        mut line: Line,
        catalog: &Catalog,
        scene: &str,
        call: &Call,
        progress: Progress<'_>,
    ) -> Result<Line, Setback> {
        if call.read_only {
            return Err(super::read_only(&format!("{scene} would have to be opened")).into());
        }
        let Some(request) = catalog.open_scene(scene) else {
            return Ok(line);
        };
        self.await_idle(instance, &mut line, &request.command, progress).await?;
        let (effect, call) =
            (catalog.effect(&request), Call { expect_exit: false, ..call.clone() });
        let (line, answer) = self.send(instance, line, request, effect, &call).await?;
        match (line, answer) {
            (Some(line), Ok(_)) => Ok(line),
            (_, Err(Setback::Failed(mut error))) => {
                error.message =
                    format!("cannot open {scene} for {:?}: {}", call.command, error.message);
                Err(error.into())
            }
            (_, Err(not_now)) => Err(not_now),
            (None, Ok(_)) => Err(self.context.gone(instance.facts()).into()),
        }
    }

    /// Some engines report an open as done when it is not. Returns the engine's name for the scene.
    async fn expect_open(
        &self,
        instance: &Instance,
        line: &mut Line,
        wanted: &str,
    ) -> Result<String> {
        match self.status(instance, line).await?.scene {
            Some(open) if is_same(wanted, Some(&open)) => Ok(open),
            open => Err(Code::CommandFailed
                .error(format!(
                    "{instance} shows {} after opening {wanted}",
                    open.unwrap_or("no scene".into())
                ))
                .hint("name the scene as the editor does; or someone is switching its tabs")),
        }
    }

    async fn await_idle(
        &self,
        instance: &Instance,
        line: &mut Line,
        command: &str,
        progress: Progress<'_>,
    ) -> Result<()> {
        let limit = self.context.settings.scan_idle_timeout(instance);
        let until = Moment::now() + limit;
        let mut told = false;
        while self.status(instance, line).await?.scanning {
            if until <= Moment::now() {
                let waited = text::duration(limit);
                return Err(Code::Timeout
                    .error(format!(
                        "{instance} is still scanning after {waited}; {command:?} did not run"
                    ))
                    .hint("try again, or raise GMCP_SCAN_IDLE_TIMEOUT"));
            }
            if !std::mem::replace(&mut told, true) {
                progress(&format!("waiting for the file scan of {instance} to end"));
            }
            tokio::time::sleep(SCAN_POLL.min(until.left())).await;
        }
        Ok(())
    }

    async fn status(&self, instance: &Instance, line: &mut Line) -> Result<Status> {
        if let Some(turn) = &mut line.turn {
            turn.extend(self.context.settings.connect_timeout()).await?;
        }
        let fence = line.turn.as_ref().and_then(Turn::fence);
        self.in_time(instance, line.wire.status(fence)).await
    }
}

fn is_same(wanted: &str, open: Option<&str>) -> bool {
    open.is_some_and(|open| is_within(open, wanted) && steps(open).len() == steps(wanted).len())
}

/// Whether `path` names `scene` or a folder above it. It may leave out the engine's `res://`.
fn is_within(scene: &str, path: &str) -> bool {
    let roots = scene.split_once("://").zip(path.split_once("://"));
    roots.is_none_or(|(one, other)| one.0 == other.0) && steps(scene).starts_with(&steps(path))
}

/// The folders and the file of a path, with `.` and `..` resolved as the engine does.
fn steps(path: &str) -> Vec<&str> {
    let mut steps = Vec::new();
    for step in path.split_once("://").map_or(path, |it| it.1).split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." if steps.pop().is_some() => {}
            _ => steps.push(step),
        }
    }
    steps
}
