//! Identifying, watching and ending a process.

use std::ffi::{OsString, c_void};
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::ptr::null_mut;
use std::sync::Arc;

use tokio::sync::Notify;
use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemProcessInformation,
};
use windows_sys::Win32::Foundation::{
    ERROR_INVALID_PARAMETER, FILETIME, HANDLE, HWND, INVALID_HANDLE_VALUE, LPARAM,
    STATUS_INFO_LENGTH_MISMATCH, WAIT_OBJECT_0,
};
use windows_sys::Win32::System::Threading::{
    GetProcessId, GetProcessTimes, INFINITE, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
    PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, QueryFullProcessImageNameW,
    RegisterWaitForSingleObject, TerminateProcess, UnregisterWaitEx, WT_EXECUTEONLYONCE,
    WaitForSingleObject,
};
use windows_sys::Win32::System::WindowsProgramming::SYSTEM_PROCESS_INFORMATION;
use windows_sys::Win32::UI::WindowsAndMessaging::{
    EnumWindows, GetWindowThreadProcessId, IsWindowVisible, PostMessageW, WM_CLOSE,
};
use windows_sys::core::BOOL;

use super::{checked, owned};
use crate::platform::Stop;

fn open(pid: u32, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes no pointers, and the handle is new.
    unsafe { owned(OpenProcess(access, 0, pid)) }
}

/// Tenths of microseconds since 1601, as the date was then.
pub fn start_of(pid: u32) -> io::Result<Option<u64>> {
    let process = match open(pid, PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE) {
        Ok(process) => process,
        Err(cause) if cause.raw_os_error() == Some(ERROR_INVALID_PARAMETER.cast_signed()) => {
            return Ok(None);
        }
        // A service that we may not open can have taken over a dead game's pid.
        Err(_) => return Ok(running()?.iter().find(|it| it.pid == pid).map(|it| it.start)),
    };
    let process = process.as_raw_handle();
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is open, and the times are writable.
    unsafe {
        // Opening ignores a pid's two lowest bits, and succeeds for a process that has ended
        // for as long as anyone has a handle to it.
        if GetProcessId(process) != pid || WaitForSingleObject(process, 0) == WAIT_OBJECT_0 {
            return Ok(None);
        }
        checked(GetProcessTimes(process, &mut start, &mut end, &mut kernel, &mut user))?;
    }
    Ok(Some(u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime)))
}

pub fn start_as_unix_time(start: u64) -> f64 {
    const SECONDS_FROM_1601_TO_1970: f64 = 11_644_473_600.0;
    start as f64 / 1e7 - SECONDS_FROM_1601_TO_1970
}

struct Running {
    pid: u32,
    /// Who started it. That process may have ended, and its pid be another's now.
    parent: u32,
    start: u64,
}

/// Every process. Unlike a Toolhelp snapshot, which is made from it, this table has start times.
fn running() -> io::Result<Vec<Running>> {
    let table = super::table(|buffer, size| {
        // SAFETY: `buffer` has room for `size` bytes.
        match unsafe { NtQuerySystemInformation(SystemProcessInformation, buffer, size, &mut 0) } {
            STATUS_INFO_LENGTH_MISMATCH => Ok(false),
            0.. => Ok(true),
            status => Err(io::Error::other(format!("no list of processes (status {status:#x})"))),
        }
    })?;
    let (mut found, mut next) = (Vec::new(), table.as_ptr().cast::<SYSTEM_PROCESS_INFORMATION>());
    loop {
        // SAFETY: the table begins with a row, and each row says how far on the next one is.
        let row = unsafe { next.read_unaligned() };
        // The SDK leaves `CreateTime` and `InheritedFromUniqueProcessId` without their names.
        let start = u64::from_ne_bytes(std::array::from_fn(|index| row.Reserved1[24 + index]));
        let (pid, parent) = (row.UniqueProcessId.addr() as u32, row.Reserved2.addr() as u32);
        found.extend((row.NumberOfThreads > 0).then_some(Running { pid, parent, start }));
        if row.NextEntryOffset == 0 {
            return Ok(found);
        }
        next = next.wrapping_byte_add(row.NextEntryOffset as usize);
    }
}

