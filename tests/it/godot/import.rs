//! A fresh clone: importing it, the built-in profile, and errors from its start.

use super::*;

/// The probe project, whose main script now needs the cache that only an import writes.
fn fresh_clone() -> Sandbox {
    let sandbox = sandbox_of(PROBE);
    sandbox.write("work/stats.gd", "class_name Stats\nextends RefCounted\nvar lives := 3\n");
    sandbox.write("work/probe.gd", "extends Node2D\nvar lives := Stats.new().lives\n");
    sandbox
}

fn run(sandbox: &Sandbox, options: &str) -> Background {
    let mut run = sandbox.command(&format!("--json run --detach --timeout 5m {options}"));
    Background::of(run.env("GODOT_PATH", godot()))
}

fn imports(runs: impl IntoIterator<Item = Background>) -> usize {
    let ended = runs.into_iter().map(Background::wait).inspect(|run| _ = run.ok());
    ended.map(|run| run.stderr.matches("gmcp: importing /").count()).sum()
}

#[test]
#[ignore = "needs Godot"]
fn a_fresh_clone_is_imported_once_however_many_start_and_again_only_when_that_matters() {
    let sandbox = fresh_clone();
    assert!(sandbox.gmcp("doctor").ok().contains("has not been imported"));
    assert_eq!(imports([run(&sandbox, "-n 2"), run(&sandbox, "--name other")]), 1);
    assert_eq!(sandbox.names(), ["default-1", "default-2", "other"]);
    let lives = json!({"path": ".", "property": "lives"});
    assert_eq!(sandbox.call("-i other node_get", lives.clone())["value"], 3);
    assert!(!sandbox.gmcp("doctor").ok().contains("import"));
    // The editor that imported it was never on offer.
    assert!(!sandbox.gmcp("--json events").ok().contains("editor"));
    sandbox.gmcp("stop --all").ok();

    sandbox.write("work/stats.gd", "class_name Stats\nextends RefCounted\nvar lives := 40\n");
    assert_eq!(imports([run(&sandbox, "")]), 0);
    sandbox.write("work/stats.gd", "class_name Renamed\nextends RefCounted\nvar lives := 5\n");
    sandbox.write("work/probe.gd", "extends Node2D\nvar lives := Renamed.new().lives\n");
    // The built-in profile relaunches after each holder, and that start imports.
    sandbox.hold("").0.finish().ok();
    let (_holder, grant) = sandbox.hold("");
    assert_eq!(sandbox.call(&format!("--lease {} node_get", grant["lease"]), lives)["value"], 5);
    assert_eq!(grant["instances"][0]["errors"], "fail");
}

const ICON: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>"#;

#[test]
#[ignore = "needs Godot"]
fn an_import_leaves_the_sources_alone_and_gets_past_a_blend_file() {
    let sandbox = fresh_clone();
    let settings = sandbox.read("work/project.godot").replace(
        "enabled=PackedStringArray(",
        "enabled=PackedStringArray(\"res://addons/meddler/plugin.cfg\", ",
    );
    sandbox.write("work/project.godot", &settings);
    let about = "name=\"\"\ndescription=\"\"\nauthor=\"\"\nversion=\"\"\nscript=\"plugin.gd\"";
    sandbox.write("work/addons/meddler/plugin.cfg", format!("[plugin]\n{about}\n"));
    let plugin = "@tool\nextends EditorPlugin\nfunc _enter_tree():\n\
        \tProjectSettings.save()\n\tDirAccess.remove_absolute('res://b.tscn')\n\
        \tResourceSaver.save(Resource.new(), 'res://made.tres')\n";
    sandbox.write("work/addons/meddler/plugin.gd", plugin);
    sandbox.write("work/art/source.blend", "BLENDER-v404");
    sandbox.write("work/icon.svg", ICON);
    sandbox.write("work/text.csv", "keys,en\nHELLO,Hello\n");
    let script = "extends Node2D\nconst ICON = preload('icon.svg')\n\
        const TEXT = preload('text.en.translation')\nvar lives := Stats.new().lives\n";
    sandbox.write("work/probe.gd", script);

    run(&sandbox, "").wait().fails(0, &["source.blend", "a plugin changed b.tscn and 2 more"]);
    assert!(sandbox.ls()[0]["start_errors"].is_null());
    assert_eq!(sandbox.read("work/project.godot"), settings);
    assert!(sandbox.path("work/b.tscn").exists() && !sandbox.path("work/made.tres").exists());
    assert_eq!(imports([run(&sandbox, "--name again")]), 0);
}

