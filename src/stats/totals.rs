//! All that one target did over a stretch of time.

use super::{Gauge, Gauges, StreamStats};
use crate::load::{IoKind, Operation};
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

/// The share of the time that a stream may miss, and still have the power of all of it.
const ABSENCE_TOLERATED: f64 = 0.01;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub span: Nanos,
    pub streams: Vec<StreamStats>,
    pub gauges: Gauges,
}

impl Totals {
    pub fn stream_mut(&mut self, index: usize) -> &mut StreamStats {
        if self.streams.len() <= index {
            self.streams.resize_with(index + 1, StreamStats::default);
        }
        &mut self.streams[index]
    }

    pub fn merge(&mut self, other: &Self) {
        self.span += other.span;
        self.gauges.merge(&other.gauges);
        for (index, tally) in other.streams.iter().enumerate() {
            self.stream_mut(index).merge(tally);
        }
    }

    /// For totals that are final, and are kept for the rest of the run.
    pub fn compact(&mut self) {
        self.streams.shrink_to_fit();
        for tally in &mut self.streams {
            tally.compact();
        }
    }

    /// Every stream together.
    pub fn all(&self) -> StreamStats {
        let mut all = StreamStats::default();
        for tally in &self.streams {
            all.merge(tally);
        }
        all
    }

    /// One stream alone.
    pub fn only(&self, index: usize) -> Self {
        Self { streams: self.streams.get(index).cloned().into_iter().collect(), ..*self }
    }

    /// One stream alone, over the time in which it ran.
    pub fn over_own_time(&self, index: usize) -> Self {
        let absent = self.streams.get(index).map_or(Nanos::ZERO, |tally| tally.absent);
        let mut own = Self { span: self.span - absent, ..self.only(index) };
        // Power is the whole drive's over all the time, which says nothing of a part of it.
        if !self.has_run_throughout(index) {
            own.gauges.power_w = Gauge::default();
        }
        own
    }

    pub fn has_run_throughout(&self, index: usize) -> bool {
        self.streams.get(index).is_none_or(|tally| tally.absent <= self.span.scaled(ABSENCE_TOLERATED))
    }

    /// One operation of all its streams.
    pub fn of_operation(&self, operation: Operation) -> Self {
        let mut alone = StreamStats::default();
        for tally in &self.streams {
            alone.operations[operation].merge(&tally.operations[operation]);
        }
        Self { streams: vec![alone], ..*self }
    }

    /// The same for flushes too, which then stand where writes would.
    pub fn of_kind(&self, kind: IoKind) -> Self {
        let IoKind::Data(operation) = kind else {
            let mut alone = StreamStats::default();
            alone.operations.write.latency = self.all().flush;
            return Self { streams: vec![alone], ..*self };
        };
        self.of_operation(operation)
    }

    pub fn sum(&self, of: impl Fn(&StreamStats) -> u64) -> u64 {
        self.streams.iter().map(of).fold(0, u64::saturating_add)
    }

    pub fn per_second(&self, count: u64) -> f64 {
        if self.span == Nanos::ZERO { 0.0 } else { count as f64 / self.span.as_secs() }
    }

    pub fn iops(&self) -> f64 {
        self.per_second(self.sum(StreamStats::ios))
    }

    pub fn are_iops_estimated(&self) -> bool {
        self.streams.iter().any(|tally| tally.operations.write.is_count_estimated)
    }

    pub fn bytes_per_s(&self) -> f64 {
        self.per_second(self.sum(StreamStats::bytes))
    }

    /// I/Os in flight, weighted by time.
    pub fn depth(&self) -> f64 {
        let ns: f64 = self.streams.iter().map(|tally| tally.depth_time.ns).sum();
        if self.span == Nanos::ZERO { 0.0 } else { ns / self.span.as_secs() / 1e9 }
    }

    /// Cores kept busy by the load's threads, and by io_uring's on their behalf.
    pub fn cores(&self) -> f64 {
        self.per_second(self.sum(|tally| (tally.cpu_time + tally.kernel_worker_time).0)) / 1e9
    }
}
