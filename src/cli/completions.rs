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
        // The generators offer hidden subcommands too.
        let whole = Cli::command();
        let mut shown = clap::Command::new("gmcp")
            .version(env!("CARGO_PKG_VERSION"))
            .args(whole.get_arguments())
            .subcommands(whole.get_subcommands().filter(|it| !it.is_hide_set()));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown, "gmcp", &mut script);
        shell.output.raw(&String::from_utf8_lossy(&script))
    }
}
