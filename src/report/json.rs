//! The summary as JSON. Scripts rely on these names: add to them, and rename none.

use super::compare::Comparison;
use crate::load::Stream;
use crate::record::{
    Action, DriveInfo, EngineKind, EventKind, Finding, Health, Host, Sources, Stop, Warning,
};
use crate::stats::{Histogram, Side, Totals};
use crate::steady::Verdict;
use crate::target::TargetInfo;
use crate::timeline::{History, SegmentHistory, Timeline};
use crate::units::{Bytes, Watts};
use serde::Serialize;

const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct Summary<'a> {
    schema: u32,
    complete: bool,
    engine: Option<EngineKind>,
    session: Session<'a>,
    targets: Vec<Target<'a>>,
    events: Vec<Event<'a>>,
}

#[derive(Serialize)]
struct Session<'a> {
    id: &'a str,
    version: &'a str,
    started: Option<String>,
    title: &'a str,
    command: &'a [String],
    seed: u64,
    shorten: f64,
    host: &'a Host,
    recording: Option<&'a str>,
    exit_status: Option<u8>,
    ended_because: Option<&'a str>,
}

#[derive(Serialize)]
struct Event<'a> {
    at_s: f64,
    target: Option<usize>,
    kind: EventKind,
    message: &'a str,
}

#[derive(Serialize)]
struct Target<'a> {
    #[serde(flatten)]
    info: &'a TargetInfo,
    segments: Vec<Segment<'a>>,
    findings: &'a [Finding],
    drives: Vec<Drive<'a>>,
    sources: &'a Sources,
}

#[derive(Serialize)]
struct Drive<'a> {
    #[serde(flatten)]
    info: &'a DriveInfo,
    before: Option<&'a Health>,
    after: Option<&'a Health>,
    write_amplification: Option<f64>,
    rated_power_w: Option<Watts>,
}

#[derive(Serialize)]
struct Segment<'a> {
    label: &'a str,
    action: Action,
    start_s: f64,
    duration_s: f64,
    #[serde(flatten)]
    figures: Figures,
    streams: Vec<MeasuredStream<'a>>,
    temperature_c: Option<Temperature>,
    power_w: Option<Power<'a>>,
    iops_per_watt: Option<f64>,
    bytes_per_s_per_watt: Option<f64>,
    cpu_cores: Option<f64>,
    steady: Option<Steady<'a>>,
    cliff: Option<Cliff>,
    round: Option<usize>,
    ended: Option<Stop>,
    warnings: &'a [Warning],
}

#[derive(Serialize)]
struct Temperature {
    min: f64,
    mean: f64,
    max: f64,
}

#[derive(Serialize)]
struct Power<'a> {
    mean: f64,
    max: f64,
    source: Option<&'a str>,
}

#[derive(Serialize)]
struct Steady<'a> {
    reached: bool,
    rounds: &'a [f64],
    average: Option<f64>,
    range_pct: Option<f64>,
    slope_pct: Option<f64>,
    round_s: f64,
    first_steady_round: Option<usize>,
}

#[derive(Serialize)]
struct Cliff {
    at_s: f64,
    after_bytes: Bytes,
    from_iops: f64,
    to_iops: f64,
}

/// A stream as it was asked for.
#[derive(Serialize)]
pub struct StreamSettings<'a> {
    name: &'a str,
    pattern: &'static str,
    read_pct: serde_json::Number,
    /// `None` for a mix of sizes.
    block_bytes: Option<Bytes>,
    qd: u32,
    threads: u32,
    rate_iops: Option<serde_json::Number>,
    entropy_pct: serde_json::Number,
    /// All of them, as a plan would give them.
    settings: serde_json::Map<String, serde_json::Value>,
}

/// `70` and not `70.0`, for readers that tell integers from reals.
fn number(value: f64) -> serde_json::Number {
    serde_json::Number::from_f64(value)
        .filter(|_| value.fract() != 0.0)
        .unwrap_or_else(|| (value as u64).into())
}

