//! Diagnosis: what is wrong with the registry, this machine or an instance, and how to fix it.

mod hosts;
pub mod sandbox;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use crate::arbiter::Arbiter;
use crate::client::{Contact, Context, wrong_build};
use crate::engines::{self, Complaint, Pin};
use crate::error::{Code, Error, FileContext, Result};
use crate::lease::{Lock, State, Usage};
use crate::platform::{FileLock, Listener, Moment, Probe, Process, Watch, files, volume};
use crate::registry::{Filter, Instance, Registry, Selector};
use crate::settings::Settings;
use crate::text;
pub use hosts::examine_hosts;
use sandbox::Sandbox;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// gmcp works, but something is slower or odder than it need be.
    Warning,
    #[display("PROBLEM")]
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    /// Notes what a check saw, or its error at `level`.
    fn note(&mut self, check: &'static str, level: Level, outcome: Result<String>) {
        self.0.push(match outcome {
            Ok(message) => Finding { check, level: Level::Ok, message, fix: None },
            Err(error) => Finding { check, level, message: error.message, fix: error.hint },
        });
    }
}

pub async fn examine(registry: Result<Registry>) -> Vec<Finding> {
    let mut found = Findings::default();
    if let Err(error) = check_all(registry, &mut found).await {
        found.note("registry", Level::Problem, Err(error));
    }
    found.0
}

/// Fails if the registry is of no use for further checks.
async fn check_all(registry: Result<Registry>, found: &mut Findings) -> Result<()> {
    let registry = registry?;
    // A listing that fails is reported with the instances.
    let live = registry.survey(None).unwrap_or_default().0;
    let sandbox = Sandbox::detect(registry.dir(), &live);
    if let Some(sandbox) = &sandbox {
        found.note("sandbox", Level::Problem, Err(sandbox.complaint()));
    }
    // These checks write, and their failures would blame the folder.
    if !sandbox.as_ref().is_some_and(|sandbox| sandbox.is_read_only) {
        check_registry(&registry, found).await?;
    }
    let context = Settings::read(None).and_then(|settings| Context::new(registry, settings));
    let root = |it: &Context| format!("valid, for the project {}", it.settings().root.display());
    found.note("settings", Level::Problem, context.as_ref().map(root).map_err(Error::clone));
    if let Ok(context) = context
        && let Err(error) = check_instances(&context, sandbox.as_ref(), found).await
    {
        found.note("instances", Level::Problem, Err(error));
    }
    Ok(())
}

async fn check_registry(registry: &Registry, found: &mut Findings) -> Result<()> {
    let folder = registry.dir();
    files::create_dirs(folder).at("create", folder)?;
    found.note("registry", Level::Ok, Ok(format!("{}, owned by this user", folder.display())));
    check_mode(folder, found)?;
    found.note("writing", Level::Problem, check_writing(folder));
    found.note("file system", Level::Problem, check_file_system(folder));
    let locks = async {
        check_exclusion(folder)?;
        check_for_frozen(registry).await
    };
    found.note("locks", Level::Problem, locks.await);
    found.note("watching", Level::Warning, check_watching(registry).await);
    Ok(())
}

fn check_mode(folder: &Path, found: &mut Findings) -> Result<()> {
    let Some(mode) = volume::mode(folder).at("examine", folder)? else { return Ok(()) };
    let loose = |may| {
        let message = format!("the folder has mode {mode:o}, so other users can {may}");
        Err(Code::InvalidConfig.error(message).hint(format!("chmod 700 {}", folder.display())))
    };
    match mode {
        _ if mode & 0o022 != 0 => found.note("mode", Level::Problem, loose("replace its files")),
        _ if mode & 0o077 != 0 => found.note("mode", Level::Warning, loose("see its files' names")),
        _ => found.note("mode", Level::Ok, Ok(format!("{mode:o}"))),
    }
    Ok(())
}

