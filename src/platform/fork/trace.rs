//! Stopping a process with ptrace, and having it make system calls.
//!
//! `clone` copies only the calling thread. So each other thread is made again in the copy, whose
//! memory has its stack, and is given the registers of the original.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;

use libc::{c_int, c_long, c_uint, c_void, user_regs_struct as Registers};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::Fork;
use super::survey::OpenFile;

const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// From `<elf.h>`: the floating-point and vector registers.
const NT_X86_XSTATE: usize = 0x202;
/// What the kernel's ERESTARTSYS and its kin leave in a thread that was stopped in a system call.
const INTERRUPTED: std::ops::RangeInclusive<i64> = -516..=-512;
/// Below a stack pointer: past the red zone, with room for a path.
const SCRATCH: u64 = 128 + libc::PATH_MAX as u64;
const THREAD: c_int = libc::CLONE_VM
    | libc::CLONE_FS
    | libc::CLONE_FILES
    | libc::CLONE_SIGHAND
    | libc::CLONE_THREAD
    | libc::CLONE_SYSVSEM
    | libc::CLONE_CHILD_CLEARTID;

#[derive(Clone)]
struct Thread {
    registers: Registers,
    vectors: Vec<u8>,
    blocked_signals: u64,
    /// Which the kernel clears as the thread ends, so that it can be joined.
    id_address: u64,
}

/// A process that stands still. An original goes on when this is dropped.
pub struct Stopped {
    pid: Pid,
    /// The main one first. A copy has only that one, until it is run.
    threads: Vec<Thread>,
    /// Their ids in an original.
    seized: Vec<Pid>,
    /// Where there is a `syscall` instruction.
    gate: u64,
}

impl Stopped {
    pub fn seize(pid: u32) -> io::Result<Self> {
        check_allowed()?;
        let pid = Pid::from_raw(pid as i32);
        let mut stopped = Self { pid, threads: Vec::new(), seized: Vec::new(), gate: 0 };
        let mut ids = vec![pid];
        // A thread that still runs may start another.
        while !ids.is_empty() {
            for id in ids {
                match stop(id) {
                    Ok(thread) => drop((stopped.threads.push(thread), stopped.seized.push(id))),
                    Err(_) if id != pid && !fs::exists(format!("/proc/{pid}/task/{id}"))? => {}
                    Err(cause) => return Err(cause),
                }
            }
            let names =
                fs::read_dir(format!("/proc/{pid}/task"))?.collect::<io::Result<Vec<_>>>()?;
            let all = names.iter().filter_map(|it| it.file_name().to_str()?.parse().ok());
            ids = all.map(Pid::from_raw).filter(|id| !stopped.seized.contains(id)).collect();
        }
        let memory = memory(pid.as_raw() as u32)?;
        let is_gate = |&at: &u64| {
            let mut code = [0; 2];
            memory.read_exact_at(&mut code, at).is_ok() && code == SYSCALL
        };
        let gate = stopped.threads.iter().map(|it| it.registers.rip - 2).find(is_gate);
        stopped.gate = gate.ok_or_else(|| io::Error::other("none of its threads is asleep"))?;
        for place in 1..stopped.threads.len() {
            let (at, mut address) = (stopped.threads[0].registers.rsp - SCRATCH, [0; 8]);
            let asked = [libc::PR_GET_TID_ADDRESS as u64, at, 0, 0];
            let old_kernel = |cause| io::Error::new(io::ErrorKind::Unsupported, cause);
            stopped.call_in(stopped.seized[place], libc::SYS_prctl, asked).map_err(old_kernel)?;
            memory.read_exact_at(&mut address, at)?;
            stopped.threads[place].id_address = u64::from_ne_bytes(address);
        }
        // Its copies inherit these, so that one which has not been let run ends with this thread.
        let follows = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACECLONE;
        ptrace::setoptions(
            pid,
            follows | Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_EXITKILL,
        )?;
        Ok(stopped)
    }

    /// The copy is our child, as the original has to be.
    pub fn copy(&self) -> io::Result<(Self, Fork)> {
        let pid = self.clone_with(libc::CLONE_PARENT | libc::SIGCHLD, 0)?;
        let child = Fork::of(pid.as_raw() as u32).inspect_err(|_| {
            let _ = kill(pid, Signal::SIGKILL).map(|()| wait(pid));
        })?;
        Ok((
            Self { pid, threads: self.threads.clone(), seized: Vec::new(), gate: self.gate },
            child,
        ))
    }

    /// Gives it a descriptor of its own in place of one that it shares.
    pub fn reopen(&self, file: &OpenFile) -> io::Result<()> {
        let (at, path) = (self.threads[0].registers.rsp - SCRATCH, file.path.as_os_str());
        memory(self.pid.as_raw() as u32)?.write_all_at(&[path.as_bytes(), &[0]].concat(), at)?;
        let call = |number, arguments| self.call_in(self.pid, number, arguments);
        let opened = call(libc::SYS_open, [at, file.flags as u64, 0, 0])?;
        if file.offset > 0 {
            call(libc::SYS_lseek, [opened, file.offset, libc::SEEK_SET as u64, 0])?;
        }
        call(libc::SYS_dup3, [opened, file.number, (file.flags & libc::O_CLOEXEC) as u64, 0])?;
        call(libc::SYS_close, [opened, 0, 0, 0]).map(drop)
    }

