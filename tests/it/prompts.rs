//! An instance's prompts, through MCP.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::http::stateless_meta;
use crate::support::*;

const CHANGED: &str = "notifications/prompts/list_changed";

/// An extended game on threads of the test, which lives as long as the process that lends it a
/// pid. Its prompts have the names that MCP's conformance suite asks for.
pub fn game_with_prompts(sandbox: &Sandbox, name: &'static str) -> Background {
    let (listener, process) = (TcpListener::bind("127.0.0.1:0").unwrap(), sandbox.spawn("serve"));
    let id = format!("{name:a<12}");
    let control = json!({"protocol": "ndjson", "address": listener.local_addr().unwrap()});
    let entry = json!({
        "version": 1, "id": id, "name": name, "pid": process.pid(), "token": "secret",
        "started_at": SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64(),
        "endpoints": {"control": control},
    });
    sandbox.write(&format!("registry/instances/{id}.json"), entry.to_string());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            std::thread::spawn(move || {
                BufReader::new(stream.try_clone().ok()?).lines().try_for_each(|line| {
                    let request: Value = serde_json::from_str(&line.ok()?).ok()?;
                    let data = answer(name, &request);
                    let mut reply = json!({"id": request["id"], "success": data.is_some()});
                    match data {
                        Some(data) => reply["data"] = data,
                        None => reply["error"] = "no such prompt".into(),
                    }
                    stream.write_all(format!("{reply}\n").as_bytes()).ok()
                })
            });
        }
    });
    // Until a client has greeted it, it might be a plain game that must not be disturbed.
    sandbox.gmcp(&format!("commands -i {name}")).ok();
    process
}

fn answer(game: &str, request: &Value) -> Option<Value> {
    let given = &request["args"]["arguments"];
    let text = |text: String| json!({"type": "text", "text": text});
    let content = match (request["command"].as_str()?, request["args"]["name"].as_str()) {
        ("list_commands", _) => {
            return Some(json!({"commands": [], "gmcp": 1, "instance": format!("{game:a<12}")}));
        }
        ("gmcp.status", _) => return Some(json!({"scanning": false, "busy": false})),
        ("gmcp.prompts", _) => {
            let arguments = json!([{"name": "arg1", "required": true}, {"name": "arg2"}]);
            return Some(json!({"prompts": [
                {"name": "test_simple_prompt", "description": game},
                {"name": "test_prompt_with_arguments", "description": game, "arguments": arguments},
            ]}));
        }
        (_, Some("test_simple_prompt")) => text(format!("Play {game}")),
        (_, Some("test_prompt_with_arguments")) => {
            text(format!("{} then {}", given["arg1"].as_str()?, given["arg2"].as_str()?))
        }
        (_, Some("test_prompt_with_image")) => {
            json!({"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"})
        }
        (_, Some("test_prompt_with_embedded_resource")) => {
            json!({"type": "resource", "resource": {"uri": given["resourceUri"], "text": game}})
        }
        (_, Some("malformed")) => json!(7),
        _ => return None,
    };
    Some(json!({"description": game, "messages": [{"role": "user", "content": content}]}))
}

#[test]
fn the_only_instance_s_prompts_are_listed_and_filled_in_without_a_lease() {
    let sandbox = Sandbox::new();
    let mut agent = sandbox.agent("agent");
    assert_eq!(agent.request("prompts/list", json!({}))["prompts"], json!([]));
    let _game = game_with_prompts(&sandbox, "game");
    let _holder = sandbox.hold("");
    let listed = agent.request("prompts/list", json!({}));
    assert_eq!(listed["prompts"][1]["arguments"][0], json!({"name": "arg1", "required": true}));
    let arguments = json!({"arg1": "jump", "arg2": "\"duck\""});
    let asked = json!({"name": "test_prompt_with_arguments", "arguments": arguments});
    let got = agent.request("prompts/get", asked.clone());
    assert_eq!(got["messages"][0]["content"]["text"], "jump then \"duck\"");
    let served = sandbox.serve_http("");
    assert_eq!(served.json_only().start("prompts/get", asked).result(), got);

    for (name, code, words) in [("absent", -32602, "no such"), ("malformed", -32603, "answer")] {
        let id = agent.send("prompts/get", json!({"name": name}));
        let error = agent.next(|message| message["id"] == id)["error"].take();
        assert!(error["code"] == code && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_client_is_told_once_for_each_instance_that_it_attaches_to() {
    let sandbox = Sandbox::new();
    let _games = ["red", "green"].map(|name| game_with_prompts(&sandbox, name));
    let mut agent = sandbox.agent("agent");
    assert_eq!(agent.hello["capabilities"]["prompts"]["listChanged"], true);
    assert_eq!(agent.request("prompts/list", json!({}))["prompts"], json!([]));
    for name in ["red", "green"] {
        data(&agent.tool("game_connect", json!({"instance": name})));
        agent.next(|message| message["method"] == CHANGED);
        assert_eq!(agent.request("prompts/list", json!({}))["prompts"][0]["description"], name);
        data(&agent.tool("game_connect", json!({"instance": name})));
        assert!(agent.inbox.iter().all(|message| message["method"] != CHANGED));
    }
}

#[test]
fn each_http_session_has_the_prompts_of_its_own_instance() {
    let sandbox = Sandbox::new();
    let _games = ["red", "green"].map(|name| game_with_prompts(&sandbox, name));
    let served = sandbox.serve_http("");
    let sessions = ["red", "green"].map(|name| (name, served.session("agent")));
    for (name, session) in &sessions {
        let mut events = session.send("GET", "").answer();
        data(&session.tool("game_connect", json!({"instance": name})));
        events.next(|message| message["method"] == CHANGED);
    }
    for (name, session) in sessions {
        assert_eq!(
            session.start("prompts/list", json!({})).result()["prompts"][0]["description"],
            name
        );
    }
}

#[test]
fn a_client_of_2026_07_28_is_told_through_its_subscription() {
    let sandbox = Sandbox::new();
    let _game = game_with_prompts(&sandbox, "game");
    let mut server = sandbox.spawn("serve");
    let mut ask_until = |id: u8, method: &str, mut params: Value, wanted: &str| {
        params["_meta"] = stateless_meta("modern");
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        server.send(&request.to_string());
        std::iter::repeat_with(|| server.json_line()).find(|it| it["method"] == wanted).unwrap()
    };
    let filter = json!({"notifications": {"promptsListChanged": true}});
    ask_until(1, "subscriptions/listen", filter, "notifications/subscriptions/acknowledged");
    let told = ask_until(2, "tools/call", json!({"name": "game_connect"}), CHANGED);
    assert_eq!(told["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 1);
}

#[test]
fn a_plain_game_is_not_dialled_for_prompts() {
    let sandbox = Sandbox::new();
    let game = sandbox.fake("plain", |_, _| None);
    assert_eq!(sandbox.agent("agent").request("prompts/list", json!({}))["prompts"], json!([]));
    assert_eq!(game.received("list_commands") + game.received("gmcp.prompts"), 0);
}
