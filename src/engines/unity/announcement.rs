//! The files in which Unity says where it listens. Both kinds outlive an editor that was killed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{BRIDGE, PIPELINE};
use crate::platform::{Listener, Process, files};
use crate::registry::{Address, ENTRY_LIMIT, Endpoint, Entry, Kind, Published};
use crate::registry::{canonical, started_in_time};
use crate::{env, text};

pub const OF_EDITOR: &str = "Library/Pipeline/.unity-pipeline-port";
pub const OF_PLAYER: &str = ".unity-pipeline-runtime-port";
pub const STATUS_DIR: &str = "UNITY_MCP_STATUS_DIR";
/// A bridge rewrites its file twice a second. An older one says nothing of who has the port now.
const FRESH_FOR: Duration = Duration::from_secs(60);

/// What one file says.
pub struct Announcement {
    pub control: Endpoint,
    pub token: Option<String>,
    pub kind: Kind,
    pub project: PathBuf,
    /// The bridge gives none.
    pid: Option<u32>,
    written_at: SystemTime,
    /// A bridge that starts names the port that it hopes for, which may be another editor's.
    pub is_starting: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    pid: u32,
    port: std::num::NonZero<u16>,
    eval_token: Option<String>,
    project_path: Option<PathBuf>,
    /// Of a player.
    working_directory: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Status {
    unity_port: std::num::NonZero<u16>,
    /// Of the project's `Assets`.
    project_path: PathBuf,
    #[serde(default)]
    reloading: bool,
    reason: Option<String>,
}

impl Announcement {
    /// The Pipeline package's, for the project or the built player in `folder`.
    pub fn of_pipeline(folder: &Path, kind: Kind) -> io::Result<Option<Self>> {
        let file = folder.join(descriptor(kind));
        let Some((found, written_at)) = read::<Descriptor>(&file)? else { return Ok(None) };
        let project = canonical(folder);
        // A copy of a project has a copy of its `Library`, which names the editor of the original.
        let is_own = found.project_path.is_none_or(|named| canonical(&named) == project);
        let original = found.working_directory.filter(|folder| canonical(folder) != project);
        let original = original.and_then(|it| read::<Descriptor>(&it.join(OF_PLAYER)).transpose());
        if !is_own || original.transpose()?.is_some_and(|(original, _)| original.pid == found.pid) {
            return Ok(None);
        }
        let control = Endpoint::new(PIPELINE, Address::local(found.port.get()));
        let (token, pid) = (found.eval_token, Some(found.pid));
        Ok(Some(Self { control, token, kind, project, pid, written_at, is_starting: false }))
    }

    /// `None` unless the bridge was listening, or about to, a moment ago.
    pub fn of_bridge(file: &Path) -> io::Result<Option<Self>> {
        let age = file.metadata().and_then(|found| found.modified()).map(|at| at.elapsed());
        if age.is_ok_and(|age| age.is_ok_and(|age| age > FRESH_FOR)) {
            return Ok(None);
        }
        let Some((found, written_at)) = read::<Status>(file)? else { return Ok(None) };
        let is_starting = found.reason.as_deref() == Some("starting");
        let listens = !found.reloading && found.reason.is_none_or(|reason| reason == "ready");
        let assets = found.project_path;
        let project = assets.parent().filter(|_| assets.ends_with("Assets")).unwrap_or(&assets);
        let control = Endpoint::new(BRIDGE, Address::local(found.unity_port.get()));
        let (kind, project) = (Kind::Editor, canonical(project));
        let found =
            Self { control, token: None, kind, project, pid: None, written_at, is_starting };
        Ok((listens || is_starting).then_some(found))
    }

    /// An editor that has just been killed still names the port that the next one has taken.
    pub fn is_outbid_by(&self, other: &Self) -> bool {
        self.control == other.control && (other.is_starting || other.written_at > self.written_at)
    }

    pub fn is_in(&self, entry: &Entry) -> bool {
        (&entry.endpoints.control, &entry.token) == (&self.control, &self.token)
    }

    /// The process that wrote it, if that still runs. It connects to nothing.
    pub fn process(&self) -> io::Result<Option<Process>> {
        let since_epoch = self.written_at.duration_since(SystemTime::UNIX_EPOCH);
        let written_at = since_epoch.unwrap_or_default().as_secs_f64();
        let process = match self.pid {
            Some(pid) => Process::find(pid)?,
            // Its import workers may inherit the socket.
            None => Process::oldest_holding(&Listener::on(self.control.address.port())?)?,
        };
        Ok(process.filter(|&process| started_in_time(process, written_at)))
    }

    pub fn describe(&self, entry: &mut Entry) {
        entry.endpoints.control.clone_from(&self.control);
        entry.token.clone_from(&self.token);
        entry.engine = Some("unity".into());
        entry.settings = Published {
            // A compilation outlasts any file scan. MCP clients give up on a tool after a minute.
            scan_idle_timeout_ms: Some(45_000),
            // A command that has timed out there may still be queued.
            watchdog_grace_ms: Some(300_000),
            ..Published::default()
        };
    }
}

pub fn descriptor(kind: Kind) -> &'static str {
    if kind == Kind::Editor { OF_EDITOR } else { OF_PLAYER }
}

/// Where the bridges' files are, unless a launch names another folder.
pub fn status_dir() -> Option<PathBuf> {
    let usual = || Some(directories::BaseDirs::new()?.home_dir().join(".unity-mcp"));
    env::variable(STATUS_DIR).map(PathBuf::from).or_else(usual)
}

pub fn status_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = files::list(folder)?;
    found.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("unity-mcp-status") && name.ends_with(".json")
    });
    Ok(found)
}

/// They are rewritten in place, so one that is empty or cut short gets a second look.
fn read<T: DeserializeOwned>(file: &Path) -> io::Result<Option<(T, SystemTime)>> {
    let look = || match files::read(file, ENTRY_LIMIT)?.filter(|bytes| !bytes.is_empty()) {
        Some(bytes) => {
            let found = text::parse_json(&bytes).map_err(io::Error::other)?;
            Ok(Some((found, file.metadata()?.modified()?)))
        }
        None => Ok(None),
    };
    match look() {
        Ok(None) if !file.exists() => Ok(None),
        Ok(None) | Err(_) => look(),
        found => found,
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::properties::seeded(256))]

    #[test]
    fn a_damaged_file_is_refused_or_names_loopback_and_no_other_project(
        damage in crate::properties::damage(),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let (project, file) = (canonical(folder.path()), folder.path().join(OF_PLAYER));
        let descriptor = serde_json::json!({
            "pid": std::process::id(), "port": 7800, "evalToken": "t",
            "projectPath": project, "workingDirectory": project,
        });
        std::fs::write(&file, damage.to_json(&descriptor)).unwrap();
        let pipeline = Announcement::of_pipeline(&project, Kind::Game).ok().flatten();
        assert!(pipeline.as_ref().is_none_or(|found| found.project == project));
        let status = serde_json::json!({
            "unity_port": 6400, "project_path": project.join("Assets"),
            "reloading": false, "reason": "ready",
        });
        std::fs::write(&file, damage.to_json(&status)).unwrap();
        for found in pipeline.into_iter().chain(Announcement::of_bridge(&file).ok().flatten()) {
            let address = found.control.address.socket();
            assert!(address.ip().is_loopback() && address.port() != 0);
        }
    }
}
