//! Rounds against the steady-state rule.

use super::{Axis, Chart, ColorRole, Series, SeriesPoint, SeriesStyle, reach};
use crate::load::Metric;
use crate::record::TrackedMetric;
use crate::steady::{RANGE_LIMIT_PCT, WINDOW};
use crate::units::scale::{self, Scale};
use crate::units::show;

/// Past this many rounds, marks would run together.
const MARKED_LIMIT: usize = 60;

/// Every round from the first; or, `close_up`, the last few.
pub fn rounds(track: &TrackedMetric, close_up: bool, steps: usize) -> Chart {
    let count = track.rounds.len();
    let first = if close_up { count.saturating_sub(WINDOW + 2) } else { 0 };
    let numbered =
        |from: usize| (1..).zip(&track.rounds).skip(from).map(|(number, value)| (f64::from(number), *value));
    let shape = if count - first <= MARKED_LIMIT { SeriesStyle::Marked('●') } else { SeriesStyle::Line };
    let mut series = Vec::new();
    let mut marked_window = None;
    if let Some(window) = track.window
        && count >= WINDOW
    {
        let start = (count - WINDOW + 1) as f64;
        let end = count as f64;
        let level = |y: f64| vec![SeriesPoint::at(start, y), SeriesPoint::at(end, y)];
        // The rule limits the range, so the band is centred on the middle of that and not on the average.
        let (low, high) = scale::bounds(track.rounds[count - WINDOW..].iter().copied()).unwrap_or_default();
        let edges = [-1.0, 1.0]
            .map(|side| level((low + high) / 2.0 + side * window.average * RANGE_LIMIT_PCT / 200.0));
        let name = "allowed range".into();
        series.push(Series { name, ink: ColorRole::Faint, shape: SeriesStyle::Dashed, runs: edges.into() });
        if close_up {
            series.push(Series::level("average", ColorRole::Median, start, end, window.average));
        }
        let fitted = [(start, window.fitted(0.0)), (end, window.fitted(4.0))];
        series.push(Series::new("fitted line", ColorRole::Tail, SeriesStyle::Line, fitted));
        let ink = if window.passes() { ColorRole::Good } else { ColorRole::Warn };
        marked_window = Some(Series::new("window", ink, SeriesStyle::Marked('◆'), numbered(count - WINDOW)));
    }
    series.push(Series::new("rounds", ColorRole::Read, shape, numbered(first)));
    series.extend(marked_window);
    let label = |value: f64| match track.metric {
        metric if metric.is_latency() => show::round_latency(value * 1e3),
        Metric::Bandwidth => show::round_bandwidth(value).replace(' ', "").replace("B/s", ""),
        _ => show::round_count(value),
    };
    let y = match scale::bounds(reach(&series)) {
        Some((low, high)) if close_up => {
            Axis::new(Scale::linear((low * 0.97).max(0.0), high * 1.03, steps), label)
        }
        _ => Axis::from_zero(reach(&series), steps, label),
    };
    let low = (first + 1) as f64;
    let high = count.max(WINDOW) as f64;
    let mut ticks = Scale::linear(low, high, 8).ticks;
    ticks.retain(|tick| tick.fract() == 0.0 && (low..=high).contains(tick));
    let x = Axis::new(Scale::exact(low - 0.3, high + 0.3, ticks), |round| round.to_string());
    Chart { x, y, series, notes: Vec::new() }
}
