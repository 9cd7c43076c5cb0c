//! The oracle's own arithmetic of requests, by trying every assignment.

use super::{INSTANCES, Wish};

impl Wish {
    pub fn accepts(self, slot: usize) -> bool {
        match self {
            Self::Any => true,
            Self::Server => slot < INSTANCES / 2,
            Self::Player => slot >= INSTANCES / 2,
            Self::Named(only) => slot == only,
        }
    }
}

/// How many of `wishes` can each have one of `slots` to itself.
pub fn most_met(wishes: &[Wish], slots: &[usize]) -> usize {
    let Some((wish, rest)) = wishes.split_first() else { return 0 };
    let taking = |&slot: &usize| 1 + most_met(rest, &without(slots, &[slot]));
    let accepted = slots.iter().filter(|&&slot| wish.accepts(slot));
    accepted.map(taking).fold(most_met(rest, slots), usize::max)
}

pub fn all_met(wishes: &[Wish], slots: &[usize]) -> bool {
    most_met(wishes, slots) == wishes.len()
}

pub fn without(slots: &[usize], taken: &[usize]) -> Vec<usize> {
    slots.iter().copied().filter(|slot| !taken.contains(slot)).collect()
}
