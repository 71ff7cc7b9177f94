//! Where is the knee, and what does one stream do to another?

use super::pictures;
use crate::chart::ColorRole;
use crate::chart::interference::InterferenceCurve;
use crate::chart::load::{CurvePoint, LoadCurve};
use crate::figures::{Followed, Gathered, StepFigures};
use crate::load::{Metric, Stream};
use crate::record::{GridPoint, SweepGrid, SweptValue, Table};
use crate::timeline::{TargetHistory, tables};
use crate::tui::Scene;
use crate::tui::panel::{Panel, axis_steps, columns, faint, figure, inked, padded, plain, rows, table_lines};
use crate::units::show;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};

/// Dark to light, each with a text colour that reads on it.
const HEAT: [(u8, u8); 8] =
    [(54, 231), (61, 231), (25, 231), (31, 231), (37, 16), (72, 16), (149, 16), (220, 16)];

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    let test = history.steps.last().and_then(|step| history.test_of(step));
    let is_pictured = test.is_some_and(|test| !test.charts.is_empty());
    let has_grid = test.is_none_or(|test| test.has_grid || !is_pictured);
    let grids = if has_grid { grids(history, &scene.ui.followed) } else { Vec::new() };
    let wanted = grids.first().map_or(0, |(_, grid)| grid.rows.len() as u16 + 3);
    let [top, rest] = rows(
        area,
        [Length(if wanted + 8 > area.height && wanted > 0 { area.height } else { wanted }), Fill(1)],
    );
    let fits = grids.iter().map(|(_, grid)| grid.table().width() as u16 + 6).sum::<u16>() <= area.width;
    let places = columns(top, [Fill(1), if fits { Fill(1) } else { Length(0) }]);
    for ((context, grid), place) in grids.iter().zip(places).filter(|(_, place)| !place.is_empty()) {
        heat_grid(frame, place, context, grid);
    }
    if !rest.is_empty() && !test.is_some_and(|test| pictures::draw(frame, rest, scene, test)) {
        curve(frame, rest, scene);
    }
}

/// The latest two-way sweep so far.
fn grids(history: &TargetHistory, followed: &Followed) -> Vec<(String, SweepGrid)> {
    fn place(step: &StepFigures) -> Option<(usize, &[SweptValue], &[SweptValue; 2])> {
        let place = step.first.place.as_ref()?;
        place.sweep.split_last_chunk().map(|(outer, inner)| (place.block, outer, inner))
    }
    let Some((block, outer, [(row_dial, _), (column_dial, _)])) = history.loads().next_back().and_then(place)
    else {
        return Vec::new();
    };
    let mut by_cell = Gathered::new();
    let mut is_paced = true;
    for step in history.loads() {
        if let Some((its_block, its_outer, [(_, row), (_, column)])) = place(step)
            && (its_block, its_outer) == (block, outer)
        {
            by_cell.add([row.as_str(), column.as_str()], step);
            is_paced &= followed.streams_in(&step.first.streams).iter().all(Stream::is_paced);
        }
    }
    let mut cells = Vec::new();
    for (place, rounds) in by_cell.lists {
        let stream = followed.place_in(&rounds[0].first.streams);
        cells.push((place, history.load_figures(rounds, stream)));
    }
    let context = outer.iter().map(|(dial, value)| format!("{dial} {value}")).collect::<Vec<_>>().join(", ");
    let grid = |metric: Metric| {
        let points = cells.iter().map(|(place, load)| GridPoint {
            place: *place,
            value: metric.of(&load.totals),
            missed_rate: load.missed_load().is_some(),
        });
        (context.clone(), SweepGrid::of(metric, [row_dial, column_dial], points))
    };
    // At fixed rates the IOPS are known beforehand.
    let metrics = if is_paced { [Metric::ResponseP99, Metric::P50] } else { [Metric::Iops, Metric::P99] };
    metrics.map(grid).into()
}

fn heat_grid(frame: &mut Frame<'_>, area: Rect, context: &str, grid: &SweepGrid) {
    let title = format!("{} by {} and {}", grid.metric.title(), grid.row_dial, grid.column_dial);
    let room = Panel::new(title)
        .caption(context)
        .caption(if grid.missed.is_empty() { "" } else { "* missed a rate" })
        .draw(frame, area);
    let mut table = grid.table();
    table.columns[0].clear();
    let mut lines = Vec::new();
    for (row, cells) in table.padded().into_iter().enumerate() {
        let mut line = Line::from(faint(format!("{} ", cells[0])));
        for (column, words) in cells[1..].iter().enumerate() {
            let words = format!("{} ", &words[1..]);
            let value = if row == 0 { None } else { grid.values[row - 1][column] };
            line.push_span(match value {
                Some(value) => Span::styled(words, heat_style(grid.heat(value))),
                None => faint(words),
            });
        }
        lines.push(line);
    }
    let has_margins = table.width() as u16 + 3 <= room.width;
    frame.render_widget(Text::from(lines), if has_margins { padded(room) } else { room });
}

fn heat_style(heat: f64) -> Style {
    let (paper, ink) = HEAT[((heat * HEAT.len() as f64) as usize).min(HEAT.len() - 1)];
    Style::new().bg(Color::Indexed(paper)).fg(Color::Indexed(ink))
}

