//! Tests that run inside an engine, by the command line of their own framework.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::Result;
use crate::plan::Plan;

/// What an engine knows of a project's tests.
pub struct Suite {
    /// Starts the engine on the project. A framework's arguments follow.
    pub plan: Plan,
    /// Never empty.
    pub frameworks: Vec<Box<dyn Framework>>,
    /// A folder for what gmcp remembers of the project.
    pub notes: PathBuf,
    /// The errors in what a process has printed.
    pub errors_in: fn(output: &str) -> Vec<Fault>,
    pub fails_to_compile: fn(script: &str, output: &str) -> bool,
}

pub trait Framework {
    fn name(&self) -> &'static str;

    /// Those in `paths`, or else where its settings say. The project has been prepared.
    fn scripts(&self, paths: &[PathBuf], warn: &dyn Fn(String)) -> Result<Vec<Script>>;

    /// What has it run `scripts` and quit. It may write the file `scratch`.
    fn arguments(&self, scripts: &[Script], scratch: &Path) -> Result<Vec<OsString>>;

    fn sign<'a>(&self, line: &'a str) -> Option<Sign<'a>>;

    /// What a process has left in the folder of its saves; `None` if it wrote no report.
    fn report(&self, saves: &Path, output: &str) -> Result<Option<Vec<Results>>>;

    /// `None` for an exit status that it does not give after a whole run.
    fn meaning(&self, status: i32) -> Option<Exit>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    /// From the project's folder, with `/` on every system.
    pub path: String,
    pub bytes: u64,
    /// Otherwise it may be a helper or a base class, which only has to compile.
    pub must_report: bool,
}

/// What a line of a framework's output says of its progress.
pub enum Sign<'a> {
    Begins(&'a str),
    /// The script that began last is over.
    Ends,
    /// The framework cannot run any script.
    Broken,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Passed,
    Warned(&'static str),
    Failed,
}

/// Those of one script.
#[derive(Debug, Serialize)]
pub struct Results {
    pub script: String,
    pub tests: Vec<Test>,
}

#[derive(Debug, Serialize)]
pub struct Test {
    pub name: String,
    pub seconds: f64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Skipped { reason: String },
    Failed { faults: Vec<Fault> },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fault {
    pub file: String,
    pub line: Option<u32>,
    pub message: String,
}

impl Results {
    pub fn has_failed(&self) -> bool {
        self.tests.iter().any(|it| !it.faults().is_empty())
    }

    pub fn seconds(&self) -> f64 {
        self.tests.iter().fold(0.0, |sum, it| sum + it.seconds)
    }
}

impl Test {
    /// Stands for what happens to a script outside its tests.
    pub const SCRIPT: &str = "(script)";

    pub fn of_script(outcome: Outcome) -> Self {
        Self { name: Self::SCRIPT.into(), seconds: 0.0, outcome }
    }

    pub fn faults(&self) -> &[Fault] {
        if let Outcome::Failed { faults } = &self.outcome { faults } else { &[] }
    }
}

impl From<Fault> for Outcome {
    fn from(fault: Fault) -> Self {
        Self::Failed { faults: vec![fault] }
    }
}

impl Fault {
    pub fn place(&self) -> String {
        self.line.map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }
}
