//! Figures against a key that was swept, against the IOPS that were achieved, or by percentile.

use super::plot::{Along, Dot, Line, Plot, ink_of};
use super::points::{self, TestPoint, differing_keys, key_title, words_for};
use super::{Picture, Stage, name_of, titled};
use crate::chart::ColorRole;
use crate::load::Metric;
use crate::record::{ChartSpec, ChartX};
use crate::stats::Knee;
use crate::units::{Percent, show};

/// More lines than this cannot be told apart.
const MOST_LINES: usize = 8;
const LEAST_DEPTHS_FOR_KNEE: usize = 3;
/// A curve against IOPS runs through the values of these.
const PUSHING_KEYS: [&str; 3] = ["rate", "qd", "scale"];
const PERCENTILES: [f64; 7] = [50.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999];

/// Of the keys that do not go along the bottom, those that tell pictures apart, and those that tell lines apart.
fn share_out(stage: &Stage<'_, '_>, spec: &ChartSpec, points: &[&TestPoint]) -> (Vec<String>, Vec<String>) {
    let mut keys = differing_keys(points.iter().copied());
    match &spec.x {
        ChartX::Key(along) => keys.retain(|key| key != along),
        _ => keys.retain(|key| !PUSHING_KEYS.contains(&key.as_str())),
    }
    if stage.is_of_several || spec.y.len() > 1 {
        return (keys, Vec::new());
    }
    let kinds: std::collections::HashSet<String> =
        points.iter().map(|point| words_for(point, &keys)).collect();
    let innermost = if kinds.len() > MOST_LINES { keys.last().cloned() } else { None };
    match spec.lines.clone().or(innermost) {
        Some(of_lines) => keys.into_iter().partition(|key| *key != of_lines),
        None => (Vec::new(), keys),
    }
}

fn dot(spec: &ChartSpec, point: &TestPoint, place: usize, metric: Metric) -> Option<Dot> {
    let y = metric.of(&point.totals)?;
    let (x, x_words) = match &spec.x {
        ChartX::Key(key) => {
            let setting = point.setting(key)?;
            (setting.number.unwrap_or(place as f64), setting.value.clone())
        }
        _ => (point.totals.iops(), show::count(point.totals.iops())),
    };
    Some(Dot {
        x,
        x_words,
        y,
        missed_rate: point.missed_rate,
        is_estimate: metric.is_estimated_in(&point.totals),
    })
}

/// Only where one curve against depth has points on both sides of it.
fn mark_knee(plot: &mut Plot, points: &[&TestPoint], share: Percent) {
    let depths: std::collections::HashSet<u32> = points.iter().map(|point| point.depth).collect();
    let is_one_curve =
        depths.len() == points.len() && points.iter().all(|point| point.setting("rate").is_none());
    if is_one_curve
        && depths.len() >= LEAST_DEPTHS_FOR_KNEE
        && let Some(knee) = Knee::of(points, share, |point| (point.depth, point.totals.iops()))
        && knee.is_shown()
    {
        let depth = knee.point.depth;
        let at = Dot::new(0.0, depth.to_string(), 0.0);
        plot.notes.push((at, format!("knee: QD {depth}"), ColorRole::Good));
    }
}

/// One picture's part of a sweep.
struct Slice<'p> {
    /// What its points have in common, where other pictures differ.
    context: &'p str,
    metrics: &'p [Metric],
    /// Those that tell its lines apart.
    line_keys: &'p [String],
    /// For each entrant.
    points: Vec<Vec<&'p TestPoint>>,
}

/// The line that a figure of a point belongs on, as it would be if it were the `place`th.
fn line_for(slice: &Slice<'_>, point: &TestPoint, metric: Metric, place: usize) -> Line {
    if slice.metrics.len() > 1 {
        return Line::nth(place, metric.title().into(), ink_of(metric));
    }
    let ink = match ink_of(metric) {
        _ if !slice.line_keys.is_empty() => ColorRole::nth(place),
        ColorRole::Read => point.ink,
        own => own,
    };
    Line::nth(place, words_for(point, slice.line_keys), ink)
}

