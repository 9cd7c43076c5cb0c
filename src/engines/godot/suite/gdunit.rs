//! gdUnit4: its settings, its command line and its report. Written from gdUnit4 6.1.0.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::not_loaded;
use super::scripts::{Asked, Family, Source, line_of, simple, text_of};
use super::xml::{self, Element};
use crate::engines::godot::ProjectSettings;
use crate::engines::godot::output::pattern;
use crate::engines::godot::survey::Survey;
use crate::engines::suite::{Exit, Fault, Framework, Outcome, Results, Script, Sign, Test};
use crate::error::Result;

pub const RUNNER: &str = "addons/gdUnit4/bin/GdUnitCmdTool.gd";
const LOOKUP_FOLDER: &str = "gdunit4/settings/test/test_lookup_folder";
/// In `user://`, since gdUnit4 takes `/a` to mean `res://a`.
const REPORTS: &str = "gmcp-reports";
const HEADING: &str = "Run Test Suite: res://";

/// The line that it prints as a test ends.
static ENDED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"res://(.+?\.gd) > (.+) (PASSED|FAILED|SKIPPED|FLAKY|WARNING)(?: \(.*\))? \d")
});
static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^line (\d+): "));

pub struct GdUnit {
    root: PathBuf,
    /// The name of the folders that hold tests, wherever they are.
    lookup: String,
}

impl GdUnit {
    pub fn of(root: &Path, settings: &ProjectSettings) -> Self {
        Self { root: root.into(), lookup: simple(settings.value(LOOKUP_FOLDER).unwrap_or("test")) }
    }

    fn configured(&self) -> Result<Asked> {
        let (mut asked, wanted) = (Asked::default(), format!("/{}/", self.lookup));
        let folder = |path: &String| {
            Some(path[..format!("/{path}").find(&wanted)? + self.lookup.len()].to_owned())
        };
        let files = Survey::of(&self.root)?.files;
        let folders = BTreeSet::from_iter(files.keys().filter_map(folder));
        folders.iter().try_for_each(|folder| asked.add_folder(&self.root, folder, true))?;
        // That an addon has such a folder says nothing of where the project's own tests are.
        if folders.iter().all(|it| it.starts_with("addons/")) {
            asked.add_project(&self.root)?;
        }
        Ok(asked)
    }

    fn in_csharp(&self, asked: &Asked) -> Result<Vec<Script>> {
        let mut scripts = Vec::new();
        for path in asked.by_name.union(&asked.in_folders).filter(|it| it.ends_with(".cs")) {
            let code = text_of(&self.root, path)?;
            if asked.by_name.contains(path) || code.contains("[TestSuite") {
                let (path, bytes) = (path.clone(), code.len() as u64);
                scripts.push(Script { path, bytes, must_report: true });
            }
        }
        Ok(scripts)
    }

    fn results(&self, suite: &Element, output: &str) -> Result<Results> {
        let stem = simple(&format!("{}/{}", suite.get("package"), suite.get("name")));
        // The name is that of a node, which has `_` for each of these.
        let as_node = |path: &str| path.replace(['.', ':', '@', '"', '%'], "_");
        let mut begun = output.lines().filter_map(|it| Some(it.split_once(HEADING)?.1));
        let plain = format!("{stem}.gd");
        let script = match self.root.join(&plain).is_file() {
            true => plain,
            false => begun
                .find(|it| as_node(it) == as_node(&plain))
                .map_or_else(|| format!("{stem}.cs"), String::from),
        };
        let heading = format!("{HEADING}{script}");
        let printed = output.lines().skip_while(|it| !it.ends_with(&heading)).skip(1);
        let printed = Vec::from_iter(printed.take_while(|it| self.sign(it).is_none()));
        let (inherited, flaky) = of_output(&script, &printed);
        // It files an inherited test under its base, if that has run in the same process.
        let own = (suite.number("tests") as usize).saturating_sub(inherited.len());
        let mut tests = Vec::new();
        for case in suite.all("testcase").take(own) {
            let name = case.get("name");
            let is_fault = |it: &&Element| it.name == "failure" || it.name == "error";
            // The file keeps the failures of a test that passed when it was tried again.
            let is_forgiven = |it: &&Element| it.name == "failure" && flaky.contains(name);
            let faults = case.children.iter().filter(|it| is_fault(it) && !is_forgiven(it));
            let faults = faults.map(|it| self.fault(&script, name, it));
            let outcome = match (faults.collect::<Result<Vec<_>>>()?, case.all("skipped").next()) {
                (faults, _) if !faults.is_empty() => Outcome::Failed { faults },
                (_, Some(skipped)) => Outcome::Skipped { reason: skipped.text.trim().into() },
                _ => Outcome::Passed,
            };
            tests.push(Test { name: name.into(), seconds: case.number("time"), outcome });
        }
        tests.extend(inherited);
        let mut results = Results { script, tests };
        if suite.number("failures") + suite.number("errors") > 0.0 && !results.has_failed() {
            let at = printed.iter().position(|it| it.ends_with(":finalze"));
            let mut fault = printed_fault(&results.script, at.map_or(&[], |at| &printed[at + 1..]));
            fault.message = format!("before or after has failed\n{}", fault.message).trim().into();
            results.tests.push(Test::of_script(fault.into()));
        }
        Ok(results)
    }

