//! Which project a folder belongs to.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::platform::{files, volume};

/// The projects that a selection is limited to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
#[display("{}", _0.display())]
pub enum Scope {
    Project(PathBuf),
    /// A folder that is a project only because an instance says so. An instance that names no
    /// project could be of this one just as well.
    Folder(PathBuf),
    /// A repository or a worktree that is no game project itself: the projects inside it.
    Worktree(PathBuf),
}

impl Scope {
    pub fn root(&self) -> &Path {
        let (Self::Project(root) | Self::Folder(root) | Self::Worktree(root)) = self;
        root
    }

    pub fn holds(&self, project: Option<&Path>) -> bool {
        match self {
            Self::Project(root) => project == Some(root),
            Self::Folder(root) => project.is_none_or(|project| project == root),
            // Agents keep their worktrees inside the repository, as in `.claude/worktrees`.
            Self::Worktree(root) => project.is_some_and(|project| {
                project.starts_with(root)
                    && !project.ancestors().take_while(|it| it != root).any(is_worktree)
            }),
        }
    }
}

/// A project's path as it is compared: absolute, through symlinks, in the file system's own case.
/// The path of a project's file stands for its folder.
pub fn canonical(path: &Path) -> PathBuf {
    let resolved = dunce::canonicalize(path).or_else(|_| std::path::absolute(path));
    let mut resolved = resolved.unwrap_or_else(|_| path.into());
    if resolved.is_file() {
        resolved.pop();
    }
    resolved
}

/// Whether `folder` was made after `date`, and so is not the one that was there then.
pub fn is_made_anew(folder: &Path, date: SystemTime) -> bool {
    // Another machine has another clock.
    files::made_at(folder).is_some_and(|made| made > date)
        && volume::file_system(folder).is_ok_and(|it| !it.is_remote)
}

/// In a worktree `.git` is a file. So it is in a submodule, which is part of its parent.
pub fn is_worktree(root: &Path) -> bool {
    let link = files::read(&root.join(".git"), 4096).ok().flatten();
    link.is_some_and(|link| {
        let link = String::from_utf8_lossy(&link);
        link.contains("/worktrees/") || !link.contains("/modules/")
    })
}

/// The first checkout of the repository that `project` is in, which names all its worktrees.
pub fn repository_of(project: &Path) -> Option<PathBuf> {
    let root = project.ancestors().find(|it| it.join(".git").exists())?;
    let link = files::read(&root.join(".git"), 4096).ok().flatten().unwrap_or_default();
    let link = String::from_utf8_lossy(&link);
    let first = link.strip_prefix("gitdir: ").and_then(|it| it.split_once("/.git/worktrees/"));
    Some(first.map_or_else(|| root.into(), |(first, _)| canonical(&root.join(first))))
}
