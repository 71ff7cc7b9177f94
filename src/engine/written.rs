//! What each range of a target must hold, after all that the run has written.
//!
//! Verified writes go in passes over a fixed order of blocks, so a count of steps says which pass each block
//! holds, and whether that pass wrote it or trimmed it. Memory grows with the number of segments, and not with the size of the drive.

use super::offsets::BlockOrder;
use crate::load::Region;
use crate::payload::stamp::{ExpectedStamp, Stamp};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// One worker's verified writes in one segment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerifiedPasses {
    pub(super) order: BlockOrder,
    pub(super) first_pass: u64,
    /// The steps of the order that were taken.
    pub(super) steps: Range<u64>,
    /// The share of steps that are trims, as a threshold for 32 bits.
    pub(super) trim_odds: u64,
}

/// The blocks that one worker wrote: the first so many of its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrittenBlocks {
    pub order: BlockOrder,
    pub count: u64,
}

impl WrittenBlocks {
    pub fn bytes(&self) -> u64 {
        self.order.bytes_in(self.count)
    }
}

impl VerifiedPasses {
    pub(super) fn pass_of_step(&self, step: u64) -> u64 {
        self.first_pass + step / self.order.blocks
    }

    pub(super) fn trims_at(&self, step: u64) -> bool {
        self.trim_odds > 0 && xxh3_64_with_seed(&step.to_le_bytes(), self.first_pass) >> 32 < self.trim_odds
    }

    /// The latest step that went to the block at `offset`.
    pub(super) fn last_step_at(&self, offset: u64) -> Option<u64> {
        let place = self.order.place_of(offset)?;
        Some(self.steps.end.checked_sub(place + 1)? / self.order.blocks * self.order.blocks + place)
    }

    /// What its last step there left at `offset`, if it has been there.
    pub(super) fn left_at(&self, offset: u64, written: &WrittenRanges) -> Option<ExpectedStamp> {
        let last = self.last_step_at(offset)?;
        if last < self.steps.start {
            None
        } else if self.trims_at(last) {
            Some(ExpectedStamp::Trimmed)
        } else {
            Some(ExpectedStamp::Stamp(written.stamp(self.pass_of_step(last))))
        }
    }

    /// With the steps that it went on from, which the same step wrote before a pause.
    pub fn blocks(&self) -> WrittenBlocks {
        WrittenBlocks { order: self.order, count: self.steps.end.min(self.order.blocks) }
    }
}

/// What a sector must hold, and the offset up to which the same is true.
pub(super) struct Expectation {
    pub holds: ExpectedStamp,
    pub until: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly all are of the first kind")]
enum WriteLayer {
    Verified(VerifiedPasses),
    /// A new file's contents, which all have one stamp.
    LaidOut(Region, Stamp),
    /// Any sector here may have been replaced by one with no stamp.
    Unstamped(Region),
    /// Any part of a sector here may have been replaced.
    Torn(Region),
}

impl WriteLayer {
    fn region(&self) -> Region {
        match self {
            Self::Verified(passes) => passes.order.slice,
            Self::LaidOut(region, _) | Self::Unstamped(region) | Self::Torn(region) => *region,
        }
    }

