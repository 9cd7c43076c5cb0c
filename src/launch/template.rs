//! A game as it was at one moment, with its files, from which instances are forked.
//!
//! Asked to park, gmcp's addon closes its sockets, reads and deletes the file `PARK`, and sleeps until the file
//! `WAKE` tells it who it is. The game and each of its forks go on from there.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::log::Log;
use super::running::Running;
use super::saves::{self, Likeness, copy_folder};
use crate::client::{Contact, Context};
use crate::engines::{self, Habits};
use crate::error::{Error, FileContext, Result};
use crate::plan::Start;
use crate::platform::{Age, Frozen, Moment, Unfit, files};
use crate::registry::{Instance, write_json};
use crate::wire::Instruction;

const PARK: &str = "report.park";
const WAKE: &str = "report.wake";

pub struct Template {
    frozen: Frozen,
    /// A copy of its saves.
    saves: TempDir,
    /// The other files that it is writing, such as the engine's log.
    written: Vec<(PathBuf, Vec<u8>)>,
    /// What it had printed.
    pub output: Vec<u8>,
}

impl Template {
    /// The game may be left parked, whatever the outcome.
    pub async fn of(context: &Context, running: &Running, game: &Instance) -> Result<Self, Unfit> {
        if !running.is_child(game.process) {
            return Err(Unfit::Lasting("a wrapper runs it".into()));
        }
        let habits = habits_of(context, game).await?;
        // Its start would not write those files again, after a test had changed them.
        if let Some(script) = habits.as_ref().and_then(|it| it.saves_in_project.as_ref()) {
            return Err(Unfit::Lasting(format!(
                "{script} writes into the project's folder. If the game never runs that script, \
                 add sources = [\"!{script}\"] to the profile"
            )));
        }
        let age = park(context, &running.start, game, habits).await?;
        if running.processes()?.iter().any(|it| *it != game.process) {
            return Err(Unfit::Lasting("it has started another process".into()));
        }
        let (own, data) = (running.start.file(""), running.start.file(saves::FOLDER));
        let keep = move |written| keep_files(&own, &data, written);
        let (frozen, (saves, written)) = Frozen::copy_of(game.process, age, keep).await?;
        // It may have loaded that version of a file, and the edit may yet be undone.
        if let Some(change) = context.change_since(game, Moment::NEVER).await.map_err(passing)? {
            return Err(Unfit::Passing(format!("since it started, {change}")));
        }
        Ok(Self { frozen, saves, written, output: Vec::new() })
    }

    pub async fn fork(&self, context: &Context, start: Start, log: &Log) -> Result<Running> {
        let (kept, data) = (self.saves.path().to_owned(), start.file(saves::FOLDER));
        let written = self.written.clone();
        let restore = move |_: &Context| {
            saves::empty(&data)?;
            copy_folder(&kept, &data, Likeness::Exact)?;
            written
                .iter()
                .try_for_each(|(it, bytes)| files::write_volatile(it, bytes).at("write", it))
        };
        context.files(restore).await?;
        wake(&start)?;
        Running::fork(start, &self.frozen, log).await
    }
}

/// Has whichever process is parked in the slot go on as `start`.
pub fn wake(start: &Start) -> Result<()> {
    files::remove(&start.file(PARK));
    write_json(&start.file(WAKE), &start.launch)
}

fn passing(error: Error) -> Unfit {
    Unfit::Passing(error.message)
}

/// `None` where there is no code to read, as in an export.
async fn habits_of(context: &Context, game: &Instance) -> Result<Option<Habits>, Unfit> {
    let sources = game.entry.origin.clone().map(|origin| origin.watched.sources);
    let rule = sources.as_ref().and_then(|it| engines::source_rule(it.engine.as_ref()?));
    let Some((sources, rule)) = sources.zip(rule) else { return Ok(None) };
    let read = move |context: &Context| {
        let paths = context.builds.read(&sources)?.1.shared.keys().cloned().collect();
        (rule.habits)(&sources.root, &paths).map(Some)
    };
    context.files(read).await.map_err(passing)
}

async fn park(
    context: &Context,
    start: &Start,
    game: &Instance,
    habits: Option<Habits>,
) -> Result<Age, Unfit> {
    let (order, patience) = (start.file(PARK), engines::start_limit(&start.plan));
    files::remove(&start.file(WAKE));
    write_json(&order, &habits.map(|it| it.seeds_in)).map_err(passing)?;
    let (contact, asked) = (Contact::new(context, game), Instant::now());
    let answer = contact.ask_within(&Instruction::new("gmcp.park"), patience).await;
    let told = asked..Instant::now();
    let micros = match answer {
        Err(error) if error.code.as_str() != "UNKNOWN_COMMAND" => return Err(passing(error)),
        answer => answer.ok().and_then(|answer| answer.data.get("uptime_usec").as_f64()),
    };
    let micros = micros.ok_or_else(|| Unfit::Lasting("its addon is of another release".into()))?;
    while order.try_exists().at("read", &order).map_err(passing)? {
        if game.process.is_dead() || asked.elapsed() > patience {
            return Err(Unfit::Passing("it did not park".into()));
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(Age { micros: micros as u64, told })
}

type Kept = (TempDir, Vec<(PathBuf, Vec<u8>)>);

/// The path of every file of the slot starts with `own`.
fn keep_files(own: &Path, data: &Path, written: Vec<PathBuf>) -> Result<Kept, Unfit> {
    let (slots, name) = (own.parent().unwrap_or(own), own.file_name().unwrap_or_default());
    // The kernel names files without links.
    let (real_own, real_data) = (slots.canonicalize()?.join(name), data.canonicalize()?);
    let mut contents = Vec::new();
    for path in written.into_iter().filter(|path| !path.starts_with(&real_data)) {
        if !path.as_os_str().as_encoded_bytes().starts_with(real_own.as_os_str().as_encoded_bytes())
        {
            return Err(Unfit::Lasting(format!("it is writing {}", path.display())));
        }
        contents.push((path.clone(), std::fs::read(path)?));
    }
    let saves = tempfile::Builder::new().prefix(name).suffix(".template").tempdir_in(slots)?;
    copy_folder(data, saves.path(), Likeness::Exact).map_err(passing)?;
    Ok((saves, contents))
}
