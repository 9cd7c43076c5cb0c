//! Who is there: one file per instance in a per-user folder, believed only while the kernel
//! says that its process lives. `registry_spec.md` describes the files.

mod access;
mod address;
mod cap;
mod crashes;
mod entry;
mod instance;
mod job;
mod journal;
mod listing;
mod liveness;
mod locks;
mod origin;
mod project;
mod publish;
mod resource;
mod select;
mod slot;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Serialize, de::DeserializeOwned};

pub use access::Access;
pub use address::Address;
pub use cap::Permits;
pub use entry::StartingSaves;
pub use entry::{
    ENTRY_LIMIT, Endpoint, Entry, ErrorPolicy, Identity, InstanceId, Kind, Labels, Ports, Protocol,
    Published, Rules,
};
pub use instance::Instance;
pub use job::Job;
pub use journal::{Cause, Event, EventKind, JournalReader};
pub use listing::{Discover, Unusable, is_older, is_stale};
pub use liveness::started_in_time;
pub use locks::{frozen, locked_by, wait_for_lock};
pub use origin::{Origin, Reading, Sources, Watched};
pub use project::{Scope, canonical, is_made_anew, is_worktree, repository_of};
pub use publish::Publication;
pub use resource::Resource;
pub use select::{Filter, Selector, parse_label};
pub use slot::{Launch, Order, Pool, Slot, Standby, Use, Worker};

use crate::error::{Code, FileContext, Result};
use crate::platform::{self, Process, Stamp, files};
use crate::sync::lock;

/// The version of every file in the folder.
pub const FORMAT: u32 = 1;

/// The registry folder. Opening it creates nothing.
#[derive(Clone, Debug)]
pub struct Registry {
    dir: Arc<Path>,
    discover: Discover,
    /// Where discovery looks besides its usual places.
    folders: Arc<Mutex<BTreeSet<PathBuf>>>,
}

/// What is kept for an instance's process, in a folder each, and swept when that process dies.
#[derive(Clone, Copy, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Record {
    Activity,
    Commands,
    Origin,
    /// Its latest record of a holder's commands.
    Runs,
    /// Who has switched an editor's scene.
    Scenes,
    /// The last of its errors that a shell has been told of.
    Told,
}

impl Record {
    const ALL: [Self; 6] =
        [Self::Activity, Self::Commands, Self::Origin, Self::Runs, Self::Scenes, Self::Told];
}

impl Registry {
    /// Opens `dir`, else `GMCP_REGISTRY_DIR`, else the user's default folder.
    pub fn open(dir: Option<PathBuf>) -> Result<Self> {
        let choose = "set GMCP_REGISTRY_DIR to a folder of your own";
        let dir = (dir.or_else(|| crate::env::variable("GMCP_REGISTRY_DIR").map(PathBuf::from)))
            .or_else(platform::default_registry_dir)
            .ok_or_else(|| Code::InvalidConfig.error("there is no home folder").hint(choose))?;
        let dir = std::path::absolute(&dir).at("resolve", &dir)?;
        let fault = match dir.metadata() {
            Ok(found) if !found.is_dir() => Some("is not a folder".into()),
            // Its owner could read the tokens, and point entries at any port.
            Ok(_) => files::other_owner(&dir).map(|it| format!("belongs to another user ({it})")),
            Err(_) => platform::borrowed_home(&dir).map(|owner| {
                format!(
                    "would be made by root in the home of another user ({owner}), who could then \
                     not use it; run gmcp without sudo"
                )
            }),
        };
        if let Some(fault) = fault {
            let message = format!("the registry {} {fault}", dir.display());
            return Err(Code::InvalidConfig.error(message).hint(choose));
        }
        Ok(Self { dir: dir.into(), discover: |_, _| Vec::new(), folders: Arc::default() })
    }

    /// Has every listing include what `discover` finds.
    #[must_use]
    pub fn with_discovery(self, discover: Discover) -> Self {
        Self { discover, ..self }
    }

    /// Has discovery look in `folder` from now on. False if it did already.
    pub fn look_in(&self, folder: PathBuf) -> bool {
        lock(&self.folders).insert(folder)
    }

    pub fn folders_to_look_in(&self) -> BTreeSet<PathBuf> {
        lock(&self.folders).clone()
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn instances_dir(&self) -> PathBuf {
        self.dir.join("instances")
    }

    /// Of the entries, as far as they are added, removed and replaced by rename.
    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.instances_dir())
    }

    pub fn is_unchanged_since(&self, stamp: Stamp) -> bool {
        stamp.is_current(&self.instances_dir())
    }

    /// Where each client keeps its [`LifeLock`](platform::LifeLock).
    pub fn processes_dir(&self) -> PathBuf {
        self.dir.join("processes")
    }

    /// Of what has been done under each lease.
    pub fn accounts_dir(&self) -> PathBuf {
        self.dir.join("accounts")
    }

    /// Whether any lease may be judged.
    pub fn has_accounts(&self) -> bool {
        files::list(&self.accounts_dir()).map_or(true, |files| !files.is_empty())
    }

    /// For a failed test whose runner has named no folder.
    pub fn reports_dir(&self) -> PathBuf {
        self.dir.join("reports")
    }

    /// Of how instances have ended.
    pub fn endings_dir(&self) -> PathBuf {
        self.dir.join("endings")
    }

    pub fn ending_file(&self, id: &InstanceId, ending: &str) -> PathBuf {
        self.endings_dir().join(format!("{id}.{ending}"))
    }

    /// Notes that its holder is ending it, so that its lease is not journalled as lost.
    pub fn note_stop(&self, id: &InstanceId) {
        let _ = files::create(files::options().write(true), &self.ending_file(id, "asked"));
    }

    pub fn was_stopped(&self, id: &InstanceId) -> bool {
        self.ending_file(id, "asked").exists()
    }

    fn instance_file(&self, id: &InstanceId, ending: &str) -> PathBuf {
        self.instances_dir().join(format!("{id}.{ending}"))
    }

    /// The processes that have such a record.
    pub fn recorded(&self, record: Record) -> Vec<Process> {
        let paths = files::list(&self.dir.join(record.to_string())).unwrap_or_default();
        paths.iter().filter_map(|path| process_of(path)).collect()
    }

    pub fn record(&self, record: Record, of: Process) -> PathBuf {
        self.dir.join(record.to_string()).join(format!("{of}.json"))
    }
}

/// The process that a record or a life lock is named after.
pub fn process_of(path: &Path) -> Option<Process> {
    path.file_stem()?.to_str()?.parse().ok()
}

/// Writes `value` whole to `path`.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let bytes = serde_json::to_vec(value).map_err(std::io::Error::from);
    bytes.and_then(|bytes| files::write_volatile(path, &bytes)).at("write", path)
}

/// Reads a file that its owner writes again: `None` if it is missing or damaged.
pub fn read_json<T: DeserializeOwned>(path: &Path, limit: u64) -> Result<Option<T>> {
    match files::read(path, limit) {
        Err(cause) if cause.kind() == std::io::ErrorKind::FileTooLarge => Ok(None),
        read => Ok(read.at("read", path)?.and_then(|bytes| crate::text::parse_json(&bytes).ok())),
    }
}

/// Warns that a file was passed over, once: a waiter meets the same file at every look.
pub fn warn_skipped(path: &Path, cause: &str) {
    static WARNED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if lock(&WARNED).insert(path.into()) {
        tracing::warn!("skipped {}: {cause}", path.display());
    }
}
