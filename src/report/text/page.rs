//! Lines that are safe to print, whatever was in the session.

use crate::record::Table;
use crate::timeline::tables;
use crate::units::text;

pub struct TextPage {
    lines: Vec<String>,
    width: usize,
}

impl TextPage {
    pub fn new(width: usize) -> Self {
        Self { lines: Vec::new(), width }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.lines.push(text::plain(line.as_ref()));
    }

    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|last| !last.is_empty()) {
            self.line("");
        }
    }

    pub fn table(&mut self, table: Table) {
        let fitted = table.fitted(self.width.saturating_sub(2), tables::EXPENDABLE);
        self.lines.extend(fitted.lines().map(|line| format!("  {line}")));
    }

    pub(super) fn height(&self) -> usize {
        self.lines.len()
    }

    pub fn finish(self) -> String {
        self.lines.join("\n").trim_end().to_owned() + "\n"
    }
}
