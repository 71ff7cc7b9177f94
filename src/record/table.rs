//! Figures as people read them.

use crate::units::{show, text};
use serde::{Deserialize, Serialize};
use unicode_width::UnicodeWidthStr;

const GAP: usize = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// Where rows mean something only together, the count of rows at the end of each such group.
    #[serde(skip)]
    pub group_ends: Vec<usize>,
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            columns: columns.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
            group_ends: Vec::new(),
        }
    }

    pub fn is_whole(&self) -> bool {
        !self.columns.is_empty() && self.rows.iter().all(|row| row.len() == self.columns.len())
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &String> {
        self.rows.iter().filter_map(move |row| row.get(column))
    }

    fn remove(&mut self, column: usize) {
        self.columns.remove(column);
        for row in self.rows.iter_mut().filter(|row| column < row.len()) {
            row.remove(column);
        }
    }

    pub fn without(mut self, titles: &[&str]) -> Self {
        for column in (0..self.columns.len()).rev() {
            if titles.contains(&self.columns[column].trim()) {
                self.remove(column);
            }
        }
        self
    }

    /// Leaves out the columns in which nothing was measured.
    pub fn without_empty_columns(mut self) -> Self {
        for column in (1..self.columns.len()).rev() {
            if self.cells(column).all(|cell| cell == show::UNKNOWN || cell.is_empty()) {
                self.remove(column);
            }
        }
        self
    }

    /// With at most so many rows, evenly spaced from the first to the last, or in its first groups.
    pub fn thinned(mut self, most: usize) -> Self {
        if let Some(end) = self.group_ends.iter().rfind(|end| **end <= most) {
            self.rows.truncate(*end);
        }
        let count = self.rows.len();
        if count > most && most > 1 {
            self.rows = (0..most).map(|row| self.rows[row * (count - 1) / (most - 1)].clone()).collect();
        }
        self
    }

    pub fn widths(&self) -> Vec<usize> {
        let widest = |(column, title): (usize, &String)| {
            self.cells(column).chain([title]).map(|cell| cell.width()).max().unwrap_or(0)
        };
        self.columns.iter().enumerate().map(widest).collect()
    }

    pub fn width(&self) -> usize {
        self.widths().iter().map(|width| width + GAP).sum::<usize>().saturating_sub(GAP)
    }

    /// Gives up the named columns in turn until it fits, and then cuts the widest.
    pub fn fitted(mut self, width: usize, expendable: &[&str]) -> Self {
        for title in expendable {
            if self.width() > width {
                self = self.without(&[title]);
            }
        }
        if let Some((column, widest)) = self.widths().into_iter().enumerate().max_by_key(|(_, width)| *width)
        {
            let room = widest.saturating_sub(self.width().saturating_sub(width)).max(12);
            for cell in self.rows.iter_mut().filter_map(|row| row.get_mut(column)) {
                *cell = text::clipped(cell, room);
            }
        }
        self
    }

    /// As tables that are each no wider than this if they can help it, and that each begin with its first column.
    pub fn cut_to(mut self, width: usize) -> Vec<Self> {
        let mut parts = Vec::new();
        while self.width() > width && self.columns.len() > 2 {
            let mut part = self.clone();
            while part.width() > width && part.columns.len() > 2 {
                part.remove(part.columns.len() - 1);
            }
            for _ in 1..part.columns.len() {
                self.remove(1);
            }
            parts.push(part);
        }
        parts.push(self);
        parts
    }

    /// Adds another's rows, under its own columns.
    pub fn append(&mut self, other: &Self) {
        for row in &other.rows {
            let cell = |title: &String| {
                other.columns.iter().position(|its| its == title).and_then(|column| row.get(column))
            };
            self.rows.push(
                self.columns
                    .iter()
                    .map(|title| cell(title).map_or(show::UNKNOWN, String::as_str).into())
                    .collect(),
            );
        }
    }

    /// Figures line up on the right, and words on the left.
    pub fn is_figures(&self, column: usize) -> bool {
        let figure = |cell: &&String| {
            cell.starts_with(|c: char| c.is_ascii_digit() || "+-–×≤≥<~".contains(c)) && cell.width() <= 16
        };
        let filled = || self.cells(column).filter(|cell| !cell.is_empty());
        filled().filter(figure).count() * 2 >= filled().count()
    }

    /// The titles and then each row, as cells that are padded to line up and are safe to print.
    pub fn padded(&self) -> Vec<Vec<String>> {
        let layout: Vec<(usize, bool)> = self
            .widths()
            .into_iter()
            .enumerate()
            .map(|(column, width)| (width, self.is_figures(column)))
            .collect();
        let pad = |(column, (cell, (width, right))): (usize, (&String, &(usize, bool)))| {
            let cell = text::plain(cell);
            let gap = " ".repeat(if column == 0 { 0 } else { GAP });
            let fill = " ".repeat(width.saturating_sub(cell.width()));
            if *right { gap + &fill + &cell } else { gap + &cell + &fill }
        };
        [&self.columns]
            .into_iter()
            .chain(&self.rows)
            .map(|row| row.iter().zip(&layout).enumerate().map(pad).collect())
            .collect()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> + use<> {
        self.padded().into_iter().map(|cells| cells.concat().trim_end().to_owned())
    }
}
