//! An error that an engine has logged, and how it is worded.

use std::collections::HashMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::text;

/// An entry of a game's `get_errors`, or the same as read from its output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Logged {
    /// `error`, `script`, `shader` or `warning`.
    pub level: String,
    pub message: String,
    #[serde(flatten)]
    pub place: Frame,
    /// The innermost first.
    pub stack: Vec<Frame>,
    #[serde(deserialize_with = "integer")]
    pub index: i64,
    /// `start`, `reset`, `play` or `exit`.
    pub during: String,
    /// Who has caused it, if that is known: `game`, or another.
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub file: String,
    #[serde(deserialize_with = "integer")]
    pub line: i64,
    pub function: String,
}

impl Logged {
    pub fn is_warning(&self) -> bool {
        self.level == "warning"
    }

    pub fn is_games(&self) -> bool {
        matches!(self.source.as_str(), "" | "game")
    }

    pub fn line(&self) -> String {
        let Frame { file, line, .. } = &self.place;
        let place = if file.is_empty() { String::new() } else { format!("{file}:{line}: ") };
        let level = if self.is_warning() { "warning: " } else { "" };
        let when = match self.during.as_str() {
            "start" => " (at start-up)",
            "reset" => " (during the reset before this test)",
            "exit" => " (on the way out)",
            _ => "",
        };
        let message = Vec::from_iter(self.message.split_whitespace()).join(" ");
        text::printable(&format!("{place}{level}{message}{when}"))
    }

    /// Each different line once, with how often it came: a fault in `_process` repeats every frame.
    pub fn distinct<'a>(all: impl Iterator<Item = &'a Self>) -> Vec<(&'a Self, usize)> {
        let (mut places, mut found) = (HashMap::new(), Vec::new());
        for logged in all {
            let place = *places.entry(logged.line()).or_insert(found.len());
            if place == found.len() {
                found.push((logged, 0));
            }
            found[place].1 += 1;
        }
        found
    }

    pub fn counted(&self, count: usize) -> String {
        if count == 1 { self.line() } else { format!("{} ({count} times)", self.line()) }
    }

    /// The lines of a report.
    pub fn with_stacks(all: &[Self]) -> Vec<String> {
        let frame = |it: &Frame| format!("    {}:{} in {}", it.file, it.line, it.function);
        let lines = Self::distinct(all.iter()).into_iter().flat_map(|(logged, count)| {
            let stack = logged.stack.iter().map(move |it| text::printable(&frame(it)));
            [logged.counted(count)].into_iter().chain(stack)
        });
        lines.collect()
    }
}

/// Some engines write every number with a fraction.
fn integer<'de, D: Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
    f64::deserialize(from).map(|number| number as i64)
}