/// Against the stream that has the dials; or, unless the followed stream has a curve of its own, against the last.
fn interference_curve<'a>(scene: Scene<'a>, own_points: usize) -> Option<InterferenceCurve<'a>> {
    let step = scene.history().steps.iter().rfind(|step| !step.first.streams.is_empty())?;
    let count = step.first.streams.len();
    let victim = scene.ui.followed.place_in(&step.first.streams)?;
    let dialled = scene.ui.chosen(scene.history()).0.stream.min(count - 1);
    let other = match dialled {
        _ if dialled != victim => dialled,
        _ if own_points > 1 => return None,
        _ => (0..count).rfind(|place| *place != victim)?,
    };
    Some(InterferenceCurve::through(scene.history(), step, victim, other)).filter(|curve| !curve.is_empty())
}

fn interference(frame: &mut Frame<'_>, area: Rect, curve: &InterferenceCurve<'_>) {
    let table = curve.table().without_empty_columns();
    let mut lines = table_lines(&table);
    let is_wide = area.width >= 120;
    let [chart_area, points] = if is_wide {
        columns(area, [Fill(1), Length(table.width() as u16 + 4)])
    } else {
        rows(area, [Fill(1), Length((lines.len() as u16 + 2).min(area.height / 3))])
    };
    let chart = curve.chart(axis_steps(chart_area) + 2);
    let room = Panel::new(curve.heading()).legend(&chart).draw(frame, chart_area);
    let [answer, plot] = rows(room, [Length(1), Fill(1)]);
    frame.render_widget(inked(curve.describe_doubling(), ColorRole::Good).bold(), padded(answer));
    frame.render_widget(&chart, plot);
    // The first point stays, since the others are held against it, and so does the latest.
    let hidden = lines.len().saturating_sub(points.height.saturating_sub(2).into()).min(lines.len() - 2);
    lines.drain(2..2 + hidden.min(curve.latest().saturating_sub(1)));
    Panel::new("Points").caption(curve.title()).lines(frame, points, lines);
}

fn curve(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let curves = LoadCurve::all(scene.history(), &scene.ui.followed);
    if let Some(curve) = interference_curve(scene, curves.last().map_or(0, |last| last.points.len())) {
        return interference(frame, area, &curve);
    }
    // A load that has only just begun has no curve, and the one before it is still worth seeing.
    let follows_plan = curves.last().is_some_and(|last| last.points[0].step.first.place.is_some());
    let last_sweep = if follows_plan { curves.iter().rfind(|curve| curve.points.len() > 1) } else { None };
    let Some(curve) = last_sweep.or(curves.last()) else {
        let words = if scene.timeline.is_watch() {
            "A curve needs a load to step; `iodyno run` gives one."
        } else {
            "Each step adds a point here. Press ] to double the queue depth."
        };
        let top = Rect { height: 3.min(area.height), ..area };
        return Panel::new("Latency against IOPS").words(frame, top, words);
    };
    let mut table = Table::new(["", "IOPS", "of peak", "bandwidth", "p50", "p99", "p99.9", "IOPS/W"]);
    let peak = curve.points.iter().map(|step| step.totals.iops()).fold(0.0, f64::max);
    table.rows.extend(curve.points.iter().map(|step| {
        let figures = [Metric::Bandwidth, Metric::P50, Metric::P99, Metric::P99_9, Metric::IopsPerWatt]
            .map(|metric| metric.cell(&step.totals));
        [step.name(), show::count(step.totals.iops()), format!("{:.0}%", step.totals.iops() / peak * 100.0)]
            .into_iter()
            .chain(figures)
            .collect()
    }));
    let table = table.without_empty_columns().fitted(usize::from(area.width) * 2 / 5, tables::EXPENDABLE);
    let [left, right] =
        columns(area, [Fill(1), Length(if area.width >= 120 { table.width() as u16 + 4 } else { 0 })]);
    let chart = curve.chart(axis_steps(left) + 2);
    let verdict = match curve.describe_knee() {
        Some(words) => figure("knee", words, ColorRole::Good),
        None if curve.points.iter().all(CurvePoint::is_paced) => vec![faint("+ goes faster")],
        None => vec![faint("no knee yet: ] goes deeper")],
    };
    Panel::new("Latency against IOPS")
        .above([vec![plain(&curve.shape)], verdict])
        .legend(&chart)
        .chart(frame, left, &chart);
    let mut lines = table_lines(&table);
    if let Some(place) = curve.knee().and_then(|knee| curve.points.element_offset(knee)) {
        lines[place + 1].style = ColorRole::Good.style().bold();
    }
    let spare = right.height.saturating_sub(lines.len() as u16 + 2);
    let by_depth =
        (spare >= 10).then(|| curve.by_depth(4)).filter(|chart| chart.series[0].dots().count() > 1);
    let [right, below] = rows(right, [Fill(1), Length(if by_depth.is_some() { spare } else { 0 })]);
    if let Some(chart) = &by_depth {
        Panel::new("IOPS against queue depth").chart(frame, below, chart);
    }
    lines.drain(1..1 + curve.points.len().saturating_sub(right.height.saturating_sub(3).into()));
    Panel::new("Points").caption("knee: lowest QD within 95% of the peak").lines(frame, right, lines);
}
