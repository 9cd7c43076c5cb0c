//! What the addon enforces on a bare socket, whoever is at the other end.

use super::*;

fn game() -> (Sandbox, Value) {
    let sandbox = sandbox_of(PROBE);
    let row = sandbox.launch("--path .");
    (sandbox, row)
}

#[test]
#[ignore = "needs Godot"]
fn a_connection_without_the_token_or_with_http_is_closed_before_anything_runs() {
    let (sandbox, row) = game();
    for token in [json!("wrong"), Value::Null] {
        let mut socket = sandbox.dial(&row);
        socket.is_refused(json!({"command": "pause", "token": token}), "UNAUTHORIZED");
        assert_eq!(socket.receive(), Value::Null);
    }
    let mut browser = sandbox.dial(&row);
    let body = json!({"command": "pause", "token": browser.token});
    browser.write(&format!("POST / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n{body}\n"));
    assert_eq!(browser.receive(), Value::Null);
    assert_eq!(sandbox.dial(&row).events(), ["connected", "events"]);
    let mut watcher = sandbox.dial(&row);
    wait_until("the hang-up", || watcher.events().contains(&"disconnected".into()));
}

#[test]
#[ignore = "needs Godot"]
fn a_pending_mutation_keeps_its_place_until_it_ends_or_is_forced_out() {
    let (sandbox, row) = game();
    let (mut first, mut other) = (sandbox.dial(&row), sandbox.dial(&row));
    first.send(json!({"command": "hang"}));
    assert_eq!(first.data("gmcp.status"), json!({"scanning": false, "busy": true, "scene": null}));
    drop(first);
    wait_until("the hang-up", || other.events().contains(&"disconnected".into()));
    other.is_refused(json!({"command": "pause"}), "BUSY");
    other.data("release");
    other.data("pause");

    other.send(json!({"command": "hang"}));
    assert_eq!(other.ask(json!({"command": "pause", "force": true}))["success"], true);
    assert_eq!(other.data("gmcp.status")["busy"], false);
}

#[test]
#[ignore = "needs Godot"]
fn a_projects_commands_and_prompts_come_and_go() {
    let (sandbox, row) = game();
    let mut socket = sandbox.dial(&row);
    let greet = |arguments| {
        let args = json!({"name": "greet", "arguments": arguments});
        json!({"command": "gmcp.prompt", "args": args})
    };
    assert_eq!(socket.data("gmcp.prompts")["prompts"][0]["arguments"][0]["required"], true);
    let reply = socket.ask(greet(json!({"who": "you"})));
    assert_eq!(reply["data"]["messages"][0]["content"]["text"], "Hello, you.");
    socket.is_refused(greet(json!({})), "INVALID_PARAMS");
    assert_eq!(socket.data("withdraw"), json!([true, true]));
    assert_eq!(socket.data("gmcp.prompts")["prompts"], json!([]));
    socket.is_refused(json!({"command": "echo"}), "UNKNOWN_COMMAND");
}

#[test]
#[ignore = "needs Godot"]
fn no_message_is_dropped_for_its_size() {
    let (sandbox, row) = game();
    let mut socket = sandbox.dial(&row);
    let args = json!({"text": "\"é\n".repeat(1 << 20)});
    assert!(socket.ask(json!({"command": "echo", "args": args}))["data"] == args);
    let reply = socket.ask(json!({"command": "big", "args": {"bytes": 64 << 20}}));
    assert_eq!(reply["code"], "RESPONSE_TOO_LARGE");
    let deep = (0..127).fold(json!(1), |inner, _| json!([inner]));
    socket.is_refused(json!({"command": "echo", "args": {"a": deep}}), "INVALID_PARAMS");
    socket.write(&"x".repeat((64 << 20) + 1));
    assert!(socket.receive()["error"].as_str().unwrap().contains("64 MiB"));
    assert_eq!(socket.receive(), Value::Null);
}
