//! One start of one copy: its port, its command line and its environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::Command;

use super::engines::{self, Adapter};
use super::port::Port;
use super::{Plan, godot};
use crate::error::{FileContext, Result};
use crate::platform::{Process, files, find_program};
use crate::registry::{Address, Endpoint, Entry, Facts, InstanceId, Launch, Registry};
use crate::text;

pub struct Start {
    pub plan: Plan,
    pub copy: u16,
    pub launch: Launch,
    pub env: BTreeMap<String, OsString>,
    /// Endpoints besides the control one, which the launcher knows better than the instance.
    pub endpoints: BTreeMap<String, Endpoint>,
    /// Reserved until the child has ended.
    pub ports: Vec<Port>,
    pub adapter: Adapter,
}

impl Start {
    pub fn prepare(
        plan: &Plan,
        copy: u16,
        port: Option<Port>,
        slot: &InstanceId,
        registry: &Registry,
    ) -> Result<Self> {
        let (port, ports) = engines::ports(plan, port)?;
        let launch = Launch {
            id: InstanceId::random(),
            token: text::random(32),
            port,
            report: registry.slot_file(slot, "report"),
        };
        files::remove(&launch.report);
        let number = port.to_string();
        let fill = |text: &str| OsString::from(text.replace("{port}", &number));
        let mut plan = plan.clone();
        for word in &mut plan.command {
            *word = word.to_str().map_or_else(|| word.clone(), fill);
        }
        let mut env = BTreeMap::from([
            ("GAME_PORT".into(), number.as_str().into()),
            ("GMCP_REGISTRY_DIR".into(), registry.dir().into()),
            ("GMCP_COPY".into(), copy.to_string().into()),
        ]);
        if plan.private_data {
            env.extend(private_data(registry.slot_file(slot, "data"))?);
        }
        env.extend(plan.env.iter().map(|(name, value)| (name.clone(), fill(value))));
        let (endpoints, adapter) = (BTreeMap::new(), Adapter::None);
        let mut start = Self { plan, copy, launch, env, endpoints, ports, adapter };
        godot::adapt(&mut start, registry.slot_file(slot, "godot.log"))?;
        start.adapter = Adapter::of(&mut start, slot, registry)?;
        Ok(start)
    }

    /// Keeps `port` for the child, and gives its number.
    pub fn reserve(&mut self, port: Port) -> u16 {
        let number = port.number;
        self.ports.push(port);
        number
    }

    pub fn command(&self) -> Command {
        let program = find_program(self.plan.program(), &self.plan.working_dir);
        let mut command = self.adapter.command(program.as_ref());
        command.args(self.plan.command.iter().skip(1)).current_dir(&self.plan.working_dir);
        command.envs(&self.env).env_remove("GMCP_LEASE");
        command.env(Launch::VARIABLE, serde_json::to_string(&self.launch).unwrap_or_default());
        self.adapter.hide_launch(&mut command);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The entry of `process`, which has been seen to listen on `address`.
    pub fn entry(&self, process: Process, address: Address) -> Entry {
        let report = self.launch.read_report();
        let facts = self.plan.facts(self.copy, report.as_ref().map(|report| &report.facts));
        let facts = Facts { id: self.launch.id.clone(), ..facts };
        let control = Endpoint::new(self.plan.protocol.clone().unwrap_or_default(), address);
        let control = Endpoint { path: self.plan.url_path.clone(), ..control };
        let mut entry = Entry::new(facts, process, control);
        entry.endpoints.others.clone_from(&self.endpoints);
        entry.access.clone_from(&self.plan.access);
        entry.token_path.clone_from(&self.plan.token_file);
        self.adapter.describe(&mut entry);
        if report.is_none() {
            entry.guessed = self.plan.guesses();
        }
        report.into_iter().for_each(|report| entry.fill_from(report));
        entry
    }
}

/// An empty folder for a copy's saves, and the variables by which engines look for theirs.
fn private_data(folder: PathBuf) -> Result<impl Iterator<Item = (String, OsString)>> {
    let _ = std::fs::remove_dir_all(&folder);
    files::create_dirs(&folder).at("create", &folder)?;
    let names = ["GMCP_DATA_DIR", crate::platform::DATA_HOME_VARIABLE].into_iter();
    Ok(names.map(move |name| (name.into(), folder.clone().into())))
}
