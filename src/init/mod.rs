//! `gmcp init`: adding gmcp to a project's own files.

pub mod godot;
pub mod mcp;
mod mcp_file;
mod project_godot;

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{FileContext, Result};
use crate::platform::files;

/// More than any system follows.
const MOST_LINKS: usize = 64;

/// Writes one of the user's files whole. It keeps its permissions, and a link stays a link.
fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    // Link by link, since the last may name a file that does not exist yet.
    let target = |link: &PathBuf| Some(link.with_file_name(link.read_link().ok()?));
    let path = std::iter::successors(Some(path.into()), target).take(MOST_LINKS).last();
    let path = path.unwrap_or_default();
    let draft = path.with_file_name(format!(".gmcp-{}.tmp", crate::text::random(8)));
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&draft, bytes)?;
        if let Ok(old) = path.metadata() {
            fs::set_permissions(&draft, old.permissions())?;
        }
        fs::rename(&draft, &path)
    };
    write().inspect_err(|_| files::remove(&draft)).at("write", &path)
}
