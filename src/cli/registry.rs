//! `gmcp registry` and `gmcp ls`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use super::args::{Select, protocol_parser};
use super::output::say;
use super::table::rough;
use super::{Shell, table};
use crate::client::{Context, Listed};
use crate::env::{parse_duration, parse_port};
use crate::error::{Code, Error, Result};
use crate::platform::{Listener, Process};
use crate::protocol::{Handler, HeldResource, List, Machine, Peer};
use crate::registry::{
    Address, Endpoint, Entry, Filter, Identity, Instance, Job, Kind, Protocol, Selector,
};
use crate::registry::{canonical, parse_label};
use crate::remote::Choice;
use crate::text;

/// Every entry has an address. This is the discard port, for one that is never dialled.
const UNUSED_PORT: u16 = 9;

#[derive(Subcommand)]
pub enum Command {
    Ls(Ls),
    /// Show one instance in full, with its queue
    #[command(after_help = "Example:\n  gmcp registry show -i arena-2")]
    Show(Select),
    /// Print the registry's folder
    #[command(after_help = "Example:\n  ls \"$(gmcp registry path)/instances\"")]
    Path,
    /// Print an instance's host:port
    #[command(after_help = "Example:\n  gmcp registry resolve --kind editor --endpoint lsp")]
    Resolve {
        /// Which endpoint: control, lsp, dap, or another that it publishes
        #[arg(long, default_value = "control", value_name = "NAME")]
        endpoint: String,
        #[command(flatten)]
        select: Select,
    },
    /// Return once enough instances are live
    #[command(after_help = "Example:\n  gmcp registry wait --count 4 --timeout 30s")]
    Wait {
        /// How many
        #[arg(long, default_value_t = 1, value_name = "N")]
        count: usize,
        /// When to give up [default: never]
        #[arg(long, value_name = "D", value_parser = parse_duration)]
        timeout: Option<Duration>,
        #[command(flatten)]
        select: Select,
    },
    Add(Add),
    /// Withdraw what `registry add` published; the process is left alone
    #[command(after_help = "Example:\n  gmcp registry rm -i old-game")]
    Rm {
        /// The same as --instance
        #[arg(value_name = "ID|NAME", conflicts_with = "instance")]
        which: Option<String>,
        #[command(flatten)]
        select: Select,
    },
}

/// List the live instances
#[derive(Args)]
#[command(after_help = "Example:\n  gmcp ls --kind game -l role=server")]
pub struct Ls {
    /// Keep a live view, with time left, the mutation in flight and the queue
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    select: Select,
}

/// Publish a game that was started elsewhere, for as long as its process lives
#[derive(Args)]
#[command(after_help = "Example:\n  gmcp registry add --port 6789 --pid 4242 --name old-game")]
pub struct Add {
    /// The loopback port that it listens on, unless its protocol is none
    #[arg(long, value_name = "N", value_parser = parse_port)]
    port: Option<u16>,
    /// Its process
    #[arg(long, value_name = "P")]
    pid: u32,
    /// What it speaks
    #[arg(long, value_parser = protocol_parser(), default_value_t, ignore_case = true)]
    protocol: Protocol,
    #[command(flatten)]
    reach: super::args::Reach,
    /// [default: port-N]
    #[arg(long)]
    name: Option<String>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    kind: Kind,
    /// Its project's folder [default: the project around the working directory]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
    /// A label to be selected by; may be repeated
    #[arg(short, long = "label", value_name = "K=V", value_parser = parse_label)]
    labels: Vec<(String, String)>,
}

