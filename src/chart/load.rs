//! Latency against load.

use super::{Axis, Chart, ChartNote, ColorRole, Series, SeriesPoint, SeriesStyle, reach};
use crate::figures::{Followed, Gathered, StepFigures};
use crate::load::{self, Metric, Stream};
use crate::record::SegmentKind;
use crate::stats::{Knee, Totals};
use crate::timeline::TargetHistory;
use crate::units::scale::Scale;
use crate::units::{Nanos, Percent, show};
use std::collections::BTreeMap;

/// The percentiles that a curve draws, in the order in which they are drawn.
pub(super) const LINES: [(Metric, ColorRole, char); 3] = [
    (Metric::P99_9, ColorRole::FarTail, '▲'),
    (Metric::P99, ColorRole::Tail, '■'),
    (Metric::P50, ColorRole::Median, '●'),
];

/// One step of the stream that is followed.
pub struct CurvePoint<'a> {
    pub step: &'a StepFigures,
    pub streams: &'a [Stream],
    /// Where the rate was missed, its latencies are from the due time. From submission they would look good.
    pub totals: Totals,
    pub missed_rate: bool,
}

impl<'a> CurvePoint<'a> {
    /// Those that are worth a point, latest first.
    pub(super) fn steps(history: &'a TargetHistory) -> impl Iterator<Item = &'a StepFigures> {
        history.loads().rev().filter(|step| {
            // A dial that was only passing through says little.
            let is_passing = history.test_of(step).is_none() && step.totals.span < Nanos::millis(400);

            step.first.action == SegmentKind::Load && step.totals.iops() > 0.0 && !is_passing
        })
    }

    pub(super) fn of(step: &'a StepFigures, followed: &Followed) -> Self {
        let mut totals = step.quoted_for(followed);
        let missed_rate = match followed.place_in(&step.first.streams) {
            Some(place) => step.shortfall_of(place).is_some(),
            None => step.missed_load().is_some(),
        };
        if missed_rate {
            for stats in totals.streams.iter_mut().flat_map(|tally| tally.operations.values_mut()) {
                if stats.response.count() > 0 {
                    stats.latency = stats.response.clone();
                }
            }
        }
        Self { step, streams: followed.streams_in(&step.first.streams), totals, missed_rate }
    }

    pub fn latency_ns(&self, metric: Metric) -> Option<f64> {
        Some(metric.of(&self.totals)? * 1e3)
    }

    fn depth(&self) -> u32 {
        self.streams.iter().map(Stream::depth).sum()
    }

    pub fn is_paced(&self) -> bool {
        self.streams.iter().all(Stream::is_paced)
    }

    /// Its rate, or what its hold came to.
    fn rate_iops(&self) -> f64 {
        self.streams.iter().map(Stream::rate_iops).sum::<Option<f64>>().unwrap_or(self.totals.iops())
    }

    /// How hard it pushes: rates first, then depths.
    fn push(&self) -> (bool, u64) {
        if self.is_paced() { (false, (self.rate_iops() * 1e3) as u64) } else { (true, self.depth().into()) }
    }

    pub fn name(&self) -> String {
        match self.streams.iter().find_map(|stream| stream.hold.as_ref()) {
            Some(hold) => hold.to_string(),
            None if self.missed_rate => format!("missed {}", show::round_count(self.rate_iops())),
            None if self.is_paced() => format!("at {}", show::round_count(self.rate_iops())),
            None => format!("QD {}", self.depth()),
        }
    }
}

/// Marks the points that missed their rates, given where each lies along the bottom.
pub(super) fn missed_marks<'a>(points: impl Iterator<Item = (f64, &'a CurvePoint<'a>)>) -> Series {
    let mut dots = Vec::new();
    for (x, point) in points.filter(|(_, point)| point.missed_rate) {
        for (metric, ..) in LINES {
            dots.extend(point.latency_ns(metric).map(|ns| SeriesPoint::at(x, ns)));
        }
    }
    Series::marks("rate missed, from due", ColorRole::Bad, '✗', dots)
}

/// The steps of one shape of load, each depth or rate once, as it last ran.
pub struct LoadCurve<'a> {
    pub shape: String,
    pub points: Vec<CurvePoint<'a>>,
    knee_share: Percent,
}

