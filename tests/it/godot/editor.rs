//! The editor: scenes, scans, saves, playtests and pace.

use std::time::{Duration, Instant};

use super::*;

fn editor() -> (Sandbox, Value) {
    let sandbox = sandbox_of(PROBE);
    let row = sandbox.launch("--editor --path .");
    (sandbox, row)
}

/// The names of the nodes in a saved scene.
fn saved_nodes(sandbox: &Sandbox, scene: &str) -> Vec<String> {
    let text = sandbox.read(&format!("work/{scene}"));
    let names =
        text.lines().filter_map(|line| line.strip_prefix("[node name=\"")?.split('"').next());
    names.map(Into::into).collect()
}

fn node(parent: &str, name: &str) -> Value {
    json!({"parent": parent, "type": "Node2D", "name": name})
}

fn position(events: &[String], event: &str) -> usize {
    events.iter().rposition(|it| it == event).unwrap_or_else(|| panic!("no {event} in {events:?}"))
}

#[test]
#[ignore = "needs Godot"]
fn two_mcp_clients_alternate_twenty_edits_and_each_scene_holds_its_own() {
    let (sandbox, _) = editor();
    let mut agents = ["a", "b"].map(|name| {
        let mut serve = sandbox.command("serve");
        serve.env("GMCP_SCAN_IDLE_TIMEOUT", "2m");
        let mut agent = Agent::of(
            serve.env("GMCP_LEASE_TTL", "50ms").env("COMMAND_TIMEOUT_MS", "120000"),
            name,
        );
        data(&agent.command("scene_open", json!({"file_path": format!("res://{name}.tscn")})));
        (name, agent)
    });
    for n in 0..10 {
        for (name, agent) in &mut agents {
            data(&agent.command("node_add", node(".", &format!("{name}{n}"))));
        }
    }
    for (_, agent) in &mut agents {
        data(&agent.command("scene_save", json!({})));
    }
    for (name, original) in [("a", &["A", "Patch"][..]), ("b", &["B"])] {
        let own =
            original.iter().map(|it| it.to_string()).chain((0..10).map(|n| format!("{name}{n}")));
        assert_eq!(saved_nodes(&sandbox, &format!("{name}.tscn")), Vec::from_iter(own));
    }
}

#[test]
#[ignore = "needs Godot"]
fn an_open_or_save_never_runs_inside_a_real_scan() {
    let (sandbox, row) = editor();
    sandbox.call("scene_open", json!({"file_path": "a.tscn"}));
    sandbox.call("node_add", node(".", "Unsaved"));
    let hold = sandbox.write("work/.hold", "");
    sandbox.write("work/new.slow", "");
    sandbox.call("rescan", json!({"wait": false}));

    let mut socket = sandbox.dial(&row);
    socket.is_refused(json!({"command": "scene_save"}), "SCANNING");
    socket
        .is_refused(json!({"command": "scene_open", "args": {"file_path": "b.tscn"}}), "SCANNING");
    let save = |patience| {
        let mut command = sandbox.command("call scene_save");
        command.env("GMCP_SCAN_IDLE_TIMEOUT", patience);
        command
    };
    Finished::of(&mut save("300ms")).fails(5, &["TIMEOUT", "did not run"]);
    let mut waiting = Background::of(&mut save("2m"));
    waiting.await_stderr("waiting for the file scan");
    assert_eq!(saved_nodes(&sandbox, "a.tscn"), ["A", "Patch"]);

    std::fs::remove_file(hold).unwrap();
    waiting.wait().ok();
    assert_eq!(saved_nodes(&sandbox, "a.tscn"), ["A", "Patch", "Unsaved"]);
    let events = socket.events();
    assert_eq!(
        events[position(&events, "rescan")..]
            .iter()
            .filter(|it| it.starts_with("sc"))
            .collect::<Vec<_>>(),
        ["scan ended", "scene_save"]
    );
}

#[test]
#[ignore = "needs Godot"]
fn a_shell_does_not_follow_a_switch_of_scene_that_went_around_gmcp() {
    let (sandbox, row) = editor();
    sandbox.call("scene_open", json!({"file_path": "a.tscn"}));
    sandbox.call("node_add", node(".", "Mine"));
    sandbox.dial(&row).ask(json!({"command": "scene_open", "args": {"file_path": "b.tscn"}}));
    let refused = || {
        sandbox.attempt("node_add", node(".", "Astray")).fails(2, &["a.tscn", "--as"]);
    };
    refused();
    sandbox.attempt("play", json!({"no_such_argument": 1})).fails(2, &["no_such_argument"]);
    refused();
}

