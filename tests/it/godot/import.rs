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

#[test]
#[ignore = "needs Godot"]
fn nothing_is_imported_under_an_open_editor() {
    let sandbox = fresh_clone();
    let _editor = sandbox.listed(sandbox.by_hand().arg("--editor"));
    assert_eq!(imports([run(&sandbox, "")]), 0);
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
