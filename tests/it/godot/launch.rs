//! Godot under `gmcp run` and `game_connect`, and language servers.

use std::io::Read;

use super::*;

/// Whether the language server at `address` is that of `project`, by asking it: Godot tells a
/// client of any other project to change its workspace.
fn serves(address: &str, project: &Path) -> bool {
    let mut stream = eventually("the language server", || TcpStream::connect(address).ok());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let params = json!({"rootPath": project, "capabilities": {}});
    let hello =
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}).to_string();
    write!(stream, "Content-Length: {}\r\n\r\n{hello}", hello.len()).unwrap();
    let mut heard = String::new();
    while !heard.contains("\"capabilities\"") {
        let mut chunk = [0; 4096];
        let length = stream.read(&mut chunk).unwrap();
        assert_ne!(length, 0, "{heard}");
        heard += &String::from_utf8_lossy(&chunk[..length]);
    }
    !heard.contains("changeWorkspace")
}

fn resolve(sandbox: &Sandbox, folder: &str, endpoint: &str) -> Finished {
    sandbox.gmcp(&format!("registry resolve --project ../{folder} --endpoint {endpoint}"))
}

#[test]
#[ignore = "needs Godot"]
fn two_launched_editors_each_resolve_to_their_own_answering_servers() {
    let sandbox = sandbox_of(PROBE);
    sandbox.add_project(COIN_RUN, "other");
    let own_port = spare_port();
    sandbox.launch("--editor --path .");
    let row = sandbox.launch(&format!("-e --path ../other --lsp-port {own_port}"));
    assert_eq!((&row["kind"], &row["project"]), (&json!("editor"), &json!(sandbox.path("other"))));
    assert_eq!(sandbox.ls().len(), 2);
    assert_eq!(resolve(&sandbox, "other", "lsp").ok().trim(), format!("127.0.0.1:{own_port}"));
    let mut addresses = std::collections::BTreeSet::new();
    for (own, other) in [("work", "other"), ("other", "work")] {
        let [lsp, dap, debug] =
            ["lsp", "dap", "debug"].map(|it| resolve(&sandbox, own, it).ok().trim().to_owned());
        assert!(serves(&lsp, &sandbox.path(own)) && !serves(&lsp, &sandbox.path(other)));
        for address in [&dap, &debug] {
            eventually("the server to listen", || TcpStream::connect(address).ok());
        }
        addresses.extend([lsp, dap, debug]);
    }
    assert_eq!(addresses.len(), 6);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Godot"]
fn an_editor_that_lost_the_language_server_port_never_resolves_to_anothers() {
    let sandbox = sandbox_of(PROBE);
    sandbox.add_project(PROBE, "other");
    let port = spare_port();
    let settings = format!(
        "[gd_resource type=\"EditorSettings\" format=3]\n[resource]\n\
         network/language_server/remote_port = {port}\n"
    );
    sandbox.write(".config/godot/editor_settings-4.tres", settings);
    let editor =
        |folder| sandbox.listed(sandbox.by_hand().arg("-e").current_dir(sandbox.path(folder)));
    let address = format!("127.0.0.1:{port}");
    let (first, row) = editor("work");
    assert!(serves(&address, &sandbox.path("work")));
    let _second = editor("other");
    assert_eq!(resolve(&sandbox, "work", "lsp").ok().trim(), address);
    resolve(&sandbox, "other", "lsp").fails(3, &["LSP_PORT_CONFLICT", id_of(&row)]);

    // The loser is now the older editor, and still has no server.
    drop(first);
    let _third = editor("work");
    assert!(serves(&address, &sandbox.path("work")));
    assert_eq!(resolve(&sandbox, "work", "lsp").ok().trim(), address);
    resolve(&sandbox, "other", "lsp").fails(3, &["LSP_PORT_CONFLICT"]);
    let mut pinned = sandbox.command("registry resolve --project ../other --endpoint lsp");
    assert_eq!(
        Finished::of(pinned.env("GODOT_MCP_LSP_PORT", "7123")).ok().trim(),
        "127.0.0.1:7123"
    );
}

#[test]
#[ignore = "needs Godot"]
fn launched_games_are_one_instance_each_with_a_log_file_each() {
    let sandbox = Sandbox::new();
    sandbox.add_project(PROBE, "game");
    Finished::of(&mut sandbox.launcher("-n 2", "--path ../game -- --editor")).ok();
    let rows = sandbox.ls();
    assert_eq!(
        Value::from_iter(rows.iter().map(|row| row["name"].clone())),
        json!(["Probe-1", "Probe-2"])
    );
    sandbox.attempt("-i Probe-2 crash", json!({})).fails(1, &["SCRIPT_ERROR"]);
    for (row, crashed) in rows.iter().zip([false, true]) {
        assert_eq!((&row["kind"], &row["project"]), (&json!("game"), &json!(sandbox.path("game"))));
        assert!(row["aliases"].is_null() && row["addon_version"].is_string(), "{row}");
        let log =
            sandbox.read(&format!("registry/slots/{}.godot.log", row["slot"].as_str().unwrap()));
        assert_eq!(log.contains("SCRIPT ERROR"), crashed, "{log}");
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs Godot"]
fn game_connect_launches_the_project_through_godot_path() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = sandbox_of(COIN_RUN);
    std::fs::remove_file(sandbox.path("work/gmcp.toml")).unwrap();
    let engine = sandbox.write("engine", "#!/bin/sh\nexec \"$REAL_GODOT\" --headless \"$@\"\n");
    std::fs::set_permissions(&engine, PermissionsExt::from_mode(0o700)).unwrap();
    let mut serve = sandbox.command("serve");
    serve.env("GODOT_PATH", engine).env("REAL_GODOT", godot());
    let mut agent = Agent::of(serve.env("GAME_PORT", spare_port().to_string()), "agent");
    data(&agent.tool("game_connect", json!({})));
    let state = data(&agent.command("move", json!({"direction": "right", "steps": 2})));
    assert_eq!(state["players"][0]["score"], 10);
    let rows = sandbox.ls();
    assert!(rows.len() == 1 && rows[0]["name"] == "Coin Run", "{rows:?}");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Godot"]
fn a_godot_that_restarts_itself_carries_on_as_the_same_copy() {
    let sandbox = sandbox_of(PROBE);
    let old = Finished::of(&mut sandbox.launcher("--name mine", "--path .")).json()[0].take();
    let banners = |log: &str| log.matches("Godot Engine").count();
    let before = banners(sandbox.gmcp("logs").ok());
    let arguments = json!([["--headless", "--path", sandbox.path("work")]]);
    sandbox.call(
        "--expect-exit node_call",
        json!({"path": ".", "method": "restart", "args": arguments}),
    );
    let new =
        sandbox.await_row("its successor", |row| row["pid"] != old["pid"] && row["name"] == "mine");
    assert_eq!((&new["slot"], sandbox.ls().len()), (&old["slot"], 1));
    sandbox.call("-i mine pause", json!({}));
    let log = sandbox.gmcp("logs");
    assert_eq!(banners(log.ok()), before + 1, "{log:#?}");
    sandbox.gmcp("stop").ok();
    assert!(!is_running(&new["pid"]));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Godot and Xvfb"]
fn two_games_take_different_screenshots_at_once_without_a_desktop() {
    let sandbox = sandbox_of(PROBE);
    let run = "run --name g -n 2 --display virtual --detach --timeout 5m -- godot --path .";
    let with = |more: &str| {
        Finished::of(sandbox.command(&format!("{run} {more}")).env("GODOT_PATH", godot()))
    };
    with("--headless").fails(2, &["leave out --headless"]);
    with("--rendering-driver opengl3").ok();
    let black = json!({"path": ".", "property": "modulate", "value": "#000000"});
    sandbox.call("-i g-2 node_set", black);
    let shots = [1, 2].map(|copy| {
        sandbox.spawn(&format!("call -i g-{copy} --timeout 2m screenshot --image {copy}.png"))
    });
    shots.into_iter().for_each(|shot| _ = shot.wait().ok());
    let [first, second] =
        [1, 2].map(|it| std::fs::read(sandbox.path(&format!("work/{it}.png"))).unwrap());
    assert!(first.starts_with(b"\x89PNG") && second.starts_with(b"\x89PNG") && first != second);
}

#[test]
#[ignore = "needs Godot"]
fn a_pool_warns_of_what_its_reset_leaves_for_the_next_holder() {
    let sandbox = sandbox_of(PROBE);
    let script = "extends Node2D\nfunc stray() -> void:\n\tvar node := Node.new()\n\t\
                  node.name = \"Stray\"\n\tget_tree().root.add_child(node)\n";
    sandbox.write("work/probe.gd", script);
    Finished::of(&mut sandbox.launcher("--reset reset_game", "--path .")).ok();
    let (holder, grant) = sandbox.hold("");
    let stray = json!({"path": ".", "method": "stray"});
    sandbox.call(&format!("--lease {} node_call", grant["lease"]), stray);
    holder.finish().ok();
    wait_until("the warning", || sandbox.gmcp("events").ok().contains("Stray"));
}
