//! Findings that end a test in a sentence: its few figures in the plan's own words, or which way is fastest.

use super::Point;
use super::curves::figures_of;
use crate::load::Metric::{self, FlushP99, Iops, Max, P50, P99};
use crate::record::{Finding, Found, StepSelector, Table};
use crate::units::{scale, show};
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

    fn value(&self, points: &[Point<'_>]) -> Option<f64> {
        let taken = points.iter().filter(|point| point.step.is_taken_by(&self.at));
        let (lowest, highest) = scale::bounds(taken.filter_map(|point| self.metric.of(point.totals())))?;
        Some(if self.pick == Pick::Highest { highest } else { lowest })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnswerSpec {
    /// With `{name}` where each figure goes.
    pub text: String,
    pub figures: Vec<FigureSpec>,
}

pub fn answer(points: &[Point<'_>], spec: &AnswerSpec) -> Finding {
    let mut finding = Finding::new(Found::Answer, &spec.text);
    for figure in &spec.figures {
        let value = figure.value(points);
        let words = value.map_or("(not measured)".into(), |value| figure.metric.with_unit(value));
        finding.message = finding.message.replace(&figure.placeholder(), &words);
        finding = finding.with_figure(&figure.name, figure.metric, value);
    }
    finding
}

/// The slowest and fastest of its repeats.
fn range_of(point: &Point<'_>) -> (f64, f64) {
    point.load.range(Iops).unwrap_or((point.totals().iops(), point.totals().iops()))
}

fn is_alike(best: &Point<'_>, other: &Point<'_>) -> bool {
    let ranges_overlap = range_of(other).1 >= range_of(best).0;
    ranges_overlap || other.totals().iops() >= best.totals().iops() * (1.0 - ALIKE)
}

fn ranking(ranked: &[&Point<'_>]) -> Table {
    let mut table = Table::new(["way", "IOPS", "its repeats", "behind", "its own p99", "flush p99"]);
    for (place, point) in ranked.iter().enumerate() {
        let (low, high) = range_of(point);
        let range = format!("{} to {}", show::count(low), show::count(high));
        let change = show::change(ranked[0].totals().iops(), point.totals().iops());
        let mut row = vec![point.step.label(), Iops.cell(point.totals())];
        row.push(if point.load.repeats.len() > 1 { range } else { String::new() });
        row.push(if place > 0 { change } else { String::new() });
        row.extend([P99, FlushP99].map(|metric| metric.cell(point.totals())));
        table.rows.push(row);
    }
    table.without_empty_columns()
}

fn describe_ranking(ranked: &[&Point<'_>], leaders: &[String]) -> String {
    let Some(best) = ranked.first() else { return "no way ran to its end".into() };
    let speed = Iops.phrase(best.totals().iops());
    let mut words = match leaders {
        [only] if ranked.len() == 1 => return format!("only {only} was measured, at {speed}"),
        [only] => format!("{only} is the fastest, at {speed}"),
        _ if let Some(slowest) = ranked.last().filter(|slowest| is_alike(best, slowest)) => {
            return format!(
                "this run cannot tell which is fastest: even the slowest, {} at {}, is too close to {speed} for their scatter",
                slowest.step.label(),
                Iops.cell(slowest.totals())
            );
        }
        [others @ .., last] => {
            format!("{} and {last} are too close to tell apart, at up to {speed}", others.join(", "))
        }
        [] => String::new(),
    };
    if let Some(next) = ranked.iter().find(|point| !is_alike(best, point)) {
        let change = show::change(best.totals().iops(), next.totals().iops());
        words += &format!("; next is {} at {} ({change})", next.step.label(), Iops.cell(next.totals()));
    }
    words
}

pub fn fastest(points: &[Point<'_>]) -> Finding {
    let (mut ranked, cut): (Vec<&Point<'_>>, Vec<&Point<'_>>) = points
        .iter()
        .filter(|point| !point.step.streams.is_empty())
        .partition(|point| !point.load.is_cut_short());
    ranked.sort_by(|a, b| b.totals().iops().total_cmp(&a.totals().iops()));
    let leaders: Vec<String> =
        ranked.iter().filter(|point| is_alike(ranked[0], point)).map(|point| point.step.label()).collect();
    let mut message = describe_ranking(&ranked, &leaders);
    if let Some(point) = cut.first() {
        message += &format!("; {} was cut short, and is left out", point.step.label());
    }
    let found = Found::Fastest {
        fastest: leaders,
        ranking: ranked.iter().map(|point| point.step.label()).collect(),
        points: figures_of(&ranked, &[Iops, P50, P99, Max, FlushP99]),
    };
    let mut finding = Finding::new(found, message).with_table(ranking(&ranked));
    for point in points.iter().filter(|point| ranked.iter().any(|each| std::ptr::eq(*each, *point))) {
        finding = finding.with_figure(point.step.label(), Iops, Some(point.totals().iops()));
    }
    finding
}
