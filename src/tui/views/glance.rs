//! How fast is it, has it settled, and is anything wrong? In words that need no manual.

use super::{gauges, steady};
use crate::chart::ColorRole;
use crate::chart::load::LoadCurve;
use crate::record::{TargetRunMode, Verdict, WarningCode};
use crate::timeline::PointValue;
use crate::tui::panel::{faint, fitting, inked, plain};
use crate::tui::{Scene, View};
use crate::units::{Celsius, Watts, show, text};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

const EVENTS_SEEN: usize = 50;

pub fn speed(scene: Scene<'_>, width: u16) -> Line<'static> {
    let Some((iops, bytes_per_s)) = scene.speed() else { return faint("no load").into() };
    let ink = ColorRole::of_stream(scene.streams(), scene.followed().unwrap_or(0));
    let history = scene.history();
    let latency = |name: &str, of: PointValue, shown: &dyn Fn(f64) -> String, ink| {
        let ns = scene.followed_point().and_then(of)?;
        Some(vec![faint(format!("{name} ")), inked(shown(ns.into()), ink).bold()])
    };
    let groups = [
        Some(scene.whose()),
        Some(vec![inked(format!("{} IOPS", history.shown_iops(iops)), ink).bold()]),
        Some(vec![inked(show::bandwidth(bytes_per_s), ink).bold()]),
        latency("mean", |point| point.mean_ns, &|ns| history.shown_mean(ns), ColorRole::Median),
        latency("99% within", |point| point.p99_ns, &show::latency, ColorRole::Tail),
        scene
            .latest(|point| point.temperature_c)
            .map(|degrees| vec![inked(Celsius(degrees).to_string(), ColorRole::Heat)]),
        gauges::watts(scene).map(|watts| vec![inked(Watts(watts).to_string(), ColorRole::Power)]),
    ];
    fitting(groups.into_iter().flatten(), "  ", width)
}

/// The worst that there is to say.
fn trouble(scene: Scene<'_>) -> Span<'static> {
    let history = scene.history();
    let see = format!("see {} {}", View::Events as u8, View::Events.name());
    let bad = |words: &str| inked(format!("✗ {words}"), ColorRole::Bad).bold();
    let faults: u64 =
        history.steps.iter().map(|step| step.totals.sum(|tally| tally.errors + tally.bad_blocks)).sum();
    let is_trouble = |code: &&WarningCode| !matches!(code, WarningCode::Simulated | WarningCode::Shortened);
    let warnings = history.steps.last().map_or(0, |step| step.warnings.iter().filter(is_trouble).count());
    let verdict = history.findings.iter().filter_map(|finding| finding.verdict()).max();
    if history.stall().is_some() {
        bad("stalled")
    } else if faults > 0 {
        bad(&format!("{}: {see}", show::plural(faults, "error")))
    } else if verdict == Some(Verdict::Fail) || history.status.control == TargetRunMode::Failed {
        bad(&format!("failed: {see}"))
    } else if history.status.has_missed_limit {
        bad("a step missed a limit")
    } else if warnings > 0 {
        inked(format!("▲ {}: {see}", show::plural(warnings as u64, "warning")), ColorRole::Warn).bold()
    } else if verdict == Some(Verdict::NotJudged) {
        inked(format!("▲ not judged: {see}"), ColorRole::Warn).bold()
    } else if scene
        .timeline
        .events_of(scene.ui.target)
        .rev()
        .take(EVENTS_SEEN)
        .any(|moment| moment.event.kind.is_trouble())
    {
        inked(format!("▲ {see}"), ColorRole::Warn).bold()
    } else if !history.status.awaited.is_empty() {
        plain("no verdict yet")
    } else {
        inked("✓ no warnings", ColorRole::Good)
    }
}

pub fn state(scene: Scene<'_>, width: u16) -> Line<'static> {
    let trouble = trouble(scene);
    let Some((mut words, ink)) = steady::in_plain_words(scene) else { return trouble.into() };
    // A plan draws its own conclusions.
    if scene.history().status.progress.is_none()
        && let Some(knee) =
            LoadCurve::all(scene.history(), &scene.ui.followed).last().and_then(LoadCurve::describe_knee)
    {
        words = format!("knee at {knee}; {words}");
    }
    let room = usize::from(width).saturating_sub(trouble.width() + 3);
    Line::from(vec![inked(text::clipped(&words, room), ink), plain("   "), trouble])
}
