//! Asking Windows about a process, and not through gmcp. Its programs will not do: Windows 11
//! has no `wmic`, Wine 8 no `tasklist`, and Wine's `taskkill` makes its victim report success.

use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;

use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, TerminateProcess, WaitForSingleObject,
};

fn open(pid: &str, access: u32) -> Option<OwnedHandle> {
    // SAFETY: the call takes no pointers, and the handle is new.
    unsafe {
        let process = OpenProcess(access, 0, pid.parse().unwrap());
        (!process.is_null()).then(|| OwnedHandle::from_raw_handle(process))
    }
}

pub fn is_running(pid: impl ToString) -> bool {
    open(&pid.to_string(), PROCESS_SYNCHRONIZE).is_some_and(|process| {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_TIMEOUT }
    })
}

/// With the status that a shell reports for SIGKILL.
pub fn terminate(pid: &str) {
    let process = open(pid, PROCESS_TERMINATE).unwrap();
    // SAFETY: the handle is open.
    assert_ne!(unsafe { TerminateProcess(process.as_raw_handle(), 137) }, 0);
}

/// Windows cannot do it in one step.
pub fn swap(one: &Path, other: &Path) {
    let between = other.with_extension("between");
    for (from, to) in [(one, &*between), (other, one), (&between, other)] {
        std::fs::rename(from, to).unwrap();
    }
}
