//! A started child, until it listens and until it ends.

use std::io::{self, ErrorKind, PipeWriter};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Child;

use super::display::VirtualDisplay;
use super::log::{Log, Pump};
use super::rules::Status;
use super::shelf::Recipe;
use super::start;
use crate::client::no_ports;
use crate::engines::{self, cannot_start};
use crate::error::{Code, Error, Result};
use crate::plan::{Plan, Sighting, Start};
use crate::platform::{self, Attachment, Fork, Frozen, Listener, Moment, Process, Tether};
use crate::registry::{Address, Entry, InstanceId, Kind, Protocol};
use crate::text;

/// How long a game has to end by itself once it is asked to.
const GRACE: Duration = Duration::from_secs(3);
/// How long a wrapper has to report its game's status.
const WRAPPER_GRACE: Duration = Duration::from_secs(2);
/// A child without an endpoint has started once it has lasted this long.
const SETTLED_AFTER: Duration = Duration::from_millis(300);

pub struct Running {
    pub start: Start,
    /// That of its template, if it is a fork.
    pub recipe: Option<Recipe>,
    root: Root,
    /// The latest successor that the child has started for itself.
    heir: Option<Process>,
    tether: Tether,
    pumps: [Pump; 2],
    display: Option<VirtualDisplay>,
}

enum Root {
    Spawned(Box<Child>),
    Forked(Fork),
}

/// Why a child never became an instance.
pub enum StartFailure {
    Exited(i32),
    NeverListened,
    /// Another process bound the port before the child could.
    PortTaken,
    Unknown(Error),
}

impl Running {
    pub fn spawn(start: Start, display: Option<VirtualDisplay>, log: &Log) -> Result<Self> {
        let (mut tether, [output, errors], pumps) = surroundings(log)?;
        let mut command = start::command(&start)?;
        command.stdin(Stdio::null()).stdout(output).stderr(errors);
        let spawned = tether.spawn(&mut command, Attachment::Background);
        let child = spawned.map_err(|cause| match cause.kind() {
            _ if platform::is_out_of_descriptors(&cause) => Error::system("start it", &cause),
            ErrorKind::OutOfMemory | ErrorKind::WouldBlock => Error::system("start it", &cause),
            _ => cannot_start(start.plan.program(), &cause),
        })?;
        let root = Root::Spawned(Box::new(child));
        Ok(Self { start, recipe: None, root, heir: None, tether, pumps, display })
    }

    pub async fn fork(start: Start, template: &Frozen, log: &Log) -> Result<Self> {
        let (mut tether, outputs, pumps) = surroundings(log)?;
        let fork = template.fork(&mut tether, outputs).await;
        let root = Root::Forked(fork.map_err(|cause| match cause.kind() {
            // As in a sandbox that keeps it from our pipes. That does not pass.
            ErrorKind::PermissionDenied => Code::LaunchFailed.error(cause.to_string()),
            _ => Error::system("fork it", &cause),
        })?);
        Ok(Self { start, recipe: None, root, heir: None, tether, pumps, display: None })
    }

    pub fn pid(&self) -> Option<u32> {
        match &self.root {
            Root::Spawned(child) => child.id(),
            Root::Forked(fork) => Some(fork.process.pid),
        }
    }

    pub fn is_child(&self, process: Process) -> bool {
        self.pid() == Some(process.pid)
    }

    /// The child and all that it has started.
    pub fn processes(&self) -> io::Result<Vec<Process>> {
        Ok([self.tether.tree()?, self.tether.strays()?].concat())
    }

