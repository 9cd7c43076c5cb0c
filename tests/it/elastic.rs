//! Pools that grow while requests wait, and shrink when they are idle.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

/// `gmcp run --detach` of the sample game, under this cap.
fn run_capped(sandbox: &Sandbox, cap: &str, options: &str) -> Finished {
    let mut run = sandbox.command(&format!("run --detach {options} -- GMCP sample"));
    Finished::of(run.env("GMCP_MAX_INSTANCES", cap))
}

fn events(sandbox: &Sandbox) -> Vec<Value> {
    let lines = sandbox.gmcp("--json events");
    lines.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The most instances that were published at once.
fn peak(events: &[Value]) -> usize {
    let mut live = BTreeSet::new();
    let sizes = events.iter().map(|event| {
        let id = event["instance"]["id"].to_string();
        match event["event"].as_str().unwrap() {
            "publish" => drop(live.insert(id)),
            "withdraw" | "death" => drop(live.remove(&id)),
            _ => {}
        }
        live.len()
    });
    sizes.max().unwrap_or(0)
}

#[test]
fn twenty_clients_on_a_pool_of_0_to_4_are_served_in_order_and_leave_nothing() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "count = 0\nmax = 4\nidle_timeout = '1s'");
    assert_eq!(sandbox.json("run pool --detach"), json!([]));
    assert_eq!(sandbox.ls().len(), 0);

    let mut clients = Vec::from_iter((0..20).map(|number| {
        let mut client = sandbox.spawn(&format!("lease hold --as {number}"));
        client.await_stderr("waiting for");
        client
    }));
    clients[..4].iter_mut().for_each(|client| drop(client.json_line()));
    assert_eq!(sandbox.names(), ["pool-1", "pool-2", "pool-3", "pool-4"]);
    for (number, mut client) in clients.into_iter().enumerate() {
        if number >= 4 {
            client.json_line();
        }
        client.finish().ok();
    }
    wait_until("every copy to be stopped", || sandbox.ls().is_empty());

    let events = events(&sandbox);
    let grants =
        events.iter().filter(|event| event["event"] == "grant" && event["explicit"] == true);
    let served = grants.map(|grant| grant["holder"].as_str().unwrap().parse::<u32>().unwrap());
    assert_eq!(Vec::from_iter(served), Vec::from_iter(0..20));
    assert_eq!(peak(&events), 4);
    // It is still there for the next.
    assert_eq!(sandbox.hold("").1["instances"][0]["name"], "pool-1");
}

#[test]
fn it_starts_only_what_is_needed_and_keeps_its_count_and_whatever_is_held() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 1 --max 4 --idle-timeout 0s --reset relaunch");
    (0..3).for_each(|_| _ = sandbox.hold("").0.finish().ok());
    assert_eq!(peak(&events(&sandbox)), 1, "it grew for a copy that was only being relaunched");

    let (pair, _) = sandbox.hold("--count 2");
    let (_third, grant) = sandbox.hold("");
    assert_eq!(grant["instances"][0]["name"], "game-3");
    pair.finish().ok();
    wait_until("game-2 to go", || sandbox.names() == ["game-1", "game-3"]);
    assert_eq!(peak(&events(&sandbox)), 3);
    sandbox.gmcp("lease acquire --count 5").fails(3, &["5 instances are needed"]);
}

#[test]
fn a_waiter_is_told_whether_it_waits_for_a_launch_a_holder_or_the_cap() {
    let sandbox = Sandbox::new();
    run_capped(&sandbox, "1", "--name a -n 0 --max 1 --idle-timeout 0s").ok();
    run_capped(&sandbox, "1", "--name b -n 0 --max 1").ok();
    let mut first = sandbox.spawn("lease hold -i a --as first");
    first.await_stderr("launched");
    first.json_line();
    sandbox.gmcp("lease acquire -i a --wait 0s").fails(4, &["a-1", "held by first"]);

    let mut second = sandbox.spawn("lease hold -i b");
    second.await_stderr("b-1, kept from starting by the cap of 1");
    assert_eq!(sandbox.names(), ["a-1"]);
    first.finish().ok();
    assert_eq!(second.json_line()["instances"][0]["name"], "b-1");
    assert_eq!(peak(&events(&sandbox)), 1);
}

#[test]
fn a_request_for_more_than_the_cap_allows_fails_and_two_that_share_the_cap_take_turns() {
    let sandbox = Sandbox::new();
    let warned = run_capped(&sandbox, "3", "--name a -n 0 --max 4 --idle-timeout 0s");
    warned.fails(0, &["only 3 copies", "GMCP_MAX_INSTANCES"]);
    sandbox.gmcp("lease acquire -i a --count 4").fails(3, &["NO_INSTANCE"]);

    run_capped(&sandbox, "3", "--name b -n 0 --max 3 --idle-timeout 0s").ok();
    let both = ["a", "b"].map(|it| sandbox.spawn(&format!("exec -i {it} --count 3 -- GMCP ls")));
    both.into_iter().for_each(|job| _ = job.wait().ok());
    assert_eq!(peak(&events(&sandbox)), 3);
}

