//! Shaping tool results: data, then the screen as text, images and notices; and pages.

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ContentBlock};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::arguments::Extras;
use super::overflow::Overflow;
use super::{greeting, hints, listing};
use crate::error::Result;
use crate::json::Json;
use crate::protocol::Response;
use crate::wire::Answer;

/// Keeps a page well under the 25,000 tokens at which some clients cut a result.
const PAGE_BYTES: usize = 40_000;
const PAGE_ITEMS: usize = 100;

/// What the agent is shown of `response`.
pub fn shape(response: Response, extras: &Extras, is_brief: bool) -> Answer {
    let offset = extras.offset.unwrap_or(0);
    let data = match response {
        Response::Call(answer) => return answer,
        Response::List(it) => page("instances", &it.instances, offset, "instances_list"),
        Response::Connect(it) if extras.brief.unwrap_or(is_brief) => greeting::brief(&it),
        Response::Connect(it) => greeting::full(&it),
        Response::Commands(offered) => listing::commands(
            &offered.commands,
            extras.filter.as_deref().unwrap_or_default(),
            offset,
        ),
        Response::Logs(log) => {
            let last_page = log.lines.len().saturating_sub(PAGE_ITEMS);
            page("lines", &log.lines, extras.offset.unwrap_or(last_page), "game_logs")
        }
        Response::Stop(it) => json!({"stopped": it.stopped.first().map(|copy| &copy.instance)}),
        other => json!(other),
    };
    Json::from(data).into()
}

/// `command` is empty unless the tool has run one.
pub fn finish(
    mut outcome: Result<Answer>,
    command: &str,
    mut notices: Vec<String>,
    overflow: Option<&Overflow>,
) -> CallToolResult {
    // In a result that is too long it stays with the data, which goes to a file whole.
    let has_room =
        |it: &&mut Answer| overflow.is_none_or(|limit| limit.fits(it.data.text(), &notices));
    let screen = outcome.as_mut().ok().filter(has_room).and_then(|it| it.take_screen(command));
    let (mut data, images, is_error) = match outcome {
        Ok(reply) => (reply.data.to_string(), reply.images, false),
        Err(mut error) => {
            error.hint = error.hint.as_deref().map(hints::reword);
            (json!({"error": error}).to_string(), Vec::new(), true)
        }
    };
    overflow.inspect(|overflow| overflow.fit(&mut data, &mut notices, &images));
    if !images.is_empty() {
        crate::platform::widen_stdout();
    }
    let images = images.into_iter().map(|it| ContentBlock::image(it.base64, it.mime_type));
    let notices = notices.into_iter().map(ContentBlock::text);
    let content = [data]
        .into_iter()
        .chain(screen)
        .map(ContentBlock::text)
        .chain(images)
        .chain(notices)
        .collect();
    if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
}

/// What an instance gave for a request that is no tool call, in MCP's own type.
pub fn typed<T: DeserializeOwned>(outcome: Result<Value>) -> Result<T, ErrorData> {
    let value = outcome.map_err(|it| ErrorData::invalid_params(it.to_string(), Some(json!(it))))?;
    let malformed = |cause| ErrorData::internal_error(format!("the game's answer: {cause}"), None);
    serde_json::from_value(value).map_err(malformed)
}

/// The page that starts at `offset`, with the fields of the paging contract.
pub fn page<T: Serialize>(unit: &str, all: &[T], offset: usize, tool: &str) -> Value {
    let mut bytes = 0;
    let fits = |item: &Value| {
        let is_first = bytes == 0;
        bytes += item.to_string().len();
        is_first || bytes <= PAGE_BYTES
    };
    let items = all.iter().skip(offset).take(PAGE_ITEMS).map(|item| json!(item));
    let items: Vec<_> = items.take_while(fits).collect();
    let next = offset.saturating_add(items.len());
    let mut page = json!({"returned": items.len(), "has_more": next < all.len()});
    page[format!("total_{unit}")] = all.len().into();
    if next < all.len() {
        page["next_offset"] = next.into();
        page["hint"] = format!("call {tool} with offset {next} for more").into();
    }
    page[unit] = items.into();
    page
}