fn picture(stage: &Stage<'_, '_>, spec: &ChartSpec, slice: &Slice<'_>) -> Option<Picture> {
    let (x_title, along) = match &spec.x {
        ChartX::Key(key) => (key_title(key), Along::Names),
        _ => ("IOPS".into(), Along::Number),
    };
    let context = [spec.title.as_deref().unwrap_or_default(), slice.context].join(" ");
    let title = titled(&format!("{} against {x_title}", name_of(slice.metrics)), context.trim());
    let mut plot =
        Plot { limit: spec.limit, ..Plot::new(title, &x_title, along, slice.metrics.first().copied()) };
    for (entrant, points) in stage.entrants.iter().zip(&slice.points) {
        for (place, point) in points.iter().enumerate() {
            for metric in slice.metrics {
                let line = stage.line(entrant, line_for(slice, point, *metric, plot.lines.len()));
                plot.line_named_as(line).dots.extend(dot(spec, point, place, *metric));
            }
        }
    }
    if spec.x == ChartX::Key("qd".into())
        && !stage.is_of_several
        && let Some(entrant) = stage.entrants.first()
        && let Some(step) = entrant.steps.first()
    {
        mark_knee(&mut plot, &slice.points.concat(), entrant.subject.history.knee_share_of(step));
    }
    plot.picture(stage.steps)
}

pub fn pictures(stage: &Stage<'_, '_>, spec: &ChartSpec) -> Vec<Picture> {
    let mut by_entrant = stage.points(spec);
    if spec.x == ChartX::Iops {
        for points in &mut by_entrant {
            points.sort_by(|a, b| a.push.total_cmp(&b.push));
        }
    }
    let all: Vec<&TestPoint> = by_entrant.iter().flatten().collect();
    let (picture_keys, line_keys) = share_out(stage, spec, &all);
    let mut contexts: Vec<String> = Vec::new();
    for context in all.iter().map(|point| words_for(point, &picture_keys)) {
        if contexts.len() < super::PICTURE_LIMIT && !contexts.contains(&context) {
            contexts.push(context);
        }
    }
    let mut pictures = Vec::new();
    for context in &contexts {
        let is_in_it = |point: &&TestPoint| words_for(point, &picture_keys) == *context;
        for metrics in stage.metrics(spec) {
            let points = by_entrant.iter().map(|points| points.iter().filter(is_in_it).collect()).collect();
            pictures.extend(picture(stage, spec, &Slice { context, metrics, line_keys: &line_keys, points }));
        }
    }
    pictures
}

fn by_percentile(spec: &ChartSpec, point: &TestPoint) -> Vec<Dot> {
    let all = point.totals.all();
    let histogram = if spec.x == ChartX::FlushPercentile { all.flush } else { all.combined().latency };
    let mut dots = Vec::new();
    for percent in PERCENTILES {
        dots.extend(
            histogram.percentile_ns(percent).map(|ns| Dot::new(percent, format!("p{percent}"), ns / 1e3)),
        );
    }
    dots.extend(histogram.max_ns().map(|ns| Dot::new(100.0, "max".into(), ns / 1e3)));
    dots
}

pub fn percentiles(stage: &Stage<'_, '_>, spec: &ChartSpec) -> Vec<Picture> {
    let usual = if spec.x == ChartX::FlushPercentile {
        "Flush latency by percentile"
    } else {
        "Latency by percentile"
    };
    let mut plots = Vec::new();
    for entrant in stage.entrants {
        let points = points::of(entrant, spec);
        for (place, point) in points.iter().enumerate().take(MOST_LINES) {
            let (context, line) = match points.len() {
                _ if stage.is_of_several => (point.name.as_str(), Line::of_drive(&entrant.subject)),
                1 => (point.name.as_str(), Line::nth(0, String::new(), ColorRole::Tail)),
                _ => ("", Line::nth(place, point.name.clone(), ColorRole::nth(place))),
            };
            let mut plot = Plot::new(titled(usual, context), "percentile", Along::Names, Some(Metric::Max));
            plot.limit = spec.limit;
            plot.add_to(&mut plots, Line { dots: by_percentile(spec, point), ..line });
        }
    }
    plots.into_iter().filter_map(|plot| plot.picture(stage.steps)).collect()
}
