//! Starting a project by the name of its engine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::env;
use crate::error::{Code, Result};
use crate::plan::Plan;
use crate::platform::files;
use crate::registry::{Kind, Protocol};

/// What `gmcp run --engine` fills in.
pub struct Preset {
    pub name: &'static str,
    pub program: &'static str,
    /// The variable that says where the program is.
    pub variable: &'static str,
    pub install_hint: &'static str,
    /// The file that a project must have.
    pub marker: &'static str,
    /// What it can start, the usual first.
    pub kinds: &'static [Kind],
    /// What the project in a folder speaks, unless the command shows it.
    pub protocol: fn(&Path) -> Option<Protocol>,
    /// The words after the program, for the project in a folder.
    pub options: fn(Kind, &Path) -> Result<Vec<OsString>>,
    /// What has to be added where there is no display.
    pub headless: &'static [&'static str],
}

impl Preset {
    /// `options`, and then `path`.
    pub fn words(options: &[&str], path: &Path) -> Vec<OsString> {
        options.iter().map(OsString::from).chain([path.into()]).collect()
    }

    pub fn program(&self) -> OsString {
        let Some(named) = env::variable(self.variable).map(PathBuf::from) else {
            return self.program.into();
        };
        let program = inside_bundle(&named).unwrap_or(named);
        // A profile runs in another folder. A bare name is for the search of PATH.
        match program.components().count() {
            2.. => std::path::absolute(&program).unwrap_or(program).into(),
            _ => program.into(),
        }
    }

    /// `plan`, with the command that starts `project`.
    pub fn fill(&self, plan: Plan, kind: Option<Kind>, project: &Path) -> Result<Plan> {
        let kind = kind.or(self.kinds.first().copied()).unwrap_or_default();
        if !self.kinds.contains(&kind) {
            return Err(Code::InvalidParams
                .error(format!("gmcp knows no command that starts a {kind} for {}", self.name))
                .hint("ask for the other kind, or give the command yourself, as in a profile"));
        }
        let command = [vec![self.program()], (self.options)(kind, project)?].concat();
        Ok(Plan { command, protocol: (self.protocol)(project), ..plan })
    }
}

/// The program of a macOS application, `NAME.app`, which is a folder.
pub fn inside_bundle(bundle: &Path) -> Option<PathBuf> {
    let mut programs = files::list(&bundle.join("Contents/MacOS")).ok()?;
    programs.retain(|program| which::which(program).is_ok());
    // The main one has the shortest name, as helpers add to it.
    programs.into_iter().min_by_key(|program| program.as_os_str().len())
}
