//! One start of one copy: its port, its command line, its environment, and then its entry.

use std::collections::BTreeMap;
use std::ffi::OsString;

use tokio::process::Command;

use super::host;
use super::saves::{self, REAL_SAVES, SAVES_IN};
use super::slot::Restarting;
use crate::error::{Code, Result};
use crate::plan::{Clock, Plan, Port, Start, port_variable};
use crate::platform::{Process, files, find_program};
use crate::registry::{Address, Endpoint, Entry, Identity, InstanceId, Launch, Ports};
use crate::registry::{ErrorPolicy, Origin, Protocol, Registry};
use crate::{engines, text};

/// Has gmcp's addon stand still until the game has a holder.
const WAITS: &str = "GMCP_WAITS";

/// `demanded` are the ports that an engine has reserved, the one to listen on first.
pub fn prepare(
    plan: &Plan,
    copy: u16,
    demanded: Option<engines::Reserved>,
    slot: &InstanceId,
    registry: &Registry,
    restart: Option<&Restarting>,
    of_template: Option<&Ports>,
) -> Result<Start> {
    if let (folder, None) = (registry.dir(), registry.dir().to_str()) {
        return Err(Code::InvalidConfig
            .error(format!("a game cannot be told the path {folder:?}, which is not UTF-8"))
            .hint("set GMCP_REGISTRY_DIR to another folder"));
    }
    // A holder may have been told the ports in variables, which a restart cannot change.
    let (old, saves) = restart.map(|it| (&it.old, it.setup.saves(plan))).unzip();
    let wanted = old.map(|old| old.address().port()).or(plan.port);
    let engines::Reserved { port, all: mut ports } = match demanded {
        Some(reserved) => reserved,
        None => wanted.and_then(Port::exactly).map_or_else(Port::any, Ok)?.into(),
    };
    let launch = Launch {
        id: InstanceId::random(),
        token: text::random(32),
        port,
        report: registry.slot_file(slot, "report"),
    };
    files::remove(&launch.report);
    let number = port.to_string();
    let mut named_ports = Ports::new();
    for name in &plan.ports {
        let kept = old.map(|old| &old.entry.ports).or(of_template);
        let kept = kept.and_then(|ports| Port::exactly(*ports.get(name)?));
        let port = kept.map_or_else(Port::for_any_use, Ok)?;
        named_ports.insert(name.clone(), port.number);
        ports.push(port);
    }
    let fill = |text: &str| {
        let mut text = text.replace("{port}", &number);
        for (name, port) in &named_ports {
            text = text.replace(&format!("{{port:{name}}}"), &port.to_string());
        }
        OsString::from(text)
    };
    let mut plan = plan.clone();
    if let Some(Restarting { setup, .. }) = restart {
        (plan.clock, plan.seed) = (setup.clock.unwrap_or(plan.clock), setup.seed.or(plan.seed));
    }
    for word in &mut plan.command {
        *word = word.to_str().map_or_else(|| word.clone(), fill);
    }
    let mut env = BTreeMap::from([
        ("GAME_PORT".into(), number.as_str().into()),
        ("GMCP_REGISTRY_DIR".into(), registry.dir().into()),
        ("GMCP_COPY".into(), copy.to_string().into()),
    ]);
    env.extend(named_ports.iter().map(|(name, it)| (port_variable(name), it.to_string().into())));
    env.extend(plan.seed.map(|seed| ("GMCP_SEED".into(), seed.to_string().into())));
    let saves = saves.unwrap_or_else(|| saves::fresh(&plan));
    env.extend(saves::provide(&saves, &plan, registry, slot)?);
    // A person who has asked for one window wants to see it move.
    let is_watched = plan.is_reset_implied && plan.count.is_none() && plan.private.is_none();
    env.extend((plan.is_for_tests && !is_watched).then(|| (WAITS.into(), "1".into())));
    env.extend(plan.env.iter().map(|(name, value)| (name.clone(), fill(value))));
    let (endpoints, registry, slot) = (BTreeMap::new(), registry.clone(), slot.clone());
    let mut start = Start {
        plan,
        copy,
        launch,
        env,
        endpoints,
        ports,
        named_ports,
        adapter: None,
        log_cap: None,
        origin: None,
        saves,
        registry,
        slot,
    };
    engines::prepare(&mut start)?;
    if start.plan.clock == Clock::Stepped && !start.env.contains_key(Clock::VARIABLE) {
        let message =
            format!("{} is no game whose clock gmcp can step", start.plan.program().display());
        let hint =
            "the stepped clock is for a Godot game; GODOT_PATH may name a script that runs it";
        return Err(Code::InvalidParams.error(message).hint(hint));
    }
    Ok(start)
}

pub fn command(start: &Start) -> Result<Command> {
    let program = find_program(start.plan.program(), &start.plan.working_dir);
    let mut command = match start.plan.protocol {
        Some(Protocol::McpStdio) => host::command(start, &program)?,
        _ => Command::new(program),
    };
    command.args(start.plan.command.iter().skip(1)).current_dir(&start.plan.working_dir);
    // These are about one start, and would be wrong if they were inherited.
    for name in [Clock::VARIABLE, WAITS, SAVES_IN, REAL_SAVES] {
        command.env_remove(name);
    }
    command.envs(&start.env).env_remove("GMCP_LEASE");
    command.env(Launch::VARIABLE, serde_json::to_string(&start.launch).unwrap_or_default());
    if start.adapter.is_some() || start.plan.protocol == Some(Protocol::NONE) {
        command.env_remove(Launch::VARIABLE);
    }
    if start.adapter.as_ref().is_some_and(|adapter| adapter.hides_port()) {
        command.env_remove("GAME_PORT");
    }
    Ok(command)
}

/// The entry of `process`, which has been seen to listen on `address`. `report` is its own word.
pub fn entry(start: &Start, process: Process, address: Address, report: Option<Entry>) -> Entry {
    let plan = &start.plan;
    let identity = plan.identity(start.copy, report.as_ref().map(|report| &report.identity));
    let identity = Identity { id: start.launch.id.clone(), ..identity };
    let control = Endpoint::new(plan.protocol.clone().unwrap_or_default(), address);
    let mut entry =
        Entry::new(identity, process, Endpoint { path: plan.url_path.clone(), ..control });
    entry.endpoints.others.clone_from(&start.endpoints);
    entry.ports.clone_from(&start.named_ports);
    entry.access.clone_from(&plan.access);
    entry.token_path.clone_from(&plan.token_file);
    if let Some(adapter) = &start.adapter {
        adapter.describe(&mut entry);
    }
    match report {
        Some(report) => entry.fill_from(report),
        None => {
            entry.guessed = plan.guesses();
            entry.launch_token = start.adapter.is_none().then(|| start.launch.token.clone());
        }
    }
    entry.errors = entry.errors.and(plan.rules.errors.or(Some(ErrorPolicy::Fail)));
    (entry.rules, entry.seed) = (plan.rules.clone(), plan.seed);
    entry.saves = (plan.private_data != Some(false)).then(|| start.saves.clone());
    entry.stepped = plan.clock == Clock::Stepped;
    // Behind a wrapper, only the game's own word shows that its engine knows its sources.
    let is_whole =
        |it: &Origin| it.watched.sources.is_searched() || engines::sources_of(&entry).is_none();
    entry.origin = start.origin.clone().filter(is_whole);
    entry
}
