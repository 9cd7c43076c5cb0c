//! Writing into a lease's account what its holder does.

use std::time::Duration;

use super::Holder;
use super::cases::Inquiry;
use crate::client::{Context, Held, Invocation, Target};
use crate::error::{Code, Result};
use crate::lease::Handle;
use crate::registry::{Instance, Rules};
use crate::verdict::{ANY_STATUS, Account, CallNote, Note, Seat};
use crate::wire::Answer;
use crate::{platform, text};

/// Of a call's arguments, and of its outcome.
const CHARACTERS_KEPT: usize = 300;
/// The command that ends a game, by convention.
const QUIT: &str = "quit";

pub fn open(context: &Context, held: &Held, rules: Rules, has_ports: bool) {
    let (fence, at) = (held.lease.fence.0, platform::unix_time());
    let began = Note::Began { fence, at, holder: held.lease.terms.tied_to, rules, has_ports };
    let seats = held.instances.iter().map(|instance| Seat::note(instance, None));
    let notes = Vec::from_iter([began].into_iter().chain(seats));
    post(context, held.lease.handle(), move |account| account.open(&notes));
}

pub fn close(context: &Context, lease: &Handle) {
    post(context, lease, |account| {
        account.close();
        Ok(())
    });
}

fn post(context: &Context, lease: &Handle, work: impl Fn(&Account) -> Result<()> + Send + 'static) {
    let account = Account::of(&context.registry, lease);
    let warn = |error| tracing::warn!("cannot keep the account of a lease: {error}");
    context.arbiter.post(move || work(&account).unwrap_or_else(warn));
}

fn add(context: &Context, target: &Target, note: Note) {
    if let Some(lease) = &target.lease {
        post(context, lease.handle(), move |account| account.add(&note));
    }
}

pub fn ends_the_game(call: &Invocation) -> bool {
    call.expect_exit || call.command == QUIT
}

/// Reads the errors of a game that is about to end, unless it will leave them behind by itself.
pub async fn before_end(holder: &Holder, target: &Target) {
    let Target { instance, lease: Some(lease) } = target else { return };
    let (fence, patience) = (lease.fence.0, Duration::from_secs(5));
    // If it has gone or hangs, the verdict will say so.
    if instance.entry.addon_version.is_none()
        && let Ok(Some(errors)) = (Inquiry { holder, instance, fence, patience }).ask().await
    {
        add(holder.context(), target, Note::Logged(instance.id().clone(), errors));
    }
}

/// `at` is when it was made, in Unix seconds.
pub fn call(context: &Context, target: &Target, call: &Invocation, at: f64, end: &Result<Answer>) {
    let words = call.args.fields().map(|(name, value)| format!("{name}={}", cut(value.text())));
    let request = cut(&format!("{}({})", call.command, Vec::from_iter(words).join(", ")));
    let (outcome, code) = match end {
        Ok(answer) => (cut(answer.data.text()), None),
        Err(error) => (cut(&format!("{}: {error}", error.code.as_str())), Some(&error.code)),
    };
    let instance = target.instance.id().clone();
    let has_ended = context.is_dead(target.instance.process);
    if ends_the_game(call) && (code.is_none() || has_ended) {
        let status = call.args.get("exit_code").as_f64().filter(|_| call.command == QUIT);
        let is_killed = call.command == QUIT && call.args.get("kill").read().unwrap_or(false);
        let status = if is_killed { ANY_STATUS } else { status.unwrap_or(0.0) as i32 };
        add(context, target, Note::MayEnd(instance.clone(), status));
    }
    let was_silent = matches!(code, Some(Code::Timeout | Code::OutcomeUnknown));
    add_call(context, target, CallNote { instance, at, request, outcome, was_silent });
}

fn add_call(context: &Context, target: &Target, call: CallNote) {
    if let Some(lease) = &target.lease {
        post(context, lease.handle(), move |account| account.add_call(&call));
    }
}

/// Before a restart, whose end of the old process is then no fault.
pub async fn restart(holder: &Holder, old: &Target) {
    before_end(holder, old).await;
    let (instance, at) = (old.instance.id().clone(), platform::unix_time());
    let (request, outcome) = ("restart()".into(), "null".into());
    add_call(holder.context(), old, CallNote { instance, at, request, outcome, was_silent: false });
}

pub fn restarted(context: &Context, old: &Target, new: &Instance) {
    add(context, old, Note::MayEnd(old.instance.id().clone(), 0));
    add(context, old, Seat::note(new, Some(old.instance.id().clone())));
}

fn cut(text: &str) -> String {
    let end = text.char_indices().nth(CHARACTERS_KEPT).map_or(text.len(), |(at, _)| at);
    let words = Vec::from_iter(text[..end].split_whitespace()).join(" ");
    text::printable(&words) + if end < text.len() { "..." } else { "" }
}
