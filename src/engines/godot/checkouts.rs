//! The same project in the other checkouts of its git repository, from git's own files.

use std::path::{Path, PathBuf};

use crate::error::{FileContext, Result};
use crate::platform::files;
use crate::registry::canonical;

/// The top folder of the checkout that `project` is in.
pub fn root_of(project: &Path) -> Option<&Path> {
    project.ancestors().find(|it| it.join(".git").exists())
}

pub fn others(project: &Path) -> Result<Vec<PathBuf>> {
    let project = canonical(project);
    let Some(root) = root_of(&project) else { return Ok(Vec::new()) };
    let own = named_in(&root.join(".git"))?.unwrap_or_else(|| root.join(".git"));
    let common = canonical(&named_in(&own.join("commondir"))?.unwrap_or(own));
    // A bare repository has no checkout of its own.
    let mut marks = Vec::from_iter(Some(common.clone()).filter(|it| it.ends_with(".git")));
    let linked = common.join("worktrees");
    for folder in files::list(&linked).at("read", &linked)? {
        marks.extend(named_in(&folder.join("gitdir"))?);
    }
    let inside = project.strip_prefix(root).unwrap_or(&project);
    let projects = marks.iter().filter_map(|it| Some(canonical(&it.parent()?.join(inside))));
    Ok(projects.filter(|it| *it != project && it.is_dir()).collect())
}

/// The path in one of git's files, which may be relative to that file.
fn named_in(file: &Path) -> Result<Option<PathBuf>> {
    if !file.is_file() {
        return Ok(None);
    }
    let bytes = files::read(file, 64 << 10).at("read", file)?;
    Ok(bytes.zip(file.parent()).map(|(bytes, folder)| {
        folder.join(String::from_utf8_lossy(&bytes).trim_start_matches("gitdir: ").trim_end())
    }))
}

#[cfg(test)]
mod tests {
    use super::super::sample_project::Project;
    use super::*;

    #[test]
    fn each_checkout_finds_the_same_folder_in_the_others() {
        let disk = Project::with(&[
            ("main/game/project.godot", ""),
            ("main/.git/worktrees/a/commondir", "../..\n"),
            ("main/.git/worktrees/a/gitdir", "../../../../a/.git\n"),
            ("main/.git/worktrees/deleted/gitdir", "../../../../deleted/.git\n"),
            ("a/.git", "gitdir: ../main/.git/worktrees/a\r\n"),
            ("a/game/project.godot", ""),
            ("clone/.git/HEAD", ""),
            ("clone/game/project.godot", ""),
        ]);
        let path = |folder| canonical(&disk.path(folder));
        assert_eq!(others(&path("a/game")).unwrap(), [path("main/game")]);
        assert_eq!(others(&path("main/game")).unwrap(), [path("a/game")]);
        assert!(others(&path("clone/game")).unwrap().is_empty());
    }
}