#[test]
#[ignore = "needs Godot"]
fn the_editor_itself_refuses_a_stale_fence_and_a_wrong_scene() {
    let (sandbox, row) = editor();
    let (holder, grant) = sandbox.hold("");
    let old = grant["instances"][0]["fence"].clone();
    holder.finish().ok();
    sandbox.call("scene_open", json!({"file_path": "b.tscn"}));
    let mut socket = sandbox.dial(&row);
    socket.is_refused(
        json!({"command": "node_add", "args": node(".", "Late"), "fence": old}),
        "LEASE_LOST",
    );
    let astray =
        json!({"command": "node_add", "args": node(".", "Astray"), "scene": "res://a.tscn"});
    socket.is_refused(astray, "WRONG_SCENE");
    assert_eq!(sandbox.call("scene_tree", json!({}))["total_nodes"], 1);
}

#[test]
#[ignore = "needs Godot"]
fn edits_are_undoable_and_bad_ones_change_nothing() {
    let (sandbox, _) = editor();
    sandbox.call("scene_open", json!({"file_path": "b.tscn"}));
    sandbox.call("node_add", node(".", "Parent"));
    sandbox.call("node_add", json!({"parent": "Parent", "type": "res://a.tscn", "name": "Inner"}));
    sandbox.call("node_add", node(".", "Last"));
    sandbox.call("node_set", json!({"path": "Parent", "property": "position:x", "value": 9}));
    let refused = [
        ("node_add", node(".", "Last"), "already has"),
        (
            "node_add",
            json!({"parent": ".", "type": "Texture2D", "name": "T"}),
            "not a class of node",
        ),
        ("node_add", json!({"parent": ".", "type": "b.tscn", "name": "T"}), "inside itself"),
        ("node_remove", json!({"path": "."}), "root"),
        ("node_remove", json!({"path": "Parent/Inner/Patch"}), "another scene"),
        ("scene_open", json!({"file_path": "probe.gd"}), ".tscn"),
    ];
    for (command, args, cause) in refused {
        sandbox.attempt(command, args).fails(2, &[cause]);
    }
    sandbox.attempt("node_get", json!({"path": ".."})).fails(1, &["NOT_FOUND"]);
    sandbox.call("node_remove", json!({"path": "Parent"}));
    let saved_after = |undos| {
        (0..undos).for_each(|_| assert_eq!(sandbox.call("undo", json!({})), true));
        sandbox.call("scene_save", json!({}));
        (
            saved_nodes(&sandbox, "b.tscn").join(" "),
            sandbox.read("work/b.tscn").contains("Vector2(9, 0)"),
        )
    };
    assert_eq!(saved_after(0), ("B Last".into(), false));
    assert_eq!(saved_after(1), ("B Parent Inner Last".into(), true));
    assert_eq!(saved_after(1), ("B Parent Inner Last".into(), false));
    assert_eq!(saved_after(3), ("B".into(), false));
}

#[test]
#[ignore = "needs Godot"]
fn what_a_save_would_lose_is_refused() {
    let (sandbox, _) = editor();
    let open = |file: &str, reload: bool| {
        sandbox.attempt("scene_open", json!({"file_path": file, "reload": reload}))
    };
    let save = || sandbox.attempt("scene_save", json!({}));

    // A resource inside an instanced scene.
    let radius = |path: &str| json!({"path": path, "property": "shape:radius", "value": 77});
    let mut ball = json!({"parent": ".", "type": "ball.tscn", "name": "Ball"});
    open("b.tscn", false).ok();
    sandbox.call("node_add", ball.clone());
    sandbox.attempt("node_set", radius("Ball")).fails(2, &["res://ball.tscn"]);
    (ball["name"], ball["properties"]) = (json!("Big"), json!({"shape:radius": 77}));
    sandbox.attempt("node_add", ball).fails(2, &["res://ball.tscn"]);
    save().ok();
    open("ball.tscn", false).ok();
    sandbox.call("node_set", radius("."));
    save().ok();
    assert!(sandbox.read("work/ball.tscn").contains("radius = 77"));

    // A file that changes while its scene is open, here in another tab.
    let saved = sandbox.read("work/b.tscn");
    let changed = format!("{saved}\n[node name=\"Disk\" type=\"Node\" parent=\".\"]\n");
    for _ in 0..2 {
        sandbox.write("work/b.tscn", format!("{saved}["));
        open("b.tscn", true).fails(1, &["damaged"]);
        sandbox.write("work/b.tscn", &changed);
        sandbox.attempt("play", json!({})).fails(1, &["b.tscn changed on disk"]);
        open("b.tscn", false).ok();
        save().fails(1, &["changed on disk", "reload"]);
        open("b.tscn", true).ok();
        save().ok();
        assert_eq!(saved_nodes(&sandbox, "b.tscn"), ["B", "Ball", "Disk"]);
        sandbox.write("work/b.tscn", &saved);
        open("b.tscn", true).ok();
    }

    // A script that does not compile is no reason not to open its scene.
    sandbox.write("work/bad.gd", "extends Node2D\nfunc (\n");
    sandbox.write("work/bad.tscn", sandbox.read("work/a.tscn").replace("probe.gd", "bad.gd"));
    open("bad.tscn", false).ok();

    // Permissions do not stop root. This name leaves no room for that of Godot's temporary file.
    if cfg!(unix) {
        let name = format!("{}.tscn", "n".repeat(250));
        let path = sandbox.write(&format!("work/{name}"), &saved);
        open(&name, false).ok();
        let recent = std::time::SystemTime::now() + PATIENCE;
        std::fs::File::open(path).unwrap().set_modified(recent).unwrap();
        save().fails(1, &["did not save"]);
    }
}

