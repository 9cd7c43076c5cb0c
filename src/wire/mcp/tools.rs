//! MCP's tools as commands, and their results as replies.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::json::Json;
use crate::wire::{Access, Answer, CommandSpec, Image, arguments, loose_json};

pub fn command(tool: &Value) -> Option<CommandSpec> {
    let reads = tool["annotations"]["readOnlyHint"] == true;
    Some(CommandSpec {
        args: arguments(&tool["inputSchema"]),
        schema: tool["inputSchema"].clone(),
        access: if reads { Access::Read } else { Access::Write },
        ..CommandSpec::new(tool["name"].as_str()?, tool["description"].as_str().unwrap_or_default())
    })
}

/// The data is the structured content if there is any. Otherwise it is the one block that is no
/// image, or an array of them: text as the JSON it holds or else as a string, the rest unchanged.
pub fn reply(result: &Json) -> Result<Answer> {
    let (content, structured) = (result.get("content"), result.get("structuredContent"));
    if result.get("isError") == true {
        let said: Vec<_> = content.items().filter_map(|it| it.get("text").as_string()).collect();
        let message = match said.is_empty() {
            false => said.join("\n"),
            true if structured.is_null() => "the tool failed, and gave no reason".into(),
            true => structured.to_string(),
        };
        return Err(Error::from_game(None, message, None));
    }
    let is_image = |block: &Json| block.get("type") == "image";
    let image = |block: Json| {
        let base64 = block.get("data").as_string().filter(|base64| !base64.is_empty())?;
        Some(Image::png(base64).of_type(block.get("mimeType").as_string()))
    };
    let others = || content.items().filter(|block| !is_image(block));
    let data = match others().nth(1) {
        _ if !structured.is_null() => structured,
        Some(_) => Json::array(others().map(block_as_data)),
        None => others().next().map(block_as_data).unwrap_or_default(),
    };
    let images = content.items().filter(is_image).filter_map(image).collect();
    Ok(Answer { images, ..data.into() })
}

/// Text such as `1.10` or `null` stays text: only an object or an array is plainly meant as JSON.
fn block_as_data(block: Json) -> Json {
    let quoted = block.get("text");
    let Some(text) = quoted.as_string().filter(|_| block.get("type") == "text") else {
        return block;
    };
    let is_json = text.trim_ascii_start().starts_with(['{', '[']);
    is_json.then(|| loose_json::parse(text.as_bytes()).ok()).flatten().unwrap_or(quoted)
}
