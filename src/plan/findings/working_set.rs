//! Over how wide a span a drive reads at its full speed.

use super::Point;
use crate::load::{Geometry, Metric};
use crate::record::{Finding, Found, SpanPoint, Table, WarningCode};
use crate::units::{Bytes, scale, show};

/// IOPS have fallen once they stay under this share of the full speed. The fall began with the spans under the second share.
const FALLEN: f64 = 0.88;
const FALLING: f64 = 0.96;
/// More would follow a fall that is gradual.
const SPANS_AT_FULL_SPEED: usize = 3;

/// The median over the narrowest of them.
fn full_speed(spans: &[(Bytes, &Point<'_>)]) -> f64 {
    let mut iops: Vec<f64> =
        spans.iter().take(SPANS_AT_FULL_SPEED).map(|(_, point)| point.totals().iops()).collect();
    iops.sort_by(f64::total_cmp);
    iops[iops.len() / 2]
}

/// The place of the first span of a fall that lasts.
fn fall(spans: &[(Bytes, &Point<'_>)]) -> Option<usize> {
    for fallen in 1..spans.len() {
        let speed = full_speed(&spans[..fallen]);
        if spans[fallen..].iter().all(|(_, point)| point.totals().iops() < speed * FALLEN) {
            let last_fast =
                spans[..fallen].iter().rposition(|(_, point)| point.totals().iops() >= speed * FALLING)?;
            return Some(last_fast + 1);
        }
    }
    None
}

/// With its reach, if it has one.
fn describe(spans: &[(Bytes, &Point<'_>)]) -> (String, Option<Bytes>) {
    let [(narrowest, _), .., (widest, last)] = spans else {
        return ("not measured, since fewer than two spans were read to their end".into(), None);
    };
    let Some(place) = fall(spans) else {
        let (lowest, highest) =
            scale::bounds(spans.iter().map(|(_, point)| point.totals().iops())).unwrap_or_default();
        let range = format!("{} to {} IOPS", show::count(lowest), show::count(highest));
        let words = format!(
            "no fall found: it reads {range} over spans from {narrowest} to {widest}; a map that reaches less than the first, or nearly the last, would not show"
        );
        return (words, None);
    };
    let reach = spans[place - 1].0;
    let before = full_speed(&spans[..place]);
    let change = format!(
        "it reads {} over up to {reach}, and {} over {widest} ({})",
        Metric::Iops.phrase(before),
        show::count(last.totals().iops()),
        show::change(before, last.totals().iops())
    );
    let change = if place == 1 {
        format!("{change}; its reach may be less, since no narrower span was read")
    } else {
        change
    };
    let next = spans[place].0;
    if next.0 > reach.0.saturating_mul(2) {
        return (
            format!(
                "{change}; no span between {reach} and {next} was measured, so its reach is somewhere there"
            ),
            None,
        );
    }
    for result in spans.iter().flat_map(|(_, point)| point.results) {
        let heat = result.figures.has_warning(WarningCode::Throttled).then_some("the drive was hot");
        if let Some(cause) = heat.or(result.other_cause()) {
            return (format!("{change}; but {cause}, so that may not be its map"), None);
        }
    }
    (format!("{change}; a drive without DRAM falls so when it runs out of map"), Some(reach))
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
    let at_most = reach_bytes.is_some() && reach_bytes == listed.first().map(|point| point.span_bytes);
    Finding::new(Found::WorkingSet { points: listed, reach_bytes, at_most }, message)
        .with_table(table)
        .with_figure("over the narrowest span", Metric::Iops, narrowest)
        .with_figure("over the widest", Metric::Iops, widest)
}
