//! Following a command's pages to the end.

use serde_json::Number;

use crate::error::{Code, Result};
use crate::json::Json;
use crate::number::whole;
use crate::protocol::{Call, Handler, Progress};
use crate::registry::Selector;
use crate::wire::Answer;

/// Each one rewrites the arguments, so only a limit keeps the time linear.
const MOST_CURSORS: usize = 64;

/// Repeats `call` with each `next_<cursor>` as its `<cursor>` argument, for as long as the
/// reply has `has_more`, and hands each page to `page` as it comes.
pub async fn call_all_pages(
    session: &dyn Handler,
    mut call: Call,
    tell: Progress<'_>,
    mut page: impl FnMut(Answer) -> Result<()>,
) -> Result<()> {
    let mut asked = std::collections::HashSet::new();
    loop {
        let reply = session.ask(call.clone(), tell).await?;
        if let Some(first) = &reply.instance {
            call.selector = Selector::new().instance(first.as_str());
        }
        let more = reply.data.get("has_more") == true;
        let fields = reply.data.fields();
        let cursors = fields.filter_map(|(key, at)| Some((key.strip_prefix("next_")?.into(), at)));
        let cursors: Vec<(String, Json)> = cursors.take(MOST_CURSORS).collect();
        page(reply)?;
        if !more {
            return Ok(());
        }
        if cursors.is_empty() || !asked.insert(Json::object(cursors.clone()).to_string()) {
            return Err(Code::ProtocolError
                .error(format!("{:?} says has_more, but gives no new next_ cursor", call.command))
                .hint("call it a page at a time"));
        }
        for (cursor, at) in cursors {
            let args = moved_window(&call.args, &cursor, &at).unwrap_or(call.args);
            call.args = args.with(&cursor, at);
        }
    }
}

/// A page given as `start_line` and `end_line` keeps its size when its start moves to `at`.
fn moved_window(args: &Json, cursor: &str, at: &Json) -> Option<Json> {
    let end = format!("end_{}", cursor.strip_prefix("start_")?);
    let number = |value: &Json| whole::<_, u64>(value.read::<Number>().ok()?).ok();
    let size = number(&args.get(&end))?.checked_sub(number(&args.get(cursor))?)?;
    Some(args.with(&end, Json::of(&number(at)?.checked_add(size)?)))
}
