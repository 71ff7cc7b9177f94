//! An interval's totals as one compact value. docs/sessions.md gives the layout.

use crate::stats::varint::{put, take};
use crate::stats::{Gauge, Histogram, Tally, Totals};
use crate::units::Nanos;

/// In their stored order.
fn fields(tally: &mut Tally) -> ([&mut u64; 10], [&mut Histogram; 5]) {
    let Tally {
        read,
        write,
        flush,
        discards,
        errors,
        depth_time,
        cpu_time,
        sampled,
        blank,
        verified_bytes,
        bad_blocks,
    } = tally;
    (
        [
            &mut read.bytes,
            &mut write.bytes,
            discards,
            errors,
            &mut depth_time.0,
            &mut cpu_time.0,
            sampled,
            blank,
            verified_bytes,
            bad_blocks,
        ],
        [&mut read.latency, &mut read.response, &mut write.latency, &mut write.response, flush],
    )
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
    for (counts, histograms) in totals.streams.iter_mut().map(fields) {
        counts.into_iter().for_each(|count| put(&mut out, *count));
        for packed in histograms.map(|histogram| histogram.pack()) {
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
        let (counts, histograms) = fields(totals.stream_mut(totals.streams.len()));
        for count in counts {
            *count = take(bytes)?;
        }
        for histogram in histograms {
            let len = take(bytes)?;
            *histogram = Histogram::unpack(bytes.split_off(..len)?)?;
        }
    }
    Some(totals)
}
