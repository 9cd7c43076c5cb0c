//! Attending to one instance, from its publication to its end: look, decide, and do.

use std::time::Duration;

use super::rules::{Duty, Evidence, Reason, Run, Sight, Status};
use super::running::Running;
use super::setup::Setup;
use super::slot::{Restarting, SlotSupervisor};
use super::{Report, Work, maintenance};
use crate::client::{Contact, Context, Target};
use crate::error::Result;
use crate::lease::Restart;
use crate::plan::Start;
use crate::platform::{self, Lineage, Moment, Process};
use crate::registry::{Endpoint, Entry, Event, EventKind, Identity, Instance};
use crate::registry::{Kind, Order, Pool, Publication, Watched};
use crate::verdict::{Allowed, End};
use crate::{engines, text};

/// A game that is told to quit answers first, so its lease can end before it does.
const QUITS_WITHIN: Duration = Duration::from_secs(2);

/// How long a game has to save and end, before a restart.
const CLOSES_WITHIN: Duration = Duration::from_secs(10);

/// What lasts for as long as one process is attended to.
struct Attendance<'a> {
    instance: &'a Instance,
    contact: Contact<'a>,
    has_told_of_work: bool,
}

impl SlotSupervisor<'_> {
    /// Publishes the instance and each successor that it starts for itself.
    pub async fn attend(&mut self, running: &mut Running, mut entry: Entry) -> Result<Run> {
        loop {
            let (run, heir) = self.attend_to_process(running, entry).await?;
            let Some(heir) = heir else { return Ok(run) };
            running.adopt(heir);
            // It has the data of its last holder, so its pool needs a fresh one all the same.
            let is_persons = self.shared.plan.is_reset_implied
                && matches!(run, Run::Exited { was_leased: Evidence::No, .. });
            if self.shared.plan.reset.is_some() && !is_persons {
                return Ok(run);
            }
            self.note_ending(End::Unknown);
            self.tell(format!("{} is restarting itself", self.slot.identity.name));
            entry = match self.orders.unless_stopped(running.listening()).await {
                Some(Ok(entry)) => entry,
                Some(Err(_)) => return Ok(run),
                None => return Ok(Run::Ended(Reason::Stopped)),
            };
        }
    }

    /// How it ended, and its successor if it has restarted itself.
    async fn attend_to_process(
        &mut self,
        running: &mut Running,
        entry: Entry,
    ) -> Result<(Run, Option<Process>)> {
        let (context, plan, orders) = (self.shared.context, self.shared.plan, self.orders.clone());
        let lineage = Lineage::of(entry.process.unwrap_or(context.process));
        let (instance, mut publication) = self.publish(entry)?;
        let mut reported = running.start.launch.read_report().map(|it| it.endpoints.control);
        let contact = Contact::new(context, &instance);
        // The copies are alike, so one look will do.
        if !self.state.has_been_live && self.copy == 1 {
            let check = maintenance::check_reset(&contact, plan.reset.as_ref());
            orders.unless_stopped(check).await.flatten().inspect(|it| self.warn(it.clone()));
        }
        self.state.note_live(Moment::now());
        self.warn_of_errors(&instance.entry);
        (self.shared.report)(Report::Live(instance.identity().clone(), instance.address()));
        let mut attendance = Attendance { instance: &instance, contact, has_told_of_work: false };
        let mut is_only_wrapper_left = false;
        loop {
            if !instance.process.is_dead() {
                self.restore(&mut publication);
                follow_report(&running.start, &mut reported, &mut publication);
            }
            orders.was_rung.set(false);
            let duties = async {
                self.keep_start(running, &instance.entry).await;
                self.do_duties(&mut attendance).await
            };
            match orders.unless_stopped(duties).await {
                Some(None) if orders.was_rung.get() && !instance.process.is_dead() => continue,
                Some(None) => {}
                ended => return Ok((Run::Ended(ended.flatten().unwrap_or(Reason::Stopped)), None)),
            }
            let is_over = tokio::select! {
                _ = running.ended() => true,
                () = instance.process.exited(), if !is_only_wrapper_left => false,
                () = orders.rest() => continue,
            };
            let heir = lineage.successor().await;
            // Where nothing follows, a wrapper may take as long as it likes.
            if !is_over && heir.is_none() && !plan.refills() {
                is_only_wrapper_left = true;
                continue;
            }
            let was_leased = was_leased(context, &instance).await.into();
            let status = running.status().await;
            let heir = heir.filter(|_| !matches!(status, Status::Known(code) if code != 0));
            return Ok((Run::Exited { status, was_leased }, heir));
        }
    }

    /// Does what is due for the instance, unless that is to end it.
    async fn do_duties(&mut self, attendance: &mut Attendance<'_>) -> Option<Reason> {
        let (context, instance) = (self.shared.context, attendance.instance);
        let (reason, why) = loop {
            if context.registry.take_order(&self.slot.identity.id, Order::Restart) {
                match self.begin_restart(attendance).await {
                    Ok(()) => break (Reason::Restarted, "its holder asked"),
                    Err(error) => self.warn(format!("it cannot be restarted: {error}")),
                }
            }
            // How it has ended decides what follows, unless its wrapper goes on for nobody.
            if instance.process.is_dead() {
                let is_unwanted = self.is_wanted().await == Evidence::No;
                return is_unwanted.then_some(Reason::Abandoned);
            }
            let sight = self.look(attendance).await;
            match self.state.attend(&sight, Moment::now()) {
                Duty::Wait => return None,
                Duty::Reserve => {
                    self.reservation = Some(maintenance::reserve(context, instance).await.ok()?);
                }
                Duty::Examine if maintenance::examine(context, instance).await == Evidence::No => {
                    self.warn("it stopped answering, and is replaced".into());
                    break (Reason::Silent, "it stopped answering");
                }
                Duty::Unreserve | Duty::Examine => {
                    self.reservation = None;
                    return None;
                }
                Duty::Check => maintenance::check(context, instance).await,
                Duty::Reset if self.has_holders_setup => {
                    break (Reason::Used, "for its next holder");
                }
                Duty::Reset => {
                    let reset = self.shared.plan.reset.as_ref();
                    match maintenance::reset(context, instance, reset).await {
                        Ok(warning) => warning.into_iter().for_each(|it| self.warn(it)),
                        Err(why) => {
                            // Otherwise its last holder has probably ended it.
                            if !instance.process.is_dead() {
                                self.warn(why.clone());
                            }
                            break (Reason::Used, "its reset failed");
                        }
                    }
                }
                Duty::End(Reason::Idle) => {
                    let (name, idle) = (&instance.identity().name, self.shared.plan.idle_timeout());
                    let idle = text::duration(idle);
                    self.tell(format!("stopping {name}, which has been free for {idle}"));
                    return Some(Reason::Idle);
                }
                Duty::End(reason @ Reason::Used) => break (reason, "for its next holder"),
                Duty::End(reason @ Reason::Tainted) => {
                    let change = context.change_since(instance, Moment::NEVER).await;
                    let otherwise = "its holder died, or a mutation never returned".into();
                    let why = change.ok().flatten().unwrap_or(otherwise);
                    self.tell(format!("relaunching {}: {why}", instance.identity().name));
                    return Some(reason);
                }
                Duty::End(reason) => return Some(reason),
            }
        };
        self.tell(format!("relaunching {}: {why}", instance.identity().name));
        Some(reason)
    }

    /// Keeps the instance's place in its lease, and lets it save as it would for a player.
    async fn begin_restart(&mut self, attendance: &Attendance<'_>) -> Result<()> {
        let (context, old) = (self.shared.context, attendance.instance.clone());
        let setup = Setup::take(&context.registry, &self.slot.identity.id, &old.entry)?;
        let (instance, supervisor) = (old.process, context.process);
        let is_unused = setup.is_first && self.shared.plan.reset.is_some();
        self.restart = Some(Restarting { old, setup });
        context.arbiter.restart(Restart::Begin { instance, supervisor }).await?;
        if !is_unused && attendance.contact.close(CLOSES_WITHIN).await {
            self.note_ending(End::Overdue);
            self.instance = None;
        }
        Ok(())
    }

    async fn look(&self, attendance: &mut Attendance<'_>) -> Sight {
        let (context, plan, instance) =
            (self.shared.context, self.shared.plan, attendance.instance);
        let (has_client, is_reserved) = (self.has_client().await, self.reservation.is_some());
        let has_user = match self.is_capped {
            Some(_) => self.has_user(Some(instance.id().clone()), None).await,
            None => Evidence::Unknown,
        };
        // Nothing else depends on the table, so a game that just runs costs no reading of it.
        let condition = match plan.is_pool() || has_client == Evidence::No {
            true => context.arbiter.condition(instance).await.ok(),
            false => None,
        };
        let may_end = condition.as_ref().is_some_and(|condition| {
            let is_idle = condition.holder.is_none() && self.state.is_idle(Moment::now());
            has_client == Evidence::No || is_idle
        });
        // A pool that resets its editors has been told to throw their state away.
        let has_work = match may_end {
            _ if instance.identity().kind != Kind::Editor || plan.reset.is_some() => Evidence::No,
            true => self.has_work(attendance).await,
            false => Evidence::Unknown,
        };
        let is_capped = self.is_capped.is_some_and(|it| it.get());
        Sight { condition, has_client, has_user, has_work, is_reserved, is_capped }
    }

    async fn has_work(&self, attendance: &mut Attendance<'_>) -> Evidence {
        let target = Target { instance: attendance.instance.clone(), lease: None };
        let (evidence, why) = match Work::of(&attendance.contact, None).await {
            Work::Unsaved(edits) if edits.is_empty() => {
                let spared = self.shared.context.spare_playtests(&target, "", "").await;
                return if spared.is_ok() { Evidence::No } else { Evidence::Unknown };
            }
            Work::Unanswered(_) => return Evidence::Unknown,
            Work::Unsaved(edits) => (Evidence::Yes, format!("it has {}", edits.join(", and "))),
            Work::PersonWorking => (Evidence::Yes, "a person is working in it".into()),
            Work::Untold => (Evidence::Unknown, "it cannot say if it has unsaved edits".into()),
        };
        if !std::mem::replace(&mut attendance.has_told_of_work, true) {
            self.warn(format!("it is due to end, but is left running, as {why}"));
        }
        evidence
    }

    pub fn as_published(&self, entry: Entry) -> Entry {
        let (plan, slot) = (self.shared.plan, &self.slot);
        let pool = plan.is_pool().then_some(Pool { resets: plan.reset.is_some(), bell: slot.bell });
        Entry { slot: Some(slot.identity.id.clone()), pool, ..entry }
    }

    fn publish(&mut self, entry: Entry) -> Result<(Instance, Publication)> {
        let entry = self.as_published(entry);
        let (context, plan, slot) = (self.shared.context, self.shared.plan, &mut self.slot);
        if entry.origin.is_none() && entry.identity.kind == Kind::Game {
            slot.sources =
                engines::sources_of(&entry).map(|sources| Watched { sources, port: None });
        }
        slot.identity = Identity { id: slot.identity.id.clone(), ..entry.identity.clone() };
        (slot.failure, slot.refills) = (None, plan.refills());
        context.registry.write_slot(slot)?;
        let instance = Instance::new(entry.clone(), entry.process.unwrap_or(context.process));
        let publication = context.registry.publish(entry)?;
        context.arbiter.offer(&instance);
        self.instance = Some(instance.clone());
        Ok((instance, publication))
    }

    fn warn_of_errors(&mut self, entry: &Entry) {
        let errors =
            entry.start_errors.as_ref().filter(|_| Allowed::is_broken(entry, &entry.rules));
        let news = errors.map(|errors| format!("the game {errors}"));
        if std::mem::replace(&mut self.told_of_errors, news.clone()) != news && self.copy == 1 {
            news.into_iter().for_each(|news| self.warn(news));
        }
    }

    /// Puts back what has been deleted or damaged.
    fn restore(&self, publication: &mut Publication) {
        let Context { registry, arbiter, .. } = self.shared.context;
        let mut restore = || {
            if registry.slot(&self.slot.identity.id)?.is_none() {
                arbiter.show_life();
                registry.write_slot(&self.slot)?;
            }
            publication.restore()
        };
        restore().unwrap_or_else(|error| tracing::info!("cannot restore the entry: {error}"));
        self.log.restore();
    }
}

/// From the journal, since the holder or a waiter may have cleared the table already.
async fn was_leased(context: &Context, instance: &Instance) -> Result<bool> {
    let (id, lately) = (instance.id().clone(), platform::unix_time() - QUITS_WITHIN.as_secs_f64());
    let is_of_a_lease = move |it: &Event| {
        matches!(it.event, EventKind::Grant | EventKind::Release | EventKind::Loss)
            && it.instance.as_ref().is_some_and(|identity| identity.id == id)
    };
    let last = context.files(|context| context.registry.last_event(is_of_a_lease)).await?;
    Ok(last.is_some_and(|it| it.explicit && (it.event == EventKind::Grant || it.at > lately)))
}

/// Publishes the new address of an instance that has rewritten its report, as after a reload.
fn follow_report(start: &Start, known: &mut Option<Endpoint>, publication: &mut Publication) {
    if let Some(report) = start.launch.read_report().filter(|_| start.adapter.is_none())
        && known.as_ref().is_some_and(|known| *known != report.endpoints.control)
        && publication.move_to(&report).is_ok()
    {
        *known = Some(report.endpoints.control);
    }
}
