//! `gmcp demo`: three games, six workers, two kills, and a verdict from the games' own counts.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::process::{Child, Command};

use super::output::Output;
use super::{Shell, table};
use crate::client::{Context, Listed};
use crate::error::{Code, Error, Result};
use crate::platform::{Attachment, Stop, Tether};
use crate::protocol::{Acquire, Call, Handler, Peer, Release};
use crate::registry::{Instance, Registry, Selector};
use crate::session::Session;
use crate::settings::Settings;

const GAMES: usize = 3;
const WORKERS: usize = 6;
const TURNS: usize = 20;
/// The time between a worker's read and its write, in which only the lease protects it.
const THINKING: Duration = Duration::from_millis(40);

/// The demo's processes, which end when this is dropped, and then their registry.
struct Stage {
    output: Output,
    context: Context,
    children: Vec<(String, Child, Tether)>,
    scratch: tempfile::TempDir,
}

pub async fn run(shell: &Shell) -> Result<()> {
    let mut stage = Stage::new(shell.output)?;
    let news = format!("Starting {GAMES} games, each a process that publishes its own port.");
    stage.tell(&news)?;
    for game in 1..=GAMES {
        let name = format!("demo-{game}");
        stage.start(&name, &["sample", "--name", &name])?;
    }
    stage.context.wait_for(&games(), GAMES, Some(Duration::from_secs(30))).await?;
    stage.show(|_| true).await?;

    stage.tell(&format!(
        "{WORKERS} workers take {TURNS} turns each: lease a game, read its score, add 1."
    ))?;
    for worker in 1..=WORKERS {
        let name = format!("worker-{worker}");
        stage.start(&name, &["demo-worker", &name])?;
    }
    stage
        .show(|rows| rows.iter().all(|row| row.usage.lease.is_some() && row.usage.waiters > 0))
        .await?;

    stage.let_play(WORKERS * TURNS / 4).await?;
    stage.kill_a_holder().await?;
    stage.let_play(WORKERS * TURNS / 2).await?;
    let mut counts = vec![stage.kill_a_game().await?];
    stage.finish_workers().await?;
    for game in stage.live()? {
        counts.push(stage.count(&game).await?);
    }
    stage.verdict(&counts)
}

fn games() -> Selector {
    Selector::new().instance("demo")
}

