//! The order of writes that leaves a drive's flash as steady random writes would, after going through it once.
//!
//! Under greedy collection the newest flash is wholly valid, and the valid share falls with age along a known curve.
//! So the writes are cut into stages, and each stage writes again a share of the blocks of the stage before. Any
//! write's block follows from its number alone, so there is no table, and the order can be taken up at any place.

use crate::units::Percent;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const STAGES: u64 = 100;
const LEAST_STAGE_WRITES: u64 = 64;

#[derive(Clone, Copy, Debug)]
struct Stage {
    first_write: u64,
    writes: u64,
    /// Those of its writes that go to a block of the stage before.
    repeats: u64,
    /// Blocks that earlier stages wrote for the first time.
    fresh_before: u64,
}

#[derive(Debug)]
pub struct AgeingOrder {
    stages: Vec<Stage>,
    seed: u64,
}

/// `value * times / parts`, which could overflow on the way.
fn scale(value: u64, times: u64, parts: u64) -> u64 {
    (u128::from(value) * u128::from(times) / u128::from(parts)) as u64
}

impl AgeingOrder {
    /// As many as the flash holds.
    pub fn writes_for(blocks: u64, spare: Percent) -> u64 {
        blocks + (blocks as f64 * spare.fraction()) as u64
    }

    pub fn new(blocks: u64, spare: Percent, seed: u64) -> Self {
        let total = Self::writes_for(blocks, spare);
        let count = (total / LEAST_STAGE_WRITES).clamp(2, STAGES);
        let amplification = 0.5 / spare.fraction() + 0.7;
        let valid_when_collected = 1.0 - 1.0 / amplification;
        let stale_share =
            |stage: u64| 1.0 - valid_when_collected.powf(1.0 - stage as f64 / (count - 1) as f64);
        let all_stale: f64 = (0..count).map(stale_share).sum();
        let mut stages: Vec<Stage> = Vec::new();
        let mut stale_so_far = 0.0;
        let mut repeats_so_far = 0;
        for stage in 0..count {
            let first_write = scale(total, stage, count);
            let writes = scale(total, stage + 1, count) - first_write;
            // Scaled so that the writes that are not repeats come to exactly one for each block.
            let due = (stale_so_far / all_stale * (total - blocks) as f64).round() as u64;
            let room = stages.last().map_or(0, |before| before.writes.min(writes));
            let repeats = due.saturating_sub(repeats_so_far).min(room);
            stages.push(Stage { first_write, writes, repeats, fresh_before: first_write - repeats_so_far });
            repeats_so_far += repeats;
            stale_so_far += stale_share(stage);
        }
        Self { stages, seed }
    }

    /// Which block a write goes to, as a place in an order that has each block once.
    pub fn place_of(&self, write: u64) -> u64 {
        let mut index = self.stages.partition_point(|stage| stage.first_write <= write) - 1;
        let mut within = write - self.stages[index].first_write;
        loop {
            let stage = self.stages[index];
            // Repeats are spread evenly, both here and where they come from, or whole erase blocks would go stale.
            let repeat = scale(within, stage.repeats, stage.writes);
            if scale(within + 1, stage.repeats, stage.writes) == repeat {
                return stage.fresh_before + within - repeat;
            }
            index -= 1;
            let earlier_writes = self.stages[index].writes;
            let from = scale(repeat, earlier_writes, stage.repeats);
            let to = scale(repeat + 1, earlier_writes, stage.repeats);
            within = from
                + xxh3_64_with_seed(&(stage.first_write + repeat).to_le_bytes(), self.seed) % (to - from);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// For each block, the last write that went to it.
    fn last_writes(blocks: u64, spare: Percent) -> Vec<Option<u64>> {
        let order = AgeingOrder::new(blocks, spare, 7);
        let mut last = vec![None; blocks as usize];
        for write in 0..AgeingOrder::writes_for(blocks, spare) {
            last[(order.place_of(write) % blocks) as usize] = Some(write);
        }
        last
    }

    /// The expected shares are those of fio's table for the same spare shares.
    #[test]
    fn the_valid_share_rises_from_the_oldest_flash_to_the_newest_along_the_curve() {
        for (spare, oldest, middle) in [(7.0, 0.8725, 0.9347), (15.0, 0.7521, 0.8685), (28.0, 0.5977, 0.7751)]
        {
            let total = AgeingOrder::writes_for(400_000, Percent(spare));
            let mut valid = [0.0; 100];
            for write in last_writes(400_000, Percent(spare)) {
                valid[(write.unwrap() * 100 / total) as usize] += 100.0 / total as f64;
            }
            for (found, expected) in [(valid[0], oldest), (valid[50], middle), (valid[99], 1.0)] {
                assert!((found - expected).abs() < 0.003, "{spare}: {found} against {expected}");
            }
        }
    }

    #[test]
    fn a_122_tb_drive_takes_no_more_memory_and_ends_on_its_last_block() {
        let blocks = 122_880_000_000_000 / 4096;
        let order = AgeingOrder::new(blocks, Percent(14.5), 7);
        assert!(std::mem::size_of_val(order.stages.as_slice()) < 4096);
        let total = AgeingOrder::writes_for(blocks, Percent(14.5));
        assert_eq!((total - 9..total).map(|write| order.place_of(write)).max(), Some(blocks - 1));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn every_block_is_written(blocks in prop_oneof![1u64..40, 1u64..20_000], spare in 1.0..=100.0) {
            prop_assert!(last_writes(blocks, Percent(spare)).iter().all(Option::is_some));
        }
    }
}
