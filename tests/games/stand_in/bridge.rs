//! Blazium's game-control bridge: lines in, and lines with their length in front out.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::blazium::MAIN_THREAD;
use crate::world::{PNG, act, garbled, stringify};

pub fn client(stream: TcpStream) -> Option<()> {
    let turn = MAIN_THREAD.lock();
    send(
        &stream,
        &json!({"type": "welcome", "engine": "Blazium JustAMCP", "protocol_version": "1.0"}),
    )?;
    drop(turn);
    for line in BufReader::new(&stream).split(b'\n') {
        let request: Value = serde_json::from_str(&garbled(&line.ok()?)).ok()?;
        let _turn = MAIN_THREAD.lock();
        // Some other client has asked to watch a signal.
        send(&stream, &json!({"type": "signal_event", "signal": "ticked"}))?;
        let mut reply = answer(request["command"].as_str()?, &request["params"]);
        if request["command"] != "unparsable" {
            reply["id"] = request["id"].clone();
        }
        send(&stream, &reply)?;
    }
    Some(())
}

fn answer(command: &str, params: &Value) -> Value {
    match command {
        "ping" => json!({"type": "pong"}),
        // The real list omits commands too.
        "runtime_capabilities" => {
            json!({"type": "capabilities", "commands": ["ping", "get_node", "set_property"]})
        }
        "runtime_info" => json!({"type": "runtime_info"}),
        "capture_screenshot" => {
            json!({"type": "screenshot", "width": 1, "height": 1, "png_base64": PNG})
        }
        "run_custom_command" if params["name"] == "add" => {
            let sum: f64 =
                params["args"].as_array().unwrap().iter().filter_map(Value::as_f64).sum();
            json!({"type": "custom_command_result", "result": sum})
        }
        "run_custom_command" => json!({"error": "Unknown custom command"}),
        "tool_call" => json!({"ok": false, "error": "Unknown tool"}),
        "unparsable" => json!({"type": "error", "message": "Invalid JSON"}),
        "quit" => std::process::exit(0),
        "get_node" | "set_property" | "inject_key" => {
            act(params).unwrap_or_else(|reason| json!({"type": "error", "message": reason}))
        }
        _ => json!({"type": "error", "message": format!("Unknown command: {command}")}),
    }
}

fn send(mut stream: &TcpStream, message: &Value) -> Option<()> {
    let line = stringify(message) + "\n";
    // In two pieces, as the engine writes it.
    stream.write_all(&(line.len() as u32).to_le_bytes()).ok()?;
    stream.write_all(line.as_bytes()).ok()
}
