//! `gmcp events`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use serde_json::json;

use super::args::Select;
use super::{Shell, trace};
use crate::error::{FileContext, Result};
use crate::registry::{Event, Filter};
use crate::settings::parse_duration;
use crate::{platform, text};

/// Print the journal: who waited, held, lost and released, and what came and went
#[derive(Args)]
#[command(after_help = "Examples:\n  gmcp events -i arena --since 10m\n  \
    gmcp events --trace leases.json    # open it in Perfetto")]
pub struct Events {
    /// Go on printing events as they happen
    #[arg(short, long, conflicts_with_all = ["trace", "until"])]
    follow: bool,
    /// Only from this long ago, such as 10m, or from this UTC time
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<f64>,
    /// Only up to this long ago, or up to this UTC time
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    until: Option<f64>,
    /// Write who held and who waited for what as a Chrome trace
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    select: Select,
}

impl Events {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let (filter, mut journal) =
            (self.select.selector().everywhere(), shell.registry.read_journal());
        let window = self.since.unwrap_or(0.0)..=self.until.unwrap_or(f64::MAX);
        if let Some(path) = &self.trace {
            let trace = trace::chrome(&concerning(&filter, journal.read()), &window);
            std::fs::write(path, trace.to_string()).at("write", path)?;
            return shell
                .output
                .either(&json!({"trace": path}), &format!("wrote {}", path.display()));
        }
        loop {
            for event in
                concerning(&filter, journal.read()).iter().filter(|it| window.contains(&it.at))
            {
                shell.output.either(event, &text::printable(&describe(event)))?;
            }
            if !self.follow {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// The events of matching instances, and the waits for "any" that ended in one of them.
fn concerning(filter: &Filter, mut events: Vec<Event>) -> Vec<Event> {
    let matches = |event: &Event| event.instance.as_ref().map(|facts| filter.admits(facts));
    let matching = events.iter().filter(|event| matches(event) == Some(true));
    let leases: HashSet<_> = matching.filter_map(|event| event.lease.clone()).collect();
    let led_there = |event: &Event| event.lease.as_ref().is_some_and(|tag| leases.contains(tag));
    events
        .retain(|it| matches(it).unwrap_or_else(|| *filter == Filter::default() || led_there(it)));
    events
}

fn describe(event: &Event) -> String {
    // The formatter cannot show a year after 9999, and the file is anyone's to write.
    let since_epoch = Duration::try_from_secs_f64(event.at.min(2.5e11)).unwrap_or_default();
    let time = humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + since_epoch);
    let instance = event.instance.as_ref().map_or("-".into(), ToString::to_string);
    let about: Vec<_> = [&event.holder, &event.detail].into_iter().flatten().cloned().collect();
    let line =
        format!("{time}  {:<8}  {instance:<24}  {}", event.event.to_string(), about.join(": "));
    line.trim_end().into()
}

/// Unix seconds.
fn parse_time(text: &str) -> Result<f64, String> {
    let ago = parse_duration(text).map(|ago| platform::unix_time() - ago.as_secs_f64());
    let at = || {
        humantime::parse_rfc3339_weak(text.trim()).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()
    };
    ago.ok().or_else(|| at().map(|at| at.as_secs_f64())).ok_or_else(|| {
        format!("{text:?} is neither an age such as 10m nor a time such as 2026-12-25T14:00:00Z")
    })
}
