//! Importing a project as its editor would, but in a [`Mirror`] of it.
//!
//! This blocks between the runs of Godot, so it is for the process of a job.

use std::path::Path;
use std::time::Duration;

use tokio::process::Command;

use super::audit::{self, Fault, Lack};
use super::ledger::{self, Ledger};
use super::mirror::Mirror;
use super::receipt::{Receipt, Run};
use super::report::Reporter;
use super::survey::{Survey, digest, has_ending};
use super::tool::{self, Output};
use super::{ProjectSettings, borrow, checkouts, declared, launch, pin_variable, rescan};
use crate::engines::Complaint;
use crate::error::{Code, Error, Result};
use crate::plan::Plan;
use crate::platform;
use crate::registry::{Kind, Registry};

/// With this error, Godot imports nothing at all, and exits with 0.
const NO_BLENDER: &str = "blender path";
/// How long Godot may take to say its version.
const VERSION_WITHIN: Duration = Duration::from_secs(20);

/// Imports `project` if it needs that and no editor has it open. `scratch` is a folder to work in.
pub async fn run(
    plan: &Plan,
    project: &Path,
    scratch: &Path,
    registry: &Registry,
    reporter: &Reporter,
) -> Result<()> {
    let before = Survey::of(project)?;
    let ledger = Ledger::read(&before)?;
    let is_needed =
        !ledger.new_faults(&before)?.is_empty() || ledger.has_other_setup(&before, plan)?;
    if !is_needed || rescan::has_editor(project, registry)? {
        return Ok(());
    }
    rescan::forget(&before.notes);
    let (setup, mut faults) = (ledger::setup(&before, plan)?, audit::faults(&before)?);
    reporter.note(match faults.iter().find(|it| !ledger.accepted.contains(&it.key)) {
        _ if before.cached.is_empty() => {
            format!("importing {}, as its editor would", project.display())
        }
        Some(fault) => format!("importing {}, since {fault}", project.display()),
        None => format!("importing {}, with this engine and these settings", project.display()),
    });
    let mut mirror = Mirror::make(&before, scratch.join("project"))?;
    let shared_setup = shared_setup(plan, &before, setup).await?;
    let (mut receipt, mut is_complete) = (Receipt::read(&before.notes)?, false);
    if let Some(setup) = shared_setup.filter(|_| before.cached.is_empty()) {
        let borrowed = borrow::from_other_checkouts(setup, &mirror, &before)?;
        borrowed.news().into_iter().for_each(|it| reporter.note(it));
        receipt = borrowed.receipt;
        faults.retain(|it| !receipt.assets.contains_key(&it.path));
        is_complete = receipt.index.is_some();
    }
    let mut imported = mirror.survey(&before)?;
    if !is_complete {
        let end = import(plan, &mut mirror, &before, &ledger, faults, reporter).await?;
        if let Some(setup) = shared_setup {
            receipt.add(setup, &mirror, &Run { project: &before, start: &imported, end: &end })?;
        }
        imported = end;
    }
    // One that has been opened meanwhile has the cache in its memory, and imports by itself.
    if rescan::has_editor(project, registry)? {
        return Ok(());
    }
    let outcome = mirror.publish(&imported)?;
    if shared_setup.is_some() {
        receipt.write(&before.notes)?;
    }
    if let (count, Some(first)) = (outcome.published.len(), outcome.published.first()) {
        reporter
            .note(format!("the import has written {count} of Godot's own files, such as {first}"));
    }
    if let [first, others @ ..] = outcome.withheld.as_slice() {
        let more =
            if others.is_empty() { "".into() } else { format!(" and {} more", others.len()) };
        reporter.note(format!("a plugin changed {first}{more} in the import's copy, not in yours"));
    }

    let after = Survey::of(project)?;
    let was_seen = |fault: &Fault| {
        let paths = ["", ".import", ".uid"].map(|it| format!("{}{it}", fault.path));
        paths.iter().all(|it| before.state(it) == after.state(it) || outcome.published.contains(it))
    };
    let left = Vec::from_iter(audit::faults(&after)?.into_iter().filter(was_seen));
    let certain = Vec::from_iter(left.iter().filter(|it| it.is_certain));
    if !certain.is_empty() {
        reporter.note(format!("warning: after the import, {}", audit::summary(&certain)));
    }
    for asset in failures(&after)?.iter().take(5) {
        reporter.note(format!("warning: Godot cannot import {}", project.join(asset).display()));
    }
    Ledger { setup: Some(setup), accepted: left.iter().map(|it| it.key).collect() }.write(&after)
}

