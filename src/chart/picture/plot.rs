//! Puts lines of figures on axes.

use super::{Drawing, Picture, Tip};
use crate::chart::{Axis, Chart, ChartNote, ColorRole, Series, SeriesPoint, SeriesStyle};
use crate::compare::Subject;
use crate::load::Metric;
use crate::record::{LimitOutcome, Table};
use crate::units::scale::{self, Scale};
use crate::units::{Nanos, show};
use std::collections::{HashMap, HashSet};

/// Past this many dots, marks would run together.
const MARKED_LIMIT: usize = 40;
const TIPS_OF_LINE: usize = 80;
/// Figures that differ by more than this get a logarithmic axis.
const LINEAR_RANGE: f64 = 100.0;
const MARKS: [char; 4] = ['●', '■', '▲', '◆'];

/// What goes along the bottom.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Along {
    /// Each `x_words` has an equal share.
    #[default]
    Names,
    Number,
    Seconds,
    /// In seconds of Unix time.
    Dates,
}

pub struct Dot {
    /// Among names, it only gives their order.
    pub x: f64,
    pub x_words: String,
    /// In the metric's unit.
    pub y: f64,
    pub missed_rate: bool,
    pub is_estimate: bool,
}

impl Dot {
    pub fn new(x: f64, x_words: String, y: f64) -> Self {
        Self { x, x_words, y, missed_rate: false, is_estimate: false }
    }
}

pub struct Line {
    pub name: String,
    pub ink: ColorRole,
    pub mark: char,
    pub dots: Vec<Dot>,
}

impl Line {
    pub fn nth(place: usize, name: String, ink: ColorRole) -> Self {
        let mark = MARKS.get(place).copied().unwrap_or(char::from(b'a' + (place % 26) as u8));
        Self { name, ink, mark, dots: Vec::new() }
    }

    pub fn of_drive(subject: &Subject<'_>) -> Self {
        let mark = subject.letter.chars().last().unwrap_or('●');
        Self { name: subject.name.clone(), ink: ColorRole::nth(subject.place), mark, dots: Vec::new() }
    }
}

pub fn ink_of(metric: Metric) -> ColorRole {
    match metric {
        Metric::Mean => ColorRole::Depth,
        Metric::P50 => ColorRole::Median,
        Metric::P90 | Metric::P95 | Metric::FlushP99 => ColorRole::Good,
        Metric::P99 | Metric::P99_5 | Metric::ResponseP99 => ColorRole::Tail,
        Metric::P99_9 => ColorRole::Heat,
        Metric::P99_99 | Metric::Max => ColorRole::FarTail,
        Metric::P99_999 | Metric::P99_9999 => ColorRole::Trim,
        Metric::Watts | Metric::IopsPerWatt | Metric::BandwidthPerWatt => ColorRole::Power,
        Metric::Iops | Metric::Bandwidth | Metric::MbPerS => ColorRole::Read,
    }
}

/// From a metric's unit to its axis', which has latencies in nanoseconds.
pub fn on_axis(metric: Option<Metric>, value: f64) -> f64 {
    if metric.is_some_and(Metric::is_latency) { value * 1e3 } else { value }
}

/// `None` for a share of the I/Os.
pub fn axis_of(metric: Option<Metric>, values: &[f64], steps: usize) -> Axis {
    let label = |value: f64| match metric {
        Some(Metric::Bandwidth) if value > 0.0 => show::round_bandwidth(value),
        Some(Metric::Watts) => format!("{} W", show::trimmed(value)),
        Some(Metric::BandwidthPerWatt) => show::trimmed(value / 1e6),
        Some(_) => show::round_count(value),
        None => format!("{}%", show::trimmed(value)),
    };
    match scale::bounds(values.iter().copied()) {
        _ if metric.is_some_and(Metric::is_latency) => Axis::latency(values.iter().copied()),
        Some((low, high)) if low >= 1.0 && high > low * LINEAR_RANGE => {
            Axis::new(Scale::decades(low, high), label)
        }
        _ => Axis::from_zero(values.iter().copied(), steps, label),
    }
}

fn axis_of_dates(first: f64, last: f64) -> Axis {
    let margin = ((last - first) * 0.03).max(0.5);
    let step = scale::time_step(Nanos::from_secs(last - first), 6).as_secs();
    let steps = ((first - margin) / step).ceil() as i64..=((last + margin) / step).floor() as i64;
    let ticks = steps.map(|count| count as f64 * step).collect();
    let form = match step {
        ..60.0 => "%b %-d %H:%M:%S",
        ..86_400.0 => "%b %-d %H:%M",
        _ => "%Y-%m-%d",
    };
    let label =
        |at: f64| jiff::Timestamp::from_second(at as i64).unwrap_or_default().strftime(form).to_string();
    Axis::new(Scale::exact(first - margin, last + margin, ticks), label)
}

#[derive(Default)]
pub struct Plot {
    pub title: String,
    pub x_title: String,
    pub along: Along,
    /// `None` for a share of the I/Os.
    pub metric: Option<Metric>,
    pub lines: Vec<Line>,
    pub limit: Option<f64>,
    /// Each is at the dots that have these `x_words`, or failing that at this `x`.
    pub notes: Vec<(Dot, String, ColorRole)>,
}

impl Plot {
    pub fn new(title: String, x_title: &str, along: Along, metric: Option<Metric>) -> Self {
        Self { title, x_title: x_title.into(), along, metric, ..Self::default() }
    }

    /// The line that has this one's name. If there is none, this one is added.
    pub fn line_named_as(&mut self, line: Line) -> &mut Line {
        let place = self.lines.iter().position(|known| known.name == line.name).unwrap_or(self.lines.len());
        if place == self.lines.len() {
            self.lines.push(line);
        }
        &mut self.lines[place]
    }

