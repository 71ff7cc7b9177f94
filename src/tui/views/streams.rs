//! What is each stream doing? A row for each, with its history beside it.

use crate::chart::ColorRole;
use crate::figures::{Followed, SegmentFigures, Shortfall};
use crate::record::{HoldState, Table};
use crate::timeline::PointValue;
use crate::tui::Scene;
use crate::tui::panel::{Panel, faint, inked, plain, table_lines};
use crate::units::{Rate, show};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Text;

const EXPENDABLE: &[&str] = &["p99.9", "QD", "p50", "load", "p99 from due"];
const LEAST_HISTORY_WIDTH: u16 = 12;

/// Where a stream's hold stands, if it has one.
pub fn hold(step: &SegmentFigures, place: usize) -> Option<(String, ColorRole)> {
    step.segment.streams.get(place)?.hold.as_ref()?;
    Some(match step.hold {
        HoldState::Searching => ("searching".into(), ColorRole::Warn),
        HoldState::Held { iops, .. } => (format!("held at {}", Rate::Iops(iops)), ColorRole::Good),
        HoldState::Unmet { .. } => ("no rate meets it".into(), ColorRole::Bad),
    })
}

fn state(scene: Scene<'_>, place: usize) -> String {
    let Some(step) = scene.history().current().filter(|step| step.stop.is_none()) else {
        return String::new();
    };
    let Some(stream) = step.segment.streams.get(place) else { return String::new() };
    let now = scene.timeline.now;
    match (stream.delay.map(|delay| step.segment.start + delay), hold(step, place)) {
        (Some(begins), _) if begins > now => format!("begins in {}", (begins - now).clock()),
        (_, Some((words, _))) => words,
        _ if Shortfall::of(stream, &step.totals, place).is_some() => "behind its rate".into(),
        _ => String::new(),
    }
}

fn table(scene: Scene<'_>) -> Table {
    let mut table =
        Table::new(["stream", "load", "IOPS", "bandwidth", "QD", "p50", "p99", "p99 from due", "p99.9", ""]);
    for (place, stream) in scene.streams().iter().enumerate() {
        let point = scene.last_point().and_then(|point| point.streams.get(place));
        let cell = |of: PointValue, show: fn(f64) -> String| {
            show::or_unknown(point.and_then(of).map(f64::from), show)
        };
        table.rows.push(vec![
            stream.name.clone(),
            stream.describe(),
            cell(|point| Some(point.iops()), show::count),
            cell(|point| Some(point.bytes_per_s), show::bandwidth),
            cell(|point| Some(point.depth), show::depth),
            cell(|point| point.p50_ns, show::latency),
            cell(|point| point.p99_ns, show::latency),
            cell(|point| point.response_p99_ns, show::latency),
            cell(|point| point.p99_9_ns, show::latency),
            state(scene, place),
        ]);
    }
    table.without_empty_columns()
}

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let streams = scene.streams();
    let dialled = scene.ui.chosen(scene.history()).0.stream;
    let key = vec![faint("● is followed (f)   ▸ has the dials (c)")];
    let room = Panel::new("Streams").below([key]).draw(frame, area);
    let table = table(scene).fitted(room.width.saturating_sub(4).into(), EXPENDABLE);
    let mut lines = table_lines(&table);
    lines[0].spans.insert(0, plain("   "));
    for (place, line) in lines.iter_mut().skip(1).enumerate() {
        let ink = ColorRole::of_stream(streams, place);
        let is_followed = scene.followed().is_none_or(|followed| followed == place);
        let marks =
            format!("{}{} ", if place == dialled { '▸' } else { ' ' }, if is_followed { '●' } else { ' ' });
        line.spans.insert(0, inked(marks, ink).bold());
        line.style = ink.style();
    }
    let visible = usize::from(room.height.saturating_sub(1)).clamp(1, streams.len());
    let first = (dialled + 1).saturating_sub(visible).min(streams.len() - visible);
    lines.drain(1..1 + first);
    frame.render_widget(Text::from(lines), room);
    let spare = room.width.saturating_sub(table.width() as u16 + 6);
    if spare < LEAST_HISTORY_WIDTH || room.is_empty() {
        return;
    }
    let left = room.right() - spare - 1;
    frame.render_widget(faint("IOPS"), Rect::new(left, room.y, spare, 1));
    for (row, stream) in (1..room.height).zip(&streams[first..]) {
        let followed = Followed::Named(stream.name.clone());
        scene.sparkline(frame, Rect::new(left, room.y + row, spare, 1), scene.ui.target, &followed);
    }
}
