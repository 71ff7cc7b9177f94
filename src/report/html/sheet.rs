//! A table, as the template draws it.

use crate::chart::ColorRole;
use crate::record::{SweepGrid, Table};

pub(super) struct HtmlCell {
    pub text: String,
    pub class: String,
    /// For a heat map, in percent.
    pub heat: Option<u8>,
}

pub(super) struct HtmlTable {
    pub titles: Vec<HtmlCell>,
    pub rows: Vec<Vec<HtmlCell>>,
}

/// The further classes of a cell that holds a verdict.
fn emphasis(text: &str) -> &'static str {
    match text {
        "PASS" | "pass" => " strong good",
        "FAIL" => " strong bad",
        "NOT JUDGED" => " strong warn",
        "higher" | "lower" => " strong",
        _ if text.ends_with('✗') => " strong bad",
        _ if text.starts_with('◂') => " strong warn",
        _ => "",
    }
}

impl HtmlTable {
    /// Its first so many rows begin with their drives' names, which get their colours.
    pub fn of_drives(table: Table, drives: usize) -> Self {
        let mut sheet = Self::from(table);
        for (place, row) in sheet.rows.iter_mut().take(drives).enumerate() {
            row[0].class = format!("strong name {}", ColorRole::nth(place).class());
        }
        sheet
    }
}

impl From<Table> for HtmlTable {
    fn from(table: Table) -> Self {
        let classes: Vec<_> = (0..table.columns.len())
            .map(|column| if table.is_figures(column) { "figure" } else { "words" })
            .collect();
        let cells = |row: Vec<String>| {
            let cell = |(text, class): (String, &&str)| HtmlCell {
                class: format!("{class}{}", emphasis(&text)),
                text,
                heat: None,
            };
            row.into_iter().zip(&classes).map(cell).collect()
        };
        Self { titles: cells(table.columns), rows: table.rows.into_iter().map(cells).collect() }
    }
}

impl From<&SweepGrid> for HtmlTable {
    fn from(grid: &SweepGrid) -> Self {
        let mut sheet = Self::from(grid.table());
        for (cells, values) in sheet.rows.iter_mut().zip(&grid.values) {
            for (cell, value) in cells.iter_mut().skip(1).zip(values) {
                cell.heat = value.map(|value| (4.0 + grid.heat(value) * 56.0) as u8);
            }
        }
        sheet
    }
}
