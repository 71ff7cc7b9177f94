//! One stream's latency against another's rate.

use super::load::{CurvePoint, LINES, missed_marks};
use super::{Axis, Chart, ColorRole, Series, SeriesStyle, reach};
use crate::figures::{Followed, LoadIdentity, StepFigures};
use crate::load::{Metric, Stream};
use crate::record::Table;
use crate::timeline::TargetHistory;
use crate::units::{Bytes, Rate, show};

/// In a report.
const CURVE_LIMIT: usize = 12;

struct InterferencePoint<'a> {
    victim: CurvePoint<'a>,
    /// `None` where the victim ran without it.
    other: Option<&'a Stream>,
    /// What the other stream achieved, in the curve's unit.
    rate: f64,
}

/// The steps that differ only in how hard one stream pushes, each as it last ran.
pub struct InterferenceCurve<'a> {
    victim: &'a Stream,
    other: &'a Stream,
    /// Lowest rate first.
    points: Vec<InterferencePoint<'a>>,
}

/// Its streams but for one.
fn besides(history: &TargetHistory, step: &StepFigures, name: &str) -> LoadIdentity {
    let others = step.first.streams.iter().filter(|stream| stream.name != name);
    LoadIdentity::of_streams(others, &history.info.geometry())
}

fn counts_bytes(stream: &Stream) -> bool {
    matches!(stream.rate, Some(Rate::BytesPerS(_))) || (stream.block >= Bytes::kib(64) && stream.moves_data())
}

fn reads_nothing(step: &StepFigures) -> bool {
    step.has_read_unwritten()
}

impl<'a> InterferenceCurve<'a> {
    /// The curve that a step lies on. `victim` and `other` are places in its load.
    pub fn through(history: &'a TargetHistory, step: &'a StepFigures, victim: usize, other: usize) -> Self {
        let victim = &step.first.streams[victim];
        let other = &step.first.streams[other];
        let followed = Followed::Named(victim.name.clone());
        let rest = besides(history, step, &other.name);
        let mut points: Vec<InterferencePoint<'a>> = Vec::new();
        for each in CurvePoint::steps(history) {
            let place = each.first.streams.iter().position(|stream| stream.name == other.name);
            let its_other = place.map(|place| &each.first.streams[place]);
            let is_on_curve = !each.has_unmet_hold()
                && each.first.power_state == step.first.power_state
                && its_other.is_none_or(|its| its.shape() == other.shape() && its.delay.is_none())
                && besides(history, each, &other.name) == rest;
            if !is_on_curve
                || points.iter().any(|known| known.other.map(Stream::push) == its_other.map(Stream::push))
            {
                continue;
            }
            let achieved = place.map(|place| each.quoted().over_own_time(place)).unwrap_or_default();
            let rate = if counts_bytes(other) { achieved.bytes_per_s() } else { achieved.iops() };
            points.push(InterferencePoint {
                victim: CurvePoint::of(each, &followed),
                other: its_other,
                rate,
            });
        }
        // A step that read empty blocks cannot be held against one that did not.
        if !reads_nothing(step) {
            points.retain(|point| !reads_nothing(point.victim.step));
        }
        points.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        Self { victim, other, points }
    }

    /// Each load's first stream against each of the others, where that has two points or more.
    pub fn all(history: &'a TargetHistory) -> Vec<Self> {
        let mut curves: Vec<Self> = Vec::new();
        for step in CurvePoint::steps(history).take(CURVE_LIMIT * 10) {
            for other in 1..step.first.streams.len() {
                let has_step = |curve: &Self| {
                    curve.other.name == step.first.streams[other].name
                        && curve.other.shape() == step.first.streams[other].shape()
                        && curve.points.iter().any(|point| {
                            besides(history, point.victim.step, &curve.other.name)
                                == besides(history, step, &curve.other.name)
                        })
                };
                if curves.len() < CURVE_LIMIT && !curves.iter().any(has_step) {
                    curves.push(Self::through(history, step, 0, other));
                }
            }
        }
        curves.retain(|curve| curve.points.len() > 1);
        curves.reverse();
        curves
    }

    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    /// `main's latency against writer's rate`.
    pub fn heading(&self) -> String {
        format!("{}'s latency against {}'s rate", self.victim.name, self.other.name)
    }

