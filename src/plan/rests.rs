//! The time that pauses, dials and gaps have given a drive to recover from the plan's writes.

use super::findings::StepResult;
use crate::figures::SegmentFigures;
use crate::load::Operation;
use crate::record::{Purpose, SegmentKind, StepId};
use crate::stats::Totals;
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
    /// In bytes a second. The drive is taken to recover no faster than it has been seen to write.
    fastest_writing: f64,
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
        for place in 0..figures.totals.streams.len() {
            let writes = figures.totals.over_own_time(place).of_operation(Operation::Write);
            self.fastest_writing = self.fastest_writing.max(writes.bytes_per_s());
        }
        if segment.action == SegmentKind::Warmup {
            self.spend(&figures.totals);
        }
        self.has_written |= segment.changes_target();
        self.latest = Some((segment.step, segment.start + span));
    }

    /// A trickle makes up for little, however long it goes on.
    fn spend(&mut self, totals: &Totals) {
        let writing = totals.of_operation(Operation::Write).bytes_per_s();
        if writing > 0.0 {
            self.unspent = self.unspent - totals.span.scaled((writing / self.fastest_writing).min(1.0));
        }
    }

    /// Gives the rest that may be in the step's figures. A steady stretch makes up for any.
    pub fn end_step(&mut self, result: &StepResult) -> Nanos {
        if !result.step.writes() {
            return Nanos::ZERO;
        }
        let rest = if result.has_ended_steady { Nanos::ZERO } else { self.unspent };
        self.spend(&result.figures.totals);
        // A load that is held back can be steady on a drive that still has all that its rest gave it.
        let mut writers = result.step.streams.iter().filter(|stream| stream.writes());
        if result.has_ended_steady && writers.any(|stream| !stream.is_held_back()) {
            self.unspent = Nanos::ZERO;
        }
        rest
    }
}
