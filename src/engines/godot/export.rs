//! An exported game: an engine without the editor, and a pack that takes the place of the project.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::ProjectSettings;
use super::pack::{self, Pack};
use super::survey::FileState;
use crate::error::{Code, FileContext, Result};
use crate::plan::{Clock, Plan};
use crate::sync::lock;

/// The endings of the executables that Godot exports beside a script or a console program.
const BINARIES: [&str; 6] = ["exe", "x86_64", "x86_32", "arm64", "arm32", "rv64"];

pub struct Export {
    /// What the command runs.
    pub program: PathBuf,
    pub pack: PathBuf,
}

impl Export {
    /// The export that `program` is, by the places where Godot looks for its pack. What cannot be
    /// read cannot be started as one either.
    pub fn of(program: &Path) -> Option<Self> {
        let binary = binary(program);
        let packs = [binary.with_extension("pck"), binary.with_added_extension("pck")];
        let in_bundle = packs.iter().filter_map(|it| {
            let contents = it.parent().filter(|it| it.ends_with("Contents/MacOS"))?.parent()?;
            Some(contents.join("Resources").join(it.file_name()?))
        });
        let mut places = [binary.clone()].into_iter().chain(in_bundle).chain(packs.clone());
        let pack = places.find(|it| it.is_file() && matches!(pack::start_in(it), Ok(Some(_))))?;
        Some(Self { program: program.into(), pack })
    }

    pub fn files(self) -> Vec<PathBuf> {
        let mut files = vec![self.program.clone(), binary(&self.program), self.pack];
        files.dedup();
        files
    }

    fn open(&self) -> Result<Option<Pack>> {
        Pack::open(&self.pack).at("read", &self.pack)
    }

    /// `None` if gmcp cannot read them, as in an encrypted pack.
    pub fn settings(&self) -> Result<Option<ProjectSettings>> {
        let Some(pack) = self.open()? else { return Ok(None) };
        let packed = pack.read("project.binary").at("read", &self.pack)?;
        let folder = self.program.parent().unwrap_or(Path::new(""));
        packed.map(|bytes| ProjectSettings::of_export(&bytes, folder)).transpose()
    }

    /// Fails if the export would not answer, or would ignore the plan's clock or seed.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let needs_clock = plan.clock == Clock::Stepped || plan.seed.is_some();
        // It has a server of its own, or none is wanted.
        if plan.protocol.is_some() && !needs_clock {
            return Ok(());
        }
        let Some(pack) = self.open()? else { return Ok(()) };
        let has = |script: &str| {
            let mut addon = pack.names().filter_map(|it| it.strip_prefix("addons/gmcp/"));
            addon.any(|it| it.trim_end_matches('c').ends_with(script))
        };
        let settings = self.settings()?;
        let is_unset = |key| settings.as_ref().is_some_and(|it| !it.is_set(key));
        let (fault, hint) = if !has("host.gd") || is_unset("autoload/Gmcp") {
            (
                "was exported without the gmcp addon",
                "run `gmcp init godot` in its project, and export it with debug and with \
                 addons/gmcp; if it has a server of its own, name its --protocol",
            )
        } else if is_unset("gmcp/runtime/enable_in_release") && is_release(&binary(&self.program))?
        {
            (
                "is a release export, in which the gmcp addon is off",
                "export it with debug, or with the setting gmcp/runtime/enable_in_release",
            )
        } else if needs_clock && !has("clock.gd") {
            (
                "has an addon that is too old for a clock or a seed",
                "run `gmcp init godot` in its project, and export it again",
            )
        } else {
            return Ok(());
        };
        let message = format!("{} {fault}, so it cannot be driven", self.pack.display());
        Err(Code::InvalidConfig.error(message).hint(hint))
    }
}

/// The engine itself, if `program` is the script or console program that Godot exports to run it.
fn binary(program: &Path) -> PathBuf {
    let name = program.to_str().unwrap_or_default();
    let stem = name.strip_suffix(".console.exe").or_else(|| name.strip_suffix(".sh"));
    let beside = stem.into_iter().flat_map(|it| BINARIES.map(|ending| format!("{it}.{ending}")));
    beside.map(PathBuf::from).find(|it| it.is_file()).unwrap_or_else(|| program.into())
}

/// By the options in its help. Running it to ask could start the game, if it is a wrapper.
fn is_release(binary: &Path) -> Result<bool> {
    // A pool asks before each start.
    static KNOWN: Mutex<BTreeMap<PathBuf, (FileState, bool)>> = Mutex::new(BTreeMap::new());
    if !binary.try_exists().at("read", binary)? {
        return Ok(false);
    }
    let state = FileState::from(binary.metadata().at("read", binary)?);
    if let Some(&(_, known)) = lock(&KNOWN).get(binary).filter(|it| it.0 == state) {
        return Ok(known);
    }
    let end = pack::start_in(binary).at("read", binary)?.unwrap_or(state.size).min(512 << 20);
    let mut code = Vec::new();
    File::open(binary).and_then(|it| it.take(end).read_to_end(&mut code)).at("read", binary)?;
    let has = |option: &str| memchr::memmem::find(&code, option.as_bytes()).is_some();
    let is_release = !has("--debug-collisions") && has("--fixed-fps");
    lock(&KNOWN).insert(binary.into(), (state, is_release));
    Ok(is_release)
}
