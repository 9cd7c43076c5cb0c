//! Sending one request, once its turn has come, and what each way of ending means.

use std::time::Duration;

use super::call::Connection;
use super::contact::with_stray;
use super::errand::Setback;
use super::mutation::{self, Outcome};
use super::turn::Turn;
use super::{Errand, Invocation, Limit, Place};
use crate::env::from_millis;
use crate::error::{Code, Error, Result};
use crate::text;
use crate::wire::{Answer, Effect, Failure, Instruction, LeaseKind, Refusal};

/// What the watchdog allows a mutation for which nobody has named a time.
const UNDECLARED_TIMEOUT: Duration = Duration::from_secs(300);
const FROZEN_AFTER: Duration = Duration::from_secs(5);

impl Errand<'_> {
    /// Sends one request. The connection comes back unless it is spent.
    pub(super) async fn send(
        &self,
        mut connection: Connection,
        mut request: Instruction,
        effect: Effect,
        call: &Invocation,
        place: Option<&Place>,
    ) -> Result<(Option<Connection>, Result<Answer, Setback>)> {
        let (settings, instance) = (self.client.context.settings(), &self.target.instance);
        let (timeout, patience) = (call.timeout(effect, &settings), connection.patience);
        request.fence = connection.turn.as_ref().and_then(Turn::fence).map(|fence| fence.0);
        request.timeout = call.timeout.or(settings.command_timeout);
        request.author.clone_from(&self.client.author);
        request.lease = connection.turn.as_ref().and_then(Turn::lease_kind);
        request.lease =
            request.lease.or((call.limit == Some(Limit::Watching)).then_some(LeaseKind::Watch));
        request.is_traced = call.sent.is_some();
        let has_quit = || async { call.expect_exit && self.contact.ends_within(timeout).await };
        let (connection, answer) = match connection.turn.take() {
            Some(mut turn) if effect.access.is_mutation() => {
                let named = effect.timeout_ms.map(from_millis).max(request.timeout);
                let allowed = named.unwrap_or(UNDECLARED_TIMEOUT).max(timeout);
                turn.arm(timeout, allowed + settings.watchdog_grace(instance)).await?;
                request.force = turn.force;
                place.into_iter().for_each(Place::mark_sent);
                let name = request.command.clone();
                let outcome = tokio::select! {
                    outcome = mutation::send(connection.wire, turn, request, timeout) => outcome,
                    frozen = self.freezes(call) => return Err(unknown(&name, &frozen)),
                };
                match outcome {
                    Outcome::Answered(wire, turn, answer) => {
                        (Connection { wire, turn: Some(*turn), patience }, answer)
                    }
                    Outcome::Broken(_) if has_quit().await => {
                        return Ok((None, Ok(Answer::default())));
                    }
                    Outcome::Broken(error) => {
                        return Err(unknown(&name, &self.contact.explain(error).await.message));
                    }
                    Outcome::Overdue(stray) => {
                        let cause =
                            format!("{instance} did not answer within {}", text::duration(timeout));
                        return Err(with_stray(unknown(&name, &cause), stray));
                    }
                }
            }
            mut turn => {
                if let Some(turn) = &mut turn {
                    turn.extend(timeout).await?;
                }
                place.into_iter().for_each(Place::mark_sent);
                tokio::select! {
                    read = self.read(Connection { turn, ..connection }, &request, timeout) => read?,
                    frozen = self.freezes(call) => return Err(Code::Timeout.error(frozen)),
                }
            }
        };
        Ok(match answer {
            Ok(reply) => (Some(connection), Ok(reply)),
            Err(Failure::Failed(error)) => (Some(connection), Err(error.into())),
            Err(Failure::Refused(Refusal::NotNow, error)) => {
                (Some(connection), Err(Setback::NotNow(error)))
            }
            Err(Failure::Refused(Refusal::NotThere, error)) => {
                drop(connection);
                (None, Err(Setback::early(self.contact.explain(error).await)))
            }
            Err(Failure::Broken(_)) if has_quit().await => (None, Ok(Answer::default())),
            Err(Failure::Refused(_, error) | Failure::Broken(error)) => {
                drop(connection);
                (None, Err(self.contact.explain(error).await.into()))
            }
        })
    }

    /// The time after which the addon gives up on `call` by itself, if the game is still running.
    pub(super) fn own_limit(&self, call: &Invocation) -> Option<Duration> {
        self.target.instance.entry.is_addons_game().then_some(())?;
        call.args.get("timeout_ms").as_f64().map(|millis| from_millis(millis as u64))
    }

    /// Returns, with the cause, if the game runs no frame once the command's own time is up. The
    /// command's timeout is far longer, since a slow game's time passes slowly.
    async fn freezes(&self, call: &Invocation) -> String {
        let (instance, settings) = (&self.target.instance, self.client.context.settings());
        // Drawing in software can take as long for one frame.
        let Some(limit) = self.own_limit(call).filter(|_| instance.entry.display.is_none()) else {
            return std::future::pending().await;
        };
        let patience = FROZEN_AFTER.max(settings.command_timeout.unwrap_or_default());
        tokio::time::sleep(limit).await;
        while !self.contact.probe(patience).await.is_err_and(|it| it.code == Code::Timeout) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        format!("{instance} has frozen: it ran no frame for {}", text::duration(patience))
    }

    async fn read(
        &self,
        mut connection: Connection,
        request: &Instruction,
        timeout: Duration,
    ) -> Result<(Connection, Result<Answer, Failure>)> {
        let Ok(answer) = tokio::time::timeout(timeout, connection.wire.ask(request)).await else {
            let silence = self.contact.silent(timeout, "the timeout");
            return Err(with_stray(silence, connection.wire.stray()));
        };
        connection.turn.iter_mut().for_each(Turn::answered);
        Ok((connection, answer))
    }
}

fn unknown(command: &str, cause: &str) -> Error {
    Code::OutcomeUnknown
        .error(format!("{command:?} was sent once and may have run: {cause}"))
        .hint("look at the game's state before sending it again")
}
