//! An instance's commands, at a length that an agent can afford.

use serde_json::{Value, json};

use super::results::page;
use crate::wire::CommandSpec;

/// Beyond this, the commands come with only the names of their arguments.
const IN_FULL_UP_TO: usize = 4000;

/// Those with `filter` in their name or description, or else the one of that very name.
pub fn commands(all: &[CommandSpec], filter: &str, offset: usize) -> Value {
    let wanted = filter.to_lowercase();
    let has = |text: &String| text.to_lowercase().contains(&wanted);
    let found = match all.iter().find(|it| it.name == filter) {
        Some(named) => vec![named],
        None => Vec::from_iter(all.iter().filter(|it| has(&it.name) || has(&it.description))),
    };
    let full = Vec::from_iter(found.iter().copied().map(in_full));
    if full.len() == 1 || json!(full).to_string().len() <= IN_FULL_UP_TO {
        return page("commands", &full, offset, "commands_list");
    }
    let short = Vec::from_iter(found.into_iter().map(in_short));
    let mut page = page("commands", &short, offset, "commands_list");
    page["details"] = "commands_list with a name as `filter` describes its arguments".into();
    page
}

fn in_short(spec: &CommandSpec) -> Value {
    let mut shown = heading(spec);
    if let names @ [_, ..] = spec.argument_names().as_slice() {
        shown["args"] = names.join(" ").into();
    }
    shown
}

/// `args` says nothing that a schema with properties does not.
fn in_full(spec: &CommandSpec) -> Value {
    let has_any = |it: &Value| it.as_object().is_some_and(|it| !it.is_empty());
    let mut shown = heading(spec);
    if has_any(&spec.args) && !has_any(&spec.schema["properties"]) {
        shown["args"] = spec.args.clone();
    } else if !spec.schema.is_null() {
        shown["schema"] = spec.schema.clone();
    }
    shown
}

fn heading(spec: &CommandSpec) -> Value {
    let mut shown = json!({"name": spec.name, "access": spec.access});
    if let Some(when) = &spec.reads_when {
        shown["reads_when"] = json!(when);
    }
    shown["description"] = spec.description.as_str().into();
    shown
}