    /// Whether nothing of an older layer shows through it.
    fn hides(&self, older: &Self) -> bool {
        match self {
            Self::Verified(VerifiedPasses { order, steps, .. })
                if steps.end - steps.start >= order.blocks =>
            {
                let covered = Region { start: order.slice.start, len: order.bytes_in(order.blocks) };
                let same_blocks = matches!(older, Self::Verified(passes) if passes.order == *order);
                same_blocks || covered.holds(older.region().start, older.region().len)
            }
            _ => self == older,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WrittenRanges {
    run: u64,
    next_pass: u64,
    /// The first pass since the run was last resumed, or 0.
    first_pass_after_gap: u64,
    /// Oldest first.
    layers: Vec<WriteLayer>,
    overflowed: bool,
}

impl WrittenRanges {
    /// Partial passes by one thread each. Past this, the oldest are forgotten.
    const LAYER_LIMIT: usize = 16_384;
    const UNRECORDED_PASSES: u64 = 1 << 32;

    pub fn new() -> Self {
        Self { run: crate::payload::run_number(), next_pass: 1, ..Self::default() }
    }

    pub(super) fn run(&self) -> u64 {
        self.run
    }

    pub(super) fn next_pass(&self) -> u64 {
        self.next_pass
    }

    pub(super) fn stamp(&self, pass: u64) -> Stamp {
        Stamp { run: self.run, pass }
    }

    /// Whether some blocks can no longer be told from stale ones.
    pub fn has_overflowed(&self) -> bool {
        self.overflowed
    }

    /// All that one worker needs, so that it does not search through the others' writes.
    pub(super) fn within(&self, slice: Region) -> Self {
        let layers = self.layers.iter().filter(|layer| layer.region().overlaps(slice));
        Self { layers: layers.cloned().collect(), ..*self }
    }

    pub(super) fn expected_at(&self, offset: u64) -> Expectation {
        let mut until = u64::MAX;
        let mut overwritten = false;
        for layer in self.layers.iter().rev() {
            let region = layer.region();
            if offset < region.start {
                until = until.min(region.start);
            }
            if !region.holds(offset, 1) {
                continue;
            }
            until = until.min(region.end());
            let left = match layer {
                WriteLayer::Verified(passes) => {
                    until = until.min(passes.order.block_end(offset));
                    passes.left_at(offset, self)
                }
                WriteLayer::LaidOut(_, stamp) => Some(ExpectedStamp::Stamp(*stamp)),
                WriteLayer::Unstamped(_) => {
                    overwritten = true;
                    None
                }
                WriteLayer::Torn(_) => return Expectation { holds: ExpectedStamp::Anything, until },
            };
            match left {
                Some(ExpectedStamp::Stamp(stamp)) if self.is_before_gap(stamp) => {
                    let holds =
                        ExpectedStamp::BeforeGap { stamp, run: self.run, may_be_unstamped: overwritten };
                    return Expectation { holds, until };
                }
                Some(ExpectedStamp::Stamp(stamp)) if overwritten => {
                    return Expectation { holds: ExpectedStamp::StampOrNone(stamp), until };
                }
                Some(holds) => return Expectation { holds, until },
                None => {}
            }
        }
        Expectation { holds: ExpectedStamp::Unknown, until }
    }

    fn is_before_gap(&self, stamp: Stamp) -> bool {
        self.first_pass_after_gap > 0 && (stamp.run != self.run || stamp.pass < self.first_pass_after_gap)
    }

    /// The run was cut off, and may have made more passes than were recorded.
    pub fn add_gap(&mut self) {
        self.next_pass += Self::UNRECORDED_PASSES;
        self.first_pass_after_gap = self.next_pass;
    }

    fn add(&mut self, layer: WriteLayer) {
        self.layers.retain(|older| !layer.hides(older));
        self.layers.push(layer);
        if self.layers.len() > Self::LAYER_LIMIT {
            self.layers.remove(0);
            self.overflowed = true;
        }
    }

    pub fn add_verified(&mut self, passes: VerifiedPasses) {
        self.next_pass = self.next_pass.max(passes.pass_of_step(passes.steps.end) + 1);
        if !passes.steps.is_empty() {
            self.add(WriteLayer::Verified(passes));
        }
    }

    pub fn add_layout(&mut self, region: Region, stamp: Stamp) {
        self.add(WriteLayer::LaidOut(region, stamp));
    }

    /// `whole_sectors` says that no write began or ended within a sector.
    pub fn add_unstamped(&mut self, region: Region, whole_sectors: bool) {
        self.add(if whole_sectors { WriteLayer::Unstamped(region) } else { WriteLayer::Torn(region) });
    }

    /// After a purge, which may leave zeros, the old data or older data still.
    pub fn forget(&mut self) {
        self.layers.clear();
    }
}
