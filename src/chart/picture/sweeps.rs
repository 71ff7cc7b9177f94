//! Figures against a key that was swept, against the IOPS that were achieved, or by percentile.

use super::plot::{Along, Dot, Line, Plot, ink_of};
use super::points::{self, TestPoint, differing_keys, key_title, words_for};
use super::{Picture, Stage, name_of, titled};
use crate::chart::ColorRole;
use crate::record::{ChartSpec, ChartX};
use crate::stats::{KNEE_SHARE, Knee, Metric};
use crate::units::show;

/// More lines than this cannot be told apart.
const MOST_LINES: usize = 8;
const LEAST_DEPTHS_FOR_KNEE: usize = 3;
/// A curve against IOPS runs through the values of these.
const PUSHING_KEYS: [&str; 3] = ["rate", "qd", "scale"];
const PERCENTILES: [f64; 7] = [50.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999];

/// The place of the item with this name, which is added if there is none.
fn place_of<T>(items: &mut Vec<(String, T)>, name: &str, new: impl FnOnce(usize) -> T) -> usize {
    items.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
        items.push((name.into(), new(items.len())));
        items.len() - 1
    })
}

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
    match spec.lines.clone().or_else(|| keys.last().cloned().filter(|_| kinds.len() > MOST_LINES)) {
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
    Some(Dot { x, x_words, y, missed_rate: point.missed_rate })
}

/// Only where one curve against depth has points on both sides of it.
fn mark_knee(plot: &mut Plot, points: &[&TestPoint]) {
    let depths: std::collections::HashSet<u32> = points.iter().map(|point| point.depth).collect();
    let is_one_curve =
        depths.len() == points.len() && points.iter().all(|point| point.setting("rate").is_none());
    if is_one_curve
        && depths.len() >= LEAST_DEPTHS_FOR_KNEE
        && let Some(knee) = Knee::of(points, KNEE_SHARE, |point| (point.depth, point.totals.iops()))
        && knee.is_shown()
    {
        let depth = knee.point.depth;
        plot.notes.push((
            Dot::new(0.0, depth.to_string(), 0.0),
            format!("knee: QD {depth}"),
            ColorRole::Good,
        ));
    }
}

pub fn pictures(stage: &Stage<'_, '_>, spec: &ChartSpec) -> Vec<Picture> {
    let by_entrant: Vec<Vec<TestPoint>> =
        stage.entrants.iter().map(|entrant| points::of(entrant, spec)).collect();
    let all: Vec<&TestPoint> = by_entrant.iter().flatten().collect();
    let (picture_keys, line_keys) = share_out(stage, spec, &all);
    let (x_title, along) = match &spec.x {
        ChartX::Key(key) => (key_title(key), Along::Names),
        _ => ("IOPS".into(), Along::Number),
    };
    let metric_sets: Vec<&[Metric]> =
        if stage.is_of_several { spec.y.chunks(1).collect() } else { vec![&spec.y] };
    let mut contexts: Vec<(String, ())> = Vec::new();
    for point in &all {
        place_of(&mut contexts, &words_for(point, &picture_keys), |_| ());
    }
    let mut pictures = Vec::new();
    for (context, ()) in contexts.iter().take(super::PICTURE_LIMIT) {
        let is_in_picture = |point: &&TestPoint| words_for(point, &picture_keys) == *context;
        for metrics in &metric_sets {
            let usual = format!("{} against {x_title}", name_of(metrics));
            let title = titled(&usual, [spec.title.as_deref().unwrap_or_default(), context].join(" ").trim());
            let mut plot = Plot::new(title, &x_title, along, metrics.first().copied());
            plot.limit = spec.limit;
            let mut lines: Vec<(String, Line)> = Vec::new();
            for (entrant, points) in stage.entrants.iter().zip(&by_entrant) {
                for (place, point) in points.iter().filter(is_in_picture).enumerate() {
                    for metric in *metrics {
                        let name = match metrics.len() {
                            _ if stage.is_of_several => entrant.subject.name(),
                            1 => words_for(point, &line_keys),
                            _ => metric.title().into(),
                        };
                        let new = |place| match metrics.len() {
                            _ if stage.is_of_several => Line::of_drive(entrant),
                            1 if !line_keys.is_empty() => {
                                Line::nth(place, name.clone(), ColorRole::nth(place))
                            }
                            1 if !metric.is_latency() && ink_of(*metric) == ColorRole::Read => {
                                Line::nth(place, name.clone(), point.ink)
                            }
                            _ => Line::nth(place, name.clone(), ink_of(*metric)),
                        };
                        let line = place_of(&mut lines, &name, new);
                        lines[line].1.dots.extend(dot(spec, point, place, *metric));
                    }
                }
            }
            plot.lines = lines.into_iter().map(|(_, line)| line).collect();
            if along == Along::Number {
                for line in &mut plot.lines {
                    line.dots.sort_by(|a, b| a.x.total_cmp(&b.x));
                }
            }
            if spec.x == ChartX::Key("qd".into()) && !stage.is_of_several {
                mark_knee(&mut plot, &all.iter().copied().filter(is_in_picture).collect::<Vec<_>>());
            }
            pictures.extend(plot.picture(stage.steps));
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
    let mut plots: Vec<(String, Plot)> = Vec::new();
    for entrant in stage.entrants {
        let points = points::of(entrant, spec);
        for (place, point) in points.iter().enumerate().take(MOST_LINES) {
            let (context, line) = match points.len() {
                _ if stage.is_of_several => (point.name.as_str(), Line::of_drive(entrant)),
                1 => (point.name.as_str(), Line::nth(0, String::new(), ColorRole::Tail)),
                _ => ("", Line::nth(place, point.name.clone(), ColorRole::nth(place))),
            };
            let new = |_| Plot::new(titled(usual, context), "at", Along::Names, Some(Metric::Max));
            let place = place_of(&mut plots, context, new);
            plots[place].1.limit = spec.limit;
            plots[place].1.lines.push(Line { dots: by_percentile(spec, point), ..line });
        }
    }
    plots.into_iter().filter_map(|(_, plot)| plot.picture(stage.steps)).collect()
}
