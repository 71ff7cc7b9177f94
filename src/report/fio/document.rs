//! fio's JSON, with the fields that iodyno measures. docs/fio.md lists them.

use super::figures::{JobFigures, JobSeconds, Sample};
use crate::load::Operation;
use crate::plan::fio::{FioFormat, ReportedJob, Reporting};
use crate::record::{Departure, EventKind, Finding, Found, SegmentStop, Verdict};
use crate::stats::{Histogram, StreamStats};
use crate::timeline::{TargetHistory, Timeline};
use crate::units::Nanos;
use anyhow::Result;
use serde_json::{Map, Value, json};
use statrs::statistics::Statistics;
use std::collections::{BTreeMap, BTreeSet};

/// A shorter part of a second would stretch the range of the samples.
const SHORTEST_SAMPLE: Nanos = Nanos::millis(500);
/// The upper ends of fio's classes of latency, in each of its three units.
const CLASSES: [u64; 10] = [2, 4, 10, 20, 50, 100, 250, 500, 750, 1000];

pub fn text(asked: &Reporting, seconds: &JobSeconds, timeline: &Timeline) -> Result<String> {
    let figures = seconds.figures(asked, timeline);
    let ended_ms = timeline.unix_ms(timeline.now);
    let ended = jiff::Timestamp::from_millisecond(ended_ms)?.to_zoned_datetime(jiff::tz::TimeZone::system());
    let mut entries = Vec::new();
    for members in &asked.entries {
        let jobs = members.iter().map(|place| (&asked.jobs[*place], &figures[*place]));
        let jobs: Vec<_> = jobs.filter(|(_, figures)| figures.start.is_some()).collect();
        if !jobs.is_empty() {
            entries.push(DocumentEntry::new(jobs, asked.format, timeline).json());
        }
    }
    let mut document = json!({
        "fio version": format!("iodyno-{}", timeline.info.version),
        "timestamp": ended_ms / 1000,
        "timestamp_ms": ended_ms,
        "time": ended.strftime("%a %b %e %H:%M:%S %Y").to_string(),
    });
    if !asked.global_options.is_empty() {
        document["global options"] = options_json(&asked.global_options);
    }
    document["jobs"] = entries.into();
    document["iodyno"] = own_json(timeline);
    let mut text = String::new();
    // Scripts that use grep and awk count on fio's space before each colon. Every string follows a key.
    for line in serde_json::to_string_pretty(&document)?.lines() {
        text += &line.replacen("\": ", "\" : ", 1);
        text.push('\n');
    }
    Ok(text)
}

fn options_json(options: &[(&str, String)]) -> Value {
    options.iter().map(|(key, value)| (*key, value.as_str())).collect()
}

/// What fio's document has no place for, and a reader of the figures should know.
fn own_json(timeline: &Timeline) -> Value {
    let mut messages: Vec<&str> = Vec::new();
    for history in &timeline.targets {
        let warnings = history.measured().flat_map(|each| &each.warnings);
        messages.extend(warnings.map(|warning| warning.message.as_str()));
        let findings = history
            .findings
            .iter()
            .filter(|finding| finding.departure_code().is_some() || finding.verdict().is_some());
        messages.extend(findings.map(|finding| finding.message.as_str()));
    }
    let notes = timeline
        .events
        .iter()
        .filter(|moment| moment.target.is_none() || moment.event.kind == EventKind::Error);
    messages.extend(notes.map(|moment| moment.event.message.as_str()));
    let mut seen = std::collections::HashSet::new();
    messages.retain(|message| seen.insert(*message));
    json!({
        "exit_status": timeline.outcome.as_ref().map(|outcome| outcome.exit_status),
        "recording": timeline.info.recording,
        "notes": messages.iter().map(|message| json!({ "message": message })).collect::<Value>(),
    })
}

/// A job, or the jobs of a group together.
struct DocumentEntry<'a> {
    jobs: Vec<(&'a ReportedJob, &'a JobFigures<'a>)>,
    tally: StreamStats,
    format: FioFormat,
    timeline: &'a Timeline,
}

