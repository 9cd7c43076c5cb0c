//! `gmcp stop`.

use clap::Args;
use serde_json::json;

use super::Shell;
use super::args::{Name, Select};
use super::output::note;
use crate::error::Result;
use crate::protocol::{self, StoppedCopy};

/// Stop what gmcp started, with its whole process tree
///
/// It stops nothing if another client holds one of the games, or if an editor among them has
/// unsaved edits.
#[derive(Args)]
#[command(after_help = "Example:\n  gmcp stop -i arena --all")]
pub struct Stop {
    /// Stop every match; outside a project, that is everything
    #[arg(long)]
    all: bool,
    /// Also if another client holds it, or its unsaved edits are lost
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    select: Select,
}

impl Stop {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let session = self.name.session(shell, self.select.lenient_context(shell)?, "gmcp stop")?;
        let (selector, Self { all, force, .. }) = (self.select.selector(), self);
        let request = protocol::Stop { selector, lease: None, all, force };
        let copies = session.ask(request, &note).await?.stopped;
        let names: Vec<_> = copies.iter().map(|copy| &copy.name).collect();
        shell.output.either(&json!({"stopped": names}), &summary(&copies))
    }
}

/// The copies of an elastic pool that were not running are only counted.
fn summary(copies: &[StoppedCopy]) -> String {
    let (spare, running): (Vec<_>, Vec<_>) = copies.iter().partition(|copy| copy.spare);
    let names = Vec::from_iter(running.iter().map(|copy| copy.name.as_str())).join(", ");
    match (running.len(), spare.len()) {
        (0, 0) => "nothing to stop".into(),
        (_, 0) => format!("stopped {names}"),
        (0, spare) => format!("no copy was running; withdrew {spare} that could start on demand"),
        (_, spare) => format!("stopped {names}, and withdrew {spare} that could start on demand"),
    }
}