impl<'a> StreamSettings<'a> {
    pub fn of(stream: &'a Stream) -> Self {
        Self {
            name: &stream.name,
            pattern: stream.pattern.name(),
            read_pct: number(stream.read.0),
            block_bytes: stream.sizes.is_empty().then_some(stream.block),
            qd: stream.depth(),
            threads: stream.threads,
            rate_iops: stream.rate_iops().map(number),
            entropy_pct: number(stream.entropy.0),
            settings: stream.settings().into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        }
    }
}

#[derive(Serialize)]
struct MeasuredStream<'a> {
    #[serde(flatten)]
    settings: StreamSettings<'a>,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
pub(super) struct Figures {
    pub ios: u64,
    pub iops: f64,
    pub bytes_per_s: f64,
    /// The kernel's counters do not have these.
    pub errors: Option<u64>,
    pub achieved_qd: f64,
    pub read: Direction,
    pub write: Direction,
    flushes: u64,
    flush_latency_us: Option<Latency>,
    discards: u64,
}

#[derive(Serialize)]
pub(super) struct Direction {
    pub ios: u64,
    pub iops: f64,
    pub bytes_per_s: f64,
    pub latency_us: Latency,
    pub response_us: Option<Latency>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Latency {
    pub min: Option<f64>,
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p99_9: Option<f64>,
    pub p99_99: Option<f64>,
    pub max: Option<f64>,
}

impl Latency {
    fn of(histogram: &Histogram) -> Self {
        let us = |ns: Option<f64>| ns.map(|ns| ns.round() / 1e3);
        let [p50, p90, p99, p99_9, p99_99] =
            [50.0, 90.0, 99.0, 99.9, 99.99].map(|percent| us(histogram.percentile_ns(percent)));
        Self {
            min: us(histogram.min_ns()),
            mean: us(histogram.mean_ns()),
            p50,
            p90,
            p99,
            p99_9,
            p99_99,
            max: us(histogram.max_ns()),
        }
    }
}

impl Figures {
    pub fn of(totals: &Totals, streams: &[Stream], watched: bool) -> Self {
        let (all, rated) = (totals.all(), streams.iter().any(|stream| stream.rate.is_some()));
        let direction = |side: &Side| Direction {
            ios: side.ios(),
            iops: totals.per_second(side.ios()),
            bytes_per_s: totals.per_second(side.bytes),
            latency_us: Latency::of(&side.latency),
            response_us: rated.then(|| Latency::of(&side.response)),
        };
        Self {
            ios: all.ios(),
            iops: totals.iops(),
            bytes_per_s: totals.bytes_per_s(),
            errors: (!watched).then_some(all.errors),
            achieved_qd: totals.depth(),
            read: direction(&all.read),
            write: direction(&all.write),
            flushes: all.flush.count(),
            flush_latency_us: (all.flush.count() > 0).then(|| Latency::of(&all.flush)),
            discards: all.discards,
        }
    }
}

fn segment<'a>(history: &'a History, step: &'a SegmentHistory) -> Segment<'a> {
    use crate::stats::Metric;
    let (segment, totals, judge) = (&step.segment, &step.totals, &step.judge);
    let (gauges, window, watched) = (totals.gauges, judge.window(), segment.action == Action::Watch);
    let stream = |(index, stream): (usize, &'a Stream)| MeasuredStream {
        settings: StreamSettings::of(stream),
        figures: Figures::of(&totals.only(index), std::slice::from_ref(stream), false),
    };
    Segment {
        label: &segment.label,
        action: segment.action,
        start_s: segment.start.as_secs(),
        duration_s: totals.span.as_secs(),
        figures: Figures::of(totals, &segment.streams, watched),
        streams: segment.streams.iter().enumerate().map(stream).collect(),
        temperature_c: gauges.temperature_c.mean().map(|mean| Temperature {
            min: gauges.temperature_c.min,
            mean,
            max: gauges.temperature_c.max,
        }),
        power_w: gauges.power_w.mean().map(|mean| Power {
            mean,
            max: gauges.power_w.max,
            source: history.power_source.as_deref(),
        }),
        iops_per_watt: Metric::IopsPerWatt.of(totals),
        bytes_per_s_per_watt: Metric::BandwidthPerWatt.of(totals),
        cpu_cores: Some(totals.cores()).filter(|cores| *cores > 0.0),
        steady: (!judge.rounds.is_empty()).then(|| Steady {
            reached: judge.verdict() == Verdict::Steady,
            rounds: &judge.rounds,
            average: window.map(|window| window.average),
            range_pct: window.map(|window| window.range_pct),
            slope_pct: window.map(|window| window.slope_pct),
            round_s: judge.rule.round.as_secs(),
            first_steady_round: judge.first_steady_at,
        }),
        cliff: step.cliff.map(|c| Cliff {
            at_s: c.after.as_secs(),
            after_bytes: c.written,
            from_iops: c.from_iops,
            to_iops: c.to_iops,
        }),
        round: segment.place.as_ref().and_then(|place| place.round),
        ended: step.stop,
        warnings: &step.warnings,
    }
}

fn target(history: &History) -> Target<'_> {
    let drives = history.drives.iter().map(|drive| Drive {
        info: &drive.info,
        before: drive.first.as_ref(),
        after: drive.last.as_ref(),
        write_amplification: drive.write_amplification(),
        rated_power_w: drive.rated_power().map(|(_, ceiling)| ceiling),
    });
    // A segment that was cut off before its first second has no figures, which is not the same as zeros.
    let counted = history.measured().filter(|step| step.stop.is_some() || step.totals.span.0 > 0);
    let (segments, drives) = (counted.map(|step| segment(history, step)).collect(), drives.collect());
    Target { info: &history.info, segments, findings: &history.findings, drives, sources: &history.sources }
}

