//! `gmcp run --engine`: the command that starts a project in each engine.

use std::ffi::OsString;
use std::path::Path;

use crate::error::{Code, Result};
use crate::registry::Kind;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Engine {
    Godot,
    Redot,
    Blazium,
}

impl Engine {
    pub fn command(self, kind: Option<Kind>, settings: &Settings) -> Result<Vec<OsString>> {
        let project = &settings.root;
        if !project.join("project.godot").is_file() {
            return Err(Code::InvalidParams
                .error(format!("{} has no project.godot", project.display()))
                .hint("name the project's folder with --project"));
        }
        let (program, options): (_, &[&str]) = match self {
            Self::Godot => (&settings.godot_path, &[]),
            Self::Redot => (&settings.redot_path, &["--headless", "--mcp-server"]),
            Self::Blazium => (&settings.blazium_path, &["--enable-mcp"]),
        };
        // Redot's server takes the place of its editor.
        let editor = (kind == Some(Kind::Editor) && self != Self::Redot).then_some("--editor");
        let options = options.iter().copied().chain(editor).chain(["--path"]).map(OsString::from);
        Ok([program.clone()].into_iter().chain(options).chain([project.into()]).collect())
    }
}

/// What to install, for a missing program that is named like an engine.
pub fn install_hint(program: &Path) -> Option<&'static str> {
    const HINTS: [(&str, &str); 3] = [
        ("godot", "install Godot 4 from https://godotengine.org, or set GODOT_PATH to it"),
        ("redot", "install Redot from https://redotengine.org, or set REDOT_PATH to it"),
        ("blazium", "install Blazium from https://blazium.app, or set BLAZIUM_PATH to it"),
    ];
    let name = program.file_name()?.to_string_lossy().to_lowercase();
    HINTS.into_iter().find_map(|(engine, hint)| name.starts_with(engine).then_some(hint))
}