fn check_writing(folder: &Path) -> Result<String> {
    for folder in ["", "instances", "activity", "slots"].map(|inner| folder.join(inner)) {
        // A full disk still takes an empty file, and may keep a small one beside its name.
        let path = files::draft_of(&folder.join("doctor"));
        files::write_whole(&path, text::random(16 << 10).as_bytes()).at("write in", &folder)?;
        files::remove(&path);
    }
    Ok("its folders can be written, and the disk has room".into())
}

fn check_file_system(folder: &Path) -> Result<String> {
    let system = volume::file_system(folder).at("examine", folder)?;
    if system.is_remote {
        return Err(Code::InvalidConfig
            .error(format!("the folder is on {}, which other machines may share", system.name))
            .hint("set GMCP_REGISTRY_DIR, for every program, to a folder on a local disk"));
    }
    Ok(format!("{}, local", system.name))
}

fn check_exclusion(folder: &Path) -> Result<()> {
    let path = folder.join(format!("doctor.{}.{}", text::random(8), files::UNFINISHED));
    let lock = FileLock::try_take(&path).at("lock", &path)?;
    let seen = FileLock::probe(&path);
    files::remove(&path);
    drop(lock);
    if !matches!(seen.at("probe", &path)?, Probe::Held) {
        return Err(Code::IoError
            .error("a held lock looks free, so two clients could write at once")
            .hint("set GMCP_REGISTRY_DIR to a folder on a local disk"));
    }
    Ok(())
}

async fn check_for_frozen(registry: &Registry) -> Result<String> {
    let own = Process::current().map_err(|it| Error::system("identify this process", &it))?;
    let (arbiter, live) = (Arbiter::new(registry, own), registry.list()?);
    let locks = [Lock::Table].into_iter().chain(live.iter().map(|it| Lock::Record(it.process)));
    futures_util::future::try_join_all(locks.map(|lock| arbiter.check_lock(lock))).await?;
    Ok("they exclude, and none is stuck".into())
}

async fn check_watching(registry: &Registry) -> Result<String> {
    let polls = |cause: &str| {
        let message =
            format!("{cause}; gmcp polls instead, and notices changes up to 100 ms later");
        let hint =
            "on Linux, raise fs.inotify.max_user_instances or close programs that use them up";
        Code::IoError.error(message).hint(hint)
    };
    let watch = Watch::new(&registry.instances_dir());
    if let Some(cause) = watch.failure() {
        return Err(polls(&format!("no watcher can be had ({cause})")));
    }
    let path = registry.instances_dir().join(format!("doctor.{}", files::UNFINISHED));
    files::write_whole(&path, b"").at("write", &path)?;
    files::remove(&path);
    let seen = tokio::time::timeout(Duration::from_secs(5), watch.changed(Duration::from_secs(10)));
    seen.await.map(|()| "changes are seen".into()).map_err(|_| polls("a change went unseen"))
}

async fn check_instances(
    context: &Context,
    sandbox: Option<&Sandbox>,
    found: &mut Findings,
) -> Result<()> {
    context.look_around(&Selector::new());
    let (live, skipped) = context.registry.survey(None)?;
    for (path, cause) in skipped {
        let error = Code::IoError.error(format!("{} is skipped: {cause}", path.display()));
        let error = error.hint("fix its publisher, or delete the file");
        found.note("entry", Level::Warning, Err(error));
    }
    let hidden = |instance: &Instance| sandbox?.hides(instance);
    for error in live.iter().filter_map(hidden) {
        found.note("instance", Level::Warning, Err(error));
    }
    let rows = context.listing(&Filter::default()).await?;
    let usage = |it: &Instance| rows.iter().find(|row| row.entry.identity.id == *it.id());
    let in_sight = live.iter().filter(|it| hidden(it).is_none());
    let checks = in_sight.filter_map(|it| Some(check_instance(context, it, &usage(it)?.usage)));
    for outcome in futures_util::future::join_all(checks).await {
        // Silence may be a breakpoint that someone is looking at.
        let is_silent = outcome.as_ref().is_err_and(|error| error.code == Code::Timeout);
        found.note("instance", if is_silent { Level::Warning } else { Level::Problem }, outcome);
    }
    // A pool replaces its own.
    for game in live.iter().filter(|it| it.entry.pool.is_none()) {
        if let Some(change) = context.change_since(game, Moment::NEVER).await? {
            found.note("build", Level::Warning, Err(wrong_build(game, &change)));
        }
    }
    for crash in context.registry.crashes(&Filter::default())? {
        found.note("crash", Level::Warning, Err(crash));
    }
    if sandbox.is_none() {
        check_pins(context, found).await;
    }
    let projects = live.iter().filter_map(|it| it.identity().project.as_ref());
    let settings = context.settings();
    let projects: BTreeSet<_> = projects.chain([&settings.root]).collect();
    for Complaint { check, is_problem, error } in engines::examine(&live, &projects) {
        found.note(check, if is_problem { Level::Problem } else { Level::Warning }, Err(error));
    }
    Ok(())
}

