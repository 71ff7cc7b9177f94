//! A comparison as tables, with the spread that it has.

use super::outliers::median;
use super::{ComparedLoad, Comparison, Subject};
use crate::figures::LoadFigures;
use crate::load::Metric::{self, Bandwidth, FlushP99, Iops, Mean, P99, P99_9, Watts};
use crate::record::Table;
use crate::timeline::tables;
use crate::units::show;

/// More subjects than this do not fit across a page.
const MOST_ACROSS: usize = 4;

pub const EVERY_FIGURE: &[Metric] = &[Iops, Bandwidth, Mean, P99, P99_9, FlushP99, Watts];

fn with_spread(runs: &LoadFigures<'_>, metric: Metric) -> String {
    let cell = metric.cell(&runs.totals);
    match runs.range(metric) {
        Some((low, high)) if high > 0.0 => {
            format!("{cell} ±{:.0}%", ((high - low) / (high + low) * 100.0).ceil())
        }
        _ => cell,
    }
}

fn change(first: &LoadFigures<'_>, other: &LoadFigures<'_>, metric: Metric) -> Option<String> {
    let change = show::change(metric.measured_in(&first.totals)?, metric.measured_in(&other.totals)?);
    let ranges = first.range(metric).zip(other.range(metric));
    let overlap = ranges.is_some_and(|(first, other)| first.0 <= other.1 && other.0 <= first.1);
    Some(if overlap { format!("~{change}") } else { change })
}

impl Comparison<'_> {
    pub fn legend(&self) -> Table {
        let mut table = Table::new(["", "target", "run", "started", "tags"]);
        for Subject { name, timeline, history, .. } in &self.subjects {
            let started = tables::date(timeline.info.started_unix_s);
            let plan = timeline.info.plan.clone();
            let tags = timeline.info.labels.describe_tags();
            table.rows.push(vec![name.clone(), tables::target(history), plan, started, tags]);
        }
        table.without_empty_columns()
    }

    fn fits_across(&self) -> bool {
        self.subjects.len() <= MOST_ACROSS
    }

    pub(super) fn rows_with(&self, metric: Metric) -> impl DoubleEndedIterator<Item = &ComparedLoad<'_>> {
        self.rows.iter().filter(move |row| row.values(metric).iter().any(|value| *value > Some(0.0)))
    }

    /// Each subject's figure, with its change from the first one's.
    fn across(&self, metric: Metric) -> Table {
        let mut table = Table::new([metric.title()]);
        for subject in &self.subjects {
            table.columns.push(subject.name.clone());
            if subject.place > 0 {
                table.columns.push("change".into());
            }
        }
        for row in self.rows_with(metric) {
            let mut cells = vec![row.load.clone()];
            for (place, runs) in row.runs.iter().enumerate() {
                cells.push(show::or_unknown(runs.as_ref(), |runs| with_spread(runs, metric)));
                if place > 0 {
                    let both = row.runs[0].as_ref().zip(runs.as_ref());
                    cells.push(
                        both.and_then(|(first, other)| change(first, other, metric)).unwrap_or_default(),
                    );
                }
            }
            table.rows.push(cells);
        }
        table
    }

    /// The median of the subjects, and those at each end.
    fn ends(&self, metric: Metric) -> Table {
        let mut table = Table::new([metric.title(), "median", "lowest", "", "highest", ""]);
        for row in self.rows_with(metric) {
            let mut figures: Vec<(f64, &Subject<'_>)> = Vec::new();
            for (value, subject) in row.values(metric).into_iter().zip(&self.subjects) {
                figures.extend(value.map(|value| (value, subject)));
            }
            figures.sort_by(|a, b| a.0.total_cmp(&b.0));
            let middle = median(&figures.iter().map(|(value, _)| *value).collect::<Vec<_>>());
            let mut cells = vec![row.load.clone(), metric.show(middle)];
            for (value, subject) in [figures[0], figures[figures.len() - 1]] {
                cells.push(metric.show(value));
                cells.push(format!("{} {}", subject.name, show::change(middle, value)));
            }
            table.rows.push(cells);
        }
        table
    }

    /// One for each of these figures that anybody measured.
    pub fn tables(&self, metrics: &[Metric]) -> Vec<Table> {
        let table =
            |metric: &Metric| if self.fits_across() { self.across(*metric) } else { self.ends(*metric) };
        metrics.iter().map(table).filter(|table| !table.rows.is_empty()).collect()
    }

    /// What there is to hold a difference against.
    pub fn describe_spread(&self) -> &'static str {
        let has_spread =
            |row: &ComparedLoad<'_>| row.runs.iter().flatten().any(|runs| runs.repeats.len() > 1);
        if !self.fits_across() {
            "Each change is from the median. One run of a drive cannot say whether its difference is real; --vs can."
        } else if self.rows.iter().any(has_spread) {
            "Each change is from the first. ± is half the range of a load's repeats, and ~ marks a change that lies within those ranges. A figure without ± has no spread."
        } else {
            "Each load ran once, so there is no spread to hold these changes against; --vs tells a real difference from noise."
        }
    }
}
