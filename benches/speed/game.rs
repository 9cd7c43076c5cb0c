//! A stand-in game whose answers are ready beforehand. A real game's own time would be added to
//! both sides of a comparison, and flatter the ratio.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::Result;

/// Serves until this process ends.
pub fn start() -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || converse(&stream));
        }
    });
    Ok(address)
}

fn converse(mut stream: &TcpStream) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    for line in BufReader::new(stream).lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let start = format!(r#"{{"id":{},"success":true,"data":"#, request["id"]);
        match request["command"].as_str() {
            Some("list_commands") => {
                stream.write_all(format!("{start}{}}}\n", commands()).as_bytes())?
            }
            Some("echo") => {
                stream.write_all(format!("{start}{}}}\n", request["args"]).as_bytes())?
            }
            _ => stream.write_all(format!("{start}{{\"x\":3}}}}\n").as_bytes())?,
        }
    }
    Ok(())
}

fn commands() -> Value {
    let command = |(name, access)| json!({"name": name, "description": "", "access": access});
    let commands = [("move", "write"), ("position", "read")].map(command);
    json!({"gmcp": 1, "commands": commands})
}
