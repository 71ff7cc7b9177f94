//! Questions that must be answered before anything else.

use crate::chart::ColorRole;
use crate::tui::panel::{Panel, centred, inked, plain};
use crate::tui::{Prompt, PromptKind};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Clear;

/// Asks for a typed word.
pub fn confirmation(frame: &mut Frame<'_>, area: Rect, risk: &str, word: &str, typed: &str) {
    let asking: Vec<Span<'_>> = vec![
        plain("Type "),
        inked(word, ColorRole::Bad).bold(),
        plain(" and press Enter to go ahead. Esc changes nothing."),
    ];
    let lines = vec![
        plain(risk).bold().into(),
        Line::default(),
        asking.into(),
        Line::default(),
        plain(format!("> {typed}█")).into(),
    ];
    let width = area.width.min(72);
    let place = centred(area, width, 8 + (risk.len() as u16 + 8) / width.saturating_sub(4).max(1));
    frame.render_widget(Clear, place);
    Panel::new("Are you sure?").border(ColorRole::Bad).lines(frame, place, lines);
}

pub(super) fn dialog(frame: &mut Frame<'_>, area: Rect, prompt: &Prompt) {
    match &prompt.kind {
        PromptKind::Confirm { risk, word } => confirmation(frame, area, risk, word, &prompt.typed),
        PromptKind::Abandon => {
            let choices =
                [("y", "abandon it, and quit"), ("d", "detach, and leave it running"), ("n", "go on")];
            let place = centred(area, 40, 5);
            frame.render_widget(Clear, place);
            let lines = choices.map(|(key, does)| {
                Line::from(vec![inked(key, ColorRole::Read).bold(), plain(format!("  {does}"))])
            });
            Panel::new("Abandon the plan?").border(ColorRole::Warn).lines(frame, place, lines.into());
        }
        PromptKind::Line | PromptKind::Note => {}
    }
}
