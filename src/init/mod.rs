//! `gmcp init mcp` and `gmcp init skill`: adding gmcp to an agent's client.
//!
//! `client` says what each client needs, `mcp` makes the entry from that, `upgrade` reconciles it
//! with one that is there already, and `mcp_file` edits the file.

pub mod client;
pub mod mcp;
mod mcp_file;
pub mod skill;
mod upgrade;

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::{Code, Result};

#[derive(Serialize)]
pub struct Installed {
    pub file: PathBuf,
    pub changed: bool,
    /// There was an entry or a skill already.
    pub existed: bool,
}

fn check_folder(project: &Path) -> Result<()> {
    if project.is_dir() {
        return Ok(());
    }
    let error = Code::InvalidParams.error(format!("{} is not a folder", project.display()));
    Err(error.hint("pass the folder that you open in the client as --project"))
}