    /// Waits until a process of the child's tree listens on its port. It asks the kernel, and
    /// connects to nothing: the listener could be anyone's.
    pub async fn listening(&mut self) -> Result<Entry, StartFailure> {
        let spawned = Moment::now();
        let mut started = spawned;
        let mut foreign_since = None;
        loop {
            if let Some(entry) = self.published_by_heir() {
                return Ok(entry);
            }
            let (port, on) = (self.start.launch.port, |port| look_on(port, &self.tether));
            if self.start.adapter.as_mut().is_some_and(|adapter| adapter.is_building()) {
                started = Moment::now();
            }
            let waited = Moment::now().since(started);
            let sighting = match &mut self.start.adapter {
                _ if self.start.plan.protocol == Some(Protocol::NONE) => self.settled(waited),
                Some(adapter) => adapter.look(port, &on),
                None => on(port),
            };
            match sighting.map_err(|cause| StartFailure::Unknown(no_ports(cause)))? {
                Sighting::Own(process, address) => {
                    let entry = self.entry(process, address, self.start.launch.read_report());
                    // A text editor or a browser that it opens may hold a person's work.
                    if entry.identity.kind == Kind::Editor {
                        self.tether.hold_strays(Some(process));
                    }
                    return Ok(entry);
                }
                // Our own child's socket looks foreign too, for the moment in which the child dies.
                Sighting::Foreign => foreign_since = foreign_since.or(Some(Moment::now())),
                Sighting::NotYet => foreign_since = None,
            }
            if foreign_since.is_some_and(|since| since + Duration::from_secs(1) < Moment::now()) {
                return Err(StartFailure::PortTaken);
            }
            if waited > engines::start_limit(&self.start.plan) {
                return Err(StartFailure::NeverListened);
            }
            // A look takes milliseconds, and an engine may take minutes.
            let taken = Moment::now().since(spawned);
            let longest =
                (taken / 100).clamp(Duration::from_millis(50), Duration::from_millis(500));
            let pause = (taken / 10).clamp(Duration::from_millis(2), longest);
            if let Ok(status) = tokio::time::timeout(pause, self.ended()).await {
                let code = if let Status::Known(code) = status { code } else { 1 };
                return Err(StartFailure::Exited(code));
            }
        }
    }

    /// Gives a fork the moment that it takes to listen, in which each look at the ports would cost
    /// as much as the fork.
    pub async fn reported(&self) {
        for _ in 0..50 {
            tokio::time::sleep(Duration::from_millis(1)).await;
            if self.start.launch.report.exists() {
                return;
            }
        }
    }

    /// Lets a child go on that may be parked, and waits until it listens again.
    pub async fn wake(&mut self) -> Result<Entry, StartFailure> {
        super::template::wake(&self.start).map_err(StartFailure::Unknown)?;
        self.listening().await
    }

    /// The child itself, for one that has no endpoint by which it could be found.
    fn settled(&self, waited: Duration) -> io::Result<Sighting> {
        let child = self.pid().map(Process::find).transpose()?.flatten();
        let child = self.heir.or(child).filter(|_| waited >= SETTLED_AFTER);
        let address = Address::local(self.start.launch.port);
        Ok(child.map_or(Sighting::NotYet, |child| Sighting::Own(child, address)))
    }

    /// A successor that has not inherited the launch chooses a port, and publishes itself.
    fn published_by_heir(&self) -> Option<Entry> {
        let heir = self.heir?;
        let own = self.start.registry.list().ok()?.into_iter().find(|it| it.process == heir)?;
        let mut entry = self.entry(heir, own.address(), Some(own.entry.clone()));
        // The servers that the launcher named on the command line are not passed on either.
        entry.endpoints.clone_from(&own.entry.endpoints);
        entry.move_to(&own.entry);
        Some(entry)
    }

    fn entry(&self, process: Process, address: Address, report: Option<Entry>) -> Entry {
        let display = self.display.as_ref().map(|display| display.name.clone());
        // An id is new at every launch, unless a successor answers to the one that it inherited.
        let keeps_id = self.heir.is_none()
            || report.as_ref().is_some_and(|it| it.identity.id == self.start.launch.id);
        let mut entry = Entry { display, ..start::entry(&self.start, process, address, report) };
        if !keeps_id {
            entry.identity.id = InstanceId::random();
        }
        entry
    }

    /// Takes `heir` for the child from now on.
    pub fn adopt(&mut self, heir: Process) {
        self.tether.adopt(heir);
        self.heir = Some(heir);
    }

    /// Returns once the child has ended, or its successor if it has one.
    pub async fn ended(&mut self) -> Status {
        match self.heir {
            Some(heir) => heir.exited().await,
            None => return Status::Known(self.root.wait().await.unwrap_or(1)),
        }
        Status::Unknown
    }

