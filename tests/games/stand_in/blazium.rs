//! Blazium's choice of ports, and its MCP server over HTTP.
//!
//! Quirks: `policy` is the later generation, with its bearer token, annotations and read-only
//! sessions; `no-http` has only the bridge; `nameless` passes for some other server; `unfocused`
//! answers one request in each of five frames a second.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::bridge;
use crate::http::{Request, reply};
use crate::world::{act, has_flag, listen, note, option, picture_result, quirk, response, serve};
use crate::world::{stringify, tool_result};

/// Every request waits for it, so a busy engine accepts a connection and answers late.
pub static MAIN_THREAD: Mutex<()> = Mutex::new(());
static SESSIONS: Mutex<BTreeMap<String, Session>> = Mutex::new(BTreeMap::new());
/// For the whole process, not for each session.
static FINISHED_IDS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static TASK: Mutex<Value> = Mutex::new(Value::Null);

const PAGE: usize = 50;

#[derive(Default)]
struct Session {
    has_read: bool,
    may_write: bool,
}

fn is_editor() -> bool {
    has_flag("--editor") || has_flag("-e")
}

pub fn main() {
    let has_game_control = has_flag("--enable-mcp-game-control");
    assert!(has_flag("--enable-mcp") || has_game_control, "the server is off by default");
    // The real defaults, 6506 and 6507, could be someone's: a test must always give ports.
    let port = |flag| option(flag).unwrap().parse::<u16>().unwrap();
    let (editor_port, game_port) = (port("--mcp-port"), port("--mcp-game-port"));
    assert_ne!(editor_port, game_port);
    let or_next = |port: u16| listen(port).or_else(|| listen(port + 1));
    let port_of = |listener: &TcpListener| listener.local_addr().unwrap().port();
    let http = match () {
        () if is_editor() => listen(editor_port),
        () if quirk("no-http") => None,
        () => or_next(game_port),
    };
    let http_port = http.as_ref().map(port_of);
    if let Some(port) = http_port {
        println!("JustAMCP: Server Activated on port {port}");
    }
    if is_editor() && !has_game_control {
        return serve(http.unwrap(), client);
    }
    // The bridge comes up after the HTTP host.
    std::thread::sleep(std::time::Duration::from_millis(50));
    let wanted = http_port.filter(|_| !is_editor()).map_or(game_port, |port| port + 1);
    let bridge = or_next(wanted + u16::from(wanted == editor_port)).unwrap();
    note(format!("asked {game_port} http {http_port:?} bridge {}", port_of(&bridge)));
    let mut ready = json!({"proto": "blazium/1", "port": port_of(&bridge), "engine": "Blazium"});
    if let Some(port) = http_port {
        (ready["port"], ready["mcp"]) =
            (port.into(), format!("http://127.0.0.1:{port}/mcp").into());
    }
    if !is_editor() {
        println!("BLAZIUM_READY:{ready}");
    }
    if let Some(http) = http {
        std::thread::spawn(|| serve(http, client));
    }
    serve(bridge, bridge::client);
}

fn client(stream: TcpStream) -> Option<()> {
    let posted = Request::read(&stream)?;
    let header = |name| posted.header(name);
    let (session, accept) = (header("mcp-session-id"), header("accept"));
    let streams = accept.contains("application/json") && accept.contains("text/event-stream");
    let credentials = option("--mcp-client-id").zip(option("--mcp-client-secret"));
    let bearer = credentials.map(|(id, secret)| format!("Bearer {id}:{secret}"));
    let bearer = bearer.or_else(|| quirk("policy").then(|| "Bearer made-up-by-the-engine".into()));
    let request = posted.body.clone();
    let method = request["method"].as_str().unwrap_or_default();
    let _turn = (!method.is_empty()).then(|| MAIN_THREAD.lock());
    std::thread::sleep(std::time::Duration::from_millis(if quirk("unfocused") { 200 } else { 0 }));
    let status = match () {
        () if posted.path != "/mcp" => 404,
        () if bearer.is_some_and(|bearer| bearer != header("authorization")) => 401,
        () if !matches!(header("mcp-protocol-version"), "" | "2025-11-25") => 400,
        () if method == "initialize" => return initialize(&stream, &request),
        () if session.is_empty() && streams => 400,
        () if !SESSIONS.lock().unwrap().contains_key(session) => 404,
        () if posted.method == "DELETE" => {
            SESSIONS.lock().unwrap().remove(session);
            note("session ended");
            200
        }
        () if method.is_empty() => {
            note(format!("answered {}", request["id"]));
            202
        }
        () if request["id"].is_null() => 202,
        () if method == "tools/call" => return call(&stream, &request, session, streams),
        () => return reply(&stream, 200, "", &response(&request, answer(&request)).to_string()),
    };
    reply(&stream, status, "", "")
}

fn initialize(stream: &TcpStream, request: &Value) -> Option<()> {
    let session = format!("s{:?}", std::thread::current().id()).replace(['(', ')'], "");
    SESSIONS.lock().unwrap().insert(session.clone(), Session::default());
    let name = match () {
        () if quirk("nameless") => "another-server",
        () if is_editor() => "blazium-mcp-server",
        () => "blazium-game",
    };
    let result = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}, "prompts": {}},
        "serverInfo": {"name": name, "version": "1.0.0"},
    });
    let header = format!("MCP-Session-Id: {session}\r\n");
    reply(stream, 200, &header, &response(request, Ok(result)).to_string())
}

