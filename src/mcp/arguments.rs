//! Turning a tool call into a request.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::large::Lifted;
use super::tools::{Effect, Spec};
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::protocol::{Request, invalid, read_params};
use crate::registry::parse_label;

/// The arguments that no request has. Each comment is what an agent reads.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Extras {
    /// A subagent's name for its task. Each name has its own leases and scene
    pub holder: Option<String>,
    /// KEY=VALUE; several are joined with commas
    label: Option<String>,
    /// The next_offset of the page before
    pub offset: Option<usize>,
    /// A name, or text to look for
    pub filter: Option<String>,
    /// Only the names of the commands
    pub brief: Option<bool>,
    /// Do not scale it down
    pub full_image: Option<bool>,
}

const EXTRAS: [&str; 6] = ["holder", "label", "offset", "filter", "brief", "full_image"];

pub fn parameter_of(argument: &str) -> &str {
    if argument == "project_path" { "project" } else { argument }
}

/// `lifted` stands for `args`, if that was large.
pub fn request_of(
    tool: &Spec,
    mut given: Map<String, Value>,
    lifted: Option<Lifted>,
) -> Result<(Request, Extras)> {
    let lifted = lifted.map(|lifted| lifted.0).transpose()?;
    // Models fill optional fields with null or "".
    given.retain(|_, value| !value.is_null() && value != "");
    // Cline and Gemini CLI add these to every tool, for their own use.
    given.remove("task_progress");
    given.remove("wait_for_previous");
    // A misspelt `instance` or `lease` that was ignored would drive the wrong game.
    if let Some(unknown) = given.keys().find(|name| !tool.arguments.contains(&name.as_str())) {
        return Err(Code::InvalidParams
            .error(format!("{} has no argument {unknown:?}", tool.name))
            .hint(format!("its arguments are {}", tool.arguments.join(", "))));
    }
    read(tool, given, lifted).map_err(|error: Error| error.hint("see the tool's input schema"))
}

fn read(tool: &Spec, given: Map<String, Value>, lifted: Option<Json>) -> Result<(Request, Extras)> {
    let (mut extras, mut params) = (Vec::new(), Vec::new());
    for (name, value) in &given {
        let json = match value.as_str().filter(|_| name == "args") {
            // Some clients send an object as a string of JSON.
            Some(text) => Json::parse(text).map_err(|cause| {
                invalid("args", format!("it is a string, and not JSON: {cause}"))
            })?,
            None => Json::of(value),
        };
        let part = if EXTRAS.contains(&name.as_str()) { &mut extras } else { &mut params };
        part.push((parameter_of(name), json));
    }
    let extras: Extras = read_params(&Json::object(extras), |_| true)?;
    let no_method = || invalid("name", "the tool has no method");
    let mut request =
        Request::parse(tool.method, &Json::object(params)).ok_or_else(no_method)??;
    if let Some((selector, labels)) = request.selector().zip(extras.label.as_deref()) {
        let labels = labels.split_terminator(',').map(parse_label).collect::<Result<_, _>>();
        selector.labels = labels.map_err(|cause| invalid("label", cause))?;
    }
    if let Request::Call(call) = &mut request {
        call.read_only = tool.effect == Effect::Reads;
        lifted.into_iter().for_each(|args| call.args = args);
    }
    Ok((request, extras))
}
