//! Several sessions, and their loads matched.

use super::{SCHEMA, Summary, batch, session};
use crate::compare::{self, Change, Direction, Gate, Trend};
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
    /// The gate's, or else the batch's.
    verdict: Option<Verdict>,
    batch: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<ChangeJson>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trend: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trend_marks: Option<Vec<Value>>,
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
    limit_pct: Option<f64>,
    gate: Option<Verdict>,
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
            limit_pct: change.gate.map(|(limit, _)| limit.0),
            gate: change.gate.map(|(_, verdict)| verdict),
        }
    }
}

fn gate(gate: &Gate) -> Value {
    let reasons: Vec<&str> = gate.reasons().into_iter().map(|(_, words)| words).collect();
    json!({
        "verdict": gate.verdict(),
        "message": gate.describe(),
        "reasons": reasons,
        "method": gate.describe_method(),
        "remarks": gate.remarks,
    })
}

fn trend(trend: &Trend<'_>) -> Vec<Value> {
    let mut all = Vec::new();
    for load in &trend.loads {
        for series in &load.series {
            let mut points = Vec::new();
            for (place, value) in &series.points {
                let subject = &trend.runs[*place].subject;
                let info = &subject.timeline.info;
                points.push(json!({
                    "session": info.id,
                    "started": info.started(),
                    "title": info.title(),
                    "target": subject.target_name(),
                    "value": value,
                }));
            }
            let metric = series.metric;
            all.push(json!({ "load": load.name, "metric": metric, "unit": metric.unit(), "points": points }));
        }
    }
    all
}

fn trend_marks(trend: &Trend<'_>) -> Vec<Value> {
    let mut marks = Vec::new();
    for run in &trend.runs {
        let info = &run.subject.timeline.info;
        for mark in &run.marks {
            marks.push(json!({
                "session": info.id,
                "started": info.started(),
                "target": run.subject.target_name(),
                "kind": mark.kind,
                "name": mark.name,
                "from": mark.from,
                "to": mark.to,
            }));
        }
    }
    marks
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
        verdict: report.verdict(),
        gate: report.gate().map(gate),
        trend: report.trend.as_ref().map(trend),
        trend_marks: report.trend.as_ref().map(trend_marks),
        batch: batch::rows(report),
        changes: report.changes.as_ref().map(|changes| changes.list.iter().map(ChangeJson::of).collect()),
    }
}
