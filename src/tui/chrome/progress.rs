//! How far a plan or a timed run has got, and what is left.

use crate::chart::ColorRole;
use crate::record::{PlanEstimate, TargetRunMode};
use crate::stats::StreamStats;
use crate::timeline::TargetHistory;
use crate::tui::Scene;
use crate::tui::panel::{badge, bar, faint, fitting, inked, plain};
use crate::units::{Bytes, Nanos};
use ratatui::style::Stylize;
use ratatui::text::Line;

/// The share that is done and the time that is left, of a run whose plan has no name and so is one step.
fn until_end(history: &TargetHistory, now: Nanos) -> Option<(f64, Nanos)> {
    let segment = &history.current()?.segment;
    if !segment.action.is_measured() {
        return None;
    }
    let left = segment.start + segment.goal.duration? - now;
    let so_far = now - history.loads().next().map_or(segment.start, |first| first.first.start);
    (left > Nanos::ZERO).then(|| (so_far.as_secs() / (so_far + left).as_secs(), left))
}

pub(super) fn progress(scene: Scene<'_>, width: u16) -> Option<Line<'static>> {
    let history = scene.history();
    let now = scene.timeline.now;
    let status = &history.status;
    let bar_width = usize::from(width / 8);
    let Some((progress, step)) = status.progress.as_ref().zip(history.current()) else {
        let (share, left) = until_end(history, now)?;
        return Some(fitting(
            [bar(share, bar_width, ColorRole::Read), vec![plain(format!("{} left", left.clock()))]],
            "  ",
            width,
        ));
    };
    if status.control == TargetRunMode::Overridden {
        let key = vec![inked("h ", ColorRole::Read), plain("hands them back to the plan")];
        return Some(fitting([vec![badge("YOU HAVE THE DIALS", ColorRole::Warn)], key], "  ", width));
    }
    let goal = step.segment.goal;
    let moved = step.totals.sum(StreamStats::bytes);
    let speed = step.totals.bytes_per_s();
    let by_time = goal.duration.map(|time| {
        ((now - step.segment.start).as_secs() / time.as_secs(), time - (now - step.segment.start))
    });
    let goal_bytes = if speed > 0.0 { goal.bytes } else { None };
    let by_bytes = goal_bytes.map(|bytes| {
        (moved as f64 / bytes.0 as f64, Nanos::from_secs(bytes.0.saturating_sub(moved) as f64 / speed))
    });
    let here = by_time.into_iter().chain(by_bytes).min_by_key(|(_, left)| *left);
    let PlanEstimate { time, untimed_bytes, written_bytes, writing_time, open, .. } = progress.rest;
    // What depends on the drive's speed is reckoned at the speed that it has now.
    let later = if speed > 0.0 { time + Nanos::from_secs(untimed_bytes.0 as f64 / speed) } else { time };
    let left = here.map_or(Nanos::ZERO, |(_, left)| left);
    let write_speed = step.totals.per_second(step.totals.sum(|tally| tally.operations.write.bytes));
    let to_write =
        Bytes(written_bytes.0.saturating_add((write_speed * (left + writing_time).as_secs()) as u64));
    let least = if open || here.is_none() {
        "at least "
    } else if untimed_bytes.0 > 0 || by_time.is_none() {
        "about "
    } else {
        ""
    };
    let round = step.segment.place.as_ref().and_then(|place| place.round);
    let round = round.map(|round| format!(", round {round}")).unwrap_or_default();
    let more = if open || (writing_time > Nanos::ZERO && write_speed == 0.0) { "+" } else { "" };
    let or_more = if open { "+" } else { "" };
    let mut groups = vec![
        vec![plain(format!("step {}/{}{or_more}{round}", progress.step, progress.steps)).bold()],
        bar(here.map_or(0.0, |(share, _)| share), bar_width, ColorRole::Read),
    ];
    if status.paused {
        groups.push(vec![plain("paused")]);
    } else if left + later == Nanos::ZERO && status.powercut.is_some() && here.is_none() {
        groups.push(vec![plain("until the power goes")]);
    } else if left + later == Nanos::ZERO && goal.steady {
        groups.push(vec![plain("until steady")]);
    } else {
        groups.push(vec![plain(format!("{least}{} left", (left + later).clock()))]);
    }
    if to_write.0 > 0 {
        groups.push(vec![inked(format!("{to_write}{more} to write"), ColorRole::Write)]);
    }
    groups.push(vec![faint(&progress.title)]);
    groups.push(vec![faint(&step.segment.label)]);
    Some(fitting(groups, "  ", width))
}
