//! The bottom row: the keys that matter here, or what is being typed.

use crate::chart::ColorRole;
use crate::load;
use crate::record::TargetRunMode;
use crate::tui::panel::{faint, fitting, inked, plain};
use crate::tui::{Prompt, PromptKind, Scene, ScreenRole, View};
use ratatui::style::Stylize;
use ratatui::text::Line;

pub(super) fn footer(scene: Scene<'_>, width: u16) -> Line<'static> {
    let ui = scene.ui;
    let typing = |lead: &str, typed: &str, hint: &str| {
        let tail: String =
            typed.chars().skip(typed.chars().count().saturating_sub(usize::from(width) - 10)).collect();
        Line::from(vec![inked(lead, ColorRole::Read).bold(), plain(tail), plain("█"), faint(hint)])
    };
    match &ui.prompt {
        Some(Prompt { kind: PromptKind::Line, typed }) => {
            let hint = match typed.as_str() {
                "" => "  qd 24, rate 50k, bs 128k, read 70, trim 10, hold p99=1ms, stop",
                "add " => "  a name and its settings, as: log read 0 bs 16k rate 5MB/s",
                _ => "  Enter does it, Esc does not",
            };
            return typing(":", typed, hint);
        }
        Some(Prompt { kind: PromptKind::Note, typed }) => {
            return typing(
                "note: ",
                typed,
                if typed.is_empty() { "  Enter keeps it, Esc drops it" } else { "" },
            );
        }

        _ => {}
    }
    let mut keys = match scene.review {
        Some(_) => vec![
            ("space", "play"),
            ("←→", "seek"),
            ("- +", "speed"),
            ("[ ]", "step"),
            ("e E", "event"),
            ("m", "mark"),
            ("z Z", "zoom"),
        ],
        None if scene.timeline.is_watch() => {
            vec![("z Z", "zoom"), ("n", "note"), ("b", "look back"), ("d", "detach")]
        }
        None => vec![
            ("←→", "dial"),
            ("↑↓", "turn"),
            ("[ ]", "QD"),
            ("- +", if load::replay_in(scene.streams()).is_some() { "speed" } else { "rate" }),
            (":", "exact"),
            ("w", "writer"),
            ("l", "hold"),
            ("space", "pause"),
            ("n", "note"),
            ("z Z", "zoom"),
            ("b", "look back"),
            ("d", "detach"),
        ],
    };
    match ui.view {
        View::Overview => {
            let dial_keys = if scene.review.is_none() { 2 } else { 0 };
            keys.splice(..dial_keys, [("↑↓", "choose"), ("Enter", "open")]);
        }
        View::Steady if scene.review.is_none() => keys.insert(0, ("r R", "round")),
        View::Events => keys.insert(0, ("j k", "scroll")),
        View::Spikes if scene.review.is_some() => {
            keys.splice(..0, [("s S", "spike"), ("j k", "choose")]);
        }
        View::Spikes => keys.insert(0, ("j k", "choose")),
        View::Drive if scene.history().drives.len() > 1 => keys.insert(0, ("j k", "drive")),
        _ => {}
    }
    if scene.streams().len() > 1 && ui.view != View::Overview {
        keys.insert(0, ("f", "follow"));
        if scene.review.is_none() {
            keys.insert(0, ("c", "stream"));
        }
    }
    if scene.history().status.progress.is_some() && scene.review.is_none() {
        keys.insert(
            0,
            if scene.history().status.control == TargetRunMode::Overridden {
                ("h", "hand back")
            } else {
                ("s", "skip")
            },
        );
    }
    let leave = match (scene.review, ui.role) {
        (Some(_), ScreenRole::Owner | ScreenRole::Attached) => ("Esc", "live"),
        (_, ScreenRole::Attached) => ("q", "detach"),
        _ => ("q", "quit"),
    };
    let key = |(key, does): (&str, &str)| vec![inked(key, ColorRole::Read).bold(), faint(format!(" {does}"))];
    let last = fitting([("?", "help"), leave].map(key), "  ", width);
    let mut line = fitting(keys.into_iter().map(key), "  ", width - last.width() as u16 - 2);
    line.extend([plain("  ")].into_iter().chain(last.spans));
    line
}
