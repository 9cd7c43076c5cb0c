//! Printing: results on stdout, everything else on stderr, and nothing a terminal would act on.

use std::fmt::Write as _;
use std::io::{IsTerminal, Write};

use serde::Serialize;
use serde_json::json;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::text;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// Marks the error for a reader that has gone, as `head` does when it has enough.
const CLOSED_PIPE: &str = "CLOSED_PIPE";

impl Output {
    /// Prints text that is already safe to show.
    pub fn raw(self, text: &str) -> Result<()> {
        let mut stdout = std::io::stdout().lock();
        let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
        written.map_err(|cause| match cause.kind() {
            std::io::ErrorKind::BrokenPipe => Code::Game(CLOSED_PIPE.into()).error(""),
            _ => Error::system("write the output", &cause),
        })
    }

    pub fn line(self, line: &str) -> Result<()> {
        self.raw(&(text::printable_lines(line) + "\n"))
    }

    /// One line of JSON; indented for a person at a terminal.
    pub fn data(self, value: &impl Serialize) -> Result<()> {
        let encoded = match std::io::stdout().is_terminal() && !self.json {
            true => serde_json::to_string_pretty(value),
            false => serde_json::to_string(value),
        };
        let encoded = encoded.map_err(|cause| Error::system("write JSON", &cause.into()))?;
        self.raw(&(escape_for_terminal(encoded) + "\n"))
    }

    /// [`Output::data`] for a game's data, which is parsed only to be indented.
    pub fn passed_on(self, data: &Json) -> Result<()> {
        let is_for_a_person = std::io::stdout().is_terminal() && !self.json;
        match is_for_a_person.then(|| data.tree()) {
            Some(Ok(tree)) => self.data(&tree),
            _ => self.raw(&escape_for_terminal(format!("{data}\n"))),
        }
    }

    /// `value` under `--json`, else `line`.
    pub fn either(self, value: &impl Serialize, line: &str) -> Result<()> {
        if self.json { self.data(value) } else { self.line(line) }
    }

    /// Reports `error` and gives the exit status.
    pub fn fail(self, error: &Error) -> i32 {
        if error.code.as_str() == CLOSED_PIPE && error.message.is_empty() {
            return 0;
        }
        let hint = error.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
        say(&format!("error: {}: {error}{hint}", error.code.as_str()));
        if self.json {
            let _ = self.data(&json!({"error": error}));
        }
        error.code.exit_status().into()
    }
}

/// JSON escapes only the ASCII controls, and terminals act on others too.
fn escape_for_terminal(json: String) -> String {
    let acts = |c: char| c != '\n' && text::acts_on_terminal(c);
    if !json.contains(acts) {
        return json;
    }
    json.chars().fold(String::new(), |mut escaped, c| {
        let _ =
            if acts(c) { write!(escaped, "\\u{:04x}", c as u32) } else { escaped.write_char(c) };
        escaped
    })
}

/// A line for the person, on stderr.
pub fn say(line: &str) {
    let _ = std::io::stderr().write_all((text::printable_lines(line) + "\n").as_bytes());
}

/// A [`say`] in gmcp's name: progress, or a notice.
pub fn note(line: &str) {
    say(&format!("gmcp: {line}"));
}

/// Prints clap's help or complaint, and gives the exit status.
pub fn usage(usage: &clap::Error) -> i32 {
    let _ = usage.print();
    let mut own_words = std::env::args_os().take_while(|word| word != "--");
    if usage.use_stderr() && own_words.any(|word| word == "--json") {
        let complaint = usage.render().to_string();
        let cause =
            complaint.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let error = Code::InvalidParams.error(cause).hint("see --help");
        let _ = Output { json: true }.data(&json!({"error": error}));
    }
    usage.exit_code()
}

pub fn start_logging(verbosity: u8) {
    let level = [Level::WARN, Level::INFO].get(usize::from(verbosity)).copied();
    let ours = Targets::new().with_target("gmcp", level.unwrap_or(Level::DEBUG));
    let subscriber = tracing_subscriber::registry().with(ours).with(Say);
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// Logs through [`say`], since messages quote file names and games' text.
struct Say;

impl<S: Subscriber> Layer<S> for Say {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let is_warning = *event.metadata().level() <= Level::WARN;
        let mut line = String::from(if is_warning { "warning:" } else { "gmcp:" });
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            let _ = write!(line, " {value:?}");
        });
        say(&line);
    }
}
