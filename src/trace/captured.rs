//! The I/Os that `watch --capture` kept in a session.

use super::builder::TraceBuilder;
use super::{TracedIo, packing};
use crate::load::IoKind;
use crate::record::{Entry, Record};
use crate::stats::StreamStats;
use crate::store::{Resolution, SessionReader};
use crate::units::{Nanos, show};
use anyhow::{Context, Result, ensure};

pub fn ensure_any(session: &SessionReader) -> Result<()> {
    ensure!(
        session.has_capture(),
        "this session kept no I/Os; record one with `iodyno watch DEVICE --capture` while the device is busy"
    );
    Ok(())
}

pub fn each_io(session: &SessionReader, mut take: impl FnMut(TracedIo) -> Result<()>) -> Result<()> {
    session.capture(|packed| {
        let place = || format!("the I/Os from {}", packed.start.clock());
        for io in packing::unpack(&packed).context("they are damaged").with_context(place)? {
            for piece in io.pieces() {
                take(piece)?;
            }
        }
        Ok(())
    })
}

/// What a capture lacks.
pub fn describe_losses(session: &SessionReader) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    let lost = session.workload()?.coverage.lost_events;
    if lost > 0 {
        losses.push(format!("it may lack some I/Os, since the watch lost {}", show::plural(lost, "event")));
    }
    let is_write_through =
        |entry: &Entry| matches!(&entry.record, Record::Session(info) if info.is_write_through);
    if session.bookends()?.iter().any(is_write_through) {
        losses.push("it has no flushes or FUA, which the kernel drops for a device with no write cache, so it flatters a drive that has one".into());
    }
    if session.was_resumed() {
        losses.push(
            "the watch was cut off and resumed, so a lull of a second or two stands for all that it missed"
                .into(),
        );
    }
    Ok(losses)
}

pub(super) fn read(session: &SessionReader, trace: &mut TraceBuilder) -> Result<()> {
    ensure_any(session)?;
    let mut last_at = Nanos::ZERO;
    each_io(session, |io| {
        last_at = io.at;
        trace.add(io).with_context(|| format!("the I/O at {}", io.at.clock()))
    })?;
    // The watch may have gone on after the capture was full. The last I/Os complete a little after they were issued.
    let end = (last_at + Nanos::SECOND).next_multiple(Nanos::SECOND).min(Nanos::NEVER);
    let mut original = StreamStats::default();
    session.intervals(Resolution::Seconds, 0, Nanos::ZERO..end, |second| {
        original.merge(&second.totals.all());
        Ok(())
    })?;
    for kind in IoKind::ALL {
        trace.set_latencies(kind, original.latency_of(kind));
    }
    trace.remarks.extend(describe_losses(session)?);
    Ok(())
}
