//! Requests take effect in the order in which they arrived, and no client waits for itself.

use serde_json::{Value, json};

use crate::support::*;

/// The scores that the sample game has been told to set, in order.
fn scores_set(sandbox: &Sandbox, expected: usize) -> Vec<u64> {
    eventually("the game's log", || {
        let log = sandbox.gmcp("logs").stdout;
        let args = log.lines().filter_map(|line| line.strip_prefix("set_score "));
        let scores = args.map(|it| serde_json::from_str::<Value>(it).unwrap()["score"].as_u64());
        scores.collect::<Option<Vec<_>>>().filter(|scores| scores.len() == expected)
    })
}

fn start(agent: &mut Agent, command: &str, args: Value) -> u64 {
    agent.start("game_command", json!({"command": command, "args": args}))
}

#[test]
fn pipelined_commands_run_in_order_and_each_read_sees_the_write_before_it() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut agent = sandbox.agent("agent");
    // With an implicit lease, and then with an explicit one that is asked for in the same breath.
    for scores in [0..20, 20..40] {
        let sent = Vec::from_iter(scores.map(|score| {
            start(&mut agent, "wait", json!({"ms": 3}));
            start(&mut agent, "set_score", json!({"score": score}));
            (score, start(&mut agent, "state", json!({})))
        }));
        agent.start("lease_acquire", json!({}));
        for (score, read) in sent {
            assert_eq!(data(&agent.result(read))["score"], score);
        }
    }
    assert_eq!(scores_set(&sandbox, 40), Vec::from_iter(0..40));
}

#[test]
fn senders_under_one_lease_take_their_turns_as_they_came() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let lease = sandbox.acquire("");
    let slow = sandbox.spawn(&format!("call --lease {lease} --timeout 10m wait '{{\"ms\":4000}}'"));
    sandbox.await_row("the mutation", |row| row["state"] == "busy");
    let senders = Vec::from_iter((0..6).map(|score| {
        let words = format!("call --lease {lease} --wait 2m set_score '{{\"score\":{score}}}'");
        let mut sender = sandbox.spawn(&words);
        // It waits, unless the machine is so slow that its turn has come already.
        wait_until("it to be in line", || {
            let record = sandbox.path("registry/activity").read_dir().unwrap().next().unwrap();
            let record = std::fs::read_to_string(record.unwrap().path()).unwrap();
            record.contains(&format!("\"{}-", sender.pid())) || sender.has_ended()
        });
        sender
    }));
    for call in senders.into_iter().chain([slow]) {
        call.wait().ok();
    }
    assert_eq!(scores_set(&sandbox, 6), Vec::from_iter(0..6));
}

#[test]
fn a_command_sent_behind_a_waiting_acquire_runs_under_that_lease_and_before_its_release() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    for instance in [json!("game-2"), Value::Null] {
        let (holder, _) = sandbox.hold("-i game-2");
        let mut agent = sandbox.agent("agent");
        let acquire = agent.start("lease_acquire", json!({"instance": "game-2"}));
        let command =
            agent.start("game_command", json!({"command": "reset", "instance": instance}));
        let release = agent.start("lease_release", json!({}));
        agent.next(|message| message["params"]["progressToken"] == command);
        holder.finish().ok();
        for id in [acquire, command] {
            data(&agent.result(id));
        }
        assert_eq!(data(&agent.result(release))["released"], true);
        assert!(sandbox.ls().iter().all(|row| row["lease"].is_null()));
    }
    assert_eq!(sandbox.gmcp("--json events").stdout.matches(r#""event":"grant""#).count(), 4);
}

#[test]
fn asking_twice_for_one_of_a_pool_gives_the_same_lease_and_says_so() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let mut agent = sandbox.agent("agent");
    let asked = [(); 2].map(|()| agent.start("lease_acquire", json!({"instance": "game"})));
    let [first, second] = asked.map(|id| agent.result(id));
    assert_eq!(data(&first), data(&second));
    assert!(texts(&second)[1].contains("already"), "{second}");
    assert_eq!(sandbox.ls().iter().filter(|row| !row["lease"].is_null()).count(), 1);
}

