//! `--trend`: each load's figures against the date, and what changed between one run and the next.

use super::changes::FIGURES;
use super::{Comparison, Subject, asked};
use crate::figures::{Gathered, LoadFigures};
use crate::load::Metric;
use crate::record::{Purpose, Table};
use crate::timeline::tables;
use crate::units::{scale, show};
use std::collections::HashMap;

/// The most runs that a row of bars shows, from the latest.
const BARS_SHOWN: usize = 20;

/// Something that a run has otherwise than the one before it.
pub struct TrendMark {
    /// `firmware`, `kernel`, `drive`, `test`, or `tag`.
    pub kind: &'static str,
    /// The same, or a tag's key.
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

pub struct TrendRun<'a> {
    pub subject: Subject<'a>,
    /// The name of its target where sessions have several, and otherwise empty.
    pub line: String,
    pub marks: Vec<TrendMark>,
}

pub struct TrendSeries {
    pub metric: Metric,
    /// Each is a place among the trend's runs, and a value.
    pub points: Vec<(usize, f64)>,
}

pub struct TrendLoad {
    pub name: String,
    pub series: Vec<TrendSeries>,
}

pub struct Trend<'a> {
    /// Oldest first.
    pub runs: Vec<TrendRun<'a>>,
    pub loads: Vec<TrendLoad>,
}

impl TrendMark {
    pub fn describe(&self) -> String {
        match (&self.from, &self.to) {
            (Some(from), Some(to)) if from == to => format!("another {}", self.name),
            (from, to) => {
                let [from, to] = [from, to].map(|value| value.as_deref().unwrap_or("none"));
                format!("{}: {from} → {to}", self.name)
            }
        }
    }
}

impl TrendRun<'_> {
    pub fn describe_marks(&self) -> String {
        self.marks.iter().map(TrendMark::describe).collect::<Vec<_>>().join("; ")
    }

    pub fn date(&self) -> String {
        tables::date(self.subject.timeline.info.started_unix_s)
    }
}

fn marks_between(earlier: &Subject<'_>, later: &Subject<'_>) -> Vec<TrendMark> {
    let mut marks = Vec::new();
    let mut mark = |kind: &'static str, name: &str, [from, to]: [Option<&str>; 2]| {
        marks.push(TrendMark {
            kind,
            name: name.into(),
            from: from.map(String::from),
            to: to.map(String::from),
        });
    };
    let runs = [earlier, later];
    let firmware = runs.map(|run| run.history.firmware());
    let kernel = runs.map(|run| run.timeline.info.host.kernel.as_deref());
    let serial = runs.map(|run| run.history.info.serial.as_deref());
    let drive =
        if serial.contains(&None) { runs.map(|run| Some(run.history.info.path.as_str())) } else { serial };
    for (kind, values) in [("firmware", firmware), ("kernel", kernel), ("drive", drive)] {
        // That it was not read is no change.
        if values[0] != values[1] && !values.contains(&None) {
            mark(kind, kind, values);
        }
    }
    for (key, from, to) in earlier.timeline.info.labels.changes_to(&later.timeline.info.labels) {
        mark("tag", key, [from, to]);
    }
    if asked::difference([earlier, later]) == Some(asked::Unlike::Tests) {
        mark("test", "test", runs.map(|run| Some(run.timeline.info.plan.as_str())));
    }
    marks
}

fn value_of(load: &LoadFigures<'_>, metric: Metric) -> Option<f64> {
    if load.is_unreliable() {
        return None;
    }
    metric.measured_in(&load.totals).filter(|value| *value > 0.0)
}

impl<'a> Trend<'a> {
    pub fn of(comparison: &Comparison<'a>) -> Self {
        let mut subjects = comparison.subjects.clone();
        subjects.sort_by_key(|subject| subject.timeline.info.started_unix_ms());
        let has_lines = subjects.iter().any(|subject| subject.target > 0);
        let mut runs = Vec::new();
        let mut latest = HashMap::new();
        for subject in &subjects {
            let line = if has_lines { subject.target_name() } else { "" };
            let marks = latest.insert(line, subject).map(|earlier| marks_between(earlier, subject));
            runs.push(TrendRun {
                subject: subject.clone(),
                line: line.into(),
                marks: marks.unwrap_or_default(),
            });
        }
        let mut loads = Vec::new();
        // A search tries other loads each time.
        for row in comparison.rows.iter().filter(|row| row.purpose != Purpose::Trial) {
            let mut series = Vec::new();
            for metric in FIGURES {
                let point = |(place, subject): (usize, &Subject<'_>)| {
                    Some((place, value_of(row.runs[subject.place].as_ref()?, metric)?))
                };
                let points: Vec<_> = subjects.iter().enumerate().filter_map(point).collect();
                if !points.is_empty() {
                    series.push(TrendSeries { metric, points });
                }
            }
            if !series.is_empty() {
                loads.push(TrendLoad { name: row.load.clone(), series });
            }
        }
        Self { runs, loads }
    }

