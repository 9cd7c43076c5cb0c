//! Random histories of one slot, played against the [`rules`](super::rules) and the real lease rules
//! in virtual time.
//!
//! Clients come between a supervisor's look and its deed, and its reads and writes fail for a
//! while. Its sources are edited, and its templates killed. The oracle goes by what is really so, and not by what the supervisor saw.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;

use super::rules::{Aftermath, CRASH_LOOP, Duty, Evidence, Next, Policy, Reason, Run, Sight};
use super::rules::{State, Status};
use super::shelf::{Recipe, Shelf, Source};
use crate::lease::simulation::Memory;
use crate::lease::{self, Action, Condition, Known, Need, Operation, Purpose, Terms, Waiter};
use crate::platform::{Moment, Process};
use crate::registry::{Address, Endpoint, Entry, Filter, Identity, Instance, Kind, Pool, Protocol};

/// The first is the owner.
const CLIENTS: usize = 3;
const SUPERVISOR: Process = process(1);

const fn process(pid: u32) -> Process {
    Process { pid, start: 0, boot: 0, namespace: 0 }
}

#[derive(Clone, Copy, Debug)]
enum Launch {
    Game,
    Editor,
    Restarting,
    Relaunching,
    Resetting,
    Elastic,
}

#[derive(Clone, Debug)]
enum Step {
    /// The supervisor looks, or else does what it decided at its last look.
    Supervise,
    Ask(usize, Purpose),
    Release(usize),
    /// Says that it is a user, or else sees whether the instance is in upkeep, as `connect` does.
    Connect(usize),
    Edit(usize),
    Save,
    /// A new process takes its place, unless it is the owner.
    Die(usize),
    /// A caller's own timeout passes.
    TimeOut,
    Hang,
    Crash,
    /// Reads fail and the disk is full, until this comes again.
    Disturb,
    Pass(u64),
    /// A new build, which can be forked or not.
    Rebuild(Fitness),
    /// From now on holders ask for this seed and this `start`.
    Want(i64, Option<u8>),
    /// A holder has played its `start`.
    KeepStart,
    KillTemplates,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fitness {
    Forks,
    IsRefused,
    HasDyingForks,
}

/// What a game has really been started from, and has been through.
#[derive(Clone, Default)]
struct Image {
    made_as: Recipe,
    /// How often the slot's templates had been killed by then.
    kills: u32,
}

#[derive(Default)]
struct Game {
    /// For a fork.
    image: Option<Image>,
    is_hung: bool,
    has_edits: bool,
    /// The clients that have said they are users, and those that `connect` has then given it.
    announced: BTreeSet<Process>,
    connected: BTreeSet<Process>,
}

struct Machine {
    launch: Launch,
    has_owner: bool,
    memory: Memory,
    state: State,
    game: Game,
    clients: [Process; CLIENTS],
    users: BTreeSet<Process>,
    decided: Option<Duty>,
    /// When the empty slot is to be filled.
    starts_at: Option<Moment>,
    is_over: bool,
    is_disturbed: bool,
    /// That nothing but the game itself has caused.
    crashes: u32,
    last_pid: u32,
    templates: Shelf<Image>,
    wanted: Recipe,
    fitness: Fitness,
    kills: u32,
    launches: u32,
}

impl Launch {
    fn has_editors(self) -> bool {
        matches!(self, Self::Editor | Self::Elastic)
    }

    fn policy(self) -> Policy {
        let always_refills = matches!(self, Self::Relaunching | Self::Resetting | Self::Elastic);
        Policy {
            is_pool: always_refills,
            restarts: matches!(self, Self::Restarting),
            always_refills,
            resets_by_command: matches!(self, Self::Resetting),
            idle_timeout: matches!(self, Self::Elastic).then_some(Duration::from_secs(2)),
        }
    }
}

impl Machine {
    fn new(launch: Launch, has_owner: bool) -> Self {
        let memory = Memory::at(Moment(1));
        let mut machine = Self {
            launch,
            has_owner,
            state: State::new(launch.policy(), memory.now),
            starts_at: Some(memory.now),
            memory,
            game: Game::default(),
            clients: [2, 3, 4].map(process),
            users: BTreeSet::new(),
            decided: None,
            is_over: false,
            is_disturbed: false,
            crashes: 0,
            last_pid: 4,
            templates: Shelf::new(),
            wanted: Recipe::default(),
            fitness: Fitness::Forks,
            kills: 0,
            launches: 0,
        };
        machine.supervise();
        machine
    }

