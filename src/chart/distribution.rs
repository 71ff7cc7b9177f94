//! How latencies are spread, for each operation: as a histogram, and as a cumulative curve.

use super::{Axis, Chart, ColorRole, Series, SeriesPoint, SeriesStyle};
use crate::load::Operation;
use crate::stats::{Histogram, Totals};
use crate::units::scale::Scale;
use crate::units::show;

fn operations(totals: &Totals) -> Vec<(Operation, Histogram)> {
    let mut done = Vec::new();
    for (operation, stats) in totals.all().operations.iter() {
        if stats.latency.min_ns().is_some() {
            done.push((operation, stats.latency.clone()));
        }
    }
    done
}

fn latency_axis(operations: &[(Operation, Histogram)]) -> Axis {
    Axis::latency(operations.iter().flat_map(|(_, each)| each.min_ns().into_iter().chain(each.max_ns())))
}

fn series(operation: Operation, shape: SeriesStyle, runs: Vec<Vec<SeriesPoint>>) -> Series {
    Series { name: format!("{}s", operation.name()), ink: ColorRole::of_operation(operation), shape, runs }
}

/// I/Os in each of so many bins, on a logarithmic axis. Several operations are lines, so that none hides another.
pub fn histogram(totals: &Totals, bins: usize) -> Chart {
    /// Where an empty bin would be, a little under one I/O.
    const FLOOR: f64 = 0.5;
    let bins = bins.max(2);
    let operations = operations(totals);
    let x = latency_axis(&operations);
    let shape = if operations.len() == 1 { SeriesStyle::Area } else { SeriesStyle::Line };
    let mut tallest: f64 = 10.0;
    let mut all = Vec::new();
    for (operation, latencies) in &operations {
        let mut counts = vec![0.0; bins];
        for (low, high, count) in latencies.buckets() {
            let bin_of = |ns: u64| ((x.scale.place(ns as f64) * bins as f64) as usize).min(bins - 1);
            let spread = &mut counts[bin_of(low)..=bin_of(high - 1)];
            let each = count as f64 / spread.len() as f64;
            for bin in spread {
                *bin += each;
            }
        }
        let mut dots = Vec::new();
        for (bin, count) in counts.into_iter().enumerate() {
            tallest = tallest.max(count);
            let dot = SeriesPoint::at(x.scale.value((bin as f64 + 0.5) / bins as f64), count);
            dots.push(if count > 0.0 { SeriesPoint::at(dot.x, count.max(FLOOR)) } else { dot });
        }
        let runs = dots.split(|dot| dot.y == 0.0).filter(|run| !run.is_empty()).map(Vec::from).collect();
        all.push(series(*operation, shape, runs));
    }
    let y = Axis::new(Scale::decades(1.0, tallest), show::round_count);
    Chart { x, y, series: all, notes: Vec::new() }
}

/// The share of I/Os that were done within each latency, in nines. It is flat where there were none.
pub fn cumulative(totals: &Totals) -> Chart {
    const LABELS: [&str; 7] = ["0", "p90", "p99", "p99.9", "p99.99", "5 9s", "6 9s"];
    let operations = operations(totals);
    let most = operations.iter().map(|(_, each)| each.count()).max().unwrap_or(1);
    let top = (most as f64).log10().ceil().clamp(2.0, 6.0);
    let mut all = Vec::new();
    for (operation, latencies) in &operations {
        let nines = |left: u64| (latencies.count() as f64 / left.max(1) as f64).log10().min(top);
        let mut left = latencies.count();
        let mut dots = Vec::new();
        for (low, high, count) in latencies.buckets() {
            dots.push(SeriesPoint::at(low as f64, nines(left)));
            left -= count.min(left);
            dots.push(SeriesPoint::at(high as f64, nines(left)));
        }
        all.push(series(*operation, SeriesStyle::Line, vec![dots]));
    }
    let ticks = (0..=top as u32).map(f64::from).collect();
    let y = Axis::new(Scale::exact(0.0, top, ticks), |nines| LABELS[nines as usize].into());
    Chart { x: latency_axis(&operations), y, series: all, notes: Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn the_cumulative_curve_is_flat_across_a_gap_and_each_operation_has_its_own() {
        let mut totals = Totals::default();
        let fast_and_slow = [vec![100_000; 990], vec![50_000_000; 10]].concat();
        totals.stream_mut(0).operations.read.latency = testing::histogram(fast_and_slow);
        totals.stream_mut(0).operations.write.latency = testing::histogram([100_000; 10]);
        let chart = cumulative(&totals);
        let heights: Vec<f64> = chart.series[0].dots().map(|dot| dot.y).collect();
        assert_eq!(heights, [0.0, 2.0, 2.0, 3.0]);
        assert_eq!(chart.series[1].name, "writes");
        let counts: Vec<f64> =
            histogram(&totals, 20).series.iter().map(|each| each.dots().map(|dot| dot.y).sum()).collect();
        assert_eq!(counts, [1000.0, 10.0]);
    }
}
