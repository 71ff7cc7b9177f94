//! What has been measured at one rate, and what that says of the limit.

use super::{REST, TICK};
use crate::load::{Arrivals, Hold, Metric, Stream};
use crate::stats::Histogram;
use crate::units::Nanos;

/// The share of the rate that may be missing while it counts as reached.
const RATE_TOLERANCE: f64 = 0.02;
/// I/Os that take this long are still in flight when a trial ends, and are not missing.
const STILL_IN_FLIGHT: Nanos = Nanos::millis(20);
/// A stream whose every I/O completes this long after it was due is not keeping up.
const LONGEST_QUEUE: Nanos = Nanos::SECOND;
/// A mean under this share of its limit has room to spare.
const ROOMY_MEAN: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Under the limit by more than chance.
    Roomy,
    Kept,
    /// Over the limit, but the rest of the trial could make up for it.
    Over,
    Broken,
}

#[derive(Debug, Default)]
pub struct Trial {
    pub span: Nanos,
    /// The time over which its rate is judged. It begins again after each rest, or a long good time would hide a loss.
    rate_span: Nanos,
    /// Of the stream that is turned, in that time.
    pub done_ios: u64,
    /// Of the stream that is protected.
    pub latencies: Histogram,
    /// In one tick, the age of the oldest I/O in flight of the two streams.
    pub oldest: Nanos,
    /// In one tick, the least time from due of a turned stream that protects another.
    pub least_response_ns: Option<f64>,
    /// The allowances for chance are made afresh in each rest, so a lasting shortfall shows only as a queue.
    pub has_queue: bool,
}

impl Trial {
    pub fn add_tick<'a>(&mut self, reported: impl Iterator<Item = &'a Self>) {
        if self.has_ended_rest() {
            self.rate_span = Nanos::ZERO;
            self.done_ios = 0;
            self.has_queue = false;
        }
        self.span += TICK;
        self.rate_span += TICK;
        for counts in reported {
            self.done_ios += counts.done_ios;
            self.latencies.merge(&counts.latencies);
            self.has_queue |= counts.least_response_ns > Some(LONGEST_QUEUE.0 as f64);
        }
    }

    pub fn has_ended_rest(&self) -> bool {
        self.rate_span >= REST
    }

    /// `None` with too few I/Os to give it.
    pub fn latency(&self, metric: Metric) -> Option<Nanos> {
        Some(Nanos((self.latencies.latency_us(metric)? * 1e3) as u64))
    }

    /// Whether a few I/Os lie beyond the percentile, so that it is no accident.
    pub fn has_enough(&self, metric: Metric) -> bool {
        let count = self.latencies.count();
        count >= 20 && count >= 3 * metric.least_samples()
    }

    /// `length` is how long the trial is to last.
    pub fn standing(&self, hold: &Hold, length: Nanos) -> Standing {
        let whole_over_so_far = (length.as_secs() / self.span.as_secs()).max(1.0);
        let count = self.latencies.count() as f64;
        let (spent, allowed, roomy, least_breach) = match hold.metric().percentile() {
            None => {
                let limit = hold.latency().0 as f64;
                (self.latencies.mean_ns().unwrap_or(0.0), limit, limit * ROOMY_MEAN, 0.0)
            }
            // A limit on the longest allows none, and has room while none is over.
            Some(100.0) => (self.latencies.share_over(hold.latency()).unwrap_or(0.0) * count, 0.0, 1.0, 0.0),
            Some(percent) => {
                let over = self.latencies.share_over(hold.latency()).unwrap_or(0.0) * count;
                let allowed = count * (100.0 - percent) / 100.0;
                // With none over where a few are allowed, there is room too.
                let least_room = if self.has_enough(hold.metric()) { 0.5 } else { 0.0 };
                (over, allowed, (allowed - 2.0 * allowed.sqrt()).max(least_room), 3.0)
            }
        };
        if spent > allowed * whole_over_so_far && spent >= least_breach {
            Standing::Broken
        } else if spent > allowed {
            Standing::Over
        } else if spent < roomy {
            Standing::Roomy
        } else {
            Standing::Kept
        }
    }

    /// The I/Os that are missing, beyond what chance and whole numbers explain.
    fn missing(&self, iops: f64, stream: &Stream) -> f64 {
        let due = iops * self.rate_span.as_secs();
        let by_chance = if stream.arrivals == Arrivals::Poisson { 4.0 * due.sqrt() } else { 0.0 };
        due - self.done_ios as f64 - by_chance - f64::from(stream.threads)
    }

    /// Whether more of the rate is missing than a trial of this length may lack.
    pub fn has_missed(&self, iops: f64, stream: &Stream, length: Nanos) -> bool {
        let in_flight = (iops * STILL_IN_FLIGHT.as_secs()).min(stream.depth().into());
        self.has_queue
            || self.missing(iops, stream)
                > iops * length.max(self.rate_span).as_secs() * RATE_TOLERANCE + in_flight
    }

    /// Whether the rate has been done so far, and so may be quoted.
    pub fn has_reached(&self, iops: f64, stream: &Stream) -> bool {
        self.missing(iops, stream) <= iops * self.rate_span.as_secs() * RATE_TOLERANCE
    }
}
