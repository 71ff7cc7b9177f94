//! A test's own pictures, as its plan asks for them, with a line or a bar for each drive.
//!
//! [`points`] finds a test's steps and the keys in which they differ. [`sweeps`] and [`over_time`] make lines of them,
//! [`findings`] of what a test concluded, and [`trend`] of runs by their date.
//! [`plot`] puts any such lines on axes, and [`bars`] does so for bars.

mod bars;
mod findings;
mod over_time;
mod plot;
mod points;
mod sweeps;
pub mod trend;

pub use bars::BarChart;

use super::{Chart, spikes};
use crate::compare::Subject;
use crate::figures::StepFigures;
use crate::load::Metric;
use crate::record::{ChartSpec, ChartX, PlanTest, SegmentKind, Table};
use crate::timeline::TargetHistory;
use crate::units::Nanos;
use plot::Line;
use points::TestPoint;
use std::collections::HashMap;

/// Past this many, a test's pictures are no help.
const PICTURE_LIMIT: usize = 32;

/// Words for a point, for whoever points at it.
pub struct Tip {
    pub x: f64,
    pub y: f64,
    pub text: String,
}

pub enum Drawing {
    Lines(Chart, Vec<Tip>),
    Bars(BarChart),
}

pub struct Picture {
    pub title: String,
    pub drawing: Drawing,
    /// What goes along the bottom, and up the side.
    pub axes: [String; 2],
    /// The same figures. It has no rows where there are too many to read.
    pub table: Table,
}

/// One drive's part in a test.
pub struct Entrant<'a> {
    pub subject: Subject<'a>,
    /// `None` for the loads that belong to no test.
    pub block: Option<usize>,
    pub steps: Vec<&'a StepFigures>,
}

/// One test, as each of the drives that came to it ran it.
pub struct SharedTest<'a> {
    pub test: &'a PlanTest,
    pub entrants: Vec<Entrant<'a>>,
    is_of_several: bool,
}

/// Its steps that have figures, under the block of their test.
fn steps_by_test(history: &TargetHistory) -> HashMap<Option<usize>, Vec<&StepFigures>> {
    let mut steps = HashMap::<_, Vec<_>>::new();
    for step in history.steps.iter().filter(|step| step.totals.span > Nanos::ZERO && !step.is_read_back()) {
        steps.entry(history.test_of(step).map(|test| test.block)).or_default().push(step);
    }
    steps
}

impl<'a> SharedTest<'a> {
    /// All but the preconditioning, in the order in which they ran.
    pub fn all(subjects: &[Subject<'a>]) -> Vec<Self> {
        let mut tests: Vec<Self> = Vec::new();
        // A test's block may differ between drives, as only some need a fill, so it goes by its place in its plan.
        let mut places = HashMap::<(&str, usize), Vec<usize>>::new();
        for subject in subjects {
            let mut steps = steps_by_test(subject.history);
            let mut counts = HashMap::<&str, usize>::new();
            for test in subject.history.tests.iter().filter(|test| !test.precondition) {
                let count = counts.entry(&test.plan).or_default();
                *count += 1;
                let known = places.entry((&test.plan, *count)).or_default();
                let alike = known.iter().copied().find(|place| tests[*place].test.charts == test.charts);
                let place = alike.unwrap_or(tests.len());
                if place == tests.len() {
                    known.push(place);
                    tests.push(Self { test, entrants: Vec::new(), is_of_several: subjects.len() > 1 });
                }
                let block = Some(test.block);
                let steps = steps.remove(&block).unwrap_or_default();
                tests[place].entrants.push(Entrant { subject: subject.clone(), block, steps });
            }
        }
        tests
    }

    pub fn is_of(&self, history: &TargetHistory, block: usize) -> bool {
        let is_it = |entrant: &Entrant<'_>| {
            std::ptr::eq(entrant.subject.history, history) && entrant.block == Some(block)
        };
        self.entrants.iter().any(is_it)
    }

    /// `steps` is about how many a y axis gets.
    pub fn pictures(&self, steps: usize) -> Vec<Picture> {
        let stage = Stage { entrants: &self.entrants, is_of_several: self.is_of_several, steps };
        let mut pictures = Vec::new();
        for spec in &self.test.charts {
            pictures.extend(stage.draw(spec));
        }
        pictures.extend(findings::pictures(&stage));
        pictures.truncate(PICTURE_LIMIT);
        pictures
    }
}

