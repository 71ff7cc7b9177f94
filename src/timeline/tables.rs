//! The tables that the screen, the summary and the report all show.

use super::{DriveHistory, History, SegmentHistory, Timeline};
use crate::nvme::pages::{Smart, warning_words};
use crate::record::{Code, Health, Table};
use crate::stats::{Histogram, Metric, Totals};
use crate::units::show::{self, UNKNOWN, or_unknown};
use crate::units::{Bytes, Celsius, Nanos};

/// Columns given up, in this order, where the terminal is narrow.
pub const EXPENDABLE: &[&str] = &[
    "MB/s/W",
    "mean",
    "p99.99",
    "IOPS/W",
    "max",
    "QD",
    "flush p99",
    "p99 from due",
    "bandwidth",
    "p99.9",
    "power",
    "temp",
    "time",
];

pub type Facts = Vec<(&'static str, String)>;

pub fn time(span: Nanos) -> String {
    if span < Nanos::secs(10) { show::latency(span.0 as f64) } else { (span + Nanos::millis(500)).clock() }
}

/// The last `most` measured segments, each with its change from the one before.
pub fn steps(history: &History, most: usize) -> Table {
    use Metric::*;
    let metrics = [Mean, P50, P99, P99_9, P99_99, Max, ResponseP99, FlushP99];
    let titles = ["#", "load", "time", "IOPS", "change", "bandwidth", "QD"]
        .into_iter()
        .chain(metrics.map(Metric::title));
    let mut table = Table::new(titles.chain(["temp", "power", "IOPS/W", "MB/s/W", "errors"]));
    let measured: Vec<&SegmentHistory> = history.measured().collect();
    for (index, step) in measured.iter().enumerate().skip(measured.len().saturating_sub(most)) {
        let (totals, counted) = (&step.totals, step.totals.span > Nanos::ZERO);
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

/// Reads and writes apart, from submission and from the due time.
pub fn latency(totals: &Totals) -> Table {
    let all = totals.all();
    let columns = [
        ("read", &all.read.latency),
        ("write", &all.write.latency),
        ("read, due", &all.read.response),
        ("write, due", &all.write.response),
        ("flush", &all.flush),
    ];
    let columns: Vec<_> = columns.into_iter().filter(|(_, histogram)| histogram.count() > 0).collect();
    let mut table = Table::new([""].into_iter().chain(columns.iter().map(|(name, _)| *name)));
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
pub fn warnings(history: &History) -> Vec<(Code, String, String)> {
    let mut found = std::collections::BTreeMap::<Code, (Vec<usize>, &str)>::new();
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

pub fn drive(drive: &DriveHistory) -> Facts {
    let info = &drive.info;
    let physical = info
        .physical_sector_bytes
        .filter(|size| *size != info.sector_bytes)
        .map(|size| format!(", {size} physical"));
    let metadata =
        info.metadata_bytes.filter(|bytes| *bytes > 0).map(|bytes| format!(" + {bytes} B metadata"));
    let link = info.link.as_ref().map(|link| {
        if link.now == link.best {
            format!("{}, its best", link.now)
        } else {
            format!("{}, at best {}", link.now, link.best)
        }
    });
    let facts = [
        ("model", info.model.clone()),
        ("serial", info.serial.clone()),
        ("firmware", info.firmware.clone()),
        ("capacity", Some(format!("{} ({})", show::capacity(info.size_bytes.0 as f64), info.size_bytes))),
        (
            "sector",
            Some(format!(
                "{}{}{}",
                info.sector_bytes,
                metadata.unwrap_or_default(),
                physical.unwrap_or_default()
            )),
        ),
        ("PCIe link", link),
        ("scheduler", info.scheduler.clone()),
        ("write cache", info.write_cache.clone()),
        ("APST", info.apst.clone()),
        ("ASPM", info.aspm.clone()),
    ];
    let unknown: Vec<&str> =
        facts.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| *name).collect();
    let known = facts.into_iter().filter_map(|(name, value)| Some((name, value?)));
    known.chain((!unknown.is_empty()).then(|| ("unknown", unknown.join(", ")))).collect()
}

/// SMART at the start and now.
pub fn smart(drive: &DriveHistory) -> Option<Table> {
    let (first, last): (&Health, &Health) = drive.first.as_ref().zip(drive.last.as_ref())?;
    let (before, after) = first.smart.as_ref().zip(last.smart.as_ref())?;
    let mut table = Table::new(["SMART", "at start", "now", "change"]);
    let mut row = |name: &str, of: fn(&Smart) -> Option<u64>, shown: fn(u64) -> String| {
        let Some((then, now)) = of(before).zip(of(after)) else { return };
        let change = if now == then {
            String::new()
        } else {
            format!("{}{}", if now > then { "+" } else { "-" }, shown(now.abs_diff(then)))
        };
        table.rows.push(vec![name.into(), shown(then), shown(now), change]);
    };
    let [percent, bytes]: [fn(u64) -> String; 2] =
        [|pct| format!("{pct}%"), |bytes| show::capacity(bytes as f64)];
    row("wear", |smart| Some(smart.used_pct.into()), percent);
    row("spare", |smart| Some(smart.spare_pct.into()), percent);
    row("media errors", |smart| Some(smart.media_errors), show::grouped);
    row("data written", |smart| Some(smart.written_bytes), bytes);
    row("data read", |smart| Some(smart.read_bytes), bytes);
    row("throttled", |smart| Some(smart.throttle_s), |seconds| format!("{} s", show::grouped(seconds)));
    row("logged errors", |smart| Some(smart.error_log_entries), show::grouped);
    row("energy", |smart| smart.energy_wh, |energy| format!("{} Wh", show::grouped(energy)));
    row("power-on", |smart| Some(smart.power_on_hours), |hours| format!("{} h", show::grouped(hours)));
    let bits = |smart: &Smart| {
        if smart.critical_warning == 0 { "none".into() } else { format!("{:#04x}", smart.critical_warning) }
    };
    table
        .rows
        .insert(0, vec!["warning".into(), bits(before), bits(after), warning_words(after.critical_warning)]);
    let amplification = drive
        .write_amplification()
        .map(|factor| ["write amp.", "", &format!("{}x", show::digits3(factor)), ""].map(String::from));
    table.rows.splice(5..5, amplification.map(Vec::from));
    Some(table)
}

/// Where the watts come from, or what stands in for them.
pub fn power(history: &History) -> String {
    let rated = history.drives.first().and_then(DriveHistory::rated_power);
    match (&history.power_source, rated) {
        (Some(source), _) if source == "simulated" => "simulated".into(),
        (Some(source), _) => format!("measured by the {source}"),
        (None, Some((state, ceiling))) => format!("not measured; ≤ {ceiling} rated in power state {state}"),
        (None, None) => format!("unknown: {}", history.sources.power.describe()),
    }
}

pub fn engine(timeline: &Timeline, history: &History) -> String {
    let Some(engine) = timeline.info.engine else { return "kernel counters".into() };
    let buffered = history.status.dials.iter().any(|stream| stream.buffered);
    match history.info.kind {
        crate::target::Kind::Simulated => "simulated".into(),
        _ => [engine.name(), if buffered { "buffered" } else { "direct" }]
            .into_iter()
            .chain(timeline.info.engine_options.iter().map(String::as_str))
            .collect::<Vec<_>>()
            .join(" "),
    }
}

/// The target in a line.
pub fn target(history: &History) -> String {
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

pub fn host(timeline: &Timeline) -> String {
    let host = &timeline.info.host;
    let parts = [
        host.name.clone(),
        host.cpu.clone(),
        Some(show::plural(host.cores.into(), "core")),
        Some(host.memory_bytes.to_string()),
    ];
    parts
        .into_iter()
        .flatten()
        .chain(host.kernel.iter().map(|kernel| format!("Linux {kernel}")))
        .collect::<Vec<_>>()
        .join(", ")
}

/// In UTC, so that it reads the same wherever it is opened.
pub fn date(unix_s: i64) -> String {
    jiff::Timestamp::from_second(unix_s)
        .map_or(UNKNOWN.into(), |time| time.strftime("%Y-%m-%d %H:%M UTC").to_string())
}
