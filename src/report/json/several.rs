//! Several sessions, and their loads matched.

use super::{SCHEMA, Summary, summary};
use crate::report::compare::Comparison;
use crate::stats::Metric;
use crate::timeline::Timeline;
use serde::Serialize;

#[derive(Serialize)]
pub struct ComparisonJson<'a> {
    schema: u32,
    sessions: Vec<Summary<'a>>,
    /// Each thing in which the sessions differ, besides their drives.
    unlike: Vec<String>,
    comparison: Vec<ComparedLoadJson>,
}

/// One load, with a value for each target of each session in turn.
#[derive(Serialize)]
struct ComparedLoadJson {
    load: String,
    iops: Vec<Option<f64>>,
    p99_us: Vec<Option<f64>>,
}

pub fn several<'a>(timelines: &[&'a Timeline]) -> ComparisonJson<'a> {
    let comparison = Comparison::of(timelines);
    let matched = comparison.rows.iter().map(|row| ComparedLoadJson {
        load: row.load.clone(),
        iops: row.values(Metric::Iops),
        p99_us: row.values(Metric::P99),
    });
    ComparisonJson {
        schema: SCHEMA,
        sessions: timelines.iter().map(|timeline| summary(timeline)).collect(),
        comparison: matched.collect(),
        unlike: comparison.unlike,
    }
}
