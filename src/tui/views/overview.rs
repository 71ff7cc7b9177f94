//! Several targets at a glance: which one lags?

use crate::chart::{Chart, ColorRole, Series, SeriesStyle};
use crate::compare::{Batch, Comparison, Subject};
use crate::figures::Followed;
use crate::load::Metric;
use crate::record::{Table, TargetRunMode, Verdict, WarningCode};
use crate::timeline::{PointValue, TargetHistory, tables};
use crate::tui::Scene;
use crate::tui::panel::{
    Panel, faint, hanging, padded, plain, point_at, rows, table_lines, text_width, verdict_ink,
};
use crate::units::{Celsius, Watts, show};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::text::Text;

/// Under this share of the others' median, on the same load, a target lags.
const LAG: f64 = 0.85;
const LIVE_STEP_LIMIT: usize = 2000;
const OUTLIERS_SHOWN: usize = 3;
const LEAST_ROWS: usize = 4;

/// Its load and its IOPS: now, or in its last step once it has ended.
fn speed_at_load(history: &TargetHistory) -> Option<(String, f64)> {
    let (step, iops) = if history.status.control.is_over() {
        let last = history.last_load()?;
        (&last.first, last.quoted().iops())
    } else {
        (&history.current().filter(|step| step.stop.is_none())?.segment, history.iops_now())
    };
    (step.depth() > 0).then(|| (crate::load::describe(&step.streams), iops))
}

fn lags(history: &TargetHistory, all: &[TargetHistory]) -> bool {
    let Some((load, iops)) = speed_at_load(history) else { return false };
    let others = all.iter().filter(|other| !std::ptr::eq(*other, history)).filter_map(speed_at_load);
    let speeds: Vec<f64> = others.filter(|(theirs, _)| *theirs == load).map(|(_, iops)| iops).collect();
    !speeds.is_empty() && iops < crate::compare::median(&speeds) * LAG
}

fn state(history: &TargetHistory, all: &[TargetHistory]) -> (String, ColorRole) {
    let warning = history
        .current()
        .and_then(|step| step.warnings.iter().find(|warning| warning.code != WarningCode::Simulated));
    match history.status.control {
        TargetRunMode::Failed => ("FAILED".into(), ColorRole::Bad),
        TargetRunMode::Done => match (history.verdict(), lags(history, all)) {
            (Some(verdict), false) => (verdict.word().into(), verdict_ink(verdict)),
            (Some(verdict), true) => (format!("{} ◂ lags", verdict.word()), verdict_ink(verdict)),
            (None, false) => ("done".into(), ColorRole::Faint),
            (None, true) => ("done ◂ lags".into(), ColorRole::Warn),
        },
        TargetRunMode::Waiting => ("waiting".into(), ColorRole::Faint),
        _ if history.stall().is_some() => ("STALLED".into(), ColorRole::Bad),
        _ if lags(history, all) => ("◂ lags".into(), ColorRole::Warn),
        _ => (warning.map(|warning| warning.code.to_string()).unwrap_or_default(), ColorRole::Plain),
    }
}

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let all = &scene.timeline.targets;
    let area = batch_panel(frame, area, scene);
    if usize::from(area.height) < all.len().min(LEAST_ROWS) + 4 {
        return;
    }
    let since = scene.timeline.now - scene.timeline.freshness();
    let mut table = Table::new([
        "target",
        "model",
        "load",
        "IOPS",
        "bandwidth",
        "QD",
        "p50",
        "p99",
        "p99.9",
        "temp",
        "power",
        "state",
    ]);
    let mut total_iops = 0.0;
    let mut total_bytes = 0.0;
    let mut inks = Vec::new();
    for history in all {
        let live = history.speed_now();
        if let Some((iops, bytes)) = live {
            total_iops += iops;
            total_bytes += bytes;
        }
        let speed =
            live.or(history.last_load().map(|step| (step.quoted().iops(), step.quoted().bytes_per_s())));
        let latest = |of: PointValue| history.latest(since, of);
        let (state, ink) = state(history, all);
        let mut row = vec![
            history.info.name.clone(),
            history.info.model.clone().unwrap_or_default(),
            history.current().map(|step| step.segment.title()).unwrap_or_default(),
            show::or_unknown(speed, |(iops, _)| history.shown_iops(iops)),
            show::or_unknown(speed, |(_, bytes)| show::bandwidth(bytes)),
        ];
        if history.status.control.is_over()
            && let Some(step) = history.last_load()
        {
            let own = step.quoted_for(&scene.ui.followed);
            row.push(show::depth(step.quoted().depth()));
            row.extend([Metric::P50, Metric::P99, Metric::P99_9].map(|metric| metric.cell(&own)));
        } else {
            let own = |of: PointValue| {
                let mut recent = history.seconds.iter().rev().take_while(|point| point.end > since);
                recent.find_map(|point| of(history.part_of(point, &scene.ui.followed))).map(f64::from)
            };
            row.push(show::or_unknown(latest(|p| Some(p.depth)), show::depth));
            let latencies = [own(|p| p.p50_ns), own(|p| p.p99_ns), own(|p| p.p99_9_ns)];
            row.extend(latencies.map(|ns| show::or_unknown(ns, show::latency)));
        }
        row.push(show::or_unknown(latest(|p| p.temperature_c), |degrees| Celsius(degrees).to_string()));
        row.extend([show::or_unknown(latest(|p| p.power_w), |watts| Watts(watts).to_string()), state]);
        table.rows.push(row);
        inks.push(ink);
    }
    let mut sum = vec![String::new(); table.columns.len()];
    // Targets that are done show their last loads, which may not have run together.
    let live = all.iter().filter(|history| history.speed_now().is_some()).count();
    if live > 0 {
        sum[0] = if live < all.len() { "total now" } else { "total" }.into();
        sum[3] =
            show::estimate_if(all.iter().any(TargetHistory::are_iops_estimated), show::count(total_iops));
        sum[4] = show::bandwidth(total_bytes);
    }
    table.rows.push(sum);
    let wanted = all.len() as u16 + 4;
    let [top, bottom] =
        rows(area, [Length(if wanted + 6 > area.height { area.height } else { wanted }), Fill(1)]);
    let whose = scene.whose();
    let note = (!whose.is_empty()).then(|| [vec![faint("latencies of ")], whose].concat());
    let room = Panel::new("Targets").above(note).draw(frame, top);
    let expendable = [&["model", "load"], tables::EXPENDABLE].concat();
    let table = table.without_empty_columns().fitted(room.width.saturating_sub(3).into(), &expendable);
    let mut lines = table_lines(&table);
    for (index, line) in lines.iter_mut().enumerate() {
        line.style = inks.get(index.wrapping_sub(1)).map_or(line.style.bold(), |ink| ink.style());
    }
    point_at(&mut lines, Some(scene.ui.target + 1));
    // The titles and the total stay, and the rows between them scroll.
    let visible = usize::from(room.height.saturating_sub(2)).clamp(1, all.len());
    let first = (scene.ui.target + 1).saturating_sub(visible);
    lines.drain(1 + first + visible..=all.len());
    lines.drain(1..1 + first);
    frame.render_widget(Text::from(lines), room);
    let spare = room.width.saturating_sub(table.width() as u16 + 5);
    let charted = if spare >= 10 { visible } else { 0 };
    for (row, target) in (1..room.height).zip(first..first + charted) {
        scene.sparkline(
            frame,
            Rect::new(room.right() - spare - 1, room.y + row, spare, 1),
            target,
            &Followed::All,
        );
    }
    if !bottom.is_empty() {
        overlay(frame, bottom, scene);
    }
}

