//! Listing a game's sources. A file is read only if it has changed since the last time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::Manifest;
use crate::engines::{self, Clue, Reach, SourceRule};
use crate::error::{Code, FileContext, Result};
use crate::platform::{changed_at, files};
use crate::registry::Sources;

/// A file's date moves in ticks, so a second change within this may leave no trace in it.
const TICK: Duration = Duration::from_secs(2);
/// How much of a file is searched for clues.
const CLUES_WITHIN: u64 = 32 << 20;

/// What was found in each file, by its path.
pub type Index = BTreeMap<String, Known>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    /// Of its size and dates, unless it had only just changed.
    stamp: Option<u64>,
    digest: u64,
    clues: Vec<Clue>,
}

pub struct Scan<'a> {
    sources: &'a Sources,
    rule: Option<&'static SourceRule>,
    before: &'a Index,
    /// Is shown each folder and each link before it is read.
    watch: &'a mut dyn FnMut(&Path),
    pub index: Index,
    /// When each file in the index last changed.
    pub dates: BTreeMap<String, SystemTime>,
}

impl<'a> Scan<'a> {
    pub fn new(sources: &'a Sources, before: &'a Index, watch: &'a mut dyn FnMut(&Path)) -> Self {
        let rule = sources.engine.as_deref().and_then(engines::source_rule);
        Self { sources, rule, before, watch, index: Index::new(), dates: BTreeMap::new() }
    }

    pub fn run(&mut self) -> Result<Manifest> {
        let Sources { root, globs, files, .. } = self.sources;
        let mut chosen = BTreeMap::new();
        if let Some(rule) = self.rule {
            let paths = self.list(root, rule.marker)?;
            let clues = &mut |path: &str| Ok(self.read(path)?.map(|it| it.clues.clone()));
            chosen.extend((rule.choose)(&paths, clues)?);
        }
        let (left_out, added): (Vec<_>, Vec<_>) = globs.iter().partition(|it| it.starts_with('!'));
        for glob in &added {
            let (matcher, is_plain) = (matcher([glob.as_str()])?, |it: &&str| !has_wildcard(it));
            let base = Vec::from_iter(glob.split('/').take_while(is_plain)).join("/");
            let found = self.list(&root.join(base), None)?.into_iter();
            chosen.extend(found.filter(|it| matcher.is_match(it)).map(|it| (it, Reach::Shared)));
        }
        // Once the sources are named, a program is only what this machine has built from them.
        let are_named = !added.is_empty();
        for file in files {
            let is_shared = file.starts_with(root) && !are_named;
            let reach = if is_shared { Reach::Shared } else { Reach::Local };
            (self.watch)(file);
            chosen.entry(self.name_of(file)).or_insert(reach);
        }
        let (left_out, mut manifest) =
            (matcher(left_out.iter().map(|it| &it[1..]))?, Manifest::default());
        for (path, reach) in chosen.into_iter().filter(|(path, _)| !left_out.is_match(path)) {
            let part =
                if reach == Reach::Shared { &mut manifest.shared } else { &mut manifest.local };
            part.extend(self.read(&path)?.map(|known| (path, known.digest)));
        }
        Ok(manifest)
    }

    /// The files below `base`, but for hidden ones, other tools' and those of a project within.
    fn list(&mut self, base: &Path, marker: Option<&str>) -> Result<BTreeSet<String>> {
        let is_searched = |entry: &DirEntry| {
            let (name, has) = (entry.file_name(), |file| entry.path().join(file).exists());
            let is_foreign = || {
                ["node_modules", "__pycache__"].iter().any(|it| name == *it)
                    || ["pyvenv.cfg", "CACHEDIR.TAG"].into_iter().chain(marker).any(has)
            };
            let is_hidden = name.as_encoded_bytes().starts_with(b".") && !is_marker(entry);
            entry.depth() == 0 || !(is_hidden || entry.file_type().is_dir() && is_foreign())
        };
        // The walk opens a folder before it shows it, and reads it afterwards.
        (self.watch)(base);
        let mut found = BTreeSet::new();
        for entry in WalkDir::new(base).follow_links(true).into_iter().filter_entry(is_searched) {
            let entry = match entry {
                Ok(entry) => entry,
                // A link may lead nowhere, or in a circle.
                Err(fault) if fault.path().is_some_and(Path::is_symlink) => continue,
                Err(fault) => match fault.into_io_error().filter(|it| !is_closed(it)) {
                    Some(cause) => return Err(cause).at("read", base),
                    None => continue,
                },
            };
            if entry.file_type().is_dir() || entry.path_is_symlink() {
                (self.watch)(entry.path());
            }
            // A name that is not Unicode is none that an engine could load.
            if entry.file_type().is_file() && entry.path().to_str().is_some() {
                found.insert(self.name_of(entry.path()));
            }
        }
        Ok(found)
    }

