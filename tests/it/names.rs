//! `--as NAME`: a command line that keeps its instance, its scene and its lease.

use serde_json::json;

use crate::support::*;

#[test]
fn a_name_keeps_the_game_that_it_has_changed_until_it_lets_go() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    sandbox.gmcp("call --as ada state").ok();
    assert!(sandbox.ls()[0]["lease"].is_null());
    sandbox.gmcp("call --as ada set_score score=7").ok();
    let lease = sandbox.ls()[0]["lease"].take();
    assert!(lease["holder"] == "ada" && lease["left_ms"].as_u64() > Some(8000), "{lease}");
    for other in ["", "--as bob"] {
        sandbox.gmcp(&format!("call {other} --wait 0s reset")).fails(4, &["held by ada"]);
    }
    Finished::of(sandbox.command("call --wait 0s move dx=1").env("GMCP_HOLDER", "ada")).ok();
    sandbox.gmcp("lease release").fails(2, &["--as"]);
    sandbox.gmcp("lease release --as ada").ok();
    sandbox.gmcp("call --as bob --wait 0s reset").ok();
    sandbox.gmcp("stop --as ada").fails(4, &["held by bob"]);
    sandbox.gmcp("stop --as bob").ok();
    sandbox.sample("");
    sandbox.gmcp("call --as bob state").ok();
}

#[test]
fn commands_of_one_name_that_start_together_do_not_wait_for_each_other() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (holder, _) = sandbox.hold("--as first");
    let mut calls = [1, 2].map(|n| sandbox.spawn(&format!("call --as ada set_score score={n}")));
    calls.iter_mut().for_each(|call| drop(call.await_stderr("first")));
    holder.finish().ok();
    calls.into_iter().for_each(|call| _ = call.wait().ok());
    assert_eq!(sandbox.json("call state")["writes"], 2);
}

#[test]
fn a_name_that_was_silent_for_too_long_is_told_who_drove() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    Finished::of(sandbox.command("call --as ada reset").env("GMCP_LEASE_TTL", "200ms")).ok();
    sandbox.gmcp("call --as bob reset").ok();
    sandbox.gmcp("lease release --as bob").ok();
    sandbox.gmcp("call --as ada reset").fails(0, &["bob drove"]);
}

#[test]
fn a_name_uses_its_lease_without_the_handle_and_a_lost_one_fails_until_it_asks_again() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name arena -n 2");
    let grant = sandbox.json("lease acquire --as ada -i arena-2");
    assert_eq!(grant["ttl_ms"], 120_000);
    sandbox.gmcp("call --as ada --wait 0s set_score score=7").ok();
    assert_eq!(sandbox.json("call -i arena-2 state")["score"], 7);
    assert_eq!(sandbox.json("lease renew --as ada")["lease"], grant["lease"]);
    sandbox.gmcp("restart --as ada").ok();
    sandbox.gmcp("call -i arena-2 --wait 0s reset").fails(4, &["held by ada"]);
    sandbox.gmcp("call --as ada --wait 0s reset").ok();

    sandbox.gmcp("lease break -i arena-2").ok();
    for _ in 0..2 {
        sandbox.gmcp("call --as ada reset").fails(4, &["LEASE_LOST", "gmcp lease acquire"]);
    }
    sandbox.gmcp("lease release --as ada").ok();
    let lease = sandbox.acquire("--as ada");
    sandbox.gmcp(&format!("lease release {lease}")).ok();
    sandbox.gmcp("call --as ada state").fails(3, &["AMBIGUOUS"]);
    sandbox.hold("--as ada").0.finish().ok();
    sandbox.gmcp("call --as ada state").fails(3, &["AMBIGUOUS"]);
}

#[test]
fn a_name_stays_with_its_instance_through_a_lease_and_a_restart_and_is_told_of_its_end() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name arena -n 2 --reset reset");
    sandbox.gmcp("call --as ada -i arena-2 set_score score=7").ok();
    sandbox.gmcp("restart --as ada").fails(0, &[]);
    sandbox.gmcp("call -i arena-2 --wait 0s reset").fails(4, &["held by ada"]);
    sandbox.gmcp("call --as ada set_score score=8").ok();
    assert_eq!(sandbox.json("lease acquire --as ada --wait 1m")["instances"][0]["name"], "arena-2");
    assert_eq!(sandbox.json("call --as ada state")["score"], 8);

    sandbox.gmcp("call --as bob -i arena-1 state").ok();
    sandbox.gmcp("stop -i arena-1").ok();
    sandbox.gmcp("call --as bob state").fails(3, &["INSTANCE_GONE", "arena-1"]);
    assert_eq!(sandbox.json("call --as bob state")["score"], 8);
}

