//! Each load's figures by date.

use super::{Detail, TextPage, write_caveats};
use crate::compare::{EVERY_FIGURE, Trend};
use crate::load::Metric::{self, FlushP99, Iops, P99};
use crate::record::Table;
use crate::report::Report;

const IN_SUMMARY: &[Metric] = &[Iops, P99, FlushP99];
const FIGURES_SHOWN: usize = 24;
const RUNS_SHOWN: usize = 10;
/// With more, a summary has only the row of each figure.
const LOADS_WITH_TABLES: usize = 2;

fn write_latest(page: &mut TextPage, mut table: Table, detail: Detail) {
    let earlier = table.rows.len().saturating_sub(detail.most(RUNS_SHOWN));
    table.rows.drain(..earlier);
    page.table(table);
    if earlier > 0 {
        page.line(format!("  --steps has {earlier} more before these."));
    }
}

pub fn write_tables(page: &mut TextPage, trend: &Trend<'_>, detail: Detail) {
    let overview = trend.overview(if detail == Detail::Summary { IN_SUMMARY } else { EVERY_FIGURE });
    let figures = overview.rows.len();
    if figures > 0 {
        page.gap();
        page.table(overview.thinned(detail.most(FIGURES_SHOWN)));
    }
    if figures > detail.most(FIGURES_SHOWN) {
        page.line(format!("  These are {FIGURES_SHOWN} of {figures} figures, and --steps has them all."));
    }
    let marks = trend.marks();
    if !marks.rows.is_empty() {
        page.gap();
        write_latest(page, marks, detail);
    }
    if trend.loads.len() > detail.most(LOADS_WITH_TABLES) {
        return;
    }
    for load in &trend.loads {
        page.gap();
        page.line(&load.name);
        write_latest(page, trend.table(load), detail);
    }
}

/// Gives the line that it led with.
pub fn write(page: &mut TextPage, report: &Report<'_>, trend: &Trend<'_>, detail: Detail) -> String {
    let lead = trend.describe();
    page.line(&lead);
    page.line(report.title());
    write_tables(page, trend, detail);
    write_caveats(page, report);
    lead
}
