//! What a bare `iodyno` opens: a drive, then a load. It only builds the command line that does the same.

use super::panel::{Panel, faint, inked, padded, plain, point_at, rows, table_lines};
use super::terminal::{Terminal, hear};
use super::{Appearance, chrome, keys};
use crate::chart::ColorRole;
use crate::record::Table;
use anyhow::Result;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Paragraph, Wrap};

/// Rows to choose from, under their titles.
pub struct Menu {
    pub title: String,
    pub table: Table,
}

/// What choosing a row leads to.
pub enum PickOutcome {
    Menu(Menu),
    Refused(String),
    /// `arguments` are used only once the word has been typed.
    Confirm {
        risk: String,
        word: String,
        arguments: Vec<String>,
    },
    Run(Vec<String>),
}

struct Picker {
    /// Each open menu, with its chosen row.
    menus: Vec<(Menu, usize)>,
    outcome: Option<PickOutcome>,
    typed: String,
}

impl Picker {
    fn draw(&self, frame: &mut Frame<'_>, look: Appearance) {
        let Some((menu, chosen)) = self.menus.last() else { return };
        let [head, list, note, _, foot] = rows(
            frame.area(),
            [Length(2), Length(menu.table.rows.len() as u16 + 3), Length(2), Fill(1), Length(1)],
        );
        frame.render_widget(
            Line::from(vec![inked(" iodyno", ColorRole::Read).bold(), faint("  a dynamometer for drives")]),
            head,
        );
        let room = Panel::new(&menu.title)
            .caption(format!("{} of {}", chosen + 1, menu.table.rows.len()))
            .draw(frame, list);
        let table =
            menu.table.clone().fitted(room.width.saturating_sub(3).into(), &["sector", "serial", "takes"]);
        let mut lines = table_lines(&table);
        lines[chosen + 1].style = ColorRole::Read.style();
        point_at(&mut lines, Some(chosen + 1));
        lines.drain(1..1 + (chosen + 2).saturating_sub(room.height.max(2).into()));
        frame.render_widget(Text::from(lines), room);
        let hints = [("↑↓", " choose  "), ("Enter", " go on  "), ("Esc", " back  "), ("q", " quit")];
        let mut keys = Line::from(plain(" "));
        for (key, does) in hints {
            keys.extend([inked(key, ColorRole::Read).bold(), faint(does)]);
        }
        frame.render_widget(keys, foot);
        let say = |frame: &mut Frame<'_>, words: Span<'_>| {
            frame.render_widget(Paragraph::new(words).wrap(Wrap::default()), padded(note));
        };
        match &self.outcome {
            Some(PickOutcome::Refused(why)) => say(frame, inked(why, ColorRole::Warn)),
            Some(PickOutcome::Confirm { risk, word, .. }) => {
                chrome::confirmation(frame, frame.area(), risk, word, &self.typed);
            }
            _ => {
                // What did not fit the chosen row.
                let cells = menu.table.columns.iter().zip(&menu.table.rows[*chosen]);
                let lost = cells.filter(|(_, cell)| !cell.is_empty() && !table.rows[*chosen].contains(cell));
                let facts: Vec<String> = lost.map(|(title, cell)| format!("{title}: {cell}")).collect();
                say(frame, faint(facts.join("; ")));
            }
        }
        look.apply(frame.buffer_mut());
    }

    fn confirm(&mut self, key: KeyEvent) {
        let answer = keys::edit(&mut self.typed, key);
        self.outcome = match (self.outcome.take(), answer) {
            _ if key.code == KeyCode::Esc => None,
            (Some(PickOutcome::Confirm { word, arguments, .. }), Some(answer))
                if answer.trim().eq_ignore_ascii_case(&word) =>
            {
                Some(PickOutcome::Run(arguments))
            }
            (_, Some(_)) => Some(PickOutcome::Refused("that is not the word, so nothing was changed".into())),
            (asking, None) => asking,
        };
    }
}

/// `choose` is given the row chosen in each open menu. `None` if the user leaves.
pub fn pick(
    first: Menu,
    look: Appearance,
    mut choose: impl FnMut(&[usize]) -> PickOutcome,
) -> Result<Option<Vec<String>>> {
    let mut terminal = Terminal::open()?;
    let mut picker = Picker { menus: vec![(first, 0)], outcome: None, typed: String::new() };
    terminal.leave_on_signals()?;
    loop {
        terminal.draw(|frame| picker.draw(frame, look))?;
        let Some(key) = hear()? else { continue };
        let confirming = matches!(picker.outcome, Some(PickOutcome::Confirm { .. }));
        let Some((menu, chosen)) = picker.menus.last_mut() else { return Ok(None) };
        let count = menu.table.rows.len();
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(None),
            KeyCode::Char('z') if key.modifiers == KeyModifiers::CONTROL => terminal.suspend()?,
            _ if confirming => picker.confirm(key),
            KeyCode::Char('q') => return Ok(None),
            KeyCode::Down | KeyCode::Char('j') if key.modifiers.is_empty() => {
                *chosen = (*chosen + 1) % count;
                picker.outcome = None;
            }
            KeyCode::Up | KeyCode::Char('k') => {
                *chosen = (*chosen + count - 1) % count;
                picker.outcome = None;
            }
            KeyCode::Enter | KeyCode::Char('j') => {
                let path: Vec<usize> = picker.menus.iter().map(|(_, chosen)| *chosen).collect();
                picker.outcome = Some(choose(&path));
                picker.typed.clear();
            }
            KeyCode::Esc | KeyCode::Left if picker.menus.len() > 1 => {
                picker.menus.pop();
                picker.outcome = None;
            }
            KeyCode::Esc => return Ok(None),
            _ => {}
        }
        match picker.outcome.take() {
            Some(PickOutcome::Run(arguments)) => return Ok(Some(arguments)),
            Some(PickOutcome::Menu(menu)) => picker.menus.push((menu, 0)),
            other => picker.outcome = other,
        }
    }
}
