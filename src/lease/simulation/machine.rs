//! Clients and instances, which act on the real step as the history tells them to.

use std::time::Duration;

use super::memory::Memory;
use super::oracle::{Flight, Oracle, Wanting};
use super::{Act, Asking, CLIENTS, INSTANCES, Step, Wish};
use crate::lease::rules::Change;
use crate::lease::step::sweep_of;
use crate::lease::table::Table;
use crate::lease::{self, Action, Blocked, Command, CommandId, Handle, Known, Lease, Leaving};
use crate::lease::{Mutation, Need, Operation, Outlook, Progress, Purpose, Terms, Ticket, Waiter};
use crate::platform::{Moment, Process};
use crate::registry::{Address, Endpoint, Entry, Filter, Identity, Instance, Protocol};

/// How long a turn lasts before its mutation is sent, and the watchdog's deadline after.
const TO_SEND: Duration = Duration::from_millis(200);
const TO_ANSWER: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Client {
    pid: u32,
    thaws_at: Moment,
    handle: Option<Handle>,
    lease: Option<Lease>,
    turn: Option<(Process, Command)>,
}

/// A waiter between looks.
struct Asleep {
    waiter: Waiter,
    outlook: Outlook,
    looked_at: Moment,
    /// Of the storage, after that look.
    version: u64,
}

#[derive(Default)]
pub struct Machine {
    memory: Memory,
    clients: [Client; CLIENTS],
    asleep: Vec<Asleep>,
    last_pid: u32,
    oracle: Oracle,
}

/// An instance's `start` is its slot.
fn process(pid: u32, slot: usize) -> Process {
    Process { pid, start: slot as u64, boot: 0, namespace: 0 }
}

fn slot_of(instance: Process) -> usize {
    instance.start as usize
}

fn role(slot: usize) -> (String, String) {
    ("role".into(), if slot < INSTANCES / 2 { "server" } else { "player" }.into())
}

fn identity(slot: usize) -> Identity {
    Identity { labels: [role(slot)].into(), ..Identity::named(format!("#{slot}")) }
}

fn needs(wishes: &[Wish]) -> Vec<Need> {
    let filter = |wish| match wish {
        Wish::Any => Filter::default(),
        Wish::Server => Filter { labels: [role(0)].into(), ..Filter::default() },
        Wish::Player => Filter { labels: [role(INSTANCES)].into(), ..Filter::default() },
        Wish::Named(slot) => Filter { instance: Some(format!("#{slot}")), ..Filter::default() },
    };
    let runs = wishes.chunk_by(PartialEq::eq);
    runs.map(|run| Need { filter: filter(run[0]), count: run.len() }).collect()
}

impl Machine {
    pub fn new() -> Self {
        let mut machine = Self::default();
        (0..CLIENTS).for_each(|client| machine.replace_client(client));
        (0..INSTANCES).for_each(|slot| machine.toggle(slot));
        machine
    }

    pub fn play(&mut self, step: Step) {
        let pause = if let Step::Pass(ms) = step { ms * 1000 } else { 0 };
        // No two requests are made at one moment, and a grant takes more than a microsecond.
        self.oracle.now += pause + 21;
        self.memory.now = self.now();
        self.catch_up();
        match step {
            Step::Client(client, act) => self.act(client, act),
            Step::Pass(_) => {}
            Step::AskAfterOrphan(slot) => self.ask_after_orphan(slot),
            Step::Break(slot) => self.break_lease(slot),
            Step::Toggle(slot) => self.toggle(slot),
            Step::Relaunch(slot) => {
                if self.instance(slot).is_some() {
                    self.toggle(slot);
                }
                self.expect(slot, !self.oracle.coming.contains(&slot));
            }
            Step::DeleteTable => {
                self.memory.table = Table::lost();
                self.asleep.clear();
                self.oracle.forget_table();
                let all = self.memory.live.iter().map(|instance| instance.process);
                self.step(&Operation::Look(all.collect()));
            }
        }
    }

