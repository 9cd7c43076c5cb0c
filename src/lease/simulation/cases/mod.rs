//! Worked examples of the rules that the random histories leave out, on the same storage.

mod lost_table;
mod pools;
mod queue;
mod resources;
mod restarts;
mod turns;

use std::time::Duration;

use super::memory::Memory;
use crate::lease::rules::Change;
use crate::lease::{self, Acted, Action, Command, CommandId, Fence, Handle, Known, Leaving};
use crate::lease::{Maintenance, Mutation, Need, Operation, Purpose, Terms, Ticket, Waiter};
use crate::platform::{Moment, Process};
use crate::registry::{Address, Endpoint, Entry, Filter, Identity, Instance, Pool, Protocol};

const TTL_MS: u64 = 1000;
/// It has asked for everything here, and lives unless a case kills it.
const CLIENT: Process = process(100);
const A: Process = process(1);
const B: Process = process(2);

const fn process(pid: u32) -> Process {
    Process { pid, start: 0, boot: 0, namespace: 0 }
}

fn any() -> Need {
    Need { filter: Filter::default(), count: 1 }
}

fn only(instance: Process) -> Need {
    Need { filter: Filter { process: Some(instance), ..Filter::default() }, count: 1 }
}

/// A holder's name is also its handle.
fn handle(holder: &str) -> Handle {
    holder.into()
}

/// The end of a turn whose reply has come.
fn leaving(command: &Command) -> Leaving {
    let (id, fence) = (command.id.clone(), command.fence);
    Leaving { id, fence, unanswered: false, forced: false, heard: true, scene: None }
}

struct Case {
    memory: Memory,
}

impl Case {
    fn new(instances: &[Process], pool: Option<Pool>) -> Self {
        let instance = |&process: &Process| {
            let endpoint = Endpoint::new(Protocol::Ndjson, Address::local(1));
            let entry = Entry::new(Identity::named(process.to_string()), process, endpoint);
            Instance::new(Entry { pool, ..entry }, process)
        };
        let live = instances.iter().map(instance).collect();
        Self { memory: Memory { now: Moment(1), live, ..Memory::default() } }
    }

    fn pool(instances: &[Process], resets: bool) -> Self {
        Self::new(instances, Some(Pool { resets, bell: None }))
    }

    /// Lets time pass, and has every waiter look again.
    fn pass(&mut self, ms: u64) {
        self.memory.now = self.memory.now + Duration::from_millis(ms);
        for waiter in self.memory.table.queue.clone() {
            self.step(Operation::Ask(waiter));
        }
    }

    fn step(&mut self, operation: Operation) -> Vec<Change> {
        let live = self.memory.live.clone();
        lease::step(&mut self.memory, &operation, Known::All(&live)).unwrap().changes
    }

    fn waiter(&self, holder: &str, purpose: Purpose, needs: &[Need]) -> Waiter {
        Waiter {
            terms: Terms {
                handle: handle(holder),
                holder: holder.into(),
                purpose,
                continues: false,
                tied_to: None,
            },
            needs: needs.into(),
            ttl_ms: Some(TTL_MS),
            process: CLIENT,
            bell: None,
            since: self.memory.now,
            until: None,
        }
    }

    /// What it is granted at once.
    fn ask_as(&mut self, holder: &str, purpose: Purpose, needs: &[Need]) -> Vec<Process> {
        self.step(Operation::Ask(self.waiter(holder, purpose, needs)));
        self.held_by(holder)
    }

    fn ask(&mut self, holder: &str, needs: &[Need]) -> Vec<Process> {
        self.ask_as(holder, Purpose::Explicit, needs)
    }

    fn release(&mut self, holder: &str) -> Vec<Change> {
        self.step(Operation::Release(handle(holder)))
    }

    /// What a supervisor does about [`Maintenance::Reset`].
    fn reset(&mut self, instance: Process) {
        assert_eq!(self.ask_as("supervisor", Purpose::Maintenance, &[only(instance)]), [instance]);
        self.release("supervisor");
    }

    fn end(&mut self, instance: Process) {
        self.memory.dead.insert(instance.pid);
        self.memory.live.retain(|it| it.process != instance);
    }

    fn held_by(&self, holder: &str) -> Vec<Process> {
        self.memory.table.lease(&handle(holder)).into_iter().flat_map(|it| it.processes()).collect()
    }

    fn fence(&self, holder: &str) -> Option<Fence> {
        self.memory.table.lease(&handle(holder)).map(|lease| lease.fence)
    }

    fn due(&self, instance: Process) -> Option<Maintenance> {
        self.memory.table.upkeep.get(&instance).copied()
    }

    fn act(&mut self, instance: Process, action: Action) -> Acted {
        lease::act(&mut self.memory, (instance, &Identity::named("")), &action).unwrap()
    }

    /// A command that runs alone, and counts for a minute.
    fn command(&self, holder: &str) -> Command {
        Command {
            id: CommandId::random(),
            name: "move".into(),
            holder: holder.into(),
            sender: CLIENT,
            fence: self.fence(holder),
            alone: true,
            until: self.memory.now + Duration::from_secs(60),
            mutation: None,
        }
    }

    fn enter(&mut self, instance: Process, command: &Command, arrived: u64) -> Acted {
        let ticket = Ticket { arrived: Moment(arrived), bell: None };
        self.act(instance, Action::Enter(command.clone(), ticket))
    }

    /// A mutation that has been sent.
    fn mutate(&mut self, instance: Process, holder: &str) -> Command {
        let now = self.memory.now;
        let mutation = Some(Mutation { sent_at: now, overdue_at: now, orphaned: false });
        let command = Command { mutation, ..self.command(holder) };
        assert_eq!(self.enter(instance, &command, 0).outcome, Ok(None));
        command
    }
}