    /// Gives a copy its other threads, and lets it go.
    pub fn run(self) -> io::Result<()> {
        let mut ids = vec![self.pid];
        for thread in &self.threads[1..] {
            ids.push(self.clone_with(THREAD, thread.id_address)?);
        }
        ids.into_iter().zip(&self.threads).rev().try_for_each(|(id, it)| resume(id, it))
    }

    fn clone_with(&self, flags: c_int, id_address: u64) -> io::Result<Pid> {
        let id = self.call_in(self.pid, libc::SYS_clone, [flags as u64, 0, 0, id_address])?;
        wait(Pid::from_raw(id as i32)).map(|_| Pid::from_raw(id as i32))
    }

    fn call_in(&self, thread: Pid, number: c_long, arguments: [u64; 4]) -> io::Result<u64> {
        let ([rdi, rsi, rdx, r10], rax) = (arguments, number as u64);
        let (rip, orig_rax, saved) = (self.gate, u64::MAX, self.threads[0].registers);
        ptrace::setregs(thread, Registers { rip, rax, orig_rax, rdi, rsi, rdx, r10, ..saved })?;
        // It stops as it enters the call and as it leaves, and for any signal, which is dropped.
        let mut stops = 0;
        while stops < 2 {
            ptrace::syscall(thread, None)?;
            match wait(thread)? {
                WaitStatus::PtraceSyscall(_) => stops += 1,
                WaitStatus::Stopped(
                    _,
                    it @ (Signal::SIGSEGV | Signal::SIGBUS | Signal::SIGSYS),
                ) => {
                    return Err(io::Error::other(format!("it has had {it}")));
                }
                _ => {}
            }
        }
        match ptrace::getregs(thread)?.rax as i64 {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            result => Ok(result as u64),
        }
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        // This fails only for a thread that has been killed.
        self.seized.iter().zip(&self.threads).for_each(|(&id, thread)| drop(resume(id, thread)));
    }
}

pub fn memory(pid: u32) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))
}

/// A seccomp filter may kill whoever calls ptrace, so a child is the first to try.
fn check_allowed() -> io::Result<()> {
    let mut child = crate::platform::own_program()?;
    // SAFETY: both calls are plain system calls, and the closure allocates nothing.
    unsafe {
        child.pre_exec(|| {
            let _ = ptrace::interrupt(Pid::from_raw(0));
            libc::_exit(0)
        })
    };
    let killed = || io::Error::new(io::ErrorKind::PermissionDenied, "by a seccomp filter");
    child.status()?.success().then_some(()).ok_or_else(killed)
}

fn stop(id: Pid) -> io::Result<Thread> {
    ptrace::seize(id, Options::PTRACE_O_TRACESYSGOOD)?;
    ptrace::interrupt(id)?;
    // A signal that came first is the program's own.
    while let WaitStatus::Stopped(_, signal) = wait(id)? {
        ptrace::cont(id, signal)?;
        ptrace::interrupt(id)?;
    }
    let (mut vectors, mut blocked_signals) = (vec![0; 16 << 10], 0);
    let length = transfer_vectors(libc::PTRACE_GETREGSET, id, &mut vectors)?;
    vectors.truncate(length);
    transfer_mask(libc::PTRACE_GETSIGMASK, id, &mut blocked_signals)?;
    Ok(Thread { registers: ptrace::getregs(id)?, vectors, blocked_signals, id_address: 0 })
}

fn resume(id: Pid, thread: &Thread) -> io::Result<()> {
    let mut registers = Registers { orig_rax: u64::MAX, ..thread.registers };
    // The kernel would begin the call again by what it remembers, and a copy remembers nothing.
    match thread.registers.orig_rax as i64 {
        _ if !INTERRUPTED.contains(&(registers.rax as i64)) => {}
        libc::SYS_restart_syscall => registers.rax = -libc::EINTR as u64,
        number @ 0.. => (registers.rax, registers.rip) = (number as u64, registers.rip - 2),
        _ => {}
    }
    ptrace::setregs(id, registers)?;
    transfer_vectors(libc::PTRACE_SETREGSET, id, &mut thread.vectors.clone())?;
    transfer_mask(libc::PTRACE_SETSIGMASK, id, &mut thread.blocked_signals.clone())?;
    Ok(ptrace::detach(id, None)?)
}

fn wait(id: Pid) -> io::Result<WaitStatus> {
    loop {
        match waitpid(id, Some(WaitPidFlag::__WALL)) {
            Err(Errno::EINTR) => {}
            Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..)) => {
                return Err(Errno::ESRCH.into());
            }
            status => return Ok(status?),
        }
    }
}

/// nix has neither this request nor the next. Returns how many bytes the kernel has used.
fn transfer_vectors(request: c_uint, id: Pid, bytes: &mut [u8]) -> io::Result<usize> {
    let mut span =
        libc::iovec { iov_base: bytes.as_mut_ptr().cast::<c_void>(), iov_len: bytes.len() };
    // SAFETY: `span` describes `bytes`, beyond which the kernel neither reads nor writes.
    Errno::result(unsafe {
        libc::ptrace(request as _, id.as_raw(), NT_X86_XSTATE, &raw mut span)
    })?;
    Ok(span.iov_len)
}

fn transfer_mask(request: c_uint, id: Pid, mask: &mut u64) -> io::Result<()> {
    // SAFETY: the kernel reads or writes a set of signals, which has the size that is given.
    Errno::result(unsafe {
        libc::ptrace(request as _, id.as_raw(), size_of::<u64>(), &raw mut *mask)
    })?;
    Ok(())
}
