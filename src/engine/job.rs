//! A load, dealt out among workers.

use super::{Ledger, Order};
use crate::load::{Amount, Region, Stream};
use crate::record::SegmentId;
use crate::target::Handle;
use crate::units::Nanos;
use anyhow::Result;
use std::sync::Arc;

/// One worker's share of one stream.
pub struct Job {
    pub segment: SegmentId,
    pub worker: usize,
    pub stream_index: usize,
    pub stream: Stream,
    /// This worker's place among the stream's, and their number.
    pub rank: (u32, u32),
    pub depth: u32,
    pub slice: Region,
    pub quota: Quota,
    pub duration: Option<Nanos>,
    pub done_bytes: u64,
    pub rewind: bool,
    /// Fixed for the run, so that passes keep their order from step to step.
    pub course_seed: u64,
    pub seed: u64,
    pub handle: Arc<Handle>,
    pub ledger: Arc<Ledger>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub bytes: u64,
    pub ios: u64,
}

/// Shares differ by one at most, and add up exactly.
fn share(total: u64, rank: u32, count: u32) -> u64 {
    total / u64::from(count) + u64::from(u64::from(rank) < total % u64::from(count))
}

pub fn deal(order: &Order, thread_per_io: bool) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for (stream_index, (stream, handle)) in order.streams.iter().enumerate() {
        let count = if thread_per_io { stream.depth() } else { stream.threads };
        for rank in 0..count {
            let worker = jobs.len();
            let region = stream.region_of_thread(&order.geometry, rank % stream.threads)?;
            let slice = if stream.partitioned() { region.part(rank, count, stream.block.0) } else { region };
            let done_bytes = order.resume.get(worker).copied().unwrap_or(0);
            let (block, unlimited) = (stream.smallest_block().0, Quota { bytes: u64::MAX, ios: u64::MAX });
            let quota = match (stream.amount, stream.amount_bytes(&order.geometry)) {
                (Some(Amount::Ios(ios)), _) => {
                    let done = (done_bytes as f64 / stream.mean_block_bytes()).round() as u64;
                    Quota { ios: share(ios, rank, count).saturating_sub(done), ..unlimited }
                }
                (Some(Amount::Passes(passes)), _) if stream.partitioned() => {
                    Quota { bytes: slice.len.saturating_mul(passes.into()), ..unlimited }
                }
                (Some(Amount::Fills(fills)), _) => {
                    let blocks = (fills * (region.len / block) as f64) as u64;
                    Quota { bytes: share(blocks.max(1), rank, count).saturating_mul(block), ..unlimited }
                }
                (_, Some(bytes)) => Quota {
                    bytes: share(bytes.0.div_ceil(block).max(1), rank, count).saturating_mul(block),
                    ..unlimited
                },
                (_, None) => unlimited,
            };
            jobs.push(Job {
                segment: order.segment,
                worker,
                stream_index,
                stream: stream.clone(),
                rank: (rank, count),
                depth: share(stream.depth().into(), rank, count) as u32,
                slice,
                quota,
                duration: order.duration.into_iter().chain(stream.duration).min(),
                done_bytes,
                rewind: order.rewind,
                course_seed: order.seed.wrapping_add(worker as u64).wrapping_mul(0x2545_f491_4f6c_dd1d),
                seed: order.seed ^ (order.segment as u64) << 32 ^ (worker as u64) << 16,
                handle: handle.clone(),
                ledger: order.ledger.clone(),
            });
        }
    }
    Ok(jobs)
}
