//! `gmcp run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::args::{Reach, protocol_parser};
use super::output::note;
use super::{Shell, registry};
use crate::engines::{self, Preset};
use crate::env::{parse_duration, parse_positive};
use crate::error::{Code, Result};
use crate::launch::{self, Echo, Report};
use crate::plan::{Clock, Display, Plan, Reset};
use crate::platform::Process;
use crate::registry::{ErrorPolicy, Filter, Kind, Protocol, parse_label};
use crate::settings::{Occasion, Settings, with_defaults};

/// Start a game on a free port, publish it once it listens, withdraw it when it ends
///
/// The port is in GAME_PORT, and replaces {port} in the command.
#[derive(Args)]
#[command(after_help = "Examples:\n  \
    gmcp run --name arena -n 4 --detach --restart -- godot --headless --path .\n  \
    gmcp run -n 0 --max 4 --detach -- godot --headless --path .    # started when needed\n  \
    gmcp run --engine redot --project my-game\n  \
    gmcp run tests    # a profile in gmcp.toml")]
pub struct Run {
    /// A profile in the project's gmcp.toml
    profile: Option<String>,
    /// [default: what the game calls itself, or the program's name]
    #[arg(long)]
    name: Option<String>,
    #[arg(long, value_enum, ignore_case = true)]
    kind: Option<Kind>,
    /// A label to be selected by; may be repeated
    #[arg(short, long = "label", value_name = "K=V", value_parser = parse_label)]
    labels: Vec<(String, String)>,
    /// The project's folder [default: the project around the working directory]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
    /// What the game speaks [default: ndjson]
    #[arg(long, value_parser = protocol_parser(), ignore_case = true)]
    protocol: Option<Protocol>,
    #[command(flatten)]
    reach: Reach,
    /// Fill in this engine's command for the project; words after -- are added to it
    #[arg(long, value_parser = engine_parser(), ignore_case = true, conflicts_with = "profile")]
    engine: Option<&'static Preset>,
    /// Start N copies, called NAME-1 to NAME-N
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u16>,
    /// Start more copies, up to N in all, while a request waits. --count may then be 0
    #[arg(long, value_name = "N")]
    max: Option<u16>,
    /// Stop a copy beyond --count that has been free this long [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
    /// More free ports for each copy, as {port:NAME} and GMCP_PORT_NAME; may be repeated
    #[arg(long, value_name = "NAME[,NAME]", value_delimiter = ',')]
    ports: Vec<String>,
    /// On Linux, "virtual" gives each copy an X server of its own
    #[arg(long, value_enum, ignore_case = true)]
    display: Option<Display>,
    /// For a Godot game: "stepped" lets frames pass only while a command needs them
    #[arg(long, value_enum, ignore_case = true)]
    clock: Option<Clock>,
    /// The seed of the game's random numbers, for each holder
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<i64>,
    /// What an error that the engine logs does to a test [default: fail]
    #[arg(long, value_enum, ignore_case = true)]
    errors: Option<ErrorPolicy>,
    /// Match only a request that names it: by id, by name, or by a --label given here
    #[arg(long)]
    private: bool,
    /// Return once all are live, and leave them running
    #[arg(long)]
    detach: bool,
    /// Once this process has ended, stop each copy as soon as nobody holds or awaits it
    #[arg(long, value_name = "PID", value_parser = parse_owner)]
    owner: Option<Process>,
    /// Start a copy again when it exits with a status other than 0
    #[arg(long)]
    restart: bool,
    /// Between holders, run this game command; or "relaunch", or "none"
    #[arg(long, value_name = "COMMAND", value_parser = Reset::parse)]
    reset: Option<Reset>,
    /// Give each copy saves of its own [default: true for a Godot game, and with a reset]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    private_data: Option<bool>,
    /// Each copy's saves start as a copy of this folder
    #[arg(long, value_name = "DIR", value_parser = |folder: &str| std::path::absolute(folder))]
    saves: Option<PathBuf>,
    /// A test runner's own pool
    #[arg(long, hide = true)]
    for_tests: bool,
    /// How long a copy may take to listen [default: the profile's, else CONNECT_TIMEOUT_MS, else
    /// 60s, or 30m for a Godot editor]
    #[arg(long, value_name = "D", value_parser = parse_positive)]
    timeout: Option<Duration>,
    /// The program and its arguments; after a profile, further arguments
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Run {
    pub async fn run(self, shell: &Shell) -> Result<i32> {
        let (context, detach) = (shell.context(self.project.as_deref())?, self.detach);
        let plan = self.plan(&context.settings())?;
        if detach {
            let launching = launch::detach(&context, &plan, &note);
            let launched = shell.interrupted.run_until_cancelled(launching).await;
            let Some(launched) = launched.transpose()? else { return Ok(1) };
            launched.warning.inspect(|warning| note(&format!("warning: {warning}")));
            if plan.copies() == 0 && !shell.output.json {
                note(&format!("up to {} will start on demand", plan.most_copies()));
                return Ok(0);
            }
            let mut rows = context.listing(&Filter::default()).await?;
            rows.retain(|row| launched.ids.contains(&row.entry.identity.id));
            return registry::print(shell, &rows).map(|()| 0);
        }
        let report = |news| match news {
            Report::Live(identity, address) if shell.output.json => {
                let live = json!({"id": identity.id, "name": identity.name, "address": address});
                let _ = shell.output.data(&live);
            }
            Report::Live(identity, address) => note(&format!("{identity} is live on {address}")),
            Report::Note(text) => note(&text),
            Report::Ready | Report::Failed(_) => {}
        };
        let echo = if shell.output.json { Echo::Stderr } else { Echo::Stdout };
        launch::supervise(&context, &plan, echo, &shell.interrupted.child_token(), &report).await
    }

    fn plan(self, settings: &Settings) -> Result<Plan> {
        let is_bare = self.command.is_empty() && self.engine.is_none();
        let name = self.profile.as_deref().or(is_bare.then_some("default"));
        let mut plan = match name.map(|name| (name, settings.profiles.get(name))) {
            None => match self.engine {
                Some(engine) => engine_plan(engine, self.kind, settings)?,
                None => settings.plan(Vec::new()),
            },
            Some((name, Some(profile))) => settings.plan_of(name, profile),
            Some(("default", None))
                if let Some(plan) =
                    settings.built_in_plan(self.display.unwrap_or_default(), self.kind) =>
            {
                plan?
            }
            Some((name, None)) => {
                let known = Vec::from_iter(settings.profiles.keys().map(String::as_str)).join(", ");
                let known =
                    if known.is_empty() { known } else { format!(", or a profile: {known}") };
                let file = settings.root.join("gmcp.toml");
                let file = file.display();
                let message = format!("there is no command, and no profile {name:?} in {file}");
                let hint = format!("give the command after --, as in `gmcp run -- ./game`{known}");
                return Err(Code::InvalidParams.error(message).hint(hint));
            }
        };
        plan.command.extend(self.command);
        if let Some(program) = plan.command.first_mut() {
            *program = engines::locate(program);
        }
        let private = self.private.then(|| self.labels.iter().map(|it| it.0.clone()).collect());
        plan.labels.extend(self.labels);
        let ports = Vec::from_iter(self.ports.iter().map(|name| name.trim().to_owned()));
        plan.ports.retain(|name| !ports.contains(name));
        plan.ports.extend(ports);
        let occasion = match name {
            _ if self.for_tests => Occasion::Tests,
            Some(_) => Occasion::Profile,
            None => Occasion::Other,
        };
        let is_game = |plan: &Plan| engines::game(&Plan { kind: None, ..plan.clone() }).is_some();
        if self.kind.or(plan.kind) == Some(Kind::Editor) && is_game(&plan) {
            return Err(Code::InvalidParams
                .error("the kind is editor, but the command starts the game")
                .hint("add the engine's own flag, as in `-- --editor`, or use --engine"));
        }
        let plan = Plan {
            private,
            // A count on the command line is meant, even if it is over the profile's limit.
            max: self.max.or(plan.max.map(|max| max.max(self.count.unwrap_or(0)))),
            idle_timeout: self.idle_timeout.or(plan.idle_timeout),
            display: self.display.unwrap_or(plan.display),
            clock: self.clock.unwrap_or(plan.clock),
            seed: self.seed.or(plan.seed),
            errors: self.errors.or(plan.errors),
            name: self.name.or(plan.name),
            kind: self.kind.or(plan.kind),
            protocol: self.protocol.or(plan.protocol),
            token_file: self.reach.token_file.or(plan.token_file),
            url_path: self.reach.url_path.or(plan.url_path),
            count: self.count.or(plan.count),
            owner: self.owner,
            restart: self.restart || plan.restart,
            reset: self.reset.or(plan.reset),
            private_data: self.private_data.or(plan.private_data),
            saves: self.saves.or(plan.saves),
            timeout: self.timeout.or(plan.timeout).or(settings.connect_timeout),
            ..plan
        };
        with_defaults(plan, occasion)
    }
}

fn engine_parser() -> impl TypedValueParser<Value = &'static Preset> {
    PossibleValuesParser::new(engines::presets().map(|preset| preset.name)).try_map(|name| {
        engines::presets().find(|it| it.name.eq_ignore_ascii_case(&name)).ok_or("it is no engine")
    })
}