    fn instance(&self) -> Option<Instance> {
        self.memory.live.first().cloned()
    }

    fn is_alive(&self, process: &Process) -> bool {
        !self.memory.dead.contains(&process.pid)
    }

    fn step(&mut self, operation: Operation) {
        let live = self.memory.live.clone();
        lease::step(&mut self.memory, &operation, Known::All(&live)).unwrap();
    }

    fn ask(&mut self, asker: Process, purpose: Purpose) {
        let (holder, now) = (asker.to_string(), self.memory.now);
        let is_own = purpose == Purpose::Maintenance;
        let (handle, tied_to) = (holder.as_str().into(), Some(asker));
        self.step(Operation::Ask(Waiter {
            terms: Terms { handle, holder, purpose, continues: false, tied_to },
            needs: vec![Need { filter: Filter::default(), count: 1 }],
            ttl_ms: Some(if is_own { u64::from(u32::MAX) } else { 1000 }),
            process: asker,
            bell: None,
            since: if is_own { Moment::default() } else { now },
            until: None,
        }));
    }

    fn holds(&self, client: Process) -> bool {
        self.memory.table.lease(&client.to_string().into()).is_some()
    }

    fn unreserve(&mut self) {
        self.step(Operation::Return(SUPERVISOR.to_string().into()));
    }

    fn note_silence(&mut self, is_silent: bool) {
        let Some(it) = self.instance() else { return };
        let action = Action::NoteSilence(is_silent);
        lease::act(&mut self.memory, (it.process, it.identity()), &action).unwrap();
    }

    fn condition(&mut self, instance: &Instance) -> Condition {
        self.step(Operation::Look(vec![instance.process]));
        let Memory { table, records, now, .. } = &self.memory;
        let record = records.get(&instance.process).cloned().unwrap_or_default();
        Condition::of(instance, table, &record, *now, &|it| !self.is_alive(&it))
    }

    fn has_client(&self) -> bool {
        let has_user = self.users.iter().any(|user| self.is_alive(user));
        !self.has_owner || self.is_alive(&self.clients[0]) || has_user
    }

    fn is_wanted(&self) -> bool {
        self.has_client() || self.memory.table.queue.iter().any(|it| self.is_alive(&it.process))
    }

    fn seen(&self, truth: bool) -> Evidence {
        (!self.is_disturbed).then_some(truth).ok_or(()).into()
    }

    fn play(&mut self, step: Step) {
        match step {
            Step::Supervise => self.supervise(),
            Step::Ask(who, purpose) if self.is_alive(&self.clients[who]) => {
                self.ask(self.clients[who], purpose);
            }
            Step::Release(who) => {
                self.step(Operation::Release(self.clients[who].to_string().into()))
            }
            Step::Connect(who) if let Some(instance) = self.instance() => {
                let client = self.clients[who];
                self.users.insert(client);
                if !self.game.announced.insert(client)
                    && !self.condition(&instance).is_in_upkeep(&instance)
                {
                    self.game.connected.insert(client);
                }
            }
            Step::Edit(who) if self.launch.has_editors() => {
                self.game.has_edits |= self.holds(self.clients[who]);
            }
            Step::Save => self.game.has_edits = false,
            Step::Die(who) => {
                self.memory.dead.insert(self.clients[who].pid);
                if who > 0 {
                    self.last_pid += 1;
                    self.clients[who] = process(self.last_pid);
                }
            }
            Step::TimeOut => self.note_silence(true),
            Step::Hang => self.game.is_hung = self.instance().is_some(),
            Step::Crash if self.instance().is_some() => {
                self.crashes += u32::from(!self.is_disturbed);
                let was_leased = self.seen(self.clients.iter().any(|&it| self.holds(it)));
                self.vacate(Run::Exited { status: Status::Known(1), was_leased });
            }
            Step::Disturb => self.is_disturbed ^= true,
            Step::Rebuild(fitness) => {
                (self.fitness, self.wanted.build) = (fitness, self.wanted.build.clone() + "+")
            }
            Step::Want(seed, start) => {
                (self.wanted.seed, self.wanted.start) =
                    (Some(seed), start.map(|it| it.to_string()));
            }
            Step::KeepStart if let Some(image) = &self.game.image => {
                let made_as = Recipe { start: self.wanted.start.clone(), ..image.made_as.clone() };
                if image.made_as.start.is_none() && !self.templates.has_tried(&made_as) {
                    self.templates.put(made_as.clone(), Some(Image { made_as, kills: self.kills }));
                }
            }
            Step::KillTemplates => self.kills += 1,
            Step::Pass(ms) => self.memory.now = self.memory.now + Duration::from_millis(ms),
            _ => {}
        }
    }