impl Command {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let output = shell.output;
        match self {
            Self::Ls(ls) => ls.run(shell).await,
            Self::Add(add) => add.run(shell).await,
            Self::Path => {
                let folder = shell.registry.dir().display().to_string();
                output.either(&json!({"path": folder}), &folder)
            }
            Self::Show(select) => {
                let context = select.lenient_context(shell)?;
                show(shell, &context.listed(&context.find_listed(&select.selector()).await?).await?)
            }
            Self::Resolve { endpoint, select } => {
                let address =
                    select.lenient_context(shell)?.resolve(&select.selector(), &endpoint).await?;
                let (host, port) = (address.socket().ip(), address.port());
                let parts = json!({"address": address, "host": host, "port": port});
                output.either(&parts, &address.to_string())
            }
            Self::Wait { count, timeout, select } => {
                let context = select.lenient_context(shell)?;
                let filter = context.wait_for(&select.selector(), count, timeout).await?;
                if output.json { output.data(&context.listing(&filter).await?) } else { Ok(()) }
            }
            Self::Rm { which, select } => {
                let selector =
                    which.into_iter().fold(select.selector(), |it, word| it.instance(word));
                let instance = select.lenient_context(shell)?.find_listed(&selector).await?;
                shell.registry.withdraw(&instance)?;
                output.either(&json!({"withdrawn": instance.id()}), &format!("withdrew {instance}"))
            }
        }
    }
}

/// A line for each resource that is held without any instance, which no row would show.
pub(super) async fn lone_resources(session: &dyn Handler) -> Vec<String> {
    let line = |HeldResource { name, lease, host, .. }| {
        let host = host.map(|host| format!(" on {host}")).unwrap_or_default();
        text::printable(&format!("resource {name}{host} is held by {}", lease.holder))
    };
    match session.send(Machine { only_resources: true }, &|_| ()).await.outcome {
        Ok(all) => all.resources.into_iter().filter(|it| it.alone).map(line).collect(),
        Err(error) => vec![text::printable(&format!("warning: cannot list resources: {error}"))],
    }
}

impl Ls {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let (context, selector) = (self.select.listing_context(shell)?, self.select.selector());
        let (venue, filter) = (shell.venue(context.clone())?, selector.everywhere());
        if self.watch {
            return super::watch::run(shell, &venue, &selector).await;
        }
        let session = venue.open(Peer::unnamed("gmcp ls"));
        let warn = |notice: &str| say(&format!("warning: {notice}"));
        let is_of_all = selector == Selector::new();
        let rows = session.ask(List { selector }, &warn).await?.instances;
        print_instances(shell, &context, &filter, &rows).await?;
        // The rows of JSON are instances, and scripts count them.
        if is_of_all && !shell.output.json {
            lone_resources(&*session).await.iter().try_for_each(|line| shell.output.line(line))?;
        }
        Ok(())
    }
}

async fn print_instances(
    shell: &Shell,
    context: &Context,
    filter: &Filter,
    rows: &[Listed],
) -> Result<()> {
    if shell.choice.is_none() {
        context.tidy().await;
        if let jobs @ [_, ..] = context.registry.jobs(filter)?.as_slice() {
            return print_with_jobs(shell, rows, jobs);
        }
    }
    if shell.output.json || !rows.is_empty() {
        return print(shell, rows);
    }
    if let Some(Choice::Remote(place) | Choice::Farm(place)) = &shell.choice {
        return shell.output.line(&format!("No live instances{filter} on {place}"));
    }
    let mut spare = context.registry.slots()?;
    spare.retain(|slot| slot.is_running() && slot.is_spare() && filter.admits(&slot.identity));
    shell.output.line(&match spare.first() {
        Some(slot) => format!(
            "No live instances{filter}; {} can start on demand, such as {}",
            spare.len(),
            text::printable(&slot.identity.name)
        ),
        None => format!(
            "No live instances{filter} in {}\n\
                 Start one with `gmcp run -- COMMAND` (to try it: `gmcp run -- gmcp sample`), \
                 or publish a\nrunning one with `gmcp registry add`. \
                 A Godot project appears by itself after `gmcp init godot`.",
            shell.registry.dir().display()
        ),
    })
}

pub fn print(shell: &Shell, rows: &[Listed]) -> Result<()> {
    let output = shell.output;
    if output.json { output.data(&rows) } else { output.raw(&table::instances(rows)) }
}

