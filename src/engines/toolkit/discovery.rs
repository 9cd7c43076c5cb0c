//! The editors and games in the Godot MCP Toolkit's own registry, which is only ever read.
//!
//! It has one file for all the games of a project, which the next game overwrites and the first to
//! quit removes, and its files vanish for a moment at each rewrite. So a live process found there
//! is published here too, and from then on is listed and swept like any other.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{PROTOCOL, TOKEN_PATH};
use crate::engines::godot::ProjectSettings;
use crate::number::{optional_whole, unix_seconds, whole};
use crate::platform::{Process, files};
use crate::registry::{
    Address, ENTRY_LIMIT, Endpoint, Entry, Identity, Instance, InstanceId, Kind,
};
use crate::registry::{Protocol, Registry, Unusable, read_json, started_in_time};
use crate::text;

const GAME_ENDING: &str = ".runtime.json";

/// An entry file of the toolkit's.
#[derive(Deserialize)]
struct Row {
    #[serde(rename = "_key")]
    project: PathBuf,
    #[serde(deserialize_with = "whole")]
    pid: u32,
    #[serde(deserialize_with = "unix_seconds")]
    started_at: f64,
    /// -1 in a game.
    port: f64,
    #[serde(default, deserialize_with = "optional_whole")]
    runtime_port: Option<u16>,
    token_path: Option<PathBuf>,
    lsp_host: Option<String>,
    #[serde(default, deserialize_with = "optional_whole")]
    lsp_port: Option<u16>,
}

/// Where a [`Row`] was found.
struct Place<'a> {
    data_dir: &'a Path,
    file: &'a Path,
    /// Of the project's path; it names both the file and the token's folder.
    hash: &'a str,
    kind: Kind,
}

/// Adds to `live` what only the toolkit knows of, and returns the files that were unusable.
pub fn discover(registry: &Registry, live: &mut Vec<Instance>) -> Unusable {
    let mut unusable = Vec::new();
    // A playtest with saves of its own has the toolkit's files among them.
    let moved = live.iter().filter_map(|it| it.entry.data_dir.clone());
    for data_dir in &Vec::from_iter(data_dirs().into_iter().chain(moved)) {
        let folder = data_dir.join("godot-mcp-toolkit").join("entries");
        let listed = files::list(&folder).map_err(|cause| unusable.push((folder, cause)));
        for file in listed.iter().flatten() {
            let Some(place) = Place::of(data_dir, file) else { continue };
            if let Err(cause) = adopt(registry, &place, live) {
                unusable.push((file.clone(), cause));
            }
        }
    }
    // Only an editor's entry says where its token is. For a game the user may know better.
    if let Some(path) = std::env::var_os(TOKEN_PATH).filter(|path| !path.is_empty()) {
        let adopted = live.iter_mut().filter(|it| *it.id() == id_of(it.process));
        for game in adopted.filter(|it| it.identity().kind == Kind::Game) {
            game.entry.token_path = Some(path.clone().into());
        }
    }
    unusable
}

fn adopt(registry: &Registry, place: &Place, live: &mut Vec<Instance>) -> io::Result<()> {
    let Some(bytes) = files::read(place.file, ENTRY_LIMIT)? else { return Ok(()) };
    let row: Row = text::parse_json(&bytes).map_err(io::Error::other)?;
    let Some(process) = row.process()? else { return Ok(()) };
    let control = Endpoint::new(PROTOCOL, row.address(place.kind)?);
    let (id, lsp) = (id_of(process), row.language_server());
    let is_current = |known: &Entry| {
        known.endpoints.control == control
            && known.endpoints.others.get("lsp") == lsp.as_ref()
            && (place.kind == Kind::Game || known.token_path == row.token_path)
    };
    if live.iter().any(|known| *known.id() == id && is_current(&known.entry))
        || registry.may_be_launching(process, live)
    {
        return Ok(());
    }
    let settings = ProjectSettings::read(&row.project).map_err(io::Error::other)?;
    let token_path = match place.kind {
        Kind::Editor => row.token_path,
        Kind::Game => place.game_token(&settings, process)?,
    };
    let folder = row.project.file_name().unwrap_or_default().to_string_lossy().into();
    let name = settings.name().map_or(folder, String::from);
    let (kind, project) = (place.kind, Some(row.project));
    let identity = Identity { kind, project, ..Identity::with_id(id, name) };
    let mut entry = Entry::new(identity, process, control);
    entry.endpoints.others.extend(lsp.map(|lsp| ("lsp".into(), lsp)));
    (entry.started_at, entry.token_path) = (row.started_at, token_path);
    entry.engine = Some("godot".into());
    registry.adopt(entry, process, live);
    Ok(())
}