    fn supervise(&mut self) {
        let Some(instance) = self.instance() else { return self.start() };
        let Some(duty) = self.decided.take() else {
            let is_on_it = self.game.announced.iter().any(|user| self.is_alive(user));
            let sight = Sight {
                is_reserved: self.holds(SUPERVISOR),
                has_client: self.seen(self.has_client()),
                has_user: self.seen(is_on_it),
                has_work: self.seen(self.game.has_edits),
                condition: Some(self.condition(&instance)).filter(|_| !self.is_disturbed),
                is_capped: false,
            };
            self.decided = Some(self.state.attend(&sight, self.memory.now));
            return;
        };
        match duty {
            Duty::Wait => {}
            Duty::Reserve => {
                self.ask(SUPERVISOR, Purpose::Maintenance);
                if !self.holds(SUPERVISOR) {
                    self.unreserve();
                }
            }
            Duty::Unreserve => self.unreserve(),
            Duty::Check if self.game.is_hung => self.note_silence(true),
            Duty::Check => {}
            Duty::Examine if self.game.is_hung => self.end(Reason::Silent),
            Duty::Examine => {
                self.note_silence(false);
                self.unreserve();
            }
            Duty::Reset if self.game.is_hung => self.end(Reason::Used),
            Duty::Reset => {
                self.ask(SUPERVISOR, Purpose::Maintenance);
                assert!(self.holds(SUPERVISOR), "it was reset under a holder");
                self.step(Operation::Release(SUPERVISOR.to_string().into()));
            }
            Duty::End(reason) => self.end(reason),
        }
    }

    fn start(&mut self) {
        let is_called_for = self.memory.table.queue.iter().any(|it| self.is_alive(&it.process));
        if self.is_over || self.starts_at.map_or(!is_called_for, |at| self.memory.now < at) {
            return;
        }
        self.state.note_start(self.memory.now);
        let image = matches!(self.launch, Launch::Relaunching).then(|| self.fork()).flatten();
        if self.is_disturbed {
            // Either gmcp itself cannot write, or the game cannot and exits.
            return self.vacate([Run::Refused, Run::Failed][self.last_pid as usize % 2]);
        }
        (self.last_pid, self.game.image) = (self.last_pid + 1, image);
        let (game, policy) = (process(self.last_pid), self.launch.policy());
        let resets = matches!(self.launch, Launch::Relaunching | Launch::Resetting);
        let endpoint = Endpoint::new(Protocol::Ndjson, Address::local(1));
        let kind = if self.launch.has_editors() { Kind::Editor } else { Kind::Game };
        let mut entry = Entry::new(Identity { kind, ..Identity::named("game") }, game, endpoint);
        entry.pool = policy.is_pool.then_some(Pool { resets, bell: None });
        self.memory.publish(Instance::new(entry, game));
        self.state.note_live(self.memory.now);
        self.step(Operation::Look(vec![game]));
    }

