//! Options that several commands share.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::Shell;
use super::output::note;
use crate::client::Context;
use crate::env::{self, parse_duration, parse_positive};
use crate::error::{Code, Result};
use crate::protocol::{self, Acquire, Caller, Handler, Peer, Wish};
use crate::registry::{Kind, Protocol, Resource, Selector, parse_label};
use crate::remote::Choice;
use crate::{engines, text};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Selector", about = None, long_about = None)]
pub struct Select {
    /// An id, the start of one, a name, or the name of a pool
    #[arg(short, long, value_name = "ID|NAME")]
    instance: Option<String>,
    /// The project's folder [default: the project around the working directory]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
    #[arg(long, value_enum, ignore_case = true)]
    kind: Option<Kind>,
    /// Only with this label; may be repeated
    #[arg(short, long = "label", value_name = "K=V", value_parser = parse_label)]
    labels: Vec<(String, String)>,
}

impl Select {
    pub fn selector(&self) -> Selector {
        Selector {
            instance: self.instance.clone(),
            project: self.project.clone(),
            kind: self.kind,
            labels: self.labels.iter().cloned().collect(),
        }
    }

    pub fn context(&self, shell: &Shell) -> Result<Context> {
        let context = shell.context(self.project.as_deref());
        context.inspect(|context| self.tell_of_crossing(shell, context))
    }

    pub fn lenient_context(&self, shell: &Shell) -> Result<Context> {
        self.listing_context(shell).inspect(|context| self.tell_of_crossing(shell, context))
    }

    /// For a command that looks in every project.
    pub fn listing_context(&self, shell: &Shell) -> Result<Context> {
        shell.lenient_context(self.project.as_deref())
    }

    /// Says so if a name leads to another project.
    fn tell_of_crossing(&self, shell: &Shell, context: &Context) {
        let (Some(name), None) = (&self.instance, &shell.choice) else { return };
        let (selector, live) = (self.selector(), context.registry.list_named(Some(name)));
        // The command itself meets any fault, and reports it.
        let Ok(live) = live else { return };
        let Ok(found) = context.scoped(&selector, &live).map(|it| it.select(&live)) else { return };
        found.iter().find_map(|it| context.crossing(&selector, it)).inspect(|news| note(news));
    }
}

#[derive(Args)]
pub struct Where {
    /// The project's folder [default: the project around the working directory]
    #[arg(long, value_name = "PATH")]
    pub project: Option<PathBuf>,
}

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Name {
    /// Your name, which keeps its instance, scene and lease between commands [env: GMCP_HOLDER]
    #[arg(long = "as", value_name = "NAME", value_parser = parse_name)]
    holder: Option<String>,
}

impl Name {
    pub fn get(&self) -> Option<String> {
        let of_variable = || parse_name(&env::variable("GMCP_HOLDER")?.to_string_lossy()).ok();
        self.holder.clone().or_else(of_variable)
    }

    /// `what` is the command, which others see as the holder if there is no name.
    pub fn session(&self, shell: &Shell, context: Context, what: &str) -> Result<Arc<dyn Handler>> {
        let peer = match self.get() {
            Some(_) if matches!(shell.choice, Some(Choice::Farm(_))) => {
                return Err(Code::InvalidParams
                    .error("a farm does not remember a name from one command to the next")
                    .hint("leave out --as and GMCP_HOLDER, and use the handle of a lease"));
            }
            Some(name) => Peer { caller: Caller::NamedShell, ..Peer::program(name) },
            None => Peer { caller: Caller::Shell, ..Peer::unnamed(what) },
        };
        Ok(shell.venue(context)?.open(peer))
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    Some(text.trim().into()).filter(|it: &String| !it.is_empty()).ok_or("it is empty")
}

/// What `exec`, `lease acquire` and `lease hold` ask for.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Asking {
    /// How many instances; all or none. It may be 0 with --resource
    #[arg(long, value_name = "N", conflicts_with = "needs")]
    count: Option<usize>,
    /// Instances with these labels, as part of one grant; may be repeated
    #[arg(long = "need", value_name = "[N:]K=V[,K=V]", value_parser = parse_need)]
    needs: Vec<(usize, Vec<(String, String)>)>,
    /// A named thing, such as a fixed port or a GPU, as part of the same grant; may be repeated
    #[arg(long = "resource", value_name = "NAME", value_parser = Resource::parse)]
    resources: Vec<Resource>,
    #[command(flatten)]
    name: Name,
    /// How long the holder may stay silent [default: 8s; for `acquire` with a name, 2m]
    #[arg(long, value_name = "D", value_parser = parse_positive)]
    ttl: Option<Duration>,
    /// How long to wait, also for instances to appear [default: no limit, for live instances]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Take a game whatever it was started from [env: GMCP_ANY_BUILD]
    #[arg(long)]
    any_build: bool,
    /// Each game's saves start as a copy of this folder
    #[arg(long, value_name = "DIR")]
    saves: Option<PathBuf>,
    #[command(flatten)]
    select: Select,
}

