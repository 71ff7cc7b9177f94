//! Where each I/O goes, and how large it is. Memory does not depend on the size of the drive, but for a random map.

use super::ageing::AgeingOrder;
use super::random_map::RandomMap;
use super::shuffle::Shuffle;
use super::tiling;
use crate::load::{Operation, Pattern, PerOperation, Region, Stream, Tiling};
use crate::units::{Bytes, Percent};
use rand_distr::{Distribution, Zipf};
use rand_xoshiro::{
    Xoshiro256PlusPlus,
    rand_core::{Rng, SeedableRng},
};
use serde::{Deserialize, Serialize};

pub type Random = Xoshiro256PlusPlus;

/// Uniform in `0..count`.
#[inline]
pub fn below(random: &mut Random, count: u64) -> u64 {
    ((u128::from(random.next_u64()) * u128::from(count)) >> 64) as u64
}

/// A share as a threshold for [`happens`].
pub fn odds(share: Percent) -> u64 {
    (share.fraction() * 2f64.powi(32)) as u64
}

#[inline]
pub fn happens(random: &mut Random, odds: u64) -> bool {
    random.next_u64() >> 32 < odds
}

/// Choices with their shares.
#[derive(Default)]
struct WeightedChoice<T>(Vec<(u64, T)>);

impl<T: Copy> WeightedChoice<T> {
    fn new(choices: impl Iterator<Item = (Percent, T)>) -> Self {
        let running = choices.scan(0.0, |sum, (share, choice)| {
            *sum += share.0;
            Some((odds(Percent(*sum)), choice))
        });
        Self(running.collect())
    }

    #[inline]
    fn pick(&self, random: &mut Random) -> Option<T> {
        let last = self.0.last()?;
        let draw = random.next_u64() >> 32;
        let place = self.0.partition_point(|(limit, _)| *limit <= draw);
        Some(self.0.get(place).unwrap_or(last).1)
    }
}

impl WeightedChoice<u32> {
    fn largest_within(&self, bytes: u64) -> Option<u64> {
        self.0.iter().map(|(_, size)| u64::from(*size)).filter(|size| *size <= bytes).max()
    }
}

/// A slice cut into blocks, in the order in which a pass takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockOrder {
    pub slice: Region,
    block: u64,
    pub blocks: u64,
    /// Of the blocks, or of a tiling's rows.
    shuffle: Option<Shuffle>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tiling: Option<Tiling>,
}

impl BlockOrder {
    pub fn new(stream: &Stream, slice: Region, seed: u64) -> Self {
        let block = stream.block.0;
        let tiling = Tiling::of(&stream.sizes);
        let mut order = Self { slice, block, blocks: 0, shuffle: None, tiling };
        // Only a pass takes in what is left after the last whole block.
        let unit = if stream.counts_passes() { 1 } else { stream.smallest_block().0 };
        let covered = slice.len / unit * unit;
        order.blocks = order.blocks_in(covered);
        if tiling.is_some() {
            order.slice.len = covered;
        }
        if stream.pattern == Pattern::Random {
            let count = tiling.map_or(order.blocks, |tiling| tiling.whole_rows_in(covered));
            order.shuffle = Some(Shuffle::new(count, seed));
        }
        order
    }

    /// From the start of the slice.
    fn start_of(&self, block: u64) -> u64 {
        self.tiling.as_ref().map_or(block * self.block, |tiling| tiling.start_of(block))
    }

    fn block_at(&self, within: u64) -> u64 {
        self.tiling.as_ref().map_or(within / self.block, |tiling| tiling.block_at(within))
    }

    /// The blocks that the first so many bytes reach into.
    fn blocks_in(&self, bytes: u64) -> u64 {
        bytes.checked_sub(1).map_or(0, |last| self.block_at(last) + 1)
    }

