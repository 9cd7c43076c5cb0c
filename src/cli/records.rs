//! `gmcp records`, and finding the record that a word means.

use std::path::Path;

use clap::Args;

use super::output::note;
use super::{Shell, table};
use crate::client::Context;
use crate::engines;
use crate::error::Result;
use crate::platform;
use crate::protocol::{self, ReadRecord};
use crate::record::{Record, RecordId, Records, Summary};
use crate::settings::{Settings, scope_of};

/// List the records of what holders have done, newest first
#[derive(Args)]
#[command(after_help = "Example:\n  gmcp records -n 5")]
pub struct List {
    /// Only so many [default: 30, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

impl List {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let session = shell.session(shell.lenient_context(None)?, "gmcp records")?;
        let mut rows = session.ask(protocol::Records {}, &note).await?.records;
        let (all, usual) = (rows.len(), if shell.output.json { usize::MAX } else { 30 });
        rows.truncate(self.limit.unwrap_or(usual));
        if shell.output.json {
            return shell.output.data(&rows);
        } else if all == 0 {
            return shell.output.line("No records. A test, an agent or `gmcp call` leaves one.");
        }
        let more =
            (all > rows.len()).then(|| format!("and {} older; -n shows more\n", all - rows.len()));
        let cells = |Summary { id, holder, commands, verdict, until, name, project, .. }| {
            let age = table::rough(((platform::unix_time() - until) * 1000.0) as u64);
            let project = project.map_or("-".into(), |it| it.display().to_string());
            [
                id.to_string(),
                age,
                holder,
                commands.to_string(),
                verdict.unwrap_or("-".into()),
                name,
                project,
            ]
        };
        let head = ["ID", "AGE", "HOLDER", "COMMANDS", "VERDICT", "GAME", "PROJECT"];
        let table = table::of_texts(head, rows.into_iter().map(cells)).trim_fmt();
        shell.output.raw(&format!("{table}\n{}", more.unwrap_or_default()))
    }
}

pub fn is_in_a_project(context: &Context) -> bool {
    let Settings { project, profiles, root, .. } = &*context.settings();
    project.is_some() || !profiles.is_empty() || engines::preset_for(root).is_some()
}

/// With whether it is one of this machine's own. `last` is the latest of the caller's project.
pub async fn find(shell: &Shell, context: &Context, word: &Path) -> Result<(Record, bool)> {
    let (name, session) = (word.to_string_lossy(), shell.session(context.clone(), "gmcp records")?);
    let id = if name == "last" {
        let (rows, own) = (
            session.ask(protocol::Records {}, &note).await?.records,
            scope_of(&context.settings().root),
        );
        // Another machine has its projects in other folders.
        let is_any = shell.choice.is_some() || !is_in_a_project(context);
        let latest = rows.iter().find(|row| is_any || own.holds(row.project.as_deref()));
        latest.map(|row| row.id.clone())
    } else if word.is_file() {
        return Ok((Records::read_file(word)?.ok_or_else(|| Records::no_such(&name))?, false));
    } else {
        RecordId::try_from(name.trim().to_lowercase()).ok()
    };
    let id = id.ok_or_else(|| Records::no_such(&name))?;
    let text = session.ask(ReadRecord { id, from: 0 }, &note).await?.text;
    Ok((Record::parse(text.as_bytes())?, shell.choice.is_none()))
}
