//! The requests that read the registry: `list`, `logs` and `events`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::{Holder, Subject};
use crate::client::Context;
use crate::error::Result;
use crate::launch;
use crate::plan::LogReader;
use crate::protocol::{Additions, Events, Instances, Journal, Lines, List, Logs, invalid};
use crate::protocol::{Doings, HeldResource, Machine, ReadRecord, RecordList, RecordText, Vacancy};
use crate::record::Records;
use crate::registry::{Filter, Selector, Slot, repository_of};
use crate::settings::scope_of;

/// How often a log or the journal is read again while it is followed.
const FOLLOW_EVERY: Duration = Duration::from_millis(100);

pub async fn list(holder: &Holder, List { selector }: List) -> Result<Instances> {
    let filter = move |context: &Context| {
        context.look_around(&selector);
        Ok(Filter { scope: selector.project.as_deref().map(scope_of), ..selector.everywhere() })
    };
    let filter = holder.context().files(filter).await?;
    Ok(Instances { instances: holder.context().listing(&filter).await? })
}

pub async fn machine(holder: &Holder, Machine { only_resources }: Machine) -> Result<Doings> {
    let held = holder.context().arbiter.resources().await?.into_iter();
    let resources =
        held.map(|(name, lease, alone)| HeldResource { name, lease, alone, host: None }).collect();
    if only_resources {
        return Ok(Doings { resources, ..Doings::default() });
    }
    let read = move |Context { registry, .. }: &Context| {
        let live = registry.list()?;
        let vacancy = |slot: Slot| Vacancy {
            job: slot.is_job(),
            spare: slot.is_spare(),
            name: slot.identity.name,
            project: slot.identity.project,
            failure: slot.failure,
            host: None,
        };
        let vacancies = Vec::from_iter(registry.vacancies(&live)?.into_iter().map(vacancy));
        let of_live = live.iter().map(|instance| &instance.identity().project);
        let projects = BTreeSet::from_iter(of_live.chain(vacancies.iter().map(|it| &it.project)));
        let placed = |project: &PathBuf| Some((project.clone(), repository_of(project)?));
        let repositories = projects.into_iter().flatten().filter_map(placed).collect();
        Ok(Doings { resources, vacancies, repositories, hosts: Vec::new() })
    };
    holder.context().files(read).await
}

pub async fn records(holder: &Holder) -> Result<RecordList> {
    let warn = |error| tracing::warn!("skipped a record: {error}");
    let records = holder.context().files(move |it| Records::of(&it.registry).list(warn)).await?;
    Ok(RecordList { records })
}

pub async fn record(holder: &Holder, ReadRecord { id, from }: ReadRecord) -> Result<RecordText> {
    let read = move |context: &Context| Records::of(&context.registry).read_from(&id, from);
    holder.context().files(read).await.map(|(text, end)| RecordText { text, end })
}

pub async fn logs(holder: &Holder, Logs { selector, fence, last, follow }: Logs) -> Result<Lines> {
    if follow && fence.is_some() {
        return Err(invalid("fence", "it cannot be given with follow"));
    }
    let own = holder.attached().filter(|_| selector == Selector::new());
    let find = move |context: &Context| {
        if let Some(slot) = own.as_ref().and_then(|instance| instance.entry.slot.clone()) {
            return Ok(slot);
        }
        let live = context.registry.list()?;
        let filter = match &own {
            Some(own) => Filter::only(own),
            None => context.scoped(&selector, &live)?,
        };
        Ok(launch::slot_for_logs(&context.registry, &filter, &live)?.identity.id)
    };
    let slot = holder.context().files(find).await?;
    let mut log = LogReader::new(&holder.context().registry, &slot);
    let read = move |context: &Context| {
        let has_more = follow && context.registry.is_supervised(&slot)?;
        let text = log.read();
        let text = fence.map_or(text.as_str(), |fence| launch::under_lease(&text, fence));
        Ok((text.lines().map(String::from).collect(), has_more))
    };
    let (mut lines, more) = so_far(holder.context(), read).await?;
    lines.drain(..lines.len().saturating_sub(last.unwrap_or(usize::MAX)));
    Ok(Lines { lines, more: follow.then_some(more) })
}

pub async fn events(holder: &Holder, request: Events) -> Result<Journal> {
    let Events { selector, since, until, follow } = request;
    let window = since.unwrap_or(0.0)..=until.unwrap_or(f64::MAX);
    let mut subject =
        holder.context().files(move |it| Subject::new(&it.registry, &selector)).await?;
    let read = move |_: &Context| {
        let mut events = subject.read();
        events.retain(|event| window.contains(&event.at) && subject.includes(event));
        Ok((events, follow))
    };
    let (events, more) = so_far(holder.context(), read).await?;
    Ok(Journal { events, more: follow.then_some(more) })
}

/// What `read` gives at once, and then at intervals, for as long as it says that more may come.
async fn so_far<T, R>(context: &Context, read: R) -> Result<(Vec<T>, Additions<T>)>
where
    T: Send + 'static,
    R: FnMut(&Context) -> Result<(Vec<T>, bool)> + Send + 'static,
{
    let next = |(context, read, pause): (Context, Option<R>, Option<Duration>)| async move {
        let mut read = read?;
        if let Some(pause) = pause {
            tokio::time::sleep(pause).await;
        }
        let outcome = context.files(move |context| Ok((read(context)?, read))).await;
        let (batch, read) = match outcome {
            Ok(((batch, has_more), read)) => (Ok(batch), has_more.then_some(read)),
            Err(error) => (Err(error), None),
        };
        Some((batch, (context, read, Some(FOLLOW_EVERY))))
    };
    let mut batches = stream::unfold((context.clone(), Some(read), None), next).boxed();
    Ok((batches.next().await.transpose()?.unwrap_or_default(), batches))
}
