//! What there is to say of one drive: all of it, and the tables and remarks from which its summary chooses.

use super::{TextPage, answer_line};
use crate::chart::picture::SharedTest;
use crate::compare::Subject;
use crate::figures::{Followed, StepFigures};
use crate::record::{Finding, Found, Purpose, Table, Verdict};
use crate::report::answer::{Answer, AnswerLine};
use crate::timeline::{TargetHistory, tables};
use std::collections::HashSet;

/// A longer table gives way to the figures of its test's picture.
const LONG_TABLE: usize = 14;
/// A table in which rows belong together cannot be thinned, and is shown if it has no more than this.
const FEW_ROWS: usize = 4;

pub fn write_answer(page: &mut TextPage, subject: &Subject<'_>, answer: &Answer, most_lines: usize) {
    let Subject { timeline, history, .. } = subject;
    let mut shown = Vec::from_iter(answer.lines.iter().take(most_lines));
    if shown.iter().all(|line| line.verdict.is_none()) {
        shown.extend(answer.lines.iter().find(|line| line.verdict.is_some()));
    }
    for line in &shown {
        page.line(answer_line(line));
    }
    if answer.lines.len() > shown.len() {
        let has_failed = |line: &&AnswerLine| line.verdict == Some(Verdict::Fail);
        let mut words = format!("and {} more", answer.lines.len() - shown.len());
        let failed = answer.lines.iter().skip(shown.len()).filter(has_failed).count();
        if failed > 0 {
            words += &format!(", of which {failed} failed");
        }
        page.line(words);
    }
    if history.steps.is_empty() {
        page.line("Nothing was measured.");
    }
    let what = tables::run(timeline);
    page.line(format!("{what}, on {}; {}", tables::target(history), tables::engine(timeline, history)));
}

/// The figures of its test's first picture, if those are few.
fn figures_of_picture(tests: &[SharedTest<'_>], finding: &Finding) -> Option<(String, Table)> {
    let test = tests.iter().find(|each| Some(each.test.block) == finding.block)?;
    let picture = test.pictures(4).into_iter().next()?;
    (2..=LONG_TABLE).contains(&picture.table.rows.len()).then_some((picture.title, picture.table))
}

/// Those that no finding's table has, and that did more than prepare the drive.
fn untabulated_steps(history: &TargetHistory) -> Vec<&StepFigures> {
    let tabulating = history.findings.iter().filter(|finding| finding.tabulates_steps());
    let tabulated: HashSet<Option<usize>> = tabulating.map(|finding| finding.block).collect();
    let has_tested = history.loads().next().is_some();
    let is_told_of = |step: &StepFigures| match step.first.purpose {
        Purpose::Dialled | Purpose::ReadBack => false,
        Purpose::Precondition if has_tested => true,
        _ => tabulated.contains(&step.first.block()) || tabulated.contains(&None),
    };
    history.steps.iter().filter(|step| !is_told_of(step)).collect()
}

/// Each with its heading, which is empty where the answer says what it is. The first matter most.
pub fn small_tables(subject: &Subject<'_>, answer: &Answer) -> Vec<(String, Table)> {
    let history = subject.history;
    let tests = SharedTest::all(std::slice::from_ref(subject));
    let mut found = Vec::new();
    for (place, finding) in history.all_findings().iter().enumerate() {
        let Some(table) = finding.table_to_show() else { continue };
        // The answer has each limit at its worst, and a part of their table would hide that.
        let is_long_list_of_limits = !finding.limits().is_empty() && table.rows.len() > FEW_ROWS;
        // So it is with the logs, whose faults and cautions it names.
        let is_of_logs = matches!(finding.found, Found::Logs { .. });
        if history.is_of_preconditioning(finding) || is_long_list_of_limits || is_of_logs {
            continue;
        }
        let is_long = finding.is_heading && table.rows.len() > LONG_TABLE;
        let heading = if answer.has_finding(place) { String::new() } else { finding.message.clone() };
        let shorter = if is_long { figures_of_picture(&tests, finding) } else { None };
        found.push((finding.is_about_steady_state(), shorter.unwrap_or((heading, table))));
    }
    found.sort_by_key(|(is_about_steady_state, _)| *is_about_steady_state);
    let mut found: Vec<(String, Table)> = found.into_iter().map(|(_, table)| table).collect();
    found.dedup_by(|(_, one), (_, other)| one == other);
    let mut steps = tables::steps(history, untabulated_steps(history));
    let has_rows_under_steps = steps.rows.iter().any(|row| row[0].is_empty());
    if found.is_empty() && steps.rows.len() > FEW_ROWS && has_rows_under_steps {
        steps = tables::steps_following(history, usize::MAX, &Followed::All);
        if history.steps.iter().any(|step| step.first.streams.len() > 1) {
            steps.columns[1] += ", all streams together";
        }
    }
    // A replay's own table has each operation.
    let has_operations = found.iter().any(|(_, table)| !table.group_ends.is_empty());
    for table in [Some(steps), (!has_operations).then(|| tables::parts(history))].into_iter().flatten() {
        if !table.rows.is_empty() && (found.is_empty() || table.rows.len() <= FEW_ROWS) {
            found.push((String::new(), table));
        }
    }
    found
}

fn settling_remarks<'a>(
    history: &TargetHistory,
    steps: impl IntoIterator<Item = &'a StepFigures>,
) -> Vec<String> {
    let mut remarks = Vec::new();
    for step in steps {
        for what in
            step.cliff.map(|cliff| cliff.describe()).into_iter().chain(tables::settling(history, step))
        {
            remarks.push(format!("step {}: {what}", step.first.step));
        }
    }
    remarks
}

