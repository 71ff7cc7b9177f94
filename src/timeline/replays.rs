//! Each trace that was replayed, with the original's latencies beside those at each speed.
//!
//! It is drawn from the segments, so a run that was cut off has it too.

use super::{SegmentHistory, TargetHistory};
use crate::load::{IoKind, LatencySummary, Operation, Replay, TraceContents};
use crate::record::{Finding, Table};
use crate::stats::{Histogram, StreamStats};
use crate::units::{Nanos, show};
use serde_json::{Map, Value, json};

/// A speed that a dial passed through in less than this has no row, if another has one.
const PASSING: Nanos = Nanos::SECOND;

/// All that was played at one speed.
struct Playing {
    replay: Replay,
    span: Nanos,
    tally: StreamStats,
}

impl Playing {
    fn has_kept_up(&self) -> bool {
        Replay::has_kept_up(self.tally.lag, self.span)
    }
}

fn add_segment(traces: &mut Vec<Vec<Playing>>, each: &SegmentHistory) {
    for (place, stream) in each.segment.streams.iter().enumerate() {
        let Some(replay) = &stream.replay else { continue };
        let known = traces.iter().position(|speeds| speeds[0].replay.digest() == replay.digest());
        let trace = known.unwrap_or(traces.len());
        if known.is_none() {
            traces.push(Vec::new());
        }
        let speeds = &mut traces[trace];
        let speed = speeds.iter().position(|playing| playing.replay == *replay).unwrap_or(speeds.len());
        if speed == speeds.len() {
            speeds.push(Playing { replay: replay.clone(), span: Nanos::ZERO, tally: StreamStats::default() });
        }
        let totals = each.totals.over_own_time(place);
        speeds[speed].span += totals.span;
        speeds[speed].tally.merge(&totals.all());
    }
}

fn cells(name: String, ios: u64, latency: LatencySummary, from_due: Option<f64>) -> Vec<String> {
    let LatencySummary { mean, p50, p99, p99_9, max } = latency;
    let times = [mean, p50, p99, p99_9, max, from_due].map(|ns| show::or_unknown(ns, show::latency));
    [name, show::grouped(ios)].into_iter().chain(times).collect()
}

fn table(contents: &TraceContents, speeds: &[Playing]) -> Table {
    let mut table = Table::new(["trace", "I/Os", "mean", "p50", "p99", "p99.9", "max", "p99 from due"]);
    for kind in IoKind::ALL {
        let traced = contents.of(kind);
        if traced.ios == 0 {
            continue;
        }
        table.rows.push(cells(format!("{}, original", kind.name()), traced.ios, traced.original, None));
        for playing in speeds.iter().filter(|playing| playing.replay.plays(kind)) {
            let latency = playing.tally.latency_of(kind);
            let from_due = match kind {
                IoKind::Data(operation) => playing.tally.operations[operation].response.percentile_ns(99.0),
                IoKind::Flush => None,
            };
            let name = format!("{}, replay {}", kind.name(), playing.replay.show_pace());
            table.rows.push(cells(name, latency.count(), latency.summary(), from_due));
        }
    }
    table.without_empty_columns()
}

fn figures_json(ios: u64, latency: LatencySummary) -> Value {
    let LatencySummary { mean, p50, p99, p99_9, max } = latency;
    let [mean, p50, p99, p99_9, max] = [mean, p50, p99, p99_9, max].map(|ns| ns.map(|ns| ns.round() / 1e3));
    json!({"ios": ios, "latency_us": {"mean": mean, "p50": p50, "p99": p99, "p99_9": p99_9, "max": max}})
}

fn playing_json(playing: &Playing) -> Value {
    let mut entry = json!({
        "speed": playing.replay.speed,
        "duration_s": playing.span.as_secs(),
        "kept_up": playing.has_kept_up(),
        "most_behind_s": playing.tally.lag.as_secs(),
    });
    for kind in IoKind::ALL {
        let latency: &Histogram = playing.tally.latency_of(kind);
        entry[kind.name()] = figures_json(latency.count(), latency.summary());
    }
    entry
}

