//! Private files that are whole whenever another process looks.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::sys;
pub use sys::{create_dirs, is_linked, other_owner, private_file as options};

/// The ending of a file that is still being written.
pub const UNFINISHED: &str = "tmp";

/// Opens or creates `path`, making its folder if that is missing.
pub fn create(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    options.create(true);
    in_folder(path, || options.open(path))
}

/// Replaces `path` by rename, so that a reader sees the old bytes or the new.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_draft(path, bytes, |draft| fs::rename(draft, path))
}

/// A quicker [`write_whole`], for a file that a reboot makes worthless: a power cut may empty it.
pub fn write_volatile(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_draft(path, bytes, |draft| sys::replace(draft, path))
}

/// Writes one of the user's own files whole. It keeps its permissions, and a link stays a link.
pub fn write_users_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    /// More than any system follows.
    const MOST_LINKS: usize = 64;
    // Link by link, since the last may name a file that does not exist yet.
    let target = |link: &PathBuf| Some(link.with_file_name(link.read_link().ok()?));
    let path = std::iter::successors(Some(path.into()), target).take(MOST_LINKS).last();
    let path = path.unwrap_or_default();
    let draft = path.with_file_name(format!(".gmcp-{}.tmp", crate::text::random(8)));
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&draft, bytes)?;
        if let Ok(old) = path.metadata() {
            fs::set_permissions(&draft, old.permissions())?;
        }
        fs::rename(&draft, &path)
    };
    write().inspect_err(|_| remove(&draft))
}

/// A name beside `path` for a file that is not ready to be seen.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_extension(format!("{}.{UNFINISHED}", crate::text::random(8)))
}

fn write_draft(path: &Path, bytes: &[u8], put: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = draft_of(path);
    let written = in_folder(path, || {
        options().write(true).create(true).open(&draft)?.write_all(bytes)?;
        unshared(|| put(&draft))
    });
    written.inspect_err(|_| remove(&draft))
}

pub fn open(path: &Path) -> io::Result<File> {
    unshared(|| options().read(true).open(path))
}

/// Reads a file of at most `limit` bytes; `None` if there is none.
pub fn read(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    match open(path) {
        Ok(file) => read_open(&file, limit).map(Some),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cause),
    }
}

pub fn read_open(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(2048);
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let cause = format!("it is over the limit of {} KiB", limit / 1024);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// The paths in `folder`; none if it is missing.
pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Ok(found) => found.map(|item| Ok(item?.path())).collect(),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(cause) => Err(cause),
    }
}

/// Removes a file if it can. What stays behind is swept later.
pub fn remove(path: &Path) {
    let _ = unshared(|| fs::remove_file(path));
}

/// The folder can be deleted at any moment, also between its creation and `step`.
fn in_folder<T>(path: &Path, mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..3 {
        match (unshared(&mut step), path.parent()) {
            (Err(cause), Some(folder)) if cause.kind() == io::ErrorKind::NotFound => {
                match create_dirs(folder) {
                    Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
                    _ => {}
                }
            }
            (done, _) => return done,
        }
    }
    step()
}

/// On Windows a reader or a virus scanner can keep a file from being replaced for a moment.
fn unshared<T>(mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for pause in [1, 2, 5, 10, 20, 50, 100, 200] {
        match step() {
            Err(cause) if sys::is_sharing_violation(&cause) => {
                std::thread::sleep(Duration::from_millis(pause));
            }
            done => return done,
        }
    }
    step()
}

/// When `path` was made, where that is known.
pub fn made_at(path: &Path) -> Option<std::time::SystemTime> {
    let found = path.metadata().ok()?;
    // Wine gives the time of the last change in its place.
    found.created().ok().filter(|&made| !cfg!(windows) || found.modified().ok() != Some(made))
}
