//! Games: listing them, and their commands.

use std::collections::BTreeSet;

use super::*;

/// Through both levels of Coin Run unhurt, as directions and their steps.
const ROUTE: &str = "r4 d4 l2 r6 u4 r2 d4 r3 l3 d4 r6 u2 l1 u2 r5 d4";

#[test]
#[ignore = "needs Godot"]
fn twenty_four_games_started_by_hand_are_listed_and_driven_separately() {
    let sandbox = sandbox_of(COIN_RUN);
    let start = |_| Background::of(sandbox.by_hand().args(["--max-fps", "20"]));
    let mut games: Vec<_> = (0..24).map(start).collect();
    let rows: Vec<_> = games.iter().map(|game| sandbox.row_of(game)).collect();
    assert_eq!(sandbox.ls().len(), 24);
    assert_eq!(BTreeSet::from_iter(rows.iter().map(port_of)).len(), 24);
    assert!(rows.iter().any(|row| (6570..=6585).contains(&port_of(row))));
    for (n, row) in rows.iter().enumerate() {
        let mark = json!({"path": "Board", "property": "z_index", "value": n});
        sandbox.call(&format!("-i {} node_set", id_of(row)), mark);
    }
    for (n, row) in rows.iter().enumerate() {
        let mark = json!({"path": "Board", "property": "z_index"});
        assert_eq!(sandbox.call(&format!("-i {} node_get", id_of(row)), mark)["value"], n);
    }
    games.truncate(10);
    let ids = |rows: &[Value]| BTreeSet::from_iter(rows.iter().map(|row| id_of(row).to_owned()));
    assert_eq!(ids(&sandbox.ls()), ids(&rows[..10]));
}