/// Of the commonest operation, at the first speed.
fn describe_latency(contents: &TraceContents, first: &Playing) -> Option<String> {
    let commonest =
        Operation::ALL.into_iter().max_by_key(|operation| first.tally.operations[*operation].ios())?;
    let original = contents.operations[commonest].original;
    let own = first.tally.operations[commonest].latency.summary();
    let (name, then, now) = match original.p99.zip(own.p99) {
        Some((then, now)) => ("p99", then, now),
        None => ("p50", original.p50?, own.p50?),
    };
    Some(format!(
        "{} {name} is {} {}, and was {} at the original's driver",
        commonest.name(),
        show::latency(now),
        first.replay.show_pace(),
        show::latency(then)
    ))
}

fn describe_pace(speeds: &[Playing]) -> Vec<String> {
    let by_speed = |a: &&Playing, b: &&Playing| a.replay.speed.total_cmp(&b.replay.speed);
    let timed = || speeds.iter().filter(|playing| playing.replay.duration().is_some());
    let mut phrases = Vec::new();
    if let Some(fastest) = timed().filter(|playing| playing.has_kept_up()).max_by(by_speed) {
        phrases.push(format!("it kept up {}", fastest.replay.show_pace()));
    }
    if let Some(slowest) = timed().filter(|playing| !playing.has_kept_up()).min_by(by_speed) {
        let lag = show::latency(slowest.tally.lag.0 as f64);
        phrases.push(format!("it fell {lag} behind {}", slowest.replay.show_pace()));
    }
    phrases
}

fn finding(mut speeds: Vec<Playing>) -> Option<Finding> {
    let replay = speeds[0].replay.clone();
    let contents = replay.contents.as_deref()?;
    let mut all = StreamStats::default();
    for playing in &speeds {
        all.merge(&playing.tally);
    }
    speeds.retain(|playing| playing.tally.ios() > 0);
    if speeds.iter().any(|playing| playing.span >= PASSING) {
        speeds.retain(|playing| playing.span >= PASSING || playing.tally.ios() == playing.replay.ios());
    }
    let traced = contents.entries() - contents.flushes.ios;
    let mut phrases = Vec::from_iter(describe_latency(contents, speeds.first()?));
    phrases.extend(describe_pace(&speeds));
    phrases.push(format!(
        "{} played, of {} in the trace",
        show::plural(all.ios(), "I/O"),
        show::grouped(traced)
    ));
    if all.folded > 0 {
        phrases.push(format!("{} folded into the target from beyond it", show::grouped(all.folded)));
    }
    if all.resized > 0 {
        phrases.push(format!("{} fitted to its sectors or its size", show::grouped(all.resized)));
    }
    let mut original = Map::new();
    for kind in IoKind::ALL {
        original.insert(kind.name().into(), figures_json(contents.of(kind).ios, contents.of(kind).original));
    }
    let message = format!("{}: {}", replay.name(), phrases.join("; "));
    let finding = Finding { table: Some(table(contents, &speeds)), ..Finding::new(Finding::REPLAY, message) };
    Some(
        finding
            .with("trace", &replay.path)
            .with("trace_ios", traced)
            .with("trace_duration_s", contents.duration.as_secs())
            .with("played_ios", all.ios())
            .with("folded_ios", all.folded)
            .with("resized_ios", all.resized)
            .with("original", original)
            .with("replays", speeds.iter().map(playing_json).collect::<Vec<_>>()),
    )
}

pub fn findings(history: &TargetHistory) -> Vec<Finding> {
    let mut traces = Vec::new();
    for segment in history.measured() {
        add_segment(&mut traces, segment);
    }
    traces.into_iter().filter_map(finding).collect()
}
