//! One target's spikes.

use crate::record::Spike;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

/// Past this many, the mildest give way. The session file keeps all that were recorded.
const LISTED_LIMIT: usize = 1000;
/// A period is looked for among so many of the latest, and needs so many in step.
const PERIOD_WINDOW: usize = 24;
const LEAST_IN_STEP: usize = 5;
const PERIOD_TOLERANCE: f64 = 0.03;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpikeHistory {
    /// In order of time.
    pub listed: Vec<Spike>,
    /// With those that are not listed.
    pub count: u64,
}

impl SpikeHistory {
    pub(super) fn add(&mut self, at: Nanos, mut spike: Spike) {
        spike.recorded_at = at;
        self.count = self.count.saturating_add(spike.unlisted).saturating_add(1);
        if self.listed.len() == LISTED_LIMIT {
            let mildest = (0..LISTED_LIMIT).min_by_key(|index| self.listed[*index].worst());
            self.listed.remove(mildest.unwrap_or(0));
        }
        self.listed.insert(self.listed.partition_point(|earlier| earlier.start <= spike.start), spike);
    }

    /// The time between spikes, where at least half of the latest keep to one.
    pub fn period(&self) -> Option<Nanos> {
        let latest = self.listed.iter().rev().take(PERIOD_WINDOW).rev();
        // The spacing of those that were cut or thinned out is iodyno's own.
        let starts: Vec<f64> = latest
            .filter(|spike| !spike.is_cut && spike.unlisted == 0)
            .map(|spike| spike.start.as_secs())
            .collect();
        period_of(&starts).map(Nanos::from_secs)
    }
}

fn period_of(starts: &[f64]) -> Option<f64> {
    let mut best: Option<(usize, f64)> = None;
    for (index, &first) in starts.iter().enumerate() {
        // Others may fall between two of a kind.
        for &second in starts[index + 1..].iter().take(3) {
            let mut last = second;
            let mut in_step = 2;
            loop {
                let period = (last - first) / (in_step - 1) as f64;
                let is_next = |start: &&f64| {
                    **start > last && (**start - last - period).abs() <= period * PERIOD_TOLERANCE
                };
                let Some(&next) = starts.iter().find(is_next) else {
                    if best.is_none_or(|(most, _)| in_step > most) {
                        best = Some((in_step, period));
                    }
                    break;
                };
                last = next;
                in_step += 1;
            }
        }
    }
    let (in_step, period) = best?;
    (in_step >= LEAST_IN_STEP && in_step * 2 >= starts.len()).then_some(period)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    #[test]
    fn a_period_is_found_among_strays_and_seldom_in_chance() {
        let period = period_of(&[0.4, 1.0, 6.02, 7.7, 10.98, 16.0, 19.1, 21.0]).unwrap();
        assert!((period - 5.0).abs() < 0.01);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut false_periods = 0;
        for trial in 0..1000 {
            let mut starts: Vec<f64> =
                (0..5 + trial % 20).map(|_| (random.next_u64() % 100_000) as f64 / 1e3).collect();
            starts.sort_by(f64::total_cmp);
            false_periods += usize::from(period_of(&starts).is_some());
        }
        assert!(false_periods <= 10, "{false_periods}");
    }
}
