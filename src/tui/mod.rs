//! The screen. It reads a timeline, and sends commands.
//!
//! [`screen`] is the loop. It takes key presses from the [`terminal`], has [`keys`] say what they mean, and draws
//! one of the [`views`] inside the [`chrome`]. [`mod@replay`] adds a cursor over a recording, [`picker`] is the
//! screen before there is a run, and [`board`] that of every drive.

mod appearance;
pub mod board;
mod chrome;
mod digits;
mod keys;
mod panel;
pub mod picker;
mod replay;
mod screen;
mod terminal;
mod views;

pub use appearance::{Appearance, ascii, lacks_utf8};
pub use screen::{ScreenExit, live, replay};
pub use terminal::columns;

use crate::command::Focus;
use crate::figures::Followed;
use crate::load::Stream;
use crate::load::dial::Dial;
use crate::stats::Totals;
use crate::timeline::{IntervalPoint, PointValue, TargetHistory, Timeline};
use crate::units::Nanos;
use crossterm::event::KeyCode;
use replay::ReplayState;
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// Every target at a glance, where there are several.
    Overview,
    Live,
    Latency,
    Curve,
    Steady,
    Drive,
    Events,
    Spikes,
    Map,
}

impl View {
    const ALL: [Self; 9] = [
        Self::Overview,
        Self::Live,
        Self::Latency,
        Self::Curve,
        Self::Steady,
        Self::Drive,
        Self::Events,
        Self::Spikes,
        Self::Map,
    ];

    fn name(self) -> &'static str {
        ["All", "Live", "Latency", "Curve", "Steady", "Drive", "Events", "Spikes", "Map"][self as usize]
    }

    fn of_key(code: KeyCode) -> Option<Self> {
        Self::ALL.get(code.as_char()?.to_digit(10)? as usize).copied()
    }
}

/// Windows of time, in seconds. Past the last is the whole run.
const ZOOMS: [u64; 9] = [10, 30, 60, 120, 300, 900, 3600, 21_600, 86_400];

#[derive(Clone, Debug, PartialEq)]
enum PromptKind {
    Line,
    Note,
    /// The run wants a word typed before it does something that cannot be undone.
    Confirm {
        risk: String,
        word: String,
    },
    Abandon,
}

#[derive(Clone, Debug, PartialEq)]
struct Prompt {
    kind: PromptKind,
    typed: String,
}

/// How the screen came to its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScreenRole {
    Owner,
    /// It owns a watch that was opened from the list of all drives, and goes back there.
    Opened,
    Attached,
    Replay,
}

impl ScreenRole {
    fn owns_run(self) -> bool {
        matches!(self, Self::Owner | Self::Opened)
    }
}

/// What the operator has chosen to look at.
#[derive(Clone, Debug)]
struct UiState {
    role: ScreenRole,
    look: Appearance,
    view: View,
    target: usize,
    /// Counts on through the dials of each stream.
    dial: usize,
    followed: Followed,
    zoom: usize,
    scroll: usize,
    help: bool,
    prompt: Option<Prompt>,
    notice: Option<(String, Instant)>,
}

impl UiState {
    fn new(role: ScreenRole, look: Appearance, timeline: &Timeline, view: View) -> Self {
        let view = if timeline.targets.len() > 1 { View::Overview } else { view };
        Self {
            role,
            look,
            view,
            target: 0,
            dial: Dial::Qd as usize,
            followed: Followed::First,
            zoom: ZOOMS.len(),
            scroll: 0,
            help: false,
            prompt: None,
            notice: None,
        }
    }

    fn window(&self) -> Option<Nanos> {
        ZOOMS.get(self.zoom).map(|seconds| Nanos::secs(*seconds))
    }

    /// The chosen stream and dial, among those that the load has now.
    fn chosen(&self, history: &TargetHistory) -> (Focus, Dial) {
        let stream = (self.dial / Dial::ALL.len()).min(history.status.dials.len().saturating_sub(1));
        (Focus { target: self.target, stream }, Dial::ALL[self.dial % Dial::ALL.len()])
    }

    fn say(&mut self, notice: impl Into<String>) {
        self.notice = Some((notice.into(), Instant::now()));
    }
}

/// All that a frame is drawn from.
#[derive(Clone, Copy)]
struct Scene<'a> {
    timeline: &'a Timeline,
    ui: &'a UiState,
    /// While looking back.
    review: Option<&'a ReplayState>,
}

impl<'a> Scene<'a> {
    fn history(&self) -> &'a TargetHistory {
        &self.timeline.targets[self.ui.target]
    }

    /// Those of the latest segment that had any.
    fn streams(&self) -> &'a [Stream] {
        self.history().latest_streams()
    }

    /// The place of the stream that is followed, where it is one of several.
    fn followed(&self) -> Option<usize> {
        self.ui.followed.place_in(self.streams())
    }

    /// The last second that is long enough to have percentiles.
    fn last_point(&self) -> Option<&'a IntervalPoint> {
        let history = self.history();
        let is_of_these_streams = |point: &IntervalPoint| {
            let theirs = history.streams_at(point);
            let names = self.streams().iter().map(|stream| &stream.name);
            theirs.is_empty() || theirs.iter().map(|stream| &stream.name).eq(names)
        };
        let is_recent = |point: &&IntervalPoint| {
            point.end + Nanos::secs(3) > self.timeline.now && is_of_these_streams(point)
        };
        let mut recent = history.seconds.iter().rev().take(3).filter(is_recent);
        recent.clone().find(|point| (point.end - point.start).as_secs() >= 0.3).or_else(|| recent.next())
    }

    /// The same, of the stream that is followed.
    fn followed_point(&self) -> Option<&'a IntervalPoint> {
        Some(self.history().part_of(self.last_point()?, &self.ui.followed))
    }

    /// IOPS and bytes a second of the stream that is followed.
    fn speed(&self) -> Option<(f64, f64)> {
        let Some(place) = self.followed() else { return self.whole_speed() };
        if let Some(point) = self.followed_point() {
            return Some((point.iops().into(), point.bytes_per_s.into()));
        }
        let ended = self.ended_load()?.over_own_time(place);
        Some((ended.iops(), ended.bytes_per_s()))
    }

    /// IOPS and bytes a second: now, or over the last step once that has ended.
    fn whole_speed(&self) -> Option<(f64, f64)> {
        let ended = || self.ended_load().map(|totals| (totals.iops(), totals.bytes_per_s()));
        self.history().speed_now().or_else(ended)
    }

    fn ended_load(&self) -> Option<&'a Totals> {
        self.history().current()?.stop?;
        Some(self.history().last_load()?.quoted())
    }

    /// A gauge's value now, if it was read lately.
    fn latest(&self, of: PointValue) -> Option<f64> {
        self.history().latest(self.timeline.now - self.timeline.freshness(), of)
    }
}

#[cfg(test)]
pub mod tests;
