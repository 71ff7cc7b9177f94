//! A stream as it was asked for.

use crate::load::Stream;
use crate::units::Bytes;
use serde::Serialize;

#[derive(Serialize)]
pub struct StreamSettings<'a> {
    name: &'a str,
    pattern: &'static str,
    read_pct: serde_json::Number,
    trim_pct: serde_json::Number,
    /// `None` for a mix of sizes.
    block_bytes: Option<Bytes>,
    qd: u32,
    threads: u32,
    rate_iops: Option<serde_json::Number>,
    entropy_pct: serde_json::Number,
    /// All of them, as a plan would give them.
    settings: serde_json::Map<String, serde_json::Value>,
}

/// `70` and not `70.0`, for readers that tell integers from reals.
fn number(value: f64) -> serde_json::Number {
    match serde_json::Number::from_f64(value) {
        Some(number) if value.fract() != 0.0 => number,
        _ => (value as u64).into(),
    }
}

impl<'a> StreamSettings<'a> {
    pub fn of(stream: &'a Stream) -> Self {
        Self {
            name: &stream.name,
            pattern: stream.pattern_name(),
            read_pct: number(stream.read.0),
            trim_pct: number(stream.trim.0),
            block_bytes: stream.has_one_size().then_some(stream.block),
            qd: stream.depth(),
            threads: stream.threads,
            rate_iops: stream.rate_iops().map(number),
            entropy_pct: number(stream.entropy.0),
            settings: stream.settings().into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        }
    }
}
