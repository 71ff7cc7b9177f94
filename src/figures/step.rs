//! What one step measured, over all the segments that pauses, dials and gaps cut it into.

use super::{Followed, MissedLoad, SegmentFigures, Shortfall};
use crate::marks::{self, Mark};
use crate::record::{
    HoldState, Interval, Purpose, Segment, SegmentId, SegmentKind, SegmentStop, Unseen, WarningCode,
};
use crate::stats::Totals;
use crate::steady::WriteCliff;
use crate::units::{Bytes, show};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The share of a step for which iodyno may have been stopped, where that does no visible harm.
const STOP_TOLERATED: f64 = 0.01;

/// Two steady stretches are of one level if their IOPS differ by no more than this share.
const SAME_LEVEL: f64 = 0.1;

/// A step's read-back has figures of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepFigures {
    /// It has the step's load as that was asked for.
    pub first: Arc<Segment>,
    pub segments: Vec<SegmentId>,
    pub totals: Arc<Totals>,
    /// Its segments' latest steady stretches together, as far back as they are of one level.
    pub stretch: Option<Arc<Interval>>,
    /// `None` while it runs, or if its recording was cut off.
    pub stop: Option<SegmentStop>,
    pub warnings: Vec<WarningCode>,
    pub cliff: Option<WriteCliff>,
    /// The last that its search came to.
    pub hold: HoldState,
    /// At any time.
    #[serde(default)]
    pub was_hold_unmet: bool,
    pub unseen: Unseen,
}

