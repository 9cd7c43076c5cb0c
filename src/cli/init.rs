//! `gmcp init`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use serde_json::json;

use super::Shell;
use crate::error::{FileContext, Result};
use crate::init::godot::{self, Before};
use crate::init::mcp::{McpClient, Setup};

#[derive(Subcommand)]
pub enum Command {
    /// Install or upgrade the addon in a Godot project, and enable it
    #[command(after_help = "Example:\n  gmcp init godot --project ~/games/platformer")]
    Godot {
        /// The project's folder [default: the project around the working directory]
        #[arg(long, value_name = "PATH")]
        project: Option<PathBuf>,
    },
    Mcp(Mcp),
}

/// Add gmcp to an MCP client's configuration for a project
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

impl Command {
    pub fn run(self, shell: &Shell) -> Result<()> {
        match self {
            Self::Godot { project } => init_godot(shell, project),
            Self::Mcp(mcp) => init_mcp(shell, mcp),
        }
    }
}

fn init_godot(shell: &Shell, project: Option<PathBuf>) -> Result<()> {
    let settings = shell.lenient_context(project.as_deref())?.settings;
    let done = godot::install(settings.project.as_ref().unwrap_or(&settings.working_dir))?;
    let (version, project) = (done.version, done.project.display());
    let next = "Start the game or the editor, and it appears in `gmcp ls`. \
        An editor that is open must reload\nthe project.";
    let report = match done.before {
        Before::Missing => format!("Installed the addon {version} in {project}\n{next}"),
        Before::Outdated => format!("Upgraded the addon to {version} in {project}\n{next}"),
        Before::Current if done.project_file_changed => {
            format!("Enabled the addon {version} in {project}\n{next}")
        }
        Before::Current => format!("The addon {version} in {project} is up to date."),
    };
    shell.output.either(&done, &report)
}

fn init_mcp(shell: &Shell, mcp: Mcp) -> Result<()> {
    let setup = Setup::new(mcp.client, mcp.command, mcp.read_only, &shell.registry)?;
    let project = mcp.project.unwrap_or_else(|| ".".into());
    let project = std::path::absolute(&project).at("resolve", &project)?;
    if mcp.print {
        let (file, text) = (mcp.client.file_in(&project), setup.snippet()?);
        return shell
            .output
            .either(&json!({"file": file.to_string_lossy(), "text": text}), text.trim_end());
    }
    let done = setup.install(&project, mcp.force)?;
    let report = match done.changed {
        true => format!("Added gmcp to {}\n{}", done.file.display(), mcp.client.next_step()),
        false => format!("{} already has gmcp.", done.file.display()),
    };
    shell.output.either(&done, &report)
}
