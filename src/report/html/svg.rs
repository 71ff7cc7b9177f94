//! Lays a chart out for the report's SVG. Colours are classes, so that one drawing serves light and dark.

use crate::chart::{Chart, Series, SeriesPoint, SeriesStyle};
use crate::units::text;
use std::fmt::Write;

const LEFT: f64 = 62.0;
const RIGHT: f64 = 22.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 24.0;
const LETTER_WIDTH: f64 = 6.2;
const LINE_HEIGHT: f64 = 13.0;

pub struct SvgPath {
    pub class: String,
    pub data: String,
}

pub struct SvgText {
    pub class: String,
    pub x: i32,
    pub y: i32,
    pub text: String,
}

pub struct SvgFigure {
    pub title: String,
    pub width: u32,
    pub height: u32,
    pub paths: Vec<SvgPath>,
    pub words: Vec<SvgText>,
    /// Class and name.
    pub legend: Vec<(String, String)>,
}

impl SvgFigure {
    pub fn new(title: impl Into<String>, chart: &Chart, width: u32, height: u32) -> Self {
        let named =
            chart.series.iter().filter(|series| !series.name.is_empty() && series.dots().next().is_some());
        let legend = named.map(|series| (series.ink.class(), series.name.clone())).collect();
        let mut figure =
            Self { title: title.into(), width, height, paths: Vec::new(), words: Vec::new(), legend };
        figure.axes(chart);
        for series in &chart.series {
            figure.series(chart, series);
        }
        figure.notes(chart);
        figure
    }

    fn x(&self, chart: &Chart, value: f64) -> f64 {
        LEFT + chart.x.scale.place(value) * (f64::from(self.width) - LEFT - RIGHT)
    }

    fn y(&self, chart: &Chart, value: f64) -> f64 {
        TOP + (1.0 - chart.y.scale.place(value)) * (f64::from(self.height) - TOP - BOTTOM)
    }

    fn path(&mut self, class: String, data: String) {
        self.paths.extend((!data.is_empty()).then_some(SvgPath { class, data }));
    }

    fn say(&mut self, class: String, x: f64, y: f64, text: &str) {
        self.words.push(SvgText { class, x: x.round() as i32, y: y.round() as i32, text: text.into() });
    }

    fn axes(&mut self, chart: &Chart) {
        let right = f64::from(self.width) - RIGHT;
        let floor = f64::from(self.height) - BOTTOM;
        let mut grid = String::new();
        for (value, label) in &chart.y.labels {
            let y = self.y(chart, *value);
            let _ = write!(grid, "M{LEFT} {y:.1}H{right}");
            self.say("faint end".into(), LEFT - 7.0, y + 4.0, label);
        }
        for (value, label) in &chart.x.labels {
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
                let _ = if low - high > 1.5 { write!(spread, "M{x:.1} {low:.1}V{high:.1}") } else { Ok(()) };
                let _ = if matches!(series.shape, SeriesStyle::Marked(_)) {
                    write!(marks, "M{x:.1} {low:.1}h0")
                } else {
                    Ok(())
                };
            }
        }
        let stroke = if series.shape == SeriesStyle::Dashed { "line dashed" } else { "line" };
        for (class, data) in [("area", area), ("spread", spread), (stroke, line), ("marks", marks)] {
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
