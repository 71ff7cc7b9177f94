//! Findings about the shape of a sweep: tables, grids, knees and ratios.

use super::{Point, RatioSpec, StepResult};
use crate::load::Metric::{self, *};
use crate::load::Stream;
use crate::plan::Step;
use crate::plan::ladders::swept_keys;
use crate::plan::peaks::LARGE_BLOCK;

use crate::record::{Finding, Found, GridPoint, PointFigures, StepSelector, SweepGrid, Table};
use crate::stats::{Knee, Totals};
use crate::units::{Percent, Rate, show};
use serde_json::json;

const USUAL: [Metric; 11] =
    [Iops, Bandwidth, Mean, P50, P99, P99_9, P99_99, Max, Watts, IopsPerWatt, BandwidthPerWatt];

fn table_of(points: &[&Point<'_>], metrics: &[Metric]) -> Table {
    let mut table = Table::new(["load"].into_iter().chain(metrics.iter().map(|metric| metric.title())));
    for point in points {
        let cells = |name: String, totals: &Totals| {
            [name].into_iter().chain(metrics.iter().map(|metric| metric.cell(totals))).collect()
        };
        let streams = point.streams_apart();
        if streams.is_empty() {
            table.rows.push(cells(point.step.name(), point.totals()));
        }
        for (name, totals) in streams {
            table.rows.push(cells(format!("{}: {name}", point.step.name()), &totals));
        }
    }
    table.without_empty_columns()
}

pub(super) fn figures_of(points: &[&Point<'_>], metrics: &[Metric]) -> Vec<PointFigures> {
    let figures = |point: &&Point<'_>| {
        let key = |metric: &Metric| match metric {
            Bandwidth => "bytes_per_s".into(),
            latency if latency.is_latency() => format!("{}_us", latency.name()),
            other => other.name().to_owned(),
        };
        let figures = metrics.iter().map(|metric| (key(metric), json!(metric.of(point.totals()))));
        [("load".into(), json!(point.step.name()))].into_iter().chain(figures).collect()
    };
    points.iter().map(figures).collect()
}

/// A table's own heading, unless its plan gives one.
fn heading(points: usize, has_title: bool) -> String {
    if has_title { String::new() } else { show::plural(points as u64, "point") }
}

pub fn table(points: &[Point<'_>], metrics: &[Metric], has_title: bool) -> Finding {
    let headline =
        if metrics.is_empty() { &[Iops, Bandwidth, P99][..] } else { &metrics[..metrics.len().min(3)] };
    let in_words = |point: &Point<'_>| {
        if !point.streams_apart().is_empty() {
            return point.step.name();
        }
        let figures = headline
            .iter()
            .map(|m| m.of(point.totals()).map_or(format!("{} not measured", m.title()), |v| m.phrase(v)));
        format!("{}: {}", point.step.name(), figures.collect::<Vec<_>>().join(", "))
    };
    let points: Vec<&Point<'_>> = points.iter().collect();
    let message = match points.as_slice() {
        few @ ([_] | [_, _]) => few.iter().map(|point| in_words(point)).collect::<Vec<_>>().join("; "),
        many => heading(many.len(), has_title),
    };
    let metrics = if metrics.is_empty() { &USUAL } else { metrics };
    let finding = Finding::new(Found::Table { points: figures_of(&points, metrics) }, message);
    Finding { is_heading: points.len() > 2, ..finding.with_table(table_of(&points, metrics)) }
}

fn side(point: &Point<'_>) -> &'static str {
    match point.step.streams.first().map(|stream| (stream.reads(), stream.writes())) {
        Some((true, false)) => "Read",
        Some((false, true)) => "Write",
        _ => "Mix",
    }
}

pub fn reads_and_writes(points: &[Point<'_>], metrics: &[Metric], has_title: bool) -> Finding {
    let loads: Vec<&Point<'_>> = points.iter().filter(|point| !point.step.streams.is_empty()).collect();
    let sides: Vec<&str> = grouped(loads.iter().copied(), side).into_iter().map(|(side, _)| side).collect();
    let mut table = Table::new([""]);
    for metric in metrics {
        table.columns.extend(sides.iter().map(|side| format!("{side} {}", metric.title())));
    }
    for (label, group) in grouped(loads.iter().copied(), |point| point.step.label()) {
        let mut row = vec![label];
        for metric in metrics {
            for wanted in &sides {
                let point = group.iter().rfind(|point| side(point) == *wanted);
                row.push(show::or_unknown(point, |point| metric.cell(point.totals())));
            }
        }
        table.rows.push(row);
    }
    let found = Found::Table { points: figures_of(&loads, metrics) };
    Finding { is_heading: true, ..Finding::new(found, heading(loads.len(), has_title)).with_table(table) }
}

/// Points that share a key, in the order in which the keys first come.
pub(super) fn grouped<'a, K: PartialEq>(
    points: impl IntoIterator<Item = &'a Point<'a>>,
    key: impl Fn(&'a Point<'a>) -> K,
) -> Vec<(K, Vec<&'a Point<'a>>)> {
    let mut groups: Vec<(K, Vec<&Point<'_>>)> = Vec::new();
    for (key, point) in points.into_iter().map(|point| (key(point), point)) {
        match groups.iter_mut().rfind(|(known, _)| *known == key) {
            Some((_, group)) => group.push(point),
            None => groups.push((key, vec![point])),
        }
    }
    groups
}

/// The two innermost swept dials make each grid.
pub fn grids(points: &[Point<'_>], metric: Metric) -> Vec<Finding> {
    let mut findings = Vec::new();
    let groups = grouped(points, |point| {
        (&point.step.label, point.step.sweep.split_last_chunk::<2>().map(|(outer, _)| outer))
    });
    for ((label, _), group) in groups {
        let [outer @ .., (row_dial, _), (column_dial, _)] = group[0].step.sweep.as_slice() else { continue };
        let cells = group.iter().filter_map(|point| {
            let [(_, row), (_, column)] = point.step.sweep.last_chunk()?;
            let missed_rate = point.load.missed_load().is_some();
            Some(GridPoint { place: [row, column], value: metric.of(point.totals()), missed_rate })
        });
        let grid = SweepGrid::of(metric, [row_dial, column_dial], cells);
        let context =
            label.iter().cloned().chain(outer.iter().map(|(dial, value)| format!("{dial} {value}")));
        let context: String = context.map(|part| format!(", {part}")).collect();
        let remark = if grid.missed.is_empty() { "" } else { "; * marks a point that missed a rate" };
        let message = format!("{} by {row_dial} and {column_dial}{context}{remark}", metric.title());
        findings.push(Finding { is_heading: true, ..Finding::new(Found::Grid { grid }, message) });
    }
    findings
}

/// The depth of the streams whose depth differs along a curve, and not of those that only run beside them.
fn swept_depth(point: &Point<'_>, curve: &[&Point<'_>]) -> u32 {
    let streams = &point.step.streams;
    let mut swept = 0;
    for (place, stream) in streams.iter().enumerate() {
        let differs =
            |other: &&Point<'_>| other.step.streams.get(place).map(Stream::depth) != Some(stream.depth());
        if curve.iter().any(differs) {
            swept += stream.depth();
        }
    }
    match point.stream {
        _ if swept > 0 => swept,
        Some(place) => streams[place].depth(),
        None => streams.iter().map(Stream::depth).sum(),
    }
}

/// What the points of one curve share: their loads, and each swept dial but the one that goes along it.
///
/// That is the first of `along` that the point has, unless one is of the stream that its figures are of.
fn curve_of(point: &Point<'_>, along: &[&str]) -> (String, Vec<(String, String)>) {
    let Step { streams, sweep, .. } = point.step;
    let mut swept = along.iter().copied().filter(|key| sweep.iter().any(|(dial, _)| dial == key));
    let is_own = |key: &&str| {
        key.rsplit_once('.').zip(point.stream).is_some_and(|((name, _), place)| streams[place].is_named(name))
    };
    let along = swept.clone().find(is_own).or(swept.next());
    let shapes: Vec<String> = streams.iter().map(Stream::shape).collect();
    let others = sweep.iter().filter(|(dial, _)| Some(dial.as_str()) != along);
    (shapes.join(" + "), others.cloned().collect())
}

pub fn knees(points: &[Point<'_>], within: Percent) -> Vec<Finding> {
    let knee = |((shape, _), curve): ((String, _), Vec<&Point<'_>>)| {
        let depth = |point: &Point<'_>| swept_depth(point, &curve);
        let Knee { point: knee, peak_iops: peak, still_rising: rising, began_flat } =
            Knee::of(&curve, within, |point| (depth(point), point.totals().iops()))?;
        let figures =
            [Iops, Bandwidth, Mean, P99].into_iter().filter_map(|m| Some(m.phrase(m.of(knee.totals())?)));

        let lead = if curve.len() == 1 {
            "one depth alone was measured, which shows no knee:"
        } else if rising {
            "still rising at the end of the sweep, so the knee is at or beyond"
        } else if began_flat {
            "flat from the start of the sweep, so the knee is at or below"
        } else {
            "the knee is at"
        };
        let message = format!(
            "{shape}: {lead} QD {}, the lowest with at least {within} of the peak of {} IOPS: {}",
            depth(knee),
            show::count(peak),
            figures.collect::<Vec<_>>().join(", ")
        );

        let is_large = knee.step.streams.iter().all(|stream| stream.block >= LARGE_BLOCK);
        let speed = if is_large { Bandwidth } else { Iops };
        let highest = curve.iter().filter_map(|point| speed.of(point.totals())).reduce(f64::max);
        let found = Found::Knee {
            load: shape.clone(),
            qd: depth(knee),
            iops: knee.totals().iops(),
            bytes_per_s: knee.totals().bytes_per_s(),
            peak_iops: peak,
            still_rising: Some(rising),
            points: figures_of(&curve, &USUAL),
        };
        let finding = Finding::new(found, message).with_table(table_of(&curve, &USUAL));
        Some(finding.with_figure(
            format!("peak, {shape}{}", if rising { ", at least" } else { "" }),
            speed,
            highest,
        ))
    };
    let depths = swept_keys(points.iter().map(|point| point.step), &["qd"]);
    grouped(points, |point| curve_of(point, &depths)).into_iter().filter_map(knee).collect()
}

/// The rate of the stream that a point's figures are of, or else the sum of those that ran all through it.
fn rate_of(point: &Point<'_>) -> f64 {
    let streams = &point.step.streams;
    if let Some(place) = point.stream {
        return streams[place].rate_iops().unwrap_or_default();
    }
    let totals = point.totals();
    let mut throughout = 0.0;
    let mut highest: f64 = 0.0;
    for (place, stream) in streams.iter().enumerate() {
        let rate = stream.rate_iops().unwrap_or_default();
        highest = highest.max(rate);
        if totals.has_run_throughout(place) || (stream.delay.is_none() && !stream.comes_to_an_end()) {
            throughout += rate;
        }
    }
    highest.max(throughout)
}

/// One for each load, since a rate of small reads says nothing of large writes.
pub fn highest_rates(points: &[Point<'_>]) -> Vec<Finding> {
    let rates = swept_keys(points.iter().map(|point| point.step), &["rate", "scale"]);
    let ladders = grouped(points, |point| curve_of(point, &rates));
    let mut findings = Vec::new();
    for ((shape, others), ladder) in &ladders {
        let mut finding = highest_rate(ladder);
        if ladders.len() > 1 {
            let dials: String = others.iter().map(|(dial, value)| format!(", {dial} {value}")).collect();
            finding.message = format!("{shape}{dials}: {}", finding.message);
        }
        findings.push(finding);
    }
    findings
}

fn highest_rate(points: &[&Point<'_>]) -> Finding {
    /// A higher rung that does less than this share of the best shows that the drive may have slowed since.
    const SLOWED_TO: f64 = 0.95;
    let why_not_held = |point: &Point<'_>| {
        let was_passed_over = point.results.len() < points[0].results.len();
        point.why_not_held().or(was_passed_over.then(|| "it was not run in every round".into()))
    };
    let best = points
        .iter()
        .copied()
        .filter(|point| why_not_held(point).is_none())
        .max_by(|a, b| rate_of(a).total_cmp(&rate_of(b)));
    let next = points.iter().find(|point| rate_of(point) > best.map_or(0.0, rate_of));
    let at_least = !next.is_some_and(|next| next.results.iter().any(StepResult::shows_drives_limit));
    let higher = points.iter().filter(|point| rate_of(point) > best.map_or(f64::MAX, rate_of));
    let slowest = higher.min_by(|a, b| a.totals().iops().total_cmp(&b.totals().iops()));
    let slowed_to_iops = slowest
        .map(|later| later.totals().iops())
        .filter(|iops| best.is_some_and(|best| *iops < best.totals().iops() * SLOWED_TO));
    let next = next
        .and_then(|next| Some(format!("; at {}, {}", Rate::Iops(rate_of(next)), why_not_held(next)?)))
        .unwrap_or_default();
    let mut message = match best {
        Some(best) if at_least => format!(
            "it holds at least {}, with p99 {}, and its limit was not reached{next}",
            Rate::Iops(rate_of(best)),
            P99.cell(best.totals())
        ),
        Some(best) => format!(
            "the highest rate held is {}, with p99 {}{next}",
            Rate::Iops(rate_of(best)),
            P99.cell(best.totals())
        ),
        None => format!("no rate was held{next}"),
    };
    if let Some(iops) = slowed_to_iops {
        message += &format!(
            "; but a later rung did only {} IOPS, so the drive may no longer hold that",
            show::count(iops)
        );
    }
    let metrics = [Iops, Mean, P50, P99, P99_9, P99_99, Max, ResponseP99, Watts, IopsPerWatt];
    let mut table = table_of(points, &metrics);
    table.columns.push("held".into());
    let mut rows = table.rows.iter_mut();
    for point in points {
        for row in rows.by_ref().take(point.streams_apart().len().max(1)) {
            row.push(if why_not_held(point).is_none() { "yes" } else { "no" }.into());
        }
    }
    let found = Found::HighestRate {
        rate_iops: best.map(rate_of),
        at_least: Some(at_least),
        slowed_to_iops,
        points: figures_of(points, &metrics),
    };
    let name = match slowed_to_iops {
        Some(_) => "held before it slowed",
        None if at_least => "holds at least",
        None => "highest rate held",
    };
    Finding::new(found, message).with_table(table).with_figure(name, Iops, best.map(rate_of))
}

pub fn ratio(points: &[Point<'_>], spec: &RatioSpec) -> Finding {
    let value = |selector: &StepSelector| {
        spec.metric.of(points.iter().find(|point| point.step.is_taken_by(selector))?.totals())
    };
    let Some((of, to)) = value(&spec.of).zip(value(&spec.to)).filter(|(_, to)| *to > 0.0) else {
        let found = Found::Ratio { ratio: None, above: None };
        return Finding::new(found, "not measured, since one of its two points is missing");
    };
    let above = spec.above.map(|limit| of / to > limit);
    let verdict = above
        .map(|above| format!("; {}", if above { &spec.then } else { &spec.otherwise }))
        .unwrap_or_default();
    let message = format!(
        "{} against {}, or {} times{verdict}",
        spec.metric.phrase(of),
        spec.metric.show(to),
        show::digits3(of / to)
    );
    Finding::new(Found::Ratio { ratio: Some(of / to), above }, message)
}
