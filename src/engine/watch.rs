//! Somebody else's load, read from the kernel's counters. It adds none.

use super::{Engine, Fault, FaultKind, IoError, IoKind, JobEnd, LoadSpec, StartedLoad, WorkerReport};
use crate::load::{Operation, PerOperation};
use crate::record::{SegmentId, TICK};
use crate::stats::{DepthTime, Histogram, OperationStats, StreamStats};
use crate::sys::{CounterSource, KernelCounters, OperationCounters};
use crate::units::Nanos;
use std::time::Instant;

pub struct CounterWatcher {
    source: CounterSource,
    epoch: Instant,
    watch: Option<WatchState>,
}

struct WatchState {
    segment: SegmentId,
    until: Nanos,
    read_at: Nanos,
    counters: KernelCounters,
    /// When the device was last idle or completed something.
    moved_at: Nanos,
}

impl CounterWatcher {
    pub fn new(source: CounterSource, epoch: Instant) -> Self {
        Self { source, epoch, watch: None }
    }
}

impl Engine for CounterWatcher {
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    /// It watches, whatever the load says.
    fn start(&mut self, load: &LoadSpec<'_>) -> anyhow::Result<StartedLoad> {
        let at = self.now();
        let counters = self.source.read().unwrap_or_default();
        let until = at + load.duration.unwrap_or(Nanos::NEVER);
        self.watch = Some(WatchState { segment: load.segment, until, read_at: at, counters, moved_at: at });
        Ok(StartedLoad { at, workers: 1 })
    }

    fn stop(&mut self) {
        let now = self.now();
        if let Some(watch) = &mut self.watch {
            watch.until = now;
        }
    }

    fn collect(&mut self, _: Nanos, into: &mut Vec<WorkerReport>) {
        let now = self.now();
        let Some(watch) = self.watch.as_mut().filter(|w| now >= w.read_at.next_multiple(TICK).min(w.until))
        else {
            return;
        };
        let read = self.source.read();
        let grown = read
            .map(|counters| counters.since(&std::mem::replace(&mut watch.counters, counters)))
            .unwrap_or_default();
        let stats_of = |side: OperationCounters| OperationStats {
            bytes: side.bytes,
            latency: Histogram::mean_only(side.ios, side.time()),
            response: Histogram::default(),
        };
        let completed = grown.read.ios + grown.write.ios + grown.discard.ios;
        if completed > 0 || grown.in_flight == 0 {
            watch.moved_at = now;
        }
        let tally = StreamStats {
            operations: PerOperation {
                read: stats_of(grown.read),
                write: stats_of(grown.write),
                trim: stats_of(grown.discard),
            },
            flush: Histogram::mean_only(grown.flush.ios, grown.flush.time()),
            discards: grown.discard.ios,
            depth_time: DepthTime::of(grown.read.time() + grown.write.time() + grown.discard.time()),
            ..StreamStats::default()
        };
        let gone = Fault {
            kind: FaultKind::Failed(IoError::Errno(libc::ENODEV)),
            io_kind: IoKind::Data(Operation::Read),
            offset: 0,
            count: 1,
        };
        let over = now >= watch.until || read.is_none();
        into.push(WorkerReport {
            segment: watch.segment,
            at: std::mem::replace(&mut watch.read_at, now),
            through: now,
            tally,
            oldest: now - watch.moved_at,
            faults: read.is_none().then_some(gone).into_iter().collect(),
            job_end: over.then(|| JobEnd { end: now, ..JobEnd::default() }),
            ..WorkerReport::default()
        });
        if over {
            self.watch = None;
        }
    }

    fn in_flight(&self) -> u64 {
        0
    }
}