    /// `None` if the game has been launched instead.
    fn fork(&mut self) -> Option<Image> {
        self.templates.begin_instance();
        let plain = Recipe { start: None, ..self.wanted.clone() };
        // A later template, an old one and a new one may fail, and the new one has to be made.
        for _ in 0..5 {
            match self.templates.choose(&self.wanted) {
                Source::Fork(recipe, image) => {
                    assert!([&plain, &self.wanted].contains(&&image.made_as), "the wrong template");
                    let (recipe, is_killed) = (recipe.clone(), image.kills != self.kills);
                    if !is_killed && !self.is_disturbed && self.fitness == Fitness::Forks {
                        return Some(image.clone());
                    }
                    // ptrace itself fails for one that has been killed.
                    if self.templates.discard(&recipe, is_killed || self.is_disturbed) {
                        self.templates.put(recipe, None);
                    }
                }
                Source::NewTemplate if self.fitness == Fitness::IsRefused => {
                    self.launches += 1;
                    self.templates.put(plain, None);
                    return None;
                }
                Source::NewTemplate => {
                    self.launches += 1;
                    let image = Image { made_as: plain.clone(), kills: self.kills };
                    self.templates.put(plain.clone(), Some(image));
                }
                Source::Launch => {
                    self.launches += 1;
                    return None;
                }
            }
        }
        panic!("the slot gets no game");
    }

    /// The oracle's first half.
    fn end(&mut self, reason: Reason) {
        let is_holder = |client: &Process| self.is_alive(client) && self.holds(*client);
        assert!(!self.clients.iter().any(is_holder), "{reason:?} under a holder");
        assert!(!self.game.has_edits || reason == Reason::Silent, "{reason:?} with unsaved work");
        let is_used = self.game.connected.iter().any(|user| self.is_alive(user));
        match reason {
            Reason::Abandoned | Reason::Idle => assert!(!is_used, "{reason:?} under a user"),
            Reason::Silent => assert!(self.game.is_hung, "a healthy game was replaced"),
            _ => assert!(self.launch.policy().is_pool, "{reason:?} outside a pool"),
        }
        assert!(reason != Reason::Abandoned || !self.is_alive(&self.clients[0]));
        self.vacate(Run::Ended(reason));
    }

    /// The oracle's second half.
    fn vacate(&mut self, run: Run) {
        for ended in std::mem::take(&mut self.memory.live) {
            self.memory.dead.insert(ended.process.pid);
            self.step(Operation::Look(vec![ended.process]));
        }
        (self.game, self.decided) = Default::default();
        let (is_wanted, is_disturbed) = (self.seen(self.is_wanted()), self.is_disturbed);
        let (now, policy) = (self.memory.now, self.launch.policy());
        let next = self.state.after(Aftermath { run, is_wanted, is_disturbed }, now);
        self.starts_at = match next {
            Next::Start => Some(now),
            Next::BackOff(it) | Next::Retry(it) | Next::AwaitProgram(it) => Some(now + it),
            Next::StandBy => None,
            Next::CrashLoop => {
                assert!(self.crashes >= CRASH_LOOP, "a passing fault was taken for a crash");
                self.is_over = true;
                None
            }
            Next::Finish { .. } | Next::Fail => {
                let refills = policy.is_pool || policy.restarts;
                assert!(!refills || !self.is_wanted(), "{next:?} after {run:?}, though wanted");
                self.is_over = true;
                None
            }
        };
    }

    fn settle(&mut self) {
        for _ in 0..60 {
            self.play(Step::Pass(500));
            self.supervise();
        }
    }

