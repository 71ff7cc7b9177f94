//! Lays a chart out for the report's SVG. Colours are classes, so that one drawing serves light and dark.

use super::bars;
use crate::chart::picture::{Drawing, Picture};
use crate::chart::{Chart, Series, SeriesPoint, SeriesStyle, spikes};
use crate::units::{Bytes, show, text};
use std::fmt::Write;

const LEFT: f64 = 62.0;
const RIGHT: f64 = 22.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 24.0;
const TIP_RADIUS: f64 = 8.0;
const READOUTS: usize = 60;
pub const LETTER_WIDTH: f64 = 6.2;
const LINE_HEIGHT: f64 = 13.0;

#[derive(Clone)]
pub struct SvgPath {
    pub class: String,
    pub data: String,
}

#[derive(Clone)]
pub struct SvgText {
    pub class: String,
    pub x: i32,
    pub y: i32,
    pub text: String,
}

/// Puts a figure on an axis into words.
pub type Words<'a> = &'a dyn Fn(f64) -> String;

/// Where pointing shows some words.
#[derive(Clone)]
pub struct SvgTip {
    pub class: &'static str,
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
    pub text: String,
}

#[derive(Clone, Default)]
pub struct SvgFigure {
    pub title: String,
    /// What goes along the bottom, and up the side.
    pub axes: [String; 2],
    /// The file that it has to itself, if any.
    pub file: Option<String>,
    pub width: u32,
    pub height: u32,
    pub paths: Vec<SvgPath>,
    pub words: Vec<SvgText>,
    pub tips: Vec<SvgTip>,
    /// Class and name.
    pub legend: Vec<(String, String)>,
}

impl SvgFigure {
    pub fn new(title: impl Into<String>, axes: [&str; 2], chart: &Chart, width: u32, height: u32) -> Self {
        let mut figure =
            Self { title: title.into(), axes: axes.map(String::from), width, height, ..Self::default() };
        figure.grid(chart);
        for series in &chart.series {
            figure.series(chart, series);
            if !series.name.is_empty() && !series.is_empty() {
                figure.legend.push((series.ink.class(), series.name.clone()));
            }
        }
        figure.notes(chart);
        figure
    }

    pub fn of_picture(picture: &Picture, width: u32) -> Self {
        match &picture.drawing {
            Drawing::Bars(chart) => {
                Self { axes: picture.axes.clone(), ..bars::figure(picture.title.clone(), chart, width) }
            }
            Drawing::Lines(chart, tips) if tips.is_empty() => {
                Self { title: picture.title.clone(), ..Self::of_map(chart, width) }
            }
            Drawing::Lines(chart, tips) => {
                let mut figure =
                    Self::new(&picture.title, [&picture.axes[0], &picture.axes[1]], chart, width, 280);
                for tip in tips {
                    figure.tip_at(chart, tip.x, tip.y, tip.text.clone());
                }
                figure
            }
        }
    }

    pub fn is_wide(&self) -> bool {
        self.width == super::figures::WIDE
    }

    pub fn of_map(chart: &Chart, width: u32) -> Self {
        let position = |offset: f64| format!("at {}", Bytes(offset as u64));
        Self::new("Latency by position", spikes::AXES_OF_MAP, chart, width, 220).with_readout(
            chart,
            &position,
            &show::latency,
        )
    }

    fn tip_at(&mut self, chart: &Chart, x: f64, y: f64, text: String) {
        let left = (self.x(chart, x) - TIP_RADIUS).round() as i32;
        let top = (self.y(chart, y) - TIP_RADIUS).round() as i32;
        let side = (2.0 * TIP_RADIUS) as i32;
        self.tips.push(SvgTip { class: "tip dot", x: left, y: top, width: side, height: side, text });
    }

    pub fn with_tips_at_dots(mut self, chart: &Chart, x_words: Words<'_>, y_words: Words<'_>) -> Self {
        for series in &chart.series {
            for dot in series.dots() {
                let text = format!("{} at {}: {}", series.name, x_words(dot.x), y_words(dot.y));
                self.tip_at(chart, dot.x, dot.y, text);
            }
        }
        self
    }

    /// For lines with too many points to aim at: each upright strip shows the highest of each line within it.
    pub fn with_readout(mut self, chart: &Chart, x_words: Words<'_>, y_words: Words<'_>) -> Self {
        let mut strips: Vec<Option<String>> = vec![None; READOUTS];
        for series in chart.series.iter().rev().filter(|series| series.shape != SeriesStyle::Dashed) {
            let mut highest: Vec<Option<&SeriesPoint>> = vec![None; READOUTS];
            for dot in series.dots() {
                let strip = ((chart.x.scale.place(dot.x) * READOUTS as f64) as usize).min(READOUTS - 1);
                if highest[strip].is_none_or(|known| dot.y > known.y) {
                    highest[strip] = Some(dot);
                }
            }
            for (strip, dot) in strips.iter_mut().zip(highest) {
                if let Some(dot) = dot {
                    let text = strip.get_or_insert_with(|| x_words(dot.x));
                    let _ = write!(text, "\n{} {}", series.name, y_words(dot.y));
                }
            }
        }
        let width = (f64::from(self.width) - LEFT - RIGHT) / READOUTS as f64;
        let height = (f64::from(self.height) - TOP - BOTTOM) as i32;
        for (place, text) in strips.into_iter().enumerate() {
            let Some(text) = text else { continue };
            let x = (LEFT + place as f64 * width) as i32;
            self.tips.push(SvgTip {
                class: "tip",
                x,
                y: TOP as i32,
                width: width.ceil() as i32,
                height,
                text,
            });
        }
        self
    }

