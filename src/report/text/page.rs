//! Lines that are safe to print, whatever was in the session, and that a terminal has no need to break.

use crate::record::Table;
use crate::timeline::tables;
use crate::units::text;
use unicode_width::UnicodeWidthStr;

/// What a summary is made to fit where there is no terminal to say.
const USUAL_COLUMNS: usize = 80;
const INDENT: &str = "  ";

pub struct TextPage {
    lines: Vec<String>,
    /// `None` for a file or a pipe, in which a sentence stays on one line.
    columns: Option<usize>,
}

impl TextPage {
    pub fn new(columns: Option<usize>) -> Self {
        Self { lines: Vec::new(), columns }
    }

    pub fn columns(&self) -> Option<usize> {
        self.columns
    }

    /// An empty one of the same width.
    pub(super) fn draft(&self) -> Self {
        Self::new(self.columns)
    }

    pub(super) fn append(&mut self, other: Self) {
        self.lines.extend(other.lines);
    }

    /// It is not broken, so that it can be copied or stays in line with others.
    pub fn row(&mut self, row: impl AsRef<str>) {
        self.lines.push(text::plain(row.as_ref()));
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        let line = text::plain(line.as_ref());
        match self.columns {
            Some(columns) => self.lines.extend(text::hanging(&line, columns)),
            None => self.lines.push(line),
        }
    }

    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|last| !last.is_empty()) {
            self.row("");
        }
    }

    /// One that is too wide gives up its lesser columns, and is then cut into several.
    pub fn table(&mut self, table: Table) {
        let width = self.columns.unwrap_or(usize::MAX).saturating_sub(INDENT.len());
        for part in table.fitted(width, tables::EXPENDABLE).cut_to(width) {
            self.add_rows(&part);
        }
    }

    /// As much of it as fits across a screen, in a file too.
    pub(super) fn small_table(&mut self, table: Table) {
        /// A longer cell gives way before a column of figures does.
        const LONG_CELL: usize = 36;
        let width = self.columns.unwrap_or(USUAL_COLUMNS).saturating_sub(INDENT.len());
        let excess = table.widths().into_iter().max().unwrap_or(0).saturating_sub(LONG_CELL);
        let fitted = table.fitted(width + excess, tables::EXPENDABLE).fitted(width, &[]);
        self.add_rows(&fitted.cut_to(width)[0]);
    }

    fn add_rows(&mut self, table: &Table) {
        self.lines.extend(table.lines().map(|line| format!("{INDENT}{line}")));
    }

    /// The rows that it takes on a screen.
    pub(super) fn height(&self) -> usize {
        let columns = self.columns.unwrap_or(USUAL_COLUMNS).max(1);
        let rows = |line: &String| line.width().div_ceil(columns).max(text::hanging(line, columns).len());
        self.lines.iter().map(rows).sum()
    }

    pub fn finish(self) -> String {
        self.lines.join("\n").trim_end().to_owned() + "\n"
    }
}
