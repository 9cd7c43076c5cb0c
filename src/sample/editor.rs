//! The sample's editor mode: scenes of named nodes, kept in memory, and a file scan.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Outcome;
use crate::game::{Access, Call, Command};

pub struct Editor {
    pub open: String,
    /// The nodes of each scene that has been opened.
    scenes: BTreeMap<String, Vec<String>>,
    /// What has been saved or written, by path.
    files: BTreeMap<String, String>,
    scan_ends: Instant,
}

impl Default for Editor {
    fn default() -> Self {
        let (scenes, files) = Default::default();
        Self { open: "res://main.tscn".into(), scenes, files, scan_ends: Instant::now() }
    }
}

impl Editor {
    pub fn commands() -> [Command; 8] {
        [
            Command::new("scene_open", "Opens a scene, new or old")
                .arg("file_path", "string")
                .needs_idle(),
            Command::new("scene_save", "Saves the open scene").needs_idle(),
            Command::new("scene_tree", "The nodes of the open scene").access(Access::SceneRead),
            Command::new("node_add", "Adds a node to the open scene").arg("name", "string"),
            Command::new("files", "What has been saved or written").access(Access::Read),
            Command::new("unsaved_edits", "The scenes that are not saved").access(Access::Read),
            Command::new("file_write", "Writes a file")
                .arg("file_path", "string")
                .arg("text", "string")
                .access(Access::FileWrite),
            Command::new("rescan", "Starts a file scan that takes this long; 0 ends one")
                .arg("ms", "integer")
                .access(Access::FileWrite),
        ]
    }

    pub fn is_scanning(&self) -> bool {
        Instant::now() < self.scan_ends
    }

    /// It does not know its clients apart, so every edit is another's.
    fn unsaved(&self) -> Vec<Value> {
        let saved = |path| self.files.get(path).map_or("", String::as_str);
        let unsaved = self.scenes.iter().filter(|(path, nodes)| saved(*path) != nodes.join("\n"));
        unsaved.map(|(path, _)| json!({"by": "a client", "file": path})).collect()
    }

    /// `None` for a command that is not the editor's.
    pub fn run(&mut self, call: &Call) -> Option<Outcome> {
        let nodes = self.scenes.entry(self.open.clone()).or_default();
        let done = match call.command() {
            "files" => return Some(Ok(json!(self.files))),
            "unsaved_edits" => return Some(Ok(json!({"others": self.unsaved()}))),
            "scene_tree" => Ok(()),
            "scene_open" => call.arg("file_path").map(|path| self.open = path),
            "node_add" => call.arg("name").map(|name| nodes.push(name)),
            "scene_save" => {
                self.files.insert(self.open.clone(), nodes.join("\n"));
                Ok(())
            }
            "file_write" => call.arg("file_path").and_then(|path| {
                self.files.insert(path, call.arg("text")?);
                Ok(())
            }),
            "rescan" => call.arg::<u32>("ms").map(|ms| {
                self.scan_ends = Instant::now() + Duration::from_millis(ms.into());
            }),
            _ => return None,
        };
        let nodes = self.scenes.entry(self.open.clone()).or_default();
        Some(done.map(|()| json!({"scene": self.open, "nodes": nodes})))
    }
}
