//! An interval, boiled down to what charts draw.

use crate::load::Operation;
use crate::record::{Interval, SegmentId};
use crate::stats::{Gauge, OperationStats, StreamStats};
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

/// Ten to a decade, from 100 ns to 100 s.
pub const HEAT_BINS: usize = 90;

/// Single precision, since there is one for every minute of the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IntervalPoint {
    pub segment: SegmentId,
    pub start: Nanos,
    pub end: Nanos,
    pub read_iops: f32,
    pub write_iops: f32,
    pub trim_iops: f32,
    /// The least and greatest IOPS of its half seconds.
    pub iops_range: (f32, f32),
    pub bytes_per_s: f32,
    pub written_bytes_per_s: f32,
    pub depth: f32,
    pub cores: f32,
    pub flushes_per_s: f32,
    pub discards_per_s: f32,
    pub mean_ns: Option<f32>,
    pub p50_ns: Option<f32>,
    pub p99_ns: Option<f32>,
    pub p99_9_ns: Option<f32>,
    pub p99_99_ns: Option<f32>,
    pub response_p99_ns: Option<f32>,
    pub max_ns: Option<f32>,
    pub temperature_c: Option<f32>,
    pub power_w: Option<f32>,
    pub host_cpu_pct: Option<f32>,
    pub host_memory_pct: Option<f32>,
    pub io_pressure_pct: Option<f32>,
    pub write_amplification: Option<f32>,
    /// The first latency bin in use, and each one's share of the I/Os from there: 255 is all of them, every 32
    /// less is a tenth as many, and 0 is none.
    pub heat: (u8, Vec<u8>),
    /// Each stream's own, where there are several.
    pub streams: Vec<IntervalPoint>,
}

/// Picks one value out of a point.
pub type PointValue = fn(&IntervalPoint) -> Option<f32>;

impl IntervalPoint {
    pub fn of(interval: &Interval) -> Self {
        let totals = &interval.totals;
        let all = interval.totals.all();
        let OperationStats { latency, response, .. } = all.combined();
        let gauges = totals.gauges;
        let rate = |count| totals.per_second(count) as f32;
        let single = |value: Option<f64>| value.map(|value| value as f32);
        let mean = |gauge: Gauge| single(gauge.mean());
        let (low, high) = gauges.iops.range().unwrap_or((totals.iops(), totals.iops()));
        let mut bins = [0u64; HEAT_BINS];
        for (low, _, count) in latency.buckets() {
            bins[Self::heat_bin(low as f64)] += count;
        }
        let used = bins.iter().position(|count| *count > 0).unwrap_or(0)
            ..bins.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1);
        let level = |count: &u64| {
            if *count == 0 {
                0
            } else {
                (255.0 + 32.0 * (*count as f64 / latency.count() as f64).log10()).max(1.0) as u8
            }
        };
        let mut streams = Vec::new();
        if totals.streams.len() > 1 {
            for index in 0..totals.streams.len() {
                let mut totals = totals.only(index);
                totals.gauges.iops = Gauge::default();
                streams.push(Self::of(&Interval { totals, ..*interval }));
            }
        }
        Self {
            segment: interval.segment,
            start: interval.start,
            end: interval.end(),
            read_iops: rate(all.operations.read.ios()),
            write_iops: rate(all.operations.write.ios()),
            trim_iops: rate(all.operations.trim.ios()),
            streams,
            iops_range: (low as f32, high as f32),
            bytes_per_s: rate(totals.sum(StreamStats::bytes)),
            written_bytes_per_s: rate(all.operations.write.bytes),
            depth: totals.depth() as f32,
            cores: totals.cores() as f32,
            flushes_per_s: rate(all.flush.count()),
            discards_per_s: rate(all.discards),
            mean_ns: single(latency.mean_ns()),
            p50_ns: single(latency.percentile_ns(50.0)),
            p99_ns: single(latency.percentile_ns(99.0)),
            p99_9_ns: single(latency.percentile_ns(99.9)),
            p99_99_ns: single(latency.percentile_ns(99.99)),
            response_p99_ns: single(response.percentile_ns(99.0)),
            max_ns: single(latency.max_ns()),
            temperature_c: mean(gauges.temperature_c),
            power_w: mean(gauges.power_w),
            host_cpu_pct: mean(gauges.host_cpu_pct),
            host_memory_pct: mean(gauges.host_memory_pct),
            io_pressure_pct: mean(gauges.io_pressure_pct),
            write_amplification: mean(gauges.write_amplification),
            heat: (used.start as u8, bins[used].iter().map(level).collect()),
        }
    }

    pub fn iops(&self) -> f32 {
        self.read_iops + self.write_iops + self.trim_iops
    }

    pub fn iops_of(&self, operation: Operation) -> f32 {
        match operation {
            Operation::Read => self.read_iops,
            Operation::Write => self.write_iops,
            Operation::Trim => self.trim_iops,
        }
    }

    pub fn heat_bin(ns: f64) -> usize {
        (((ns.max(1.0).log10() - 2.0) * 10.0) as usize).min(HEAT_BINS - 1)
    }
}
