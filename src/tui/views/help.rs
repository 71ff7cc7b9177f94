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
    ("]  [  A", "double, halve the queue depth; add threads as they are needed"),
    ("-  +  u", "step the rate; - starts under the present speed; u is unlimited"),
    ("l", "hold a latency: find and follow the highest rate within it"),
    ("w  T  a", "add a stream: a writer, a trimmer, any. Then + turns its rate,"),
    ("", "and view 3 plots the first stream's latency against that"),
    ("c  x", "give the dials to the next stream, offer to drop the one with them"),
    (":", "exact values: qd 24, bs 128k, read 70, trim 10, zipf 1.2,"),
    ("", "writer rate 80MB/s, hold p99=1ms, require p99<=1ms, ps 2, stop"),
    ("space  n", "pause or go on, add a note"),
    ("r  R", "shorter, longer rounds for steady state"),
    ("s  S  h", "skip a plan's step, or its sweep; hand the dials back to it"),
    ("b  d", "look back through this run; detach, until `iodyno attach`"),
];

const PLAYBACK: &[(&str, &str)] = &[
    ("space", "play, pause"),
    ("-  +", "slower, faster"),
    ("← →  , .", "move the cursor; by one second"),
    ("Home  End", "to the start, the end; so do g and G"),
    ("]  [", "next, previous step"),
    ("e  E", "next, previous event"),
    ("s  S", "next, previous spike"),
    ("n  N", "next, previous note"),
    ("m", "mark here, for exact figures up to the cursor; again to clear"),
    ("Esc", "back to the live run"),
];

const LOOKING: &[(&str, &str)] = &[
    ("1-8  Tab", "switch view; Shift-Tab goes back"),
    ("0 t Enter", "with several targets: all of them, the next, open the chosen"),
    ("f", "with several streams: whose figures are shown, or all blended"),
    ("z  Z", "zoom time in; out, until the charts fit the run"),
    ("j  k", "scroll, or choose a spike; PgDn and PgUp go by ten"),
    ("q  Ctrl-C", "quit; under attach, only detach"),
    ("Ctrl-Z, L", "suspend the screen and not the load; draw it again"),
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