/// The width of a PNG, and the colour of one pixel.
fn look_at(path: &Path, x: usize, y: usize) -> (u32, [u8; 3]) {
    let file = BufReader::new(std::fs::File::open(path).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut pixels).unwrap();
    let at = y * frame.line_size + x * frame.color_type.samples();
    (frame.width, pixels[at..at + 3].try_into().unwrap())
}

/// One test, because an editor on a display is slow to start.
#[test]
#[ignore = "needs Godot and xvfb-run"]
fn on_a_display_play_gives_a_second_instance_the_dock_is_current_and_a_save_is_alone() {
    let sandbox = sandbox_of(PROBE);
    let mut run = sandbox.command("--json run --detach --timeout 5m -- xvfb-run -a");
    run.arg(godot()).args(["--audio-driver", "Dummy", "--editor", "--path", "."]);
    let row = Finished::of(&mut run).json()[0].take();
    assert!(row["endpoints"]["debug"].is_object(), "{row}");
    sandbox.call("scene_open", json!({"file_path": "a.tscn"}));
    let mut socket = sandbox.dial(&row);

    let (holder, _) = sandbox.hold("--as ada");
    let shown = json!([port_of(&row).to_string(), "1", "ada"]);
    wait_until("the dock", || {
        let dock = socket.data("dock");
        json!([dock["Port"], dock["Clients"], dock["Lease"]]) == shown
    });
    holder.finish().ok();
    let ttl = "gmcp/concurrency/scene_lease_ttl_ms";
    sandbox.call("setting", json!({"name": ttl, "value": -1}));
    wait_until("a problem", || socket.data("dock")["Problems"].to_string().contains(ttl));

    for later in [false, true] {
        let mut saver = sandbox.dial(&row);
        saver.send(json!({"command": "slow_save", "args": {"later": later}}));
        wait_until("the save to pump", || sandbox.path("work/.pumping").exists());
        socket.send(json!({"command": "echo"}));
        socket.send(json!({"command": "gmcp.status"}));
        sandbox.write("work/.sent", "");
        // The status overtakes, so the echo did arrive inside the save.
        assert_eq!(socket.receive()["data"]["busy"], true);
        assert_eq!([&socket.receive()["id"], &saver.receive()["id"]], ["echo", "slow_save"]);
        let events = socket.events();
        assert!(position(&events, "save ended") < position(&events, "echo"), "{events:?}");
        for name in ["work/.pumping", "work/.sent"] {
            std::fs::remove_file(sandbox.path(name)).unwrap();
        }
    }

    let playtest = sandbox.call("play", json!({}))["instance"].take();
    let rows = sandbox.ls();
    let game = rows.iter().find(|it| it["id"] == playtest).unwrap();
    assert!(rows.len() == 2 && game["kind"] == "game" && game["pid"] != row["pid"], "{rows:?}");
    assert_eq!(game["labels"]["playtest-of"], row["id"]);
    sandbox.attempt("--kind game crash", json!({})).fails(1, &["SCRIPT_ERROR"]);
    let shot = sandbox.path("work/shot.png");
    let full = sandbox.call("--kind game --image shot.png screenshot", json!({}))["width"].take();
    assert_eq!(look_at(&shot, 90, 90).1, [255, 0, 0]);
    sandbox.call("--kind game --image shot.png screenshot", json!({"scale": 0.5}));
    let (width, beside_the_patch) = look_at(&shot, 90, 90);
    assert_eq!(u64::from(width), full.as_u64().unwrap().div_ceil(2));
    assert_ne!(beside_the_patch, [255, 0, 0]);
    assert!(sandbox.call("--kind editor screenshot", json!({}))["width"].as_u64() > Some(600));
    assert_eq!(sandbox.call("--kind editor stop", json!({}))["stopped"], true);
    wait_until("the playtest to go", || sandbox.ls().len() == 1);
}

