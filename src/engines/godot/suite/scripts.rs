//! Finding a project's test scripts, and telling them from their helpers.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::engines::godot::cache::{Cache, local};
use crate::engines::godot::output::pattern;
use crate::engines::godot::survey::{Survey, is_hidden, walk};
use crate::engines::godot::{ProjectSettings, declared};
use crate::error::{Code, FileContext, Result};
use crate::platform::files;
use crate::registry::canonical;
use crate::text;

/// Scripts may extend each other in a circle.
const MOST_BASES: usize = 32;
/// The class that the tests of each framework extend, and its script.
const ROOTS: [(Family, &str, &str); 2] = [
    (Family::Gut, "GutTest", "addons/gut/test.gd"),
    (Family::GdUnit, "GdUnitTestSuite", "addons/gdUnit4/src/GdUnitTestSuite.gd"),
];

static EXTENDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?m)^(?:@.*? +)?(?:class_name +\w+ +)?extends\s*(?:["'](.+?)["']|\s(\w+))"#)
});
static TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\s*(?:@.*? +)?func +test_"));

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Gut,
    GdUnit,
}

/// A script, as far as its text and that of its bases tell.
pub struct Source {
    pub path: String,
    pub bytes: u64,
    pub family: Option<Family>,
    pub has_tests: bool,
    /// It has a class name, or another of those that were read extends it.
    pub may_be_base: bool,
}

/// The files that were asked for, by their paths from the project's folder.
#[derive(Default)]
pub struct Asked {
    pub by_name: BTreeSet<String>,
    pub in_folders: BTreeSet<String>,
}

impl Asked {
    pub fn of(root: &Path, paths: &[PathBuf]) -> Result<Self> {
        let mut asked = Self::default();
        for path in paths {
            match inside(root, path)? {
                folder if root.join(&folder).is_dir() => asked.add_folder(root, &folder, true)?,
                file => _ = asked.by_name.insert(file),
            }
        }
        Ok(asked)
    }

    /// Adds the files that Godot sees, but for those of addons, which bring tests of their own.
    pub fn add_project(&mut self, root: &Path) -> Result<()> {
        let files = Survey::of(root)?.files.into_keys();
        self.in_folders.extend(files.filter(|it| !it.starts_with("addons/")));
        Ok(())
    }

    /// Neither framework heeds a `.gdignore` in a folder of tests.
    pub fn add_folder(&mut self, root: &Path, folder: &str, is_deep: bool) -> Result<()> {
        let found = walk(root, &root.join(folder), |it| {
            !is_hidden(it) && (is_deep || !it.file_type().is_dir())
        });
        self.in_folders.extend(found?.into_keys());
        Ok(())
    }

    pub fn read(&self, root: &Path) -> Result<Vec<Source>> {
        let cache = Cache::read(&root.join(ProjectSettings::read(root)?.cache_folder()), None)?;
        let (mut sources, mut bases) = (Vec::new(), BTreeSet::new());
        for path in self.by_name.union(&self.in_folders).filter(|it| it.ends_with(".gd")) {
            let (mut at, mut code) = (path.clone(), text_of(root, path)?);
            let (bytes, mut family, mut has_tests) = (code.len() as u64, None, false);
            for _ in 0..MOST_BASES {
                has_tests |= TEST.is_match(&code);
                let Some(base) = base_of(&at, &code, &cache) else { break };
                if let Some(found) = ROOTS.iter().find(|it| it.2 == base) {
                    family = Some(found.0);
                    break;
                }
                bases.insert(base.clone());
                (code, at) = (text_of(root, &base)?, base);
            }
            let may_be_base = cache.classes.contains_key(path);
            sources.push(Source { path: path.clone(), bytes, family, has_tests, may_be_base });
        }
        sources.iter_mut().for_each(|it| it.may_be_base |= bases.contains(&it.path));
        Ok(sources)
    }
}

/// Empty if the file is missing, which the framework will report.
pub fn text_of(root: &Path, script: &str) -> Result<String> {
    let path = root.join(script);
    Ok(text::lossy(&files::read(&path, 64 << 20).at("read", &path)?.unwrap_or_default()).into())
}

