//! The shape of `src`, as `docs/architecture.md` describes it.

use std::path::{Path, PathBuf};

/// From the bottom up. A module imports only from the lines above its own.
const LAYERS: [&[&str]; 20] = [
    &["guide", "number", "sync", "text"],
    &["json", "platform"],
    &["error"],
    &["env"],
    &["registry"],
    &["lease", "plan", "wire"],
    &["record"],
    &["verdict"],
    &["engines", "game"],
    &["build", "settings", "sample"],
    &["arbiter"],
    &["client"],
    &["launch"],
    &["protocol", "suite"],
    &["session"],
    &["remote"],
    &["doctor", "init", "loopback", "pipe", "replay"],
    &["harness", "link", "mcp", "show"],
    &["cli"],
    &["lib", "main"],
];

struct Source {
    /// Below `src`, with `/` on every system.
    path: String,
    module: String,
    /// Without its tests.
    text: String,
}

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn sources() -> Vec<Source> {
    let (mut sources, mut paths) = (Vec::new(), vec![src()]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|found| found.unwrap().path()));
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap();
        let path = path.strip_prefix(src()).unwrap().to_str().unwrap().replace('\\', "/");
        let module = path.split(['/', '.']).next().unwrap().to_owned();
        let tests = ["#[cfg(test)]\nmod tests {", "#[cfg(test)]\nproptest"];
        let end = tests.iter().find_map(|start| text.find(start)).unwrap_or(text.len());
        let is_test = path.contains("/simulation/") || path.ends_with("/tests.rs");
        if path.ends_with(".rs") && module != "properties" && !is_test {
            sources.push(Source { path, module, text: text[..end].into() });
        }
    }
    assert!(sources.len() > 100);
    sources
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// The modules that `text` names after `crate::`, also inside braces.
fn imports(text: &str) -> Vec<String> {
    let first_word =
        |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric()).collect();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = code.collect::<Vec<_>>().join("\n");
    let named = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').map(first_word).collect(),
        None => vec![first_word(rest)],
    });
    named.filter(|word: &String| layer(word).is_some()).collect()
}

#[test]
fn imports_point_down_only() {
    assert_eq!(
        imports("use crate::{cli, text::x};\nlet a = crate::wire::b;"),
        ["cli", "text", "wire"]
    );
    for Source { path, module, text } in sources() {
        let own = layer(&module).unwrap_or_else(|| panic!("{module} is in no layer"));
        for other in imports(&text).into_iter().filter(|other| *other != module) {
            assert!(layer(&other) < Some(own), "{path} imports {other}");
        }
    }
}

#[test]
fn only_the_arbiter_calls_the_lease_store() {
    let is_above =
        |source: &Source| layer(&source.module) > layer("lease") && source.module != "arbiter";
    for Source { path, text, .. } in sources().into_iter().filter(is_above) {
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).collect();
        assert!(!words.contains(&"Store") && !words.contains(&"Storage"), "{path}");
    }
}

#[test]
fn only_the_platform_layer_differs_between_systems() {
    for Source { path, text, .. } in sources().into_iter().filter(|it| it.module != "platform") {
        let words = ["(unix", "(windows", "target_os", "unsafe {"];
        assert!(words.iter().all(|word| !text.contains(word)), "{path}");
    }
}

#[test]
fn an_engine_is_named_only_in_its_folder_in_the_table_and_in_help_texts() {
    let folders = src().join("engines").read_dir().unwrap().map(|found| found.unwrap().path());
    let engines = Vec::from_iter(folders.filter(|path| path.is_dir()));
    assert!(engines.len() >= 4);
    for Source { path, module, text } in sources() {
        if path.starts_with("engines/") && path != "engines/engine.rs" {
            continue;
        }
        // Help is a documented option of the command line, or a string with a space in it.
        let lines =
            text.lines().filter(|line| !(module == "cli" && line.trim().starts_with("///")));
        let code = lines.collect::<Vec<_>>().join("\n").replace("'\"'", "").replace("\\\"", "");
        let parts = code.split('"').enumerate().filter(|(at, it)| at % 2 == 0 || !it.contains(' '));
        let code = parts.map(|(_, part)| part).collect::<String>().to_lowercase();
        for engine in engines.iter().map(|path| path.file_name().unwrap().to_str().unwrap()) {
            assert!(!code.contains(engine), "{path} names {engine}");
        }
    }
}
