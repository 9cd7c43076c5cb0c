//! Which files of a project make up the game.
//!
//! Its code does: the settings, scripts, scenes, resources and shaders, and all that is in `addons`.
//! Any other file does if the code names it or a folder that it is in, unless a script writes it.
//! So a level's JSON counts, and a test's screenshot or a save in `res://` does not. All of this
//! follows from the text of the code, and so is the same on every machine.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_64;

use super::PROJECT_FILE;
use crate::engines::{Chosen, Clue, Clues, FindClues, Reach, SourceRule};
use crate::error::Result;

pub const RULE: SourceRule = SourceRule {
    name: "godot",
    marker: Some(PROJECT_FILE),
    clues_in,
    choose,
    habits: super::habits::of,
};

const SCRIPTS: &str = "gd cs";
const RESOURCES: &str = "tscn scn tres res";
const SCENES: &str = "tscn scn";
const OTHER_CODE: &str = "godot gdshader gdshaderinc gdextension csproj props";
/// Data that may name further files.
const LISTS: &str = "json cfg csv gltf mtl fnt tmx tsx ldtk";
/// What the editor or a compiler makes on each machine.
const MADE_HERE: &str = "import so dll dylib translation";
/// Godot reads none of these, wherever they lie. A uid changes nothing unless code does too.
const NEVER: &str = "uid py pyc md log tmp swp bak orig";

/// What a file says of a word, which is the name of a file or a folder, an ending, or a uid.
#[derive(Clone, Copy)]
enum Says {
    Names,
    /// It is part of a scene, or is loaded with a script.
    Needs,
    Writes,
}

fn clue(says: Says, word: &str) -> Clue {
    (xxh3_64(word.to_lowercase().as_bytes()) as Clue).wrapping_add(says as Clue)
}

fn ends_in(path: &str, endings: &str) -> bool {
    let (_, own) = path.rsplit_once('.').unwrap_or_default();
    endings.split(' ').any(|it| own.eq_ignore_ascii_case(it))
}

fn clues_in(path: &str) -> Option<FindClues> {
    match path {
        _ if path.starts_with("addons/") => ends_in(path, SCRIPTS).then_some(of_addons_script),
        _ if ends_in(path, SCRIPTS) => Some(of_script),
        _ if ends_in(path, RESOURCES) || ends_in(path, OTHER_CODE) => {
            Some(|text| unique(words(text).map(|word| clue(Says::Needs, &table_of(word)))))
        }
        _ if ends_in(path, LISTS) => Some(|it| unique(words(it).map(|it| clue(Says::Names, it)))),
        _ if ends_in(path, "import") => Some(of_import_settings),
        _ => None,
    }
}

/// `text.csv` for `text.de.translation`, which is made of that. Any other word stays.
fn table_of(word: &str) -> Cow<'_, str> {
    let stem = word.strip_suffix(".translation").and_then(|it| it.rsplit_once('.'));
    stem.map_or(word.into(), |(stem, _)| format!("{stem}.csv").into())
}

fn unique(clues: impl Iterator<Item = Clue>) -> Vec<Clue> {
    BTreeSet::from_iter(clues).into_iter().collect()
}

/// Whatever stands between quotes and slashes. Of a pattern such as `level_%d.json`, its ending.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_word = |it: &&str| (1..=128).contains(&it.len()) && it.trim().len() == it.len();
    let pieces = text.split(|c: char| matches!(c, '"' | '\'' | '/' | '\\') || c.is_control());
    pieces.filter(is_word).map(|word| match word.rfind('.') {
        Some(dot) if word.contains(['%', '{']) => &word[dot..],
        _ => word,
    })
}

/// The asset's uid, by which a script can load it.
fn of_import_settings(text: &str) -> Vec<Clue> {
    let uid = text.split('"').find_map(|it| it.strip_prefix("uid://"));
    uid.iter().flat_map(|uid| [clue(Says::Names, uid), clue(Says::Needs, uid)]).collect()
}

fn of_script(text: &str) -> Vec<Clue> {
    let mut clues = Vec::new();
    for line in code_lines(text) {
        let says = if line.contains("preload(") { Says::Needs } else { Says::Names };
        clues.extend(strings(line).flat_map(words).map(|word| clue(says, word)));
    }
    let written = written_paths(text).into_iter().flat_map(|parts| targets(&parts));
    clues.extend(written.map(|word| clue(Says::Writes, &word)));
    unique(clues.into_iter())
}

pub fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|it| !it.starts_with(['#', '/']))
}

