//! The folder that an MCP client has open, which may not be where it started the server.

// MCP has deprecated roots, and the clients that start a server in the home folder still use them.
#![allow(deprecated)]

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::service::RequestContext;
use tokio::sync::Mutex;
use url::Url;

use crate::registry::{Scope, canonical};
use crate::settings::{Root, scope_around, scope_of};

const ANSWER_WITHIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Roots {
    /// Its lock is fair, so calls that wait for the answer keep their order.
    chosen: Mutex<Root>,
    is_known: AtomicBool,
}

impl Roots {
    pub fn forget(&self) {
        self.is_known.store(false, Ordering::Relaxed);
    }

    /// Asks the client, unless it has answered since its roots last changed.
    pub async fn get(&self, request: &RequestContext<RoleServer>, working_dir: &Path) -> Root {
        let mut chosen = self.chosen.lock().await;
        let has_roots = || request.client_capabilities().is_some_and(|it| it.roots.is_some());
        if self.is_known.load(Ordering::Relaxed) || !has_roots() {
            return chosen.clone();
        }
        match tokio::time::timeout(ANSWER_WITHIN, request.peer.list_roots()).await {
            Ok(Ok(answer)) => {
                let urls = answer.roots.iter().filter_map(|root| Url::parse(&root.uri).ok());
                let files = urls.filter(|url| url.scheme() == "file");
                let folders = files.filter_map(|url| url.to_file_path().ok());
                *chosen =
                    choose(folders.map(|it| canonical(&it)).collect(), &canonical(working_dir));
            }
            failure => tracing::info!("the client did not give its roots: {failure:?}"),
        }
        self.is_known.store(true, Ordering::Relaxed);
        chosen.clone()
    }
}

/// Of several, the one that the server was started in, else the first that is a project.
fn choose(mut folders: Vec<PathBuf>, working_dir: &Path) -> Root {
    folders.retain(|folder| folder.is_dir());
    folders.sort_by_key(|folder| !working_dir.starts_with(folder));
    let as_project = |folder: &PathBuf| match scope_of(folder) {
        Scope::Worktree(games) => Some(Root::Games(games)),
        _ => scope_around(folder, |_| false).map(|_| Root::Folder(folder.clone())),
    };
    let is_in_none = || scope_around(working_dir, |_| false).is_none();
    let any = || folders.first().filter(|_| is_in_none()).cloned().map(Root::Folder);
    folders.iter().find_map(as_project).or_else(any).unwrap_or_default()
}
