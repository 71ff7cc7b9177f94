//! A row for each drive: what it is, how it stood against each limit, and whether it stands apart.

use super::asked::{self, Unlike};
use super::{Comparison, Subject, list_names, outliers};
use crate::load::Metric;
use crate::record::{Finding, Found, LimitOutcome, Purpose, SegmentKind, Table, TargetRunMode, Verdict};
use crate::units::show;
use std::collections::{BTreeSet, HashMap};

/// Headline figures stand in the table where there are no limits.
const FIGURES_SHOWN: usize = 4;
const MARKED_WITH_WORDS: usize = 2;
const BROKEN: &str = "✗";

#[derive(Clone, PartialEq)]
pub struct BatchColumn {
    pub name: String,
    /// As in "at most 10.0 ms". `None` for a figure that has no limit.
    pub limit: Option<String>,
    pub metric: Option<Metric>,
    /// The kind of I/O in the test that states its limit, which tells it from another test's.
    shape: Option<String>,
}

impl BatchColumn {
    pub fn unit(&self) -> &'static str {
        self.metric.map_or("%", Metric::unit)
    }
}

#[derive(Clone, Copy, Default)]
pub struct BatchCell {
    pub value: Option<f64>,
    pub verdict: Option<Verdict>,
}

pub struct BatchRow<'a> {
    pub subject: Subject<'a>,
    /// One for each column.
    pub cells: Vec<BatchCell>,
    pub verdict: Option<Verdict>,
    /// In what it stands apart from the others, if it does.
    pub apart: Option<String>,
    /// An earlier row is of the same run, so this one is not counted.
    is_repeat: bool,
}

pub struct Batch<'a> {
    pub columns: Vec<BatchColumn>,
    pub rows: Vec<BatchRow<'a>>,
    /// The load that the figures are of, where no plan chose them.
    pub load: Option<String>,
    /// Enough of them ran one load for a drive to stand apart.
    shares_load: bool,
    /// Between those that passed.
    differences: Vec<Unlike>,
}

type Cells = Vec<(BatchColumn, BatchCell)>;

fn limits_of(subject: &Subject<'_>) -> Cells {
    let mut cells = Cells::new();
    let history = subject.history;
    let mut shapes = HashMap::<usize, BTreeSet<String>>::new();
    for step in &history.steps {
        if let Some((test, stream)) = history.test_of(step).zip(step.first.streams.first()) {
            shapes.entry(test.block).or_default().insert(stream.shape());
        }
    }
    for finding in &history.findings {
        let shape = finding.block.and_then(|block| shapes.get(&block)).map(|shapes| match shapes.first() {
            Some(only) if shapes.len() == 1 => only.clone(),
            _ => format!("{} loads", shapes.len()),
        });
        for outcome in finding.limits() {
            let column = BatchColumn {
                name: outcome.name.clone(),
                limit: Some(outcome.stated.clone()),
                metric: outcome.metric,
                shape: shape.clone(),
            };
            cells.push((column, BatchCell { value: outcome.worst, verdict: Some(outcome.verdict) }));
        }
    }
    cells
}

fn figure(name: &str, metric: Metric, value: Option<f64>) -> (BatchColumn, BatchCell) {
    (
        BatchColumn { name: name.into(), limit: None, metric: Some(metric), shape: None },
        BatchCell { value, verdict: None },
    )
}

fn headline_of(subject: &Subject<'_>) -> Cells {
    let figures = subject.history.findings.iter().flat_map(|finding| &finding.figures);
    figures.take(FIGURES_SHOWN).map(|each| figure(&each.name, each.metric, each.value)).collect()
}

/// Gives the columns of them all, and each subject's cell in each. A limit that two tests state has two columns.
fn lined_up(subjects: Vec<Cells>) -> (Vec<BatchColumn>, Vec<Vec<BatchCell>>) {
    let mut columns: Vec<BatchColumn> = Vec::new();
    let mut placed: Vec<Vec<Option<BatchCell>>> = Vec::new();
    for cells in subjects {
        let mut row = vec![None; columns.len()];
        for (column, cell) in cells {
            match (0..columns.len()).find(|place| columns[*place] == column && row[*place].is_none()) {
                Some(place) => row[place] = Some(cell),
                None => {
                    columns.push(column);
                    row.push(Some(cell));
                }
            }
        }
        placed.push(row);
    }
    let filled = |row: &Vec<Option<BatchCell>>| {
        (0..columns.len()).map(|place| row.get(place).copied().flatten().unwrap_or_default()).collect()
    };
    let rows = placed.iter().map(filled).collect();
    (told_apart(&columns), rows)
}

