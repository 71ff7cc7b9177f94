//! Has it settled?

use crate::chart::time::TimeWindow;
use crate::chart::{ColorRole, settling};
use crate::figures::SegmentFigures;
use crate::load::{Metric, describe_small_region, written_region};
use crate::record::{Table, TrackedMetric};
use crate::steady::{RANGE_LIMIT_PCT, SLOPE_LIMIT_PCT, Steadiness, SteadyJudge, SteadyWindow, WINDOW};
use crate::timeline::TargetHistory;
use crate::tui::Scene;
use crate::tui::panel::{
    Panel, axis_steps, badge, bar, columns, faint, inked, inside, plain, rows, table_lines,
};
use crate::units::{Bytes, Nanos, show};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

fn judged<'a>(scene: Scene<'a>) -> Option<&'a SegmentFigures> {
    scene.history().measured().rfind(|step| step.segment.depth() > 0 || scene.timeline.is_watch())
}

/// Bytes written, and how many times that fills the region that they went to.
fn written(scene: Scene<'_>, step: &SegmentFigures) -> (Bytes, f64) {
    let info = &scene.history().info;
    let bytes = step.totals.sum(|tally| tally.operations.write.bytes);
    let region = written_region(&step.segment.streams, &info.geometry());
    (Bytes(bytes), bytes as f64 / region.max(1) as f64)
}

/// What a verdict waits for, and for how long if that is known.
fn awaited(scene: Scene<'_>, step: &SegmentFigures) -> (String, Option<Nanos>) {
    let (bytes, fills) = written(scene, step);
    let lately = scene.latest(|point| Some(point.written_bytes_per_s)).unwrap_or(0.0);
    let (what, wait) = step.judge.awaited(step.totals.span, fills, lately * fills / bytes.0.max(1) as f64);
    (what, if step.stop.is_none() { wait.map(|wait| wait + Nanos::millis(500)) } else { None })
}

/// The verdict in a word, and in a few more.
fn verdict(scene: Scene<'_>, step: &SegmentFigures) -> (&'static str, ColorRole, String) {
    let judge = &step.judge;
    let step_figures = scene.history().steps.iter().rfind(|each| each.segments.contains(&step.segment.id));
    let average = step_figures.map_or(0.0, |figures| figures.quoted().iops());
    match judge.steadiness() {
        Steadiness::Waiting => {
            let (what, wait) = awaited(scene, step);
            let wait = wait.map(|wait| format!(", {} left", wait.clock()));
            ("waiting", ColorRole::Faint, what + &wait.unwrap_or_default())
        }
        Steadiness::Steady => {
            ("steady", ColorRole::Good, format!("at {} IOPS", scene.history().shown_iops(average)))
        }
        Steadiness::OnlyFlat => ("flat", ColorRole::Warn, "but the plan was shortened".into()),
        Steadiness::Left => {
            let first = format!("first steady in round {}", judge.first_steady_at.unwrap_or(0));
            ("left steady state", ColorRole::Warn, judge.describe_obstacle().unwrap_or(first))
        }
        Steadiness::Unsteady => {
            let limit = format!("gives up after round {}", judge.gives_up_at());
            ("not steady", ColorRole::Warn, judge.describe_obstacle().unwrap_or(limit))
        }
        Steadiness::GaveUp => {
            let rounds = format!("not steady in {}", show::plural(judge.rounds.len() as u64, "round"));
            ("gave up", ColorRole::Bad, judge.describe_obstacle().unwrap_or(rounds))
        }
    }
}

/// Whether it has settled, for someone who knows nothing of rounds. `None` where there is no load to judge.
pub fn in_plain_words(scene: Scene<'_>) -> Option<(String, ColorRole)> {
    let tracks = &scene.history().tracks;
    if let Some(track) = tracks.iter().find(|track| !track.is_steady()) {
        return Some((
            format!("not settled after {}", show::plural(track.rounds.len() as u64, "round")),
            ColorRole::Plain,
        ));
    }
    let step = judged(scene)?;
    let (words, ink) = match step.judge.steadiness() {
        Steadiness::Steady => ("✓ settled".into(), ColorRole::Good),
        Steadiness::Waiting
            if step
                .segment
                .goal
                .duration
                .is_some_and(|time| time < step.judge.rule.round.scaled(WINDOW as f64)) =>
        {
            ("settled? this step is too short to say".into(), ColorRole::Plain)
        }
        Steadiness::Waiting => {
            let wait = awaited(scene, step).1.map(|wait| format!(", for {} more", wait.clock()));
            (format!("settled? too early to say{}", wait.unwrap_or_default()), ColorRole::Plain)
        }
        Steadiness::OnlyFlat => ("flat, but too short to be settled".into(), ColorRole::Warn),
        Steadiness::Left => ("no longer settled".into(), ColorRole::Warn),
        Steadiness::Unsteady | Steadiness::GaveUp => ("not settled".into(), ColorRole::Warn),
    };
    let Some(cliff) = step.cliff else { return Some((words, ink)) };
    let has_settled = step.judge.steadiness() == Steadiness::Steady;
    let since = if has_settled { "settled" } else { "not settled" };
    Some((
        format!("writes fell off a cliff at {}; {since} since", (step.segment.start + cliff.after).clock()),
        if has_settled { ink } else { ColorRole::Warn },
    ))
}

