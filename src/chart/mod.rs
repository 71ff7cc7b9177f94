//! Charts, described once and drawn either in a terminal's cells or as SVG.
//!
//! [`time`], [`load`], [`interference`], [`distribution`], [`settling`] and [`spikes`] each describe charts from a timeline,
//! and [`picture`] those that a plan asks for. [`cells`] draws a description in a
//! terminal, and a report draws the same one as SVG.

mod cells;
pub mod distribution;
pub mod interference;
pub mod load;
pub mod picture;
pub mod settling;
pub mod spikes;
pub mod time;

use crate::load::{Operation, Stream};
use crate::units::scale::{self, Scale};
use crate::units::{Nanos, show};
use ratatui::style::{Color, Style};

/// A sliver at a segment's edge holds too few I/Os to give a rate.
const SLIVER: Nanos = Nanos::millis(20);

/// One colour for each meaning. All are mid-tones, which read on dark and on light; those that share a chart
/// differ in more than red and green.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColorRole {
    Read,
    Write,
    Trim,
    Median,
    Tail,
    FarTail,
    Depth,
    Heat,
    Power,
    Good,
    Warn,
    Bad,
    Faint,
    Plain,
    /// For telling drives apart, or lines that have no colour of their own. From 0.
    Nth(u16),
}

/// As many as a run has targets. The first few differ most.
#[rustfmt::skip]
const NTH_COLOURS: [u8; 24] = [
    33, 166, 35, 135, 168, 37, 136, 102, 62, 196, 70, 170, 31, 130, 99, 173, 29, 162, 74, 100, 131, 104, 72, 138,
];

impl ColorRole {
    pub fn nth(place: usize) -> Self {
        Self::Nth(place.try_into().unwrap_or(u16::MAX))
    }

    pub fn of_operation(operation: Operation) -> Self {
        match operation {
            Operation::Read => Self::Read,
            Operation::Write => Self::Write,
            Operation::Trim => Self::Trim,
        }
    }

    /// The colour of what it does most, unless an earlier stream has that.
    pub fn of_stream(streams: &[Stream], place: usize) -> Self {
        const SPARE: [ColorRole; 5] =
            [ColorRole::Median, ColorRole::Power, ColorRole::Good, ColorRole::Tail, ColorRole::Heat];
        let mut taken = Vec::new();
        let mut spare = SPARE.into_iter().cycle();
        for stream in streams.iter().take(place + 1) {
            let mut commonest = Operation::Read;
            for operation in Operation::ALL {
                if stream.share(operation) > stream.share(commonest) {
                    commonest = operation;
                }
            }
            let own = Self::of_operation(commonest);
            taken.extend(if taken.contains(&own) { spare.next() } else { Some(own) });
        }
        taken.pop().unwrap_or(Self::Read)
    }

    pub fn style(self) -> Style {
        Style::new().fg(Color::Indexed(match self {
            Self::Read => 33,
            Self::Write => 166,
            Self::Trim => 170,
            Self::Median => 37,
            Self::Tail => 135,
            Self::FarTail => 168,
            Self::Depth => 68,
            Self::Heat => 173,
            Self::Power => 136,
            Self::Good => 35,
            Self::Warn => 172,
            Self::Bad => 196,
            Self::Faint => 244,
            Self::Nth(place) => NTH_COLOURS[usize::from(place) % NTH_COLOURS.len()],
            Self::Plain => return Style::new(),
        }))
    }

    /// Its class in a report's style sheet.
    pub fn class(self) -> String {
        if let Self::Nth(place) = self { format!("n{place}") } else { format!("{self:?}").to_lowercase() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub scale: Scale,
    pub labels: Vec<(f64, String)>,
}

impl Axis {
    pub fn new(scale: Scale, label: impl Fn(f64) -> String) -> Self {
        Self { labels: scale.ticks.iter().map(|tick| (*tick, label(*tick))).collect(), scale }
    }

    /// From zero to above the greatest value.
    pub fn from_zero(
        values: impl IntoIterator<Item = f64>,
        steps: usize,
        label: impl Fn(f64) -> String,
    ) -> Self {
        Self::new(
            Scale::linear(0.0, scale::bounds(values).map_or(1.0, |(_, high)| high * 1.02), steps),
            label,
        )
    }

    pub fn latency(values_ns: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = scale::bounds(values_ns).unwrap_or((1e4, 1e6));
        Self::new(Scale::decades(low, high), show::round_latency)
    }
}

/// A value, with the least and greatest that it stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SeriesPoint {
    pub x: f64,
    pub y: f64,
    pub low: f64,
    pub high: f64,
}

impl SeriesPoint {
    pub fn at(x: f64, y: f64) -> Self {
        Self { x, y, low: y, high: y }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeriesStyle {
    Line,
    Dashed,
    Area,
    /// A line, with this character at each value.
    Marked(char),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// For the legend, which leaves out those with none.
    pub name: String,
    pub ink: ColorRole,
    pub shape: SeriesStyle,
    /// Unbroken stretches. Between them is a gap.
    pub runs: Vec<Vec<SeriesPoint>>,
}

impl Series {
    pub fn new(
        name: impl Into<String>,
        ink: ColorRole,
        shape: SeriesStyle,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        let run = points.into_iter().map(|(x, y)| SeriesPoint::at(x, y)).collect();
        Self { name: name.into(), ink, shape, runs: vec![run] }
    }

    /// A dashed line at one height, from one place along the bottom to another.
    fn level(name: &str, ink: ColorRole, from: f64, to: f64, y: f64) -> Self {
        Self::new(name, ink, SeriesStyle::Dashed, [(from, y), (to, y)])
    }

    /// Marks that no line joins.
    fn marks(name: &str, ink: ColorRole, mark: char, dots: impl IntoIterator<Item = SeriesPoint>) -> Self {
        let runs = dots.into_iter().map(|dot| vec![dot]).collect();
        Self { name: name.into(), ink, shape: SeriesStyle::Marked(mark), runs }
    }

    pub fn is_empty(&self) -> bool {
        self.dots().next().is_none()
    }

    pub fn dots(&self) -> impl Iterator<Item = &SeriesPoint> {
        self.runs.iter().flatten()
    }
}

/// Words at a point; or, with no `y`, at the top of an upright line.
#[derive(Clone, Debug, PartialEq)]
pub struct ChartNote {
    pub x: f64,
    pub y: Option<f64>,
    pub text: String,
    pub ink: ColorRole,
}

impl ChartNote {
    fn upright(x: f64, text: impl Into<String>, ink: ColorRole) -> Self {
        Self { x, y: None, text: text.into(), ink }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Chart {
    pub x: Axis,
    pub y: Axis,
    /// Later ones are drawn over earlier ones.
    pub series: Vec<Series>,
    /// Earlier ones get the room for their words first.
    pub notes: Vec<ChartNote>,
}

impl Chart {
    pub fn is_empty(&self) -> bool {
        self.series.iter().all(Series::is_empty)
    }
}

/// Every value that some series reach, for sizing an axis.
fn reach(series: &[Series]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(Series::dots).flat_map(|dot| [dot.low, dot.high])
}