fn told_apart(columns: &[BatchColumn]) -> Vec<BatchColumn> {
    let mut named = columns.to_vec();
    for column in &mut named {
        let has_twin = columns.iter().any(|other| other.name == column.name && other.shape != column.shape);
        if let (true, Some(shape)) = (has_twin, &column.shape) {
            column.name = format!("{}, {shape}", column.name);
        }
    }
    named
}

impl<'a> Batch<'a> {
    pub fn of(comparison: &Comparison<'a>) -> Self {
        let subjects = &comparison.subjects;
        let are_empty = |all: &[Cells]| all.iter().all(Vec::is_empty);
        let mut cells: Vec<Cells> = subjects.iter().map(limits_of).collect();
        if are_empty(&cells) {
            cells = subjects.iter().map(headline_of).collect();
            if cells.iter().flatten().all(|(_, cell)| cell.value.is_none()) {
                cells.fill(Cells::new());
            }
        }
        let loads = comparison.rows_with(Metric::Bandwidth);
        let commonest = if are_empty(&cells) {
            // Of loads that are as common, the first has the fewest of the operator's changes.
            loads.rev().max_by_key(|row| {
                (row.purpose == Purpose::Measure, row.purpose != Purpose::ReadBack, row.subjects())
            })
        } else {
            None
        };
        if let Some(row) = commonest {
            for metric in [Metric::Iops, Metric::Bandwidth, Metric::P99] {
                for (own, value) in cells.iter_mut().zip(row.values(metric)) {
                    own.push(figure(metric.title(), metric, value));
                }
            }
        }
        let (columns, cells) = lined_up(cells);
        let whole_runs = outliers::whole_runs(comparison);
        let outliers = outliers::outliers(&whole_runs, subjects.len());
        let mut rows = Vec::new();
        for ((subject, cells), apart) in subjects.iter().zip(cells).zip(outliers) {
            rows.push(BatchRow {
                subject: subject.clone(),
                cells,
                verdict: subject.history.verdict(),
                apart,
                is_repeat: subject.repeats_one_of(subjects),
            });
        }
        let shares_load = outliers::can_show_one(&whole_runs);
        let passed: Vec<_> = rows.iter().filter(|row| row.verdict == Some(Verdict::Pass)).collect();
        let pairs = passed.windows(2).map(|pair| [&pair[0].subject, &pair[1].subject]);
        let differences = pairs.filter_map(asked::difference).collect();
        let load = commonest.map(|row| row.load.clone()).filter(|load| load != SegmentKind::Watch.name());
        Self { differences, columns, rows, load, shares_load }
    }

    /// The worst of its drives'. It is no pass if some were not held to all that others were.
    pub fn verdict(&self) -> Option<Verdict> {
        let worst = self.rows.iter().filter_map(|row| row.verdict).max()?;
        let is_whole = self.rows.iter().all(|row| row.verdict.is_some()) && !self.is_unlike();
        Some(if is_whole { worst } else { worst.max(Verdict::NotJudged) })
    }

    /// Those that passed were not all asked the same.
    fn is_unlike(&self) -> bool {
        self.has_unlike_limits() || !self.differences.is_empty()
    }

    fn has_unlike_limits(&self) -> bool {
        let lacks =
            |(column, cell): (&BatchColumn, &BatchCell)| column.limit.is_some() && cell.verdict.is_none();
        let mut passed = self.rows.iter().filter(|row| row.verdict == Some(Verdict::Pass));
        self.differences.contains(&Unlike::Limits)
            || passed.any(|row| self.columns.iter().zip(&row.cells).any(lacks))
    }

    pub fn has_only_settled(&self) -> bool {
        self.verdict() == Some(Verdict::Pass)
            && self.rows.iter().all(|row| row.subject.history.has_only_settled())
    }

