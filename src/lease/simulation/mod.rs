//! Random histories played against the rules in virtual time.
//!
//! [`machine`] calls the real [`super::step`] on a storage in [`memory`], and its waiters look
//! again only when their outlook says so. [`oracle`] keeps books of its own and calls no rule, so a
//! fault in one cannot hide in the check. [`cases`] has the rules that the histories leave out.

mod cases;
mod machine;
mod memory;
mod oracle;
mod supply;

use proptest::prelude::*;

use machine::Machine;
pub use memory::Memory;

const CLIENTS: usize = 6;
const INSTANCES: usize = 4;

/// What one part of a request accepts. The first half of the instances are servers.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Wish {
    Any,
    Server,
    Player,
    Named(usize),
}

#[derive(Clone, Debug)]
struct Asking {
    /// One wish for each instance.
    wishes: Vec<Wish>,
    implicit: bool,
    tied: bool,
    ttl_ms: u64,
    wait_ms: Option<u64>,
}

/// What a client does. It goes on using a lease that it has lost, as a real one would.
#[derive(Clone, Debug)]
enum Act {
    Ask(Asking),
    /// Cancels its request, if that is still waiting.
    Release,
    Renew,
    /// Takes a turn on the nth instance of its lease, or takes the next step of its command:
    /// sending it, then getting the reply.
    Command(usize),
    /// Presents the lease of another client from now on.
    Borrow(usize),
    /// Takes a turn without a lease.
    WriteFile(usize),
    /// Stops waiting for the reply.
    Abandon,
    /// It does nothing for this long.
    Freeze(u64),
    /// A new process takes its place.
    Die,
}

#[derive(Clone, Debug)]
enum Step {
    Client(usize, Act),
    Pass(u64),
    /// The instance says that it is idle, if a mutation on it is orphaned.
    AskAfterOrphan(usize),
    Break(usize),
    /// Ends the instance, or starts another if it has ended.
    Toggle(usize),
    /// Ends the instance, with another to follow at its next `Toggle`. If it has ended already,
    /// changes whether one is to follow.
    Relaunch(usize),
    DeleteTable,
}

fn asking() -> impl Strategy<Value = Asking> {
    let named = (0..INSTANCES).prop_map(Wish::Named);
    let wish = prop_oneof![Just(Wish::Any), Just(Wish::Server), Just(Wish::Player), named];
    let wishes = prop_oneof![
        prop::collection::vec(wish.clone(), 1),
        prop::collection::vec(wish, 1..=INSTANCES)
    ];
    let (ttl, wait) = (50..400_u64, prop::option::weighted(0.3, 0..300_u64));
    (wishes, prop::bool::weighted(0.3), any::<bool>(), ttl, wait).prop_map(
        |(wishes, implicit, tied, ttl_ms, wait_ms)| {
            let implicit = implicit && wishes.len() == 1;
            Asking { wishes, implicit, tied, ttl_ms, wait_ms }
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let act = prop_oneof![
        10 => asking().prop_map(Act::Ask),
        3 => Just(Act::Release),
        4 => Just(Act::Renew),
        16 => (0..INSTANCES).prop_map(Act::Command),
        1 => (0..INSTANCES).prop_map(Act::WriteFile),
        4 => (0..CLIENTS).prop_map(Act::Borrow),
        2 => Just(Act::Abandon),
        1 => (0..600_u64).prop_map(Act::Freeze),
        2 => Just(Act::Die),
    ];
    prop_oneof![
        100 => (0..CLIENTS, act).prop_map(|(client, act)| Step::Client(client, act)),
        20 => (0..150_u64).prop_map(Step::Pass),
        4 => (0..INSTANCES).prop_map(Step::AskAfterOrphan),
        1 => (0..INSTANCES).prop_map(Step::Break),
        4 => (0..INSTANCES).prop_map(Step::Toggle),
        3 => (0..INSTANCES).prop_map(Step::Relaunch),
        1 => Just(Step::DeleteTable),
    ]
}

proptest! {
    #![proptest_config(crate::properties::seeded(600))]

    #[test]
    fn every_history_keeps_every_rule(history in prop::collection::vec(step(), 0..200)) {
        let mut machine = Machine::new();
        history.into_iter().for_each(|step| machine.play(step));
        machine.run_out();
    }
}
