//! Whether two groups of samples differ, and by how much.
//!
//! It is Welch's interval on the logarithms, so a change is a ratio, and the groups need not scatter alike.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// More runs than this are not suggested.
pub const MOST_RUNS: usize = 50;
pub const MOST_RUNS_OF_GATE: usize = 1000;
/// The standard deviations by which a difference must clear its interval for four trials in five to find it.
const POWER: f64 = 0.84;

/// The logarithms of one group's samples.
#[derive(Clone, Copy, Debug)]
pub struct Scatter {
    pub count: usize,
    mean: f64,
    variance: f64,
}

impl Scatter {
    /// `resolution` is the share within which a sample is known. Samples that agree exactly are known no better.
    pub fn of(samples: &[f64], resolution: f64) -> Self {
        let count = samples.len();
        let mean = samples.iter().map(|sample| sample.ln()).sum::<f64>() / count as f64;
        let squares: f64 = samples.iter().map(|sample| (sample.ln() - mean).powi(2)).sum();
        Self { count, mean, variance: (squares / (count.max(2) - 1) as f64).max(resolution.powi(2)) }
    }

    pub fn geometric_mean(&self) -> f64 {
        self.mean.exp()
    }

    fn variance_of_mean(&self) -> f64 {
        self.variance / self.count as f64
    }
}

/// The standard error of the difference, and how many of them the interval reaches to each side.
fn error_and_reach(before: Scatter, after: Scatter, risk: f64) -> Option<(f64, f64)> {
    let fewest = before.count.min(after.count);
    if fewest < 2 {
        return None;
    }
    let variance = before.variance_of_mean() + after.variance_of_mean();
    let share = |group: Scatter| group.variance_of_mean().powi(2) / (group.count - 1) as f64;
    // Welch's figure is too high where a few samples happen to agree, and the other group has many.
    let freedom = (variance.powi(2) / (share(before) + share(after))).min(2.0 * (fewest - 1) as f64);
    let reach = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(1.0 - risk / 2.0);
    Some((variance.sqrt(), reach))
}

/// The ratios between which `after` lies to `before`, except with this chance. It needs two samples of each.
pub fn ratio_interval(before: Scatter, after: Scatter, risk: f64) -> Option<(f64, f64)> {
    let (error, reach) = error_and_reach(before, after, risk)?;
    let difference = after.mean - before.mean;
    Some(((difference - reach * error).exp(), (difference + reach * error).exp()))
}

/// The samples of each that would most likely show the difference, if it and the scatter are as they seem.
pub fn samples_to_tell(before: Scatter, after: Scatter, risk: f64) -> Option<usize> {
    let is_enough = |count: &usize| {
        let grown = |group: Scatter| Scatter { count: group.count.max(*count), ..group };
        error_and_reach(grown(before), grown(after), risk)
            .is_some_and(|(error, reach)| (reach + POWER) * error < (after.mean - before.mean).abs())
    };
    (before.count.min(after.count) + 1..=MOST_RUNS).find(is_enough)
}

/// How far runs like those of `before` may lie to one side of them, except with this chance. It is a prediction
/// interval, for which `after` needs no scatter of its own. `margin` is in standard errors.
fn reach_of_scatter(before: Scatter, after_count: usize, risk: f64, margin: f64) -> Option<f64> {
    let reach = StudentsT::new(0.0, 1.0, before.count.checked_sub(1)? as f64).ok()?.inverse_cdf(1.0 - risk);
    Some((reach + margin) * (before.variance_of_mean() + before.variance / after_count as f64).sqrt())
}

/// One sample has no scatter, so nothing is within it.
pub fn is_within_scatter(before: Scatter, after: Scatter, risk: f64) -> bool {
    reach_of_scatter(before, after.count, risk, 0.0)
        .is_some_and(|reach| (after.mean - before.mean).abs() <= reach)
}

