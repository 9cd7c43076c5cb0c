//! One attempt at a command, from its access class to its reply.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::errand::Setback;
use super::invocation::Sent;
use super::turn::{Turn, Want};
use super::{Errand, Invocation, Limit, Place, Progress, Role};
use crate::error::{Code, Result};
use crate::sync::lock;
use crate::wire::{Access, Answer, Catalog, Connections, Effect, Instruction, Wire};
use crate::{arbiter, engines};

/// Beyond a command's own limit.
const ENDS_WITHIN: Duration = Duration::from_secs(5);

/// A wire and the right to use it. The wire is declared first so that it closes first.
pub(super) struct Connection {
    pub wire: Box<dyn Wire>,
    pub turn: Option<Turn>,
    /// How long a step that changes nothing may take.
    pub patience: Duration,
}

impl<'a> Errand<'a> {
    /// Runs one command. Dropping the future before it is sent means that it never runs.
    pub async fn call(self, call: &'a Invocation, place: &'a Place) -> Result<Answer> {
        let instance = Some(self.target.instance.id().clone());
        place.concerns(vec![self.target.instance.process]);
        let answer = self.persist(|errand| errand.try_call(call, place).boxed()).await?;
        Ok(Answer { instance, ..answer })
    }

    /// What the instance offers. A game that serves one client is asked once, under the lease.
    pub async fn catalog(self) -> Result<Arc<Catalog>> {
        let (leases, instance) = (&self.client.leases, &self.target.instance);
        let had_lease = leases.implicit(instance).is_some();
        let catalog = self.persist(|errand| errand.try_catalog().boxed()).await;
        if !had_lease && engines::manner(instance).serves_one {
            leases.on(instance, |implicit| implicit.held.take());
        }
        catalog
    }

    async fn try_catalog(&mut self) -> Result<Arc<Catalog>, Setback> {
        let (instance, patience) = (&self.target.instance, self.contact.patience(None));
        let greeted = match self.contact.known_catalog().await {
            _ if !instance.has_endpoint() => return Ok(Arc::default()),
            // It may have been loading. Asking again is not worth waiting for its holder.
            Some(known) if known.connections == Connections::One && known.commands.is_empty() => {
                let mut aside = Errand::at_once(self.client, self.target);
                return Ok(aside.greet_alone(patience, &|_| ()).await.unwrap_or(known));
            }
            Some(known) if known.connections == Connections::One => return Ok(known),
            None if engines::manner(instance).serves_one => {
                self.greet_alone(patience, self.progress).await
            }
            _ => self.contact.greet(patience).await.map_err(Setback::early),
        };
        greeted.map_err(|setback| match setback {
            Setback::NoConnection(error) if !engines::manner(instance).reloads => error.into(),
            other => other,
        })
    }

    async fn greet_alone(
        &mut self,
        patience: Duration,
        queued: Progress<'_>,
    ) -> Result<Arc<Catalog>, Setback> {
        // An editor that reloads may be importing, and then lists its commands only after that.
        let instance = &self.target.instance;
        let scan = self.client.context.settings().scan_idle_timeout(instance);
        let patience =
            if engines::manner(instance).reloads { patience.max(scan) } else { patience };
        let _turn = self.take_turn(Want::alone("list_commands", patience), queued).await?;
        match self.contact.known_catalog().await.filter(|known| !known.commands.is_empty()) {
            Some(learned_meanwhile) => Ok(learned_meanwhile),
            None => self.contact.greet(patience).await.map_err(Setback::early),
        }
    }

    async fn try_call(&mut self, call: &Invocation, place: &Place) -> Result<Answer, Setback> {
        let (settings, instance) = (self.client.context.settings(), &self.target.instance);
        let mut request =
            Instruction { args: call.args.clone(), ..Instruction::new(&call.command) };
        // The class comes from the cache, so that waiting needs no connection.
        let known = self.catalog_for(call, place).await?;
        let effect = known.effect(&request);
        call.check_allowed(&known, effect)?;
        let timeout = call.timeout(effect, &settings);
        let patience = self.contact.patience(Some(timeout));
        let turn = self.turn_for(call, place, &known, effect, patience).await?;
        let (wire, catalog) =
            self.contact.connect(known, patience).await.map_err(Setback::early)?;
        let mut connection = Connection { wire, turn, patience };
        if catalog.effect(&request) != effect {
            return Err(Setback::Again);
        }
        if let Some(meant) = catalog.find(&call.command) {
            request.command.clone_from(&meant.name);
        }
        self.contact.in_time(patience, connection.wire.get_ready(&request)).await?;
        // A scan may end in a reload, which closes the connection.
        let prepared = self.prepare_editor(connection, &catalog, call, &mut request).await;
        let connection = prepared.map_err(|setback| match setback {
            Setback::Final(error) => Setback::early(error),
            other => other,
        })?;
        if effect.ends_playtest && call.args.get("force") != true {
            let (context, what) = (&self.client.context, format!("{:?}", call.command));
            context.spare_playtests(self.target, &self.client.name, &what).await?;
        }
        let is_mutation = effect.access.is_mutation();
        call.note_sent(Some(Sent { is_mutation, ..Sent::default() }));
        let (mut connection, answer) =
            self.send(connection, request, effect, call, Some(place)).await?;
        let logged = connection.as_mut().map(|it| it.wire.take_logged()).unwrap_or_default();
        let trace = connection.as_mut().map(|it| it.wire.take_trace()).unwrap_or_default();
        let has_run = matches!(answer, Ok(_) | Err(Setback::Final(_)));
        call.note_sent(has_run.then(|| Sent { is_mutation, logged: logged.clone(), trace }));
        if let (Some(path), Ok(_)) = (catalog.scene_moved(&call.command, &call.args), &answer) {
            self.follow_scene(&mut connection, effect, &path).await;
        }
        if let Some(Connection { wire, turn, .. }) = connection {
            lock(&self.contact.state).logged = logged;
            self.contact.keep_idle(wire, &catalog);
            if turn.is_none() {
                self.touch_implicit().await;
            }
        }
        if effect.access != Access::Read {
            // Whoever hears the answer may send the next command at once, from another process.
            arbiter::flush().await;
        }
        let to_end = self.own_limit(call).map_or(timeout, |it| timeout.min(it + ENDS_WITHIN));
        if call.expect_exit && answer.is_ok() && !self.contact.ends_within(to_end).await {
            let message = format!("{instance} answered {:?}, but is still running", call.command);
            let hint = "`gmcp stop` ends what gmcp started";
            return Err(Code::CommandFailed.error(message).hint(hint).into());
        }
        answer
    }

