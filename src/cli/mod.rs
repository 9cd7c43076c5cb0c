//! The command line: parse, call, print.

mod args;
mod call;
mod commands;
mod demo;
mod doctor;
mod events;
mod exec;
#[cfg(feature = "farm")]
mod farm;
mod init;
mod lease;
mod logs;
mod output;
mod records;
mod registry;
mod remote;
mod replay;
mod restart;
mod run;
mod sample;
mod serve;
mod show;
mod stop;
mod table;
mod test;
mod trace;
mod watch;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};
use tokio_util::sync::CancellationToken;

use crate::client::Context;
use crate::error::{Code, Error, Result};
use crate::platform::{self, Interrupts};
use crate::protocol::{Handler, Peer};
use crate::registry::Registry;
use crate::remote::{Choice, Hosts, Venue};
use crate::settings::Settings;
use output::{Output, note};

/// Finds running games and game editors, and decides which client may drive which.
#[derive(Parser)]
#[command(name = "gmcp", version, max_term_width = 100)]
#[command(after_help = "Example:\n  gmcp demo\n\nEach command's --help has an example.")]
struct Cli {
    /// The registry folder [env: GMCP_REGISTRY_DIR]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Everywhere")]
    registry: Option<PathBuf>,
    /// Act on another machine: a name from `gmcp remote add`, or ssh://… [env: GMCP_REMOTE]
    #[arg(long, global = true, value_name = "NAME", help_heading = "Everywhere")]
    remote: Option<String>,
    /// Act on every host of the farm whose etcd is there [env: GMCP_FARM]
    #[arg(long, global = true, value_name = "URL[,URL]", help_heading = "Everywhere")]
    #[arg(conflicts_with = "remote")]
    farm: Option<String>,
    /// Print JSON, errors too
    #[arg(long, global = true, help_heading = "Everywhere")]
    json: bool,
    /// Say more on stderr; twice for still more
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Everywhere")]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Ls(registry::Ls),
    /// List, inspect and publish instances
    #[command(subcommand, after_help = "Example:\n  gmcp registry ls")]
    Registry(registry::Command),
    Run(run::Run),
    Stop(stop::Stop),
    Restart(restart::Restart),
    Logs(logs::Logs),
    Call(call::CallArgs),
    Commands(commands::Commands),
    /// Print a page that teaches an agent to drive a game from the command line
    #[command(after_help = "Example:\n  gmcp guide")]
    Guide,
    Exec(exec::Exec),
    Test(test::Test),
    /// Take, keep and give back leases
    #[command(subcommand, after_help = "Example:\n  gmcp lease acquire --as me --ttl 1m")]
    Lease(lease::Command),
    Serve(serve::Serve),
    /// Serve one program over stdin and stdout, in JSON-RPC: what bindings and remotes stand on
    ///
    /// It offers list, acquire, renew, release, restart, call, commands, logs, events and cancel,
    /// several at a time. Its leases end with its input.
    #[command(after_help = "Example:\n  \
        echo '{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"list\"}' | gmcp link")]
    Link(args::Where),
    /// Add gmcp to a project
    #[command(subcommand, after_help = "Example:\n  gmcp init godot")]
    Init(init::Command),
    /// Name other machines, for --remote
    #[command(subcommand, after_help = "Example:\n  gmcp remote add box ssh://me@gpu-box")]
    Remote(remote::Command),
    /// Pool the games of several machines, through etcd
    #[cfg(feature = "farm")]
    #[command(subcommand, after_help = "Example:\n  gmcp farm ls --farm http://127.0.0.1:2379")]
    Farm(farm::Command),
    Events(events::Events),
    Show(show::Show),
    Records(records::List),
    Replay(replay::Replay),
    /// Check the registry, this machine and each instance, and say how to fix what is wrong
    ///
    /// Exits with 1 for a problem, and with 0 if there are only warnings.
    #[command(after_help = "Example:\n  gmcp doctor")]
    Doctor,
    /// Print a completion script for a shell
    #[command(after_help = "Examples:\n  source <(gmcp completions bash)\n  \
        gmcp completions fish > ~/.config/fish/completions/gmcp.fish")]
    Completions {
        #[arg(value_enum, ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Watch six workers share three games, while one of each is killed
    #[command(after_help = "It uses a scratch registry and leaves nothing behind.\n\n\
        Example:\n  gmcp demo")]
    Demo,
    Sample(sample::Sample),
    /// The detached half of `run --detach`
    #[command(hide = true)]
    Supervise {
        project: PathBuf,
    },
    /// Builds and imports a project, for a launch that may not wait so long
    #[command(hide = true)]
    Import,
    /// What `run --protocol mcp-stdio` starts in place of the server
    #[command(hide = true)]
    Host {
        program: PathBuf,
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<std::ffi::OsString>,
    },
    /// One of the demo's workers
    #[command(hide = true)]
    DemoWorker {
        name: String,
    },
}

impl Command {
    /// Whether a name that `ls` has shown elsewhere could be taken for that of a game here.
    fn selects_here(&self) -> bool {
        use registry::Command::{Add, Path};
        match self {
            Self::Registry(command) => !matches!(command, Add { .. } | Path),
            command => matches!(command, Self::Stop(_)),
        }
    }

