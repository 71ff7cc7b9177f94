//! What happened, at any zoom, in bounded memory. Live, replay, attach and reports all read this, and differ
//! only in where its records come from.
//!
//! A [`Timeline`] applies records to a [`history`] for each target, whose [`point`]s are what charts draw.
//! [`playback`] builds one from a session file as it stood at any instant, [`older`] finds the steps of a
//! session that did not record them, [`replays`] sets a trace beside its replay, and [`tables`] words its figures.

mod history;
mod older;
mod playback;
mod point;
mod replays;
mod spikes;
pub mod tables;

pub use history::{DriveHistory, TargetHistory};
pub use playback::Playback;
pub use point::{HEAT_BINS, IntervalPoint, PointValue};

use crate::record::{Entry, Event, EventKind, Record, SessionInfo, SessionOutcome, WatchSource};

use crate::units::Nanos;
use serde::{Deserialize, Serialize};

/// How far back seconds are kept; minutes are kept for the whole run.
pub const SECONDS_KEPT: Nanos = Nanos::secs(16 * 60);
pub const TICKS_KEPT: Nanos = Nanos::secs(130);
/// Past this many, the oldest give way on screen. The session file has them all.
const EVENT_LIMIT: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimedEvent {
    pub at: Nanos,
    pub target: Option<usize>,
    pub event: Event,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub info: SessionInfo,
    pub now: Nanos,
    pub targets: Vec<TargetHistory>,
    pub events: Vec<TimedEvent>,
    /// `None` while the run goes on, or if its recording was cut off.
    pub outcome: Option<SessionOutcome>,
    pub recording_stopped: bool,
    /// Each time that the run was resumed, on the session's clock and in milliseconds of Unix time.
    pub resumed: Vec<(Nanos, i64)>,
}

impl Timeline {
    pub fn apply(&mut self, Entry { at, target, record }: Entry) {
        self.now = self.now.max(at);
        match record {
            Record::Session(info) => {
                self.targets = info.targets.iter().cloned().map(TargetHistory::new).collect();
                self.info = *info;
            }
            Record::Closed(outcome) => self.outcome = Some(outcome),
            Record::Resumed(resumption) => {
                for (history, kept) in self.targets.iter_mut().zip(resumption.findings_kept) {
                    history.findings.truncate(kept);
                }
                self.resumed.push((at, resumption.unix_ms));
                self.info.recording = resumption.recording;
                self.outcome = None;
            }
            Record::RecordingStopped => self.recording_stopped = true,
            Record::Event(event) => {
                if self.events.len() >= EVENT_LIMIT {
                    let oldest = self.events.iter().position(|moment| moment.event.kind != EventKind::Note);
                    self.events.remove(oldest.unwrap_or(0));
                }
                self.events.push(TimedEvent { at, target, event });
            }
            record => {
                if let Some(history) = target.and_then(|target| self.targets.get_mut(target)) {
                    history.apply(at, record);
                }
            }
        }
    }

    /// A copy that says when things happened, without the steps' histograms.
    pub fn outline(&self) -> Self {
        Self {
            info: self.info.clone(),
            targets: self.targets.iter().map(TargetHistory::outline).collect(),
            events: self.events.clone(),
            outcome: self.outcome.clone(),
            resumed: self.resumed.clone(),
            ..*self
        }
    }

    /// The session's events and one target's.
    pub fn events_of(&self, target: usize) -> impl DoubleEndedIterator<Item = &TimedEvent> {
        self.events.iter().filter(move |moment| moment.target.is_none_or(|own| own == target))
    }

    /// What goes before a line about one target, where there are several to tell apart.
    pub fn prefix_for(&self, target: Option<usize>) -> String {
        match target.and_then(|target| self.targets.get(target)) {
            Some(history) if self.targets.len() > 1 => format!("{}: ", history.info.name),
            _ => String::new(),
        }
    }

    /// How old a sensor's last reading may be and still be shown as current.
    pub fn freshness(&self) -> Nanos {
        self.info.telemetry_interval.unwrap_or(Nanos::SECOND).scaled(2.0) + Nanos::secs(2)
    }

    /// The wall clock at an instant of the session.
    pub fn unix_ms(&self, at: Nanos) -> i64 {
        let resumption = self.resumed.iter().rfind(|(since, _)| *since <= at);
        let (since, then_ms) = resumption.copied().unwrap_or((Nanos::ZERO, self.info.started_unix_ms()));
        then_ms.saturating_add(((at - since).0 / Nanos::millis(1).0) as i64)
    }

    /// The same in RFC 3339.
    pub fn time_utc(&self, at: Nanos) -> String {
        jiff::Timestamp::from_millisecond(self.unix_ms(at))
            .map(|time| format!("{time:.3}"))
            .unwrap_or_default()
    }

    pub fn is_watch(&self) -> bool {
        self.info.engine.is_none()
    }

    /// Whether it has no single I/Os, and so no percentiles.
    pub fn has_only_counters(&self) -> bool {
        self.is_watch() && self.info.watch_source == WatchSource::Counters
    }
}
