//! The bottom row: the keys that matter here, or what is being typed.

use crate::chart::ColorRole;
use crate::load;
use crate::record::TargetRunMode;
use crate::tui::panel::{faint, inked, key_row, plain};
use crate::tui::{Prompt, PromptKind, Scene, ScreenRole, View};
use ratatui::style::Stylize;
use ratatui::text::Line;

type Keys = Vec<(&'static str, &'static str)>;

const MOST_KEYS: usize = 5;

fn of_view(scene: Scene<'_>) -> Keys {
    let history = scene.history();
    match scene.ui.view {
        View::Overview => vec![("↑↓", "choose"), ("Enter", "open")],
        View::Steady if scene.review.is_none() => vec![("r R", "shorter, longer rounds")],
        View::Events => vec![("j k", "scroll")],
        View::Spikes if history.spikes.listed.is_empty() => Vec::new(),
        View::Spikes if scene.review.is_some() => vec![("s S", "spike"), ("j k", "choose")],
        View::Spikes => vec![("j k", "choose")],
        View::Drive if history.drives.len() > 1 => vec![("j k", "drive")],
        View::Live | View::Latency | View::Curve if scene.streams().len() > 1 => vec![("f", "follow")],
        _ => Vec::new(),
    }
}

/// What the operator can do to the load now.
fn of_load(scene: Scene<'_>) -> Keys {
    let status = &scene.history().status;
    if status.paused {
        return vec![("space", "go on")];
    }
    if scene.timeline.is_watch() || status.powercut.is_some() {
        return Vec::new();
    }
    if status.progress.is_some() && status.control != TargetRunMode::Overridden {
        return vec![("s", "skip step"), ("space", "pause"), ("d", "detach")];
    }
    let mut keys = Keys::new();
    if status.control == TargetRunMode::Overridden {
        keys.push(("h", "hand back"));
    }
    if !matches!(scene.ui.view, View::Overview | View::Live | View::Latency | View::Curve) {
        return keys;
    }
    if scene.streams().len() > 1 {
        keys.push(("c", "stream"));
    }
    keys.push(("[ ]", "depth"));
    keys.push(("- +", if load::replay_in(scene.streams()).is_some() { "speed" } else { "rate" }));
    if scene.ui.view != View::Overview {
        keys.push(("←→↑↓", "other dials"));
    }
    keys
}

fn useful_keys(scene: Scene<'_>) -> Keys {
    let mut keys = of_view(scene);
    match scene.review {
        Some(_) => keys.extend([("space", "play"), ("←→", "seek"), ("- +", "speed"), ("[ ]", "step")]),
        None => keys.extend(of_load(scene)),
    }
    if scene.timeline.targets.len() > 1 && scene.ui.view != View::Overview {
        keys.push(("t", "next target"));
    }
    if matches!(scene.ui.view, View::Live | View::Latency) {
        keys.push(("z", "zoom"));
    }
    keys.push(("Tab", "views"));
    keys.truncate(MOST_KEYS);
    keys
}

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
    let keys = useful_keys(scene);
    let leave = match (scene.review, ui.role) {
        (Some(_), ScreenRole::Owner | ScreenRole::Attached) => ("Esc", "live"),
        (_, ScreenRole::Attached) => ("q", "detach"),
        (_, ScreenRole::Opened) => ("Esc", "all drives"),
        _ => ("q", "quit"),
    };
    key_row(&keys, &[("?", "help"), leave], width)
}
