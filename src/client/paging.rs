//! Following a command's pages to the end.

use serde_json::Value;

use super::{Call, Client, Progress, Target};
use crate::error::{Code, Result};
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
            let cursors: serde_json::Map<String, Value> = cursors.collect();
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
            call.args.extend(cursors);
        }
    }
}
