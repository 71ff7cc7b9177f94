//! One run of one step, joined again from the segments that pauses and gaps cut it into.

use super::SegmentHistory;
use crate::load::Stream;
use crate::record::{Quote, SegmentStop};
use crate::stats::Totals;
use crate::steady::WINDOW;
use crate::units::Nanos;
use std::borrow::Cow;

pub struct WholeStep<'a> {
    pub first: &'a SegmentHistory,
    last: &'a SegmentHistory,
    pub totals: Cow<'a, Totals>,
    pub missed_rate: bool,
}

fn missed_rate(segment: &SegmentHistory) -> bool {
    (0..segment.segment.streams.len()).any(|place| segment.has_missed_rate(place))
}

impl<'a> WholeStep<'a> {
    pub fn all(segments: impl Iterator<Item = &'a SegmentHistory>) -> Vec<Self> {
        let mut steps: Vec<Self> = Vec::new();
        // The operator may take the dials in the middle of a plan's step.
        let mut planned = None;
        for segment in segments.filter(|segment| segment.totals.span > Nanos::ZERO) {
            let before = if segment.block().is_some() { planned } else { steps.len().checked_sub(1) };
            if let Some(step) = before.map(|index| &mut steps[index]).filter(|step| step.goes_on_in(segment))
            {
                step.last = segment;
                step.totals.to_mut().merge(&segment.totals);
                step.missed_rate |= missed_rate(segment);
                continue;
            }
            if segment.block().is_some() {
                planned = Some(steps.len());
            }
            let totals = Cow::Borrowed(&segment.totals);
            steps.push(Self { first: segment, last: segment, totals, missed_rate: missed_rate(segment) });
        }
        steps
    }

    fn goes_on_in(&self, next: &SegmentHistory) -> bool {
        let own = &self.last.segment;
        let next = &next.segment;
        matches!(self.last.stop, Some(SegmentStop::Changed | SegmentStop::Stopped))
            && own.place == next.place
            && own.power_state == next.power_state
            && own
                .streams
                .iter()
                .map(Stream::without_times)
                .eq(next.streams.iter().map(Stream::without_times))
    }

    pub fn has_settled(&self) -> bool {
        self.last.settled().is_some()
    }

    /// The figures that stand for its load: those of its steady stretch, if it settled into one.
    pub fn quoted(&self) -> &Totals {
        self.last.settled().map_or(&self.totals, |stretch| &stretch.totals)
    }

    /// Whether it was left before an end of its own, or has not reached one yet.
    pub fn is_unfinished(&self) -> bool {
        self.last.stop.is_none_or(|stop| stop.is_cut_short() || stop == SegmentStop::Changed)
    }

    /// Whether it is a plan's, and did not do all that the plan asked.
    pub fn is_cut_short(&self) -> bool {
        self.first.block().is_some() && self.is_unfinished()
    }

    /// Whether a plan ran it several times over.
    pub fn is_repeat(&self) -> bool {
        self.first.segment.place.as_ref().is_some_and(|place| place.round.is_some() || place.run.is_some())
    }

    /// Those of one load's repeats that stand for it.
    pub fn counted<'s>(repeats: &[&'s Self], quote: Quote) -> Vec<&'s Self> {
        match quote {
            Quote::All => repeats.to_vec(),
            Quote::Window => repeats[repeats.len().saturating_sub(WINDOW)..].to_vec(),
            Quote::Best => {
                let best = repeats.iter().max_by(|a, b| {
                    b.is_cut_short().cmp(&a.is_cut_short()).then(a.totals.iops().total_cmp(&b.totals.iops()))
                });
                best.into_iter().copied().collect()
            }
        }
    }
}
