//! The summary for a terminal: the answer, what could make it wrong, each test, and then the run.
//!
//! [`drive`] has all that there is on one drive, [`summary`] as much of that as fits a screen, [`batch`] the part on
//! several, and [`trend`] their figures by date. They write to a [`page`].

mod batch;
mod drive;
mod page;
mod summary;
mod trend;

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

fn describe_caveat(Caveat { code, extent, message }: &Caveat) -> String {
    let name = code.map_or("departure".into(), |code| format!("warning {code}"));
    if extent.is_empty() { format!("{name}: {message}") } else { format!("{name} ({extent}): {message}") }
}

fn write_caveats(page: &mut TextPage, report: &Report<'_>) {
    page.gap();
    for caveat in caveats::of(report) {
        page.line(describe_caveat(&caveat));
    }
}

fn write_events(page: &mut TextPage, timeline: &Timeline, most: usize) {
    let worth: Vec<_> = timeline
        .events
        .iter()
        .filter(|moment| moment.event.kind.is_trouble() || moment.event.kind == EventKind::Note)
        .collect();
    let shown = worth.len().min(most);
    for TimedEvent { at, target, event } in &worth[..shown] {
        let name = timeline.prefix_for(*target);
        page.line(format!("at {}, {}: {name}{}", at.clock(), event.kind.name(), event.message));
    }
    if worth.len() > shown {
        page.line(format!("and {} more events", worth.len() - shown));
    }
}

fn ending(timeline: &Timeline) -> String {
    let time = tables::time(timeline.now);
    match &timeline.outcome {
        Some(outcome) => format!("Ended after {time}: {}.", outcome.reason),
        None => format!("Incomplete: the recording goes as far as {time}, and the run had not ended."),
    }
}

/// `last_lines` say where the session is, or how to go on with it.
pub fn write(page: &mut TextPage, report: &Report<'_>, detail: Detail, last_lines: &[String]) {
    let mut foot = page.draft();
    let is_recorded = report.timelines.iter().all(|timeline| timeline.info.recording.is_some());
    let more = (detail == Detail::Summary && is_recorded).then(|| "More: iodyno report --steps".to_owned());
    let ending = if let [timeline] = report.timelines.as_slice() { Some(ending(timeline)) } else { None };
    foot.line(ending.into_iter().chain(more).collect::<Vec<_>>().join(" "));
    for line in last_lines {
        foot.line(line);
    }
    let lead = match (&report.batch, report.subjects()) {
        _ if let Some(trend) = report.only_trend() => Some(trend::write(page, report, trend, detail)),
        (Some(rows), _) => Some(batch::write(page, report, rows, detail)),
        (None, [subject]) if detail == Detail::Summary => return summary::write(page, report, subject, foot),
        (None, [subject]) => {
            let answer = Answer::of(subject);
            drive::write_answer(page, subject, &answer, usize::MAX);
            write_caveats(page, report);
            drive::write_rest(page, subject, &answer);
            answer.lines.first().map(answer_line)
        }
        (None, _) => None,
    };
    page.gap();
    if let [timeline] = report.timelines.as_slice() {
        write_events(page, timeline, detail.most(EVENTS_SHOWN));
    }
    if page.height() > ONE_SCREEN
        && let Some(lead) = lead
    {
        page.line(format!("In short: {lead}"));
    }
    page.append(foot);
}
