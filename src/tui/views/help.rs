//! The keys.

use crate::chart::ColorRole;
use crate::tui::Scene;
use crate::tui::panel::{Panel, centred, inked, plain};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Clear;

const STEERING: &[(&str, &str)] = &[
    ("← →  ↑ ↓", "choose a dial, turn it"),
    ("]  [", "double, halve the queue depth"),
    ("-  +  u", "step the rate; - starts under the present speed; u is unlimited"),
    (":", "exact values: qd 24, rate 50k, bs 128k, read 70, threads 4,"),
    ("", "entropy 50, arrivals poisson, slow 5ms, round 30s, ps 2, stop"),
    ("space", "pause, or go on"),
    ("n", "add a note"),
    ("r  R", "shorter, longer rounds for steady state"),
    ("s  S", "skip a plan's step, or the rest of its sweep"),
    ("h", "hand the dials back to the plan"),
    ("b", "look back through this run"),
    ("d", "detach; `iodyno attach` comes back"),
];

const PLAYBACK: &[(&str, &str)] = &[
    ("space", "play, pause"),
    ("-  +", "slower, faster"),
    ("← →  , .", "move the cursor; by one second"),
    ("Home  End", "to the start, the end"),
    ("]  [", "next, previous step"),
    ("e  E", "next, previous event"),
    ("s  S", "next, previous spike"),
    ("n  N", "next, previous note"),
    ("m", "mark here, for exact figures up to the cursor; again to clear"),
    ("Esc", "back to the live run"),
];

const LOOKING: &[(&str, &str)] = &[
    ("1-8  Tab", "switch view; with several targets, 0 shows all and t the next"),
    ("z  Z", "zoom time out, in"),
    ("j  k", "scroll, or choose a spike"),
    ("q", "quit; under attach, only detach"),
];

pub(in crate::tui) fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let line = |(keys, does): &(&str, &str)| {
        Line::from(vec![inked(format!("{keys:<11}"), ColorRole::Read).bold(), plain(does)])
    };
    let own = if scene.review.is_some() { PLAYBACK } else { STEERING };
    let lines: Vec<_> =
        own.iter().map(line).chain([Line::default()]).chain(LOOKING.iter().map(line)).collect();
    let place = centred(area, 78, lines.len() as u16 + 2);
    frame.render_widget(Clear, place);
    Panel::new("Help: keys")
        .border(ColorRole::Read)
        .caption("any key closes this")
        .lines(frame, place, lines);
}
