//! On Unix, the process that watches over a [`Tether`](super::Tether)'s child when we cannot.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};

use super::kill_switch::KillSwitch;
use super::unix::{as_pid, restore_file_limit};
use super::{Attachment, Life, Process, sys};

/// How often the guard asks about the claim of a child that it has paused.
const ASK_EVERY: Duration = Duration::from_millis(50);

/// How often it looks for new descendants of a child that is not in its group.
const ARM_EVERY: Duration = Duration::from_secs(1);

/// How many times it looks for what to end, while the processes cannot be listed.
const LAST_TRIES: u32 = 100;

/// A line down the guard's pipe.
#[derive(Serialize, Deserialize)]
enum Order {
    Hold(Process),
    HoldStrays(Strays),
    Vouch(String, Duration),
}

const GUARD_ARGUMENT: &str = "__guard";

/// A process group led by a guard process, which ends the group when our pipe to it closes.
/// Nothing else survives our own SIGKILL on every Unix and reaches grandchildren.
pub struct Group {
    guard: Child,
    strays: Option<Strays>,
}

impl Group {
    /// The guard keeps `held` open for as long as it lives.
    pub fn new(held: Option<File>) -> io::Result<Self> {
        let mut guard = super::own_program()?;
        guard.arg(GUARD_ARGUMENT).process_group(0).current_dir("/");
        let held = held.map_or(Stdio::null(), Stdio::from);
        let guard = guard.stdin(Stdio::piped()).stdout(held).stderr(Stdio::null()).spawn()?;
        // A guard that has been stopped must not stop us, once its pipe is full.
        if let Some(pipe) = &guard.stdin {
            rustix::fs::fcntl_setfl(pipe, rustix::fs::OFlags::NONBLOCK)?;
        }
        Ok(Self { guard, strays: None })
    }

    /// The pid of a process that lives for as long as any member can.
    pub fn anchor(&self) -> u32 {
        self.guard.id()
    }

    pub fn spawn(
        &mut self,
        command: &mut tokio::process::Command,
        attachment: Attachment,
    ) -> io::Result<tokio::process::Child> {
        // Only the foreground group may read the terminal, so such a child stays in ours.
        if attachment == Attachment::Background {
            command.process_group(self.guard.id() as i32);
        } else if self.strays.is_none() {
            self.strays = Some(Strays { group: Some(group_of(0)), ..Strays::new() });
            self.hold_strays(None);
        }
        if let Some(strays) = &self.strays {
            sys::set_mark(command.as_std_mut(), Some(strays.mark));
        }
        restore_file_limit(command.as_std_mut());
        command.spawn()
    }

    /// The group and the mark that make a process one of its own.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    pub fn membership(&self) -> (u32, Option<usize>) {
        (self.guard.id(), self.strays.as_ref().map(|strays| strays.mark))
    }

    /// Has the guard end the tree of `process` too, which need not be in the group.
    pub fn hold(&self, process: Process) {
        self.tell(&Order::Hold(process));
    }

    pub fn hold_strays(&mut self, like: Option<Process>) {
        let strays = self.strays.get_or_insert_with(Strays::new);
        // No process runs the empty program, so one that cannot be read spares them all.
        let program = |like: Process| sys::program_of(like.pid).unwrap_or_default();
        strays.program = like.map(|like| program(like).into());
        let order = Order::HoldStrays(strays.clone());
        self.tell(&order);
    }

    pub fn strays(&self) -> io::Result<Vec<Process>> {
        let Some(strays) = &self.strays else { return Ok(Vec::new()) };
        Process::matching(|pid| strays.include(pid))
    }

    pub fn vouch(&self, claim: &str, span: Duration) {
        self.tell(&Order::Vouch(claim.into(), span));
    }

    fn tell(&self, order: &Order) {
        let line = serde_json::to_string(order);
        if let (Some(mut pipe), Ok(line)) = (self.guard.stdin.as_ref(), line) {
            // A guard that was killed leaves `Drop` to do its job.
            let _ = pipe.write_all((line + "\n").as_bytes());
        }
    }

    /// Kills every member, and leaves the anchor alive.
    pub fn clear(&self) {
        // Dropping this kills those that cannot be found now.
        let find = || members(self.guard.id(), self.strays.as_ref());
        let _ = signal_until_none_is_new(find, Signal::KILL, &mut Vec::new());
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // If we cannot look for them, the guard does, once its pipe is closed by the wait.
        let killed = signal_until_none_is_new(|| self.strays(), Signal::KILL, &mut Vec::new());
        let signal = if killed.is_ok() { Signal::KILL } else { Signal::CONT };
        // The guard is our unreaped child, so the group's number cannot have been reused.
        as_pid(self.guard.id()).map(|group| kill_process_group(group, signal));
        let _ = self.guard.wait();
    }
}

/// Becomes the guard of a [`Group`], if this process was started as one. `is_lost` judges the claim
/// that was last vouched for.
pub fn guard_if_asked(is_lost: fn(&str) -> bool) {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != GUARD_ARGUMENT) {
        return;
    }
    for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: ignoring a signal installs no handler. The guard must outlast its group.
        unsafe { libc::signal(number, libc::SIG_IGN) };
    }
    // Not `gmcp`, so that `killall gmcp` leaves it to do its work.
    super::take_name("gmcp-guard");
    let _if_killed = KillSwitch::arm(-(std::process::id() as i32));
    let mut outsiders = Outsiders::default();
    let (tell, orders) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_str(&line).ok()).try_for_each(|it| tell.send(it))
    });
    let held = watch(&orders, &mut outsiders, is_lost);
    for _ in 0..LAST_TRIES {
        match held.signal(Signal::KILL, &mut Vec::new()) {
            Ok(()) => break,
            Err(_) => std::thread::sleep(ASK_EVERY),
        }
    }
    let _ = kill_process_group(rustix::process::getpid(), Signal::KILL);
    std::process::exit(0);
}