    /// Once every client falls silent, every request that the live instances could serve is served.
    pub fn run_out(&mut self) {
        self.oracle.coming.clone().into_iter().for_each(|slot| self.play(Step::Toggle(slot)));
        (0..=CLIENTS).for_each(|_| self.play(Step::Pass(1000)));
        assert!(self.oracle.servable().next().is_none(), "a request waits for ever");
    }

    fn now(&self) -> Moment {
        Moment(self.oracle.now)
    }

    fn instance(&self, slot: usize) -> Option<Process> {
        self.memory.live.iter().map(|instance| instance.process).find(|&it| slot_of(it) == slot)
    }

    fn kill(&mut self, pid: u32) {
        self.oracle.dead.insert(pid);
        self.memory.dead.insert(pid);
    }

    /// What happens between the steps of the history: waiters wake, and `gmcp ls` sweeps.
    fn catch_up(&mut self) {
        self.check_watchdogs();
        self.asleep.retain(|it| !self.memory.dead.contains(&it.waiter.process.pid));
        // One that polls for the end of a command has polled since the last step.
        let polls = |it: &Asleep| it.outlook.look_again <= it.looked_at + Duration::from_millis(10);
        let now = self.now();
        self.asleep.iter_mut().filter(|it| polls(it)).for_each(|it| it.outlook.look_again = now);
        while let Some(place) = self.asleep.iter().position(|it| self.is_due(it)) {
            let waiter = self.asleep.remove(place).waiter;
            if waiter.until.is_some_and(|until| until < now) {
                if self.memory.table.place_of(&waiter.terms.handle).is_some() {
                    self.step(&Operation::Return(waiter.terms.handle));
                }
            } else if self.memory.table.place_of(&waiter.terms.handle).is_some() {
                self.look(waiter);
            }
        }
        self.oracle.nobody_waits_needlessly();
        if let Some(sweep) = sweep_of(&self.memory) {
            self.step(&sweep);
        }
        self.oracle.no_holder_is_dead();
    }

    fn is_due(&self, it: &Asleep) -> bool {
        it.version != self.memory.version
            || it.outlook.look_again <= self.now()
            || it.waiter.until.is_some_and(|until| until < self.now())
            || it.outlook.watch.iter().any(|process| self.memory.dead.contains(&process.pid))
    }

    fn check_watchdogs(&mut self) {
        for instance in Vec::from_iter(self.memory.live.iter().map(|it| it.process)) {
            let had_mutation =
                self.memory.records.get(&instance).is_some_and(|it| it.mutation().is_some());
            let record = self.apply(instance, &Action::NoteSilence(false)).record;
            let fired = had_mutation && record.mutation().is_none();
            let is_told = self.memory.records.get(&instance).is_some_and(|it| it.notice.is_some());
            assert!(!fired || is_told, "the next holder is not told");
            assert_eq!(fired, self.oracle.expire(slot_of(instance)), "the watchdog is off time");
        }
    }

    fn look(&mut self, waiter: Waiter) {
        let (before, live) = (self.memory.records.clone(), self.memory.live.clone());
        let (version, locks) = (self.memory.version, self.memory.locks_taken);
        let (progress, changes) =
            lease::look(&mut self.memory, &waiter, Known::All(&live)).unwrap();
        let was_idle = self.memory.version == version && self.memory.records == before;
        assert!(!was_idle || self.memory.locks_taken == locks, "an idle waiter took a lock");
        self.report(changes);
        if let Progress::Waiting(outlook) = progress {
            let (looked_at, version) = (self.now(), self.memory.version);
            self.asleep.push(Asleep { waiter, outlook, looked_at, version });
        }
    }

    fn step(&mut self, operation: &Operation) {
        let outcome = lease::step(&mut self.memory, operation, Known::Some(&[])).unwrap();
        self.report(outcome.changes);
    }

    fn apply(&mut self, instance: Process, action: &Action) -> lease::Acted {
        lease::act(&mut self.memory, (instance, &Identity::named("")), action).unwrap()
    }

