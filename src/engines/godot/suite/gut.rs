//! GUT: its `.gutconfig.json`, its command line and its report. Written from GUT 9.6.0.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::not_loaded;
use super::scripts::{Asked, Family, Source, line_of, simple, text_of};
use super::xml::{self, Element};
use crate::engines::suite::{Exit, Fault, Framework, Outcome, Results, Script, Sign, Test};
use crate::error::{Code, FileContext, Result};
use crate::platform::files;
use crate::text;

pub const RUNNER: &str = "addons/gut/gut_cmdln.gd";
const CONFIG: &str = ".gutconfig.json";
const REPORT: &str = "gmcp-report.xml";

pub struct Gut {
    root: PathBuf,
    /// All of the project's, which each process is given.
    config: Map<String, Value>,
    choice: Choice,
}

/// The settings that choose the tests.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    dirs: Vec<String>,
    tests: Vec<String>,
    include_subdirs: bool,
    prefix: Option<String>,
    suffix: Option<String>,
    selected: String,
    unit_test_name: String,
    inner_class: String,
}

impl Gut {
    pub fn of(root: &Path) -> Result<Self> {
        let path = root.join(CONFIG);
        let invalid = |cause: String| {
            let error = Code::InvalidConfig.error(format!("{}: {cause}", path.display()));
            error.hint("correct that file")
        };
        let bytes = files::read(&path, 16 << 20).at("read", &path)?;
        let config = bytes.map(|it| parse_config(&text::lossy(&it))).transpose();
        let mut config = config.map_err(invalid)?.unwrap_or_default();
        config.retain(|_, value| !value.is_null());
        let choice = serde_json::from_value(config.clone().into());
        let choice = choice.map_err(|cause| invalid(cause.to_string()))?;
        Ok(Self { root: root.into(), config, choice })
    }

    fn configured(&self, warn: &dyn Fn(String)) -> Result<Asked> {
        let Choice { dirs, tests, include_subdirs, selected, .. } = &self.choice;
        let by_name = tests.iter().map(|it| simple(it)).collect();
        let mut asked = Asked { by_name, ..Asked::default() };
        if dirs.is_empty() && tests.is_empty() {
            asked.add_project(&self.root)?;
        }
        for folder in dirs.iter().filter(|it| !it.is_empty()) {
            match self.root.join(simple(folder)).is_dir() {
                true => asked.add_folder(&self.root, &simple(folder), *include_subdirs)?,
                // Git keeps no empty folder, and GUT goes on too.
                false => warn(format!("{folder}, which {CONFIG} names, does not exist")),
            }
        }
        for files in [&mut asked.by_name, &mut asked.in_folders] {
            files.retain(|path| file_name(path).contains(selected.as_str()));
        }
        Ok(asked)
    }

    /// Each inner class is a suite of its own in GUT's file.
    fn results(&self, report: &Element, output: &str) -> Result<Vec<Results>> {
        let mut all = Vec::<Results>::new();
        for suite in report.all("testsuite") {
            let (script, class) = split_class(suite.get("name"));
            let tests = self.tests(suite, script, class, output)?;
            match all.iter_mut().find(|it| it.script == script) {
                Some(results) => results.tests.extend(tests),
                None => all.push(Results { script: script.into(), tests }),
            }
        }
        // A filter in the settings has left none of their tests.
        if !self.choice.unit_test_name.is_empty() || !self.choice.inner_class.is_empty() {
            for results in all.iter_mut().filter(|it| it.tests.is_empty()) {
                let reason = format!("{CONFIG} selects none of its tests");
                results.tests.push(Test::of_script(Outcome::Skipped { reason }));
            }
        }
        Ok(all)
    }

    fn tests(&self, suite: &Element, script: &str, class: &str, output: &str) -> Result<Vec<Test>> {
        let named = |name: &str| format!("{class}.{name}").trim_start_matches('.').to_owned();
        let mut tests = Vec::new();
        for case in suite.all("testcase") {
            let name = named(case.get("name"));
            let outcome = match (case.all("failure").next(), case.all("skipped").next()) {
                (Some(failure), _) => self.fault(script, &name, &failure.text)?.into(),
                (_, Some(skipped)) => Outcome::Skipped { reason: skipped.text.clone() },
                _ if case.get("status") == "pass" => Outcome::Passed,
                // Such as "no asserts", as when an error that GUT does not track has ended it.
                _ => Outcome::Skipped { reason: case.get("status").into() },
            };
            tests.push(Test { name, seconds: case.number("time"), outcome });
        }
        // The file has no test for these two, so their words come from the output.
        let heading = format!("res://{}", suite.get("name"));
        let printed = output.lines().skip_while(|it| *it != heading).skip(1);
        let printed = printed.take_while(|it| self.sign(it).is_none()).map(str::trim);
        let mut of_class = None;
        if suite.number("failures") > 0.0 && tests.iter().all(|it| it.faults().is_empty()) {
            let said = printed.skip_while(|it| !it.starts_with("[Failed]")).take(2);
            let said = String::from_iter(said.flat_map(|line| ["\n", line]));
            let message = format!("before_all, after_all or a pending test has failed{said}");
            of_class = Some(self.fault(script, "", &message)?.into());
        } else if tests.is_empty() {
            let mut reasons = printed.filter_map(|it| it.strip_prefix("- [Script skipped]:"));
            of_class = reasons.next().map(|it| Outcome::Skipped { reason: it.trim().into() });
        }
        let of_class = of_class.map(Test::of_script).map(|it| Test { name: named(&it.name), ..it });
        Ok(tests.into_iter().chain(of_class).collect())
    }

