//! Spikes and the map, as JSON.

use crate::load::Region;
use crate::record::{Cause, DriveMap, SlowIo, Spike};
use crate::units::Nanos;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

#[derive(Serialize)]
pub struct SpikeJson<'a> {
    at_s: f64,
    duration_s: f64,
    slow_ios: u64,
    worst_us: f64,
    threshold_us: f64,
    causes: &'a [Cause],
    ios: Vec<SlowIoJson<'a>>,
}

#[derive(Serialize)]
struct SlowIoJson<'a> {
    at_s: f64,
    op: &'a str,
    offset_bytes: Option<u64>,
    size_bytes: Option<u64>,
    latency_us: f64,
}

#[derive(Serialize)]
struct MapPartJson {
    #[serde(flatten)]
    region: Region,
    ios: u64,
    errors: u64,
    #[serde(skip_serializing_if = "is_zero")]
    damaged: u64,
    mean_us: Option<f64>,
    max_us: Option<f64>,
    slow: bool,
    /// `None` where no read was looked at.
    unwritten: Option<bool>,
}

fn micros(time: Nanos) -> f64 {
    time.0 as f64 / 1e3
}

fn slow_io(io: &SlowIo) -> SlowIoJson<'_> {
    SlowIoJson {
        at_s: io.at.as_secs(),
        op: &io.op,
        offset_bytes: io.place.map(|place| place.start),
        size_bytes: io.place.map(|place| place.len),
        latency_us: micros(io.latency),
    }
}

pub fn spike(spike: &Spike) -> SpikeJson<'_> {
    SpikeJson {
        at_s: spike.start.as_secs(),
        duration_s: spike.duration.as_secs(),
        slow_ios: spike.slow_ios,
        worst_us: micros(spike.worst()),
        threshold_us: micros(spike.threshold),
        causes: &spike.causes,
        ios: spike.ios.iter().map(slow_io).collect(),
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Each part takes one line, since there are many.
pub fn map(map: &DriveMap) -> Vec<Box<RawValue>> {
    let mut parts = Vec::new();
    for (index, part) in map.positions.parts.iter().enumerate() {
        let region = map.positions.region_of(index..index + 1);
        let part = MapPartJson {
            region,
            ios: part.ios,
            errors: part.errors,
            damaged: part.damaged,
            mean_us: part.mean_ns().map(|ns| ns.round() / 1e3),
            max_us: part.max_ns().map(|ns| ns / 1e3),
            slow: map.slow.iter().any(|slow| slow.region.overlaps(region)),
            unwritten: (part.sampled > 0).then(|| part.is_unwritten()),
        };
        parts.extend(to_raw_value(&part).ok());
    }
    parts
}
