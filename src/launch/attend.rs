//! Attending to one instance, from its publication to its end.

use std::time::Duration;

use super::exit::Exit;
use super::running::Running;
use super::slot::SlotSupervisor;
use super::{Report, health, maintenance};
use crate::error::Result;
use crate::lease::{Condition, Fence};
use crate::plan::Start;
use crate::platform::{Lineage, Moment, Process};
use crate::registry::{
    Endpoint, Entry, ErrorPolicy, Filter, Identity, Instance, Order, Pool, Publication,
};
use crate::text;

/// How one run in a slot ended.
pub enum Ended {
    Exited(Exit),
    Stopped,
    /// A fresh one is wanted.
    ToRelaunch,
    /// It ran on demand, and has been free for the idle timeout.
    Idle,
}

/// How one process ended.
enum Finish {
    Ended(Ended),
    /// It has restarted itself, and this is its successor.
    Succeeded(Process, Exit),
}

/// Since when an instance has been free.
struct IdleClock {
    since: Moment,
    last_fence: Option<Fence>,
}

impl IdleClock {
    fn idle_for(&mut self, condition: &Condition) -> Duration {
        let was_granted =
            std::mem::replace(&mut self.last_fence, condition.last_fence) != condition.last_fence;
        if condition.holder.is_some() || was_granted {
            self.since = Moment::now();
        }
        Moment::now().since(self.since)
    }
}

