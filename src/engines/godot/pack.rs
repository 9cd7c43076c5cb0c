//! Godot's `.pck` files, alone or at the end of an executable.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::cache::local;

const MAGIC: &[u8; 4] = b"GDPC";
/// Of a pack's list of files, or of one file.
const ENCRYPTED: u32 = 1;
const OFFSETS_ARE_RELATIVE: u32 = 2;

/// Where a pack starts in `path`, if there is one in it.
pub fn start_in(path: &Path) -> io::Result<Option<u64>> {
    let mut file = File::open(path)?;
    let has_magic = |file: &mut File, at| {
        file.seek(SeekFrom::Start(at))?;
        Ok::<_, io::Error>(&read::<4>(file)? == MAGIC)
    };
    // One that is embedded is followed by its size, and the magic again.
    let Some(trailer) = file.metadata()?.len().checked_sub(12) else { return Ok(None) };
    if has_magic(&mut file, 0)? {
        return Ok(Some(0));
    }
    if !has_magic(&mut file, trailer + 8)? {
        return Ok(None);
    }
    file.seek(SeekFrom::Start(trailer))?;
    let Some(start) = trailer.checked_sub(read_u64(&mut file)?) else { return Ok(None) };
    Ok(has_magic(&mut file, start)?.then_some(start))
}

pub struct Pack {
    path: PathBuf,
    /// The offset and size of each, unless it is encrypted.
    files: BTreeMap<String, Option<(u64, u64)>>,
}

impl Pack {
    /// `None` for one that is encrypted, or of a format that this does not know.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let Some(start) = start_in(path)? else { return Ok(None) };
        let file = &mut BufReader::new(File::open(path)?);
        file.seek(SeekFrom::Start(start + 4))?;
        let (format, _engine) = (read_u32(file)?, read::<12>(file)?);
        let (flags, base) = (read_u32(file)?, read_u64(file)?);
        let is_relative = format > 2 || flags & OFFSETS_ARE_RELATIVE != 0;
        let base = base.saturating_add(if is_relative { start } else { 0 });
        let list = match format {
            _ if flags & ENCRYPTED != 0 => return Ok(None),
            2 => start + 96,
            3 => start.saturating_add(read_u64(file)?),
            _ => return Ok(None),
        };
        file.seek(SeekFrom::Start(list))?;
        let mut files = BTreeMap::new();
        for _ in 0..read_u32(file)? {
            let (length, mut name) = (read_u32(file)?, Vec::new());
            file.take(length.min(1 << 16).into()).read_to_end(&mut name)?;
            let place = (base.saturating_add(read_u64(file)?), read_u64(file)?);
            let (_md5, flags) = (read::<16>(file)?, read_u32(file)?);
            let name = local(String::from_utf8_lossy(&name).trim_end_matches('\0'));
            files.insert(name, (flags & ENCRYPTED == 0).then_some(place));
        }
        Ok(Some(Self { path: path.into(), files }))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// `None` if it is missing or encrypted.
    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let Some(&Some((offset, size))) = self.files.get(name) else { return Ok(None) };
        let (mut file, mut bytes) = (File::open(&self.path)?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        file.take(size.min(16 << 20)).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }
}

fn read<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn read_u32(from: &mut impl Read) -> io::Result<u32> {
    read(from).map(u32::from_le_bytes)
}

fn read_u64(from: &mut impl Read) -> io::Result<u64> {
    read(from).map(u64::from_le_bytes)
}
