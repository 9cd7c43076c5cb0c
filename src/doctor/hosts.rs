//! Diagnosis of other machines, as far as it can be made from this one.

use futures_util::future::join_all;

use super::{Finding, Findings, Level};
use crate::client::Listed;
use crate::error::{Code, Result};
use crate::lease::State;
use crate::protocol::wrong_host;
use crate::registry::Selector;
use crate::remote::{Checkout, Venue};

pub async fn examine_hosts(venue: Result<Venue>) -> Vec<Finding> {
    let mut found = Findings::default();
    if let Err(error) = check_all(venue, &mut found).await {
        found.note("hosts", Level::Problem, Err(error));
    }
    found.0
}

async fn check_all(venue: Result<Venue>, found: &mut Findings) -> Result<()> {
    let Venue::Far(hosts, context) = venue? else { return Ok(()) };
    let checkout = Checkout::read(&context, &Checkout::sources(&context.settings())?)?;
    #[cfg(feature = "farm")]
    if let crate::remote::Hosts::Farm(farm) = &hosts {
        check_farm(farm, found).await?;
    }
    let (all, any) = (hosts.all().await?, Selector::new());
    for (host, rows) in all.iter().zip(join_all(all.iter().map(|it| it.list(&any))).await) {
        let counted =
            |rows: &Vec<Listed>| format!("{} answers, and has {} live", host.name, rows.len());
        found.note("host", Level::Problem, rows.as_ref().map(counted).map_err(Clone::clone));
        for row in rows.unwrap_or_default() {
            found.note("instance", Level::Problem, check_row(&row, &host.name));
            // What a stale copy in a pool will be replaced by is not known from its row.
            if row.stale == Some(false) && row.build.is_some_and(|it| checkout.would_refuse(&it)) {
                let (game, host) = (row.entry.identity, &host.name);
                let error =
                    wrong_host(format!("{game} on {host} has another build than this checkout"));
                found.note("build", Level::Warning, Err(error));
            }
        }
    }
    Ok(())
}

fn check_row(Listed { entry, usage, .. }: &Listed, host: &str) -> Result<String> {
    let (instance, state) = (&entry.identity, usage.state);
    let fault = match &entry.start_errors {
        Some(errors) => format!("{instance} on {host} {errors}"),
        None if matches!(state, State::Unresponsive | State::Unreachable) => {
            format!("{instance} on {host} is {state}")
        }
        None => {
            let held = usage.lease.as_ref().map(|lease| format!(", held by {}", lease.holder));
            let held = held.unwrap_or_default();
            return Ok(format!("{instance} on {host} is listed as {state}{held}"));
        }
    };
    Err(Code::Unreachable.error(fault).hint(format!("run `gmcp doctor` on {host}")))
}

#[cfg(feature = "farm")]
async fn check_farm(farm: &crate::remote::farm::Farm, found: &mut Findings) -> Result<()> {
    for outcome in farm.check_endpoints().await {
        found.note("etcd", Level::Warning, outcome);
    }
    let survey = farm.survey().await?;
    if let Some(alarm) = survey.alarm {
        found.note("etcd", Level::Problem, Err(alarm));
    }
    for host in survey.hosts.iter().filter(|host| host.draining) {
        let draining = Code::Busy.error(format!("{} is draining", host.name));
        found.note("host", Level::Warning, Err(draining.hint("`gmcp farm resume` ends that")));
    }
    let none = Code::NoInstance.error("no host has joined").hint("run `gmcp farm join` on each");
    let counted = format!("{} hosts, and {} waiting", survey.hosts.len(), survey.queue.len());
    let joined = if survey.hosts.is_empty() { Err(none) } else { Ok(counted) };
    found.note("farm", Level::Problem, joined);
    for waiter in survey.queue.iter().take(16) {
        found.note("queue", Level::Ok, Ok(format!("{} waits for {}", waiter.holder, waiter.wants)));
    }
    Ok(())
}
