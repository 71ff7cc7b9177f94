//! The summary for a terminal: the answer, what could make it wrong, each test, and then the run.
//!
//! [`drive`] has the part on one drive, and [`batch`] that on several. Both write to a [`page`].

mod batch;
mod drive;
mod page;

pub use page::TextPage;

use super::answer::{Answer, AnswerLine};
use super::{Report, caveats};
use crate::record::EventKind;
use crate::timeline::{Timeline, tables};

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
    for caveat in caveats::of(report) {
        let extent = caveat.extent();
        page.line(match caveat.code {
            Some(code) => format!("warning {code} ({extent}): {}", caveat.message),
            None if extent.is_empty() => format!("departure: {}", caveat.message),
            None => format!("departure [{extent}]: {}", caveat.message),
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
    for moment in &worth[..shown] {
        let name = timeline.prefix_for(moment.target);
        page.line(format!(
            "{:>8}  {}: {name}{}",
            moment.at.clock(),
            moment.event.kind.name(),
            moment.event.message
        ));
    }
    if worth.len() > shown {
        page.line(format!("and {} more events, which `iodyno report --steps` lists", worth.len() - shown));
    }
}

fn ending(timeline: &Timeline) -> String {
    match &timeline.outcome {
        Some(outcome) => format!("Ended after {}: {}.", tables::time(timeline.now), outcome.reason),
        None => format!(
            "Incomplete: the recording stops at {}, before the run ended.",
            tables::time(timeline.now)
        ),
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
