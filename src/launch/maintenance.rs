//! What a supervisor does with an instance between its holders.

use std::time::Duration;

use super::rules::Evidence;
use crate::client::{Ask, Client, Contact, Context, Errand, Held, Invocation, Role, Target};
use crate::engines;
use crate::error::{Code, Result};
use crate::lease::Purpose;
use crate::plan::Reset;
use crate::platform::Moment;
use crate::record::{self, Latest};
use crate::registry::Instance;

/// For a question that only casts doubt if it goes unanswered.
const QUICK_ANSWER: Duration = Duration::from_secs(2);
/// For one that condemns it. Long enough for a game that is loading on a busy machine.
const SLOW_ANSWER: Duration = Duration::from_secs(10);
/// How long a reset waits for the instance, which is relaunched after that.
const RESET_WAIT: Duration = Duration::from_secs(5);
/// Outlasts an examination, and the ending of a game after that.
const RESERVED_FOR: Duration = Duration::from_secs(60);

/// A warning if the instance does not list its reset command. It is no error, since a game may
/// run commands that it does not list.
pub async fn check_reset(contact: &Contact<'_>, reset: Option<&Reset>) -> Option<String> {
    let (command, _) = reset?.command()?;
    let (_, catalog) = tokio::time::timeout(QUICK_ANSWER, contact.shared()).await.ok()?.ok()??;
    let warning = format!("the reset {command:?} is not among the game's commands");
    catalog.find(command).is_none().then_some(warning)
}

/// Keeps every client off a free instance, and leaves it as it was.
pub async fn reserve(context: &Context, instance: &Instance) -> Result<Held> {
    let ask = Ask::only(instance, Purpose::Maintenance, Duration::ZERO, context);
    let client = Client::new(context.clone(), "its supervisor");
    Ask { ttl: Some(RESERVED_FOR), ..ask }.queue(&client, &|_| ()).await.map(Held::for_no_command)
}

/// Finds out that a free copy has hung, before a client does. It asks only a game that takes any
/// number of connections.
pub async fn check(context: &Context, instance: &Instance) {
    if instance.entry.can_be_asked()
        && let Err(error) = Contact::new(context, instance).probe(QUICK_ANSWER).await
        && error.code == Code::Unreachable
    {
        context.arbiter.note_silence(instance, true);
    }
}

/// Whether a reserved instance answers, which also ends the doubt about it.
pub async fn examine(context: &Context, instance: &Instance) -> Evidence {
    // A closed port may be a reload.
    let reloads = engines::manner(instance).reloads;
    let until = Moment::now() + if reloads { SLOW_ANSWER } else { QUICK_ANSWER / 4 };
    loop {
        match Contact::new(context, instance).probe(SLOW_ANSWER).await.map_err(|it| it.code) {
            Ok(()) => return Evidence::Yes,
            Err(Code::Unreachable) if Moment::now() < until => {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Err(Code::IoError | Code::InstanceGone) => return Evidence::Unknown,
            Err(_) => return Evidence::No,
        }
    }
}

/// Runs the pool's command, and returns any warning of its. The error says why it failed.
pub async fn reset(
    context: &Context,
    instance: &Instance,
    reset: Option<&Reset>,
) -> Result<Option<String>, String> {
    let (command, args) = reset.and_then(Reset::command).ok_or("the pool has no reset command")?;
    let (client, call) =
        (Client::new(context.clone(), "pool reset"), Invocation::new(command, args));
    let done = async {
        let ask = Ask::only(instance, Purpose::Maintenance, RESET_WAIT, context);
        let held = ask.acquire(&client, &|_| ()).await?;
        let (lease, place) = (held.lease.clone(), client.arrivals.arrive(Role::Write, command));
        // Releasing declares it fresh, so if this fails or is cut short the lease ends with the
        // game.
        held.leave_standing();
        let target = Target { instance: instance.clone(), lease: Some(lease.clone()) };
        let errand = Errand::new(&client, &target, Moment::now(), RESET_WAIT, &|_| ());
        let answer = errand.call(&call, &place).await?;
        let done = record::Reset { command: call.command.clone(), args: call.args.clone() };
        let noted = Latest::Reset(done).note(&context.registry, instance.process);
        noted.unwrap_or_else(|error| tracing::warn!("cannot note a reset for records: {error}"));
        context.release(lease.handle(), &|_| ()).await.map(|()| answer)
    };
    let answer = done.await.map_err(|error| format!("the reset {command:?} failed: {error}"))?;
    let warning = answer.data.get("warning").as_string();
    Ok(warning.map(|warning| format!("the reset {command:?} warns: {warning:.500}")))
}
