//! Launching engines that have an endpoint of their own, and know nothing of gmcp.

mod blazium;
mod host;
mod preset;
mod toolkit;

use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

pub use host::host;
pub use preset::{Engine, install_hint};

use super::start::Start;
use super::words::Words;
use super::{Plan, port::Port};
use crate::error::{Error, Result};
use crate::platform::{Listener, Process};
use crate::registry::{Address, Entry, InstanceId, Kind, Launch, Protocol, Registry, canonical};

/// What one start needs beyond a port in `GAME_PORT`.
pub enum Adapter {
    None,
    Toolkit {
        token_path: PathBuf,
    },
    Blazium(Box<blazium::Ports>),
    /// The command runs under `gmcp host`, and this is the path of `gmcp`.
    Hosted(PathBuf),
}

/// Who listens where a child should.
pub enum Sighting {
    Own(Process, Address),
    Foreign,
    NotYet,
}

/// Fills in what the command line of an engine says: its protocol, its kind and its project.
pub fn recognise(mut plan: Plan) -> Plan {
    let words = Words(&plan.command);
    let is_redot = words.has("--mcp-server");
    if plan.protocol.is_none() && is_redot {
        plan.protocol = Some(Protocol::McpStdio);
    }
    if plan.protocol.is_none() && blazium::is_it(&plan.command) {
        plan.protocol = Some(Protocol::McpHttp);
    }
    if is_redot || blazium::is_meant(&plan) || plan.protocol == Some(Protocol::GodotToolkit) {
        let is_editor = is_redot || words.kind() == Kind::Editor;
        plan.kind = plan.kind.or(is_editor.then_some(Kind::Editor));
        let named = words.project().map(|path| canonical(&plan.working_dir.join(path)));
        plan.project = plan.project.take().or(named);
    }
    plan
}

/// The port that the child is to listen on, and all that are reserved for it.
pub fn ports(plan: &Plan, demanded: Option<Port>) -> Result<(u16, Vec<Port>)> {
    if blazium::is_meant(plan) {
        return blazium::reserve(plan);
    }
    let port = demanded.or_else(|| Port::exactly(plan.port?)).map_or_else(Port::any, Ok)?;
    Ok((port.number, vec![port]))
}

impl Adapter {
    /// Tells the engine of `start` where to listen.
    pub fn of(start: &mut Start, slot: &InstanceId, registry: &Registry) -> Result<Self> {
        Ok(match start.plan.protocol {
            Some(Protocol::GodotToolkit) => {
                let token_path = toolkit::prepare(start, registry.slot_file(slot, "token"))?;
                Self::Toolkit { token_path }
            }
            Some(Protocol::McpStdio) => {
                host::prepare(start)?;
                Self::Hosted(std::env::current_exe().map_err(|it| Error::system("find gmcp", &it))?)
            }
            _ if blazium::is_meant(&start.plan) => {
                Self::Blazium(Box::new(blazium::Ports::assign(start, slot, registry)))
            }
            _ => Self::None,
        })
    }

    /// What starts `program`, without that program's own arguments.
    pub fn command(&self, program: &Path) -> Command {
        let Self::Hosted(gmcp) = self else { return Command::new(program) };
        let mut command = Command::new(gmcp);
        command.args(["host", "--"]).arg(program);
        command
    }

    /// The project may have the gmcp addon as well, which must not take the engine's port.
    pub fn hide_launch(&self, command: &mut Command) {
        if matches!(self, Self::Toolkit { .. } | Self::Blazium(_)) {
            command.env_remove(Launch::VARIABLE).env_remove("GAME_PORT");
        }
    }

    /// Looks for the child on `port`, or wherever it may have moved. `own` picks out its listener.
    pub fn look(
        &mut self,
        port: u16,
        own: impl Fn(&[Listener]) -> Option<(Process, Address)>,
    ) -> io::Result<Sighting> {
        let on = |port| {
            let listeners = Listener::on(port)?;
            Ok(match own(&listeners) {
                Some((process, address)) => Sighting::Own(process, address),
                None if listeners.is_empty() => Sighting::NotYet,
                None => Sighting::Foreign,
            })
        };
        if let Self::Blazium(ports) = self { ports.search(on) } else { on(port) }
    }

    pub fn describe(&self, entry: &mut Entry) {
        match self {
            Self::None | Self::Hosted(_) => {}
            Self::Toolkit { token_path } => {
                entry.token_path = Some(token_path.clone());
                entry.engine = Some("godot".into());
            }
            Self::Blazium(ports) => ports.describe(entry),
        }
    }
}

/// What to check when a child of `plan` never listens, if that is not the usual.
pub fn hint(plan: &Plan) -> Option<&'static str> {
    match plan.protocol {
        Some(Protocol::GodotToolkit) => {
            Some("the project must have the Godot MCP Toolkit addon, enabled and imported")
        }
        Some(Protocol::McpStdio) => {
            Some("it must be an MCP server that answers on its standard output")
        }
        _ if blazium::is_meant(plan) => Some("it must be a Blazium build with its MCP module"),
        _ => None,
    }
}
