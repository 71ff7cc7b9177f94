//! Why was it slow?

use crate::chart::{ColorRole, spikes as charts};
use crate::record::Spike;
use crate::timeline::tables;
use crate::tui::Scene;
use crate::tui::panel::{
    Panel, columns, faint, hanging, inked, plain, point_at, rows, table_lines, text_width,
};
use crate::units::text;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::text::Line;

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    let listed = &history.spikes.listed;
    let threshold = tables::slow_threshold(history)
        .map(|limit| vec![faint(format!("slow is over {}", tables::time(limit)))]);
    let panel = Panel::new("Spikes").above(threshold);
    if listed.is_empty() {
        let [top, bottom] = rows(area, [Length(4), Fill(1)]);
        let words = if scene.timeline.has_only_counters() {
            "The kernel's counters give no single I/Os, so there are no spikes to show."
        } else if scene.timeline.is_watch() {
            "None so far. An I/O is slow at four times the load's usual tail, unless --slow sets a limit."
        } else {
            "None so far. An I/O is slow at four times the load's usual tail; :slow 5ms sets a limit of your own."
        };
        panel.words(frame, top, words);
        let latency = scene.span(bottom).latency();
        return Panel::new("Latency").legend(&latency).chart(frame, bottom, &latency);
    }
    let height = (listed.len() as u16 + 3).min(area.height * 2 / 5).max(4);
    let [top, bottom] = rows(area, [Length(height), Fill(1)]);
    let chosen = scene.ui.scroll.min(listed.len() - 1);
    let room = usize::from(top.height.saturating_sub(3)).max(1);
    let first_shown = chosen.saturating_sub(room - 1);
    let table = tables::spikes(history, listed.iter().rev().skip(first_shown).take(room));
    let mut lines = table_lines(&table.fitted(text_width(top).saturating_sub(2).into(), &[]));
    point_at(&mut lines, Some(1 + chosen - first_shown));
    let count = format!("{} in {}", tables::describe_spikes(history), scene.timeline.now.clock());
    panel.above([vec![plain(count)], vec![faint("newest first")]]).lines(frame, top, lines);
    open(frame, bottom, &listed[listed.len() - 1 - chosen]);
}

fn open(frame: &mut Frame<'_>, area: Rect, spike: &Spike) {
    let [left, right] = columns(area, [Length((area.width / 2).min(64)), Fill(1)]);
    let width = text_width(left);
    let mut lines: Vec<Line<'_>> = Vec::new();
    for cause in &spike.causes {
        lines.extend(hanging(vec![inked("◆ ", ColorRole::Warn)], &cause.message, width));
    }
    if spike.causes.is_empty() {
        lines.push(faint(spike.describe_causes()).into());
    }
    lines.push(Line::default());
    for io in &spike.ios {
        let room = usize::from(width).saturating_sub(9);
        let what = text::clipped(&tables::describe_io(io), room);
        lines.push(
            vec![inked(format!("{:>7}  ", tables::time(io.latency)), ColorRole::Tail), plain(what)].into(),
        );
    }
    Panel::new(format!("At {}, and its slowest", spike.start.clock())).lines(frame, left, lines);

    let foreign = if right.height >= 18 { charts::foreign_around(spike) } else { None };
    let others_share = if foreign.is_some() { Fill(2) } else { Length(0) };
    let iops_share = if right.height >= 11 { Fill(2) } else { Length(0) };
    let [dots, iops, others] = rows(right, [Fill(3), iops_share, others_share]);
    Panel::new("Slow I/Os around it").chart(frame, dots, &charts::slow_ios(spike));
    Panel::new("IOPS").chart(frame, iops, &charts::iops_around(spike));
    if let Some(chart) = foreign {
        Panel::new("Others' bytes a second, at least").chart(frame, others, &chart);
    }
}
