//! Where on the drive is it slow, or failing?

use crate::chart::spikes as charts;
use crate::record::Found;
use crate::timeline::tables;
use crate::tui::Scene;
use crate::tui::panel::{Panel, fact_lines, faint, rows};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    let Some(map) = &history.map else {
        let words = if scene.timeline.has_only_counters() {
            "The kernel's counters give no positions."
        } else {
            "No I/O has been measured yet."
        };
        let [top, bottom] = rows(area, [Length(3), Fill(1)]);
        Panel::new("Map").words(frame, top, words);
        return super::live::iops(frame, bottom, scene);
    };
    let mut facts = tables::map_facts(map);
    let scans = history.findings.iter().filter(|finding| matches!(finding.found, Found::Surface { .. }));
    facts.extend(scans.map(|finding| ("scan", finding.message.clone())));
    let mut lines = fact_lines(&facts, area);
    if lines.is_empty() {
        lines.push(faint("No part has been slow at every visit, and no I/O has failed.").into());
    }
    let [top, bottom] = rows(area, [Fill(1), Length((lines.len() as u16 + 2).min(area.height / 2))]);
    let (shown, extent) = match map.scans.last() {
        Some((_, scan)) => (scan, "in the surface scan"),
        None => (map, "over all steps"),
    };
    let chart = charts::map(shown);
    Panel::new("Map")
        .above([vec![faint(format!("latency by position, {extent}"))]])
        .legend(&chart)
        .chart(frame, top, &chart);
    Panel::new("What stands out").lines(frame, bottom, lines);
}
