//! A timeline as it stood at any instant of a recorded session.

use super::{SECONDS_KEPT, TICKS_KEPT, Timeline, older};
use crate::record::SegmentId;
use crate::stats::Totals;
use crate::store::{Resolution, SessionReader};
use crate::units::{Nanos, text};
use anyhow::{Result, ensure};
use std::ops::Range;
use std::path::Path;

pub struct Playback {
    pub reader: SessionReader,
    /// As it stands at `timeline.now`.
    pub timeline: Timeline,
    pub end: Nanos,
}

impl Playback {
    /// Opens a session at its end.
    pub fn open(path: &Path) -> Result<Self> {
        let reader = SessionReader::open(path)?;
        let mut playback = Self { end: reader.end()?, reader, timeline: Timeline::default() };
        playback.seek(playback.end)?;
        let shown = text::plain(&path.to_string_lossy());
        ensure!(
            !playback.timeline.targets.is_empty(),
            "{shown}: the session is empty: it was cut off before its run began"
        );
        Ok(playback)
    }

    /// Forward it reads only what is new. Backward it starts again from the minutes.
    pub fn seek(&mut self, to: Nanos) -> Result<()> {
        let to = to.min(self.end);
        if to < self.timeline.now || self.timeline.now == Nanos::ZERO {
            self.timeline = Timeline::default();
        }
        let timeline = &mut self.timeline;
        let seconds_after = to - SECONDS_KEPT - Nanos::SECOND;
        let ticks_after = to - TICKS_KEPT - Nanos::SECOND;
        self.reader.entries(timeline.now..to, seconds_after, ticks_after, |entry| {
            if timeline.info.records_steps { timeline.apply(entry) } else { older::apply(timeline, entry) }
        })?;
        timeline.now = to;
        Ok(())
    }

    /// Exact figures for the seconds that lie within a range, from their merged histograms. `pauses` count only
    /// where there is nothing else.
    pub fn range(&self, target: usize, span: Range<Nanos>, pauses: &[SegmentId]) -> Result<Totals> {
        let mut totals = Totals::default();
        let mut paused = Totals::default();
        let mut add = |level, span| {
            self.reader.intervals(level, target, span, |interval| {
                let own = if pauses.contains(&interval.segment) { &mut paused } else { &mut totals };
                own.merge(&interval.totals);
                Ok(())
            })
        };
        // The last minute of a session that was cut off has no roll-up, so the range's last is read in seconds.
        let last = (span.end.min(self.end) - Nanos::MINUTE).0 / Nanos::MINUTE.0 * Nanos::MINUTE.0;
        let minutes = Nanos(span.start.0.next_multiple_of(Nanos::MINUTE.0))..Nanos(last);
        if minutes.is_empty() {
            add(Resolution::Seconds, span)?;
        } else {
            add(Resolution::Seconds, span.start..minutes.start)?;
            add(Resolution::Minutes, minutes.clone())?;
            add(Resolution::Seconds, minutes.end..span.end)?;
        }
        Ok(if totals.span > Nanos::ZERO { totals } else { paused })
    }
}
