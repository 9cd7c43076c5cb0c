//! Telling an agent or a shell of the errors that a game has logged since it was last told.

use super::Holder;
use crate::client::Context;
use crate::protocol::Span;
use crate::registry::{Instance, Record, read_json, write_json};
use crate::text;
use crate::verdict::Allowed;
use crate::wire::Episode;

const TOLD_AT_ONCE: usize = 5;

pub async fn tell_of_errors(holder: &Holder, instance: &Instance) {
    let (context, episodes) = (holder.context(), holder.client.contact(instance).take_logged());
    let Some(latest) = episodes.iter().map(|it| it.index).max() else { return };
    let told = if holder.agent.is_some() && holder.span() != Span::Request {
        holder.state().told_of_errors.insert(instance.process, latest)
    } else {
        // Each command of a shell is a process of its own.
        let path = context.registry.record(Record::Told, instance.process);
        let swap = move |_: &Context| {
            let told = read_json(&path, 64)?;
            if told == Some(latest) { Ok(told) } else { write_json(&path, &latest).map(|()| told) }
        };
        // Without that record it is told again, which loses nothing.
        context.files(swap).await.unwrap_or_default()
    };
    let rules = context.settings().rules_for(&instance.entry, &Default::default());
    let allowed = Allowed::new(&rules.allow_errors).ok();
    let is_news = |it: &Episode| {
        Some(it.index) > told && !allowed.as_ref().is_some_and(|allowed| allowed.covers(&it.text))
    };
    let mut news = episodes.into_iter().filter(is_news);
    for Episode { text, count, .. } in news.by_ref().take(TOLD_AT_ONCE) {
        let times = if count > 1 { format!(" ({count} times so far)") } else { String::new() };
        let text = text::printable(&text);
        holder.client.notify(format!("the game logged an error: {text:.400}{times}"));
    }
    if let more @ 1.. = news.count() {
        holder.client.notify(format!("it logged {more} more; get_errors has them all"));
    }
}
