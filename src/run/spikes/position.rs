//! Which parts of the drive are slow for one stream, whenever it goes there.
//!
//! A bad moment makes slow I/Os wherever the load happens to be. So a part counts only if its fastest I/O was slow,
//! over more visits than chance would explain.

use crate::load::{Pattern, Stream};
use crate::record::SlowStretch;
use crate::stats::PositionMap;
use crate::units::Nanos;

const SLOW_FACTOR: f64 = 4.0;
const LEAST_SLOW: Nanos = Nanos::millis(1);
const CHANCE_ALLOWED: f64 = 1e-4;

#[derive(Default)]
pub struct SlowParts {
    pub stretches: Vec<SlowStretch>,
    /// The fastest I/O in any of them.
    pub fastest: Option<Nanos>,
}

impl SlowParts {
    pub fn of(map: &PositionMap, stream: &Stream) -> Self {
        let mut slow = Self::default();
        let (Some(typical), Some(overall_mean)) = (map.typical_ns(), map.all().mean_ns()) else {
            return slow;
        };
        let limit = (typical * SLOW_FACTOR).max(LEAST_SLOW.0 as f64);
        // A sequential load's I/Os in one part come together, so each pass is one visit.
        let ios_in_a_visit = match stream.pattern {
            Pattern::Random => 1.0,
            Pattern::Sequential => (map.region_of(0..1).len as f64 / stream.mean_block_bytes()).max(1.0),
        };
        let mut run_start = 0;
        for (index, part) in map.parts.iter().enumerate() {
            let fastest = part.min_ns().unwrap_or(0.0);
            let visits = (part.ios as f64 / ios_in_a_visit).floor();
            // No more than this share of all the I/Os can have been so slow.
            let chance_each = overall_mean / fastest;
            if fastest < limit || visits < 2.0 || chance_each.powf(visits) > CHANCE_ALLOWED {
                // A part that no I/O has begun in does not break a stretch.
                if part.ios > 0 || run_start == index {
                    run_start = index + 1;
                }
                continue;
            }
            let stretch = SlowStretch {
                region: map.region_of(run_start..index + 1),
                factor: part.mean_ns().unwrap_or(0.0) / typical,
            };
            match slow.stretches.last_mut() {
                Some(last) if last.region.start == stretch.region.start => {
                    *last = SlowStretch { factor: last.factor.min(stretch.factor), ..stretch };
                }
                _ => slow.stretches.push(stretch),
            }
            let fastest = Nanos(fastest as u64);
            slow.fastest = Some(slow.fastest.map_or(fastest, |known| known.min(fastest)));
        }
        slow
    }
}
