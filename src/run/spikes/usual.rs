//! What is usual for a load: the middle one of its latest ticks.

use crate::units::Nanos;
use std::collections::VecDeque;

const TICKS_KEPT: usize = 300;
/// The middle is found again after this many ticks, and first after as many.
const TICKS_TO_LEARN: usize = 10;
/// For a segment that ends sooner.
const LEAST_TICKS: usize = 3;

#[derive(Default)]
pub struct Usual {
    ticks: VecDeque<Nanos>,
    since_learning: usize,
    pub value: Option<Nanos>,
}

impl Usual {
    pub fn add(&mut self, tick: Nanos) {
        if self.ticks.len() == TICKS_KEPT {
            self.ticks.pop_front();
        }
        self.ticks.push_back(tick);
        self.since_learning += 1;
        if self.since_learning == TICKS_TO_LEARN {
            self.learn();
        }
    }

    pub fn learn(&mut self) {
        if self.ticks.len() >= LEAST_TICKS {
            let mut ticks = Vec::from(self.ticks.clone());
            self.value = Some(*ticks.select_nth_unstable((self.ticks.len() - 1) / 2).1);
            self.since_learning = 0;
        }
    }
}
