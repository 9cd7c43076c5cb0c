//! Before a command in an editor: waiting out the file scan, and bringing back the client's scene.

use super::call::Connection;
use super::errand::Setback;
use super::turn::Turn;
use super::{Errand, Invocation, Poll};
use crate::error::{Code, Result};
use crate::sync::lock;
use crate::text;
use crate::wire::{Catalog, Effect, Instruction, Status};

impl Errand<'_> {
    /// Makes the instance ready for `request`, and names in it the scene that must be open.
    pub(super) async fn prepare_editor(
        &mut self,
        mut connection: Connection,
        catalog: &Catalog,
        call: &Invocation,
        request: &mut Instruction,
    ) -> Result<Connection, Setback> {
        let (instance, effect) = (&self.target.instance, catalog.effect(request));
        if call.scene.is_some() && catalog.scene_opener.is_none() {
            let message = format!("a scene was named, but {instance} cannot open scenes");
            Err(Code::InvalidParams.error(message).hint("choose an editor, or name none"))?;
        }
        if effect.needs_scene {
            let open = self.status(&mut connection).await?.scene;
            let mut is_meant = true;
            request.scene = match call.scene.clone().or_else(|| self.scene(&connection)) {
                Some(wanted) if !is_same(&wanted, open.as_deref()) => {
                    connection = self.reopen(connection, catalog, &wanted, call).await?;
                    Some(self.expect_open(&mut connection, &wanted).await?)
                }
                None if let Some(open) = &open => {
                    is_meant = self.check_is_meant(open, effect).await?;
                    Some(open.clone())
                }
                _ => open,
            };
            if is_meant && connection.turn.as_ref().and_then(Turn::fence).is_some() {
                self.note_scene(request.scene.clone()).await?;
            }
            self.set_scene(&mut connection.turn, request.scene.clone());
        }
        if catalog.scene_moved(&request.command, &request.args).is_some() {
            self.note_switch().await?;
        }
        if effect.needs_idle {
            self.await_idle(&mut connection, &request.command).await?;
        }
        Ok(connection)
    }

    /// The client has opened `path`, saved its scene as that, or closed it. If that moved its
    /// scene, the one now open is its scene. The command has run, so nothing here may fail it.
    pub(super) async fn follow_scene(
        &self,
        kept: &mut Option<Connection>,
        effect: Effect,
        path: &str,
    ) {
        let Some(connection) = kept else { return };
        let closes = !effect.opens_scene && !effect.needs_scene;
        // Closing another scene can switch tabs too, and the client must not follow that.
        if closes && !self.scene(connection).is_some_and(|own| is_within(&own, path)) {
            return;
        }
        // This stands if the editor does not answer, or the caller gives up meanwhile.
        self.set_scene(&mut connection.turn, (!closes).then(|| path.into()));
        match self.status(connection).await {
            // Some engines report success for a scene that does not load. The client's next
            // command must fail then, and not run in the scene that stayed open.
            Ok(Status { scene, .. })
                if effect.opens_scene
                    && path.starts_with("res://")
                    && !is_same(path, scene.as_deref()) => {}
            Ok(status) => self.set_scene(&mut connection.turn, status.scene),
            Err(_) => *kept = None,
        }
        // Otherwise the shell's next edit is refused, as the scene is not the one that was noted.
        let scene = lock(&self.contact.state).scene.clone();
        let _ = self.note_scene(scene).await;
    }

    fn scene(&self, connection: &Connection) -> Option<String> {
        let remembered = lock(&self.contact.state).scene.clone();
        remembered.or_else(|| connection.turn.as_ref()?.scene.clone())
    }

    fn set_scene(&self, turn: &mut Option<Turn>, scene: Option<String>) {
        turn.iter_mut().for_each(|turn| turn.scene.clone_from(&scene));
        lock(&self.contact.state).scene = scene;
    }

    async fn reopen(
        &mut self,
        mut connection: Connection,
        catalog: &Catalog,
        scene: &str,
        call: &Invocation,
    ) -> Result<Connection, Setback> {
        if call.read_only {
            return Err(super::read_only(&format!("{scene} would have to be opened")).into());
        }
        if connection.turn.as_ref().and_then(Turn::fence).is_none() {
            self.needs_lease = true;
            return Err(Setback::Again);
        }
        let Some(request) = catalog.open_scene(scene) else { return Ok(connection) };
        self.note_switch().await?;
        self.await_idle(&mut connection, &request.command).await?;
        let (effect, call) = (
            catalog.effect(&request),
            Invocation { expect_exit: false, sent: None, ..call.clone() },
        );
        let (connection, answer) = self.send(connection, request, effect, &call, None).await?;
        match (connection, answer) {
            (Some(connection), Ok(_)) => Ok(connection),
            (_, Err(Setback::Final(mut error))) => {
                error.message =
                    format!("cannot open {scene} for {:?}: {}", call.command, error.message);
                Err(error.into())
            }
            (_, Err(not_now)) => Err(not_now),
            (None, Ok(_)) => Err(self.client.context.gone(self.target.instance.identity()).await)?,
        }
    }

    /// Some engines report an open as done when it is not. Returns the engine's name for the scene.
    async fn expect_open(&self, connection: &mut Connection, wanted: &str) -> Result<String> {
        let instance = &self.target.instance;
        let open = match self.status(connection).await?.scene {
            Some(open) if is_same(wanted, Some(&open)) => return Ok(open),
            other => other.unwrap_or("no scene".into()),
        };
        let error =
            Code::CommandFailed.error(format!("{instance} shows {open} after opening {wanted}"));
        Err(error.hint("name the scene as the editor does; or someone is switching its tabs"))
    }

    async fn await_idle(&self, connection: &mut Connection, command: &str) -> Result<()> {
        let instance = &self.target.instance;
        let limit = self.client.context.settings().scan_idle_timeout(instance);
        let mut poll = Poll::new(limit, self.progress);
        while self.status(connection).await?.scanning {
            if !poll.again(format!("the file scan of {instance} to end")).await {
                let waited = text::duration(limit);
                let cause = format!("{instance} is still scanning after {waited}");
                let error = Code::Timeout.error(format!("{cause}; {command:?} did not run"));
                return Err(error.hint("try again, or raise GMCP_SCAN_IDLE_TIMEOUT"));
            }
        }
        Ok(())
    }

    async fn status(&self, connection: &mut Connection) -> Result<Status> {
        if let Some(turn) = &mut connection.turn {
            turn.extend(connection.patience).await?;
        }
        let fence = connection.turn.as_ref().and_then(Turn::fence).map(|fence| fence.0);
        self.contact.in_time(connection.patience, connection.wire.status(fence)).await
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
