//! The client for both sides of a comparison: it writes a line of JSON, and reads and parses one.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::Result;
use crate::stage::Running;

pub struct Lines<R, W> {
    source: BufReader<R>,
    sink: W,
    line: String,
}

impl<R: Read, W: Write> Lines<R, W> {
    pub fn new(source: R, sink: W) -> Self {
        Self { source: BufReader::with_capacity(64 << 10, source), sink, line: String::new() }
    }

    pub fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self.sink.write_all(format!("{message}\n").as_bytes())?)
    }

    pub fn receive(&mut self) -> Result<Value> {
        self.line.clear();
        self.source.read_line(&mut self.line)?;
        Ok(serde_json::from_str(&self.line)?)
    }

    /// The answer with the id of `request`.
    pub fn ask(&mut self, request: &Value) -> Result<Value> {
        self.send(request)?;
        loop {
            let answer = self.receive()?;
            if answer["id"] == request["id"] {
                return Ok(answer);
            }
        }
    }
}

/// An MCP client of a stdio server.
pub struct Agent {
    lines: Lines<ChildStdout, ChildStdin>,
    last_id: u64,
    server: Running,
}

impl Agent {
    pub fn start(server: &mut Command) -> Result<Self> {
        let mut server = Running::start(server.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let (source, sink) = server.0.stdout.take().zip(server.0.stdin.take()).ok_or("no pipes")?;
        let mut agent = Self { lines: Lines::new(source, sink), last_id: 0, server };
        let client = json!({"name": "bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        agent.request("initialize", hello)?;
        agent.lines.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(agent)
    }

    pub fn pid(&self) -> u32 {
        self.server.0.id()
    }

    /// The result, which has to be a success.
    pub fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        let mut answer = self.lines.ask(&request)?;
        if !answer["result"].is_object() || answer["result"]["isError"] == true {
            return Err(format!("{request} was answered with {answer}").into());
        }
        Ok(answer["result"].take())
    }

    pub fn tool(&mut self, name: &str, arguments: Value) -> Result<Value> {
        self.request("tools/call", json!({"name": name, "arguments": arguments}))
    }
}
