//! What every holder leaves behind, and replaying it, with the sample game.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

fn records(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.json("records").as_array().unwrap().clone()
}

fn file_of(sandbox: &Sandbox, row: &Value) -> PathBuf {
    sandbox.path(&format!("registry/records/{}.jsonl", row["id"].as_str().unwrap()))
}

fn text_of(sandbox: &Sandbox, row: &Value) -> String {
    std::fs::read_to_string(file_of(sandbox, row)).unwrap()
}

/// With a game that has been played from the command line.
fn played() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("work/gmcp.toml", format!("[profiles.default]\ncommand = [{GMCP:?}, 'sample']"));
    sandbox.gmcp("run --detach").ok();
    for command in ["set_score score=7", "move dx=1", "state"] {
        sandbox.gmcp(&format!("call {command}")).ok();
    }
    sandbox
}

#[test]
fn each_front_end_leaves_one_record_for_each_holder_and_no_secret() {
    let sandbox = played();
    let mut agent = sandbox.agent("ada");
    (0..2).for_each(|_| _ = data(&agent.command("move", json!({"dx": 1}))));
    agent.tool("lease_release", json!({}));
    let lease = sandbox.acquire("--as bob");
    sandbox.gmcp(&format!("call --lease {lease} reset")).ok();
    sandbox.gmcp(&format!("call --lease {lease} set_score score=high")).fails(2, &[]);
    sandbox.gmcp(&format!("lease release {lease}")).ok();
    Finished::of(sandbox.command("call reset").env("GMCP_RECORD", "0")).ok();

    let rows = records(&sandbox);
    let holders = rows.iter().map(|row| (row["holder"].as_str().unwrap(), &row["commands"]));
    let holders =
        Vec::from_iter(holders.map(|(name, count)| (&name[..3], count.as_u64().unwrap())));
    assert_eq!(holders, [("bob", 2), ("ada", 2), ("the", 3)]);
    let all = String::from_iter(rows.iter().map(|row| text_of(&sandbox, row)));
    let entry = format!("registry/instances/{}.json", sandbox.ls()[0]["id"].as_str().unwrap());
    let entry: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path(&entry)).unwrap()).unwrap();
    assert!(!all.contains(entry["token"].as_str().unwrap()) && !all.contains(&lease), "{all}");
    assert!(all.contains(r#""args":{"score":7}"#) && all.contains("INVALID_PARAMS"), "{all}");
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(file_of(&sandbox, &rows[0]).metadata().unwrap().permissions().mode() & 0o77, 0);
    }
    // It begins with what the others had done in that game.
    assert_eq!(sandbox.json("replay last")["steps"], 7);
}

