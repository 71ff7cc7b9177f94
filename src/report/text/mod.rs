//! The summary for a terminal: the answer, what could make it wrong, each test, and then the run.
//!
//! [`drive`] has the part on one drive, and [`batch`] that on several. Both write to a [`page`].

mod batch;
mod drive;
mod page;

pub use page::TextPage;

use super::Report;
use super::answer::{Answer, AnswerLine};
use super::caveats::{self, Caveat};
use crate::record::EventKind;
use crate::timeline::{TimedEvent, Timeline, tables};

const EVENTS_SHOWN: usize = 8;
/// Past this, the beginning may have left the screen.
const ONE_SCREEN: usize = 22;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// It fits a screen or two.
    Summary,
    EveryRow,
}

impl Detail {
    fn most(self, in_summary: usize) -> usize {
        if self == Self::Summary { in_summary } else { usize::MAX }
    }
}

fn answer_line(line: &AnswerLine) -> String {
    match line.verdict {
        Some(verdict) => format!("{}: {}", verdict.word(), line.words),
        None => line.words.clone(),
    }
}

fn write_caveats(page: &mut TextPage, report: &Report<'_>) {
    page.gap();
    for Caveat { code, extent, message } in caveats::of(report) {
        page.line(match code {
            Some(code) => format!("warning {code} ({extent}): {message}"),
            None if extent.is_empty() => format!("departure: {message}"),
            None => format!("departure [{extent}]: {message}"),
        });
    }
}

fn write_events(page: &mut TextPage, timeline: &Timeline, detail: Detail) {
    let worth: Vec<_> = timeline
        .events
        .iter()
        .filter(|moment| moment.event.kind.is_trouble() || moment.event.kind == EventKind::Note)
        .collect();
    let shown = worth.len().min(detail.most(EVENTS_SHOWN));
    page.gap();
    for TimedEvent { at, target, event } in &worth[..shown] {
        let name = timeline.prefix_for(*target);
        page.line(format!("{:>8}  {}: {name}{}", at.clock(), event.kind.name(), event.message));
    }
    if worth.len() > shown {
        page.line(format!("and {} more events, which `iodyno report --steps` lists", worth.len() - shown));
    }
}

fn ending(timeline: &Timeline) -> String {
    let time = tables::time(timeline.now);
    match &timeline.outcome {
        Some(outcome) => format!("Ended after {time}: {}.", outcome.reason),
        None => format!("Incomplete: the recording stops at {time}, before the run ended."),
    }
}

pub fn write(page: &mut TextPage, report: &Report<'_>, detail: Detail) {
    page.gap();
    page.line(format!("iodyno: {}", report.title()));
    let mut lead = None;
    if let Some(rows) = &report.batch {
        lead = Some(batch::write(page, report, rows, detail));
    } else if let [subject] = report.subjects() {
        let answer = Answer::of(subject);
        lead = answer.lines.first().map(answer_line);
        drive::write_answer(page, subject, &answer);
        write_caveats(page, report);
        drive::write_rest(page, subject, &answer, detail);
    }
    if let [timeline] = report.timelines.as_slice() {
        write_events(page, timeline, detail);
        page.gap();
        page.line(ending(timeline));
    }
    if page.height() > ONE_SCREEN
        && let Some(lead) = lead
    {
        page.gap();
        page.line(format!("In short: {lead}"));
    }
}
