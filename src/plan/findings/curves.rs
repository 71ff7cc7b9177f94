//! Findings about the shape of a sweep: tables, grids, knees and ratios.

use super::{RatioSpec, StepResult, StepSelector};
use crate::load::Stream;
use crate::record::{Finding, GridPoint, SweepGrid, SweptValue, Table};
use crate::stats::Metric::{self, *};
use crate::stats::{Knee, Totals};
use crate::units::{Bytes, Percent, Rate, show};
use serde_json::{Map, Value, json};

/// From this size up, a speed is quoted as a bandwidth.
const LARGE_BLOCK: Bytes = Bytes::kib(64);
const USUAL: [Metric; 11] =
    [Iops, Bandwidth, Mean, P50, P99, P99_9, P99_99, Max, Watts, IopsPerWatt, BandwidthPerWatt];

pub(super) fn with_table(finding: Finding, points: &[&StepResult], metrics: &[Metric]) -> Finding {
    let mut table = Table::new(["load"].into_iter().chain(metrics.iter().map(|metric| metric.title())));
    for point in points {
        let cells = |name: String, totals: &Totals| {
            [name].into_iter().chain(metrics.iter().map(|metric| metric.cell(totals))).collect()
        };
        let streams = point.streams_apart();
        if streams.is_empty() {
            table.rows.push(cells(point.name(), &point.totals));
        }
        for (name, totals) in streams {
            table.rows.push(cells(format!("{}: {name}", point.name()), &totals));
        }
    }
    let figures = |point: &&StepResult| {
        let key = |metric: &Metric| match metric {
            Bandwidth => "bytes_per_s".into(),
            latency if latency.is_latency() => format!("{}_us", latency.name()),
            other => other.name().to_owned(),
        };
        let figures = metrics.iter().map(|metric| (key(metric), json!(metric.of(&point.totals))));
        [("load".into(), json!(point.name()))].into_iter().chain(figures).collect::<Map<String, Value>>()
    };
    Finding { table: Some(table.without_empty_columns()), ..finding }
        .with("points", points.iter().map(figures).collect::<Vec<_>>())
}

pub fn table(points: &[StepResult], metrics: &[Metric]) -> Finding {
    let headline =
        if metrics.is_empty() { &[Iops, Bandwidth, P99][..] } else { &metrics[..metrics.len().min(3)] };
    let in_words = |point: &StepResult| {
        if !point.streams_apart().is_empty() {
            return point.name();
        }
        let figures = headline
            .iter()
            .map(|m| m.of(&point.totals).map_or(format!("{} not measured", m.title()), |v| m.phrase(v)));
        format!("{}: {}", point.name(), figures.collect::<Vec<_>>().join(", "))
    };
    let points: Vec<&StepResult> = points.iter().collect();
    let message = match points.as_slice() {
        few @ ([_] | [_, _]) => few.iter().map(|point| in_words(point)).collect::<Vec<_>>().join("; "),
        many => show::plural(many.len() as u64, "point"),
    };
    let finding = Finding { is_heading: points.len() > 2, ..Finding::new("table", message) };
    with_table(finding, &points, if metrics.is_empty() { &USUAL } else { metrics })
}

fn side(point: &StepResult) -> &'static str {
    match point.step.streams.first().map(|stream| (stream.reads(), stream.writes())) {
        Some((true, false)) => "Read",
        Some((false, true)) => "Write",
        _ => "Mix",
    }
}

pub fn reads_and_writes(points: &[StepResult], metrics: &[Metric]) -> Finding {
    let loads: Vec<StepResult> =
        points.iter().filter(|point| !point.step.streams.is_empty()).cloned().collect();
    let sides: Vec<&str> = grouped(&loads, side).into_iter().map(|(side, _)| side).collect();
    let mut table = Table::new([""]);
    for metric in metrics {
        table.columns.extend(sides.iter().map(|side| format!("{side} {}", metric.title())));
    }
    for (label, group) in grouped(&loads, |point| point.step.label()) {
        let mut row = vec![label];
        for metric in metrics {
            for wanted in &sides {
                let point = group.iter().rfind(|point| side(point) == *wanted);
                row.push(show::or_unknown(point, |point| metric.cell(&point.totals)));
            }
        }
        table.rows.push(row);
    }
    let finding = Finding::new("table", format!("{} points", loads.len()));
    let finding = with_table(finding, &loads.iter().collect::<Vec<_>>(), metrics);
    Finding { table: Some(table), is_heading: true, ..finding }
}

/// Points that share a key, in the order in which the keys first come.
fn grouped<'a, K: PartialEq>(
    points: &'a [StepResult],
    key: impl Fn(&'a StepResult) -> K,
) -> Vec<(K, Vec<&'a StepResult>)> {
    let mut groups: Vec<(K, Vec<&StepResult>)> = Vec::new();
    for (key, point) in points.iter().map(|point| (key(point), point)) {
        match groups.iter_mut().rfind(|(known, _)| *known == key) {
            Some((_, group)) => group.push(point),
            None => groups.push((key, vec![point])),
        }
    }
    groups
}