fn answer(request: &Value) -> Result<Value, (i64, &'static str)> {
    let params = &request["params"];
    Ok(match request["method"].as_str().unwrap() {
        "ping" => json!({}),
        "tools/list" => {
            let from: usize = params["cursor"].as_str().map_or(0, |at| at.parse().unwrap());
            let all = tools();
            let next = (from + PAGE < all.len()).then(|| (from + PAGE).to_string());
            json!({"tools": all[from..all.len().min(from + PAGE)], "nextCursor": next})
        }
        "prompts/list" if params["cursor"].is_null() => {
            json!({"prompts": [{"name": "review"}], "nextCursor": "1"})
        }
        "prompts/list" => json!({"prompts": [{"name": "explain"}]}),
        "prompts/get" => {
            let text = format!("{} {}", params["name"], params["arguments"]);
            json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]})
        }
        "tasks/get" => json!({"taskId": params["taskId"], "status": "completed"}),
        "tasks/result" => TASK.lock().unwrap().take(),
        _ => return Err((-32601, "Method not found")),
    })
}

fn tools() -> Vec<Value> {
    if !is_editor() {
        return vec![json!({"name": "spawn/wave", "inputSchema": {"type": "object"}})];
    }
    let mut names: Vec<_> = (0..300).map(|number| format!("filler_{number}")).collect();
    names.extend(
        ["get_project_info", "add_node", "take_screenshot", "export_project"].map(String::from),
    );
    names.extend(quirk("policy").then(|| "session_set_access".into()));
    let tool = |name: String| {
        let schema = json!({"type": "object", "properties": {"tag": {"type": "string"}}});
        let mut tool = json!({"name": format!("blazium_{name}"), "inputSchema": schema});
        if quirk("policy") {
            tool["annotations"] = json!({"readOnlyHint": name == "get_project_info"});
        }
        if name == "export_project" {
            tool["execution"] = json!({"taskSupport": "required"});
        }
        tool
    };
    names.into_iter().map(tool).collect()
}

fn call(mut stream: &TcpStream, request: &Value, session: &str, streams: bool) -> Option<()> {
    let trouble = request["params"]["arguments"]["trouble"].as_str().unwrap_or_default();
    let first_time = || FINISHED_IDS.lock().unwrap().insert(trouble.into());
    match trouble {
        "conflict" if first_time() => return reply(stream, 409, "", ""),
        "too-many" => {
            let _ = run(&request["params"], session);
            return reply(stream, 429, "", "");
        }
        "late-conflict" => {
            let _ = run(&request["params"], session);
            return reply(stream, 409, "", "");
        }
        "queue-full" if first_time() => {
            let full = response(request, Err((-32003, "Tool queue is full")));
            return reply(stream, 200, "", &full.to_string());
        }
        "session-lost" => {
            note("session lost");
            return reply(stream, 404, "", "");
        }
        _ => {}
    }
    if !streams || matches!(trouble, "empty-202" | "hang-up") {
        let _ = run(&request["params"], session);
        return if trouble == "hang-up" { None } else { reply(stream, 202, "", "") };
    }
    let roots = json!({"jsonrpc": "2.0", "id": "roots-1", "method": "roots/list"});
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n";
    write!(stream, "{head}id: 0\ndata: \n\nevent: message\ndata: {roots}\n\n").ok()?;
    write!(stream, "event: ping\ndata: keepalive\n\n").ok()?;
    let response = stringify(&response(request, run(&request["params"], session)));
    // The tool has run either way, but the reply to an id that was seen before is discarded.
    if FINISHED_IDS.lock().unwrap().insert(request["id"].to_string()) {
        write!(stream, "event: message\ndata: {response}\n\n").ok()?;
    }
    write!(stream, "retry: 1000\n\n").ok()
}

fn run(params: &Value, session: &str) -> Result<Value, (i64, &'static str)> {
    let (name, args) = (params["name"].as_str().unwrap(), &params["arguments"]);
    let may_write = {
        let mut sessions = SESSIONS.lock().unwrap();
        let session = sessions.get_mut(session).unwrap();
        session.has_read |= name == "blazium_get_project_info";
        session.may_write |= name == "blazium_session_set_access" && args["mode"] == "write";
        !quirk("policy") || (session.has_read && session.may_write)
    };
    Ok(match name {
        _ if tools().iter().all(|tool| tool["name"] != name) => {
            return Err((-32602, "Unknown tool"));
        }
        "blazium_get_project_info" if args["tag"].is_string() => tool_result(act(args)),
        "blazium_get_project_info" | "blazium_session_set_access" => {
            tool_result(Ok(json!({"ok": true})))
        }
        _ if !may_write => tool_result(Err("This session is read-only".into())),
        _ if args["trouble"] == "claimed" => tool_result(Ok(json!({"ok": true, "queued": true}))),
        "blazium_take_screenshot" => picture_result(),
        "blazium_export_project" if params["task"].is_null() => {
            return Err((-32601, "Task required"));
        }
        "blazium_export_project" => {
            *TASK.lock().unwrap() = tool_result(act(args));
            json!({"task": {"taskId": "t1", "status": "working", "pollInterval": 10}})
        }
        _ => tool_result(act(args)),
    })
}
