//! A child whose whole process tree ends with us, however we end.

use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{Child, Command};

use super::{LifeLock, Listener, Process, Stop, sys};

/// Whether a child needs the terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    Terminal,
    Background,
}

/// Holds one child. Dropping it kills the child and its descendants.
pub struct Tether {
    pub(super) group: sys::Group,
    /// The child, and its successor if it has one.
    roots: Vec<Process>,
    _life_lock: Option<LifeLock>,
}

impl Tether {
    pub fn new() -> io::Result<Self> {
        Ok(Self { group: sys::Group::new(None)?, roots: Vec::new(), _life_lock: None })
    }

    /// One whose anchor holds a [`LifeLock`] in `folder`, if it can.
    pub fn with_life_lock(folder: &Path) -> io::Result<Self> {
        let lock = LifeLock::unnamed(folder).ok().flatten();
        let group = sys::Group::new(lock.as_ref().map(LifeLock::share).transpose()?)?;
        let mut tether = Self { group, roots: Vec::new(), _life_lock: None };
        let anchor = tether.anchor()?;
        tether._life_lock = lock.and_then(|lock| lock.name(anchor).ok());
        Ok(tether)
    }

    /// Lets the child run for `span` more. After that, as when we are suspended, it is paused until
    /// the next call, and killed if the function given to `guard_if_asked` finds `claim` lost.
    pub fn vouch(&self, claim: &str, span: Duration) {
        self.group.vouch(claim, span);
    }

    /// A process that dies when we do, but not before the child: what to tie the child's lease to.
    pub fn anchor(&self) -> io::Result<Process> {
        Process::find(self.group.anchor())?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub fn spawn(&mut self, command: &mut Command, attachment: Attachment) -> io::Result<Child> {
        let mut child = self.group.spawn(command, attachment)?;
        let root = child.id().map_or(Ok(None), Process::find);
        if let Some(root) = root.inspect_err(|_| drop(child.start_kill()))? {
            self.adopt(root);
        }
        Ok(child)
    }

    /// Called before [`Tether::spawn`], holds the descendants that leave the child's group and
    /// tree too. A later call may narrow those to the ones that run the same program as `like`.
    pub fn hold_strays(&mut self, like: Option<Process>) {
        self.group.hold_strays(like);
    }

    /// Holds `process` too, in place of any that has ended.
    pub fn adopt(&mut self, process: Process) {
        self.group.hold(process);
        self.roots.retain(|root| !root.is_dead());
        self.roots.push(process);
    }

    /// The child and its descendants, parents first.
    pub fn tree(&self) -> io::Result<Vec<Process>> {
        let trees = self.roots.iter().filter(|root| !root.is_dead()).map(|root| root.tree());
        Ok(trees.collect::<io::Result<Vec<_>>>()?.concat())
    }

    /// The process of the tree that has `listener` open.
    pub fn holder_of(&self, listener: &Listener) -> io::Result<Option<Process>> {
        let listeners = std::slice::from_ref(listener);
        match Process::holding(listeners, &self.roots)?.filter(|root| !root.is_dead()) {
            None => Process::holding(listeners, &self.tree()?),
            root => Ok(root),
        }
    }

    /// As much of the tree as can be found. The group's end takes the rest.
    fn to_end(&self) -> Vec<Process> {
        self.tree().unwrap_or_else(|_| self.roots.clone())
    }

    /// The descendants that have left the child's tree.
    pub fn strays(&self) -> io::Result<Vec<Process>> {
        self.group.strays()
    }

    /// [`Tether::end_tree`], and then the child's status.
    pub async fn end(&self, child: &mut Child, grace: Duration) -> io::Result<ExitStatus> {
        self.end_tree(grace).await;
        child.wait().await
    }

    /// Asks the tree to end, and kills what is left of it after `grace`. The anchor lives on.
    pub async fn end_tree(&self, grace: Duration) {
        let mut tree = self.to_end();
        let strays = self.strays().into_iter().flatten();
        tree.extend(Vec::from_iter(strays.filter(|stray| !tree.contains(stray))));
        let all_exited = || futures_util::future::join_all(tree.iter().map(|one| one.exited()));
        // On Windows a wrapper that is ended may take its game with it, before that has closed.
        let closing: Vec<_> = tree.iter().map(|process| process.close_windows()).collect();
        let spared = closing.iter().rposition(|&is_closing| is_closing).map_or(0, |last| last + 1);
        tree[spared..].iter().for_each(|process| process.stop(Stop::Ask));
        let _ = tokio::time::timeout(grace, all_exited()).await;
        self.to_end().iter().chain(&tree).for_each(|process| process.stop(Stop::Kill));
        self.group.clear();
        // Bounded, since a process stuck in the kernel outlasts even a kill.
        let _ = tokio::time::timeout(Duration::from_secs(5), all_exited()).await;
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        self.to_end().into_iter().for_each(|process| process.stop(Stop::Kill));
    }
}
