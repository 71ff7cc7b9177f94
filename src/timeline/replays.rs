//! Each trace that was replayed, with the original's latencies beside those at each speed.
//!
//! It is drawn from the steps, so a run that was cut off has it too.

use super::TargetHistory;
use crate::figures::StepFigures;
use crate::load::{self, IoKind, LatencySummary, Operation, Replay, TraceContents};
use crate::plan::PASSING;
use crate::record::{Finding, Found, PointFigures, Purpose, Table, object};
use crate::stats::{Histogram, StreamStats};
use crate::units::{Nanos, show};
use serde_json::{Map, Value, json};

/// All that was played at one speed.
struct Playing {
    replay: Replay,
    span: Nanos,
    tally: StreamStats,
    has_fallen_behind: bool,
    /// It was played for as long as it was meant to be, at least once.
    has_finished: bool,
}

impl Playing {
    /// One that was cut short might yet have fallen behind.
    fn has_kept_up(&self) -> Option<bool> {
        if self.has_fallen_behind { Some(false) } else { self.has_finished.then_some(true) }
    }
}

fn add_step(traces: &mut Vec<Vec<Playing>>, each: &StepFigures) {
    for (place, stream) in each.first.streams.iter().enumerate() {
        let Some(replay) = &stream.replay else { continue };
        let known = traces.iter().position(|speeds| speeds[0].replay.digest() == replay.digest());
        let trace = known.unwrap_or(traces.len());
        if known.is_none() {
            traces.push(Vec::new());
        }
        let speeds = &mut traces[trace];
        let speed = speeds.iter().position(|playing| playing.replay == *replay).unwrap_or(speeds.len());
        if speed == speeds.len() {
            speeds.push(Playing {
                replay: replay.clone(),
                span: Nanos::ZERO,
                tally: StreamStats::default(),
                has_fallen_behind: false,
                has_finished: false,
            });
        }
        let totals = each.totals.over_own_time(place);
        speeds[speed].has_fallen_behind |= each.shortfall_of(place).is_some();
        speeds[speed].has_finished |= !each.is_cut_short();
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
        table.group_ends.push(table.rows.len());
    }
    table.without_empty_columns()
}

fn figures_json(ios: u64, latency: LatencySummary) -> Value {
    let LatencySummary { mean, p50, p99, p99_9, max } = latency;
    let [mean, p50, p99, p99_9, max] = [mean, p50, p99, p99_9, max].map(|ns| ns.map(|ns| ns.round() / 1e3));
    json!({"ios": ios, "latency_us": {"mean": mean, "p50": p50, "p99": p99, "p99_9": p99_9, "max": max}})
}

fn playing_json(playing: &Playing) -> PointFigures {
    let mut entry = json!({
        "speed": (!playing.replay.is_unpaced).then_some(playing.replay.speed),
        "duration_s": playing.span.as_secs(),
        "kept_up": playing.has_kept_up(),
        "most_behind_s": playing.tally.lag.as_secs(),
    });
    for kind in IoKind::ALL {
        let latency: &Histogram = playing.tally.latency_of(kind);
        entry[kind.name()] = figures_json(latency.count(), latency.summary());
    }
    object(entry)
}

/// Of the commonest operation.
fn describe_latency(contents: &TraceContents, playing: &Playing) -> Option<String> {
    let commonest =
        Operation::ALL.into_iter().max_by_key(|operation| playing.tally.operations[*operation].ios())?;
    let original = contents.operations[commonest].original;
    let own = playing.tally.operations[commonest].latency.summary();
    let (name, then, now) = match original.p99.zip(own.p99) {
        Some((then, now)) => ("p99", then, now),
        None => ("p50", original.p50?, own.p50?),
    };
    Some(format!(
        "{} {name} is {} {}, and was {} at the original's driver",
        commonest.name(),
        show::latency(now),
        playing.replay.show_pace(),
        show::latency(then)
    ))
}

fn describe_pace(speeds: &[Playing]) -> Vec<String> {
    let by_speed = |a: &&Playing, b: &&Playing| a.replay.speed.total_cmp(&b.replay.speed);
    let timed = || speeds.iter().filter(|playing| playing.replay.duration().is_some());
    let mut phrases = Vec::new();
    if let Some(fastest) = timed().filter(|playing| playing.has_kept_up() == Some(true)).max_by(by_speed) {
        phrases.push(format!("it kept up {}", fastest.replay.show_pace()));
    }
    if let Some(slowest) = timed().filter(|playing| playing.has_fallen_behind).min_by(by_speed) {
        let lag = show::latency(slowest.tally.lag.0 as f64);
        phrases.push(format!("it fell {lag} behind {}", slowest.replay.show_pace()));
    }
    phrases
}

/// The steps whose counts are given: a search's best trial, a plan's last step, or all that dials cut one playing into.
fn quoted_steps<'a>(history: &'a TargetHistory, replay: &Replay) -> Vec<&'a StepFigures> {
    let plays_it = |step: &&StepFigures| {
        load::replay_in(&step.first.streams).is_some_and(|its| its.digest() == replay.digest())
    };
    let steps: Vec<&StepFigures> = history.steps.iter().filter(plays_it).collect();
    let Some(last) =
        steps.iter().rfind(|step| history.test_of(step).is_some() && step.first.purpose != Purpose::Dialled)
    else {
        return steps;
    };
    let best = history.findings.iter().find_map(|finding| match finding.found {
        Found::Search { value, .. } if finding.block == last.first.block() => value,
        _ => None,
    });
    let is_best = |step: &&&StepFigures| {
        let swept = step.first.place.as_ref().and_then(|place| place.sweep.first());
        step.first.block() == last.first.block()
            && swept.zip(best).is_some_and(|((_, tried), best)| *tried == format!("{best}x"))
    };
    vec![steps.iter().find(is_best).unwrap_or(last)]
}

fn finding(history: &TargetHistory, mut speeds: Vec<Playing>) -> Option<Finding> {
    let replay = speeds[0].replay.clone();
    let contents = replay.contents.as_deref()?;
    let mut all = StreamStats::default();
    let quoted = quoted_steps(history, &replay);
    for step in &quoted {
        for (stream, tally) in step.first.streams.iter().zip(&step.totals.streams) {
            if stream.replay.is_some() {
                all.merge(tally);
            }
        }
    }
    let quoted_replay = load::replay_in(&quoted.first()?.first.streams)?;
    speeds.retain(|playing| playing.tally.ios() > 0);
    if speeds.iter().any(|playing| playing.span >= PASSING) {
        speeds.retain(|playing| playing.span >= PASSING || playing.tally.ios() == playing.replay.ios());
    }
    let traced = contents.entries() - contents.flushes.ios;
    let told = speeds.iter().find(|playing| playing.replay == *quoted_replay).or(speeds.first())?;
    let mut phrases = Vec::from_iter(describe_latency(contents, told));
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
    let found = Found::Replay {
        trace: replay.path.clone(),
        trace_ios: traced,
        trace_duration_s: contents.duration.as_secs(),
        played_ios: all.ios(),
        folded_ios: all.folded,
        resized_ios: all.resized,
        original,
        replays: speeds.iter().map(playing_json).collect(),
    };
    Some(Finding::new(found, message).with_table(table(contents, &speeds)))
}

pub fn findings(history: &TargetHistory) -> Vec<Finding> {
    let mut traces = Vec::new();
    for step in &history.steps {
        add_step(&mut traces, step);
    }
    traces.into_iter().filter_map(|speeds| finding(history, speeds)).collect()
}
