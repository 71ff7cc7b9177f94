//! The counts, rates and latencies that every segment and stream has.

use crate::load::{PerOperation, Stream};
use crate::stats::{Histogram, OperationStats, Totals};
use serde::Serialize;

#[derive(Serialize)]
pub struct IoFiguresJson {
    pub ios: u64,
    pub iops: f64,
    pub bytes_per_s: f64,
    /// The kernel's counters do not have these.
    pub errors: Option<u64>,
    pub bad_blocks: Option<u64>,
    pub achieved_qd: f64,
    #[serde(flatten)]
    pub operations: PerOperation<OperationFigures>,
    pub flushes: u64,
    pub flush_latency_us: Option<LatencyFigures>,
    discards: u64,
}

#[derive(Default, Serialize)]
pub struct OperationFigures {
    pub ios: u64,
    pub iops: f64,
    pub bytes_per_s: f64,
    pub latency_us: LatencyFigures,
    pub response_us: Option<LatencyFigures>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct LatencyFigures {
    pub min: Option<f64>,
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p99_9: Option<f64>,
    pub p99_99: Option<f64>,
    pub p99_999: Option<f64>,
    pub p99_9999: Option<f64>,
    pub max: Option<f64>,
}

impl LatencyFigures {
    fn of(histogram: &Histogram) -> Self {
        let us = |ns: Option<f64>| ns.map(|ns| ns.round() / 1e3);
        let [p50, p90, p99, p99_9, p99_99, p99_999, p99_9999] =
            [50.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999]
                .map(|percent| us(histogram.percentile_ns(percent)));
        Self {
            min: us(histogram.min_ns()),
            mean: us(histogram.mean_ns()),
            p50,
            p90,
            p99,
            p99_9,
            p99_99,
            p99_999,
            p99_9999,
            max: us(histogram.max_ns()),
        }
    }
}

impl IoFiguresJson {
    pub fn of(totals: &Totals, streams: &[Stream], watched: bool) -> Self {
        let all = totals.all();
        let rated = streams.iter().any(Stream::is_paced);
        let direction = |side: &OperationStats| OperationFigures {
            ios: side.ios(),
            iops: totals.per_second(side.ios()),
            bytes_per_s: totals.per_second(side.bytes),
            latency_us: LatencyFigures::of(&side.latency),
            response_us: rated.then(|| LatencyFigures::of(&side.response)),
        };
        Self {
            ios: all.ios(),
            iops: totals.iops(),
            bytes_per_s: totals.bytes_per_s(),
            errors: (!watched).then_some(all.errors),
            bad_blocks: streams.iter().any(|stream| stream.verify).then_some(all.bad_blocks),
            achieved_qd: totals.depth(),
            operations: PerOperation::from_fn(|operation| direction(&all.operations[operation])),
            flushes: all.flush.count(),
            flush_latency_us: (all.flush.count() > 0).then(|| LatencyFigures::of(&all.flush)),
            discards: all.discards.max(all.operations.trim.ios()),
        }
    }
}
