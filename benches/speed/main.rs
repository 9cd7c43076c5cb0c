//! Measures each speed goal beside its baseline, and prints a Markdown table.
//!
//! `cargo bench --bench speed -- handover listing` runs only the groups with those words, and
//! `--runs=5` gives each figure as its range over five runs.
//! `docs/performance.md` has the main figures.

mod acquire;
mod agent;
mod bare;
mod busy;
mod command;
mod crowd;
mod discovery;
mod game;
mod handover;
mod listing;
mod memory;
mod python;
mod queue;
mod report;
mod sources;
mod stage;
mod startup;
mod timing;
mod usage;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use report::Row;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Group = fn() -> Result<Vec<Row>>;

const GROUPS: [(&str, Group); 11] = [
    ("acquire", acquire::rows),
    ("sources", sources::rows),
    ("handover", handover::rows),
    ("discovery", discovery::rows),
    ("command", command::rows),
    ("startup", startup::rows),
    ("listing", listing::rows),
    ("crowd", listing::crowd),
    ("busy", busy::rows),
    ("memory", memory::rows),
    ("python", python::rows),
];

fn main() -> Result<ExitCode> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    match words.as_slice() {
        [role, entry, at] if role == crowd::PUBLISHER => crowd::publisher(entry.as_ref(), at)?,
        [role, folder] if role == listing::PROBER => listing::prober(folder.as_ref())?,
        // Without this flag it is `cargo test --all-targets` that runs us, unoptimised.
        _ if words.iter().any(|word| word == "--bench") => return measure(&words),
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// A missed goal is a result. Only a group that cannot be measured is a failure.
fn measure(words: &[String]) -> Result<ExitCode> {
    let filters: Vec<_> = words.iter().filter(|word| !word.starts_with('-')).collect();
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(*it));
    let chosen: Vec<_> = GROUPS.into_iter().filter(|(name, _)| is_chosen(name)).collect();
    if chosen.is_empty() {
        return Err(format!("the groups are {}", GROUPS.map(|(name, _)| name).join(", ")).into());
    }
    let runs = words.iter().find_map(|word| word.strip_prefix("--runs="));
    let runs: NonZeroUsize = runs.unwrap_or("1").parse().map_err(|_| "--runs takes a count")?;
    println!("{}", report::HEADER);
    let mut status = ExitCode::SUCCESS;
    for (name, group) in chosen {
        match (0..runs.get()).map(|_| group()).collect::<Result<Vec<_>>>() {
            Ok(runs) => report::lines(&runs).iter().for_each(|line| println!("{line}")),
            Err(cause) => {
                eprintln!("{name} could not be measured: {cause}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
