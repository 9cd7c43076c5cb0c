//! `gmcp events`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use futures_util::StreamExt;
use serde_json::json;

use super::args::Select;
use super::output::note;
use super::{Shell, table, trace};
use crate::env::parse_duration;
use crate::error::{FileContext, Result};
use crate::registry::Event;
use crate::session::Subject;
use crate::{platform, protocol, text};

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
        let window = self.since.unwrap_or(0.0)..=self.until.unwrap_or(f64::MAX);
        let Self { since, until, follow, .. } = self;
        let session = shell.session(self.select.listing_context(shell)?, "gmcp events")?;
        let request = protocol::Events { selector: self.select.selector(), since, until, follow };
        if let Some(path) = &self.trace {
            // A lease that began before the window is part of it.
            let trace = match shell.choice {
                Some(_) => {
                    let whole = protocol::Events { since: None, until: None, ..request };
                    trace::chrome(&session.ask(whole, &note).await?.events, |_| true, &window)
                }
                None => {
                    let mut subject = Subject::new(&shell.registry, &request.selector)?;
                    trace::chrome(&subject.read(), |it| subject.includes(it), &window)
                }
            };
            std::fs::write(path, trace.to_string()).at("write", path)?;
            let line = format!("wrote {}", path.display());
            return shell.output.either(&json!({"trace": path}), &line);
        }
        let journal = session.ask(request, &note).await?;
        let mut batches = protocol::batches(journal.events, journal.more);
        while let Some(events) = batches.next().await.transpose()? {
            for event in &events {
                shell.output.either(event, &text::printable(&describe(event)))?;
            }
        }
        Ok(())
    }
}

fn describe(event: &Event) -> String {
    // The formatter cannot show a year after 9999, and the file is anyone's to write.
    let since_epoch = Duration::try_from_secs_f64(event.at.min(2.5e11)).unwrap_or_default();
    let time = humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + since_epoch);
    let instance = event.instance.as_ref().map_or("-".into(), ToString::to_string);
    let about: Vec<_> = [&event.holder, &event.detail].into_iter().flatten().cloned().collect();
    let host = event.host.as_ref().map(|host| format!("{host:<12}  ")).unwrap_or_default();
    let (kind, about) = (event.event.to_string(), about.join(": "));
    let project = event.instance.as_ref().and_then(|it| it.project.as_deref());
    let project = project.map_or("-".into(), table::folder);
    format!("{time}  {host}{kind:<8}  {instance:<24}  {project:<16}  {about}").trim_end().into()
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
