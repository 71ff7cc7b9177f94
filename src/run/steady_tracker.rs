//! Judges one segment as it runs: its rounds, and its write cliff.

use crate::load::Stream;
use crate::record::{EventKind, Record, Segment, SegmentId};
use crate::stats::Totals;
use crate::steady::{CliffDetector, PATIENCE, Steadiness, SteadyJudge, SteadyRule, WorkOverTime, WriteCliff};
use crate::units::{Nanos, show};

/// When the past is judged again. More rounds than this cannot be drawn, and would be slow to send.
const ROUND_LIMIT: u64 = 100_000;

pub struct SteadyTracker {
    segment: SegmentId,
    trace: WorkOverTime,
    pub judge: SteadyJudge,
    /// Only where the load writes.
    watch: Option<CliffDetector>,
    told: Option<WriteCliff>,
}

impl SteadyTracker {
    pub fn new(segment: &Segment, region_bytes: u64) -> Self {
        // IOPS that fall because another stream has begun, or a hold is searching, say nothing of a cliff.
        let streams = &segment.streams;
        let changes_by_itself =
            |stream: &Stream| stream.hold.is_some() || (streams.len() > 1 && stream.delay.is_some());
        let can_tell = streams.iter().any(Stream::writes) && !streams.iter().any(changes_by_itself);
        let watch = can_tell.then(CliffDetector::default);
        Self {
            segment: segment.id,
            trace: WorkOverTime::new(region_bytes),
            judge: SteadyJudge::new(segment.rule),
            watch,
            told: None,
        }
    }

    pub fn cliff(&self) -> Option<WriteCliff> {
        self.watch.as_ref()?.cliff
    }

    pub fn tick(&mut self, elapsed: Nanos, ios: u64, written_bytes: u64, out: &mut Vec<Record>) {
        self.trace.push(elapsed, ios, written_bytes);
        while let Some(round) = self.trace.round(self.judge.rounds.len(), self.judge.rule.round) {
            let before = self.judge.steadiness();
            self.judge.push(round);
            out.push(Record::Round { segment: self.segment, round });
            let count = self.judge.rounds.len();
            let average = self.judge.window().map_or(0.0, |window| window.average);
            let news = match self.judge.steadiness() {
                now if now == before => None,
                Steadiness::Steady => {
                    Some(format!("steady at {} IOPS, after round {count}", show::count(average)))
                }
                Steadiness::Left => Some(format!("left steady state in round {count}")),
                Steadiness::GaveUp => {
                    Some(format!("still not steady, {PATIENCE} rounds after a verdict became possible"))
                }
                Steadiness::Waiting | Steadiness::Unsteady => None,
            };
            out.extend(news.map(|news| Record::event(EventKind::Steady, news)));
        }
    }

    /// `last` is for the segment's final second.
    pub fn second(&mut self, totals: &Totals, last: bool, out: &mut Vec<Record>) {
        let Some(watch) = &mut self.watch else { return };
        watch.push(
            totals.span,
            totals.sum(|tally| tally.ios()),
            totals.sum(|tally| tally.operations.write.bytes),
        );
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
            self.judge.push(next);
        }
        Ok(Record::Rejudged { segment: self.segment, judge: self.judge.clone() })
    }
}
