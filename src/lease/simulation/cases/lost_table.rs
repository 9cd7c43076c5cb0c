//! A pool hands on no used instance, whatever becomes of the table.

use proptest::prelude::{Just, Strategy, prop, prop_oneof, proptest};

use super::*;
use crate::lease::table::Table;

#[derive(Clone, Copy, Debug)]
enum Move {
    Ask(Purpose),
    Release,
    /// The supervisor does what is due for this instance.
    Maintain(Process),
    /// A step that knows the instance only by its process, as a former holder's does.
    Look(Process),
    LoseTable,
    LoseRecords,
}

fn any_move() -> impl Strategy<Value = Move> {
    let instance = || prop::sample::select(vec![A, B]);
    prop_oneof![
        4 => Just(Move::Ask(Purpose::Explicit)),
        2 => Just(Move::Ask(Purpose::Implicit)),
        3 => Just(Move::Release),
        4 => instance().prop_map(Move::Maintain),
        1 => instance().prop_map(Move::Look),
        2 => Just(Move::LoseTable),
        1 => Just(Move::LoseRecords),
    ]
}

proptest! {
    #![proptest_config(crate::properties::seeded(600))]

    #[test]
    fn no_history_grants_a_used_instance(moves in prop::collection::vec(any_move(), 0..40)) {
        let mut case = Case::pool(&[A, B], true);
        // The test's own books: who has had each instance since its last reset.
        let mut used: Vec<(Process, Purpose)> = Vec::new();
        for (number, next) in moves.into_iter().enumerate() {
            case.memory.now = case.memory.now + Duration::from_millis(100);
            match next {
                Move::Ask(purpose) => {
                    let holder = number.to_string();
                    let Some(&granted) = case.ask_as(&holder, purpose, &[any()]).first() else {
                        case.step(Operation::Return(handle(&holder)));
                        continue;
                    };
                    let mut earlier = used.iter().filter(|it| it.0 == granted);
                    assert!(earlier.all(|it| [it.1, purpose] == [Purpose::Implicit; 2]));
                    used.push((granted, purpose));
                }
                Move::Release => {
                    let oldest = case.memory.table.leases.first().map(|it| it.handle().clone());
                    oldest.into_iter().for_each(|it| drop(case.step(Operation::Release(it))));
                }
                Move::Maintain(instance) if case.due(instance) == Some(Maintenance::Reset) => {
                    case.reset(instance);
                    assert_eq!(case.due(instance), None, "one reset was not enough");
                    used.retain(|it| it.0 != instance);
                }
                Move::Maintain(_) => {}
                Move::Look(instance) => {
                    let look = Operation::Look(vec![instance]);
                    lease::step(&mut case.memory, &look, Known::Some(&[])).unwrap();
                }
                Move::LoseTable => case.memory.table = Table::lost(),
                Move::LoseRecords => case.memory.records.clear(),
            }
        }
    }
}

#[test]
fn only_what_is_older_than_the_table_is_reset() {
    let mut case = Case::pool(&[A, B], true);
    case.memory.table = Table::lost();
    lease::begin_table(&mut case.memory).unwrap();
    case.memory.published.insert(B, case.memory.now);
    assert_eq!((case.ask("first", &[any()]), case.due(A)), (vec![B], Some(Maintenance::Reset)));
}

#[test]
fn a_lease_that_is_missing_from_a_table_calls_for_a_reset_too() {
    let mut case = Case::pool(&[A], true);
    case.ask("first", &[any()]);
    case.memory.table.leases.clear();
    assert_eq!((case.ask("next", &[any()]), case.due(A)), (vec![], Some(Maintenance::Reset)));
}

#[test]
fn an_instance_that_is_never_reset_is_granted_at_once() {
    for mut case in [Case::new(&[A], None), Case::pool(&[A], false)] {
        case.ask("first", &[any()]);
        case.pass(1);
        case.memory.table = Table::lost();
        assert_eq!(case.ask("next", &[any()]), [A]);
    }
}
