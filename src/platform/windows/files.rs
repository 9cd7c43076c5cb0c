//! Who owns a file, which file it is, and who else has it open or locked.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING, ERROR_LOCK_VIOLATION, ERROR_NO_SYSTEM_RESOURCES,
    ERROR_SHARING_VIOLATION, ERROR_TOO_MANY_OPEN_FILES, HANDLE, LocalFree,
};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, GetNamedSecurityInfoW, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    EqualSid, GetTokenInformation, IsWellKnownSid, OWNER_SECURITY_INFORMATION, PSID, TOKEN_USER,
    TokenUser, WinBuiltinAdministratorsSid, WinLocalSystemSid,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, GetFileInformationByHandle, LOCKFILE_EXCLUSIVE_LOCK,
    LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::{DeviceIoControl, OVERLAPPED};

use super::checked;

/// Access is inherited from the folder above, and `%USERPROFILE%` admits no other user.
pub fn create_dirs(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)
}

/// The standard library's default lets others read, write, rename and delete an open file.
pub fn private_file() -> OpenOptions {
    OpenOptions::new()
}

/// Without this, a write beyond the end of `file` fills the gap with zeroes that take room.
pub fn allow_holes(file: &File) -> io::Result<()> {
    /// From `<winioctl.h>`.
    const FSCTL_SET_SPARSE: u32 = 0x0009_00c4;
    let (handle, none, mut returned) = (file.as_raw_handle(), null_mut(), 0);
    // SAFETY: the handle is open, the request takes no buffers, and `returned` is writable.
    checked(unsafe {
        DeviceIoControl(handle, FSCTL_SET_SPARSE, none, 0, none, 0, &mut returned, null_mut())
    })
}

/// The owner, if it is not this user.
pub fn other_owner(folder: &Path) -> Option<String> {
    let name: Vec<u16> = folder.as_os_str().encode_wide().chain([0]).collect();
    let (mut owner, mut descriptor) = (null_mut(), null_mut());
    // SAFETY: `name` ends with a null. `owner` stays null or points into `descriptor`, which is
    // ours to free and outlives its use.
    unsafe {
        GetNamedSecurityInfoW(
            name.as_ptr(),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION,
            &mut owner,
            null_mut(),
            null_mut(),
            null_mut(),
            &mut descriptor,
        );
        let other = (!owner.is_null() && !is_trusted(owner)).then(|| spelled(owner));
        LocalFree(descriptor);
        other
    }
}

/// What an elevated process creates belongs to the administrators, who can read anything anyway.
///
/// # Safety
/// `owner` is a valid SID.
unsafe fn is_trusted(owner: PSID) -> bool {
    /// What `GetCurrentProcessToken`, an inline function of the SDK, returns.
    const OWN_TOKEN: HANDLE = -4_isize as HANDLE;
    // Room for a `TOKEN_USER` and the longest SID, which follows it.
    let mut words = [0_u64; 16];
    let (user, size) = (words.as_mut_ptr().cast::<TOKEN_USER>(), size_of_val(&words) as u32);
    // SAFETY: by the caller's promise; `user` has room for `size` bytes and is read once filled.
    unsafe {
        let is_us = GetTokenInformation(OWN_TOKEN, TokenUser, user.cast(), size, &mut 0) != 0
            && EqualSid((*user).User.Sid, owner) != 0;
        let above_us = [WinBuiltinAdministratorsSid, WinLocalSystemSid];
        is_us || above_us.into_iter().any(|known| IsWellKnownSid(owner, known) != 0)
    }
}

/// # Safety
/// `sid` is a valid SID.
unsafe fn spelled(sid: PSID) -> String {
    let mut text = null_mut();
    // SAFETY: on success `text` ends with a null and is ours to free.
    unsafe {
        if ConvertSidToStringSidW(sid, &mut text) == 0 {
            return "unknown".into();
        }
        let units: Vec<u16> = (0..).map(|at| *text.add(at)).take_while(|&unit| unit != 0).collect();
        LocalFree(text.cast());
        String::from_utf16_lossy(&units)
    }
}

/// Whether `path` still names the open `file`.
pub fn is_linked(file: &File, path: &Path) -> bool {
    // Asking for no access at all conflicts with nobody's sharing mode.
    let named = OpenOptions::new().access_mode(0).open(path).and_then(|named| identity(&named));
    matches!((identity(file), named), (Ok(open), Ok(named)) if open == named)
}

fn identity(file: &File) -> io::Result<[u32; 3]> {
    let mut facts = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open and `facts` is writable.
    checked(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut facts) })?;
    Ok([facts.dwVolumeSerialNumber, facts.nFileIndexHigh, facts.nFileIndexLow])
}

/// The high half of the offset of the one byte that is locked, which is 2^62. Nobody else can read
/// locked bytes here, so the lock keeps clear of the contents, which makes it advisory as on Unix.
const FAR_PAST_THE_END: u32 = 1 << 30;

pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    lock(file, LOCKFILE_FAIL_IMMEDIATELY | LOCKFILE_EXCLUSIVE_LOCK)
}

pub fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    lock(file, LOCKFILE_FAIL_IMMEDIATELY)
}

fn lock(file: &File, flags: u32) -> Result<(), TryLockError> {
    let mut at = OVERLAPPED::default();
    at.Anonymous.Anonymous.OffsetHigh = FAR_PAST_THE_END;
    // SAFETY: the handle is open and synchronous, so `at` is not used after the call.
    let locked = checked(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut at) });
    locked.map_err(|cause| match code(&cause) {
        Some(ERROR_LOCK_VIOLATION) => TryLockError::WouldBlock,
        _ => TryLockError::Error(cause),
    })
}

pub fn unlock(file: &File) -> io::Result<()> {
    // SAFETY: the handle is open.
    checked(unsafe { UnlockFile(file.as_raw_handle(), 0, FAR_PAST_THE_END, 1, 0) })
}

/// Whether another process has the file open in a way that will pass. Replacing an open file, or
/// opening one that is being deleted, is reported as a plain denial of access.
pub fn is_sharing_violation(cause: &io::Error) -> bool {
    matches!(
        code(cause),
        Some(ERROR_SHARING_VIOLATION | ERROR_ACCESS_DENIED | ERROR_DELETE_PENDING)
    )
}

pub fn is_out_of_descriptors(cause: &io::Error) -> bool {
    matches!(code(cause), Some(ERROR_TOO_MANY_OPEN_FILES | ERROR_NO_SYSTEM_RESOURCES))
}

fn code(cause: &io::Error) -> Option<u32> {
    cause.raw_os_error().map(i32::cast_unsigned)
}
