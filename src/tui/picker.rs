//! What a bare `iodyno` opens: menus that filter as one types. It only builds a command line, and shows it.

use super::panel::{Panel, faint, hanging, inked, key_row, padded, plain, point_at, rows};
use super::terminal::{Terminal, hear};
use super::{Appearance, chrome, keys};
use crate::chart::ColorRole;
use crate::record::Table;
use anyhow::Result;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};

const PAGE: usize = 10;

#[derive(Clone)]
pub struct Choice<T> {
    pub group: &'static str,
    pub cells: Vec<String>,
    /// What it costs or risks.
    pub note: String,
    /// As it would be typed.
    pub command: String,
    /// What Tab puts in place of the typed text.
    pub completion: Option<String>,
    pub value: T,
}

impl<T> Choice<T> {
    /// Whether each typed word is somewhere in it, in any case.
    pub fn matches(&self, typed: &str) -> bool {
        let own = format!("{} {} {}", self.group, self.cells.join(" "), self.command).to_lowercase();
        typed.to_lowercase().split_whitespace().all(|word| own.contains(word))
    }
}

pub struct Menu<'a, T> {
    pub title: &'a str,
    /// Says what can be typed.
    pub hint: &'a str,
    /// For what has been typed.
    pub choices: &'a dyn Fn(&str) -> Vec<Choice<T>>,
}

/// What Enter on a choice leads to.
pub enum Weighed {
    Take,
    Refused(String),
    /// It is taken only once the word has been typed.
    Confirm {
        risk: String,
        word: String,
    },
}

pub enum Picked<T> {
    /// `is_confirmed` says that the word was typed.
    Choice {
        value: T,
        is_confirmed: bool,
    },
    Back,
    Quit,
}

struct MenuState<T> {
    typed: String,
    choices: Vec<Choice<T>>,
    chosen: usize,
    weighed: Option<Weighed>,
    typed_word: String,
}

impl<T> MenuState<T> {
    fn draw_choices(&self, frame: &mut Frame<'_>, room: Rect) {
        let Some(first) = self.choices.first() else {
            return frame.render_widget(faint("Nothing matches. Esc clears what was typed."), padded(room));
        };
        let rows = self.choices.iter().map(|choice| choice.cells.clone()).collect();
        let table = Table { rows, ..Table::new(vec![""; first.cells.len()]) }
            .fitted(room.width.saturating_sub(3).into(), &[]);
        let mut lines = Vec::new();
        let mut chosen_line = 0;
        for (place, (choice, row)) in self.choices.iter().zip(table.lines().skip(1)).enumerate() {
            if place == 0 || self.choices[place - 1].group != choice.group {
                lines.push(Line::from(faint(format!(" {}", choice.group)).bold()));
            }
            let is_chosen = place == self.chosen;
            let mut line =
                [Line::from(inked(row, if is_chosen { ColorRole::Read } else { ColorRole::Plain }))];
            point_at(&mut line, is_chosen.then_some(0));
            if is_chosen {
                chosen_line = lines.len();
            }
            lines.extend(line);
        }
        lines.drain(..(chosen_line + 1).saturating_sub(room.height.max(1).into()));
        frame.render_widget(Text::from(lines), room);
    }