/// Each running pid with its parent's.
pub fn parents() -> io::Result<Vec<(u32, u32)>> {
    Ok(running()?.iter().map(|it| (it.pid, it.parent)).collect())
}

pub fn parent_pid() -> Option<u32> {
    let all = running().ok()?;
    let own = all.iter().find(|it| it.pid == std::process::id())?;
    all.iter().find(|it| it.pid == own.parent && it.start <= own.start).map(|it| it.pid)
}

pub fn program_of(pid: u32) -> Option<PathBuf> {
    let process = open(pid, PROCESS_QUERY_LIMITED_INFORMATION).ok()?;
    let mut name = vec![0_u16; 32 << 10];
    let (process, mut length) = (process.as_raw_handle(), name.len() as u32);
    // SAFETY: the handle is open, and `name` has room for `length` characters.
    checked(unsafe { QueryFullProcessImageNameW(process, 0, name.as_mut_ptr(), &mut length) })
        .ok()?;
    Some(OsString::from_wide(name.get(..length as usize)?).into())
}

/// A wait in the system's thread pool, which costs no thread of its own.
struct Wait {
    registration: HANDLE,
    exited: Arc<Notify>,
    _process: OwnedHandle,
}

// SAFETY: any thread may end a registration.
unsafe impl Send for Wait {}

impl Drop for Wait {
    fn drop(&mut self) {
        // SAFETY: the registration is ours. With this argument the call waits for a callback
        // under way, so none outlives `exited`.
        unsafe { UnregisterWaitEx(self.registration, INVALID_HANDLE_VALUE) };
    }
}

pub fn watch_exit(pid: u32) -> io::Result<impl Future<Output = ()> + Send> {
    unsafe extern "system" fn tell(exited: *mut c_void, _timed_out: bool) {
        // SAFETY: the `Wait` keeps it alive.
        unsafe { &*exited.cast::<Notify>() }.notify_one();
    }
    let (process, exited) = (open(pid, PROCESS_SYNCHRONIZE)?, Arc::new(Notify::new()));
    let mut registration = null_mut();
    // SAFETY: the `Wait` keeps the handle and `exited` until the registration has ended.
    checked(unsafe {
        RegisterWaitForSingleObject(
            &mut registration,
            process.as_raw_handle(),
            Some(tell),
            Arc::as_ptr(&exited).cast(),
            INFINITE,
            WT_EXECUTEONLYONCE,
        )
    })?;
    let wait = Wait { registration, exited, _process: process };
    Ok(async move {
        wait.exited.notified().await;
        drop(wait);
    })
}

/// A program without a window cannot be asked. It is ended, as one without a handler is by
/// SIGTERM, unless it has had a Ctrl-C and may be cleaning up.
pub fn stop(pid: u32, how: Stop) {
    let status = match how {
        Stop::Ask if super::children::was_ctrl_c_shared() => return,
        Stop::Ask => super::children::TERMINATED,
        Stop::Kill => super::children::KILLED,
    };
    if let Ok(process) = open(pid, PROCESS_TERMINATE) {
        // SAFETY: the handle is open.
        unsafe { TerminateProcess(process.as_raw_handle(), status.cast_unsigned()) };
    }
}

/// Does what the close button does, and says whether there was one.
pub fn close_windows(pid: u32) -> bool {
    unsafe extern "system" fn close(window: HWND, search: LPARAM) -> BOOL {
        let mut owner = 0;
        // SAFETY: `search` is the pair below. A window that has gone only makes the calls fail.
        unsafe {
            let (pid, found) = &mut *(search as *mut (u32, bool));
            GetWindowThreadProcessId(window, &mut owner);
            if owner == *pid && IsWindowVisible(window) != 0 {
                *found |= PostMessageW(window, WM_CLOSE, 0, 0) != 0;
            }
        }
        true.into()
    }
    let mut search = (pid, false);
    // SAFETY: the callback runs only during this call.
    unsafe { EnumWindows(Some(close), &raw mut search as LPARAM) };
    search.1
}

/// A child's end as a shell reports it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or(1)
}

/// What has ended a process with this [`exit_code`], if that was no choice of its own.
pub fn crash_name(code: i32) -> Option<String> {
    (code < -255).then(|| format!("exception {code:#010X}"))
}
