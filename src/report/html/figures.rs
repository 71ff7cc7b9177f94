//! The charts of a report that take more than a line to choose.

use super::svg::SvgFigure;
use crate::chart::interference::InterferenceCurve;
use crate::chart::load::LoadCurve;
use crate::chart::{SeriesStyle, distribution, settling, time::TimeWindow};
use crate::record::TrackedMetric;
use crate::stats::Metric;
use crate::store::Resolution;
use crate::timeline::{DriveHistory, Followed, IntervalPoint, Playback, SegmentHistory, TargetHistory};
use crate::units::Nanos;
use anyhow::Result;

pub(super) const WIDE: u32 = 1040;
pub(super) const HALF: u32 = 510;

/// Up to this long, the time charts are drawn from seconds.
const FINE_LIMIT: Nanos = Nanos::secs(4 * 3600);

/// Streams past this many get no charts of their own.
const STREAM_LIMIT: usize = 8;

pub(super) fn curve_figures(history: &TargetHistory) -> Vec<SvgFigure> {
    let mut figures = Vec::new();
    for curve in LoadCurve::all(history, &Followed::First).iter().filter(|curve| curve.points.len() > 1) {
        figures.push(SvgFigure::new(
            format!("{}: latency against IOPS", curve.shape),
            &curve.chart(5),
            HALF,
            300,
        ));
    }
    for curve in InterferenceCurve::all(history) {
        let title = format!("{}: {}", curve.title(), curve.describe_doubling());
        figures.push(SvgFigure::new(title, &curve.chart(5), HALF, 300));
    }
    figures
}

/// Two for each of a step's streams.
pub(super) fn distribution_figures(number: usize, step: &SegmentHistory) -> Vec<SvgFigure> {
    let streams = &step.segment.streams;
    let mut figures = Vec::new();
    for (place, stream) in streams.iter().enumerate().take(STREAM_LIMIT) {
        let totals = step.totals.only(place);
        let whose = if streams.len() > 1 { format!(": {}", stream.name) } else { String::new() };
        let title = format!("{number}. {}{whose}", step.title());
        if totals.iops() > 0.0 {
            figures.push(SvgFigure::new(
                format!("{title}, I/Os"),
                &distribution::histogram(&totals, 150),
                HALF,
                200,
            ));
            figures.push(SvgFigure::new("Cumulative", &distribution::cumulative(&totals), HALF, 200));
        }
    }
    figures
}

/// The names of the streams that ran beside another.
fn stream_names(history: &TargetHistory) -> Vec<&String> {
    let mut names = Vec::new();
    for step in history.measured().filter(|step| step.segment.streams.len() > 1) {
        for stream in &step.segment.streams {
            if names.len() < STREAM_LIMIT && !names.contains(&&stream.name) {
                names.push(&stream.name);
            }
        }
    }
    names
}

pub(super) fn track_figures(track: &TrackedMetric) -> Vec<SvgFigure> {
    let name = format!(
        "{}, {}",
        track.name,
        if track.metric == Metric::Bandwidth { "bytes/s" } else { track.metric.title() }
    );
    let all = SvgFigure::new(
        format!("Convergence by round: {name}"),
        &settling::rounds(track, false, 4),
        HALF,
        220,
    );
    let close = |window: crate::steady::SteadyWindow| {
        SvgFigure::new(
            format!("The window: {}", window.describe()),
            &settling::rounds(track, true, 4),
            HALF,
            220,
        )
    };
    if track.rounds.is_empty() {
        return Vec::new();
    }
    [all].into_iter().chain(track.window.map(close)).collect()
}

pub(super) fn time_figures(playback: &Playback, target: usize) -> Result<Vec<SvgFigure>> {
    let timeline = &playback.timeline;
    let mut seconds = Vec::new();
    if playback.end <= FINE_LIMIT {
        playback.reader.intervals(Resolution::Seconds, target, Nanos::ZERO..playback.end, |second| {
            seconds.push(IntervalPoint::of(&second));
            Ok(())
        })?;
    }
    seconds.sort_by_key(|point| point.start);
    let points = if seconds.is_empty() {
        timeline.targets[target].points(Nanos::ZERO, timeline.now)
    } else {
        seconds.iter().collect()
    };
    let window = || TimeWindow::of_points(timeline, target, points.clone(), WIDE as usize - 84, 4);
    let span = window();
    let amplification = timeline.targets[target].drives.first().and_then(DriveHistory::write_amplification);
    let source = amplification.map(|figure| format!(" ({})", figure.source.describe()));
    let amplification_title = format!("Write amplification{}", source.unwrap_or_default());
    let mut charts = vec![("IOPS".to_owned(), span.iops(), 250)];
    let names = stream_names(&timeline.targets[target]);
    if names.is_empty() {
        charts.push(("Latency".into(), span.latency(), 250));
    } else {
        let mut alone = window();
        alone.points.retain(|point| {
            let streams =
                timeline.targets[target].segments.get(point.segment).map(|step| &step.segment.streams);
            streams.is_some_and(|streams| streams.iter().all(|stream| !names.contains(&&stream.name)))
        });
        charts.push(("Latency of the other steps".into(), alone.latency(), 190));
    }
    for name in &names {
        let own = window().following(&Followed::Named((*name).clone()));
        charts.push((format!("{name}: IOPS"), own.iops(), 150));
        charts.push((format!("{name}: latency"), own.latency(), 190));
    }
    charts.push(("Temperature".into(), span.temperature(), 130));
    charts.push(("Power".into(), span.power(), 130));
    charts.push((amplification_title, span.write_amplification(), 130));
    let measured = charts.into_iter().filter(|(_, chart, _)| {
        chart
            .series
            .iter()
            .any(|series| series.shape != SeriesStyle::Dashed && series.dots().next().is_some())
    });
    Ok(measured.map(|(title, chart, height)| SvgFigure::new(title, &chart, WIDE, height)).collect())
}
