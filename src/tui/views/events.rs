//! What happened, and can I trust these numbers?

use crate::chart::ColorRole;
use crate::record::{EventKind, Finding, Verdict};
use crate::timeline::tables;
use crate::tui::Scene;
use crate::tui::panel::{
    Panel, columns, faint, hanging, inked, padded, plain, rows, table_lines, text_width, verdict_ink,
};
use crate::units::Nanos;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    let warning = |(code, steps, message): (crate::record::WarningCode, String, String)| {
        let lead = vec![inked(code.to_string(), ColorRole::Warn).bold(), faint(format!(" {steps}  "))];
        if area.width >= 120 {
            return hanging(lead, &message, text_width(area));
        }
        [lead.into()].into_iter().chain(hanging(vec![plain("  ")], &message, text_width(area))).collect()
    };
    let mut trust: Vec<Line<'_>> = tables::warnings(history).into_iter().flat_map(warning).collect();
    if trust.is_empty() {
        trust.push(inked("✓ No warnings: nothing found makes these figures false.", ColorRole::Good).into());
    }
    let heights = [
        (trust.len() as u16 + 2).min(area.height * 3 / 5),
        if area.height >= 36 { area.height / 4 } else { 0 },
    ];
    let [top, run, rest] = rows(area, [Length(heights[0]), Length(heights[1]), Fill(1)]);
    if !run.is_empty() {
        Panel::new("IOPS over the whole run").chart(
            frame,
            run,
            &scene.span_of(scene.ui.target, None, run).iops(),
        );
    }
    Panel::new("Can these numbers be trusted?").lines(frame, top, trust);
    let [left, right] = match (history.findings.is_empty(), area.width >= 160) {
        (true, _) => [Rect::ZERO, rest],
        (false, true) => columns(rest, [Fill(3), Fill(2)]),
        (false, false) => rows(rest, [Fill(3), Fill(2)]),
    };
    let mut findings: Vec<_> = history.findings.iter().rev().collect();
    // A failure must not scroll away under later passes.
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict().max(Some(Verdict::Pass))));
    let findings = findings.into_iter().flat_map(|finding| finding_lines(finding, text_width(left).into()));
    scrolled(frame, left, Panel::new("Findings"), findings, scene.ui.scroll);
    scrolled(frame, right, Panel::new("Events"), log(scene, text_width(right)), scene.ui.scroll);
}

/// A list that is shorter than the scroll stays at its end.
fn scrolled(
    frame: &mut Frame<'_>,
    area: Rect,
    panel: Panel,
    lines: impl Iterator<Item = Line<'static>>,
    scroll: usize,
) {
    let room = padded(panel.above([vec![faint("newest first")]]).draw(frame, area));
    let mut lines: Vec<_> = lines.take(scroll + usize::from(room.height)).collect();
    lines.drain(..scroll.min(lines.len().saturating_sub(usize::from(room.height / 2).max(1))));
    frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: false }), room);
}

fn finding_lines(finding: &Finding, width: usize) -> Vec<Line<'static>> {
    let ink = match finding.verdict() {
        Some(verdict) => verdict_ink(verdict),
        None if finding.departure_code().is_some() => ColorRole::Warn,
        None => ColorRole::Read,
    };
    let table = finding.table_to_show().map(|table| {
        table_lines(&table.fitted(width, tables::EXPENDABLE)).into_iter().chain([Line::default()])
    });
    [Line::from(vec![inked(format!("{} ", finding.tag()), ink).bold(), plain(&finding.message)])]
        .into_iter()
        .chain(table.into_iter().flatten())
        .collect()
}

/// Events and steps together, newest first.
fn log(scene: Scene<'_>, width: u16) -> impl Iterator<Item = Line<'static>> {
    let line = move |at: Nanos, kind: &str, ink, words: &str| {
        hanging(vec![faint(format!("{:>7}  ", at.clock())), inked(format!("{kind:<9}"), ink)], words, width)
    };
    let mut events = scene.timeline.events_of(scene.ui.target).rev().peekable();
    let mut steps = scene.history().segments.iter().rev().peekable();
    let ending = scene
        .timeline
        .outcome
        .as_ref()
        .map(|outcome| line(scene.timeline.now, "end", ColorRole::Plain, &outcome.reason));
    let next = move || {
        if events.peek().map(|moment| moment.at) < steps.peek().map(|step| step.segment.start) {
            return steps
                .next()
                .map(|step| line(step.segment.start, "step", ColorRole::Faint, &step.segment.title()));
        }
        events.next().map(|moment| {
            let ink = match moment.event.kind {
                EventKind::Critical | EventKind::Error => ColorRole::Bad,
                kind if kind.is_trouble() => ColorRole::Warn,
                EventKind::Note => ColorRole::Read,
                EventKind::Steady => ColorRole::Good,
                _ => ColorRole::Faint,
            };
            line(moment.at, moment.event.kind.name(), ink, &moment.event.message)
        })
    };
    ending.into_iter().chain(std::iter::from_fn(next)).flatten()
}
