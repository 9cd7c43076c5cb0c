//! Numbers from outside. Whole ones may arrive as floats, such as `6550.0` for 6550.

use serde::de::{Deserialize, Deserializer, Error};
use serde_json::Number;

/// For `#[serde(deserialize_with)]`.
pub fn whole<'de, D: Deserializer<'de>, T: TryFrom<u64>>(from: D) -> Result<T, D::Error> {
    convert(&Number::deserialize(from)?)
}

/// For `#[serde(default, deserialize_with)]`.
pub fn optional_whole<'de, D: Deserializer<'de>, T: TryFrom<u64>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Option::<Number>::deserialize(from)?.as_ref().map(convert).transpose()
}

/// For `#[serde(deserialize_with)]` on a `started_at`. In milliseconds it would be so far ahead
/// that any later user of the pid would pass for the publisher.
pub fn unix_seconds<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    const YEAR_5000: f64 = 95_617_584_000.0;
    match f64::deserialize(from)? {
        at if at > YEAR_5000 => Err(Error::custom(format!("{at} is not a date in Unix seconds"))),
        at => Ok(at),
    }
}

fn convert<T: TryFrom<u64>, E: Error>(number: &Number) -> Result<T, E> {
    let exact = |float: &f64| float.fract() == 0.0 && (0.0..=2f64.powi(53)).contains(float);
    let whole = number.as_u64().or_else(|| number.as_f64().filter(exact).map(|float| float as u64));
    let in_range = whole.and_then(|whole| T::try_from(whole).ok());
    in_range.ok_or_else(|| E::custom(format!("{number} is not a whole number in range")))
}
