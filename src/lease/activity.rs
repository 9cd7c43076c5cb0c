//! One instance's commands in flight, and the rules for starting one: the gate, one mutation at
//! a time, and the watchdog. Pure, like [`super::rules`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::table::{Fence, Lease, Purpose};
use crate::platform::{BellPort, Moment, Process};
use crate::text;

/// How many past holders are remembered, to tell a displaced client who came between.
const DRIVERS_KEPT: usize = 8;
/// How long a ticket keeps its place without being presented, as when its sender is frozen.
const TICKET_LASTS: Duration = Duration::from_secs(2);
/// The watchdog's deadline for a mutation that a damaged record may have held.
const LOST_MUTATION_LASTS: Duration = Duration::from_secs(360);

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

/// A command's place in the line for its turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    /// When it reached its sender.
    pub arrived: Moment,
    pub bell: Option<BellPort>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InLine {
    pub command: Command,
    pub ticket: Ticket,
}

/// What a client asks of one instance's activity.
#[derive(Clone, Debug)]
pub enum Action {
    /// Starts a command, or has it wait in line.
    Enter(Command, Ticket),
    /// Replaces a command that has started with its next stage.
    Advance(Command),
    Leave(Leaving),
    /// Restarts the TTL of the lease with this fence.
    Renew(Fence),
    /// Makes this process the one that may ask the instance about an orphaned mutation.
    Adopt(Process),
    /// Whether the instance has just left a harmless request unanswered.
    NoteSilence(bool),
    /// Has its pool replace it.
    Condemn,
}

/// The end of a command's turn, or of its wait for one.
#[derive(Clone, Debug)]
pub struct Leaving {
    pub id: CommandId,
    pub fence: Option<Fence>,
    /// Its mutation was sent and not answered, and so keeps its place.
    pub unanswered: bool,
    /// A mutation that carried `force` has been answered.
    pub forced: bool,
    /// The instance has answered during this turn.
    pub heard: bool,
    /// The holder's scene, if the turn has changed it.
    pub scene: Option<Option<String>>,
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
    /// The commands that wait to run alone, first come first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub line: Vec<InLine>,
    /// The scene of the lease's holder.
    pub scene: Option<String>,
    /// The last holders, oldest first.
    pub drivers: Vec<(Fence, String)>,
    /// For the next holder: a mutation was given up on.
    pub notice: Option<String>,
    /// The instance may still count that mutation as pending.
    pub force: bool,
    /// The watchdog has fired on this instance, or it has an old build.
    pub tainted: bool,
    /// When it last left a harmless request unanswered, unless it has answered since.
    pub silent_at: Option<Moment>,
}

impl Activity {
    /// What stands for a record that cannot be read. It may have held a mutation, so the next
    /// client asks the instance first, as it does after a sender's death.
    pub fn lost(now: Moment, reader: Process) -> Self {
        let until = now + LOST_MUTATION_LASTS;
        let unknown = Command {
            id: CommandId::random(),
            name: "unknown".into(),
            holder: "a damaged record".into(),
            sender: reader,
            fence: None,
            alone: true,
            until,
            mutation: Some(Mutation { sent_at: now, overdue_at: until, orphaned: true }),
        };
        Self { commands: vec![unknown], active_at: now, ..Self::default() }
    }

    /// Whether it remembers what has yet to happen. `now` is from after it was read.
    pub fn is_from_earlier_boot(&self, now: Moment) -> bool {
        let granted = self.drivers.last().map(|driver| driver.0.granted_after());
        let sent = self.mutation().map(|(_, mutation)| mutation.sent_at);
        [Some(self.active_at), self.silent_at, granted, sent].iter().any(|&at| at > Some(now))
    }

    /// Copies the table's word. `wanted_since` is when the oldest request for it was made.
    pub fn admit(&mut self, lease: Option<&Lease>, wanted_since: Option<Moment>) {
        let fence = lease.map(|lease| lease.fence);
        if let Some(lease) = lease.filter(|_| fence != self.gate.fence) {
            self.scene = None;
            self.drivers.push((lease.fence, lease.terms.holder.clone()));
            self.drivers.drain(..self.drivers.len().saturating_sub(DRIVERS_KEPT));
        }
        self.line.retain(|it| it.command.fence.is_none() || it.command.fence == fence);
        self.gate = Gate {
            fence,
            explicit: lease.is_some_and(|lease| lease.terms.purpose != Purpose::Implicit),
            wanted: wanted_since.is_some(),
            closes_at: lease.zip(wanted_since).and_then(|(lease, since)| lease.yields_at(since)),
        };
    }

    /// Returns the orphan, for an [`Action::Adopt`] that found one.
    pub fn apply(&mut self, action: &Action, now: Moment) -> Result<Option<Command>, Blocked> {
        match action {
            Action::Enter(command, ticket) => self.line_up(command, ticket, now)?,
            Action::Advance(command) => self.enter(command, now)?,
            Action::Leave(leaving) => self.leave(leaving, now),
            Action::Renew(fence) => self.renew(*fence, now)?,
            Action::Adopt(asker) => return Ok(self.adopt(*asker)),
            Action::NoteSilence(silent) => self.silent_at = silent.then_some(now),
            Action::Condemn => self.tainted = true,
        }
        Ok(None)
    }

