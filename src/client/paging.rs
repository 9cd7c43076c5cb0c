//! Following a command's pages to the end.

use serde_json::{Map, Value};

use super::{Call, Client, Progress, Target};
use crate::error::{Code, Result};
use crate::number::whole;
use crate::wire::Reply;

impl Client {
    /// Repeats `call` with each `next_<cursor>` as its `<cursor>` argument, for as long as the
    /// reply has `has_more`, and hands each page to `page` as it comes.
    pub async fn call_all_pages(
        &self,
        target: &Target,
        mut call: Call,
        progress: Progress<'_>,
        mut page: impl FnMut(Reply) -> Result<()>,
    ) -> Result<()> {
        let mut asked = std::collections::HashSet::new();
        loop {
            let reply = self.call(target, &call, progress).await?;
            let more = reply.data["has_more"] == true;
            let fields = reply.data.as_object().into_iter().flatten();
            let cursors = fields
                .filter_map(|(key, at)| Some((key.strip_prefix("next_")?.into(), at.clone())));
            let cursors: Map<String, Value> = cursors.collect();
            page(reply)?;
            if !more {
                return Ok(());
            }
            if cursors.is_empty() || !asked.insert(Value::from(cursors.clone()).to_string()) {
                return Err(Code::ProtocolError
                    .error(format!(
                        "{:?} says has_more, but gives no new next_ cursor",
                        call.command
                    ))
                    .hint("call it a page at a time"));
            }
            for (cursor, at) in cursors {
                move_window(&mut call.args, &cursor, &at);
                call.args.insert(cursor, at);
            }
        }
    }
}

/// A page given as `start_line` and `end_line` keeps its size when its start moves to `at`.
fn move_window(args: &mut Map<String, Value>, cursor: &str, at: &Value) -> Option<()> {
    let end = format!("end_{}", cursor.strip_prefix("start_")?);
    let number = |value: &Value| whole::<_, u64>(value).ok();
    let size = number(args.get(&end)?)?.checked_sub(number(args.get(cursor)?)?)?;
    args.insert(end, number(at)?.checked_add(size)?.into());
    Some(())
}
