//! A bar for each load.

use super::plot::{axis_of, ink_of, on_axis};
use super::points::TestPoint;
use super::{Drawing, Picture, Stage, name_of, titled};
use crate::chart::{Axis, ColorRole};
use crate::figures::Gathered;
use crate::load::Metric;
use crate::record::{ChartSpec, Table};
use crate::units::show;

const MOST_LOADS: usize = 24;

pub struct Bar {
    /// Empty where it is the only one of its load.
    pub name: String,
    pub ink: ColorRole,
    /// On the chart's axis.
    pub value: f64,
    pub shown: String,
}

pub struct BarChart {
    pub axis: Axis,
    /// Each load's name and its bars.
    pub loads: Vec<(String, Vec<Bar>)>,
}

fn picture(
    stage: &Stage<'_, '_>,
    spec: &ChartSpec,
    by_entrant: &[Vec<TestPoint>],
    metrics: &[Metric],
) -> Option<Picture> {
    let mut by_load = Gathered::new();
    let mut names: Vec<String> = Vec::new();
    for (entrant, points) in stage.entrants.iter().zip(by_entrant) {
        for point in points.iter().take(MOST_LOADS) {
            for metric in metrics {
                let Some(value) = metric.of(&point.totals).filter(|value| *value > 0.0) else { continue };
                let (name, ink) = match metrics.len() {
                    _ if stage.is_of_several => {
                        (entrant.subject.name.clone(), ColorRole::nth(entrant.subject.place))
                    }
                    1 => (String::new(), point.ink),
                    _ => (metric.title().into(), ink_of(*metric)),
                };
                if !names.contains(&name) {
                    names.push(name.clone());
                }
                let shown = show::estimate_if(metric.is_estimated_in(&point.totals), metric.with_unit(value));
                let bar = Bar { name, ink, value: on_axis(Some(*metric), value), shown };
                by_load.add(point.name.clone(), bar);
            }
        }
    }
    let loads = by_load.lists;
    let metric = *metrics.first()?;
    let values: Vec<f64> = loads.iter().flat_map(|(_, bars)| bars).map(|bar| bar.value).collect();
    values.first()?;
    // A bar's length must stand for its figure, so only latencies are logarithmic.
    let reach = if metric.is_latency() { values } else { [values, vec![0.0]].concat() };
    let titles = names.iter().map(|name| if name.is_empty() { metric.title() } else { name });
    let mut table = Table::new(["load"].into_iter().chain(titles));
    for (load, bars) in &loads {
        let cell = |name: &String| {
            show::or_unknown(bars.iter().find(|bar| bar.name == *name), |bar| bar.shown.clone())
        };
        table.rows.push([load.clone()].into_iter().chain(names.iter().map(cell)).collect());
    }
    let title = titled(&name_of(metrics), spec.title.as_deref().unwrap_or_default());
    let axis = axis_of(Some(metric), &reach, 4);
    Some(Picture {
        title,
        drawing: Drawing::Bars(BarChart { axis, loads }),
        axes: [metric.quantity().into(), String::new()],
        table,
    })
}

pub fn pictures(stage: &Stage<'_, '_>, spec: &ChartSpec) -> Vec<Picture> {
    let by_entrant = stage.points(spec);
    stage.metrics(spec).filter_map(|metrics| picture(stage, spec, &by_entrant, metrics)).collect()
}
