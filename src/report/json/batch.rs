//! A row for each drive of a batch.

use crate::record::Verdict;
use crate::report::Report;
use serde::Serialize;

#[derive(Serialize)]
pub struct BatchRowJson {
    letter: String,
    session: String,
    target: String,
    model: Option<String>,
    serial: Option<String>,
    firmware: Option<String>,
    /// Each limit, or where there are none, the headline figures.
    figures: Vec<CellJson>,
    verdict: Option<Verdict>,
    outlier: bool,
    outlier_in: Option<String>,
}

#[derive(Serialize)]
struct CellJson {
    name: String,
    value: Option<f64>,
    unit: &'static str,
    limit: Option<String>,
    verdict: Option<Verdict>,
}

pub fn rows(report: &Report<'_>) -> Vec<BatchRowJson> {
    let Some(batch) = &report.batch else { return Vec::new() };
    let mut rows = Vec::new();
    for row in &batch.rows {
        let mut figures = Vec::new();
        for (column, cell) in batch.columns.iter().zip(&row.cells) {
            figures.push(CellJson {
                name: column.name.clone(),
                value: cell.value,
                unit: column.unit(),
                limit: column.limit.clone(),
                verdict: cell.verdict,
            });
        }
        let info = &row.subject.history.info;
        rows.push(BatchRowJson {
            letter: row.subject.letter.clone(),
            session: row.subject.timeline.info.id.clone(),
            target: info.path.clone(),
            model: info.model.clone(),
            serial: info.serial.clone(),
            firmware: row.firmware.clone(),
            figures,
            verdict: row.verdict,
            outlier: row.apart.is_some(),
            outlier_in: row.apart.clone(),
        });
    }
    rows
}
