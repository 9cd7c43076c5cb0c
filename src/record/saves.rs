//! The saves that a game was started with, as a record carries them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::error::{Code, FileContext, Result};
use crate::platform::files;
use crate::registry::StartingSaves;

/// Of all the files together.
const LARGEST: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Saves {
    /// They may be a person's, and are never read.
    #[default]
    Unknown,
    Empty,
    /// Those that the process before it had left.
    Kept,
    Copy {
        of: PathBuf,
        /// In base64, by their paths. `None` if they are too large, or have changed since.
        files: Option<BTreeMap<String, String>>,
    },
}

impl Saves {
    /// Of a game that was started at `launch`, in Unix seconds.
    pub fn of(given: Option<&StartingSaves>, launch: f64) -> Self {
        match given {
            None => Self::Unknown,
            Some(StartingSaves::Empty) => Self::Empty,
            Some(StartingSaves::Kept) => Self::Kept,
            Some(StartingSaves::Copy(of)) => {
                Self::Copy { of: of.clone(), files: pack(of, launch).ok() }
            }
        }
    }

    /// Each that it carries, with its path inside the folder.
    pub fn files(&self) -> Result<Option<BTreeMap<&str, Vec<u8>>>> {
        let Self::Copy { files: Some(packed), .. } = self else { return Ok(None) };
        let unpack = |name: &str, contents| {
            let mut parts = Path::new(name).components();
            let is_inside = parts.all(|it| matches!(it, Component::Normal(_))) && !name.is_empty();
            BASE64_STANDARD.decode(contents).ok().filter(|_| is_inside).ok_or_else(|| {
                Code::InvalidParams
                    .error(format!("the record's save {name:?} is damaged"))
                    .hint("get the record again, as gmcp wrote it")
            })
        };
        packed.iter().map(|(name, it)| Ok(Some((name.as_str(), unpack(name, it)?)))).collect()
    }

    /// Whether the folder that it was copied from is on this machine, and the same.
    pub fn is_at_hand(&self) -> bool {
        matches!(self, Self::Copy { of, files } if *files == pack(of, f64::INFINITY).ok())
    }

    /// Writes its files into `folder`. False if it has none.
    pub fn unpack(&self, folder: &Path) -> Result<bool> {
        let Some(all) = self.files()? else { return Ok(false) };
        files::create_dirs(folder).at("create", folder)?;
        for (name, bytes) in all {
            files::write_whole(&folder.join(name), &bytes).at("write", folder)?;
        }
        Ok(true)
    }
}

fn pack(folder: &Path, launch: f64) -> io::Result<BTreeMap<String, String>> {
    let (mut packed, mut left) = (BTreeMap::new(), LARGEST);
    for found in WalkDir::new(folder).follow_links(true) {
        let found = found?;
        let changed = found.metadata()?.modified()?.duration_since(UNIX_EPOCH);
        if changed.is_ok_and(|changed| changed.as_secs_f64() > launch) {
            return Err(io::Error::other("they have changed since the launch"));
        }
        // Even a folder counts, so that a huge tree is given up on.
        left = left.checked_sub(100).ok_or(io::ErrorKind::FileTooLarge)?;
        if found.file_type().is_file() {
            let bytes = files::read(found.path(), left as u64)?.ok_or(io::ErrorKind::NotFound)?;
            left = left.saturating_sub(bytes.len());
            let inside = found.path().strip_prefix(folder).map_err(io::Error::other)?;
            let parts = Vec::from_iter(inside.iter().map(|part| part.to_string_lossy()));
            packed.insert(parts.join("/"), BASE64_STANDARD.encode(bytes));
        }
    }
    Ok(packed)
}