/// How far one criterion is from passing. Its bar's middle is the limit.
fn criterion(name: &'static str, value: f64, limit: f64, passes: bool, panel: Rect) -> Line<'static> {
    let bar_width = usize::from(panel.width.saturating_sub(30)).min(40);
    let (mark, ink) = if passes { ('✓', ColorRole::Good) } else { ('✗', ColorRole::Warn) };
    let against = if panel.width < 27 { format!("/{limit:<2}") } else { format!(", limit {limit:>2}%") };
    let mut spans = vec![faint(name), inked(format!("{value:>4.0}%{against} {mark}"), ink)];
    if bar_width > 1 {
        let halves = [value / limit, value / limit - 1.0].map(|share| bar(share, bar_width / 2, ink));
        spans.push(plain(" "));
        spans.extend(halves.join(&faint("│")));
    }
    Line::from(spans)
}

fn criteria(window: &SteadyWindow, panel: Rect) -> [Line<'static>; 2] {
    [
        criterion("range", window.range_pct, RANGE_LIMIT_PCT, window.range_passes(), panel),
        criterion("slope", window.slope_pct, SLOPE_LIMIT_PCT, window.slope_passes(), panel),
    ]
}

/// Those of the window, and drift once it is known.
fn all_criteria(judge: &SteadyJudge, panel: Rect) -> Vec<Line<'static>> {
    let Some(window) = judge.window() else { return Vec::new() };
    let mut lines = Vec::from(criteria(&window, panel));
    if let Some((drift, limit)) = judge.drift().zip(judge.rule.max_drift) {
        lines.push(criterion("drift", drift.pct.abs(), limit.0, !judge.is_drifting(), panel));
    }
    lines
}

/// The small panel of the Live view.
pub fn gauge(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let tracks = &scene.history().tracks;
    if let Some(track) = tracks.iter().find(|track| !track.is_steady()).or(tracks.first()) {
        let lines = track
            .window
            .map_or(vec![faint(format!("{} of {WINDOW} rounds", track.rounds.len())).into()], |w| {
                criteria(&w, area).into()
            });
        return Panel::new("Rounds")
            .value(track.rounds.len().to_string(), ColorRole::Plain)
            .lines(frame, area, lines);
    }
    let Some(step) = judged(scene) else {
        return Panel::new("Settling").words(frame, area, "no load to judge");
    };
    let (word, ink, detail) = verdict(scene, step);
    let waiting = step.judge.steadiness() == Steadiness::Waiting;
    let mut lines = all_criteria(&step.judge, area);
    let is_news = waiting || step.judge.obstacle().is_some() || lines.len() > 2;
    lines.insert(if is_news { 0 } else { lines.len() }, plain(detail).into());
    lines.extend(step.cliff.map(|cliff| inked(cliff.describe(), ColorRole::Warn).into()));
    let panel = Panel::new("Settling").value(word, ink);
    panel.caption(format!("{} rounds", step.judge.rule.round)).lines(frame, area, lines);
}

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    if !scene.history().tracks.is_empty() {
        return tracks(frame, area, &scene.history().tracks);
    }
    let Some(step) = judged(scene) else {
        return Panel::new("Steady state").words(
            frame,
            Rect { height: 3, ..area },
            "There is no load to judge yet.",
        );
    };
    let [top, bottom] = rows(area, [Fill(1), Length((area.height / 2).max(10))]);
    let [left, right] = columns(bottom, [Fill(1), Length((area.width / 3).max(40))]);
    let history = scene.history();
    let mut points = history.points(step.segment.start, scene.timeline.now);
    points.retain(|point| point.segment == step.segment.id);
    let width = usize::from(inside(top).width) * 2;
    let whole = TimeWindow::of_points(scene.timeline, scene.ui.target, points, width, axis_steps(top)).iops();
    let now = show::or_unknown(scene.speed(), |(iops, _)| scene.history().shown_iops(iops));
    Panel::new("IOPS")
        .value(now, whole.series[1].ink)
        .above([vec![faint(step.segment.title())]])
        .chart(frame, top, &whole);
    let track = TrackedMetric::new(String::new(), Metric::Iops, step.judge.rounds.clone());
    let panel = Panel::new(format!("Rounds of {}", step.judge.rule.round));
    if track.rounds.is_empty() {
        panel.words(
            frame,
            left,
            "The first round is not over. Press r for shorter rounds; the past is judged again.",
        );
    } else {
        let [all, close] = columns(
            left,
            [Fill(3), if left.width >= 100 && track.window.is_some() { Fill(2) } else { Length(0) }],
        );
        // From zero, a few rows could not show the band.
        let chart = settling::rounds(&track, left.height < 14 && track.window.is_some(), axis_steps(left));
        panel.legend(&chart).chart(frame, all, &chart);
        Panel::new("The window").chart(frame, close, &settling::rounds(&track, true, axis_steps(left)));
    }
    facts(frame, right, scene, step);
}

