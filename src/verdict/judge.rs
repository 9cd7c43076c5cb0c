//! The rules of the verdict, as pure functions.

use regex::RegexSet;

use super::{End, Logged};
use crate::error::{Code, Result};
use crate::registry::{Entry, ErrorPolicy, Rules};
use crate::{platform, text};

/// An entry lists so many different errors at most, so with as many there may be others.
const LISTED_AT_START: usize = 20;

/// In place of a status, for a game that its holder has had killed.
pub const ANY_STATUS: i32 = i32::MIN;

/// All that is known of one process under a lease.
pub struct Case {
    pub errors: Vec<Logged>,
    pub fate: Fate,
    /// The status with which it has been asked to end.
    pub may_end: Option<i32>,
    /// Its holder may have asked for anything, without gmcp's knowing.
    pub is_unobserved: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Running,
    /// It lives, and this is why it could not be asked.
    Silent(String),
    Ended(End),
    /// By its own word, where there is no status.
    Crashed,
}

pub struct Fault {
    /// The same for as long as it is the same fault, however often that comes.
    pub key: String,
    pub line: String,
    pub fails: bool,
}

/// The errors that are known, and fail nothing.
pub struct Allowed(RegexSet);

impl Allowed {
    pub fn new(patterns: &[String]) -> Result<Self> {
        RegexSet::new(patterns).map(Self).map_err(|cause| {
            let cause = text::printable_lines(&cause.to_string());
            Code::InvalidParams
                .error(format!("allow_errors: {cause}"))
                .hint("give regular expressions, with \\ before a bracket that is meant as such")
        })
    }

    /// `text` is a message, or one that is led by its place, as in `res://main.gd:3: message`.
    pub fn covers(&self, text: &str) -> bool {
        let placed = text.split_once(": ").filter(|(place, _)| place.contains("://"));
        self.0.is_match(text) || placed.is_some_and(|(_, message)| self.0.is_match(message))
    }

    /// Whether it has logged an error as it started that nobody has allowed.
    pub fn is_broken(entry: &Entry, rules: &Rules) -> bool {
        entry.start_errors.as_ref().is_some_and(|errors| {
            let allowed = Self::new(&rules.allow_errors);
            let covers = |it: &String| allowed.as_ref().is_ok_and(|allowed| allowed.covers(it));
            !(1..LISTED_AT_START).contains(&errors.first.len()) || !errors.first.iter().all(covers)
        })
    }
}

pub fn judge(case: &Case, rules: &Rules) -> Result<Vec<Fault>> {
    let policy = rules.errors.unwrap_or(ErrorPolicy::Fail);
    let (allowed, fails) = (Allowed::new(&rules.allow_errors)?, policy == ErrorPolicy::Fail);
    let counts = |it: &&Logged| !it.is_warning() && policy != ErrorPolicy::Ignore;
    let errors = Logged::distinct(case.errors.iter().filter(counts)).into_iter();
    let errors = errors.map(|(error, count)| {
        let (key, line) = (error.line(), error.counted(count));
        match allowed.covers(&error.message) || allowed.covers(&key) {
            true => Fault { key, line: format!("allowed: {line}"), fails: false },
            false => Fault { key, line, fails },
        }
    });
    let of_fate = fault_of_fate(case).map(|(line, is_grave)| {
        let is_silent = matches!(case.fate, Fate::Silent(_));
        let key = if is_silent { "silent".into() } else { line.clone() };
        Fault { key, line, fails: fails && is_grave }
    });
    Ok(errors.chain(of_fate).collect())
}

/// With whether it is the game's.
fn fault_of_fate(case: &Case) -> Option<(String, bool)> {
    const IF_MEANT: &str = "if it should, send the command that ends it with expect_exit";
    let line = match (&case.fate, case.may_end) {
        (Fate::Running, None) | (Fate::Ended(End::Stopped | End::Unknown), Some(_)) => return None,
        (Fate::Ended(End::Status(status)), Some(asked))
            if [*status, ANY_STATUS].contains(&asked) =>
        {
            return None;
        }
        (Fate::Ended(End::Stopped), None) => return Some(("gmcp stopped the game".into(), false)),
        (Fate::Ended(End::Status(0) | End::Unknown), None) if case.is_unobserved => {
            return Some(("the game has ended".into(), false));
        }
        (Fate::Ended(End::Status(0)), None) => format!("the game quit; {IF_MEANT}"),
        (Fate::Ended(End::Unknown), None) => format!("the game crashed or quit; {IF_MEANT}"),
        (Fate::Ended(End::Status(status)), _) => match platform::crash_name(*status) {
            Some(name) => format!("the game crashed with {name}"),
            None => format!("the game exited with status {status}"),
        },
        (Fate::Crashed, _) => "the game crashed".into(),
        (Fate::Running | Fate::Silent(_), Some(_)) | (Fate::Ended(End::Overdue), _) => {
            "the game hung on its way out".into()
        }
        (Fate::Silent(cause), None) => format!("the game has hung: {}", text::printable(cause)),
    };
    Some((line, true))
}
