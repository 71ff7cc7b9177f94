//! Which drive is busy? A row for each, and Enter opens one.

use super::Appearance;
use super::panel::{Panel, faint, inked, key_row, padded, plain, point_at, rows, table_lines};
use super::terminal::{Terminal, has_input, hear};
use crate::board::{self, BoardReading, DriveRow, DriveState, HISTORY_COLUMN};
use crate::chart::ColorRole;
use crate::load::Metric;
use crate::sys::signals::CaughtSignal;
use crate::units::{show, text};
use anyhow::Result;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use std::sync::mpsc::{Receiver, TryRecvError};

const HISTORY_WIDTHS: [usize; 4] = [60, 30, 20, 12];
const LEAST_HOLDS_WIDTH: usize = 8;
const PAGE: usize = 10;

/// How a drive's own screen ended.
pub enum Opened {
    Back,
    Refused(String),
    /// With this exit status.
    Quit(u8),
}

pub(super) struct BoardScreen {
    pub reading: BoardReading,
    /// By its name, since rows come and go. Until a key moves it, it is the busiest drive.
    pub chosen: Option<String>,
    pub notice: Option<String>,
}

/// The last minute in so many cells, each the most of its seconds. Every row has the same scale.
fn bars(row: &DriveRow, width: usize, top: f64) -> String {
    let seconds: Vec<f64> = row.iops.iter().copied().collect();
    // A young watch has a cell for each second.
    let each = seconds.len().div_ceil(width).max(1);
    let bar = |cell: &[f64]| match cell.iter().copied().fold(0.0, f64::max) {
        0.0 => ' ',
        most => show::bar(most / top),
    };
    format!("{:>width$}", seconds.rchunks(each).rev().map(bar).collect::<String>())
}

impl BoardScreen {
    /// Those that have done nothing for a minute come last, so that the others are on the first screen.
    fn rows(&self) -> Vec<&DriveRow> {
        let mut rows: Vec<&DriveRow> = self.reading.rows.iter().collect();
        rows.sort_by_key(|row| (row.state == DriveState::Gone, row.recent_ios() == 0.0 && !row.is_stalled));
        rows
    }

    /// The one that has had the most I/O in flight of late.
    fn busiest(&self) -> Option<&DriveRow> {
        let working = self
            .reading
            .rows
            .iter()
            .filter(|row| row.state == DriveState::Counted && row.second.iops() > 0.0);
        working.max_by(|a, b| {
            a.recent_depth.total_cmp(&b.recent_depth).then(a.recent_ios().total_cmp(&b.recent_ios()))
        })
    }

    fn place_of_chosen(&self) -> usize {
        let name = self.chosen.as_ref().or(self.busiest().map(|row| &row.name));
        self.rows().iter().position(|row| Some(&row.name) == name).unwrap_or(0)
    }

