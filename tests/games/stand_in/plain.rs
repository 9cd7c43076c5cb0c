//! A plain `ndjson` game, as the baseline of the tests that every protocol shares.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::world::{PNG, act, listen, variable};

pub fn main() {
    let listener = listen(variable("GAME_PORT").unwrap().parse().unwrap()).unwrap();
    for stream in listener.incoming().flatten() {
        client(&stream);
    }
}

fn client(mut stream: &TcpStream) -> Option<()> {
    for line in BufReader::new(stream).lines() {
        let request: Value = serde_json::from_str(&line.ok()?).ok()?;
        let mut reply = match request["command"].as_str()? {
            "list_commands" => json!({"success": true, "data": {"commands": [{"name": "work"}]}}),
            "screenshot" => json!({"success": true, "data": {}, "image": PNG}),
            _ => match act(&request["args"]) {
                Ok(data) => json!({"success": true, "data": data}),
                Err(reason) => json!({"success": false, "error": reason}),
            },
        };
        reply["id"] = request["id"].clone();
        stream.write_all(format!("{reply}\n").as_bytes()).ok()?;
    }
    Some(())
}