    /// What would be run, or why it cannot be.
    fn foot_lines(&self, width: u16) -> Vec<Line<'static>> {
        let Some(choice) = self.choices.get(self.chosen) else { return Vec::new() };
        let mut lines = match &self.weighed {
            Some(Weighed::Refused(why)) => hanging(Vec::new(), why, width)
                .into_iter()
                .map(|line| line.style(ColorRole::Warn.style()))
                .collect(),
            _ => vec![faint(&choice.note).into()],
        };
        lines.extend(hanging(vec![faint("$ ")], &choice.command, width).into_iter().map(Stylize::bold));
        lines
    }

    fn draw(&self, frame: &mut Frame<'_>, menu: &Menu<'_, T>, look: Appearance) {
        let foot_lines = self.foot_lines(padded(frame.area()).width);
        let [head, list, foot, key_area] =
            rows(frame.area(), [Length(1), Fill(1), Length(foot_lines.len().max(2) as u16), Length(1)]);
        let hint = if self.typed.is_empty() { menu.hint } else { "" };
        let typing = [
            inked("iodyno", ColorRole::Read).bold(),
            faint("  > "),
            plain(&self.typed).bold(),
            plain("█ "),
            faint(hint),
        ];
        frame.render_widget(Line::from_iter(typing), padded(head));
        let place = format!("{} of {}", self.choices.len().min(self.chosen + 1), self.choices.len());
        let room = Panel::new(menu.title).caption(place).draw(frame, list);
        self.draw_choices(frame, room);
        frame.render_widget(Text::from(foot_lines), padded(foot));
        let mut keys = vec![("↑↓", "choose"), ("Enter", "go on")];
        if self.choices.get(self.chosen).is_some_and(|choice| choice.completion.is_some()) {
            keys.push(("Tab", "into this folder"));
        }
        let leaving = [("Esc", if self.typed.is_empty() { "back" } else { "clear" }), ("Ctrl-C", "quit")];
        frame.render_widget(key_row(&keys, &leaving, padded(key_area).width), padded(key_area));
        if let Some(Weighed::Confirm { risk, word }) = &self.weighed {
            chrome::confirmation(frame, frame.area(), risk, word, &self.typed_word);
        }
        look.apply(frame.buffer_mut());
    }

    /// Says whether the word has been given.
    fn confirm(&mut self, key: KeyEvent, word: &str) -> bool {
        match keys::edit(&mut self.typed_word, key) {
            _ if key.code == KeyCode::Esc => self.weighed = None,
            Some(answer) if answer.trim().eq_ignore_ascii_case(word) => return true,
            Some(_) => {
                self.weighed = Some(Weighed::Refused("that is not the word, so nothing was changed".into()));
            }
            None => {}
        }
        false
    }

    fn move_or_type(&mut self, key: KeyEvent, menu: &Menu<'_, T>) {
        let count = self.choices.len().max(1);
        let before = self.typed.clone();
        match key.code {
            KeyCode::Down => self.chosen = (self.chosen + 1) % count,
            KeyCode::Up => self.chosen = (self.chosen + count - 1) % count,
            KeyCode::PageDown => self.chosen = (self.chosen + PAGE).min(count - 1),
            KeyCode::PageUp => self.chosen = self.chosen.saturating_sub(PAGE),
            KeyCode::Esc => self.typed.clear(),
            KeyCode::Tab => {
                if let Some(completion) =
                    self.choices.get(self.chosen).and_then(|choice| choice.completion.clone())
                {
                    self.typed = completion;
                }
            }
            _ => drop(keys::edit(&mut self.typed, key)),
        }
        self.weighed = None;
        if self.typed != before {
            self.choices = (menu.choices)(&self.typed);
            self.chosen = 0;
        }
    }
}

/// It has the terminal until it is dropped.
pub struct Picker {
    terminal: Terminal,
    look: Appearance,
}

impl Picker {
    pub fn open(look: Appearance) -> Result<Self> {
        let terminal = Terminal::open()?;
        terminal.leave_on_signals()?;
        Ok(Self { terminal, look })
    }

    pub fn pick<T>(&mut self, menu: &Menu<'_, T>, weigh: impl Fn(&T) -> Weighed) -> Result<Picked<T>> {
        let mut state = MenuState {
            typed: String::new(),
            choices: (menu.choices)(""),
            chosen: 0,
            weighed: None,
            typed_word: String::new(),
        };
        let is_confirmed = loop {
            self.terminal.draw(|frame| state.draw(frame, menu, self.look))?;
            let Some(key) = hear()? else { continue };
            match (key.code, key.modifiers == KeyModifiers::CONTROL) {
                (KeyCode::Char('c'), true) => return Ok(Picked::Quit),
                (KeyCode::Char('z'), true) => self.terminal.suspend()?,
                _ if let Some(Weighed::Confirm { word, .. }) = &state.weighed => {
                    if state.confirm(key, &word.clone()) {
                        break true;
                    }
                }
                (KeyCode::Esc, _) if state.typed.is_empty() => return Ok(Picked::Back),
                (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => {
                    state.typed_word.clear();
                    state.weighed = state.choices.get(state.chosen).map(|choice| weigh(&choice.value));
                    if matches!(state.weighed, Some(Weighed::Take)) {
                        break false;
                    }
                }
                _ => state.move_or_type(key, menu),
            }
        };
        Ok(Picked::Choice { value: state.choices.swap_remove(state.chosen).value, is_confirmed })
    }
}
