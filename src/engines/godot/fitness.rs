//! Telling at once that a project cannot do what a plan asks, in place of waiting for it.

use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::{ProjectSettings, addon, launch, tool};
use crate::error::Result;
use crate::plan::{Clock, Plan};
use crate::platform::files;
use crate::registry::Kind;

/// Scripts, and the files that can have one built in.
const TEXT: [&str; 3] = ["gd", "tscn", "tres"];
/// Code that may listen in a way that no search would show.
const OPAQUE: [&str; 5] = ["cs", "gdextension", "gdc", "scn", "pck"];

/// Fails if the project's addon is too old for the plan, or if nothing in it would listen.
pub async fn check(plan: &Plan) -> Result<()> {
    if let Some(export) = launch::export(plan) {
        let plan = plan.clone();
        return tool::blocking(move || export.check(&plan)).await;
    }
    let Some((_, project)) = launch::engine_and_project(plan) else { return Ok(()) };
    let is_editor = launch::kind(plan) == Some(Kind::Editor);
    if !is_editor && (plan.clock == Clock::Stepped || plan.seed.is_some()) {
        return addon::require_clock(&project);
    }
    let no_addon = match addon::require(&project) {
        Err(no_addon) if plan.protocol.is_none() => no_addon,
        _ => return Ok(()),
    };
    if is_editor {
        return Err(no_addon);
    }
    // A script that the command names can be anywhere.
    let runs_script = plan.command.iter().any(|word| word == "--script" || word == "-s");
    if runs_script || !ProjectSettings::read(&project)?.has_main_scene() {
        return Ok(());
    }
    let may_listen = tokio::task::spawn_blocking(move || may_listen(&project)).await;
    if may_listen.unwrap_or(true) { Ok(()) } else { Err(no_addon) }
}

fn may_listen(project: &Path) -> bool {
    let is_shown =
        |it: &DirEntry| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".");
    let mut entries = WalkDir::new(project).follow_links(true).into_iter().filter_entry(is_shown);
    // What cannot be read may hold anything, unlike a link to nothing.
    let is_hidden = |cause: &std::io::Error| cause.kind() != std::io::ErrorKind::NotFound;
    entries.any(|it| it.map_or_else(|it| it.io_error().is_some_and(is_hidden), file_may_listen))
}

fn file_may_listen(entry: DirEntry) -> bool {
    match entry.path().extension().and_then(|it| it.to_str()) {
        Some(kind) if TEXT.contains(&kind) => match files::read(entry.path(), 16 << 20) {
            Ok(Some(bytes)) => String::from_utf8_lossy(&bytes).contains("TCPServer"),
            _ => true,
        },
        kind => kind.is_some_and(|kind| OPAQUE.contains(&kind)),
    }
}
