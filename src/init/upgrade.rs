//! Bringing an entry up to date, and keeping what its user has added.

use serde_json::Value;

use super::mcp_file::Fields;
use crate::engines;

/// The keys of an entry for a URL, which a client may refuse beside a command.
const URL_KEYS: [&str; 6] =
    ["url", "httpUrl", "bearer_token_env_var", "http_headers", "env_http_headers", "headers"];

/// The fields to set in `entry` so that it does what `wanted` does. A null removes its field.
/// Without `force`, the error is a key whose value would be lost.
pub fn changes(entry: &Fields, wanted: &Fields, force: bool) -> Result<Fields, String> {
    let mut changes = Fields::new();
    for (key, value) in wanted {
        let Some(old) = entry.get(key) else {
            changes.insert(key.clone(), value.clone());
            continue;
        };
        let merged = match (key.as_str(), old, value) {
            ("args", ..) if force => None,
            ("args", Value::Array(old), Value::Array(new)) => with_options(old, new, entry),
            (_, Value::Array(old), Value::Array(new)) => Some(with_names(old, new)),
            (_, Value::Object(old), Value::Object(new)) => Some(with_keys(old, new)),
            _ => (old == value).then(|| old.clone()),
        };
        match merged.or_else(|| force.then(|| value.clone())) {
            Some(new) if new == *old => {}
            Some(new) => drop(changes.insert(key.clone(), new)),
            None => return Err(key.clone()),
        }
    }
    // An entry is for a command or for a URL, never both.
    if let Some(url) = URL_KEYS[..2].iter().find(|key| entry.contains_key(**key)) {
        if !force {
            return Err(url.to_string());
        }
        let stale = URL_KEYS.into_iter().filter(|key| entry.contains_key(*key));
        changes.extend(stale.map(|key| (key.into(), Value::Null)));
    }
    Ok(changes)
}

/// `old`, then each option of `wanted` that it lacks. `None` if it does something else.
fn with_options(old: &[Value], wanted: &[Value], entry: &Fields) -> Option<Value> {
    let (words, wanted) = (words_of(old)?, words_of(wanted)?);
    if !words.contains(&"serve") || words.contains(&"--http") {
        return None;
    }
    let mut args = old.to_vec();
    for option in wanted[1..].chunk_by(|_, next| !next.starts_with("--")) {
        match words.iter().position(|word| *word == option[0]) {
            // Another registry has other games, and other holders.
            Some(at) if option[0] == "--registry" && words.get(at + 1) != option.get(1) => {
                return None;
            }
            Some(_) => {}
            None if option[0] == "--project" && names_project(entry) => {}
            None => args.extend(option.iter().map(|&word| word.into())),
        }
    }
    Some(args.into())
}

/// With `--option=value` as two words.
fn words_of(args: &[Value]) -> Option<Vec<&str>> {
    let args: Vec<_> = args.iter().map(Value::as_str).collect::<Option<_>>()?;
    let parts = |arg: &str| if arg.starts_with("--") { 2 } else { 1 };
    Some(args.into_iter().flat_map(|arg| arg.splitn(parts(arg), '=')).collect())
}

/// Whether the user has chosen the project in a way that `--project` would override.
fn names_project(entry: &Fields) -> bool {
    let is_set = |name| entry.get("env").is_some_and(|env| env.get(name).is_some());
    entry.contains_key("cwd")
        || engines::project_variables().chain(["GAME_PROJECT_PATH"]).any(is_set)
}

/// Codex also takes a variable as a table with a `name`.
fn with_names(old: &[Value], wanted: &[Value]) -> Value {
    let is_new = |name: &&Value| !old.iter().any(|it| it == *name || it["name"] == **name);
    old.iter().chain(wanted.iter().filter(is_new)).cloned().collect()
}

fn with_keys(old: &Fields, wanted: &Fields) -> Value {
    let added = wanted.iter().filter(|(key, _)| !old.contains_key(*key));
    old.iter().chain(added).map(|(key, value)| (key.clone(), value.clone())).collect()
}
