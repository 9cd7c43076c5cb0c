//! One instance's commands in flight, and the rules for starting one: the gate, one mutation at
//! a time, and the watchdog. Pure, like [`super::rules`].

use serde::{Deserialize, Serialize};

use super::table::{Fence, Lease, Purpose};
use crate::platform::{Moment, Process};
use crate::text;

/// How many past holders are remembered, to tell a displaced client who came between.
const DRIVERS_KEPT: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandId(String);

impl CommandId {
    pub fn random() -> Self {
        Self(text::random(12))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub id: CommandId,
    pub name: String,
    pub holder: String,
    pub sender: Process,
    /// `None` for a `file_write` that runs without the lease.
    pub fence: Option<Fence>,
    /// Whether it keeps out every other command that is marked so.
    pub alone: bool,
    /// When it stops counting. For a mutation, the watchdog's deadline.
    pub until: Moment,
    /// Set from just before a mutation is sent.
    pub mutation: Option<Mutation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mutation {
    pub sent_at: Moment,
    /// When its caller stops waiting.
    pub overdue_at: Moment,
    /// Nobody listens for its reply, so the next client has to ask the instance.
    pub orphaned: bool,
}

impl Command {
    pub fn is_orphan(&self) -> bool {
        self.mutation.is_some_and(|mutation| mutation.orphaned)
    }
}

/// What the table says of this instance, copied here so that a command need not read the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    pub fence: Option<Fence>,
    pub explicit: bool,
    /// Someone waits for the instance.
    pub wanted: bool,
    /// When an implicit holder must start no more commands.
    pub closes_at: Option<Moment>,
}

/// Why a command may not start now.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocked {
    /// Its lease, or its lack of one, does not open the gate.
    Gate,
    Behind(Box<Command>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    pub gate: Gate,
    /// The holder's last renewal or reply.
    pub active_at: Moment,
    pub commands: Vec<Command>,
    /// The scene of the lease's holder.
    pub scene: Option<String>,
    /// The last holders, oldest first.
    pub drivers: Vec<(Fence, String)>,
    /// For the next holder: a mutation was given up on.
    pub notice: Option<String>,
    /// The instance may still count that mutation as pending.
    pub force: bool,
    /// The watchdog has fired on this instance.
    pub tainted: bool,
    /// When it last left a harmless request unanswered, unless it has answered since.
    pub silent_at: Option<Moment>,
}

impl Activity {
    /// Copies the table's word. `wanted_since` is when the oldest request for it was made.
    pub fn admit(&mut self, lease: Option<&Lease>, wanted_since: Option<Moment>) {
        let fence = lease.map(|lease| lease.fence);
        if let Some(lease) = lease.filter(|_| fence != self.gate.fence) {
            self.scene = None;
            self.drivers.push((lease.fence, lease.terms.holder.clone()));
            self.drivers.drain(..self.drivers.len().saturating_sub(DRIVERS_KEPT));
        }
        self.gate = Gate {
            fence,
            explicit: lease.is_some_and(|lease| lease.terms.purpose != Purpose::Implicit),
            wanted: wanted_since.is_some(),
            closes_at: lease.zip(wanted_since).and_then(|(lease, since)| lease.yields_at(since)),
        };
    }

    /// Restarts the TTL of the lease with `fence`.
    pub fn renew(&mut self, fence: Fence, now: Moment) -> Result<(), Blocked> {
        if self.gate.fence != Some(fence) {
            return Err(Blocked::Gate);
        }
        self.active_at = now;
        Ok(())
    }

    /// Starts `command`, or replaces it with its next stage.
    pub fn enter(&mut self, command: &Command, now: Moment) -> Result<(), Blocked> {
        let place = self.commands.iter().position(|running| running.id == command.id);
        let newcomer = place.is_none();
        match command.fence {
            Some(_) if newcomer && self.gate.closes_at.is_some_and(|at| at <= now) => {
                return Err(Blocked::Gate);
            }
            Some(fence) => self.renew(fence, now)?,
            None if newcomer && (self.gate.explicit || self.gate.wanted) => {
                return Err(Blocked::Gate);
            }
            None => {}
        }
        let in_the_way = |other: &&Command| command.alone && other.alone && other.id != command.id;
        if let Some(other) = self.commands.iter().find(in_the_way) {
            return Err(Blocked::Behind(Box::new(other.clone())));
        }
        match place {
            Some(place) => self.commands[place] = command.clone(),
            None => self.commands.push(command.clone()),
        }
        Ok(())
    }

