//! `gmcp replay`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::json;

use super::args::Where;
use super::output::note;
use super::{Shell, records};
use crate::error::{Code, FileContext, Result};
use crate::record::Records;
use crate::replay::{self, Difference, History, Showing};

/// Run a record again on a new game, and name the first step that differs
///
/// Exits with 1 if one does. It launches the game of the project that you are in, whatever the
/// record says.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  gmcp replay last\n  gmcp replay record.jsonl --video bug.avi\n  \
    gmcp replay last --as pytest > test_bug.py"
)]
pub struct Replay {
    /// An id from `gmcp records`, a file, or `last`
    record: PathBuf,
    /// In a window, at the speed of play
    #[arg(long, conflicts_with_all = ["video", "form"])]
    headed: bool,
    /// Into this .avi or .ogv file
    #[arg(long, value_name = "FILE", conflicts_with = "form")]
    video: Option<PathBuf>,
    /// Print a test that does the same, and run nothing
    #[arg(long = "as", value_enum, ignore_case = true)]
    form: Option<Form>,
    #[command(flatten)]
    place: Where,
}

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    Pytest,
}

impl Replay {
    pub async fn run(self, shell: &Shell) -> Result<i32> {
        let showing = match &self.video {
            Some(file) => Showing::Video(checked(file)?),
            None if self.headed => Showing::Window,
            None => Showing::Nothing,
        };
        let mut context = shell.context(self.place.project.as_deref())?;
        let (record, is_own) = records::find(shell, &context, &self.record).await?;
        let (id, history) =
            (record.head.id.clone(), History::of(record, &Records::of(&shell.registry))?);
        if let Some(Form::Pytest) = self.form {
            history.notes.iter().for_each(|it| note(it));
            let test = replay::as_pytest(&history);
            if !["    assert ", "    expect("].iter().any(|claim| test.contains(claim)) {
                note("nothing was read to assert, so only engine errors fail this test");
            }
            return shell.output.either(&json!({"test": test}), test.trim_end()).map(|()| 0);
        }
        // Only one of this machine's own may say where to look for the game.
        if !is_own {
            history.check_is_data()?;
        } else if let Some(project) = history.games()[0].project.as_deref()
            && !records::is_in_a_project(&context)
        {
            context = shell.context(Some(project))?;
        }
        let replayed = replay::replay(&context, &history, &showing, &note).await?;
        let mut lines = vec![match &replayed.difference {
            None => format!("{id}: no difference in {} steps", replayed.steps),
            Some(Difference { step, command, args, what }) => {
                format!("{id}: step {step} differs, {command} {:.200}\n  {what}", args.text())
            }
        }];
        lines.extend(replayed.notes.iter().map(|it| format!("  note: {it}")));
        lines.extend(replayed.videos.iter().map(|it| format!("wrote {}", it.display())));
        shell.output.either(&replayed, &lines.join("\n"))?;
        Ok(replayed.difference.is_some().into())
    }
}

fn checked(video: &std::path::Path) -> Result<PathBuf> {
    let file = std::path::absolute(video).at("resolve", video)?;
    let is_known = file
        .extension()
        .is_some_and(|it| ["avi", "ogv"].iter().any(|known| it.eq_ignore_ascii_case(known)));
    if is_known && !file.is_dir() && file.parent().is_some_and(|folder| folder.is_dir()) {
        return Ok(file);
    }
    let error = Code::InvalidParams.error(format!("--video: cannot write {}", video.display()));
    Err(error.hint("name a file that ends in .avi or .ogv, in a folder that exists"))
}
