//! Seeing to it that a project is built and imported before a game of it starts.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::process::Child;

use super::audit::{self, Fault, Lack};
use super::ledger::Ledger;
use super::report::{End, Report};
use super::survey::Survey;
use super::tool::blocking;
use super::{ProjectSettings, dotnet, is_project, job, launch, rescan};
use crate::engines::Preparation;
use crate::error::{Code, Error, FileContext, Result};
use crate::platform::{FileLock, Moment};
use crate::registry::Kind;
use crate::text;

const TELL_EVERY: Duration = Duration::from_secs(5);
/// Files that are saved during an import need another, but a game may never stop writing them.
const MOST_ROUNDS: usize = 3;

/// Does what the project of a Godot command needs, once however many start together.
pub async fn ensure(launch: Preparation<'_>) -> Result<()> {
    let Some((_, project)) = launch::engine_and_project(launch.plan) else { return Ok(()) };
    if !is_project(&project) {
        return Ok(());
    }
    let notes = ProjectSettings::read(&project)?.notes_folder(&project);
    let preparing = Preparing { launch, project, notes, awaits_editor: Cell::new(false) };
    // An agent's call has to return in time.
    let limit = launch.plan.timeout.filter(|_| launch.plan.on_demand).unwrap_or(job::LIMIT);
    tokio::time::timeout(limit, preparing.run()).await.unwrap_or_else(|_| {
        let hint = match preparing.awaits_editor.get() {
            true => "its open editor has to do that; try again, or close the editor first",
            false => "the import goes on, so try again",
        };
        let message = format!("the project was not imported within {}", text::duration(limit));
        Err(Code::LaunchFailed.error(message).hint(hint))
    })
}

enum Need {
    Nothing,
    Job,
    /// Two editors in one project spoil each other's cache, so the one that is open has to do it.
    Rescan(Vec<Fault>),
}

struct Preparing<'a> {
    launch: Preparation<'a>,
    project: PathBuf,
    notes: PathBuf,
    awaits_editor: Cell<bool>,
}

impl Preparing<'_> {
    async fn run(&self) -> Result<()> {
        if launch::kind(self.launch.plan) == Some(Kind::Editor) {
            // It imports by itself, and would make what a job has done so far useless.
            return self.follow_job(None).await.map(drop);
        }
        if !job::is_running(&self.notes)? && matches!(self.need().await?, Need::Nothing) {
            return Ok(());
        }
        let _turn = self.take_turn().await?;
        self.hear_earlier_job().await?;
        for _ in 0..MOST_ROUNDS {
            let need = self.need().await?;
            self.awaits_editor.set(matches!(need, Need::Rescan(_)));
            match need {
                Need::Nothing => return Ok(()),
                Need::Job => {
                    let job = job::start(self.launch.plan, self.launch.registry).await?;
                    self.conclude(self.follow_job(Some(job)).await?)?;
                }
                Need::Rescan(faults) => rescan::mend(&self.project, faults, self.launch).await?,
            }
        }
        if !matches!(self.need().await?, Need::Nothing) {
            let faults = self.look(|project| audit::faults(&Survey::of(project)?)).await?;
            let faults = audit::summary(&Vec::from_iter(&faults));
            (self.launch.tell)(format!("warning: the project keeps changing; {faults}"));
        }
        Ok(())
    }

    async fn look<T: Send + 'static>(
        &self,
        at: impl FnOnce(&Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let project = self.project.clone();
        blocking(move || at(&project)).await
    }

    async fn need(&self) -> Result<Need> {
        let (plan, registry) = (self.launch.plan.clone(), self.launch.registry.clone());
        let sources = self.launch.sources.cloned();
        self.look(move |project| {
            if dotnet::Build::of(&plan, project)?.is_some_and(|it| it.is_due) {
                return Ok(Need::Job);
            }
            let survey = Survey::of(project)?;
            let ledger = Ledger::read(&survey)?;
            let mut faults = ledger.new_faults(&survey)?;
            // A picture that a test has saved in the project is nothing to the game.
            if let Some(sources) = sources.filter(|_| !survey.cached.is_empty()) {
                faults.retain(|it| it.lack != Lack::Import || sources.contains(&it.path));
            }
            if faults.is_empty() && !ledger.has_other_setup(&survey, &plan)? {
                return Ok(Need::Nothing);
            }
            Ok(match rescan::has_editor(project, &registry)? {
                false => Need::Job,
                // A scan does not apply a new setup, and the editor asks its user to restart it.
                true if faults.is_empty() => Need::Nothing,
                true => Need::Rescan(faults),
            })
        })
        .await
    }

    async fn take_turn(&self) -> Result<FileLock> {
        let (lock, began) = (self.notes.join("turn.lock"), Moment::now());
        // The others of one launch wait in silence.
        let mut is_told = self.launch.copy > 1;
        loop {
            if let Some(taken) = FileLock::try_keep(&lock).at("lock", &lock)? {
                return Ok(taken);
            }
            let has_waited = Moment::now().since(began) > Duration::from_secs(1);
            if has_waited && !std::mem::replace(&mut is_told, true) {
                (self.launch.tell)("waiting for an import of the project that is under way".into());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Takes the outcome of a job whose caller has given up. A slow failure would otherwise begin
    /// again at each retry, and never be seen.
    async fn hear_earlier_job(&self) -> Result<()> {
        let was_running = job::is_running(&self.notes)?;
        let (end, plan) = (self.follow_job(None).await?, self.launch.plan.clone());
        let holds = match &end {
            Some(End::Failed(_, inputs)) => {
                *inputs == Some(self.look(move |it| job::inputs(&plan, it)).await?)
            }
            _ => was_running,
        };
        Report::remove(&self.notes);
        if holds { self.conclude(end) } else { Ok(()) }
    }

    /// Passes on what the job says until it has ended. `own` may not have taken its lock yet.
    async fn follow_job(&self, mut own: Option<Child>) -> Result<Option<End>> {
        let (began, mut told) = (Moment::now(), 0);
        let mut next_progress = began + TELL_EVERY;
        loop {
            let ended = own.as_mut().map(Child::try_wait).transpose();
            let ended = ended.map_err(|cause| Error::system("wait for the import", &cause))?;
            let is_running = matches!(ended, Some(None)) || job::is_running(&self.notes)?;
            let report = Report::read(&self.notes)?;
            // Of a job that was over before this call, only the warnings are news.
            let is_old = !is_running && own.is_none() && told == 0;
            let notes = report.notes.iter().skip(told);
            let notes = notes.filter(|it| !is_old || it.starts_with("warning"));
            notes.for_each(|note| (self.launch.tell)(note.clone()));
            told = told.max(report.notes.len());
            if !is_running {
                return Ok(report.end);
            }
            if next_progress < Moment::now() {
                next_progress = Moment::now() + TELL_EVERY;
                let taken =
                    text::duration(Duration::from_secs(Moment::now().since(began).as_secs()));
                (self.launch.tell)(format!("importing for {taken}: {:.100}", report.progress));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn conclude(&self, end: Option<End>) -> Result<()> {
        Report::remove(&self.notes);
        let what = match end {
            Some(End::Done) => return Ok(()),
            Some(End::Failed(error, _)) => return Err(error),
            Some(End::Stopped) => "was stopped",
            None => "ended before it was complete",
        };
        Err(Code::LaunchFailed.error(format!("the import {what}")).hint("try again"))
    }
}