    /// Puts a line on the plot that has this one's title. If there is none, this one is added.
    pub fn add_to(self, plots: &mut Vec<Self>, line: Line) {
        let place = plots.iter().position(|known| known.title == self.title).unwrap_or(plots.len());
        if place == plots.len() {
            plots.push(self);
        }
        plots[place].lines.push(line);
    }

    fn dots(&self) -> impl Iterator<Item = &Dot> {
        self.lines.iter().flat_map(|line| &line.dots)
    }

    fn names(&self) -> Vec<&str> {
        let mut dots: Vec<&Dot> = self.dots().collect();
        dots.sort_by(|a, b| a.x.total_cmp(&b.x));
        let mut seen = HashSet::new();
        dots.into_iter().map(|dot| dot.x_words.as_str()).filter(|name| seen.insert(*name)).collect()
    }

    fn x_axis(&self, names: &[&str], steps: usize) -> Axis {
        let end = self.dots().map(|dot| dot.x).fold(0.0, f64::max);
        match self.along {
            Along::Names => {
                let places = (0..names.len()).map(|place| place as f64).collect();
                Axis::new(Scale::exact(-0.4, names.len() as f64 - 0.6, places), |place| {
                    names[place as usize].into()
                })
            }
            Along::Number => Axis::from_zero([end], steps + 1, show::round_count),
            Along::Seconds => {
                let step = scale::time_step(Nanos::from_secs(end), 6).as_secs();
                let ticks = (0..=(end / step) as u32).map(|count| f64::from(count) * step).collect();
                Axis::new(Scale::exact(0.0, end, ticks), |at| Nanos::from_secs(at).clock())
            }
            Along::Dates => axis_of_dates(self.dots().map(|dot| dot.x).fold(end, f64::min), end),
        }
    }

    fn table(&self, names: &[&str]) -> Table {
        let unnamed = self.metric.map_or("share", Metric::title);
        let titles = self.lines.iter().map(|line| if line.name.is_empty() { unnamed } else { &line.name });
        let mut table = Table::new([self.x_title.as_str()].into_iter().chain(titles));
        let mut columns = Vec::new();
        for line in &self.lines {
            let by_name: HashMap<&str, &Dot> =
                line.dots.iter().map(|dot| (dot.x_words.as_str(), dot)).collect();
            columns.push(by_name);
        }
        for name in names {
            let shown =
                |dot: &&Dot| show::estimate_if(dot.is_estimate, LimitOutcome::show(self.metric, Some(dot.y)));
            let cells = columns.iter().map(|column| show::or_unknown(column.get(name), shown));
            table.rows.push([(*name).to_owned()].into_iter().chain(cells).collect());
        }
        table
    }

    fn tip(&self, line: &Line, dot: &Dot) -> String {
        let value = self.metric.map_or(format!("{:.2}%", dot.y), |metric| metric.with_unit(dot.y));
        let value = show::estimate_if(dot.is_estimate, value);
        let missed = if dot.missed_rate { ", rate missed" } else { "" };
        let whose = if line.name.is_empty() { String::new() } else { format!("{}, ", line.name) };
        let along = if self.along == Along::Dates { "on" } else { &self.x_title };
        format!("{whose}{along} {}: {value}{missed}", dot.x_words)
    }

    /// `None` if nothing in it was measured.
    pub fn picture(mut self, steps: usize) -> Option<Picture> {
        self.lines.retain(|line| !line.dots.is_empty());
        self.lines.first()?;
        let names = if self.along == Along::Names { self.names() } else { Vec::new() };
        let places: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let point = |dot: &Dot| {
            let x = places.get(dot.x_words.as_str()).map_or(dot.x, |place| *place as f64);
            SeriesPoint::at(x, on_axis(self.metric, dot.y))
        };
        let x = self.x_axis(&names, steps);
        let mut series = Vec::new();
        if let Some(limit) = self.limit {
            let y = on_axis(self.metric, limit);
            series.push(Series::level("limit", ColorRole::Bad, x.scale.low, x.scale.high, y));
        }
        let mut tips = Vec::new();
        for line in &self.lines {
            let mut points: Vec<SeriesPoint> = line.dots.iter().map(point).collect();
            if self.along == Along::Names {
                points.sort_by(|a, b| a.x.total_cmp(&b.x));
            }
            let shape =
                if points.len() <= MARKED_LIMIT { SeriesStyle::Marked(line.mark) } else { SeriesStyle::Line };
            series.push(Series { name: line.name.clone(), ink: line.ink, shape, runs: vec![points] });
            for dot in line.dots.iter().step_by(line.dots.len().div_ceil(TIPS_OF_LINE)) {
                let SeriesPoint { x, y, .. } = point(dot);
                tips.push(Tip { x, y, text: self.tip(line, dot) });
            }
        }
        let missed = self.dots().filter(|dot| dot.missed_rate).map(point);
        series.push(Series::marks("rate missed", ColorRole::Bad, '✗', missed));
        let notes =
            self.notes.iter().map(|(dot, text, ink)| ChartNote::upright(point(dot).x, text, *ink)).collect();
        let values: Vec<f64> = series.iter().flat_map(Series::dots).map(|dot| dot.y).collect();
        let y = if self.along == Along::Dates && self.metric.is_some_and(Metric::is_latency) {
            // Decades would hide a drift of some percent.
            Axis::from_zero(values, steps, show::round_latency)
        } else {
            axis_of(self.metric, &values, steps)
        };
        let chart = Chart { x, y, series, notes };
        let table = self.table(&names);
        let axes = [self.x_title, self.metric.map_or("share of I/Os", Metric::quantity).into()];
        Some(Picture { title: self.title, drawing: Drawing::Lines(chart, tips), axes, table })
    }
}
