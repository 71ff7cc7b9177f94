//! Judges one segment as it runs: its rounds, its steady stretch and its write cliff.

use super::steady_stretch::SteadyStretch;
use crate::load::{Pattern, Stream};
use crate::record::{EventKind, Interval, Record, Segment, SegmentId};
use crate::steady::{
    CliffDetector, Plateau, Round, Steadiness, SteadyJudge, SteadyRule, Swing, WorkOverTime, WriteCliff,
};
use crate::units::{Bytes, Nanos};

/// When the past is judged again. More rounds than this cannot be drawn, and would be slow to send.
const ROUND_LIMIT: u64 = 100_000;
/// A steady stretch is recorded whole, so that is done again only when it has grown by this factor.
const STRETCH_GROWTH: f64 = 1.2;

pub struct SteadyTracker {
    segment: SegmentId,
    trace: WorkOverTime,
    pub judge: SteadyJudge,
    stretch: SteadyStretch,
    /// When the stretch is next recorded, in the segment's time.
    stretch_due: Nanos,
    swing: Option<Swing>,
    /// A hold turns the rate itself, so its swings are not the drive's.
    has_hold: bool,
    /// Only where the load writes.
    watch: Option<CliffDetector>,
    told: Option<WriteCliff>,
}

impl SteadyTracker {
    pub fn new(segment: &Segment, region_bytes: u64) -> Self {
        // IOPS that fall because another stream has begun, or because the load itself changes, say nothing of a cliff.
        let streams = &segment.streams;
        let changes_by_itself = |stream: &Stream| {
            let joins_later = streams.len() > 1 && stream.delay.is_some();
            joins_later || stream.hold.is_some() || stream.replay.is_some() || stream.has_sizes_by_map()
        };
        let can_tell = streams.iter().any(Stream::writes) && !streams.iter().any(changes_by_itself);
        let io_bytes = match streams.as_slice() {
            [only] if only.pattern == Pattern::Sequential => Some(Bytes(only.mean_block_bytes() as u64)),
            _ => None,
        };
        let watch = can_tell.then(|| CliffDetector::new(io_bytes));
        Self {
            segment: segment.id,
            trace: WorkOverTime::new(region_bytes),
            judge: SteadyJudge::new(segment.rule),
            stretch: SteadyStretch::new(segment.start),
            stretch_due: Nanos::ZERO,
            swing: None,
            has_hold: streams.iter().any(|stream| stream.hold.is_some()),
            watch,
            told: None,
        }
    }

    pub fn tick(&mut self, elapsed: Nanos, ios: u64, written_bytes: u64, out: &mut Vec<Record>) {
        self.trace.push(elapsed, ios, written_bytes);
        while let Some(mut round) = self.trace.round(self.judge.rounds.len(), self.judge.rule.round) {
            round.swing = self.swing;
            let before = self.judge.steadiness();
            let has_swung = self.judge.swing.is_some();
            self.judge.push(round);
            out.push(Record::Round { segment: self.segment, round });
            if !has_swung && let Some(swing) = round.swing {
                out.push(Record::event(EventKind::Steady, format!("the drive {}", swing.describe())));
            }
            if self.judge.steadiness() != before {
                self.stretch_due = Nanos::ZERO;
                out.extend(self.describe_change().map(|news| Record::event(EventKind::Steady, news)));
            }
        }
    }

    fn describe_change(&self) -> Option<String> {
        let count = self.judge.rounds.len();
        match self.judge.steadiness() {
            Steadiness::Steady => Some(format!("steady after round {count}")),
            Steadiness::OnlyFlat => Some(format!("flat after round {count}, in a plan that was shortened")),
            Steadiness::Left => Some(format!("left steady state in round {count}")),
            Steadiness::GaveUp => Some(format!("still not steady after round {count}")),
            Steadiness::Unsteady => Some(format!("not steady yet: {}", self.judge.obstacle()?.0)),
            Steadiness::Waiting => None,
        }
    }

    /// Only where the load writes.
    pub fn plateaus(&self) -> Vec<Plateau> {
        if self.watch.is_some() { self.trace.plateaus() } else { Vec::new() }
    }

    /// `None` unless it is steady.
    pub fn stretch(&self) -> Option<Interval> {
        if self.judge.steadiness() == Steadiness::Steady { self.stretch.figures(&self.judge) } else { None }
    }

    /// `last` is for the segment's final second.
    pub fn second(&mut self, row: &Interval, last: bool, out: &mut Vec<Record>) {
        if !self.has_hold {
            self.swing = self.trace.swing();
        }
        self.stretch.add(row, &self.judge);
        if (last || self.trace.elapsed() >= self.stretch_due)
            && let Some(stretch) = self.stretch()
        {
            self.stretch_due = self.trace.elapsed() + stretch.totals.span.scaled(STRETCH_GROWTH - 1.0);
            out.push(Record::Stretch(stretch));
        }
        self.watch_for_cliff(row, last, out);
    }

    fn watch_for_cliff(&mut self, row: &Interval, last: bool, out: &mut Vec<Record>) {
        let Some(watch) = &mut self.watch else { return };
        let totals = &row.totals;
        // IOPS that fall because a stream has ended say nothing of a cliff either.
        let has_lost_stream = totals.streams.iter().any(|tally| tally.absent > Nanos::ZERO);
        if !has_lost_stream {
            watch.push(
                totals.span,
                totals.sum(|tally| tally.ios()),
                totals.sum(|tally| tally.operations.write.bytes),
            );
        }
        let changed = match (self.told, watch.cliff) {
            (Some(told), Some(cliff)) => last || (cliff.to_iops / told.to_iops - 1.0).abs() > 0.03,
            (None, None) => false,
            (None, Some(cliff)) => {
                // Where it ends up is not known yet.
                out.push(Record::event(EventKind::Steady, cliff.describe_onset()));
                true
            }
            (Some(_), None) => {
                out.push(Record::event(
                    EventKind::Steady,
                    "the drive has recovered, so that was no write cliff",
                ));
                true
            }
        };
        if changed {
            self.told = watch.cliff;
            out.push(Record::Cliff { segment: self.segment, cliff: watch.cliff });
        }
    }

    /// Judges the whole past again, in rounds of another length.
    pub fn rejudge(&mut self, round: Nanos) -> anyhow::Result<Record> {
        let least = Nanos(self.trace.elapsed().0 / ROUND_LIMIT);
        anyhow::ensure!(round >= least, "after so long, a round must be at least {least}");
        self.judge = SteadyJudge::new(SteadyRule { round, ..self.judge.rule });
        while let Some(next) = self.trace.round(self.judge.rounds.len(), round) {
            let is_last = self.trace.round(self.judge.rounds.len() + 1, round).is_none();
            self.judge.push(Round { swing: if is_last { self.swing } else { None }, ..next });
        }
        self.stretch_due = Nanos::ZERO;
        Ok(Record::Rejudged { segment: self.segment, judge: self.judge.clone() })
    }
}
