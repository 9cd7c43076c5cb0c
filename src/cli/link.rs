//! `gmcp link`.

use std::path::PathBuf;

use clap::Args;

use super::Shell;
use crate::error::Result;

/// Serve one program over stdin and stdout, in JSON-RPC: what bindings and remotes stand on
///
/// It offers list, acquire, renew, release, call, commands, logs, events and cancel, several at a
/// time. Its leases end with its input.
#[derive(Args)]
#[command(after_help = "Example:\n  \
    echo '{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"list\"}' | gmcp link")]
pub struct Link {
    /// The project's folder [default: the project around the working directory]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
}

impl Link {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let begun = shell.context(self.project.as_deref()).and_then(|context| {
            let hosts = shell.hosts(&context.settings())?;
            Ok((context, hosts))
        });
        crate::link::serve(begun).await
    }
}
