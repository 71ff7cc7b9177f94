//! Chart axes with round ticks, for the screen and for reports.

use super::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub low: f64,
    pub high: f64,
    pub ticks: Vec<f64>,
    logarithmic: bool,
}

/// The least of 1, 2, 5, 10, 20… that is at least `value`.
fn round_up(value: f64) -> f64 {
    let decade = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|m| m * decade)
        .find(|step| *step >= value * 0.9999)
        .unwrap_or(decade * 10.0)
}

impl Scale {
    /// Covers `low` to `high` in about `steps` round steps.
    pub fn linear(low: f64, high: f64, steps: usize) -> Self {
        let high = if high > low { high } else { low + 1.0 };
        let step = round_up((high - low) / steps.max(1) as f64);
        let first = (low / step).floor() as i64;
        let last = (high / step - 1e-9).ceil() as i64;
        let last = last.max(first + 1);
        let ticks = (first..=last).map(|n| n as f64 * step).collect();
        Self { low: first as f64 * step, high: last as f64 * step, ticks, logarithmic: false }
    }

    /// Whole decades, so that the axis seldom moves.
    pub fn decades(low: f64, high: f64) -> Self {
        let first = low.max(1.0).log10().floor() as i32;
        let last = (high.max(1.0).log10().ceil() as i32).max(first + 1);
        let between: &[f64] = if last - first <= 2 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let ticks = (first..last).flat_map(|power| between.iter().map(move |m| m * 10f64.powi(power)));
        let high = 10f64.powi(last);
        Self { low: 10f64.powi(first), high, ticks: ticks.chain([high]).collect(), logarithmic: true }
    }

    /// Exactly `low` to `high`, with the given ticks.
    pub fn exact(low: f64, high: f64, ticks: Vec<f64>) -> Self {
        Self { low, high: if high > low { high } else { low + 1.0 }, ticks, logarithmic: false }
    }

    /// Where a value lies, from 0 at the low end to 1 at the high end.
    pub fn place(&self, value: f64) -> f64 {
        let along = if self.logarithmic {
            (value.max(self.low) / self.low).ln() / (self.high / self.low).ln()
        } else {
            (value - self.low) / (self.high - self.low)
        };
        along.clamp(0.0, 1.0)
    }

    /// The value at a place from 0 to 1.
    pub fn value(&self, along: f64) -> f64 {
        if self.logarithmic {
            self.low * (self.high / self.low).powf(along)
        } else {
            self.low + (self.high - self.low) * along
        }
    }
}

/// A step that clocks would call round, giving at most `steps` of them over `span`.
pub fn time_step(span: Nanos, steps: u64) -> Nanos {
    const SECONDS: [u64; 17] =
        [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
    let least = span.as_secs() / steps.max(1) as f64;
    let round = SECONDS.into_iter().find(|step| *step as f64 >= least);
    Nanos::secs(round.unwrap_or_else(|| 86_400 * round_up((least / 86_400.0).max(1.0)) as u64))
}

/// The least and greatest of some values.
pub fn bounds(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    values.into_iter().map(|v| (v, v)).reduce(|(low, high), (v, _)| (low.min(v), high.max(v)))
}
