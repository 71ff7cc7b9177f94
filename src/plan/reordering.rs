//! How far a plan's own writes have put back in order what `--precondition` scattered.

use super::Step;
use super::fills::{ORDERED_SHARE_LIMIT, scattered_block, undo_scatter};
use crate::figures::SegmentFigures;
use crate::load::{Geometry, Stream};
use crate::units::Bytes;
use std::collections::BTreeMap;

/// Stands for the block of writes that go in sequence.
const IN_SEQUENCE: Bytes = Bytes(u64::MAX);

/// The bytes written since the drive last settled, by their block.
#[derive(Default)]
pub struct Reordering(BTreeMap<Bytes, u64>);

impl Reordering {
    pub fn add(&mut self, figures: &SegmentFigures) {
        for (stream, tally) in figures.segment.streams.iter().zip(&figures.totals.streams) {
            let block = if stream.writes_at_random() { stream.block } else { IN_SEQUENCE };
            *self.0.entry(block).or_default() += tally.operations.write.bytes;
        }
    }

    /// These streams have brought the drive to their steady state.
    pub fn settle(&mut self, streams: &[Stream]) {
        for stream in streams.iter().filter(|stream| stream.writes_at_random()) {
            if stream.has_whole_region() && stream.draws_evenly() {
                self.0.retain(|block, _| *block <= stream.block);
            }
        }
    }

    /// Whether the step's random writes would meet a tidier drive than they are to. Its own ordered writes are its load.
    pub fn flatters(&self, step: &Step, geometry: &Geometry) -> bool {
        let Some(own) = scattered_block(&step.streams) else { return false };
        let ordered: u64 = self.0.iter().filter(|(block, _)| **block > own).map(|(_, bytes)| bytes).sum();
        !undo_scatter(&step.streams, own)
            && ordered as f64 >= geometry.region.len as f64 * ORDERED_SHARE_LIMIT
    }
}
