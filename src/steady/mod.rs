//! The steady-state rule, and the verdict on a segment round by round.
//!
//! A [`trace`] holds a segment's work against time. Rounds are cut from it and judged by the rule here, and
//! [`cliff`] watches the same seconds for a lasting fall.

mod cliff;
mod trace;

pub use cliff::{CliffDetector, WriteCliff};
pub use trace::WorkOverTime;

use crate::units::{Nanos, show};
use serde::{Deserialize, Serialize};

pub const WINDOW: usize = 5;
pub const RANGE_LIMIT_PCT: f64 = 20.0;
pub const SLOPE_LIMIT_PCT: f64 = 10.0;
/// Rounds allowed after a verdict first became possible.
pub const PATIENCE: usize = 25;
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
            show::digits3(self.range_pct),
            show::digits3(self.slope_pct)
        )
    }
}

/// What must have happened before flat counts as steady.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteadyRule {
    pub round: Nanos,
    /// Only for a load that writes: a fresh drive is flat before its cliff.
    pub min_fills: f64,
    pub min_duration: Nanos,
}

impl Default for SteadyRule {
    fn default() -> Self {
        Self { round: Nanos::MINUTE, min_fills: 2.0, min_duration: Nanos::ZERO }
    }
}

impl SteadyRule {
    pub fn parse_round(typed: &str) -> anyhow::Result<Nanos> {
        let round = typed.parse()?;
        anyhow::ensure!(round >= SHORTEST_ROUND, "a round lasts at least {SHORTEST_ROUND}");
        Ok(round)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub iops: f64,
    /// Times the segment had written its region when the round ended.
    pub fills: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steadiness {
    /// Too few rounds, fills or minutes to say.
    Waiting,
    Unsteady,
    Steady,
    /// Was steady, and is no longer.
    Left,
    GaveUp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteadyJudge {
    pub rule: SteadyRule,
    pub rounds: Vec<f64>,
    /// The first round, from 1, after which a verdict was possible.
    pub possible_at: Option<usize>,
    pub first_steady_at: Option<usize>,
}

impl SteadyJudge {
    pub fn new(rule: SteadyRule) -> Self {
        Self { rule, rounds: Vec::new(), possible_at: None, first_steady_at: None }
    }

    pub fn push(&mut self, round: Round) {
        self.rounds.push(round.iops);
        let count = self.rounds.len();
        let long_enough = Nanos(self.rule.round.0.saturating_mul(count as u64)) >= self.rule.min_duration;
        if count >= WINDOW && long_enough && round.fills >= self.rule.min_fills {
            self.possible_at.get_or_insert(count);
        }
        if self.steadiness() == Steadiness::Steady {
            self.first_steady_at.get_or_insert(count);
        }
    }

    pub fn window(&self) -> Option<SteadyWindow> {
        SteadyWindow::of(&self.rounds)
    }

    pub fn steadiness(&self) -> Steadiness {
        match self.possible_at {
            None => Steadiness::Waiting,
            Some(_) if self.window().is_some_and(|window| window.passes()) => Steadiness::Steady,
            Some(_) if self.first_steady_at.is_some() => Steadiness::Left,
            Some(since) if self.rounds.len() >= since + PATIENCE => Steadiness::GaveUp,
            Some(_) => Steadiness::Unsteady,
        }
    }

    /// What a verdict still waits for, and for about how long if that can be told.
    pub fn awaited(&self, elapsed: Nanos, fills: f64, fills_per_s: f64) -> (String, Option<Nanos>) {
        let SteadyRule { round, min_fills, min_duration } = self.rule;
        let flat = if self.window().is_some_and(|window| window.passes()) { "flat, " } else { "" };
        let for_rounds = round.scaled(WINDOW as f64).max(min_duration) - elapsed;
        if fills < min_fills {
            let for_fills = (fills_per_s > 0.0).then(|| Nanos::from_secs((min_fills - fills) / fills_per_s));
            if for_fills.is_none_or(|wait| wait >= for_rounds) {
                return (format!("{flat}{fills:.2} of {} fills", show::trimmed(min_fills)), for_fills);
            }
        }
        let what = match self.rounds.len() {
            count if count < WINDOW => format!("{count} of {WINDOW} rounds"),
            _ if elapsed < min_duration => format!("{flat}{} of {}", elapsed.clock(), min_duration.clock()),
            _ => format!("{flat}the end of this round"),
        };
        (what, Some((elapsed + for_rounds - Nanos(1)).next_multiple(round) - elapsed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(rounds: &[f64]) -> SteadyJudge {
        let mut judge = SteadyJudge::new(SteadyRule { min_fills: 0.0, ..SteadyRule::default() });
        for &iops in rounds {
            judge.push(Round { iops, fills: 0.0 });
        }
        judge
    }

    /// The first three are from the results that ljishen/SSSPT publishes.
    #[test]
    fn worked_cases() {
        let cases: [(&[f64], Option<usize>, f64, f64); 5] = [
            (&[23966., 24943., 24775., 24517., 24172.], Some(5), 3.99, 0.02),
            (&[22119., 21926., 23809., 24945., 25680.], None, 15.84, 17.12),
            (&[21993., 16552., 15985., 19494., 20122., 19430., 20241., 20437.], Some(8), 5.05, 4.02),
            (&[104.4, 102.2, 100., 97.8, 95.6], Some(5), 8.8, 8.8),
            (&[100., 100., 115., 100., 100.], Some(5), 14.56, 0.0),
        ];
        for (rounds, steady_at, range_pct, slope_pct) in cases {
            let judge = judged(rounds);
            let window = judge.window().unwrap();
            assert_eq!(judge.first_steady_at, steady_at, "{rounds:?}");
            assert!((window.range_pct - range_pct).abs() < 0.006, "{window:?}");
            assert!((window.slope_pct - slope_pct).abs() < 0.006, "{window:?}");
        }
    }

    #[test]
    fn flat_is_not_steady_before_the_fills() {
        let mut judge = SteadyJudge::new(SteadyRule::default());
        for _ in 0..40 {
            judge.push(Round { iops: 100.0, fills: 0.02 });
        }
        assert_eq!(judge.steadiness(), Steadiness::Waiting);
        let (what, wait) = judge.awaited(Nanos::secs(2400), 0.02, 0.001);
        assert_eq!((what.as_str(), wait), ("flat, 0.02 of 2 fills", Some(Nanos::secs(1980))));
        judge.push(Round { iops: 100.0, fills: 2.0 });
        assert_eq!(judge.steadiness(), Steadiness::Steady);
    }

    #[test]
    fn leaving_giving_up_and_stalling_are_told_apart() {
        assert_eq!(judged(&[9., 9., 9., 9., 9., 2.]).steadiness(), Steadiness::Left);
        let swings: Vec<f64> = (0..30).map(|n| f64::from(1 + n % 2)).collect();
        assert_eq!(judged(&swings[..29]).steadiness(), Steadiness::Unsteady);
        assert_eq!(judged(&swings).steadiness(), Steadiness::GaveUp);
        assert_eq!(judged(&[0.0; 5]).steadiness(), Steadiness::Unsteady);
    }
}
