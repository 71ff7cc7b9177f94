//! What is the drive doing now, and what did my last change do?

use super::{gauges, glance, streams};
use crate::chart::ColorRole;
use crate::load::{IoKind, Metric, Operation};
use crate::record::Table;
use crate::timeline::{IntervalPoint, PointValue, tables};
use crate::tui::panel::{
    Panel, columns, fact_lines, faint, figure, fitted_fact_lines, inked, padded, point_at, rows, table_lines,
};
use crate::tui::{Scene, digits};
use crate::units::{Celsius, show};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span, Text};

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let roomy = area.height >= 30 && area.width >= 110 && !scene.ui.look.ascii;
    let count = scene.history().measured().count() as u16;
    let streams = scene.streams().len() as u16;
    let streams = if streams > 1 { (streams + 3).min(area.height / 3).max(4) } else { 0 };
    let has_steps = area.height >= if streams > 0 { 26 } else { 10 };
    let table = (count.max(if scene.timeline.is_watch() { 4 } else { 1 }) + 3)
        .min((area.height - streams.min(area.height)) * 3 / 10)
        .max(4)
        * u16::from(has_steps);
    let has_gauges = area.height >= if gauges::has_sensors(scene) && streams == 0 { 18 } else { 30 };
    let small = if has_gauges { (area.height / if streams > 0 { 6 } else { 5 }).max(4) } else { 0 };
    let [headline, state, charts, streams, small, table] = rows(
        area,
        [
            Length(if roomy { 4 } else { 1 }),
            Length(1),
            Fill(1),
            Length(streams),
            Length(small),
            Length(table),
        ],
    );
    if !streams.is_empty() {
        streams::draw(frame, streams, scene);
    }
    if roomy {
        large_figures(frame, headline, scene);
    } else {
        frame.render_widget(glance::speed(scene, padded(headline).width), padded(headline));
    }
    frame.render_widget(glance::state(scene, padded(state).width), padded(state));
    let [left, right] = columns(charts, [Fill(1), Fill(1)]);
    draw_iops(frame, left, scene, !has_gauges);
    latency(frame, right, scene);
    gauges::row(frame, small, scene);
    if scene.timeline.is_watch() { others(frame, table, scene) } else { steps(frame, table, scene) }
}