impl SlotSupervisor<'_> {
    /// Publishes the instance and each successor that it starts for itself.
    pub async fn attend(&mut self, running: &mut Running, mut entry: Entry) -> Result<Ended> {
        loop {
            let (heir, exit) = match self.attend_to_process(running, entry).await? {
                Finish::Ended(ended) => return Ok(ended),
                Finish::Succeeded(heir, exit) => (heir, exit),
            };
            running.adopt(heir);
            // It has the data of its last holder, so its pool needs a fresh one all the same.
            if self.shared.plan.reset.is_some() {
                return Ok(Ended::Exited(exit));
            }
            self.tell(format!("{} is restarting itself", self.slot.identity.name));
            entry = match self.unless_stopped(running.listening()).await {
                Some(Ok(entry)) => entry,
                Some(Err(_)) => return Ok(Ended::Exited(exit)),
                None => return Ok(Ended::Stopped),
            };
        }
    }

    async fn attend_to_process(&mut self, running: &mut Running, entry: Entry) -> Result<Finish> {
        let (context, plan) = (self.shared.context, self.shared.plan);
        let lineage = Lineage::of(entry.process.unwrap_or(context.process));
        let (instance, mut publication) = self.publish(entry)?;
        let mut reported = running.start.launch.read_report().map(|it| it.endpoints.control);
        // The copies are alike, so one look will do.
        if !std::mem::replace(&mut self.has_been_live, true) && self.copy == 1 {
            let check = maintenance::check_reset(context, &instance, plan.reset.as_ref());
            if let Some(Some(warning)) = self.unless_stopped(check).await {
                self.tell(format!("warning: {warning}"));
            }
        }
        self.warn_of_errors(&instance.entry);
        (self.shared.report)(Report::Live(instance.identity().clone(), instance.address()));
        let mut clock = IdleClock { since: Moment::now(), last_fence: None };
        let mut health = std::pin::pin!(health::watch(context, &instance));
        let mut is_only_wrapper_left = false;
        loop {
            if !instance.process.is_dead() {
                self.restore(&mut publication);
                follow_report(&running.start, &mut reported, &mut publication);
            }
            self.was_rung.set(false);
            match self.unless_stopped(self.reason_to_end(&instance, &mut clock)).await {
                Some(None) if self.was_rung.get() && !instance.process.is_dead() => continue,
                Some(None) => {}
                ended => return Ok(Finish::Ended(ended.flatten().unwrap_or(Ended::Stopped))),
            }
            let is_over = tokio::select! {
                _ = running.ended() => true,
                () = instance.process.exited(), if !is_only_wrapper_left => false,
                () = self.rest() => continue,
                never = &mut health => match never {},
            };
            let heir = lineage.successor().await;
            // Where nothing follows, a wrapper may take as long as it likes.
            if !is_over && heir.is_none() && !plan.refills() {
                is_only_wrapper_left = true;
                continue;
            }
            let exit = Exit::of(running, &instance, &context.registry).await;
            return Ok(match heir.filter(|_| !exit.is_crash()) {
                Some(heir) => Finish::Succeeded(heir, exit),
                None => Finish::Ended(Ended::Exited(exit)),
            });
        }
    }

    fn publish(&mut self, mut entry: Entry) -> Result<(Instance, Publication)> {
        let (context, plan, slot) = (self.shared.context, self.shared.plan, &mut self.slot);
        entry.slot = Some(slot.identity.id.clone());
        entry.pool =
            plan.is_pool().then_some(Pool { resets: plan.reset.is_some(), bell: slot.bell });
        slot.identity = Identity { id: slot.identity.id.clone(), ..entry.identity.clone() };
        (slot.failure, slot.refills) = (None, plan.refills());
        context.registry.write_slot(slot)?;
        let instance = Instance::new(entry.clone(), entry.process.unwrap_or(context.process));
        let publication = context.registry.publish(entry)?;
        context.arbiter.offer(&instance);
        Ok((instance, publication))
    }

    fn warn_of_errors(&mut self, entry: &Entry) {
        let is_blind = self.shared.plan.errors == Some(ErrorPolicy::Fail) && entry.errors.is_none();
        let news = match &entry.start_errors {
            Some(errors) => Some(format!("the game {errors}")),
            None => is_blind.then(|| {
                "errors cannot fail a test, since the game does not report them; that needs the \
                 current addon and Godot 4.5"
                    .into()
            }),
        };
        if std::mem::replace(&mut self.told_of_errors, news.clone()) != news && self.copy == 1 {
            news.into_iter().for_each(|news| self.warn(news));
        }
    }

    /// Does what is due for the instance, unless that is to end it.
    async fn reason_to_end(&self, instance: &Instance, clock: &mut IdleClock) -> Option<Ended> {
        let (context, plan, name) =
            (self.shared.context, self.shared.plan, &instance.identity().name);
        if self.is_abandoned(instance).await {
            return Some(Ended::Stopped);
        }
        if context.registry.take_order(&self.slot.identity.id, Order::Restart) {
            self.tell(format!("relaunching {name}: a client asked"));
            return Some(Ended::ToRelaunch);
        }
        instance.entry.pool?;
        let condition = context.arbiter.condition(instance).await.ok()?;
        let reset = plan.reset.as_ref();
        if let Err(why) = maintenance::carry_out(context, instance, &condition, reset).await {
            self.tell(format!("relaunching {name}: {why}"));
            return Some(Ended::ToRelaunch);
        }
        // Two pools that each kept free copies for a request that the cap blocks would never go on.
        let even_if_wanted = self.is_capped?.get();
        let is_idle =
            clock.idle_for(&condition) >= plan.idle_timeout() && condition.holder.is_none();
        if is_idle && context.arbiter.retire(instance, even_if_wanted).await.ok()? {
            let idle = text::duration(plan.idle_timeout());
            self.tell(format!("stopping {name}, which has been free for {idle}"));
            return Some(Ended::Idle);
        }
        None
    }

    fn restore(&self, publication: &mut Publication) {
        let context = self.shared.context;
        if context.registry.slot(&self.slot.identity.id).is_none() {
            context.arbiter.show_life();
        }
        let restored = publication.restore().and(context.registry.restore_slot(&self.slot));
        restored.unwrap_or_else(|error| tracing::info!("cannot restore the entry: {error}"));
        self.log.restore();
    }

    /// Whether it is known that its clients have gone, and that nobody holds or awaits it.
    async fn is_abandoned(&self, instance: &Instance) -> bool {
        if !self.has_lost_its_client() {
            return false;
        }
        let Ok(rows) = self.shared.context.listing(&Filter::only(instance)).await else {
            return false;
        };
        // It has just died, and so is not listed. Somebody may be waiting for the next one.
        if self.shared.plan.refills() && self.shared.context.is_dead(instance.process) {
            return false;
        }
        let mut usages = rows.into_iter().map(|row| row.usage);
        !usages.any(|it| it.lease.is_some_and(|lease| lease.left_ms > 0) || it.waiters > 0)
    }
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
