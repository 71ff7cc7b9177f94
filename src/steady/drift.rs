//! Change on the scale of the drive: the last half fill against the half fill before.

use crate::units::{Percent, scale};
use serde::{Deserialize, Serialize};

const HALF_FILL: f64 = 0.5;
/// A slide that fades more slowly than this from one half fill to the next has no end in sight.
const SLOWEST_FADE: f64 = 0.95;
/// So many fades in a row that differ by more than this still have the cliff in them, and say nothing of what is to come.
const FADES_COMPARED: usize = 3;
const FADE_AGREEMENT: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drift {
    /// In half a fill. It is negative where the figure falls.
    pub pct: f64,
    /// The share of it that is left after each half fill, once that holds still.
    fade: Option<f64>,
    rounds_in_half_fill: f64,
}

impl Drift {
    pub fn describe(&self) -> String {
        let way = if self.pct < 0.0 { "falling" } else { "rising" };
        format!("still {way}, {:.0}% a fill", self.pct.abs() / HALF_FILL)
    }

    /// Until it is within `limit`, if it goes on fading as it has.
    pub fn rounds_until(&self, limit: Percent) -> Option<f64> {
        let fade = self.fade.filter(|fade| *fade <= SLOWEST_FADE)?;
        let half_fills = (limit.0 / self.pct.abs()).ln() / fade.ln();
        Some((half_fills * self.rounds_in_half_fill).ceil())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SoFar {
    values: f64,
    fills: f64,
}

/// The fewest whole rounds that make half a fill.
struct HalfFill {
    rounds_before: usize,
    mean: f64,
    /// In fills.
    middle: f64,
    rounds_per_fill: f64,
}

impl HalfFill {
    /// For each half fill, since long rounds put the two further apart than that.
    fn change_pct_from(&self, earlier: &Self) -> Option<f64> {
        let half_fills = (self.middle - earlier.middle) / HALF_FILL;
        (earlier.mean > 0.0).then(|| (self.mean / earlier.mean - 1.0) * 100.0 / half_fills)
    }
}

/// Running sums after each round, so that the mean of any stretch takes one subtraction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RoundSums(Vec<SoFar>);

impl RoundSums {
    /// `fills` counts from the first round.
    pub fn push(&mut self, value: f64, fills: f64) {
        let values = self.after(self.0.len()).values + value;
        self.0.push(SoFar { values, fills });
    }

    fn after(&self, rounds: usize) -> SoFar {
        rounds.checked_sub(1).and_then(|index| self.0.get(index)).copied().unwrap_or_default()
    }

    pub fn fills_after(&self, rounds: usize) -> f64 {
        self.after(rounds).fills
    }

    fn half_fill_up_to(&self, rounds: usize) -> Option<HalfFill> {
        let end = self.after(rounds);
        if end.fills < HALF_FILL {
            return None;
        }
        let rounds_before = self.0[..rounds - 1].partition_point(|sum| sum.fills <= end.fills - HALF_FILL);
        let start = self.after(rounds_before);
        let count = (rounds - rounds_before) as f64;
        Some(HalfFill {
            rounds_before,
            mean: (end.values - start.values) / count,
            middle: (start.fills + end.fills) / 2.0,
            rounds_per_fill: count / (end.fills - start.fills),
        })
    }

    fn fade(&self) -> Option<f64> {
        let mut later = self.half_fill_up_to(self.0.len())?;
        let mut changes = Vec::new();
        for _ in 0..=FADES_COMPARED {
            let earlier = self.half_fill_up_to(later.rounds_before)?;
            changes.push(later.change_pct_from(&earlier)?);
            later = earlier;
        }
        let (least, most) = scale::bounds(changes.windows(2).map(|pair| pair[0] / pair[1]))?;
        let mean = (changes[0] / changes[FADES_COMPARED]).powf(1.0 / FADES_COMPARED as f64);
        (least > 0.0 && most - least <= FADE_AGREEMENT).then_some(mean)
    }

    /// `None` until a whole fill has been written.
    pub fn drift(&self) -> Option<Drift> {
        let last = self.half_fill_up_to(self.0.len())?;
        let before = self.half_fill_up_to(last.rounds_before)?;
        Some(Drift {
            pct: last.change_pct_from(&before)?,
            fade: self.fade(),
            rounds_in_half_fill: last.rounds_per_fill * HALF_FILL,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drift_pct(values: &[f64], fills_per_round: f64) -> Option<f64> {
        let mut sums = RoundSums::default();
        for (round, value) in (1..).zip(values) {
            sums.push(*value, f64::from(round) * fills_per_round);
        }
        sums.drift().map(|drift| (drift.pct * 1e6).round() / 1e6)
    }

    #[test]
    fn worked_cases() {
        assert_eq!(drift_pct(&[500.0, 110.0, 90.0, 95.0, 85.0], 0.25), Some(-10.0));
        assert_eq!(drift_pct(&[110.0, 90.0, 95.0], 0.25), None, "under a fill");
        assert_eq!(drift_pct(&[100.0, 120.0], 5.0), Some(2.0), "20% in ten half fills");
        assert_eq!(drift_pct(&[100.0; 9], 0.0), None, "reads fill nothing");
    }
}
