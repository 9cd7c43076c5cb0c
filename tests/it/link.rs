//! `gmcp link`, as `docs/link.md` specifies it.

use proptest::prelude::Strategy;
use proptest::{collection::vec, sample::select, test_runner::TestRunner};
use serde_json::{Value, json};

use crate::damage::{damage, seeded};
use crate::support::*;

#[test]
fn it_greets_lists_leases_calls_and_releases() {
    let sandbox = Sandbox::new();
    let id = sandbox.sample("--name game -l role=server")["id"].take();
    let mut link = sandbox.link();
    assert_eq!(
        (&link.hello["method"], &link.hello["params"]["link"]),
        (&json!("hello"), &json!(1))
    );
    assert_eq!(link.ask("list", json!({"labels": {"role": "server"}}))["instances"][0]["id"], id);
    assert_eq!(link.ask("list", json!({"kind": "editor"}))["instances"], json!([]));
    assert_eq!(link.ask("commands", json!({}))["commands"][0]["name"], "state");

    let needs = json!([{"labels": {"role": "server"}}]);
    let grant = link.ask("acquire", json!({"holder": "me", "needs": needs, "ttl_ms": 99_000}));
    let (lease, fence) = (&grant["lease"], &grant["instances"][0]["fence"]);
    assert_eq!(sandbox.ls()[0]["lease"]["holder"], "me");
    let set =
        link.ask("call", json!({"lease": lease, "command": "set_score", "args": {"score": 7}}));
    assert_eq!((&set["data"]["score"], &set["instance"]), (&json!(7), &id));
    let shot = link.ask("call", json!({"holder": "me", "command": "screenshot"}));
    assert_eq!(shot["images"][0]["mime_type"], "image/png");
    assert_eq!(link.ask("renew", json!({"lease": lease}))["ttl_ms"], 99_000);
    wait_until("the log", || {
        link.ask("logs", json!({"fence": fence}))["lines"][1] == r#"set_score {"score":7}"#
    });

    assert_eq!(link.ask("release", json!({"lease": lease})), json!({"released": true}));
    assert_eq!(
        link.refused("call", json!({"lease": lease, "command": "reset"}))["code"],
        "LEASE_LOST"
    );
    let events = link.ask("events", json!({"instance": "game"}))["events"].take();
    let events = events.as_array().unwrap().iter().map(|event| &event["event"]);
    assert_eq!(Vec::from_iter(events), ["publish", "grant", "release"]);
    assert_eq!(link.process.finish().ok(), "");
}

#[test]
fn holders_on_one_link_wait_for_each_other_and_a_wait_can_be_cancelled() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut link = sandbox.link();
    let first = link.ask("acquire", json!({"holder": "first", "keep": true}));
    assert_eq!(link.refused("acquire", json!({"holder": "first"}))["code"], "INVALID_PARAMS");
    // More than may be under way of any other kind, and the link still reads on.
    let waiting =
        Vec::from_iter((0..70).map(|n| link.send("acquire", json!({"holder": n.to_string()}))));
    let call = link.send("call", json!({"command": "set_score", "args": {"score": 1}}));
    let told = link.next(|message| message["params"]["id"] == call);
    assert!(told["params"]["message"].as_str().unwrap().contains("held by first"), "{told}");
    for id in waiting[1..].iter().copied().chain([call]) {
        assert_eq!(link.ask("cancel", json!({"id": id}))["cancelled"], true);
        let error = link.error(id);
        assert_eq!((&error["code"], &error["data"]["code"]), (&json!(-32800), &json!("CANCELLED")));
    }
    assert_eq!(link.ask("cancel", json!({"id": call}))["cancelled"], false);
    link.ask("release", json!({"lease": first["lease"]}));
    let next = link.result(waiting[0]);
    let state = link.ask("call", json!({"lease": next["lease"], "command": "state"}));
    assert_eq!((&state["data"]["writes"], &sandbox.ls()[0]["waiters"]), (&json!(0), &json!(0)));
}

