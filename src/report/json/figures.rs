//! The counts, rates and latencies that every segment and stream has.

use crate::load::{PerOperation, Stream};
use crate::stats::{Histogram, OperationStats, Totals};
use serde::{Serialize, Serializer};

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

type ReadLatency = fn(&Histogram) -> Option<f64>;

/// Each with its name in JSON and in CSV.
const LATENCIES: [(&str, ReadLatency); 10] = [
    ("min", Histogram::min_ns),
    ("mean", Histogram::mean_ns),
    ("p50", |histogram| histogram.percentile_ns(50.0)),
    ("p90", |histogram| histogram.percentile_ns(90.0)),
    ("p99", |histogram| histogram.percentile_ns(99.0)),
    ("p99_9", |histogram| histogram.percentile_ns(99.9)),
    ("p99_99", |histogram| histogram.percentile_ns(99.99)),
    ("p99_999", |histogram| histogram.percentile_ns(99.999)),
    ("p99_9999", |histogram| histogram.percentile_ns(99.9999)),
    ("max", Histogram::max_ns),
];

/// In microseconds.
#[derive(Clone, Copy, Default)]
pub struct LatencyFigures([Option<f64>; LATENCIES.len()]);

impl LatencyFigures {
    fn of(histogram: &Histogram) -> Self {
        Self(LATENCIES.map(|(_, read)| read(histogram).map(|ns| ns.round() / 1e3)))
    }

    pub fn named(self) -> impl Iterator<Item = (&'static str, Option<f64>)> {
        LATENCIES.into_iter().map(|(name, _)| name).zip(self.0)
    }
}

impl Serialize for LatencyFigures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.named())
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
            errors: (!watched || all.errors > 0).then_some(all.errors),
            bad_blocks: streams.iter().any(|stream| stream.verify).then_some(all.bad_blocks),
            achieved_qd: totals.depth(),
            operations: PerOperation::from_fn(|operation| direction(&all.operations[operation])),
            flushes: all.flush.count(),
            flush_latency_us: (all.flush.count() > 0).then(|| LatencyFigures::of(&all.flush)),
            discards: all.discards.max(all.operations.trim.ios()),
        }
    }
}
