//! Charts against time. Where a column stands for many points it keeps their least and greatest, so that a
//! stall cannot vanish.

use super::{Axis, Chart, Dot, Ink, Note, Series, Shape, reach};
use crate::record::{Action, EventKind, TICK};
use crate::timeline::{History, Point, SegmentHistory, TICKS_KEPT, Timeline};
use crate::units::scale::{self, Scale};
use crate::units::{Nanos, show};

/// Past this many in view, steps get no line of their own.
const STEP_LINES_LIMIT: usize = 40;

/// A stretch of one target's history, cut into columns.
pub struct Span<'a> {
    timeline: &'a Timeline,
    target: usize,
    pub points: Vec<&'a Point>,
    /// In seconds. The start is negative until the run is as long as the window.
    pub start: f64,
    pub end: f64,
    columns: usize,
    /// Labelled back from "now", and not from the start of the run.
    relative: bool,
    /// The y axes get about this many steps.
    pub steps: usize,
}

struct Sample {
    start: Nanos,
    end: Nanos,
    dot: (f64, f64, f64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reduce {
    Mean,
    /// Percentiles are never averaged: the line takes the last, and the spread has the rest.
    Last,
}

impl<'a> Span<'a> {
    /// The last `length` up to now, or with `None` the whole run.
    pub fn recent(
        timeline: &'a Timeline,
        target: usize,
        length: Option<Nanos>,
        columns: usize,
        steps: usize,
    ) -> Self {
        let (now, columns) = (timeline.now.as_secs(), columns.max(2));
        let width = length.map_or(now.max(10.0), Nanos::as_secs);
        // Moving by whole cells keeps the picture still, and the terminal's traffic low.
        let cell = width / (columns - 1) as f64 * 2.0;
        let end = if length.is_some() { (now / cell).ceil() * cell } else { width };
        let points = timeline.targets[target].points(Nanos::from_secs(end - width), timeline.now);
        Self { timeline, target, points, start: end - width, end, columns, relative: length.is_some(), steps }
    }

    pub fn of_points(
        timeline: &'a Timeline,
        target: usize,
        points: Vec<&'a Point>,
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
            steps,
        }
    }

    fn history(&self) -> &'a History {
        &self.timeline.targets[self.target]
    }