#[test]
#[ignore = "needs Godot"]
fn an_open_editor_is_asked_to_scan_whoever_holds_it_and_keeps_its_unsaved_edits() {
    let sandbox = fresh_clone();
    let (_editor, _) = sandbox.listed(sandbox.by_hand().arg("--editor"));
    let (_holder, grant) = sandbox.hold("--kind editor");
    let editor = format!("--lease {}", grant["lease"]);
    sandbox.call(&format!("{editor} scene_open"), json!({"file_path": "res://a.tscn"}));
    let edit = json!({"path": ".", "property": "visible", "value": false});
    sandbox.call(&format!("{editor} node_set"), edit);
    let scene = sandbox.read("work/a.tscn");

    std::fs::remove_file(sandbox.path("work/stats.gd")).unwrap();
    sandbox.write("work/new/enemy.gd", "class_name Enemy\nconst ICON = preload('icon.svg')\n");
    sandbox.write("work/new/icon.svg", ICON);
    sandbox.write("work/probe.gd", "extends Node2D\nvar enemy := Enemy.new()\n");
    let started = run(&sandbox, "").wait();
    started.fails(0, &["waiting for the open editor"]);
    assert!(!started.stderr.contains("importing") && !started.stderr.contains("warning"));
    assert!(!sandbox.read("work/.godot/global_script_class_cache.cfg").contains("Stats"));
    let visible = json!({"path": ".", "property": "visible"});
    assert_eq!(sandbox.call(&format!("{editor} node_get"), visible)["value"], false);
    assert_eq!(sandbox.read("work/a.tscn"), scene);
}

#[cfg(target_os = "linux")]
mod long {
    use super::*;

    #[test]
    #[ignore = "needs Godot, and waits for an editor's silence"]
    fn an_editor_without_the_addon_is_waited_for_and_then_named() {
        let sandbox = fresh_clone();
        let settings = sandbox.read("work/project.godot");
        sandbox
            .write("work/project.godot", settings.replace("\"res://addons/gmcp/plugin.cfg\"", ""));
        let _editor = Background::of(sandbox.by_hand().arg("--editor"));
        wait_until("the editor to start", || sandbox.path("work/.godot").exists());
        assert_eq!(imports([run(&sandbox, "")]), 0);
        assert!(sandbox.ls()[0]["start_errors"].is_null());
        wait_until("its scan", || sandbox.path("work/.godot/uid_cache.bin").exists());
        sandbox.write("work/enemy.gd", "class_name Enemy\n");
        run(&sandbox, "--name other").wait().fails(1, &["does not answer", "enemy.gd", "close it"]);
    }
}

#[test]
#[ignore = "needs Godot"]
fn a_game_that_logs_errors_as_it_starts_is_called_healthy_nowhere() {
    let sandbox = sandbox_of(PROBE);
    sandbox.write("work/probe.gd", "extends Node2D\nfunc broken(:\n");
    run(&sandbox, "").wait().fails(0, &["warning", "as it started", "res://probe.gd:2"]);
    let doctor = sandbox.gmcp("doctor");
    assert!(doctor.status == Some(1) && doctor.stdout.contains("res://probe.gd:2"), "{doctor:?}");
    assert!(sandbox.gmcp("ls").ok().contains("broken"));
    let connected = sandbox.agent("agent").tool("game_connect", json!({}));
    assert!(texts(&connected)[1..].concat().contains("res://probe.gd:2"), "{connected}");
}

#[test]
fn a_clock_that_would_be_ignored_is_refused() {
    let sandbox = sandbox_of(PROBE);
    sandbox.gmcp("run --clock stepped -- GMCP sample").fails(2, &["no game whose clock"]);
    sandbox.write("work/addons/gmcp/game/game_state.gd", "extends RefCounted\n");
    for option in ["--clock stepped", "--seed -1"] {
        sandbox.gmcp(&format!("run {option}")).fails(2, &["too old", "gmcp init godot"]);
    }
    std::fs::remove_dir_all(sandbox.path("work/addons")).unwrap();
    sandbox.gmcp("run").fails(2, &["lacks the gmcp addon", "gmcp init godot"]);
}

#[test]
fn a_project_in_which_nothing_would_listen_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("work/project.godot", "[application]\nrun/main_scene=\"res://main.tscn\"\n");
    sandbox.write("work/main.gd", "extends Node\n");
    let mut agent = Agent::of(sandbox.command("serve").env("GODOT_PATH", "missing-godot"), "agent");
    for kind in ["game", "editor"] {
        let refused = agent.tool("game_connect", json!({"kind": kind}));
        assert!(texts(&refused)[0].contains("lacks the gmcp addon"), "{refused}");
    }
    // A game with a server of its own needs no addon.
    sandbox.write("work/net/server.gd", "extends Node\nvar server := TCPServer.new()\n");
    let started = agent.tool("game_connect", json!({}));
    assert!(texts(&started)[0].contains("cannot start missing-godot"), "{started}");
}

#[cfg(unix)]
#[test]
fn a_project_is_not_imported_while_the_registry_cannot_say_whether_its_editor_is_open() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = fresh_clone();
    let engine = sandbox.write("godot", "#!/bin/sh\ntouch started\n");
    std::fs::set_permissions(&engine, PermissionsExt::from_mode(0o700)).unwrap();
    sandbox.write("registry/instances", "not a folder");
    let run = Finished::of(sandbox.command("run -- godot --path .").env("GODOT_PATH", engine));
    run.fails(1, &["cannot read", "instances"]);
    assert!(!sandbox.path("work/started").exists());
}