/// Carries out the orders until their end, and returns what is to be ended.
fn watch(
    orders: &mpsc::Receiver<Order>,
    outsiders: &mut Outsiders,
    is_lost: fn(&str) -> bool,
) -> Held {
    let (mut held, mut paused) = (Held::default(), Vec::new());
    let (mut claim, mut patience, mut is_all_paused) = (String::new(), Duration::MAX, false);
    loop {
        match orders.recv_timeout(patience) {
            Ok(Order::Hold(root)) => {
                held.roots.retain(|root| !root.is_dead());
                held.roots.push(root);
                outsiders.arm(&held.roots);
            }
            Ok(Order::HoldStrays(strays)) => held.strays = Some(strays),
            Ok(Order::Vouch(vouched, span)) => {
                (claim, patience) = (vouched, span);
                if outsiders.armed_at.is_some_and(|at| at.elapsed() > ARM_EVERY) {
                    outsiders.arm(&held.roots);
                }
                signal_all(&std::mem::take(&mut paused), Signal::CONT);
            }
            Err(RecvTimeoutError::Timeout) if is_lost(&claim) => {
                let killed = held.signal(Signal::KILL, &mut Vec::new());
                patience = if killed.is_ok() { Duration::MAX } else { ASK_EVERY };
            }
            Err(RecvTimeoutError::Timeout) => {
                if paused.is_empty() || !is_all_paused {
                    is_all_paused = held.signal(Signal::STOP, &mut paused).is_ok();
                }
                patience = ASK_EVERY;
            }
            Err(RecvTimeoutError::Disconnected) => return held,
        }
    }
}

/// The kill switches for what the one on the guard's own group does not reach: a child at a
/// terminal, which has to stay in the terminal's group, and a successor in a group of its own.
#[derive(Default)]
struct Outsiders {
    switches: HashMap<Process, Option<KillSwitch>>,
    armed_at: Option<Instant>,
}

impl Outsiders {
    fn arm(&mut self, roots: &[Process]) {
        self.switches.retain(|process, _| !process.is_dead());
        for root in roots {
            let group = group_of(root.pid);
            if group == std::process::id() as i32 {
                continue;
            }
            // A daemon that has left the group is meant to live on.
            let tree = root.tree().unwrap_or_else(|_| vec![*root]);
            for process in tree.into_iter().filter(|it| group_of(it.pid) == group) {
                let target = if group == process.pid as i32 { -group } else { process.pid as i32 };
                self.switches.entry(process).or_insert_with(|| KillSwitch::arm(target).ok());
            }
            self.armed_at = Some(Instant::now());
        }
    }
}

/// How a child's descendants are known after they have left both its process group and its tree.
#[derive(Clone, Serialize, Deserialize)]
struct Strays {
    /// What the child is given, and only its descendants can have.
    mark: usize,
    /// If set, those that run another program do not count.
    program: Option<OsString>,
    /// If set, only those count that have stayed in this group, which they share with others.
    group: Option<i32>,
}

impl Strays {
    fn new() -> Self {
        // Neither small nor all ones, so that it is no limit that anyone would set.
        let mark = (RandomState::new().hash_one(()) as usize >> 1) | 1 << 30;
        Self { mark, program: None, group: None }
    }

    fn include(&self, pid: u32) -> bool {
        let runs = |program: &OsString| sys::program_of(pid).is_some_and(|it| it == *program);
        sys::has_mark(pid, self.mark)
            && self.program.as_ref().is_none_or(runs)
            && self.group.is_none_or(|group| group_of(pid) == group)
    }
}

/// What a guard answers for, besides its group.
#[derive(Default)]
struct Held {
    roots: Vec<Process>,
    strays: Option<Strays>,
}

impl Held {
    fn signal(&self, signal: Signal, done: &mut Vec<Process>) -> io::Result<()> {
        let find = || {
            let mut all = members(std::process::id(), self.strays.as_ref())?;
            // The walk finds those that left the group, as an editor's playtests do.
            for root in &self.roots {
                all.extend(root.tree()?);
            }
            Ok(all)
        };
        signal_until_none_is_new(find, signal, done)
    }
}

/// One of those found may start another before the signal reaches it.
fn signal_until_none_is_new(
    find: impl Fn() -> io::Result<Vec<Process>>,
    signal: Signal,
    done: &mut Vec<Process>,
) -> io::Result<()> {
    loop {
        let mut new = find()?;
        new.retain(|process| !done.contains(process));
        if new.is_empty() {
            return Ok(());
        }
        signal_all(&new, signal);
        done.extend(new);
    }
}

/// Of the group that `guard` leads, with its strays and without the guard.
fn members(guard: u32, strays: Option<&Strays>) -> io::Result<Vec<Process>> {
    let is_stray = |pid| strays.is_some_and(|it| it.include(pid));
    Process::matching(|pid| pid != guard && (group_of(pid) == guard as i32 || is_stray(pid)))
}

fn group_of(pid: u32) -> i32 {
    // SAFETY: the call takes no pointers. rustix's own rejects the kernel's group 0.
    unsafe { libc::getpgid(pid as i32) }
}

fn signal_all(processes: &[Process], signal: Signal) {
    let alive = processes.iter().filter(|process| process.life() == Life::Alive);
    for pid in alive.filter_map(|process| as_pid(process.pid)) {
        let _ = kill_process(pid, signal);
    }
}
