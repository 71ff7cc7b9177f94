//! How many I/Os go to the kernel in one call.
//!
//! The drive sees none of a batch until all of it is made, so small ones keep it busy. Large ones save calls, which
//! matters only where the processor is the limit. A queue that never fills shows that it is. So the size follows from
//! what the load does anyway, and no other size is ever tried on it.

use crate::load::{Pattern, Stream};
use crate::units::Bytes;

pub const LARGEST_BATCH: u32 = 64;
/// Past this, making the data takes longer than the calls that are saved.
const MOST_BYTES: Bytes = Bytes::kib(256);
/// A drive with a deep queue does not miss this share of it.
const SHARE_NOT_MISSED: u32 = 16;
const LEAST_IOS_OBSERVED: u32 = 64;

pub struct BatchSize {
    size: u32,
    least: u32,
    most: u32,
    /// Enough to fill the queue twice over.
    ios_observed: u32,
    ios_left: u32,
    has_filled_queue: bool,
}

impl BatchSize {
    pub fn of(stream: &Stream, depth: u32) -> Self {
        // The block layer would join neighbours that come in one call, and the drive would see fewer and larger I/Os.
        let has_neighbours = stream.pattern == Pattern::Sequential;
        let limit = if has_neighbours { 1 } else { stream.batch.unwrap_or(LARGEST_BATCH) };
        Self::new(depth, Bytes(stream.mean_block_bytes() as u64), limit)
    }

    fn new(depth: u32, block: Bytes, limit: u32) -> Self {
        let by_bytes = (MOST_BYTES.0 / block.0.max(1)).clamp(1, LARGEST_BATCH.into()) as u32;
        // Half of the depth cannot fill the queue unless the drive still has the other half.
        let most = (depth / 2).min(limit).clamp(1, by_bytes);
        let least = (depth / SHARE_NOT_MISSED).clamp(1, most.div_ceil(4));
        let ios_observed = (depth * 2).max(LEAST_IOS_OBSERVED);
        Self { size: least, least, most, ios_observed, ios_left: ios_observed, has_filled_queue: false }
    }

    #[inline]
    pub fn within(&self, room: u32) -> u32 {
        self.size.min(room)
    }

    /// `room` is what the queue had before they were issued.
    #[inline]
    pub fn observe(&mut self, issued: u32, room: u32) {
        self.has_filled_queue |= issued == room;
        self.ios_left = self.ios_left.saturating_sub(issued);
        if self.ios_left == 0 {
            let wanted = if self.has_filled_queue { self.size / 2 } else { self.size * 2 };
            self.size = wanted.clamp(self.least, self.most);
            self.ios_left = self.ios_observed;
            self.has_filled_queue = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Issues for a while to a drive that completes, between two calls, what `completes` says of those that it has.
    fn settle(batch: &mut BatchSize, depth: u32, completes: fn(u32) -> u32) -> u32 {
        let mut in_flight = 0;
        for _ in 0..50_000 {
            let room = depth - in_flight;
            let issued = batch.within(room);
            batch.observe(issued, room);
            in_flight += issued;
            in_flight -= if in_flight == depth { completes(in_flight).max(1) } else { completes(in_flight) };
        }
        batch.size
    }

    #[test]
    fn it_grows_while_the_drive_waits_for_us_and_shrinks_while_we_wait_for_the_drive() {
        for (depth, largest, smallest) in [(1, 1, 1), (8, 4, 1), (32, 16, 2), (128, 64, 8), (4096, 64, 16)] {
            let mut batch = BatchSize::new(depth, Bytes::kib(4), LARGEST_BATCH);
            assert_eq!(settle(&mut batch, depth, |in_flight| in_flight), largest);
            assert_eq!(settle(&mut batch, depth, |_| 0), smallest);
        }
        for (block, limit) in [(Bytes::mib(1), LARGEST_BATCH), (Bytes::kib(4), 1)] {
            assert_eq!(settle(&mut BatchSize::new(128, block, limit), 128, |in_flight| in_flight), 1);
        }
    }
}
