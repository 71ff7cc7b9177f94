//! A watched device's figures from the kernel's counters, which give counts and mean latency.

use super::IoTimer;
use crate::engine::WorkerReport;
use crate::load::PerOperation;
use crate::stats::{DepthTime, Histogram, OperationStats, StreamStats};
use crate::sys::{CounterSource, KernelCounters, OperationCounters};
use crate::units::Nanos;

pub struct CounterReader {
    source: CounterSource,
    counters: KernelCounters,
    read_at: Nanos,
    /// When the device was last idle or completed something.
    moved_at: Nanos,
    /// The kernel counts a request's time when it completes. This much of that was reported during a stall.
    reported_early: Nanos,
}

fn stats_of(counters: OperationCounters) -> OperationStats {
    OperationStats {
        bytes: counters.bytes,
        latency: Histogram::mean_only(counters.ios, counters.time()),
        ..OperationStats::default()
    }
}

impl CounterReader {
    pub fn new(source: CounterSource, now: Nanos) -> Self {
        Self {
            counters: source.read().unwrap_or_default(),
            source,
            read_at: now,
            moved_at: now,
            reported_early: Nanos::ZERO,
        }
    }

    /// Its next report has all since these.
    pub fn rewind_to(&mut self, earlier: KernelCounters) {
        self.counters = earlier;
    }

    /// At the last reading.
    pub fn counters(&self) -> KernelCounters {
        self.counters
    }

    /// At the last reading.
    pub fn in_flight(&self) -> u64 {
        self.counters.in_flight
    }

    /// Since the last.
    pub fn report(&mut self, now: Nanos, timer: Option<&IoTimer>) -> WorkerReport {
        let at = std::mem::replace(&mut self.read_at, now);
        let mut report = WorkerReport { at, through: now, ..WorkerReport::default() };
        let is_there = |counters: &KernelCounters| {
            !self.source.is_replaced() && (*counters != self.counters || !self.source.is_detached())
        };
        let Some(counters) = self.source.read().filter(is_there) else {
            report.has_gone = true;
            return report;
        };
        let grown = counters.since(&self.counters);
        let stuck = counters.in_flight.min(self.counters.in_flight);
        self.counters = counters;
        report.tally = StreamStats {
            operations: PerOperation {
                read: stats_of(grown.read),
                write: stats_of(grown.data_writes(timer.and_then(IoTimer::write_size))),
                trim: stats_of(grown.discard),
            },
            flush: Histogram::mean_only(grown.flush.ios, grown.flush.time()),
            discards: grown.discard.ios,
            ..StreamStats::default()
        };
        let writes = &mut report.tally.operations.write;
        writes.is_count_estimated = grown.flush.ios > 0 && writes.ios() > 0;
        // The writes have the time of the flushes too, which are requests in flight like any other.
        let mut time_in_flight = grown.read.time() + grown.write.time() + grown.discard.time();
        if report.tally.ios() + report.tally.flush.count() == 0 {
            time_in_flight = Nanos((now - at).0.saturating_mul(stuck));
            self.reported_early += time_in_flight;
        } else {
            time_in_flight = time_in_flight - std::mem::take(&mut self.reported_early);
        }
        report.tally.depth_time = DepthTime::of(time_in_flight);
        if report.tally.ios() > 0 || self.in_flight() == 0 {
            self.moved_at = now;
        }
        report.oldest = now - self.moved_at;
        report
    }
}