    fn report(&mut self, changes: Vec<Change>) {
        for change in changes {
            match change {
                Change::Left(waiter) => self.oracle.left(&waiter.terms.handle),
                Change::Ended(lease, ending) => self.oracle.ended(lease.handle(), &ending),
                Change::Granted(lease, _) => {
                    let slots = lease.processes().map(slot_of).collect();
                    self.oracle.granted(lease.handle(), lease.fence.0, slots);
                    let asked = |it: &&mut Client| it.handle.as_ref() == Some(lease.handle());
                    if let Some(client) = self.clients.iter_mut().find(asked) {
                        client.lease = Some(lease);
                    }
                }
                Change::Outlived(lease) => self.oracle.outlived(lease.fence.0),
                Change::Queued(_) | Change::Amended(_) => {}
                Change::Reseated(..) | Change::Maintenance(..) => {}
            }
        }
    }

    /// A release or a break, which must serve the queue by itself.
    fn hand_over(&mut self, operation: &Operation) {
        self.step(operation);
        self.oracle.has_let_go();
        self.oracle.nobody_waits_needlessly();
    }

    fn toggle(&mut self, slot: usize) {
        self.memory.version += 1;
        if let Some(instance) = self.instance(slot) {
            self.memory.live.retain(|other| other.process != instance);
            self.memory.records.remove(&instance);
            self.kill(instance.pid);
            return self.oracle.end_instance(slot);
        }
        self.last_pid += 1;
        let process = process(self.last_pid, slot);
        let endpoint = Endpoint::new(Protocol::Ndjson, Address::local(1));
        let entry = Entry::new(identity(slot), process, endpoint);
        self.expect(slot, false);
        self.memory.live.push(Instance::new(entry, process));
        self.oracle.live.push(slot);
    }

    fn expect(&mut self, slot: usize, is_coming: bool) {
        self.oracle.coming.retain(|&other| other != slot);
        self.oracle.coming.extend(is_coming.then_some(slot));
        self.memory.coming = self.oracle.coming.iter().map(|&slot| identity(slot)).collect();
        self.memory.version += 1;
    }

    fn break_lease(&mut self, slot: usize) {
        let Some(instance) = self.instance(slot) else { return };
        self.oracle.clear(slot);
        self.oracle.breaking = Some(slot);
        self.hand_over(&Operation::Break { instance, by: "a person".into() });
    }

    fn ask_after_orphan(&mut self, slot: usize) {
        let Some(instance) = self.instance(slot) else { return };
        let found = self.apply(instance, &Action::Adopt(process(0, 0))).outcome.unwrap();
        let expected = self.oracle.land(|flight| flight.slot == slot && flight.orphaned);
        assert_eq!(found.is_some(), expected, "an orphan is misjudged");
        if let Some(orphan) = found {
            self.leave(instance, &orphan, false);
            // It was a waiter that asked, and that one looks again at once.
            self.asleep.iter_mut().for_each(|it| it.outlook.look_again = Moment::default());
        }
    }

    fn leave(&mut self, instance: Process, command: &Command, unanswered: bool) {
        let (id, fence) = (command.id.clone(), command.fence);
        let leaving = Leaving { id, fence, unanswered, forced: false, heard: false, scene: None };
        self.apply(instance, &Action::Leave(leaving));
    }

    fn replace_client(&mut self, client: usize) {
        self.last_pid += 1;
        self.clients[client] = Client { pid: self.last_pid, ..Client::default() };
    }

    fn act(&mut self, number: usize, act: Act) {
        let (now, client) = (self.now(), &mut self.clients[number]);
        match act {
            Act::Die => {
                let pid = client.pid;
                self.kill(pid);
                self.replace_client(number);
            }
            _ if now < client.thaws_at => {}
            Act::Freeze(ms) => client.thaws_at = now + Duration::from_millis(ms),
            Act::Ask(asking) => self.ask(number, asking),
            Act::Release => {
                if let Some(handle) = client.handle.take() {
                    self.oracle.releasing = Some(handle.clone());
                    self.hand_over(&Operation::Release(handle));
                }
            }
            Act::Renew => client.lease.clone().into_iter().for_each(|lease| self.renew(&lease)),
            Act::Command(_) | Act::WriteFile(_) if client.turn.is_some() => self.go_on(number),
            Act::Command(seat) => {
                if let Some(lease) = client.lease.clone() {
                    self.begin(number, lease.seats[seat % lease.seats.len()].process, Some(&lease));
                }
            }
            Act::Borrow(other) => self.clients[number].lease = self.clients[other].lease.clone(),
            Act::WriteFile(slot) => {
                self.instance(slot).into_iter().for_each(|it| self.begin(number, it, None));
            }
            Act::Abandon => {
                if let Some((instance, command)) = client.turn.take_if(|it| it.1.mutation.is_some())
                {
                    self.leave(instance, &command, true);
                    self.oracle.abandon(command.sender.pid);
                }
            }
        }
    }