impl StepFigures {
    /// From its measured segments, in order. `None` if it had none.
    pub fn of<'a>(segments: impl IntoIterator<Item = &'a SegmentFigures>) -> Option<Self> {
        let mut segments = segments.into_iter().peekable();
        let first = segments.peek()?;
        let mut step = Self {
            first: first.segment.clone(),
            segments: Vec::new(),
            totals: first.totals.clone(),
            stretch: None,
            stop: None,
            warnings: Vec::new(),
            cliff: None,
            hold: HoldState::Searching,
            was_hold_unmet: false,
            unseen: Unseen::default(),
        };
        for segment in segments {
            step.add(segment);
        }
        Some(step)
    }

    fn add(&mut self, each: &SegmentFigures) {
        if let (None, Some(cliff)) = (self.cliff, each.cliff) {
            let earlier = if self.segments.is_empty() { &Totals::default() } else { &*self.totals };
            let written =
                Bytes(cliff.written.0.saturating_add(earlier.sum(|tally| tally.operations.write.bytes)));
            self.cliff = Some(WriteCliff { after: earlier.span + cliff.after, written, ..cliff });
        }
        if !self.segments.is_empty() {
            Arc::make_mut(&mut self.totals).merge(&each.totals);
        }
        self.segments.push(each.segment.id);
        // A drive that does something else after a pause has left its steady state.
        if let Some(earlier) = &self.stretch
            && !each.judge.rounds.is_empty()
        {
            let later = each.stretch.as_ref().map_or(&*each.totals, |stretch| &stretch.totals);
            if (later.iops() - earlier.totals.iops()).abs() > earlier.totals.iops() * SAME_LEVEL {
                self.stretch = None;
            }
        }
        match (&mut self.stretch, &each.stretch) {
            (Some(earlier), Some(more)) => Arc::make_mut(earlier).totals.merge(&more.totals),
            (None, more) => self.stretch.clone_from(more),
            (Some(_), None) => {}
        }
        self.stop = each.stop;
        for warning in &each.warnings {
            if !self.has_warning(warning.code) {
                self.warnings.push(warning.code);
            }
        }
        // A rate that was held before a pause must be found again, since the drive may have lost it.
        let is_held_no_more = self.hold.held_iops().is_some() && each.totals.span.0 > 0;
        if each.hold != HoldState::Searching || is_held_no_more {
            self.hold = each.hold;
        }
        self.was_hold_unmet |= each.was_hold_unmet;
        self.unseen.merge(&each.unseen);
    }

    pub fn has_warning(&self, code: WarningCode) -> bool {
        self.warnings.contains(&code)
    }

    pub fn is_read_back(&self) -> bool {
        self.first.purpose == Purpose::ReadBack
    }

    /// Its figures are then those of a search that ended at its lowest rate, and nothing is held against them.
    pub fn has_unmet_hold(&self) -> bool {
        matches!(self.hold, HoldState::Unmet { .. })
    }

    pub fn is_hold_searching(&self) -> bool {
        self.hold == HoldState::Searching && self.first.streams.iter().any(|stream| stream.hold.is_some())
    }

    /// Whether its plan runs it several times.
    pub fn is_repeat(&self) -> bool {
        self.first.place.as_ref().is_some_and(|place| place.round.is_some() || place.run.is_some())
    }

    /// Its steady stretch. A fill has none, since it is flat only because it ends before the cliff.
    pub fn steady(&self) -> Option<&Interval> {
        if self.first.action == SegmentKind::Fill { None } else { self.stretch.as_deref() }
    }

    /// Its steady stretch, where that leaves out a beginning that was not steady.
    pub fn settled(&self) -> Option<&Interval> {
        self.steady().filter(|stretch| stretch.start > self.first.start)
    }

    /// The figures that stand for it everywhere: those of its steady stretch, if it settled into one.
    pub fn quoted(&self) -> &Totals {
        self.settled().map_or(&self.totals, |stretch| &stretch.totals)
    }

    /// The followed stream's part of those.
    pub fn quoted_for(&self, followed: &Followed) -> Totals {
        followed.part_of(&self.first.streams, self.quoted())
    }

    /// The name that goes with those.
    pub fn quoted_title(&self) -> String {
        self.first.title() + if self.settled().is_some() { ", once steady" } else { "" }
    }

    /// For a period or a steady stretch. Blank reads that are too few for the step's own warning may all lie there.
    pub fn describe_blank_reads_in(&self, part: &Totals) -> Option<String> {
        let mut tallies = self.totals.streams.iter().zip(&part.streams);
        let (_, own) =
            tallies.find(|(whole, own)| own.has_many_blank_reads() && !whole.has_many_blank_reads())?;
        let share = show::percent(own.blank_share());
        Some(format!("about {share} of the reads were blank"))
    }

    /// In all of it, or in the steady stretch that stands for it.
    pub fn has_read_unwritten(&self) -> bool {
        self.has_warning(WarningCode::Unwritten) || self.describe_blank_reads_in(self.quoted()).is_some()
    }

    /// Whether it was left before its end, or has not reached that yet.
    pub fn is_cut_short(&self) -> bool {
        self.stop.is_none_or(SegmentStop::is_cut_short)
    }

    /// Whether iodyno was stopped for so much of it that its figures are not the drive's.
    pub fn is_spoiled_by_host(&self) -> bool {
        self.unseen.host_stopped > self.totals.span.scaled(STOP_TOLERATED)
    }

    /// How one stream fell short of what was asked of it, if it did.
    pub fn shortfall_of(&self, place: usize) -> Option<Shortfall> {
        let stream = self.first.streams.get(place)?;
        if stream.hold.is_some() && self.has_unmet_hold() {
            marks::hit(Mark::HoldUnmet);
            return Some(Shortfall::HoldUnmet);
        }
        // Its time before the cliff must not carry a rate that it misses once it is steady.
        Shortfall::of(stream, &self.totals, place)
            .or_else(|| Shortfall::of(stream, &self.settled()?.totals, place))
    }

    /// `None` if it carried its load.
    pub fn missed_load(&self) -> Option<MissedLoad> {
        let streams = &self.first.streams;
        let missed = MissedLoad::first_of(streams, |place| self.shortfall_of(place));
        if missed.is_none() && self.stop == Some(SegmentStop::Backlog) {
            return Some(MissedLoad { stream: None, shortfall: Shortfall::Backlog });
        }
        missed
    }

    /// Whether it carried its load but for one late I/O in each of several segments. A short one's last may only seem late.
    pub fn may_have_missed_by_pauses(&self) -> bool {
        let mut totals = Totals::clone(&self.totals);
        for tally in &mut totals.streams {
            tally.late_ios = tally.late_ios.saturating_sub(self.segments.len() as u64);
        }
        self.segments.len() > 1 && Self { totals: Arc::new(totals), ..self.clone() }.missed_load().is_none()
    }

    /// A stream that did no I/O, as one does not whose delay outlasts the step.
    pub fn absent_stream(&self) -> Option<&str> {
        let mut streams = self.first.streams.iter().zip(&self.totals.streams);
        let absent = streams.find(|(_, tally)| tally.ios() == 0 && tally.errors == 0);
        absent.map(|(stream, _)| stream.name.as_str())
    }
}