    /// The offset and length of step `count`, which goes on from pass to pass.
    pub fn at(&self, count: u64) -> (u64, u32) {
        let place = count % self.blocks;
        let block = match self.shuffle {
            Some(rows) if self.tiling.is_some() => tiling::shuffled_block(rows, place),
            Some(blocks) => blocks.block(place),
            None => place,
        };
        let within = self.start_of(block);
        (self.slice.start + within, (self.start_of(block + 1).min(self.slice.len) - within) as u32)
    }

    /// Where in a pass the byte at `offset` comes.
    pub fn place_of(&self, offset: u64) -> Option<u64> {
        let block =
            self.block_at(offset.checked_sub(self.slice.start).filter(|within| *within < self.slice.len)?);
        (block < self.blocks).then(|| match self.shuffle {
            Some(rows) if self.tiling.is_some() => tiling::shuffled_place(rows, block),
            Some(blocks) => blocks.place(block),
            None => block,
        })
    }

    /// Where the block that holds the byte at `offset` ends.
    pub fn block_end(&self, offset: u64) -> u64 {
        self.slice.start + self.start_of(self.block_at(offset - self.slice.start) + 1)
    }

    /// The bytes that the first so many steps of a pass move. The slice's last block may be short.
    pub fn bytes_in(&self, steps: u64) -> u64 {
        let lacking = self.start_of(self.blocks).saturating_sub(self.slice.len);
        let has_last_block = self.place_of(self.slice.end() - 1).is_some_and(|place| place < steps);
        self.start_of(steps) - if has_last_block { lacking } else { 0 }
    }

    /// The steps that moved so many bytes.
    pub fn steps_in(&self, bytes: u64) -> u64 {
        let pass = self.slice.len.min(self.start_of(self.blocks));
        bytes / pass * self.blocks + self.blocks_in(bytes % pass)
    }
}

enum OffsetPattern {
    /// One size anywhere: the common case, kept to a multiplication.
    Uniform {
        places: u64,
    },
    Random,
    /// Each pass draws from a seed of its own, so that its map can be made again after a pause.
    Mapped {
        seed: u64,
        random: Random,
    },
    /// A rank is drawn, and the shuffle scatters the ranks over the slice.
    Skewed {
        ranks: Zipf<f64>,
        places: Shuffle,
    },
    /// Each operation keeps its own place.
    Sequential {
        cursors: PerOperation<u64>,
        jump_odds: PerOperation<u64>,
        /// The one whose place they all take, where they are to cover the slice together.
        covers_as: Option<Operation>,
    },
    Once {
        order: BlockOrder,
        count: u64,
    },
    Ageing {
        ageing: AgeingOrder,
        order: BlockOrder,
        count: u64,
    },
}

/// Where a sequential walk has got to.
#[derive(Clone, Copy, Debug)]
pub struct SequentialPosition {
    slice: Region,
    cursors: PerOperation<u64>,
}

pub struct OffsetGenerator {
    slice: Region,
    block: u32,
    align: u64,
    is_backward: bool,
    /// A walk of mixed sizes leaves no gaps, though one size be no multiple of another.
    is_packed: bool,
    /// A walk that ends by its work takes a smaller size of its mix, so as to reach the end of its slice.
    fits_last_size: bool,
    sizes: PerOperation<WeightedChoice<u32>>,
    /// Coarser than `align` for a direction whose own sizes are all larger.
    own_aligns: PerOperation<u64>,
    zones: WeightedChoice<Region>,
    map: Option<Box<RandomMap>>,
    walk: OffsetPattern,
}

/// Where a random I/O may begin. As in fio, an alignment's whole step must fit, even where the block is smaller.
fn places_in(len: u64, block: u64, align: u64) -> u64 {
    len.saturating_sub(block.max(align)) / align + 1
}

