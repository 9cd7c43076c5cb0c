//! Who may use the console, and for what. `test_console.py` has its pages.

use serde_json::{Value, json};

use crate::support::http::{Caller, Served};
use crate::support::*;

fn console(sandbox: &Sandbox) -> Served {
    Served::of(sandbox.spawn("--json show --port 0 --no-open"))
}

fn ask(caller: &Caller, method: &str, params: Value) -> Value {
    let body = json!({"method": method, "params": params}).to_string();
    caller.send("POST", &body).answer().next(|_| true)
}

#[test]
fn it_needs_the_secret_and_a_host_and_origin_on_loopback() {
    let sandbox = Sandbox::new();
    let served = console(&sandbox);
    let (caller, mut stranger) = (served.json_only(), served.json_only());
    stranger.path = format!("/show/{}", "x".repeat(32));
    for (caller, status) in [
        (caller.clone(), 200),
        (stranger, 401),
        (caller.clone().with("host", "example.com"), 403),
        (caller.clone().with("origin", "https://example.com"), 403),
        (caller.clone().with("origin", "null"), 403),
    ] {
        for (verb, body) in [("GET", ""), ("POST", r#"{"method":"list","params":{}}"#)] {
            assert_eq!(caller.send(verb, body).answer().status, status);
        }
    }
    assert_eq!(caller.send("POST", "{").answer().status, 400);
}

#[test]
fn without_a_lease_it_only_reads_and_leaves_no_trace() {
    let sandbox = Sandbox::new();
    let (id, served) = (sandbox.sample("")["id"].take(), console(&sandbox));
    let caller = served.json_only();
    let call = |command| ask(&caller, "call", json!({"instance": id, "command": command}));
    assert_eq!(call("state")["result"]["data"]["writes"], 0);
    assert_eq!(call("reset")["error"]["code"], "READ_ONLY");
    for method in ["stop", "acquire", "break", "connect"] {
        assert_eq!(
            ask(&caller, method, json!({"instance": id}))["error"]["code"],
            "INVALID_PARAMS"
        );
    }
    let outside = ask(&caller, "record", json!({"id": "../http-secret"}));
    assert_eq!(outside["error"]["code"], "INVALID_PARAMS");
    assert_eq!((sandbox.json("records"), &sandbox.ls()[0]["lease"]), (json!([]), &Value::Null));
}

#[test]
fn it_shows_the_hosts_of_a_remote() {
    let (client, host) = (Sandbox::new(), Sandbox::new());
    client.reach("box", &host);
    let _held = (host.sample(""), host.hold("--count 0 --resource gpu"));
    let served = Served::of(client.spawn("--json show --remote box --port 0 --no-open"));
    let machine = ask(&served.json_only(), "machine", json!({}))["result"].take();
    assert_eq!(
        (&machine["hosts"], &machine["resources"][0]["host"]),
        (&json!(["box"]), &json!("box"))
    );
    assert_eq!(
        ask(&served.json_only(), "list", json!({}))["result"]["instances"][0]["host"],
        "box"
    );
}