impl Row {
    /// The process that wrote it, if that still runs. The file outlives a killed one for ever.
    fn process(&self) -> io::Result<Option<Process>> {
        Ok(Process::find(self.pid)?.filter(|&process| started_in_time(process, self.started_at)))
    }

    fn address(&self, kind: Kind) -> io::Result<Address> {
        let port = match kind {
            Kind::Editor => whole(serde_json::Value::from(self.port)).ok(),
            Kind::Game => self.runtime_port,
        };
        let port = port.filter(|&port| port != 0);
        port.map(Address::local).ok_or_else(|| io::Error::other("it names no port"))
    }

    fn language_server(&self) -> Option<Endpoint> {
        let (host, port) = (self.lsp_host.as_deref().unwrap_or("127.0.0.1"), self.lsp_port?);
        Some(Endpoint::new(Protocol::other("lsp"), format!("{host}:{port}").parse().ok()?))
    }
}

impl<'a> Place<'a> {
    fn of(data_dir: &'a Path, file: &'a Path) -> Option<Self> {
        let name = file.file_name()?.to_str()?;
        let (hash, kind) = match name.strip_suffix(GAME_ENDING) {
            Some(hash) => (hash, Kind::Game),
            None => (name.strip_suffix(".json")?, Kind::Editor),
        };
        Some(Self { data_dir, file, hash, kind })
    }

    /// A playtest has its editor's token file, wherever that is. Any other game has the usual one.
    fn game_token(&self, settings: &ProjectSettings, game: Process) -> io::Result<Option<PathBuf>> {
        let editor_file = self.file.with_file_name(format!("{}.json", self.hash));
        let editor = read_json::<Row>(&editor_file, ENTRY_LIMIT).map_err(io::Error::other)?;
        let process = editor.as_ref().map(Row::process).transpose()?.flatten();
        let editors = editor.and_then(|editor| editor.token_path);
        if process.map(Process::tree).transpose()?.is_some_and(|tree| tree.contains(&game)) {
            return Ok(editors);
        }
        let inside = format!("addons/godot_mcp_toolkit/project_instance_{}/mcp_token", self.hash);
        let usual = settings.user_dirs(self.data_dir).into_iter().map(|dir| dir.join(&inside));
        let places: Vec<_> = usual.chain(editors).collect();
        Ok(places.iter().find(|path| path.is_file()).or(places.first()).cloned())
    }
}

/// The same for every reader, and new at every launch.
fn id_of(process: Process) -> InstanceId {
    InstanceId::derived("tk", process)
}

/// The toolkit follows `XDG_DATA_HOME` or `APPDATA`, which may be different in its process.
fn data_dirs() -> Vec<PathBuf> {
    let base = directories::BaseDirs::new();
    let both = base.map(|base| [base.data_dir().into(), base.home_dir().join(".local/share")]);
    let roaming = std::env::var_os("APPDATA").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let mut dirs: Vec<PathBuf> = roaming.into_iter().chain(both.into_iter().flatten()).collect();
    dirs.dedup();
    dirs
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::properties::seeded(256))]

    #[test]
    fn a_damaged_row_is_passed_over_or_gives_an_entry_that_can_be_read(
        damage in crate::properties::damage(),
        name in r"[0-9a-f]{12}(\.runtime)?\.json",
    ) {
        let folder = tempfile::tempdir().unwrap();
        let (data_dir, file) = (folder.path(), folder.path().join(name));
        let row = serde_json::json!({
            "_key": data_dir, "pid": std::process::id(), "started_at": crate::platform::unix_time(),
            "port": 6550.0, "runtime_port": 6570, "token_path": data_dir.join("token"),
            "lsp_host": "127.0.0.1", "lsp_port": 6005,
        });
        let registry = Registry::open(Some(data_dir.join("registry"))).unwrap();
        let (place, mut live) = (Place::of(data_dir, &file).unwrap(), Vec::new());
        for bytes in [damage.to_json(&row), row.to_string().into()] {
            std::fs::write(&file, bytes).unwrap();
            let _ = adopt(&registry, &place, &mut live);
            for instance in &live {
                let path = registry.instances_dir().join(format!("{}.json", instance.id()));
                Entry::parse(&std::fs::read(path).unwrap()).unwrap();
            }
        }
        assert!(live.iter().any(|it| it.process.pid == std::process::id()));
    }
}
