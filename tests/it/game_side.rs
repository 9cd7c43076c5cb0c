//! A game on `gmcp::game`, in this process.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use gmcp::game::{Call, Command, Game};
use serde_json::{Value, json};

use crate::support::*;

fn publish(sandbox: &Sandbox) -> Game {
    let game = Game::builder("game").registry(sandbox.path("registry"));
    game.project(sandbox.path("work")).command(Command::new("act", "")).publish().unwrap()
}

fn next_call(game: &mut Game) -> Call {
    eventually("a call", || game.wait(Duration::from_millis(50)))
}

#[test]
fn a_call_learns_that_its_caller_has_cancelled_timed_out_or_died() {
    let sandbox = Sandbox::new();
    let mut game = publish(&sandbox);
    // The link outlives its calls, so only a message can tell the game.
    let mut link = sandbox.spawn("link");
    let mut send = |id, method, params: Value| {
        link.send(
            &json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string(),
        );
    };
    send(1, "call", json!({"command": "act", "timeout_ms": 600_000}));
    let call = next_call(&mut game);
    assert!(!call.is_cancelled());
    send(2, "cancel", json!({"id": 1}));
    wait_until("the cancellation", || call.is_cancelled());
    call.fail("cancelled");

    send(3, "call", json!({"command": "act", "timeout_ms": 2000}));
    let call = next_call(&mut game);
    wait_until("the timeout", || call.is_cancelled());
    call.fail("cancelled");
    drop(link);

    let caller = sandbox.spawn("call --timeout 10m act");
    let call = next_call(&mut game);
    assert!(!call.is_cancelled());
    kill(caller.pid());
    wait_until("the hang-up", || call.is_cancelled());
}

#[test]
fn a_command_that_is_cancelled_before_the_game_takes_it_never_runs() {
    let sandbox = Sandbox::new();
    let mut game = publish(&sandbox);
    let entry = std::fs::read(sandbox.path(&format!("registry/instances/{}.json", game.id())));
    let token = serde_json::from_slice::<Value>(&entry.unwrap()).unwrap()["token"].take();
    let mut socket = TcpStream::connect(game.address()).unwrap();
    for (id, command) in [("a", "act"), ("b", "gmcp.cancel")] {
        let request = json!({"id": id, "token": token, "command": command, "args": {"id": "a"}});
        writeln!(socket, "{request}").unwrap();
    }
    let mut lines = BufReader::new(socket).lines();
    let mut reply = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    assert_eq!(reply(), json!({"id": "b", "success": true, "data": {}}));
    assert!(game.poll().is_none());
    let refusal = reply();
    assert_eq!((&refusal["code"], &refusal["ran"]), (&json!("CANCELLED"), &json!(false)));
}
