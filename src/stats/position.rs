//! Latency and errors by position: the run's region in equal parts.

use crate::load::Region;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

pub const MAP_PARTS: usize = 256;

/// The I/Os that began in one part. It is stored as a list, since a map has many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredPart", into = "StoredPart")]
pub struct PartStats {
    pub ios: u64,
    pub errors: u64,
    total: Nanos,
    fastest: Nanos,
    slowest: Nanos,
    /// Reads whose data was looked at, and those of them that held nothing.
    pub sampled: u64,
    pub blank: u64,
    /// Blocks that did not hold what they should.
    pub damaged: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredPart(u64, u64, Nanos, Nanos, Nanos, u64, u64, #[serde(default)] u64);

impl Default for PartStats {
    fn default() -> Self {
        StoredPart(0, 0, Nanos::ZERO, Nanos::NEVER, Nanos::ZERO, 0, 0, 0).into()
    }
}

impl From<StoredPart> for PartStats {
    fn from(StoredPart(ios, errors, total, fastest, slowest, sampled, blank, damaged): StoredPart) -> Self {
        Self { ios, errors, total, fastest, slowest, sampled, blank, damaged }
    }
}

impl From<PartStats> for StoredPart {
    fn from(part: PartStats) -> Self {
        let PartStats { ios, errors, total, fastest, slowest, sampled, blank, damaged } = part;
        Self(ios, errors, total, fastest, slowest, sampled, blank, damaged)
    }
}

impl PartStats {
    pub fn of_damaged_block() -> Self {
        Self { damaged: 1, ..Self::default() }
    }
    #[inline]
    pub fn record(&mut self, latency: Nanos) {
        self.ios += 1;
        self.total.0 = self.total.0.saturating_add(latency.0);
        self.fastest = self.fastest.min(latency);
        self.slowest = self.slowest.max(latency);
    }

    pub fn merge(&mut self, other: &Self) {
        self.ios = self.ios.saturating_add(other.ios);
        self.errors = self.errors.saturating_add(other.errors);
        self.total.0 = self.total.0.saturating_add(other.total.0);
        self.fastest = self.fastest.min(other.fastest);
        self.slowest = self.slowest.max(other.slowest);
        self.sampled = self.sampled.saturating_add(other.sampled);
        self.blank = self.blank.saturating_add(other.blank);
        self.damaged = self.damaged.saturating_add(other.damaged);
    }

    pub fn mean_ns(&self) -> Option<f64> {
        (self.ios > 0).then(|| self.total.0 as f64 / self.ios as f64)
    }

    pub fn min_ns(&self) -> Option<f64> {
        (self.ios > 0).then_some(self.fastest.0 as f64)
    }

    pub fn max_ns(&self) -> Option<f64> {
        (self.ios > 0).then_some(self.slowest.0 as f64)
    }

    /// Nearly all that was looked at held nothing.
    pub fn is_unwritten(&self) -> bool {
        self.sampled > 0 && self.blank as f64 >= self.sampled as f64 * 0.9
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PositionMap {
    pub region: Region,
    pub parts: Vec<PartStats>,
}

/// Finds an offset's part with one multiplication.
#[derive(Clone, Copy, Debug)]
pub struct PartFinder {
    start: u64,
    parts_per_byte: u64,
}

impl PartFinder {
    pub fn new(region: Region) -> Self {
        let parts_per_byte = ((MAP_PARTS as u128) << 64).div_ceil(region.len.max(1).into());
        Self { start: region.start, parts_per_byte: parts_per_byte.try_into().unwrap_or(u64::MAX) }
    }

    #[inline]
    pub fn part_of(self, offset: u64) -> usize {
        let scaled = u128::from(offset.wrapping_sub(self.start)) * u128::from(self.parts_per_byte);
        ((scaled >> 64) as usize).min(MAP_PARTS - 1)
    }
}

impl PositionMap {
    pub fn new(region: Region) -> Self {
        Self { region, parts: vec![PartStats::default(); MAP_PARTS] }
    }

    /// From the first part up to the one before the second.
    pub fn region_of(&self, parts: std::ops::Range<usize>) -> Region {
        let edge = |part: usize| {
            (u128::from(self.region.len) * part as u128).div_ceil(self.parts.len() as u128) as u64
        };
        Region { start: self.region.start + edge(parts.start), len: edge(parts.end) - edge(parts.start) }
    }

    pub fn add(&mut self, parts: &[(usize, PartStats)]) {
        for (index, part) in parts {
            self.parts[*index].merge(part);
        }
    }

    pub fn all(&self) -> PartStats {
        let mut all = PartStats::default();
        for part in &self.parts {
            all.merge(part);
        }
        all
    }

    /// The middle one of the parts' means.
    pub fn typical_ns(&self) -> Option<f64> {
        let mut means: Vec<f64> = self.parts.iter().filter_map(PartStats::mean_ns).collect();
        means.sort_by(f64::total_cmp);
        means.get(means.len() / 2).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn an_offset_lies_in_the_part_that_counts_it(start in 0u64..1 << 30, sectors in 1u64..1 << 22, place in 0.0..1.0) {
            let region = Region { start: start * 512, len: sectors * 512 };
            let offset = region.start + (sectors as f64 * place) as u64 * 512;
            let part = PartFinder::new(region).part_of(offset);
            prop_assert!(PositionMap::new(region).region_of(part..part + 1).holds(offset, 1));
        }
    }
}
