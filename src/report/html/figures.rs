//! The charts of a report that take more than a line to choose.

use super::svg::SvgFigure;
use crate::chart::{settling, time::TimeWindow};
use crate::record::TrackedMetric;
use crate::stats::Metric;
use crate::store::Resolution;
use crate::timeline::{DriveHistory, IntervalPoint, Playback};
use crate::units::Nanos;
use anyhow::Result;

pub(super) const WIDE: u32 = 1040;
pub(super) const HALF: u32 = 510;

/// Up to this long, the time charts are drawn from seconds.
const FINE_LIMIT: Nanos = Nanos::secs(4 * 3600);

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
    let span = TimeWindow::of_points(timeline, target, points, WIDE as usize - 84, 4);
    let amplification = timeline.targets[target].drives.first().and_then(DriveHistory::write_amplification);
    let source = amplification.map(|figure| format!(" ({})", figure.source.describe()));
    let amplification_title = format!("Write amplification{}", source.unwrap_or_default());
    let charts = [
        ("IOPS", span.iops(), 250),
        ("Latency", span.latency(), 250),
        ("Temperature", span.temperature(), 130),
        ("Power", span.power(), 130),
        (&amplification_title, span.write_amplification(), 130),
    ];
    let measured = charts
        .into_iter()
        .filter(|(_, chart, _)| chart.series.last().is_some_and(|series| series.dots().next().is_some()));
    Ok(measured.map(|(title, chart, height)| SvgFigure::new(title, &chart, WIDE, height)).collect())
}
