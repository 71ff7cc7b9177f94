//! A table, with what the forms need to know to draw it.

use crate::chart::ColorRole;
use crate::record::{SweepGrid, Table};

pub struct SheetCell {
    pub text: String,
    pub class: String,
    /// For a heat map, in percent.
    pub heat: Option<u8>,
}

pub struct Sheet {
    pub titles: Vec<SheetCell>,
    pub rows: Vec<Vec<SheetCell>>,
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

impl SheetCell {
    /// Figures line up on the right.
    pub fn is_figure(&self) -> bool {
        self.class.starts_with("figure")
    }
}

impl Sheet {
    /// Its first so many rows begin with their drives' names, which get their colours.
    pub fn of_drives(table: Table, drives: usize) -> Self {
        let mut sheet = Self::from(table);
        for (place, row) in sheet.rows.iter_mut().take(drives).enumerate() {
            row[0].class = format!("strong name {}", ColorRole::nth(place).class());
        }
        sheet
    }
}

impl From<Table> for Sheet {
    fn from(table: Table) -> Self {
        let classes: Vec<_> = (0..table.columns.len())
            .map(|column| if table.is_figures(column) { "figure" } else { "words" })
            .collect();
        let cells = |row: Vec<String>| {
            let cell = |(text, class): (String, &&str)| SheetCell {
                class: format!("{class}{}", emphasis(&text)),
                text,
                heat: None,
            };
            row.into_iter().zip(&classes).map(cell).collect()
        };
        Self { titles: cells(table.columns), rows: table.rows.into_iter().map(cells).collect() }
    }
}

impl From<&SweepGrid> for Sheet {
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
