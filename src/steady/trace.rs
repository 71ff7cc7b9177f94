//! A segment's work so far against time, from which rounds of any length are cut.

use super::plateaus::{Knot, plateaus};
use super::{Plateau, Round, Swing};
use crate::units::Nanos;

#[derive(Clone, Copy, Debug, Default)]
struct WorkSoFar {
    elapsed: Nanos,
    ios: f64,
    written_bytes: f64,
}

/// Bounded: when it is full, the older half loses every second knot.
#[derive(Debug)]
pub struct WorkOverTime {
    knots: Vec<WorkSoFar>,
    region_bytes: f64,
}

impl WorkOverTime {
    const KNOT_LIMIT: usize = 1 << 15;
    const SWING_SAMPLES: u64 = 240;
    const SHARP_STEPS: u64 = 40;

    pub fn new(region_bytes: u64) -> Self {
        Self { knots: vec![WorkSoFar::default()], region_bytes: region_bytes.max(1) as f64 }
    }

    fn last(&self) -> WorkSoFar {
        self.knots.last().copied().unwrap_or_default()
    }

    pub fn elapsed(&self) -> Nanos {
        self.last().elapsed
    }

    /// Adds the work done since the last call.
    pub fn push(&mut self, elapsed: Nanos, ios: u64, written_bytes: u64) {
        let last = self.last();
        if self.knots.len() == Self::KNOT_LIMIT {
            // Thinning by time keeps the old knots evenly spaced.
            let spacing = Nanos(last.elapsed.0 / (Self::KNOT_LIMIT as u64 / 4) + 1);
            let recent = self.knots[Self::KNOT_LIMIT / 2].elapsed;
            let mut next = Nanos::ZERO;
            self.knots.retain(|knot| {
                let keep = knot.elapsed >= next || knot.elapsed >= recent;
                next = if keep { knot.elapsed + spacing } else { next };
                keep
            });
        }
        let ios = last.ios + ios as f64;
        let written_bytes = last.written_bytes + written_bytes as f64;
        self.knots.push(WorkSoFar { elapsed: elapsed.max(last.elapsed), ios, written_bytes });
    }

    fn at(&self, elapsed: Nanos) -> WorkSoFar {
        let after = self.knots.partition_point(|knot| knot.elapsed <= elapsed);
        let (Some(low), Some(high)) = (self.knots.get(after.wrapping_sub(1)), self.knots.get(after)) else {
            return self.last();
        };
        let along = (elapsed - low.elapsed).0 as f64 / (high.elapsed - low.elapsed).0 as f64;
        let between = |low: f64, high: f64| low + (high - low) * along;
        WorkSoFar {
            elapsed,
            ios: between(low.ios, high.ios),
            written_bytes: between(low.written_bytes, high.written_bytes),
        }
    }

    pub fn plateaus(&self) -> Vec<Plateau> {
        let mut knots: Vec<Knot> =
            self.knots.iter().map(|knot| (knot.elapsed.as_secs(), knot.written_bytes)).collect();
        knots.dedup_by(|later, earlier| later.0 == earlier.0);
        plateaus(&knots)
    }

    /// Round `index`, from 0, once it is over.
    pub fn round(&self, index: usize, length: Nanos) -> Option<Round> {
        let start = Nanos(length.0.checked_mul(index as u64)?);
        let first = self.at(start);
        let last = self.at(start + length);
        (start + length <= self.elapsed()).then(|| Round {
            iops: (last.ios - first.ios) / length.as_secs(),
            fills: last.written_bytes / self.region_bytes,
            swing: None,
        })
    }

    /// Looks at the whole past, and then at ever shorter ends of it in finer steps. The slowest swing counts.
    pub fn swing(&self) -> Option<Swing> {
        let mut span = self.elapsed();
        let mut found: Option<Swing> = None;
        loop {
            let step = Nanos(span.0 / Self::SWING_SAMPLES).max(Nanos::SECOND);
            if let Some(swing) = Swing::find(&self.speeds(span, step), step)
                && found.is_none_or(|coarse| coarse.has_period_of(&swing))
            {
                found = Some(swing);
            }
            // Coarse steps blur a swing's ends, so the same swing is looked for in finer ones.
            let is_sharp = found.is_some_and(|swing| swing.period.0 >= Self::SHARP_STEPS * step.0);
            if is_sharp || step == Nanos::SECOND {
                return found;
            }
            span = Nanos(span.0 / 3);
        }
    }

    /// The IOPS in each step of the last `span`.
    fn speeds(&self, span: Nanos, step: Nanos) -> Vec<f64> {
        let mut speeds = Vec::new();
        for back in (0..span.0 / step.0).rev() {
            let end = self.elapsed() - Nanos(step.0 * back);
            speeds.push((self.at(end).ios - self.at(end - step).ios) / step.as_secs());
        }
        speeds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_cut_into_rounds_of_any_length_in_bounded_memory() {
        let mut trace = WorkOverTime::new(4096 * 1000);
        for tick in 1..=864_000 {
            let ios = if tick <= 36_000 { 100 } else { 25 };
            trace.push(Nanos::millis(100 * tick), ios, ios * 4096);
        }
        assert!(trace.knots.len() <= WorkOverTime::KNOT_LIMIT);
        let hours: Vec<Round> = (0..).map_while(|n| trace.round(n, Nanos::secs(3600))).collect();
        assert_eq!(hours.len(), 24);
        assert!((hours[0].iops - 1000.0).abs() < 2.0 && (hours[1].iops - 250.0).abs() < 2.0, "{hours:?}");
        assert!((hours[0].fills - 3600.0).abs() < 8.0);
        assert!((trace.round(10, Nanos::MINUTE).unwrap().iops - 1000.0).abs() < 1e-6);
    }
}