    fn fault(&self, script: &str, test: &str, said: &str) -> Result<Fault> {
        // GUT indents its messages with the rest of its file.
        let said = said.replace("\n      ", "\n");
        let placed = said.rsplit_once("at line ");
        let placed = placed.and_then(|(message, line)| Some((message, line.parse::<i64>().ok()?)));
        let (message, line) = placed.unwrap_or((&said, -1));
        let line = match u32::try_from(line) {
            Ok(line) => Some(line),
            Err(_) => line_of(&text_of(&self.root, script)?, test),
        };
        Ok(Fault { file: script.into(), line, message: message.trim().into() })
    }
}

impl Framework for Gut {
    fn name(&self) -> &'static str {
        "GUT"
    }

    fn scripts(&self, paths: &[PathBuf], warn: &dyn Fn(String)) -> Result<Vec<Script>> {
        let mut asked =
            if paths.is_empty() { self.configured(warn) } else { Asked::of(&self.root, paths) }?;
        let prefix = self.choice.prefix.as_deref().unwrap_or("test_");
        let suffix = self.choice.suffix.as_deref().unwrap_or(".gd");
        asked.in_folders.retain(|it| file_name(it).starts_with(prefix) && it.ends_with(suffix));
        let script = |it: Source| {
            let is_empty_test = it.family.is_some() && !it.may_be_base;
            let must_report = it.has_tests || is_empty_test || asked.by_name.contains(&it.path);
            Script { path: it.path, bytes: it.bytes, must_report }
        };
        let has_other = self.root.join(super::gdunit::RUNNER).is_file();
        let is_own = |it: &Source| !has_other || it.family != Some(Family::GdUnit);
        Ok(asked.read(&self.root)?.into_iter().filter(is_own).map(script).collect())
    }

    /// In a file, since no option turns a setting off, and `-gtest` splits at `,` and `=`.
    fn arguments(&self, scripts: &[Script], scratch: &Path) -> Result<Vec<OsString>> {
        let mut config = Value::from(self.config.clone());
        config["tests"] = scripts.iter().map(|it| format!("res://{}", it.path)).collect();
        (config["dirs"], config["selected"]) = (json!([]), json!(""));
        config["junit_xml_file"] = format!("user://{REPORT}").into();
        config["junit_xml_timestamp"] = false.into();
        files::write_volatile(scratch, config.to_string().as_bytes()).at("write", scratch)?;
        let words = [&format!("res://{RUNNER}"), "-gexit", "-gignore_pause", "-gconfig"];
        Ok(words.into_iter().map(OsString::from).chain([scratch.into()]).collect())
    }

    fn sign<'a>(&self, line: &'a str) -> Option<Sign<'a>> {
        let count = line.strip_suffix(" passed.").and_then(|it| it.split_once('/'));
        if count.is_some_and(|it| it.0.parse::<u32>().is_ok()) || line == "= Run Summary" {
            return Some(Sign::Ends);
        }
        // After any of these it would wait for ever.
        let is_broken = not_loaded(line).is_some_and(|it| it.starts_with("addons/gut/"))
            || line.ends_with("Something went wrong and the run was aborted.");
        let begins = line.strip_prefix("res://").map(|it| split_class(it).0);
        begins
            .filter(|it| it.ends_with(".gd"))
            .map(Sign::Begins)
            .or(is_broken.then_some(Sign::Broken))
    }

    fn report(&self, saves: &Path, output: &str) -> Result<Option<Vec<Results>>> {
        xml::read(saves, REPORT)?.map(|report| self.results(&report, output)).transpose()
    }

    fn meaning(&self, status: i32) -> Option<Exit> {
        match status {
            0 => Some(Exit::Passed),
            1 => Some(Exit::Failed),
            _ => None,
        }
    }
}

/// Godot's JSON allows a comma before a closing bracket, and GUT's users write them.
fn parse_config(json: &str) -> Result<Map<String, Value>, String> {
    let read = jsonc_parser::parse_to_serde_value(json, &Default::default());
    read.map_err(|cause| cause.to_string())
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The two parts of `a.gd.TestInner`.
fn split_class(name: &str) -> (&str, &str) {
    let parts = name.rsplit_once('.').filter(|it| it.0.ends_with(".gd") && !name.ends_with(".gd"));
    parts.unwrap_or((name, ""))
}
