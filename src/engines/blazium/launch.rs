//! Launching it, on ports that it may change without asking.
//!
//! An editor serves HTTP on its own port, and with game control the bridge on the game port. A game
//! serves HTTP on the game port and the bridge on the next. All but the editor's HTTP move up by one
//! when busy.

use std::ffi::OsString;
use std::io;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::BRIDGE;
use crate::engines::godot::{Words, game_of};
use crate::engines::{Game, Reserved};
use crate::env::parse_port;
use crate::error::{Code, Result};
use crate::plan::{Adapter, LogReader, Lookup, Plan, Port, Sighting, Start};
use crate::platform::{Moment, Process};
use crate::registry::{Address, Endpoint, Entry, Kind, Protocol};

const EDITOR_PORT: &str = "--mcp-port";
const GAME_PORT: &str = "--mcp-game-port";
const GAME_CONTROL: &str = "--enable-mcp-game-control";
const SWITCHES: [&str; 2] = ["--enable-mcp", GAME_CONTROL];
/// How far above the game port the bridge can end up.
const REACH: u16 = 3;
/// How long after one endpoint the other is waited for. The engine opens them together.
const SECOND_ENDPOINT: Duration = Duration::from_secs(3);
/// The same for an editor's bridge that only its settings could have switched on.
const UNLIKELY_ENDPOINT: Duration = Duration::from_millis(500);

/// By its name, or by a switch that only it has, as an exported game has any name.
fn is_it(command: &[OsString]) -> bool {
    let name = command.first().and_then(|program| Path::new(program).file_name());
    name.is_some_and(|name| name.to_string_lossy().to_lowercase().starts_with("blazium"))
        || SWITCHES.iter().any(|switch| Words(command).has(switch))
}

pub fn is_meant(plan: &Plan) -> bool {
    [Some(Protocol::McpHttp), Some(BRIDGE)].contains(&plan.protocol) && is_it(&plan.command)
}

pub fn recognise(plan: &mut Plan) {
    if is_it(&plan.command) {
        plan.protocol.get_or_insert(Protocol::McpHttp);
    }
    if is_meant(plan) {
        Words::describe(plan);
    }
}

pub fn game(plan: &Plan) -> Option<Game> {
    let is_game = is_meant(plan) && plan.kind != Some(Kind::Editor);
    is_game.then(|| game_of(plan, plan.project.clone().or_else(|| Some(plan.working_dir.clone()))))
}

pub fn prepare(start: &mut Start) -> Result<()> {
    if is_meant(&start.plan) {
        start.adapter = Some(Box::new(Ports::assign(start)));
    }
    Ok(())
}

/// The port that the command gives with `flag`, unless that is `{port}` for its own.
fn given(plan: &Plan, flag: &str) -> Result<Option<u16>> {
    let wrong = |message: String| Code::InvalidParams.error(message);
    let leave_out = format!("leave out {flag}, and gmcp chooses a free port");
    let words = Words(&plan.command);
    if words.own().iter().any(|word| word.to_string_lossy().starts_with(&format!("{flag}="))) {
        return Err(wrong(format!("Blazium ignores {flag}=N")).hint(format!("write {flag} N")));
    }
    let is_own = (flag == EDITOR_PORT) == (plan.kind == Some(Kind::Editor));
    match words.value(flag).filter(|&port| !(is_own && port == "{port}")) {
        None => Ok(None),
        Some(_) if plan.copies() > 1 => {
            Err(wrong(format!("several copies cannot share one {flag}")).hint(leave_out))
        }
        Some(port) => parse_port(&port.to_string_lossy())
            .map(Some)
            .map_err(|cause| wrong(format!("{flag}: {cause}")).hint(leave_out)),
    }
}

/// Reserves an editor port, and above it a game port with all that the engine could move to.
pub fn reserve(plan: &Plan) -> Result<Option<Reserved>> {
    if !is_meant(plan) {
        return Ok(None);
    }
    let (editor, game) = (given(plan, EDITOR_PORT)?, given(plan, GAME_PORT)?);
    let block = Port::block(REACH + 2)?;
    let first = block[0].number;
    let own = match plan.kind {
        Some(Kind::Editor) => editor.unwrap_or(first),
        _ => game.unwrap_or(first + 1),
    };
    Ok(Some(Reserved { port: own, all: block }))
}

/// Where one start may listen, and where it has been seen to.
struct Ports {
    /// `None` in a game.
    editor: Option<u16>,
    game: RangeInclusive<u16>,
    second_within: Duration,
    prefers: Protocol,
    token: Option<String>,
    log: LogReader,
    /// What a game has last printed after `BLAZIUM_READY:`.
    announced: Value,
    first_seen: Option<Moment>,
    found: Vec<Endpoint>,
}

