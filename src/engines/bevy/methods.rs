//! What Bevy's methods do. `rpc.discover` gives only their names.

use serde_json::{Map, json};

use crate::wire::Access::{Read, Write};
use crate::wire::{Access, CommandSpec};

pub const DISCOVER: &str = "rpc.discover";
/// From the plugin `bevy_brp_extras`.
pub const SCREENSHOT: &str = "brp_extras/screenshot";

/// Each with its arguments, as `name:type`, and with `?` after those that may be left out.
#[rustfmt::skip]
const KNOWN: [(&str, Access, &str, &str); 23] = [
    (DISCOVER, Read, "", "The app's methods"),
    ("registry.schema", Read, "with_crates:array?", "The schemas of the reflected types"),
    ("schedule.list", Read, "", "The app's schedules"),
    ("schedule.graph", Read, "schedule_label:string", "The systems of a schedule"),
    ("world.query", Read, "data:object filter:object?", "Entities, by {\"components\":[TYPE]} in data"),
    ("world.get_components", Read, "entity:integer components:array", "Components of an entity"),
    ("world.list_components", Read, "entity:integer?", "An entity's component types, or all"),
    ("world.get_resources", Read, "resource:string", "The value of a resource"),
    ("world.list_resources", Read, "", "The resource types"),
    ("world.spawn_entity", Write, "components:object", "Makes an entity, from {TYPE: value}"),
    ("world.despawn_entity", Write, "entity:integer", "Removes an entity"),
    ("world.reparent_entities", Write, "entities:array parent:integer?", "Gives entities a parent, or none"),
    ("world.insert_components", Write, "entity:integer components:object", "Adds {TYPE: value} to an entity"),
    ("world.remove_components", Write, "entity:integer components:array", "Takes components off an entity"),
    ("world.mutate_components", Write, "entity:integer component:string path:string value:any", "Sets a field of a component"),
    ("world.insert_resources", Write, "resource:string value:any", "Adds or replaces a resource"),
    ("world.remove_resources", Write, "resource:string", "Removes a resource"),
    ("world.mutate_resources", Write, "resource:string path:string value:any", "Sets a field of a resource"),
    ("world.trigger_event", Write, "event:string value:any?", "Triggers an event"),
    ("world.write_message", Write, "message:string value:any?", "Writes a message"),
    ("brp_extras/get_diagnostics", Read, "", "The frame rate and frame times"),
    ("brp_extras/agent_tools", Read, "", "Describes the app's own methods"),
    (SCREENSHOT, Write, "path:string?", "A picture of the window: returned, or written to path"),
];

/// Bevy answers these with a stream of events that never ends.
pub fn is_stream(method: &str) -> bool {
    method.contains("+watch")
}

/// A method that the app has added is a `write`.
pub fn describe(method: &str) -> CommandSpec {
    if is_stream(method) {
        let description = "A stream, which gmcp refuses";
        return CommandSpec { access: Read, ..CommandSpec::new(method, description) };
    }
    let Some(&(_, access, arguments, description)) = KNOWN.iter().find(|it| it.0 == method) else {
        return CommandSpec::new(method, "");
    };
    let arguments = arguments.split(' ').filter_map(|argument| {
        let (name, kind) = argument.split_once(':')?;
        let described =
            json!({"type": kind.trim_end_matches('?'), "optional": kind.ends_with('?')});
        Some((name.into(), described))
    });
    let args = Map::from_iter(arguments).into();
    CommandSpec { access, args, ..CommandSpec::new(method, description) }
}
