//! What a surface scan found.

use crate::load::Region;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

/// Of each kind. Past this, ranges are only counted.
const RANGE_LIMIT: usize = 10_000;

/// Ranges that do not overlap, in order, with those that touch joined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranges {
    pub listed: Vec<Region>,
    /// With those that are not listed.
    pub bytes: u64,
}

impl Ranges {
    pub fn add(&mut self, range: Region) {
        self.bytes += range.len;
        let mut at = self.listed.partition_point(|known| known.start < range.start);
        if at > 0 && self.listed[at - 1].end() == range.start {
            at -= 1;
            self.listed[at].len += range.len;
        } else if self.listed.len() < RANGE_LIMIT {
            self.listed.insert(at, range);
        } else {
            return;
        }
        if self.listed.get(at + 1).is_some_and(|next| next.start == self.listed[at].end()) {
            self.listed[at].len += self.listed.remove(at + 1).len;
        }
    }

    fn merge(&mut self, other: &Self) {
        let bytes = self.bytes + other.bytes;
        for range in &other.listed {
            self.add(*range);
        }
        self.bytes = bytes;
    }

    pub fn is_all_listed(&self) -> bool {
        self.listed.iter().map(|range| range.len).sum::<u64>() == self.bytes
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScanResult {
    pub scanned_bytes: u64,
    pub blank_bytes: u64,
    pub bad: Ranges,
    /// Of the bad, those in blocks that there was no time to read sector by sector.
    pub unnarrowed_bytes: u64,
    pub slow: Ranges,
    /// Of the slow, those that there was no time to read again.
    pub unconfirmed_bytes: u64,
    /// The usual time for a block.
    pub typical: Nanos,
    /// The slowest block, by the fastest of its reads.
    pub slowest: Nanos,
    pub gave_up: bool,
}

impl ScanResult {
    pub fn merge(&mut self, other: &Self) {
        self.scanned_bytes += other.scanned_bytes;
        self.blank_bytes += other.blank_bytes;
        self.bad.merge(&other.bad);
        self.unnarrowed_bytes += other.unnarrowed_bytes;
        self.slow.merge(&other.slow);
        self.unconfirmed_bytes += other.unconfirmed_bytes;
        self.typical = self.typical.max(other.typical);
        self.slowest = self.slowest.max(other.slowest);
        self.gave_up |= other.gave_up;
    }
}
