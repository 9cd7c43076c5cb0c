//! What the toolkit offers: its built-in commands from a table, a project's own from its answer.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::json::Json;
use crate::number::optional_whole;
use crate::wire::{Access, CommandSpec, Instruction, arguments};

/// gmcp's argument for going past a refusal. No built-in command of the toolkit's has one.
pub const FORCE: &str = "force";

static EDITOR: LazyLock<Table> = LazyLock::new(|| Table::parse(include_str!("editor.txt")));
static GAME: LazyLock<Table> = LazyLock::new(|| Table::parse(include_str!("game.txt")));

pub struct Table(Vec<BuiltIn>);

/// A line of the table. A flag that is no field here is a field of the spec.
#[derive(Default)]
pub struct BuiltIn {
    pub spec: CommandSpec,
    /// The name that the toolkit's hints use, if that is more than a change to underscores.
    also: Option<String>,
    /// The argument with which a read writes a file.
    writes_with: Option<String>,
    /// `scene` if it saves the open scene, and `all` if it may save every one.
    pub saves: Option<String>,
    /// The argument that names a file or a folder whose unsaved edits are lost.
    drops: Option<String>,
}

impl Table {
    pub fn of(is_editor: bool) -> &'static Self {
        if is_editor { &EDITOR } else { &GAME }
    }

    fn parse(table: &str) -> Self {
        let mut commands: Vec<BuiltIn> = Vec::new();
        for line in table.lines().filter(|line| !line.starts_with('#')) {
            let mut words = line.split_whitespace();
            if !line.starts_with(' ') {
                let name = words.next().unwrap_or_default().into();
                let access = Access::deserialize(json!(words.next())).unwrap_or_default();
                let args = Map::new().into();
                let spec = CommandSpec { name, access, args, ..CommandSpec::default() };
                commands.push(BuiltIn { spec, ..BuiltIn::default() });
            }
            let Some(command) = commands.last_mut() else { continue };
            match line.trim_start().strip_prefix('>') {
                Some(text) if command.spec.description.is_empty() => {
                    command.spec.description = text.trim_start().into();
                }
                Some(text) => command.spec.description += text,
                None => words.for_each(|word| command.apply(word)),
            }
        }
        Self(commands)
    }

    pub fn find(&self, name: &str) -> Option<&BuiltIn> {
        self.0.iter().find(|it| it.spec.name == name)
    }

    pub fn specs(&self) -> Vec<CommandSpec> {
        self.0.iter().map(|it| it.spec.clone()).collect()
    }

    /// The names that the toolkit's hints have for `commands`: those of its own server's tools.
    pub fn aliases(&self, commands: &[CommandSpec]) -> BTreeMap<String, String> {
        let names = commands.iter().map(|spec| &spec.name).filter(|name| name.contains('.'));
        let usual = names.map(|name| (name.replace('.', "_"), name.clone()));
        let unusual = self.0.iter().filter_map(|it| Some((it.also.clone()?, it.spec.name.clone())));
        // Backwards, so that an extension takes no name from a built-in command.
        usual.rev().chain(unusual).collect()
    }

    /// The arguments of `request`, without one that was meant for gmcp.
    pub fn arguments_for_toolkit(&self, request: &Instruction) -> Json {
        match self.find(&request.command) {
            Some(it) if it.spec.args.get(FORCE).is_some() => request.args.without(FORCE),
            _ => request.args.clone(),
        }
    }
}

impl BuiltIn {
    /// Whether a call with `args` changes anything.
    pub fn changes(&self, args: &Json) -> bool {
        let writes = self.writes_with.as_ref().is_some_and(|name| !args.get(name).is_null());
        writes || self.spec.access.is_mutation()
    }

    /// The path whose unsaved edits a call with `args` would lose.
    pub fn dropped(&self, args: &Json) -> Option<String> {
        let keeps = self.spec.args.get("if_exists").is_some() && args.get("if_exists") != "replace";
        args.get(self.drops.as_ref()?).as_string().filter(|path| !keeps && !path.is_empty())
    }

    fn apply(&mut self, word: &str) {
        let spec = &mut self.spec;
        if let Some((name, kind)) = word.split_once(':') {
            let optional = name.ends_with('?');
            spec.args[name.trim_end_matches('?')] = json!({"type": kind, "optional": optional});
            return;
        }
        match word.split_once('=').unwrap_or((word, "")) {
            ("any_scene", _) => spec.any_scene = true,
            ("needs_idle", _) => spec.needs_idle = true,
            ("opens_scene", _) => spec.opens_scene = true,
            ("ends_playtest", _) => spec.ends_playtest = true,
            ("moves_scene", argument) => spec.moves_scene = Some(argument.into()),
            ("timeout_ms", millis) => spec.timeout_ms = millis.parse().ok(),
            ("also", name) => self.also = Some(name.into()),
            ("writes_with", argument) => self.writes_with = Some(argument.into()),
            ("saves", what) => self.saves = Some(what.into()),
            ("drops", argument) => self.drops = Some(argument.into()),
            _ => debug_assert!(false, "{} has the unknown flag {word}", spec.name),
        }
    }
}

/// The commands in the result of `extensions.list`.
pub fn extensions(listed: &Value) -> impl Iterator<Item = CommandSpec> {
    listed["commands"].as_array().into_iter().flatten().filter_map(|command| {
        let name = command["method"].as_str()?;
        let reads = command["annotations"]["readOnlyHint"] == true;
        Some(CommandSpec {
            args: arguments(&command["input_schema"]),
            schema: command["input_schema"].clone(),
            // The list does not say whether a command depends on the open scene, so each may.
            access: if reads { Access::SceneRead } else { Access::Write },
            timeout_ms: optional_whole(&command["timeout_ms"]).ok().flatten(),
            ..CommandSpec::new(name, command["description"].as_str().unwrap_or_default())
        })
    })
}
