//! What labelled steps have achieved, for the later rates that are a share of that.

use super::Step;
use super::findings::StepResult;
use crate::units::{Bytes, Rate, text};
use std::collections::HashMap;

/// From this size up, a rate is shown as a bandwidth.
const LARGE_BLOCK: Bytes = Bytes::kib(64);

/// The highest bytes a second under each label.
#[derive(Default)]
pub struct Peaks(HashMap<String, f64>);

fn three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

impl Peaks {
    pub fn add(&mut self, result: &StepResult) {
        if let Some(label) = &result.step.label
            && !result.stop.is_cut_short()
            && result.totals.bytes_per_s() > 0.0
        {
            let peak = self.0.entry(text::word(label)).or_default();
            *peak = peak.max(result.totals.bytes_per_s());
        }
    }

    /// Turns each share into a rate. The error is the label of a step that has given no figure.
    pub fn set_rates(&self, step: &mut Step) -> Result<(), String> {
        for stream in &mut step.streams {
            let Some(rate) = stream.rate_share.take() else { continue };
            let bytes_per_s = self.0.get(&text::word(&rate.of)).ok_or(rate.of)? * rate.share.fraction();
            stream.rate = Some(if stream.block >= LARGE_BLOCK {
                Rate::BytesPerS(three_digits(bytes_per_s))
            } else {
                Rate::Iops(three_digits(bytes_per_s / stream.mean_block_bytes()))
            });
        }
        Ok(())
    }
}