/// For each line that writes, the strings of which its path may be made.
fn written_paths(text: &str) -> Vec<Vec<&str>> {
    // What a tool writes in the editor is a source like any other.
    let is_tool = code_lines(text).any(|it| it.starts_with("@tool") || it == "[Tool]");
    if is_tool || !text.contains("res://") {
        return Vec::new();
    }
    let is_member = |line: &&str| !line.starts_with([' ', '\t']) || line.contains("const ");
    let members = HashMap::from_iter(text.lines().filter(is_member).filter_map(assignment));
    let (mut locals, mut written) = (HashMap::new(), Vec::new());
    for line in code_lines(text) {
        if line.starts_with("func ") || line.starts_with("static func ") {
            locals.clear();
        }
        written.extend(writes(line).then(|| paths_in(line, [&locals, &members])));
        locals.extend(assignment(line));
    }
    written
}

/// Whether a script seems to keep saves in the project's own folder.
pub fn writes_in_project(text: &str) -> bool {
    let has = |parts: &[&str], start: &str| parts.iter().any(|part| part.starts_with(start));
    // Such a script puts its paths together, in ways that are not followed here.
    let has_prefix = text.contains("= \"res://\"") && !text.contains("user://");
    written_paths(text).iter().any(|it| has_prefix || (has(it, "res://") && !has(it, "user://")))
}

/// Only whole files: the folders that a plugin names are mostly those of its reports and tests.
fn of_addons_script(text: &str) -> Vec<Clue> {
    let paths = text.lines().flat_map(strings).filter(|it| it.starts_with("res://"));
    let files = paths.filter_map(|path| path.rsplit('/').next().filter(|it| it.contains('.')));
    unique(files.map(|file| clue(Says::Names, file)))
}

fn strings(line: &str) -> impl Iterator<Item = &str> {
    let quote = line.chars().find(|c| matches!(c, '"' | '\'')).unwrap_or('"');
    line.split(quote).skip(1).step_by(2)
}

fn identifiers(code: &str) -> impl DoubleEndedIterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty())
}

/// The name and the value in `const PATH: String = …`, or in C#'s `const string Path = …`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (target, value) = line.split_once('=').filter(|it| !it.0.contains(['"', '(']))?;
    // What any other function makes of a path is that file's contents.
    let keeps_path = |it: &str| ["path", "str", "format"].iter().any(|own| it.starts_with(own));
    let is_path = called(&code_of(value)).all(|it| keeps_path(it) || it.ends_with("path"));
    Some((identifiers(target.split(':').next()?).next_back()?, if is_path { value } else { "" }))
}

/// Without its strings, in lower case.
fn code_of(line: &str) -> String {
    Vec::from_iter(line.split('"').step_by(2)).concat().to_lowercase()
}

fn called(code: &str) -> impl Iterator<Item = &str> {
    code.rsplit('(').skip(1).filter_map(|it| identifiers(it).next_back())
}

/// Whether it opens a file to write, or calls something like `save_json`.
fn writes(line: &str) -> bool {
    let code = code_of(line);
    identifiers(&code).any(|it| ["write", "read_write", "write_read"].contains(&it))
        || called(&code)
            .any(|it| ["save", "write"].iter().any(|verb| it.trim_matches('_').starts_with(verb)))
}

