//! What a supervisor decides, as pure functions: no files, no processes, no clock.
//!
//! An instance is ended only on positive evidence, and only while no client can be granted it:
//! because the table says that it is due for replacement, or because the supervisor has reserved it
//! with a lease of its own and has then looked again.

use std::time::Duration;

use crate::lease::{Condition, Fence, Maintenance};
use crate::plan::{Plan, Reset};
use crate::platform::Moment;

/// A run shorter than this is a crash on the way up.
const STEADY_AFTER: Duration = Duration::from_secs(10);
/// So many of those in a row are a crash loop.
pub const CRASH_LOOP: u32 = 5;
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
/// Between starts that fail through no fault of the game's.
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// How long a pool waits for a program that has gone missing, as one does while it is rebuilt.
pub const MISSING_FOR: Duration = Duration::from_secs(600);
/// Requests wait out such a gap. After that they had better be told.
const SHORT_GAP: Duration = Duration::from_secs(1);
/// How often a free copy in a pool is asked whether it has hung.
const CHECK_EVERY: Duration = Duration::from_secs(5);

/// The answer to a question that may have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    Yes,
    No,
    Unknown,
}

impl<E> From<Result<bool, E>> for Evidence {
    fn from(found: Result<bool, E>) -> Self {
        found.map_or(Self::Unknown, |it| if it { Self::Yes } else { Self::No })
    }
}

/// What is seen of a running instance.
#[derive(Clone, Debug)]
pub struct Sight {
    /// `None` if the lease table could not be read.
    pub condition: Option<Condition>,
    /// Whether its owner lives, or a client that has connected to its slot. Without an owner, yes.
    pub has_client: Evidence,
    /// Whether a live client has connected to this very instance.
    pub has_user: Evidence,
    /// Whether ending it could lose somebody's work.
    pub has_work: Evidence,
    /// The supervisor had its lease before all this was seen.
    pub is_reserved: bool,
    /// The cap keeps its pool from growing.
    pub is_capped: bool,
}

/// What to do about a running instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Wait,
    /// Take its lease, if that is free, and look again.
    Reserve,
    Unreserve,
    /// Ask it a harmless question, and note any silence.
    Check,
    /// Ask again, with all patience. If it stays silent, end it as [`Reason::Silent`].
    Examine,
    /// Run the pool's command. If that fails, end it as [`Reason::Used`].
    Reset,
    End(Reason),
}

/// Why a supervisor ends an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// A client has asked for that, or the supervisor is told to end.
    Stopped,
    /// Its holder has asked for a fresh one.
    Restarted,
    /// Its clients have gone.
    Abandoned,
    /// It ran on demand, and has been free for the idle timeout.
    Idle,
    /// Its next holder is to get a fresh one.
    Used,
    /// Its holder died, a mutation never returned, or it has an old build.
    Tainted,
    Silent,
}

/// How a child ended by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Status {
    #[display("exited with status {_0}")]
    Known(i32),
    /// A wrapper outlived the game.
    #[display("ended, and its wrapper did not")]
    Unreported,
    /// It had restarted itself, and only a parent learns how a process ends.
    #[display("ended")]
    Unknown,
}

/// How one run in a slot ended.
#[derive(Clone, Copy, Debug)]
pub enum Run {
    Ended(Reason),
    /// If it was under an explicit lease, that is its holder's doing, and no sign of a broken game.
    Exited {
        status: Status,
        was_leased: Evidence,
    },
    /// Its program could not be run.
    NoProgram,
    /// It never became an instance.
    Failed,
    /// The system refused gmcp something, as a full disk does.
    Refused,
}

/// What is seen of a slot after a run.
#[derive(Clone, Copy, Debug)]
pub struct Aftermath {
    pub run: Run,
    /// Whether it has a client, or a request waits for it.
    pub is_wanted: Evidence,
    /// The registry cannot be written just now, so the game may have been short of the same.
    pub is_disturbed: bool,
}

/// What becomes of an empty slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Start,
    /// Start after a crash.
    BackOff(Duration),
    /// Start after a pause, however often that takes. Requests wait, and are told why.
    Retry(Duration),
    /// The same, but requests fail meanwhile.
    AwaitProgram(Duration),
    /// Until a request needs it.
    StandBy,
    Finish {
        status: i32,
    },
    /// End with the error of the last run.
    Fail,
    CrashLoop,
}

/// What a plan asks of one of its slots.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub is_pool: bool,
    /// After an exit with a status other than 0.
    pub restarts: bool,
    /// After any exit.
    pub always_refills: bool,
    pub resets_by_command: bool,
    /// For a copy that runs on demand.
    pub idle_timeout: Option<Duration>,
}

impl Policy {
    pub fn of(plan: &Plan, is_on_demand: bool) -> Self {
        Self {
            is_pool: plan.is_pool(),
            restarts: plan.restart,
            always_refills: (plan.reset.is_some() && !plan.is_reset_implied) || plan.max.is_some(),
            resets_by_command: plan.reset.as_ref().and_then(Reset::command).is_some(),
            idle_timeout: is_on_demand.then(|| plan.idle_timeout()),
        }
    }

    fn follows(self, status: Status, was_leased: Evidence) -> bool {
        self.always_refills
            || (self.restarts && status != Status::Known(0))
            || (self.is_pool && was_leased != Evidence::No)
    }
}

/// What the supervisor of a slot remembers.
#[derive(Clone, Debug, Default)]
pub struct State {
    policy: Policy,
    pub has_been_live: bool,
    crashes: u32,
    started_at: Moment,
    /// When an instance last ended.
    empty_since: Moment,
    free_since: Moment,
    checked_at: Moment,
    last_fence: Option<Fence>,
}

