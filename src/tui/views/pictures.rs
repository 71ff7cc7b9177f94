//! The pictures that a plan asks for of the test that is running.

use crate::chart::picture::{BarChart, Drawing, Picture, SharedTest};
use crate::compare::Subject;
use crate::record::PlanTest;
use crate::tui::Scene;
use crate::tui::panel::{Panel, axis_steps, faint, inked, padded, plain};
use crate::units::text;
use ratatui::Frame;
use ratatui::layout::Constraint::Fill;
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Text};
use unicode_width::UnicodeWidthStr;

const LEAST_WIDTH: u16 = 60;
const LEAST_HEIGHT: u16 = 16;

fn bar_lines(chart: &BarChart, room: Rect) -> Vec<Line<'static>> {
    let bars = || chart.loads.iter().flat_map(|(_, bars)| bars);
    let width = usize::from(room.width);
    let load_width = chart.loads.iter().map(|(load, _)| load.width()).max().unwrap_or(0).min(width * 2 / 5);
    let name_width = bars().map(|bar| bar.name.width() + 1).max().unwrap_or(0);
    let figure_width = bars().map(|bar| bar.shown.width()).max().unwrap_or(0);
    let bar_width = width.saturating_sub(load_width + name_width + figure_width + 3);
    let has_room_for_gaps = bars().count() + chart.loads.len() <= usize::from(room.height) + 1;
    let mut lines = Vec::new();
    for (load, bars) in &chart.loads {
        for (place, bar) in bars.iter().enumerate() {
            let load = if place == 0 { text::clipped(load, load_width) } else { String::new() };
            let length = (chart.axis.scale.place(bar.value) * bar_width as f64).round().max(1.0) as usize;
            lines.push(Line::from(vec![
                plain(format!("{load}{} ", " ".repeat(load_width.saturating_sub(load.width())))),
                faint(format!("{:>name_width$} ", bar.name)),
                inked("█".repeat(length), bar.ink),
                plain(format!(" {}", bar.shown)),
            ]));
        }
        if has_room_for_gaps {
            lines.push(Line::default());
        }
    }
    // The latest load stays in view.
    lines.drain(..bars().count().saturating_sub(room.height.into()));
    lines
}

fn panel(frame: &mut Frame<'_>, area: Rect, picture: &Picture, note: Option<String>) {
    let panel = Panel::new(&picture.title).above(note.map(|note| vec![faint(note)]));
    match &picture.drawing {
        Drawing::Lines(chart, _) => panel.legend(chart).chart(frame, area, chart),
        Drawing::Bars(chart) => {
            let scale = if chart.axis.scale.low > 0.0 { "on a logarithmic scale" } else { "" };
            let room = padded(panel.caption(scale).draw(frame, area));
            frame.render_widget(Text::from(bar_lines(chart, room)), room);
        }
    }
}

/// Says whether the test has any yet.
pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, test: &PlanTest) -> bool {
    let most_across = (area.width / LEAST_WIDTH).clamp(1, 2);
    let most_down = (area.height / LEAST_HEIGHT).clamp(1, 2);
    let tests = SharedTest::all(&Subject::all(&[scene.timeline]));
    let shared = tests.iter().find(|shared| shared.is_of(scene.history(), test.block));
    let steps = axis_steps(Rect { height: area.height / most_down, ..area });
    let mut pictures = shared.map(|shared| shared.pictures(steps)).unwrap_or_default();
    let count = pictures.len();
    if count == 0 {
        return false;
    }
    let first = scene.ui.scroll % count;
    pictures.rotate_left(first);
    pictures.truncate(usize::from(most_across * most_down));
    let mut note = (pictures.len() < count).then(|| format!("{} of {count}: j, k", first + 1));
    let rows: Vec<&[Picture]> = pictures.chunks(most_across.into()).collect();
    for (row, row_area) in rows.iter().zip(Layout::vertical(vec![Fill(1); rows.len()]).split(area).iter()) {
        for (picture, place) in
            row.iter().zip(Layout::horizontal(vec![Fill(1); row.len()]).split(*row_area).iter())
        {
            panel(frame, *place, picture, note.take());
        }
    }
    true
}
