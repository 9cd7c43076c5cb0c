//! Building and importing in a process of their own, which outlives the call that began it.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Child;
use tokio::time::{error::Elapsed, timeout};
use tokio_util::sync::CancellationToken;

use super::report::{End, Reporter};
use super::survey::{Survey, digest};
use super::{ProjectSettings, dotnet, import, launch, ledger};
use crate::error::{Code, Error, FileContext, Result};
use crate::plan::Plan;
use crate::platform::{self, FileLock, Probe, Process};
use crate::registry::{Order, Registry, Slot};
use crate::text;
use crate::wire::lines::{self, LineReader};

/// Enough for a large project.
pub const LIMIT: Duration = Duration::from_secs(3600);

pub fn is_running(notes: &Path) -> Result<bool> {
    let lock = notes.join("job.lock");
    Ok(FileLock::probe(&lock).at("lock", &lock)? == Probe::Held)
}

/// A digest of all that a job's failure could be due to.
pub fn inputs(plan: &Plan, project: &Path) -> Result<u64> {
    let survey = Survey::of(project)?;
    let sources = dotnet::Build::of(plan, project)?.map(|it| it.sources);
    Ok(digest((&survey.files, ledger::setup(&survey, plan)?, sources)))
}

pub async fn start(plan: &Plan, registry: &Registry) -> Result<Child> {
    let system = |cause| Error::system("start an import", &cause);
    let mut command = platform::own_program().map_err(system)?;
    command.arg("import").arg("--registry").arg(registry.dir());
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    // Where it cannot be detached, it lasts as long as the program that started gmcp.
    platform::detach(&mut command);
    let mut child = tokio::process::Command::from(command).spawn().map_err(system)?;
    if let Some(mut input) = child.stdin.take() {
        input.write_all(&lines::encode(plan)?).await.and(input.flush().await).map_err(system)?;
    }
    Ok(child)
}

/// The other end of [`start`].
pub async fn run_job(registry: &Registry) -> Result<()> {
    let line = LineReader::new(tokio::io::stdin()).next().await?;
    let plan: Plan = lines::parse(&line.unwrap_or_default())?;
    let Some((_, project)) = launch::engine_and_project(&plan) else { return Ok(()) };
    let notes = ProjectSettings::read(&project)?.notes_folder(&project);
    let (path, scratch) = (notes.join("job.lock"), notes.join("scratch"));
    let Some(lock) = take(&path).await? else { return Ok(()) };
    let process = Process::current().map_err(|it| Error::system("examine this process", &it))?;
    let (slot, reporter) = (Slot::for_job("import", &project, process), Reporter::new(&notes));
    let (id, stop) = (slot.identity.id.clone(), CancellationToken::new());

    let (own_registry, own_stop, own_scratch) = (registry.clone(), stop.clone(), scratch.clone());
    let runtime = tokio::runtime::Handle::current();
    // On a thread of its own, as copying and comparing a large project takes long.
    let mut work = tokio::task::spawn_blocking(move || {
        let mut began_with = None;
        let steps = async {
            own_registry.write_slot(&slot)?;
            began_with = Some(inputs(&plan, &project)?);
            dotnet::build(&plan, &project, &reporter).await?;
            import::run(&plan, &project, &own_scratch, &own_registry, &reporter).await
        };
        let steps = async { timeout(LIMIT, steps).await.unwrap_or_else(too_long) };
        let end = match runtime.block_on(own_stop.run_until_cancelled(steps)) {
            Some(Ok(())) => End::Done,
            Some(Err(error)) => End::Failed(error, began_with),
            None => End::Stopped,
        };
        reporter.end(end);
    });
    while timeout(Duration::from_millis(50), &mut work).await.is_err() {
        // Without its lock, the project or its cache has been deleted.
        if registry.take_order(&id, Order::Stop) || !lock.is_at(&path) {
            stop.cancel();
            let _ = timeout(Duration::from_secs(2), work).await;
            break;
        }
    }
    // Otherwise that folder may be the next job's by now.
    if lock.is_at(&path) {
        let _ = std::fs::remove_dir_all(&scratch);
    }
    registry.remove_slot(&id);
    Ok(())
}

/// `None` if another job has the lock. A waiter's look at it lasts only a moment.
async fn take(lock: &Path) -> Result<Option<FileLock>> {
    for _ in 0..100 {
        if let Some(taken) = FileLock::try_keep(lock).at("lock", lock)? {
            return Ok(Some(taken));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(None)
}

fn too_long(_: Elapsed) -> Result<()> {
    Err(Code::LaunchFailed
        .error(format!("the import was ended after {}", text::duration(LIMIT)))
        .hint("open the project in the editor to see what takes so long"))
}
