//! The summary as JSON. Scripts rely on these names: add to them, and rename none.
//!
//! A long run has very many segments and spikes, so those are structs, which take less memory than a `Value`.

mod batch;
mod figures;
mod several;
mod spikes;
mod steps;
mod stream;
mod workload;

pub(super) use figures::IoFiguresJson;
pub(super) use several::ChangeJson;
pub use several::several;
pub use stream::StreamSettings;

use super::Report;

use crate::compare;
use crate::figures::SegmentFigures;
use crate::load::{Metric, Stream};
use crate::nvme::pages::MediaSource;
use crate::record::{
    DriveHealth, DriveInfo, EngineKind, Finding, GaugeSources, Purpose, SegmentKind, SegmentStop, StepId,
    TrimMethod, Verdict, Warning,
};
use crate::stats::Gauges;
use crate::steady::{Steadiness, Swing};
use crate::target::TargetInfo;
use crate::timeline::{TargetHistory, TimedEvent, Timeline};
use crate::units::Watts;
use serde::Serialize;
use serde_json::{Value, json};
use steps::StepJson;

const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct Summary<'a> {
    schema: u32,
    complete: bool,
    engine: Option<EngineKind>,
    session: Value,
    targets: Vec<TargetJson<'a>>,
    events: Vec<Value>,
    /// Where it has several targets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    batch: Vec<Value>,
    /// That of its one target, or of their batch.
    verdict: Option<Verdict>,
}

#[derive(Serialize)]
struct TargetJson<'a> {
    #[serde(flatten)]
    info: &'a TargetInfo,
    segments: Vec<SegmentJson<'a>>,
    steps: Vec<StepJson<'a>>,
    verdict: Option<Verdict>,
    outlier: bool,
    findings: Vec<Finding>,
    drives: Vec<DriveJson<'a>>,
    spikes: Vec<spikes::SpikeJson<'a>>,
    spike_count: u64,
    spike_period_s: Option<f64>,
    map: Vec<Box<serde_json::value::RawValue>>,
    sources: &'a GaugeSources,
    #[serde(skip_serializing_if = "Option::is_none")]
    watch: Option<Value>,
}

#[derive(Serialize)]
struct DriveJson<'a> {
    #[serde(flatten)]
    info: &'a DriveInfo,
    before: Option<&'a DriveHealth>,
    after: Option<&'a DriveHealth>,
    /// Where there is no reading from after the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_read: Option<&'a DriveHealth>,
    write_amplification: Option<f64>,
    write_amplification_source: Option<MediaSource>,
    rated_power_w: Option<Watts>,
}

#[derive(Serialize)]
struct SegmentJson<'a> {
    label: &'a str,
    action: SegmentKind,
    step: StepId,
    purpose: Purpose,
    start_s: f64,
    duration_s: f64,
    #[serde(flatten)]
    figures: IoFiguresJson,
    streams: Vec<StreamJson<'a>>,
    temperature_c: Option<Value>,
    power_w: Option<Value>,
    iops_per_watt: Option<f64>,
    bytes_per_s_per_watt: Option<f64>,
    cpu_cores: Option<f64>,
    steady: Option<SteadyJson<'a>>,
    cliff: Option<Value>,
    power_state: Option<u8>,
    trim_method: Option<TrimMethod>,
    round: Option<usize>,
    ended: Option<SegmentStop>,
    warnings: &'a [Warning],
}

#[derive(Serialize)]
struct SteadyJson<'a> {
    reached: bool,
    rounds: &'a [f64],
    average: Option<f64>,
    range_pct: Option<f64>,
    slope_pct: Option<f64>,
    round_s: f64,
    first_steady_round: Option<usize>,
    drift_pct: Option<f64>,
    window: Option<StretchJson>,
    swing: Option<Value>,
}

#[derive(Serialize)]
struct StretchJson {
    start_s: f64,
    duration_s: f64,
    #[serde(flatten)]
    figures: IoFiguresJson,
}

#[derive(Serialize)]
struct StreamJson<'a> {
    #[serde(flatten)]
    settings: StreamSettings<'a>,
    held_iops: Option<f64>,
    /// The time in which it ran, which its rates are over.
    duration_s: f64,
    #[serde(flatten)]
    figures: IoFiguresJson,
}

