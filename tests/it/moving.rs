//! A game that stalls, or that reloads and comes back on another port.

use std::io::{BufRead, BufReader};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::*;

/// A stand-in for one life of a game's listener. It answers `where` with its port.
struct Listening {
    port: u16,
    closed: Arc<AtomicBool>,
    streams: Arc<Mutex<Vec<TcpStream>>>,
    thread: Option<JoinHandle<()>>,
}

impl Listening {
    /// It takes `hitch` over its greeting.
    fn new(id: &str, token: &str, hitch: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (closed, streams) = (Arc::<AtomicBool>::default(), Arc::<Mutex<Vec<_>>>::default());
        let greeting = json!({"gmcp": 1, "instance": id, "commands": [{"name": "where"}]});
        let token = token.to_owned();
        let converse = move |mut stream: TcpStream| {
            BufReader::new(stream.try_clone().ok()?).lines().try_for_each(|line| {
                let request: Value = serde_json::from_str(&line.ok()?).ok()?;
                (request["token"] == token).then_some(())?;
                if request["command"] != "list_commands" {
                    return Fake::reply(&request, &mut stream, port.into());
                }
                std::thread::sleep(hitch);
                Fake::reply(&request, &mut stream, greeting.clone())
            })
        };
        let (is_closed, open) = (closed.clone(), streams.clone());
        let thread = std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !is_closed.load(SeqCst)) {
                open.lock().unwrap().push(stream.try_clone().unwrap());
                let converse = converse.clone();
                std::thread::spawn(move || converse(stream));
            }
        });
        Self { port, closed, streams, thread: Some(thread) }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        drop(TcpStream::connect(("127.0.0.1", self.port)));
        self.thread.take().unwrap().join().unwrap();
        for stream in self.streams.lock().unwrap().drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

/// Of this process, which owns the listener.
fn entry(id: &str, token: &str, port: u16) -> String {
    static STARTED: std::sync::LazyLock<f64> =
        std::sync::LazyLock::new(|| UNIX_EPOCH.elapsed().unwrap().as_secs_f64());
    let control = json!({"protocol": "ndjson", "address": format!("127.0.0.1:{port}")});
    let entry = json!({
        "version": 1, "id": id, "pid": std::process::id(), "started_at": *STARTED, "token": token,
        "endpoints": {"control": control},
    });
    entry.to_string()
}

fn publish(sandbox: &Sandbox, id: &str, token: &str, hitch: Duration) -> Listening {
    let game = Listening::new(id, token, hitch);
    let draft = sandbox.write(&format!("registry/instances/{id}.tmp"), entry(id, token, game.port));
    std::fs::rename(&draft, draft.with_extension("json")).unwrap();
    game
}

#[test]
fn a_session_follows_its_game_to_a_new_port_under_the_same_id_or_a_new_one() {
    let sandbox = Sandbox::new();
    let mut game = publish(&sandbox, "first", "a", Duration::ZERO);
    let mut agent = sandbox.agent("agent");
    let lease = data(&agent.tool("lease_acquire", json!({})))["lease"].take();
    assert_eq!(data(&agent.command("where", json!({}))), game.port);
    for (id, token) in [("first", "a"), ("second", "b"), ("third", "c")] {
        drop(game);
        game = publish(&sandbox, id, token, Duration::ZERO);
        assert_eq!(sandbox.json(&format!("call --lease {lease} where")), game.port);
        assert_eq!(data(&agent.command("where", json!({}))), game.port);
    }
    assert_eq!(sandbox.ls().len(), 1);
}

#[test]
fn within_a_lease_an_entry_that_is_lost_still_selects_its_game() {
    for (lost, kept) in [("first", "second"), ("second", "first")] {
        let sandbox = Sandbox::new();
        let game = publish(&sandbox, kept, "a", Duration::ZERO);
        let mut labelled: Value = serde_json::from_str(&entry(lost, "a", game.port)).unwrap();
        labelled["labels"] = json!({"role": "server"});
        let path = sandbox.write(&format!("registry/instances/{lost}.json"), labelled.to_string());
        let lease = sandbox.acquire("--ttl 5m");
        std::fs::write(path, "junk").unwrap();
        let call =
            |selector| sandbox.gmcp(&format!("--json call --lease {lease} {selector} where"));
        assert_eq!(call(format!("-i {lost}")).json(), game.port);
        assert_eq!(call("-l role=server".into()).json(), game.port);
        call("-l role=client".into()).fails(2, &["not what was selected"]);
    }
}

#[test]
fn a_call_waits_out_a_reload_and_its_lease_stands() {
    for withdraws in [false, true] {
        let sandbox = Sandbox::new();
        let game = publish(&sandbox, "game", "a", Duration::ZERO);
        let mut agent = sandbox.agent("agent");
        let lease = data(&agent.tool("lease_acquire", json!({"ttl_ms": 3000})))["lease"].take();
        drop(game);
        sandbox.gmcp(&format!("call --lease {lease} --wait 0s where")).fails(3, &["UNREACHABLE"]);
        let call = agent.start("game_command", json!({"command": "where", "wait_ms": 600_000}));
        agent.next(|message| message["params"]["progressToken"] == call);
        sandbox.gmcp("lease acquire --wait 4s").fails(4, &["held by agent"]);
        if withdraws {
            std::fs::remove_file(sandbox.path("registry/instances/game.json")).unwrap();
            sandbox.gmcp(&format!("call --lease {lease} --wait 1s where")).fails(3, &["missing"]);
        }
        let game = publish(&sandbox, "game", "a", Duration::ZERO);
        assert_eq!(data(&agent.result(call)), game.port);
    }
}

#[test]
fn a_supervisor_publishes_the_port_that_its_game_reports_anew() {
    let sandbox = Sandbox::new();
    let id = sandbox.sample("")["id"].as_str().unwrap().to_owned();
    let slots = sandbox.path("registry/slots").read_dir().unwrap().map(|it| it.unwrap().path());
    let is_report = |path: &Path| path.extension().is_some_and(|ending| ending == "report");
    let moved = Listening::new(&id, "new", Duration::ZERO);
    let report = slots.into_iter().find(|path| is_report(path)).unwrap();
    std::fs::write(report, entry(&id, "new", moved.port)).unwrap();
    sandbox.await_row("the new port", |row| row["address"] == format!("127.0.0.1:{}", moved.port));
    assert_eq!(sandbox.json("call where"), moved.port);
}

#[test]
fn the_callers_timeout_covers_the_greeting() {
    let sandbox = Sandbox::new();
    let game = publish(&sandbox, "game", "a", Duration::from_secs(6));
    let call = |words| sandbox.gmcp(words);
    call("call --timeout 1s where").fails(5, &["TIMEOUT", "within 1s", "nothing was changed"]);
    assert_eq!(call("call --timeout 2m where").json(), game.port);
}
