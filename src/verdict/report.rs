//! A verdict as its holder reads it, and the evidence as files on the holder's machine.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, FileContext, Result};
use crate::record::{Page, Record};
use crate::registry::InstanceId;
use crate::text;
use crate::wire::Image;

// So many lines are shown, and all are saved.
const FAULTS: usize = 10;
const CALLS: usize = 30;
const ERRORS: usize = 60;
const LOG_LINES: usize = 200;

#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Judged {
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
    pub reports: Vec<Report>,
    /// In place of those, for a client on another machine to write up there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<serde_json::Value>")]
    pub findings: Vec<Finding>,
}

/// What is new of one game, through all its restarts.
#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub name: String,
    pub id: InstanceId,
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
    pub evidence: Option<Evidence>,
}

#[derive(Serialize, Deserialize)]
pub struct Evidence {
    pub calls: Vec<String>,
    pub errors: Vec<String>,
    pub log: Vec<String>,
    pub picture: Result<Image, Error>,
    /// The screen as text, from a game that can give that.
    pub snapshot: Option<String>,
    /// The text of the lease's record, with the first of its games.
    pub record: Option<String>,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct Report {
    /// Unless it could not be made.
    pub folder: Option<PathBuf>,
    pub sections: Vec<Section>,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct Section {
    pub title: String,
    pub text: String,
}

/// Each game's evidence goes into a new folder below `folder`.
pub fn write_up(findings: Vec<Finding>, host: Option<&str>, folder: Option<&Path>) -> Judged {
    let on_host = host.map(|host| format!(" on {}", text::printable(host))).unwrap_or_default();
    let (mut judged, needs_names) = (Judged::default(), host.is_some() || findings.len() > 1);
    for Finding { name, id, failures, warnings, evidence } in findings {
        let shown = text::printable(&name);
        let lead = if needs_names { format!("{shown}{on_host}: ") } else { String::new() };
        let led = |lines| shortened(lines).into_iter().map(|line| format!("{lead}{line}"));
        judged.failures.extend(led(failures));
        judged.warnings.extend(led(warnings));
        if let (Some(evidence), Some(folder)) = (evidence, folder) {
            let title = format!("gmcp: {shown} ({id}){on_host}");
            judged.reports.push(evidence.report(&title, new_folder(folder, &name)));
        }
    }
    judged
}

/// The last stays, since it says how the game has ended.
fn shortened(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > FAULTS + 2 {
        let more = format!("and {} more engine errors", lines.len() - FAULTS - 1);
        lines.splice(FAULTS..lines.len() - 1, [more]);
    }
    lines.iter().map(|line| text::printable(line)).collect()
}

/// Named for a game as any file system takes it, and never one that is there.
fn new_folder(within: &Path, name: &str) -> Result<PathBuf> {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name = String::from_iter(name.chars().take(60).map(safe));
    let name = Some(name.trim_matches('-')).filter(|it| !it.is_empty()).unwrap_or("game");
    let within = std::path::absolute(within).at("resolve", within)?;
    std::fs::create_dir_all(&within).at("create", &within)?;
    let (mut folder, mut number) = (within.join(name), 1);
    loop {
        match std::fs::create_dir(&folder) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => number += 1,
            made => return made.at("create", &folder).map(|()| folder),
        }
        folder = within.join(format!("{name}.{number}"));
    }
}

impl Evidence {
    fn report(self, title: &str, folder: Result<PathBuf>) -> Report {
        let save = |name: &str, bytes: &[u8]| {
            let file = folder.clone()?.join(name);
            std::fs::write(&file, bytes).at("write", &file)?;
            Ok::<_, Error>(file.display().to_string())
        };
        let (mut sections, mut notes) = (Vec::new(), Vec::new());
        let mut add = |what: &str, lines: &[String]| {
            let (title, text) = (format!("{title} {what}"), lines.join("\n"));
            sections.push(Section { title, text: text::printable_lines(&text) });
        };
        let mut keep = |name: &str, lines: &[String]| {
            let saved = save(name, (lines.join("\n") + "\n").as_bytes());
            saved.inspect_err(|error| notes = vec![format!("no files: {error}")]).ok()
        };
        let Self { calls, errors, log, picture, snapshot, record } = self;
        if !calls.is_empty() {
            keep("calls.txt", &calls);
            let earlier = calls.len().saturating_sub(CALLS);
            let heading = (earlier > 0).then(|| format!("({earlier} earlier calls)"));
            add("calls", &[heading.as_slice(), &calls[earlier..]].concat());
        }
        if !errors.is_empty() {
            let file = keep("errors.txt", &errors).filter(|_| errors.len() > ERRORS);
            let more = file.map(|file| format!("all of them: {file}"));
            add("engine errors", &[&errors[..errors.len().min(ERRORS)], more.as_slice()].concat());
        }
        if let Some(lines) = snapshot.map(|text| Vec::from_iter(text.lines().map(Into::into))) {
            keep("snapshot.txt", &lines);
            add("snapshot", &lines);
        }
        let file = keep("game.log", &log).filter(|_| log.len() > LOG_LINES);
        if let (Ok(folder), []) = (&folder, notes.as_slice()) {
            notes.push(format!("files: {}", folder.display()));
        }
        notes.extend(file.map(|file| format!("all {} lines: {file}", log.len())));
        if let Some(text) = record {
            let keep = |record: Record| {
                let file = save("record.jsonl", text.as_bytes())?;
                let page = save("record.html", Page::Of(&record).html().as_bytes())?;
                let (id, file) = (record.head.id, text::quoted(&file));
                Ok(format!("record {id}: {page}\nwatch it: gmcp replay {file} --headed"))
            };
            let kept = Record::parse(text.as_bytes()).and_then(keep);
            notes.push(kept.unwrap_or_else(|error: Error| format!("no record: {error}")));
        }
        notes.push(match picture.and_then(|it| save("screenshot.png", &it.bytes()?)) {
            Ok(file) => format!("screenshot: {file}"),
            Err(error) => format!("no screenshot: {error}"),
        });
        add("log", &[&log[log.len().saturating_sub(LOG_LINES)..], &notes].concat());
        Report { folder: folder.ok(), sections }
    }
}

impl Judged {
    /// The reports and then the failures, for a terminal.
    pub fn text(&self) -> String {
        let sections = self.reports.iter().flat_map(|report| &report.sections);
        let sections = sections.map(|it| format!("--- {} ---\n{}", it.title, it.text));
        Vec::from_iter(sections.chain(self.failures.iter().cloned())).join("\n")
    }
}
