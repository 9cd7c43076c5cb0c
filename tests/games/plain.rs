//! A plain game, written from `docs/protocol.md` alone: it uses nothing of gmcp's. It keeps a
//! counter, and drops its client whenever another connects.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use serde_json::{Value, json};

static COUNTER: AtomicI64 = AtomicI64::new(0);
static DEAF: AtomicBool = AtomicBool::new(false);
static CONNECTIONS: AtomicI64 = AtomicI64::new(0);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port: u16 = std::env::var("GAME_PORT")?.parse()?;
    // Its predecessor has the port for a moment more.
    while std::env::var_os("RESTARTED").is_some() && TcpListener::bind(("127.0.0.1", port)).is_err()
    {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let listener = TcpListener::bind(("127.0.0.1", port))?;
    // Wine 8 names a socket's holder only once that has used an option of it.
    listener.ttl()?;
    println!(
        "listening on {} with {:?}",
        listener.local_addr()?.port(),
        Vec::from_iter(std::env::args().skip(1))
    );
    let mut client: Option<TcpStream> = None;
    for stream in listener.incoming().take_while(|_| !DEAF.load(SeqCst)) {
        let stream = stream?;
        CONNECTIONS.fetch_add(1, SeqCst);
        // As a game does that loads a level after it has opened its port.
        if let Ok(ms) = std::env::var("LOADS_FOR_MS") {
            std::thread::sleep(std::time::Duration::from_millis(ms.parse()?));
        }
        if let Some(earlier) = client.replace(stream.try_clone()?) {
            let _ = earlier.shutdown(Shutdown::Both);
        }
        std::thread::spawn(move || serve(&stream));
    }
    drop(listener);
    loop {
        std::thread::park();
    }
}

fn serve(mut stream: &TcpStream) -> Option<()> {
    for line in BufReader::new(stream).lines() {
        let request: Value = serde_json::from_str(&line.ok()?).ok()?;
        let mut reply = answer(request["command"].as_str()?, &request["args"]);
        reply["id"] = request["id"].clone();
        stream.write_all(format!("{reply}\n").as_bytes()).ok()?;
    }
    None
}

fn answer(command: &str, args: &Value) -> Value {
    let data = match command {
        "list_commands" => json!({"commands": [
            {"name": "state", "description": "The counter", "args": {}},
            {"name": "set_score", "description": "Sets it", "args": {"score": {"type": "number"}}},
        ]}),
        "state" => json!({"score": COUNTER.load(SeqCst), "connections": CONNECTIONS.load(SeqCst)}),
        "set_score" => json!(COUNTER.swap(args["score"].as_i64().unwrap_or(0), SeqCst)),
        "env" => json!(std::env::var(args["name"].as_str().unwrap_or("")).ok()),
        "stop_listening" => {
            DEAF.store(true, SeqCst);
            let own = format!("127.0.0.1:{}", std::env::var("GAME_PORT").unwrap_or_default());
            json!(TcpStream::connect(own).is_ok())
        }
        "restart" => {
            let mut own = Command::new(std::env::current_exe().unwrap_or_default());
            let successor = own.env("RESTARTED", "1").spawn();
            std::process::exit(i32::from(successor.is_err()))
        }
        "exit" => std::process::exit(args["status"].as_i64().unwrap_or(0) as i32),
        _ => return json!({"success": false, "error": format!("unknown command {command}")}),
    };
    json!({"success": true, "data": data})
}