impl OffsetGenerator {
    /// Goes on as if `done_bytes` had been moved.
    pub fn new(stream: &Stream, slice: Region, seed: u64, done_bytes: u64) -> Self {
        let align = stream.align.unwrap_or(stream.smallest_block()).0;
        let mut share_before = 0.0;
        let zones = stream.zones.iter().map(|zone| {
            let edge = |share: f64| ((slice.len as f64 * share) as u64).min(slice.len) / align * align;
            let start = edge(share_before);
            share_before += zone.space.fraction();
            // fio rounds the start and the length down apart.
            (zone.ios, Region { start, len: edge(zone.space.fraction()) })
        });
        let zones = WeightedChoice::new(zones);
        let sizes_of = |operation| stream.sizes.iter().filter(move |size| size.is_for(operation));
        let sizes = PerOperation::from_fn(|operation| {
            WeightedChoice::new(sizes_of(operation).map(|size| (size.ios, size.block.0 as u32)))
        });
        let own_aligns = PerOperation::from_fn(|operation| {
            stream.align.or(sizes_of(operation).map(|size| size.block).min()).map_or(align, |own| own.0)
        });
        let map =
            if stream.uses_random_map() { RandomMap::new(slice.len, own_aligns, done_bytes) } else { None };
        let first_operation = Operation::ALL.into_iter().find(|operation| stream.does(*operation));
        let is_packed = !stream.sizes.is_empty() && stream.align.is_none();
        let walk = match stream.pattern {
            _ if stream.is_tiled() => {
                let order = BlockOrder::new(stream, slice, seed);
                OffsetPattern::Once { order, count: order.steps_in(done_bytes) }
            }
            Pattern::Sequential => {
                // Unless it covers the slice, a lap leaves out a last block that is short.
                let mut lap = slice.len;
                if stream.sizes.is_empty() {
                    let order = BlockOrder::new(stream, slice, seed);
                    lap = order.bytes_in(order.blocks);
                }
                let align = if stream.counts_passes() || is_packed { 1 } else { align };
                let cursors = PerOperation::from_fn(|_| (done_bytes % lap.max(1)).next_multiple_of(align));
                OffsetPattern::Sequential {
                    cursors,
                    jump_odds: PerOperation::from_fn(|operation| odds(stream.jumps_of(operation))),
                    covers_as: first_operation.filter(|_| stream.counts_passes()),
                }
            }
            Pattern::Random if let Some(spare) = stream.spare => {
                let order = BlockOrder::new(stream, slice, seed);
                let ageing = AgeingOrder::new(order.blocks, spare, seed);
                OffsetPattern::Ageing { ageing, order, count: done_bytes / stream.block.0 }
            }
            Pattern::Random if stream.visits_once() => {
                let order = BlockOrder::new(stream, slice, seed);
                OffsetPattern::Once { order, count: order.steps_in(done_bytes) }
            }
            Pattern::Random if let Some(map) = &map => {
                OffsetPattern::Mapped { seed, random: Random::seed_from_u64(seed ^ map.pass()) }
            }
            Pattern::Random if stream.sizes.is_empty() && stream.zones.is_empty() => {
                OffsetPattern::Uniform { places: places_in(slice.len, stream.block.0, align) }
            }
            Pattern::Random => OffsetPattern::Random,
        };
        let mut offsets = Self {
            slice,
            block: stream.block.0 as u32,
            align,
            is_backward: stream.backward,
            is_packed,
            fits_last_size: stream.amount.is_some(),
            sizes,
            own_aligns,
            zones,
            map: map.map(Box::new),
            walk,
        };
        // Only a stream that ends by its work is meant to reach every block.
        if let Some(operation) = first_operation
            && stream.amount.is_some()
        {
            offsets.make_map_again(operation);
        }
        offsets
    }

    fn make_map_again(&mut self, operation: Operation) {
        let (OffsetPattern::Mapped { .. }, Some(map)) = (&self.walk, &mut self.map) else { return };
        let mut left = map.rewind();
        let mut unused = Random::seed_from_u64(0);
        while left > 0 {
            let (_, len) = self.next(&mut unused, operation);
            left = left.saturating_sub(len.into());
        }
    }

    /// Draws from a Zipf distribution from here on. `seed` says which places are hot.
    pub fn skew(&mut self, theta: f64, smallest_block: Bytes, seed: u64) {
        let places = places_in(self.slice.len, smallest_block.0, self.align);
        if let Ok(ranks) = Zipf::new(places as f64, theta) {
            self.walk = OffsetPattern::Skewed { ranks, places: Shuffle::new(places, seed) };
        }
    }

