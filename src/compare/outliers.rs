//! Which drives stand apart from the median of a batch.

use super::{ComparedLoad, Comparison, LoadRuns};
use crate::stats::{Metric, StreamStats};
use crate::units::show;

/// Of two drives, neither is the odd one.
const LEAST_DRIVES: usize = 3;
const LEAST_IOS: f64 = 100.0;
/// Times the median distance from the median, which is 3.5 standard deviations of a normal scatter.
const SCATTERS: f64 = 5.2;
/// Each figure, with the ratio to the median that it must pass however alike the others are.
const FIGURES: [(Metric, f64); 2] = [(Metric::Iops, 1.1), (Metric::P99, 2.0)];

pub(super) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// For each value that stands apart, how many times further out it lies than it would have to.
fn standing_apart(values: &[f64], least_ratio: f64) -> Vec<Option<f64>> {
    let middle = median(values).max(f64::MIN_POSITIVE);
    let distances: Vec<f64> =
        values.iter().map(|value| (value.max(middle / 1e9) / middle).ln().abs()).collect();
    let needed = least_ratio.ln().max(median(&distances) * SCATTERS);
    distances.iter().map(|distance| (*distance > needed).then_some(distance / needed)).collect()
}

/// The subjects that can be held against each other on this load, with their figures.
fn figures(row: &ComparedLoad, metric: Metric) -> (Vec<usize>, Vec<f64>) {
    let ran = || row.runs.iter().enumerate().filter_map(|(place, runs)| Some((place, runs.as_ref()?)));
    let ios = |runs: &LoadRuns| runs.totals.sum(StreamStats::ios) as f64;
    let has_too_few = ran().filter(|(_, runs)| ios(runs) >= LEAST_IOS).count() * 2 <= ran().count();
    // Near the end of what a drive can do, like drives differ many times over in latency.
    let is_at_limit = metric.is_latency() && ran().any(|(_, runs)| runs.missed_rate);
    if has_too_few || is_at_limit {
        return Default::default();
    }
    ran().filter_map(|(place, runs)| Some((place, metric.of(&runs.totals)?))).unzip()
}

pub(super) fn can_show_one(row: &ComparedLoad) -> bool {
    figures(row, Metric::Iops).0.len() >= LEAST_DRIVES
}

/// For each subject that stands apart, the figure in which it does so most.
pub(super) fn outliers(comparison: &Comparison<'_>) -> Vec<Option<String>> {
    let mut found: Vec<Option<(f64, String)>> = vec![None; comparison.subjects.len()];
    for (metric, least_ratio) in FIGURES {
        for row in &comparison.rows {
            let (places, values) = figures(row, metric);
            if values.len() < LEAST_DRIVES {
                continue;
            }
            let middle = median(&values);
            for (index, how_far) in standing_apart(&values, least_ratio).into_iter().enumerate() {
                let furthest = &mut found[places[index]];
                if let Some(how_far) = how_far
                    && furthest.as_ref().is_none_or(|(known, _)| how_far > *known)
                {
                    let change = show::change(middle, values[index]);
                    let own = metric.phrase(values[index]);
                    let words = format!(
                        "{own} in {}, {change} against the median of {}",
                        row.load,
                        metric.show(middle)
                    );
                    *furthest = Some((how_far, words));
                }
            }
        }
    }
    found.into_iter().map(|furthest| furthest.map(|(_, words)| words)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apart(values: &[f64]) -> Vec<usize> {
        let marks = standing_apart(values, 1.1);
        (0..values.len()).filter(|place| marks[*place].is_some()).collect()
    }

    #[test]
    fn a_drive_stands_apart_from_like_ones_and_not_from_a_wide_scatter() {
        assert_eq!(apart(&[100.0, 101.0, 99.0, 60.0, 100.5, 98.0, 102.0, 100.0]), [3]);
        assert_eq!(apart(&[100.0, 101.0, 0.0, 130.0, 100.0]), [2, 3]);
        assert!(apart(&[100.0, 100.0, 100.0, 94.0]).is_empty(), "it is under a tenth from the others");
        assert!(apart(&[60.0, 80.0, 100.0, 120.0, 140.0]).is_empty());
    }
}
