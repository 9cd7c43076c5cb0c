//! What `game_connect` answers, at full length or in brief.

use serde_json::{Map, Value, json};

use super::listing;
use crate::protocol::Connected;
use crate::wire::CommandSpec;

/// With the instance and the hint, the brief form stays under 3 KB.
const COMMAND_BYTES: usize = 2000;
const BRIEF_FIELDS: [&str; 6] = ["id", "name", "kind", "project", "private", "state"];

pub fn full(to: &Connected) -> Value {
    around(to, json!(to.instance), listing::commands(&to.commands, "", 0))
}

/// Each command with its arguments' names if they all fit, else as many names as do.
pub fn brief(to: &Connected) -> Value {
    let mut instance = json!(to.instance);
    instance.as_object_mut().into_iter().for_each(|fields| {
        fields.retain(|name, _| BRIEF_FIELDS.contains(&name.as_str()));
    });
    let signature = |it: &CommandSpec| format!("{}({})", it.name, it.argument_names().join(" "));
    let mut shown = Vec::from_iter(to.commands.iter().map(signature));
    if json!(shown).to_string().len() > COMMAND_BYTES {
        let mut bytes = 0;
        let fits = |name: &String| {
            bytes += json!(name).to_string().len() + 1;
            bytes <= COMMAND_BYTES
        };
        shown = to.commands.iter().map(|it| it.name.clone()).take_while(fits).collect();
    }
    let (returned, total) = (shown.len(), to.commands.len());
    let mut commands = json!({
        "commands": shown,
        "total_commands": total,
        "has_more": returned < total,
        "hint": "commands_list describes them; give a name as `filter` for its arguments",
    });
    if returned < total {
        commands["next_offset"] = returned.into();
    }
    around(to, instance, commands)
}

/// The instance comes first, since some clients cut a long result.
fn around(to: &Connected, instance: Value, commands: Value) -> Value {
    let mut result = Map::from_iter([("instance".into(), instance)]);
    result.insert("launched".into(), to.launched.into());
    result.extend(to.scene.clone().map(|scene| ("scene".into(), scene.into())));
    if let Value::Object(commands) = commands {
        result.extend(commands);
    }
    result.into()
}
