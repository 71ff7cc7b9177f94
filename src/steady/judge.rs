//! The verdict on a segment, round by round.

use super::{
    DRIFT_PATIENCE, Drift, FILLS_FOR_DRIFT, PATIENCE, RoundSums, SteadyRule, SteadyWindow, Swing, WINDOW,
};
use crate::units::{Nanos, show};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub iops: f64,
    /// Times the segment had written its region when the round ended.
    pub fills: f64,
    /// As the seconds up to its end show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swing: Option<Swing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steadiness {
    /// Too few rounds, fills or minutes to say.
    Waiting,
    Unsteady,
    /// It meets a rule that was shortened, which a drive does before its cliff too.
    OnlyFlat,
    Steady,
    /// Was steady, and is no longer.
    Left,
    GaveUp,
}

/// Rounds count from 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SteadyJudge {
    pub rule: SteadyRule,
    pub rounds: Vec<f64>,
    sums: RoundSums,
    pub swing: Option<Swing>,
    /// The first round after which a verdict was possible.
    pub possible_at: Option<usize>,
    last_flat_at: Option<usize>,
    pub first_steady_at: Option<usize>,
    /// It has been steady after every round from this one on.
    steady_since: Option<usize>,
}

impl SteadyJudge {
    pub fn new(rule: SteadyRule) -> Self {
        Self { rule, ..Self::default() }
    }

    pub fn push(&mut self, round: Round) {
        let speed = if self.rule.is_drift_of_writes { round.fills - self.fills() } else { round.iops };
        self.rounds.push(round.iops);
        self.sums.push(speed, round.fills);
        self.swing = round.swing;
        let count = self.rounds.len();
        let long_enough = self.time_of(count) >= self.rule.min_duration;
        let needs_drift = self.rule.max_drift.is_some() && self.rule.min_fills >= FILLS_FOR_DRIFT;
        let has_filled = round.fills >= self.rule.min_fills && (!needs_drift || self.drift().is_some());
        if count >= WINDOW && long_enough && has_filled {
            self.possible_at.get_or_insert(count);
        }
        if self.is_flat() {
            self.last_flat_at = Some(count);
        }
        if self.steadiness() == Steadiness::Steady {
            self.first_steady_at.get_or_insert(count);
            self.steady_since.get_or_insert(count);
        } else {
            self.steady_since = None;
        }
    }

    fn time_of(&self, rounds: usize) -> Nanos {
        Nanos(self.rule.round.0.saturating_mul(rounds as u64))
    }

    pub fn window(&self) -> Option<SteadyWindow> {
        SteadyWindow::of(&self.rounds)
    }

    pub fn drift(&self) -> Option<Drift> {
        self.sums.drift()
    }

    pub fn fills(&self) -> f64 {
        self.sums.fills_after(self.rounds.len())
    }

    /// A swing of which the window sees only a part, and so cannot give the mean.
    fn long_swing(&self) -> Option<Swing> {
        self.swing.filter(|swing| self.rule.max_drift.is_some() && swing.period > self.time_of(WINDOW))
    }

    fn is_flat(&self) -> bool {
        self.window().is_some_and(|window| window.passes()) && self.long_swing().is_none()
    }

    pub fn is_drifting(&self) -> bool {
        self.rule.max_drift.zip(self.drift()).is_some_and(|(limit, drift)| drift.pct.abs() > limit.0)
    }

    pub fn steadiness(&self) -> Steadiness {
        let Some(possible_at) = self.possible_at else { return Steadiness::Waiting };
        let count = self.rounds.len();
        let has_drifted_too_long = count >= possible_at + PATIENCE
            && self.fills() >= self.sums.fills_after(possible_at) + DRIFT_PATIENCE;
        if self.is_flat() && !self.is_drifting() {
            let lacks_fills = self.fills() < self.rule.min_fills + self.rule.fills_waived;
            if lacks_fills { Steadiness::OnlyFlat } else { Steadiness::Steady }
        } else if self.first_steady_at.is_some() {
            Steadiness::Left
        } else if count >= self.gives_up_at() || has_drifted_too_long {
            Steadiness::GaveUp
        } else {
            Steadiness::Unsteady
        }
    }

    /// The round, unless the window passes before then.
    pub fn gives_up_at(&self) -> usize {
        self.possible_at.max(self.last_flat_at).unwrap_or(0) + PATIENCE
    }

    /// From the segment's start to that of the steady stretch; or if it is not steady, to that of the window.
    pub fn stretch_start(&self) -> Nanos {
        self.time_of(self.steady_since.unwrap_or(self.rounds.len()).saturating_sub(WINDOW))
    }

    /// What keeps it from being steady, where that is more than its window; and for about how long.
    pub fn obstacle(&self) -> Option<(String, Option<Nanos>)> {
        if !self.is_flat()
            && let Some(swing) = self.swing
        {
            return Some((swing.describe(), None));
        }
        if !self.is_drifting() {
            return None;
        }
        let limit = self.rule.max_drift?;
        let drift = self.drift()?;
        Some((drift.describe(), drift.rounds_until(limit).map(|rounds| self.rule.round.scaled(rounds))))
    }

