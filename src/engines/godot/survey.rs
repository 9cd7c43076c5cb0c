//! One walk through a project and its cache, which reads no file but the project's settings.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::{DirEntry, WalkDir};

use super::{PROJECT_FILE, ProjectSettings, cache, declared};
use crate::error::{FileContext, Result};

/// What every editor can import.
const ASSETS: &str = "png jpg jpeg webp svg bmp tga exr hdr wav ogg mp3 \
                      ttf otf woff woff2 ttc otc pfb pfm fnt font gltf glb obj dae escn csv glsl";
/// What it imports only if that is switched on.
const OPTIONAL_ASSETS: &str = "fbx blend";
/// A file system's clock moves in ticks, so a second change within this may leave no trace.
const TICK: Duration = Duration::from_millis(20);

/// By their paths below the project, with `/` on every system.
pub type Files = BTreeMap<String, FileState>;

/// What tells that a file has changed, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileState {
    pub size: u64,
    pub modified: Option<SystemTime>,
}

impl From<Metadata> for FileState {
    fn from(found: Metadata) -> Self {
        Self { size: found.len(), modified: found.modified().ok() }
    }
}

/// Who imports a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Importer {
    BuiltIn,
    /// A plugin, or a part of Godot that may be off.
    Optional,
}

pub struct Survey {
    pub project: PathBuf,
    pub settings: ProjectSettings,
    /// Those that Godot sees.
    pub files: Files,
    /// Those of the cache that matter to a game.
    pub cached: Files,
    /// The folder in which gmcp keeps what it knows of the cache.
    pub notes: PathBuf,
    began: SystemTime,
}

impl Survey {
    pub fn of(project: &Path) -> Result<Self> {
        let (settings, began) = (ProjectSettings::read(project)?, SystemTime::now());
        let cache = project.join(settings.cache_folder());
        let is_seen = |it: &DirEntry| {
            let has = |name| it.file_type().is_dir() && it.path().join(name).exists();
            !is_hidden(it) && it.path() != cache && !has(".gdignore") && !has(PROJECT_FILE)
        };
        let files = walk(project, project, is_seen)?;
        let matters = |it: &DirEntry| it.path().strip_prefix(&cache).is_ok_and(cache::matters);
        let cached = walk(project, &cache, matters)?;
        let notes = settings.notes_folder(project);
        Ok(Self { project: project.into(), settings, files, cached, notes, began })
    }

    /// Who has to import `path` before a game starts, if anybody. This alone decides which assets
    /// matter. `of_plugins` are the endings that the project's own importers take.
    pub fn importer(&self, path: &str, of_plugins: &str) -> Option<Importer> {
        if has_ending(path, ASSETS) {
            return Some(Importer::BuiltIn);
        }
        let is_asset = has_ending(path, OPTIONAL_ASSETS)
            || has_ending(path, of_plugins)
            || self.files.contains_key(&format!("{path}.import"));
        is_asset.then_some(Importer::Optional)
    }

    pub fn state(&self, path: &str) -> Option<FileState> {
        self.files.get(path).or_else(|| self.cached.get(path)).copied()
    }

    /// A digest that stays the same for as long as nothing changes that the cache depends on.
    pub fn dates(&self) -> u64 {
        // Any other file counts by its name, since a plugin may import it.
        let matters = |path: &str| declared::may_declare(path) || self.importer(path, "").is_some();
        let files = self.files.iter().map(|(path, state)| (path, matters(path).then_some(state)));
        digest((Vec::from_iter(files), &self.cached))
    }

    /// Whether every file is old enough for its next change to show.
    pub fn is_settled(&self) -> bool {
        let age = |at| self.began.duration_since(at).unwrap_or_else(|ahead| ahead.duration());
        let states = self.files.values().chain(self.cached.values());
        states.filter_map(|it| it.modified).all(|at| age(at) > TICK)
    }
}

/// The files in `folder`, named from `root`. Like Godot, it follows links.
pub fn walk(root: &Path, folder: &Path, is_wanted: impl Fn(&DirEntry) -> bool) -> Result<Files> {
    let entries = WalkDir::new(folder).follow_links(true).into_iter();
    let mut files = Files::new();
    for entry in entries.filter_entry(|it| it.depth() == 0 || is_wanted(it)) {
        match entry.and_then(|it| Ok((it.metadata()?, it))) {
            Ok((found, entry)) if found.is_file() => {
                // Godot cannot name a file whose path is not Unicode.
                let name = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
                let name = name.map(|it| it.replace(std::path::MAIN_SEPARATOR, "/"));
                files.extend(name.map(|name| (name, found.into())));
            }
            Ok(_) => {}
            Err(fault) => {
                let path = fault.path().unwrap_or(folder).to_owned();
                // A link may lead nowhere, or in a circle.
                if let Some(cause) = fault.into_io_error().filter(|_| !path.is_symlink()) {
                    if_open::<()>(Err(cause), &path)?;
                }
            }
        }
    }
    Ok(files)
}

pub fn is_hidden(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(b".")
}

pub fn ending(path: &str) -> &str {
    path.rsplit_once('.').map(|it| it.1).filter(|it| !it.contains('/')).unwrap_or_default()
}

/// `endings` have spaces between them.
pub fn has_ending(path: &str, endings: &str) -> bool {
    let own = ending(path);
    endings.split_whitespace().any(|it| own.eq_ignore_ascii_case(it))
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// `None` for what Godot cannot open either, and so does not import.
pub fn if_open<T>(read: io::Result<T>, path: &Path) -> Result<Option<T>> {
    use io::ErrorKind::{NotFound, PermissionDenied};
    match read {
        Err(cause) if matches!(cause.kind(), NotFound | PermissionDenied) => Ok(None),
        read => read.map(Some).at("read", path),
    }
}
