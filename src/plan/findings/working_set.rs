//! Over how wide a span a drive reads at its full speed.

use super::Point;
use crate::load::{Geometry, Metric};
use crate::record::{Finding, Found, SpanPoint, Table, WarningCode};
use crate::units::{Bytes, show};

/// IOPS have fallen once they stay under this share of those over the narrower spans.
const FALLEN: f64 = 0.88;

fn median_iops(spans: &[(Bytes, &Point<'_>)]) -> f64 {
    let mut iops: Vec<f64> = spans.iter().map(|(_, point)| point.totals().iops()).collect();
    iops.sort_by(f64::total_cmp);
    iops[(iops.len() - 1) / 2]
}

/// The place of the first span from which IOPS stay low.
fn fall(spans: &[(Bytes, &Point<'_>)]) -> Option<usize> {
    (1..spans.len()).find(|place| {
        let bar = median_iops(&spans[..*place]) * FALLEN;
        spans[*place..].iter().all(|(_, point)| point.totals().iops() < bar)
    })
}

/// With its reach, if it has one.
fn describe(spans: &[(Bytes, &Point<'_>)]) -> (String, Option<Bytes>) {
    let [(narrowest, _), .., (widest, last)] = spans else {
        return ("not measured, since fewer than two spans were read to their end".into(), None);
    };
    let Some(place) = fall(spans) else {
        let speed = Metric::Iops.phrase(median_iops(spans));
        return (
            format!(
                "no fall found: it reads about {speed} over every span from {narrowest} to {widest}; a map that reaches less than the first would not show"
            ),
            None,
        );
    };
    let reach = spans[place - 1].0;
    let before = median_iops(&spans[..place]);
    let change = format!(
        "it reads {} over up to {reach}, and {} over {widest} ({})",
        Metric::Iops.phrase(before),
        show::count(last.totals().iops()),
        show::change(before, last.totals().iops())
    );
    let next = spans[place].0;
    if next.0 > reach.0.saturating_mul(2) {
        return (
            format!(
                "{change}; no span between {reach} and {next} was measured, so its reach is somewhere there"
            ),
            None,
        );
    }
    let has =
        |code| spans.iter().flat_map(|(_, point)| &point.load.counted).any(|step| step.has_warning(code));
    for (code, cause) in [
        (WarningCode::Throttled, "the drive was hot"),
        (WarningCode::Cached, "some reads came from a cache"),
        (WarningCode::ForeignIo, "another program used the drive"),
    ] {
        if has(code) {
            return (format!("{change}; but {cause}, so that may not be its map"), None);
        }
    }
    (format!("{change}, as a drive without DRAM does when it runs out of map"), Some(reach))
}

pub fn working_set(points: &[Point<'_>], geometry: &Geometry) -> Finding {
    let mut spans = Vec::new();
    for point in points.iter().filter(|point| !point.load.is_cut_short()) {
        if let Some(Ok(region)) = point.step.streams.first().map(|stream| stream.region(geometry)) {
            spans.push((Bytes(region.len), point));
        }
    }
    spans.sort_by_key(|(span, _)| *span);
    spans.dedup_by_key(|(span, _)| *span);
    let metrics = [Metric::Iops, Metric::Mean, Metric::P99];
    let mut table = Table::new(["span"].into_iter().chain(metrics.map(Metric::title)));
    let mut listed = Vec::new();
    for (span, point) in &spans {
        table.rows.push(
            [span.to_string()].into_iter().chain(metrics.map(|metric| metric.cell(point.totals()))).collect(),
        );
        listed.push(SpanPoint { span_bytes: *span, iops: point.totals().iops() });
    }
    let (message, reach_bytes) = describe(&spans);
    let iops_of = |span: Option<&SpanPoint>| span.map(|span| span.iops);
    let [narrowest, widest] = [iops_of(listed.first()), iops_of(listed.last())];
    Finding::new(Found::WorkingSet { points: listed, reach_bytes }, message)
        .with_table(table)
        .with_figure("over the narrowest span", Metric::Iops, narrowest)
        .with_figure("over the widest", Metric::Iops, widest)
}