#[test]
fn a_replay_names_the_first_step_that_differs_and_leaves_nothing() {
    let sandbox = played();
    let row = records(&sandbox).remove(0);
    let replayed = sandbox.gmcp("replay last");
    assert!(replayed.ok().contains("no difference in 3 steps"), "{replayed:?}");
    assert!(replayed.ok().contains("the clock was real"), "{replayed:?}");

    let text = text_of(&sandbox, &row);
    let edited = text.replace(r#""args":{"score":7}"#, r#""args":{"score":8}"#);
    // As an editor on Windows saves it.
    sandbox.write("work/edited.jsonl", format!("\u{feff}{}", edited.replace('\n', "\r\n")));
    let replayed = sandbox.gmcp("replay edited.jsonl");
    replayed.fails(1, &[]);
    assert!(replayed.stdout.contains("step 1 differs, set_score"), "{replayed:?}");
    assert!(replayed.stdout.contains("its answer.score was 7, and is 8"), "{replayed:?}");
    assert_eq!((sandbox.ls().len(), records(&sandbox).len()), (1, 1));
    assert_eq!(sandbox.json("call state")["score"], 7);
}

#[test]
fn what_is_no_record_or_could_run_code_is_refused() {
    let sandbox = played();
    let text = text_of(&sandbox, &records(&sandbox)[0]);
    let with_save = |name: &str, base64: &str| {
        let saves = json!({"copy": {"of": "/nowhere", "files": {name: base64}}});
        text.replace(r#""saves":"empty""#, &format!(r#""saves":{saves}"#))
    };
    for (contents, words) in [
        (String::new(), "it is no record"),
        (text.replace(r#""version":1"#, r#""version":2"#), "format version 2"),
        (
            text.replace(r#"{"score":7}"#, r#"{"source_\u0063ode":""}"#),
            "step 1 could bring a script",
        ),
        (with_save("../outside", "AA=="), "is damaged"),
        (with_save("mod.GD", "AA=="), "could bring a script"),
    ] {
        sandbox.write("work/given.jsonl", contents);
        sandbox.gmcp("replay given.jsonl").fails(2, &[words]);
    }
    sandbox.gmcp("replay nothing").fails(2, &["there is no record nothing", "gmcp records"]);
    sandbox.gmcp("replay last --video x.mp4").fails(2, &[".avi"]);
}

#[test]
fn a_crash_is_the_last_step_of_the_run_that_led_to_it() {
    let sandbox = played();
    let call = sandbox.spawn("call --timeout 1h wait ms=3600000");
    kill(&sandbox.await_row("the wait", |row| row["mutation"]["command"] == "wait")["pid"]);
    wait_until("its end", || sandbox.ls().is_empty());
    call.wait();
    let rows = records(&sandbox);
    assert_eq!(
        (rows.len(), &rows[0]["commands"], &rows[0]["verdict"]),
        (1, &json!(4), &json!("errors"))
    );
}

#[test]
fn a_game_that_a_pool_had_reset_is_reset_for_its_replay_and_last_is_the_projects_own() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "reset = { command = 'set_score', args = { score = 7 } }");
    sandbox.gmcp("run pool --detach").ok();
    for _ in 0..2 {
        for words in ["lease acquire", "call state", "lease release"] {
            sandbox.gmcp(&format!("{words} --as ada")).ok();
        }
    }
    assert!(text_of(&sandbox, &records(&sandbox)[0]).contains(r#""data":{"x":1,"y":1,"score":7"#));
    assert_eq!(sandbox.json("replay last")["steps"], 1);
    sandbox.write("other/gmcp.toml", "");
    sandbox.gmcp("replay last --project ../other").fails(2, &["there is no record last"]);
}

#[test]
fn a_record_that_cannot_be_written_fails_no_command() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    sandbox.write("registry/records", "in the way");
    sandbox.gmcp("call set_score score=7").fails(0, &["cannot keep the record"]);
    let lease = sandbox.acquire("");
    assert_eq!(sandbox.json(&format!("call --lease {lease} state"))["score"], 7);
}

#[test]
fn a_failure_carries_its_record_also_from_a_remote() {
    let (client, host) = (Sandbox::new(), Sandbox::new());
    client.reach("box", &host);
    host.sample("");
    let mut link = Link::of(client.command("link").env("GMCP_REMOTE", "box"));
    let lease = link.ask("acquire", json!({"keep": true}))["lease"].take();
    link.ask("call", json!({"lease": lease, "command": "set_score", "args": {"score": 7}}));
    let verdict = json!({"lease": lease, "failed": true, "report": client.path("evidence")});
    let report = link.ask("verdict", verdict)["reports"][0].take();
    let row = client.json("records --remote box")[0].take();
    assert_eq!((&row["verdict"], &row["host"]), (&json!("failed"), &json!("box")));
    assert!(report.to_string().contains(&format!("record {}", row["id"].as_str().unwrap())));
    let folder = PathBuf::from(report["folder"].as_str().unwrap());
    let carried = std::fs::read_to_string(folder.join("record.jsonl")).unwrap();
    assert!(carried.contains(r#"{"score":7}"#) && folder.join("record.html").is_file());
    client.gmcp("show last --remote box --out page.html").ok();
    assert!(std::fs::read_to_string(client.path("work/page.html")).unwrap().contains("set_score"));
}

#[test]
fn a_restart_stays_in_its_record_and_neither_it_nor_a_stop_is_a_loss() {
    let sandbox = played();
    for words in ["restart", "call state", "restart --as ada", "stop --as ada", "run --detach"] {
        sandbox.gmcp(words).ok();
    }
    for words in ["lease acquire", "restart", "stop"] {
        sandbox.gmcp(&format!("{words} --as bob")).ok();
    }
    sandbox.ls();
    let events = sandbox.gmcp("events");
    assert!(!events.ok().contains("loss") && events.ok().contains("work"), "{events:?}");
    let first = records(&sandbox).pop().unwrap();
    let replayed = sandbox.json(&format!("replay {}", first["id"].as_str().unwrap()));
    assert_eq!((&replayed["steps"], &replayed["difference"]), (&json!(4), &Value::Null));
}

#[test]
fn the_live_table_and_the_journal_tell_two_worktrees_apart() {
    let sandbox = Sandbox::new();
    for checkout in ["fix-jump", "new-boss"] {
        sandbox.write(&format!("{checkout}/.git"), "gitdir: ../first/.git/worktrees/it");
        sandbox.write(&format!("{checkout}/game/gmcp.toml"), "");
        sandbox.sample(&format!("--project ../{checkout}/game"));
    }
    let mut watch = sandbox.spawn("ls --watch");
    let table = String::from_iter(
        std::iter::repeat_with(|| watch.line()).filter(|it| it.contains("127.0.0.1")).take(2),
    );
    for view in [table.as_str(), sandbox.gmcp("events").ok()] {
        assert!(view.contains("fix-jump") && view.contains("new-boss"), "{view}");
    }
}
