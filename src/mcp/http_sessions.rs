//! A bound on HTTP sessions. Many clients never end theirs, and each keeps a connection to a game.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager};

use crate::platform;
use crate::sync::lock;

/// How many idle sessions of each kind are kept, where descriptors are plentiful.
const MOST_IDLE: u64 = 256;

pub struct Sessions {
    manager: Arc<LocalSessionManager>,
    known: Mutex<HashMap<SessionId, Arc<SessionUse>>>,
}

/// Each open request and stream of a session has a clone, so one with no clone is idle.
struct SessionUse {
    last: Mutex<Instant>,
    has_leased: AtomicBool,
}

/// A session is in use until this is dropped.
#[derive(Clone)]
pub struct Visit(Arc<SessionUse>);

impl Visit {
    pub fn note_lease(&self) {
        self.0.has_leased.store(true, Ordering::Relaxed);
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        *lock(&self.0.last) = Instant::now();
    }
}

impl Sessions {
    pub fn new(manager: Arc<LocalSessionManager>) -> Self {
        Self { manager, known: Mutex::default() }
    }

    /// `None` if there is no such session.
    pub async fn visit(&self, id: &str) -> Option<Visit> {
        let id = self.manager.sessions.read().await.get_key_value(id)?.0.clone();
        let new = || SessionUse { last: Instant::now().into(), has_leased: false.into() };
        Some(Visit(lock(&self.known).entry(id).or_insert_with(|| new().into()).clone()))
    }

    /// Ends the sessions that have been idle longest, as far as there are too many.
    pub async fn make_room(&self) {
        for id in self.surplus().await {
            tracing::info!("ending an idle session, as there are too many");
            let _ = self.manager.close_session(&id).await;
        }
    }

    async fn surplus(&self) -> Vec<SessionId> {
        let live = self.manager.sessions.read().await;
        let mut known = lock(&self.known);
        known.retain(|id, _| live.contains_key(id));
        let most = platform::open_file_limit().map_or(MOST_IDLE, |files| MOST_IDLE.min(files / 8));
        let mut surplus = Vec::new();
        // Counted apart, so that passing callers never cost a thinking agent its lease.
        for has_leased in [false, true] {
            let mut idle = Vec::from_iter(known.iter().filter(|(_, it)| {
                Arc::strong_count(it) == 1 && it.has_leased.load(Ordering::Relaxed) == has_leased
            }));
            idle.sort_by_key(|(_, it)| *lock(&it.last));
            idle.truncate(idle.len().saturating_sub(most as usize));
            surplus.extend(idle.into_iter().map(|(id, _)| id.clone()));
        }
        surplus
    }
}
