//! fio's logs of bandwidth, IOPS and latency.

use super::figures::{JobFigures, JobSeconds, Sample};
use crate::load::Operation;
use crate::plan::fio::{LogKind, ReportedJob, Reporting};
use crate::target::output::{self, Existing};
use crate::timeline::Timeline;
use crate::units::{Nanos, text};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

/// A job begins within a second of the session's clock, so its first window is a little short.
const SHORTFALL: Nanos = Nanos::millis(500);

pub fn check(asked: &Reporting, others: &[PathBuf]) -> Result<()> {
    for log in asked.jobs.iter().flat_map(|job| &job.logs) {
        // Nothing in a log tells iodyno's from fio's, so none is ever replaced.
        ensure!(
            log.path.symlink_metadata().is_err(),
            "{}: this log exists already, and is never overwritten; remove it, or choose another name",
            text::plain(&log.path.to_string_lossy())
        );
        output::check(&log.path, Existing::Refuse, others)?;
    }
    Ok(())
}

/// Each window's end and what it holds, in order.
fn windows(job: &ReportedJob, figures: &JobFigures<'_>) -> Vec<(Nanos, Operation, Sample)> {
    let length = job.outputs.log_window.max(Nanos::SECOND);
    let mut windows = Vec::new();
    for operation in Operation::ALL {
        let mut window = Sample::default();
        let mut end = Nanos::ZERO;
        let first = windows.len();
        for second in figures.seconds.iter().filter(|second| second.operations[operation].span > Nanos::ZERO)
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

fn rows(kind: LogKind, job: &ReportedJob, figures: &JobFigures<'_>, timeline: &Timeline) -> Result<String> {
    let mut rows = String::new();
    for (end, operation, window) in windows(job, figures) {
        let value = match kind {
            LogKind::Bandwidth => window.kib_per_s(),
            LogKind::Iops => window.iops(),
            LogKind::Latency if window.ios == 0 => continue,
            LogKind::Latency => window.latency_sum_ns / window.ios as f64,
        };
        let millis = if job.outputs.logs_unix_time {
            timeline.unix_ms(end)
        } else {
            ((end - figures.start.unwrap_or_default()).as_secs() * 1e3).round() as i64
        };
        // As in fio's, a row that is a mean has no block size and no priority.
        writeln!(rows, "{millis}, {value:.0}, {}, 0, 0", operation as u8)?;
    }
    Ok(rows)
}

pub fn write(asked: &Reporting, seconds: &JobSeconds, timeline: &Timeline) -> Result<()> {
    let mut files: BTreeMap<&Path, String> = BTreeMap::new();
    for (job, figures) in asked.jobs.iter().zip(&seconds.figures(asked, timeline)) {
        for log in &job.logs {
            files.entry(&log.path).or_default().push_str(&rows(log.kind, job, figures, timeline)?);
        }
    }
    for (path, rows) in files {
        output::write(path, Existing::Refuse, rows)?;
    }
    Ok(())
}