    /// Those that did not pass, and whose reason is worth a line. Where many break a limit, the table says it.
    /// After them come those whose answer the table has no column for.
    pub fn in_need_of_words(&self) -> Vec<&Subject<'a>> {
        let mut subjects = Vec::new();
        let mut marked = 0;
        for row in self.rows.iter().filter(|row| row.verdict > Some(Verdict::Pass)) {
            let history = row.subject.history;
            let mut failures =
                history.findings.iter().filter(|finding| finding.verdict() == Some(Verdict::Fail));
            let is_marked = row.cells.iter().any(|cell| cell.verdict == Some(Verdict::Fail))
                && failures.all(|finding| !finding.limits().is_empty())
                && history.status.control != TargetRunMode::Failed;
            marked += usize::from(is_marked);
            if !is_marked || marked <= MARKED_WITH_WORDS {
                subjects.push(&row.subject);
            }
        }
        let is_only_in_words =
            |finding: &Finding| matches!(finding.found, Found::SlcCache { .. } | Found::WorkingSet { .. });
        for row in self.rows.iter().filter(|row| row.verdict <= Some(Verdict::Pass)) {
            if row.subject.history.findings.iter().any(is_only_in_words) {
                subjects.push(&row.subject);
            }
        }
        subjects
    }

    fn with_verdict(&self, verdict: Option<Verdict>) -> Vec<&Subject<'a>> {
        self.rows
            .iter()
            .filter(|row| row.verdict == verdict && !row.is_repeat)
            .map(|row| &row.subject)
            .collect()
    }

    /// How many pass, and which do not.
    pub fn describe(&self) -> String {
        let count = self.rows.iter().filter(|row| !row.is_repeat).count();
        let passed = self.with_verdict(Some(Verdict::Pass)).len();
        let drive_of = |row: &BatchRow<'a>| {
            let info = &row.subject.history.info;
            (&info.path, &info.name, &info.serial)
        };
        let is_one_drive = self.rows.iter().all(|row| drive_of(row) == drive_of(&self.rows[0]));
        let drives = if is_one_drive { "runs" } else { "drives" };
        let mut words = match self.verdict() {
            None => format!("{count} {drives}, with no limits to judge them by"),
            Some(_) if self.has_only_settled() => {
                format!("all {count} {drives} reached steady state, and no limits were set")
            }
            Some(Verdict::Pass) => format!("all {count} {drives} pass"),
            Some(_) if passed == count => format!("each of the {count} {drives} met its own limits"),
            Some(_) => format!("{passed} of {count} {drives} pass"),
        };
        let others =
            [(Some(Verdict::Fail), "failed"), (Some(Verdict::NotJudged), "not judged"), (None, "no verdict")];
        for (verdict, word) in others {
            let subjects = self.with_verdict(verdict);
            if !subjects.is_empty() && self.verdict().is_some() {
                words += &format!("; {word}: {}", list_names(&subjects));
            }
        }
        if count < self.rows.len() {
            words += "; a run that was named twice counts once";
        }
        if self.has_unlike_limits() {
            words += "; they were not all held to the same limits";
        }
        if self.differences.contains(&Unlike::Tests) {
            words += "; they did not all run the same tests";
        }
        if self.shares_load && self.rows.iter().all(|row| row.apart.is_none()) {
            words += "; none stands apart from the others";
        }
        words
    }

    pub fn describe_outliers(&self) -> Vec<String> {
        let describe =
            |row: &BatchRow<'_>| Some(format!("{} stands apart: {}", row.subject.name, row.apart.as_ref()?));
        self.rows.iter().filter_map(describe).collect()
    }

    fn cell(column: &BatchColumn, cell: BatchCell) -> String {
        match (column.metric, cell.verdict) {
            (Some(metric), None) if column.name != metric.title() => {
                show::or_unknown(cell.value, |value| metric.with_unit(value))
            }
            (metric, Some(Verdict::Fail)) => format!("{} {BROKEN}", LimitOutcome::show(metric, cell.value)),
            (metric, _) => LimitOutcome::show(metric, cell.value),
        }
    }

    /// Its last row states the limits, if there are any.
    pub fn table(&self) -> Table {
        const IDENTITY: [&str; 4] = ["name", "model", "serial", "firmware"];
        let names = self.columns.iter().map(|column| column.name.as_str());
        let mut table = Table::new(IDENTITY.into_iter().chain(names).chain(["verdict", ""]));
        for row in &self.rows {
            let info = &row.subject.history.info;
            let mut cells = vec![row.subject.name.clone()];
            for fact in [info.model.as_deref(), info.serial.as_deref(), row.subject.history.firmware()] {
                cells.push(show::or_unknown(fact, str::to_owned));
            }
            cells.extend(self.columns.iter().zip(&row.cells).map(|(column, cell)| Self::cell(column, *cell)));
            cells.push(row.verdict.map(Verdict::word).unwrap_or_default().into());
            cells.push(if row.apart.is_some() { "◂ stands apart" } else { "" }.into());
            table.rows.push(cells);
        }
        if self.columns.iter().any(|column| column.limit.is_some()) {
            let mut limits = vec![String::new(); IDENTITY.len()];
            limits[0] = "limit".into();
            for column in &self.columns {
                let stated = column.limit.as_deref().unwrap_or_default();
                limits.push(stated.replace("at most", "≤").replace("at least", "≥").replace("under", "<"));
            }
            limits.resize(table.columns.len(), String::new());
            table.rows.push(limits);
        }
        table.without_empty_columns()
    }
}