    /// A series' values, for each drive that has a line of its own.
    pub fn lines<'t>(&'t self, series: &TrendSeries) -> Vec<(&'t str, Vec<(&'t TrendRun<'a>, f64)>)> {
        let mut lines = Gathered::new();
        for (place, value) in &series.points {
            let run = &self.runs[*place];
            lines.add(run.line.as_str(), (run, *value));
        }
        lines.lists
    }

    /// The answer, in a sentence.
    pub fn describe(&self) -> String {
        let (Some(first), Some(last)) = (self.runs.first(), self.runs.last()) else { return String::new() };
        let mut words = format!(
            "{}, from {} to {}",
            show::plural(self.runs.len() as u64, "run"),
            first.date(),
            last.date()
        );
        let mut largest = None::<(f64, String)>;
        for load in &self.loads {
            for series in load.series.iter().filter(|series| series.metric == Metric::Iops) {
                for (line, points) in self.lines(series) {
                    let [(_, first), .., (_, last)] = points[..] else { continue };
                    let size = (last / first).ln().abs();
                    if largest.as_ref().is_none_or(|(known, _)| size > *known) {
                        largest = Some((
                            size,
                            format!("{}, by {}", on_line(&load.name, line), show::change(first, last)),
                        ));
                    }
                }
            }
        }
        words += &match largest {
            Some((_, change)) => format!("; from the first to the last, IOPS changed most in {change}"),
            None => "; no load ran to its end in two of them".into(),
        };
        words
    }

    /// A row for each of these figures of each load.
    pub fn overview(&self, metrics: &[Metric]) -> Table {
        let mut table = Table::new(["load", "figure", "first", "last", "change", "latest runs"]);
        for load in &self.loads {
            for series in load.series.iter().filter(|series| metrics.contains(&series.metric)) {
                for (line, points) in self.lines(series) {
                    let values: Vec<f64> = points.iter().map(|(_, value)| *value).collect();
                    let first = values[0];
                    let last = values[values.len() - 1];
                    let shown = &values[values.len().saturating_sub(BARS_SHOWN)..];
                    let top = scale::bounds(shown.iter().copied()).map_or(1.0, |(_, high)| high);
                    table.rows.push(vec![
                        on_line(&load.name, line),
                        series.metric.title().into(),
                        series.metric.show(first),
                        series.metric.show(last),
                        if values.len() > 1 { show::change(first, last) } else { String::new() },
                        shown.iter().map(|value| show::bar(value / top)).collect(),
                    ]);
                }
            }
        }
        table
    }

    /// A row for each run that has one of this load's figures.
    pub fn table(&self, load: &TrendLoad) -> Table {
        let titles = load.series.iter().map(|series| series.metric.title());
        let mut table = Table::new(["started", "run"].into_iter().chain(titles));
        for (place, run) in self.runs.iter().enumerate() {
            let mut cells = vec![run.date(), run.subject.name.clone()];
            for TrendSeries { metric, points } in &load.series {
                let found = points.binary_search_by_key(&place, |(place, _)| *place).ok();
                cells.push(show::or_unknown(found, |found| metric.show(points[found].1)));
            }
            if cells[2..].iter().any(|cell| cell != show::UNKNOWN) {
                table.rows.push(cells);
            }
        }
        table
    }

    /// A row for each run at which something changed.
    pub fn marks(&self) -> Table {
        let mut table = Table::new(["started", "run", "what changed"]);
        for run in self.runs.iter().filter(|run| !run.marks.is_empty()) {
            table.rows.push(vec![run.date(), run.subject.name.clone(), run.describe_marks()]);
        }
        table
    }
}

fn on_line(load: &str, line: &str) -> String {
    if line.is_empty() { load.into() } else { format!("{load} on {line}") }
}
