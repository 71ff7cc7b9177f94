//! How a thread sent its I/Os, which only fio's outputs ask.

use super::{Histogram, StreamStats};
use crate::load::PerOperation;
use crate::units::Nanos;

/// What each thread is to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadDetail {
    Counts,
    /// Submissions are timed too, which takes a call of their own.
    Submissions,
}

/// Counts in seven classes, as fio has them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Classes(pub [u64; 7]);

impl Classes {
    /// 1, then up to 3, 7, 15, 31 and 63, and more.
    pub fn add_depth(&mut self, depth: u32, ios: u64) {
        self.0[depth.max(1).ilog2().min(6) as usize] += ios;
    }

    /// None, then up to 4, 8, 16, 32 and 64, and more.
    pub fn add_batch(&mut self, ios: usize) {
        self.0[(ios.max(4).next_power_of_two().ilog2() - 1).min(6) as usize] += 1;
    }

    pub fn percentages(&self) -> [f64; 7] {
        let all: u64 = self.0.iter().sum();
        self.0.map(|count| count as f64 * 100.0 / all.max(1) as f64)
    }

    fn merge(&mut self, other: &Self) {
        for (own, more) in self.0.iter_mut().zip(other.0) {
            *own += more;
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SendingStats {
    /// The two parts of each latency: until the kernel had taken the I/O, and from then on. Both are empty unless asked for.
    pub submission: PerOperation<Histogram>,
    pub completion: PerOperation<Histogram>,
    /// The I/Os, by how many were in flight once they had been sent.
    pub depths: Classes,
    /// The calls, by how many I/Os they sent or reaped.
    pub sent_at_once: Classes,
    pub reaped_at_once: Classes,
    pub context_switches: u64,
    pub major_faults: u64,
    pub minor_faults: u64,
}

impl SendingStats {
    pub fn merge(&mut self, other: &Self) {
        for (operation, more) in other.submission.iter() {
            self.submission[operation].merge(more);
            self.completion[operation].merge(&other.completion[operation]);
        }
        self.depths.merge(&other.depths);
        self.sent_at_once.merge(&other.sent_at_once);
        self.reaped_at_once.merge(&other.reaped_at_once);
        self.context_switches += other.context_switches;
        self.major_faults += other.major_faults;
        self.minor_faults += other.minor_faults;
    }
}

/// What one worker did in a second of the session's clock, or in the part of one in which it ran.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadSecond {
    pub segment: usize,
    pub stream: usize,
    /// Among its stream's. With the synchronous engine, several workers may stand for one.
    pub thread: usize,
    pub end: Nanos,
    pub span: Nanos,
    /// So far in this segment.
    pub ran_for: Nanos,
    pub tally: StreamStats,
    pub sending: SendingStats,
}
