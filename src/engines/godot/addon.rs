//! Installs the Godot addon, which is embedded in the binary, and enables it.

use std::fs;
use std::path::{Component, Path, PathBuf};

use include_dir::{Dir, DirEntry, File, include_dir};
use serde_json::{Value, json};

use super::project_file::ProjectFile;
use super::{PROJECT_FILE, is_project};
use crate::engines::{Complaint, Installer};
use crate::error::{Code, FileContext, Result};
use crate::plan::Clock;
use crate::platform::files;
use crate::registry::canonical;

static ADDON: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/addons/gmcp");

const FILE_LIMIT: u64 = 16 * 1024 * 1024;
const FOLDER: &str = "addons/gmcp";
/// Lists what was installed, so that an upgrade removes our old files and nobody else's.
const MANIFEST: &str = ".installed";
const PLUGIN: &str = "res://addons/gmcp/plugin.cfg";
const AUTOLOAD: &str = "res://addons/gmcp/runtime.gd";

pub const INSTALLER: Installer = Installer {
    name: "godot",
    about: "Install or upgrade the addon in a Godot project, and enable it",
    install,
};

/// Installs or upgrades the addon in the Godot project that contains `folder`.
fn install(folder: &Path) -> Result<(Value, String)> {
    let project = find_project(folder)?;
    let path = project.join(PROJECT_FILE);
    let old = files::read(&path, FILE_LIMIT).at("read", &path)?.unwrap_or_default();
    // Worked out first, so that a project that is refused is left as it was.
    let uid = read_text(&project.join(FOLDER).join("runtime.gd.uid"))?.unwrap_or_default();
    let new = enable(old.clone(), uid.trim()).map_err(|cause| {
        Code::InvalidConfig
            .error(format!("cannot enable the addon in {}: {cause}", path.display()))
            .hint("correct that and run `gmcp init godot` again; nothing was changed")
    })?;
    let (was_installed, was_outdated) = (is_installed(&project), is_outdated(&project)?);
    let files_changed = write_addon(&project.join(FOLDER))?;
    let project_file_changed = new != old;
    if project_file_changed {
        replace_file(&path, &new)?;
    }
    let (version, project) = (env!("CARGO_PKG_VERSION"), project.to_string_lossy());
    let next = "Start the game or the editor, and it appears in `gmcp ls`. \
        An editor that is open must reload\nthe project.";
    let (before, words) = if !was_installed {
        ("missing", format!("Installed the addon {version} in {project}\n{next}"))
    } else if was_outdated {
        ("outdated", format!("Upgraded the addon to {version} in {project}\n{next}"))
    } else if project_file_changed {
        ("current", format!("Enabled the addon {version} in {project}\n{next}"))
    } else {
        ("current", format!("The addon {version} in {project} is up to date."))
    };
    let report = json!({
        "project": project,
        "version": version,
        "before": before,
        "files_changed": files_changed,
        "project_file_changed": project_file_changed,
    });
    Ok((report, words))
}

pub fn is_installed(project: &Path) -> bool {
    project.join(FOLDER).join("plugin.cfg").is_file()
}

/// Whether `project` has the addon, and it differs from the one that this gmcp installs.
fn is_outdated(project: &Path) -> Result<bool> {
    Ok(is_installed(project) && !differing(&project.join(FOLDER))?.is_empty())
}

/// Fails if `project` is a Godot project without the addon.
pub fn require(project: &Path) -> Result<()> {
    if !is_project(project) || is_installed(project) {
        return Ok(());
    }
    Err(Code::InvalidConfig
        .error(format!("{} lacks the gmcp addon, so it would not answer", project.display()))
        .hint("run `gmcp init godot` there; if another plugin serves, name its --protocol"))
}

/// Fails if `project` has an addon from before the stepped clock, which would ignore it in silence.
pub fn require_clock(project: &Path) -> Result<()> {
    require(project)?;
    let state = read_text(&project.join(FOLDER).join("game/game_state.gd"))?;
    if state.is_some_and(|script| !script.contains(Clock::VARIABLE)) {
        return Err(Code::InvalidConfig
            .error(format!("the addon in {} is too old for a clock or a seed", project.display()))
            .hint("run `gmcp init godot` there"));
    }
    Ok(())
}

