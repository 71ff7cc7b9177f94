//! What labelled steps have achieved, for the later rates that are a share of that.

use super::Step;
use super::findings::StepResult;
use crate::load::Operation;
use crate::stats::Totals;
use crate::units::{Bytes, Nanos, Percent, Rate, text};
use std::collections::HashMap;
use std::ops::Range;

/// From this size up, a speed is given as a bandwidth.
pub const LARGE_BLOCK: Bytes = Bytes::kib(64);

/// In bytes a second. A trim's bytes are not moved, so they are no measure for reads and writes.
#[derive(Clone, Default)]
struct Peak {
    moved: f64,
    trimmed: f64,
    /// One of its steps was not measured, and might have been the highest.
    is_unknown: bool,
    /// What one of its steps lacked, as a step that takes a share of it then does.
    lacking: Option<String>,
}

/// The highest under each label.
#[derive(Default)]
pub struct Peaks(HashMap<String, Peak>);

fn three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

fn speed(totals: &Totals, operations: &[Operation]) -> f64 {
    operations.iter().map(|operation| totals.of_operation(*operation).bytes_per_s()).sum()
}

/// When each stream ran, and its speed over that time.
fn times_and_speeds(result: &StepResult, operations: &[Operation]) -> Vec<(Range<Nanos>, f64)> {
    let mut streams = Vec::new();
    for (place, stream) in result.step.streams.iter().enumerate() {
        let start = stream.delay.unwrap_or_default();
        let time = start..start + result.figures.totals.over_own_time(place).span;
        streams.push((time, speed(&result.figures.quoted().over_own_time(place), operations)));
    }
    streams
}

/// Of the streams that ran at one time, each over its own time. Streams that took turns do not add up.
fn speed_together(result: &StepResult, operations: &[Operation]) -> f64 {
    let streams = times_and_speeds(result, operations);
    let mut edges: Vec<Nanos> = streams.iter().flat_map(|(time, _)| [time.start, time.end]).collect();
    edges.sort_unstable();
    let mut highest = speed(result.figures.quoted(), operations);
    for pair in edges.windows(2) {
        let running = || streams.iter().filter(|(time, _)| time.contains(&pair[0]));
        // One stream's last I/Os may still be in flight when the next begins.
        if running().any(|(time, _)| pair[1] - pair[0] >= (time.end - time.start).scaled(0.5)) {
            highest = highest.max(running().map(|(_, speed)| speed).sum());
        }
    }
    highest
}

/// Streams that share only some of their time have no one speed together, since each may have slowed the other.
fn overlap_in_part(result: &StepResult) -> bool {
    /// The share of a stream's time that makes no difference.
    const SLIVER: f64 = 0.05;
    let is_in_part = |own: &Range<Nanos>, other: &Range<Nanos>| {
        let shared = own.end.min(other.end) - own.start.max(other.start);
        let length = own.end - own.start;
        shared > length.scaled(SLIVER) && shared < length.scaled(1.0 - SLIVER)
    };
    let streams = times_and_speeds(result, &Operation::ALL);
    let all: f64 = streams.iter().map(|(_, speed)| speed).sum();
    let busy = || streams.iter().filter(|(_, speed)| *speed > all * SLIVER).map(|(time, _)| time);
    busy().any(|own| busy().any(|other| is_in_part(own, other)))
}

impl Peaks {
    pub fn add(&mut self, result: &StepResult, lacking: Option<&str>) {
        let Some(label) = &result.step.label else { return };
        let figures = &result.figures;
        if figures.is_cut_short() || figures.has_unmet_hold() || figures.is_spoiled_by_host() {
            return self.add_unmeasured(&result.step);
        }
        let peak = self.0.entry(text::word(label)).or_default();
        peak.moved = peak.moved.max(speed_together(result, &[Operation::Read, Operation::Write]));
        peak.trimmed = peak.trimmed.max(speed_together(result, &[Operation::Trim]));
        if let Some(lacking) = lacking {
            peak.lacking = Some(lacking.into());
        } else if figures.has_read_unwritten() {
            peak.lacking = Some(format!("\"{label}\" read blocks that seem never to have been written"));
        } else if result.figures.is_hold_searching() {
            peak.lacking = Some(format!("the hold of \"{label}\" had not settled on a rate"));
        } else if overlap_in_part(result) {
            peak.lacking = Some(format!(
                "the streams of \"{label}\" ran together for only a part of their time, so it has no one peak"
            ));
        }
    }

    pub fn add_unmeasured(&mut self, step: &Step) {
        if let Some(label) = &step.label {
            self.0.entry(text::word(label)).or_default().is_unknown = true;
        }
    }

    /// What the steps lacked of which this one takes a share.
    pub fn lacking(&self, step: &Step) -> Option<String> {
        let mut shares = step.streams.iter().filter_map(|stream| stream.rate_share.as_ref());
        shares.find_map(|rate| self.0.get(&text::word(&rate.of))?.lacking.clone())
    }

    /// Turns each share into a rate. The error is the label of a step that has given no figure.
    pub fn set_rates(&self, step: &mut Step) -> Result<(), String> {
        for stream in &mut step.streams {
            let Some(rate) = stream.rate_share.take() else { continue };
            let peak = self.0.get(&text::word(&rate.of)).cloned().unwrap_or_default();
            let whole = if stream.trim == Percent::ALL { peak.trimmed } else { peak.moved };
            if whole <= 0.0 || peak.is_unknown {
                return Err(rate.of);
            }
            let bytes_per_s = whole * rate.share.fraction();
            stream.rate = Some(if stream.block >= LARGE_BLOCK {
                Rate::BytesPerS(three_digits(bytes_per_s))
            } else {
                Rate::Iops(three_digits(bytes_per_s / stream.mean_block_bytes()))
            });
        }
        Ok(())
    }
}
