//! Having an open editor update the cache, which it otherwise does only in the foreground.
//!
//! The request is a file beside the cache, which `editor/rescans.gd` looks for. It needs no lease,
//! as it does no more than giving the editor the focus would.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::audit::{self, Fault, Lack};
use super::launch;
use super::ledger::Ledger;
use super::survey::{Survey, digest};
use super::tool::blocking;
use crate::engines::Preparation;
use crate::error::{Code, FileContext, Result};
use crate::platform::{Moment, files};
use crate::registry::{Identity, Kind, Registry, write_json};

const REQUEST: &str = "rescan";
/// The addon gives the request this name, and removes it when it is done.
const TAKEN: &str = "rescanning";
/// How long an editor may neither take the request nor write to the cache. It may be starting.
const SILENCE: Duration = Duration::from_secs(20);
/// The same, for one that has never finished a scan, and so is likely to be starting.
const FIRST_SILENCE: Duration = Duration::from_secs(60);

pub fn has_editor(project: &Path, registry: &Registry) -> Result<bool> {
    let is_its_editor =
        |it: &Identity| it.kind == Kind::Editor && it.project.as_deref() == Some(project);
    // One that lacks the addon, or is still starting, is not listed.
    Ok(registry.list()?.iter().any(|instance| is_its_editor(instance.identity()))
        || launch::runs_in(project, |words| words.writes_cache())?)
}

/// Removes the requests to an editor that has gone.
pub fn forget(notes: &Path) {
    [REQUEST, TAKEN].iter().for_each(|name| files::remove(&notes.join(name)));
}

#[derive(PartialEq)]
enum Answer {
    Scanned,
    Silence,
    /// The faults have gone, or the editor has.
    NotNeeded,
}

/// Returns once the editor has dealt with `faults`, or has closed.
pub async fn mend(project: &Path, mut faults: Vec<Fault>, launch: Preparation<'_>) -> Result<()> {
    let shown = project.display();
    (launch.tell)(format!("waiting for the open editor of {shown} to scan it"));
    let (mut survey, mut answer) = (look(project).await?.0, Answer::Scanned);
    // A scan goes by dates in whole seconds, so what it has passed over is then imported by name.
    for is_forced in [false, true] {
        let paths = |lacks: &[Lack]| {
            let faults = faults.iter().filter(|it| lacks.contains(&it.lack));
            BTreeSet::from_iter(faults.map(|it| format!("res://{}", it.path)))
        };
        let is_asset = |it: &&Fault| {
            let has_record = survey.files.contains_key(&format!("{}.import", it.path));
            // Importing a .blend file may open a dialog.
            it.lack == Lack::Import && (it.is_certain || has_record) && !it.path.ends_with(".blend")
        };
        let assets = faults.iter().filter(is_asset).filter(|_| is_forced);
        let request = json!({
            "update": paths(&[Lack::Class, Lack::OldClass, Lack::Uid]),
            "import": Vec::from_iter(assets.map(|it| format!("res://{}", it.path))),
        });
        write_json(&survey.notes.join(REQUEST), &request)?;
        answer = await_answer(&survey, launch.registry).await?;
        files::remove(&survey.notes.join(REQUEST));
        // Any other fault is of a file that has changed since, and is for the next round.
        let asked = BTreeSet::from_iter(faults.iter().map(|it| it.key));
        (survey, faults) = look(project).await?;
        faults.retain(|it| asked.contains(&it.key));
        if answer == Answer::NotNeeded || faults.is_empty() {
            return Ok(());
        }
        if answer == Answer::Silence {
            break;
        }
    }
    let certain = Vec::from_iter(faults.iter().filter(|it| it.is_certain));
    if !certain.is_empty() {
        let (what, hint) = match answer {
            Answer::Silence => (
                "does not answer gmcp",
                "bring its window to the front, or close it, and try again; after `gmcp init \
                 godot` and a reload of the project, gmcp can ask it to scan",
            ),
            _ => {
                ("has scanned it in vain", "close the editor or reload the project, and try again")
            }
        };
        let faults = audit::summary(&certain);
        let message = format!("the editor that has {shown} open {what}, and {faults}");
        return Err(Code::LaunchFailed.error(message).hint(hint));
    }
    let is_missed = |it: &&Fault| answer == Answer::Silence && it.lack != Lack::OldEntry;
    if let missed @ [_, ..] = Vec::from_iter(faults.iter().filter(is_missed)).as_slice() {
        let faults = audit::summary(missed);
        (launch.tell)(format!("warning: the open editor does not answer gmcp, and {faults}"));
    }
    let mut accepted = Ledger::read(&survey)?.accepted;
    accepted.extend(faults.iter().map(|it| it.key));
    // An import sees to them once the editor has closed.
    Ledger { setup: None, accepted }.write(&survey)
}

async fn look(project: &Path) -> Result<(Survey, Vec<Fault>)> {
    let project = project.to_owned();
    blocking(move || {
        let survey = Survey::of(&project)?;
        let faults = Ledger::read(&survey)?.new_faults(&survey)?;
        Ok((survey, faults))
    })
    .await
}

async fn await_answer(before: &Survey, registry: &Registry) -> Result<Answer> {
    let (project, notes) = (&before.project, &before.notes);
    let limit = if audit::last_scan(before).is_some() { SILENCE } else { FIRST_SILENCE };
    let exists = |name| notes.join(name).try_exists().at("read", notes);
    let (mut last_sign, mut cache) = (Moment::now(), None);
    let mut next_look = Moment::now() + Duration::from_secs(1);
    loop {
        // In this order, as the first becomes the second.
        match (exists(REQUEST)?, exists(TAKEN)?) {
            (false, false) => return Ok(Answer::Scanned),
            (_, true) => last_sign = Moment::now(),
            _ if Moment::now().since(last_sign) > limit => return Ok(Answer::Silence),
            _ => {}
        }
        if next_look < Moment::now() {
            let (folder, registry) = (project.to_owned(), registry.clone());
            if !blocking(move || has_editor(&folder, &registry)).await? {
                forget(notes);
                return Ok(Answer::NotNeeded);
            }
            // Without the addon, it still imports as it starts and when it gets the focus.
            if !exists(TAKEN)? {
                let (survey, faults) = look(project).await?;
                if faults.is_empty() && !exists(TAKEN)? {
                    return Ok(Answer::NotNeeded);
                }
                let now = Some(digest(&survey.cached));
                if std::mem::replace(&mut cache, now) != now {
                    last_sign = Moment::now();
                }
            }
            next_look = Moment::now() + Duration::from_secs(1);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