    fn ask(&mut self, number: usize, asking: Asking) {
        let (now, client) = (self.now(), &self.clients[number]);
        if client.handle.as_ref().is_some_and(|it| self.memory.table.place_of(it).is_some()) {
            return;
        }
        let (handle, own) = (Handle::from(&*now.0.to_string()), process(client.pid, 0));
        let purpose = if asking.implicit { Purpose::Implicit } else { Purpose::Explicit };
        let (holder, tied_to) = (own.to_string(), asking.tied.then_some(own));
        let waiter = Waiter {
            terms: Terms { handle: handle.clone(), holder, purpose, continues: false, tied_to },
            needs: needs(&asking.wishes),
            ttl_ms: Some(asking.ttl_ms),
            process: own,
            bell: None,
            since: now,
            until: asking.wait_ms.map(|ms| now + Duration::from_millis(ms)),
        };
        self.clients[number].handle = Some(handle.clone());
        self.oracle.ask(Wanting { handle, asking, pid: own.pid, since: now.0 });
        self.look(waiter);
        self.oracle.nobody_waits_needlessly();
    }

    fn renew(&mut self, lease: &Lease) {
        for instance in
            lease.processes().filter(|it| !self.oracle.dead.contains(&it.pid)).collect::<Vec<_>>()
        {
            let renewed = self.apply(instance, &Action::Renew(lease.fence)).outcome.is_ok();
            assert_eq!(renewed, self.oracle.renew(Some(lease.fence.0)), "a renewal is misjudged");
        }
    }

    fn begin(&mut self, number: usize, instance: Process, lease: Option<&Lease>) {
        let command = Command {
            id: CommandId::random(),
            name: "mutate".into(),
            holder: String::new(),
            sender: process(self.clients[number].pid, 0),
            fence: lease.map(|lease| lease.fence),
            alone: true,
            until: self.now() + TO_SEND,
            mutation: None,
        };
        self.enter(number, instance, command);
    }

    /// Sends the client's mutation, or gives it the reply.
    fn go_on(&mut self, number: usize) {
        let Some((instance, command)) = self.clients[number].turn.take() else { return };
        let now = self.now();
        if command.mutation.is_some() {
            self.leave(instance, &command, false);
            self.oracle.land(|flight| flight.pid == command.sender.pid && !flight.orphaned);
        } else {
            let mutation = Some(Mutation { sent_at: now, overdue_at: now, orphaned: false });
            self.enter(number, instance, Command { until: now + TO_ANSWER, mutation, ..command });
        }
    }

    fn enter(&mut self, number: usize, instance: Process, command: Command) {
        if self.oracle.dead.contains(&instance.pid) {
            return;
        }
        let action = match command.mutation {
            Some(_) => Action::Advance(command.clone()),
            None => Action::Enter(command.clone(), Ticket { arrived: self.now(), bell: None }),
        };
        let entered = self.apply(instance, &action).outcome;
        let expected = self.oracle.enter(Flight {
            pid: command.sender.pid,
            slot: slot_of(instance),
            fence: command.fence.map(|fence| fence.0),
            until: command.until.0,
            sent: command.mutation.is_some(),
            orphaned: false,
        });
        assert_eq!(
            (entered != Err(Blocked::Gate), entered.is_ok()),
            expected,
            "a turn is misjudged: {entered:?}, {command:?}"
        );
        if entered.is_ok() {
            self.clients[number].turn = Some((instance, command));
        } else {
            self.leave(instance, &command, false);
            if command.mutation.is_some() {
                self.oracle.land(|flight| flight.pid == command.sender.pid && !flight.orphaned);
            }
        }
    }
}
