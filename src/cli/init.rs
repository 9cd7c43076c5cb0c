//! `gmcp init`.

use std::path::PathBuf;

use clap::Subcommand;

use super::Shell;
use crate::error::Result;
use crate::init::godot::{self, Before};

#[derive(Subcommand)]
pub enum Command {
    /// Install or upgrade the addon in a Godot project, and enable it
    #[command(after_help = "Example:\n  gmcp init godot --project ~/games/platformer")]
    Godot {
        /// The project's folder [default: the project around the working directory]
        #[arg(long, value_name = "PATH")]
        project: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self, shell: &Shell) -> Result<()> {
        match self {
            Self::Godot { project } => init_godot(shell, project),
        }
    }
}

fn init_godot(shell: &Shell, project: Option<PathBuf>) -> Result<()> {
    let settings = shell.context(project.as_deref())?.settings;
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
