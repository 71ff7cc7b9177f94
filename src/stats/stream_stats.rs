//! What one stream did over some stretch of time.

use super::Histogram;
use crate::load::{IoKind, PerOperation};
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

/// The I/Os of one operation that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OperationStats {
    pub bytes: u64,
    /// Submitted to completed.
    pub latency: Histogram,
    /// Due to completed. Empty without a rate.
    pub response: Histogram,
    /// A watch has the count from the kernel's counters, which have some requests for a flush as writes too.
    #[serde(default)]
    pub is_count_estimated: bool,
}

impl OperationStats {
    pub fn ios(&self) -> u64 {
        self.latency.count()
    }

    pub fn merge(&mut self, other: &Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.latency.merge(&other.latency);
        self.response.merge(&other.response);
        self.is_count_estimated |= other.is_count_estimated;
    }
}

/// I/Os in flight, summed over time. At the deepest queue, an integer would overflow in three days.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DepthTime {
    pub ns: f64,
}

impl DepthTime {
    pub fn of(time: Nanos) -> Self {
        Self { ns: time.0 as f64 }
    }

    /// The mean depth over a stretch of time.
    pub fn over(self, span: Nanos) -> f64 {
        if span == Nanos::ZERO { 0.0 } else { self.ns / 1e9 / span.as_secs() }
    }
}

/// Processor time as the kernel divides it, waits for a due time included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CpuModes {
    pub user: Nanos,
    pub system: Nanos,
}

impl CpuModes {
    pub fn since(self, before: Self) -> Self {
        Self { user: self.user - before.user, system: self.system - before.system }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamStats {
    #[serde(flatten)]
    pub operations: PerOperation<OperationStats>,
    pub flush: Histogram,
    pub discards: u64,
    pub errors: u64,
    pub depth_time: DepthTime,
    /// Processor time of the stream's threads, less what they spent waiting for a due time.
    pub cpu_time: Nanos,
    pub cpu_modes: CpuModes,
    /// Processor time of the threads that io_uring ran on their behalf.
    pub kernel_worker_time: Nanos,
    /// Time before it began, and after it came to an end of its own.
    pub absent: Nanos,
    /// Reads that the samples of their data stand for, and those of them that held nothing.
    pub sampled: u64,
    pub blank: u64,
    pub blank_bytes: u64,
    pub verified_bytes: u64,
    pub bad_blocks: u64,
    /// With a schedule: the I/Os that it wanted done, and those that were done too long after its end.
    pub due_ios: u64,
    pub late_ios: u64,
    /// The furthest that a replay fell behind its trace, or the time by which a rate outlasted its schedule.
    pub lag: Nanos,
    /// A trace's I/Os that lay beyond the region, and those that did not fit its sectors.
    pub folded: u64,
    pub resized: u64,
}

impl StreamStats {
    /// More blank reads than this share make the figures look too good.
    pub const BLANK_SHARE: f64 = 0.05;

    /// Of its reads or of their bytes, whichever is more: a few large ones may carry most of the bandwidth.
    pub fn blank_share(&self) -> f64 {
        let of_reads = self.blank as f64 / self.sampled.max(1) as f64;
        let of_bytes = self.blank_bytes as f64 / self.operations.read.bytes.max(1) as f64;
        of_reads.max(of_bytes).min(1.0)
    }

    pub fn has_many_blank_reads(&self) -> bool {
        self.blank_share() > Self::BLANK_SHARE
    }

    pub fn ios(&self) -> u64 {
        self.operations.iter().map(|(_, stats)| stats.ios()).fold(0, u64::saturating_add)
    }

    pub fn bytes(&self) -> u64 {
        self.operations.iter().map(|(_, stats)| stats.bytes).fold(0, u64::saturating_add)
    }

    pub fn latency_of(&self, kind: IoKind) -> &Histogram {
        match kind {
            IoKind::Data(operation) => &self.operations[operation].latency,
            IoKind::Flush => &self.flush,
        }
    }

    pub fn latency_of_mut(&mut self, kind: IoKind) -> &mut Histogram {
        match kind {
            IoKind::Data(operation) => &mut self.operations[operation].latency,
            IoKind::Flush => &mut self.flush,
        }
    }

    /// For figures that are final.
    pub fn compact(&mut self) {
        for stats in self.operations.values_mut() {
            stats.latency.compact();
            stats.response.compact();
        }
        self.flush.compact();
    }

    /// Every operation together.
    pub fn combined(&self) -> OperationStats {
        let mut combined = OperationStats::default();
        for (_, stats) in self.operations.iter() {
            combined.merge(stats);
        }
        combined
    }

    pub fn merge(&mut self, other: &Self) {
        for (operation, stats) in other.operations.iter() {
            self.operations[operation].merge(stats);
        }
        self.flush.merge(&other.flush);
        self.depth_time.ns += other.depth_time.ns;
        self.cpu_time += other.cpu_time;
        self.cpu_modes.user += other.cpu_modes.user;
        self.cpu_modes.system += other.cpu_modes.system;
        self.absent += other.absent;
        self.lag = self.lag.max(other.lag);
        self.kernel_worker_time += other.kernel_worker_time;
        for (mine, theirs) in [
            (&mut self.discards, other.discards),
            (&mut self.errors, other.errors),
            (&mut self.sampled, other.sampled),
            (&mut self.blank, other.blank),
            (&mut self.blank_bytes, other.blank_bytes),
            (&mut self.verified_bytes, other.verified_bytes),
            (&mut self.bad_blocks, other.bad_blocks),
            (&mut self.due_ios, other.due_ios),
            (&mut self.late_ios, other.late_ios),
            (&mut self.folded, other.folded),
            (&mut self.resized, other.resized),
        ] {
            *mine = mine.saturating_add(theirs);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_queue_keeps_its_depth_over_a_month() {
        let day =
            StreamStats { depth_time: DepthTime::of(Nanos::secs(86_400 * 65_536)), ..StreamStats::default() };
        let mut month = StreamStats::default();
        for _ in 0..30 {
            month.merge(&day);
        }
        assert_eq!(month.depth_time.over(Nanos::secs(30 * 86_400)).round(), 65_536.0);
    }
}
