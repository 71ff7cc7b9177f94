//! Several sessions, and their loads matched.

use super::{SCHEMA, Summary, batch, session};
use crate::compare::{self, Batch, Change, Direction};
use crate::load::Metric;
use crate::record::Verdict;
use crate::report::Report;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Serialize)]
pub struct ComparisonJson<'a> {
    schema: u32,
    sessions: Vec<Summary<'a>>,
    /// Each thing in which the sessions differ, besides their drives.
    unlike: Vec<String>,
    /// Each load, with a value for each target of each session in turn.
    comparison: Vec<Value>,
    /// The batch's.
    verdict: Option<Verdict>,
    batch: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<ChangeJson>>,
}

/// Also a row of CSV.
#[derive(Serialize)]
pub struct ChangeJson {
    pub load: String,
    metric: &'static str,
    change_pct: f64,
    low_pct: Option<f64>,
    high_pct: Option<f64>,
    verdict: Direction,
    more_runs: Option<usize>,
    unit: &'static str,
    a: f64,
    b: f64,
    samples_a: usize,
    samples_b: usize,
}

impl ChangeJson {
    pub fn of(change: &Change) -> Self {
        let [a, b] = change.means();
        let [samples_a, samples_b] = change.samples();
        Self {
            load: change.load.clone(),
            metric: change.metric.name(),
            change_pct: change.pct(),
            low_pct: change.interval_pct.map(|(low, _)| low),
            high_pct: change.interval_pct.map(|(_, high)| high),
            verdict: change.direction(),
            more_runs: change.more_runs,
            unit: change.metric.unit(),
            a,
            b,
            samples_a,
            samples_b,
        }
    }
}

pub fn several<'a>(report: &Report<'a>) -> ComparisonJson<'a> {
    let mut comparison = Vec::new();
    for row in &report.comparison.rows {
        // The slowest and the fastest of its repeats.
        let ranges: Vec<_> = row.runs.iter().map(|runs| runs.as_ref()?.range(Metric::Iops)).collect();
        comparison.push(json!({
            "load": row.load,
            "iops": row.values(Metric::Iops),
            "p99_us": row.values(Metric::P99),
            "iops_range": ranges,
        }));
    }
    ComparisonJson {
        schema: SCHEMA,
        sessions: report.timelines.iter().map(|timeline| session(timeline, report)).collect(),
        comparison,
        unlike: compare::differences(&report.comparison),
        verdict: report.batch.as_ref().and_then(Batch::verdict),
        batch: batch::rows(report),
        changes: report.changes.as_ref().map(|changes| changes.list.iter().map(ChangeJson::of).collect()),
    }
}