impl<'a> DocumentEntry<'a> {
    fn new(
        jobs: Vec<(&'a ReportedJob, &'a JobFigures<'a>)>,
        format: FioFormat,
        timeline: &'a Timeline,
    ) -> Self {
        let mut tally = StreamStats::default();
        for (_, figures) in &jobs {
            tally.merge(&figures.tally);
        }
        Self { jobs, tally, format, timeline }
    }

    fn json(&self) -> Value {
        let (first, figures) = self.jobs[0];
        let mut entry = json!({
            "jobname": first.name,
            "groupid": first.group_id,
            "job_start": self.timeline.unix_ms(figures.start.unwrap_or_default()),
            "error": self.error(),
            "job options": options_json(&first.options),
        });
        for operation in Operation::ALL {
            entry[operation.name()] = self.operation_json(operation);
        }
        entry["sync"] = json!({ "total_ios": self.tally.flush.count(), "lat_ns": self.latency_json(&self.tally.flush, true) });
        let thread_time: f64 =
            self.jobs.iter().map(|(job, figures)| figures.span.as_secs() * f64::from(job.clones)).sum();
        entry["job_runtime"] = ((thread_time * 1e3).round() as u64).into();
        entry["usr_cpu"] = (self.tally.cpu_modes.user.as_secs() / thread_time * 100.0).into();
        entry["sys_cpu"] = (self.tally.cpu_modes.system.as_secs() / thread_time * 100.0).into();
        for (name, classes) in latency_classes(&self.tally.combined().latency) {
            entry[name] = classes.into();
        }
        if let Some(description) = &first.description {
            entry["desc"] = description.as_str().into();
        }
        if first.ends_at_steady_state
            && let Some(steady) = self.steady_json()
        {
            entry["steadystate"] = steady;
        }
        entry
    }

    /// fio's numbers for bad data and for anything else that fails a job.
    fn error(&self) -> i32 {
        let has_failed = self
            .jobs
            .iter()
            .any(|(job, figures)| has_failed(job, figures, &self.timeline.targets[job.target]));
        if self.tally.bad_blocks > 0 {
            libc::EILSEQ
        } else if self.tally.errors > 0 || has_failed {
            libc::EIO
        } else {
            0
        }
    }

    /// Jobs on one target run together, and so do targets unless they take turns.
    fn runtime(&self, operation: Operation) -> Nanos {
        let mut turns = BTreeMap::<usize, Nanos>::new();
        for (job, figures) in &self.jobs {
            let longest = turns.entry(if self.timeline.info.in_turn { job.target } else { 0 }).or_default();
            *longest = figures.runtimes[operation].max(*longest);
        }
        turns.into_values().fold(Nanos::ZERO, |sum, time| sum + time)
    }

    fn operation_json(&self, operation: Operation) -> Value {
        let stats = &self.tally.operations[operation];
        let runtime = self.runtime(operation).as_secs();
        let per_second = |count: u64| if runtime > 0.0 { count as f64 / runtime } else { 0.0 };
        let mut fields = json!({
            "io_bytes": stats.bytes,
            "io_kbytes": stats.bytes / 1024,
            "bw_bytes": per_second(stats.bytes).round() as u64,
            "bw": (per_second(stats.bytes) / 1024.0).round() as u64,
            "iops": per_second(stats.ios()),
            "runtime": (runtime * 1e3).ceil() as u64,
            "total_ios": stats.ios(),
            "clat_ns": self.latency_json(&stats.latency, true),
            "lat_ns": self.latency_json(&stats.latency, self.jobs[0].0.outputs.has_lat_percentiles),
        });
        let mut seconds: BTreeMap<u64, (f64, f64)> = BTreeMap::new();
        for second in self.jobs.iter().flat_map(|(_, figures)| figures.seconds) {
            let sample: &Sample = &second.operations[operation];
            if sample.span >= SHORTEST_SAMPLE {
                // Several targets' rows of one second end within a tick of each other.
                let sums = seconds.entry(second.end.as_secs().round() as u64).or_default();
                sums.0 += sample.kib_per_s();
                sums.1 += sample.iops();
            }
        }
        let (bandwidths, iops): (Vec<f64>, Vec<f64>) = seconds.into_values().unzip();
        add_samples(&mut fields, ["bw_min", "bw_max", "bw_mean", "bw_dev", "bw_samples"], &bandwidths);
        add_samples(&mut fields, ["iops_min", "iops_max", "iops_mean", "iops_stddev", "iops_samples"], &iops);
        fields
    }

    /// As in fio's, one with no samples has zeros, and `N` says so.
    fn latency_json(&self, histogram: &Histogram, has_percentiles: bool) -> Value {
        let longest = histogram.max_ns().unwrap_or_default();
        let mut fields = json!({
            "min": histogram.min_ns().unwrap_or_default() as u64,
            "max": longest as u64,
            "mean": histogram.mean_ns().unwrap_or_default(),
            "stddev": histogram.deviation_ns().unwrap_or_default(),
            "N": histogram.count(),
        });
        if !has_percentiles || histogram.count() == 0 {
            return fields;
        }
        let mut percentiles = Map::new();
        for percent in &self.jobs[0].0.outputs.percentiles {
            // With no sample beyond a percentile, the longest is the one of that rank.
            let time = histogram.percentile_ns(*percent).unwrap_or(longest);
            percentiles.insert(format!("{percent:.6}"), (time as u64).into());
        }
        fields["percentile"] = percentiles.into();
        if self.format == FioFormat::JsonPlus {
            fields["bins"] = histogram
                .buckets()
                .map(|(low, high, count)| (low.midpoint(high).to_string(), count))
                .collect();
        }
        fields
    }

    fn steady_json(&self) -> Option<Value> {
        let mut is_attained = true;
        let mut bandwidth = 0.0;
        let mut iops = 0.0;
        for (job, figures) in &self.jobs {
            let step = figures.steps.iter().rfind(|step| !step.is_read_back())?;
            is_attained &= step.stop == Some(SegmentStop::Steady);
            for (place, stream) in step.first.streams.iter().enumerate() {
                if job.streams.contains(&stream.name) {
                    let totals = step.quoted().over_own_time(place);
                    bandwidth += totals.bytes_per_s();
                    iops += totals.iops();
                }
            }
        }
        let targets: BTreeSet<usize> = self.jobs.iter().map(|(job, _)| job.target).collect();
        let turns = if self.timeline.info.in_turn { targets.len() as f64 } else { 1.0 };
        let means = json!({ "bw_mean": (bandwidth / turns).round() as u64, "iops_mean": (iops / turns).round() as u64 });
        Some(json!({ "attained": u8::from(is_attained), "data": means }))
    }
}

fn has_failed(job: &ReportedJob, figures: &JobFigures<'_>, history: &TargetHistory) -> bool {
    let is_left_unfinished = |finding: &Finding| {
        matches!(finding.departure_code(), Some(Departure::Skipped | Departure::Unfinished))
    };
    // What was not judged because another job was cut short is nothing against this one.
    let is_whole_beside_cut = !figures.is_cut_short && history.findings.iter().any(is_left_unfinished);
    let bears_on_job = |finding: &Finding| match (finding.block, finding.verdict()) {
        (_, None | Some(Verdict::Pass)) => false,
        (_, Some(Verdict::NotJudged)) if is_whole_beside_cut => false,
        (Some(block), _) => {
            block == job.block && finding.stream.as_ref().is_none_or(|name| job.streams.contains(name))
        }
        // Errors and damage are counted for each job.
        (None, Some(Verdict::Fail)) => {
            let Found::Limits { rows, .. } = &finding.found else { return false };
            rows.iter()
                .any(|row| !row.passed && figures.steps.iter().any(|step| row.step == Some(step.first.step)))
        }
        (None, Some(Verdict::NotJudged)) => true,
    };
    figures.steps.iter().any(|step| step.stop == Some(SegmentStop::Failed))
        || history.findings.iter().any(bears_on_job)
}

fn add_samples(fields: &mut Value, [least, most, mean, deviation, count]: [&str; 5], samples: &[f64]) {
    let or_zero = |value: f64| if value.is_nan() { 0.0 } else { value };
    fields[least] = (or_zero(Statistics::min(samples)).round() as u64).into();
    fields[most] = (or_zero(Statistics::max(samples)).round() as u64).into();
    fields[mean] = or_zero(samples.mean()).into();
    fields[deviation] = or_zero(samples.std_dev()).into();
    fields[count] = samples.len().into();
}

/// The percentage of I/Os in each class.
fn latency_classes(histogram: &Histogram) -> Vec<(&'static str, Map<String, Value>)> {
    let pct_over = |ns: u64| histogram.share_over(Nanos(ns)).unwrap_or_default() * 100.0;
    let mut units = Vec::new();
    let mut left = pct_over(0);
    for (name, unit_ns) in [("latency_ns", 1), ("latency_us", 1000), ("latency_ms", 1_000_000)] {
        let is_last = name == "latency_ms";
        let mut classes = Map::new();
        for end in CLASSES.into_iter().chain(is_last.then_some(2000)) {
            let beyond = pct_over(end * unit_ns);
            classes.insert(end.to_string(), (left - beyond).into());
            left = beyond;
        }
        if is_last {
            classes.insert(">=2000".into(), left.into());
        }
        units.push((name, classes));
    }
    units
}