    fn x(&self, chart: &Chart, value: f64) -> f64 {
        LEFT + chart.x.scale.place(value) * (f64::from(self.width) - LEFT - RIGHT)
    }

    fn y(&self, chart: &Chart, value: f64) -> f64 {
        TOP + (1.0 - chart.y.scale.place(value)) * (f64::from(self.height) - TOP - BOTTOM)
    }

    pub fn path(&mut self, class: String, data: String) {
        self.paths.extend((!data.is_empty()).then_some(SvgPath { class, data }));
    }

    pub fn say(&mut self, class: String, x: f64, y: f64, text: &str) {
        self.words.push(SvgText { class, x: x.round() as i32, y: y.round() as i32, text: text.into() });
    }

    fn grid(&mut self, chart: &Chart) {
        let right = f64::from(self.width) - RIGHT;
        let floor = f64::from(self.height) - BOTTOM;
        let mut grid = String::new();
        for (value, label) in &chart.y.labels {
            let y = self.y(chart, *value);
            let _ = write!(grid, "M{LEFT} {y:.1}H{right}");
            self.say("faint end".into(), LEFT - 7.0, y + 4.0, label);
        }
        let widest = chart.x.labels.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
        let needed = (widest as f64 * LETTER_WIDTH + 12.0) * chart.x.labels.len() as f64;
        for (value, label) in
            chart.x.labels.iter().step_by((needed / (right - LEFT)).ceil().max(1.0) as usize)
        {
            let x = self.x(chart, *value);
            let _ = write!(grid, "M{x:.1} {floor}v5");
            self.say("faint middle".into(), x, floor + 18.0, label);
        }
        self.path("grid".into(), grid);
    }

    fn series(&mut self, chart: &Chart, series: &Series) {
        let ink = series.ink.class();
        let floor = f64::from(self.height) - BOTTOM;
        let through = |run: &[SeriesPoint], y: fn(&SeriesPoint) -> f64| -> String {
            run.iter()
                .map(|dot| format!("{:.1} {:.1} ", self.x(chart, dot.x), self.y(chart, y(dot))))
                .collect()
        };
        let mut line = String::new();
        let mut area = String::new();
        let mut spread = String::new();
        let mut marks = String::new();
        let mut crosses = String::new();
        for run in series.runs.iter().filter(|run| !run.is_empty()) {
            let _ = write!(line, "M{}h0", through(run, |dot| dot.y));
            if series.shape == SeriesStyle::Area {
                let _ = write!(
                    area,
                    "M{:.1} {floor} {}V{floor}Z",
                    self.x(chart, run[0].x),
                    through(run, |dot| dot.low)
                );
            }
            for dot in run {
                let x = self.x(chart, dot.x);
                let low = self.y(chart, dot.low);
                let high = self.y(chart, dot.high);
                if low - high > 1.5 {
                    spread += &format!("M{x:.1} {low:.1}V{high:.1}");
                }
                match series.shape {
                    SeriesStyle::Marked('✗') => {
                        crosses += &format!("M{:.1} {:.1}l10 10m0-10l-10 10", x - 5.0, low - 5.0);
                    }
                    SeriesStyle::Marked(_) => marks += &format!("M{x:.1} {low:.1}h0"),
                    _ => {}
                }
            }
        }
        let stroke = if series.shape == SeriesStyle::Dashed { "line dashed" } else { "line" };
        for (class, data) in
            [("area", area), ("spread", spread), (stroke, line), ("marks", marks), ("line", crosses)]
        {
            self.path(format!("{ink} {class}"), data);
        }
    }

    fn notes(&mut self, chart: &Chart) {
        let floor = f64::from(self.height) - BOTTOM;
        let mut taken = Vec::<(f64, f64, f64)>::new();
        for note in &chart.notes {
            let x = self.x(chart, note.x);
            let words = text::clipped(&note.text, 48);
            if note.y.is_none() {
                self.path(format!("{} mark", note.ink.class()), format!("M{x:.1} {TOP}V{floor}"));
            }
            let width = words.chars().count() as f64 * LETTER_WIDTH;
            let left = if x + width + 4.0 > f64::from(self.width) { x - width - 4.0 } else { x + 4.0 };
            let rows = note.y.map_or([1.0, 2.0, 3.0].map(|row| TOP + row * LINE_HEIGHT - 2.0), |y| {
                [16.0, -8.0, 29.0].map(|shift| self.y(chart, y) + shift)
            });
            let free = |y: &f64| {
                *y < floor
                    && !taken.iter().any(|(from, to, row)| {
                        (row - y).abs() < LINE_HEIGHT - 1.0 && left < *to && left + width > *from
                    })
            };
            if width > 0.0
                && let Some(y) = rows.into_iter().find(free)
            {
                taken.push((left, left + width + 4.0, y));
                self.say(format!("{} halo", note.ink.class()), left, y, &words);
            }
        }
    }
}