/// The strings in a line, and in the values of the names that it uses.
fn paths_in<'a>(line: &'a str, scopes: [&HashMap<&str, &'a str>; 2]) -> Vec<&'a str> {
    /// Each line costs no more than so many.
    const MOST_VALUES: usize = 16;
    let (mut code, mut done) = (vec![line], 0);
    while let Some(next) = code.get(done).filter(|_| done < MOST_VALUES).copied() {
        let names = next.split('"').step_by(2).flat_map(identifiers);
        code.extend(
            names.filter_map(|name| scopes.iter().find_map(|it| it.get(name))).take(MOST_VALUES),
        );
        done += 1;
    }
    code.into_iter().flat_map(strings).collect()
}

/// What is written under a path that is made of `parts`: a file, or the files whose names start
/// alike, as `save_%`; or, if nothing is known of the name, whatever is in a folder.
fn targets(parts: &[&str]) -> Vec<String> {
    let is_plain = |it: &&str| !it.is_empty() && !it.starts_with('.') && !it.contains(['%', '{']);
    let name = |part: &&str| {
        let last = part.rsplit('/').next()?;
        let start = last.split(['%', '{']).next().filter(is_plain)?;
        match start.contains('.') {
            true => Some(start.into()),
            false => (start != last || last == *part).then(|| format!("{start}%")),
        }
    };
    let folder = |part: &&str| {
        part.strip_prefix("res://").unwrap_or(part).rsplit('/').find(is_plain).map(String::from)
    };
    match Vec::from_iter(parts.iter().filter_map(name)) {
        _ if parts.iter().any(|part| part.contains("user://")) => Vec::new(),
        names if names.is_empty() => parts.iter().filter_map(folder).collect(),
        names => names,
    }
}

fn choose(paths: &BTreeSet<String>, clues_of: Clues<'_>) -> Result<Chosen> {
    let ignored = paths.iter().filter_map(|path| path.strip_suffix(".gdignore"));
    let ignored = Vec::from_iter(ignored.filter(|folder| !folder.is_empty()));
    let is_seen = |path: &str| !ignored.iter().any(|folder| path.starts_with(folder));
    let is_code = |path: &str| {
        let is_of_a_kind = [SCRIPTS, RESOURCES, OTHER_CODE].iter().any(|it| ends_in(path, it));
        (is_of_a_kind || path.starts_with("addons/") || path == "override.cfg") && is_seen(path)
    };
    let is_candidate = |path: &&str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        !ends_in(path, NEVER) && !ends_in(path, "import") && !name.starts_with('.')
    };
    let candidates = paths.iter().map(String::as_str).filter(is_candidate);
    // First the scripts, which say whether a resource is a save.
    let (mut next, mut rest): (Vec<_>, Vec<_>) = candidates
        .partition(|it| is_code(it) && (!ends_in(it, RESOURCES) || it.starts_with("addons/")));
    let (mut said, mut chosen) = (Said::default(), Vec::new());
    while !next.is_empty() {
        for path in next.iter().filter(|path| clues_in(path).is_some()) {
            said.0.extend(clues_of(path)?.unwrap_or_default());
        }
        chosen.append(&mut next);
        let counts = |it: &mut &str| (is_code(it) || said.names(it)) && !said.is_save(it);
        next.extend(rest.extract_if(.., counts));
    }
    for path in rest {
        let settings = format!("{path}.import");
        let uid = if paths.contains(&settings) { clues_of(&settings)? } else { None };
        chosen.extend(uid.iter().flatten().any(|it| said.0.contains(it)).then_some(path));
    }
    let settings = chosen.iter().map(|path| format!("{path}.import"));
    let all = settings.filter(|it| paths.contains(it)).chain(chosen.iter().map(|&it| it.into()));
    let reach = |path: &str| if ends_in(path, MADE_HERE) { Reach::Local } else { Reach::Shared };
    Ok(all.map(|path| (path.clone(), reach(&path))).collect())
}

#[derive(Default)]
struct Said(HashSet<Clue>);

impl Said {
    fn has(&self, says: Says, word: &str) -> bool {
        self.0.contains(&clue(says, word))
    }

    fn mentions(&self, word: &str) -> bool {
        self.has(Says::Names, word) || self.has(Says::Needs, word)
    }

    fn names(&self, path: &str) -> bool {
        // No folder names the files at the top, so there a pattern's ending does.
        let ending = path.rfind('.').filter(|_| !path.contains('/')).map(|dot| &path[dot..]);
        path.split('/').chain(ending).any(|word| self.mentions(word))
    }