impl Asking {
    /// A holder whose name is only for others to see. `what` names one without a name.
    pub fn session(&self, shell: &Shell, what: &str) -> Result<Arc<dyn Handler>> {
        let peer = self.name.get().map_or_else(|| Peer::unnamed(what), Peer::program);
        Ok(shell.venue(self.select.context(shell)?)?.open(peer))
    }

    /// The same, but the later commands of its name use the lease.
    pub fn remembered_session(&self, shell: &Shell, what: &str) -> Result<Arc<dyn Handler>> {
        match shell.choice {
            Some(Choice::Farm(_)) => self.session(shell, what),
            _ => self.name.session(shell, self.select.context(shell)?, what),
        }
    }

    pub fn request(&self) -> Acquire {
        let wish = |(count, labels): &(usize, Vec<(String, String)>)| Wish {
            count: Some(*count),
            selector: Selector { labels: labels.iter().cloned().collect(), ..Selector::new() },
        };
        Acquire {
            selector: self.select.selector(),
            count: self.count,
            needs: self.needs.iter().map(wish).collect(),
            resources: self.resources.iter().cloned().collect(),
            ttl_ms: protocol::millis(self.ttl),
            wait_ms: self.wait.map(text::millis),
            any_build: self.any_build,
            saves: self.saves.clone(),
            ..Acquire::default()
        }
    }
}

fn parse_need(text: &str) -> Result<(usize, Vec<(String, String)>), String> {
    let counted = text.split_once(':').filter(|(count, _)| !count.contains('='));
    let (count, labels) = counted.unwrap_or(("1", text));
    let count = count.trim().parse::<NonZero<usize>>();
    let count = count.map_err(|_| format!("{text:?} is not [N:]KEY=VALUE with N above 0"))?;
    Ok((count.into(), labels.split(',').map(parse_label).collect::<Result<_, _>>()?))
}

pub fn protocol_parser() -> impl TypedValueParser<Value = Protocol> {
    let value = |protocol: Protocol| match protocol {
        Protocol::McpStdio => PossibleValue::new(protocol.to_string())
            .help("Only for `gmcp run`, which hosts the server and publishes it as `ndjson`"),
        _ => PossibleValue::new(protocol.to_string()),
    };
    PossibleValuesParser::new(engines::protocols().map(value))
        .try_map(|name| engines::protocol(&name).ok_or("it is no protocol"))
}

/// What it takes to reach an endpoint that is not gmcp's own.
#[derive(Args)]
pub struct Reach {
    /// The file with its token, for mcp-http and godot-toolkit
    #[arg(long, value_name = "FILE", value_parser = |file: &str| std::path::absolute(file))]
    pub token_file: Option<PathBuf>,
    /// The path of its URL, for mcp-http [default: /mcp]
    #[arg(long, value_name = "PATH")]
    pub url_path: Option<String>,
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::properties::seeded(512))]

    #[test]
    fn a_need_is_read_as_it_was_written(
        count in proptest::option::of(1..usize::MAX),
        labels in proptest::collection::vec(("[a-z0-9é]{1,5}", "[a-z0-9=:]{0,5}"), 1..4),
    ) {
        let words = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}")));
        let prefix = count.map(|count| format!("{count}:")).unwrap_or_default();
        assert_eq!(parse_need(&(prefix + &words.join(", "))), Ok((count.unwrap_or(1), labels)));
    }

    #[test]
    fn no_need_is_for_nothing_or_for_anything(text in r"([0-9:=, a-]|\PC){0,12}") {
        if let Ok((count, labels)) = parse_need(&text) {
            assert!(count > 0 && !labels.is_empty() && labels.iter().all(|it| !it.0.is_empty()));
        }
    }
}
