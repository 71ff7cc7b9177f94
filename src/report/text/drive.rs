//! One drive's part of the summary.

use super::{Detail, TextPage, answer_line};
use crate::chart::picture::SharedTest;
use crate::compare::Subject;
use crate::figures::StepFigures;
use crate::record::{Finding, Purpose, Table};
use crate::report::answer::Answer;
use crate::timeline::{TargetHistory, tables};
use std::collections::HashSet;

const STEPS_SHOWN: usize = 24;
const SPIKES_SHOWN: usize = 3;
const PARTS_SHOWN: usize = 12;
/// Of one finding's table, and of all of them together.
const TABLE_ROWS: usize = 14;
const ALL_TABLE_ROWS: usize = 40;
const EVERY_ROW: &str = "`iodyno report --steps` has every row.";

pub fn write_answer(page: &mut TextPage, subject: &Subject<'_>, answer: &Answer) {
    let Subject { timeline, history, .. } = subject;
    page.line(format!("{}; {}", tables::target(history), tables::engine(timeline, history)));
    page.gap();
    for line in &answer.lines {
        page.line(answer_line(line));
    }
    if history.steps.is_empty() {
        page.line("Nothing was measured.");
    }
}

/// In place of a table that is too long: the figures of its test's first picture, if those are fewer.
fn shorter(tests: &[SharedTest<'_>], finding: &Finding, table: Table) -> (String, Table) {
    let own = tests.iter().find(|each| Some(each.test.block) == finding.block && finding.is_heading);
    let picture = own.and_then(|test| test.pictures(4).into_iter().next());
    match picture.filter(|picture| (2..=TABLE_ROWS).contains(&picture.table.rows.len())) {
        Some(picture) => (picture.title, picture.table),
        None => (format!("{TABLE_ROWS} of {} rows", table.rows.len()), table.thinned(TABLE_ROWS)),
    }
}

/// Says whether any rows were left out.
fn write_findings(page: &mut TextPage, subject: &Subject<'_>, answer: &Answer, detail: Detail) -> bool {
    let history = subject.history;
    let mut rows_left = detail.most(ALL_TABLE_ROWS);
    let mut has_left_out = false;
    let tests = SharedTest::all(std::slice::from_ref(subject));
    for (place, finding) in history.all_findings().iter().enumerate() {
        let is_in_answer = answer.has_finding(place);
        let is_folded = detail == Detail::Summary && history.is_of_preconditioning(finding);
        if finding.is_about_method() || is_folded {
            continue;
        }
        let plan = finding.plan.as_ref().map(|plan| format!(" [{plan}]")).unwrap_or_default();
        let mut heading = format!("{}{plan}: {}", finding.tag(), finding.message);
        let has_grid = finding.block.and_then(|block| history.test(block)).is_some_and(|test| test.has_grid);
        let mut table = finding.table_to_show();
        if let Some(long) = table.take_if(|table| table.rows.len() > detail.most(TABLE_ROWS)) {
            has_left_out = true;
            if !has_grid || finding.grid().is_some() {
                let (note, short) = shorter(&tests, finding, long);
                heading += &format!("; {note}");
                table = Some(short);
            }
        }
        has_left_out |= table.take_if(|table| table.rows.len() > rows_left).is_some();
        match table {
            Some(table) => {
                rows_left -= table.rows.len();
                page.gap();
                if !is_in_answer {
                    page.line(heading);
                }
                page.table(table);
                page.gap();
            }
            None if !is_in_answer && !finding.is_heading => page.line(heading),
            None => {}
        }
    }
    has_left_out
}

/// Says whether any were left out.
fn write_steps(page: &mut TextPage, history: &TargetHistory, detail: Detail) -> bool {
    let tabulating = history.findings.iter().filter(|finding| finding.tabulates_steps());
    let tabulated: HashSet<Option<usize>> = tabulating.map(|finding| finding.block).collect();
    let has_tested = history.loads().next().is_some();
    // A finding's table has its figures, or it only prepared the drive.
    let is_told_of = |step: &StepFigures| match step.first.purpose {
        Purpose::Dialled | Purpose::ReadBack => false,
        Purpose::Precondition if has_tested => true,
        _ => tabulated.contains(&step.first.block()) || tabulated.contains(&None),
    };
    let mut wanted: Vec<&StepFigures> =
        history.steps.iter().filter(|step| detail == Detail::EveryRow || !is_told_of(step)).collect();
    let count = wanted.len();
    wanted.drain(..count.saturating_sub(detail.most(STEPS_SHOWN)));
    if wanted.is_empty() {
        return false;
    }
    page.gap();
    if wanted.len() < count {
        page.line(format!("The last {} of {count} steps:", wanted.len()));
    }
    page.table(tables::steps(history, wanted.iter().copied()));
    page.gap();
    let parts = tables::parts(history);
    let has_too_many_parts = parts.rows.len() > detail.most(PARTS_SHOWN);
    if !parts.rows.is_empty() && !has_too_many_parts {
        page.table(parts);
        page.gap();
    }
    for step in &wanted {
        let number = step.first.step;
        for what in
            step.cliff.map(|cliff| cliff.describe()).into_iter().chain(tables::settling(history, step))
        {
            page.line(format!("step {number}: {what}"));
        }
    }
    has_too_many_parts || wanted.len() < count
}

fn write_spikes(page: &mut TextPage, history: &TargetHistory, detail: Detail) {
    page.gap();
    let worst = tables::worst_spikes(history, detail.most(SPIKES_SHOWN));
    if !worst.is_empty() {
        let is_part = (worst.len() as u64) < history.spikes.count;
        let shown = if is_part { format!("; the worst {}", worst.len()) } else { String::new() };
        page.line(format!("{}{shown}:", tables::describe_spikes(history)));
        page.table(tables::spikes(worst));
    }
    // The warnings have said what is unwritten.
    for (name, fact) in
        history.map.iter().flat_map(tables::map_facts).filter(|(name, _)| *name != "unwritten")
    {
        page.line(format!("map: {name}: {fact}"));
    }
}

fn write_smart(page: &mut TextPage, history: &TargetHistory, detail: Detail) {
    for drive in &history.drives {
        let Some(mut table) = tables::smart_of_run(history, drive) else { continue };
        table.columns[0] += &format!(" of {}", drive.info.name);
        table
            .rows
            .retain(|row| detail == Detail::EveryRow || row.last().is_some_and(|change| !change.is_empty()));
        if !table.rows.is_empty() {
            page.gap();
            page.table(table);
        }
    }
}

/// Each test, and then the run.
pub fn write_rest(page: &mut TextPage, subject: &Subject<'_>, answer: &Answer, detail: Detail) {
    let history = subject.history;
    page.gap();
    let has_left_out_findings = write_findings(page, subject, answer, detail);
    if write_steps(page, history, detail) || has_left_out_findings {
        page.line(EVERY_ROW);
    }
    write_spikes(page, history, detail);
    write_smart(page, history, detail);
    page.gap();
    let mut said = HashSet::new();
    for finding in &history.findings {
        if finding.is_about_method() && finding.departure_code().is_none() && said.insert(&finding.message) {
            page.line(format!("method: {}", finding.message));
        }
    }
    if let Some(method) = tables::trims(history) {
        page.line(format!("trims: {method}"));
    }
    for (name, fact) in history.workload.iter().flat_map(tables::workload) {
        page.line(format!("{name}: {fact}"));
    }
    if subject.timeline.is_watch() {
        page.line(format!("method: {}", tables::watch_method(subject.timeline)));
    }
    if history.sources.temperature.name().is_none() {
        page.line(format!("temperature: unknown: {}", history.sources.temperature.describe()));
    }
    page.line(format!("power: {}", tables::power(history)));
    if let Some(verdict) = answer.verdict {
        page.line(format!("verdict: {}", verdict.word()));
    }
}