    fn fault(&self, script: &str, test: &str, element: &Element) -> Result<Fault> {
        let line = match element.get("message").rsplit(':').next().map(str::parse) {
            Some(Ok(line @ 1..)) => Some(line),
            _ => line_of(&text_of(&self.root, script)?, test.split(':').next().unwrap_or(test)),
        };
        Ok(Fault { file: script.into(), line, message: element.text.trim().into() })
    }
}

/// What only the output tells: the tests that a script inherits, and the names of the flaky ones.
fn of_output(script: &str, printed: &[&str]) -> (Vec<Test>, BTreeSet<String>) {
    let (mut inherited, mut flaky) = (Vec::new(), BTreeSet::new());
    for (at, line) in printed.iter().enumerate() {
        let Some(found) = ENDED.captures(line) else { continue };
        let (_, [file, name, status]) = found.extract();
        flaky.extend((status == "FLAKY").then(|| name.to_owned()));
        if file != script {
            let said = printed_fault(file, &printed[at + 1..]);
            let outcome = match status {
                "FAILED" => said.into(),
                // It prints PASSED for these too.
                _ if status == "SKIPPED" || said.message.starts_with("This test is skipped") => {
                    Outcome::Skipped { reason: said.message }
                }
                _ => Outcome::Passed,
            };
            inherited.push(Test { name: name.into(), seconds: 0.0, outcome });
        }
    }
    (inherited, flaky)
}

/// The report that is printed at the start of `lines`.
fn printed_fault(file: &str, lines: &[&str]) -> Fault {
    let lines = lines.iter().map(|it| it.trim()).take_while(|it| !it.is_empty());
    let said = Vec::from_iter(lines.filter(|it| *it != "Report:")).join("\n");
    let line = LINE.captures(&said).and_then(|found| found[1].parse().ok());
    Fault { file: file.into(), line, message: LINE.replace(&said, "").into() }
}

impl Framework for GdUnit {
    fn name(&self) -> &'static str {
        "gdUnit4"
    }

    fn scripts(&self, paths: &[PathBuf], _: &dyn Fn(String)) -> Result<Vec<Script>> {
        let asked =
            if paths.is_empty() { self.configured() } else { Asked::of(&self.root, paths) }?;
        let has_other = self.root.join(super::gut::RUNNER).is_file();
        let script = |it: Source| {
            let is_suite = it.family == Some(Family::GdUnit) && (it.has_tests || !it.may_be_base);
            let must_report = is_suite || asked.by_name.contains(&it.path);
            let is_others = has_other && it.family == Some(Family::Gut);
            // One with tests may be a suite whose base is misspelt.
            let is_own = !is_others && (must_report || it.has_tests);
            is_own.then_some(Script { path: it.path, bytes: it.bytes, must_report })
        };
        let in_gdscript = asked.read(&self.root)?.into_iter().filter_map(script);
        Ok(in_gdscript.chain(self.in_csharp(&asked)?).collect())
    }

    fn arguments(&self, scripts: &[Script], _: &Path) -> Result<Vec<OsString>> {
        let (runner, reports) = (format!("res://{RUNNER}"), format!("user://{REPORTS}"));
        let words = [&runner, "-c", "--ignoreHeadlessMode", "-rd", &reports].map(String::from);
        let added = scripts.iter().flat_map(|it| ["-a".into(), format!("res://{}", it.path)]);
        Ok(words.into_iter().chain(added).map(OsString::from).collect())
    }

    fn sign<'a>(&self, line: &'a str) -> Option<Sign<'a>> {
        match line.split_once(HEADING) {
            Some((_, script)) => Some(Sign::Begins(script)),
            None if line.starts_with("Statistics: ") => Some(Sign::Ends),
            None => (not_loaded(line) == Some(RUNNER)).then_some(Sign::Broken),
        }
    }

    fn report(&self, saves: &Path, output: &str) -> Result<Option<Vec<Results>>> {
        let report = xml::read(saves, &format!("{REPORTS}/report_1/results.xml"))?;
        report
            .map(|it| it.all("testsuite").map(|it| self.results(it, output)).collect())
            .transpose()
    }

    fn meaning(&self, status: i32) -> Option<Exit> {
        match status {
            0 => Some(Exit::Passed),
            100 => Some(Exit::Failed),
            101 => Some(Exit::Warned("gdUnit4 found orphan nodes")),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inherited_test_that_was_skipped_has_not_passed() {
        let printed = [
            "  res://base.gd > test_a PASSED 0ms",
            "  Report:",
            "    line 4: This test is skipped!",
            "",
            "  res://base.gd > test_b PASSED 3ms",
            "",
        ];
        let outcomes =
            Vec::from_iter(of_output("heir.gd", &printed).0.into_iter().map(|it| it.outcome));
        let reason = "This test is skipped!".into();
        assert_eq!(outcomes, [Outcome::Skipped { reason }, Outcome::Passed]);
    }
}