/// What the points of one curve have in common.
fn shape_of(step: &StepFigures, followed: &Followed) -> String {
    let streams = &step.first.streams;
    let shape = match followed.place_in(streams) {
        None => streams.iter().map(Stream::shape).collect::<Vec<_>>().join(" + "),
        Some(place) => {
            let mut others = Vec::new();
            for other in streams.iter().filter(|other| other.name != streams[place].name) {
                others.push(format!("{} {}", other.name, other.describe()));
            }
            format!("{} {} beside {}", streams[place].name, streams[place].shape(), others.join(" and "))
        }
    };
    load::in_power_state(shape, step.first.power_state)
}

impl<'a> LoadCurve<'a> {
    /// The one that ran last comes last.
    pub fn all(history: &'a TargetHistory, followed: &Followed) -> Vec<Self> {
        let mut by_shape = Gathered::new();
        for step in CurvePoint::steps(history) {
            by_shape.add(shape_of(step, followed), step);
        }
        let mut curves = Vec::new();
        for (shape, steps) in by_shape.lists.into_iter().rev() {
            let knee_share = history.knee_share_of(steps[0]);
            let mut by_push = BTreeMap::new();
            for step in steps {
                let point = CurvePoint::of(step, followed);
                by_push.entry(point.push()).or_insert(point);
            }
            curves.push(Self { shape, points: by_push.into_values().collect(), knee_share });
        }
        curves
    }

    /// The points that have no rate.
    fn depths(&self) -> Vec<&CurvePoint<'a>> {
        self.points.iter().filter(|point| !point.is_paced()).collect()
    }

    /// The lowest depth near enough to the peak, once a deeper one has shown that there is no more to be had.
    pub fn knee(&self) -> Option<&CurvePoint<'a>> {
        let knee = Knee::of(&self.depths(), self.knee_share, |point| (point.depth(), point.totals.iops()))?;
        knee.is_shown().then_some(knee.point)
    }

    /// `QD 32, 318k IOPS`.
    pub fn describe_knee(&self) -> Option<String> {
        self.knee().map(|point| format!("QD {}, {} IOPS", point.depth(), show::count(point.totals.iops())))
    }

    /// Rates and depths are joined apart.
    pub fn series(&self, name: &str, metric: Metric, ink: ColorRole, mark: char) -> Series {
        let dot =
            |point: &CurvePoint<'_>| Some(SeriesPoint::at(point.totals.iops(), point.latency_ns(metric)?));
        let runs = self
            .points
            .chunk_by(|a, b| a.is_paced() == b.is_paced())
            .map(|run| run.iter().filter_map(dot).collect());
        Series { name: name.into(), ink, shape: SeriesStyle::Marked(mark), runs: runs.collect() }
    }

    /// IOPS against depth, where the knee is the bend. Each depth gets an equal share of the axis.
    pub fn by_depth(&self, steps: usize) -> Chart {
        let depths = self.depths();
        let points = (0..).zip(&depths).map(|(place, step)| (f64::from(place), step.totals.iops()));
        let series = vec![Series::new("IOPS", ColorRole::Read, SeriesStyle::Marked('●'), points)];
        let places = (0..depths.len()).map(|place| place as f64).collect();
        let x = Axis::new(Scale::exact(-0.3, depths.len() as f64 - 0.7, places), |place| {
            depths[place as usize].depth().to_string()
        });
        let knee = self.knee().and_then(|knee| depths.iter().position(|point| std::ptr::eq(*point, knee)));
        let notes =
            Vec::from_iter(knee.map(|place| ChartNote::upright(place as f64, "knee", ColorRole::Good)));
        Chart { x, y: Axis::from_zero(reach(&series), steps, show::round_count), series, notes }
    }

    pub fn chart(&self, steps: usize) -> Chart {
        let knee = self.knee();
        let mut notes = Vec::new();
        for point in &self.points {
            let x = point.totals.iops();
            if knee.is_some_and(|knee| std::ptr::eq(knee, point)) {
                notes.insert(0, ChartNote::upright(x, format!("knee: {}", point.name()), ColorRole::Good));
            } else {
                let y = point.latency_ns(Metric::P50);
                notes.push(ChartNote { x, y, text: point.name(), ink: ColorRole::Faint });
            }
        }
        let mut series =
            Vec::from(LINES.map(|(metric, ink, mark)| self.series(metric.title(), metric, ink, mark)));
        series.push(missed_marks(self.points.iter().map(|point| (point.totals.iops(), point))));
        against_iops(series, notes, steps)
    }
}

pub fn against_iops(series: Vec<Series>, notes: Vec<ChartNote>, steps: usize) -> Chart {
    let x = Axis::from_zero(series.iter().flat_map(Series::dots).map(|dot| dot.x), steps, show::round_count);
    Chart { x, y: Axis::latency(reach(&series)), series, notes }
}
