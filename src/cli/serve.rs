//! `gmcp serve`.

use clap::Args;
use serde_json::json;

use super::Shell;
use crate::error::Result;
use crate::mcp::{HttpServer, Server, serve_stdio};
use crate::registry::Address;

/// Serve MCP: to one agent over stdio, or to many over HTTP
#[derive(Args)]
#[command(after_help = "Example, in an MCP client's configuration:\n  \
    {\"mcpServers\": {\"gmcp\": {\"command\": \"gmcp\", \"args\": [\"serve\"]}}}\n\n\
    Example, for clients that take a URL:\n  gmcp serve --http 127.0.0.1:6580")]
pub struct Serve {
    /// Listen on this loopback address or port, and print the URL; port 0 takes any free one
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    http: Option<Address>,
    /// Refuse every mutation, launch and stop
    #[arg(long)]
    read_only: bool,
}

impl Serve {
    pub fn owns_stdout(&self) -> bool {
        self.http.is_none()
    }

    pub async fn run(self, shell: &Shell) -> Result<()> {
        let server = Server::new(shell.context(None)?, self.read_only);
        let Some(address) = self.http else {
            return serve_stdio(server).await;
        };
        let server = HttpServer::bind(server, address).await?;
        let url = server.url();
        shell.output.either(&json!({"url": url}), &url)?;
        match server.serve().await {}
    }
}

fn parse_address(text: &str) -> Result<Address, String> {
    text.trim().parse().map(Address::local).or_else(|_| text.parse())
}
