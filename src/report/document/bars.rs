//! Lays bars out for the report's SVG: each load's name, and under it a bar for each figure or drive.

use super::svg::{LETTER_WIDTH, SvgFigure, SvgTip};
use crate::chart::picture::BarChart;
use std::fmt::Write;

const NAME_HEIGHT: f64 = 19.0;
const GAP: f64 = 6.0;
const AXIS_HEIGHT: f64 = 22.0;
/// For the figure at the end of the longest bar.
const RIGHT: f64 = 74.0;

pub fn figure(title: String, chart: &BarChart, width: u32) -> SvgFigure {
    let bars = || chart.loads.iter().flat_map(|(_, bars)| bars);
    let is_one_each = chart.loads.iter().all(|(_, bars)| bars.len() == 1);
    let pitch = if is_one_each { 20.0 } else { 13.0 };
    let floor = chart.loads.len() as f64 * (NAME_HEIGHT + GAP) + bars().count() as f64 * pitch;
    let longest_name = bars().map(|bar| bar.name.chars().count()).max().unwrap_or(0);
    let left = if longest_name == 0 { 4.0 } else { longest_name as f64 * LETTER_WIDTH + 12.0 };
    let x = |value: f64| left + chart.axis.scale.place(value) * (f64::from(width) - left - RIGHT);
    let mut figure = SvgFigure { title, width, height: (floor + AXIS_HEIGHT) as u32, ..SvgFigure::default() };
    let mut grid = String::new();
    for (place, (value, label)) in chart.axis.labels.iter().enumerate() {
        let _ = write!(grid, "M{:.1} {GAP}V{floor}", x(*value));
        figure.say(if place == 0 { "faint" } else { "faint middle" }.into(), x(*value), floor + 15.0, label);
    }
    figure.path("grid".into(), grid);
    let mut top = 0.0;
    for (load, bars) in &chart.loads {
        top += NAME_HEIGHT;
        figure.say("plain halo load".into(), left, top - 4.0, load);
        for bar in bars {
            let end = x(bar.value).max(left + 1.0);
            let baseline = top + pitch / 2.0 + 3.0;
            figure.path(
                format!("{} bar", bar.ink.class()),
                format!("M{left} {top}H{end:.1}v{}H{left}Z", pitch - 2.0),
            );
            figure.say("plain halo".into(), end + 5.0, baseline, &bar.shown);
            if !bar.name.is_empty() {
                figure.say("faint end".into(), left - 5.0, baseline, &bar.name);
            }
            let text = format!("{}: {}", [load.as_str(), &bar.name].join(" ").trim(), bar.shown);
            figure.tips.push(SvgTip {
                class: "tip",
                x: 0,
                y: top as i32,
                width: width as i32,
                height: pitch as i32,
                text,
            });
            top += pitch;
        }
        top += GAP;
    }
    figure
}
