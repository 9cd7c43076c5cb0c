//! Importing a project before a game of it starts, as its editor would have done.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::watch;

use super::survey::Survey;
use super::{ProjectSettings, is_project, launch, pin_variable};
use crate::engines::{Complaint, Preparation, cannot_start};
use crate::error::{Code, Error, FileContext, Result};
use crate::plan::shown;
use crate::platform::{self, Attachment, FileLock, Moment, Tether};
use crate::registry::{Identity, Kind, Launch, Registry};
use crate::text;

/// Enough for a large project.
const LIMIT: Duration = Duration::from_secs(3600);
const TELL_EVERY: Duration = Duration::from_secs(5);

/// Imports the project of a Godot command if it needs that, once however many start together.
pub async fn ensure(launch: Preparation<'_>) -> Result<()> {
    let Some((engine, project)) = launch::engine_and_project(launch.plan) else { return Ok(()) };
    if !is_project(&project) {
        return Ok(());
    }
    let lock = project.join(ProjectSettings::read(&project)?.cache_folder()).join("gmcp.lock");
    if launch::kind(launch.plan) == Some(Kind::Editor) {
        // It imports by itself, but must not begin under an import of ours.
        if lock.try_exists().at("read", &lock)? {
            drop(take(&lock, launch).await?);
        }
        return Ok(());
    }
    if !survey(&project, Survey::needs_import).await? {
        return Ok(());
    }
    let _one_at_a_time = take(&lock, launch).await?;
    if !survey(&project, Survey::needs_import).await? || has_editor(&project, launch.registry)? {
        return Ok(());
    }
    let why = match survey(&project, |it| Ok(it.was_imported())).await? {
        true => "whose assets or classes have changed",
        false => "as its editor would",
    };
    (launch.tell)(format!("importing {}, {why}", project.display()));
    // Godot can crash as it quits, and then the second try has little left to do.
    if let Err(error) = import(engine, &project, launch).await? {
        tracing::info!("{error}");
        import(engine, &project, launch).await??;
    }
    let failed = survey(&project, |imported| {
        imported.note_imported()?;
        imported.failures()
    });
    for asset in failed.await?.iter().take(5) {
        (launch.tell)(format!("warning: Godot cannot import {}", asset.display()));
    }
    Ok(())
}

/// Off the async thread, since a project can have very many files.
async fn survey<T: Send + 'static>(project: &Path, ask: fn(&Survey) -> Result<T>) -> Result<T> {
    let project = project.to_owned();
    let asked = tokio::task::spawn_blocking(move || ask(&Survey::of(&project)?)).await;
    asked.map_err(|cause| Error::system("look through the project", &cause.into()))?
}

