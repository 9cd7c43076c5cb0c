//! Reading a request's parameters, and describing them.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::{number, text};

/// More than any method takes.
const MOST_PARAMS: usize = 32;
/// Of any parameter but `args`, which alone is not parsed.
pub const LONGEST_PARAM: usize = 64 << 10;

/// The fields of an object.
#[derive(Default)]
pub struct Properties {
    /// The JSON Schema of each.
    pub schemas: Map<String, Value>,
    pub required: Vec<String>,
}

pub fn properties<T: JsonSchema>() -> Properties {
    let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let mut part = |name| schema.remove(name).unwrap_or_default();
    Properties {
        schemas: serde_json::from_value(part("properties")).unwrap_or_default(),
        required: serde_json::from_value(part("required")).unwrap_or_default(),
    }
}

/// Reads those of `params` that are `is_meant`. `null` is the same as leaving one out, and `5.0` as
/// `5`. A game's `args` may be large, and stay where they are: `T` gets an empty object for them.
pub fn read_params<T: DeserializeOwned>(params: &Json, is_meant: fn(&str) -> bool) -> Result<T> {
    let mut given = Map::new();
    let meant = params.fields().filter(|(name, value)| is_meant(name) && !value.is_null());
    for (name, value) in meant.take(MOST_PARAMS) {
        let value = match name.as_str() {
            "args" => Value::Object(Map::new()),
            _ if value.text().len() > LONGEST_PARAM => {
                return Err(invalid(&name, "it is over the limit of 64 KiB"));
            }
            _ => value.read().map_err(|cause| invalid(&name, cause))?,
        };
        let whole = value.is_f64().then(|| number::whole::<_, u64>(&value).ok()).flatten();
        given.insert(name, whole.map_or(value, Value::from));
    }
    T::deserialize(&given).map_err(|cause| blame::<T>(&given, &cause.to_string()))
}

/// Names the parameter that `cause` is about, which serde does only if it is missing or unknown.
fn blame<T: DeserializeOwned>(given: &Map<String, Value>, cause: &str) -> Error {
    let named = |start| cause.strip_prefix(start)?.split('`').next();
    let is_to_blame = |name: &&String| {
        let mut others = given.clone();
        others.remove(*name);
        T::deserialize(&others).err().is_none_or(|other| other.to_string() != cause)
    };
    match (named("missing field `"), named("unknown field `")) {
        (Some(name), _) => invalid(name, "it is missing"),
        // A misspelt `instance` or `lease` that was ignored would drive the wrong game.
        (_, Some(name)) => invalid(name, "this method has no such parameter"),
        _ => {
            let cause = if cause.contains("a nonzero") { "it must be above 0" } else { cause };
            invalid(given.keys().find(is_to_blame).map_or("params", String::as_str), cause)
        }
    }
}

pub fn invalid(name: &str, cause: impl std::fmt::Display) -> Error {
    let name = text::printable(name);
    Code::InvalidParams.error(format!("{name:.80}: {cause}")).hint("see docs/link.md")
}