/// The two innermost swept dials make each grid. `missed` says of each point whether it missed a rate.
pub fn grids(points: &[StepResult], missed: &[bool], metric: Metric) -> Vec<Finding> {
    let groups = grouped(points, |point| {
        (&point.step.label, point.step.sweep.split_last_chunk::<2>().map(|(outer, _)| outer))
    });
    let grid = |((label, outer), group): ((&Option<String>, Option<&[SweptValue]>), _)| {
        let group: Vec<&StepResult> = group;
        let [(row_dial, _), (column_dial, _)] = group[0].step.sweep.last_chunk()?;
        let cells = group.iter().filter_map(|point| {
            let [(_, row), (_, column)] = point.step.sweep.last_chunk()?;
            let missed_rate = points.element_offset(point).is_some_and(|index| missed[index]);
            Some(GridPoint { place: [row, column], value: metric.of(&point.totals), missed_rate })
        });
        let grid = SweepGrid::of(metric, [row_dial, column_dial], cells);
        let context =
            label.iter().cloned().chain(outer?.iter().map(|(dial, value)| format!("{dial} {value}")));
        let context: String = context.map(|part| format!(", {part}")).collect();
        let remark = if grid.missed.is_empty() { "" } else { "; * marks a point that missed a rate" };
        let message = format!("{} by {row_dial} and {column_dial}{context}{remark}", metric.title());
        Some(Finding { grid: Some(grid), is_heading: true, ..Finding::new("grid", message) })
    };
    groups.into_iter().filter_map(grid).collect()
}

fn depth(point: &StepResult) -> u32 {
    point.step.streams.iter().map(Stream::depth).sum()
}

pub fn knees(points: &[StepResult], within: Percent) -> Vec<Finding> {
    let curve = |point: &StepResult| {
        let others: Vec<_> =
            point.step.sweep.iter().filter(|(dial, _)| !dial.ends_with("qd")).cloned().collect();
        (point.step.streams.iter().map(Stream::shape).collect::<Vec<_>>().join(" + "), others)
    };
    let knee = |((shape, _), curve): ((String, _), Vec<&StepResult>)| {
        let Knee { point: knee, peak_iops: peak, still_rising: rising, began_flat } =
            Knee::of(&curve, within, |point| (depth(point), point.totals.iops()))?;
        let figures =
            [Iops, Bandwidth, Mean, P99].into_iter().filter_map(|m| Some(m.phrase(m.of(&knee.totals)?)));

        let lead = if rising {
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
        let finding = Finding::new("knee", message)
            .with("qd", depth(knee))
            .with("iops", knee.totals.iops())
            .with("peak_iops", peak)
            .with("still_rising", rising);
        let is_large = knee.step.streams.iter().all(|stream| stream.block >= LARGE_BLOCK);
        let speed = if is_large { Bandwidth } else { Iops };
        let highest = curve.iter().filter_map(|point| speed.of(&point.totals)).reduce(f64::max);
        let finding = finding.with_figure(format!("peak, {shape}"), speed, highest);
        Some(with_table(
            finding.with("bytes_per_s", knee.totals.bytes_per_s()).with("load", shape),
            &curve,
            &USUAL,
        ))
    };
    grouped(points, curve).into_iter().filter_map(knee).collect()
}

pub fn highest_rate(points: &[StepResult]) -> Finding {
    let rate = |point: &StepResult| point.step.streams.iter().filter_map(Stream::rate_iops).sum::<f64>();
    let best =
        points.iter().filter(|point| point.shortfall().is_none()).max_by(|a, b| rate(a).total_cmp(&rate(b)));
    let next = points.iter().find(|point| rate(point) > best.map_or(0.0, rate));
    let next = next
        .and_then(|next| Some(format!("; at {}, {}", Rate::Iops(rate(next)), next.shortfall()?)))
        .unwrap_or_default();
    let message = match best {
        Some(best) => format!(
            "the highest rate held is {}, with p99 {}{next}",
            Rate::Iops(rate(best)),
            P99.cell(&best.totals)
        ),
        None => format!("no rate was held{next}"),
    };
    let metrics = [Iops, Mean, P50, P99, P99_9, P99_99, Max, ResponseP99, Watts, IopsPerWatt];
    let mut finding =
        with_table(Finding::new("highest_rate", message), &points.iter().collect::<Vec<_>>(), &metrics);
    if let Some(table) = &mut finding.table {
        table.columns.push("held".into());
        for (row, p) in table.rows.iter_mut().zip(points) {
            row.push(if p.shortfall().is_none() { "yes" } else { "no" }.into());
        }
    }
    finding.with("rate_iops", best.map(rate)).with_figure("highest rate held", Iops, best.map(rate))
}

pub fn ratio(points: &[StepResult], spec: &RatioSpec) -> Finding {
    let value = |selector: &StepSelector| {
        spec.metric.of(&points.iter().find(|point| selector.matches(&point.step))?.totals)
    };
    let Some((of, to)) = value(&spec.of).zip(value(&spec.to)).filter(|(_, to)| *to > 0.0) else {
        return Finding::new("ratio", "not measured, since one of its two points is missing")
            .with("ratio", None::<f64>);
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
    Finding::new("ratio", message).with("ratio", of / to).with("above", above)
}
