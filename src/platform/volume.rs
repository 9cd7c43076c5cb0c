//! What kind of place a folder is, for `gmcp doctor`.

use std::io;
use std::path::Path;

pub struct FileSystem {
    pub name: String,
    /// Other machines may see it, and their pids, clocks and ports mean nothing here.
    pub is_remote: bool,
}

#[cfg(target_os = "linux")]
pub fn file_system(folder: &Path) -> io::Result<FileSystem> {
    let (name, is_remote) = match rustix::fs::statfs(folder)?.f_type as u32 {
        0xef53 => ("ext4", false),
        0x5846_5342 => ("xfs", false),
        0x9123_683e => ("btrfs", false),
        0x2fc1_2fc1 => ("zfs", false),
        0x0102_1994 => ("tmpfs", false),
        0x794c_7630 => ("overlayfs", false),
        0x6573_5546 => ("FUSE", false),
        0x6969 => ("NFS", true),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => ("SMB", true),
        0x0102_1997 => ("9p", true),
        0x00c3_6400 => ("Ceph", true),
        other => return Ok(FileSystem { name: format!("type {other:#x}"), is_remote: false }),
    };
    Ok(FileSystem { name: name.into(), is_remote })
}

#[cfg(target_os = "macos")]
pub fn file_system(folder: &Path) -> io::Result<FileSystem> {
    let found = rustix::fs::statfs(folder)?;
    let name = found.f_fstypename.iter().take_while(|&&c| c != 0).map(|&c| char::from(c as u8));
    Ok(FileSystem { name: name.collect(), is_remote: found.f_flags & libc::MNT_LOCAL as u32 == 0 })
}

#[cfg(windows)]
pub fn file_system(folder: &Path) -> io::Result<FileSystem> {
    use std::path::{Component, Prefix};
    // A mapped drive resolves to its share.
    let is_remote = matches!(
        folder.canonicalize()?.components().next(),
        Some(Component::Prefix(start)) if matches!(start.kind(), Prefix::VerbatimUNC(..))
    );
    Ok(FileSystem { name: if is_remote { "a share" } else { "a drive" }.into(), is_remote })
}

/// The folder's permission bits, where the system has them.
pub fn mode(folder: &Path) -> io::Result<Option<u32>> {
    #[cfg(unix)]
    let bits = |found| Some(std::os::unix::fs::MetadataExt::mode(&found) & 0o777);
    #[cfg(not(unix))]
    let bits = |_| None;
    folder.metadata().map(bits)
}
