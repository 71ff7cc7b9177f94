//! What a load came to: its cliff, its steady state, or the rate of its hold.

use super::StepResult;
use crate::load::{self, Geometry, Hold, Metric, Stream};
use crate::plan::Step;
use crate::record::{Evidence, Finding, Found, HoldState, SegmentStop, Table, TrackedMetric};
use crate::stats::Histogram;
use crate::steady::{RANGE_LIMIT_PCT, SLOPE_LIMIT_PCT, Steadiness, WINDOW};
use crate::units::{Bytes, Percent, show};

/// A hold that keeps this share of its highest rate has not met its limit.
const AT_CEILING: f64 = 0.99;
const ONLY_FLAT: &str = "but the plan was shortened, and so wrote too little to call that steady";

/// On a step that was to run until steady. Its verdict is the caller's to give.
pub fn steadiness(result: &StepResult, geometry: &Geometry) -> Finding {
    let StepResult { step, figures, judge, .. } = result;
    let count = show::plural(judge.rounds.len() as u64, "round");
    let reached = figures.stop == Some(SegmentStop::Steady);
    let mut message = match judge.steadiness() {
        _ if reached => format!("steady at {} IOPS after {count}", Metric::Iops.cell(figures.quoted())),
        Steadiness::GaveUp => format!("not steady; gave up after {count}"),
        Steadiness::Waiting => format!("ended after {count}, before a verdict on steady state was possible"),
        Steadiness::OnlyFlat => format!("flat after {count}, {ONLY_FLAT}"),
        _ => format!("not steady after {count}"),
    };
    if let Some(criteria) = judge.describe_criteria() {
        message += &format!(" ({criteria})");
    }
    if let Some(remark) = judge.describe_obstacle().or(judge.swing.map(|swing| swing.describe())) {
        message += &format!("; {remark}");
    }

    let label = &figures.first.label;
    let drift_pct = judge.drift().map(|drift| drift.pct);
    let track =
        TrackedMetric { drift_pct, ..TrackedMetric::new(label.clone(), Metric::Iops, judge.rounds.clone()) };
    let found = Found::Steady { reached, rounds: judge.rounds.len(), tracks: vec![track] };
    let mut finding = Finding::new(found, format!("{label}: {message}"));
    add_small_region(&mut finding, &step.streams, geometry);
    finding
}

/// Says so if these streams became steady on only a small part of the drive.
pub fn add_small_region(finding: &mut Finding, streams: &[Stream], geometry: &Geometry) {
    if matches!(finding.found, Found::Steady { reached: true, .. })
        && let Some(caveat) = load::describe_small_region(streams, geometry)
    {
        finding.message += &format!("; but {caveat}");
    }
}

/// On steps that were repeated in rounds.
pub fn rounds(tracks: Vec<TrackedMetric>, steadiness: Steadiness, max_drift: Option<Percent>) -> Finding {
    let count = tracks.first().map_or(0, |track| track.rounds.len());
    let window = format!("results are over rounds {} to {count}", count.saturating_sub(WINDOW) + 1);
    let reached = steadiness == Steadiness::Steady;
    let after = show::plural(count as u64, "round");
    let message = match steadiness {
        Steadiness::Steady => format!("steady after {after}; {window}"),
        Steadiness::OnlyFlat => format!("flat after {after}, {ONLY_FLAT}; {window}"),
        _ => format!("not steady after {after}; {window}"),
    };
    let mut table = Table::new([
        "tracked",
        "average",
        &format!("range ({RANGE_LIMIT_PCT}% allowed)"),
        &format!("slope ({SLOPE_LIMIT_PCT}% allowed)"),
        &max_drift.map_or("drift (not judged)".into(), |limit| format!("drift ({limit} allowed in a speed)")),
    ]);
    for track in &tracks {
        table.rows.push(vec![
            track.name.clone(),
            show::or_unknown(track.window, |window| track.metric.phrase(window.average)),
            show::or_unknown(track.window, |window| show::percent(window.range_pct / 100.0)),
            show::or_unknown(track.window, |window| show::percent(window.slope_pct / 100.0)),
            show::or_unknown(track.drift_pct, |drift| format!("{drift:+.1}%")),
        ]);
    }
    Finding::new(Found::Steady { reached, rounds: count, tracks }, message).with_table(table)
}

