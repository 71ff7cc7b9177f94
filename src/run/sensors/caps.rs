//! How long a cloud volume was over its limits in each of the latest segments.

use crate::nvme::pages::AmazonLimits;
use crate::units::Nanos;
use std::collections::VecDeque;

/// More than can be open at once.
const SEGMENTS_KEPT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap {
    pub limit: &'static str,
    /// Of the time between the segment's first reading and its last.
    pub share: f64,
}

/// Only readings from within a segment count for it, so that it is not blamed for the one before.
struct SegmentReadings {
    start: Nanos,
    first: (Nanos, AmazonLimits),
    last: (Nanos, AmazonLimits),
}

#[derive(Default)]
pub struct CapLog(VecDeque<SegmentReadings>);

impl CapLog {
    pub fn take(&mut self, now: Nanos, segment_start: Nanos, limits: AmazonLimits) {
        match self.0.back_mut() {
            Some(readings) if readings.start == segment_start => readings.last = (now, limits),
            _ => self.0.push_back(SegmentReadings {
                start: segment_start,
                first: (now, limits),
                last: (now, limits),
            }),
        }
        if self.0.len() > SEGMENTS_KEPT {
            self.0.pop_front();
        }
    }

    /// The limit that the segment was over for longest.
    pub fn worst(&self, segment_start: Nanos) -> Option<Cap> {
        let readings = self.0.iter().find(|readings| readings.start == segment_start)?;
        let span = readings.last.0 - readings.first.0;
        let grown = readings.last.1.each().into_iter().zip(readings.first.1.each());
        let (limit, over_us) = grown
            .map(|((limit, now), (_, then))| (limit, now.saturating_sub(then)))
            .max_by_key(|(_, time)| *time)?;
        (span > Nanos::ZERO).then(|| Cap { limit, share: (over_us as f64 / 1e6 / span.as_secs()).min(1.0) })
    }
}
