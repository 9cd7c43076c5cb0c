//! `gmcp init`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgMatches, Args, FromArgMatches, Subcommand};
use serde_json::json;

use super::Shell;
use super::args::Where;
use crate::engines::{self, Installer};
use crate::error::{FileContext, Result};
use crate::init::client::McpClient;
use crate::init::mcp::Setup;
use crate::init::skill;

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Engine(ForEngine),
    Mcp(Mcp),
    Skill(Skill),
}

/// A subcommand for each engine that has something to install.
pub struct ForEngine(&'static Installer, Where);

impl Subcommand for ForEngine {
    fn augment_subcommands(init: clap::Command) -> clap::Command {
        init.subcommands(engines::installers().map(|Installer { name, about, .. }| {
            let example = format!("Example:\n  gmcp init {name} --project ~/games/platformer");
            Where::augment_args(clap::Command::new(name)).about(about).after_help(example)
        }))
    }

    fn augment_subcommands_for_update(init: clap::Command) -> clap::Command {
        Self::augment_subcommands(init)
    }

    fn has_subcommand(name: &str) -> bool {
        engines::installers().any(|installer| installer.name == name)
    }
}

impl FromArgMatches for ForEngine {
    fn from_arg_matches(init: &ArgMatches) -> Result<Self, clap::Error> {
        let named = |it: &'static Installer| Some((it, init.subcommand_matches(it.name)?));
        let (installer, given) = engines::installers()
            .find_map(named)
            .ok_or_else(|| clap::Error::new(clap::error::ErrorKind::MissingSubcommand))?;
        Ok(Self(installer, Where::from_arg_matches(given)?))
    }

    fn update_from_arg_matches(&mut self, init: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(init).map(|new| *self = new)
    }
}

/// Add gmcp to an MCP client's configuration for a project, or bring its entry up to date
#[derive(Args)]
#[command(after_help = "Example:\n  gmcp init mcp --client claude")]
pub struct Mcp {
    /// Whose configuration
    #[arg(long, ignore_case = true)]
    client: McpClient,
    /// The folder that you open in the client [default: the working directory]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
    /// What the client runs [default: gmcp if that is on the PATH, else this program's path]
    #[arg(long, value_name = "PROGRAM", value_parser = NonEmptyStringValueParser::new())]
    command: Option<String>,
    /// Have the server refuse every mutation, launch and stop
    #[arg(long)]
    read_only: bool,
    /// Print the entry, and write nothing
    #[arg(long)]
    print: bool,
    /// Overwrite a gmcp entry that says something else
    #[arg(long, conflicts_with = "print")]
    force: bool,
}

/// Give an agent a short skill file, which points it to `gmcp guide`
#[derive(Args)]
#[command(after_help = "Example:\n  gmcp init skill --client claude")]
pub struct Skill {
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    #[arg(help = "Whose folder of skills: claude, cursor, vscode, codex, gemini or lich")]
    client: McpClient,
    /// The folder that you open in the client [default: the working directory]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
    /// Overwrite a file that says something else
    #[arg(long)]
    force: bool,
}

impl Command {
    pub fn run(self, shell: &Shell) -> Result<()> {
        match self {
            Self::Engine(ForEngine(installer, given)) => {
                let settings = shell.lenient_context(given.project.as_deref())?.settings();
                let folder = settings.project.as_ref().unwrap_or(&settings.working_dir);
                let (done, report) = (installer.install)(folder)?;
                shell.output.either(&done, &report)
            }
            Self::Mcp(mcp) => init_mcp(shell, mcp),
            Self::Skill(Skill { client, project, force }) => {
                let done = skill::install(client, &folder_of(project)?, force)?;
                let what = if done.changed { "Wrote" } else { "Nothing to change in" };
                shell.output.either(&done, &format!("{what} {}", done.file.display()))
            }
        }
    }
}

fn folder_of(given: Option<PathBuf>) -> Result<PathBuf> {
    let project = given.unwrap_or_else(|| ".".into());
    std::path::absolute(&project).at("resolve", &project)
}

fn init_mcp(shell: &Shell, mcp: Mcp) -> Result<()> {
    let setup = Setup::new(mcp.client, mcp.command, mcp.read_only, &shell.registry)?;
    let project = folder_of(mcp.project)?;
    if mcp.print {
        let (file, text) = (mcp.client.file_in(&project), setup.snippet()?);
        let printed = json!({"file": file.to_string_lossy(), "text": text});
        return shell.output.either(&printed, text.trim_end());
    }
    let done = setup.install(&project, mcp.force)?;
    let (file, next_step) = (done.file.display(), mcp.client.next_step());
    let report = match (done.changed, done.existed) {
        (true, false) => format!("Added gmcp to {file}\n{next_step}"),
        (true, true) => format!("Updated gmcp in {file}\n{next_step}"),
        (false, _) => format!("{file} already has gmcp."),
    };
    if done.changed && setup.names_this_machine {
        tracing::warn!(
            "the entry has a path of this machine; for a file to commit, put gmcp on the PATH \
             and use the default registry"
        );
    }
    shell.output.either(&done, &report)
}