    pub fn title(&self) -> String {
        let Self { victim, other, .. } = self;
        format!("{} {} beside {} {}", victim.name, victim.describe(), other.name, other.shape())
    }

    fn show_rate(&self, rate: f64) -> String {
        if counts_bytes(self.other) { show::bandwidth(rate) } else { format!("{} IOPS", show::count(rate)) }
    }

    /// The p99 that the others are held against: without the other stream, or else at its lowest rate.
    fn first_p99(&self) -> Option<f64> {
        self.points.first()?.victim.latency_ns(Metric::P99)
    }

    pub fn describe_doubling(&self) -> String {
        let (Some(first), [lowest, .., highest]) = (self.first_p99(), self.points.as_slice()) else {
            return format!("turn {}'s rate for more points", self.other.name);
        };
        if lowest.victim.missed_rate {
            let beside = if lowest.other.is_some() {
                format!("beside {}", self.show_rate(lowest.rate))
            } else {
                "alone".into()
            };
            return format!("{}'s rate is more than the drive can do, even {beside}", self.victim.name);
        }
        let mut from = match lowest.other {
            None => format!("{} alone", show::latency(first)),
            Some(_) => format!("{} at {}", show::latency(first), self.show_rate(lowest.rate)),
        };
        if self.points.iter().any(|point| reads_nothing(point.victim.step)) {
            from += " on unwritten blocks";
        }
        let has_doubled =
            |point: &InterferencePoint<'_>| point.victim.latency_ns(Metric::P99) >= Some(first * 2.0);
        let rate = |point: &InterferencePoint<'_>| self.show_rate(point.rate);
        match self.points.windows(2).find(|pair| has_doubled(&pair[1])) {
            Some([_, above]) if above.victim.missed_rate => {
                format!(
                    "beside {}, {}'s rate is more than the drive can do; p99 was {from}",
                    rate(above),
                    self.victim.name
                )
            }
            Some([below, above]) if below.other.is_none() => {
                format!("p99 doubles at or under {}, from {from}", rate(above))
            }
            Some([below, above]) => {
                format!("p99 doubles between {} and {}, from {from}", rate(below), rate(above))
            }
            _ => format!("p99 has not doubled at {}, from {from}", rate(highest)),
        }
    }

    /// The place among its points of the one that ran last.
    pub fn latest(&self) -> usize {
        (0..self.points.len()).max_by_key(|place| self.points[*place].victim.step.first.id).unwrap_or(0)
    }

    pub fn table(&self) -> Table {
        let mut table = Table::new([self.other.name.as_str(), "IOPS", "p50", "p99", "p99 ×", "p99.9", "max"]);
        for point in &self.points {
            let cell = |metric: Metric| metric.cell(&point.victim.totals);
            let growth = point.victim.latency_ns(Metric::P99).zip(self.first_p99());
            let missed = if point.victim.missed_rate { " ✗" } else { "" };
            table.rows.push(vec![
                point.other.map_or("none".into(), |_| self.show_rate(point.rate)),
                cell(Metric::Iops) + missed,
                cell(Metric::P50),
                cell(Metric::P99),
                show::or_unknown(growth, |(p99, first)| show::digits3(p99 / first)),
                cell(Metric::P99_9),
                cell(Metric::Max),
            ]);
        }
        table
    }

    pub fn chart(&self, steps: usize) -> Chart {
        let label = if counts_bytes(self.other) { show::round_bandwidth } else { show::round_count };
        let x = Axis::from_zero(self.points.iter().map(|point| point.rate), steps, label);
        let mut series = Vec::new();
        if let Some(first) = self.first_p99() {
            let level = [(x.scale.low, first * 2.0), (x.scale.high, first * 2.0)];
            series.push(Series::new("twice the first p99", ColorRole::Faint, SeriesStyle::Dashed, level));
        }
        for (metric, ink, mark) in LINES {
            let dots =
                self.points.iter().filter_map(|point| Some((point.rate, point.victim.latency_ns(metric)?)));
            series.push(Series::new(metric.title(), ink, SeriesStyle::Marked(mark), dots));
        }
        series.push(missed_marks(self.points.iter().map(|point| (point.rate, &point.victim))));
        Chart { x, y: Axis::latency(reach(&series)), series, notes: Vec::new() }
    }
}
