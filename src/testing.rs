//! Builders that unit tests share.

use crate::load::{Geometry, Region, Stream};
use crate::stats::{Histogram, HistogramRecorder};
use crate::units::{Bytes, Nanos};
use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// From `"qd 8, bs 128k"`.
pub fn stream(settings: &str) -> Stream {
    let mut stream = Stream::default();
    for (key, value) in settings.split(',').filter_map(|setting| setting.trim().split_once(' ')) {
        stream.set(key, value).unwrap();
    }
    stream
}

pub fn geometry(size: Bytes, sector_bytes: u64) -> Geometry {
    Geometry { region: Region::whole(size), sector: Bytes(sector_bytes), drive: Some(size) }
}

pub fn histogram(times_ns: impl IntoIterator<Item = u64>) -> Histogram {
    let mut recorder = HistogramRecorder::default();
    for ns in times_ns {
        recorder.record(Nanos(ns));
    }
    recorder.take()
}
