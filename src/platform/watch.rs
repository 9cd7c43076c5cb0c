//! Noticing a change in a folder sooner than the next poll would.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

/// Works without a watcher too: [`Watch::changed`] always returns by its poll time.
pub struct Watch {
    changed: Arc<Notify>,
    watcher: notify::Result<RecommendedWatcher>,
}

impl Watch {
    pub fn new(folder: &Path) -> Self {
        let changed = Arc::new(Notify::new());
        let tell = Arc::clone(&changed);
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            // Our own reading of the folder is an event too.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                tell.notify_one();
            }
        });
        let watcher = watcher.and_then(|mut watcher| {
            super::files::create_dirs(folder)?;
            watcher.watch(folder, RecursiveMode::NonRecursive)?;
            Ok(watcher)
        });
        let watch = Self { changed, watcher };
        if let Some(cause) = watch.failure() {
            tracing::info!("polling {}, which cannot be watched: {cause}", folder.display());
        }
        watch
    }

    /// Why there is no watcher, if there is none.
    pub fn failure(&self) -> Option<String> {
        self.watcher.as_ref().err().map(ToString::to_string)
    }

    /// Returns after a change, or after `poll`.
    pub async fn changed(&self, poll: Duration) {
        let _ = tokio::time::timeout(poll, self.changed.notified()).await;
    }
}
