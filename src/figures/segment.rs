//! What one segment's records add up to.

use crate::record::{HoldState, Interval, Record, Segment, SegmentStop, Unseen, Warning};
use crate::stats::{ScanResult, Totals};
use crate::steady::{Steadiness, SteadyJudge, WriteCliff};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What is large is shared with its step's figures, since both stay in memory for the whole run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentFigures {
    pub segment: Arc<Segment>,
    /// So far, or in the end.
    pub totals: Arc<Totals>,
    /// Its whole minutes, while it runs. A session opened part-way has these and only the latest seconds.
    minutes: Totals,
    pub stop: Option<SegmentStop>,
    pub warnings: Vec<Warning>,
    pub judge: SteadyJudge,
    /// While it is steady.
    pub stretch: Option<Arc<Interval>>,
    pub cliff: Option<WriteCliff>,
    /// Of the stream that has a hold, if one has.
    pub hold: HoldState,
    pub was_hold_unmet: bool,
    pub unseen: Unseen,
    pub scan: Option<Box<ScanResult>>,
}

impl SegmentFigures {
    pub fn new(mut segment: Segment) -> Self {
        segment.streams.shrink_to_fit();
        Self {
            judge: SteadyJudge::new(segment.rule),
            segment: Arc::new(segment),
            totals: Arc::default(),
            minutes: Totals::default(),
            stop: None,
            warnings: Vec::new(),
            stretch: None,
            cliff: None,
            hold: HoldState::default(),
            was_hold_unmet: false,
            unseen: Unseen::default(),
            scan: None,
        }
    }

    /// For a record whose [`Record::segment`] is this one.
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Second(row) => Arc::make_mut(&mut self.totals).merge(&row.totals),
            Record::Minute(row) => {
                self.minutes.merge(&row.totals);
                self.totals = Arc::new(self.minutes.clone());
            }
            Record::End(mut end) => {
                end.totals.compact();
                end.warnings.shrink_to_fit();
                self.totals = Arc::new(end.totals);
                self.minutes = Totals::default();
                self.stop = Some(end.stop);
                self.warnings = end.warnings;
                self.unseen = end.unseen;
                self.scan = end.scan;
            }
            Record::Warnings { warnings, .. } => self.warnings = warnings,
            Record::Round { round, .. } => {
                self.judge.push(round);
                if self.judge.steadiness() != Steadiness::Steady {
                    self.stretch = None;
                }
            }
            Record::Rejudged { judge, .. } => {
                self.judge = judge;
                self.stretch = None;
            }
            Record::Stretch(stretch) => self.stretch = Some(Arc::new(stretch)),
            Record::Cliff { cliff, .. } => self.cliff = cliff,
            Record::Hold { state, .. } => {
                self.hold = state;
                self.was_hold_unmet |= matches!(state, HoldState::Unmet { .. });
            }
            _ => debug_assert!(false, "{record:?} is about no segment"),
        }
    }
}