    fn name_of(&self, path: &Path) -> String {
        let name = path.strip_prefix(&self.sources.root).unwrap_or(path).to_string_lossy();
        name.replace(std::path::MAIN_SEPARATOR, "/")
    }

    /// `None` if the game could not read it either.
    fn read(&mut self, name: &str) -> Result<Option<&Known>> {
        if !self.index.contains_key(name) {
            let path = self.sources.root.join(name);
            match self.examine(name, &path) {
                Ok(known) => drop(self.index.insert(name.into(), known)),
                Err(cause) if is_closed(&cause) => {}
                Err(cause) => return Err(cause).at("read", &path),
            }
        }
        Ok(self.index.get(name))
    }

    fn examine(&mut self, name: &str, path: &PathBuf) -> io::Result<Known> {
        let found = path.metadata()?;
        let (stamp, date) = (stamp_of(&found), changed_at(&found));
        self.dates.insert(name.into(), date);
        // A program that is installed elsewhere is large, and is replaced as a whole.
        if Path::new(name).is_absolute() && self.sources.files.contains(path) {
            return Ok(Known { stamp: None, digest: stamp, clues: Vec::new() });
        }
        if let Some(known) = self.before.get(name).filter(|it| it.stamp == Some(stamp)) {
            return Ok(known.clone());
        }
        let stamp = date.elapsed().is_ok_and(|age| age > TICK).then_some(stamp);
        let (mut file, mut start) = (files::open(path)?, Vec::new());
        let find = self.rule.and_then(|rule| (rule.clues_in)(name));
        if find.is_some() {
            file.by_ref().take(CLUES_WITHIN).read_to_end(&mut start)?;
        }
        let clues = find.map(|find| find(&String::from_utf8_lossy(&start))).unwrap_or_default();
        Ok(Known { stamp, digest: digest(start.chain(file))?, clues })
    }
}

/// Engines leave such a file in a folder to say something of it, as in `.gdignore`.
fn is_marker(entry: &DirEntry) -> bool {
    entry.file_type().is_file() && entry.file_name().to_string_lossy().ends_with("ignore")
}

fn is_closed(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied
    )
}

fn stamp_of(found: &Metadata) -> u64 {
    let dates = (found.modified().ok(), changed_at(found));
    xxh3_64(format!("{} {dates:?}", found.len()).as_bytes())
}

/// The same with either line ending. As for git, a file is text unless it starts with a NUL in it.
fn digest(file: impl Read) -> io::Result<u64> {
    let (mut file, mut hasher) = (BufReader::with_capacity(64 << 10, file), Xxh3Default::new());
    let is_text = !file.fill_buf()?.iter().take(8000).any(|&byte| byte == 0);
    let mut part = Vec::new();
    loop {
        part.clear();
        let mut limited = file.by_ref().take(1 << 20);
        match is_text {
            true => limited.read_until(b'\n', &mut part)?,
            false => limited.read_to_end(&mut part)?,
        };
        match part.strip_suffix(b"\r\n").filter(|_| is_text) {
            Some(line) => [line, b"\n"].iter().for_each(|it| hasher.update(it)),
            None if part.is_empty() => return Ok(hasher.digest()),
            None => hasher.update(&part),
        }
    }
}

fn has_wildcard(part: &str) -> bool {
    part.contains(['*', '?', '[', '{'])
}

/// A glob that matches a folder matches all that is in it.
pub fn matcher<'a>(globs: impl IntoIterator<Item = &'a str>) -> Result<GlobSet> {
    let globs = globs.into_iter().map(|glob| glob.trim_end_matches('/'));
    let both = globs.flat_map(|glob| [glob.into(), format!("{glob}/**")]);
    let parsed = both.map(|glob| GlobBuilder::new(&glob).literal_separator(true).build());
    parsed.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).map_err(|cause| {
        Code::InvalidConfig.error(format!("sources: {cause}")).hint("correct that in gmcp.toml")
    })
}