#[test]
fn its_leases_and_its_waits_end_with_its_input_and_what_was_piped_in_is_answered() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut link = sandbox.link();
    link.ask("acquire", json!({"keep": true}));
    link.send("acquire", json!({"holder": "other"}));
    link.notified("progress");
    let list = link.send("list", json!({}));
    let output = link.process.finish();
    assert!(output.ok().contains(&format!(r#""id":{list},"result""#)), "{output:#?}");
    assert_eq!((&sandbox.ls()[0]["lease"], &sandbox.ls()[0]["waiters"]), (&Value::Null, &json!(0)));
    assert!(!sandbox.gmcp("--json events").ok().contains("loss"));
}

#[test]
fn only_a_lease_that_it_is_told_to_keep_outlasts_its_clients_silence() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut link = sandbox.link();
    let silent = link.ask("acquire", json!({"ttl_ms": 100}))["lease"].take();
    let kept = link.ask("acquire", json!({"holder": "kept", "ttl_ms": 3000, "keep": true}));
    assert_eq!(link.refused("renew", json!({"lease": silent}))["code"], "LEASE_LOST");
    sandbox.gmcp("lease acquire --wait 4s").fails(4, &["held by kept"]);
    sandbox.gmcp("lease break").ok();
    let lost = link.notified("lost");
    assert_eq!((&lost["lease"], &lost["error"]["code"]), (&kept["lease"], &json!("LEASE_LOST")));
}

#[test]
fn a_log_and_the_journal_can_be_followed() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut link = sandbox.link();
    let log = link.send("logs", json!({"follow": true}));
    let events = link.send("events", json!({"follow": true}));
    assert_eq!(link.notified("events")["events"][0]["event"], "publish");
    link.ask("call", json!({"command": "reset"}));
    assert_eq!(link.notified("events")["events"][0]["event"], "grant");
    while !link.notified("lines")["lines"].as_array().unwrap().contains(&json!("reset {}")) {}
    sandbox.gmcp("stop --force").ok();
    link.result(log);
    link.ask("cancel", json!({"id": events}));
    link.error(events);
}

