//! Draws a chart in a terminal, with braille dots: two across and four down in each cell.

use super::{Chart, ColorRole, Series, SeriesPoint, SeriesStyle};
use crate::units::text;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Modifier;
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

/// The same for every chart, so that stacked ones share a time axis and none shifts as its labels change.
const AXIS_WIDTH: u16 = 7;
const BITS: [[u8; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];

#[derive(Clone, Copy, Default)]
struct BrailleCell {
    dots: u8,
    /// The series that drew here last, and whether it drew more than its fill.
    owner: Option<(usize, bool)>,
}

struct BrailleCanvas<'a> {
    chart: &'a Chart,
    area: Rect,
    cells: Vec<BrailleCell>,
}

impl BrailleCanvas<'_> {
    fn column(&self, x: f64) -> i32 {
        (self.chart.x.scale.place(x) * f64::from(self.area.width * 2 - 1)).round() as i32
    }

    fn row(&self, y: f64) -> i32 {
        ((1.0 - self.chart.y.scale.place(y)) * f64::from(self.area.height * 4 - 1)).round() as i32
    }

    fn cell_at(&self, x: f64, y: f64) -> Position {
        Position::new(self.area.x + self.column(x) as u16 / 2, self.area.y + self.row(y) as u16 / 4)
    }

    fn upright(&mut self, series: usize, column: i32, rows: (i32, i32), stroke: bool) {
        for row in rows.0.min(rows.1) as usize..=rows.0.max(rows.1) as usize {
            let cell = &mut self.cells[row / 4 * usize::from(self.area.width) + column as usize / 2];
            // A line over another's fill stands clear of it.
            if cell.owner.is_some_and(|(other, was_stroke)| other != series && !was_stroke) {
                cell.dots = 0;
            }
            cell.dots |= BITS[row % 4][column as usize % 2];
            cell.owner = Some((series, stroke || cell.owner == Some((series, true))));
        }
    }

    fn stroke(&mut self, index: usize, shape: SeriesStyle, from: &SeriesPoint, to: &SeriesPoint) {
        let first = self.column(from.x);
        let last = self.column(to.x);
        let start = self.row(from.y);
        let end = self.row(to.y);
        let count = (last - first).abs();
        let floor = i32::from(self.area.height) * 4 - 1;
        let row_at = |step: i32| {
            if count == 0 {
                end
            } else {
                start + (f64::from((end - start) * step) / f64::from(count)).round() as i32
            }
        };
        for step in count.min(1)..=count {
            let column = first + step * (last - first).signum();
            let row = row_at(step);
            let before = if step > 1 { row_at(step - 1) } else { start };
            let spread = if step == count {
                (self.row(to.high).min(row), self.row(to.low).max(row))
            } else {
                (row, row)
            };
            if shape != SeriesStyle::Dashed || column % 4 < 2 {
                self.upright(index, column, (before + (row - before).signum(), row), true);
                self.upright(index, column, spread, true);
            }
            // Filled only up to the least, so that a dip is a hole.
            if shape == SeriesStyle::Area && spread.1 < floor {
                self.upright(index, column, (spread.1, floor), false);
            }
        }
    }

    fn draw(&mut self, index: usize, series: &Series) {
        for run in &series.runs {
            for (from, to) in run.iter().take(1).chain(run).zip(run) {
                self.stroke(index, series.shape, from, to);
            }
        }
    }

    fn paint(&self, buffer: &mut Buffer) {
        for (cell, position) in self.cells.iter().zip(self.area.positions()) {
            let Some((series, stroke)) = cell.owner else { continue };
            let style = self.chart.series[series].ink.style();
            let glyph = char::from_u32(0x2800 + u32::from(cell.dots)).unwrap_or(' ');
            buffer[position].set_char(glyph).set_style(if stroke { style } else { style.dim() });
        }
        for series in &self.chart.series {
            if let SeriesStyle::Marked(mark) = series.shape {
                for dot in series.dots() {
                    buffer[self.cell_at(dot.x, dot.y)].set_char(mark).set_style(series.ink.style());
                }
            }
        }
    }

    fn notes(&self, buffer: &mut Buffer, with_words: bool) {
        let area = self.area;
        let mut taken = Vec::<Rect>::new();
        // In a small chart, a line for each step would crowd out the data.
        for note in self.chart.notes.iter().filter(|note| with_words || note.ink != ColorRole::Faint) {
            let at = self.cell_at(note.x, note.y.unwrap_or(f64::MAX));
            let style = note.ink.style().remove_modifier(Modifier::DIM);
            if note.y.is_none() {
                for y in area.top()..area.bottom() {
                    let filled = self.cells
                        [usize::from(y - area.y) * usize::from(area.width) + usize::from(at.x - area.x)]
                    .owner;
                    if filled.is_none() && !taken.iter().any(|words| words.contains((at.x, y).into())) {
                        buffer[(at.x, y)].set_char('┊').set_style(style);
                    }
                }
            }
            let words = text::clipped(&note.text, usize::from(area.width / 2).min(40));
            let width = words.width() as u16;
            let right = at.x + 1;
            let left = at.x.saturating_sub(words.width() as u16);
            let rows = match note.y {
                Some(_) => [at.y.saturating_sub(1), at.y + 1],
                None => [area.y, area.y + u16::from(area.height > 6)],
            };
            let free = |spot: &Rect| {
                area.union(*spot) == area
                    && !taken.iter().any(|other| {
                        Rect { width: other.width + 1, ..*other }
                            .intersects(Rect { width: width + 1, ..*spot })
                    })
            };
            let spots = rows.into_iter().flat_map(|y| {
                [right, left]
                    .into_iter()
                    .take(if note.y.is_some() || right + width > area.right() { 2 } else { 1 })
                    .map(move |x| Rect::new(x, y, width, 1))
            });
            if with_words
                && width > 0
                && let Some(spot) = spots.into_iter().find(free)
            {
                buffer.set_string(spot.x, spot.y, words, style);
                taken.push(spot);
            }
        }
    }

    fn y_axis(&self, buffer: &mut Buffer) {
        let area = self.area;
        let faint = ColorRole::Faint.style();
        for y in area.top()..area.bottom() {
            buffer.set_string(area.x - 1, y, "│", faint);
        }
        let mut below = u16::MAX;
        // The top label goes on whatever else must give way.
        for (index, (value, label)) in self.chart.y.labels.iter().enumerate() {
            let y = self.cell_at(0.0, *value).y;
            let crowded =
                y + u16::from(area.height > 8) >= below || (y <= area.y + u16::from(area.height > 8));
            if !crowded || index + 1 == self.chart.y.labels.len() {
                let width = usize::from(AXIS_WIDTH - 1);
                // The chart's title has the unit that a label has no room for.
                let short = label.replace(' ', "").replace("B/s", "");
                let label = if label.width() > width { &short } else { label };
                buffer.set_string(
                    area.x - AXIS_WIDTH,
                    y,
                    format!("{:>width$}┤", text::clipped(label, width)),
                    faint,
                );
                below = y;
            }
        }
    }

    fn x_axis(&self, buffer: &mut Buffer) {
        let area = self.area;
        let mut right = self.area.right() + 1;
        for (value, label) in self.chart.x.labels.iter().rev() {
            let width = label.width() as u16;
            let x =
                self.cell_at(*value, 0.0).x.saturating_sub(width / 2).min(area.right().saturating_sub(width));
            if x + width < right && x + 3 >= area.x {
                buffer.set_string(x, area.bottom(), label, ColorRole::Faint.style());
                right = x - 1;
            }
        }
    }
}

impl Chart {
    /// Where the data goes, in a chart of this size. A small one has no axes.
    pub fn plot_area(area: Rect) -> Rect {
        if area.height < 4 || area.width < AXIS_WIDTH * 3 {
            return area;
        }
        Rect::new(area.x + AXIS_WIDTH, area.y, area.width - AXIS_WIDTH, area.height - 1)
    }
}

impl Widget for &Chart {
    fn render(self, whole: Rect, buffer: &mut Buffer) {
        let area = Chart::plot_area(whole.intersection(buffer.area));
        if area.is_empty() || area.width > 8000 || area.height > 4000 {
            return;
        }
        let mut canvas =
            BrailleCanvas { chart: self, area, cells: vec![BrailleCell::default(); area.area() as usize] };
        for (index, series) in self.series.iter().enumerate() {
            canvas.draw(index, series);
        }
        canvas.paint(buffer);
        canvas.notes(buffer, area != whole);
        if area != whole {
            canvas.y_axis(buffer);
            canvas.x_axis(buffer);
        }
    }
}