    /// Once all is calm, a request gets a working game; and what nobody needs goes.
    fn run_out(mut self) {
        self.is_disturbed = false;
        (0..CLIENTS).for_each(|who| self.play(Step::Release(who)));
        self.settle();
        if self.launch.policy().is_pool && !self.is_over {
            self.play(Step::Ask(1, Purpose::Explicit));
            let is_served = (0..60).any(|_| {
                self.play(Step::Pass(500));
                self.supervise();
                self.holds(self.clients[1]) && !self.game.is_hung
            });
            assert!(is_served, "the pool serves nobody");
            let (_, before) = (self.fork(), self.launches);
            let forks = self.fitness == Fitness::Forks;
            assert_eq!(self.fork().is_some(), forks, "a passing fault has ended the forks");
            assert_eq!(self.launches - before, u32::from(!forks), "a launch was wasted");
        }
        self.play(Step::Save);
        (0..CLIENTS).for_each(|who| self.play(Step::Die(who)));
        self.settle();
        assert!(!self.has_owner || self.instance().is_none(), "it has outlasted its clients");
    }
}

fn step() -> impl Strategy<Value = Step> {
    use Fitness::{Forks, HasDyingForks, IsRefused};
    let purpose = prop_oneof![Just(Purpose::Explicit), Just(Purpose::Implicit)];
    prop_oneof![
        40 => Just(Step::Supervise),
        6 => (0..CLIENTS, purpose).prop_map(|(who, purpose)| Step::Ask(who, purpose)),
        8 => (0..CLIENTS).prop_map(Step::Release),
        5 => (0..CLIENTS).prop_map(Step::Connect),
        5 => (0..CLIENTS).prop_map(Step::Edit),
        1 => Just(Step::Save),
        8 => (0..CLIENTS).prop_map(Step::Die),
        2 => Just(Step::TimeOut),
        1 => Just(Step::Hang),
        1 => Just(Step::Crash),
        3 => Just(Step::Disturb),
        2 => prop::sample::select(vec![Forks, Forks, IsRefused, HasDyingForks]).prop_map(Step::Rebuild),
        3 => (0..4_i64, prop::option::of(0..3_u8)).prop_map(|(seed, start)| Step::Want(seed, start)),
        3 => Just(Step::KeepStart),
        1 => Just(Step::KillTemplates),
        10 => (0..3000_u64).prop_map(Step::Pass),
    ]
}

fn launch() -> impl Strategy<Value = Launch> {
    use Launch::{Editor, Elastic, Game, Relaunching, Resetting, Restarting};
    prop::sample::select(vec![Game, Editor, Restarting, Relaunching, Resetting, Elastic])
}

proptest! {
    #![proptest_config(crate::properties::seeded(1500))]

    #[test]
    fn no_game_is_stopped_under_anyone_and_no_passing_fault_ends_a_pool(
        launch in launch(),
        has_owner in prop::bool::weighted(0.7),
        history in prop::collection::vec(step(), 0..120),
    ) {
        let mut machine = Machine::new(launch, has_owner);
        history.into_iter().for_each(|step| machine.play(step));
        machine.run_out();
    }
}

#[test]
fn five_short_runs_in_a_row_are_a_crash_loop_and_a_leased_exit_is_none_of_them() {
    let mut state = State::new(Launch::Relaunching.policy(), Moment(0));
    state.note_live(Moment(0));
    let mut exit = |was_leased| {
        let run = Run::Exited { status: Status::Known(1), was_leased };
        state.after(Aftermath { run, is_wanted: Evidence::Yes, is_disturbed: false }, Moment(0))
    };
    let pause = |ms| Next::BackOff(Duration::from_millis(ms));
    assert_eq!([Evidence::No, Evidence::Yes].map(&mut exit), [pause(100), Next::Start]);
    let crashes = [Evidence::No; 5].map(exit);
    assert_eq!(crashes, [pause(100), pause(200), pause(400), pause(800), Next::CrashLoop]);
}

#[test]
fn a_pool_waits_ten_minutes_for_its_program_and_says_so_after_a_second() {
    let mut state = State::new(Launch::Relaunching.policy(), Moment(0));
    state.note_live(Moment(0));
    let seen = Aftermath { run: Run::NoProgram, is_wanted: Evidence::Yes, is_disturbed: false };
    let after = [1, 2, 599, 600].map(|it| state.after(seen, Moment(0) + Duration::from_secs(it)));
    use Next::{AwaitProgram, BackOff, Retry};
    assert!(matches!(after, [Retry(_), AwaitProgram(_), AwaitProgram(_), BackOff(_)]), "{after:?}");
}