    pub fn x_axis(&self) -> Axis {
        let step =
            scale::time_step(Nanos::from_secs(self.end - self.start), (self.columns as u64 / 26).clamp(2, 8))
                .as_secs();
        let ticks: Vec<f64> = match self.relative {
            true => (0..=((self.end - self.start) / step + 1e-6) as u32)
                .rev()
                .map(|n| self.end - f64::from(n) * step)
                .collect(),
            false => ((self.start / step).ceil() as u64..=(self.end / step) as u64)
                .map(|n| n as f64 * step)
                .collect(),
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
    fn series(
        &self,
        name: &str,
        ink: Ink,
        shape: Shape,
        samples: impl Iterator<Item = Sample>,
        reach: Nanos,
        reduce: Reduce,
    ) -> Series {
        let column = (self.end - self.start) / (self.columns - 1) as f64;
        let (mut runs, mut weight, mut last_end) = (Vec::<Vec<Dot>>::new(), 0.0, None::<Nanos>);
        let snap = |at: Nanos| self.start + ((at.as_secs() - self.start) / column).round().max(0.0) * column;
        for Sample { start, end, dot: (y, low, high) } in
            samples.filter(|sample| sample.end.as_secs() >= self.start)
        {
            let (x, span) = (snap(end), (end - start).as_secs().max(1e-9));
            if last_end.replace(end).is_none_or(|last| start > last + reach.max(Nanos::from_secs(column))) {
                runs.push(vec![Dot { x: snap(start), y, low, high }]);
                weight = 0.0;
            }
            let Some(run) = runs.last_mut() else { continue };
            match run.last_mut().filter(|dot| dot.x == x) {
                Some(dot) => {
                    weight += span;
                    let y = if reduce == Reduce::Mean { dot.y + (y - dot.y) * span / weight } else { y };
                    *dot = Dot { x, y, low: dot.low.min(low), high: dot.high.max(high) };
                }
                None => {
                    // A value holds for its whole interval, so it begins where that does.
                    let held = Some(snap(start) + column)
                        .filter(|from| *from < x - column / 2.0 && reach == Nanos::ZERO);
                    run.extend(held.into_iter().chain([x]).map(|x| Dot { x, y, low, high }));
                    weight = span;
                }
            }
        }
        Series { name: name.into(), ink, shape, runs }
    }

    fn of(&self, of: impl Fn(&Point) -> Option<f32>) -> impl Iterator<Item = Sample> {
        self.points.iter().filter_map(move |point| {
            of(point).map(f64::from).map(|y| Sample { start: point.start, end: point.end, dot: (y, y, y) })
        })
    }

    /// Ticks, each smoothed over the few before it; or, past the time that they are kept, points.
    fn rate(
        &self,
        name: &str,
        ink: Ink,
        shape: Shape,
        of_tick: fn(&crate::record::Tick) -> f64,
        of_point: fn(&Point) -> (f32, f32, f32),
    ) -> Series {
        let ticks = &self.history().ticks;
        if !self.relative || self.end - self.start > (TICKS_KEPT - Nanos::secs(5)).as_secs() {
            // A sliver at a segment's edge holds too few I/Os to give a rate.
            let long = self.points.iter().filter(|point| point.end - point.start >= Nanos::millis(20));
            let samples = long.map(|point| (point, of_point(point))).map(|(point, (y, low, high))| Sample {
                start: point.start,
                end: point.end,
                dot: (y.into(), low.into(), high.into()),
            });
            return self.series(name, ink, shape, samples, Nanos::ZERO, Reduce::Mean);
        }
        let samples = ticks.iter().enumerate().map(|(index, tick)| {
            let last = |count: usize| ticks.range((index + 1).saturating_sub(count)..=index);
            let few = last(3).map(|tick| tick.ios()).sum::<u64>() < 150 && tick.oldest_us < 200_000;
            let over = last(if few { 10 } else { 3 });
            let y = over.clone().map(of_tick).sum::<f64>() / (over.len() as f64 * TICK.as_secs());
            Sample { start: tick.end - TICK, end: tick.end, dot: (y, y, y) }
        });
        self.series(name, ink, shape, samples, Nanos::ZERO, Reduce::Mean)
    }

    fn segments(&self) -> impl DoubleEndedIterator<Item = (usize, &'a SegmentHistory)> + Clone {
        let segments = &self.history().segments;
        let first =
            segments.partition_point(|each| each.segment.start.as_secs() <= self.start).saturating_sub(1);
        segments.iter().enumerate().skip(first)
    }

    /// Events, and where each step began. Only one chart of a stack needs the words.
    fn notes(&self, with_words: bool) -> Vec<Note> {
        let note = |at: Nanos, text: String, ink| Note {
            x: at.as_secs(),
            y: None,
            text: if with_words { text } else { String::new() },
            ink,
        };
        let events = self
            .timeline
            .events_of(self.target)
            .rev()
            .take_while(|moment| moment.at.as_secs() >= self.start)
            .filter_map(|moment| match moment.event.kind {
                EventKind::Note => Some(note(moment.at, moment.event.message.clone(), Ink::Plain)),
                kind @ (EventKind::Throttle | EventKind::Stall) => {
                    Some(note(moment.at, kind.name().into(), Ink::Warn))
                }
                kind @ (EventKind::Critical | EventKind::Error) => {
                    Some(note(moment.at, kind.name().into(), Ink::Bad))
                }
                _ => None,
            });
        let cliffs = self.segments().filter_map(|(_, each)| {
            Some(note(each.segment.start + each.cliff?.after, "cliff".into(), Ink::Warn))
        });
        let (all, few) =
            (&self.history().segments, self.segments().count() <= STEP_LINES_LIMIT.min(self.columns / 6));
        let steps = self.segments().rev().filter(|(index, _)| few && *index > 0);
        let steps = steps
            .map(|(index, each)| note(each.segment.start, what_changed(&all[index - 1], each), Ink::Faint));
        events
            .take(100)
            .chain(cliffs)
            .chain(steps)
            .filter(|note| (self.start..=self.end).contains(&note.x))
            .collect()
    }

    fn chart(&self, series: Vec<Series>, y: Axis, with_words: bool) -> Chart {
        Chart { x: self.x_axis(), y, series, notes: self.notes(with_words) }
    }

    /// What each segment asked for, as a level line.
    fn asked(&self, name: &str, of: impl Fn(&SegmentHistory) -> Option<f64>) -> Series {
        let ends = self.segments().skip(1).map(|(_, next)| next.segment.start).chain([self.timeline.now]);
        let level = |((_, each), end): ((usize, &SegmentHistory), Nanos)| {
            let y = of(each)?;
            Some(vec![
                Dot::at(each.segment.start.as_secs().max(self.start), y),
                Dot::at(end.as_secs().min(self.end), y),
            ])
        };
        let runs: Vec<_> = self.segments().zip(ends).filter_map(level).collect();
        Series {
            name: if runs.is_empty() { "" } else { name }.into(),
            ink: Ink::Faint,
            shape: Shape::Dashed,
            runs,
        }
    }

    pub fn iops(&self) -> Chart {
        let (reads, writes) =
            (self.points.iter().any(|p| p.read_iops > 0.0), self.points.iter().any(|p| p.write_iops > 0.0));
        let writes = writes || self.history().ticks.back().is_some_and(|tick| tick.write_ios > 0);
        let total = |p: &Point| (p.iops(), p.iops_range.0.min(p.iops()), p.iops_range.1.max(p.iops()));
        let (name, ink) = if writes && !reads {
            ("writes", Ink::Write)
        } else {
            (if writes { "all" } else { "reads" }, Ink::Read)
        };
        let mut series = vec![self.rate(name, ink, Shape::Area, |tick| tick.ios() as f64, total)];
        if reads && writes {
            let mut own = self.rate(
                "writes",
                Ink::Write,
                Shape::Area,
                |tick| tick.write_ios as f64,
                |p| (p.write_iops, p.write_iops, p.write_iops),
            );
            own.runs = own
                .runs
                .iter()
                .flat_map(|run| run.split(|dot| dot.high == 0.0))
                .filter(|run| !run.is_empty())
                .map(Vec::from)
                .collect();
            series.push(own);
        }
        // A rate far out of reach would flatten what was achieved.
        let top = scale::bounds(reach(&series)).map_or(0.0, |(_, high)| high);
        series.insert(0, self.asked("asked", |each| each.rate_iops().filter(|rate| *rate < top * 3.0)));
        self.chart(series.clone(), Axis::from_zero(reach(&series), self.steps, show::round_count), true)
    }

    pub fn latency(&self) -> Chart {
        type Line = (&'static str, Ink, fn(&Point) -> Option<f32>);
        let lines: &[Line] = match self.timeline.is_watch() {
            true => &[("mean", Ink::Median, |p| p.mean_ns)],
            false => &[
                ("max", Ink::Faint, |p| p.max_ns),
                ("p99 from due", Ink::Warn, |p| p.response_p99_ns.filter(|due| Some(due / 1.5) > p.p99_ns)),
                ("p99.9", Ink::FarTail, |p| p.p99_9_ns),
                ("p99", Ink::Tail, |p| p.p99_ns),
                ("p50", Ink::Median, |p| p.p50_ns),
            ],
        };
        let series = lines
            .iter()
            .map(|(name, ink, of)| self.series(name, *ink, Shape::Line, self.of(of), Nanos(1), Reduce::Last));
        let series: Vec<Series> = series.filter(|series| !series.runs.is_empty()).collect();
        let y = Axis::latency(reach(&series).filter(|ns| *ns > 0.0));
        self.chart(series, y, false)
    }

    pub fn depth(&self) -> Chart {
        let asked = self.asked("asked", |each| {
            Some(f64::from(each.depth())).filter(|depth| *depth > 0.0 && each.rate_iops().is_none())
        });
        let achieved = self.series(
            "achieved",
            Ink::Depth,
            Shape::Area,
            self.of(|p| Some(p.depth)),
            Nanos::ZERO,
            Reduce::Mean,
        );
        let series = vec![asked, achieved];
        self.chart(series.clone(), Axis::from_zero(reach(&series), self.steps, show::round_count), false)
    }

    /// Readings may be far apart, but where one is missing there is a gap.
    fn sensor(&self, name: &str, ink: Ink, of: fn(&Point) -> Option<f32>) -> Vec<Series> {
        let reach = self.timeline.info.telemetry_interval.unwrap_or(Nanos::SECOND).scaled(1.5);
        vec![self.series(name, ink, Shape::Area, self.of(of), reach, Reduce::Mean)]
    }

    pub fn temperature(&self) -> Chart {
        let mut series = self.sensor("temperature", Ink::Heat, |p| p.temperature_c);
        let (low, high) = scale::bounds(reach(&series)).unwrap_or((30.0, 40.0));
        let y = Axis::new(
            Scale::linear((low / 10.0 - 0.3).floor() * 10.0, (high / 10.0 + 0.1).ceil() * 10.0, self.steps),
            |c| format!("{c:.0} °C"),
        );
        let limit = self
            .history()
            .drives
            .first()
            .and_then(|drive| drive.info.warning_c)
            .filter(|limit| limit.0 <= y.scale.high);
        series.splice(
            0..0,
            limit.map(|limit| {
                Series::new(
                    "warning limit",
                    Ink::Warn,
                    Shape::Dashed,
                    [(self.start, limit.0), (self.end, limit.0)],
                )
            }),
        );
        self.chart(series, y, false)
    }

    pub fn power(&self) -> Chart {
        let series = self.sensor("power", Ink::Power, |p| p.power_w);
        self.chart(
            series.clone(),
            Axis::from_zero(reach(&series), self.steps, |watts| format!("{} W", show::trimmed(watts))),
            false,
        )
    }

    /// A share of the host, from 0 to 100%.
    pub fn share(&self, name: &str, of: fn(&Point) -> Option<f32>) -> Chart {
        let series =
            vec![self.series(name, Ink::Depth, Shape::Area, self.of(of), Nanos::millis(1500), Reduce::Mean)];
        self.chart(
            series,
            Axis::new(Scale::linear(0.0, 100.0, self.steps), |pct| format!("{pct:.0}%")),
            false,
        )
    }
}

/// The dials that differ, or else the step's name.
fn what_changed(before: &SegmentHistory, now: &SegmentHistory) -> String {
    use crate::load::dial::Dial;
    let ([old], [new], Action::Load) =
        (before.segment.streams.as_slice(), now.segment.streams.as_slice(), now.segment.action)
    else {
        return now.segment.label.clone();
    };
    let words = |dial: Dial| match dial.show(new) {
        (name @ ("QD" | "read" | "threads"), value) => format!("{name} {value}"),
        (_, value) => value,
    };
    let turned = Dial::ALL
        .into_iter()
        .filter(|dial| if *dial == Dial::Qd { old.qd != new.qd } else { dial.show(old) != dial.show(new) });
    Some(turned.map(words).collect::<Vec<_>>().join(" "))
        .filter(|words| (1..=20).contains(&words.len()))
        .unwrap_or_else(|| now.segment.label.clone())
}
