//! MCP's tools as commands, and their results as replies.

use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::wire::{Access, CommandSpec, Image, Reply, godot_json};

pub fn command(tool: &Value) -> Option<CommandSpec> {
    let reads = tool["annotations"]["readOnlyHint"] == true;
    Some(CommandSpec {
        name: tool["name"].as_str()?.into(),
        description: tool["description"].as_str().unwrap_or_default().into(),
        args: arguments(&tool["inputSchema"]),
        schema: tool["inputSchema"].clone(),
        access: if reads { Access::Read } else { Access::Write },
        ..CommandSpec::default()
    })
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

/// The data is the structured content if there is any. Otherwise it is the one block that is no
/// image, or an array of them: text as the JSON it holds or else as a string, the rest unchanged.
pub fn reply(mut result: Value) -> Result<Reply> {
    let mut take = |key| result.get_mut(key).map(Value::take).unwrap_or_default();
    let (content, structured, failed) =
        (take("content"), take("structuredContent"), take("isError"));
    let blocks = if let Value::Array(blocks) = content { blocks } else { Vec::new() };
    if failed == true {
        let said: Vec<_> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        let message = match (said.is_empty(), structured) {
            (false, _) => said.join("\n"),
            (true, Value::Null) => "the tool failed, and gave no reason".into(),
            (true, structured) => structured.to_string(),
        };
        return Err(Error::from_game(None, message, None));
    }
    let (mut images, mut others) = (Vec::new(), Vec::new());
    for mut block in blocks {
        match (block["type"].as_str(), block["text"].as_str()) {
            (Some("text"), Some(text)) => others.push(text_as_data(text)),
            (Some("image"), _) => {
                let mime_type = block["mimeType"].as_str().unwrap_or("image/png").into();
                let image = Image::take(&mut block, "data");
                images.extend(image.map(|image| Image { mime_type, ..image }));
            }
            _ => others.push(block),
        }
    }
    let data = match structured {
        Value::Null if others.len() > 1 => others.into(),
        Value::Null => others.pop().unwrap_or_default(),
        structured => structured,
    };
    Ok(Reply { images, ..data.into() })
}

/// Text such as `1.10` or `null` stays text: only an object or an array is plainly meant as JSON.
fn text_as_data(text: &str) -> Value {
    let is_json = text.trim_ascii_start().starts_with(['{', '[']);
    let data = is_json.then(|| godot_json::parse(text.as_bytes()).ok()).flatten();
    data.unwrap_or_else(|| text.into())
}
