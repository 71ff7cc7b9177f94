//! The steady-state rule, and the verdict on a segment round by round.
//!
//! A [`trace`] holds a segment's work against time. Rounds are cut from it, and the [`judge`] holds them to the rule
//! here and to a limit on [`drift`]. [`cliff`] watches the same seconds for a lasting fall, and [`swing`] for a cycle.
//! An fio job must also meet its own [`criterion`].

mod cliff;
mod criterion;
mod drift;
mod judge;
mod plateaus;
mod swing;
mod trace;

pub use cliff::{CliffDetector, WriteCliff};
pub use criterion::{CriterionResult, SHORTEST_SAMPLE, SteadyCriterion, SteadyFigure};
pub use drift::{Drift, RoundSums};
pub use judge::{Round, Steadiness, SteadyJudge};
pub use plateaus::{Plateau, SAME_LEVEL};
pub use swing::Swing;
pub use trace::WorkOverTime;

use crate::units::{Nanos, Percent, show, text};
use serde::{Deserialize, Serialize};

pub const WINDOW: usize = 5;
pub const RANGE_LIMIT_PCT: f64 = 20.0;
pub const SLOPE_LIMIT_PCT: f64 = 10.0;
/// Rounds in a row for which the window may fail, once a verdict is possible.
pub const PATIENCE: usize = 25;
/// Fills for which a drive may go on drifting, once a verdict is possible.
pub const DRIFT_PATIENCE: f64 = 10.0;
/// Drift is known once this many fills have been written.
pub const FILLS_FOR_DRIFT: f64 = 1.0;
/// Random writes that are held back are flat whatever the drive does, so they wait for as much as it takes to settle.
/// The simulated drive is then within 2% of its last speed, and after four fills 10% over it.
pub const FILLS_WHEN_HELD_BACK: f64 = 6.0;
pub const SHORTEST_ROUND: Nanos = Nanos::millis(100);

/// The last five rounds, measured against the rule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteadyWindow {
    pub average: f64,
    /// Of the least-squares line, for each round.
    pub slope: f64,
    pub range_pct: f64,
    /// How far the line moves across the window.
    pub slope_pct: f64,
}

impl SteadyWindow {
    pub fn of(rounds: &[f64]) -> Option<Self> {
        let last: &[f64; WINDOW] = rounds.last_chunk()?;
        let average = last.iter().sum::<f64>() / WINDOW as f64;
        let (low, high) = crate::units::scale::bounds(*last)?;
        let slope = last.iter().zip(-2..).map(|(value, x)| value * f64::from(x)).sum::<f64>() / 10.0;
        // A drive that does nothing is stalled, not steady.
        (average > 0.0).then(|| Self {
            average,
            slope,
            range_pct: (high - low) / average * 100.0,
            slope_pct: 4.0 * slope.abs() / average * 100.0,
        })
    }

    pub fn range_passes(&self) -> bool {
        self.range_pct <= RANGE_LIMIT_PCT + 1e-9
    }

    pub fn slope_passes(&self) -> bool {
        self.slope_pct <= SLOPE_LIMIT_PCT + 1e-9
    }

    pub fn passes(&self) -> bool {
        self.range_passes() && self.slope_passes()
    }

    /// The fitted line at a round of the window, from 0 to 4.
    pub fn fitted(&self, round: f64) -> f64 {
        self.average + self.slope * (round - 2.0)
    }

    pub fn describe(&self) -> String {
        format!(
            "range {}%, limit {RANGE_LIMIT_PCT}%; slope {}%, limit {SLOPE_LIMIT_PCT}%",
            show::digits3(to_a_thousandth(self.range_pct)),
            show::digits3(to_a_thousandth(self.slope_pct))
        )
    }
}

/// A window of like rounds differs only by rounding.
fn to_a_thousandth(pct: f64) -> f64 {
    (pct * 1000.0).round() / 1000.0
}

/// What must have happened before flat counts as steady.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteadyRule {
    pub round: Nanos,
    /// Only for a load that writes: a fresh drive is flat before its cliff.
    pub min_fills: f64,
    /// The user gave that number, which then stands for any load.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_given_fills: bool,
    /// Not asked for, since a fast preconditioning takes the drive past its cliff.
    #[serde(default)]
    pub fills_spared: f64,
    /// Not waited for, since the plan was shortened. Without them a load is only flat, and not steady.
    #[serde(default)]
    pub fills_waived: f64,
    pub min_duration: Nanos,
    /// From one half fill to the next. `None` is SNIA's rule alone, by which older sessions were judged.
    pub max_drift: Option<Percent>,
    /// Drift is that of the writes alone, which other streams' IOPS would hide.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_drift_of_writes: bool,
}

impl Default for SteadyRule {
    fn default() -> Self {
        Self {
            round: Nanos::MINUTE,
            min_fills: 2.0,
            has_given_fills: false,
            fills_spared: 0.0,
            fills_waived: 0.0,
            min_duration: Nanos::ZERO,
            max_drift: Some(Percent(3.0)),
            is_drift_of_writes: false,
        }
    }
}

impl SteadyRule {
    pub fn parse_round(typed: &str) -> anyhow::Result<Nanos> {
        let round = typed.parse()?;
        anyhow::ensure!(round >= SHORTEST_ROUND, "a round lasts at least {SHORTEST_ROUND}");
        Ok(round)
    }

    pub fn parse_max_drift(typed: &str) -> anyhow::Result<Option<Percent>> {
        if matches!(text::word(typed).as_str(), "off" | "none" | "false") {
            return Ok(None);
        }
        let limit: Percent = typed.parse()?;
        anyhow::ensure!(limit > Percent::NONE, "no drive is that steady; give a limit like 3%, or off");
        Ok(Some(limit))
    }

    /// For a drive whose preconditioning was cut short or lost.
    pub fn without_preconditioning(self) -> Self {
        Self { min_fills: self.min_fills + self.fills_spared, fills_spared: 0.0, ..self }
    }

    /// For a load that goes on after a pause or a gap. What it wrote before still counts, but drift is measured anew.
    pub fn credit_fills(&mut self, fills: f64) {
        self.min_fills = (self.min_fills - fills).max(self.min_fills.min(FILLS_FOR_DRIFT));
    }

    pub fn shorten(&mut self, by: f64) {
        self.round = self.round.scaled(1.0 / by).max(SHORTEST_ROUND.min(self.round));
        self.min_duration = self.min_duration.scaled(1.0 / by);
        self.fills_waived = self.min_fills - self.min_fills / by;
        self.min_fills /= by;
    }
}