    pub fn describe_obstacle(&self) -> Option<String> {
        Some(match self.obstacle()? {
            (what, Some(time)) => format!("{what}, about {} left", time.clock()),
            (what, None) => what,
        })
    }

    /// The figures by which it is judged.
    pub fn describe_criteria(&self) -> Option<String> {
        let mut words = self.window()?.describe();
        if let Some(drift) = self.drift() {
            words += &format!("; drift {}%", show::digits3(super::to_a_thousandth(drift.pct.abs())));
            if let Some(limit) = self.rule.max_drift {
                words += &format!(", limit {limit}");
            }
        }
        Some(words)
    }

    /// What a verdict still waits for, and for about how long if that can be told.
    pub fn awaited(&self, elapsed: Nanos, fills: f64, fills_per_s: f64) -> (String, Option<Nanos>) {
        let SteadyRule { round, min_fills, min_duration, .. } = self.rule;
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

    fn round(iops: f64, fills: f64) -> Round {
        Round { iops, fills, swing: None }
    }

    /// A drive whose speed depends on what it has written, in rounds of a hundredth of a fill, to its verdict.
    fn to_a_verdict(rule: SteadyRule, iops_after: impl Fn(f64) -> f64) -> SteadyJudge {
        let mut judge = SteadyJudge::new(rule);
        while !matches!(judge.steadiness(), Steadiness::Steady | Steadiness::GaveUp) {
            let fills = (judge.rounds.len() + 1) as f64 / 100.0;
            judge.push(round(iops_after(fills), fills));
        }
        judge
    }

    #[test]
    fn a_slide_that_five_rounds_cannot_see_is_waited_out() {
        let slide = |fills: f64| 100.0 + 400.0 * (-1.2 * fills).exp();
        let snia = to_a_verdict(SteadyRule { max_drift: None, ..SteadyRule::default() }, slide);
        assert!(snia.window().unwrap().average > 135.0);
        let judge = to_a_verdict(SteadyRule::default(), slide);
        assert_eq!(judge.steadiness(), Steadiness::Steady);
        assert!(judge.window().unwrap().average < 105.0, "{:?}", judge.window());

        let (words, _) = SteadyJudge { rule: judge.rule, ..snia.clone() }.obstacle().unwrap();
        assert!(words.starts_with("still falling, "), "{words}");
    }

    #[test]
    fn the_time_left_of_a_slide_is_given_only_when_it_is_about_right() {
        let slide = |fills: f64| if fills < 1.2 { 340.0 } else { 100.0 + 95.0 * (1.1 - 0.9 * fills).exp() };
        let whole = to_a_verdict(SteadyRule::default(), slide);
        let mut judge = SteadyJudge::new(whole.rule);
        let mut estimates = 0;
        for (index, iops) in whole.rounds.iter().enumerate() {
            judge.push(Round { iops: *iops, fills: whole.sums.fills_after(index + 1), swing: None });
            if let Some((_, Some(time))) = judge.obstacle() {
                let rounds_left = (whole.rounds.len() - index - 1) as f64;
                assert!(
                    (time.as_secs() / 60.0 - rounds_left).abs() <= 1.0 + rounds_left * 0.4,
                    "{time} {rounds_left}"
                );
                estimates += 1;
            }
        }
        assert!(estimates > 0);
    }

    #[test]
    fn a_slide_with_no_end_is_given_up_on_after_ten_fills() {
        let judge = to_a_verdict(SteadyRule::default(), |fills| 100.0 * 0.9f64.powf(fills));
        assert_eq!((judge.steadiness(), judge.rounds.len()), (Steadiness::GaveUp, 1200));
        assert_eq!(judge.obstacle().unwrap().0, "still falling, 10% a fill");
    }

    #[test]
    fn a_flat_part_of_a_long_swing_is_not_steady() {
        for (period, expected) in
            [(Nanos::secs(20), Steadiness::Steady), (Nanos::secs(900), Steadiness::Unsteady)]
        {
            let mut judge = judged(&[100.0; 4]);
            let swing = Some(Swing { period, low_iops: 20.0, high_iops: 100.0 });
            judge.push(Round { swing, ..round(100.0, 0.0) });
            assert_eq!(judge.steadiness(), expected);
        }
    }

    fn judged(rounds: &[f64]) -> SteadyJudge {
        let mut judge = SteadyJudge::new(SteadyRule { min_fills: 0.0, ..SteadyRule::default() });
        for &iops in rounds {
            judge.push(round(iops, 0.0));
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
            judge.push(round(100.0, 0.02));
        }
        assert_eq!(judge.steadiness(), Steadiness::Waiting);
        let (what, wait) = judge.awaited(Nanos::secs(2400), 0.02, 0.001);
        assert_eq!((what.as_str(), wait), ("flat, 0.02 of 2 fills", Some(Nanos::secs(1980))));
        judge.push(round(100.0, 1.0));
        judge.push(round(100.0, 2.0));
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
