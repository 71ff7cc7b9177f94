//! `--metrics-file`: Prometheus text, for the node exporter's textfile collector. What is unknown is left out.

use super::target_name;
use crate::load::{Operation, PerOperation};
use crate::record::{Entry, Interval, Record, SegmentKind};
use crate::stats::Totals;
use crate::steady::Steadiness;
use crate::target::output::{self, Existing};
use crate::timeline::Timeline;
use anyhow::Result;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const EXISTING: Existing = Existing::Replace(has_own_metrics);
/// Far more than the most targets give.
const SIZE_LIMIT: u64 = 1 << 20;
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "running", "updated_timestamp_seconds", "ios_total", "bytes_total", "errors_total", "bad_blocks_total", "iops", "bytes_per_second", "latency_seconds",
    "mean_latency_seconds", "max_latency_seconds", "queue_depth", "temperature_celsius", "power_watts", "steady", "plan_step",
    "estimated_writes",
];
const INTERVAL: Duration = Duration::from_secs(1);
const PERCENTILES: [f64; 4] = [50.0, 90.0, 99.0, 99.9];

/// What is known of one target.
#[derive(Clone, Default)]
struct TargetFigures {
    name: String,
    /// Since this process began.
    ios: PerOperation<u64>,
    bytes: PerOperation<u64>,
    errors: Option<u64>,
    bad_blocks: Option<u64>,
    has_estimated_writes: bool,
    /// `None` once its run is over.
    last_second: Option<Totals>,
    is_steady: Option<bool>,
    step: Option<usize>,
}

impl TargetFigures {
    fn add(&mut self, timeline: &Timeline, target: usize, row: &Interval) {
        let history = &timeline.targets[target];
        let Some(step) = history.segments.get(row.segment) else { return };
        let all = row.totals.all();
        for operation in Operation::ALL {
            self.ios[operation] += all.operations[operation].ios();
            self.bytes[operation] += all.operations[operation].bytes;
        }
        if step.segment.action != SegmentKind::Watch || all.errors > 0 {
            *self.errors.get_or_insert(0) += all.errors;
        }
        if step.segment.streams.iter().any(|stream| stream.verify) {
            *self.bad_blocks.get_or_insert(0) += all.bad_blocks;
        }
        self.has_estimated_writes |= all.operations.write.is_count_estimated;
        let steadiness = step.judge.steadiness();
        self.is_steady = (steadiness != Steadiness::Waiting).then_some(steadiness == Steadiness::Steady);
        self.step = history.status.progress.as_ref().map(|progress| progress.step);
        self.last_second = Some(Totals { streams: vec![all], ..row.totals });
    }
}

