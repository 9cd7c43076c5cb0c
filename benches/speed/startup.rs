//! From starting an MCP server to its list of tools, beside the Godot MCP Toolkit's on Node.

use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::Result;
use crate::agent::Agent;
use crate::report::{Figure, Goal, Row};
use crate::stage::Stage;
use crate::timing::Turns;
use crate::usage::peak_memory;

/// The path of `dist/index.js` in `@npgamedev/godot-mcp-server`. `node` comes from the `PATH`.
const NODE_SERVER: &str = "GMCP_BENCH_NODE_SERVER";
const NAME: &str = "`godot-mcp-server` on Node";

pub fn rows() -> Result<Vec<Row>> {
    let stage = Stage::new()?;
    let (mut ours, mut theirs) = (stage.gmcp("serve"), node_server(&stage)?);
    let (mut our_memory, mut their_memory) = (None, None);
    let [our_time, their_time] = Turns::single(9)
        .medians([&mut || start(&mut ours, &mut our_memory), &mut || {
            theirs.as_mut().map_or(Ok(Duration::ZERO), |it| start(it, &mut their_memory))
        }])?;
    Ok(vec![
        Row::new(
            ("`serve`, start to tool list", Some(our_time.into())),
            (NAME, theirs.map(|_| their_time.into())),
            Goal::Better(50.0),
        ),
        Row::new(("the same, peak memory", our_memory), (NAME, their_memory), Goal::Better(10.0)),
    ])
}

fn start(server: &mut Command, memory: &mut Option<Figure>) -> Result<Duration> {
    let started = Instant::now();
    let mut agent = Agent::start(server)?;
    let listed = agent.request("tools/list", json!({}))?;
    let span = started.elapsed();
    *memory = peak_memory(agent.pid());
    Ok(listed["tools"].get(0).map(|_| span).ok_or("the server lists no tools")?)
}

fn node_server(stage: &Stage) -> Result<Option<Command>> {
    let Some(script) = std::env::var_os(NODE_SERVER).filter(|path| !path.is_empty()) else {
        return Ok(None);
    };
    // It dials the editor as it starts. That must not be someone's real one, and hanging up at
    // once keeps its timeouts out of the figure.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let mut node = stage.program("node");
    node.arg(std::path::absolute(script)?).stderr(Stdio::null());
    node.envs(["EDITOR", "RUNTIME", "LSP"].map(|it| (format!("GODOT_MCP_{it}_PORT"), &port)));
    node.env("GODOT_MCP_LSP_HOST", "127.0.0.1").env("GODOT_MCP_PROJECT_PATH", stage.home());
    Ok(Some(node))
}