fn engine_plan(engine: &Preset, kind: Option<Kind>, settings: &Settings) -> Result<Plan> {
    let project = &settings.root;
    if !project.join(engine.marker).is_file() {
        return Err(Code::InvalidParams
            .error(format!("{} has no {}", project.display(), engine.marker))
            .hint("name the project's folder with --project"));
    }
    engine.fill(settings.plan(Vec::new()), kind, project)
}

fn parse_owner(text: &str) -> Result<Process, String> {
    let found = text.parse().ok().and_then(|pid| Process::find(pid).ok()?);
    found.ok_or_else(|| format!("{text:?} is not the pid of a running process"))
}

pub async fn supervise(shell: &Shell, project: &Path) -> Result<i32> {
    // The caller has just checked the file, and would not hear of a later fault in it.
    let context = shell.lenient_context(Some(project))?;
    launch::supervise_detached(&context, &shell.interrupted.child_token()).await
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{Cli, Command};

    #[test]
    fn an_editor_has_time_for_its_first_import_however_it_is_asked_for() {
        let project = tempfile::tempdir().unwrap();
        std::fs::write(project.path().join("project.godot"), "").unwrap();
        std::fs::write(project.path().join("gmcp.toml"), "profiles.p.command = ['godot']").unwrap();
        let mut settings = Settings::read(Some(project.path())).unwrap();
        settings.connect_timeout = None;
        let minutes = |words: &str| {
            let cli = Cli::parse_from(format!("gmcp run {words}").split(' '));
            let Command::Run(run) = cli.command else { unreachable!() };
            engines::start_limit(&run.plan(&settings).unwrap()).as_secs() / 60
        };
        for editor in ["-- godot -e", "--engine godot --kind editor", "p -- --editor"] {
            assert_eq!(minutes(editor), 30, "{editor}");
        }
        assert_eq!((minutes("p"), minutes("--timeout 2m -- godot -e")), (1, 2));
    }
}
