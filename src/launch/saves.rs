//! The folder in which a copy keeps its saves, and what is in it when the copy starts.

use std::ffi::OsString;
use std::hash::Hash;
use std::io::ErrorKind;
use std::path::Path;

use walkdir::WalkDir;
use xxhash_rust::xxh3::Xxh3;

use crate::engines;
use crate::error::{Code, FileContext, Result};
use crate::plan::Plan;
use crate::platform::{self, files};
use crate::registry::{InstanceId, Registry, StartingSaves};

/// Has gmcp's addon make sure of it, also where a wrapper hides which engine it is.
pub const SAVES_IN: &str = "GMCP_SAVES_IN";
pub const REAL_SAVES: &str = "GMCP_REAL_SAVES";

/// The ending of a slot's folder for private data.
pub const FOLDER: &str = "data";

/// Fills the slot's folder, and gives the variables by which a game finds it.
pub fn provide(
    saves: &StartingSaves,
    plan: &Plan,
    registry: &Registry,
    slot: &InstanceId,
) -> Result<Variables> {
    let (ending, names): (_, &[_]) = match plan.private_data {
        Some(false) => return Ok(vec![(REAL_SAVES.into(), "1".into())]),
        Some(true) => (FOLDER, &[SAVES_IN, "GMCP_DATA_DIR", platform::DATA_HOME_VARIABLE]),
        None => ("addon-data", &[SAVES_IN]),
    };
    let data = registry.slot_file(slot, ending);
    if *saves != StartingSaves::Kept {
        empty(&data)?;
    }
    files::create_dirs(&data).at("create", &data)?;
    if let StartingSaves::Copy(from) = saves {
        // A fault in the user's folder does not pass by itself, as one in the registry may.
        copy_folder(from, &engines::saves_in(plan, &data)?, Likeness::Contents).map_err(
            |error| Code::LaunchFailed.error(format!("saves: {error}")).hint("check that folder"),
        )?;
    }
    Ok(names.iter().map(|&name| (name.into(), data.clone().into())).collect())
}

/// Those of each new holder.
pub fn fresh(plan: &Plan) -> StartingSaves {
    plan.saves.clone().map_or(StartingSaves::Empty, StartingSaves::Copy)
}

pub type Variables = Vec<(String, OsString)>;

pub fn empty(data: &Path) -> Result<()> {
    match std::fs::remove_dir_all(data) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        emptied => emptied.at("empty", data),
    }
}

/// Of the names and the contents in a folder.
pub fn digest(data: &Path) -> Result<u64> {
    let mut hasher = Xxh3::new();
    for entry in WalkDir::new(data).sort_by_file_name() {
        let entry = entry.map_err(std::io::Error::from).at("read", data)?;
        let read = || std::fs::read(entry.path()).at("read", entry.path());
        (entry.path(), entry.file_type().is_file().then(read).transpose()?).hash(&mut hasher);
    }
    Ok(hasher.digest())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    /// Without permissions, so that the game can write all of the copy.
    Contents,
    /// With its files' permissions and dates too, by which a game may choose its latest save.
    Exact,
}

/// With the contents of links, so that the game can write none of the original.
pub fn copy_folder(from: &Path, to: &Path, likeness: Likeness) -> Result<()> {
    for entry in WalkDir::new(from).follow_links(true) {
        let entry = entry.map_err(std::io::Error::from).at("read", from)?;
        let (path, copy) = (entry.path(), to.join(entry.path().strip_prefix(from).unwrap_or(from)));
        if entry.file_type().is_dir() {
            files::create_dirs(&copy).at("create", &copy)?;
        } else {
            let mut file = std::fs::File::create(&copy).at("create", &copy)?;
            files::open(path)
                .and_then(|mut it| std::io::copy(&mut it, &mut file))
                .at("copy", path)?;
            if likeness == Likeness::Exact {
                let like = |it: std::fs::Metadata| {
                    file.set_modified(it.modified()?).and(file.set_permissions(it.permissions()))
                };
                path.metadata().and_then(like).at("copy", path)?;
            }
        }
    }
    Ok(())
}