    /// Takes the blocks of another job's order, from the step given.
    pub fn retrace(&mut self, order: BlockOrder, count: u64) {
        self.walk = OffsetPattern::Once { order, count };
    }

    pub fn bookmark(&self) -> Option<SequentialPosition> {
        let OffsetPattern::Sequential { cursors, .. } = self.walk else { return None };
        Some(SequentialPosition { slice: self.slice, cursors })
    }

    /// Goes on from where another walk of the same slice stopped, so that turning a dial does not read or
    /// write the same blocks again.
    pub fn follow(&mut self, earlier: SequentialPosition) {
        if let OffsetPattern::Sequential { cursors, .. } = &mut self.walk
            && self.slice == earlier.slice
        {
            *cursors =
                PerOperation::from_fn(|operation| earlier.cursors[operation].next_multiple_of(self.align));
        }
    }

    #[inline(always)]
    pub fn next(&mut self, random: &mut Random, operation: Operation) -> (u64, u32) {
        match self.walk {
            OffsetPattern::Uniform { places } => {
                (self.slice.start + below(random, places) * self.align, self.block)
            }
            _ => {
                let len = self.draw_size(random, operation);
                self.next_of_size(random, operation, len)
            }
        }
    }

    pub fn draw_size(&self, random: &mut Random, operation: Operation) -> u32 {
        self.sizes[operation].pick(random).unwrap_or(self.block)
    }

