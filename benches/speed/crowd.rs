//! Many live instances that use no processor time. Each needs a process of its own, since the
//! entries of one process are one instance.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use serde_json::json;

use crate::Result;
use crate::stage::{Running, Stage};

/// The argument that makes this program a [`publisher`].
pub const PUBLISHER: &str = "--publisher";

pub struct Crowd {
    /// Their common stdin. It is dropped first, so that they end together and not one by one.
    _lifeline: PipeWriter,
    publishers: Vec<Running>,
    /// Keeps the port in their entries from being anyone else's.
    _listener: TcpListener,
}

impl Crowd {
    pub fn new(stage: &Stage, count: usize) -> Result<Self> {
        let folder = stage.registry().join("instances");
        fs::create_dir_all(&folder)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let ((stdin, lifeline), (ready, stdout)) = (io::pipe()?, io::pipe()?);
        let mut publishers = Vec::new();
        for number in 0..count {
            let mut command = stage.own(PUBLISHER, &folder.join(format!("id{number:010}.json")))?;
            command.arg(listener.local_addr()?.to_string()).stdin(stdin.try_clone()?);
            command.stdout(stdout.try_clone()?).stderr(stdout.try_clone()?);
            publishers.push(Running::start(&mut command)?);
        }
        for line in BufReader::new(ready).lines().take(count) {
            if let Some(complaint) = Some(line?).filter(|line| !line.is_empty()) {
                return Err(complaint.into());
            }
        }
        Ok(Self { publishers, _lifeline: lifeline, _listener: listener })
    }

    pub fn count(&self) -> usize {
        self.publishers.len()
    }
}

/// Stands in for a game: locks, publishes, prints an empty line, and sleeps until stdin ends.
pub fn publisher(entry: &Path, address: &str) -> Result<()> {
    let lock = File::create(entry.with_extension("lock"))?;
    lock.lock()?;
    let (id, pid) = (entry.file_stem().and_then(|stem| stem.to_str()), std::process::id());
    let contents = json!({
        "version": 1, "id": id, "name": format!("game-{pid}"), "kind": "game", "pid": pid,
        "started_at": std::time::UNIX_EPOCH.elapsed()?.as_secs_f64(),
        "project": std::env::current_dir()?, "labels": {"role": "client"}, "engine": "godot",
        "token": "t".repeat(32),
        "endpoints": {"control": {"protocol": "ndjson", "address": address}},
    });
    fs::write(entry, contents.to_string())?;
    println!();
    io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
