//! How far a plan's own writes have put back in order what `--precondition` scattered.

use super::Step;
use super::fills::ORDERED_SHARE_LIMIT;
use crate::figures::SegmentFigures;
use crate::load::{Geometry, Stream};
use crate::units::Bytes;
use std::collections::BTreeMap;

/// Stands for the block of writes that go in sequence.
const IN_SEQUENCE: Bytes = Bytes(u64::MAX);

/// Bytes written, by their block.
type Written = BTreeMap<Bytes, u64>;

/// What has been written since the drive last settled.
#[derive(Default)]
pub struct Reordering {
    by_earlier_loads: Written,
    /// The latest load, which may be repeated, and whose own writes in order are a part of what it measures.
    load: Vec<Stream>,
    by_load: Written,
    by_step_in_hand: Written,
}

fn move_over(from: &mut Written, to: &mut Written) {
    for (block, bytes) in std::mem::take(from) {
        *to.entry(block).or_default() += bytes;
    }
}

impl Reordering {
    pub fn add(&mut self, figures: &SegmentFigures) {
        for (stream, tally) in figures.segment.streams.iter().zip(&figures.totals.streams) {
            let block = if stream.writes_at_random() { stream.block } else { IN_SEQUENCE };
            // A settling in the drive's own unit is what the preconditioning is made of.
            if !(figures.segment.prepares() && stream.may_write_mapping_units()) {
                *self.by_step_in_hand.entry(block).or_default() += tally.operations.write.bytes;
            }
        }
    }

    pub fn end_step(&mut self, step: &Step) {
        if self.load != step.streams {
            self.load.clone_from(&step.streams);
            move_over(&mut self.by_load, &mut self.by_earlier_loads);
        }
        move_over(&mut self.by_step_in_hand, &mut self.by_load);
    }

    /// These streams have brought the drive to their steady state.
    pub fn settle(&mut self, streams: &[Stream]) {
        for stream in streams.iter().filter(|stream| stream.writes_at_random()) {
            if stream.has_whole_region() && stream.draws_evenly() {
                self.by_earlier_loads.retain(|block, _| *block <= stream.block);
                self.by_load.retain(|block, _| *block <= stream.block);
            }
        }
    }

    /// Whether the random writes of the step that has just ended met a tidier drive than they were to.
    pub fn has_flattered(&self, geometry: &Geometry) -> bool {
        let blocks = self.load.iter().filter(|stream| stream.writes_at_random()).map(|stream| stream.block);
        let Some(own) = blocks.min() else { return false };
        let larger = self.by_earlier_loads.iter().filter(|(block, _)| **block > own);
        let ordered: u64 = larger.map(|(_, bytes)| bytes).sum();
        ordered as f64 >= geometry.region.len as f64 * ORDERED_SHARE_LIMIT
    }
}