    /// That of a child whose game has died.
    pub async fn status(&mut self) -> Status {
        tokio::time::timeout(WRAPPER_GRACE, self.ended()).await.unwrap_or(Status::Unreported)
    }

    /// Ends whatever is left of the child's tree.
    pub async fn end(mut self) {
        self.tether.end_tree(GRACE).await;
        let _ = self.root.wait().await;
        // A process that escaped the tree can keep the pipes open for ever.
        let drained = futures_util::future::join_all(self.pumps);
        let _ = tokio::time::timeout(Duration::from_secs(1), drained).await;
        if let Some(display) = self.display {
            display.end().await;
        }
    }
}

impl Root {
    async fn wait(&mut self) -> io::Result<i32> {
        match self {
            Self::Spawned(child) => child.wait().await.map(platform::exit_code),
            Self::Forked(fork) => fork.wait().await,
        }
    }
}

/// A tether, and pipes for the standard output and for errors.
fn surroundings(log: &Log) -> Result<(Tether, [PipeWriter; 2], [Pump; 2])> {
    let mut tether = Tether::new().map_err(|it| Error::system("start a guard process", &it))?;
    tether.hold_strays(None);
    let pipe = || log.pipe().map_err(|cause| Error::system("make a pipe for its log", &cause));
    let ((output, of_output), (errors, of_errors)) = (pipe()?, pipe()?);
    Ok((tether, [output, errors], [of_output, of_errors]))
}

fn look_on(port: u16, tether: &Tether) -> io::Result<Sighting> {
    let listeners = Listener::on(port)?;
    Ok(match own_listener(tether, &listeners)? {
        Some((process, address)) => Sighting::Own(process, address),
        None if listeners.is_empty() => Sighting::NotYet,
        None => Sighting::Foreign,
    })
}

fn own_listener(tether: &Tether, listeners: &[Listener]) -> io::Result<Option<(Process, Address)>> {
    let owner = |of| tether.holder_of(of);
    let owners = listeners.iter().map(owner).collect::<io::Result<Vec<_>>>()?;
    let owned = || listeners.iter().zip(&owners);
    Ok(owned().find_map(|(listener, owner)| {
        let (process, address) = ((*owner)?, Address::of(listener)?);
        // Windows and macOS let the child bind every address while a stranger has 127.0.0.1,
        // and it is the stranger who would answer.
        let mut rivals = owned().filter(|(it, _)| it.address == address.socket());
        rivals.all(|(_, owner)| owner.is_some()).then_some((process, address))
    }))
}

impl StartFailure {
    pub fn into_error(self, name: &str, port: u16, plan: &Plan, log: &Log) -> Error {
        let (limit, is_hosted) =
            (text::duration(engines::start_limit(plan)), plan.protocol == Some(Protocol::McpStdio));
        let is_bare = plan.protocol == Some(Protocol::NONE);
        let what = match self {
            Self::Exited(status) if is_bare => format!("exited with status {status} at once"),
            Self::Exited(status) if is_hosted => {
                format!("exited with status {status} before it answered as an MCP server")
            }
            Self::NeverListened if is_hosted => format!("did not answer within {limit}"),
            Self::Unknown(error) => return error,
            Self::Exited(status) => {
                format!("exited with status {status} before it listened on port {port}")
            }
            Self::NeverListened => format!("did not listen on port {port} within {limit}"),
            Self::PortTaken => {
                format!("does not own the listener on port {port}, or it is not on loopback")
            }
        };
        let hosted_hint =
            is_hosted.then_some("it must be an MCP server that answers on its standard output");
        let bare_hint = is_bare.then_some("it must keep running, in the foreground");
        let hint = hosted_hint.or(bare_hint).or_else(|| engines::start_hint(plan)).unwrap_or(
            "it must stay in the foreground and listen on 127.0.0.1, on the port in GAME_PORT or \
             in place of {port}; for Godot, run `gmcp init godot` first",
        );
        Code::LaunchFailed.error(format!("{name} {what}{}", log.take_last_output())).hint(hint)
    }
}
