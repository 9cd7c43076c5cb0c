//! A project's global names, which Godot prefers to a script's own wherever a type is expected.

use std::collections::BTreeSet;

use super::*;

/// The names of preloaded scripts, inner classes and enums under `folder`, without our prefix.
fn type_names(folder: &Path) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for path in std::fs::read_dir(folder).unwrap().map(|item| item.unwrap().path()) {
        if path.is_dir() {
            names.extend(type_names(&path));
            continue;
        }
        for line in std::fs::read_to_string(path).unwrap().lines() {
            let words: Vec<_> = line.split([' ', ':', '(']).filter(|it| !it.is_empty()).collect();
            if let ["class" | "enum", name, ..] | ["const", name, "=", "preload", ..] = words[..] {
                names.insert(name.trim_start_matches("Gmcp").into());
            }
        }
    }
    names
}

#[test]
#[ignore = "needs Godot"]
fn autoloads_and_classes_may_have_the_names_of_the_addons_scripts() {
    let sandbox = sandbox_of(PROBE);
    sandbox.add_project(PROBE, "game");
    let names = type_names(&sandbox.path("work/addons/gmcp"));
    assert!(["Call", "GameState", "Schema"].iter().all(|it| names.contains(*it)), "{names:?}");
    let mut settings = sandbox.read("game/project.godot") + "[autoload]\n";
    sandbox.write("game/global.gd", "extends Node\n");
    for name in names {
        settings += &format!("{name}=\"*res://global.gd\"\n");
        sandbox.write(&format!("work/{name}.gd"), format!("class_name {name}\nextends Node\n"));
    }
    sandbox.write("game/project.godot", settings);
    for arguments in ["--path ../game", "--editor --path ."] {
        let row = Finished::of(&mut sandbox.launcher("", arguments)).json()[0].take();
        assert_eq!(sandbox.dial(&row).data("gmcp.status")["busy"], false);
        let log = sandbox.gmcp(&format!("logs -i {}", id_of(&row)));
        assert!(!log.ok().contains("SCRIPT ERROR"), "{}", log.ok());
    }
}