    fn renew(&mut self, fence: Fence, now: Moment) -> Result<(), Blocked> {
        if self.gate.fence != Some(fence) {
            return Err(Blocked::Gate);
        }
        self.active_at = now;
        Ok(())
    }

    fn pass_gate(&mut self, command: &Command, now: Moment) -> Result<(), Blocked> {
        let newcomer = self.commands.iter().all(|running| running.id != command.id);
        match command.fence {
            Some(_) if newcomer && self.gate.closes_at.is_some_and(|at| at <= now) => {
                Err(Blocked::Gate)
            }
            Some(fence) => self.renew(fence, now),
            None if newcomer && (self.gate.explicit || self.gate.wanted) => Err(Blocked::Gate),
            None => Ok(()),
        }
    }

    fn in_the_way_of(&self, command: &Command) -> Option<&Command> {
        self.commands.iter().find(|other| command.alone && other.alone && other.id != command.id)
    }

    fn enter(&mut self, command: &Command, now: Moment) -> Result<(), Blocked> {
        self.pass_gate(command, now)?;
        if let Some(other) = self.in_the_way_of(command) {
            return Err(Blocked::Behind(Box::new(other.clone())));
        }
        match self.commands.iter_mut().find(|running| running.id == command.id) {
            Some(running) => running.clone_from(command),
            None => self.commands.push(command.clone()),
        }
        Ok(())
    }

    /// A command that must run alone goes after those that arrived before it, whoever sent them.
    fn line_up(&mut self, command: &Command, ticket: &Ticket, now: Moment) -> Result<(), Blocked> {
        self.line.retain(|waiting| waiting.command.id != command.id);
        self.pass_gate(command, now)?;
        let place = self.line.partition_point(|other| other.ticket.arrived <= ticket.arrived);
        let ahead = self.line[..place].first().map(|it| &it.command).filter(|_| command.alone);
        let Some(other) = self.in_the_way_of(command).or(ahead).cloned() else {
            return self.enter(command, now);
        };
        let command = Command { until: now + TICKET_LASTS, ..command.clone() };
        self.line.insert(place, InLine { command, ticket: ticket.clone() });
        Err(Blocked::Behind(Box::new(other)))
    }

    fn leave(&mut self, leaving: &Leaving, now: Moment) {
        self.line.retain(|waiting| waiting.command.id != leaving.id);
        if leaving.heard && !leaving.unanswered {
            self.silent_at = None;
        }
        let is_holder = leaving.fence.is_some() && self.gate.fence == leaving.fence;
        if let Some(scene) = leaving.scene.as_ref().filter(|_| is_holder && !leaving.unanswered) {
            self.scene.clone_from(scene);
        }
        let Some(place) = self.commands.iter().position(|running| running.id == leaving.id) else {
            return;
        };
        // The TTL has stood still until now.
        if self.gate.fence.is_some() && self.gate.fence == self.commands[place].fence {
            self.active_at = now;
        }
        match &mut self.commands[place].mutation {
            Some(mutation) if leaving.unanswered => mutation.orphaned = true,
            _ => {
                self.commands.remove(place);
                self.force &= !leaving.forced;
            }
        }
    }

    fn adopt(&mut self, asker: Process) -> Option<Command> {
        let orphan = self.commands.iter_mut().find(|command| command.is_orphan())?;
        orphan.sender = asker;
        orphan.mutation.as_mut()?.orphaned = false;
        Some(orphan.clone())
    }

    /// Lets time and death act. Returns the mutations on which the watchdog fired.
    pub fn expire(&mut self, now: Moment, is_dead: &dyn Fn(Process) -> bool) -> Vec<Command> {
        let is_current = |it: &Command| now < it.until && !is_dead(it.sender);
        self.line.retain(|waiting| is_current(&waiting.command));
        self.commands.retain(|command| command.mutation.is_some() || is_current(command));
        let fired: Vec<_> = self.commands.extract_if(.., |command| command.until <= now).collect();
        for command in &mut self.commands {
            if let Some(mutation) = &mut command.mutation {
                mutation.orphaned |= is_dead(command.sender);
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

    pub fn has(&self, id: &CommandId) -> bool {
        self.commands.iter().chain(self.line.iter().map(|it| &it.command)).any(|it| it.id == *id)
    }

    /// The command whose turn it is, if nothing is in its way.
    pub fn next_in_line(&self) -> Option<&InLine> {
        self.line.first().filter(|_| self.commands.iter().all(|running| !running.alone))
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
        let endings = self.seats.iter().filter_map(|seat| seat.ended_at);
        let mut last = endings.fold(self.granted_at, Moment::max);
        for activity in seats {
            if activity.is_commanded(self.fence) {
                return None;
            }
            last = last.max(activity.active_at);
        }
        Some(last + self.ttl())
    }
}
