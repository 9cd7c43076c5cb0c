//! Environment variables, and the durations and ports that people type there and elsewhere.

use std::ffi::OsString;
use std::time::Duration;

use crate::error::{Code, Error, Result};

/// Longer than any wait can mean, and short enough that no sum of them overflows a clock.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// An empty variable is unset.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub fn parsed<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    let value = variable(name).map(|value| parse(value.to_string_lossy().trim()));
    value.transpose().map_err(|cause| misset(name, &cause))
}

pub fn misset(name: &str, cause: &str) -> Error {
    Code::InvalidConfig.error(format!("{name}: {cause}")).hint(format!("correct or unset {name}"))
}

/// Milliseconds from outside, as a duration that is safe to add to a clock.
pub fn from_millis(millis: u64) -> Duration {
    Duration::from_millis(millis).min(LONGEST)
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(span) if span > LONGEST => Err(format!("{text:?} is over the limit of a year")),
        Ok(span) => Ok(span),
        Err(cause) => Err(format!("{text:?} is not a duration such as 8s or 500ms ({cause})")),
    }
}

pub fn parse_positive(text: &str) -> Result<Duration, String> {
    let span = parse_duration(text)?;
    (span.as_millis() > 0).then_some(span).ok_or_else(|| format!("{text:?} is less than 1ms"))
}

pub fn parse_millis(text: &str) -> Result<Duration, String> {
    let span = text.parse().ok().filter(|&millis| millis > 0).map(from_millis);
    span.ok_or_else(|| format!("{text:?} is not a number of milliseconds above 0"))
}

pub fn parse_port(text: &str) -> Result<u16, String> {
    let port = text.trim().parse().ok().filter(|&port| port > 0);
    port.ok_or_else(|| format!("{text:?} is not a port from 1 to 65535"))
}

pub fn parse_count(text: &str) -> Result<usize, String> {
    text.parse().map_err(|_| format!("{text:?} is not a whole number"))
}

pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "1" | "true" => Ok(true),
        "0" | "false" => Ok(false),
        _ => Err(format!("{text:?} is not 1 or 0")),
    }
}
