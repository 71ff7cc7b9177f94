//! What one stream did over some stretch of time.

use super::Histogram;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

/// Reads or writes that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub bytes: u64,
    /// Submitted to completed.
    pub latency: Histogram,
    /// Due to completed. Empty without a rate.
    pub response: Histogram,
}

impl Side {
    pub fn ios(&self) -> u64 {
        self.latency.count()
    }

    pub fn merge(&mut self, other: &Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.latency.merge(&other.latency);
        self.response.merge(&other.response);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub read: Side,
    pub write: Side,
    pub flush: Histogram,
    pub discards: u64,
    pub errors: u64,
    /// I/Os in flight, summed over time.
    pub depth_time: Nanos,
    /// Processor time of the stream's threads, less what they spent waiting for a due time.
    pub cpu_time: Nanos,
    /// Reads whose data was looked at, and those of them that held nothing.
    pub sampled: u64,
    pub blank: u64,
    pub verified_bytes: u64,
    pub bad_blocks: u64,
}

impl Tally {
    pub fn ios(&self) -> u64 {
        self.read.ios().saturating_add(self.write.ios())
    }

    pub fn bytes(&self) -> u64 {
        self.read.bytes.saturating_add(self.write.bytes)
    }

    /// In the order in which they are stored.
    pub fn histograms_mut(&mut self) -> [&mut Histogram; 5] {
        let Self { read, write, flush, .. } = self;
        [&mut read.latency, &mut read.response, &mut write.latency, &mut write.response, flush]
    }

    /// Reads and writes together.
    pub fn both(&self) -> Side {
        let mut both = self.read.clone();
        both.merge(&self.write);
        both
    }

    pub fn merge(&mut self, other: &Self) {
        self.read.merge(&other.read);
        self.write.merge(&other.write);
        self.flush.merge(&other.flush);
        self.depth_time += other.depth_time;
        self.cpu_time += other.cpu_time;
        for (mine, theirs) in [
            (&mut self.discards, other.discards),
            (&mut self.errors, other.errors),
            (&mut self.sampled, other.sampled),
            (&mut self.blank, other.blank),
            (&mut self.verified_bytes, other.verified_bytes),
            (&mut self.bad_blocks, other.bad_blocks),
        ] {
            *mine = mine.saturating_add(theirs);
        }
    }
}
