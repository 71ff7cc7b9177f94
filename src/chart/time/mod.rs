//! Charts against time. Where a column stands for many points it keeps their least and greatest, so that a
//! stall cannot vanish.

mod gauges;
mod notes;

use super::{Axis, SeriesPoint};
use crate::figures::{Followed, SegmentFigures};
use crate::load::Stream;
use crate::record::{TICK, Tick};
use crate::timeline::{IntervalPoint, PointValue, TICKS_KEPT, TargetHistory, Timeline};
use crate::units::Nanos;
use crate::units::scale::{self, Scale};

const LEAST_WIDTH_S: f64 = 4.0;
const GROWTH: f64 = 1.1;

/// A stretch of one target's history, cut into columns.
pub struct TimeWindow<'a> {
    timeline: &'a Timeline,
    target: usize,
    pub points: Vec<&'a IntervalPoint>,
    /// In seconds. The start is negative until the run is as long as the window.
    pub start: f64,
    pub end: f64,
    columns: usize,
    /// Labelled back from "now", and not from the start of the run.
    relative: bool,
    /// It reaches up to now, where the ticks are.
    is_recent: bool,
    /// The y axes get about this many steps.
    pub steps: usize,
    /// Whose `points` these are.
    followed: Followed,
}

struct TimeSample {
    start: Nanos,
    end: Nanos,
    dot: (f64, f64, f64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ColumnSummary {
    Mean,
    /// Percentiles are never averaged: the line takes the last, and the spread has the rest.
    Last,
}

impl<'a> TimeWindow<'a> {
    /// The last `length` up to now, or with `None` the whole run.
    pub fn recent(
        timeline: &'a Timeline,
        target: usize,
        length: Option<Nanos>,
        columns: usize,
        steps: usize,
    ) -> Self {
        let now = timeline.now.as_secs();
        let columns = columns.max(2);
        // It grows in steps, for the same reason as a window moves by whole cells.
        let whole_run = LEAST_WIDTH_S * GROWTH.powf((now / LEAST_WIDTH_S).max(1.0).log(GROWTH).ceil());
        let width = length.map_or(whole_run, Nanos::as_secs);
        // Moving by whole cells keeps the picture still, and the terminal's traffic low.
        let cell = width / (columns - 1) as f64 * 2.0;
        let end = if length.is_some() { (now / cell).ceil() * cell } else { width };
        let points = timeline.targets[target].points(Nanos::from_secs(end - width), timeline.now);
        let window = Self::of_points(timeline, target, points, columns, steps);
        Self { start: end - width, end, relative: length.is_some(), is_recent: true, ..window }
    }

    pub fn of_points(
        timeline: &'a Timeline,
        target: usize,
        points: Vec<&'a IntervalPoint>,
        columns: usize,
        steps: usize,
    ) -> Self {
        let (start, end) =
            scale::bounds(points.iter().flat_map(|point| [point.start.as_secs(), point.end.as_secs()]))
                .unwrap_or((0.0, 1.0));
        Self {
            timeline,
            target,
            points,
            start: start.floor(),
            end: end.max(start + 1.0),
            columns: columns.max(2),
            relative: false,
            is_recent: false,
            followed: Followed::All,
            steps,
        }
    }

    /// The same time, of one stream. A stream that is named has no points from before it was added.
    pub fn following(mut self, followed: &Followed) -> Self {
        let history = self.history();
        if !self.segments().iter().any(|each| each.segment.streams.len() > 1) {
            return self;
        }
        if let Followed::Named(name) = followed {
            self.points.retain(|point| history.streams_at(point).iter().any(|stream| stream.name == *name));
        }
        for point in &mut self.points {
            *point = history.part_of(point, followed);
        }
        self.followed = followed.clone();
        self
    }

    /// What the segment had of the stream that is followed.
    fn streams_in(&self, each: &'a SegmentFigures) -> &'a [Stream] {
        match (&self.followed, self.followed.streams_in(&each.segment.streams)) {
            (Followed::Named(name), [only]) if only.name != *name => &[],
            (_, streams) => streams,
        }
    }

    fn history(&self) -> &'a TargetHistory {
        &self.timeline.targets[self.target]
    }

    pub fn x_axis(&self) -> Axis {
        let step = scale::time_step(
            Nanos::from_secs(self.end - self.start),
            (self.columns as u64 / 26).clamp(if self.relative { 2 } else { 3 }, 8),
        )
        .as_secs();
        let ticks: Vec<f64> = if self.relative {
            (0..=((self.end - self.start) / step + 1e-6) as u32)
                .rev()
                .map(|n| self.end - f64::from(n) * step)
                .collect()
        } else {
            ((self.start / step).ceil() as u64..=(self.end / step) as u64).map(|n| n as f64 * step).collect()
        };
        Axis::new(Scale::exact(self.start, self.end, ticks), |at| {
            match Nanos::from_secs((self.end - at).round()) {
                _ if !self.relative => Nanos::from_secs(at).clock(),
                Nanos::ZERO => "now".into(),
                ago if ago < Nanos::secs(120) => format!("-{} s", ago.as_secs()),
                ago => format!("-{ago}"),
            }
        })
    }

    /// `reach` is how far apart two samples may be and still be joined.
    fn runs(
        &self,
        samples: impl Iterator<Item = TimeSample>,
        reach: Nanos,
        reduce: ColumnSummary,
    ) -> Vec<Vec<SeriesPoint>> {
        let column = (self.end - self.start) / (self.columns - 1) as f64;
        let mut runs = Vec::<Vec<SeriesPoint>>::new();
        let mut weight = 0.0;
        let mut last_end = None::<Nanos>;
        let snap = |at: Nanos| self.start + ((at.as_secs() - self.start) / column).round().max(0.0) * column;
        for TimeSample { start, end, dot: (y, low, high) } in
            samples.filter(|sample| sample.end.as_secs() >= self.start)
        {
            let x = snap(end);
            let span = (end - start).as_secs().max(1e-9);
            if last_end.replace(end).is_none_or(|last| start > last + reach.max(Nanos::from_secs(column))) {
                runs.push(vec![SeriesPoint { x: snap(start), y, low, high }]);
                weight = 0.0;
            }
            let Some(run) = runs.last_mut() else { continue };
            match run.last_mut().filter(|dot| dot.x == x) {
                Some(dot) => {
                    weight += span;
                    let y =
                        if reduce == ColumnSummary::Mean { dot.y + (y - dot.y) * span / weight } else { y };
                    *dot = SeriesPoint { x, y, low: dot.low.min(low), high: dot.high.max(high) };
                }
                None => {
                    // A value holds for its whole interval, so it begins where that does.
                    let held = Some(snap(start) + column)
                        .filter(|from| *from < x - column / 2.0 && reach == Nanos::ZERO);
                    run.extend(held.into_iter().chain([x]).map(|x| SeriesPoint { x, y, low, high }));
                    weight = span;
                }
            }
        }
        runs
    }

    fn samples(&self, of: PointValue) -> impl Iterator<Item = TimeSample> {
        self.points.iter().filter_map(move |point| {
            let y = f64::from(of(point)?);
            Some(TimeSample { start: point.start, end: point.end, dot: (y, y, y) })
        })
    }

    /// Ticks, each smoothed over the few before it; or, past the time that they are kept, points.
    fn rate(
        &self,
        of_tick: impl Fn(&Tick) -> f64,
        of_point: impl Fn(&IntervalPoint) -> (f32, f32, f32),
    ) -> Vec<Vec<SeriesPoint>> {
        let ticks = &self.history().ticks;
        let has_ticks = self.is_recent && self.end - self.start <= (TICKS_KEPT - Nanos::secs(5)).as_secs();
        // Ticks do not tell streams apart.
        if !has_ticks || self.followed != Followed::All {
            let long = self.points.iter().filter(|point| point.end - point.start >= super::SLIVER);
            let samples = long.map(|point| (point, of_point(point))).map(|(point, (y, low, high))| {
                TimeSample { start: point.start, end: point.end, dot: (y.into(), low.into(), high.into()) }
            });
            return self.runs(samples, Nanos::ZERO, ColumnSummary::Mean);
        }
        let samples = ticks.iter().enumerate().map(|(index, tick)| {
            let last = |count: usize| ticks.range((index + 1).saturating_sub(count)..=index);
            let few = last(3).map(|tick| tick.ios()).sum::<u64>() < 150 && tick.oldest_us < 200_000;
            let over = last(if few { 10 } else { 3 });
            let y = over.clone().map(&of_tick).sum::<f64>() / (over.len() as f64 * TICK.as_secs());
            TimeSample { start: tick.end - TICK, end: tick.end, dot: (y, y, y) }
        });
        self.runs(samples, Nanos::ZERO, ColumnSummary::Mean)
    }

    fn segments(&self) -> &'a [SegmentFigures] {
        let segments = &self.history().segments;
        let begun = segments.partition_point(|each| each.segment.start.as_secs() <= self.start);
        &segments[begun.saturating_sub(1)..]
    }
}
