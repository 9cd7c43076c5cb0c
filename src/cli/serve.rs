//! `gmcp serve`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use serde_json::json;

use super::Shell;
use crate::error::{Code, Result};
use crate::mcp::{HttpServer, Options, SMALLEST_LIMIT, Server, serve_stdio};
use crate::registry::Address;

/// Serve MCP: to one agent over stdio, or to many over HTTP
#[derive(Args)]
#[command(after_help = "Example, in an MCP client's configuration:\n  \
    {\"mcpServers\": {\"gmcp\": {\"command\": \"gmcp\", \"args\": [\"serve\"]}}}\n\n\
    Example, for clients that take a URL:\n  gmcp serve --http 127.0.0.1:6580")]
pub struct Serve {
    /// Listen on this loopback address or port, and print the URL; port 0 takes any free one
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub http: Option<Address>,
    /// Refuse every mutation, launch and stop
    #[arg(long)]
    read_only: bool,
    /// The game's folder, or a repository [default: the client's root, else the working directory]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
    /// Have game_connect answer in under 3 KB, with the commands' names only
    #[arg(long)]
    brief: bool,
    /// Put a result of more characters, and any image, in a private file, and reply with its path
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(SMALLEST_LIMIT..))]
    max_result: Option<usize>,
}

impl Serve {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let Self { read_only, brief, max_result, .. } = self;
        if let Some(project) = self.project.as_ref().filter(|project| !project.exists()) {
            return Err(Code::InvalidParams
                .error(format!("--project {} does not exist", project.display()))
                .hint("correct it in the client's configuration; it is taken from the working directory"));
        }
        let context = shell.context(self.project.as_deref())?;
        let venue = shell.venue(context.clone())?;
        let server = Server::new(context, venue, Options { read_only, brief, max_result });
        let Some(address) = self.http else { return serve_stdio(server).await };
        let server = HttpServer::bind(server, address).await?;
        let url = server.url();
        shell.output.either(&json!({"url": url}), &url)?;
        match server.serve().await {}
    }
}

fn parse_address(text: &str) -> Result<Address, String> {
    text.trim().parse().map(Address::local).or_else(|_| text.parse())
}
