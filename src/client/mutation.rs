//! A mutation from its sending to its reply, which may come after its caller has gone.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::turn::Turn;
use crate::wire::{Answer, Failure, Instruction, Refusal, Wire};

/// How a mutation ended for its caller.
pub(super) enum Outcome {
    /// The instance has spoken, and the connection and the turn can be used further.
    Answered(Box<dyn Wire>, Box<Turn>, Result<Answer, Failure>),
    /// No usable reply came. The mutation keeps its place.
    Broken(crate::error::Error),
    /// No reply came in time; this is what came instead. The mutation keeps its place.
    Overdue(Option<String>),
}

/// Sends `request` once, under an armed `turn`. It runs as a task of its own, so that neither a
/// timeout nor a cancellation frees the instance early or leaves the reply for another caller.
pub(super) async fn send(
    wire: Box<dyn Wire>,
    turn: Turn,
    request: Instruction,
    timeout: Duration,
) -> Outcome {
    let (caller, outcome) = oneshot::channel();
    tokio::spawn(attend(wire, turn, request, Instant::now() + timeout, caller));
    outcome.await.unwrap_or(Outcome::Overdue(None))
}

async fn attend(
    mut wire: Box<dyn Wire>,
    mut turn: Turn,
    request: Instruction,
    overdue: Instant,
    mut caller: oneshot::Sender<Outcome>,
) {
    if caller.is_closed() {
        return turn.unsent();
    }
    let answer = match timeout_at(overdue, wire.send(&request)).await {
        Ok(Ok(())) => tokio::select! {
            answer = timeout_at(overdue, wire.receive()) => answer.ok(),
            () = caller.closed() => None,
        },
        Ok(Err(error)) => Some(Err(Failure::Refused(Refusal::Final, error))),
        Err(_) => return drop(caller.send(Outcome::Overdue(None))),
    };
    let outcome = match answer {
        Some(Err(Failure::Broken(error))) => {
            drop((wire, turn));
            Outcome::Broken(error)
        }
        Some(answer) => {
            let is_refused = matches!(answer, Err(Failure::Refused(..)));
            if is_refused {
                turn.unsent()
            } else {
                turn.answered()
            };
            Outcome::Answered(wire, Box::new(turn), answer)
        }
        None => {
            drop(caller.send(Outcome::Overdue(wire.stray())));
            return await_late_reply(wire, turn).await;
        }
    };
    drop(caller.send(outcome));
}

/// For a caller that has cancelled or timed out. A command that has not acted yet no longer should.
async fn await_late_reply(mut wire: Box<dyn Wire>, mut turn: Turn) {
    turn.implicit = None;
    let late =
        async { !wire.cancel().await && !matches!(wire.receive().await, Err(Failure::Broken(_))) };
    if tokio::time::timeout(turn.left(), late).await == Ok(true) {
        turn.answered();
    }
    // Before the turn ends, since the next client's connection may cut this one off.
    drop(wire);
}