impl State {
    pub fn new(policy: Policy, now: Moment) -> Self {
        Self { policy, started_at: now, empty_since: now, ..Self::default() }
    }

    pub fn note_start(&mut self, now: Moment) {
        self.started_at = now;
    }

    pub fn note_live(&mut self, now: Moment) {
        (self.has_been_live, self.free_since, self.checked_at) = (true, now, now);
    }

    /// Decides about a running instance.
    pub fn attend(&mut self, sight: &Sight, now: Moment) -> Duty {
        let leave_it = if sight.is_reserved { Duty::Unreserve } else { Duty::Wait };
        let Some(condition) = &sight.condition else { return leave_it };
        let last_fence = std::mem::replace(&mut self.last_fence, condition.last_fence);
        // A grant may have come and gone since the last look, unless it is the supervisor's own.
        if condition.holder.is_some() || (last_fence != condition.last_fence && !sight.is_reserved)
        {
            (self.free_since, self.checked_at) = (now, now);
        }
        let duty = match self.due(sight, condition, now) {
            None if self.policy.is_pool && !sight.is_reserved => {
                let is_time = self.checked_at + CHECK_EVERY <= now && !condition.is_busy;
                self.checked_at = if is_time { now } else { self.checked_at };
                return if is_time { Duty::Check } else { Duty::Wait };
            }
            None => return leave_it,
            Some(duty) => duty,
        };
        match duty {
            // The table grants it to nobody before its pool has dealt with it.
            Duty::Reset if sight.is_reserved => Duty::Unreserve,
            _ if condition.due.is_some() || sight.is_reserved => duty,
            _ => Duty::Reserve,
        }
    }

    pub fn is_idle(&self, now: Moment) -> bool {
        self.policy.idle_timeout.is_some_and(|idle| self.free_since + idle <= now)
    }

    fn due(&self, sight: &Sight, condition: &Condition, now: Moment) -> Option<Duty> {
        let is_unheld = condition.holder.is_none() || condition.has_lapsed;
        let is_deserted = sight.has_client == Evidence::No && !condition.is_awaited;
        if is_unheld && is_deserted && sight.has_work == Evidence::No {
            return Some(Duty::End(Reason::Abandoned));
        }
        if condition.holder.is_some() || !self.policy.is_pool {
            return None;
        }
        let is_idle = self.is_idle(now) && sight.has_work == Evidence::No;
        // Two pools that each kept free copies for a request that the cap blocks would never go on.
        let is_spare = sight.is_capped || (!condition.is_awaited && sight.has_user == Evidence::No);
        match condition.due {
            Some(Maintenance::Recycle) => Some(Duty::End(Reason::Tainted)),
            Some(_) if self.policy.resets_by_command => Some(Duty::Reset),
            Some(_) => Some(Duty::End(Reason::Used)),
            None if is_idle && is_spare => Some(Duty::End(Reason::Idle)),
            None => condition.is_silent.then_some(Duty::Examine),
        }
    }

    /// Decides about a slot whose run has ended.
    pub fn after(&mut self, seen: Aftermath, now: Moment) -> Next {
        let (policy, Aftermath { run, is_wanted, is_disturbed }) = (self.policy, seen);
        let refills = policy.restarts || policy.is_pool;
        let is_passing = is_disturbed || matches!(run, Run::Refused);
        if matches!(run, Run::Ended(_) | Run::Exited { .. }) {
            self.empty_since = now;
        }
        match run {
            Run::Ended(Reason::Stopped) => Next::Finish { status: 0 },
            Run::Ended(Reason::Abandoned) if !refills => Next::Finish { status: 0 },
            Run::Ended(Reason::Idle) => Next::StandBy,
            Run::Exited { status, was_leased } if !policy.follows(status, was_leased) => {
                Next::Finish { status: status.code() }
            }
            // What has never worked is a mistake in the command, of which its launcher must hear.
            _ if !self.has_been_live => Next::Fail,
            Run::NoProgram | Run::Failed if !refills && !is_passing => Next::Fail,
            _ if is_wanted == Evidence::No => Next::Finish { status: 0 },
            Run::Ended(_) | Run::Exited { was_leased: Evidence::Yes, .. } => {
                self.crashes = 0;
                Next::Start
            }
            Run::Exited { was_leased: Evidence::Unknown, .. } => Next::Retry(RETRY_AFTER),
            _ if is_passing => Next::Retry(RETRY_AFTER),
            // A copy that runs on demand gives its permit back instead.
            Run::NoProgram if policy.is_pool && policy.idle_timeout.is_none() => {
                match now.since(self.empty_since) {
                    gap if gap <= SHORT_GAP => Next::Retry(RETRY_AFTER),
                    gap if gap < MISSING_FOR => Next::AwaitProgram(RETRY_AFTER),
                    _ => self.count_crash(now),
                }
            }
            _ => self.count_crash(now),
        }
    }

    fn count_crash(&mut self, now: Moment) -> Next {
        self.crashes = if now.since(self.started_at) < STEADY_AFTER { self.crashes + 1 } else { 1 };
        match self.crashes {
            CRASH_LOOP => Next::CrashLoop,
            crashes => Next::BackOff(FIRST_BACK_OFF * 2u32.pow(crashes - 1)),
        }
    }
}

impl Status {
    pub fn code(self) -> i32 {
        match self {
            Self::Known(code) => code,
            Self::Unreported => 1,
            Self::Unknown => 0,
        }
    }
}
