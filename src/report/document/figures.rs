//! The charts of a report that take more than a line to choose.

use super::svg::{SvgFigure, Words};
use crate::chart::interference::InterferenceCurve;
use crate::chart::load::{LoadCurve, against_iops};
use crate::chart::{Chart, ColorRole, Series, SeriesStyle, distribution, settling, time::TimeWindow};
use crate::compare::Subject;
use crate::figures::{Followed, Gathered, SegmentFigures, StepFigures};
use crate::load::Metric;
use crate::record::{SegmentKind, TrackedMetric};
use crate::store::Resolution;
use crate::timeline::{DriveHistory, IntervalPoint, Playback, TargetHistory, Timeline};
use crate::units::{Celsius, Nanos, Watts, show};
use anyhow::Result;

pub(super) const WIDE: u32 = 1040;
pub(super) const HALF: u32 = 510;

/// Up to this long, the time charts are drawn from seconds.
pub const FINE_LIMIT: Nanos = Nanos::secs(4 * 3600);

/// Streams past this many get no charts of their own.
const STREAM_LIMIT: usize = 8;

/// Past this many, curves that drives share are left out.
const CURVE_LIMIT: usize = 12;

fn latency_curve(title: String, chart: &Chart, along: &str, x_words: Words<'_>) -> SvgFigure {
    SvgFigure::new(title, [along, "latency"], chart, HALF, 300).with_tips_at_dots(
        chart,
        x_words,
        &show::latency,
    )
}

fn iops_words(iops: f64) -> String {
    Metric::Iops.phrase(iops)
}

fn load_curves(history: &TargetHistory) -> impl Iterator<Item = LoadCurve<'_>> {
    LoadCurve::all(history, &Followed::First).into_iter().filter(|curve| curve.points.len() > 1)
}

