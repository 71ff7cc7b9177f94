//! Findings that end a test in a sentence: its few figures in the plan's own words, or which way is fastest.

use super::curves::with_table;
use super::{StepResult, StepSelector};
use crate::record::{Finding, Table};
use crate::stats::Metric::{self, FlushP99, Iops, Max, P50, P99};
use crate::units::{Nanos, scale, show};
use serde::{Deserialize, Serialize};

/// Speeds within this share of each other are called alike, however steady their repeats were.
const ALIKE: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pick {
    Highest,
    Lowest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FigureSpec {
    pub name: String,
    pub at: StepSelector,
    pub metric: Metric,
    /// Among the points that `at` takes.
    pub pick: Pick,
}

impl FigureSpec {
    pub fn placeholder(&self) -> String {
        format!("{{{}}}", self.name)
    }

    fn value(&self, points: &[StepResult]) -> Option<f64> {
        let taken =
            points.iter().filter(|point| point.totals.span > Nanos::ZERO && self.at.matches(&point.step));
        let (lowest, highest) = scale::bounds(taken.filter_map(|point| self.metric.of(&point.totals)))?;
        Some(if self.pick == Pick::Highest { highest } else { lowest })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnswerSpec {
    /// With `{name}` where each figure goes.
    pub text: String,
    pub figures: Vec<FigureSpec>,
}

pub fn answer(points: &[StepResult], spec: &AnswerSpec) -> Finding {
    let mut finding = Finding::new("answer", &spec.text);
    for figure in &spec.figures {
        let value = figure.value(points);
        let words = value.map_or("(not measured)".into(), |value| figure.metric.with_unit(value));
        finding.message = finding.message.replace(&figure.placeholder(), &words);
        finding = finding.with_figure(&figure.name, figure.metric, value);
    }
    finding
}

/// The slowest and fastest of its repeats.
fn range_of(point: &StepResult) -> (f64, f64) {
    scale::bounds(point.repeated_iops.iter().copied()).unwrap_or_default()
}

fn is_alike(best: &StepResult, other: &StepResult) -> bool {
    let ranges_overlap = range_of(other).1 >= range_of(best).0;
    ranges_overlap || other.totals.iops() >= best.totals.iops() * (1.0 - ALIKE)
}

fn ranking(ranked: &[&StepResult]) -> Table {
    let mut table =
        Table::new(["way", "IOPS", "its repeats", "against the fastest", "its own p99", "flush p99"]);
    for (place, point) in ranked.iter().enumerate() {
        let (low, high) = range_of(point);
        let range = format!("{} to {}", show::count(low), show::count(high));
        let change = show::change(ranked[0].totals.iops(), point.totals.iops());
        let mut row = vec![point.step.label(), Iops.cell(&point.totals)];
        row.push(if point.repeated_iops.len() > 1 { range } else { String::new() });
        row.push(if place > 0 { change } else { String::new() });
        row.extend([P99, FlushP99].map(|metric| metric.cell(&point.totals)));
        table.rows.push(row);
    }
    table.without_empty_columns()
}

fn describe_ranking(ranked: &[&StepResult], leaders: &[String]) -> String {
    let Some(best) = ranked.first() else { return "no way ran to its end".into() };
    let speed = Iops.phrase(best.totals.iops());
    let mut words = match leaders {
        [only] if ranked.len() == 1 => return format!("only {only} was measured, at {speed}"),
        [only] => format!("{only} is the fastest, at {speed}"),
        [others @ .., last] => {
            format!("{} and {last} are too close to tell apart, at up to {speed}", others.join(", "))
        }
        [] => String::new(),
    };
    if let Some(next) = ranked.iter().find(|point| !is_alike(best, point)) {
        let change = show::change(best.totals.iops(), next.totals.iops());
        words += &format!("; next is {} at {} ({change})", next.step.label(), Iops.cell(&next.totals));
    }
    words
}

pub fn fastest(points: &[StepResult]) -> Finding {
    let (mut ranked, cut): (Vec<&StepResult>, Vec<&StepResult>) = points
        .iter()
        .filter(|point| !point.step.streams.is_empty())
        .partition(|point| !point.stop.is_cut_short());
    ranked.sort_by(|a, b| b.totals.iops().total_cmp(&a.totals.iops()));
    let leaders: Vec<String> =
        ranked.iter().filter(|point| is_alike(ranked[0], point)).map(|point| point.step.label()).collect();
    let mut message = describe_ranking(&ranked, &leaders);
    if let Some(point) = cut.first() {
        message += &format!("; {} was cut short, and is left out", point.step.label());
    }
    let mut finding = with_table(Finding::new("fastest", message), &ranked, &[Iops, P50, P99, Max, FlushP99]);
    finding.table = (!ranked.is_empty()).then(|| ranking(&ranked));
    for point in points.iter().filter(|point| ranked.iter().any(|each| std::ptr::eq(*each, *point))) {
        finding = finding.with_figure(point.step.label(), Iops, Some(point.totals.iops()));
    }
    finding
        .with("fastest", leaders)
        .with("ranking", ranked.iter().map(|point| point.step.label()).collect::<Vec<_>>())
}
