//! The summary of several drives, or of two groups of runs.

use super::{Detail, TextPage, answer_line, drive, ending, trend, write_caveats, write_events};
use crate::compare::{self, Batch, Changes, Comparison, Direction, EVERY_FIGURE, Gate};
use crate::load::Metric::{self, FlushP99, Iops, P99};
use crate::record::{Found, Verdict};
use crate::report::Report;
use crate::report::answer::Answer;
use crate::units::show;

const LOADS_SHOWN: usize = 12;
const CHANGES_SHOWN: usize = 32;
const REASONS_SHOWN: usize = 8;
const IN_SUMMARY: &[Metric] = &[Iops, P99, FlushP99];

fn write_changes(page: &mut TextPage, changes: &Changes, gate: Option<&Gate>, detail: Detail) {
    let mut shown = Vec::from_iter(&changes.list);
    if gate.is_some() && detail == Detail::Summary {
        shown.retain(|change| change.gate.is_some());
    }
    if shown.len() > detail.most(CHANGES_SHOWN) {
        shown.retain(|change| match change.gate {
            Some((_, verdict)) => verdict != Verdict::Pass,
            None => change.direction() != Direction::Unclear,
        });
        shown.truncate(CHANGES_SHOWN);
    }
    page.gap();
    if !shown.is_empty() {
        page.table(changes.table(&shown));
    }
    if shown.len() < changes.list.len() {
        let more = show::plural((changes.list.len() - shown.len()) as u64, "more figure");
        page.line(format!("`iodyno report --steps` has {more}."));
    }
    let Some(gate) = gate else { return page.line(changes.describe_method()) };
    page.line(gate.describe_method());
    for remark in &gate.remarks {
        page.line(remark);
    }
    page.gap();
    for (verdict, words) in gate.reasons().into_iter().skip(1).take(detail.most(REASONS_SHOWN)) {
        page.line(format!("{}: {words}", verdict.word()));
    }
}

fn write_rows(page: &mut TextPage, batch: &Batch<'_>) {
    page.gap();
    page.table(batch.table());
    if let Some(load) = &batch.load {
        page.line(format!("The figures are of {load}."));
    }
    page.gap();
    for subject in batch.in_need_of_words() {
        if let Some(line) = Answer::of(subject).lines.first() {
            page.line(format!("{}: {}", subject.name, answer_line(line)));
        }
    }
}

/// Drives of unlike sizes play one trace in unlike ways, and each comes to its own rate under a hold.
fn write_replays_and_holds(page: &mut TextPage, report: &Report<'_>) {
    let mut has_hold = false;
    for subject in report.subjects() {
        for finding in subject.history.all_findings() {
            let is_hold = matches!(finding.found, Found::Hold { .. });
            if is_hold || matches!(finding.found, Found::Replay { .. }) {
                page.line(format!("{}: {}", subject.name, finding.message));
            }
            has_hold |= is_hold;
        }
    }
    if has_hold {
        page.line("The tables' figures include each hold's search, so compare the rates that were held.");
    }
}

fn write_side_by_side(page: &mut TextPage, comparison: &Comparison<'_>, detail: Detail) {
    let tables = comparison.tables(if detail == Detail::Summary { IN_SUMMARY } else { EVERY_FIGURE });
    if tables.is_empty() {
        return;
    }
    page.gap();
    page.line("Side by side");
    for table in tables {
        let loads = table.rows.len();
        page.table(table.thinned(detail.most(LOADS_SHOWN)));
        if loads > detail.most(LOADS_SHOWN) {
            page.line(format!("  These are {LOADS_SHOWN} of {loads} loads."));
        }
        page.gap();
    }
    page.line(comparison.describe_spread());
}

/// Gives the line that it led with.
pub fn write(page: &mut TextPage, report: &Report<'_>, batch: &Batch<'_>, detail: Detail) -> String {
    let lead = match (&report.gate, &report.changes, batch.verdict()) {
        (Some(gate), ..) => format!("{}: {}", gate.verdict().word(), gate.describe()),
        (None, Some(changes), _) => changes.describe(),
        (None, None, Some(verdict)) => format!("{}: {}", verdict.word(), batch.describe()),
        (None, None, None) => batch.describe(),
    };
    page.line(&lead);
    page.line(report.title());
    for outlier in batch.describe_outliers() {
        page.line(outlier);
    }
    if let Some(changes) = &report.changes {
        write_changes(page, changes, report.gate(), detail);
    }
    if let Some(trend) = &report.trend {
        trend::write_tables(page, trend, detail);
    }
    write_rows(page, batch);
    write_replays_and_holds(page, report);
    write_caveats(page, report);
    for difference in compare::differences(&report.comparison) {
        page.line(format!("unlike in {difference}"));
    }
    if report.timelines.len() > 1 {
        page.gap();
        page.table(report.comparison.legend());
    }
    if report.changes.is_none() && !report.is_one_watch() {
        write_side_by_side(page, &report.comparison, detail);
    }
    if detail == Detail::Summary {
        return lead;
    }
    for subject in report.subjects() {
        let answer = Answer::of(subject);
        page.gap();
        page.line(format!("{}:", subject.name));
        drive::write_answer(page, subject, &answer, usize::MAX);
        drive::write_rest(page, subject, &answer);
        let is_last_of_session = subject.target + 1 == subject.timeline.targets.len();
        if report.timelines.len() > 1 && is_last_of_session {
            write_events(page, subject.timeline, usize::MAX);
            page.line(ending(subject.timeline));
        }
    }
    lead
}
