//! Bounding files that another program writes without end, and never opens again.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use super::files;

/// How much of a file's start is kept. It is cut back to this once it is twice as long.
const KEPT: u64 = 2 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// Cuts its files until it is dropped.
pub struct SizeCap {
    _alive: Sender<()>,
}

impl SizeCap {
    pub fn new(paths: Vec<PathBuf>) -> io::Result<Self> {
        let (_alive, dropped) = mpsc::channel();
        std::thread::Builder::new().name("size cap".into()).spawn(move || {
            let mut unnamed = Vec::new();
            while dropped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                cut_all(&paths, &mut unnamed);
            }
        })?;
        Ok(Self { _alive })
    }
}

/// What fails is tried again at the next look.
fn cut_all(paths: &[PathBuf], unnamed: &mut Vec<File>) {
    let is_long = |it: io::Result<std::fs::Metadata>| it.is_ok_and(|it| it.len() > 2 * KEPT);
    for file in unnamed.iter().filter(|file| is_long(file.metadata())) {
        let _ = file.set_len(0);
    }
    let long = paths.iter().filter(|path| is_long(path.metadata()));
    unnamed.extend(long.filter_map(|path| cut(path).ok()?));
}

/// The writer goes on at its old offset, after a hole that takes no room but makes the file look
/// ever longer. So where an open file can lose its name, a copy of its start takes that.
fn cut(path: &Path) -> io::Result<Option<File>> {
    let file = files::options().read(true).write(true).open(path)?;
    #[cfg(windows)]
    super::sys::allow_holes(&file)?;
    file.set_len(KEPT)?;
    if cfg!(windows) {
        return Ok(None);
    }
    let mut start = Vec::new();
    (&file).take(KEPT).read_to_end(&mut start)?;
    files::write_whole(path, &start)?;
    Ok(Some(file))
}

#[cfg(test)]
mod tests {
    #[cfg(unix)]
    #[test]
    fn a_file_keeps_its_start_and_takes_no_more_room_however_much_is_written() {
        use std::io::Write;
        use std::os::unix::fs::MetadataExt;

        use super::*;

        let folder = tempfile::tempdir().unwrap();
        let paths = [folder.path().join("log"), folder.path().join("missing")];
        let (mut writer, mut unnamed) = (File::create(&paths[0]).unwrap(), Vec::new());
        for round in 0..8 {
            writer.write_all(&vec![round; 3 << 20]).unwrap();
            cut_all(&paths, &mut unnamed);
            assert!(writer.metadata().unwrap().blocks() * 512 <= 2 * KEPT, "round {round}");
        }
        assert!(std::fs::read(&paths[0]).unwrap() == vec![0; KEPT as usize]);
        assert_eq!(files::list(folder.path()).unwrap(), paths[..1]);
    }
}
