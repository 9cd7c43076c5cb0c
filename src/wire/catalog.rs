//! What an instance offers and how it wants to be treated, in no protocol's terms.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Instruction;
use crate::json::Json;
use crate::number::optional_whole;
use crate::registry::Access;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandSpec {
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
    /// `{NAME: {type, optional}}`, as the instance gave it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub args: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub schema: Value,
    /// A class that this release does not know counts as `write`.
    #[serde(default, deserialize_with = "or_default")]
    pub access: Access,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_idle: bool,
    #[serde(default, deserialize_with = "optional_whole", skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads_when: Option<ReadsWhen>,
    /// It opens the scene that `moves_scene` names, as the catalog's own opener does.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub opens_scene: bool,
    /// The protocol of the endpoint that serves it, if the instance has a second set of commands.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    /// A `write` that does not depend on the open scene, so none is reopened for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_scene: bool,
    /// The argument that names a scene to save as, or to close: another may be open afterwards.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub moves_scene: Option<String>,
    /// It ends the editor's playtest, which another client may hold.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_playtest: bool,
}

impl CommandSpec {
    /// A `write`.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), ..Self::default() }
    }

    /// With `?` after those that may be left out, and `…` if there are more than it lists.
    pub fn argument_names(&self) -> Vec<String> {
        let declared = self.arguments();
        let mark = |argument: &Value| if argument["optional"] == true { "?" } else { "" };
        let args = declared.as_object().into_iter().flatten();
        let names = args.map(|(name, argument)| format!("{name}{}", mark(argument)));
        names.chain((self.schema["additionalProperties"] == true).then(|| "…".into())).collect()
    }

    /// All that it says of each argument, as `{NAME: {type, optional, …}}`.
    pub fn arguments(&self) -> Value {
        let given = self.args.as_object().filter(|args| !args.is_empty());
        let mut all = given.map_or_else(|| arguments(&self.schema), |it| it.clone().into());
        for (name, argument) in all.as_object_mut().into_iter().flatten() {
            let keywords = self.schema["properties"][name].as_object().cloned();
            argument.as_object_mut().zip(keywords).into_iter().for_each(|(it, all)| it.extend(all));
        }
        all
    }

    /// For a command of which only the name is known, so that it does not seem to take nothing.
    /// `source` is where its arguments are described.
    pub fn with_unlisted_arguments(self, source: &str) -> Self {
        let note = format!("Its arguments are not listed here, but passed on; see {source}");
        let description = match self.description.trim_end_matches('.') {
            "" => note,
            own => format!("{own}. {note}"),
        };
        Self {
            description,
            schema: json!({"type": "object", "additionalProperties": true}),
            ..self
        }
    }

    /// The class of a call with these arguments.
    pub fn access_with(&self, args: &Json) -> Access {
        let reads = self.reads_when.as_ref().is_some_and(|when| {
            let given = args.get(&when.argument);
            when.values.iter().any(|value| given == value.as_str())
        });
        if reads { Access::Read } else { self.access }
    }
}

/// The properties of a JSON Schema, as `{NAME: {type, optional}}`.
pub fn arguments(schema: &Value) -> Value {
    let required = schema["required"].as_array().map(Vec::as_slice).unwrap_or_default();
    let properties = schema["properties"].as_object().into_iter().flatten();
    let described = properties.map(|(name, property)| {
        let optional = !required.iter().any(|needed| needed == name);
        let kind = property["type"].as_str().unwrap_or("any");
        (name.clone(), json!({"type": kind, "optional": optional}))
    });
    Map::from_iter(described).into()
}

/// Gives commands the classes that the user has chosen, whatever their arguments.
pub fn override_access(commands: &mut Vec<CommandSpec>, chosen: &BTreeMap<String, Access>) {
    for (name, &access) in chosen {
        match commands.iter_mut().find(|spec| spec.name == *name) {
            Some(spec) => (spec.access, spec.reads_when) = (access, None),
            None => commands.push(CommandSpec { name: name.clone(), access, ..Default::default() }),
        }
    }
}

/// A command is a `read` when one of its arguments has one of these values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadsWhen {
    pub argument: String,
    pub values: Vec<String>,
}

impl ReadsWhen {
    pub fn action_is(actions: &[&str]) -> Self {
        Self { argument: "action".into(), values: actions.iter().map(|&it| it.into()).collect() }
    }
}

/// How many clients an instance serves, and whether a connection may stay open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Connections {
    /// One at a time: every command needs the lease, and the connection ends with it.
    #[default]
    One,
    /// Several, but an open one holds something in the instance, so it ends with the command.
    Brief,
    Many,
}

/// The command that opens a scene, and its argument for the path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SceneOpener {
    pub command: String,
    pub argument: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub commands: Vec<CommandSpec>,
    pub connections: Connections,
    /// `None` for an instance without scenes.
    pub scene_opener: Option<SceneOpener>,
    /// Further names, each with the command that it means. A command's own name comes first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, String>,
    /// Every mutation waits for a scan to end, whether it is listed or not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub changes_need_idle: bool,
}

/// What the rules need to know of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub access: Access,
    pub needs_idle: bool,
    pub timeout_ms: Option<u64>,
    /// The client's scene must be open for it.
    pub needs_scene: bool,
    pub opens_scene: bool,
    pub ends_playtest: bool,
}

impl Catalog {
    /// The command that has this name, or else this alias.
    pub fn find(&self, command: &str) -> Option<&CommandSpec> {
        let named = |name: &str| self.commands.iter().find(|spec| spec.name == name);
        named(command).or_else(|| named(self.aliases.get(command)?))
    }

    /// The effect of `request`. A command that is not listed is a `write`.
    pub fn effect(&self, request: &Instruction) -> Effect {
        let unlisted = CommandSpec::default();
        let spec = self.find(&request.command).unwrap_or(&unlisted);
        let access = spec.access_with(&request.args);
        let is_opener = |it: &SceneOpener| it.command == request.command || spec.opens_scene;
        let opens_scene = self.scene_opener.as_ref().is_some_and(is_opener);
        let in_scene = matches!(access, Access::SceneRead | Access::Write) && !spec.any_scene;
        Effect {
            access,
            needs_idle: spec.needs_idle || (self.changes_need_idle && access.is_mutation()),
            timeout_ms: spec.timeout_ms,
            needs_scene: self.scene_opener.is_some() && in_scene && !opens_scene,
            opens_scene,
            ends_playtest: spec.ends_playtest,
        }
    }

    /// Whether a call with this effect runs beside any other, and needs no lease.
    pub fn is_free(&self, effect: Effect) -> bool {
        effect.access == Access::Read && self.connections != Connections::One
    }

    /// The path that a call opens, saves the open scene as, or closes.
    pub fn scene_moved(&self, command: &str, args: &Json) -> Option<String> {
        let argument = match self.scene_opener.as_ref()? {
            opener if opener.command == command => &opener.argument,
            _ => self.find(command)?.moves_scene.as_ref()?,
        };
        args.get(argument).as_string().filter(|path| !path.is_empty())
    }

    /// The request that opens `scene`.
    pub fn open_scene(&self, scene: &str) -> Option<Instruction> {
        let opener = self.scene_opener.as_ref()?;
        let args = Json::object([(&opener.argument, Json::of(scene))]);
        Some(Instruction { args, ..Instruction::new(&opener.command) })
    }
}

fn or_default<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::de::DeserializeOwned + Default,
{
    Ok(T::deserialize(Value::deserialize(from)?).unwrap_or_default())
}
