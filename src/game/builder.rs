//! Describing a game and its commands, and publishing it.

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Access, Game, listing::Listing, server::Server};
use crate::env::misset;
use crate::error::{Code, Error, Result};
use crate::platform::{Process, files};
use crate::registry::{
    Address, Endpoint, Entry, Identity, Kind, Launch, Protocol, Registry, canonical,
};
use crate::text;
use crate::wire::{CommandSpec, Status};

/// A command that a game offers. It is a [`Access::Write`] unless it says otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Command(pub(crate) CommandSpec);

impl Command {
    /// A command without arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        let (name, description) = (name.into(), description.into());
        Self(CommandSpec { name, description, args: json!({}), ..CommandSpec::default() })
    }

    /// Describes a required argument; `kind` is a JSON type such as `number`.
    pub fn arg(mut self, name: &str, kind: &str) -> Self {
        self.0.args[name] = json!({"type": kind, "optional": false});
        self
    }

    /// Describes an argument that may be left out.
    pub fn optional_arg(mut self, name: &str, kind: &str) -> Self {
        self.0.args[name] = json!({"type": kind, "optional": true});
        self
    }

    /// Describes the arguments in full, as a JSON Schema.
    pub fn schema(self, schema: Value) -> Self {
        Self(CommandSpec { schema, ..self.0 })
    }

    /// What it may touch.
    pub fn access(self, access: Access) -> Self {
        Self(CommandSpec { access, ..self.0 })
    }

    /// It never runs while the editor scans its files.
    pub fn needs_idle(self) -> Self {
        Self(CommandSpec { needs_idle: true, ..self.0 })
    }

    /// How long it may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self(CommandSpec { timeout_ms: Some(text::millis(timeout)), ..self.0 })
    }
}

/// A game that is not published yet.
#[derive(Debug)]
#[must_use]
pub struct Builder {
    identity: Identity,
    registry: Option<PathBuf>,
    port: u16,
    commands: Vec<CommandSpec>,
    open_ended: bool,
}

impl Game {
    /// Starts describing a game called `name`.
    pub fn builder(name: impl Into<String>) -> Builder {
        let identity = Identity::named(name);
        Builder { identity, registry: None, port: 0, commands: Vec::new(), open_ended: false }
    }
}

impl Builder {
    /// Offers a command.
    pub fn command(mut self, command: Command) -> Self {
        self.commands.push(command.0);
        self
    }

    /// For a game that speaks for another server, whose list of `commands` may be incomplete.
    pub(crate) fn open_ended(self, commands: Vec<CommandSpec>) -> Self {
        Self { commands, open_ended: true, ..self }
    }

    /// Game (the default) or editor.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.identity.kind = kind;
        self
    }

    /// The folder of its project, by which clients inside that folder find it.
    pub fn project(mut self, folder: impl Into<PathBuf>) -> Self {
        self.identity.project = Some(canonical(&folder.into()));
        self
    }

    /// A label to be selected by.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.identity.labels.insert(key.into(), value.into());
        self
    }

    /// Listens on this port in place of any free one. Under `gmcp run`, the launcher's wins.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Uses this registry folder in place of `GMCP_REGISTRY_DIR` or the default.
    pub fn registry(self, folder: impl Into<PathBuf>) -> Self {
        Self { registry: Some(folder.into()), ..self }
    }

    /// Listens on loopback and enters the registry. If its entry cannot be written, as on a full
    /// disk, it says so on standard error and is listed once that has passed.
    pub fn publish(self) -> Result<Game> {
        let process =
            Process::current().map_err(|it| Error::system("identify this process", &it))?;
        let entry = |identity, token: &str, port| Entry {
            token: Some(token.into()),
            ..Entry::new(identity, process, Endpoint::new(Protocol::Ndjson, Address::local(port)))
        };
        let (entry, listener, listing) = match claim_launch()? {
            Some((launch, report)) => {
                let entry =
                    entry(Identity { id: launch.id, ..self.identity }, &launch.token, launch.port);
                let bytes = serde_json::to_vec(&entry).unwrap_or_default();
                if let Err(cause) = report.and_then(|mut file| file.write_all(&bytes)) {
                    // As in a sandbox. The launcher then knows only what it was told itself.
                    tracing::warn!("cannot write {}: {cause}", launch.report.display());
                }
                (entry, listen(launch.port)?.0, None)
            }
            None => {
                let (listener, port) = listen(self.port)?;
                let entry = entry(self.identity, &text::random(32), port);
                let listing = Listing::new(Registry::open(self.registry)?, entry.clone())?;
                (entry, listener, Some(listing))
            }
        };
        let (server, incoming) = Server::start(listener, entry.token.unwrap_or_default(), listing)
            .map_err(|cause| Error::system("start the command server", &cause))?;
        let mut game = Game {
            id: entry.identity.id,
            address: entry.endpoints.control.address,
            places: Default::default(),
            commands: Vec::new(),
            open_ended: self.open_ended,
            incoming,
            fence: 0,
            status: Status::default(),
            pending: None,
            _server: server,
        };
        game.set_commands(self.commands);
        Ok(game)
    }
}

/// The launch that this process was started for. A child inherits the variable, but finds that
/// its parent has made the report, and so is an instance of its own.
fn claim_launch() -> Result<Option<(Launch, std::io::Result<std::fs::File>)>> {
    let Some(value) = std::env::var(Launch::VARIABLE).ok().filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let launch: Launch = serde_json::from_str(&value)
        .map_err(|cause| misset(Launch::VARIABLE, &cause.to_string()).hint("only gmcp sets it"))?;
    match files::create(files::options().write(true).create_new(true), &launch.report) {
        // On Windows "already exists" may be said of a file in place of its folder.
        Err(_) if launch.report.exists() => Ok(None),
        report => Ok(Some((launch, report))),
    }
}

fn listen(port: u16) -> Result<(TcpListener, u16)> {
    let address = Address::local(port);
    // Wine 8 names a socket's holder, as `gmcp run` needs, only once that has used an option.
    let listener = TcpListener::bind(address.socket()).inspect(|socket| drop(socket.ttl()));
    listener.and_then(|it| it.local_addr().map(|own| (it, own.port()))).map_err(|cause| {
        let message = format!("cannot listen on {address}: {cause}");
        Code::IoError.error(message).hint("choose another port")
    })
}