#[test]
#[ignore = "needs Godot"]
fn the_entry_is_private_comes_back_and_goes_at_exit() {
    let sandbox = sandbox_of(PROBE);
    let settings = "[gmcp]\nconcurrency/scene_lease_ttl_ms=1234\n\
        [mcp_toolkit]\nconcurrency/scene_lease_ttl_ms=1\nconcurrency/scan_idle_timeout_ms=0\n";
    sandbox.write("work/project.godot", sandbox.read("work/project.godot") + settings);
    let (game, row) = sandbox.listed(&mut sandbox.by_hand());
    assert_eq!((&row["name"], &row["kind"]), (&json!("Probe"), &json!("game")));
    assert_eq!(row["project"], json!(sandbox.path("work")));
    let published =
        json!({"lease_ttl_ms": 1234, "scan_idle_timeout_ms": 0, "watchdog_grace_ms": 60000});
    assert_eq!(row["settings"], published);

    std::fs::remove_dir_all(sandbox.path("registry/instances")).unwrap();
    assert_eq!(sandbox.row_of(&game)["id"], row["id"]);
    let entry = sandbox.path(&format!("registry/instances/{}.json", id_of(&row)));
    #[cfg(unix)]
    for (path, mode) in [(&*entry, 0o600), (entry.parent().unwrap(), 0o700)] {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(path.metadata().unwrap().mode() & 0o777, mode);
    }
    sandbox.dial(&row).ask(json!({"command": "quit", "args": {"exit_code": 7}}));
    assert_eq!(game.wait().status, Some(7));
    assert!(!entry.exists());
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Godot"]
fn the_default_registry_follows_the_home_folder_alone() {
    let sandbox = sandbox_of(PROBE);
    let mut command = sandbox.by_hand();
    command.env_remove("GMCP_REGISTRY_DIR").env("XDG_STATE_HOME", sandbox.path("elsewhere"));
    let game = Background::of(command.env("PATH", ""));
    let mut wait = sandbox.command("--json registry wait --timeout 2m");
    assert_eq!(Finished::of(wait.env_remove("GMCP_REGISTRY_DIR")).json()[0]["pid"], game.pid());
}

#[test]
#[ignore = "needs Godot"]
fn godots_values_survive_the_trip_through_json() {
    let sandbox = sandbox_of(PROBE);
    sandbox.launch("--path .");
    let v2 = json!({"$type": "Vector2", "x": 1.5, "y": -2.0});
    let v3 = json!({"$type": "Vector3", "x": 1.0, "y": 2.0, "z": 3.0});
    let basis = json!({"$type": "Basis", "x": v3, "y": v3, "z": v3});
    let values = [
        ("int", json!(i64::MAX)),
        ("int", json!(i64::MIN)),
        ("float", json!(3.0)),
        ("float", json!({"$type": "float", "value": "-inf"})),
        ("String", json!("é😀 \u{1b}[0m \u{b} \\v \"12\" \n")),
        ("Vector2i", json!({"$type": "Vector2i", "x": 1, "y": 2})),
        ("Rect2", json!({"$type": "Rect2", "position": v2, "size": v2})),
        ("Transform3D", json!({"$type": "Transform3D", "basis": basis, "origin": v3})),
        ("Color", json!({"$type": "Color", "r": 1.0, "g": 0.5, "b": 0.0, "a": 0.25})),
        ("NodePath", json!({"$type": "NodePath", "value": "a/b:c"})),
        ("PackedByteArray", json!({"$type": "PackedByteArray", "base64": "AP8K"})),
        ("PackedVector2Array", json!({"$type": "PackedVector2Array", "value": [v2]})),
        ("Dictionary", json!({"$type": "Dictionary", "value": [[1, v2], ["$type", null]]})),
        ("Array", json!([1, 1.0, {"a": [true, v3]}])),
        ("Object", json!({"$type": "Node", "class": "ColorRect", "path": "Patch"})),
        ("Object", json!({"$type": "Resource", "class": "PackedScene", "path": "res://b.tscn"})),
    ];
    let set = |property: &str, value: &Value| {
        sandbox.attempt("node_set", json!({"path": ".", "property": property, "value": value}))
    };
    for (kind, value) in values {
        assert_eq!(set("anything", &value).json()["value"], value);
        let asked = json!({"path": ".", "method": "type_of_anything"});
        assert_eq!(sandbox.call("node_call", asked)["value"], kind);
    }
    assert_eq!(set("position", &json!([1.5, -2])).json()["value"], v2);
    assert_eq!(set("cells", &json!([[1, 2]])).json()["value"][0]["$type"], "Vector2i");
    set("rotation", &json!("fast")).fails(2, &["rotation", "expected float"]);
    set("cells", &json!([[1.5, 2]])).fails(2, &["expected int"]);
    set("nothing", &json!(1)).fails(1, &["NOT_FOUND"]);
    let sum = json!({"path": ".", "method": "sum_later", "args": [[[1, -1], [0.5, -1]]]});
    assert_eq!(sandbox.call("node_call", sum)["value"], v2);
    let too_few = json!({"path": ".", "method": "sum_later"});
    sandbox.attempt("node_call", too_few).fails(2, &["sum_later(points)"]);

    let too_wide = [
        json!({"$type": "PackedByteArray", "value": [300]}),
        json!({"$type": "PackedByteArray", "value": [-1]}),
        json!({"$type": "PackedInt32Array", "value": [1_i64 << 31]}),
        json!({"$type": "Vector2i", "x": 1_i64 << 32, "y": 1}),
    ];
    for value in too_wide {
        set("anything", &value).fails(2, &["holds"]);
    }
    set("cell:x", &json!(1_i64 << 31)).fails(2, &["holds"]);
    assert_eq!(set("cell", &json!([i32::MIN, i32::MAX])).json()["value"]["x"], i32::MIN);

    let pairs = |value: Value| json!({"$type": "Dictionary", "value": [[2, value]]});
    assert_eq!(set("names", &pairs(json!("two"))).json()["value"], pairs(json!("two")));
    let weigh = |node: &str| {
        let args = json!([{"a": [1, 2]}, pairs(json!({"$type": "Node", "path": node}))]);
        sandbox.attempt("node_call", json!({"path": ".", "method": "weigh", "args": args}))
    };
    assert_eq!(weigh("Patch").json()["value"], 3);
    weigh(".").fails(2, &["expected Control"]);
    assert_eq!(sandbox.call("get_errors", json!({}))["errors"], json!([]));
    let free = json!({"path": "Patch", "method": "free"});
    sandbox.attempt("node_call", free).fails(1, &["COMMAND_FAILED", "free"]);
    set("fragile", &json!(1)).fails(1, &["SCRIPT_ERROR", "probe.gd"]);
}

#[test]
#[ignore = "needs Godot"]
fn a_paused_game_is_served_and_runs_exactly_the_frames_asked() {
    let sandbox = sandbox_of(PROBE);
    sandbox.launch("--path .");
    let get =
        |name| sandbox.call("node_get", json!({"path": ".", "property": name}))["value"].take();
    sandbox.call("pause", json!({}));
    assert_eq!(sandbox.call("reload_scene", json!({}))["scene"], "res://a.tscn");
    assert_eq!(get("ticks"), 1);
    sandbox.call("step", json!({"frames": 7}));
    sandbox.call("input", json!({"action": "ui_right", "frames": 3}));
    sandbox.call("input", json!({"key": "Right", "pressed": true}));
    sandbox.call("step", json!({"frames": 2}));
    assert_eq!([get("ticks"), get("held_ticks")], [13, 5]);
    sandbox.call("input", json!({"mouse_button": "left", "position": [30, 40]}));
    assert_eq!(get("clicks"), json!([{"$type": "Vector2", "x": 30.0, "y": 40.0}]));
    sandbox.attempt("input", json!({"action": "fly"})).fails(2, &["fly"]);

    assert_eq!(sandbox.call("performance", json!({}))["paused"], true);
    let page = sandbox.call("scene_tree", json!({"offset": 1}));
    assert_eq!((&page["nodes"][0]["path"], &page["total_nodes"]), (&json!("Patch"), &json!(2)));
    sandbox.attempt("screenshot", json!({})).fails(1, &["HEADLESS", "--display virtual"]);

    // Escape opens a pause menu and closes it. That pause is the game's, whatever comes between.
    let paused_after_escape = || {
        sandbox.call("input", json!({"key": "Escape"}));
        sandbox.call("step", json!({}))["paused_by_game"] == true
    };
    assert_eq!([paused_after_escape(), paused_after_escape()], [true, false]);
    for command in ["pause", "step"] {
        assert!(paused_after_escape());
        sandbox.call(command, json!({}));
        assert!(!paused_after_escape());
    }
}

#[test]
#[ignore = "needs Godot"]
fn a_handler_that_fails_wedges_nothing() {
    let sandbox = sandbox_of(PROBE);
    sandbox.launch("--path .");
    for command in ["crash", "crash_later"] {
        sandbox.attempt(command, json!({})).fails(1, &["SCRIPT_ERROR", "res://mcp/register.gd:"]);
    }
    let errors = sandbox.call("get_errors", json!({"limit": 1}));
    assert_eq!(errors["errors"][0]["function"], "_crash");
    assert_eq!([&errors["total_errors"], &errors["next_offset"]], [2, 1]);
    sandbox.attempt("cyclic", json!({})).fails(1, &["contains itself"]);
    // This handler's own node goes with the scene that it changes.
    sandbox.attempt("never_returns", json!({})).fails(1, &["freed"]);
    sandbox.attempt("never_returns", json!({})).fails(1, &["UNKNOWN_COMMAND"]);
    assert_eq!(sandbox.call("scene_tree", json!({}))["scene"], "res://b.tscn");
    sandbox.call("--wait 0s pause", json!({}));
}

#[test]
#[ignore = "needs Godot"]
fn coin_run_can_be_won_and_shared() {
    let sandbox = sandbox_of(COIN_RUN);
    Finished::of(&mut sandbox.launcher("-n 2 --name p", "--path .")).ok();
    let mut state = Value::Null;
    for leg in ROUTE.split(' ') {
        let (way, steps) = leg.split_at(1);
        let direction = ["left", "right", "up", "down"].into_iter().find(|it| it.starts_with(way));
        let walk = json!({"direction": direction, "steps": steps.parse::<u8>().unwrap()});
        state = sandbox.call("-i p-1 move", walk);
    }
    assert_eq!(state["status"], "won");
    assert_eq!([&state["players"][0]["score"], &state["players"][0]["lives"]], [190, 3]);

    let port = sandbox.call("-i p-1 host", json!({}))["port"].take();
    sandbox.call("-i p-2 join", json!({"port": port}));
    sandbox.call("-i p-2 move", json!({"direction": "right", "steps": 2}));
    let second = json!({"cell": [3, 5], "score": 10, "lives": 3});
    assert_eq!(sandbox.call("-i p-1 state", json!({}))["players"][1], second);
}
