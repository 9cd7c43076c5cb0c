//! Asking an instance whether a mutation that nobody listens for is over.

use std::future::ready;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;

use super::Client;
use super::turn::Turn;
use crate::lease::Fence;
use crate::platform::Moment;
use crate::registry::Instance;

/// Even a client that will not wait gives the instance this long to answer.
const AT_LEAST: Duration = Duration::from_millis(250);
/// How long the asker does nothing but wait for the answer. Its place in a line outlasts this.
const PROMPT: Duration = Duration::from_secs(1);

/// Open questions. The asker goes on waiting meanwhile: it has a place in line to keep, and another
/// instance may come free first. Nobody else can ask until one ends, so they must be kept running.
#[derive(Default)]
pub(super) struct Questions<'a>(FuturesUnordered<BoxFuture<'a, bool>>);

#[derive(Clone, Copy)]
pub(super) enum Asker {
    /// One that is next, under the lease with this fence or under none.
    Command(Option<Fence>),
    /// One that waits for a lease.
    Waiter,
}

impl<'a> Questions<'a> {
    /// Whether one of `instances` says promptly that it is idle.
    pub async fn ask(
        &mut self,
        client: &'a Client,
        instances: Vec<Instance>,
        asker: Asker,
        until: Option<Moment>,
    ) -> bool {
        if instances.is_empty() {
            return false;
        }
        for instance in instances {
            let question = async move { clear_orphan(client, &instance, asker, until).await };
            self.0.push(Box::pin(question));
        }
        tokio::time::timeout(PROMPT, self.any_is_idle()).await == Ok(true)
    }

    /// Returns at the first instance that is idle, or when no question is open.
    pub async fn any_is_idle(&mut self) -> bool {
        (&mut self.0).any(ready).await
    }

    /// Keeps the questions running while `work` lasts.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        tokio::select! {
            biased;
            done = &mut work => done,
            _ = (&mut self.0).count() => work.await,
        }
    }

    pub fn are_open(&self) -> bool {
        !self.0.is_empty()
    }
}

/// Clears the orphan of `instance`, if that is idle.
async fn clear_orphan(
    client: &Client,
    instance: &Instance,
    asker: Asker,
    until: Option<Moment>,
) -> bool {
    let Some((mut turn, fence)) = Turn::adopt_orphan(&client.context, instance).await else {
        return false;
    };
    let fence = match asker {
        Asker::Command(own) => own.map(|fence| fence.0),
        // Above the orphan's, so that its request can never run if it is still in a buffer.
        Asker::Waiter => fence.map(|fence| fence.0.saturating_add(1)),
    };
    // An instance that is quick enough to be greeted must be quick enough to be freed.
    let contact = client.contact(instance);
    let at_most = contact.patience(None).max(PROMPT);
    let patience = until.map_or(at_most, Moment::left).clamp(AT_LEAST, at_most).min(turn.left());
    // Without an endpoint nothing was sent to it, whatever a damaged record has left to assume.
    let idle = !instance.has_endpoint()
        || matches!(tokio::time::timeout(patience, contact.is_busy(fence)).await, Ok(Ok(false)));
    if idle {
        turn.answered();
    }
    idle
}
