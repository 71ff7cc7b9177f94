//! The time that pauses, dials and gaps have given a drive to recover from the plan's writes.

use super::findings::StepResult;
use crate::figures::SegmentFigures;
use crate::record::{Purpose, StepId};
use crate::units::Nanos;

/// A shorter time between two steps is only the change from one to the other.
const SHORTEST_REST: Nanos = Nanos::SECOND;

#[derive(Default)]
pub struct Rests {
    /// The latest segment's step, and its end.
    latest: Option<(StepId, Nanos)>,
    has_written: bool,
    /// What no writer has made up for yet.
    unspent: Nanos,
}

impl Rests {
    /// `was_interrupted` says that the run has had a pause, a dial or a gap.
    pub fn add_segment(&mut self, figures: &SegmentFigures, was_interrupted: bool) {
        let segment = &figures.segment;
        if let Some((step, end)) = self.latest.filter(|_| self.has_written) {
            let gap = segment.start - end;
            if was_interrupted && (step == segment.step || gap >= SHORTEST_REST) {
                self.unspent += gap;
            }
        }
        if segment.purpose == Purpose::Dialled && segment.place.is_none() {
            self.unspent += figures.totals.span;
        }
        self.has_written |= segment.changes_target();
        self.latest = Some((segment.step, segment.start + figures.totals.span));
    }

    /// Gives the rest that may be in the step's figures. A warm-up or a steady stretch makes up for any.
    pub fn end_step(&mut self, result: &StepResult) -> Nanos {
        if !result.step.writes() {
            return Nanos::ZERO;
        }
        if result.step.warmup.is_some() || result.has_ended_steady {
            self.unspent = Nanos::ZERO;
        }
        let rest = self.unspent;
        self.unspent = rest - result.figures.totals.span;
        rest
    }
}
