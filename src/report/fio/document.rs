//! fio's JSON.

use super::FioReport;
use super::entry::{BATCH_CLASSES, DEPTH_CLASSES, Direction, FioEntry, Spread, percentile_ns};
use super::steady::SteadyWindow;
use crate::record::EventKind;
use crate::stats::{Classes, Histogram};
use crate::steady::SteadyFigure;
use crate::timeline::Timeline;
use crate::units::Nanos;
use anyhow::Result;
use serde_json::{Map, Value, json};

pub fn text(report: &FioReport<'_>) -> Result<String> {
    let ended_ms = report.timeline.unix_ms(report.timeline.now);
    let mut document = json!({
        "fio version": report.version,
        "timestamp": ended_ms / 1000,
        "timestamp_ms": ended_ms,
        "time": report.date,
    });
    if !report.asked.global_options.is_empty() {
        document["global options"] = options_json(&report.asked.global_options);
    }
    document["jobs"] = report.entries.iter().map(|entry| entry_json(entry, report)).collect();
    let mut disks = Vec::new();
    for disk in &report.disks {
        let mut fields = json!({ "name": disk.name });
        for (name, count) in disk.counts {
            fields[name] = count.into();
        }
        fields["util"] = disk.busy_pct.into();
        disks.push(fields);
    }
    if !disks.is_empty() {
        document["disk_util"] = disks.into();
    }
    if let Some(idleness) = &report.idleness {
        let mut fields = json!({ "system": idleness.system_pct });
        for (number, pct) in idleness.each_pct.iter().enumerate() {
            fields[format!("cpu-{number}")] = (*pct).into();
        }
        // fio times a unit of work to find the idleness, and none is done here.
        fields["unit_mean"] = 0.0.into();
        fields["unit_stddev"] = 0.0.into();
        document["cpu_idleness"] = fields;
    }
    document["iodyno"] = own_json(report.timeline);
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

fn classes_json(names: [&str; 7], classes: &Classes) -> Value {
    names.into_iter().zip(classes.percentages()).collect()
}

/// It has percentiles for those that are given.
fn latency_json(histogram: &Histogram, percentiles: &[f64], has_bins: bool) -> Value {
    let Spread { min, max, mean, deviation, count } = Spread::of_times(histogram);
    let mut fields = json!({ "min": min, "max": max, "mean": mean, "stddev": deviation, "N": count });
    if percentiles.is_empty() || count == 0 {
        return fields;
    }
    fields["percentile"] = percentiles
        .iter()
        .map(|percent| (format!("{percent:.6}"), percentile_ns(histogram, *percent)))
        .collect();
    if has_bins {
        fields["bins"] =
            histogram.buckets().map(|(low, high, count)| (low.midpoint(high).to_string(), count)).collect();
    }
    fields
}

fn direction_json(direction: &Direction, entry: &FioEntry<'_>, has_bins: bool) -> Value {
    let outputs = &entry.job.outputs;
    let percentiles_if = |is_asked| if is_asked { outputs.percentiles.as_slice() } else { &[] };
    let bandwidth = direction.kib_per_s_samples;
    let iops = direction.iops_samples;
    json!({
        "io_bytes": direction.bytes,
        "io_kbytes": direction.bytes / 1024,
        "bw_bytes": direction.bytes_per_s(),
        "bw": direction.kib_per_s(),
        "iops": direction.iops(),
        "runtime": direction.runtime_ms(),
        "total_ios": direction.ios(),
        // One that falls short is an error here, and none is ever dropped.
        "short_ios": 0,
        "drop_ios": 0,
        "slat_ns": latency_json(&direction.submission, &[], has_bins),
        "clat_ns": latency_json(&direction.completion, percentiles_if(outputs.has_clat_percentiles), has_bins),
        "lat_ns": latency_json(&direction.latency, percentiles_if(outputs.has_lat_percentiles), has_bins),
        "bw_min": bandwidth.min,
        "bw_max": bandwidth.max,
        "bw_agg": direction.share_pct,
        "bw_mean": bandwidth.mean,
        "bw_dev": bandwidth.deviation,
        "bw_samples": bandwidth.count,
        "iops_min": iops.min,
        "iops_max": iops.max,
        "iops_mean": iops.mean,
        "iops_stddev": iops.deviation,
        "iops_samples": iops.count,
    })
}

fn steady_json(steady: &SteadyWindow<'_>) -> Value {
    let criterion = steady.criterion;
    let mut data = json!({ "bw_mean": steady.mean(SteadyFigure::Bandwidth), "iops_mean": steady.mean(SteadyFigure::Iops) });
    if criterion.figure == SteadyFigure::Latency {
        data["lat_mean"] = steady.mean(SteadyFigure::Latency).into();
        data["lat_ns"] = steady.each(SteadyFigure::Latency).into();
    }
    data["iops"] = steady.each(SteadyFigure::Iops).into();
    data["bw"] = steady.each(SteadyFigure::Bandwidth).into();
    let unit = steady.unit();
    json!({
        "ss": format!("{}:{:.6}{unit}", criterion.name, criterion.limit),
        "duration": criterion.window.as_secs() as u64,
        "attained": u8::from(steady.result.is_met),
        "criterion": format!("{:.6}{unit}", steady.result.measured),
        "max_deviation": steady.result.deviation,
        "slope": steady.result.slope,
        "data": data,
    })
}

fn entry_json(entry: &FioEntry<'_>, report: &FioReport<'_>) -> Value {
    let FioEntry { job, sending, .. } = entry;
    let has_bins = report.asked.forms.has_bins;
    let mut fields = json!({
        "jobname": job.name,
        "groupid": job.group_id,
        "job_start": report.timeline.unix_ms(entry.start),
        "error": entry.error,
        "eta": 0,
        "elapsed": (report.timeline.now - entry.start).0.div_ceil(Nanos::SECOND.0),
        "job options": options_json(&job.options),
    });
    for direction in &entry.directions {
        fields[direction.name] = direction_json(direction, entry, has_bins);
    }
    let flushes = &entry.tally.flush;
    fields["sync"] = json!({ "total_ios": flushes.count(), "lat_ns": latency_json(flushes, &job.outputs.percentiles, has_bins) });
    fields["job_runtime"] = ((entry.thread_time.as_secs() * 1e3).round() as u64).into();
    let [user, system] = entry.cpu_pct();
    fields["usr_cpu"] = user.into();
    fields["sys_cpu"] = system.into();
    fields["ctx"] = sending.context_switches.into();
    fields["majf"] = sending.major_faults.into();
    fields["minf"] = sending.minor_faults.into();
    fields["iodepth_level"] = classes_json(DEPTH_CLASSES, &sending.depths);
    fields["iodepth_submit"] = classes_json(BATCH_CLASSES, &sending.sent_at_once);
    fields["iodepth_complete"] = classes_json(BATCH_CLASSES, &sending.reaped_at_once);
    for (name, classes) in ["latency_ns", "latency_us", "latency_ms"].into_iter().zip(entry.latency_classes())
    {
        fields[name] = classes.into_iter().map(|(end, pct)| (end, pct.into())).collect::<Map<_, _>>().into();
    }
    if let Some((count, first)) = entry.error_counts() {
        fields["total_err"] = count.into();
        fields["first_error"] = first.into();
    }
    fields["latency_depth"] = job.outputs.depth.into();
    fields["latency_target"] = (job.outputs.latency_target.0 / 1000).into();
    fields["latency_percentile"] = job.outputs.latency_percentile.into();
    fields["latency_window"] = (job.outputs.latency_window.0 / 1000).into();
    if let Some(description) = &job.description {
        fields["desc"] = description.as_str().into();
    }
    if let Some(steady) = &entry.steady {
        fields["steadystate"] = steady_json(steady);
    }
    fields
}
