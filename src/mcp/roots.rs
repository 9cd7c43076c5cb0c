//! The folder that an MCP client has open, which may not be where it started the server.

// MCP has deprecated roots, and the clients that start a server in the home folder still use them.
#![allow(deprecated)]

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, InputRequest, InputRequiredResult, InputResponses};
use rmcp::model::{ListRootsResult, ProtocolVersion};
use rmcp::service::RequestContext;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

use crate::registry::{Scope, canonical};
use crate::settings::{Root, scope_around, scope_of};

type Context = RequestContext<RoleServer>;

const ANSWER_WITHIN: Duration = Duration::from_secs(5);
/// What marks the question, and the call that comes back with its answer.
const KEY: &str = "roots";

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

    /// From 2026-07-28 a client is asked by sending its call back. It no longer says when its
    /// roots have changed, so each call is sent back once.
    pub fn question(
        call: &CallToolRequestParams,
        request: &Context,
    ) -> Option<InputRequiredResult> {
        let is_answered = call.request_state.is_some() || call.input_responses.is_some();
        let asked = [(KEY.into(), InputRequest::ListRoots(Default::default()))].into();
        (has_roots(request) && answers_in_calls(request) && !is_answered)
            .then(|| InputRequiredResult::new(Some(asked), Some(KEY.into())))
    }

    /// By the `answers` in a call, or else by asking the client if its roots may have changed.
    pub async fn get(
        &self,
        request: &Context,
        answers: Option<&InputResponses>,
        working_dir: &Path,
    ) -> Result<Root, String> {
        let mut chosen = self.chosen.lock().await;
        let answer = match answers {
            _ if !has_roots(request) => return Ok(chosen.clone()),
            Some(answers) if answers_in_calls(request) => {
                let answer = answers.get(KEY).ok_or("its call came back without them")?;
                ListRootsResult::deserialize(answer).map_err(|cause| cause.to_string())?
            }
            _ if answers_in_calls(request) || self.is_known.swap(true, Ordering::Relaxed) => {
                return Ok(chosen.clone());
            }
            _ => {
                let answer = tokio::time::timeout(ANSWER_WITHIN, request.peer.list_roots()).await;
                answer.map_err(|_| "it did not answer")?.map_err(|cause| cause.to_string())?
            }
        };
        let urls = answer.roots.iter().filter_map(|root| Url::parse(&root.uri).ok());
        let files = urls.filter(|url| url.scheme() == "file");
        let folders = files.filter_map(|url| url.to_file_path().ok());
        *chosen = choose(folders.map(|it| canonical(&it)).collect(), &canonical(working_dir));
        Ok(chosen.clone())
    }
}

fn has_roots(request: &Context) -> bool {
    request.client_capabilities().is_some_and(|it| it.roots.is_some())
}

fn answers_in_calls(request: &Context) -> bool {
    let is_new = |it: ProtocolVersion| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str();
    request.protocol_version().is_some_and(is_new)
}

/// Of several, the one that the server was started in, else the first that is a project.
fn choose(mut folders: Vec<PathBuf>, working_dir: &Path) -> Root {
    folders.retain(|folder| folder.is_dir());
    folders.sort_by_key(|folder| !working_dir.starts_with(folder));
    let as_project = |folder: &PathBuf| match scope_of(folder) {
        Scope::Worktree(games) => Some(Root::Games(games)),
        _ => scope_around(folder, |_| false, |_| false).map(|_| Root::Folder(folder.clone())),
    };
    let is_in_none = || scope_around(working_dir, |_| false, |_| false).is_none();
    let any = || folders.first().filter(|_| is_in_none()).cloned().map(Root::Folder);
    folders.iter().find_map(as_project).or_else(any).unwrap_or_default()
}