#[test]
fn a_bad_line_is_answered_and_ends_nothing() {
    let sandbox = Sandbox::new();
    let mut link = sandbox.link();
    let cases = [
        ("{".into(), -32700, "not JSON"),
        ("[".repeat(500), -32700, "128 levels"),
        ("x".repeat((64 << 20) + 9), -32602, "64 MiB"),
        ("[]".into(), -32600, "no batches"),
        (r#"{"id":{},"method":"list"}"#.into(), -32600, "an id is"),
        (r#"{"id":1,"method":"lsit"}"#.into(), -32601, "lsit"),
        (r#"{"id":1,"method":"list","params":[]}"#.into(), -32602, "not an object"),
        (
            r#"{"id":1,"method":"call","params":{"command":"x","instnace":"a"}}"#.into(),
            -32602,
            "instnace",
        ),
        (r#"{"id":1,"method":"call","params":{"command":"x","args":3}}"#.into(), -32602, "args"),
        (r#"{"id":1,"method":"acquire","params":{"count":0}}"#.into(), -32602, "count"),
        (r#"{"id":1,"method":"release"}"#.into(), -32602, "lease: it is missing"),
        (
            "\u{feff}\r\n\u{feff}{\"id\":1,\"method\":\"acquire\"}\r".into(),
            -32000,
            "no live instance",
        ),
    ];
    for (line, code, cause) in cases {
        link.process.send(&line);
        let error = link.process.json_line()["error"].take();
        assert!(
            error["code"] == code && error["message"].as_str().unwrap().contains(cause),
            "{error}"
        );
    }
    link.process.send(r#"{"id":"mine","method":"call","params":{"args":{"a":"\ud800"}}}"#);
    assert_eq!(link.process.json_line()["id"], "mine");
    assert_eq!(link.ask("list", Value::Null)["instances"], json!([]));
}

#[test]
fn a_damaged_request_gets_one_answer_at_most_and_ends_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name arena -l role=server");
    let (labels, args) = (json!({"role": "server"}), json!({"dx": 1}));
    let valid = [
        ("list", json!({"instance": "arena", "kind": "game", "labels": labels})),
        (
            "acquire",
            json!({"needs": [{"count": 1}], "resources": ["r"], "ttl_ms": 9, "wait_ms": 0}),
        ),
        ("call", json!({"command": "move", "args": args, "wait_ms": 0, "timeout_ms": 9000})),
        ("release", json!({"lease": "none", "abandon": false, "holder": "me"})),
        ("events", json!({"since": 1, "until": 2, "follow": false})),
        ("logs", json!({"instance": "arena", "fence": 1})),
        ("tool", json!({"name": "instances_list", "arguments": {}})),
        ("cancel", json!({"id": 5})),
    ];
    let valid = valid.map(|(name, params)| json!({"id": 1, "method": name, "params": params}));
    let lines = (select(valid.to_vec()), damage()).prop_map(|(valid, damage)| {
        let mut line = damage.to_json(&valid);
        line.retain(|&byte| byte != b'\n');
        line
    });
    let outcome = TestRunner::new(seeded(25)).run(&vec(lines, 40), |lines| {
        let last = br#"{"id": "last", "method": "list"}"#;
        let input = sandbox.write("input", [&lines.join(&b'\n')[..], b"\n", last].concat());
        let mut link = sandbox.command("link");
        let finished = Finished::of(link.stdin(std::fs::File::open(input).unwrap()));
        let messages = finished.ok().lines().map(|line| serde_json::from_str(line).unwrap());
        let answers: Vec<Value> = messages.filter(|it: &Value| it["method"].is_null()).collect();
        let has_id = |line: &&Vec<u8>| {
            serde_json::from_slice(line).is_ok_and(|it: Value| !it["id"].is_null())
        };
        let least = lines.iter().filter(has_id).count();
        assert!((least..=lines.len()).contains(&(answers.len() - 1)), "{finished:#?}");
        for answer in &answers {
            let is_error = answer["error"]["data"]["code"].is_string();
            assert_ne!(answer["result"].is_object(), is_error, "{answer}");
        }
        assert!(answers.iter().any(|it| it["id"] == "last"), "{finished:#?}");
        assert!(!finished.stderr.contains("panicked"), "{finished:#?}");
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_link_that_cannot_start_says_why_in_its_protocol() {
    let sandbox = Sandbox::new();
    sandbox.write("work/gmcp.toml", "lease_ttl = 8");
    let link = sandbox.link();
    assert_eq!(link.hello["error"]["data"]["code"], "INVALID_CONFIG");
    link.process.wait().fails(2, &["gmcp.toml"]);
}

#[test]
fn a_holder_cannot_wait_without_limit_for_a_second_lease_but_can_after_losing_its_first() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (holder, _) = sandbox.hold("");
    let mut link = sandbox.link();
    let first = link.send("acquire", json!({"keep": true}));
    assert_eq!(link.refused("acquire", json!({}))["code"], "INVALID_PARAMS");
    holder.finish().ok();
    link.result(first);
    sandbox.gmcp("lease break").ok();
    link.notified("lost");
    link.ask("acquire", json!({}));
}

#[test]
fn a_call_without_a_selector_means_what_its_holder_has_acquired_and_no_earlier_game() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let mut link = sandbox.link();
    link.ask("call", json!({"instance": "game-1", "command": "reset"}));
    assert_eq!(link.refused("call", json!({"command": "reset"}))["code"], "AMBIGUOUS");
    let grant = link.ask("acquire", json!({"instance": "game-2"}));
    let answer = link.ask("call", json!({"command": "reset"}));
    assert_eq!(answer["instance"], grant["instances"][0]["id"]);
}

#[test]
fn calls_that_wait_keep_no_release_from_being_read_and_all_are_answered_at_the_end() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut link = sandbox.link();
    let lease = link.ask("acquire", json!({"holder": "a"}))["lease"].take();
    let waiting = json!({"holder": "b", "command": "reset", "wait_ms": 3_600_000});
    let calls = [(); 100].map(|()| link.send("call", waiting.clone()));
    link.ask("release", json!({"lease": lease}));
    calls.into_iter().for_each(|id| drop(link.result(id)));

    let slow = json!({"holder": "b", "command": "wait", "args": {"ms": 5000}});
    let ids = [(); 2].map(|()| link.send("call", slow.clone()));
    let answers = link.process.finish().stdout;
    for id in ids {
        assert!(answers.contains(&format!("\"id\":{id},\"error\"")), "{answers}");
    }
}

#[test]
fn a_kept_lease_outlasts_a_cancelled_release_and_its_renewals_take_no_notice() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut link = sandbox.link();
    let first = link.ask("acquire", json!({}))["lease"].take();
    link.ask("call", json!({"command": "reset"}));
    link.ask("release", json!({"lease": first}));
    sandbox.gmcp("call reset").ok();
    let lease = link.ask("acquire", json!({"keep": true}))["lease"].take();
    let slow = link.send("call", json!({"command": "wait", "args": {"ms": 900}}));
    link.send("call", json!({"command": "reset"}));
    let release = link.send("release", json!({"lease": lease}));
    assert_eq!(link.ask("cancel", json!({"id": release}))["cancelled"], true);
    assert!(link.result(slow)["notices"][0].as_str().unwrap().contains("drove sample"));
    sandbox.gmcp("lease break").ok();
    assert_eq!(link.notified("lost")["lease"], lease);
}
