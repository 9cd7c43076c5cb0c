//! Whether a project needs importing, from its faults and what gmcp remembers of the last import.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::audit::{self, Fault};
use super::survey::{FileState, Survey, digest, has_ending, if_open};
use super::{declared, launch};
use crate::error::{FileContext, Result};
use crate::plan::Plan;
use crate::platform::files;
use crate::registry::{read_json, write_json};

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The [`setup`] of gmcp's last import; `None` if an editor has left faults since.
    pub setup: Option<u64>,
    /// The keys of the faults that Godot has seen and left, so that another try is of no use.
    pub accepted: BTreeSet<u64>,
}

impl Ledger {
    pub fn read(survey: &Survey) -> Result<Self> {
        Ok(read_json(&survey.notes.join("ledger"), 1 << 30)?.unwrap_or_default())
    }

    pub fn write(&self, survey: &Survey) -> Result<()> {
        write_json(&survey.notes.join("ledger"), self)
    }

    /// The faults that are not accepted. While nothing changes, this reads none of the project.
    pub fn new_faults(&self, survey: &Survey) -> Result<Vec<Fault>> {
        let (stamp, dates) = (survey.notes.join("stamp"), digest((survey.dates(), &self.accepted)));
        if read_json(&stamp, 64)? == Some(dates) {
            return Ok(Vec::new());
        }
        let mut faults = audit::faults(survey)?;
        faults.retain(|fault| !self.accepted.contains(&fault.key));
        if faults.is_empty() && survey.is_settled() && !survey.cached.is_empty() {
            // Without the stamp the files are only read again.
            let _ = write_json(&stamp, &dates);
        }
        Ok(faults)
    }

    /// Whether the cache was made by another engine or with other settings, for all gmcp knows.
    pub fn has_other_setup(&self, survey: &Survey, plan: &Plan) -> Result<bool> {
        Ok(!survey.cached.is_empty() && self.setup != Some(setup(survey, plan)?))
    }
}

/// A digest of what an import depends on besides the project's files.
pub fn setup(survey: &Survey, plan: &Plan) -> Result<u64> {
    let program = launch::engine_file(plan);
    let state = program.as_ref().map(|it| if_open(it.metadata(), it)).transpose()?.flatten();
    let has_blend = survey.files.keys().any(|it| has_ending(it, "blend"));
    let blender = if has_blend { blender_settings()? } else { Vec::new() };
    Ok(digest((program, state.map(FileState::from), survey.settings.of_imports(), blender)))
}

/// Where the user has told any version of the editor to find Blender.
fn blender_settings() -> Result<Vec<String>> {
    let Some(folders) = directories::BaseDirs::new() else { return Ok(Vec::new()) };
    let mut lines = BTreeSet::new();
    for folder in ["godot", "Godot"].map(|it| folders.config_dir().join(it)) {
        let is_settings = |path: &&Path| path.extension().is_some_and(|it| it == "tres");
        let paths = files::list(&folder).at("read", &folder)?;
        for path in paths.iter().map(AsRef::as_ref).filter(is_settings) {
            let text = declared::top_text(path)?;
            let named = text.lines().filter(|it| it.contains("/blender_path"));
            lines.extend(named.filter(|it| !it.ends_with("\"\"")).map(String::from));
        }
    }
    Ok(Vec::from_iter(lines))
}

#[cfg(test)]
mod tests {
    use super::super::audit::Lack::{self, *};
    use super::super::cache::imported_as;
    use super::super::sample_project::Project;
    use super::*;

    const RECORD: &str = "uid=\"uid://d\"\ndest_files=[\"res://.godot/imported/coin.ctex\"]\n";

    /// As the editor leaves it.
    fn imported() -> Project {
        let md5 = |text| format!("{:x}", md5::compute(text));
        let noted = format!("source_md5=\"{}\"\ndest_md5=\"{}\"\n", md5("png"), md5("ctex"));
        let scan = format!(
            "::res://::1\ncoin.png::Texture::3::<>{}<>\nitem.tres::Resource/A::2\n",
            md5(RECORD)
        );
        let classes =
            "list=[{\n\"base\": &\"Node\",\n\"class\": &\"A\",\n\"path\": \"res://a.gd\"\n}]";
        let project = Project::with(&[
            ("a.gd", "class_name A\nextends Node\n"),
            ("a.gd.uid", "uid://b\n"),
            ("item.tres", "[gd_resource script_class=\"A\" uid=\"uid://c\"]"),
            ("coin.png", "png"),
            ("coin.png.import", RECORD),
            ("level.ldtk", ""),
            ("notes/.gdignore", ""),
            ("shade.gdshader", ""),
            (".godot/imported/coin.ctex", "ctex"),
            (&format!(".godot/{}.md5", imported_as("coin.png")), &noted),
            (".godot/editor/filesystem_cache10", &scan),
            (".godot/global_script_class_cache.cfg", classes),
        ]);
        let mut uids = 3_u32.to_le_bytes().to_vec();
        for (uid, path) in (1_u64..).zip(["res://a.gd", "res://item.tres", "res://coin.png"]) {
            let size = (path.len() as u32).to_le_bytes();
            uids.extend([&uid.to_le_bytes()[..], &size, path.as_bytes()].concat());
        }
        project.write(".godot/uid_cache.bin", uids);
        assert_eq!(lacks(&project), []);
        project
    }

