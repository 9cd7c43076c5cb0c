//! Leases between separate processes.

use serde_json::Value;

use crate::support::*;

fn increment_in_parallel(game: &str, each: usize) -> Value {
    let sandbox = Sandbox::new();
    sandbox.gmcp(&format!("run --detach -- {game}")).ok();
    let increment = || {
        let lease = sandbox.acquire("");
        let score = sandbox.json(&format!("call --lease {lease} state"))["score"].as_i64().unwrap();
        sandbox.gmcp(&format!("call --lease {lease} set_score '{{\"score\":{}}}'", score + 1)).ok();
        sandbox.gmcp(&format!("lease release {lease}")).ok();
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| (0..each).for_each(|_| increment()))));
    });
    sandbox.json("call state")["score"].take()
}

#[test]
fn eight_clients_lose_no_increment() {
    assert_eq!(increment_in_parallel("GMCP sample", 3), 24);
}

#[test]
fn eight_clients_lose_none_on_a_plain_game_that_drops_its_client_for_a_second() {
    assert_eq!(increment_in_parallel("PLAIN", 3), 24);
}

mod long {
    #[test]
    #[ignore = "starts 1,600 processes"]
    fn eight_clients_of_twenty_five_increments_reach_two_hundred() {
        for game in ["GMCP sample", "PLAIN"] {
            assert_eq!(super::increment_in_parallel(game, 25), 200, "{game}");
        }
    }
}

/// Queues a `lease hold`, and returns once it has said whom it waits for.
fn queue(sandbox: &Sandbox, options: &str, behind: &str) -> Background {
    let mut waiter = sandbox.spawn(&format!("lease hold {options}"));
    waiter.await_stderr(behind);
    waiter
}

#[test]
fn waiters_are_served_in_order_and_told_who_holds() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (mut holder, mut grant) = sandbox.hold("--as first");
    let asked: Vec<_> = (0..8).map(|n| format!("w{n}")).collect();
    let waiters: Vec<_> = asked
        .iter()
        .map(|name| queue(&sandbox, &format!("--as {name}"), "held by first"))
        .collect();
    let shown = sandbox.json("registry show");
    let names: Vec<_> = shown["queue"].as_array().unwrap().iter().map(|it| &it["holder"]).collect();
    assert_eq!(serde_json::json!(names), serde_json::json!(asked));
    for (n, mut waiter) in waiters.into_iter().enumerate() {
        holder.finish().ok();
        let next = waiter.json_line();
        assert!(next["instances"][0]["fence"].as_u64() > grant["instances"][0]["fence"].as_u64());
        let row = &sandbox.ls()[0];
        assert_eq!(
            (&row["lease"]["holder"], &row["waiters"]),
            (&format!("w{n}").into(), &(7 - n).into())
        );
        (holder, grant) = (waiter, next);
    }
}

#[test]
fn a_killed_holder_and_killed_waiters_delay_nobody() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    // The TTL is far beyond the test's patience, so only the death can end this lease.
    let (holder, grant) = sandbox.hold("--as doomed --ttl 1h");
    let doomed_waiter = queue(&sandbox, "--ttl 1h", "doomed");
    let mut waiter = queue(&sandbox, "--as next", "doomed");
    drop((doomed_waiter, holder));
    waiter.json_line();
    sandbox.gmcp(&format!("lease renew {}", grant["lease"])).fails(4, &["LEASE_LOST", "ended"]);
}

#[cfg(unix)]
#[test]
fn a_frozen_holder_loses_the_lease_after_its_ttl_and_cannot_write_on_resuming() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut frozen = sandbox.agent("frozen");
    data(&frozen.tool("lease_acquire", serde_json::json!({"ttl_ms": 300})));
    signal(frozen.server.pid(), "STOP");
    let write = frozen
        .start("game_command", serde_json::json!({"command": "set_score", "args": {"score": 9}}));
    let (next, _) = sandbox.hold("--as usurper");
    next.finish().ok();
    signal(frozen.server.pid(), "CONT");
    let refused = frozen.result(write);
    assert_eq!(error_code(&refused), "LEASE_LOST");
    assert!(texts(&refused)[0].contains("usurper"));
    assert_eq!(error_code(&frozen.command("reset", Value::Null)), "LEASE_LOST", "not retaken");
    assert_eq!(sandbox.json("call state")["writes"], 0);
}

