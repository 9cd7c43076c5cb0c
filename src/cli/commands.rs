//! `gmcp commands`.

use clap::Args;
use serde_json::Value;

use super::args::{Name, Select};
use super::output::note;
use super::{Shell, table};
use crate::error::{Code, Error, Result};
use crate::protocol;
use crate::text::quoted;
use crate::wire::CommandSpec;

/// List what an instance offers, or describe one command
#[derive(Args)]
#[command(after_help = "Examples:\n  gmcp commands --kind editor\n  gmcp commands move")]
pub struct Commands {
    /// The command to describe in full, with an example
    #[arg(value_name = "NAME")]
    command: Option<String>,
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    select: Select,
}

impl Commands {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let session = self.name.session(shell, self.select.context(shell)?, "gmcp commands")?;
        let request = protocol::Commands { selector: self.select.selector() };
        let all = session.ask(request, &note).await?.commands;
        if let Some(name) = &self.command {
            let spec = all.iter().find(|it| it.name == *name).ok_or_else(|| unknown(name, &all))?;
            return shell.output.either(spec, &in_full(spec));
        }
        if shell.output.json {
            return shell.output.data(&all);
        }
        let rows = all.iter().map(|spec| {
            let arguments = spec.argument_names().join(" ");
            [spec.name.clone(), spec.access.to_string(), arguments, spec.description.clone()]
        });
        let mut table = table::of_texts(["COMMAND", "ACCESS", "ARGUMENTS", "DESCRIPTION"], rows);
        table.set_constraints([comfy_table::ColumnConstraint::ContentWidth; 2]);
        shell.output.raw(&(table.trim_fmt() + "\n"))
    }
}

fn unknown(name: &str, all: &[CommandSpec]) -> Error {
    let names = all.iter().map(|it| it.name.as_str());
    let alike = Vec::from_iter(names.filter(|it| it.contains(name)).take(10)).join(", ");
    let alike = if alike.is_empty() { alike } else { format!("it has {alike}; ") };
    Code::InvalidParams
        .error(format!("the instance lists no command {name:?}"))
        .hint(format!("{alike}`gmcp commands` lists them all"))
}

fn in_full(spec: &CommandSpec) -> String {
    let declared = spec.arguments();
    let arguments = Vec::from_iter(declared.as_object().into_iter().flatten());
    let mut text = format!("{} ({})\n{}\n\n", spec.name, spec.access, spec.description);
    let width = arguments.iter().map(|it| it.0.len()).max().unwrap_or_default();
    for (name, argument) in &arguments {
        text += &format!("  {name:width$}  {}\n", described(argument));
    }
    let mut shown = Vec::from_iter(arguments.iter().filter(|it| it.1["optional"] != true));
    if shown.is_empty() {
        shown.extend(arguments.first());
    }
    let words = shown.iter().map(|(name, it)| format!(" {name}={}", quoted(&example(name, it))));
    let (gap, words) = (if arguments.is_empty() { "" } else { "\n" }, String::from_iter(words));
    format!("{text}{gap}Example:\n  gmcp call {}{words}", quoted(&spec.name))
}

/// With every keyword of its schema.
fn described(argument: &Value) -> String {
    let plain = |it: &Value| it.as_str().map_or_else(|| it.to_string(), String::from);
    let mut parts = vec![argument.get("type").map_or("any".into(), plain)];
    parts.extend((argument["optional"] != true).then(|| "required".into()));
    let keywords = argument.as_object().into_iter().flatten();
    let others = keywords.filter(|it| !["type", "optional", "description"].contains(&&**it.0));
    parts.extend(others.map(|(keyword, value)| format!("{keyword} {value}")));
    let about = argument["description"].as_str().map(|it| format!(". {it}"));
    parts.join(", ") + &about.unwrap_or_default()
}

fn example(name: &str, argument: &Value) -> String {
    let given = [&argument["examples"][0], &argument["enum"][0], &argument["default"]];
    match (given.into_iter().find(|it| !it.is_null()), argument["type"].as_str()) {
        (Some(Value::String(text)), _) => text.clone(),
        (Some(value), _) => value.to_string(),
        (_, Some("integer" | "number")) => {
            let least = argument["minimum"].as_f64().unwrap_or(1.0).max(1.0);
            least.min(argument["maximum"].as_f64().unwrap_or(least)).to_string()
        }
        (_, Some("boolean")) => "true".into(),
        (_, Some("array")) => "[]".into(),
        (_, Some("object")) => "{}".into(),
        _ => name.to_uppercase(),
    }
}