/// What two checkouts must have in common to share an import; `None` if this one shares none.
async fn shared_setup(plan: &Plan, survey: &Survey, setup: u64) -> Result<Option<u64>> {
    if checkouts::root_of(&survey.project).is_none() {
        return Ok(None);
    }
    // The engine's file may be a script, which stays the same through an upgrade.
    let mut command = engine(plan);
    command.arg("--version");
    let asked = tool::run(command, plan, |_| false, &|_| ());
    Ok(match tokio::time::timeout(VERSION_WITHIN, asked).await.ok().transpose()? {
        Some((0, said)) if !said.last_line.is_empty() => {
            Some(digest((setup, said.last_line, survey.settings.cache_folder())))
        }
        _ => None,
    })
}

/// Runs Godot until the copy is imported, and returns the survey of that.
async fn import(
    plan: &Plan,
    mirror: &mut Mirror,
    before: &Survey,
    ledger: &Ledger,
    mut faults: Vec<Fault>,
    reporter: &Reporter,
) -> Result<Survey> {
    // Godot can crash, and a plugin's loaders and importers may work only once it is imported.
    let mut tries_left = 2;
    loop {
        let assets = faults.iter().filter(|it| it.lack == Lack::Import);
        assets.clone().try_for_each(|it| mirror.force(&it.path))?;
        let is_error = |line: &str| line.starts_with("ERROR") && line.contains(NO_BLENDER);
        let command = command(plan, &mirror.root);
        let progress = |it: &str| reporter.progress(it);
        let (status, output) =
            mirror.with_other_saves(tool::run(command, plan, is_error, &progress)).await?;
        let survey = mirror.survey(before)?;
        let scan = audit::last_scan(&survey);
        faults = audit::faults(&survey)?;
        let is_blend = |it: &&Fault| it.lack == Lack::Import && has_ending(&it.path, "blend");
        let blends = Vec::from_iter(faults.iter().filter(is_blend));
        if let Some(first) = blends.first().filter(|_| !output.errors.is_empty()) {
            reporter.note(format!(
                "warning: .blend files such as {} are not imported, as Godot knows no Blender; set \
                 its path in the editor's settings, or turn off filesystem/import/blender/enabled",
                first.path
            ));
            blends.iter().try_for_each(|it| mirror.leave_out(&it.path))?;
        } else {
            tries_left -= 1;
            let is_due = |it: &Fault| !ledger.accepted.contains(&it.key);
            if scan.is_some() && (tries_left == 0 || !faults.iter().any(is_due)) {
                return Ok(survey);
            }
            if tries_left == 0 {
                return Err(unfinished(status, &output, &faults));
            }
        }
        // So that there is one only if the next try gets to its end.
        scan.iter().for_each(|it| platform::files::remove(it));
    }
}

fn engine(plan: &Plan) -> Command {
    let engine = launch::engine_and_project(plan).map_or(&[][..], |it| it.0);
    let mut command = Command::new(platform::find_program(plan.program(), &plan.working_dir));
    command.args(engine.iter().skip(1)).arg("--headless").current_dir(&plan.working_dir);
    command
}

fn command(plan: &Plan, root: &Path) -> Command {
    let mut command = engine(plan);
    command.args(["--import", "--path"]).arg(root).env_remove(pin_variable(Kind::Editor));
    // The addon must not publish this editor where a client would find it.
    command.env("GMCP_REGISTRY_DIR", root.with_file_name("registry"));
    command
}

fn unfinished(status: i32, output: &Output, faults: &[Fault]) -> Error {
    let mut message = format!("Godot exited with status {status} before its import was complete");
    if !faults.is_empty() {
        message += &format!(" ({})", audit::summary(&Vec::from_iter(faults)));
    }
    if !output.last_line.is_empty() {
        message += &format!(": {}", output.last_line);
    }
    let hint = "open the project in the editor to see why; importing needs an editor build";
    Code::LaunchFailed.error(message).hint(hint)
}

/// The assets that their importer has given up on.
fn failures(survey: &Survey) -> Result<Vec<&str>> {
    let mut failed = Vec::new();
    for asset in survey.files.keys().filter_map(|it| it.strip_suffix(".import")) {
        let record = declared::top_text(&survey.project.join(format!("{asset}.import")))?;
        if declared::value(&record, "valid") == Some("false") && survey.state(asset).is_some() {
            failed.push(asset);
        }
    }
    Ok(failed)
}

pub fn examine(project: &Path) -> Result<Option<Complaint>> {
    if !ProjectSettings::read(project)?.has_main_scene() {
        return Ok(None);
    }
    let survey = Survey::of(project)?;
    let is_fresh = survey.cached.is_empty() && !audit::faults(&survey)?.is_empty();
    let project = project.display();
    let error = Code::InvalidConfig
        .error(format!("{project} has not been imported, so a game started by hand is broken"))
        .hint("start it with `gmcp run`, which imports it, or open it in the editor once");
    Ok(is_fresh.then_some(Complaint { check: "import", is_problem: false, error }))
}
