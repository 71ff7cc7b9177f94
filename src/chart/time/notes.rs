//! What is marked on a time chart: events, spikes, cliffs, and where each step began.

use super::TimeWindow;
use crate::chart::{ChartNote, ColorRole};
use crate::figures::SegmentFigures;
use crate::load::dial::Dial;
use crate::record::{EventKind, SegmentKind, Spike};
use crate::timeline::TimedEvent;
use crate::units::Nanos;

/// Past this many in view, steps get no line of their own.
const STEP_LINES_LIMIT: usize = 40;
/// Of the spikes in view, only the worst are marked.
const SPIKE_MARKS: usize = 6;
const EVENT_MARKS: usize = 100;

impl TimeWindow<'_> {
    /// Events, and where each step began. Only one chart of a stack needs the words.
    pub(super) fn notes(&self, with_words: bool) -> Vec<ChartNote> {
        let note = |at: Nanos, text: &str, ink| {
            ChartNote::upright(at.as_secs(), if with_words { text } else { "" }, ink)
        };
        let mut notes = Vec::new();
        let events = self.timeline.events_of(self.target).rev();
        for TimedEvent { at, event, .. } in events.take_while(|moment| moment.at.as_secs() >= self.start) {
            notes.push(match event.kind {
                EventKind::Note => note(*at, &event.message, ColorRole::Plain),
                EventKind::Throttle | EventKind::Stall => note(*at, event.kind.name(), ColorRole::Warn),
                EventKind::Critical | EventKind::Error => note(*at, event.kind.name(), ColorRole::Bad),
                _ => continue,
            });
        }
        notes.truncate(EVENT_MARKS);
        for each in self.segments() {
            notes.extend(
                each.cliff.map(|cliff| note(each.segment.start + cliff.after, "cliff", ColorRole::Warn)),
            );
        }
        if self.segments().len() <= STEP_LINES_LIMIT.min(self.columns / 6) {
            for each in self.segments().iter().rev().filter(|each| each.segment.id > 0) {
                let before = &self.history().segments[each.segment.id - 1];
                notes.push(note(each.segment.start, &what_changed(before, each), ColorRole::Faint));
            }
        }
        let is_in_view = |spike: &&Spike| (self.start..=self.end).contains(&spike.start.as_secs());
        let mut spikes: Vec<&Spike> = self.history().spikes.listed.iter().filter(is_in_view).collect();
        spikes.sort_by_key(|spike| std::cmp::Reverse(spike.worst()));
        for spike in spikes.into_iter().take(SPIKE_MARKS.min(self.columns / 30)) {
            notes.push(note(spike.start, "▲", ColorRole::Tail));
        }
        notes.retain(|note| (self.start..=self.end).contains(&note.x));
        notes
    }
}

/// The dials that differ, or else the step's name.
fn what_changed(before: &SegmentFigures, now: &SegmentFigures) -> String {
    let ([old], [new], SegmentKind::Load) =
        (before.segment.streams.as_slice(), now.segment.streams.as_slice(), now.segment.action)
    else {
        return now.segment.label.clone();
    };
    let words = |dial: Dial| {
        let (name, value) = dial.show(new);
        match dial {
            Dial::Qd | Dial::Read | Dial::Trim | Dial::Threads => format!("{name} {value}"),
            Dial::Pattern | Dial::Block | Dial::Rate => value,
        }
    };
    let turned = Dial::ALL
        .into_iter()
        .filter(|dial| if *dial == Dial::Qd { old.qd != new.qd } else { dial.show(old) != dial.show(new) });
    Some(turned.map(words).collect::<Vec<_>>().join(" "))
        .filter(|words| (1..=20).contains(&words.len()))
        .unwrap_or_else(|| now.segment.label.clone())
}
