//! Which game projects a folder stands for.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::engines;
use crate::registry::{Scope, canonical, is_worktree};

/// How far below a repository's root a game is looked for, and through how many entries.
const DEEPEST: usize = 4;
const MOST_ENTRIES: usize = 20_000;
/// Large, and never the home of the repository's own games.
const SKIPPED: [&str; 2] = ["node_modules", "target"];

/// The root of the project around `folder`, where its `gmcp.toml` is.
pub fn root_around(folder: &Path) -> Option<PathBuf> {
    canonical(folder).ancestors().find(|it| is_marked(it) || is_worktree(it)).map(Into::into)
}

/// The projects meant by working in `folder`; `None` outside any. `is_project` knows a root that
/// no file marks, such as that of a running instance, and `is_one` a repository that is one project.
pub fn scope_around(
    folder: &Path,
    is_project: impl Fn(&Path) -> bool,
    is_one: impl Fn(&Path) -> bool,
) -> Option<Scope> {
    canonical(folder).ancestors().find_map(|root| {
        if is_repository(root) && !is_one(root) && holds_games(root) {
            return Some(Scope::Worktree(root.into()));
        }
        if is_marked(root) {
            return Some(Scope::Project(root.into()));
        }
        if is_project(root) {
            return Some(Scope::Folder(root.into()));
        }
        is_worktree(root).then(|| Scope::Worktree(root.into()))
    })
}

/// The projects meant by naming `folder`: itself, or the games inside it.
pub fn scope_of(folder: &Path) -> Scope {
    let folder = canonical(folder);
    if holds_games(&folder) { Scope::Worktree(folder) } else { Scope::Project(folder) }
}

/// The games below `folder`, but not those of another worktree, nor one inside another.
pub fn games_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_searched = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.file_type().is_dir()
            && !name.starts_with('.')
            && !SKIPPED.contains(&&*name)
            && !is_worktree(entry.path())
    };
    let mut entries = WalkDir::new(folder).min_depth(1).max_depth(DEEPEST).into_iter();
    let mut left = MOST_ENTRIES;
    std::iter::from_fn(move || {
        loop {
            left = left.checked_sub(1)?;
            let Ok(entry) = entries.next()? else { continue };
            let (is_searched, is_folder) = (is_searched(&entry), entry.file_type().is_dir());
            let is_found = is_searched && is_marked(entry.path());
            if is_folder && (is_found || !is_searched) {
                entries.skip_current_dir();
            }
            if is_found {
                return Some(entry.into_path());
            }
        }
    })
}

/// A home folder is no project, even if it is kept in git or opened as a workspace.
fn holds_games(folder: &Path) -> bool {
    let is_home =
        || directories::BaseDirs::new().is_some_and(|it| canonical(it.home_dir()) == folder);
    !is_game(folder) && !is_home() && games_in(folder).next().is_some()
}

fn is_repository(folder: &Path) -> bool {
    folder.join(".git").is_dir() || is_worktree(folder)
}

fn is_game(folder: &Path) -> bool {
    engines::markers().any(|marker| folder.join(marker).is_file())
}

fn is_marked(folder: &Path) -> bool {
    is_game(folder) || folder.join("gmcp.toml").is_file()
}

/// Where an MCP client works, which may not be where it started the server.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Root {
    #[default]
    Unknown,
    /// It stands for the working directory.
    Folder(PathBuf),
    /// It has games inside it, and stands for `--project`.
    Games(PathBuf),
}
