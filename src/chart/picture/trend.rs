//! A load's figures against the date of each run.

use super::plot::{Along, Dot, Line, Plot, ink_of};
use super::{Picture, name_of, titled};
use crate::chart::ColorRole;
use crate::compare::{Trend, TrendLoad, TrendRun};

fn dot(run: &TrendRun<'_>, value: f64) -> Dot {
    let started = run.subject.timeline.info.started_unix_ms() as f64 / 1e3;
    Dot::new(started, format!("{}, {}", run.date(), run.subject.name), value)
}

/// One for each figure. `steps` is about how many a y axis gets.
pub fn pictures(trend: &Trend<'_>, load: &TrendLoad, steps: usize) -> Vec<Picture> {
    let mut pictures = Vec::new();
    for series in &load.series {
        let title = titled(&name_of(&[series.metric]), &load.name);
        let mut plot = Plot::new(title, "date in UTC", Along::Dates, Some(series.metric));
        for (place, (name, points)) in trend.lines(series).into_iter().enumerate() {
            let line = if name.is_empty() {
                Line::nth(0, series.metric.title().into(), ink_of(series.metric))
            } else {
                Line::nth(place, name.into(), ColorRole::nth(place))
            };
            let dots = points.iter().map(|(run, value)| dot(run, *value)).collect();
            plot.lines.push(Line { dots, ..line });
        }
        let (Some((first, _)), Some((last, _))) = (series.points.first(), series.points.last()) else {
            continue;
        };
        for run in trend.runs[*first..=*last].iter().filter(|run| !run.marks.is_empty()) {
            let ink = if run.marks.iter().all(|mark| mark.kind == "tag") {
                ColorRole::Faint
            } else {
                ColorRole::Warn
            };
            plot.notes.push((dot(run, 0.0), run.describe_marks(), ink));
        }
        // A tag that changes each night must not take the room for words from a new firmware.
        plot.notes.sort_by_key(|(_, _, ink)| *ink == ColorRole::Faint);
        plot.notes.dedup_by(|one, other| one.0.x == other.0.x && one.1 == other.1);
        pictures.extend(plot.picture(steps));
    }
    pictures
}
