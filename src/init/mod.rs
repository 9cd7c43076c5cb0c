//! `gmcp init`: adding gmcp to a project's own files.

pub mod godot;
pub mod mcp;
mod mcp_file;
mod project_godot;

use std::fs;
use std::path::Path;

use crate::error::{FileContext, Result};
use crate::platform::files;

/// Writes one of the user's files whole. It keeps its permissions, and a link stays a link.
fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = dunce::canonicalize(path).unwrap_or_else(|_| path.into());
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
