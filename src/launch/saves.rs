//! The folder in which a copy keeps its saves, and what is in it when the copy starts.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::client::Context;
use crate::error::{Code, FileContext, Result};
use crate::plan::{Plan, check_saves};
use crate::platform::{self, files};
use crate::registry::{InstanceId, Registry, Slot};
use crate::{engines, text};

/// Has gmcp's addon make sure of it, also where a wrapper hides which engine it is.
pub const SAVES_IN: &str = "GMCP_SAVES_IN";
pub const REAL_SAVES: &str = "GMCP_REAL_SAVES";

/// What a start finds.
#[derive(Clone)]
pub enum Saves {
    /// Nothing, or the plan's.
    Fresh,
    /// Those of the last run.
    Kept,
    /// A copy of a folder that the holder has named.
    From(PathBuf),
}

impl Saves {
    /// For a restart: what its holder has [asked for](ask_for_saves), if anything.
    pub fn after_restart(registry: &Registry, slot: &InstanceId) -> Result<Self> {
        let order = registry.slot_file(slot, "saves");
        let folder = files::read(&order, 64 << 10).at("read", &order)?;
        files::remove(&order);
        Ok(folder.map_or(Self::Kept, |folder| Self::From(text::lossy(&folder).as_ref().into())))
    }

    /// Fills the slot's folder, and gives the variables by which a game finds it.
    pub fn provide(
        &self,
        plan: &Plan,
        registry: &Registry,
        slot: &InstanceId,
    ) -> Result<Variables> {
        let (ending, names): (_, &[_]) = match plan.private_data {
            Some(false) => return Ok(vec![(REAL_SAVES.into(), "1".into())]),
            Some(true) => ("data", &[SAVES_IN, "GMCP_DATA_DIR", platform::DATA_HOME_VARIABLE]),
            None => ("addon-data", &[SAVES_IN]),
        };
        let data = registry.slot_file(slot, ending);
        let from = match self {
            Self::Fresh => Some(plan.saves.as_ref()),
            Self::From(folder) => Some(Some(folder)),
            Self::Kept => None,
        };
        if from.is_some() {
            let is_none = |cause: &std::io::Error| cause.kind() == ErrorKind::NotFound;
            let emptied = std::fs::remove_dir_all(&data);
            emptied.or_else(|it| if is_none(&it) { Ok(()) } else { Err(it) }).at("empty", &data)?;
        }
        files::create_dirs(&data).at("create", &data)?;
        if let Some(from) = from.flatten() {
            // A fault in the user's folder does not pass by itself, as one in the registry may.
            copy_folder(from, &engines::saves_in(plan, &data)?).map_err(|error| {
                Code::LaunchFailed.error(format!("saves: {error}")).hint("check that folder")
            })?;
        }
        Ok(names.iter().map(|&name| (name.into(), data.clone().into())).collect())
    }
}

pub type Variables = Vec<(String, OsString)>;

/// Has the slot's next restart begin with a copy of `folder`, or else keep the saves.
pub fn ask_for_saves(context: &Context, slot: &Slot, folder: Option<&Path>) -> Result<()> {
    let file = |ending| context.registry.slot_file(&slot.identity.id, ending);
    files::remove(&file("saves"));
    let Some(folder) = folder else { return Ok(()) };
    let folder = context.settings().working_dir.join(folder);
    check_saves(&folder, file("data").is_dir())?;
    files::write_whole(&file("saves"), folder.to_string_lossy().as_bytes())
        .at("write", &file("saves"))
}

/// With the contents of links and without permissions, so that the game can write all of the copy
/// and none of the original.
fn copy_folder(from: &Path, to: &Path) -> Result<()> {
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
        }
    }
    Ok(())
}