async fn take(lock: &Path, launch: Preparation<'_>) -> Result<FileLock> {
    let began = Moment::now();
    // The others of one launch wait in silence.
    let mut is_told = launch.copy > 1;
    loop {
        if let Some(taken) = FileLock::try_keep(lock).at("lock", lock)? {
            return Ok(taken);
        }
        let waited = Moment::now().since(began);
        if waited > limit(launch) {
            return Err(too_slow(launch));
        }
        if waited > Duration::from_secs(1) && !std::mem::replace(&mut is_told, true) {
            (launch.tell)("waiting for an import of the project that is under way".into());
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Two editors in one project spoil each other's cache, and an open one keeps it up to date.
fn has_editor(project: &Path, registry: &Registry) -> Result<bool> {
    let is_its_editor =
        |it: &Identity| it.kind == Kind::Editor && it.project.as_deref() == Some(project);
    // One that lacks the addon, or is still starting, is not listed.
    Ok(registry.list()?.iter().any(|instance| is_its_editor(instance.identity()))
        || launch::runs_in(project, |words| words.kind() == Kind::Editor || words.has("--import"))?)
}

/// An agent's call has to return in time. What was imported by then is kept.
fn limit(launch: Preparation<'_>) -> Duration {
    launch.plan.timeout.filter(|_| launch.plan.on_demand).unwrap_or(LIMIT)
}

fn too_slow(launch: Preparation<'_>) -> Error {
    Code::LaunchFailed
        .error(format!("the project was not imported within {}", text::duration(limit(launch))))
        .hint("try again, which goes on from there, or open it in the editor once")
}

/// The inner error is Godot's own failure, after which another try is worth while.
async fn import(engine: &[OsString], root: &Path, launch: Preparation<'_>) -> Result<Result<()>> {
    let Preparation { plan, registry, slot, tell, .. } = launch;
    let no_pipe = |cause| Error::system("make a pipe for the import's output", &cause);
    let (output, mut last_line) = last_line_pipe().map_err(no_pipe)?;
    let mut command = Command::new(platform::find_program(plan.program(), &plan.working_dir));
    command.args(engine.iter().skip(1)).args(["--headless", "--import", "--path"]).arg(root);
    command.current_dir(&plan.working_dir).envs(&plan.env).env_remove(Launch::VARIABLE);
    // The addon must not publish this editor where a client would find it.
    command.env("GMCP_REGISTRY_DIR", registry.slot_file(slot, "import"));
    command.env_remove(pin_variable(Kind::Editor)).stdin(Stdio::null());
    command.stdout(output.try_clone().map_err(no_pipe)?).stderr(output);
    let mut tether = Tether::new().map_err(|it| Error::system("start a guard process", &it))?;
    let spawned = tether.spawn(&mut command, Attachment::Background);
    let mut child = spawned.map_err(|cause| cannot_start(plan.program(), &cause))?;
    // It has our copies of the pipe, which would otherwise never end.
    drop(command);
    let began = Moment::now();
    loop {
        let ended = tokio::time::timeout(TELL_EVERY, child.wait()).await;
        if matches!(ended, Ok(Ok(status)) if !status.success()) {
            let _ =
                tokio::time::timeout(Duration::from_secs(1), last_line.wait_for(|_| false)).await;
        }
        let last = last_line.borrow().clone();
        let taken = Duration::from_secs(Moment::now().since(began).as_secs());
        match ended.map(|status| status.map_or(1, platform::exit_code)) {
            Ok(0) => return Ok(Ok(())),
            Ok(status) => {
                return Ok(Err(Code::LaunchFailed
                    .error(format!("importing the project ended with status {status}: {last:.400}"))
                    .hint("open the project in the editor to see why; importing needs an editor build")));
            }
            Err(_) if taken >= limit(launch) => return Err(too_slow(launch)),
            Err(_) => tell(format!("importing for {}: {last:.100}", text::duration(taken))),
        }
    }
}

/// A pipe of which only the last line is kept, as a plugin may flood it for the whole import.
fn last_line_pipe() -> io::Result<(PipeWriter, watch::Receiver<String>)> {
    let ((reader, writer), (tell, last)) = (io::pipe()?, watch::channel(String::new()));
    std::thread::Builder::new().name("import".into()).spawn(move || {
        let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
        while let Ok(1..) = reader.by_ref().take(16 << 10).read_until(b'\n', &mut line) {
            let text = shown(&std::mem::take(&mut line));
            if !text.trim().is_empty() {
                tell.send_replace(text.trim().into());
            }
        }
    })?;
    Ok((writer, last))
}

pub fn examine(project: &Path) -> Result<Option<Complaint>> {
    let is_fresh = ProjectSettings::read(project)?.has_main_scene()
        && Survey::of(project)?.is_fresh_clone()?;
    let project = project.display();
    let error = Code::InvalidConfig
        .error(format!("{project} has not been imported, so a game started by hand is broken"))
        .hint("start it with `gmcp run`, which imports it, or open it in the editor once");
    Ok(is_fresh.then_some(Complaint { check: "import", is_problem: false, error }))
}
