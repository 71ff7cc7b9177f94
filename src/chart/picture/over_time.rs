//! A test's figures against its own time, or against how much it has written.

use super::plot::{Along, Dot, Line, Plot, ink_of};
use super::{Entrant, Picture, Stage, name_of, points, titled};
use crate::chart::ColorRole;
use crate::load::Metric;
use crate::record::{ChartSpec, ChartX, Found};
use crate::timeline::IntervalPoint;
use crate::units::{Bytes, Nanos, show};
use std::collections::HashSet;

const MOST_DOTS: usize = 400;

fn value(point: &IntervalPoint, metric: Metric) -> Option<f64> {
    let micros = |ns: Option<f32>| ns.map(|ns| ns / 1e3);
    let value = match metric {
        Metric::Iops => Some(point.iops()),
        Metric::Bandwidth => Some(point.bytes_per_s),
        Metric::MbPerS => Some(point.bytes_per_s / 1e6),
        Metric::Mean => micros(point.mean_ns),
        Metric::P50 => micros(point.p50_ns),
        Metric::P99 => micros(point.p99_ns),
        Metric::P99_9 => micros(point.p99_9_ns),
        Metric::P99_99 => micros(point.p99_99_ns),
        Metric::Max => micros(point.max_ns),
        Metric::ResponseP99 => micros(point.response_p99_ns),
        Metric::Watts => point.power_w,
        _ => None,
    };
    value.map(f64::from)
}

fn dot_at(spec: &ChartSpec, x: f64, y: f64) -> Dot {
    let words = if spec.x == ChartX::Time { Nanos::from_secs(x).clock() } else { show::digits3(x) };
    Dot::new(x, words, y)
}

/// How far along the bottom a drive goes in this time, with these bytes written.
fn distance(entrant: &Entrant<'_>, spec: &ChartSpec, time: Nanos, written: f64) -> f64 {
    match spec.x {
        ChartX::Time => time.as_secs(),
        ChartX::Written => written / Bytes::gib(1).0 as f64,
        _ => written / entrant.subject.history.info.region.len.max(1) as f64,
    }
}

/// Where several points make one dot, a latency is their worst, since percentiles cannot be averaged.
fn dots(entrant: &Entrant<'_>, spec: &ChartSpec, metric: Metric) -> Vec<Dot> {
    let history = entrant.subject.history;
    let own: HashSet<usize> =
        points::steps(entrant, spec).iter().flat_map(|step| step.segments.clone()).collect();
    let mut points = history.points(Nanos::ZERO, entrant.subject.timeline.now);
    points.retain(|point| own.contains(&point.segment));
    let is_estimate = matches!(metric, Metric::Iops | Metric::Mean) && history.are_iops_estimated();
    let mut along = 0.0;
    let mut dots = Vec::new();
    for chunk in points.chunks(points.len().div_ceil(MOST_DOTS).max(1)) {
        let from = along;
        let mut values = Vec::new();
        for point in chunk {
            let span = point.end - point.start;
            let written = f64::from(point.written_bytes_per_s) * span.as_secs();
            along += distance(entrant, spec, span, written);
            let own = value(history.part_of(point, &points::followed(spec)), metric);
            if span >= crate::chart::SLIVER
                && let Some(value) = own
            {
                values.push((value, span.as_secs()));
            }
        }
        let time: f64 = values.iter().map(|(_, span)| span).sum();
        let mean = values.iter().map(|(value, span)| value * span).sum::<f64>() / time;
        if let Some(worst) = values.iter().map(|(value, _)| *value).reduce(f64::max) {
            let dot = dot_at(spec, from.midpoint(along), if metric.is_latency() { worst } else { mean });
            dots.push(Dot { is_estimate, ..dot });
        }
    }
    dots
}

fn mark_cliff(plot: &mut Plot, entrant: &Entrant<'_>, spec: &ChartSpec) {
    let history = entrant.subject.history;
    let Some(step) = points::steps(entrant, spec).first().copied() else { return };
    for finding in history.findings.iter().filter(|finding| finding.block == step.first.block()) {
        if let Found::SlcCache { cache_bytes, .. } = finding.found {
            if let (Some(size), ChartX::Written) = (cache_bytes, &spec.x) {
                let x = distance(entrant, spec, Nanos::ZERO, size.0 as f64);
                plot.notes.push((
                    dot_at(spec, x, 0.0),
                    format!("the cache ends, at {size}"),
                    ColorRole::Warn,
                ));
            }
            return;
        }
    }
    let Some(cliff) = step.cliff else { return };
    let x = distance(entrant, spec, cliff.after, cliff.written.0 as f64);
    plot.notes.push((dot_at(spec, x, 0.0), format!("cliff, after {}", cliff.written), ColorRole::Warn));
}

pub fn pictures(stage: &Stage<'_, '_>, spec: &ChartSpec) -> Vec<Picture> {
    let (x_title, along) = match spec.x {
        ChartX::Time => ("time", Along::Seconds),
        ChartX::Written => ("GiB written", Along::Number),
        _ => ("drive fills", Along::Number),
    };
    let mut pictures = Vec::new();
    for metrics in stage.metrics(spec) {
        let usual = format!("{} against {x_title}", name_of(metrics));
        let title = titled(&usual, spec.title.as_deref().unwrap_or_default());
        let mut plot = Plot::new(title, x_title, along, metrics.first().copied());
        plot.limit = spec.limit;
        for entrant in stage.entrants {
            for (place, metric) in metrics.iter().enumerate() {
                let name = if metrics.len() > 1 { metric.title() } else { "" };
                let line = stage.line(entrant, Line::nth(place, name.into(), ink_of(*metric)));
                plot.lines.push(Line { dots: dots(entrant, spec, *metric), ..line });
            }
            if !stage.is_of_several {
                mark_cliff(&mut plot, entrant, spec);
            }
        }
        pictures.extend(plot.picture(stage.steps));
    }
    pictures
}
