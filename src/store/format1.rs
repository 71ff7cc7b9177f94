//! Reads the totals of a format 1 session, in which each figure is known by its place. The layout never changes.
//! Its integers are unsigned LEB128
//! and its reals are little-endian doubles, in this order:
//!
//! 1. The six gauges. Each is a count and then, for one reading, its value, or for more, their sum, minimum and maximum.
//! 2. For each stream, ten integers: bytes read, bytes written, discards, errors, depth × ns, CPU ns, reads sampled, those
//!    blank, bytes verified and bad blocks. Five histograms follow, each after its length in bytes: read latency, read
//!    from due, write latency, write from due and flush.

use crate::stats::varint::take;
use crate::stats::{DepthTime, Gauge, Histogram, StreamStats, Totals};
use crate::units::Nanos;

/// `None` if the bytes are damaged.
pub fn unpack(span: Nanos, mut bytes: &[u8]) -> Option<Totals> {
    let bytes = &mut bytes;
    let mut totals = Totals { span, ..Totals::default() };
    totals.gauges.iops = gauge(bytes)?;
    totals.gauges.temperature_c = gauge(bytes)?;
    totals.gauges.power_w = gauge(bytes)?;
    totals.gauges.host_cpu_pct = gauge(bytes)?;
    totals.gauges.host_memory_pct = gauge(bytes)?;
    totals.gauges.io_pressure_pct = gauge(bytes)?;
    while !bytes.is_empty() {
        read_stream(bytes, totals.stream_mut(totals.streams.len()))?;
    }
    Some(totals)
}

fn read_stream(bytes: &mut &[u8], tally: &mut StreamStats) -> Option<()> {
    tally.operations.read.bytes = take(bytes)?;
    tally.operations.write.bytes = take(bytes)?;
    tally.discards = take(bytes)?;
    tally.errors = take(bytes)?;
    tally.depth_time = DepthTime::of(Nanos(take(bytes)?));
    tally.cpu_time = Nanos(take(bytes)?);
    tally.sampled = take(bytes)?;
    tally.blank = take(bytes)?;
    tally.verified_bytes = take(bytes)?;
    tally.bad_blocks = take(bytes)?;
    tally.operations.read.latency = histogram(bytes)?;
    tally.operations.read.response = histogram(bytes)?;
    tally.operations.write.latency = histogram(bytes)?;
    tally.operations.write.response = histogram(bytes)?;
    tally.flush = histogram(bytes)?;
    Some(())
}

fn gauge(bytes: &mut &[u8]) -> Option<Gauge> {
    Some(match take(bytes)? {
        0 => Gauge::default(),
        1 => Gauge::of(real(bytes)?),
        count => Gauge { count, sum: real(bytes)?, min: real(bytes)?, max: real(bytes)? },
    })
}

fn real(bytes: &mut &[u8]) -> Option<f64> {
    let value = f64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
    value.is_finite().then_some(value)
}

fn histogram(bytes: &mut &[u8]) -> Option<Histogram> {
    let len = take(bytes)?;
    Histogram::unpack(bytes.split_off(..len)?)
}
