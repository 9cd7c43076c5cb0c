//! Windows: process facts from handles, process trees in job objects.

mod children;
mod files;
mod process;
mod sockets;

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::time::Duration;

use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemTimeOfDayInformation,
};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::WindowsProgramming::QueryUnbiasedInterruptTime;
use windows_sys::core::BOOL;

pub use super::not_linux::*;
pub use children::*;
pub use files::*;
pub use process::*;
pub use sockets::*;

/// Not in AppData, where the children of a packaged application write to a copy of their own.
pub const REGISTRY_IN_HOME: &str = r".local\state\gmcp";

/// There is no such limit.
pub fn allow_many_files() {}

/// An administrator's programs have the administrator's own folders.
pub fn borrowed_home(_: &std::path::Path) -> Option<String> {
    None
}

pub fn awake_time() -> Duration {
    let mut tenths_of_microseconds = 0;
    // SAFETY: the pointer is to a live integer. The call fails only for a null one.
    unsafe { QueryUnbiasedInterruptTime(&mut tenths_of_microseconds) };
    Duration::from_micros(tenths_of_microseconds / 10)
}

/// From the date of the boot, less what setting the clock has added to that since.
pub fn boot() -> u32 {
    let mut times = [0_u64; 6];
    let (buffer, size) = (times.as_mut_ptr().cast(), size_of_val(&times) as u32);
    // SAFETY: `buffer` has room for `size` bytes. On failure it stays zero, which gives boot 0.
    unsafe { NtQuerySystemInformation(SystemTimeOfDayInformation, buffer, size, &mut 0) };
    let [booted, _, _, _, bias, _] = times;
    (booted.wrapping_sub(bias) / 10_000) as u32
}

/// There is no job control.
pub fn catch_suspend(_: extern "C" fn(i32)) {}

pub fn suspend(_: i32, _: extern "C" fn(i32)) {}

fn checked(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Takes over what a call that fails with null has just returned.
///
/// # Safety
/// `handle` is null, or open and owned by nothing else.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    checked((!handle.is_null()).into())?;
    // SAFETY: by the caller's promise.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Gets a table of unknown size. `fill` is given a buffer and its size in bytes, and says whether
/// that was enough. The buffer is of words so that any of the system's structures is aligned in it.
fn table(mut fill: impl FnMut(*mut c_void, u32) -> io::Result<bool>) -> io::Result<Vec<u64>> {
    for size in (16..30).step_by(2).map(|power| 1_u32 << power) {
        let mut words = vec![0_u64; size as usize / size_of::<u64>()];
        if fill(words.as_mut_ptr().cast(), size)? {
            return Ok(words);
        }
    }
    Err(io::ErrorKind::OutOfMemory.into())
}
