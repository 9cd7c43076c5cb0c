//! `gmcp exec`: a program under a lease.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tokio::process::Command;

use super::Shell;
use super::args::Asking;
use super::output::note;
use crate::arbiter::{self, Arbiter};
use crate::engines::cannot_start;
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::lease::Handle;
use crate::plan::port_variable;
use crate::platform::{self, Attachment, Process, Tether};
use crate::protocol::{Acquire, Check, Ending, Grant, Handler, Verdict};
use crate::registry::{ErrorPolicy, Registry};
use crate::remote::Choice;
use crate::session;

/// How long CMD has to clean up after Ctrl-C, while its lease still stands.
const GRACE: Duration = Duration::from_secs(5);
/// At a terminal CMD gets Ctrl-C itself, and has this long to act on it before it is asked to end.
const OWN_CTRL_C: Duration = Duration::from_secs(2);
/// [`GRACE`] after its lease was lost, when another client is driving already.
const GRACE_AFTER_LOSS: Duration = Duration::from_millis(500);

/// CMD is paused once its lease has not been renewed for this long, or for most of its TTL.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

/// Lease, run a program while renewing, release, and exit as the program did
///
/// The program gets GMCP_LEASE, GMCP_INSTANCE, GMCP_PID, GMCP_ADDR, GAME_PORT, GMCP_FENCE and
/// GMCP_GRANT, GMCP_PORT_NAME for each further port, and with several instances GMCP_ADDR_0,
/// GMCP_ADDR_1 and so on. `gmcp call` inside it uses the lease. It is paused while gmcp is
/// suspended, and stopped if another client gets the lease. If it exits with 0, but a game has
/// logged an error, crashed or hung, the status is 1.
#[derive(Args)]
#[command(after_help = "Examples:\n  gmcp exec -- pytest tests/test_doors.py\n  \
    gmcp exec --need role=server --need 2:role=client -- ./match-test")]
pub struct Exec {
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
    /// What an engine error, a crash or a hang does to the exit status [default: the profile's,
    /// else fail]
    #[arg(long, value_enum, ignore_case = true)]
    errors: Option<ErrorPolicy>,
    /// An engine error that is known, and fails nothing; may be repeated
    #[arg(long, value_name = "REGEX")]
    allow_errors: Vec<String>,
    /// Save the games' calls, errors, logs and pictures here if the program or a game fails
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    #[command(flatten)]
    asking: Asking,
}