    fn lacks(project: &Project) -> Vec<Lack> {
        let faults = Ledger::default().new_faults(&project.survey()).unwrap();
        Vec::from_iter(faults.iter().map(|it| it.lack))
    }

    #[test]
    fn only_a_change_to_what_the_cache_holds_is_a_fault() {
        let binary = format!("RSRC{}\x02\0\0\0\x09{}", "\0".repeat(32), "\0".repeat(7));
        let importer = "extends EditorImportPlugin\nfunc _get_recognized_extensions(): [\"ldtk\"]";
        for (path, text, expected) in [
            ("a.gd", "\u{feff}class_name A\r\nextends Node\r\nvar speed := 1", &[][..]),
            ("coin.png", "png", &[]),
            ("main.tscn", "[gd_scene format=3]", &[]),
            ("copy.tres", "[gd_resource uid=\"uid://c\"]", &[]),
            (".venv/logo.png", "", &[]),
            ("notes/sketch.png", "", &[]),
            ("a.gd", "class_name A\nextends Node2D", &[Class]),
            ("a.gd", "extends Node", &[OldClass]),
            ("Item.cs", "[GlobalClass]\npublic partial class Item {}", &[Class]),
            ("a.gd.uid", "uid://z", &[Uid, OldEntry]),
            ("shade.gdshader.uid", "uid://f", &[Uid]),
            ("main.tscn", "[gd_scene format=3 uid=\"uid://f\"]", &[Uid]),
            ("level.scn", &binary, &[Uid]),
            ("item.tres", "[gd_resource script_class=\"B\" uid=\"uid://c\"]", &[OldEntry]),
            ("native.gdextension", "", &[Extension]),
            ("coin.png", "gif", &[Import]),
            ("coin.png.import", &format!("{RECORD}[params]\nmipmaps=true"), &[Import]),
            ("art/new.PNG", "", &[Import]),
            ("importer.gd", importer, &[Import]),
            (".godot/imported/coin.ctex", "", &[Import]),
            (".godot/global_script_class_cache.cfg", "list=[]", &[Class]),
        ] {
            let project = imported();
            project.write(path, text);
            assert_eq!(lacks(&project), expected, "{path}: {text}");
        }
    }

    #[test]
    fn so_is_a_file_or_a_part_of_the_cache_that_has_gone() {
        for (path, expected) in [
            ("a.gd", &[OldClass, OldEntry][..]),
            ("coin.png", &[OldEntry]),
            ("coin.png.import", &[Import]),
            (".godot/imported/coin.ctex", &[Import]),
            (".godot/uid_cache.bin", &[Uid, Uid, Uid]),
            (".godot/global_script_class_cache.cfg", &[Class]),
        ] {
            let project = imported();
            project.remove(path);
            assert_eq!(lacks(&project), expected, "{path}");
        }
    }

    #[test]
    fn another_engine_or_import_setting_is_another_setup() {
        let project = imported();
        let setup = |engine: &str, settings: &str| {
            project.write("project.godot", settings);
            setup(&project.survey(), &Plan { command: vec![engine.into()], ..Plan::default() })
                .unwrap()
        };
        let usual = setup("godot-4.5", "");
        assert_eq!(setup("godot-4.5", "[display]\nwindow/size/mode=2"), usual);
        assert_ne!(setup("godot-4.6", ""), usual);
        assert_ne!(setup("godot-4.5", "[rendering]\ntextures/vram_compression/a=true"), usual);
    }

    #[cfg(unix)]
    #[test]
    fn an_unchanged_project_is_not_read_and_what_cannot_be_read_is_an_error() {
        let project = imported();
        let survey = project.survey();
        project.remove("a.gd");
        std::fs::create_dir(project.path("a.gd")).unwrap();
        assert!(Ledger::default().new_faults(&survey).unwrap().is_empty());
        project.remove(".godot/gmcp/stamp");
        let error = Ledger::default().new_faults(&survey).unwrap_err();
        assert!(error.message.starts_with("cannot read"), "{error}");
    }
}
