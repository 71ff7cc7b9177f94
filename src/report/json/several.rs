//! Several sessions, and their loads matched.

use super::batch::{self, BatchRowJson};
use super::{SCHEMA, Summary, session};
use crate::compare::{Change, Direction};
use crate::load::Metric;
use crate::report::Report;
use serde::Serialize;

#[derive(Serialize)]
pub struct ComparisonJson<'a> {
    schema: u32,
    sessions: Vec<Summary<'a>>,
    /// Each thing in which the sessions differ, besides their drives.
    unlike: Vec<String>,
    comparison: Vec<ComparedLoadJson>,
    batch: Vec<BatchRowJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<ChangeJson>>,
}

/// One load, with a value for each target of each session in turn.
#[derive(Serialize)]
struct ComparedLoadJson {
    load: String,
    iops: Vec<Option<f64>>,
    p99_us: Vec<Option<f64>>,
    /// The slowest and the fastest of its repeats.
    iops_range: Vec<Option<(f64, f64)>>,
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
    let matched = report.comparison.rows.iter().map(|row| ComparedLoadJson {
        load: row.load.clone(),
        iops: row.values(Metric::Iops),
        p99_us: row.values(Metric::P99),
        iops_range: row.runs.iter().map(|runs| runs.as_ref()?.range(Metric::Iops)).collect(),
    });
    ComparisonJson {
        schema: SCHEMA,
        sessions: report.timelines.iter().map(|timeline| session(timeline, report)).collect(),
        comparison: matched.collect(),
        unlike: report.comparison.unlike(),
        batch: batch::rows(report),
        changes: report.changes.as_ref().map(|changes| changes.list.iter().map(ChangeJson::of).collect()),
    }
}
