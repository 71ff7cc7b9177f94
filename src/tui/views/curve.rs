//! Where is the knee?

use crate::chart::ColorRole;
use crate::chart::load::LoadCurve;
use crate::record::{SweepGrid, SweptValue, Table};
use crate::stats::{Metric, Totals};
use crate::steady::WINDOW;
use crate::timeline::{SegmentHistory, TargetHistory, tables};
use crate::tui::Scene;
use crate::tui::panel::{Panel, axis_steps, columns, faint, figure, padded, plain, rows, table_lines};
use crate::units::show;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};

/// Dark to light, each with a text colour that reads on it.
const HEAT: [(u8, u8); 8] =
    [(54, 231), (61, 231), (25, 231), (31, 231), (37, 16), (72, 16), (149, 16), (220, 16)];

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let grids = grids(scene.history());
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
    if !rest.is_empty() {
        curve(frame, rest, scene);
    }
}

/// The latest two-way sweep so far. Where it is repeated, each cell is over its last five rounds.
fn grids(history: &TargetHistory) -> Vec<(String, SweepGrid)> {
    fn place(step: &SegmentHistory) -> Option<(usize, &[SweptValue], &[SweptValue; 2])> {
        let place = step.segment.place.as_ref()?;
        place.sweep.split_last_chunk().map(|(outer, inner)| (place.block, outer, inner))
    }
    let counted = history.measured().filter(|step| step.totals.span.0 > 0);
    let Some((block, outer, [(row_dial, _), (column_dial, _)])) = counted.clone().next_back().and_then(place)
    else {
        return Vec::new();
    };
    let mut cells: Vec<([&str; 2], Vec<&Totals>)> = Vec::new();
    for (step, (_, _, inner)) in
        counted.filter_map(|step| Some((step, place(step).filter(|own| (own.0, own.1) == (block, outer))?)))
    {
        let key = [inner[0].1.as_str(), inner[1].1.as_str()];
        match cells.iter_mut().find(|(known, _)| *known == key) {
            Some((_, rounds)) => rounds.push(&step.totals),
            None => cells.push((key, vec![&step.totals])),
        }
    }
    let window = |rounds: &[&Totals]| {
        let mut merged = Totals::default();
        for totals in rounds.iter().rev().take(WINDOW) {
            merged.merge(totals);
        }
        merged
    };
    let cells: Vec<_> = cells.iter().map(|(key, rounds)| (*key, window(rounds))).collect();
    let context = outer.iter().map(|(dial, value)| format!("{dial} {value}")).collect::<Vec<_>>().join(", ");
    let grid = |metric: Metric| {
        (
            context.clone(),
            SweepGrid::of(
                metric,
                [row_dial, column_dial],
                cells.iter().map(|(key, totals)| (*key, metric.of(totals))),
            ),
        )
    };
    [Metric::Iops, Metric::P99].map(grid).into()
}

fn heat_grid(frame: &mut Frame<'_>, area: Rect, context: &str, grid: &SweepGrid) {
    let title = format!("{} by {} and {}", grid.metric.title(), grid.row_dial, grid.column_dial);
    let room = Panel::new(title).caption(context).draw(frame, area);
    let mut table = grid.table();
    table.columns[0].clear();
    let lines = table.padded().into_iter().enumerate().map(|(row, cells)| {
        let cell = |(column, words): (usize, String)| match row
            .checked_sub(1)
            .zip(column.checked_sub(1))
            .map(|(row, column)| grid.values[row][column])
        {
            Some(Some(value)) => {
                let (paper, ink) =
                    HEAT[((grid.heat(value) * HEAT.len() as f64) as usize).min(HEAT.len() - 1)];
                Span::styled(
                    format!("{} ", &words[1..]),
                    Style::new().bg(Color::Indexed(paper)).fg(Color::Indexed(ink)),
                )
            }
            _ if column == 0 => faint(words + " "),
            _ => faint(format!("{} ", &words[1..])),
        };
        Line::from_iter(cells.into_iter().enumerate().map(cell))
    });
    frame.render_widget(
        Text::from_iter(lines),
        if table.width() as u16 + 3 <= room.width { padded(room) } else { room },
    );
}

fn curve(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let curves = LoadCurve::all(scene.history());
    // A load that has only just begun has no curve, and the one before it is still worth seeing.
    let follows_plan = curves.last().is_some_and(|last| last.steps[0].segment.place.is_some());
    let last_sweep = if follows_plan { curves.iter().rfind(|curve| curve.steps.len() > 1) } else { None };
    let Some(curve) = last_sweep.or(curves.last()) else {
        let words = if scene.timeline.is_watch() {
            "A curve needs a load to step; `iodyno run` gives one."
        } else {
            "Each step adds a point here. Press ] to double the queue depth."
        };
        return Panel::new("Latency against IOPS").words(
            frame,
            Rect { height: 3.min(area.height), ..area },
            words,
        );
    };
    let mut table = Table::new(["", "IOPS", "of peak", "bandwidth", "p50", "p99", "p99.9", "IOPS/W"]);
    let peak = curve.steps.iter().map(|step| step.totals.iops()).fold(0.0, f64::max);
    table.rows.extend(curve.steps.iter().map(|step| {
        let figures = [Metric::Bandwidth, Metric::P50, Metric::P99, Metric::P99_9, Metric::IopsPerWatt]
            .map(|metric| metric.cell(&step.totals));
        [
            LoadCurve::name_of(step),
            show::count(step.totals.iops()),
            format!("{:.0}%", step.totals.iops() / peak * 100.0),
        ]
        .into_iter()
        .chain(figures)
        .collect()
    }));
    let table = table.without_empty_columns().fitted(usize::from(area.width) * 2 / 5, tables::EXPENDABLE);
    let [left, right] =
        columns(area, [Fill(1), Length(if area.width >= 120 { table.width() as u16 + 4 } else { 0 })]);
    let chart = curve.chart(axis_steps(left) + 2);
    let knee = curve.knee();
    let verdict = match curve.describe_knee() {
        Some(words) => figure("knee", words, ColorRole::Good),
        None => vec![faint("no knee yet: ] goes deeper")],
    };
    Panel::new("Latency against IOPS")
        .above([vec![plain(&curve.shape)], verdict])
        .legend(&chart)
        .chart(frame, left, &chart);
    let mut lines = table_lines(&table);
    let marked = lines
        .iter_mut()
        .skip(1)
        .zip(&curve.steps)
        .filter(|(_, step)| knee.is_some_and(|knee| knee.segment.id == step.segment.id));
    for (line, _) in marked {
        line.style = ColorRole::Good.style().bold();
    }
    let spare = right.height.saturating_sub(lines.len() as u16 + 2);
    let by_depth =
        (spare >= 10).then(|| curve.by_depth(4)).filter(|chart| chart.series[0].dots().count() > 1);
    let [right, below] = rows(right, [Fill(1), Length(if by_depth.is_some() { spare } else { 0 })]);
    if let Some(chart) = &by_depth {
        Panel::new("IOPS against queue depth").chart(frame, below, chart);
    }
    lines.drain(1..1 + curve.steps.len().saturating_sub(right.height.saturating_sub(3).into()));
    Panel::new("Points").caption("knee: lowest QD within 95% of the peak").lines(frame, right, lines);
}