#[test]
fn a_request_about_another_game_cuts_no_earlier_command_short() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let mut agent = sandbox.agent("agent");
    for tool in ["lease_acquire", "game_connect"].repeat(5) {
        let write = json!({"instance": "game-1", "command": "reset"});
        data(&agent.tool("game_command", write.clone()));
        let mut sent = [(); 3].map(|()| agent.start("game_command", write.clone())).to_vec();
        sent.push(agent.start(tool, json!({"instance": "game-2"})));
        sent.into_iter().for_each(|id| drop(data(&agent.result(id))));
        data(&agent.tool("lease_release", json!({})));
    }
}

#[test]
fn a_read_passes_a_write_only_if_that_waits_for_another_client_and_then_says_so() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "reset = { command = 'wait', args = { ms = 700 } }");
    sandbox.json("run pool --detach");
    let mut agent = sandbox.agent("agent");
    sandbox.hold("").0.finish().ok();
    start(&mut agent, "set_score", json!({"score": 7}));
    assert_eq!(data(&agent.command("state", json!({})))["score"], 7, "it passed, during a reset");

    data(&agent.tool("lease_release", json!({})));
    let (_holder, _) = sandbox.hold("--as other");
    start(&mut agent, "set_score", json!({"score": 8}));
    let read = agent.command("state", json!({}));
    assert_eq!(data(&read)["score"], 7);
    assert!(texts(&read).concat().contains("read before your \"set_score\""), "{read}");
}

#[test]
fn an_agent_that_asks_for_more_than_the_others_is_told_to_release_first() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let mut agent = sandbox.agent("agent");
    data(&agent.tool("lease_acquire", json!({"instance": "game-1"})));
    let both = agent.tool("lease_acquire", json!({"instance": "game", "count": 2}));
    assert!(texts(&both)[0].contains("hold yourself"), "{both}");
}

#[test]
fn a_read_and_a_write_keep_their_places_in_a_game_that_stalls() {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{TcpListener, TcpStream};
    use std::sync::mpsc::RecvTimeoutError;
    use std::time::Duration;

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (sandbox, port) = (Sandbox::new(), listener.local_addr().unwrap().port());
    let (stop, stopped) = std::sync::mpsc::channel::<()>();
    let game = std::thread::spawn(move || {
        let (mut clients, mut ran) = (Vec::<(BufReader<TcpStream>, String)>::new(), Vec::new());
        let commands = [("look", "read"), ("stall", "read"), ("change", "write")]
            .map(|(name, access)| json!({"name": name, "access": access}));
        while stopped.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
            while let Ok((stream, _)) = listener.accept() {
                stream.set_nonblocking(true).unwrap();
                clients.push((BufReader::new(stream), String::new()));
            }
            let mut requests = Vec::new();
            for (place, (client, line)) in clients.iter_mut().enumerate() {
                if client.read_line(line).is_ok() && line.ends_with('\n') {
                    requests.push((place, std::mem::take(line).parse::<Value>().unwrap()));
                }
            }
            // The worst order that a game could choose.
            requests.sort_by_key(|(_, it)| std::cmp::Reverse(it["args"]["n"].as_u64()));
            for (place, request) in requests {
                ran.extend(request["args"]["n"].as_u64());
                let data = json!({"gmcp": 1, "commands": commands});
                let reply = json!({"id": request["id"], "success": true, "data": data});
                let _ = writeln!(clients[place].0.get_mut(), "{reply}");
                if request["command"] == "stall" {
                    std::thread::sleep(Duration::from_secs(2));
                }
            }
        }
        ran
    });
    sandbox.gmcp(&format!("registry add --port {port} --pid {}", std::process::id())).ok();
    let mut agent = sandbox.agent("agent");
    for (first, second, n) in [("change", "look", 0), ("look", "change", 2)] {
        // Connections that are open already need no answer before a command goes down them.
        let opening = [(); 4].map(|()| start(&mut agent, "look", json!({})));
        opening.into_iter().for_each(|id| drop(data(&agent.result(id))));
        data(&agent.command("stall", json!({})));
        let sent =
            [(first, n), (second, n + 1)].map(|(it, n)| start(&mut agent, it, json!({"n": n})));
        sent.into_iter().for_each(|id| drop(data(&agent.result(id))));
    }
    drop(stop);
    assert_eq!(game.join().unwrap(), [0, 1, 2, 3]);
}
