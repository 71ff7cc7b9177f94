//! The target, the engine, the host and the date, each in a line.

use crate::record::EngineKind;
use crate::target::TargetKind;
use crate::timeline::{DriveHistory, TargetHistory, Timeline};
use crate::units::Bytes;
use crate::units::show::{self, UNKNOWN};

/// Where the watts come from, or what stands in for them.
pub fn power(history: &TargetHistory) -> String {
    let rated = history.drives.first().and_then(DriveHistory::rated_power);
    match (&history.power_source, rated) {
        (Some(source), _) if source == "simulated" => "simulated".into(),
        (Some(source), _) => format!("measured by the {source}"),
        (None, Some((state, ceiling))) => format!("not measured; ≤ {ceiling} rated in power state {state}"),
        (None, None) => format!("unknown: {}", history.sources.power.describe()),
    }
}

pub fn engine(timeline: &Timeline, history: &TargetHistory) -> String {
    let Some(engine) = timeline.info.engine else {
        return if timeline.has_only_counters() { "kernel counters" } else { "block tracepoints" }.into();
    };
    let streams = || history.segments.iter().flat_map(|step| &step.segment.streams);
    let path = match [false, true].map(|buffered| streams().any(|stream| stream.buffered == buffered)) {
        [true, true] => "direct and buffered",
        [false, true] => "buffered",
        _ if engine == EngineKind::Nvme => "passthrough",
        [_, false] => "direct",
    };
    if history.info.kind == TargetKind::Simulated {
        return "simulated".into();
    }
    let mut words = vec![engine.name(), path];
    words.extend(timeline.info.engine_options.iter().map(String::as_str));
    words.join(" ")
}

/// How its trims were sent, if it had any.
pub fn trims(history: &TargetHistory) -> Option<String> {
    Some(history.segments.iter().rev().find_map(|step| step.segment.trim_method)?.describe().into())
}

/// The target in a line.
pub fn target(history: &TargetHistory) -> String {
    let info = &history.info;
    let place = if info.scratch { format!("scratch file in {}", info.path) } else { info.path.clone() };
    let region = (Bytes(info.region.len + info.sector_bytes.0) <= info.size_bytes)
        .then(|| format!("region {}", info.region));
    let parts = [
        Some(place),
        info.model.clone(),
        Some(info.size_bytes.to_string()),
        region,
        Some(format!("{} sectors", info.sector_bytes)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Its title, what was run, when, and its tags.
pub fn run(timeline: &Timeline) -> String {
    let info = &timeline.info;
    let title = info.labels.title.as_ref().map(|title| format!("{title}: ")).unwrap_or_default();
    let mut words = format!("{title}{}, {}", info.plan, date(info.started_unix_s));
    if !info.labels.tags.is_empty() {
        words += &format!(" ({})", info.labels.describe_tags());
    }
    words
}

pub fn host(timeline: &Timeline) -> String {
    let host = &timeline.info.host;
    let parts = [
        host.name.clone(),
        host.cpu.clone(),
        Some(show::plural(host.cores.into(), "core")),
        Some(host.memory_bytes.to_string()),
        host.kernel.as_ref().map(|kernel| format!("Linux {kernel}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// In UTC, so that it reads the same wherever it is opened.
pub fn date(unix_s: i64) -> String {
    jiff::Timestamp::from_second(unix_s)
        .map_or(UNKNOWN.into(), |time| time.strftime("%Y-%m-%d %H:%M UTC").to_string())
}