    /// Ends a command that is known not to be running in the instance.
    pub fn leave(&mut self, id: &CommandId, now: Moment) {
        if let Some(place) = self.commands.iter().position(|running| running.id == *id) {
            let command = self.commands.remove(place);
            command.fence.map(|fence| self.renew(fence, now));
        }
    }

    /// Notes that nobody listens for a mutation's reply any more. It keeps its place.
    pub fn abandon(&mut self, id: &CommandId) {
        let command = self.commands.iter_mut().find(|running| running.id == *id);
        if let Some(mutation) = command.and_then(|command| command.mutation.as_mut()) {
            mutation.orphaned = true;
        }
    }

    /// Makes `asker` the one process that may ask the instance about the orphaned mutation.
    pub fn adopt(&mut self, asker: Process) -> Option<Command> {
        let orphan = self.commands.iter_mut().find(|command| command.is_orphan())?;
        orphan.sender = asker;
        orphan.mutation.as_mut()?.orphaned = false;
        Some(orphan.clone())
    }

    /// Lets time and death act. Returns the mutations on which the watchdog fired.
    pub fn expire(&mut self, now: Moment, is_dead: &dyn Fn(Process) -> bool) -> Vec<Command> {
        let mut fired = Vec::new();
        for mut command in std::mem::take(&mut self.commands) {
            let gone = is_dead(command.sender);
            match &mut command.mutation {
                Some(_) if command.until <= now => fired.push(command),
                Some(mutation) => {
                    mutation.orphaned |= gone;
                    self.commands.push(command);
                }
                None if gone || command.until <= now => {}
                None => self.commands.push(command),
            }
        }
        for command in &fired {
            self.tainted = true;
            self.give_up(command, "the watchdog");
        }
        fired
    }

    /// Forgets every command, for `gmcp lease break`. Returns the mutations among them.
    pub fn clear(&mut self, by: &str) -> Vec<Command> {
        let mut mutations = std::mem::take(&mut self.commands);
        mutations.retain(|command| command.mutation.is_some());
        mutations.iter().for_each(|command| self.give_up(command, by));
        self.silent_at = None;
        mutations
    }

    fn give_up(&mut self, command: &Command, by: &str) {
        self.force = true;
        self.notice = Some(format!(
            "{by} cleared the mutation {:?} of {}, which got no reply and may still take effect",
            command.name, command.holder
        ));
    }

    /// The mutation that has been sent and not answered.
    pub fn mutation(&self) -> Option<(&Command, Mutation)> {
        self.commands.iter().find_map(|command| Some((command, command.mutation?)))
    }

    /// Whether someone is waiting on a command under `fence`, which stops that lease's TTL.
    pub fn is_commanded(&self, fence: Fence) -> bool {
        self.commands.iter().any(|command| command.fence == Some(fence) && !command.is_orphan())
    }
}

impl Lease {
    /// When an implicit lease ends, given that someone has waited since `wanted_since`.
    pub fn yields_at(&self, wanted_since: Moment) -> Option<Moment> {
        let implicit = self.terms.purpose == Purpose::Implicit;
        implicit.then(|| wanted_since.max(self.granted_at) + self.ttl())
    }

    /// When its TTL runs out, given the activity of its seats; `None` during a command.
    pub fn lapses_at<'a>(&self, seats: impl Iterator<Item = &'a Activity>) -> Option<Moment> {
        let mut last = self.granted_at;
        for activity in seats {
            if activity.is_commanded(self.fence) {
                return None;
            }
            last = last.max(activity.active_at);
        }
        Some(last + self.ttl())
    }
}