fn large_figures(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let speed = scene.speed();
    let point = scene.followed_point();
    let latency = |of: PointValue| show::or_unknown(point.and_then(of), |ns| show::latency(ns.into()));
    let flow = ColorRole::of_stream(scene.streams(), scene.followed().unwrap_or(0));
    let iops_name = if scene.history().are_iops_estimated() { "IOPS, estimated" } else { "IOPS" };
    let mut figures = vec![
        (iops_name, show::or_unknown(speed, |(iops, _)| show::count(iops)), flow),
        ("bandwidth", show::or_unknown(speed, |(_, bytes)| show::bandwidth(bytes)), flow),
    ];
    figures.extend(if scene.timeline.has_only_counters() {
        let name =
            if scene.history().are_iops_estimated() { "mean latency, estimated" } else { "mean latency" };
        vec![(name, latency(|p| p.mean_ns), ColorRole::Median)]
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
    let mut whose = scene.whose();
    for ((name, value, ink), place) in figures.into_iter().zip(places.iter()) {
        let mut title = std::mem::take(&mut whose);
        title.push(faint(format!("{}{name}", if title.is_empty() { "" } else { " " })));
        let lines = digits::large(&value).map(|row| Line::from(inked(row, ink).bold()));
        frame.render_widget(Text::from_iter([Line::from(title)].into_iter().chain(lines)), *place);
    }
}

pub fn iops(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    draw_iops(frame, area, scene, false);
}

fn draw_iops(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, tells_depth: bool) {
    let chart = scene.span(area).iops();
    let speed = scene.speed();
    let ink = chart.series.get(1).map_or(ColorRole::Read, |series| series.ink);
    let backlog = scene.history().last_second().map(|(sum, _)| sum.backlog).filter(|backlog| *backlog > 1);
    let backlog = if scene.followed().is_none() { backlog } else { None };
    let panel = Panel::new("IOPS")
        .of(scene.whose())
        .value(show::or_unknown(speed, |(iops, _)| scene.history().shown_iops(iops)), ink);
    let hold = scene.history().current().and_then(|step| streams::hold(step, scene.followed().unwrap_or(0)));
    let panel = panel.above(hold.map(|(words, ink)| vec![inked(words, ink).bold()]));
    let panel =
        panel.above(backlog.map(|count| figure("backlog", show::round_count(count as f64), ColorRole::Bad)));
    panel
        .above(speed.map(|(_, bytes)| vec![inked(show::bandwidth(bytes), ink).bold()]))
        .below(tells_depth.then(|| figure("depth", gauges::describe_depth(scene), ColorRole::Depth)))
        .legend(&chart)
        .chart(frame, area, &chart);
}

fn latency(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let chart = scene.span(area).latency();
    let point = scene.followed_point();
    let named = |name, ink, of: PointValue| {
        figure(name, show::or_unknown(point.and_then(of), |ns| show::latency(ns.into())), ink)
    };
    let due = point
        .and_then(|point| point.response_p99_ns)
        .map(|ns| figure("p99 from due", show::latency(ns.into()), ColorRole::Warn));
    let panel = if scene.timeline.has_only_counters() {
        let mean = show::or_unknown(point.and_then(|point| point.mean_ns), |ns| {
            scene.history().shown_mean(ns.into())
        });
        Panel::new("Latency")
            .above([figure("mean", mean, ColorRole::Median)])
            .caption("the kernel keeps no percentiles")
    } else {
        let median = named("p50", ColorRole::Median, |p| p.p50_ns);
        let tail = named("p99", ColorRole::Tail, |p| p.p99_ns);
        let mut below = vec![
            named("p99.9", ColorRole::FarTail, |p| p.p99_9_ns),
            named("max", ColorRole::Faint, |p| p.max_ns),
            named("p99.99", ColorRole::Faint, |p| p.p99_99_ns),
        ];
        let mut above = vec![median, tail];
        // A stall shows only from the due time, so that figure must find room.
        if area.width >= 70 {
            above.extend(due);
        } else {
            below.splice(..0, due);
        }
        below.splice(..0, original_tail(scene));
        Panel::new("Latency").above(above).below(below)
    };
    if chart.is_empty() {
        panel.words(frame, area, "Latency appears after the first second of I/O.");
    } else {
        panel.chart(frame, area, &chart);
    }
}

/// Of the commonest operation of a trace that is being replayed.
fn original_tail(scene: Scene<'_>) -> Option<Vec<Span<'static>>> {
    let replay = scene.streams().get(scene.followed().unwrap_or(0))?.replay.as_ref()?;
    let commonest =
        Operation::ALL.into_iter().max_by_key(|operation| replay.ios_of(IoKind::Data(*operation)))?;
    let p99 = replay.contents.as_ref()?.operations[commonest].original.p99?;
    Some(figure(&format!("original {} p99", commonest.name()), show::latency(p99), ColorRole::Faint))
}

fn steps(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let absent = gauges::absent(scene).into_iter().map(|words| vec![faint(words)]);
    let room = Panel::new("Steps").above([scene.whose()]).below(absent).draw(frame, area);
    let most = room.height.saturating_sub(1).into();
    let table = tables::steps_following(scene.history(), most, &scene.following());
    let mut lines = table_lines(&table.fitted(room.width.saturating_sub(3).into(), tables::EXPENDABLE));
    let is_running = scene.history().measured().next_back().is_some_and(|each| each.stop.is_none());
    let last = lines.len() - 1;
    point_at(&mut lines, is_running.then_some(last));
    frame.render_widget(Text::from(lines), room);
}

/// What may explain a stutter in a load that is not ours.
fn others(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let [left, right] = columns(area, [Length(34), Fill(1)]);
    let rate = |of: fn(&IntervalPoint) -> f32| {
        show::or_unknown(scene.last_point(), |point| format!("{}/s", show::round_count(of(point).into())))
    };
    let pressure = scene
        .latest(|point| point.io_pressure_pct)
        .map_or(show::UNKNOWN.into(), |pct| format!("{pct:.0}% of the time"));
    let facts = [
        ("flushes", rate(|p| p.flushes_per_s)),
        ("trims", rate(|p| p.discards_per_s)),
        ("I/O pressure", pressure),
        ("writes", show::estimate_if(scene.history().are_iops_estimated(), rate(|p| p.write_iops))),
    ];
    Panel::new("Other activity").caption("flushes: whole drive").lines(frame, left, fact_lines(&facts, left));
    if let Some(workload) = &scene.history().workload {
        let facts = tables::workload(workload);
        let panel = Panel::new("The load").caption("so far");
        if facts.is_empty() {
            return panel.words(frame, right, "Nothing has been issued yet.");
        }
        return panel.lines(frame, right, fitted_fact_lines(&facts, right));
    }
    let mut table = Table::new(["process", "pid", "read", "write"]);
    for process in &scene.history().busiest {
        let [read, write] = [process.read_bytes_per_s, process.write_bytes_per_s].map(show::bandwidth);
        table.rows.push(vec![process.name.clone(), process.pid.to_string(), read, write]);
    }
    let panel = Panel::new("Busiest processes").caption("on any drive");
    if table.rows.is_empty() {
        panel.words(frame, right, "None is doing I/O, of those that this user may see.");
    } else {
        panel.lines(frame, right, table_lines(&table));
    }
}