#[test]
fn one_name_in_two_projects_has_a_game_in_each() {
    let sandbox = Sandbox::new();
    for (score, folder) in [(1, "one"), (2, "two")] {
        sandbox.write(&format!("{folder}/gmcp.toml"), "");
        sandbox.sample(&format!("--project ../{folder}"));
        let mut call = sandbox.command(&format!("call --as me set_score score={score}"));
        Finished::of(call.current_dir(sandbox.path(folder))).ok();
    }
    let in_one = |words| Finished::of(sandbox.command(words).current_dir(sandbox.path("one")));
    assert_eq!(in_one("call --as me state").json()["score"], 1);
    in_one("lease release --as me").ok();
    assert_eq!(sandbox.ls().iter().filter(|row| row["lease"]["holder"] == "me").count(), 1);
}

#[test]
fn a_remote_remembers_a_name_too() {
    let (client, host) = (Sandbox::new(), Sandbox::new());
    client.reach("box", &host);
    host.sample("--name arena -n 2");
    client.gmcp("call --remote box --as ada -i arena-2 set_score score=7").ok();
    host.gmcp("call -i arena-2 --wait 0s reset").fails(4, &["held by ada from"]);
    assert_eq!(client.json("call --remote box --as ada state")["score"], 7);
    client.gmcp("lease release --remote box --as ada").ok();
    host.gmcp("call -i arena-2 --wait 0s reset").ok();
}

fn editor() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json("run --detach -- GMCP sample --editor");
    sandbox.write("work/gmcp.toml", "lease_ttl = \"20ms\"");
    sandbox
}

#[test]
fn each_name_edits_its_own_scene() {
    let sandbox = editor();
    sandbox.gmcp("call --as stays files").ok();
    sandbox.gmcp("call --as moves scene_open file_path=res://other.tscn").ok();
    for words in ["node_add name=NAME1", "node_add name=NAME2", "scene_save"] {
        for name in ["stays", "moves"] {
            sandbox.gmcp(&format!("call --as {name} {}", words.replace("NAME", name))).ok();
        }
    }
    let saved = json!({"res://main.tscn": "stays1\nstays2", "res://other.tscn": "moves1\nmoves2"});
    assert_eq!(sandbox.json("call files"), saved);
}

#[test]
fn a_shell_without_a_name_must_name_its_scene_once_another_has_opened_one() {
    let sandbox = editor();
    sandbox.gmcp("call scene_open file_path=res://mine.tscn").ok();
    sandbox.gmcp("call node_add name=first").ok();
    let mut agent = sandbox.agent("other");
    data(&agent.command("scene_open", json!({"file_path": "res://theirs.tscn"})));
    for edit in ["node_add name=lost", "scene_save"] {
        sandbox
            .gmcp(&format!("call {edit}"))
            .fails(2, &["theirs.tscn", "other", "--scene", "--as"]);
    }
    let read = sandbox.gmcp("call scene_tree");
    read.fails(0, &["this ran in res://theirs.tscn"]);
    assert_eq!(read.json()["nodes"], json!([]));
    let added = sandbox.json("call --scene res://mine.tscn node_add name=second");
    assert_eq!(added["nodes"], json!(["first", "second"]));
}

#[test]
fn so_must_a_request_without_a_session() {
    let sandbox = editor();
    let served = sandbox.serve_http("");
    let call = |arguments| served.json_only().tool("game_command", arguments);
    data(&call(json!({"command": "scene_open", "args": {"file_path": "res://a.tscn"}})));
    let mut add = json!({"command": "node_add", "args": {"name": "n"}});
    let refused = call(add.clone());
    assert!(error_code(&refused) == "INVALID_PARAMS" && texts(&refused)[0].contains("`scene`"));
    add["scene"] = "res://b.tscn".into();
    assert_eq!(data(&call(add)), json!({"scene": "res://b.tscn", "nodes": ["n"]}));
}
