//! The steps' figures and warnings.

use super::time;
use crate::figures::{Followed, StepFigures};
use crate::load::{IoKind, Metric, Operation, describe_small_region};
use crate::record::{Interval, SegmentKind, Table, WarningCode};
use crate::stats::{Histogram, Totals};
use crate::steady::Steadiness;
use crate::timeline::TargetHistory;
use crate::units::show::{self, UNKNOWN, or_unknown};
use crate::units::{Celsius, Nanos};

const LATENCIES: [Metric; 8] = {
    use Metric::*;
    [Mean, P50, P99, P99_9, P99_99, Max, ResponseP99, FlushP99]
};

fn steps_table() -> Table {
    let titles = ["#", "load", "time", "IOPS", "change", "bandwidth", "QD"].into_iter();
    Table::new(
        titles.chain(LATENCIES.map(Metric::title)).chain(["temp", "power", "IOPS/W", "MB/s/W", "errors"]),
    )
}

/// What a row of [`steps_table`] is of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RowKind {
    Step,
    /// It has no latencies, since its streams have rows of their own.
    SeveralStreams,
    Stream,
    /// It stands for its step, but one stream's work for all of the power would be no measure of efficiency.
    FollowedStream,
}

/// `before` is the IOPS of the step before, where that was the same kind of load.
fn step_row(lead: [String; 2], totals: &Totals, before: Option<f64>, kind: RowKind) -> Vec<String> {
    let known = |cell: String| if totals.span > Nanos::ZERO { cell } else { UNKNOWN.into() };
    let mut row = Vec::from(lead);
    row.push(known(time(totals.span)));
    row.push(known(Metric::Iops.cell(totals)));
    row.push(match before {
        Some(before) if totals.span > Nanos::ZERO => show::change(before, totals.iops()),
        _ => String::new(),
    });
    row.push(known(Metric::Bandwidth.cell(totals)));
    row.push(known(show::depth(totals.depth())));
    // Merged once for the row, and not once for each cell.
    let merged = Totals { streams: vec![totals.all()], ..*totals };
    for metric in LATENCIES {
        row.push(if kind == RowKind::SeveralStreams { String::new() } else { metric.cell(&merged) });
    }
    let mut drive = [
        or_unknown(totals.gauges.temperature_c.mean(), |mean| Celsius(mean).to_string()),
        Metric::Watts.cell(totals),
        Metric::IopsPerWatt.cell(totals),
        Metric::BandwidthPerWatt.cell(totals),
    ];
    if kind == RowKind::FollowedStream {
        drive[2..].fill(UNKNOWN.into());
    }
    row.extend(if kind == RowKind::Stream { Default::default() } else { drive });
    let errors = totals.sum(|tally| tally.errors + tally.bad_blocks);
    row.push(if errors > 0 { show::grouped(errors) } else { String::new() });
    row
}

/// The IOPS that a step's change is from. There is none between unlike loads.
fn iops_before(before: Option<&StepFigures>, step: &StepFigures, followed: &Followed) -> Option<f64> {
    let before = before?;
    let shapes = |step: &StepFigures| -> Vec<(String, String)> {
        let streams = followed.streams_in(&step.first.streams);
        streams.iter().map(|stream| (stream.name.clone(), stream.shape())).collect()
    };
    let is_alike = before.first.action == step.first.action && shapes(before) == shapes(step);
    (is_alike && !before.has_unmet_hold()).then(|| before.quoted_for(followed).iops())
}

fn step_before<'a>(history: &'a TargetHistory, step: &StepFigures) -> Option<&'a StepFigures> {
    history.steps[..history.steps.element_offset(step)?].last()
}

/// A step's figures or its steady stretch's, with a row more for each stream where there are several.
fn add_rows(
    table: &mut Table,
    lead: [String; 2],
    totals: &Totals,
    step: &StepFigures,
    before: Option<&StepFigures>,
) {
    let streams = &step.first.streams;
    let kind = if streams.len() > 1 { RowKind::SeveralStreams } else { RowKind::Step };
    table.rows.push(step_row(lead, totals, iops_before(before, step, &Followed::All), kind));
    if kind == RowKind::Step {
        return;
    }
    for (place, stream) in streams.iter().enumerate() {
        let lead = [String::new(), format!("  {}: {}", stream.name, stream.describe())];
        let before = iops_before(before, step, &Followed::Named(stream.name.clone()));
        table.rows.push(step_row(lead, &totals.over_own_time(place), before, RowKind::Stream));
    }
}

fn stretch_title(stretch: &Interval) -> String {
    format!("steady from {}", stretch.start.clock())
}

/// Some of its steps, each followed by its steady stretch if it settled into one.
pub fn steps<'a>(history: &'a TargetHistory, wanted: impl IntoIterator<Item = &'a StepFigures>) -> Table {
    let mut table = steps_table();
    for step in wanted {
        let before = step_before(history, step);
        let lead = [step.first.step.to_string(), step.first.title()];
        let Some(stretch) = step.settled() else {
            add_rows(&mut table, lead, &step.totals, step, before);
            continue;
        };
        add_rows(&mut table, lead, &step.totals, step, None);
        add_rows(&mut table, [String::new(), stretch_title(stretch)], &stretch.totals, step, before);
    }
    table.without_empty_columns()
}