    fn is_save(&self, path: &str) -> bool {
        let (folders, file) = path.rsplit_once('/').unwrap_or(("", path));
        let is_among_saves = || folders.split('/').any(|it| self.has(Says::Writes, it));
        let starts = || file.char_indices().skip(1).take(64).map(|(at, _)| &file[..at]);
        let fits_a_save = || starts().any(|it| self.has(Says::Writes, &format!("{it}%")));
        let is_written = || (is_among_saves() || fits_a_save()) && !self.mentions(file);
        !ends_in(file, SCENES)
            && !self.has(Says::Needs, file)
            && (self.has(Says::Writes, file) || is_written())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `path` counts in a project with this script, and a scene that has `art/hero.png`.
    fn reach(script: &str, path: &str) -> Option<Reach> {
        let files = HashMap::from([
            ("project.godot", "run/main_scene=\"res://main.tscn\""),
            ("main.tscn", "[ext_resource path=\"res://art/hero.png\"]"),
            ("words.tres", "\"res://text.de.translation\""),
            ("main.gd", script),
            ("cards.json", "{\"picture\": \"portraits/ada.webp\"}"),
            ("far/away.ogg.import", "uid=\"uid://b1c2\""),
            ("art/hero.png", ""),
            ("raw/.gdignore", ""),
            ("addons/gut/gut.gd", "var folder := \"res://tests/\"\nread(\"res://tales/a.txt\")"),
        ]);
        let paths = files.keys().chain([&path]).map(|&it| it.into()).collect();
        let clues = &mut |it: &str| Ok(clues_in(it).zip(files.get(it)).map(|(find, it)| find(it)));
        choose(&paths, clues).unwrap().into_iter().find(|it| it.0 == path).map(|it| it.1)
    }

    #[test]
    fn code_counts_and_so_does_what_it_names() {
        for (script, path) in [
            ("", "enemies/Boss.GD"),
            ("", "loot.tres"),
            ("", "text.csv"),
            ("", "tales/a.txt"),
            ("", "override.cfg"),
            ("", "addons/gut/icon.png"),
            ("", "art/hero.png"),
            ("", "art/villain.png"),
            ("FileAccess.open('res://My Level.json', FileAccess.READ)", "My Level.json"),
            ("load(\"res://levels/%d.dat\" % number)", "levels/forest/7.dat"),
            ("var path := \"res://\".path_join(\"levels\")", "levels/7.dat"),
            ("read(\"res://level_%d.txt\" % number)", "level_7.txt"),
            ("read(\"res://\" + name + \".txt\")", "intro.txt"),
            ("const MUSIC = preload(\"uid://b1c2\")", "far/away.ogg"),
            ("read(\"res://cards.json\")", "portraits/ada.webp"),
            ("read(\"raw/mods/\")", "raw/mods/hard.json"),
        ] {
            assert_eq!(reach(script, path), Some(Reach::Shared), "{path}");
        }
        for made_here in ["art/hero.png.import", "addons/steam/libsteam.so"] {
            assert_eq!(reach("", made_here), Some(Reach::Local), "{made_here}");
        }
    }

    #[test]
    fn what_tests_and_other_tools_leave_does_not() {
        let others = "shot.png tests/shot.png junit.xml README.md art/make.py test_it.py \
                      main.gd.uid far/away.ogg portraits/ada.webp raw/old.gd export_presets.cfg";
        for path in others.split_whitespace() {
            assert_eq!(reach("# see \"shot.png\"", path), None, "{path}");
        }
    }

    #[test]
    fn a_save_does_not_though_the_data_beside_it_does() {
        for (script, save) in [
            ("FileAccess.open(\"res://best.txt\", FileAccess.WRITE)", "best.txt"),
            (
                "const P := \"res://best.txt\"\nFileAccess.open(P, FileAccess.READ_WRITE)",
                "best.txt",
            ),
            (
                "const D = \"res://slots/\"\nvar p = D + str(n)\nResourceSaver.save(it, p)",
                "slots/1.tres",
            ),
            ("func _ready(): config.save(\"res://data/keys.cfg\")", "data/keys.cfg"),
            ("image.save_png(\"res://shots/%d.png\" % n)", "shots/1.png"),
            (
                "var top = \"res://\"\nconst F: String = \"me.json\"\nsave_json(\"raw/\", F)",
                "raw/me.json",
            ),
            (
                "const string P = \"res://best.txt\";\nFileAccess.Open(P, ModeFlags.Write);",
                "best.txt",
            ),
        ] {
            let script = format!("{script}\nread(\"res://data/items.json\")");
            assert_eq!(reach(&script, save), None, "{script}");
            assert_eq!(reach(&script, "data/items.json"), Some(Reach::Shared), "{script}");
        }
    }

    #[test]
    fn a_source_is_not_taken_for_a_save() {
        for script in [
            "read(\"res://a.tres\")\nResourceSaver.save(it, \"user://a.tres\")",
            "const D = \"user://\"\nread(\"res://a.tres\")\nsave(D + \"a.tres\")",
            "@tool\nResourceSaver.save(it, \"res://a.tres\")",
            "const A = preload(\"res://a.tres\")\nResourceSaver.save(A, \"res://a.tres\")",
            "button(\"save(\", \"res://a.tres\")",
            "func a():\n\tvar p = \"user://b\"\n\tsave(p)\nfunc b():\n\tvar p = \"res://a.tres\"",
            "func a():\n\tvar p = \"res://a.tres\"\nfunc b(p):\n\tsave(p)",
            "var usual := get_file_as_string(\"res://a.tres\")\nsave_settings(usual)",
        ] {
            assert_eq!(reach(script, "a.tres"), Some(Reach::Shared), "{script}");
        }
        assert_eq!(reach("save_progress(\"res://two.tscn\")", "two.tscn"), Some(Reach::Shared));
        for name in ["\"save_%d.json\" % n", "\"save_\" + str(n) + \".json\"", "\"save_1.json\""] {
            let script = format!("const D = \"res://data/\"\nwrite(D + {name})");
            assert_eq!(reach(&script, "data/save_1.json"), None, "{script}");
            assert_eq!(reach(&script, "data/level_1.json"), Some(Reach::Shared), "{script}");
        }
    }
}
