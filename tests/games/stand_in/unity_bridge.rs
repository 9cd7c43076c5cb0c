//! The TCP bridge of CoplayDev's MCP for Unity. It notes each connection as `connected`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::unity::{CLIENTS, Package, hang_up_on_all, is, on_main_thread, project, write};
use crate::world::{PNG, act, has_flag, note, variable};

pub const PACKAGE: Package = Package { announce, client };

fn announce(port: Option<u16>) {
    assert!(!has_flag("-batchmode") || variable("UNITY_MCP_ALLOW_BATCH").is_some());
    let name = project().file_name().unwrap().to_string_lossy().into_owned();
    let file = PathBuf::from(variable("UNITY_MCP_STATUS_DIR").unwrap())
        .join(format!("unity-mcp-status-{name}.json"));
    let before = std::fs::read(&file).ok().and_then(|it| serde_json::from_slice::<Value>(&it).ok());
    let status = json!({
        "unity_port": port.map_or_else(|| before.unwrap()["unity_port"].take(), Value::from),
        "reloading": port.is_none(),
        "reason": if port.is_none() { "reloading" } else { "ready" },
        "project_path": project().join("Assets"),
        "project_name": name,
        "last_heartbeat": humantime::format_rfc3339(std::time::SystemTime::now()).to_string(),
    });
    write(&file, status.to_string());
}

fn client(mut stream: TcpStream) -> Option<()> {
    note("connected");
    hang_up_on_all();
    CLIENTS.lock().unwrap().push(stream.try_clone().ok()?);
    stream.write_all(b"WELCOME UNITY-MCP 1 FRAMING=1\n").ok()?;
    loop {
        let mut length = [0; 8];
        stream.read_exact(&mut length).ok()?;
        let mut frame = vec![0; u64::from_be_bytes(length) as usize];
        stream.read_exact(&mut frame).ok()?;
        let reply = match serde_json::from_slice::<Value>(&frame) {
            Err(_) if frame == b"ping" => {
                json!({"status": "success", "result": {"message": "pong"}})
            }
            request => {
                let request = request.ok()?;
                if request["type"] == "get_editor_state" {
                    note("asked");
                }
                let late = json!({"status": "error", "error": "Command processing timed out after 30000 ms"});
                on_main_thread(move || answer(&request)).unwrap_or(late)
            }
        };
        let reply = reply.to_string();
        stream.write_all(&[&(reply.len() as u64).to_be_bytes(), reply.as_bytes()].concat()).ok()?;
    }
}

fn answer(request: &Value) -> Value {
    let (command, args) = (request["type"].as_str().unwrap(), &request["params"]);
    let success = |data| json!({"success": true, "message": "Done.", "data": data});
    let result = match command {
        "ping" => json!({"message": "pong"}),
        "get_editor_state" => success(json!({
            "compilation": {"is_compiling": is("compiling"), "is_domain_reload_pending": false},
            "assets": {"is_updating": false},
        })),
        "get_tool_states" => {
            // As the real one lists its own tools: it has no schemas for them.
            let tool = |name| {
                json!({"name": name, "enabled": true, "is_built_in": true,
                    "description": format!("Tool: {name}"), "parameters": []})
            };
            success(json!({"tools": (["manage_gameobject", "manage_scene"].map(tool))}))
        }
        "manage_scene" if args["action"] == "screenshot" => success(json!({"imageBase64": PNG})),
        "manage_gameobject" | "manage_scene" | "unlisted" => act(args).map_or_else(
            |reason| json!({"success": false, "code": reason, "error": reason}),
            success,
        ),
        _ => {
            return json!({"status": "error", "error": format!("Unknown or unsupported command type: {command}")});
        }
    };
    json!({"status": "success", "result": result})
}