    /// Whether it can act on other machines.
    fn reaches_far(&self) -> bool {
        match self {
            Self::Registry(command) => matches!(command, registry::Command::Ls(_)),
            Self::Ls(_) | Self::Logs(_) | Self::Call(_) | Self::Commands(_) | Self::Exec(_) => true,
            Self::Lease(_) | Self::Serve(_) | Self::Link(_) | Self::Events(_) => true,
            Self::Doctor | Self::Restart(_) => true,
            Self::Show(_) | Self::Records(_) | Self::Replay(_) => true,
            #[cfg(feature = "farm")]
            Self::Farm(_) => true,
            _ => false,
        }
    }
}

impl Cli {
    /// The variables leave the other commands on this machine, which may be a host itself.
    fn choice(&self) -> Result<Option<Choice>> {
        let flag = self.remote.clone().map(Choice::Remote).or(self.farm.clone().map(Choice::Farm));
        match (flag, self.command.reaches_far()) {
            #[cfg(feature = "farm")]
            (None, _) if matches!(self.command, Command::Farm(_)) => Choice::of_environment(),
            (Some(_), false) => Err(Code::InvalidParams
                .error("this command acts on this machine only")
                .hint("run it on the host itself, without --remote and --farm")),
            (None, true) if self.registry.is_none() => Choice::of_environment(),
            (None, false) if self.registry.is_none() && self.command.selects_here() => {
                match Choice::of_environment()? {
                    Some(Choice::Remote(_)) => {
                        return Err(Code::InvalidParams
                            .error("GMCP_REMOTE is set, and this command acts on this machine only")
                            .hint("run it on the host, or unset GMCP_REMOTE for the games here"));
                    }
                    // A host has that set too.
                    Some(Choice::Farm(_)) => note("this is about this machine, not the farm"),
                    None => {}
                }
                Ok(None)
            }
            (flag, _) => Ok(flag),
        }
    }
}

/// What every command is given.
struct Shell {
    registry: Registry,
    /// Where the games are, unless they are here.
    choice: Option<Choice>,
    hosts: OnceCell<Hosts>,
    output: Output,
    /// Cancelled by Ctrl-C, SIGTERM or SIGHUP.
    interrupted: CancellationToken,
}

impl Shell {
    fn hosts(&self, settings: &Settings) -> Result<Option<Hosts>> {
        let hosts = self.choice.as_ref().map(|choice| Hosts::new(choice, settings)).transpose()?;
        Ok(hosts.map(|hosts| self.hosts.get_or_init(|| hosts).clone()))
    }

    fn venue(&self, context: Context) -> Result<Venue> {
        Ok(Venue::new(self.hosts(&context.settings())?, context))
    }

    /// `what` is the command, which others see as the holder.
    fn session(&self, context: Context, what: &str) -> Result<Arc<dyn Handler>> {
        Ok(self.venue(context)?.open(Peer::unnamed(what)))
    }

    /// Reads the settings, for the project that a flag names if one does.
    fn context(&self, project: Option<&Path>) -> Result<Context> {
        Context::new(self.registry.clone(), Settings::read(project)?)
    }

    /// For a command that needs nothing from `gmcp.toml`. A typo there must not keep a game from
    /// being stopped, or a lease from being released.
    fn lenient_context(&self, project: Option<&Path>) -> Result<Context> {
        Context::new(self.registry.clone(), Settings::read_leniently(project)?)
    }
}

/// Runs the command line and returns the exit status.
pub fn main() -> i32 {
    platform::guard_if_asked(exec::is_lost);
    platform::take_name("gmcp");
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => return output::usage(&usage),
    };
    // Their stdout carries only their protocol.
    let is_stdio_server = match &cli.command {
        Command::Serve(serve) => serve.http.is_none(),
        other => matches!(other, Command::Link(_)),
    };
    let output = Output { json: cli.json && !is_stdio_server };
    output::start_logging(cli.verbose);
    let outcome = match cli.command {
        Command::Run(_)
        | Command::Test(_)
        | Command::Supervise { .. }
        | Command::Serve(_)
        | Command::Link(_)
        | Command::Show(_) => {
            platform::allow_many_files();
            run_to_end(cli, output)
        }
        #[cfg(feature = "farm")]
        Command::Farm(_) => run_to_end(cli, output),
        // The rest make one request at a time, so a slow file holds up nobody else.
        _ => crate::arbiter::on_own_thread(|| run_to_end(cli, output)),
    };
    outcome.unwrap_or_else(|error| output.fail(&crate::doctor::sandbox::explain(error)))
}

