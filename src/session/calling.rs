//! The requests that an instance answers: `call`, `commands` and `prompts`.

use std::time::Duration;

use futures_util::FutureExt;

use super::target::{self, Search};
use super::{Holder, accounting, builds, news, recording};
use crate::arbiter;
use crate::client::{Errand, Invocation, Limit, Place, Role};
use crate::env::from_millis;
use crate::error::{Error, Result};
use crate::platform::{self, Moment};
use crate::protocol::{
    self, Call, Commands, DEFAULT_WAIT, Offered, Progress, Prompted, Prompts, Span,
};
use crate::registry::{Instance, Selector};
use crate::settings::Recording;
use crate::wire::{Answer, words};

/// Some agents' clients give up on a call after 60 s.
const RETURN_WITHIN: Duration = Duration::from_secs(45);
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn call(
    holder: &Holder,
    request: Call,
    limit: Option<Limit>,
    place: &Place,
    progress: Progress<'_>,
) -> Result<Answer> {
    let Call { command, args, words, selector, lease, scene, wait_ms, timeout_ms, .. } = request;
    let (arrived, wait) = (Moment::now(), wait_ms.map_or(DEFAULT_WAIT, from_millis));
    let is_recorded = holder.context().settings().recording != Recording::Off;
    let watches = request.watching.then_some(Limit::Watching);
    let mut call = Invocation {
        scene,
        timeout: protocol::span(timeout_ms),
        return_by: holder.agent.map(|_| arrived + RETURN_WITHIN.max(wait)),
        expect_exit: request.expect_exit,
        read_only: holder.is_read_only(),
        limit: watches.or(limit).or(request.read_only.then_some(Limit::Reads)),
        sent: (is_recorded && watches.is_none()).then(Default::default),
        ..Invocation::new(command, args)
    };
    let was_attached = holder.state().attached.is_some();
    let search = Search { holder, selector: &selector, until: arrived + wait, progress };
    let target = search.target(place, lease.as_ref()).await?;
    holder.note_reached(&target);
    holder.client.resume_kept(&target.instance).await?;
    let errand = || Errand::new(&holder.client, &target, arrived, wait, progress);
    let catalog = match words.values().all(|word| words::is_plain_text(word)) {
        true => Default::default(),
        false => errand().catalog().boxed().await?,
    };
    for (name, word) in &words {
        call.args = call.args.with(name, words::value_of(catalog.find(&call.command), name, word)?);
    }
    if accounting::ends_the_game(&call) {
        accounting::before_end(holder, &target).boxed().await;
        if target.lease.is_some() {
            holder.context().registry.note_stop(target.instance.id());
        }
    }
    let at = platform::unix_time();
    let pending = recording::Pending::new(holder, &target, &call);
    let answer = errand().call(&call, place).await;
    if watches.is_some() {
        return answer;
    }
    pending.end(answer.as_ref());
    accounting::call(holder.context(), &target, &call, at, &answer);
    // A test has its verdict.
    let is_held =
        target.lease.as_ref().is_some_and(|it| holder.client.leases.remembers(it.handle()));
    if holder.agent.is_some() || !is_held {
        news::tell_of_errors(holder, &target.instance).await;
        arbiter::flush().await;
    }
    // A test's build was settled when its lease was granted.
    if holder.agent.is_some() || target.lease.is_none() {
        builds::tell_if_stale(holder, &target.instance).await;
    }
    let answer = answer.map_err(|error| name_other_addon(error, &target.instance))?;
    let has_attached = !was_attached && holder.is_attached_to(&target.instance);
    if has_attached && target.lease.is_none() && holder.span() != Span::Request {
        // The command has run, so nothing may fail it now.
        let _ = holder.adopt_open_scene(&target.instance).await;
    }
    Ok(answer)
}

/// Users commit the addon, so it can be of another release, which has other commands.
fn name_other_addon(error: Error, instance: &Instance) -> Error {
    let may_be_why = ["INVALID_PARAMS", "UNKNOWN_COMMAND"].contains(&error.code.as_str());
    match instance.entry.addon_version.as_deref() {
        Some(version) if may_be_why && version != VERSION => {
            let own = error.hint.as_ref().map(|it| format!("{it} ")).unwrap_or_default();
            error.hint(format!(
                "{own}Its addon is version {version:.20}, and gmcp is {VERSION}; \
                 `gmcp init godot` installs the one that matches."
            ))
        }
        _ => error,
    }
}

pub async fn commands(
    holder: &Holder,
    Commands { selector }: Commands,
    place: &Place,
    progress: Progress<'_>,
) -> Result<Offered> {
    let arrived = Moment::now();
    let search = Search { holder, selector: &selector, until: arrived + DEFAULT_WAIT, progress };
    let target = search.target(place, None).await?;
    place.set_role(Role::Aside);
    let errand = Errand::new(&holder.client, &target, arrived, DEFAULT_WAIT, progress);
    Ok(Offered { commands: errand.catalog().await?.commands.clone() })
}

/// Asking attaches to nothing.
pub async fn prompts(holder: &Holder, Prompts { name, arguments }: Prompts) -> Result<Prompted> {
    let found = match holder.attached() {
        Some(_) => target::instance(holder, &Selector::new()).await,
        None => holder.context().find(&Selector::new()).await,
    };
    let instance = match found {
        // Clients ask for the list at start-up, when having no one game is no error.
        Err(lack) if name.is_none() && lack.code.exit_status() == 3 => {
            return Ok(Prompted { instance: None, result: serde_json::json!({"prompts": []}) });
        }
        found => found?,
    };
    let result = holder.client.contact(&instance).prompts(name.as_deref(), arguments).await?;
    Ok(Prompted { instance: Some(instance.id().clone()), result })
}