pub fn summary(timeline: &Timeline) -> Summary<'_> {
    let (info, outcome) = (&timeline.info, timeline.outcome.as_ref());
    let events = timeline.events.iter().map(|m| Event {
        at_s: m.at.as_secs(),
        target: m.target,
        kind: m.event.kind,
        message: &m.event.message,
    });
    Summary {
        schema: SCHEMA,
        complete: outcome.is_some(),
        engine: info.engine,
        session: Session {
            id: &info.id,
            version: &info.version,
            started: jiff::Timestamp::from_second(info.started_unix_s).ok().map(|time| time.to_string()),
            title: &info.title,
            command: &info.command,
            seed: info.seed,
            shorten: info.shorten,
            host: &info.host,
            recording: info.recording.as_deref(),
            exit_status: outcome.map(|outcome| outcome.exit_status),
            ended_because: outcome.map(|outcome| outcome.reason.as_str()),
        },
        targets: timeline.targets.iter().map(target).collect(),
        events: events.collect(),
    }
}

#[derive(Serialize)]
pub struct Several<'a> {
    schema: u32,
    sessions: Vec<Summary<'a>>,
    /// Each thing in which the sessions differ, besides their drives.
    unlike: Vec<String>,
    comparison: Vec<Matched>,
}

/// One load, with a value for each target of each session in turn.
#[derive(Serialize)]
struct Matched {
    load: String,
    iops: Vec<Option<f64>>,
    p99_us: Vec<Option<f64>>,
}

pub fn several<'a>(timelines: &[&'a Timeline]) -> Several<'a> {
    use crate::stats::Metric;
    let comparison = Comparison::of(timelines);
    let matched = comparison.rows.iter().map(|row| Matched {
        load: row.load.clone(),
        iops: row.values(Metric::Iops),
        p99_us: row.values(Metric::P99),
    });
    Several {
        schema: SCHEMA,
        sessions: timelines.iter().map(|timeline| summary(timeline)).collect(),
        comparison: matched.collect(),
        unlike: comparison.unlike,
    }
}
