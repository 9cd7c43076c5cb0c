//! `gmcp init godot`.

use super::*;

const AUTOLOAD: &str = "Gmcp=\"*res://addons/gmcp/runtime.gd\"";
const PLUGIN: &str = "\"res://addons/gmcp/plugin.cfg\"";

/// `project.godot` after `gmcp init godot`, which a second run must leave alone.
#[track_caller]
fn initialised(before: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("work/project.godot", before);
    sandbox.gmcp("init godot").ok();
    let again = sandbox.json("init godot");
    assert_eq!(
        (&again["files_changed"], &again["project_file_changed"]),
        (&json!(0), &json!(false))
    );
    sandbox.read("work/project.godot")
}

#[test]
fn missing_sections_are_appended_in_the_files_own_line_ends() {
    let before = "\u{feff}; comment\nconfig_version=5\n\n[application]\n\nconfig/name=\"é\"\n";
    let added = format!(
        "\n[autoload]\n\n{AUTOLOAD}\n\n[editor_plugins]\n\nenabled=PackedStringArray({PLUGIN})\n"
    );
    let after = format!("{before}{added}");
    assert_eq!(initialised(before), after);
    assert_eq!(initialised(before.trim_end()), after);
    assert_eq!(initialised(&before.replace('\n', "\r\n")), after.replace('\n', "\r\n"));
}

#[test]
fn existing_sections_gain_only_our_entries() {
    let file = |autoload: &str, plugin: &str| {
        format!(
            "[application]\nconfig/description=\"say \\\"hi\n[autoload]\nGmcp=1\"\n\
             [input]\njump={{\n\"events\": [\n]\n}}\n\
             [autoload] ; mine\n\n{autoload}Save=\"*res://save.gd\"\n\
             [editor_plugins]\n\
             enabled = PackedStringArray({plugin}\"res://a/plugin.cfg\") ; {PLUGIN}\n"
        )
    };
    assert_eq!(initialised(&file("", "")), file(&format!("{AUTOLOAD}\n"), &format!("{PLUGIN}, ")));
    assert_eq!(
        initialised("[editor_plugins]\nenabled=PackedStringArray()\n[autoload]"),
        format!("[editor_plugins]\nenabled=PackedStringArray({PLUGIN})\n[autoload]\n{AUTOLOAD}")
    );
    for (open, close) in [("Array[String]([", "])"), ("Array[String]( [", "] )"), ("[", "]")] {
        let file = |items: &str| {
            format!("[autoload]\n{AUTOLOAD}\n[editor_plugins]\nenabled={open}{items}{close}\n")
        };
        assert_eq!(initialised(&file("")), file(PLUGIN));
        assert_eq!(initialised(&file("\"a\"")), file(&format!("{PLUGIN}, \"a\"")));
    }
}

#[test]
fn a_project_that_cannot_take_the_addon_is_left_as_it_was() {
    let cases = [
        ("config_version=4\n", "Godot 3"),
        ("[autoload]\nGmcp=\"*res://mine.gd\"\n", "another autoload"),
        ("a=1\nb=\"open\n", "line 2"),
        ("a=1\n\n<<<<<<< HEAD\n", "line 3"),
        ("a\0=\0b\0", "not UTF-8"),
        ("a=1\r[autoload]\r", "CR alone"),
        ("[editor_plugins]\nenabled=Array[int]([1])\n", "not a list of strings"),
        ("\u{feff}[autoload]\n", "byte order mark"),
        ("\u{feff}; comment\n[autoload]\n", "byte order mark"),
    ];
    for (text, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("work/project.godot", text);
        sandbox.gmcp("init godot").fails(2, &["project.godot", cause]);
        assert_eq!(sandbox.read("work/project.godot"), text);
        assert!(!sandbox.path("work/addons").exists());
    }
    Sandbox::new().gmcp("init godot").fails(2, &["Godot project", "--project"]);
    sandbox_of(PROBE).gmcp("init godot --project typo").fails(2, &["typo"]);
}

#[test]
fn an_editor_without_the_addon_is_not_waited_for() {
    let sandbox = Sandbox::new();
    sandbox.write("work/project.godot", "config_version=5\n");
    for arguments in ["--editor", "-e --path ../work", "project.godot"] {
        sandbox.gmcp(&format!("run -- absent/godot {arguments}")).fails(2, &["gmcp init godot"]);
    }
    sandbox.gmcp("run --protocol ndjson -- absent/godot --editor").fails(1, &["absent/godot"]);
}

#[test]
fn an_upgrade_replaces_our_files_and_keeps_the_users() {
    let sandbox = sandbox_of(PROBE);
    let path = |name: &str| format!("work/addons/gmcp/{name}");
    sandbox.write(&path("host.gd"), "older");
    sandbox.write(&path(".installed"), "host.gd\ndropped.gd\n../../probe.gd\n");
    for name in ["dropped.gd", "dropped.gd.uid", "host.gd.uid", "notes.txt"] {
        sandbox.write(&path(name), "x");
    }
    assert_eq!(sandbox.json("init godot")["files_changed"], 2);
    assert_eq!(sandbox.read(&path("host.gd")), include_str!("../../../addons/gmcp/host.gd"));
    let names = ["dropped.gd", "dropped.gd.uid", "host.gd.uid", "notes.txt", "../../probe.gd"];
    let kept = names.map(|name| sandbox.path(&path(name)).exists());
    assert_eq!(kept, [false, false, true, true, true]);
}

#[test]
fn an_autoload_that_the_editor_wrote_as_a_uid_is_kept_while_that_uid_exists() {
    let file = |autoload: &str| {
        format!("[autoload]\n{autoload}\n[editor_plugins]\nenabled=PackedStringArray({PLUGIN})\n")
    };
    let by_uid = file("Gmcp=\"*uid://abc\"");
    assert_eq!(initialised(&by_uid), file(AUTOLOAD));
    let sandbox = Sandbox::new();
    sandbox.write("work/project.godot", &by_uid);
    sandbox.write("work/addons/gmcp/runtime.gd.uid", "uid://abc\n");
    assert_eq!(sandbox.json("init godot")["project_file_changed"], false);
}

#[test]
fn the_addon_has_the_crates_version() {
    let sandbox = sandbox_of(COIN_RUN);
    for file in ["plugin.cfg", "core/publisher.gd"] {
        let text = sandbox.read(&format!("work/addons/gmcp/{file}"));
        assert!(text.contains(&format!("\"{}\"", env!("CARGO_PKG_VERSION"))), "{file}");
    }
}