/// Whether there is something to tabulate, and it can be worked out in the time of a frame.
fn has_results(all: &[TargetHistory]) -> bool {
    let has_result = |history: &TargetHistory| {
        history.status.control.is_over()
            || history.findings.iter().any(|finding| !finding.limits().is_empty())
    };
    let steps: usize = all.iter().map(|history| history.segments.len()).sum();
    all.iter().any(has_result) && (steps <= LIVE_STEP_LIMIT || are_over(all))
}

fn are_over(all: &[TargetHistory]) -> bool {
    all.iter().all(|history| history.status.control.is_over())
}

/// Draws the batch's table if there is one and it has room, and gives the room that is left.
fn batch_panel(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) -> Rect {
    let all = &scene.timeline.targets;
    let needed = if are_over(all) { 0 } else { 2 * all.len() + 8 };
    if usize::from(area.height) < needed || !has_results(all) {
        return area;
    }
    let mut batch = Batch::of(&Comparison::of(Subject::all(&[scene.timeline])));
    for row in batch.rows.iter_mut().filter(|row| !row.subject.history.status.control.is_over()) {
        row.verdict = row.verdict.filter(|verdict| *verdict == Verdict::Fail);
    }
    let table = batch.table().fitted(area.width.saturating_sub(5).into(), &["model", "firmware", "serial"]);
    let mut lines = table_lines(&table);
    for (place, (line, row)) in lines.iter_mut().skip(1).zip(&batch.rows).enumerate() {
        let ink = match row.verdict {
            Some(Verdict::Pass) | None if row.apart.is_some() => ColorRole::Warn,
            verdict => verdict.map_or(ColorRole::Plain, verdict_ink),
        };
        line.style = if place == scene.ui.target { ink.style().bold() } else { ink.style() };
    }
    let mut outliers = batch.describe_outliers();
    outliers.truncate(OUTLIERS_SHOWN);
    let notes: Vec<_> =
        outliers.iter().flat_map(|words| hanging(Vec::new(), words, text_width(area))).collect();
    let [top, rest] = rows(area, [Length((lines.len() + notes.len()) as u16 + 2), Fill(1)]);
    let summary = are_over(all).then(|| vec![plain(batch.describe())]);
    let room = Panel::new("Batch").above(summary).caption(batch.load.unwrap_or_default()).draw(frame, top);
    // The titles stay, and the rows scroll to the chosen one.
    lines.drain(1..1 + (scene.ui.target + 2).saturating_sub(room.height.max(2).into()));
    frame.render_widget(Text::from([lines, notes].concat()), padded(room));
    rest
}

/// Every target's IOPS, with the chosen one on top.
fn overlay(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let others = (0..scene.timeline.targets.len()).filter(|target| *target != scene.ui.target);
    let charts: Vec<_> = others
        .chain([scene.ui.target])
        .map(|target| scene.span_of(target, scene.ui.window(), area).iops())
        .collect();
    let Some(mut chart) = charts.iter().max_by(|a, b| a.y.scale.high.total_cmp(&b.y.scale.high)).cloned()
    else {
        return;
    };
    let line = |each: &Chart| Series {
        name: String::new(),
        ink: ColorRole::Faint,
        shape: SeriesStyle::Line,
        ..each.series[1].clone()
    };
    chart.series = charts.iter().map(line).collect();
    for series in chart.series.iter_mut().take(1) {
        series.name = "the others".into();
    }
    if let Some(series) = chart.series.last_mut() {
        series.name.clone_from(&scene.history().info.name);
        series.ink = ColorRole::Read;
    }
    Panel::new("IOPS").legend(&chart).chart(frame, area, &chart);
}
