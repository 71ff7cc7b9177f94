//! A row for each drive of a batch.

use crate::report::Report;
use serde_json::{Value, json};

pub fn rows(report: &Report<'_>) -> Vec<Value> {
    let Some(batch) = &report.batch else { return Vec::new() };
    let mut rows = Vec::new();
    for row in &batch.rows {
        // Each limit, or where there are none, the headline figures.
        let mut figures = Vec::new();
        for (column, cell) in batch.columns.iter().zip(&row.cells) {
            figures.push(json!({
                "name": column.name,
                "value": cell.value,
                "unit": column.unit(),
                "limit": column.limit,
                "verdict": cell.verdict,
            }));
        }
        let history = row.subject.history;
        rows.push(json!({
            "letter": row.subject.letter,
            "name": row.subject.name,
            "title": row.subject.timeline.info.title(),
            "session": row.subject.timeline.info.id,
            "target": history.info.path,
            "model": history.info.model,
            "serial": history.info.serial,
            "firmware": history.firmware(),
            "figures": figures,
            "verdict": row.verdict,
            "outlier": row.apart.is_some(),
            "outlier_in": row.apart,
        }));
    }
    rows
}
