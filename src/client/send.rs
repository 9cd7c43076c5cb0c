//! Sending one request, once its turn has come, and what each way of ending means.

use std::time::Duration;

use super::call::Connection;
use super::contact::with_stray;
use super::errand::Setback;
use super::mutation::{self, Outcome};
use super::turn::Turn;
use super::{Errand, Invocation};
use crate::env::from_millis;
use crate::error::{Code, Error, Result};
use crate::text;
use crate::wire::{Answer, Effect, Failure, Instruction, Refusal};

/// What the watchdog allows a mutation for which nobody has named a time.
const UNDECLARED_TIMEOUT: Duration = Duration::from_secs(300);

impl Errand<'_> {
    /// Sends one request. The connection comes back unless it is spent.
    pub(super) async fn send(
        &self,
        mut connection: Connection,
        mut request: Instruction,
        effect: Effect,
        call: &Invocation,
    ) -> Result<(Option<Connection>, Result<Answer, Setback>)> {
        let (settings, instance) = (self.client.context.settings(), &self.target.instance);
        let (timeout, patience) = (call.timeout(effect, &settings), connection.patience);
        request.fence = connection.turn.as_ref().and_then(Turn::fence).map(|fence| fence.0);
        request.timeout = call.timeout.or(settings.command_timeout);
        request.author.clone_from(&self.client.author);
        request.lease = connection.turn.as_ref().and_then(Turn::lease_kind);
        let has_quit = || async { call.expect_exit && self.contact.ends_within(timeout).await };
        let (connection, answer) = match connection.turn.take() {
            Some(mut turn) if effect.access.is_mutation() => {
                let named = effect.timeout_ms.map(from_millis).max(request.timeout);
                let allowed = named.unwrap_or(UNDECLARED_TIMEOUT).max(timeout);
                turn.arm(timeout, allowed + settings.watchdog_grace(instance)).await?;
                request.force = turn.force;
                let name = request.command.clone();
                match mutation::send(connection.wire, turn, request, timeout).await {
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
            turn => self.read(Connection { turn, ..connection }, &request, timeout).await?,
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

    async fn read(
        &self,
        mut connection: Connection,
        request: &Instruction,
        timeout: Duration,
    ) -> Result<(Connection, Result<Answer, Failure>)> {
        if let Some(turn) = &mut connection.turn {
            turn.extend(timeout).await?;
        }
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
