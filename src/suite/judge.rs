//! What the end of a process proves of its scripts. No script passes without a report that says so.

use super::process::{End, Ended};
use super::{Batch, News};
use crate::engines::suite::{Exit, Fault, Outcome, Results, Script, Suite, Test};
use crate::{platform, text};

const MOST_ERRORS: usize = 5;

pub struct Tally<'a> {
    suite: &'a Suite,
    tell: &'a dyn Fn(News<'_>),
    results: Vec<Results>,
    /// Processes that broke outside any script: their scripts, and what happened.
    doubts: Vec<(Vec<String>, String)>,
    /// The scripts that have broken a process.
    culprits: Vec<String>,
}

impl<'a> Tally<'a> {
    pub fn new(suite: &'a Suite, tell: &'a dyn Fn(News<'_>)) -> Self {
        Self { suite, tell, results: Vec::new(), doubts: Vec::new(), culprits: Vec::new() }
    }

    /// Takes what is settled, and returns what has to run again. Each of those batches is smaller.
    pub fn judge(&mut self, ended: Ended) -> Vec<Batch> {
        let framework = ended.batch.framework;
        let again = match self.breakdown(&ended) {
            Some(what) => self.blame(ended, &what),
            None => self.accept(ended),
        };
        let again = again.into_iter().filter(|it| !it.is_empty());
        again.map(|scripts| Batch { framework, scripts }).collect()
    }

    pub fn conclude(mut self) -> Vec<Results> {
        for (scripts, what) in std::mem::take(&mut self.doubts) {
            let is_explained = scripts.iter().any(|it| self.culprits.contains(it));
            if let ([first, others @ ..], false) = (scripts.as_slice(), is_explained) {
                let others = others.join(", ");
                let message = format!("it runs alone, but a process with it and {others} {what}");
                self.add(failed(first, None, message, Vec::new()));
            }
        }
        self.results.sort_by(|a, b| a.script.cmp(&b.script));
        self.results
    }

    fn add(&mut self, results: Results) {
        (self.tell)(News::Done(&results));
        match self.results.iter_mut().find(|it| it.script == results.script) {
            Some(earlier) => earlier.tests.extend(results.tests),
            None => self.results.push(results),
        }
    }

    /// What the process did, if it did not end as its framework does.
    fn breakdown(&self, Ended { batch, end, course, report }: &Ended) -> Option<String> {
        let status = match *end {
            End::Status(status) => status,
            End::Hung(limit) => {
                return Some(format!("hung, and was ended after {}", text::duration(limit)));
            }
        };
        if let Some(name) = platform::crash_name(status) {
            return Some(format!("crashed with {name}"));
        }
        match (report, self.suite.frameworks[batch.framework].meaning(status)) {
            (Err(error), _) => Some(format!("left a report that cannot be read ({error})")),
            // It has found nothing to run.
            (Ok(None), Some(Exit::Passed)) if course.begun.is_empty() => None,
            (Ok(None), _) => Some(format!("exited with status {status} before it reported")),
            (Ok(Some(_)), Some(Exit::Passed | Exit::Warned(_))) => None,
            (Ok(Some(all)), Some(Exit::Failed)) if all.iter().any(Results::has_failed) => None,
            (Ok(Some(_)), _) => Some(format!("exited with status {status} after its tests")),
        }
    }

    fn blame(&mut self, ended: Ended, what: &str) -> Vec<Vec<Script>> {
        let Ended { batch: Batch { mut scripts, .. }, end, course, report } = ended;
        let what = format!("{what}{}", course.last_output());
        let is_cut_short = course.is_in_script && matches!(report, Ok(None));
        let culprit = match (scripts.as_slice(), course.begun.last()) {
            ([only], _) => only.path.clone(),
            (_, Some((running, _))) if is_cut_short => running.clone(),
            _ => {
                self.doubts.push((scripts.iter().map(|it| it.path.clone()).collect(), what));
                return scripts.into_iter().map(|it| vec![it]).collect();
            }
        };
        let has_crashed = matches!(end, End::Status(it) if platform::crash_name(it).is_some());
        let last_error = (self.suite.errors_in)(&course.output).pop();
        let line = last_error.filter(|it| has_crashed && it.file == culprit).and_then(|it| it.line);
        let reported = report.into_iter().flatten().flatten().flat_map(|it| it.tests).collect();
        self.add(failed(&culprit, line, format!("its process {what}"), reported));
        // A framework reports only at its end, so the results of those before it are lost too.
        scripts.retain(|it| it.path != culprit);
        self.culprits.push(culprit);
        vec![scripts]
    }

    fn accept(&mut self, Ended { batch, end, course, report }: Ended) -> Vec<Vec<Script>> {
        let Batch { framework, mut scripts } = batch;
        if let End::Status(status) = end
            && let Some(Exit::Warned(warning)) = self.suite.frameworks[framework].meaning(status)
        {
            let names = Vec::from_iter(scripts.iter().map(|it| it.path.as_str())).join(", ");
            (self.tell)(News::Note(format!("warning: {warning} in the process of {names}")));
        }
        let is_alone = scripts.len() == 1;
        for results in report.into_iter().flatten().flatten().filter(|it| !it.tests.is_empty()) {
            scripts.retain(|it| it.path != results.script);
            self.add(results);
        }
        let fails_to_compile =
            |it: &Script| (self.suite.fails_to_compile)(&it.path, &course.output);
        scripts.retain(|it| it.must_report || fails_to_compile(it));
        // Another script may have kept it from running, and the errors in the output are of all.
        let ([script], true) = (scripts.as_slice(), is_alone) else {
            return scripts.into_iter().map(|it| vec![it]).collect();
        };
        let mut errors = (self.suite.errors_in)(&course.output);
        errors.retain(|it| it.line.is_some());
        // The framework stumbles over it afterwards.
        if errors.iter().any(|it| it.file == script.path) {
            errors.retain(|it| it.file == script.path);
        }
        let line = errors.first().filter(|it| it.file == script.path).and_then(|it| it.line);
        let quote = |it: &Fault| format!("\n  {}: {}", it.place(), it.message);
        let quoted = String::from_iter(errors.iter().take(MOST_ERRORS).map(quote));
        let message = match fails_to_compile(script) {
            true => format!("it does not compile{quoted}"),
            false => format!("it reported no tests{}", course.last_output()),
        };
        self.add(failed(&script.path, line, message, Vec::new()));
        Vec::new()
    }
}

/// `tests`, and a failure of the script itself.
fn failed(script: &str, line: Option<u32>, message: String, mut tests: Vec<Test>) -> Results {
    tests.push(Test::of_script(Outcome::from(Fault { file: script.into(), line, message })));
    Results { script: script.into(), tests }
}
