//! `gmcp test`.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::Shell;
use super::output::{Output, note, say};
use crate::engines::{self, suite::Results};
use crate::env::parse_positive;
use crate::error::{FileContext, Result};
use crate::plan::{Display, Plan};
use crate::platform::Moment;
use crate::registry::canonical;
use crate::suite::junit::{self, Counts};
use crate::suite::{News, Run};
use crate::text;

/// Run a Godot project's GUT or gdUnit4 tests, shared out over several processes
///
/// Exits with 1 if a test fails, and with 2 if there is none.
#[derive(Args)]
#[command(after_help = "Examples:\n  gmcp test\n  gmcp test test/unit -n 8 --junit junit.xml")]
pub struct Test {
    /// Test scripts, or folders of them [default: where the framework's settings say]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How many processes at once [default: the cores, and at least 4, within the cap]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    count: Option<u16>,
    /// Write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// How long one script may take before it counts as hung
    #[arg(long, value_name = "D", value_parser = parse_positive, default_value = "6m")]
    timeout: Duration,
    /// On Linux, "virtual" gives each process an X server of its own [default: headless]
    #[arg(long, value_parser = ["virtual"], ignore_case = true)]
    display: Option<String>,
    /// The project's folder [default: the project around the first PATH, or the working directory]
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
}

impl Test {
    pub async fn run(mut self, shell: &Shell) -> Result<i32> {
        let project = self.project.take().or_else(|| project_around(self.paths.first()?));
        let context = shell.lenient_context(project.as_deref())?;
        let (settings, began) = (context.settings(), Moment::now());
        let root = &settings.root;
        if self.paths.iter().all(|it| canonical(it) == *root) {
            self.paths.clear();
        }
        let plan = Plan {
            working_dir: root.clone(),
            display: self.display.map_or(Display::Inherit, |_| Display::Virtual),
            private_data: Some(true),
            ..settings.plan(Vec::new())
        };
        // Now, so that a bad path costs no run, and a run that breaks off leaves no old results.
        let junit =
            self.junit.as_deref().map(|it| create(it).map(|file| (it, file))).transpose()?;
        let suite = &engines::suite_in(root, &plan.checked()?)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let width = self.count.map_or(cores.max(4).min(settings.cap().max(1)), usize::from);
        let progress = Progress::new(shell.output);
        let (stop, limit) = (shell.interrupted.child_token(), self.timeout);
        let tell = &|news: News<'_>| progress.show(news);
        let run = Run { context: &context, suite, width, cores, limit, stop, tell };
        let results = run.all(&self.paths).await?;
        drop(progress);
        if let Some((path, file)) = junit {
            junit::write(file, &results).at("write", path)?;
        }
        let Counts { passed, failed, skipped } = Counts::of(&results);
        let (scripts, seconds) = (results.len(), Moment::now().since(began).as_secs_f64());
        let whole = json!({"passed": passed, "failed": failed, "skipped": skipped,
            "seconds": seconds, "scripts": results});
        let counts = format!("{passed} passed, {failed} failed, {skipped} skipped");
        let unit = if scripts == 1 { "script" } else { "scripts" };
        let summary = format!("{counts} in {scripts} {unit}, {seconds:.1}s");
        let printed = shell.output.either(&whole, &summary);
        // A reader that has gone must not turn a failure into a success.
        if failed > 0 { Ok(1) } else { printed.map(|()| 0) }
    }
}

fn project_around(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok().filter(|it| it.exists())?;
    let is_root = |folder: &&Path| engines::markers().any(|it| folder.join(it).is_file());
    path.ancestors().find(is_root).map(Into::into)
}

fn create(path: &Path) -> Result<File> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder.and_then(|()| File::create(path)).at("write", path)
}

/// A bar at a terminal, and elsewhere a line as each script begins.
struct Progress {
    output: Output,
    bar: ProgressBar,
    begun: RefCell<BTreeSet<String>>,
}

impl Progress {
    fn new(output: Output) -> Self {
        let style = ProgressStyle::with_template("{bar:20} {pos}/{len} {elapsed} {wide_msg}");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is constant"));
        Self { output, bar: bar.with_finish(ProgressFinish::AndClear), begun: RefCell::default() }
    }

    fn show(&self, news: News<'_>) {
        match news {
            News::Note(text) if self.bar.length().is_none() => note(&text),
            News::Note(text) => self.bar.suspend(|| note(&text)),
            News::Found { scripts } => {
                self.bar.set_length(scripts as u64);
                self.bar.enable_steady_tick(Duration::from_secs(1));
            }
            News::Began(script) => {
                let is_new = self.begun.borrow_mut().insert(script.into());
                self.bar.inc(is_new.into());
                self.bar.set_message(text::printable(script));
                if let (true, Some(all)) = (self.bar.is_hidden(), self.bar.length()) {
                    let again = if is_new { "" } else { ", again" };
                    say(&format!("[{}/{all}] {script}{again}", self.bar.position()));
                }
            }
            News::Done(results) if results.has_failed() && !self.output.json => {
                let _ = self.bar.suspend(|| self.output.line(&failures(results)));
            }
            News::Done(_) => {}
        }
    }
}

fn failures(results: &Results) -> String {
    let mut lines = Vec::new();
    for (test, fault) in
        results.tests.iter().flat_map(|it| it.faults().iter().map(move |f| (it, f)))
    {
        let heir = (fault.file != results.script).then(|| format!(" in {}", results.script));
        lines.push(format!("FAILED {} {}{}", fault.place(), test.name, heir.unwrap_or_default()));
        lines.extend(fault.message.lines().map(|line| format!("  {line}")));
    }
    lines.join("\n")
}
