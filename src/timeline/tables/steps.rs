//! The steps' figures and warnings.

use super::time;
use crate::record::{Table, WarningCode};
use crate::stats::{Histogram, Metric, Totals};
use crate::timeline::{SegmentHistory, TargetHistory};
use crate::units::show::{self, UNKNOWN, or_unknown};
use crate::units::{Celsius, Nanos};

/// The last `most` measured segments, each with its change from the one before.
pub fn steps(history: &TargetHistory, most: usize) -> Table {
    use Metric::*;
    let metrics = [Mean, P50, P99, P99_9, P99_99, Max, ResponseP99, FlushP99];
    let titles = ["#", "load", "time", "IOPS", "change", "bandwidth", "QD"]
        .into_iter()
        .chain(metrics.map(Metric::title));
    let mut table = Table::new(titles.chain(["temp", "power", "IOPS/W", "MB/s/W", "errors"]));
    let measured: Vec<&SegmentHistory> = history.measured().collect();
    for (index, step) in measured.iter().enumerate().skip(measured.len().saturating_sub(most)) {
        let totals = &step.totals;
        let counted = step.totals.span > Nanos::ZERO;
        let before = index
            .checked_sub(1)
            .map(|before| measured[before])
            .filter(|before| counted && before.segment.action == step.segment.action);
        let known = |cell: String| if counted { cell } else { UNKNOWN.into() };
        let mut row =
            vec![(index + 1).to_string(), step.title(), known(time(totals.span)), known(Iops.cell(totals))];
        row.push(before.map_or(String::new(), |before| show::change(before.totals.iops(), totals.iops())));
        row.extend([Bandwidth.cell(totals), show::depth(totals.depth())].map(known));
        // Merged once for the row, and not once for each cell.
        let merged = Totals { streams: vec![totals.all()], ..*totals };
        row.extend(metrics.map(|metric| metric.cell(&merged)));
        row.push(or_unknown(totals.gauges.temperature_c.mean(), |mean| Celsius(mean).to_string()));
        row.extend([Watts, IopsPerWatt, BandwidthPerWatt].map(|metric| metric.cell(totals)));
        row.push(
            Some(totals.sum(|tally| tally.errors + tally.bad_blocks))
                .filter(|count| *count > 0)
                .map_or(String::new(), show::grouped),
        );
        table.rows.push(row);
    }
    table
}

/// The steps that are more than one thing, with a row for each stream's reads and for its writes.
pub fn parts(history: &TargetHistory) -> Table {
    use Metric::*;
    let metrics = [Iops, Bandwidth, Mean, P50, P99, P99_9, P99_99, Max, ResponseP99];
    let mut table = Table::new(["#", "stream", "I/O"].into_iter().chain(metrics.map(Metric::title)));
    for (number, step) in (1..).zip(history.measured()) {
        let mut rows = Vec::new();
        for (index, tally) in step.totals.streams.iter().enumerate() {
            let streams = &step.segment.streams;
            let name = if streams.len() > 1 { streams.get(index).map(|stream| &stream.name) } else { None };
            for (operation, stats) in tally.operations.iter().filter(|(_, stats)| stats.ios() > 0) {
                let mut alone = Totals { streams: Vec::new(), ..step.totals };
                alone.stream_mut(0).operations[operation] = stats.clone();
                let lead =
                    [number.to_string(), name.cloned().unwrap_or_default(), format!("{}s", operation.name())];
                rows.push(lead.into_iter().chain(metrics.map(|metric| metric.cell(&alone))).collect());
            }
        }
        if rows.len() > 1 {
            table.rows.append(&mut rows);
        }
    }
    table.without_empty_columns()
}

/// Reads and writes apart, from submission and from the due time.
pub fn latency(totals: &Totals) -> Table {
    let all = totals.all();
    let mut columns = Vec::new();
    for (operation, stats) in all.operations.iter() {
        columns.push((operation.name().to_owned(), &stats.latency));
    }
    for (operation, stats) in all.operations.iter() {
        columns.push((format!("{}, due", operation.name()), &stats.response));
    }
    columns.push(("flush".into(), &all.flush));
    columns.retain(|(_, histogram)| histogram.count() > 0);
    let mut table = Table::new([""].into_iter().chain(columns.iter().map(|(name, _)| name.as_str())));
    let mut row = |name: &str, cell: &dyn Fn(&Histogram) -> String| {
        table.rows.push(
            [name.into()].into_iter().chain(columns.iter().map(|(_, histogram)| cell(histogram))).collect(),
        );
    };
    row("I/Os", &|histogram| show::round_count(histogram.count() as f64));
    row("min", &|histogram| or_unknown(histogram.min_ns(), show::latency));
    row("mean", &|histogram| or_unknown(histogram.mean_ns(), show::latency));
    for percent in [50.0, 90.0, 99.0, 99.9, 99.99] {
        row(&format!("p{percent}"), &|histogram| or_unknown(histogram.percentile_ns(percent), show::latency));
    }
    row("max", &|histogram| or_unknown(histogram.max_ns(), show::latency));
    table
}

/// Each warning once, with its latest words and the steps that have it.
pub fn warnings(history: &TargetHistory) -> Vec<(WarningCode, String, String)> {
    let mut found = std::collections::BTreeMap::<WarningCode, (Vec<usize>, &str)>::new();
    for (number, step) in (1..).zip(history.measured()) {
        for warning in &step.warnings {
            let (numbers, message) = found.entry(warning.code).or_default();
            numbers.push(number);
            *message = &warning.message;
        }
    }
    let steps = |numbers: Vec<usize>| {
        let run = |run: &[usize]| {
            if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() }
        };
        let runs: Vec<String> = numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect();
        let more = if runs.len() > 6 { ", and more" } else { "" };
        format!(
            "step{} {}{more}",
            if numbers.len() == 1 { "" } else { "s" },
            runs[..runs.len().min(6)].join(", ")
        )
    };
    found.into_iter().map(|(code, (numbers, message))| (code, steps(numbers), message.into())).collect()
}
