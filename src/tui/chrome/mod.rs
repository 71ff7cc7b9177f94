//! What surrounds every view: the header, the dials, the plan's progress, alerts and the keys.
//!
//! The [`mod@header`] and [`mod@progress`] stand above the view, and the [`mod@alert`] line and the [`mod@footer`] below it. A
//! [`mod@dialog`] covers it until it is answered.

mod alert;
mod dialog;
mod footer;
mod header;
mod progress;

pub use dialog::confirmation;

use alert::alert;
use dialog::dialog;
use footer::footer;
use header::{dials, header, tabs};
use progress::progress;

use super::panel::{inked, padded, rows};
use super::{Scene, views};
use crate::chart::ColorRole;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::widgets::{Clear, Paragraph, Wrap};

const SMALLEST: (u16, u16) = (40, 10);

pub fn draw(frame: &mut Frame<'_>, scene: Scene<'_>) {
    let area = frame.area();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let lines = [
            format!("{} IOPS", scene.history().shown_iops(scene.history().iops_now())),
            "too small; q quits".into(),
        ];
        frame.render_widget(ratatui::text::Text::from_iter(lines), area);
    } else {
        let progress = progress(scene, area.width - 2);
        let alert = alert(scene, area.width - 2);
        let extra = |shown: bool| Length(shown.into());
        let transport = Length(scene.review.map_or(0, |review| review.height(area)));
        let [top, tabs_row, dial_row, plan_row, body, alert_row, review_rows, key_row] = rows(
            area,
            [
                Length(1),
                Length(1),
                Length(1),
                extra(progress.is_some()),
                Fill(1),
                extra(alert.is_some()),
                transport,
                Length(1),
            ],
        );
        header(frame, top, scene);
        let lines = [
            (Some(tabs(scene, area.width - 2)), tabs_row),
            (Some(dials(scene, area.width - 2)), dial_row),
            (progress, plan_row),
            (alert, alert_row),
        ];
        for (line, row) in lines.into_iter().chain([(Some(footer(scene, area.width - 1)), key_row)]) {
            if let Some(line) = line {
                frame.render_widget(line, Rect { x: row.x + 1, width: row.width - 1, ..row });
            }
        }
        views::draw(frame, body, scene);
        if let Some(review) = scene.review {
            review.draw(frame, review_rows, scene);
        }
        if let Some((notice, _)) = &scene.ui.notice {
            // It ends with the way out, so it takes as many rows as it needs.
            let height = (notice.len() as u16 + 8).div_ceil(area.width).min(area.height / 2);
            let place = Rect { y: area.bottom() - height, height, ..area };
            frame.render_widget(Clear, place);
            frame.render_widget(
                Paragraph::new(inked(notice, ColorRole::Warn).bold()).wrap(Wrap { trim: true }),
                padded(place),
            );
        }
        if scene.ui.help {
            views::help::draw(frame, area, scene);
        }
        if let Some(prompt) = &scene.ui.prompt {
            dialog(frame, area, prompt);
        }
    }
    scene.ui.look.apply(frame.buffer_mut());
}
