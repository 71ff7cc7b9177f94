//! Finds a speed that rises and falls again and again, as some drives' garbage collection makes it.

use super::RANGE_LIMIT_PCT;
use crate::units::{Nanos, show};
use serde::{Deserialize, Serialize};

/// The share of the mean by which the speed must turn back for a rise or a fall to be over.
const TURN: f64 = 0.3;
/// Noise has no likeness between one sample and the next, and a sawtooth that spans a dozen of them has more than this.
const LEAST_CORRELATION: f64 = 0.5;
/// How far the cycles' lengths may lie from their mean, on average.
const IRREGULARITY: f64 = 0.25;
/// A swing is over when it has not turned for this many periods.
const PERIODS_REMEMBERED: f64 = 1.25;
const SMOOTHING: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swing {
    pub period: Nanos,
    pub low_iops: f64,
    pub high_iops: f64,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn percentile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

fn correlation_with_next(samples: &[f64]) -> f64 {
    let mean = mean(samples);
    let together: f64 = samples.windows(2).map(|pair| (pair[0] - mean) * (pair[1] - mean)).sum();
    let alone: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
    if alone > 0.0 { together / alone } else { 0.0 }
}

/// The places of the peaks and troughs in turn. The first and the last may be cut short by the ends.
fn turning_points(samples: &[f64], turn: f64) -> Vec<usize> {
    let mut points = Vec::new();
    let mut lowest = 0;
    let mut highest = 0;
    let mut is_rising = None;
    for (place, &sample) in samples.iter().enumerate() {
        if sample < samples[lowest] {
            lowest = place;
        }
        if sample > samples[highest] {
            highest = place;
        }
        if is_rising != Some(true) && sample >= samples[lowest] + turn {
            points.push(lowest);
            highest = place;
            is_rising = Some(true);
        } else if is_rising != Some(false) && sample <= samples[highest] - turn {
            points.push(highest);
            lowest = place;
            is_rising = Some(false);
        }
    }
    points.extend(is_rising.map(|is_rising| if is_rising { highest } else { lowest }));
    points
}

/// From one rise to the next, or one fall to the next, each timed where it passes the same speed.
fn cycle_length(samples: &[f64], [from, to, next_from, next_to]: [usize; 4]) -> Option<f64> {
    let sign = (samples[to] - samples[from]).signum();
    let value = |place: usize| samples[place] * sign;
    let level = (value(from).max(value(next_from)) + value(to).min(value(next_to))) / 2.0;
    let passes = |from: usize, to: usize| {
        (from + 1..=to).find(|place| value(place - 1) < level && value(*place) >= level)
    };
    Some((passes(next_from, next_to)? - passes(from, to)?) as f64)
}

impl Swing {
    /// From the IOPS in equal steps of time, up to now.
    pub fn find(samples: &[f64], step: Nanos) -> Option<Self> {
        if samples.len() < 4 * SMOOTHING || correlation_with_next(samples) < LEAST_CORRELATION {
            return None;
        }
        let smooth: Vec<f64> = samples.windows(SMOOTHING).map(|few| percentile(few, 0.5)).collect();
        // Rare dips are spikes, and no swing.
        if percentile(&smooth, 0.9) - percentile(&smooth, 0.1) < mean(&smooth) * RANGE_LIMIT_PCT / 100.0 {
            return None;
        }
        let points = turning_points(&smooth, mean(&smooth) * TURN);
        let lengths: Vec<f64> =
            points.array_windows().filter_map(|four| cycle_length(&smooth, *four)).collect();
        if lengths.is_empty() {
            return None;
        }
        let period = mean(&lengths);
        let deviations: Vec<f64> = lengths.iter().map(|length| (length - period).abs()).collect();
        let turns = &points[1..points.len() - 1];
        let since_last_turn = (smooth.len() - turns[turns.len() - 1]) as f64;
        if mean(&deviations) > period * IRREGULARITY || since_last_turn > period * PERIODS_REMEMBERED {
            return None;
        }
        let every_other = |first: usize| {
            let speeds: Vec<f64> = turns.iter().skip(first).step_by(2).map(|place| smooth[*place]).collect();
            percentile(&speeds, 0.5)
        };
        let ends = [every_other(0), every_other(1)];
        Some(Self {
            period: step.scaled(period),
            low_iops: ends[0].min(ends[1]),
            high_iops: ends[0].max(ends[1]),
        })
    }

    pub fn has_period_of(&self, other: &Self) -> bool {
        (self.period.as_secs() / other.period.as_secs() - 1.0).abs() <= IRREGULARITY
    }

    pub fn describe(&self) -> String {
        format!(
            "swings between {} and {} IOPS, about every {}",
            show::count(self.low_iops),
            show::count(self.high_iops),
            Nanos::secs(self.period.as_secs().round() as u64)
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::steady::{Swing, WorkOverTime};
    use crate::units::Nanos;
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    /// `noise` is the most by which a second differs from `iops_at`, as a share.
    fn swing_of(seconds: u32, noise: f64, iops_at: impl Fn(f64) -> f64) -> Option<Swing> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seconds.into());
        let mut trace = WorkOverTime::new(1);
        for second in 0..seconds {
            let chance = f64::from(random.next_u32()) / f64::from(u32::MAX) * 2.0 - 1.0;
            let ios = iops_at(second.into()) * (1.0 + noise * chance);
            trace.push(Nanos::secs(u64::from(second) + 1), ios as u64, 0);
        }
        trace.swing()
    }

    #[test]
    fn a_sawtooth_is_found_with_its_period_and_range_at_any_scale() {
        for (period, seconds) in [(14.0, 100), (14.0, 9000), (90.0, 1000), (840.0, 1300), (840.0, 30_000)] {
            let swing =
                swing_of(seconds, 0.05, |second| 3000.0 + 8000.0 * (second / period).fract()).unwrap();
            assert!((swing.period.as_secs() / period - 1.0).abs() < 0.1, "{period}: {swing:?}");
            assert!((2800.0..4600.0).contains(&swing.low_iops), "{period}: {swing:?}");
            assert!((9000.0..11_300.0).contains(&swing.high_iops), "{period}: {swing:?}");
        }
    }

    #[test]
    fn noise_a_cliff_rare_dips_and_a_swing_that_has_died_away_are_none() {
        for seconds in (300..3000).step_by(90) {
            assert_eq!(swing_of(seconds, 0.9, |_| 1e4), None);
            let cliff_and_undershoot = |second| match second {
                ..40.0 => 5e4,
                ..80.0 => 5e3,
                _ => 1e4,
            };
            assert_eq!(swing_of(seconds, 0.05, cliff_and_undershoot), None);
            assert_eq!(swing_of(seconds, 0.05, |second| if second % 100.0 < 4.0 { 0.0 } else { 1e4 }), None);
            assert_eq!(swing_of(seconds, 0.05, |second| 1e4 + 5e3 * (second.min(150.0) / 6.0).sin()), None);
        }
    }
}
