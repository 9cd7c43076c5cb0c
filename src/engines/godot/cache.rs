//! What Godot's cache holds. A game finds its assets, classes and uids there, and only an editor
//! writes it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::bytes::Bytes;
use super::declared::Class;
use crate::error::{FileContext, Result};
use crate::platform::files;

const CLASSES: &str = "global_script_class_cache.cfg";
const UIDS: &str = "uid_cache.bin";
const EXTENSIONS: &str = "extension_list.cfg";
/// The editor's record of each file, which it writes when a scan is complete. A version follows.
pub const SCAN: &str = "editor/filesystem_cache";
const LIMIT: u64 = 1 << 30;

/// Whether a file or folder, named from the cache's folder, is one that [`Cache`] or a game reads.
pub fn matters(path: &Path) -> bool {
    let is_scan = path.starts_with("editor")
        && path
            .file_name()
            .is_some_and(|it| it.as_encoded_bytes().starts_with(b"filesystem_cache"));
    is_scan
        || path.starts_with("imported")
        || [CLASSES, UIDS, EXTENSIONS, "editor"].iter().any(|it| path == Path::new(it))
}

/// The start of the names of what was made of `asset`, from the cache's folder.
pub fn imported_as(asset: &str) -> String {
    let name = asset.rsplit('/').next().unwrap_or_default();
    format!("imported/{name}-{:x}", md5::compute(format!("res://{asset}")))
}

/// Its paths lack the `res://`. What is missing or damaged counts as empty, as it does for Godot.
pub struct Cache {
    /// By path.
    pub classes: BTreeMap<String, Class>,
    pub uids: BTreeMap<u64, String>,
    pub extensions: BTreeSet<String>,
    /// The line of each file in the last scan.
    pub scanned: BTreeMap<String, String>,
}

impl Cache {
    /// `scan` is the file of the last scan, if there is one.
    pub fn read(folder: &Path, scan: Option<&Path>) -> Result<Self> {
        let bytes =
            |path: &Path| files::read(path, LIMIT).at("read", path).map(Option::unwrap_or_default);
        let text = |path: &Path| bytes(path).map(|it| String::from_utf8_lossy(&it).into_owned());
        Ok(Self {
            classes: classes(&text(&folder.join(CLASSES))?),
            uids: uids(&bytes(&folder.join(UIDS))?).unwrap_or_default(),
            extensions: text(&folder.join(EXTENSIONS))?.lines().map(local).collect(),
            scanned: scanned(&scan.map(text).transpose()?.unwrap_or_default()),
        })
    }
}

pub fn local(path: &str) -> String {
    path.trim().trim_start_matches("res://").into()
}

fn classes(text: &str) -> BTreeMap<String, Class> {
    let class = |entry: &str| {
        let field = |name: &str| {
            let start = format!("\"{name}\": ");
            let value = entry.lines().find_map(|line| line.strip_prefix(&start))?;
            serde_json::from_str::<String>(value.trim_matches(['&', ','])).ok()
        };
        Some((local(&field("path")?), Class { name: field("class")?, base: field("base") }))
    };
    text.split("\n}").filter_map(class).collect()
}

/// Of two entries for one uid, the later holds.
fn uids(bytes: &[u8]) -> Option<BTreeMap<u64, String>> {
    let mut bytes = Bytes(bytes);
    (0..bytes.u32()?).map(|_| Some((bytes.u64()?, local(&bytes.text()?)))).collect()
}

fn scanned(text: &str) -> BTreeMap<String, String> {
    let (mut files, mut folder) = (BTreeMap::new(), String::new());
    for (name, rest) in text.lines().filter_map(|line| line.split_once("::")) {
        match name {
            "" => folder = local(rest.split("::").next().unwrap_or_default()),
            name => _ = files.insert(format!("{folder}{name}"), rest.into()),
        }
    }
    files
}
