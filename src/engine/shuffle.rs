//! A seeded order that visits each block once, and can be run backwards, with no table.

use serde::{Deserialize, Serialize};

const ROUNDS: u64 = 4;

/// A Feistel network over the next power of four, applied again until it lands in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shuffle {
    count: u64,
    half_bits: u32,
    seed: u64,
}

impl Shuffle {
    pub fn new(count: u64, seed: u64) -> Self {
        Self { count, half_bits: count.max(2).next_power_of_two().ilog2().div_ceil(2), seed }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    fn scramble(&self, half: u64, round: u64) -> u64 {
        let mixed = (half ^ self.seed.rotate_left(round as u32 * 16) ^ round << 56)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> (64 - self.half_bits)
    }

    fn walk(&self, mut value: u64, round_at: impl Fn(u64) -> u64) -> u64 {
        loop {
            let mut left = value >> self.half_bits;
            let mut right = value & ((1 << self.half_bits) - 1);
            for step in 0..ROUNDS {
                let mixed = left ^ self.scramble(right, round_at(step));
                left = right;
                right = mixed;
            }
            // Ending swapped makes the same rounds, in reverse, the inverse.
            value = right << self.half_bits | left;
            if value < self.count {
                return value;
            }
        }
    }

    /// The block that comes at `place`.
    pub fn block(&self, place: u64) -> u64 {
        self.walk(place, |step| step)
    }

    /// The place at which `block` comes.
    pub fn place(&self, block: u64) -> u64 {
        self.walk(block, |step| ROUNDS - 1 - step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn every_block_comes_once_and_is_found_again(count in 1u64..3000, seed: u64) {
            let shuffle = Shuffle::new(count, seed);
            prop_assert!((0..count).all(|place| shuffle.block(place) < count && shuffle.place(shuffle.block(place)) == place));
        }
    }
}
