//! Supervising in a process of its own, which outlives the one that asked for it.
//!
//! The plan goes down the supervisor's stdin and reports come up its stdout. Until the launch is
//! confirmed with a second line, the end of stdin calls it off, so that an interrupted launch
//! leaves nothing behind.

use std::io::Write;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::{Echo, Report, supervise};
use crate::client::{Context, Progress};
use crate::error::{Code, Error, Result};
use crate::plan::Plan;
use crate::platform;
use crate::registry::{Identity, InstanceId};
use crate::wire::lines::{self, LineReader};

pub struct Launched {
    /// Of the copies that are live.
    pub ids: Vec<InstanceId>,
    pub names: Vec<String>,
    pub warning: Option<&'static str>,
}

/// Returns once every copy that is to be kept is live.
pub async fn detach(context: &Context, plan: &Plan, progress: Progress<'_>) -> Result<Launched> {
    let system = |cause| Error::system("start a supervisor", &cause);
    let mut command = platform::own_program().map_err(system)?;
    command.arg("supervise").arg(&plan.default_project);
    command.arg("--registry").arg(context.registry.dir());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let warning = (!platform::detach(&mut command)).then_some(
        "the program that started gmcp keeps it in a job, so the game will end with that program, \
         even while others use it; to share a game, start it with `gmcp run` in a terminal",
    );
    let mut supervisor = tokio::process::Command::from(command).spawn().map_err(system)?;
    let ended = || Code::LaunchFailed.error("the launch was stopped before every copy was live");
    let (mut orders, reports) =
        supervisor.stdin.take().zip(supervisor.stdout.take()).ok_or_else(ended)?;
    orders.write_all(&lines::encode(plan)?).await.map_err(system)?;

    let (mut reports, mut live) = (LineReader::new(reports), Vec::<Identity>::new());
    loop {
        match lines::parse(&reports.next().await?.ok_or_else(ended)?)? {
            Report::Live(identity, address) => {
                live.retain(|earlier| earlier.name != identity.name);
                let (count, wanted) = (live.len() + 1, usize::from(plan.copies()));
                let of = wanted.max(count);
                progress(&format!("{identity} is live on {address} ({count} of {of})"));
                live.push(identity);
            }
            Report::Note(note) => progress(&note),
            Report::Failed(error) => return Err(error),
            Report::Ready => break,
        }
    }
    orders.write_all(b"\"keep running\"\n").await.and(orders.flush().await).map_err(system)?;
    // Reaps it, in a caller that lives long enough to see it end.
    tokio::spawn(async move { supervisor.wait().await });
    let (ids, names) = live.into_iter().map(|identity| (identity.id, identity.name)).unzip();
    Ok(Launched { ids, names, warning })
}

/// The other end of [`detach`].
pub async fn supervise_detached(context: &Context, stop: &CancellationToken) -> Result<i32> {
    let mut orders = LineReader::new(tokio::io::stdin());
    let plan: Plan = lines::parse(&orders.next().await?.unwrap_or_default())?;
    let report = |news: Report| {
        // Nobody reads once the launch is confirmed.
        let _ = lines::encode(&news).map(|line| std::io::stdout().write_all(&line));
    };
    let unconfirmed = stop.clone();
    tokio::spawn(async move {
        if !matches!(orders.next().await, Ok(Some(_))) {
            unconfirmed.cancel();
        }
    });
    let outcome = supervise(context, &plan, Echo::Nowhere, stop, &report).await;
    outcome.inspect_err(|error| report(Report::Failed(error.clone())))
}
