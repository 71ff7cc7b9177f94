//! The line that speaks only when something is wrong.

use crate::chart::ColorRole;
use crate::record::{CutStage, EngineKind, EventKind, TargetRunMode, WarningCode};
use crate::tui::panel::{badge, inked, plain};
use crate::tui::{Scene, View};
use crate::units::{Nanos, show};
use ratatui::text::Line;

/// How long trouble stays on the alert line.
const ALERT_TIME: Nanos = Nanos::secs(10);

/// The one thing that most needs saying.
pub(super) fn alert(scene: Scene<'_>, width: u16) -> Option<Line<'static>> {
    let history = scene.history();
    let timeline = scene.timeline;
    let line = |tag: &str, ink, words: &str| {
        let words = crate::units::text::clipped(words, usize::from(width).saturating_sub(tag.len() + 3));
        Some(Line::from(vec![badge(tag, ink), plain(" "), inked(words, ink)]))
    };
    let trouble = timeline
        .events_of(scene.ui.target)
        .rev()
        .take(50)
        .find(|moment| moment.event.kind.is_trouble() && moment.event.kind != EventKind::Stall);
    let trouble = trouble.filter(|moment| {
        timeline.now < moment.at + ALERT_TIME || history.status.control == TargetRunMode::Failed
    });
    if let Some(age) = history.stall()
        && history.status.powercut != Some(CutStage::Waiting)
    {
        return line(
            "STALL",
            ColorRole::Bad,
            &format!("nothing has completed; the oldest I/O is {} old", show::latency(age.0 as f64)),
        );
    }
    match history.status.powercut {
        Some(CutStage::Preparing) => {
            return line(
                "WAIT",
                ColorRole::Warn,
                "preparing; a cut can destroy the whole drive, and all that is on it",
            );
        }
        Some(CutStage::Ready) => {
            return line(
                "CUT THE POWER NOW",
                ColorRole::Good,
                "writes have been promised, and the witness has them",
            );
        }
        Some(CutStage::Waiting) => {
            return line("WAIT", ColorRole::Warn, "the target does not answer; in 20 s that counts as a cut");
        }
        Some(CutStage::Checking) | None => {}
    }
    if let Some(moment) = trouble {
        return line(&moment.event.kind.name().to_uppercase(), ColorRole::Bad, &moment.event.message);
    }
    if history.status.paused {
        return line(
            "PAUSED",
            ColorRole::Warn,
            if scene.review.is_some() { "no load" } else { "no load; space goes on" },
        );
    }
    let warnings = history
        .current()?
        .warnings
        .iter()
        .filter(|warning| warning.code != WarningCode::Simulated)
        .collect::<Vec<_>>();
    let codes = warnings.iter().map(|warning| warning.code.to_string()).collect::<Vec<_>>().join(" ");
    let mut message = warnings.first()?.message.clone();
    let has_spare_core =
        history.latest_streams().iter().map(|stream| stream.threads).sum::<u32>() < timeline.info.host.cores;
    let can_steer = scene.review.is_none() && timeline.info.engine != Some(EngineKind::Sync);
    if can_steer && has_spare_core && history.stream_short_of_threads().is_some() {
        message = format!("A adds threads. {message}");
    }
    let message = &message;
    let room = usize::from(width).saturating_sub(codes.len() + 3);
    if message.chars().count() <= room {
        return line(&codes, ColorRole::Warn, message);
    }
    let pointer = format!(" see {} {}", View::Events as u8, View::Events.name());
    let start = crate::units::text::clipped(message, room.saturating_sub(pointer.len()));
    line(&codes, ColorRole::Warn, &(start + &pointer))
}
