//! `gmcp serve`.

use clap::Args;

use super::Shell;
use crate::error::Result;
use crate::mcp::{Server, serve_stdio};

/// Serve MCP to an agent, over stdio
#[derive(Args)]
#[command(after_help = "Example, in an MCP client's configuration:\n  \
    {\"mcpServers\": {\"gmcp\": {\"command\": \"gmcp\", \"args\": [\"serve\"]}}}")]
pub struct Serve {
    /// Refuse every mutation, launch and stop
    #[arg(long)]
    read_only: bool,
}

impl Serve {
    pub fn owns_stdout(&self) -> bool {
        true
    }

    pub async fn run(self, shell: &Shell) -> Result<()> {
        serve_stdio(Server::new(shell.context(None)?, self.read_only)).await
    }
}
