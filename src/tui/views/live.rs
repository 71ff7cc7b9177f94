//! What is the drive doing now, and what did my last change do?

use super::gauges;
use crate::chart::ColorRole;
use crate::stats::Metric;
use crate::timeline::{IntervalPoint, PointValue, tables};
use crate::tui::panel::{Panel, columns, fact_lines, faint, figure, inked, padded, plain, rows, table_lines};
use crate::tui::{Scene, digits};
use crate::units::{Celsius, show};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let roomy = area.height >= 30 && area.width >= 110 && !scene.ui.look.ascii;
    let count = scene.history().measured().count() as u16;
    let table =
        (count.max(if scene.timeline.is_watch() { 4 } else { 1 }) + 3).min(area.height * 3 / 10).max(4)
            * u16::from(area.height >= 10);
    let small = if area.height >= 14 { (area.height / 5).max(4) } else { 0 };
    let [headline, charts, small, table] =
        rows(area, [Length(if roomy { 4 } else { 0 }), Fill(1), Length(small), Length(table)]);
    if roomy {
        large_figures(frame, headline, scene);
    }
    let [left, right] = columns(charts, [Fill(1), Fill(1)]);
    iops(frame, left, scene);
    latency(frame, right, scene);
    gauges::row(frame, small, scene);
    if scene.timeline.is_watch() { others(frame, table, scene) } else { steps(frame, table, scene) }
}

/// The last second that is long enough to have percentiles.
fn last_point<'a>(scene: Scene<'a>) -> Option<&'a IntervalPoint> {
    let mut recent = scene
        .history()
        .seconds
        .iter()
        .rev()
        .take(3)
        .filter(|point| point.end + crate::units::Nanos::secs(3) > scene.timeline.now);
    recent.clone().find(|point| (point.end - point.start).as_secs() >= 0.3).or_else(|| recent.next())
}

fn large_figures(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let speed = scene.speed();
    let point = last_point(scene);
    let latency = |of: PointValue| show::or_unknown(point.and_then(of), |ns| show::latency(ns.into()));
    let flow = if scene
        .history()
        .current()
        .is_some_and(|step| step.writes() && !step.segment.streams.iter().any(|s| s.reads()))
    {
        ColorRole::Write
    } else {
        ColorRole::Read
    };
    let mut figures = vec![
        ("IOPS", show::or_unknown(speed, |(iops, _)| show::count(iops)), flow),
        ("bandwidth", show::or_unknown(speed, |(_, bytes)| show::bandwidth(bytes)), flow),
    ];
    figures.extend(if scene.timeline.is_watch() {
        vec![("mean latency", latency(|p| p.mean_ns), ColorRole::Median)]
    } else {
        vec![
            ("p50", latency(|p| p.p50_ns), ColorRole::Median),
            ("p99", latency(|p| p.p99_ns), ColorRole::Tail),
            ("p99.9", latency(|p| p.p99_9_ns), ColorRole::FarTail),
        ]
    });
    figures.extend(
        scene
            .latest(|p| p.temperature_c)
            .map(|degrees| ("temperature", Celsius(degrees).to_string(), ColorRole::Heat)),
    );
    figures.extend(gauges::watts(scene).map(|watts| ("power", Metric::Watts.show(watts), ColorRole::Power)));
    let places = Layout::horizontal(vec![Fill(1); figures.len()]).split(padded(padded(area)));
    for ((name, value, ink), place) in figures.into_iter().zip(places.iter()) {
        let lines = digits::large(&value).map(|row| Line::from(inked(row, ink).bold()));
        frame.render_widget(Text::from_iter([Line::from(faint(name))].into_iter().chain(lines)), *place);
    }
}

