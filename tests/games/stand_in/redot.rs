//! `redot --headless --mcp-server`: one request at a time, on a noisy standard output.
//!
//! The quirk `early` is the older generation: no annotations, an older protocol version, and a
//! reader that overlooks a line that arrives together with the one before. `scenes` has
//! a tool with the name that gmcp's own editors use.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::world::{
    PNG, act, garbled, has_flag, note, option, picture_result, quirk, response, stringify,
    tool_result,
};

const TOOLS: [&str; 5] =
    ["scene_action", "resource_action", "code_intel", "project_config", "game_control"];

static GROWN: AtomicBool = AtomicBool::new(false);

pub fn main() {
    assert!(has_flag("--headless") && has_flag("--mcp-server"));
    note(format!("path {}", option("--path").unwrap()));
    println!("Redot Engine v26.1.stable - https://redotengine.org\n");
    eprintln!("[MCP] Server started");
    let (mut unread, mut initialized) = (VecDeque::<u8>::new(), false);
    let mut chunk = vec![0; 1 << 20];
    loop {
        // Slow to come back, so that lines that are written back to back do arrive together.
        std::thread::sleep(Duration::from_millis(if quirk("early") { 30 } else { 0 }));
        let length = std::io::stdin().read(&mut chunk).unwrap();
        if length == 0 {
            // The real loop never notices the end of its input.
            std::thread::sleep(Duration::from_millis(50));
            continue;
        }
        let overlooked = unread.iter().filter(|&&byte| byte == b'\n').count();
        unread.extend(&chunk[..length]);
        // Early reads what it had overlooked and one line more, and then waits for input again.
        for _ in 0..if quirk("early") { overlooked + 1 } else { usize::MAX } {
            let Some(end) = unread.iter().position(|&byte| byte == b'\n') else { break };
            let line: Vec<u8> = unread.drain(..=end).collect();
            let request: Value = serde_json::from_str(&garbled(&line)).unwrap();
            initialized |= request["method"] == "notifications/initialized";
            if !request["id"].is_null() {
                let line = stringify(&response(&request, answer(&request, initialized)));
                println!("{}", disturbed(line, &request["params"]["arguments"]));
            }
        }
    }
}

/// `line` with the text that `args` asks for `before` it, `after` it and `inside` its tag.
fn disturbed(line: String, args: &Value) -> String {
    let [before, inside, after] =
        ["before", "inside", "after"].map(|key| args[key].as_str().unwrap_or_default());
    format!("{before}{}{after}", line.replace("<>", inside))
}

fn answer(request: &Value, initialized: bool) -> Result<Value, (i64, &'static str)> {
    match request["method"].as_str().unwrap() {
        "initialize" => Ok(json!({
            "protocolVersion": if quirk("early") { "2024-11-05" } else { "2025-06-18" },
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "redot-mcp", "version": "1.0.0"},
        })),
        "ping" => Ok(json!({})),
        "tools/list" | "tools/call" if !initialized && !quirk("early") => {
            Err((-32600, "Server not initialized"))
        }
        "tools/list" if GROWN.load(Ordering::Relaxed) => Ok(json!({"tools": [tool("new")]})),
        "tools/list" if quirk("scenes") => Ok(json!({"tools": [tool("scene_open")]})),
        "tools/list" => Ok(json!({"tools": TOOLS.map(tool)})),
        "tools/call" => Ok(call(&request["params"]["arguments"])),
        _ => Err((-32601, "Method not found")),
    }
}

fn tool(name: &str) -> Value {
    let properties = json!({"action": {"type": "string"}, "x": {"type": "object"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["action"]});
    let mut tool = json!({"name": name, "inputSchema": schema});
    if !quirk("early") {
        let reads = name == "code_intel";
        tool["annotations"] = json!({"readOnlyHint": reads, "destructiveHint": !reads});
    }
    tool
}

fn call(args: &Value) -> Value {
    match args["action"].as_str().unwrap_or_default() {
        "capture" => picture_result(),
        "unheard_of" => json!({"content": []}),
        // Not Redot's, but what any other stdio server may do.
        "grow" => {
            GROWN.store(true, Ordering::Relaxed);
            println!("{}", json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
            let picture = |kind| json!({"type": "image", "data": PNG, "mimeType": kind});
            json!({"content": [picture("image/jpeg"), picture("image/webp")]})
        }
        "run" => {
            // The game prints to the same pipe, and need not end its line.
            std::io::stdout()
                .write_all(b"{\"score\": 1}\nbad \xff byte\nloading level... ")
                .unwrap();
            tool_result(Ok(json!({"running": true})))
        }
        _ => tool_result(act(args)),
    }
}