pub fn examine(project: &Path) -> Result<Option<Complaint>> {
    let error = Code::InvalidConfig
        .error(format!("the addon in {} is not the one that this gmcp installs", project.display()))
        .hint("run `gmcp init godot` in that folder, and restart its editor and games");
    Ok(is_outdated(project)?.then_some(Complaint { check: "addon", is_problem: false, error }))
}

fn read_text(path: &Path) -> Result<Option<String>> {
    let bytes = files::read(path, FILE_LIMIT).at("read", path)?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into()))
}

fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    files::write_users_file(path, bytes).at("write", path)
}

fn find_project(folder: &Path) -> Result<PathBuf> {
    let start = canonical(folder);
    // A mistyped folder must not select the project above it.
    let found = start.ancestors().find(|root| start.is_dir() && is_project(root));
    found.map(Path::to_path_buf).ok_or_else(|| {
        Code::InvalidParams
            .error(format!("{} is not a folder of a Godot project", start.display()))
            .hint("run this where project.godot is, or name that folder with --project")
    })
}

fn enable(bytes: Vec<u8>, uid: &str) -> Result<Vec<u8>, String> {
    let mut file = ProjectFile::parse(bytes)?;
    if file.get("config_version").and_then(|it| it.parse::<u32>().ok()).is_some_and(|it| it < 5) {
        return Err("the project is for Godot 3, and the addon needs Godot 4".into());
    }
    let is_enabled = file.strings("editor_plugins/enabled").iter().any(|it| it == PLUGIN);
    if !has_autoload(&file, uid, is_enabled)? {
        file = file.set("autoload", "Gmcp", &format!("\"*{AUTOLOAD}\""))?;
    }
    if !is_enabled {
        file = file.prepend("editor_plugins", "enabled", PLUGIN)?;
    }
    Ok(file.into_bytes())
}

/// The editor may have respelled the autoload's path as a uid, which is kept beside the script.
fn has_autoload(file: &ProjectFile, uid: &str, is_enabled: bool) -> Result<bool, String> {
    let Some(value) = file.get("autoload/Gmcp") else { return Ok(false) };
    let target = value.trim_matches('"').trim_start_matches('*');
    match target {
        _ if target == AUTOLOAD || (!uid.is_empty() && target == uid) => Ok(true),
        // A clone without the addon: that uid was ours, and now names nothing.
        _ if is_enabled && target.starts_with("uid://") => Ok(false),
        _ => Err(format!("another autoload is named Gmcp ({value})")),
    }
}

/// Returns how many of the addon's files were written or removed.
fn write_addon(folder: &Path) -> Result<usize> {
    let wanted = addon_files(&ADDON);
    let stale = differing(folder)?;
    stale.iter().try_for_each(|file| replace_file(&folder.join(file.path()), file.contents()))?;
    let mut changed = stale.len();
    let manifest = folder.join(MANIFEST);
    let earlier = read_text(&manifest)?.unwrap_or_default();
    for name in earlier.lines().filter(|name| !ADDON.contains(name)) {
        let is_inside = Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        if is_inside && fs::remove_file(folder.join(name)).is_ok() {
            files::remove(&folder.join(format!("{name}.uid")));
            changed += 1;
        }
    }
    let names: String = wanted.iter().map(|file| format!("{}\n", file.path().display())).collect();
    if names != earlier {
        replace_file(&manifest, names.as_bytes())?;
    }
    Ok(changed)
}

fn addon_files(folder: &Dir<'static>) -> Vec<&'static File<'static>> {
    let files = folder.entries().iter().flat_map(|entry| match entry {
        DirEntry::Dir(inner) => addon_files(inner),
        DirEntry::File(file) => vec![file],
    });
    files.collect()
}

/// The addon's files that `folder` lacks or has otherwise. Git may have changed the line ends.
fn differing(folder: &Path) -> Result<Vec<&'static File<'static>>> {
    let mut differing = Vec::new();
    for file in addon_files(&ADDON) {
        let embedded = String::from_utf8_lossy(file.contents());
        if !read_text(&folder.join(file.path()))?.is_some_and(|it| it.lines().eq(embedded.lines()))
        {
            differing.push(file);
        }
    }
    Ok(differing)
}
