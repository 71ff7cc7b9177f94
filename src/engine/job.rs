//! A load, dealt out among workers.

use super::ageing::AgeingOrder;
use super::offsets::BlockOrder;
use super::player::SharedFeed;
use super::scheduled_work::{MovedIo, ScheduledWork, schedule_work};
use super::weights::WeightedShare;
use super::{CutWork, LoadSpec, Rhythm, ThreadDetail, WrittenBlocks, WrittenRanges};
use crate::load::{Geometry, Region, Stream, VerifyInterval, WorkAmount};
use crate::record::{SegmentId, TrimMethod};
use crate::target::TargetHandle;
use crate::trace::{TraceFeed, TracePlace};
use crate::units::Nanos;
use anyhow::{Context, Result};
use std::sync::{Arc, Mutex};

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
    /// The whole run's.
    pub geometry: Geometry,
    pub quota: Quota,
    /// From the start of the segment, and so with its stream's delay.
    pub duration: Option<Nanos>,
    pub trim_method: TrimMethod,
    pub done_bytes: u64,
    pub done_bytes_of_stream: u64,

    pub done_ios: u64,
    pub verified_steps: u64,
    pub rhythm: Rhythm,
    pub rewind: bool,
    /// Fixed for the run, so that passes keep their order from step to step.
    pub order_seed: u64,
    /// The same for every worker, so that all find the same blocks hot.
    pub run_seed: u64,
    pub seed: u64,
    pub handle: Arc<TargetHandle>,
    /// Where the handle's file begins, in a target of several.
    pub file_start: u64,
    pub thread_detail: Option<ThreadDetail>,
    /// Empty unless it verifies.
    pub written: WrittenRanges,
    /// The blocks to read, where it reads back another job's writes.
    pub retrace: Option<WrittenBlocks>,
    pub periods: Vec<Nanos>,
    /// How long its step ran before this segment.
    pub elapsed: Nanos,
    /// Where its stream replays a trace.
    pub feed: Option<SharedFeed>,
    pub replayed: TracePlace,
    pub cut: Option<CutWork>,
    pub scheduled_work: Option<ScheduledWork>,
    pub moved_io: Option<MovedIo>,
    pub share: Option<WeightedShare>,
}

