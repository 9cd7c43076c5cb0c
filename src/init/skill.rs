//! Giving an agent a skill file that points to `gmcp guide`.

use std::path::Path;

use super::Installed;
use super::client::McpClient;
use crate::error::{Code, FileContext, Result};
use crate::guide::SKILL;
use crate::platform::files;
use crate::text;

/// A file that says something else is the user's, and stays as it is without `force`.
pub fn install(client: McpClient, project: &Path, force: bool) -> Result<Installed> {
    super::check_folder(project)?;
    let file = client.skill_in(project);
    let old = files::read(&file, 1 << 20).at("read", &file)?;
    let words = old.as_deref().map(text::lossy).unwrap_or_default();
    // Git and editors change line ends.
    let is_same = words.split_whitespace().eq(SKILL.split_whitespace());
    if !is_same && !force && !words.trim().is_empty() {
        return Err(Code::InvalidConfig
            .error(format!("{} was left as it is, since it has another text", file.display()))
            .hint("--force overwrites it"));
    }
    if !is_same {
        files::write_users_file(&file, SKILL.as_bytes()).at("write", &file)?;
    }
    Ok(Installed { changed: !is_same, existed: old.is_some(), file })
}
