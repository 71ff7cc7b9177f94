//! Which drives stand apart from the median of a batch.

use super::{ComparedLoad, Comparison};
use crate::load::Metric;
use crate::stats::StreamStats;
use crate::units::{Nanos, show};
use std::collections::BTreeMap;

/// Of two drives, neither is the odd one.
const LEAST_DRIVES: usize = 3;
/// Times the median distance from the median, which is 3.5 standard deviations of a normal scatter.
const SCATTERS: f64 = 5.2;

/// A figure in which a drive may stand apart.
struct Figure {
    metric: Metric,
    /// The ratio to the median that it must pass, however alike the others are.
    least_ratio: f64,
    /// In the load, on most of the drives.
    least_ios: u64,
    /// A figure over less time tells only whether a collection of garbage fell into it.
    least_time: Nanos,
    /// It must stand apart in this too. A percentile that lies at the edge of a cluster jumps by chance.
    confirmed_by: Option<Metric>,
}

/// A drive is marked for the first of these in which it stands apart.
const FIGURES: [Figure; 3] = [
    Figure {
        metric: Metric::Iops,
        least_ratio: 1.1,
        least_ios: 100,
        least_time: Nanos::millis(250),
        confirmed_by: None,
    },
    Figure {
        metric: Metric::Mean,
        least_ratio: 1.5,
        least_ios: 1000,
        least_time: Nanos::millis(250),
        confirmed_by: Some(Metric::P50),
    },
    Figure {
        metric: Metric::P99,
        least_ratio: 2.0,
        least_ios: 10_000,
        least_time: Nanos::secs(5),
        confirmed_by: Some(Metric::P99_9),
    },
];

pub fn median(values: &[f64]) -> f64 {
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

/// Whether the subjects can be held against each other in this figure of this load.
fn is_comparable(row: &ComparedLoad<'_>, figure: &Figure) -> bool {
    let ran = || row.runs.iter().flatten();
    let have_enough = ran()
        .filter(|runs| {
            runs.totals.sum(StreamStats::ios) >= figure.least_ios && runs.totals.span >= figure.least_time
        })
        .count();
    // Near the end of what a drive can do, like drives differ many times over in latency.
    let is_at_limit = figure.metric.is_latency() && ran().any(|runs| runs.missed_load().is_some());
    row.subjects() >= LEAST_DRIVES && have_enough * 2 > row.subjects() && !is_at_limit
}

/// The loads, without the runs that were cut short, are given twice, or only watched what each drive happened to do.
pub(super) fn whole_runs<'a>(comparison: &Comparison<'a>) -> Vec<ComparedLoad<'a>> {
    let mut rows = comparison.rows.clone();
    for subject in &comparison.subjects {
        let is_repeat = subject.repeats_one_of(&comparison.subjects);
        for row in &mut rows {
            row.runs[subject.place]
                .take_if(|runs| is_repeat || subject.timeline.is_watch() || runs.is_unreliable());
        }
    }
    rows
}

pub(super) fn can_show_one(rows: &[ComparedLoad<'_>]) -> bool {
    rows.iter().any(|row| is_comparable(row, &FIGURES[0]))
}

/// The subjects that stand apart in one figure of one load, each with how far and with words for that.
fn apart_in(row: &ComparedLoad<'_>, metric: Metric, least_ratio: f64) -> BTreeMap<usize, (f64, String)> {
    let measured =
        row.values(metric).into_iter().enumerate().filter_map(|(place, value)| Some((place, value?)));
    let (places, values): (Vec<usize>, Vec<f64>) = measured.unzip();
    let mut found = BTreeMap::new();
    if values.len() < LEAST_DRIVES {
        return found;
    }
    let middle = median(&values);
    for (index, how_far) in standing_apart(&values, least_ratio).into_iter().enumerate() {
        let Some(how_far) = how_far else { continue };
        let change = show::change(middle, values[index]);
        let own = metric.phrase(values[index]);
        let words = format!("{own} in {}, {change} against the median of {}", row.load, metric.show(middle));
        found.insert(places[index], (how_far, words));
    }
    found
}

/// For each subject that stands apart, the load in which it does so most.
pub(super) fn outliers(rows: &[ComparedLoad<'_>], subjects: usize) -> Vec<Option<String>> {
    let mut found: Vec<Option<String>> = vec![None; subjects];
    for figure in &FIGURES {
        let mut furthest = BTreeMap::<usize, (f64, String)>::new();
        for row in rows.iter().filter(|row| is_comparable(row, figure)) {
            let confirmed = figure.confirmed_by.map(|metric| apart_in(row, metric, figure.least_ratio));
            for (place, (how_far, words)) in apart_in(row, figure.metric, figure.least_ratio) {
                let is_confirmed = confirmed.as_ref().is_none_or(|confirmed| confirmed.contains_key(&place));
                if is_confirmed && furthest.get(&place).is_none_or(|(known, _)| how_far > *known) {
                    furthest.insert(place, (how_far, words));
                }
            }
        }
        for (place, (_, words)) in furthest {
            found[place].get_or_insert(words);
        }
    }
    found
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