    fn headline(&self) -> Line<'static> {
        let mut line = Line::from(inked("iodyno", ColorRole::Read).bold());
        if let Some(row) =
            self.reading.rows.iter().find(|row| row.is_stalled && row.state == DriveState::Counted)
        {
            line.push_span(inked(format!("  ✗ {} is stalled", row.name), ColorRole::Bad).bold());
            return line;
        }
        match self.busiest() {
            Some(row) => line.extend([
                faint("  busiest: "),
                plain(&row.name).bold(),
                inked(
                    format!(
                        "  {} IOPS  {}",
                        Metric::Iops.cell(&row.second),
                        show::bandwidth(row.second.bytes_per_s())
                    ),
                    ColorRole::Read,
                )
                .bold(),
            ]),
            None if self.reading.rows.iter().any(|row| row.state == DriveState::Counted) => {
                line.push_span(faint("  every drive is idle"));
            }
            None => {}
        }
        line
    }

    fn draw_rows(&self, frame: &mut Frame<'_>, area: Rect) {
        let all = self.rows();
        let panel = Panel::new("Drives").above([vec![faint(format!(
            "{} of {}",
            self.place_of_chosen() + 1,
            all.len()
        ))]]);
        if all.is_empty() {
            return Panel::new("Drives").words(frame, area, "There are none. One that comes will be shown.");
        }
        let room =
            panel.caption("QD: I/Os in flight").caption("last minute: IOPS, on one scale").draw(frame, area);
        let top = all.iter().flat_map(|row| &row.iops).copied().fold(0.0, f64::max);
        let width = usize::from(room.width).saturating_sub(3);
        let table_with = |history_width: usize| {
            let mut table = board::table(&all, |row| bars(row, history_width, top));
            for row in &mut table.rows {
                row[1] = text::clipped(&row[1], (width / 8).max(LEAST_HOLDS_WIDTH));
            }
            // Columns that stay as wide as they may need to be keep still.
            for title in &mut table.columns[2..8] {
                *title = format!(
                    "{title:>0$}",
                    if title.contains('/') {
                        5
                    } else if title == "QD" {
                        4
                    } else {
                        7
                    }
                );
            }
            let is_unknown = |column: usize| table.rows.iter().all(|row| row[column] == show::UNKNOWN);
            let mut absent = Vec::from_iter(is_unknown(9).then_some("°C"));
            absent.extend(self.reading.untimed_because.is_some().then_some("p99"));
            table.without(&absent)
        };
        let widest = HISTORY_WIDTHS.into_iter().map(table_with).find(|table| table.width() <= width);
        let lesser = if self.reading.untimed_because.is_some() { "QD" } else { "mean" };
        let table = widest.unwrap_or_else(|| {
            table_with(HISTORY_WIDTHS[3]).fitted(width, &[lesser, HISTORY_COLUMN, "holds"])
        });
        let mut lines = table_lines(&table);
        for (line, row) in lines.iter_mut().skip(1).zip(&all) {
            if row.state != DriveState::Counted || row.second.iops() == 0.0 {
                line.style = ColorRole::Faint.style();
            } else if self.busiest().is_some_and(|busiest| busiest.name == row.name) {
                line.style = ColorRole::Read.style();
            }
        }
        let chosen = self.place_of_chosen();
        point_at(&mut lines, Some(chosen + 1));
        lines.drain(1..1 + (chosen + 2).saturating_sub(room.height.max(2).into()));
        frame.render_widget(Text::from(lines), room);
    }

    pub fn draw(&self, frame: &mut Frame<'_>, look: Appearance) {
        let lacking = self.reading.untimed_because.as_ref().map(|why| faint(board::describe_lack(why)));
        let note = self.notice.as_ref().map(|notice| inked(notice, ColorRole::Warn)).or(lacking);
        let [head, list, note_row, foot] =
            rows(frame.area(), [Length(1), Fill(1), Length(note.is_some().into()), Length(1)]);
        frame.render_widget(self.headline(), padded(head));
        frame.render_widget(faint(self.reading.at.clock()).into_right_aligned_line(), padded(head));
        self.draw_rows(frame, list);
        if let Some(mut note) = note {
            note.content = text::clipped(&note.content, padded(note_row).width.into()).into();
            frame.render_widget(note, padded(note_row));
        }
        let keys = [("↑↓", "choose"), ("Enter", "open it: latency, sizes, who")];
        frame.render_widget(key_row(&keys, &[("q", "quit")], padded(foot).width), padded(foot));
        look.apply(frame.buffer_mut());
    }

    fn move_choice(&mut self, key: KeyEvent) {
        let last = self.reading.rows.len().saturating_sub(1);
        let now = self.place_of_chosen();
        let place = match key.code {
            KeyCode::Down | KeyCode::Char('j') => now + 1,
            KeyCode::Up | KeyCode::Char('k') => now.saturating_sub(1),
            KeyCode::PageDown => now + PAGE,
            KeyCode::PageUp => now.saturating_sub(PAGE),
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => last,
            _ => return,
        };
        self.chosen = self.rows().get(place.min(last)).map(|row| row.name.clone());
    }
}

/// Shows the readings until they end or the user leaves. Gives the exit status.
pub fn show(
    first: BoardReading,
    readings: &Receiver<BoardReading>,
    look: Appearance,
    signal: &CaughtSignal,
    mut open: impl FnMut(&DriveRow) -> Opened,
) -> Result<u8> {
    let mut terminal = Terminal::open()?;

    let mut screen = BoardScreen { reading: first, chosen: None, notice: None };
    let mut has_changed = true;
    while signal.get().is_none() {
        if std::mem::take(&mut has_changed) {
            terminal.draw(|frame| screen.draw(frame, look))?;
        }
        match readings.try_recv() {
            Ok(reading) => {
                screen.reading = readings.try_iter().last().unwrap_or(reading);
                has_changed = true;
                continue;
            }
            Err(TryRecvError::Disconnected) => return Ok(0),
            Err(TryRecvError::Empty) => {}
        }
        if !has_input()? {
            continue;
        }
        has_changed = true;
        let Some(key) = hear()? else { continue };
        screen.notice = None;
        match (key.code, key.modifiers == KeyModifiers::CONTROL) {
            (KeyCode::Char('c'), true) => return Ok(128 + libc::SIGINT as u8),
            (KeyCode::Char('z'), true) => terminal.suspend()?,
            (KeyCode::Char('l'), true) => terminal.resume()?,
            (KeyCode::Char('q'), _) => return Ok(0),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => {
                let Some(row) = screen.rows().get(screen.place_of_chosen()).copied().cloned() else {
                    continue;
                };
                match terminal.lend(|| open(&row))? {
                    Opened::Back => {}
                    Opened::Refused(why) => screen.notice = Some(why),
                    Opened::Quit(status) => return Ok(status),
                }
                screen.chosen = Some(row.name);
            }
            _ => screen.move_choice(key),
        }
    }
    Ok(0)
}