/// The warnings have said what is unwritten.
fn map_remarks(history: &TargetHistory) -> impl Iterator<Item = String> {
    let facts = history.map.iter().flat_map(tables::map_facts).filter(|(name, _)| *name != "unwritten");
    facts.map(|(name, fact)| format!("map: {name}: {fact}"))
}

fn workload_remarks(history: &TargetHistory) -> impl Iterator<Item = String> {
    history.workload.iter().flat_map(tables::workload).map(|(name, fact)| format!("{name}: {fact}"))
}

/// What else a summary may have room for. The first matter most.
pub fn remarks(history: &TargetHistory, answer: &Answer) -> Vec<String> {
    let mut remarks = Vec::new();
    for (place, finding) in history.all_findings().iter().enumerate() {
        let is_sentence =
            finding.table_to_show().is_none() && !finding.is_about_method() && !finding.is_heading;
        if is_sentence && !answer.has_finding(place) && !history.is_of_preconditioning(finding) {
            remarks.push(format!("{}: {}", finding.tag(), finding.message));
        }
    }
    remarks.extend(tables::trims(history).map(|method| format!("trims: {method}")));
    remarks.extend(settling_remarks(history, untabulated_steps(history)));
    remarks.extend(map_remarks(history));
    if let Some(worst) = tables::worst_spikes(history, 1).first() {
        let latency = tables::worst_latency(history, worst);
        remarks.push(format!(
            "{}; the worst I/O in one, {latency} at {}: {}",
            tables::describe_spikes(history),
            worst.start.clock(),
            worst.describe_causes()
        ));
    }
    remarks.retain(|remark| !answer.lines.iter().any(|line| remark.ends_with(&line.words)));
    remarks.extend(history.drives.iter().filter_map(tables::smart_news));
    remarks.extend(workload_remarks(history));
    remarks
}

fn write_findings(page: &mut TextPage, history: &TargetHistory, answer: &Answer) {
    for (place, finding) in
        history.all_findings().iter().enumerate().filter(|(_, each)| !each.is_about_method())
    {
        let plan = finding.plan.as_ref().map(|plan| format!(" [{plan}]")).unwrap_or_default();
        let table = finding.table_to_show();
        if table.is_some() {
            page.gap();
        }
        if !answer.has_finding(place) && (table.is_some() || !finding.is_heading) {
            page.line(format!("{}{plan}: {}", finding.tag(), finding.message));
        }
        if let Some(table) = table {
            page.table(table);
            page.gap();
        }
    }
}

fn write_table(page: &mut TextPage, table: Table) {
    if !table.rows.is_empty() {
        page.gap();
        page.table(table);
        page.gap();
    }
}

/// Each test, and then the run.
pub fn write_rest(page: &mut TextPage, subject: &Subject<'_>, answer: &Answer) {
    let history = subject.history;
    page.gap();
    write_findings(page, history, answer);
    write_table(page, tables::steps(history, &history.steps));
    write_table(page, tables::parts(history));
    for remark in settling_remarks(history, &history.steps) {
        page.line(remark);
    }
    page.gap();
    if !history.spikes.listed.is_empty() {
        page.line(format!("{}:", tables::describe_spikes(history)));
        page.table(tables::spikes(history, &history.spikes.listed));
    }
    for remark in map_remarks(history) {
        page.line(remark);
    }
    for drive in &history.drives {
        if let Some(mut table) = tables::smart_of_run(history, drive) {
            table.columns[0] += &format!(" of {}", drive.info.name);
            write_table(page, table);
        }
    }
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
    for remark in workload_remarks(history) {
        page.line(remark);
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