pub fn cliff(result: &StepResult) -> Finding {
    let cliff = result.figures.cliff;
    let written = Bytes(result.written_bytes());
    let message = cliff.map_or("no write cliff was seen".into(), |cliff| cliff.describe());
    let from_iops = cliff.map(|cliff| cliff.from_iops);
    let to_iops = cliff.map(|cliff| cliff.to_iops);
    let at_s = cliff.map(|cliff| cliff.after.as_secs());
    let found = Found::Cliff { at_s, after_bytes: cliff.map(|cliff| cliff.written), from_iops, to_iops };
    let (metric, per_io) = match cliff.and_then(|cliff| cliff.io_bytes) {
        Some(size) => (Metric::Bandwidth, size.0 as f64),
        None => (Metric::Iops, 1.0),
    };
    Finding::new(found, format!("{message}; {written} written in {}", result.figures.totals.span))
        .with_figure("before the cliff", metric, from_iops.map(|iops| iops * per_io))
        .with_figure("after the cliff", metric, to_iops.map(|iops| iops * per_io))
}

/// A short step may end on its way down to the lowest rate, with its limit broken and no rate above its first.
fn was_never_met(result: &StepResult, stream: &Stream, hold: &Hold) -> bool {
    let place = result.step.streams.iter().position(|other| other.name == stream.name);
    let own = result.figures.totals.over_own_time(place.unwrap_or_default());
    let mut latencies = Histogram::default();
    for (_, stats) in own.all().operations.iter() {
        latencies.merge(&stats.latency);
    }
    let share_allowed = 1.0 - hold.metric().percentile().unwrap_or(100.0) / 100.0;
    let is_broken = latencies.share_over(hold.latency()) > Some(share_allowed);
    // The first I/O is due at once, and random arrivals may be three deviations more than their rate.
    let ios = latencies.count() as f64;
    let paced_iops = (ios - f64::from(stream.threads) - 3.0 * ios.sqrt()) / own.span.as_secs();
    result.figures.is_hold_searching()
        && is_broken
        && paced_iops <= Hold::first_iops(stream.mean_block_bytes())
}

/// `None` for a step that holds no latency.
pub fn hold(result: &StepResult) -> Option<Finding> {
    let (stream, hold) =
        result.step.streams.iter().find_map(|stream| Some((stream, stream.hold.as_ref()?)))?;
    let name = &stream.name;
    let subject = hold.subject();
    let limit = show::round_latency(hold.latency().0 as f64);
    let mut message = match result.figures.hold {
        HoldState::Held { iops, latency } => format!(
            "{name} held {}{} IOPS ({}), with {subject} at {} against a limit of {limit}",
            if stream.most_iops().is_some_and(|ceiling| iops >= ceiling * AT_CEILING) {
                "at least "
            } else {
                ""
            },
            show::count(iops),
            show::bandwidth(iops * stream.mean_block_bytes()),
            show::latency(latency.0 as f64)
        ),
        HoldState::Unmet { iops } => hold.describe_unmet(name, iops),
        HoldState::Searching => {
            format!("{name} had not settled on a rate that keeps {subject} within {limit}")
        }
    };
    if result.figures.was_hold_unmet && !result.figures.has_unmet_hold() {
        message += "; for a time, not even its lowest rate kept that";
    }
    let found = Found::Hold { held_iops: result.figures.hold.held_iops() };
    let finding = Finding { stream: Some(name.clone()), ..Finding::new(found, message) };
    if !(result.step.is_of_fio && (result.figures.has_unmet_hold() || was_never_met(result, stream, hold))) {
        return Some(finding);
    }
    let mut evidence = Evidence::default();
    evidence.fail(finding.message.clone());
    Some(finding.judged(&evidence))
}

/// For a hold that must be met, and whose stream never began.
pub fn untried_hold(step: &Step, result: Option<&StepResult>) -> Option<Finding> {
    let place = step.streams.iter().position(|stream| step.is_of_fio && stream.hold.is_some())?;
    let ios = result.map_or(0, |result| result.figures.totals.streams[place].ios());
    let name = &step.streams[place].name;
    (ios == 0).then(|| {
        let message = format!("\"{name}\" did no measured I/O, so there is no verdict on its latency");
        Finding { stream: Some(name.clone()), ..Finding::no_verdict(message) }
    })
}
