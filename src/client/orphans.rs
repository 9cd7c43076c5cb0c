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

impl<'a> Questions<'a> {
    /// Whether one of `instances` says promptly that it is idle. `own` is the asker's fence if it
    /// is about to run a command; a waiter for a lease has none yet.
    pub async fn ask(
        &mut self,
        client: &'a Client,
        instances: Vec<Instance>,
        own: Option<Option<Fence>>,
        until: Option<Moment>,
    ) -> bool {
        let patience = if instances.is_empty() { Duration::ZERO } else { PROMPT };
        for instance in instances {
            let question = async move { client.ask_after_orphan(&instance, own, until).await };
            self.0.push(Box::pin(question));
        }
        tokio::time::timeout(patience, self.any_is_idle()).await == Ok(true)
    }

    /// Returns at the first instance that is idle, or when no question is open.
    pub async fn any_is_idle(&mut self) -> bool {
        (&mut self.0).any(ready).await
    }

    /// Keeps the questions running while `work` lasts.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        tokio::select! {
            done = &mut work => done,
            _ = (&mut self.0).count() => work.await,
        }
    }

    pub fn are_open(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Client {
    /// Clears the orphan of `instance`, if that is idle.
    async fn ask_after_orphan(
        &self,
        instance: &Instance,
        own: Option<Option<Fence>>,
        until: Option<Moment>,
    ) -> bool {
        let Some((mut turn, fence)) = Turn::adopt_orphan(&self.context, instance).await else {
            return false;
        };
        // Above the orphan's, so that its request can never run if it is still in a buffer.
        let fence = own.unwrap_or(fence.map(|fence| Fence(fence.0.saturating_add(1))));
        // An instance that is quick enough to be greeted must be quick enough to be freed.
        let at_most = self.patience(None).max(PROMPT);
        let patience =
            until.map_or(at_most, Moment::left).clamp(AT_LEAST, at_most).min(turn.left());
        let is_busy =
            async { self.dial_for_status(instance).await?.is_busy(fence.map(|it| it.0)).await };
        // Without an endpoint nothing was sent to it, whatever a damaged record has left to assume.
        let idle = !instance.has_endpoint()
            || matches!(tokio::time::timeout(patience, is_busy).await, Ok(Ok(false)));
        if idle {
            turn.answered();
        }
        idle
    }
}