#[test]
fn the_game_itself_refuses_a_stale_fence_and_a_missing_token() {
    use std::io::{BufRead, BufReader, Write};
    let sandbox = Sandbox::new();
    let row = sandbox.sample("");
    let entry = std::fs::read(
        sandbox.path(&format!("registry/instances/{}.json", row["id"].as_str().unwrap())),
    );
    let token = serde_json::from_slice::<Value>(&entry.unwrap()).unwrap()["token"].take();
    let old = sandbox.json("lease acquire --ttl 1ms")["instances"][0]["fence"].take();
    sandbox.gmcp("call reset").ok();
    let raw = |line: String| {
        let mut stream = std::net::TcpStream::connect(row["address"].as_str().unwrap()).unwrap();
        stream.write_all((line + "\n").as_bytes()).unwrap();
        let answer = BufReader::new(stream).lines().next().and_then(Result::ok);
        answer.map(|line| serde_json::from_str::<Value>(&line).unwrap()["code"].take())
    };
    let write = r#""id":"1","command":"set_score","args":{"score":9}"#;
    assert_eq!(raw(format!(r#"{{{write},"token":{token},"fence":{old}}}"#)).unwrap(), "LEASE_LOST");
    assert_eq!(raw(format!("{{{write}}}")).unwrap(), "UNAUTHORIZED");
    assert_eq!(raw(format!("POST / HTTP/1.1\r\n\r\n{{{write},\"token\":{token}}}")), None);
    assert_eq!(sandbox.json("call state")["writes"], 0);
}

#[test]
fn a_lapsed_lease_is_lost_only_when_another_asks() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let lease = sandbox.acquire("--ttl 1ms");
    sandbox.await_row("the lapse", |row| row["lease"]["left_ms"] == 0);
    sandbox.gmcp(&format!("call --lease {lease} reset")).ok();
    sandbox.acquire("--as successor");
    for words in ["lease renew", "lease release", "call state --lease"] {
        sandbox.gmcp(&format!("{words} {lease}")).fails(4, &["LEASE_LOST", "successor"]);
    }
}

#[test]
fn the_ttl_stands_still_during_a_command() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let lease = sandbox.acquire("--ttl 1ms --as slow");
    let _call =
        sandbox.spawn(&format!("call --lease {lease} --timeout 1h wait '{{\"ms\":3600000}}'"));
    sandbox.await_row("the mutation", |row| row["state"] == "busy");
    sandbox.gmcp("lease acquire --wait 100ms").fails(4, &["BUSY", "held by slow"]);
    sandbox.gmcp(&format!("call --lease {lease} --wait 0s reset")).fails(4, &["BUSY", "wait"]);
}

#[test]
fn a_request_for_several_gets_all_or_none_and_is_not_starved() {
    let sandbox = Sandbox::new();
    sandbox.sample("-n 2");
    let (one, _) = sandbox.hold("--as one");
    let mut both = queue(&sandbox, "--as both --count 2", "held by one");
    assert_eq!(sandbox.ls().iter().filter(|row| row["lease"].is_null()).count(), 1);
    sandbox.gmcp("lease acquire --wait 0s").fails(4, &["kept for both"]);
    one.finish().ok();
    assert_eq!(both.json_line()["instances"].as_array().unwrap().len(), 2);
}

#[test]
fn a_request_that_nothing_could_satisfy_fails_or_blocks_nobody() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    sandbox.gmcp("lease acquire --count 2").fails(3, &["NO_INSTANCE", "only 1"]);
    let mut patient = queue(&sandbox, "--count 2 --wait 1h", "waiting");
    sandbox.gmcp("call --wait 0s reset").ok();
    sandbox.sample("");
    assert_eq!(patient.json_line()["instances"].as_array().unwrap().len(), 2);
}