impl Job {
    /// The same for all of its stream's workers.
    pub fn stream_seed(&self) -> u64 {
        !self.run_seed ^ (self.segment as u64) << 32 ^ (self.stream_index as u64) << 8
    }
    /// So many steps behind its writes it reads them back, if it does.
    pub fn read_back_interval(&self) -> Option<u64> {
        if !self.stream.reads_back_as_it_goes() {
            return None;
        }
        // No more than a pass, so that each block is read before it is written again.
        let blocks = BlockOrder::new(&self.stream, self.slice, self.order_seed).blocks;
        Some(match self.stream.verify_every? {
            VerifyInterval::Writes(writes) => u64::from(writes).clamp(1, blocks),
            VerifyInterval::Pass => blocks,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub bytes: u64,
    pub ios: u64,
}

impl Quota {
    pub const UNLIMITED: Self = Self { bytes: u64::MAX, ios: u64::MAX };
}

/// Shares differ by one at most, and add up exactly.
fn share(total: u64, rank: u32, count: u32) -> u64 {
    total / u64::from(count) + u64::from(u64::from(rank) < total % u64::from(count))
}

/// A witness's orders are worked out from this again, by any later release.
pub fn order_seed(run_seed: u64, worker: usize) -> u64 {
    run_seed.wrapping_add(worker as u64).wrapping_mul(0x2545_f491_4f6c_dd1d)
}

/// A load must not find its blocks in a cache because an earlier one took them in the same order. A check must find them.
fn seed_of_orders(stream: &Stream, load: &LoadSpec<'_>) -> u64 {
    if stream.verify || load.cut.is_some() {
        return load.seed;
    }
    let own = load.seed ^ load.place;
    if load.is_warm_up { !own } else { own }
}

fn feed_for(stream: &Stream, load: &LoadSpec<'_>) -> Result<Option<SharedFeed>> {
    let Some(replay) = &stream.replay else { return Ok(None) };
    let trace =
        load.trace.clone().with_context(|| format!("the trace {} has not been read", replay.name()))?;
    let from = load.resume.replayed.unwrap_or_default();
    let feed = TraceFeed::start(trace, replay, from, stream.region(&load.geometry)?, load.geometry.sector)?;
    Ok(Some(Arc::new(Mutex::new(feed))))
}

pub fn deal(load: &LoadSpec<'_>, thread_per_io: bool) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    let weights = Arc::default();
    for (stream_index, (stream, handle)) in load.streams.iter().enumerate() {
        let count = stream.workers(thread_per_io);
        let feed = feed_for(stream, load)?;
        let done_bytes_of_stream = load.resume.done_bytes.iter().skip(jobs.len()).take(count as usize).sum();
        for rank in 0..count {
            let worker = jobs.len();
            let region = stream.region_of_thread(&load.geometry, rank % stream.threads)?;
            let slice = stream.slice_of_worker(&load.geometry, rank, count)?;
            let done_bytes = load.resume.done_bytes.get(worker).copied().unwrap_or(0);
            let done_ios = load.resume.done_ios.get(worker).copied().unwrap_or(0);
            let block = stream.smallest_block().0;
            let unlimited = Quota::UNLIMITED;
            let mut quota = match (stream.amount, stream.amount_bytes(&load.geometry)) {
                _ if let Some(spare) = stream.spare => {
                    let writes = AgeingOrder::writes_for(slice.len.div_ceil(block), spare);
                    Quota { ios: writes.saturating_sub(done_bytes / block), ..unlimited }
                }
                (Some(WorkAmount::Ios(ios)), _) => {
                    // After a kill, the bytes say how far all had completed.
                    let done = if stream.has_one_size() { done_bytes.div_ceil(block) } else { done_ios };
                    Quota { ios: share(ios, rank, count).saturating_sub(done), ..unlimited }
                }
                (Some(WorkAmount::IosWithinBytes { ios, bytes }), _) => Quota {
                    ios: share(ios, rank, count).saturating_sub(done_ios),
                    bytes: share((bytes.0 / block).max(1), rank, count).saturating_mul(block),
                },
                (Some(WorkAmount::Passes(passes)), _)
                    if stream.partitioned() || stream.overlap || stream.stride.is_some() =>
                {
                    Quota { bytes: slice.len.saturating_mul(passes.into()), ..unlimited }
                }
                (Some(WorkAmount::Fills(fills)), _) => {
                    // A share that comes to whole blocks must not lose one to rounding.
                    let blocks = (fills * (region.len / block) as f64 * (1.0 + 1e-14)) as u64;
                    let own = if stream.partitioned() {
                        // Cut as the region is, or a fill would miss a block of one part and write another twice.
                        Region { start: 0, len: blocks.max(1) }.part(rank, count, 1).len
                    } else {
                        share(blocks.max(1), rank, count)
                    };
                    Quota { bytes: own.saturating_mul(block), ..unlimited }
                }
                (_, Some(bytes)) => Quota {
                    bytes: share(bytes.0.div_ceil(block).max(1), rank, count).saturating_mul(block),
                    ..unlimited
                },
                (_, None) => unlimited,
            };
            let retrace = load.retrace.get(worker).copied();
            if let Some(blocks) = retrace {
                quota = Quota {
                    ios: blocks.count.saturating_sub(blocks.order.steps_in(done_bytes)),
                    ..unlimited
                };
            }
            let slice = retrace.map_or(slice, |blocks| blocks.order.slice);
            let (handle, file_start) = handle.of_slice(slice)?;
            jobs.push(Job {
                segment: load.segment,
                worker,
                stream_index,
                stream: stream.clone(),
                rank: (rank, count),
                depth: share(stream.depth().into(), rank, count) as u32,
                slice,
                geometry: load.geometry,
                quota,
                duration: load.duration.into_iter().chain(stream.ends_after()).min(),
                trim_method: load.trim_method,
                run_seed: load.seed,
                done_bytes,
                done_bytes_of_stream,
                done_ios,
                verified_steps: load.resume.verified_steps.get(worker).copied().unwrap_or(0),
                rhythm: load.resume.rhythms.get(worker).copied().unwrap_or_default(),
                rewind: load.rewind,
                order_seed: order_seed(seed_of_orders(stream, load), worker),
                seed: load.seed ^ (load.segment as u64) << 32 ^ (worker as u64) << 16,
                handle,
                file_start,
                thread_detail: load.thread_detail,
                written: load.written.within(if stream.verify { slice } else { Region::default() }),
                retrace,
                periods: load.periods.clone(),
                elapsed: load.resume.elapsed,
                feed: feed.clone(),
                replayed: load.resume.replayed.unwrap_or_default(),
                cut: load.cut.clone(),
                scheduled_work: None,
                moved_io: None,
                share: stream.weight.map(|weight| WeightedShare::join(&weights, weight, count)),
            });
        }
        let first = jobs.len() - count as usize;
        schedule_work(stream, &mut jobs[first..]);
    }
    Ok(jobs)
}
