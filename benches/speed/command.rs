//! What `gmcp serve` adds to a command under a held lease.

use std::net::{SocketAddr, TcpStream};

use serde_json::{Value, json};

use crate::agent::{Agent, Lines};
use crate::bare::Replaced;
use crate::crowd::Crowd;
use crate::report::{Goal, Row};
use crate::stage::Stage;
use crate::timing::{Turns, time};
use crate::{Result, game};

pub fn rows() -> Result<Vec<Row>> {
    let address = game::start()?;
    let (mut socket, file) = (Socket::new(address)?, Replaced::new()?);
    let (mut alone, mut among) = (Served::new(address, 0)?, Served::new(address, 64)?);
    let mut unrecorded = Served::with(address, 0, "0")?;
    let mut rows = Vec::new();
    for (kind, command) in [("a mutation", "move"), ("a read", "position")] {
        let [served, plain, crowded, bare, rename] = Turns { rounds: 100, each: 20 }.medians([
            &mut || time(|| alone.call(command)),
            &mut || time(|| unrecorded.call(command)),
            &mut || time(|| among.call(command)),
            &mut || time(|| socket.call(command)),
            &mut || time(|| file.replace()),
        ])?;
        let added = format!("{kind} through `serve`, less a bare socket's time");
        let added = (added.as_str(), served.saturating_sub(bare));
        rows.push(Row::timed(added, ("a rename", rename), Goal::Within(4.0)));
        let whole = format!("{kind} through `serve`, 64 other leases held");
        rows.push(Row::timed((&whole, crowded), ("no other lease", served), Goal::SAME));
        let recorded = format!("{kind} through `serve`, recorded");
        rows.push(Row::timed((&recorded, served), ("`GMCP_RECORD=0`", plain), Goal::Within(1.1)));
    }
    Ok(rows)
}

struct Socket(Lines<TcpStream, TcpStream>);

impl Socket {
    fn new(game: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(game)?;
        stream.set_nodelay(true)?;
        Ok(Self(Lines::new(stream.try_clone()?, stream)))
    }

    fn call(&mut self, command: &str) -> Result<Value> {
        self.0.ask(&json!({"id": "1", "command": command, "args": {"dx": 1}}))
    }
}

/// An agent that holds the game's lease.
struct Served {
    agent: Agent,
    lease: Value,
    _others: Crowd,
    _stage: Stage,
}

impl Served {
    /// `others` is how many more games there are, each under a lease of its own.
    fn new(game: SocketAddr, others: usize) -> Result<Self> {
        Self::with(game, others, "1")
    }

    fn with(game: SocketAddr, others: usize, records: &str) -> Result<Self> {
        let stage = Stage::new()?;
        let games = Crowd::new(&stage, others)?;
        (0..others).try_for_each(|_| stage.run("lease acquire --ttl 1h --wait 0s").map(drop))?;
        let (port, pid) = (game.port(), std::process::id());
        stage.run(&format!("registry add --port {port} --pid {pid} --name stand-in"))?;
        let mut agent = Agent::start(stage.gmcp("serve").env("GMCP_RECORD", records))?;
        let grant = agent.tool("lease_acquire", json!({"instance": "stand-in"}))?;
        let grant: Value =
            serde_json::from_str(grant["content"][0]["text"].as_str().unwrap_or(""))?;
        Ok(Self { agent, lease: grant["lease"].clone(), _others: games, _stage: stage })
    }

    fn call(&mut self, command: &str) -> Result<Value> {
        let arguments = json!({"command": command, "args": {"dx": 1}, "lease": self.lease});
        self.agent.tool("game_command", arguments)
    }
}