fn facts(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, step: &SegmentFigures) {
    let (word, ink, detail) = verdict(scene, step);
    let (bytes, fills) = written(scene, step);
    let judge = &step.judge;
    let mut lines =
        vec![Line::from(vec![badge(&word.to_uppercase(), ink), plain(format!(" {detail}")).bold()])];
    let spaced = |lines: &mut Vec<Line<'_>>| lines.extend((area.height >= 14).then(Line::default));
    spaced(&mut lines);
    match judge.window() {
        Some(_) => lines.extend(all_criteria(judge, area)),
        None => lines.push(faint(format!("Steady is {WINDOW} rounds with a range within {RANGE_LIMIT_PCT}% and a slope within {SLOPE_LIMIT_PCT}%.")).into()),
    }
    if let Some(swing) = judge.swing
        && (judge.obstacle().is_none() || judge.possible_at.is_none())
    {
        lines.push(inked(swing.describe(), ColorRole::Warn).into());
    }
    spaced(&mut lines);
    if let Some(caveat) = describe_small_region(&step.segment.streams, &scene.history().info.geometry()) {
        lines.push(inked(caveat, ColorRole::Warn).into());
    }
    if bytes.0 > 0 {
        let needed = if judge.rule.min_fills > 0.0 {
            format!(" of {}", show::trimmed(judge.rule.min_fills))
        } else {
            String::new()
        };
        let of_step = scene.history().measured().filter(|each| each.segment.step == step.segment.step);
        let since = if of_step.count() > 1 { " since it went on" } else { "" };
        lines.push(
            vec![faint("fills "), plain(format!("{fills:.2}{needed}, {bytes} written")), faint(since)].into(),
        );
        lines.push(
            step.cliff
                .map_or(faint("no write cliff so far"), |cliff| inked(cliff.describe(), ColorRole::Warn))
                .into(),
        );
    }
    let amplification = scene.history().drives.first().and_then(|drive| drive.write_amplification());
    lines.extend(amplification.map(|figure| {
        let source = faint(format!(" ({})", figure.source.describe()));
        vec![faint("write amp. "), plain(format!("{} so far", figure.describe())), source].into()
    }));
    lines.push(Line::default());
    let room = usize::from(area.height).saturating_sub(lines.len() + 4);
    if room >= WINDOW && judge.rounds.len() > 1 {
        lines.extend(table_lines(&last_rounds(scene.history(), judge, room)));
    }
    Panel::new("Verdict").lines(frame, area, lines);
}

fn last_rounds(history: &TargetHistory, judge: &SteadyJudge, most: usize) -> Table {
    let count = judge.rounds.len();
    let mut table = Table::new(["round", "IOPS", "off average"]);
    table.rows.extend((1..).zip(&judge.rounds).skip(count.saturating_sub(most)).map(|(number, iops)| {
        let window = if number + WINDOW > count { judge.window() } else { None };
        let change = window.map(|window| show::change(window.average, *iops));
        vec![number.to_string(), history.shown_iops(*iops), change.unwrap_or_default()]
    }));
    table.without_empty_columns()
}

/// A plan's repeated rounds: a row for each value that it follows.
fn tracks(frame: &mut Frame<'_>, area: Rect, tracks: &[TrackedMetric]) {
    let shown = tracks.len().min(usize::from(area.height / 6).max(1));
    let unsteady_first = tracks
        .iter()
        .filter(|track| shown == tracks.len() || !track.is_steady())
        .chain(tracks.iter().filter(|track| track.is_steady()));
    for (track, row) in unsteady_first.zip(Layout::vertical(vec![Fill(1); shown]).split(area).iter()) {
        let [left, right] = columns(*row, [Fill(1), Length((area.width / 3).max(30))]);
        let chart = settling::rounds(track, false, axis_steps(left));
        Panel::new(&track.name)
            .above([vec![faint(track.metric.title())]])
            .legend(&chart)
            .chart(frame, left, &chart);
        let (word, ink) =
            if track.is_steady() { ("steady", ColorRole::Good) } else { ("not steady", ColorRole::Warn) };
        let count = track.rounds.len();
        let Some(window) = track.window else {
            Panel::new("Waiting").words(frame, right, format!("{count} of {WINDOW} rounds"));
            continue;
        };
        let mut lines = Vec::from(criteria(&window, right));
        lines.push(vec![faint("average "), plain(track.metric.phrase(window.average))].into());
        if let Some(drift) = track.drift_pct {
            lines.push(vec![faint("drift "), plain(format!("{drift:+.1}%")), faint(", not judged")].into());
        }
        Panel::new(format!("Round {count}")).value(word, ink).lines(frame, right, lines);
    }
}
