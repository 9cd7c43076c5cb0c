//! Suites in GUT and gdUnit4, as `gmcp test` runs them.

mod gdunit;
mod gut;
mod scripts;
mod xml;

use std::path::Path;

use super::cache::local;
use super::{PRESET, ProjectSettings, is_project, output};
use crate::engines::suite::{Fault, Framework, Suite};
use crate::error::{Code, Result};
use crate::plan::{Display, Plan};
use crate::platform::files;
use crate::text;
use crate::verdict::Logged;

pub fn find(root: &Path, plan: &Plan) -> Option<Result<Suite>> {
    is_project(root).then(|| of_project(root, plan))
}

fn of_project(root: &Path, plan: &Plan) -> Result<Suite> {
    let settings = ProjectSettings::read(root)?;
    let mut frameworks = Vec::<Box<dyn Framework>>::new();
    if root.join(gut::RUNNER).is_file() {
        frameworks.push(Box::new(gut::Gut::of(root)?));
    }
    if root.join(gdunit::RUNNER).is_file() {
        frameworks.push(Box::new(gdunit::GdUnit::of(root, &settings)));
    }
    if frameworks.is_empty() {
        return Err(Code::InvalidParams
            .error(format!("{} has neither GUT nor gdUnit4", root.display()))
            .hint("install one as addons/gut or addons/gdUnit4; a pytest suite runs with pytest"));
    }
    // gdUnit4 finds a test's errors in the log, and would miss them all if that were moved.
    let mut plan = PRESET.fill(Plan { keeps_log: true, ..plan.clone() }, None, root)?;
    if is_flatpak(&plan) && !super::has_addon(root) {
        return Err(Code::InvalidConfig
            .error("this Godot is a Flatpak, in which the tests would use your real saves")
            .hint(
                "run `gmcp init godot`, whose addon moves them, or set GODOT_PATH to another build",
            ));
    }
    if plan.display != Display::Virtual {
        plan.command.push("--headless".into());
    }
    // Here, so that the import knows that no main scene has to listen.
    plan.command.push("-s".into());
    let fails_to_compile = |script: &str, output: &str| {
        output.lines().any(|line| not_loaded(line).is_some_and(|it| it == script))
    };
    Ok(Suite { plan, frameworks, notes: settings.notes_folder(root), errors_in, fails_to_compile })
}

/// Flatpak's own launcher is a short script that says so, and so is a user's.
fn is_flatpak(plan: &Plan) -> bool {
    let script = super::launch::engine_file(plan).and_then(|it| files::read(&it, 4096).ok()?);
    script.is_some_and(|script| text::lossy(&script).contains("flatpak run"))
}

/// The script of which a line says that it does not compile.
fn not_loaded(line: &str) -> Option<&str> {
    Some(line.strip_prefix("ERROR: Failed to load script \"res://")?.rsplit_once("\" with")?.0)
}

fn errors_in(output: &str) -> Vec<Fault> {
    let is_in_script = |it: &Logged| !it.is_warning() && it.place.file.starts_with("res://");
    let fault = |Logged { place, message, .. }| {
        let line = place.line.try_into().ok().filter(|&line| line > 0);
        Fault { file: local(&place.file), line, message }
    };
    output::parse(output).into_iter().filter(is_in_script).map(fault).collect()
}