impl Exec {
    pub async fn run(self, shell: &Shell) -> Result<i32> {
        let system = |cause| Error::system("supervise the program", &cause);
        let program = self.command.first().map_or(Path::new(""), Path::new);
        let mut tether = Tether::with_life_lock(&shell.registry.processes_dir()).map_err(system)?;
        // Tied to the tether, so that if we are killed the lease passes on only after CMD is too.
        let anchor = Some(tether.anchor().map_err(system)?);
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let session = self.asking.session(shell, &name)?;
        let (errors, allow_errors) = (self.errors, self.allow_errors.clone());
        let request = Acquire { anchor, errors, allow_errors, ..self.asking.request() };
        let acquired = session.ask(request, &note);
        let Some(grant) = shell.interrupted.run_until_cancelled(acquired).await.transpose()? else {
            return Ok(1);
        };
        // The program adds to the account of the lease.
        arbiter::flush().await;
        let mut command = Command::new(platform::find_program(program, Path::new(".")));
        if shell.choice.is_some() {
            // Those of an `exec` around this one are about a game here.
            let starts = ["GMCP_ADDR", "GMCP_PORT_", "GMCP_PID", "GAME_PORT"];
            for (name, _) in std::env::vars_os() {
                if starts.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                    command.env_remove(name);
                }
            }
        }
        command.args(self.command.iter().skip(1)).envs(environment(&grant));
        command.env("GMCP_REGISTRY_DIR", shell.registry.dir());
        command.env_remove(Choice::REMOTE).env_remove(Choice::FARM);
        match &shell.choice {
            Some(Choice::Remote(word)) => command.env(Choice::REMOTE, word),
            Some(Choice::Farm(urls)) => command.env(Choice::FARM, urls),
            None => &mut command,
        };
        let is_terminal = std::io::stdin().is_terminal();
        let attachment = if is_terminal { Attachment::Terminal } else { Attachment::Background };
        // Before the program starts, so that there is no moment at which nobody would pause it.
        // Of a lease elsewhere the guard can learn nothing, and keeps the program paused.
        let claim = (shell.registry.dir().as_os_str(), &grant.lease);
        let claim = Json::of(&shell.choice.is_none().then_some(claim));
        let span = (Duration::from_millis(grant.ttl_ms) * 3 / 4).min(LONGEST_SILENCE);
        tether.vouch(claim.text(), span);
        let mut child = match tether.spawn(&mut command, attachment) {
            Ok(child) => child,
            Err(cause) => {
                give_back(&*session).await;
                return Err(cannot_start(program, &cause));
            }
        };
        let vouch = || tether.vouch(claim.text(), span);
        let mut was_killed = false;
        let mut lost = Box::pin(session::keep(&*session, &grant, &vouch));
        let outcome = tokio::select! {
            status = child.wait() => {
                was_killed = status.as_ref().is_ok_and(|status| status.code().is_none());
                status.map(platform::exit_code).map_err(system)
            }
            () = async {
                shell.interrupted.cancelled().await;
                if is_terminal {
                    tokio::time::sleep(OWN_CTRL_C).await;
                }
            } => Ok(1),
            lost = &mut lost => {
                let _ = tether.end(&mut child, GRACE_AFTER_LOSS).await;
                return Err(lost);
            }
        };
        let judged = async {
            let _ = tether.end(&mut child, GRACE).await;
            match outcome.clone()? {
                status if was_killed || shell.interrupted.is_cancelled() => Ok(status),
                status => self.judge(shell, &*session, &grant, status).await,
            }
        };
        let outcome = tokio::select! {
            judged = judged => judged,
            lost = lost => Err(lost),
        };
        if !was_killed {
            give_back(&*session).await;
            return outcome;
        }
        match session.ask(Check { lease: grant.lease.clone() }, &note).await {
            // The guard has killed it, because the lease passed on while we were suspended.
            Err(lost) if lost.code == Code::LeaseLost => Err(lost),
            _ => {
                session.close(Ending::Abandoned).await;
                outcome
            }
        }
    }

    /// The program's `status`, unless that is 0 and a game has failed.
    async fn judge(
        &self,
        shell: &Shell,
        session: &dyn Handler,
        grant: &Grant,
        status: i32,
    ) -> Result<i32> {
        let report = Some(self.report.clone().unwrap_or_else(|| shell.registry.reports_dir()));
        let failed = status != 0 && self.report.is_some();
        let verdict = Verdict { lease: grant.lease.clone(), report, failed };
        let judged = session.ask(verdict, &note).await?;
        judged.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
        if !judged.reports.is_empty() {
            let _ = writeln!(std::io::stderr(), "{}", judged.text());
        }
        Ok(if status == 0 && !judged.failures.is_empty() { 1 } else { status })
    }
}

/// Releases the lease while its anchor lives, or a waiter would take its holder for dead.
async fn give_back(session: &dyn Handler) {
    session.close(Ending::Released).await;
    arbiter::settle().await;
}

/// For the guard of a suspended `exec`: whether the lease in `claim` has passed on.
pub fn is_lost(claim: &str) -> bool {
    let check = || {
        let (folder, lease): (OsString, Handle) = serde_json::from_str(claim).ok()?;
        let registry = Registry::open(Some(folder.into())).ok()?;
        let arbiter = Arbiter::new(&registry, Process::current().ok()?);
        pollster::block_on(async {
            let is_over = arbiter.granted(&lease).await.ok()?.is_none();
            Some(is_over && arbiter.explain_loss(&lease).await.code == Code::LeaseLost)
        })
    };
    check().unwrap_or(false)
}

fn environment(grant: &Grant) -> Vec<(String, String)> {
    let mut variables = vec![
        ("GMCP_LEASE".into(), grant.lease.as_str().into()),
        ("GMCP_FENCE".into(), grant.fence.0.to_string()),
        ("GMCP_GRANT".into(), Json::of(grant).to_string()),
    ];
    if let Some(first) = grant.instances.first() {
        variables.push(("GMCP_INSTANCE".into(), first.id.to_string()));
        // Here, the ports of another machine would be some other program's.
        let Some(pid) = first.pid else { return variables };
        variables.push(("GMCP_PID".into(), pid.to_string()));
        variables.push(("GMCP_ADDR".into(), first.address.to_string()));
        variables.push(("GAME_PORT".into(), first.address.port().to_string()));
        variables
            .extend(first.ports.iter().map(|(name, it)| (port_variable(name), it.to_string())));
    }
    let numbered = grant.instances.iter().enumerate();
    variables.extend(numbered.map(|(n, it)| (format!("GMCP_ADDR_{n}"), it.address.to_string())));
    variables
}
