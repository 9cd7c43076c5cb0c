//! `gmcp exec`: a program under a lease.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use clap::Args;
use tokio::process::Command;

use super::Shell;
use super::args::Asking;
use super::output::note;
use crate::client::Held;
use crate::error::{Error, Result};
use crate::launch::cannot_start;
use crate::platform::{self, Attachment, Tether};

/// How long CMD has to clean up after Ctrl-C, while its lease still stands.
const GRACE: Duration = Duration::from_secs(5);
/// At a terminal CMD gets Ctrl-C itself, and has this long to act on it before it is asked to end.
const OWN_CTRL_C: Duration = Duration::from_secs(2);
/// [`GRACE`] after its lease was lost, when another client is driving already.
const GRACE_AFTER_LOSS: Duration = Duration::from_millis(500);

/// Lease, run a program while renewing, release, and exit as the program did
///
/// The program gets GMCP_LEASE, GMCP_INSTANCE, GMCP_ADDR, GAME_PORT, GMCP_FENCE and GMCP_GRANT,
/// and with several instances GMCP_ADDR_0, GMCP_ADDR_1 and so on. `gmcp call` inside it uses the
/// lease. It is stopped if another client gets the lease.
#[derive(Args)]
#[command(after_help = "Examples:\n  gmcp exec -- pytest tests/test_doors.py\n  \
    gmcp exec --need role=server --need 2:role=client -- ./match-test")]
pub struct Exec {
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    asking: Asking,
}

impl Exec {
    pub async fn run(self, shell: &Shell) -> Result<i32> {
        let system = |cause| Error::system("supervise the program", &cause);
        let program = self.command.first().map_or(Path::new(""), Path::new);
        let mut tether = Tether::new().map_err(system)?;
        // Tied to the tether, so that if we are killed the lease passes on only after CMD is too.
        let anchor = tether.anchor().map_err(system)?;
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let acquired = self.asking.acquire(shell, &name, Some(anchor), &note);
        let Some((context, held)) =
            shell.interrupted.run_until_cancelled(acquired).await.transpose()?
        else {
            return Ok(1);
        };
        let mut command = Command::new(platform::find_program(program, Path::new(".")));
        command.args(self.command.iter().skip(1)).envs(environment(&held));
        command.env("GMCP_REGISTRY_DIR", context.registry.dir());
        let attachment = if std::io::stdin().is_terminal() {
            Attachment::Terminal
        } else {
            Attachment::Background
        };
        let mut child =
            tether.spawn(&mut command, attachment).map_err(|it| cannot_start(program, &it))?;

        let (lease, mut was_killed) = (held.lease().clone(), false);
        let mut lost = std::pin::pin!(context.keep(&lease));
        let outcome = tokio::select! {
            status = child.wait() => {
                was_killed = status.as_ref().is_ok_and(|status| status.code().is_none());
                status.map(platform::exit_code).map_err(system)
            }
            () = async {
                shell.interrupted.cancelled().await;
                if attachment == Attachment::Terminal {
                    tokio::time::sleep(OWN_CTRL_C).await;
                }
            } => Ok(1),
            lost = &mut lost => {
                let _ = tether.end(&mut child, GRACE_AFTER_LOSS).await;
                return Err(lost);
            }
        };
        tokio::select! {
            _ = tether.end(&mut child, GRACE) => {}
            _ = lost => {}
        }
        if was_killed {
            // The lease ends as a dead holder's, so that a pool replaces the game. Looking it up
            // once its anchor is dead is what ends it.
            held.leave_standing();
            drop(tether);
            let _ = context.lease(lease.handle());
        }
        // Otherwise the lease is dropped before the tether, so a waiter sees a release.
        outcome
    }
}

fn environment(held: &Held) -> Vec<(String, String)> {
    let mut variables = vec![
        ("GMCP_LEASE".into(), held.lease().handle().as_str().into()),
        ("GMCP_FENCE".into(), held.lease().fence.0.to_string()),
        ("GMCP_GRANT".into(), held.to_json().to_string()),
    ];
    if let Some(first) = held.instances().first() {
        variables.push(("GMCP_INSTANCE".into(), first.id().to_string()));
        variables.push(("GMCP_ADDR".into(), first.address().to_string()));
        variables.push(("GAME_PORT".into(), first.address().port().to_string()));
    }
    let numbered = held.instances().iter().enumerate();
    variables.extend(numbered.map(|(n, it)| (format!("GMCP_ADDR_{n}"), it.address().to_string())));
    variables
}
