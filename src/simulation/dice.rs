//! Every choice of a simulation comes from its seed.

use crate::units::Nanos;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use std::collections::HashMap;

pub struct Dice {
    random: Xoshiro256PlusPlus,
    /// Whether each feature that has come up is in this seed at all.
    swarm: HashMap<&'static str, bool>,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { random: Xoshiro256PlusPlus::seed_from_u64(seed), swarm: HashMap::new() }
    }

    pub fn below(&mut self, count: u64) -> u64 {
        self.random.next_u64() % count
    }

    pub fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    pub fn millis(&mut self, least: u64, most: u64) -> Nanos {
        Nanos::millis(least + self.below(most - least))
    }

    /// Each seed leaves half of the features out altogether, so that the rest meet often.
    pub fn wants(&mut self, feature: &'static str, percent: u64) -> bool {
        let is_in_seed = self.chance(50);
        *self.swarm.entry(feature).or_insert(is_in_seed) && self.chance(percent)
    }

    /// One of those that are in this seed, each named by its own words.
    pub fn pick_wanted(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let mut wanted = choices.to_vec();
        wanted.retain(|choice| self.wants(choice, 100));
        (!wanted.is_empty()).then(|| self.pick(&wanted))
    }
}