/// The collector joins all the files of a folder, so `run` tells their series apart.
fn render(run: &str, targets: &[TargetFigures], is_running: bool) -> prometheus::Result<String> {
    let registry = Registry::new_custom(Some("iodyno".into()), None)?;
    let gauge = |name: &str, labels: &[&str], help: &str| {
        debug_assert!(NAMES.contains(&name));
        let family = GaugeVec::new(Opts::new(name, help).const_label("run", run), labels)?;
        registry.register(Box::new(family.clone())).map(|()| family)
    };
    let counter = |name: &str, labels: &[&str], help: &str| {
        debug_assert!(NAMES.contains(&name));
        let family = CounterVec::new(Opts::new(name, help).const_label("run", run), labels)?;
        registry.register(Box::new(family.clone())).map(|()| family)
    };
    let set = |family: &GaugeVec, labels: &[&str], value: Option<f64>| {
        if let Some(value) = value {
            family.with_label_values(labels).set(value);
        }
    };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|time| time.as_secs_f64());
    set(
        &gauge("running", &[], "1 while the run goes on, and 0 once it has ended.")?,
        &[],
        Some(is_running.into()),
    );
    set(&gauge("updated_timestamp_seconds", &[], "When this file was written.")?, &[], now);
    let by_target = ["target"];
    let by_operation = ["target", "op"];
    let ios = counter("ios_total", &by_operation, "I/Os completed.")?;
    let bytes = counter("bytes_total", &by_operation, "Bytes moved or trimmed.")?;
    let errors = counter("errors_total", &by_target, "I/Os that failed.")?;
    let bad_blocks = counter("bad_blocks_total", &by_target, "Reads that failed verifying.")?;
    let iops = gauge("iops", &by_operation, "I/Os in the last second.")?;
    let bandwidth = gauge("bytes_per_second", &by_operation, "Bytes in the last second.")?;
    let latency = gauge("latency_seconds", &["target", "op", "percentile"], "Latency in the last second.")?;
    let mean = gauge("mean_latency_seconds", &by_operation, "Mean latency in the last second.")?;
    let max = gauge("max_latency_seconds", &by_operation, "The longest latency in the last second.")?;
    let depth = gauge("queue_depth", &by_target, "Mean I/Os in flight in the last second.")?;
    let temperature = gauge("temperature_celsius", &by_target, "The drive's composite temperature.")?;
    let power = gauge("power_watts", &by_target, "Measured power.")?;
    let steady = gauge("steady", &by_target, "1 in steady state and 0 out of it, once that can be judged.")?;
    let step = gauge("plan_step", &by_target, "The plan's step, from 1.")?;
    let estimated =
        gauge("estimated_writes", &by_target, "1 once a watch's count of writes is an estimate.")?;
    let seconds = |ns: Option<f64>| ns.map(|ns| ns / 1e9);
    for target in targets.iter().filter(|target| !target.name.is_empty()) {
        let name = target.name.as_str();
        for operation in Operation::ALL {
            ios.with_label_values(&[name, operation.name()]).inc_by(target.ios[operation] as f64);
            bytes.with_label_values(&[name, operation.name()]).inc_by(target.bytes[operation] as f64);
        }
        for (family, count) in [(&errors, target.errors), (&bad_blocks, target.bad_blocks)] {
            if let Some(count) = count {
                family.with_label_values(&[name]).inc_by(count as f64);
            }
        }
        set(&estimated, &[name], target.has_estimated_writes.then_some(1.0));
        let Some(totals) = &target.last_second else { continue };
        for (operation, stats) in totals.all().operations.iter() {
            let labels = [name, operation.name()];
            set(&iops, &labels, Some(totals.per_second(stats.ios())));
            set(&bandwidth, &labels, Some(totals.per_second(stats.bytes)));
            set(&mean, &labels, seconds(stats.latency.mean_ns()));
            set(&max, &labels, seconds(stats.latency.max_ns()));
            for percent in PERCENTILES {
                let value = seconds(stats.latency.percentile_ns(percent));
                set(&latency, &[name, operation.name(), &percent.to_string()], value);
            }
        }
        set(&depth, &[name], Some(totals.depth()));
        set(&temperature, &[name], totals.gauges.temperature_c.mean());
        set(&power, &[name], totals.gauges.power_w.mean());
        set(&steady, &[name], target.is_steady.map(f64::from));
        set(&step, &[name], target.step.map(|step| step as f64));
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn has_own_metrics(file: &std::fs::File) -> std::io::Result<bool> {
    let mut bytes = Vec::new();
    file.take(SIZE_LIMIT).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let is_own = |line: &str| {
        let starts = ["# HELP iodyno_", "# TYPE iodyno_", "iodyno_"];
        let name = starts.iter().find_map(|start| line.strip_prefix(start)?.split([' ', '{']).next());
        name.is_some_and(|name| NAMES.contains(&name))
    };
    // The names are in order, so this is the last of them.
    let has_own_end =
        text.lines().last().is_some_and(|line| line.starts_with("iodyno_updated_timestamp_seconds"));
    Ok(has_own_end && text.lines().all(is_own))
}

pub fn check(path: &Path, others: &[PathBuf]) -> Result<()> {
    output::check(path, EXISTING, others)
}

pub struct MetricsFile {
    targets: Arc<Mutex<Vec<TargetFigures>>>,
    /// Dropped when the run is over.
    running: SyncSender<()>,
    outcome: Receiver<Result<()>>,
}

impl MetricsFile {
    pub fn start(path: &Path) -> Result<Self> {
        let path = output::resolve(path)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let targets = Arc::<Mutex<Vec<TargetFigures>>>::default();
        let shared = targets.clone();
        let write = move |is_running| {
            let targets = shared.lock().map(|targets| targets.clone()).unwrap_or_default();
            output::write(&path, EXISTING, render(&name, &targets, is_running)?)
        };
        write(true)?;
        let (running, ended) = sync_channel(0);
        let (done, outcome) = sync_channel(1);
        std::thread::Builder::new().name("iodyno-metrics".into()).spawn(move || {
            let mut trouble = Ok(());
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                trouble = trouble.and(write(true));
            }
            done.send(trouble.and(write(false)))
        })?;
        Ok(Self { targets, running, outcome })
    }

    pub fn tell(&self, timeline: &Timeline, entry: &Entry) {
        let (Some(target), Record::Second(_) | Record::Status(_)) = (entry.target, &entry.record) else {
            return;
        };
        let Ok(mut targets) = self.targets.lock() else { return };
        targets.resize_with(timeline.targets.len(), TargetFigures::default);
        let figures = &mut targets[target];
        figures.name = target_name(timeline, target).into();
        if let Record::Second(row) = &entry.record {
            figures.add(timeline, target, row);
        }
        if timeline.targets[target].status.control.is_over() {
            figures.last_second = None;
        }
    }

    /// Says what went wrong, if anything did.
    pub fn finish(self) -> Option<String> {
        drop(self.running);
        match self.outcome.recv_timeout(INTERVAL) {
            Ok(outcome) => outcome.err().map(|error| format!("--metrics-file: {error:#}")),
            Err(_) => Some("--metrics-file: its disk does not answer".into()),
        }
    }
}
