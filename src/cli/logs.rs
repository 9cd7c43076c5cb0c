//! `gmcp logs`.

use clap::Args;
use futures_util::StreamExt;
use serde_json::json;

use super::Shell;
use super::args::Select;
use super::output::note;
use crate::error::Result;
use crate::protocol;

/// Print the output of a game that gmcp started, also after a crash
#[derive(Args)]
#[command(after_help = "Example:\n  gmcp logs -i arena-2 -f")]
pub struct Logs {
    /// Go on printing until it is stopped
    #[arg(short, long)]
    follow: bool,
    /// Only from the explicit grant with this fence to the next
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    fence: Option<u64>,
    #[command(flatten)]
    select: Select,
}

impl Logs {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let session = shell.session(self.select.lenient_context(shell)?, "gmcp logs")?;
        let (selector, fence, follow) = (self.select.selector(), self.fence, self.follow);
        let log =
            session.ask(protocol::Logs { selector, fence, follow, last: None }, &note).await?;
        let mut batches = protocol::batches(log.lines, log.more);
        while let Some(lines) = batches.next().await.transpose()? {
            if shell.output.json {
                lines.iter().try_for_each(|line| shell.output.data(&json!({"line": line})))?;
            } else if !lines.is_empty() {
                shell.output.raw(&(lines.join("\n") + "\n"))?;
            }
        }
        Ok(())
    }
}