/// The samples of each that would most likely put `after` outside that scatter.
pub fn samples_to_leave_scatter(before: Scatter, after: Scatter, risk: f64) -> Option<usize> {
    let is_enough = |count: &usize| {
        let grown = Scatter { count: before.count.max(*count), ..before };
        reach_of_scatter(grown, after.count.max(*count), risk, POWER)
            .is_some_and(|reach| reach < (after.mean - before.mean).abs())
    };
    (before.count.min(after.count) + 1..=MOST_RUNS_OF_GATE).find(is_enough)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand_distr::{Distribution, LogNormal};
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::SeedableRng;

    const TRIALS: usize = 4000;

    /// The share of trials whose interval leaves out `ratio`, where the truth is `true_ratio`.
    fn share_excluding(ratio: f64, true_ratio: f64, counts: [usize; 2], scatter: f64) -> f64 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut group = |count: usize, level: f64| {
            let runs = LogNormal::new(level.ln(), scatter).unwrap();
            Scatter::of(&(0..count).map(|_| runs.sample(&mut random)).collect::<Vec<f64>>(), 1e-6)
        };
        let mut excluded = 0;
        for _ in 0..TRIALS {
            let (low, high) =
                ratio_interval(group(counts[0], 1e5), group(counts[1], 1e5 * true_ratio), 0.05).unwrap();
            excluded += usize::from(!(low..=high).contains(&ratio));
        }
        excluded as f64 / TRIALS as f64
    }

    #[test]
    fn like_groups_are_called_different_at_most_one_time_in_twenty() {
        for counts in [[2, 2], [3, 3], [2, 5], [2, 12], [3, 9], [5, 5]] {
            let share = share_excluding(1.0, 1.0, counts, 0.1);
            assert!(share <= 0.05, "{counts:?}: {share}");
        }
    }

    #[test]
    fn an_interval_holds_the_true_change_and_a_clear_one_is_found() {
        assert!(share_excluding(1.3, 1.3, [5, 5], 0.05) <= 0.05);
        assert!(share_excluding(1.0, 1.3, [5, 5], 0.05) > 0.99);
    }

    #[test]
    fn the_runs_that_it_asks_for_mostly_do_tell() {
        let group = |level: f64| Scatter { count: 2, mean: level.ln(), variance: 0.01 };
        let needed = samples_to_tell(group(100.0), group(115.0), 0.05).unwrap();
        assert!((0.75..0.9).contains(&share_excluding(1.0, 1.15, [needed; 2], 0.1)), "{needed}");
        assert_eq!(samples_to_tell(group(100.0), group(100.5), 0.05), None);
    }

    #[test]
    fn a_like_run_leaves_the_scatter_as_often_as_the_risk_says_and_a_slow_one_nearly_always() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut share_below = |level: f64, baseline: usize| {
            let mut group = |count: usize, level: f64| {
                let runs = LogNormal::new(level.ln(), 0.03).unwrap();
                Scatter::of(&(0..count).map(|_| runs.sample(&mut random)).collect::<Vec<f64>>(), 1e-6)
            };
            let mut below = 0;
            for _ in 0..TRIALS {
                let before = group(baseline, 100.0);
                let after = group(1, level);
                below += usize::from(after.mean < before.mean && !is_within_scatter(before, after, 0.05));
            }
            below as f64 / TRIALS as f64
        };
        for baseline in [2, 3, 10] {
            assert!((0.035..0.065).contains(&share_below(100.0, baseline)), "{baseline}");
        }
        assert!(share_below(80.0, 5) > 0.99);
    }

    /// The ends are those of the t table: 2.776 standard errors at four degrees of freedom.
    #[test]
    fn an_interval_agrees_with_the_tables() {
        let group = |logs: [f64; 3]| Scatter::of(&logs.map(f64::exp), 0.0);
        let (low, high) = ratio_interval(group([0.0, 0.1, 0.2]), group([0.3, 0.4, 0.5]), 0.05).unwrap();
        let reach = 2.776 * (0.02f64 / 3.0).sqrt();
        assert!((low.ln() - (0.3 - reach)).abs() < 1e-3 && (high.ln() - (0.3 + reach)).abs() < 1e-3);
    }
}
