//! What follows from a project's `project.godot`: its name, its frame rate and its folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::error::{FileContext, Result};
use crate::platform::files;
use crate::text;

/// The settings that fit on one line.
pub struct ProjectSettings(HashMap<String, String>);

impl ProjectSettings {
    /// A file that is missing has no settings.
    pub fn read(project: &Path) -> Result<Self> {
        let mut found = HashMap::new();
        for file in ["project.godot", "override.cfg"].map(|name| project.join(name)) {
            let Some(bytes) = files::read(&file, 16 << 20).at("read", &file)? else { continue };
            // Godot reads on past a byte that is no UTF-8.
            let lossy = String::from_utf8_lossy(&bytes);
            let text = text::decode(&bytes).map_or(lossy.into_owned(), String::from);
            let mut section = "";
            for line in text.lines().map(str::trim) {
                if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
                    section = name;
                }
                let Some((key, value)) = line.split_once('=') else { continue };
                // Godot quotes a string as JSON does; anything after the value is a comment.
                let mut values = serde_json::Deserializer::from_str(value).into_iter();
                let value = match values.next() {
                    Some(Ok(serde_json::Value::String(text))) => text,
                    _ => value.split(';').next().unwrap_or_default().trim().into(),
                };
                found.insert(format!("{section}/{}", key.trim()), value);
            }
        }
        Ok(Self(found))
    }

    fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub fn name(&self) -> Option<&str> {
        Some(self.get("application/config/name")).filter(|name| !name.is_empty())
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

fn safe(name: &str) -> String {
    name.replace([':', '*', '?', '"', '<', '>', '|'], "-").trim_end_matches('.').into()
}
