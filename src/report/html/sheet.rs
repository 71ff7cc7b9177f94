//! A table, as the template draws it.

use crate::record::{SweepGrid, Table};

pub(super) struct HtmlCell {
    pub text: String,
    pub class: &'static str,
    /// For a heat map, in percent.
    pub heat: Option<u8>,
}

pub(super) struct HtmlTable {
    pub titles: Vec<HtmlCell>,
    pub rows: Vec<Vec<HtmlCell>>,
}

impl From<Table> for HtmlTable {
    fn from(table: Table) -> Self {
        let classes: Vec<_> = (0..table.columns.len())
            .map(|column| if table.is_figures(column) { "figure" } else { "words" })
            .collect();
        let cells = |row: Vec<String>| {
            row.into_iter().zip(&classes).map(|(text, class)| HtmlCell { text, class, heat: None }).collect()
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