impl Stage {
    fn new(output: Output) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("gmcp-demo-").tempdir();
        let scratch = scratch.map_err(|cause| Error::system("make a scratch folder", &cause))?;
        let registry = Registry::open(Some(scratch.path().join("registry")))?;
        let settings = Settings::read(Some(scratch.path()))?;
        let context = Context::new(registry, settings)?;
        Ok(Self { output, context, children: Vec::new(), scratch })
    }

    fn start(&mut self, name: &str, words: &[&str]) -> Result<()> {
        let system = |cause| Error::system(format_args!("start {name}"), &cause);
        let mut command = Command::new(std::env::current_exe().map_err(system)?);
        command.args(words).arg("--registry").arg(self.context.registry.dir());
        command.env("GAME_PROJECT_PATH", self.scratch.path()).env_remove("GMCP_LEASE");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let mut tether = Tether::new().map_err(system)?;
        let child = tether.spawn(&mut command, Attachment::Background).map_err(system)?;
        self.children.push((name.into(), child, tether));
        Ok(())
    }

    fn tell(&self, line: &str) -> Result<()> {
        if self.output.json { Ok(()) } else { self.output.line(line) }
    }

    fn live(&self) -> Result<Vec<Instance>> {
        let live = self.context.registry.list()?;
        Ok(games().everywhere().select(&live).into_iter().cloned().collect())
    }

    /// The table, once `ready` holds of it or a moment has passed.
    async fn rows(&self, ready: impl Fn(&[Listed]) -> bool) -> Result<Vec<Listed>> {
        for _ in 0..200 {
            let rows = self.context.listing(&games().everywhere()).await?;
            if ready(&rows) {
                return Ok(rows);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.context.listing(&games().everywhere()).await
    }

    async fn show(&self, ready: impl Fn(&[Listed]) -> bool) -> Result<()> {
        let table = table::instances(&self.rows(ready).await?);
        if self.output.json { Ok(()) } else { self.output.raw(&format!("\n{table}\n")) }
    }

    async fn count(&self, game: &Instance) -> Result<(String, Value)> {
        let selector = Selector::new().instance(game.id().as_str());
        let session = Session::open(&self.context, Peer::program("demo"));
        let state =
            session.ask(Call { selector, ..Call::new("state", Map::new()) }, &|_| ()).await?;
        Ok((game.identity().name.clone(), state.parse()?.data))
    }

    /// Waits until the games have seen `writes` between them, or the workers have all ended.
    async fn let_play(&mut self, writes: usize) -> Result<()> {
        while self.children.iter_mut().skip(GAMES).any(|it| matches!(it.1.try_wait(), Ok(None))) {
            let mut seen = 0;
            for game in self.live()? {
                seen += self.count(&game).await?.1["writes"].as_u64().unwrap_or(0);
            }
            if seen >= writes as u64 {
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    async fn kill_a_holder(&mut self) -> Result<()> {
        let holder = |rows: &[Listed]| {
            rows.iter().find_map(|row| Some(row.usage.lease.as_ref()?.holder.clone()))
        };
        let victim = holder(&self.rows(|rows| holder(rows).is_some()).await?);
        let place = self.children.iter().position(|(name, ..)| Some(name) == victim.as_ref());
        let place = place.ok_or_else(|| Code::CommandFailed.error("no worker held a lease"))?;
        let (name, mut child, _) = self.children.remove(place);
        child.kill().await.map_err(|cause| Error::system("kill a worker", &cause))?;
        self.tell(&format!("Killed {name} while it held a lease. The next in line has the game."))?;
        self.show(|rows| rows.iter().all(|row| row.usage.lease.is_some())).await
    }

    /// Returns its last counts.
    async fn kill_a_game(&self) -> Result<(String, Value)> {
        let victim = self.context.find(&Selector::new().instance("demo-2")).await?;
        let counts = self.count(&victim).await?;
        victim.process.stop(Stop::Kill);
        victim.process.exited().await;
        let news =
            "Killed demo-2. It is gone from the table, and its worker moves to another game.";
        self.tell(news)?;
        self.show(|rows| rows.iter().all(|row| row.usage.lease.is_some())).await?;
        Ok(counts)
    }

    async fn finish_workers(&mut self) -> Result<()> {
        for (name, child, _) in self.children.iter_mut().skip(GAMES) {
            if !child.wait().await.is_ok_and(|status| status.success()) {
                let hint = "see its error above";
                return Err(Code::CommandFailed.error(format!("{name} failed")).hint(hint));
            }
        }
        Ok(())
    }

    fn verdict(&self, counts: &[(String, Value)]) -> Result<()> {
        let news = "Each game counted its writes. Two overlapping turns would have lost a point.\n";
        self.tell(news)?;
        let mut games = Vec::new();
        for (name, state) in counts {
            let (writes, score) = (&state["writes"], &state["score"]);
            self.tell(&format!("  {name}: {writes} writes, score {score}"))?;
            if writes != score {
                return Err(Code::CommandFailed.error(format!("turns overlapped on {name}")));
            }
            games.push(json!({"name": name, "writes": writes, "score": score}));
        }
        self.output.either(&json!({"overlapped": false, "games": games}), "\nNo turns overlapped.")
    }
}

pub async fn work(name: String, shell: &Shell) -> Result<()> {
    let session = Session::open(&shell.context(None)?, Peer::program(name));
    let mut turns = 0;
    while turns < TURNS {
        match take_turn(&*session).await {
            Ok(()) => turns += 1,
            Err(error) if matches!(error.code, Code::InstanceGone | Code::OutcomeUnknown) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn take_turn(session: &dyn Handler) -> Result<()> {
    let grant = session.ask(Acquire { selector: games(), ..Acquire::default() }, &|_| ()).await?;
    let call = |command, args: Value| {
        session.ask(Call { lease: Some(grant.lease.clone()), ..Call::new(command, args) }, &|_| ())
    };
    let added = async {
        let state = call("state", json!({})).await?;
        tokio::time::sleep(THINKING).await;
        let score = state.data.get("score").read::<i64>().unwrap_or(0) + 1;
        call("set_score", json!({"score": score})).await
    };
    let added = added.await;
    session.ask(Release::of(&grant.lease), &|_| ()).await.and(added).map(drop)
}
