//! Figures out as the run goes: [`lines`] of JSON, and a file of [`metrics`] for Prometheus.
//!
//! Each is written by a thread of its own, which the run never waits for until it is over.

mod lines;
mod metrics;

use crate::record::{Entry, OutputTroubles};
use crate::timeline::Timeline;
use anyhow::{Context, Error, Result};
use lines::JsonLines;
use metrics::MetricsFile;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct LivePaths {
    pub json_lines: Option<PathBuf>,
    pub metrics_file: Option<PathBuf>,
}

impl LivePaths {
    /// Refuses each that would overwrite somebody's data, and creates nothing. `others` are the run's own files.
    pub fn refusals(&self, others: &[PathBuf]) -> Vec<Error> {
        let mut refusals = Vec::new();
        if let Some(path) = &self.json_lines {
            refusals.extend(lines::check(path, others).context("--json-lines").err());
        }
        if let Some(path) = &self.metrics_file {
            let others: Vec<PathBuf> = others.iter().chain(&self.json_lines).cloned().collect();
            refusals.extend(metrics::check(path, &others).context("--metrics-file").err());
        }
        refusals
    }
}

pub struct LiveOutputs {
    lines: Option<JsonLines>,
    metrics: Option<MetricsFile>,
}

impl LiveOutputs {
    pub fn start(paths: &LivePaths) -> Result<Self> {
        Ok(Self {
            lines: paths.json_lines.as_deref().map(JsonLines::start).transpose().context("--json-lines")?,
            metrics: paths
                .metrics_file
                .as_deref()
                .map(MetricsFile::start)
                .transpose()
                .context("--metrics-file")?,
        })
    }

    pub fn tell(&mut self, timeline: &Timeline, entry: &Entry) {
        if let Some(lines) = &mut self.lines {
            lines.tell(timeline, entry);
        }
        if let Some(metrics) = &self.metrics {
            metrics.tell(timeline, entry);
        }
    }

    /// Waits for the last of their writes.
    pub fn finish(&mut self) -> OutputTroubles {
        let mut troubles = OutputTroubles::default();
        troubles.failures.extend(self.metrics.take().and_then(MetricsFile::finish));
        if let Some(lines) = self.lines.take() {
            lines.finish(&mut troubles);
        }
        troubles
    }
}

/// Its path, unless another target has the same.
fn target_name(timeline: &Timeline, target: usize) -> &str {
    let info = &timeline.targets[target].info;
    let twins = timeline.targets.iter().filter(|other| other.info.path == info.path).count();
    if twins > 1 { &info.name } else { &info.path }
}