    #[inline(never)]
    pub fn next_of_size(&mut self, random: &mut Random, operation: Operation, len: u32) -> (u64, u32) {
        let mut len = u64::from(len);
        let slice = self.slice;
        let align = self.own_aligns[operation];
        let mut anywhere = |random: &mut Random, len: u64| {
            if let Some(map) = &mut self.map {
                return map.place(operation, below(random, slice.len / align) * align, len);
            }
            let zone = self.zones.pick(random).unwrap_or(Region { start: 0, len: slice.len });
            let within = zone.start + below(random, places_in(zone.len, len, align)) * align;
            (within.min((slice.len - len) / align * align), len)
        };
        let within = match &mut self.walk {
            OffsetPattern::Once { order, count } => {
                *count += 1;
                return order.at(*count - 1);
            }
            OffsetPattern::Ageing { ageing, order, count } => {
                *count += 1;
                return order.at(ageing.place_of(*count - 1));
            }
            OffsetPattern::Sequential { cursors, jump_odds, covers_as } => {
                let align = if covers_as.is_some() || self.is_packed { 1 } else { align };
                let cursor = &mut cursors[covers_as.unwrap_or(operation)];
                if jump_odds[operation] > 0 && happens(random, jump_odds[operation]) {
                    (*cursor, len) = anywhere(random, len);
                }
                match slice.len.saturating_sub(*cursor) {
                    left if left >= len => {}
                    left if left > 0 && covers_as.is_some() => len = left,
                    left if self.fits_last_size
                        && let Some(size) = self.sizes[operation].largest_within(left) =>
                    {
                        len = size;
                    }
                    _ => *cursor = 0,
                }
                let place = std::mem::replace(cursor, (*cursor + len).next_multiple_of(align));
                if self.is_backward { (slice.len - place - len) / align * align } else { place }
            }
            OffsetPattern::Skewed { ranks, places } => {
                let place = places.block((ranks.sample(random) as u64 - 1).min(places.count() - 1));
                (place * self.align).min(slice.len - len) / align * align
            }
            OffsetPattern::Mapped { random, .. } => {
                let drawn = self.sizes[operation].pick(random).unwrap_or(self.block);
                let (within, placed) = anywhere(random, drawn.into());
                len = placed;
                within
            }
            OffsetPattern::Random | OffsetPattern::Uniform { .. } => anywhere(random, len).0,
        };
        if let Some(map) = &mut self.map
            && map.count(len)
            && let OffsetPattern::Mapped { seed, random } = &mut self.walk
        {
            *random = Random::seed_from_u64(*seed ^ map.pass());
        }
        (slice.start + within, len as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::stream;
    use proptest::prelude::*;

    fn drawn(settings: &str, slice: Region, count: usize) -> Vec<(u64, u32)> {
        let mut offsets = OffsetGenerator::new(&stream(settings), slice, 1, 0);
        let mut random = Random::seed_from_u64(1);
        (0..count).map(|_| offsets.next(&mut random, Operation::Read)).collect()
    }

    #[test]
    fn a_122_tb_drive_is_covered_evenly() {
        let slice = Region { start: 0, len: 122_880_000_000_000 };
        let mut hundredths = [0f64; 100];
        for (offset, _) in &drawn("", slice, 200_000) {
            hundredths[(offset / (slice.len / 100)) as usize] += 1.0;
        }
        let chi_squared: f64 = hundredths.iter().map(|count| (count - 2000.0).powi(2) / 2000.0).sum();
        assert!((50.0..160.0).contains(&chi_squared), "{chi_squared}");
    }

    #[test]
    fn zones_sizes_and_jumps_get_their_shares() {
        let slice = Region { start: 0, len: 100 << 24 };
        let ios = drawn("bs 512/25:8k/75, align 4k, zones 50/5:30/15:20/80", slice, 100_000);
        let share =
            |of: &dyn Fn(&(u64, u32)) -> bool| (ios.iter().filter(|io| of(io)).count() as f64 / 1e3).round();
        assert_eq!(
            [share(&|io| io.0 < 5 << 24), share(&|io| io.0 >= 20 << 24), share(&|io| io.1 == 512)],
            [50.0, 20.0, 25.0]
        );
        let walked = drawn("pattern seq, jumps 10", slice, 100_000);
        assert_eq!(
            (walked.windows(2).filter(|pair| pair[1].0 != pair[0].0 + 4096).count() as f64 / 1e3).round(),
            10.0
        );
    }

    #[test]
    fn zipf_gives_each_rank_its_share_and_scatters_the_hot_blocks_over_122_tb() {
        const DRAWS: usize = 200_000;
        let slice = Region { start: 0, len: 122_880_000_000_000 };
        let mut offsets = OffsetGenerator::new(&stream(""), slice, 1, 0);
        offsets.skew(2.0, Bytes::kib(4), 7);
        let mut random = Random::seed_from_u64(1);
        let mut counts = std::collections::HashMap::<u64, usize>::new();
        for _ in 0..DRAWS {
            *counts.entry(offsets.next(&mut random, Operation::Read).0).or_default() += 1;
        }
        let mut hottest: Vec<(u64, usize)> = counts.into_iter().collect();
        hottest.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        // With an exponent of 2, the shares are 6 / (pi k)^2.
        for (rank, (_, count)) in (1..=5).zip(&hottest) {
            let expected = DRAWS as f64 * 6.0 / (std::f64::consts::PI * f64::from(rank)).powi(2);
            assert!((*count as f64 / expected - 1.0).abs() < 0.05, "rank {rank}: {count} against {expected}");
        }
        let quarters: std::collections::HashSet<u64> =
            hottest[..30].iter().map(|(offset, _)| offset / (slice.len / 4)).collect();
        assert_eq!(quarters.len(), 4);
    }

    #[test]
    fn reads_and_writes_may_each_have_sizes_and_an_alignment_of_their_own() {
        let mut offsets =
            OffsetGenerator::new(&stream("bs r4k/100:w64k/100"), Region { start: 0, len: 1 << 30 }, 1, 0);
        let mut random = Random::seed_from_u64(1);
        for (operation, block) in [(Operation::Read, 4096), (Operation::Write, 65_536)] {
            let ios: Vec<_> = (0..100).map(|_| offsets.next(&mut random, operation)).collect();
            assert!(ios.iter().all(|(offset, len)| *len == block && offset % u64::from(block) == 0));
            assert!(ios.iter().any(|(offset, _)| offset % u64::from(block * 2) != 0));
        }
    }

    #[test]
    fn a_backward_walk_begins_at_the_last_whole_block_and_goes_round() {
        let ios = drawn("pattern seq, backward on", Region { start: 4096, len: 12_800 }, 4);
        assert_eq!(ios, [(12_288, 4096), (8192, 4096), (4096, 4096), (12_288, 4096)]);
    }

    #[test]
    fn a_pass_covers_a_tail_shorter_than_a_block() {
        let slice = Region { start: 4096, len: 20_480 };
        for settings in ["pattern seq, bs 8k, passes 1", "once on, bs 8k, passes 1"] {
            let mut ios = drawn(settings, slice, 3);
            ios.sort_unstable();
            assert_eq!(ios, [(4096, 8192), (12_288, 8192), (20_480, 4096)]);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn mixed_sizes_that_visit_each_block_once_cover_the_slice_and_can_be_found_again(
            sectors in 40u64..9000, seed: u64, pattern in prop::sample::select(vec!["random", "seq"]),
        ) {
            let slice = Region { start: 4096, len: sectors * 512 };
            let order = BlockOrder::new(&stream(&format!("bs 512/50:4k/30:16k/20, once on, pattern {pattern}")), slice, seed);
            let mut blocks = Vec::new();
            let mut bytes = 0;
            for step in 0..order.blocks {
                let (offset, len) = order.at(step);
                prop_assert_eq!((order.bytes_in(step), order.steps_in(bytes)), (bytes, step));
                prop_assert_eq!(order.place_of(offset + u64::from(len) - 1), Some(step));
                bytes += u64::from(len);
                blocks.push((offset, u64::from(len)));
            }
            blocks.sort_unstable();
            prop_assert!(blocks.windows(2).all(|pair| pair[0].0 + pair[0].1 == pair[1].0));
            prop_assert_eq!((blocks[0].0, bytes), (slice.start, slice.len));
        }

        #[test]
        fn a_random_map_gives_each_block_once_in_each_pass(blocks in 32u64..20_000) {
            let slice = Region { start: 4096, len: blocks * 512 };
            let mut ios = drawn("bs 512/50:4k/30:16k/20, random_map on", slice, 2 * blocks as usize).into_iter();
            for _pass in 0..2 {
                let mut unread: std::collections::HashSet<u64> = (slice.start..slice.end()).step_by(512).collect();
                while !unread.is_empty() {
                    let (offset, len) = ios.next().unwrap();
                    prop_assert!((1..=16_384).contains(&len));
                    prop_assert!((offset..offset + u64::from(len)).step_by(512).all(|sector| unread.remove(&sector)));
                }
            }
        }

        #[test]
        fn a_random_map_goes_on_after_a_pause_as_if_there_had_been_none(before in 0usize..500) {
            let settings = "bs 512/50:4k/30:16k/20, random_map on, fills 9";
            let slice = Region { start: 0, len: 1 << 18 };
            let ios = drawn(settings, slice, before + 100);
            let done_bytes = ios[..before].iter().map(|(_, len)| u64::from(*len)).sum();
            let mut offsets = OffsetGenerator::new(&stream(settings), slice, 1, done_bytes);
            for io in &ios[before..] {
                prop_assert_eq!(offsets.next(&mut Random::seed_from_u64(7), Operation::Read), *io);
            }
        }

        #[test]
        fn offsets_are_aligned_and_inside(
            start in 0u64..1 << 36, sectors in 16u64..5000, block in 1u64..=16, align in 1u64..40,
            shape in prop::sample::select(vec!["", "pattern seq", "pattern seq, jumps 30", "zones 90/1:10/99", "bs 512/50:8k/50"]),
        ) {
            let slice = Region { start: start * 512, len: sectors * 512 };
            for (offset, len) in drawn(&format!("bs {}, align {}, {shape}", block * 512, align * 512), slice, 300) {
                prop_assert!(slice.holds(offset, len.into()) && (offset - slice.start).is_multiple_of(align * 512));
            }
        }
    }
}
