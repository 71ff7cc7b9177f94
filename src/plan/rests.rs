//! The time that pauses, dials and gaps have given a drive to recover from the plan's writes.

use super::findings::StepResult;
use crate::figures::SegmentFigures;
use crate::record::{Purpose, SegmentKind, StepId};
use crate::units::Nanos;

/// A shorter time between two steps is only the change from one to the other.
const SHORTEST_REST: Nanos = Nanos::SECOND;
/// By then a drive has recovered all that it will.
const LONGEST_REST: Nanos = Nanos::secs(3600);

#[derive(Default)]
pub struct Rests {
    /// The latest segment's step, and its end.
    latest: Option<(StepId, Nanos)>,
    has_written: bool,
    /// What no writer has made up for yet.
    unspent: Nanos,
}

impl Rests {
    pub fn add(&mut self, time: Nanos) {
        if self.has_written {
            self.unspent = (self.unspent + time).min(LONGEST_REST);
        }
    }

    /// `was_interrupted` says that the run has had a pause, a dial or a gap.
    pub fn add_segment(&mut self, figures: &SegmentFigures, was_interrupted: bool) {
        let segment = &figures.segment;
        let span = figures.totals.span;
        if was_interrupted && let Some((step, end)) = self.latest {
            let gap = segment.start - end;
            if step == segment.step || gap >= SHORTEST_REST {
                self.add(gap);
            }
        }
        if segment.purpose == Purpose::Dialled && segment.place.is_none() {
            self.add(span);
        }
        if segment.action == SegmentKind::Warmup && segment.changes_target() {
            self.unspent = self.unspent - span;
        }
        self.has_written |= segment.changes_target();
        self.latest = Some((segment.step, segment.start + span));
    }

    /// Gives the rest that may be in the step's figures. A steady stretch makes up for any.
    pub fn end_step(&mut self, result: &StepResult) -> Nanos {
        if !result.step.writes() {
            return Nanos::ZERO;
        }
        if result.has_ended_steady {
            self.unspent = Nanos::ZERO;
        }
        let rest = self.unspent;
        self.unspent = rest - result.figures.totals.span;
        rest
    }
}