fn run_to_end(cli: Cli, output: Output) -> Result<i32> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::system("start", &cause))?;
    let outcome = runtime.block_on(async {
        let (choice, registry) = (cli.choice(), crate::engines::open_registry(cli.registry));
        let (registry, choice, command) = match (registry, choice, cli.command) {
            (Err(error), Ok(None), Command::Doctor) => {
                return doctor::report(&crate::doctor::examine(Err(error)).await, output);
            }
            (_, Err(error), Command::Link(_)) | (Err(error), _, Command::Link(_)) => {
                return crate::link::serve(Err(error)).await.map(|()| 0);
            }
            (registry, choice, command) => (registry?, choice?, command),
        };
        let (hosts, interrupted) = Default::default();
        let shell = Shell { registry, choice, hosts, output, interrupted };
        let mut interrupts =
            Interrupts::new().map_err(|it| Error::system("watch for signals", &it))?;
        // These have something to end in good order. The rest end by being dropped.
        let winds_down = matches!(
            command,
            Command::Run(_)
                | Command::Exec(_)
                | Command::Test(_)
                | Command::Supervise { .. }
                | Command::Sample(_)
        );
        let mut work = Box::pin(dispatch(command, &shell));
        let outcome = tokio::select! {
            outcome = &mut work => outcome,
            status = interrupts.next() => {
                shell.interrupted.cancel();
                if winds_down {
                    tokio::select! { _ = &mut work => {}, _ = interrupts.next() => {} }
                }
                Ok(status)
            }
        };
        drop(work);
        if let Some(hosts) = shell.hosts.get() {
            hosts.leave().await;
        }
        outcome
    });
    // This drops the tasks, and so their leases, without waiting for a thread that reads stdin.
    runtime.shutdown_background();
    crate::arbiter::finish();
    outcome
}

async fn dispatch(command: Command, shell: &Shell) -> Result<i32> {
    let done = match command {
        Command::Run(run) => return run.run(shell).await,
        Command::Exec(exec) => return exec.run(shell).await,
        Command::Test(test) => return test.run(shell).await,
        Command::Replay(replay) => return replay.run(shell).await,
        Command::Doctor => return doctor::run(shell).await,
        Command::Supervise { project } => return run::supervise(shell, &project).await,
        Command::Host { program, arguments } => {
            return crate::launch::host(&program, &arguments).await;
        }
        Command::Import => crate::engines::run_job(&shell.registry).await,
        Command::Ls(ls) => ls.run(shell).await,
        Command::Registry(command) => command.run(shell).await,
        Command::Stop(stop) => stop.run(shell).await,
        Command::Restart(restart) => restart.run(shell).await,
        Command::Logs(logs) => logs.run(shell).await,
        Command::Call(call) => call.run(shell).await,
        Command::Commands(commands) => commands.run(shell).await,
        Command::Guide => {
            let page = crate::guide::page();
            shell.output.either(&serde_json::json!({"text": page}), &page)
        }
        Command::Lease(command) => command.run(shell).await,
        Command::Serve(serve) => serve.run(shell).await,
        Command::Link(given) => {
            let with_hosts = |it: Context| shell.hosts(&it.settings()).map(|hosts| (it, hosts));
            crate::link::serve(shell.context(given.project.as_deref()).and_then(with_hosts)).await
        }
        Command::Remote(command) => command.run(shell),
        #[cfg(feature = "farm")]
        Command::Farm(command) => command.run(shell).await,
        Command::Init(command) => command.run(shell),
        Command::Show(show) => show.run(shell).await,
        Command::Records(list) => list.run(shell).await,
        Command::Events(events) => events.run(shell).await,
        Command::Completions { shell: kind } => shell.output.raw(&completions(kind)),
        Command::Demo => demo::run(shell).await,
        Command::DemoWorker { name } => demo::work(name, shell).await,
        Command::Sample(sample) => sample.run(shell).await,
    };
    done.map(|()| 0)
}

fn completions(shell: clap_complete::Shell) -> String {
    // The generators offer hidden subcommands too.
    let whole = Cli::command();
    let mut shown = clap::Command::new("gmcp")
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments())
        .subcommands(whole.get_subcommands().filter(|it| !it.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown, "gmcp", &mut script);
    String::from_utf8_lossy(&script).into()
}