impl Ports {
    fn assign(start: &mut Start) -> Self {
        let (first, command) = (start.ports[0].number, &mut start.plan.command);
        let mut add = |flag: &str, fallback: u16| {
            let given = Words(command).value(flag).and_then(|port| port.to_str()?.parse().ok());
            if given.is_none() {
                let end = Words(command).own().len();
                command.splice(end..end, [flag.into(), fallback.to_string().into()]);
            }
            given.unwrap_or(fallback)
        };
        let (editor, game) = (add(EDITOR_PORT, first), add(GAME_PORT, first + 1));
        let is_editor = start.plan.kind == Some(Kind::Editor);
        // The bridge asks for no token, so an editor gets one only if that is what was asked for.
        if is_editor && start.plan.protocol == Some(BRIDGE) && !Words(command).has(GAME_CONTROL) {
            command.insert(1, GAME_CONTROL.into());
        }
        if !SWITCHES.iter().any(|switch| Words(command).has(switch)) {
            command.insert(1, SWITCHES[0].into());
        }
        let has_both = !is_editor || Words(command).has(GAME_CONTROL);
        // gmcp adds no credentials of its own, as the engine would save them in its settings.
        let value = |flag| Words(command).value(flag)?.to_str();
        let credentials = value("--mcp-client-id").zip(value("--mcp-client-secret"));
        let mut log = LogReader::new(&start.registry, &start.slot);
        log.read();
        Self {
            editor: is_editor.then_some(editor),
            second_within: if has_both { SECOND_ENDPOINT } else { UNLIKELY_ENDPOINT },
            game: game..=game.saturating_add(REACH),
            prefers: start.plan.protocol.clone().unwrap_or(Protocol::McpHttp),
            token: credentials.map(|(id, secret)| format!("{id}:{secret}")),
            log,
            announced: Value::Null,
            first_seen: None,
            found: Vec::new(),
        }
    }

    fn settle(&mut self, held: &[(Process, Address)]) -> Option<(Process, Address)> {
        use Protocol::McpHttp;
        let &(process, lowest) = held.first()?;
        let waited = Moment::now().since(*self.first_seen.get_or_insert_with(Moment::now));
        let printed = self.log.read();
        let announcements = printed.lines().filter_map(|line| line.strip_prefix("BLAZIUM_READY:"));
        if let Some(last) = announcements.rev().find_map(|json| serde_json::from_str(json).ok()) {
            self.announced = last;
        }
        let speaks = match held.len() {
            2.. => vec![McpHttp, BRIDGE],
            // Without `mcp`, the port that a game announces is the bridge's.
            _ if self.announced["port"] == lowest.port() && self.announced["mcp"].is_null() => {
                vec![BRIDGE]
            }
            _ if waited < self.second_within => return None,
            _ if self.editor.is_some() || self.announced["mcp"].is_string() => vec![McpHttp],
            _ => vec![self.prefers.clone()],
        };
        let endpoints = speaks.into_iter().zip(held);
        self.found = endpoints.map(|(protocol, &(_, at))| Endpoint::new(protocol, at)).collect();
        self.found.sort_by_key(|endpoint| endpoint.protocol != self.prefers);
        Some((process, self.found.first()?.address))
    }
}

impl Adapter for Ports {
    /// The kernel says which ports are the child's, since what it prints may sit in a buffer.
    fn look(&mut self, _: u16, on: Lookup<'_>) -> io::Result<Sighting> {
        let mut held = Vec::new();
        let others = self.game.clone().filter(|&port| Some(port) != self.editor);
        for port in self.editor.into_iter().chain(others) {
            match on(port)? {
                Sighting::Own(process, address) => held.push((process, address)),
                // An editor never moves, and is nothing without its own port.
                missing if Some(port) == self.editor => return Ok(missing),
                _ => {}
            }
        }
        Ok(self.settle(&held).map_or(Sighting::NotYet, |(process, at)| Sighting::Own(process, at)))
    }

    fn describe(&self, entry: &mut Entry) {
        let Some((control, others)) = self.found.split_first() else { return };
        entry.endpoints.control.protocol = control.protocol.clone();
        let named = others.iter().map(|other| (other.protocol.to_string(), other.clone()));
        entry.endpoints.others.extend(named);
        entry.token.clone_from(&self.token);
        entry.engine = Some("blazium".into());
    }
}