pub fn iops(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let chart = scene.span(area).iops();
    let speed = scene.speed();
    let ink = chart.series.get(1).map_or(ColorRole::Read, |series| series.ink);
    let backlog = scene.history().last_second().map(|(sum, _)| sum.backlog).filter(|backlog| *backlog > 1);
    let panel = Panel::new("IOPS").value(show::or_unknown(speed, |(iops, _)| show::count(iops)), ink);
    let panel =
        panel.above(backlog.map(|count| figure("backlog", show::round_count(count as f64), ColorRole::Bad)));
    panel
        .above(speed.map(|(_, bytes)| vec![inked(show::bandwidth(bytes), ink).bold()]))
        .legend(&chart)
        .chart(frame, area, &chart);
}

fn latency(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let chart = scene.span(area).latency();
    let point = last_point(scene);
    let named = |name, ink, of: PointValue| {
        figure(name, show::or_unknown(point.and_then(of), |ns| show::latency(ns.into())), ink)
    };
    let due = point
        .and_then(|point| point.response_p99_ns)
        .map(|ns| figure("p99 from due", show::latency(ns.into()), ColorRole::Warn));
    let panel = if scene.timeline.is_watch() {
        Panel::new("Latency")
            .above([named("mean", ColorRole::Median, |p| p.mean_ns)])
            .caption("the kernel keeps no percentiles")
    } else {
        Panel::new("Latency")
            .above(
                [named("p50", ColorRole::Median, |p| p.p50_ns), named("p99", ColorRole::Tail, |p| p.p99_ns)]
                    .into_iter()
                    .chain(due),
            )
            .below([
                named("p99.9", ColorRole::FarTail, |p| p.p99_9_ns),
                named("max", ColorRole::Faint, |p| p.max_ns),
                named("p99.99", ColorRole::Faint, |p| p.p99_99_ns),
            ])
    };
    if chart.is_empty() {
        panel.words(frame, area, "Latency appears after the first second of I/O.");
    } else {
        panel.chart(frame, area, &chart);
    }
}

fn steps(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let room = Panel::new("Steps").draw(frame, area);
    let table = tables::steps(scene.history(), room.height.saturating_sub(1).into()).without_empty_columns();
    let mut lines = table_lines(&table.fitted(room.width.saturating_sub(3).into(), tables::EXPENDABLE));
    let running = scene
        .history()
        .measured()
        .next_back()
        .is_some_and(|step| step.stop.is_none())
        .then(|| lines.len() - 1);
    for (index, line) in lines.iter_mut().enumerate() {
        let current = running == Some(index);
        line.spans.insert(0, if current { inked("▸ ", ColorRole::Read) } else { plain("  ") });
        line.style = if current { line.style.bold() } else { line.style };
    }
    frame.render_widget(Text::from(lines), room);
}

/// What may explain a stutter in a load that is not ours.
fn others(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let [left, right] = columns(area, [Fill(2), Fill(3)]);
    let rate = |of: fn(&IntervalPoint) -> f32| {
        show::or_unknown(last_point(scene), |point| format!("{}/s", show::round_count(of(point).into())))
    };
    let pressure = scene
        .latest(|point| point.io_pressure_pct)
        .map_or("needs a kernel with PSI".into(), |pct| format!("{pct:.0}% of the time"));
    let facts = [
        ("flushes", rate(|p| p.flushes_per_s)),
        ("discards", rate(|p| p.discards_per_s)),
        ("I/O pressure", pressure),
        ("writes", rate(|p| p.write_iops)),
    ];
    Panel::new("Besides reads").caption("flushes: whole drive").lines(frame, left, fact_lines(&facts, left));
    let mut table = crate::record::Table::new(["process", "pid", "read", "write"]);
    let busiest = scene.history().busiest.iter();
    table.rows.extend(busiest.map(|p| {
        vec![
            p.name.clone(),
            p.pid.to_string(),
            show::bandwidth(p.read_bytes_per_s),
            show::bandwidth(p.write_bytes_per_s),
        ]
    }));
    let panel = Panel::new("Busiest processes").caption("on any drive");
    if table.rows.is_empty() {
        panel.words(frame, right, "None is doing I/O, of those that this user may see.");
    } else {
        panel.lines(frame, right, table_lines(&table));
    }
}
