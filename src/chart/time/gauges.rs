//! Each quantity against time.

use super::{ColumnSummary, TimeWindow};
use crate::chart::{Axis, Chart, ColorRole, Series, SeriesPoint, SeriesStyle, reach};
use crate::figures::{Followed, SegmentFigures};
use crate::load::{self, Operation, Stream};
use crate::timeline::{IntervalPoint, PointValue};
use crate::units::scale::{self, Scale};
use crate::units::{Nanos, show};

impl<'a> TimeWindow<'a> {
    fn chart(&self, series: Vec<Series>, y: Axis, with_words: bool) -> Chart {
        Chart { x: self.x_axis(), y, series, notes: self.notes(with_words) }
    }

    /// What each segment asked for, as a level line.
    fn asked(&self, name: &str, of: impl Fn(&'a SegmentFigures) -> Option<f64>) -> Series {
        let ends = self.segments().iter().skip(1).map(|next| next.segment.start).chain([self.timeline.now]);
        let mut runs = Vec::new();
        for (each, end) in self.segments().iter().zip(ends) {
            let Some(y) = of(each) else { continue };
            let start = each.segment.start.as_secs().max(self.start);
            runs.push(vec![SeriesPoint::at(start, y), SeriesPoint::at(end.as_secs().min(self.end), y)]);
        }
        Series { name: name.into(), ink: ColorRole::Faint, shape: SeriesStyle::Dashed, runs }
    }

    /// The mean of a gauge in each column. `reach` is how far apart two readings may be and still be joined.
    fn gauge(&self, name: &str, ink: ColorRole, of: PointValue, reach: Nanos) -> Series {
        let runs = self.runs(self.samples(of), reach, ColumnSummary::Mean);
        Series { name: name.into(), ink, shape: SeriesStyle::Area, runs }
    }

    /// The operations that were done in this time.
    fn operations(&self) -> Vec<Operation> {
        let last_tick = if self.followed == Followed::All { self.history().ticks.back() } else { None };
        let was_done = |operation: &Operation| {
            self.points.iter().any(|point| point.iops_of(*operation) > 0.0)
                || last_tick.is_some_and(|tick| tick.ios_of(*operation) > 0)
        };
        Operation::ALL.into_iter().filter(was_done).collect()
    }

    /// The first series is the rate that was asked, and the second all the I/Os.
    pub fn iops(&self) -> Chart {
        let operations = self.operations();
        let total =
            |p: &IntervalPoint| (p.iops(), p.iops_range.0.min(p.iops()), p.iops_range.1.max(p.iops()));
        let (mut name, mut ink) = match operations.as_slice() {
            [] => ("reads".into(), ColorRole::Read),
            [only] => (format!("{}s", only.name()), ColorRole::of_operation(*only)),
            [first, ..] => ("all".into(), ColorRole::of_operation(*first)),
        };
        let latest = self.segments().iter().rev().find_map(|each| {
            let place = self.followed.place_in(&each.segment.streams)?;
            (!self.streams_in(each).is_empty()).then_some((&each.segment.streams, place))
        });
        if let Some((streams, place)) = latest {
            name.clone_from(&streams[place].name);
            ink = ColorRole::of_stream(streams, place);
        }
        let runs = self.rate(|tick| tick.ios() as f64, total);
        let mut series = vec![Series { name, ink, shape: SeriesStyle::Area, runs }];
        for &operation in operations.iter().skip(1) {
            let runs =
                self.rate(|tick| tick.ios_of(operation) as f64, |point| [point.iops_of(operation); 3].into());
            let stretches = runs.iter().flat_map(|run| run.split(|dot| dot.high == 0.0));
            series.push(Series {
                name: format!("{}s", operation.name()),
                ink: ColorRole::of_operation(operation),
                shape: if operation == Operation::Write { SeriesStyle::Area } else { SeriesStyle::Line },
                runs: stretches.filter(|run| !run.is_empty()).map(Vec::from).collect(),
            });
        }
        // A rate far out of reach would flatten what was achieved.
        let top = scale::bounds(reach(&series)).map_or(0.0, |(_, high)| high);
        let rate_of = |each| self.streams_in(each).iter().map(Stream::rate_iops).sum::<Option<f64>>();
        let asked = self.asked("asked", |each| rate_of(each).filter(|rate| *rate > 0.0 && *rate < top * 3.0));
        series.insert(0, asked);
        let y = Axis::from_zero(reach(&series), self.steps, show::round_count);
        self.chart(series, y, true)
    }

    /// The limit that a hold keeps on the stream that is followed.
    fn held_limit(&self, each: &'a SegmentFigures) -> Option<f64> {
        let streams = &each.segment.streams;
        let turned = streams.iter().position(|stream| stream.hold.is_some())?;
        let [followed] = self.streams_in(each) else { return None };
        let is_protected = streams[load::protected_by(streams, turned)?].name == followed.name;
        is_protected.then_some(streams[turned].hold.as_ref()?.latency().0 as f64)
    }

    pub fn latency(&self) -> Chart {
        type GaugeLine = (&'static str, ColorRole, PointValue);
        let lines: &[GaugeLine] = if self.timeline.has_only_counters() {
            &[("mean", ColorRole::Median, |p| p.mean_ns)]
        } else {
            &[
                ("max", ColorRole::Faint, |p| p.max_ns),
                ("p99 from due", ColorRole::Warn, |p| {
                    p.response_p99_ns.filter(|due| Some(due / 1.5) > p.p99_ns)
                }),
                ("p99.9", ColorRole::FarTail, |p| p.p99_9_ns),
                ("p99", ColorRole::Tail, |p| p.p99_ns),
                ("p50", ColorRole::Median, |p| p.p50_ns),
            ]
        };
        let limit = self.asked("limit", |each| self.held_limit(each));
        let mut series = vec![Series { ink: ColorRole::Good, ..limit }];
        for &(name, ink, of) in lines {
            let runs = self.runs(self.samples(of), Nanos(1), ColumnSummary::Last);
            series.push(Series { name: name.into(), ink, shape: SeriesStyle::Line, runs });
        }
        series.retain(|series| !series.is_empty());
        let y = Axis::latency(reach(&series).filter(|ns| *ns > 0.0));
        self.chart(series, y, false)
    }

    pub fn depth(&self) -> Chart {
        let asked = self.asked("asked", |each| {
            let streams = self.streams_in(each);
            let depth: u32 = streams.iter().map(Stream::depth).sum();
            (depth > 0 && !streams.iter().any(Stream::is_paced)).then_some(depth.into())
        });
        let series = vec![asked, self.gauge("achieved", ColorRole::Depth, |p| Some(p.depth), Nanos::ZERO)];
        let y = Axis::from_zero(reach(&series), self.steps, show::round_count);
        self.chart(series, y, false)
    }

    /// Readings may be far apart, but where one is missing there is a gap.
    fn sensor(&self, name: &str, ink: ColorRole, of: PointValue) -> Vec<Series> {
        let reach = self.timeline.info.telemetry_interval.unwrap_or(Nanos::SECOND).scaled(1.5);
        vec![self.gauge(name, ink, of, reach)]
    }

    pub fn temperature(&self) -> Chart {
        let mut series = self.sensor("temperature", ColorRole::Heat, |p| p.temperature_c);
        let (low, high) = scale::bounds(reach(&series)).unwrap_or((30.0, 40.0));
        let y = Axis::new(
            Scale::linear((low / 10.0 - 0.3).floor() * 10.0, (high / 10.0 + 0.1).ceil() * 10.0, self.steps),
            |c| format!("{c:.0} °C"),
        );
        if let Some(limit) = self.history().drives.first().and_then(|drive| drive.info.warning_c)
            && limit.0 <= y.scale.high
        {
            series.insert(0, Series::level("warning limit", ColorRole::Warn, self.start, self.end, limit.0));
        }
        self.chart(series, y, false)
    }

    pub fn power(&self) -> Chart {
        let series = self.sensor("power", ColorRole::Power, |p| p.power_w);
        let y = Axis::from_zero(reach(&series), self.steps, |watts| format!("{} W", show::trimmed(watts)));
        self.chart(series, y, false)
    }

    /// Each figure is over the time since the one before, however long that is.
    pub fn write_amplification(&self) -> Chart {
        let figures =
            self.gauge("write amplification", ColorRole::Write, |p| p.write_amplification, Nanos::NEVER);
        let series = vec![Series { shape: SeriesStyle::Line, ..figures }];
        let y = Axis::from_zero(reach(&series), self.steps, |factor| format!("{}x", show::trimmed(factor)));
        self.chart(series, y, false)
    }

    /// A share of the host, from 0 to 100%.
    pub fn share(&self, name: &str, of: PointValue) -> Chart {
        let y = Axis::new(Scale::linear(0.0, 100.0, self.steps), |pct| format!("{pct:.0}%"));
        self.chart(vec![self.gauge(name, ColorRole::Depth, of, Nanos::millis(1500))], y, false)
    }
}
