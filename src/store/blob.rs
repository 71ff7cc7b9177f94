//! An interval's totals as one compact value. docs/sessions.md gives the layout.

use crate::stats::varint::{put, take};
use crate::stats::{DepthTime, Gauge, Histogram, Tally, Totals};
use crate::units::Nanos;

/// In their stored order.
fn counts<'a>(tally: &'a mut Tally, depth_ns: &'a mut u64) -> [&'a mut u64; 10] {
    [
        &mut tally.read.bytes,
        &mut tally.write.bytes,
        &mut tally.discards,
        &mut tally.errors,
        depth_ns,
        &mut tally.cpu_time.0,
        &mut tally.sampled,
        &mut tally.blank,
        &mut tally.verified_bytes,
        &mut tally.bad_blocks,
    ]
}

pub fn pack(mut totals: Totals) -> Vec<u8> {
    let mut out = Vec::new();
    for gauge in totals.gauges.each_mut() {
        put(&mut out, gauge.count);
        // One reading is its own least and greatest.
        let values = [gauge.sum, gauge.min, gauge.max];
        out.extend(
            values[..if gauge.count > 1 { 3 } else { gauge.count as usize }]
                .iter()
                .flat_map(|value| value.to_le_bytes()),
        );
    }
    for tally in &mut totals.streams {
        // A row is a minute at most, so this fits.
        let mut depth_ns = tally.depth_time.ns as u64;
        for count in counts(tally, &mut depth_ns) {
            put(&mut out, *count);
        }
        for packed in tally.histograms_mut().map(|histogram| histogram.pack()) {
            put(&mut out, packed.len() as u64);
            out.extend(packed);
        }
    }
    out
}

pub fn unpack(span: Nanos, mut bytes: &[u8]) -> Option<Totals> {
    let (mut totals, bytes) = (Totals { span, ..Totals::default() }, &mut bytes);
    let real = |bytes: &mut &[u8]| {
        Some(f64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)).filter(|value| value.is_finite())
    };
    for gauge in totals.gauges.each_mut() {
        *gauge = match take(bytes)? {
            0 => Gauge::default(),
            1 => Gauge::of(real(bytes)?),
            count => Gauge { count, sum: real(bytes)?, min: real(bytes)?, max: real(bytes)? },
        };
    }
    while !bytes.is_empty() {
        let tally = totals.stream_mut(totals.streams.len());
        let mut depth_ns = 0;
        for count in counts(tally, &mut depth_ns) {
            *count = take(bytes)?;
        }
        tally.depth_time = DepthTime::of(Nanos(depth_ns));
        for histogram in tally.histograms_mut() {
            let len = take(bytes)?;
            *histogram = Histogram::unpack(bytes.split_off(..len)?)?;
        }
    }
    Some(totals)
}