#[test]
fn copies_that_could_start_are_counted_and_not_named() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "count = 0\nmax = 3");
    let started = sandbox.gmcp("run pool --detach");
    assert_eq!(started.ok(), "");
    assert!(started.stderr.contains("up to 3 will start on demand"), "{started:#?}");
    sandbox.gmcp("call reset").ok();
    let stopped = sandbox.gmcp("stop --all");
    assert_eq!(stopped.ok(), "stopped pool-1, and withdrew 2 that could start on demand\n");
}

#[test]
fn a_command_or_an_agent_gets_a_copy_from_an_empty_pool_and_starts_no_second_pool() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "count = 0\nmax = 2\nidle_timeout = '0s'");
    let served = sandbox.serve_http("");
    let agent = served.session("agent");
    assert_eq!(data(&agent.tool("game_connect", json!({})))["instance"]["name"], "pool-1");
    data(&agent.tool("game_command", json!({"command": "reset"})));
    // The server, whose pool it is, goes on.
    agent.send("DELETE", "").answer();
    wait_until("the copy to be stopped", || sandbox.ls().is_empty());

    sandbox.gmcp("call reset").ok();
    wait_until("the copy to be stopped", || sandbox.ls().is_empty());
    data(&sandbox.agent("other").tool("game_connect", json!({})));
    assert_eq!(sandbox.json("stop --all")["stopped"], json!(["pool-1", "pool-2"]));
    sandbox.gmcp("lease acquire").fails(3, &["NO_INSTANCE"]);
}

#[test]
fn what_an_agent_launches_counts_against_the_cap() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "");
    run_capped(&sandbox, "1", "--name other --project .. -n 0 --max 1").ok();
    let (_holder, _) = sandbox.hold("-i other");
    let mut agent = Agent::of(sandbox.command("serve").env("GMCP_MAX_INSTANCES", "1"), "agent");
    let refused = agent.tool("game_connect", json!({"timeout_ms": 300}));
    assert_eq!(error_code(&refused), "BUSY");
    assert!(texts(&refused)[0].contains("GMCP_MAX_INSTANCES"), "{refused}");
    sandbox.gmcp("stop -i other --force").ok();
    assert_eq!(data(&agent.tool("game_connect", json!({})))["launched"], true);
}

#[test]
fn a_copy_that_does_not_start_fails_its_waiter_with_the_cause_and_the_pool_lives_on() {
    let sandbox = Sandbox::new();
    let program = format!("game{}", std::env::consts::EXE_SUFFIX);
    sandbox.profile(&[&format!("./{program}")], "count = 0\nmax = 3");
    sandbox.json("run pool --detach");
    sandbox.gmcp("lease acquire").fails(3, &["does not start", "cannot start", &program]);
    std::fs::copy(example("plain-game"), sandbox.path("work/draft")).unwrap();
    std::fs::rename(sandbox.path("work/draft"), sandbox.path("work").join(program)).unwrap();
    sandbox.acquire("--wait 2m");
}

#[test]
fn a_size_that_cannot_be_meant_is_refused() {
    let sandbox = Sandbox::new();
    for (options, cause) in [
        ("-n 0", "add max"),
        ("-n 3 --max 2", "less than 3"),
        ("-n 0 --max 0", "at least 1"),
        ("--max 2000", "limit of 1024"),
        ("--idle-timeout 5s", "without max"),
    ] {
        sandbox.gmcp(&format!("run {options} -- GMCP sample")).fails(2, &[cause]);
    }
    run_capped(&sandbox, "many", "--max 2").fails(2, &["GMCP_MAX_INSTANCES", "whole number"]);
    // A count on the command line wins over the profile's limit.
    sandbox.profile(&[GMCP, "sample"], "count = 0\nmax = 1");
    assert_eq!(sandbox.json("run pool -n 2 --detach").as_array().unwrap().len(), 2);
}

#[test]
fn an_agents_pool_keeps_its_spares_for_the_next_agent_and_promises_no_more_than_the_cap() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "count = 1\nmax = 3");
    let agent = |name| Agent::of(sandbox.command("serve").env("GMCP_MAX_INSTANCES", "2"), name);
    let (mut first, mut second) = (agent("first"), agent("second"));
    for agent in [&mut first, &mut second] {
        data(&agent.tool("game_connect", serde_json::json!({})));
    }
    first.server.finish().ok();
    sandbox.gmcp("lease acquire --count 3").fails(3, &["NO_INSTANCE"]);
    assert_eq!(sandbox.hold("--count 2").1["instances"].as_array().unwrap().len(), 2);
}
