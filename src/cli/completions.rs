//! `gmcp completions`.

use clap::{Args, CommandFactory};

use super::{Cli, Shell};
use crate::error::Result;

/// Print a completion script for a shell
#[derive(Args)]
#[command(after_help = "Examples:\n  source <(gmcp completions bash)\n  \
    gmcp completions fish > ~/.config/fish/completions/gmcp.fish")]
pub struct Completions {
    #[arg(value_enum, ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, shell: &Shell) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "gmcp", &mut script);
        shell.output.raw(&String::from_utf8_lossy(&script))
    }
}