/// Of the loads that belong to no test, such as those from flags and dials.
pub fn of_other_loads(subjects: &[Subject<'_>], steps: usize) -> Vec<Picture> {
    const MOST_LOADS: usize = 8;
    let mut entrants = Vec::new();
    for subject in subjects {
        let steps = subject.history.loads().filter(|step| subject.history.test_of(step).is_none()).collect();
        entrants.push(Entrant { subject: subject.clone(), block: None, steps });
    }
    let bars = ChartSpec::new(ChartX::Load, &[Metric::Iops]);
    let stage = Stage { entrants: &entrants, is_of_several: subjects.len() > 1, steps };
    let loads = stage.points(&bars).iter().map(Vec::len).max().unwrap_or(0);
    let mut pictures = Vec::new();
    let steps = || entrants.iter().flat_map(|entrant| &entrant.steps);
    if steps()
        .any(|step| step.cliff.is_some() || step.first.goal.steady || step.first.action == SegmentKind::Watch)
    {
        let is_in_bytes = steps().any(|step| step.cliff.is_some_and(|cliff| cliff.io_bytes.is_some()));
        pictures.extend(stage.draw(&ChartSpec::new(
            ChartX::Time,
            &[if is_in_bytes { Metric::Bandwidth } else { Metric::Iops }],
        )));
    }
    if loads <= MOST_LOADS {
        if loads > 1 || stage.is_of_several {
            pictures.extend(stage.draw(&bars));
        }
        pictures.extend(stage.draw(&ChartSpec::new(ChartX::Percentile, &[])));
    }
    pictures
}

/// Who is in a picture, and how much room it has.
struct Stage<'s, 'a> {
    entrants: &'s [Entrant<'a>],
    /// Colours then tell drives apart, so anything else needs a picture of its own.
    is_of_several: bool,
    steps: usize,
}

impl Stage<'_, '_> {
    fn draw(&self, spec: &ChartSpec) -> Vec<Picture> {
        match &spec.x {
            ChartX::Load => bars::pictures(self, spec),
            ChartX::Key(_) | ChartX::Iops => sweeps::pictures(self, spec),
            ChartX::Percentile | ChartX::FlushPercentile => sweeps::percentiles(self, spec),
            ChartX::Time | ChartX::Fills | ChartX::Written => over_time::pictures(self, spec),
            ChartX::Position => self.entrants.iter().filter_map(|entrant| self.map(entrant)).collect(),
        }
    }

    /// The metrics of each picture.
    fn metrics<'c>(&self, spec: &'c ChartSpec) -> impl Iterator<Item = &'c [Metric]> {
        spec.y.chunks(if self.is_of_several { 1 } else { spec.y.len().max(1) })
    }

    /// For each entrant.
    fn points(&self, spec: &ChartSpec) -> Vec<Vec<TestPoint>> {
        self.entrants.iter().map(|entrant| points::of(entrant, spec)).collect()
    }

    /// `alone` is the line that it has where it is the only drive.
    fn line(&self, entrant: &Entrant<'_>, alone: Line) -> Line {
        if self.is_of_several { Line::of_drive(&entrant.subject) } else { alone }
    }

    fn map(&self, Entrant { subject, steps, .. }: &Entrant<'_>) -> Option<Picture> {
        let whole = subject.history.map.as_ref()?;
        let scan = steps.iter().rev().find_map(|step| whole.of_scan(step.first.step));
        let chart = spikes::map(scan.unwrap_or(whole));
        let whose = if self.is_of_several { subject.name.clone() } else { String::new() };
        let drawing = Drawing::Lines(chart, Vec::new());
        Some(Picture {
            title: titled(
                if scan.is_some() { "Latency by position" } else { "Latency by position, over all steps" },
                &whose,
            ),
            drawing,
            axes: spikes::AXES_OF_MAP.map(String::from),
            table: Table::default(),
        })
    }
}

/// `context` is what the picture's points have in common, where others differ in it.
fn titled(what: &str, context: &str) -> String {
    let mut title = what.to_owned();
    // A percentile's p stays small.
    if !title.starts_with("p5")
        && !title.starts_with("p9")
        && let Some(first) = title.get_mut(..1)
    {
        first.make_ascii_uppercase();
    }
    if context.is_empty() { title } else { format!("{title}: {context}") }
}

fn name_of(metrics: &[Metric]) -> String {
    match metrics {
        [Metric::MbPerS] => "bandwidth in MB/s".into(),
        [only] if only.is_latency() && *only != Metric::ResponseP99 => format!("{} latency", only.title()),
        [only] => only.title().into(),
        _ => "latency".into(),
    }
}
