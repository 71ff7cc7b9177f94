//! What is kept of a run while the recording's disk has stalled: everything but ticks, with each segment's seconds
//! merged up to its next minute. So the queue grows slowly, and every total stays whole.

use crate::record::{Checkpoint, Entry, Interval, Record, SegmentId};
use crate::units::Nanos;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Default)]
pub struct Thinning {
    pub span: Range<Nanos>,
    /// By target and segment.
    merged: BTreeMap<(Option<usize>, SegmentId), Interval>,
    /// By target. Each waits with the seconds that it follows.
    checkpoints: BTreeMap<Option<usize>, Checkpoint>,
    /// The targets whose recording has moved on in a way that their next checkpoint must match.
    moved_on: BTreeSet<Option<usize>>,
}

fn row(target: Option<usize>, seconds: Interval) -> Entry {
    Entry { at: seconds.end(), target, record: Record::Second(seconds) }
}

impl Thinning {
    pub fn new(from: Nanos) -> Self {
        Self { span: from..from, ..Self::default() }
    }

    /// Gives what is to be written now.
    pub fn take(&mut self, entry: Entry) -> Vec<Entry> {
        self.span.end = self.span.end.max(entry.at);
        let target = entry.target;
        if matches!(entry.record, Record::Begin(_) | Record::Minute(_) | Record::End(_) | Record::Finding(_))
        {
            self.moved_on.insert(target);
        }
        match entry.record {
            Record::Checkpoint(later) => {
                self.checkpoints.entry(target).or_default().0.extend(later.0);
                if self.moved_on.remove(&target) { self.release(target) } else { Vec::new() }
            }
            Record::Tick(_) | Record::Busiest(_) => Vec::new(),
            Record::Second(second) => {
                let key = (target, second.segment);
                match self.merged.get_mut(&key) {
                    Some(earlier) => earlier.totals.merge(&second.totals),
                    None => drop(self.merged.insert(key, second)),
                }
                Vec::new()
            }
            Record::Minute(ref minute) => match self.merged.remove(&(target, minute.segment)) {
                Some(seconds) => vec![row(target, seconds), entry],
                None => vec![entry],
            },
            _ => vec![entry],
        }
    }

    fn release(&mut self, target: Option<usize>) -> Vec<Entry> {
        let own = self.merged.extract_if(.., |(whose, _), _| *whose == target);
        let mut entries: Vec<Entry> = own.map(|(_, seconds)| row(target, seconds)).collect();
        if let Some(checkpoint) = self.checkpoints.remove(&target) {
            entries.push(Entry { at: self.span.end, target, record: Record::Checkpoint(checkpoint) });
        }
        entries
    }

    pub fn finish(mut self) -> Vec<Entry> {
        let with_seconds = self.merged.keys().map(|(target, _)| target);
        let targets: BTreeSet<Option<usize>> = with_seconds.chain(self.checkpoints.keys()).copied().collect();
        targets.into_iter().flat_map(|target| self.release(target)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Tick;
    use crate::stats::Totals;

    #[test]
    fn a_minute_and_a_half_become_three_rows_with_the_same_totals() {
        let interval = |start: u64, seconds: u64| {
            let mut totals = Totals { span: Nanos::secs(seconds), ..Totals::default() };
            totals.stream_mut(0).operations.read.bytes = 4096 * seconds;
            Interval { segment: 0, start: Nanos::secs(start), totals }
        };
        let mut thinning = Thinning::new(Nanos::ZERO);
        let mut kept = Vec::new();
        for second in 0..90 {
            let mut records = vec![Record::Tick(Tick::default()), Record::Second(interval(second, 1))];
            if second == 59 {
                records.push(Record::Minute(interval(0, 60)));
            }
            for record in records {
                kept.extend(thinning.take(Entry { at: Nanos::secs(second + 1), target: Some(0), record }));
            }
        }
        kept.extend(thinning.finish());
        let records: Vec<Record> = kept.into_iter().map(|entry| entry.record).collect();
        let expected = [
            Record::Second(interval(0, 60)),
            Record::Minute(interval(0, 60)),
            Record::Second(interval(60, 30)),
        ];
        assert_eq!(records, expected);
    }
}