/// A job is no instance, so it is in no other listing.
fn print_with_jobs(shell: &Shell, rows: &[Listed], jobs: &[Job]) -> Result<()> {
    let all = rows.iter().map(|it| json!(it)).chain(jobs.iter().map(|it| json!(it)));
    let table = if rows.is_empty() { String::new() } else { table::instances(rows) };
    let lines = Vec::from_iter(jobs.iter().map(|it| text::printable(&it.to_string())));
    if shell.output.json {
        return shell.output.data(&Vec::from_iter(all));
    }
    shell.output.raw(&(table + &lines.join("\n") + "\n"))
}

impl Add {
    async fn run(self, shell: &Shell) -> Result<()> {
        if self.protocol == Protocol::McpStdio {
            let error = Code::InvalidParams.error("a stdio server has no port to publish");
            return Err(error.hint("start it with `gmcp run --protocol mcp-stdio`"));
        }
        let is_bare = self.protocol == Protocol::NONE;
        let port = self.port.or(is_bare.then_some(UNUSED_PORT)).ok_or_else(|| {
            let hint = "give the port that it listens on, or --protocol none";
            Code::InvalidParams.error("--port is missing").hint(hint)
        })?;
        let name = if is_bare { format!("pid-{}", self.pid) } else { format!("port-{port}") };
        let context = shell.lenient_context(self.project.as_deref())?;
        let process =
            Process::find(self.pid).map_err(|it| Error::system("look up the pid", &it))?;
        let process = process.ok_or_else(|| {
            let hint = "check --pid";
            Code::InvalidParams.error(format!("no running process has pid {}", self.pid)).hint(hint)
        })?;
        let identity = Identity {
            kind: self.kind,
            project: Some(canonical(&context.settings().root)),
            labels: self.labels.into_iter().collect(),
            ..Identity::named(self.name.unwrap_or(name))
        };
        let control = Endpoint::new(self.protocol, Address::local(port));
        let mut entry =
            Entry::new(identity, process, Endpoint { path: self.reach.url_path, ..control });
        entry.token_path = self.reach.token_file;
        crate::engines::check_port(&Instance::new(entry.clone(), process))?;
        let instance = shell.registry.add(entry).await?;
        match (!is_bare).then(|| Listener::is_on(port)) {
            Some(Ok(false)) => say(&format!("warning: nothing listens on port {port} yet")),
            Some(Err(cause)) => say(&format!("warning: cannot list the ports: {cause}")),
            _ => {}
        }
        shell.output.either(&context.listed(&instance).await?, instance.id().as_str())
    }
}

fn show(shell: &Shell, row: &Listed) -> Result<()> {
    let (entry, usage) = (&row.entry, &row.usage);
    if shell.output.json {
        let mut whole = json!(row);
        whole["queue"] = json!(usage.queue);
        return shell.output.data(&whole);
    }
    let mut lines = Vec::new();
    let mut add = |key: &str, value| lines.push(text::printable(&format!("{key:<9} {value}")));
    add("id", entry.identity.id.to_string());
    add("name", entry.identity.name.clone());
    add("kind", entry.identity.kind.to_string());
    add("pid", entry.pid.to_string());
    entry.engine.iter().for_each(|engine| add("engine", engine.clone()));
    entry.identity.project.iter().for_each(|project| add("project", project.display().to_string()));
    entry.identity.labels.iter().for_each(|(key, value)| add("label", format!("{key}={value}")));
    let reach = |endpoint: &Endpoint| format!("{} ({})", endpoint.address, endpoint.protocol);
    add("control", reach(&entry.endpoints.control));
    entry.endpoints.others.iter().for_each(|(name, endpoint)| add(name, reach(endpoint)));
    add("state", usage.state.to_string());
    if let Some(it) = &usage.lease {
        let (held, left) = (rough(it.held_ms), rough(it.left_ms));
        add("holder", format!("{}, for {held}, {left} left, fence {}", it.holder, it.fence.0));
    }
    if let Some(it) = &usage.mutation {
        let (command, running, left) = (&it.command, rough(it.running_ms), rough(it.left_ms));
        add("mutation", format!("{command} of {}, for {running}, watchdog in {left}", it.holder));
    }
    for waiter in &usage.queue {
        add("waiting", format!("{}, for {}", waiter.holder, rough(waiter.waited_ms)));
    }
    shell.output.line(&lines.join("\n"))
}
