//! Where is the tail?

use crate::chart::{Chart, ColorRole, distribution};
use crate::record::Table;
use crate::timeline::{HEAT_BINS, IntervalPoint, tables};
use crate::tui::Scene;
use crate::tui::panel::{Panel, columns, faint, inside, rows, table_lines};
use crate::units::show;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::Span;

/// From one I/O in 100,000 to nearly all. It grows lighter all the way, so it needs no sense of hue.
const PALETTE: [u8; 10] = [54, 55, 61, 67, 31, 37, 72, 113, 149, 220];
const SHADES: [char; 4] = ['░', '▒', '▓', '█'];

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let step = scene.history().steps.iter().rfind(|step| step.totals.iops() > 0.0);
    let marked = scene.review.and_then(|review| review.range.as_ref()).map(|totals| {
        let own = scene.followed().map_or_else(|| totals.clone(), |place| totals.only(place));
        ("the marked range".to_owned(), own)
    });
    let latest = step.map(|step| (step.quoted_title(), step.quoted_for(&scene.ui.followed)));
    let Some((title, totals)) = marked.or(latest) else {
        return Panel::new("Latency").words(
            frame,
            Rect { height: 3, ..area },
            "Latency appears after the first second of I/O.",
        );
    };
    let table = tables::latency(&totals);
    if scene.timeline.has_only_counters() {
        return means(frame, area, scene, table);
    }
    let lower = (area.height / 2).max(table.rows.len() as u16 + 3).min(area.height.saturating_sub(5));
    let [top, bottom] = rows(area, [Fill(1), Length(lower)]);
    let [bottom, right] = columns(bottom, [Fill(1), Length((table.width() as u16 + 4).max(24))]);
    Panel::new("Percentiles").above([scene.whose()]).caption(tables::time(totals.span)).lines(
        frame,
        right,
        table_lines(&table),
    );
    // On a narrow screen the histogram goes beside the heat map.
    let is_wide = bottom.width >= 100;
    let [first, second] = columns(if is_wide { bottom } else { top }, [Fill(1), Fill(1)]);
    let [over_time, bars, curve] = if is_wide { [top, first, second] } else { [first, second, bottom] };
    heat_map(frame, over_time, scene);
    let chart = distribution::histogram(&totals, usize::from(Chart::plot_area(inside(bars)).width) * 2);
    Panel::new("I/Os by latency").legend(&chart).chart(frame, bars, &chart);
    let chart = distribution::cumulative(&totals);
    Panel::new("Cumulative").above([vec![faint(title)]]).legend(&chart).chart(frame, curve, &chart);
}

fn means(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, mut table: Table) {
    table.rows.retain(|row| row[1..].iter().any(|cell| cell != show::UNKNOWN));
    let [top, bottom] = rows(area, [Fill(1), Length(table.rows.len() as u16 + 3)]);
    Panel::new("Mean latency").chart(frame, top, &scene.span(top).latency());
    Panel::new("So far").caption("the kernel's counters keep only a mean").lines(
        frame,
        bottom,
        table_lines(&table),
    );
}

/// Which of `count` steps a level falls in.
fn grade(level: u8, count: usize) -> Option<usize> {
    (level > 0).then(|| usize::from(level.saturating_sub(95)) * count / 161)
}

fn heat_map(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let span = scene.span(area);
    let plot = Chart::plot_area(inside(area));
    let fine = scene.ui.look.colour && !scene.ui.look.ascii;
    let bin_ns = |bin: usize| 10f64.powf(2.0 + bin as f64 / 10.0);
    let used = span
        .points
        .iter()
        .filter(|point| !point.heat.1.is_empty())
        .flat_map(|p| [usize::from(p.heat.0), usize::from(p.heat.0) + p.heat.1.len() - 1]);
    let axes = Chart {
        x: span.x_axis(),
        y: crate::chart::Axis::latency(used.map(|bin| bin_ns(bin) * 1.1)),
        series: Vec::new(),
        notes: Vec::new(),
    };
    let key: Vec<Span<'static>> = if fine {
        PALETTE.iter().map(|index| Span::styled("█", Style::new().fg(Color::Indexed(*index)))).collect()
    } else {
        SHADES.iter().map(|shade| Span::raw(shade.to_string())).collect()
    };
    let least = if area.width >= 44 { "share of I/Os: 0.001% " } else { "0.001% " };
    let legend = [faint(least)].into_iter().chain(key).chain([faint(" 100%")]).collect();
    Panel::new("Latency over time").above([scene.whose()]).below([legend]).chart(frame, area, &axes);
    for (column, x) in (plot.left()..plot.right()).enumerate() {
        let [from, to] =
            [column, column + 1].map(|edge| axes.x.scale.value(edge as f64 / f64::from(plot.width)));
        let first = span.points.partition_point(|point| point.end.as_secs() <= from);
        let mut levels = [0u8; HEAT_BINS];
        // The greatest share of any point in the column, so that a brief tail is not washed out.
        for point in span.points[first..].iter().take_while(|point| point.start.as_secs() < to) {
            for (level, theirs) in levels.iter_mut().skip(point.heat.0.into()).zip(&point.heat.1) {
                *level = (*level).max(*theirs);
            }
        }
        let level_of = |half: u16| {
            let [low, high] =
                [half, half + 1].map(|edge| axes.y.scale.value(f64::from(edge) / f64::from(plot.height * 2)));
            levels[IntervalPoint::heat_bin(low * 1.001)
                ..=IntervalPoint::heat_bin((high * 0.999).max(low * 1.001))]
                .iter()
                .copied()
                .max()
                .unwrap_or(0)
        };
        for row in 0..plot.height {
            let lower = level_of(row * 2);
            let upper = level_of(row * 2 + 1);
            let cell = &mut frame.buffer_mut()[(x, plot.bottom() - 1 - row)];
            match [upper, lower]
                .map(|level| grade(level, PALETTE.len()).map(|index| Color::Indexed(PALETTE[index])))
            {
                [None, None] => cell,
                _ if !fine => cell
                    .set_char(SHADES[grade(upper.max(lower), SHADES.len()).unwrap_or(0)])
                    .set_style(ColorRole::Median.style()),
                [Some(upper), lower] => {
                    cell.set_char('▀').set_fg(upper).set_bg(lower.unwrap_or(Color::Reset))
                }
                [None, Some(lower)] => cell.set_char('▄').set_fg(lower),
            };
        }
    }
}