    async fn catalog_for(
        &mut self,
        call: &Invocation,
        place: &Place,
    ) -> Result<Arc<Catalog>, Setback> {
        let (context, instance) = (&self.client.context, &self.target.instance);
        let timeout = call.timeout(Effect::default(), &context.settings());
        let (patience, progress) = (self.contact.patience(Some(timeout)), self.progress);
        let Some(known) = self.contact.known_catalog().await else {
            if !engines::manner(instance).serves_one {
                return self.contact.greet(patience).await.map_err(Setback::early);
            }
            // Asking what it offers would cut off its holder.
            if let Some(limit @ Limit::Watching) = call.limit {
                return Err(limit.refuse(&format!("{:?}", call.command)).into());
            }
            place.after_commands(self.until, progress).await?;
            return self.greet_alone(patience, &|news| place.mark_queued(news, progress)).await;
        };
        let may_have_moved = match known.find(&call.command) {
            Some(spec) => spec.via.is_some(),
            None if known.connections == Connections::One => false,
            // It may have registered the command since; but a busy one may not answer.
            None if context.arbiter.activity(instance.process).await?.mutation().is_some() => true,
            None => return self.contact.greet(patience).await.map_err(Setback::early),
        };
        if may_have_moved {
            self.contact.follow_endpoints().await?;
        }
        Ok(known)
    }

    /// Waits for this client's earlier commands, and then takes a turn if the command needs one.
    async fn turn_for(
        &mut self,
        call: &Invocation,
        place: &Place,
        catalog: &Catalog,
        effect: Effect,
        patience: Duration,
    ) -> Result<Option<Turn>, Setback> {
        let (is_read, progress) = (catalog.is_free(effect), self.progress);
        // A presented lease is checked and renewed even by a command that would not need it.
        let role = match self.target.lease {
            None if is_read => Role::FreeRead,
            Some(_) if is_read => Role::Read,
            _ => Role::Write,
        };
        place.set_role(role);
        place.after_commands(self.until, progress).await?;
        if let Some(earlier) = place.queued_ahead().filter(|_| role == Role::FreeRead) {
            self.pass_or_wait_for(&earlier, place).await?;
        }
        if place.joins_a_command() {
            // One answer shows that the game has begun a look at its connections since that command
            // was sent, and the next that it has finished the look.
            for _ in 0..2 {
                self.contact.probe(patience).await.map_err(Setback::early)?;
            }
        }
        if role == Role::FreeRead {
            return Ok(None);
        }
        // A `scene_read` needs the lease only to open another scene.
        let reads_open_scene = effect.access == Access::SceneRead && effect.needs_scene;
        let want = Want {
            alone: !is_read,
            lease_optional: (effect.access == Access::FileWrite || reads_open_scene)
                && catalog.connections != Connections::One,
            ..Want::alone(&call.command, patience)
        };
        let turn = self.take_turn(want, &|news| place.mark_queued(news, progress)).await;
        match &turn {
            Ok(_) => place.mark_ready(),
            Err(Setback::Behind(other)) if other.holder != self.client.name => {
                let news = format!("waiting for {:?} of {}", other.name, other.holder);
                place.mark_queued(&news, &|_| ());
            }
            Err(_) => {}
        }
        turn.map(Some)
    }

    /// A read passes an `earlier` command only while that waits for another client, and says so.
    async fn pass_or_wait_for(&mut self, earlier: &str, place: &Place) -> Result<()> {
        let client = self.client;
        match client.context.arbiter.condition(&self.target.instance).await?.holder {
            Some(holder) if holder != client.name => {
                let news =
                    format!("this was read before your {earlier:?}, which waits for {holder}");
                client.notify(news);
                Ok(())
            }
            _ => {
                place.set_role(Role::Read);
                place.after_commands(self.until, self.progress).await
            }
        }
    }
}