#[test]
#[ignore = "needs Godot"]
fn the_sleep_between_frames_is_short_only_while_a_client_is_active() {
    let (sandbox, row) = editor();
    let mut socket = sandbox.dial(&row);
    let active =
        eventually("a burst", || Some(socket.data("sleep")).filter(|it| it["now"] != it["normal"]));
    assert!(active["now"].as_u64() < active["normal"].as_u64(), "{active}");
    // Asking is activity, so only a silence longer than the addon's second can show the return.
    wait_until("the normal sleep, with the connection still open", || {
        let before = socket.data("sleep")["normal_frames"].as_u64().unwrap();
        std::thread::sleep(Duration::from_millis(1500));
        socket.data("sleep")["normal_frames"].as_u64().unwrap() > before + 5
    });
    sandbox
        .call("setting", json!({"name": "gmcp/responsiveness/wake_for_clients", "value": false}));
    wait_until("the setting to hold", || socket.data("sleep")["now"] == active["normal"]);
    assert_eq!(socket.data("sleep")["now"], active["normal"]);
}

/// Prints the round trip. Times depend on the machine, so only the answers are checked.
#[test]
#[ignore = "needs Godot"]
fn round_trip() {
    let (sandbox, row) = editor();
    let mut socket = sandbox.dial(&row);
    for wake in [false, true] {
        sandbox.call(
            "setting",
            json!({"name": "gmcp/responsiveness/wake_for_clients", "value": wake}),
        );
        std::thread::sleep(Duration::from_millis(1500));
        let time_one = |n| {
            let started = Instant::now();
            assert_eq!(socket.ask(json!({"command": "echo", "args": {"n": n}}))["data"]["n"], n);
            started.elapsed()
        };
        let mut times: Vec<_> = (0..500).map(time_one).collect();
        times.sort();
        println!("wake {wake}: median {:.2?}, 99th percentile {:.2?}", times[250], times[495]);
    }
}

#[test]
#[ignore = "needs Godot"]
fn an_agent_ends_neither_anothers_playtest_nor_the_editor_with_anothers_edits() {
    let sandbox = sandbox_of(PROBE);
    let agent = |name| {
        let mut serve = sandbox.command("serve");
        let serve = serve.env("GODOT_PATH", godot()).env("GMCP_SCAN_IDLE_TIMEOUT", "2m");
        let mut agent = Agent::of(serve.env("COMMAND_TIMEOUT_MS", "120000"), name);
        data(&agent.tool("game_connect", json!({"kind": "editor", "timeout_ms": 300_000})));
        agent
    };
    let (mut ada, mut bob) = (agent("ada"), agent("bob"));
    let is_adas = |refused: Value| {
        assert_eq!(error_code(&refused), "OTHERS_WORK");
        assert!(texts(&refused)[0].contains("ada (pid"), "{refused}");
    };
    let played = ada.command("play", json!({}));
    let playtest = data(&played)["instance"].take();
    assert!(texts(&played)[1..].concat().contains(playtest.as_str().unwrap()), "{played}");
    data(&ada.command("scene_open", json!({"file_path": "res://b.tscn"})));
    data(&ada.command("node_add", json!({"parent": ".", "type": "Node", "name": "Adas"})));
    let leased = ada.tool("lease_acquire", json!({"instance": playtest}));
    assert!(texts(&leased)[1..].concat().contains("now go to"), "{leased}");
    is_adas(bob.command("stop", json!({})));
    assert_eq!(data(&bob.command("stop", json!({"force": true})))["stopped"], true);
    wait_until("the playtest to end", || sandbox.ls().len() == 1);

    is_adas(bob.command("play", json!({})));
    is_adas(bob.tool("game_stop", json!({})));
    data(&bob.tool("game_stop", json!({"force": true})));
}
