//! fio's logs of bandwidth, IOPS and latency.

use super::figures::{CloneFigures, JobFigures, Sample};
use crate::load::Operation;
use crate::plan::fio::{LogKind, LogValue, ReportedJob, Reporting};
use crate::target::output::{self, Existing};
use crate::timeline::Timeline;
use crate::units::Nanos;
use anyhow::Result;
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

/// A job begins within a second of the session's clock, so its first window is a little short.
const SHORTFALL: Nanos = Nanos::millis(500);

const EXISTING: Existing = Existing::ReplaceSealed("fio log");

#[derive(Default)]
struct SecondOfAll {
    bytes: u64,
    /// When each clone began and ended in it.
    times: Vec<(Nanos, Nanos)>,
}

impl SecondOfAll {
    /// Time in which several ran counts once.
    fn span_and_end(&mut self) -> (Nanos, Nanos) {
        self.times.sort();
        let mut span = Nanos::ZERO;
        let mut reached = Nanos::ZERO;
        for (start, end) in &self.times {
            if *end > reached {
                span += *end - reached.max(*start);
                reached = *end;
            }
        }
        (span, reached)
    }
}

fn path_of_sum(operation: Operation) -> PathBuf {
    format!("agg-{}_bw.log", operation.name()).into()
}

/// `--bandwidth-log`: all jobs together, by the seconds of the run, each over the part of it in which any job ran.
fn rows_of_sum(operation: Operation, figures: &[JobFigures<'_>]) -> Result<String> {
    let mut seconds = BTreeMap::<u64, SecondOfAll>::new();
    for job in figures {
        for clone in job.clones {
            for ((number, _), second) in &clone.seconds {
                let sample = &second.operations[operation];
                if sample.span > Nanos::ZERO {
                    let all = seconds.entry(*number).or_default();
                    all.bytes += sample.bytes;
                    all.times.push((second.end - sample.span, second.end));
                }
            }
        }
    }
    let mut rows = String::new();
    for all in seconds.values_mut() {
        let (span, end) = all.span_and_end();
        if span < SHORTFALL && !rows.is_empty() {
            continue;
        }
        let sum = Sample { span, bytes: all.bytes, ..Sample::default() };
        writeln!(rows, "{:.0}, {:.0}, {}, 0, 0", end.as_secs() * 1e3, sum.kib_per_s(), operation as u8)?;
    }
    Ok(rows)
}

pub fn check(asked: &Reporting, others: &[PathBuf]) -> Result<()> {
    for path in asked.jobs.iter().flat_map(|job| &job.logs).flat_map(|log| &log.paths) {
        output::check(path, EXISTING, others)?;
    }
    if asked.has_bandwidth_log {
        for operation in Operation::ALL {
            output::check(&path_of_sum(operation), EXISTING, others)?;
        }
    }
    Ok(())
}

/// Each window's end and what it holds, in order.
fn windows(job: &ReportedJob, clone: &CloneFigures) -> Vec<(Nanos, Operation, Sample)> {
    let length = job.outputs.log_window.max(Nanos::SECOND);
    let mut windows = Vec::new();
    for operation in Operation::ALL {
        let mut window = Sample::default();
        let mut end = Nanos::ZERO;
        let first = windows.len();
        for second in clone.seconds.values().filter(|second| second.operations[operation].span > Nanos::ZERO)
        {
            window.add(&second.operations[operation]);
            end = second.end;
            if window.span + SHORTFALL >= length {
                windows.push((end, operation, std::mem::take(&mut window)));
            }
        }
        if window.span >= SHORTFALL || (window.span > Nanos::ZERO && windows.len() == first) {
            windows.push((end, operation, window));
        }
    }
    windows.sort_by_key(|(end, operation, _)| (*end, *operation));
    windows
}

fn rows(
    kind: LogKind,
    job: &ReportedJob,
    clone: &CloneFigures,
    start: Nanos,
    timeline: &Timeline,
) -> Result<String> {
    let mut rows = String::new();
    for (end, operation, window) in windows(job, clone) {
        let mean = match kind {
            LogKind::Bandwidth => window.kib_per_s(),
            LogKind::Iops => window.iops(),
            _ if window.ios == 0 => continue,
            LogKind::Submission if window.submission_sum_ns == 0.0 => continue,
            LogKind::Submission => window.submission_sum_ns / window.ios as f64,
            LogKind::Completion => (window.latency_sum_ns - window.submission_sum_ns) / window.ios as f64,
            LogKind::Latency => window.latency_sum_ns / window.ios as f64,
        };
        let max = match kind {
            LogKind::Bandwidth | LogKind::Iops => mean,
            LogKind::Submission => window.submission_max_ns,
            LogKind::Completion => window.completion_max_ns,
            LogKind::Latency => window.latency_max_ns,
        };
        let value = match job.outputs.log_value {
            LogValue::Mean => format!("{mean:.0}"),
            LogValue::Max => format!("{max:.0}"),
            LogValue::Both => format!("{mean:.0}, {max:.0}"),
        };
        let millis = if job.outputs.logs_unix_time {
            timeline.unix_ms(end)
        } else {
            ((end - start).as_secs() * 1e3).round() as i64
        };
        // As in fio's, a row that is a mean has no block size and no priority.
        writeln!(rows, "{millis}, {value}, {}, 0, 0", operation as u8)?;
    }
    Ok(rows)
}

pub fn write(asked: &Reporting, figures: &[JobFigures<'_>], timeline: &Timeline) -> Result<()> {
    let mut files: BTreeMap<&Path, String> = BTreeMap::new();
    for (job, figures) in asked.jobs.iter().zip(figures) {
        let start = figures.start.unwrap_or_default();
        for log in &job.logs {
            for (path, clone) in log.paths.iter().zip(figures.clones) {
                files.entry(path).or_default().push_str(&rows(log.kind, job, clone, start, timeline)?);
            }
        }
    }
    for (path, rows) in files {
        output::write(path, EXISTING, rows)?;
    }
    if asked.has_bandwidth_log {
        for operation in Operation::ALL {
            output::write(&path_of_sum(operation), EXISTING, rows_of_sum(operation, figures)?)?;
        }
    }
    Ok(())
}
