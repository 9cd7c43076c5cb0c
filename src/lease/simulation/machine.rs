//! A table, activity records, clients and instances, with a clock that only the history moves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::oracle::{Flight, Oracle, Wanting};
use super::{Act, Asking, CLIENTS, INSTANCES, Step, Wish};
use crate::lease::rules::{self, Change, World};
use crate::lease::table::Table;
use crate::lease::{Activity, Blocked, Command, CommandId, Handle, Lease, Mutation, Need, Purpose};
use crate::lease::{Request, Terms, Waiter};
use crate::platform::{Moment, Process};
use crate::registry::{Address, Endpoint, Entry, Facts, Filter, Instance, Protocol};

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

#[derive(Default)]
pub struct Machine {
    table: Table,
    activity: BTreeMap<Process, Activity>,
    live: Vec<Instance>,
    clients: [Client; CLIENTS],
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
        self.step(Request::Look(&[]));
        match step {
            Step::Client(client, act) => self.act(client, act),
            Step::Pass(_) => {}
            Step::AskAfterOrphan(slot) => self.ask_after_orphan(slot),
            Step::Break(slot) => self.break_lease(slot),
            Step::Toggle(slot) => self.toggle(slot),
            Step::DeleteTable => {
                self.table = Table::default();
                self.oracle.forget_table();
            }
        }
    }

    /// Once every client falls silent, every request that the live instances could serve is served.
    pub fn run_out(&mut self) {
        (0..=CLIENTS).for_each(|_| self.play(Step::Pass(1000)));
        assert!(self.oracle.servable().next().is_none(), "a request waits for ever");
    }

    fn now(&self) -> Moment {
        Moment(self.oracle.now)
    }

    fn instance(&self, slot: usize) -> Option<Process> {
        self.live.iter().map(|instance| instance.process).find(|&it| slot_of(it) == slot)
    }

    fn record(&mut self, instance: Process) -> &mut Activity {
        self.activity.entry(instance).or_default()
    }

    fn expire(&mut self) {
        let (now, dead) = (self.now(), self.oracle.dead.clone());
        for instance in Vec::from_iter(self.live.iter().map(|it| it.process)) {
            let record = self.record(instance);
            let fired = !record.expire(now, &|process| dead.contains(&process.pid)).is_empty();
            assert!(!fired || record.notice.is_some(), "the next holder is not told");
            assert_eq!(fired, self.oracle.expire(slot_of(instance)), "the watchdog is off time");
        }
    }

    /// What `Store::step` does, without the files.
    fn step(&mut self, request: Request<'_>) {
        self.expire();
        let mut changes = rules::apply(&mut self.table, request);
        let world = World {
            now: self.now(),
            live: &self.live,
            activity: &self.activity,
            unknown: &BTreeSet::new(),
            is_dead: &|process| self.oracle.dead.contains(&process.pid),
        };
        let wanted = rules::settle(&mut self.table, &world, &mut changes);
        for (&process, activity) in &mut self.activity {
            activity.admit(self.table.lease_on(process), wanted.get(&process).map(|it| it.1));
        }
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
                Change::Queued(_) | Change::Upkeep(..) => {}
            }
        }
        self.oracle.settled();
    }

    fn toggle(&mut self, slot: usize) {
        if let Some(instance) = self.instance(slot) {
            self.live.retain(|other| other.process != instance);
            self.record(instance).commands.clear();
            self.oracle.dead.insert(instance.pid);
            return self.oracle.end_instance(slot);
        }
        self.last_pid += 1;
        let process = process(self.last_pid, slot);
        let facts = Facts { labels: [role(slot)].into(), ..Facts::named(format!("#{slot}")) };
        let entry = Entry::new(facts, process, Endpoint::new(Protocol::Ndjson, Address::local(1)));
        self.live.push(Instance::new(entry, process));
        self.oracle.live.push(slot);
    }

    fn break_lease(&mut self, slot: usize) {
        let Some(instance) = self.instance(slot) else { return };
        self.record(instance).clear("a person");
        self.oracle.clear(slot);
        self.oracle.breaking = Some(slot);
        self.step(Request::Break { instance, by: "a person" });
    }

    fn ask_after_orphan(&mut self, slot: usize) {
        let Some(instance) = self.instance(slot) else { return };
        let (now, record) = (self.now(), self.record(instance));
        let found = record.adopt(process(0, 0)).map(|orphan| record.leave(&orphan.id, now));
        let expected = self.oracle.land(|flight| flight.slot == slot && flight.orphaned);
        assert_eq!(found.is_some(), expected, "an orphan is misjudged");
    }

    fn replace_client(&mut self, client: usize) {
        self.last_pid += 1;
        self.clients[client] = Client { pid: self.last_pid, ..Client::default() };
    }

    fn act(&mut self, number: usize, act: Act) {
        let (now, client) = (self.now(), &mut self.clients[number]);
        match act {
            Act::Die => {
                self.oracle.dead.insert(client.pid);
                self.replace_client(number);
            }
            _ if now < client.thaws_at => {}
            Act::Freeze(ms) => client.thaws_at = now + Duration::from_millis(ms),
            Act::Ask(asking) => self.ask(number, asking),
            Act::Release => {
                if let Some(handle) = client.handle.take() {
                    self.oracle.releasing = Some(handle.clone());
                    self.step(Request::Release(&handle));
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
                    self.record(instance).abandon(&command.id);
                    self.oracle.abandon(command.sender.pid);
                }
            }
        }
    }

    fn ask(&mut self, number: usize, asking: Asking) {
        let (now, client) = (self.now(), &self.clients[number]);
        if client.handle.as_ref().is_some_and(|it| self.table.place_of(it).is_some()) {
            return;
        }
        let (handle, own) = (Handle::from(&*now.0.to_string()), process(client.pid, 0));
        let purpose = if asking.implicit { Purpose::Implicit } else { Purpose::Explicit };
        let (holder, tied_to) = (own.to_string(), asking.tied.then_some(own));
        let waiter = Waiter {
            terms: Terms { handle: handle.clone(), holder, purpose, tied_to },
            needs: needs(&asking.wishes),
            ttl_ms: Some(asking.ttl_ms),
            process: own,
            bell: None,
            since: now,
            until: asking.wait_ms.map(|ms| now + Duration::from_millis(ms)),
        };
        self.clients[number].handle = Some(handle.clone());
        self.oracle.ask(Wanting { handle, asking, pid: own.pid, since: now.0 });
        self.step(Request::Ask(&waiter));
        // A waiter asks again at every look.
        self.step(Request::Ask(&waiter));
    }

    fn renew(&mut self, lease: &Lease) {
        for instance in
            lease.processes().filter(|it| !self.oracle.dead.contains(&it.pid)).collect::<Vec<_>>()
        {
            let now = self.now();
            let renewed = self.record(instance).renew(lease.fence, now).is_ok();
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
            self.record(instance).leave(&command.id, now);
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
        let now = self.now();
        let entered = self.record(instance).enter(&command, now);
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
            self.record(instance).leave(&command.id, now);
            if command.mutation.is_some() {
                self.oracle.land(|flight| flight.pid == command.sender.pid && !flight.orphaned);
            }
        }
    }
}
