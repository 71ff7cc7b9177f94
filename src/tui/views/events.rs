//! What happened, and can I trust these numbers?

use crate::chart::Ink;
use crate::record::{EventKind, Finding};
use crate::timeline::tables;
use crate::tui::Scene;
use crate::tui::panel::{Panel, columns, faint, inked, padded, plain, rows, table_lines};
use crate::units::Nanos;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let (history, width) = (scene.history(), usize::from(area.width.saturating_sub(4)).max(1));
    let warning = |(code, steps, message): (crate::record::Code, String, String)| {
        Line::from(vec![inked(code.name(), Ink::Warn).bold(), faint(format!(" {steps}  ")), plain(message)])
    };
    let mut trust: Vec<Line<'_>> = tables::warnings(history).into_iter().map(warning).collect();
    if trust.is_empty() {
        trust.push(
            inked("✓ No warnings: nothing was found that would make these figures false.", Ink::Good).into(),
        );
    }
    let trust_height = trust.iter().map(|line| (line.width() + 8).div_ceil(width)).sum::<usize>() as u16 + 2;
    let [top, rest] = rows(area, [Length(trust_height.min(area.height * 3 / 5)), Fill(1)]);
    Panel::new("Can these numbers be trusted?").lines(frame, top, trust);
    let [left, right] = match (history.findings.is_empty(), area.width >= 160) {
        (true, _) => [Rect::ZERO, rest],
        (false, true) => columns(rest, [Fill(3), Fill(2)]),
        (false, false) => rows(rest, [Fill(3), Fill(2)]),
    };
    let findings = history
        .findings
        .iter()
        .rev()
        .flat_map(|finding| finding_lines(finding, left.width.saturating_sub(4).into()));
    scrolled(frame, left, Panel::new("Findings"), findings, scene.ui.scroll);
    scrolled(frame, right, Panel::new("Events"), log(scene), scene.ui.scroll);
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
    let ink = finding.passed.map_or(
        if finding.kind == Finding::DEPARTURE { Ink::Warn } else { Ink::Read },
        |passed| {
            if passed { Ink::Good } else { Ink::Bad }
        },
    );
    let table = finding.as_table().map(|table| {
        table_lines(&table.fitted(width, tables::EXPENDABLE)).into_iter().chain([Line::default()])
    });
    [Line::from(vec![inked(format!("{} ", finding.tag()), ink).bold(), plain(&finding.message)])]
        .into_iter()
        .chain(table.into_iter().flatten())
        .collect()
}

/// Events and steps together, newest first.
fn log(scene: Scene<'_>) -> impl Iterator<Item = Line<'static>> {
    let line = |at: Nanos, kind: &str, ink, words: &str| {
        Line::from(vec![
            faint(format!("{:>7}  ", at.clock())),
            inked(format!("{kind:<9}"), ink),
            plain(words),
        ])
    };
    let (mut events, mut steps) = (
        scene.timeline.events_of(scene.ui.target).rev().peekable(),
        scene.history().segments.iter().rev().peekable(),
    );
    let ending = scene
        .timeline
        .outcome
        .as_ref()
        .map(|outcome| line(scene.timeline.now, "end", Ink::Plain, &outcome.reason));
    let next = move || {
        if events.peek().map(|moment| moment.at) < steps.peek().map(|step| step.segment.start) {
            return steps.next().map(|step| line(step.segment.start, "step", Ink::Faint, &step.title()));
        }
        events.next().map(|moment| {
            let ink = match moment.event.kind {
                EventKind::Critical | EventKind::Error => Ink::Bad,
                kind if kind.is_trouble() => Ink::Warn,
                EventKind::Note => Ink::Read,
                EventKind::Steady => Ink::Good,
                _ => Ink::Faint,
            };
            line(moment.at, moment.event.kind.name(), ink, &moment.event.message)
        })
    };
    ending.into_iter().chain(std::iter::from_fn(next))
}