/// The last `most` steps with one row for each, which has the quoted figures of the stream that is followed.
pub fn steps_following(history: &TargetHistory, most: usize, followed: &Followed) -> Table {
    let mut table = steps_table();
    let name = history.steps.last().and_then(|step| followed.streams_in(&step.first.streams).first());
    for step in &history.steps[history.steps.len().saturating_sub(most)..] {
        let streams = followed.streams_in(&step.first.streams);
        let mut title = step.first.title();
        if let ([only], Some(usual)) = (streams, name)
            && only.name != usual.name
            && *followed != Followed::First
        {
            title = format!("({}) {title}", only.name);
        }
        if let Some(stretch) = step.settled() {
            title = format!("{}: {title}", stretch_title(stretch));
        }
        let before = iops_before(step_before(history, step), step, followed);
        let kind =
            if streams.len() < step.first.streams.len() { RowKind::FollowedStream } else { RowKind::Step };
        let lead = [step.first.step.to_string(), title];
        table.rows.push(step_row(lead, &step.quoted_for(followed), before, kind));
    }
    table.without_empty_columns()
}

/// Whether a step settled, where no finding says so.
pub fn settling(history: &TargetHistory, step: &StepFigures) -> Option<String> {
    let judge = history.judge_of(step);
    let swing = judge.swing.map(|swing| swing.describe());
    if step.first.goal.steady {
        return None;
    }
    let verdict = match judge.steadiness() {
        // A plan says for itself what settled.
        _ if history.test_of(step).is_some() => return swing,
        Steadiness::Waiting | Steadiness::OnlyFlat => return swing,
        Steadiness::Steady => "steady",
        Steadiness::Left => "no longer steady",
        Steadiness::Unsteady | Steadiness::GaveUp => "not steady",
    };
    let mut words = verdict.to_owned();
    if judge.steadiness() == Steadiness::Steady {
        words += &format!(" at {} IOPS", Metric::Iops.cell(step.quoted()));
    }
    words += &format!(" ({})", judge.describe_criteria()?);
    if let Some(remark) = judge.describe_obstacle().or(swing) {
        words += &format!("; {remark}");
    }
    if judge.steadiness() == Steadiness::Steady
        && let Some(caveat) = describe_small_region(&step.first.streams, &history.info.geometry())
    {
        words += &format!("; but {caveat}");
    }
    Some(words)
}

/// The streams that do more than one operation, with a row for each.
pub fn parts(history: &TargetHistory) -> Table {
    use Metric::*;
    let metrics = [Iops, Bandwidth, Mean, P50, P99, P99_9, P99_99, Max, ResponseP99];
    let mut table = Table::new(["#", "stream", "I/O"].into_iter().chain(metrics.map(Metric::title)));
    for step in &history.steps {
        let streams = &step.first.streams;
        let mut add_row = |stream: &str, kind: &str, cells: [String; 9]| {
            let lead = [step.first.step.to_string(), stream.into(), kind.into()];
            table.rows.push(lead.into_iter().chain(cells).collect());
        };
        for (place, tally) in step.totals.streams.iter().enumerate() {
            let done = Operation::ALL.into_iter().filter(|operation| tally.operations[*operation].ios() > 0);
            if done.clone().count() < 2 {
                continue;
            }
            let name =
                if streams.len() > 1 { streams.get(place).map_or("", |stream| &stream.name) } else { "" };
            for operation in done {
                let alone = step.totals.over_own_time(place).of_operation(operation);
                add_row(name, &format!("{}s", operation.name()), metrics.map(|metric| metric.cell(&alone)));
            }
        }
        // A run's flushes are of its own asking, but those of a watched load are news.
        let alone = step.totals.of_kind(IoKind::Flush);
        if step.first.action == SegmentKind::Watch && alone.iops() > 0.0 {
            let cell =
                |metric: Metric| if metric == Bandwidth { UNKNOWN.into() } else { metric.cell(&alone) };
            add_row("", "flushes", metrics.map(cell));
        }
    }
    table.without_empty_columns()
}

/// Each operation apart, from submission and from the due time.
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
    let writes = &all.operations.write;
    let marked = |histogram: &Histogram, cell: String| {
        show::estimate_if(writes.is_count_estimated && std::ptr::eq(histogram, &writes.latency), cell)
    };
    row("I/Os", &|histogram| marked(histogram, show::round_count(histogram.count() as f64)));
    row("min", &|histogram| or_unknown(histogram.min_ns(), show::latency));
    row("mean", &|histogram| marked(histogram, or_unknown(histogram.mean_ns(), show::latency)));
    for percent in [50.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999] {
        if percent > 99.99 && columns.iter().all(|(_, histogram)| histogram.percentile_ns(percent).is_none())
        {
            break;
        }
        row(&format!("p{percent}"), &|histogram| or_unknown(histogram.percentile_ns(percent), show::latency));
    }
    row("max", &|histogram| or_unknown(histogram.max_ns(), show::latency));
    table
}

/// Each warning once, with its latest words and the steps that have it.
pub fn warnings(history: &TargetHistory) -> Vec<(WarningCode, String, String)> {
    let mut found = std::collections::BTreeMap::<WarningCode, (Vec<usize>, &str)>::new();
    for each in history.measured() {
        for warning in &each.warnings {
            let (numbers, message) = found.entry(warning.code).or_default();
            numbers.push(each.segment.step);
            *message = &warning.message;
        }
    }
    let steps = |mut numbers: Vec<usize>| {
        numbers.sort_unstable();
        numbers.dedup();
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