/// The line on which a test is declared, for a failure that has no line of its own.
pub fn line_of(code: &str, test: &str) -> Option<u32> {
    let (class, test) = test.split_once('.').map_or((None, test), |it| (Some(it.0), it.1));
    let declares = |line: &str, keyword, name| {
        let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.find(|it| !it.is_empty()) == Some(keyword) && words.next() == Some(name)
    };
    let is_before = |line| class.is_some_and(|class| !declares(line, "class", class));
    let mut lines = code.lines().zip(1..).skip_while(|it| is_before(it.0));
    lines.find(|it| declares(it.0, "func", test)).map(|it| it.1)
}

/// The script that `script` extends, unless that is a class of the engine.
fn base_of(script: &str, code: &str, cache: &Cache) -> Option<String> {
    let found = EXTENDS.captures(code)?;
    let Some(path) = found.get(1).map(|it| it.as_str()) else {
        let of_framework = ROOTS.iter().find(|it| *it.1 == found[2]).map(|it| it.2.into());
        let of_project = || cache.classes.iter().find(|it| it.1.name == found[2]);
        return of_framework.or_else(|| Some(of_project()?.0.clone()));
    };
    match declared::uid(path) {
        Some(uid) => cache.uids.get(&uid).cloned(),
        None if path.starts_with("res://") => Some(simple(path)),
        None => Some(simple(&format!("{script}/../{path}"))),
    }
}

/// A path of Godot's without its `res://`, `.` and `..`.
pub fn simple(path: &str) -> String {
    let (path, mut parts) = (local(path), Vec::new());
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            part => parts.push(part),
        }
    }
    parts.join("/")
}

/// A path that the user has typed: from the working directory, from the project, or a `res://`.
fn inside(root: &Path, given: &Path) -> Result<String> {
    let refuse = |fault: &str| {
        let error = Code::InvalidParams.error(format!("{} {fault}", given.display()));
        error.hint(format!("name test scripts, or folders of them, in {}", root.display()))
    };
    let in_project = root.join(local(given.to_str().ok_or_else(|| refuse("is not UTF-8"))?));
    let here = std::path::absolute(given).at("find", given)?;
    let path = [here, in_project].into_iter().find(|it| it.exists());
    let path = path.ok_or_else(|| refuse("does not exist"))?;
    // As it is written first, since a folder of the project may be a link.
    let below = |path: &Path| {
        let parts = path.strip_prefix(root).ok()?.components().map(|part| match part {
            Component::Normal(name) => name.to_str(),
            _ => None,
        });
        Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
    };
    let found = below(&path).or_else(|| below(&canonical(&path)));
    let found = found.ok_or_else(|| refuse("is outside the project"))?;
    let is_fit = path.is_dir() || found.ends_with(".gd") || found.ends_with(".cs");
    is_fit.then_some(found).ok_or_else(|| refuse("is not a script"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_family_is_found_through_its_bases() {
        let project = tempfile::tempdir().unwrap();
        let root = canonical(project.path());
        std::fs::create_dir_all(root.join("t/deep")).unwrap();
        for (path, code) in [
            ("t/base.gd", "# extends Node\n@tool extends GutTest\nfunc test_a(): pass"),
            ("t/circle.gd", "extends 'circle.gd'"),
            ("t/deep/child.gd", "extends \"../base.gd\"\r\n"),
            ("t/helper.gd", "extends Node\nclass Inner:\n\textends GutTest"),
            ("t/unit.gd", "\u{feff}class_name Unit extends GdUnitTestSuite"),
        ] {
            std::fs::write(root.join(path), code).unwrap();
        }
        let sources = Asked::of(&root, &["res://t".into()]).unwrap().read(&root).unwrap();
        let found = Vec::from_iter(sources.iter().map(|it| (it.family, it.has_tests)));
        let (gut, neither) = ((Some(Family::Gut), true), (None, false));
        assert!(found == [gut, neither, gut, neither, (Some(Family::GdUnit), false)]);
        assert!(sources[0].may_be_base && !sources[2].may_be_base);
    }

    #[test]
    fn a_test_is_found_in_its_own_class() {
        let code = "func test_ab():\nfunc test_a():\nclass TestIn:\n\tfunc test_a():";
        let lines = ["test_a", "TestIn.test_a", "test_b"].map(|test| line_of(code, test));
        assert_eq!(lines, [Some(2), Some(4), None]);
    }
}