fn segment<'a>(history: &'a TargetHistory, step: &'a SegmentFigures) -> SegmentJson<'a> {
    let segment = &step.segment;
    let totals = &step.totals;
    let judge = &step.judge;
    let Gauges { temperature_c: heat, power_w: power, .. } = totals.gauges;
    let source = &history.power_source;
    let window = judge.window();
    let watched = segment.action == SegmentKind::Watch;
    let stream = |(index, stream): (usize, &'a Stream)| StreamJson {
        settings: StreamSettings::of(stream),
        held_iops: if stream.hold.is_some() { step.hold.held_iops() } else { None },
        duration_s: totals.over_own_time(index).span.as_secs(),
        figures: IoFiguresJson::of(&totals.over_own_time(index), std::slice::from_ref(stream), false),
    };
    SegmentJson {
        label: &segment.label,
        action: segment.action,
        step: segment.step,
        purpose: segment.purpose,
        start_s: segment.start.as_secs(),
        duration_s: totals.span.as_secs(),
        figures: IoFiguresJson::of(totals, &segment.streams, watched),
        streams: segment.streams.iter().enumerate().map(stream).collect(),
        temperature_c: heat.mean().map(|mean| json!({ "min": heat.min, "mean": mean, "max": heat.max })),
        power_w: power.mean().map(|mean| json!({ "mean": mean, "max": power.max, "source": source })),
        iops_per_watt: Metric::IopsPerWatt.of(totals),
        bytes_per_s_per_watt: Metric::BandwidthPerWatt.of(totals),
        cpu_cores: Some(totals.cores()).filter(|cores| *cores > 0.0),
        steady: (!judge.rounds.is_empty()).then(|| {
            SteadyJson {
            reached: judge.steadiness() == Steadiness::Steady,
            rounds: &judge.rounds,
            average: window.map(|window| window.average),
            range_pct: window.map(|window| window.range_pct),
            slope_pct: window.map(|window| window.slope_pct),
            round_s: judge.rule.round.as_secs(),
            first_steady_round: judge.first_steady_at,
            drift_pct: judge.drift().map(|drift| drift.pct),
            window: step.stretch.as_ref().map(|stretch| StretchJson {
                start_s: stretch.start.as_secs(),
                duration_s: stretch.totals.span.as_secs(),
                figures: IoFiguresJson::of(&stretch.totals, &segment.streams, watched),
            }),
            swing: judge.swing.map(|Swing { period, low_iops, high_iops, .. }| {
                json!({ "period_s": period.as_secs(), "low_iops": low_iops, "high_iops": high_iops })
            }),
        }
        }),
        cliff: step.cliff.map(|cliff| {
            json!({
                "at_s": cliff.after.as_secs(),
                "after_bytes": cliff.written,
                "from_iops": cliff.from_iops,
                "to_iops": cliff.to_iops,
            })
        }),
        power_state: segment.power_state,
        trim_method: segment.trim_method,
        round: segment.place.as_ref().and_then(|place| place.round),
        ended: step.stop,
        warnings: &step.warnings,
    }
}

fn target<'a>(timeline: &'a Timeline, history: &'a TargetHistory, outlier: bool) -> TargetJson<'a> {
    let drives = history.drives.iter().map(|drive| DriveJson {
        info: &drive.info,
        before: drive.first.as_ref(),
        after: history.health_after(drive),
        last_read: if history.health_after(drive).is_none() { drive.last.as_ref() } else { None },
        write_amplification: drive.write_amplification().map(|figure| figure.factor),
        write_amplification_source: drive.write_amplification().map(|figure| figure.source),
        rated_power_w: drive.rated_power().map(|(_, ceiling)| ceiling),
    });
    // A segment that was cut off before its first second has no figures, which is not the same as zeros.
    let counted = history.measured().filter(|step| step.stop.is_some() || step.totals.span.0 > 0);
    TargetJson {
        info: &history.info,
        segments: counted.map(|step| segment(history, step)).collect(),
        steps: history.steps.iter().filter(|step| step.totals.span.0 > 0).map(StepJson::of).collect(),
        verdict: history.verdict(),
        outlier,
        findings: history.all_findings(),
        drives: drives.collect(),
        spikes: history.spikes.listed.iter().map(spikes::spike).collect(),
        spike_count: history.spikes.count,
        spike_period_s: history.spikes.period().map(|period| period.as_secs()),
        map: history.map.as_ref().map(spikes::map).unwrap_or_default(),
        sources: &history.sources,
        watch: timeline.is_watch().then(|| workload::watch(timeline, history)),
    }
}

pub fn summary(timeline: &Timeline) -> Summary<'_> {
    let report = Report::of(&[timeline]);
    Summary { batch: batch::rows(&report), ..session(timeline, &report) }
}

fn session<'a>(timeline: &'a Timeline, report: &Report<'a>) -> Summary<'a> {
    let own = report.subjects().iter().filter(|subject| std::ptr::eq(subject.timeline, timeline));
    let targets =
        own.map(|subject| target(timeline, subject.history, report.is_outlier(subject.place))).collect();
    let info = &timeline.info;
    let outcome = timeline.outcome.as_ref();
    let mut events = Vec::new();
    for TimedEvent { at, target, event } in &timeline.events {
        events.push(
            json!({ "at_s": at.as_secs(), "target": target, "kind": event.kind, "message": event.message }),
        );
    }
    let mut resumed = Vec::new();
    for (at, _) in &timeline.resumed {
        resumed.push(json!({ "at_s": at.as_secs(), "time_utc": timeline.time_utc(*at) }));
    }
    Summary {
        schema: SCHEMA,
        complete: outcome.is_some(),
        engine: info.engine,
        session: json!({
            "id": info.id,
            "version": info.version,
            "started": info.started(),
            "resumed": resumed,
            "title": info.title(),
            "plan": info.plan,
            "tags": info.labels.tags,
            "command": info.command,
            "seed": info.seed,
            "shorten": info.shorten,
            "host": info.host,
            "recording": info.recording,
            "exit_status": outcome.map(|outcome| outcome.exit_status),
            "ended_because": outcome.map(|outcome| &outcome.reason),
        }),
        targets,
        batch: Vec::new(),
        verdict: compare::digest_of(timeline).verdict,
        events,
    }
}
