//! The options of a command line of Godot or one of its forks.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::plan::Plan;
use crate::registry::{Kind, canonical};

#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [OsString]);

impl<'a> Words<'a> {
    /// The words that are the engine's. Those after `--` or `++` are the game's.
    pub fn own(self) -> &'a [OsString] {
        self.0.split(|word| word == "--" || word == "++").next().unwrap_or_default()
    }

    pub fn has(self, flag: &str) -> bool {
        self.own().iter().any(|word| word == flag)
    }

    /// The word after the last `flag`. The engines do not understand `--flag=value`.
    pub fn value(self, flag: &str) -> Option<&'a OsStr> {
        self.own().windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1].as_os_str())
    }

    /// The project's folder, or its `project.godot`.
    pub fn project(self) -> Option<&'a Path> {
        self.value("--path").map(Path::new).or_else(|| self.project_file())
    }

    /// Naming `project.godot` opens the editor too.
    pub fn kind(self) -> Kind {
        let is_editor = self.has("-e") || self.has("--editor") || self.project_file().is_some();
        if is_editor { Kind::Editor } else { Kind::Game }
    }

    /// Whether it runs the editor, if only to import or export.
    pub fn writes_cache(self) -> bool {
        let exports = |word: &OsString| word.as_encoded_bytes().starts_with(b"--export-");
        let has_task = self.has("--import") || self.has("--build-solutions");
        self.kind() == Kind::Editor || has_task || self.own().iter().any(exports)
    }

    /// Fills in the kind and the project of `plan`, whose command is in this syntax.
    pub fn describe(plan: &mut Plan) {
        let words = Words(&plan.command);
        plan.kind = plan.kind.or((words.kind() == Kind::Editor).then_some(Kind::Editor));
        let named = words.project().map(|path| canonical(&plan.working_dir.join(path)));
        plan.project = plan.project.take().or(named);
    }

    fn project_file(self) -> Option<&'a Path> {
        self.own().iter().map(Path::new).find(|word| word.ends_with("project.godot"))
    }
}