/// p99 against IOPS, for each shape of load that has a curve in two of them.
fn overlaid_curves(subjects: &[Subject<'_>]) -> Vec<SvgFigure> {
    let mut by_shape = Gathered::new();
    for subject in subjects {
        for curve in load_curves(subject.history) {
            let series = curve.series(&subject.name, Metric::P99, ColorRole::nth(subject.place), '●');
            by_shape.add(curve.shape, series);
        }
    }
    let figure = |(shape, series): (String, Vec<Series>)| {
        latency_curve(
            format!("{shape}: p99 against IOPS"),
            &against_iops(series, Vec::new(), 5),
            "IOPS",
            &iops_words,
        )
    };
    by_shape.lists.into_iter().take(CURVE_LIMIT).map(figure).collect()
}

/// For runs whose plans, if they have any, did not choose their pictures.
pub(super) fn curve_figures(subjects: &[Subject<'_>]) -> Vec<SvgFigure> {
    let [Subject { history, .. }] = subjects else { return overlaid_curves(subjects) };
    let mut figures = Vec::new();
    for curve in load_curves(history) {
        let title = format!("{}: latency against IOPS", curve.shape);
        figures.push(latency_curve(title, &curve.chart(5), "IOPS", &iops_words));
    }
    for curve in InterferenceCurve::all(history) {
        let title = format!("{}: {}", curve.title(), curve.describe_doubling());
        figures.push(latency_curve(title, &curve.chart(5), "the other stream's rate", &show::count));
    }
    figures
}

/// Two for each of a step's streams.
pub(super) fn distribution_figures(step: &StepFigures) -> Vec<SvgFigure> {
    let streams = &step.first.streams;
    let mut figures = Vec::new();
    // A watch has none of its own, and one tally.
    for place in 0..streams.len().clamp(1, STREAM_LIMIT) {
        let totals = step.quoted().over_own_time(place);
        let whose = if streams.len() > 1 { format!(": {}", streams[place].name) } else { String::new() };
        let title = format!("{}. {}{whose}", step.first.step, step.quoted_title());
        if totals.iops() > 0.0 {
            let histogram = distribution::histogram(&totals, 150);
            figures.push(SvgFigure::new(
                format!("{title}, I/Os"),
                ["latency", "I/Os"],
                &histogram,
                HALF,
                200,
            ));
            figures.push(SvgFigure::new(
                format!("{title}, cumulative"),
                ["latency", "share of I/Os"],
                &distribution::cumulative(&totals),
                HALF,
                200,
            ));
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

pub(super) fn track_figures(track: &TrackedMetric, is_estimate: bool) -> Vec<SvgFigure> {
    if track.rounds.is_empty() {
        return Vec::new();
    }
    let unit = if track.metric == Metric::Bandwidth { "bytes/s" } else { track.metric.title() };
    let figure = |title: String, close_up: bool| {
        let chart = settling::rounds(track, close_up, 4);
        SvgFigure::new(title, ["round", unit], &chart, HALF, 220).with_readout(
            &chart,
            &|round| format!("round {round:.0}"),
            &|value| show::estimate_if(is_estimate, track.metric.with_unit(value)),
        )
    };
    let mut figures = vec![figure(format!("Convergence by round: {}, {unit}", track.name), false)];
    figures.extend(track.window.map(|window| figure(format!("The window: {}", window.describe()), true)));
    figures
}

/// None, if the session is too long to be drawn from them.
pub fn recorded_seconds(playback: &Playback, target: usize) -> Result<Vec<IntervalPoint>> {
    let mut points = Vec::new();
    if playback.end <= FINE_LIMIT {
        playback.reader.intervals(Resolution::Seconds, target, Nanos::ZERO..playback.end, |second| {
            points.push(IntervalPoint::of(&second));
            Ok(())
        })?;
    }
    Ok(points)
}

/// One target's points over the whole run, at the finest grain that suits its length.
pub(super) struct TimeCharts<'a> {
    timeline: &'a Timeline,
    target: usize,
    points: Vec<IntervalPoint>,
    /// Where the preconditioning that the run began with is over.
    pub tests_begin: Nanos,
}

impl<'a> TimeCharts<'a> {
    pub fn new(timeline: &'a Timeline, target: usize, mut points: Vec<IntervalPoint>) -> Self {
        let history = &timeline.targets[target];
        points.sort_by_key(|point| point.start);
        if points.is_empty() {
            points.extend(history.points(Nanos::ZERO, timeline.now).into_iter().cloned());
        }
        let is_preconditioning =
            |step: &&SegmentFigures| step.segment.place.as_ref().is_some_and(|place| place.precondition);
        let mut working = history.segments.iter().filter(|step| step.segment.action != SegmentKind::Pause);
        let has_preconditioning = working.clone().next().is_some_and(|step| is_preconditioning(&step));
        let first_test =
            if has_preconditioning { working.find(|step| !is_preconditioning(step)) } else { None };
        let tests_begin = first_test.map_or(Nanos::ZERO, |step| step.segment.start);
        Self { timeline, target, points, tests_begin }
    }

    pub fn of_preconditioning(&self) -> Vec<SvgFigure> {
        self.figures(self.points.iter().filter(|point| point.start < self.tests_begin).collect())
    }

    pub fn of_tests(&self) -> Vec<SvgFigure> {
        self.figures(self.points.iter().filter(|point| point.start >= self.tests_begin).collect())
    }

    fn figures(&self, points: Vec<&IntervalPoint>) -> Vec<SvgFigure> {
        if points.is_empty() {
            return Vec::new();
        }
        let history = &self.timeline.targets[self.target];
        let window =
            || TimeWindow::of_points(self.timeline, self.target, points.clone(), WIDE as usize - 84, 4);
        let mut figures = Vec::new();
        let mut add = |title: &str, quantity: &str, chart: Chart, height, y_words: Words<'_>| {
            if chart.series.iter().any(|series| series.shape != SeriesStyle::Dashed && !series.is_empty()) {
                let clock = |seconds| Nanos::from_secs(seconds).clock();
                figures.push(
                    SvgFigure::new(title, ["time since the start", quantity], &chart, WIDE, height)
                        .with_readout(&chart, &clock, y_words),
                );
            }
        };
        let whole = window();
        add("IOPS", "IOPS", whole.iops(), 220, &|iops| history.shown_iops(iops));
        let names = stream_names(history);
        if names.is_empty() {
            let shown = |ns| {
                if self.timeline.has_only_counters() { history.shown_mean(ns) } else { show::latency(ns) }
            };
            add("Latency", "latency", whole.latency(), 220, &shown);
        } else {
            let mut alone = window();
            alone.points.retain(|point| {
                let streams = history.segments.get(point.segment).map(|step| &step.segment.streams);
                streams.is_some_and(|streams| streams.iter().all(|stream| !names.contains(&&stream.name)))
            });
            add("Latency of the other steps", "latency", alone.latency(), 190, &show::latency);
        }
        for name in &names {
            let own = window().following(&Followed::Named((*name).clone()));
            add(&format!("{name}: IOPS"), "IOPS", own.iops(), 150, &show::count);
            add(&format!("{name}: latency"), "latency", own.latency(), 190, &show::latency);
        }
        add("Temperature", "temperature, °C", whole.temperature(), 130, &|degrees| {
            Celsius(degrees).to_string()
        });
        add("Power", "power, W", whole.power(), 130, &|watts| Watts(watts).to_string());
        let amplification = history.drives.first().and_then(DriveHistory::write_amplification);
        let source =
            amplification.map(|figure| format!(" ({})", figure.source.describe())).unwrap_or_default();
        add(
            &format!("Write amplification{source}"),
            "flash writes for each host write",
            whole.write_amplification(),
            130,
            &show::digits3,
        );
        figures
    }
}
