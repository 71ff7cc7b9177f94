//! The screen. It reads a timeline, and sends commands.
//!
//! [`screen`] is the loop. It takes key presses from the [`terminal`], has [`keys`] say what they mean, and draws
//! one of the [`views`] inside the [`chrome`]. [`replay`] adds a cursor over a recording, and [`picker`] is the
//! screen before there is a run.

mod appearance;
mod chrome;
mod digits;
mod keys;
mod panel;
pub mod picker;
mod replay;
mod screen;
mod terminal;
mod views;

pub use appearance::Appearance;
pub use screen::{ScreenExit, live, replay};
pub use terminal::columns;

use crate::command::Focus;
use crate::load::dial::Dial;
use crate::timeline::{PointValue, TargetHistory, Timeline};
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
    Attached,
    Replay,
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
            zoom: 2,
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

    /// IOPS and bytes a second: now, or over the last step once that has ended.
    fn speed(&self) -> Option<(f64, f64)> {
        if let Some((sum, span)) = self.history().last_second() {
            return Some((sum.ios() as f64 / span.as_secs(), sum.bytes as f64 / span.as_secs()));
        }
        let ended = self.history().current().filter(|step| step.stop.is_some())?;
        Some((ended.totals.iops(), ended.totals.bytes_per_s()))
    }

    /// A gauge's value now, if it was read lately.
    fn latest(&self, of: PointValue) -> Option<f64> {
        self.history().latest(self.timeline.now - self.timeline.freshness(), of)
    }
}

#[cfg(test)]
mod tests;
