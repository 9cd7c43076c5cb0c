//! A bare MCP client over HTTP, with a connection for each request.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Background, PATIENCE, Sandbox};

pub struct Served {
    pub process: Background,
    pub url: String,
}

impl Sandbox {
    pub fn serve_http(&self, options: &str) -> Served {
        Served::of(self.spawn(&format!("--json serve --http 127.0.0.1:0 {options}")))
    }
}

#[derive(Clone)]
pub struct Caller {
    pub address: String,
    pub path: String,
    headers: Vec<(&'static str, String)>,
    /// What MCP 2026-07-28 has every request say.
    meta: Option<Value>,
}

impl Served {
    pub fn of(mut process: Background) -> Self {
        Self { url: process.json_line()["url"].as_str().unwrap().into(), process }
    }

    /// As lich calls: plain JSON, and no header of MCP's.
    pub fn json_only(&self) -> Caller {
        let rest = self.url.strip_prefix("http://").unwrap();
        let (address, path) = rest.split_at(rest.find('/').unwrap());
        Caller { address: address.into(), path: path.into(), headers: Vec::new(), meta: None }
            .with("host", address)
            .with("content-type", "application/json")
            .with("accept", "application/json")
    }

    pub fn session(&self, name: &str) -> Caller {
        let caller = self.json_only().with("accept", "application/json, text/event-stream");
        let answer = caller.start("initialize", hello(name, "2025-06-18"));
        let caller = caller.with("mcp-session-id", answer.header("mcp-session-id").unwrap());
        assert_eq!(caller.notify("notifications/initialized", json!({})), 202);
        caller
    }

    /// A client of MCP 2026-07-28.
    pub fn stateless(&self, name: &str) -> Caller {
        self.stateless_in("2026-07-28", name)
    }

    /// Such a client may choose an older version, and still has no session.
    pub fn stateless_in(&self, version: &str, name: &str) -> Caller {
        let mut meta = stateless_meta(name);
        meta["io.modelcontextprotocol/protocolVersion"] = version.into();
        Caller { meta: Some(meta), ..self.json_only() }
            .with("accept", "application/json, text/event-stream")
            .with("mcp-protocol-version", version)
    }
}

pub fn hello(name: &str, version: &str) -> Value {
    let client = json!({"name": name, "version": "1"});
    json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client})
}

pub fn stateless_meta(name: &str) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": name, "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    })
}

impl Caller {
    /// An empty value leaves the header out.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.retain(|header| header.0 != name);
        self.headers.extend((!value.is_empty()).then(|| (name, value.into())));
        self
    }

    /// Sends as HTTP/1.0, so that no answer is chunked. Its head is read only when asked for.
    pub fn send(&self, verb: &str, body: &str) -> Sent {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let headers = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let (headers, length) = (headers.collect::<String>(), body.len());
        let head = format!("{verb} {} HTTP/1.0\r\n{headers}content-length: {length}", self.path);
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        Sent(stream)
    }

    pub fn post(&self, method: &str, mut params: Value) -> Sent {
        let mut caller = self.clone();
        if let Some(meta) = &self.meta {
            params["_meta"] = meta.clone();
            let name = params["name"].as_str().unwrap_or_default();
            caller = caller.with("mcp-method", method).with("mcp-name", name);
        }
        static IDS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        let id = IDS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        params["_meta"]["progressToken"] = id.into();
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        caller.send("POST", &request.to_string())
    }

    pub fn start(&self, method: &str, params: Value) -> Answer {
        self.post(method, params).answer()
    }

    pub fn notify(&self, method: &str, params: Value) -> u16 {
        let note = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.send("POST", &note.to_string()).answer().status
    }

    pub fn start_tool(&self, tool: &str, arguments: Value) -> Sent {
        self.post("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn tool(&self, tool: &str, arguments: Value) -> Value {
        self.start_tool(tool, arguments).answer().result()
    }
}

/// A request in flight. Dropping it hangs up.
pub struct Sent(TcpStream);

pub struct Answer {
    pub status: u16,
    head: Vec<String>,
    lines: std::io::Lines<BufReader<TcpStream>>,
}

impl Sent {
    pub fn answer(self) -> Answer {
        let mut lines = BufReader::new(self.0).lines();
        let head: Vec<_> =
            lines.by_ref().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        Answer { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), head, lines }
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The next message, from plain JSON or an event stream, for which `wanted` holds.
    #[track_caller]
    pub fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let started = std::time::Instant::now();
        // Keep-alive comments would put the socket's timeout off for ever.
        let lines =
            self.lines.by_ref().map(Result::unwrap).take_while(|_| started.elapsed() < PATIENCE);
        let parse =
            |line: String| serde_json::from_str::<Value>(line.trim_start_matches("data:")).ok();
        lines.filter_map(parse).find(wanted).expect("the answer ended without that message")
    }

    #[track_caller]
    pub fn result(mut self) -> Value {
        let mut answer = self.next(|message| message.get("id").is_some());
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }
}
