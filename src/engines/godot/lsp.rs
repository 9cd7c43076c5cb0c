//! The editor's language server, whose default port only one editor on a machine can have.

use crate::engines::Complaint;
use crate::env::{parse_port, parsed};
use crate::error::{Code, Error, Result};
use crate::platform::{Listener, Process};
use crate::registry::{Address, Filter, Instance};

pub const ENDPOINT: &str = "lsp";
const DEFAULT_PORT: u16 = 6005;

/// The host and the port that the user's variables name.
pub fn variables() -> Result<(Option<Address>, Option<u16>)> {
    let host = parsed("GODOT_MCP_LSP_HOST", |host| match host.trim_matches(['[', ']']) {
        v6 if v6.contains(':') => format!("[{v6}]:0").parse(),
        host => format!("{host}:0").parse(),
    });
    Ok((host?, parsed("GODOT_MCP_LSP_PORT", parse_port)?))
}

pub fn resolve(filter: &Filter, live: &[Instance]) -> Result<Address> {
    let (host, port) = variables()?;
    let on_host = |address: Address| host.map_or(address, |host| host.with_port(address.port()));
    if let Some(port) = port {
        return Ok(on_host(Address::local(port)));
    }
    let editor = match filter.one(live) {
        Err(none) if none.code == Code::NoInstance && filter.instance.is_none() => None,
        found => Some(found?),
    };
    let address = editor.and_then(published).unwrap_or(Address::local(DEFAULT_PORT));
    check_claim(editor, address.port(), live).map(|()| on_host(address))
}

pub fn examine(editor: &Instance, live: &[Instance]) -> Option<Complaint> {
    let mut error = check_claim(Some(editor), published(editor)?.port(), live).err()?;
    error.message = format!("{editor}: {error}");
    Some(Complaint { check: "language server", is_problem: true, error })
}

fn published(editor: &Instance) -> Option<Address> {
    editor.entry.endpoints.others.get(ENDPOINT).map(|endpoint| endpoint.address)
}

/// Only one editor has bound the port, and it would answer for the wrong project. The kernel knows
/// which; where it cannot say, that is taken to be the one that started first.
fn check_claim(editor: Option<&Instance>, port: u16, live: &[Instance]) -> Result<()> {
    let claims = |it: &Instance| published(it).is_some_and(|address| address.port() == port);
    let started = |it: &Instance| (it.process.start, it.process.pid);
    let is_rival = |other: &&Instance| {
        claims(other) && editor.is_none_or(|own| !claims(own) || started(other) < started(own))
    };
    // An editor comes before its playtests, which may have inherited the socket.
    let here = editor.into_iter().chain(live).filter(|it| it.entry.foreign_namespace().is_none());
    let here = Vec::from_iter(here.map(|it| it.process));
    let holder = Listener::on(port).and_then(|listeners| Process::holding(&listeners, &here));
    let holder = holder.map_err(|cause| Error::system("list the ports", &cause))?;
    let has_port = |it: &&Instance| Some(it.process) == holder;
    if editor.as_ref().is_some_and(has_port) {
        return Ok(());
    }
    let rival = live.iter().find(has_port).or_else(|| live.iter().find(is_rival));
    let Some(rival) = rival else { return Ok(()) };
    let project = rival.identity().project.clone().unwrap_or_default();
    let project = project.display();
    let message = format!("the language server on port {port} is that of {rival}, in {project}");
    let hint = "start this editor with `gmcp run`, or give it a port and set GODOT_MCP_LSP_PORT";
    Err(Code::LspPortConflict.error(message).hint(hint))
}
