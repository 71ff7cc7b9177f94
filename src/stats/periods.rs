//! A step's figures, cut into periods of one length from its own beginning.

use super::Totals;
use crate::units::Nanos;

#[derive(Clone, Debug)]
pub struct Periods {
    pub length: Nanos,
    /// Once it is closed, the whole periods only.
    pub whole: Vec<Totals>,
    /// What came after the last whole period, such as the I/Os in flight at the end, together with that period.
    /// Alone it could be too short to judge.
    pub endings: Vec<Totals>,
    /// All that comes later than this many periods is counted as one.
    limit: usize,
}

impl Periods {
    /// For a step that is to last `duration`.
    pub fn new(length: Nanos, duration: Nanos) -> Self {
        Self { length, whole: Vec::new(), endings: Vec::new(), limit: (duration.0 / length.0) as usize }
    }

    /// The period that holds an instant, counted from the beginning of the step.
    pub fn at(&mut self, elapsed: Nanos) -> &mut Totals {
        let index = ((elapsed.0 / self.length.0) as usize).min(self.limit);
        if self.whole.len() <= index {
            // Periods come in order, so the last is now as good as final.
            if let Some(last) = self.whole.last_mut() {
                last.compact();
            }
            self.whole.resize_with(index + 1, Totals::default);
        }
        &mut self.whole[index]
    }

    /// Adds another segment of the same step.
    pub fn merge(&mut self, other: &Self) {
        self.whole.resize_with(self.whole.len().max(other.whole.len()), Totals::default);
        for (period, more) in self.whole.iter_mut().zip(&other.whole) {
            period.merge(more);
        }
    }

    /// For a step that lasted `span`, and was to last `duration`.
    pub fn close(&mut self, span: Nanos, duration: Nanos) {
        let count = (span.min(duration).0 / self.length.0) as usize;
        self.whole.resize_with(self.whole.len().max(count), Totals::default);
        let later = self.whole.split_off(count);
        for period in &mut self.whole {
            period.span = self.length;
            period.compact();
        }
        let Some(mut ending) = self.whole.last().cloned() else { return };
        for part in &later {
            ending.merge(part);
        }
        ending.span = span - Nanos(self.length.0 * (count as u64 - 1));
        self.endings.push(ending);
    }

    /// Adds a later round of the same step. Both are closed.
    pub fn append(&mut self, later: &Self) {
        self.whole.extend_from_slice(&later.whole);
        self.endings.extend_from_slice(&later.endings);
    }
}