#[test]
fn waiters_fail_when_the_last_instance_ends() {
    let sandbox = Sandbox::new();
    let game = sandbox.sample("");
    let lease = sandbox.acquire("--as first");
    let waiters = [(); 3].map(|()| queue(&sandbox, "", "first"));
    kill(&game["pid"]);
    waiters.into_iter().for_each(|waiter| waiter.wait().fails(3, &["NO_INSTANCE"]));
    sandbox.gmcp(&format!("call --lease {lease} state")).fails(3, &["INSTANCE_GONE"]);
}

#[test]
fn a_mixed_grant_comes_in_the_order_asked() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name a -l role=server -l map=dust");
    sandbox.sample("--name b -l role=client -l map=dust");
    sandbox.sample("--name c -n 2 -l role=client");
    // Taking the first that fits would give `a` to the first need, and leave no server.
    let grant =
        sandbox.json("lease acquire --need map=dust --need 2:role=client --need role=server");
    let names: Vec<_> =
        grant["instances"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["b", "c-1", "c-2", "a"]);
    sandbox.gmcp(&format!("call --lease {} state", grant["lease"])).fails(3, &["AMBIGUOUS"]);
    sandbox.gmcp(&format!("call --lease {} -i c-2 reset", grant["lease"])).ok();
}

#[test]
fn access_classes_decide_what_needs_the_lease() {
    let sandbox = Sandbox::new();
    sandbox.gmcp("run --detach -- GMCP sample --editor").ok();
    let file_write = "call --wait 0s file_write '{\"file_path\":\"a\",\"text\":\"b\"}'";
    let mut agent = sandbox.agent("implicit");
    data(&agent.command("reset", Value::Null));
    sandbox.gmcp(file_write).ok();
    let mut waiter = queue(&sandbox, "--as explicit", "implicit");
    sandbox.gmcp(file_write).fails(4, &["BUSY"]);
    agent.server.finish().ok();
    waiter.json_line();
    sandbox.gmcp("call --wait 0s state").ok();
    for refused in
        [file_write, "call --wait 0s scene_tree", "call --wait 0s reset", "call --wait 0s unlisted"]
    {
        sandbox.gmcp(refused).fails(4, &["BUSY", "explicit"]);
    }
}

#[test]
fn a_held_plain_game_is_not_dialled_by_others() {
    let sandbox = Sandbox::new();
    sandbox.gmcp("run --detach -- PLAIN").ok();
    let lease = sandbox.acquire("");
    let connections =
        || sandbox.json(&format!("call --lease {lease} state"))["connections"].as_i64().unwrap();
    let before = connections();
    assert_eq!(sandbox.json("commands")[1]["name"], "set_score");
    sandbox.gmcp("call --wait 0s state").fails(4, &["BUSY"]);
    sandbox.ls();
    assert_eq!(connections(), before + 1);
}

#[test]
fn hold_reports_a_broken_lease_and_exits_with_four() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (mut holder, _) = sandbox.hold("--as victim");
    assert_eq!(sandbox.json("lease break")["holder"], "victim");
    assert_eq!(holder.json_line()["error"]["code"], "LEASE_LOST");
    holder.wait().fails(4, &["broken"]);
}

#[cfg(unix)]
#[test]
fn hold_ends_with_its_parent_though_its_stdin_stays_open() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut parent =
        Background::of(sandbox.program("sh").args(["-c", "\"$0\" lease hold; true", GMCP]));
    parent.json_line();
    kill(parent.pid());
    sandbox.await_row("the lease to end", |row| row["lease"].is_null());
}

#[test]
fn a_request_that_has_left_the_queue_holds_nothing_back() {
    let sandbox = Sandbox::new();
    sandbox.gmcp("run --detach -- GMCP sample --editor").ok();
    let mut agent = sandbox.agent("implicit");
    data(&agent.command("reset", Value::Null));
    queue(&sandbox, "", "implicit").finish().fails(4, &["BUSY", "stdin closed"]);
    sandbox.gmcp("call --wait 0s file_write '{\"file_path\":\"a\",\"text\":\"b\"}'").ok();
}

#[test]
fn a_table_that_a_power_cut_emptied_is_no_cause_for_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    sandbox.write("registry/leases.json", "");
    let granted = sandbox.gmcp("lease acquire --wait 0s");
    assert_eq!(granted.stderr, "");
    assert_eq!(granted.ok().trim().len(), 32);
}
