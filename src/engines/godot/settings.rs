//! What follows from a project's `project.godot`: its name, its frame rate and its folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::bytes::Bytes;
use crate::error::{FileContext, Result};
use crate::platform::files;
use crate::text;

/// The starts of the names of the settings that an import depends on.
const OF_IMPORTS: [&str; 5] = [
    "editor/import/",
    "editor_plugins/",
    "filesystem/import/",
    "importer_defaults/",
    "rendering/textures/",
];

#[derive(Default)]
pub struct ProjectSettings {
    /// The settings that fit on one line.
    values: HashMap<String, String>,
    /// Every line of those that an import depends on.
    of_imports: Vec<String>,
}

impl ProjectSettings {
    /// A file that is missing has no settings.
    pub fn read(project: &Path) -> Result<Self> {
        Self::default().with(&project.join("project.godot"))?.with(&project.join("override.cfg"))
    }

    /// From the `project.binary` of an export whose executable is in `folder`.
    pub fn of_export(packed: &[u8], folder: &Path) -> Result<Self> {
        // After its magic and its count, it has nothing but settings.
        let mut bytes = Bytes(packed.get(8..).unwrap_or_default());
        let settings = std::iter::from_fn(|| Some((bytes.text()?, bytes.counted()?)));
        let values = settings.filter_map(|(key, value)| Some((key, simple_value(value)?)));
        Self { values: values.collect(), ..Self::default() }.with(&folder.join("override.cfg"))
    }

    fn with(mut self, file: &Path) -> Result<Self> {
        let Some(bytes) = files::read(file, 16 << 20).at("read", file)? else { return Ok(self) };
        // Godot reads on past a byte that is no UTF-8.
        let lossy = String::from_utf8_lossy(&bytes);
        let text = text::decode(&bytes).map_or(lossy.into_owned(), String::from);
        let (mut section, mut name) = ("", String::new());
        for line in text.lines().map(str::trim).filter(|it| !it.is_empty()) {
            if let Some(header) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
                section = header;
                continue;
            }
            if let Some((key, value)) = line.split_once('=') {
                // Godot quotes a string as JSON does; anything after the value is a comment.
                let mut values = serde_json::Deserializer::from_str(value).into_iter();
                let value = match values.next() {
                    Some(Ok(serde_json::Value::String(text))) => text,
                    _ => value.split(';').next().unwrap_or_default().trim().into(),
                };
                name = format!("{section}/{}", key.trim());
                self.values.insert(name.clone(), value);
            }
            if OF_IMPORTS.iter().any(|start| name.starts_with(start)) {
                self.of_imports.push(line.into());
            }
        }
        Ok(self)
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    fn get(&self, key: &str) -> &str {
        self.value(key).unwrap_or_default()
    }

    pub fn name(&self) -> Option<&str> {
        Some(self.get("application/config/name")).filter(|name| !name.is_empty())
    }

    /// Whether `key` has a value other than false, if only for some platforms.
    pub fn is_set(&self, key: &str) -> bool {
        self.values.iter().any(|(it, value)| it.split('.').next() == Some(key) && value != "false")
    }

    pub fn of_imports(&self) -> &[String] {
        &self.of_imports
    }

    pub fn assembly_name(&self) -> Option<&str> {
        Some(self.get("dotnet/project/assembly_name")).filter(|it| !it.is_empty()).or(self.name())
    }

    pub fn has_main_scene(&self) -> bool {
        !self.get("application/run/main_scene").is_empty()
    }

    pub fn has_test_locale(&self) -> bool {
        !self.get("internationalization/locale/test").is_empty()
    }

    pub fn physics_ticks_per_second(&self) -> u32 {
        self.get("physics/common/physics_ticks_per_second").parse().unwrap_or(60)
    }

    /// The name of the folder in which the editor keeps what it has imported.
    pub fn cache_folder(&self) -> &'static str {
        match self.get("application/config/use_hidden_project_data_directory") {
            "false" => "godot",
            _ => ".godot",
        }
    }

    /// Where gmcp keeps its own files about `project`. They go when the cache does.
    pub fn notes_folder(&self, project: &Path) -> PathBuf {
        project.join(self.cache_folder()).join("gmcp")
    }

    /// Its `user://`, in each spelling that Godot has for it on some system.
    pub fn user_dirs(&self, data_dir: &Path) -> Vec<PathBuf> {
        let name = match self.get("application/config/name").trim() {
            "." => "dot".into(),
            ".." => "twodots".into(),
            name => safe(&name.replace(['/', '\\'], "-")),
        };
        if !name.is_empty() && self.get("application/config/use_custom_user_dir") == "true" {
            let custom = self.get("application/config/custom_user_dir_name").trim();
            let custom = safe(&custom.replace('\\', "/").replace("..", "-"));
            let custom = custom.trim_start_matches('/');
            return vec![data_dir.join(if custom.is_empty() { &name } else { custom })];
        }
        let name = if name.is_empty() { "[unnamed project]" } else { &name };
        ["godot", "Godot"].map(|own| data_dir.join(own).join("app_userdata").join(name)).into()
    }
}

/// A Variant that is a bool, a small int or a string, as `project.godot` would spell it.
fn simple_value(variant: &[u8]) -> Option<String> {
    let mut bytes = Bytes(variant);
    match bytes.u32()? {
        1 => Some((bytes.u32()? != 0).to_string()),
        2 => Some(bytes.u32()?.cast_signed().to_string()),
        4 => bytes.text(),
        _ => None,
    }
}

fn safe(name: &str) -> String {
    name.replace([':', '*', '?', '"', '<', '>', '|'], "-").trim_end_matches('.').into()
}