async fn check_instance(context: &Context, instance: &Instance, usage: &Usage) -> Result<String> {
    let address = instance.address();
    if usage.state == State::Unreachable {
        return Err(Code::Unreachable
            .error(format!("{instance} is in another namespace, and does not answer on {address}"))
            .hint(
                "if this runs in a sandbox, leave the game running and use gmcp's MCP tools; if \
                 the game is in a container, run gmcp there, or `gmcp registry rm` it once that \
                 has ended",
            ));
    }
    if !instance.has_endpoint() {
        return Ok(format!("{instance} runs, and has no endpoint to ask"));
    }
    if !listens(address.port())? {
        let hint = if engines::manner(instance).reloads {
            "it may be reloading; if this lasts, look at its console"
        } else {
            "restart it; if it was added with a wrong port, `gmcp registry rm` withdraws it"
        };
        let message = format!("{instance} is running, but nothing listens on {address}");
        return Err(Code::Unreachable.error(message).hint(hint));
    }
    engines::check_port(instance)?;
    if let (State::Unresponsive, Some(stuck)) = (usage.state, &usage.mutation) {
        return Err(Code::Timeout
            .error(format!("{instance} has not answered {:?} of {}", stuck.command, stuck.holder))
            .hint(format!("resume it, or free it with `gmcp lease break -i {}`", instance.id())));
    }
    if let Some(errors) = &instance.entry.start_errors {
        let id = instance.id();
        let hint = format!("fix that and restart it; `gmcp call -i {id} get_errors` lists all");
        return Err(Code::LaunchFailed.error(format!("{instance} {errors}")).hint(hint));
    }
    let Some((mut wire, _)) = Contact::new(context, instance).shared().await? else {
        return Ok(format!("{instance} listens on {address}"));
    };
    match tokio::time::timeout(Duration::from_secs(5), wire.obstacle()).await {
        Ok(Ok(None)) => Ok(format!("{instance} answers on {address}")),
        Ok(Err(error)) => Err(error),
        found => {
            let what = found.ok().and_then(|it| it.ok()?).unwrap_or("has stopped answering");
            Err(Code::Timeout.error(format!("{instance} {what}")).hint("look at its window"))
        }
    }
}

fn listens(port: u16) -> Result<bool> {
    Listener::is_on(port).map_err(|cause| Error::system("list ports", &cause))
}

async fn check_pins(context: &Context, found: &mut Findings) {
    for &Pin { kind, port, .. } in &context.settings().pins {
        // Looking for an instance on a port that answers would publish what is there.
        let outcome = match listens(port) {
            Ok(false) => context.find(&Selector::new().kind(kind)).await.map(drop),
            other => other.map(drop),
        };
        let disagrees = outcome.as_ref().is_err_and(|error| error.code == Code::PortMismatch);
        let outcome =
            outcome.map(|()| format!("the {kind} is pinned to {port}, which has a listener"));
        found.note("port pin", if disagrees { Level::Problem } else { Level::Warning }, outcome);
    }
}
