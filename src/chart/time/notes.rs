//! What is marked on a time chart: events, spikes, cliffs, and where each step began.

use super::TimeWindow;
use crate::chart::{ChartNote, ColorRole};
use crate::figures::SegmentFigures;
use crate::load::dial::Dial;
use crate::record::{EventKind, SegmentKind, Spike};
use crate::units::Nanos;

/// Past this many in view, steps get no line of their own.
const STEP_LINES_LIMIT: usize = 40;
/// Of the spikes in view, only the worst are marked.
const SPIKE_MARKS: usize = 6;

impl TimeWindow<'_> {
    /// Events, and where each step began. Only one chart of a stack needs the words.
    pub(super) fn notes(&self, with_words: bool) -> Vec<ChartNote> {
        let note = |at: Nanos, text: String, ink| ChartNote {
            x: at.as_secs(),
            y: None,
            text: if with_words { text } else { String::new() },
            ink,
        };
        let events = self
            .timeline
            .events_of(self.target)
            .rev()
            .take_while(|moment| moment.at.as_secs() >= self.start)
            .filter_map(|moment| match moment.event.kind {
                EventKind::Note => Some(note(moment.at, moment.event.message.clone(), ColorRole::Plain)),
                kind @ (EventKind::Throttle | EventKind::Stall) => {
                    Some(note(moment.at, kind.name().into(), ColorRole::Warn))
                }
                kind @ (EventKind::Critical | EventKind::Error) => {
                    Some(note(moment.at, kind.name().into(), ColorRole::Bad))
                }
                _ => None,
            });
        let cliffs = self.segments().filter_map(|(_, each)| {
            Some(note(each.segment.start + each.cliff?.after, "cliff".into(), ColorRole::Warn))
        });
        let is_in_view = |spike: &&Spike| (self.start..=self.end).contains(&spike.start.as_secs());
        let mut spikes: Vec<&Spike> = self.history().spikes.listed.iter().filter(is_in_view).collect();
        spikes.sort_by_key(|spike| std::cmp::Reverse(spike.worst()));
        let spikes = spikes
            .into_iter()
            .take(SPIKE_MARKS.min(self.columns / 30))
            .map(|spike| note(spike.start, "▲".into(), ColorRole::Tail));
        let all = &self.history().segments;
        let few = self.segments().count() <= STEP_LINES_LIMIT.min(self.columns / 6);
        let steps = self.segments().rev().filter(|(index, _)| few && *index > 0);
        let steps = steps.map(|(index, each)| {
            note(each.segment.start, what_changed(&all[index - 1], each), ColorRole::Faint)
        });
        events
            .take(100)
            .chain(cliffs)
            .chain(steps)
            .chain(spikes)
            .filter(|note| (self.start..=self.end).contains(&note.x))
            .collect()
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
