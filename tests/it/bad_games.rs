//! Games that answer badly.

use std::io::Write;

use serde_json::json;

use crate::support::*;

#[test]
fn a_broken_answer_is_named_and_harms_no_other_instance() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name good");
    let lease = sandbox.acquire("-i good");
    let cases = [
        ("garbage", b"<html>\xff\n".to_vec(), "not the JSON expected"),
        ("half", br#"{"id":"#.to_vec(), "half a line"),
        ("foreign", b"{\"id\":\"x\",\"success\":true}\n".to_vec(), "foreign id"),
        ("mute", Vec::new(), "closed it without a reply"),
        ("deep", format!("{{\"data\":{}\n", "[".repeat(200)).into(), "128 levels"),
        ("long", vec![b'x'; (64 << 20) + 2], "64 MiB"),
    ];
    for (name, bytes, cause) in cases {
        let fake = sandbox.fake(name, move |_, stream| stream.write_all(&bytes).ok().and(None));
        sandbox
            .gmcp(&format!("call -i {name} --timeout 2m go"))
            .fails(5, &["OUTCOME_UNKNOWN", cause]);
        assert_eq!(fake.received("go"), 1);
    }
    sandbox.gmcp(&format!("call --lease {lease} reset")).ok();
}

#[test]
fn a_stray_line_before_the_reply_is_passed_over() {
    let sandbox = Sandbox::new();
    let _fake = sandbox.fake("chatty", |request, stream| {
        stream.write_all(b"\r\n{\"id\":\"old\",\"success\":true,\"data\":1}\r\n").ok()?;
        Fake::reply(request, stream, json!(2))
    });
    assert_eq!(sandbox.json("call go"), 2);
}

#[test]
fn a_games_own_code_is_passed_on_unless_gmcp_promises_something_by_it() {
    let sandbox = Sandbox::new();
    let _fake = sandbox.fake("no", |request, stream| {
        let code = &request["command"];
        let reply = json!({
            "id": request["id"], "success": false, "error": "no", "code": code, "hint": "h",
        });
        writeln!(stream, "{reply}").ok()
    });
    sandbox.gmcp("call TOO_BIG").fails(1, &["TOO_BIG: no", "hint: h"]);
    sandbox.gmcp("call INVALID_PARAMS").fails(2, &["INVALID_PARAMS"]);
    sandbox.gmcp("call TIMEOUT").fails(1, &["COMMAND_FAILED"]);
}

#[test]
fn a_games_text_stays_text() {
    let sandbox = Sandbox::new();
    let nasty = "\u{1b}[2J\u{9b}\u{202e}";
    let _fake = sandbox.fake(nasty, move |request, stream| match request["command"].as_str()? {
        "data" => Fake::reply(request, stream, json!(nasty)),
        _ => writeln!(stream, "{}", json!({"id": request["id"], "success": false, "error": nasty}))
            .ok(),
    });
    for words in ["ls", "ls --json", "registry show", "call data", "call error", "lease break"] {
        let shown = sandbox.gmcp(words);
        let all = shown.stdout + &shown.stderr;
        assert!(
            all.contains("[2J") && !all.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{words}: {all}"
        );
    }
    assert_eq!(sandbox.json("call data"), nasty);
}

#[test]
fn pages_are_followed_to_the_end_and_not_in_a_circle() {
    let sandbox = Sandbox::new();
    let _fake = sandbox.fake("paged", |request, stream| {
        let at = request["args"]["offset"].as_u64().unwrap_or(0);
        let next = if request["command"] == "circle" { 1 } else { at + 1 };
        Fake::reply(request, stream, json!({"at": at, "has_more": at < 2, "next_offset": next}))
    });
    assert_eq!(sandbox.gmcp("call --all-pages read").ok().lines().count(), 3);
    sandbox.gmcp("call --all-pages circle").fails(1, &["PROTOCOL_ERROR", "cursor"]);
}

#[test]
fn a_game_that_exits_mid_command_is_an_unknown_outcome_unless_that_was_expected() {
    let sandbox = Sandbox::new();
    sandbox.gmcp("run --detach --name game -n 2 -- PLAIN").ok();
    sandbox.gmcp("call -i game-1 exit").fails(5, &["OUTCOME_UNKNOWN"]);
    sandbox.gmcp("call -i game-2 --expect-exit exit").ok();
    wait_until("both to go", || sandbox.ls().is_empty());
}

#[test]
fn large_images_reach_an_agent_as_sent_even_if_they_are_not_base64() {
    let sandbox = Sandbox::new();
    let images = ["QUJD", "Q\"J\\", "Q\nJD", "REVG"].map(|unit| unit.repeat(100_000));
    let more = images.clone().map(|image| json!({"image": image, "mime_type": "image/png"}));
    let _fake = sandbox.fake("painter", move |request, stream| {
        let reply = json!({"id": request["id"], "success": true, "more_images": more});
        stream.write_all(format!("{reply}\n").as_bytes()).ok()
    });
    let result = sandbox.agent("agent").command("paint", json!({}));
    for (place, image) in images.iter().enumerate() {
        assert!(result["content"][1 + place]["data"] == *image, "image {place} differs");
    }
}

#[test]
fn a_command_that_an_addon_of_another_release_refuses_names_that_addon() {
    use std::io::Write;
    let sandbox = Sandbox::new();
    let _game = sandbox.fake("game", |request, stream| {
        let reply = json!({"id": request["id"], "success": false, "code": "UNKNOWN_COMMAND"});
        writeln!(stream, "{reply}").ok()
    });
    let file = format!("registry/instances/{}.json", sandbox.ls()[0]["id"].as_str().unwrap());
    let mut entry: serde_json::Value =
        std::fs::read_to_string(sandbox.path(&file)).unwrap().parse().unwrap();
    for (version, is_named) in [("0.2.0", true), (env!("CARGO_PKG_VERSION"), false)] {
        entry["addon_version"] = version.into();
        sandbox.write(&file, entry.to_string());
        let refused = sandbox.gmcp("call snapshot");
        refused.fails(1, &["UNKNOWN_COMMAND"]);
        assert_eq!(refused.stderr.contains("gmcp init godot"), is_named, "{refused:?}");
    }
}
