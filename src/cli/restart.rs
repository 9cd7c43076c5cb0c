//! `gmcp restart`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::Shell;
use super::args::{Name, Select};
use super::output::note;
use crate::env::parse_positive;
use crate::error::Result;
use crate::lease::Handle;
use crate::protocol;

/// Start a game that gmcp started afresh, with its saves, and under the same lease if it has one
#[derive(Args)]
#[command(after_help = "Example:\n  gmcp restart -i arena-1")]
pub struct Restart {
    /// Act under this lease [default: that of `gmcp exec`, else one for this command]
    #[arg(long, value_name = "H")]
    lease: Option<String>,
    /// In place of its saves, give it a copy of this folder
    #[arg(long, value_name = "DIR")]
    saves: Option<PathBuf>,
    /// Also if an editor's unsaved edits are lost
    #[arg(long)]
    force: bool,
    /// How long it may take [default: 5m]
    #[arg(long, value_name = "D", value_parser = parse_positive)]
    timeout: Option<Duration>,
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    select: Select,
}

impl Restart {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let session = self.name.session(shell, self.select.context(shell)?, "gmcp restart")?;
        let request = protocol::Restart {
            selector: self.select.selector(),
            lease: self.lease.as_deref().map(Handle::from),
            saves: self.saves,
            force: self.force,
            timeout_ms: protocol::millis(self.timeout),
        };
        let new = session.ask(request, &note).await?.instance;
        shell.output.either(&new, &format!("restarted {}, which is now {}", new.name, new.id))
    }
}
