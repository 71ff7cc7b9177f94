//! A session's results, for people and for programs.
//!
//! Each form reads a [`Report`]: [`text`] for a terminal, [`json`], [`csv`] and [`fio`] for programs, and the [`forms`] that
//! are drawn from its [`document`]. Those for people lead with the [`answer`], and then give the [`caveats`].

mod answer;
mod caveats;
pub mod csv;
pub mod document;
pub mod fio;
pub mod forms;
pub mod io_model;
pub mod json;
pub mod live;
pub mod text;

use crate::compare::{Batch, Changes, Comparison, Gate, GateLimits, Groups, Subject, Trend};
use crate::record::Verdict;
use crate::timeline::{Timeline, tables};

/// As the name of a file, it stands for stdout.
pub const STDOUT: &str = "-";

/// One session or several, with what can be said of their targets together.
pub struct Report<'a> {
    timelines: Vec<&'a Timeline>,
    /// It has no rows where there is only one target.
    comparison: Comparison<'a>,
    batch: Option<Batch<'a>>,
    changes: Option<Changes>,
    gate: Option<Gate>,
    trend: Option<Trend<'a>>,
}

impl<'a> Report<'a> {
    pub fn of(timelines: &[&'a Timeline]) -> Self {
        Self::of_subjects(timelines, Subject::all(timelines))
    }

    /// With the first so many sessions against the rest.
    pub fn of_groups(
        timelines: &[&'a Timeline],
        sessions_in_first: usize,
        limits: Option<&GateLimits>,
    ) -> Self {
        let (groups, subjects) = Groups::of(timelines, sessions_in_first);
        let mut report = Self::of_subjects(timelines, subjects);
        if let Some(limits) = limits {
            let (gate, changes) = Gate::judge(&report.comparison, groups, limits);
            report.gate = Some(gate);
            report.changes = Some(changes);
        } else {
            report.changes = Some(Changes::of(&report.comparison, groups));
        }
        // The groups are meant to differ.
        for row in report.batch.iter_mut().flat_map(|batch| &mut batch.rows) {
            row.apart = None;
        }
        report
    }

    fn of_subjects(timelines: &[&'a Timeline], subjects: Vec<Subject<'a>>) -> Self {
        let is_batch = subjects.len() > 1;
        let comparison =
            if is_batch { Comparison::of(subjects) } else { Comparison { subjects, rows: Vec::new() } };
        Self {
            timelines: timelines.to_vec(),
            batch: is_batch.then(|| Batch::of(&comparison)),
            comparison,
            changes: None,
            gate: None,
            trend: None,
        }
    }

    pub fn add_trend(&mut self) {
        self.trend = Some(match self.batch {
            Some(_) => Trend::of(&self.comparison),
            None => Trend::of(&Comparison::of(self.subjects().to_vec())),
        });
    }

    pub fn gate(&self) -> Option<&Gate> {
        self.gate.as_ref()
    }

    /// That of its gate, or else of its batch or its one drive.
    fn verdict(&self) -> Option<Verdict> {
        match (&self.gate, &self.batch) {
            (Some(gate), _) => Some(gate.verdict()),
            (None, Some(batch)) => batch.verdict(),
            (None, None) => self.subjects().first()?.history.verdict(),
        }
    }

    /// Its trend, where that is all that was asked for.
    fn only_trend(&self) -> Option<&Trend<'a>> {
        if self.changes.is_none() { self.trend.as_ref() } else { None }
    }

    /// Those that its verdict is on, which the baseline of a gate is not.
    fn judged_subjects(&self) -> &[Subject<'a>] {
        match (&self.gate, &self.changes) {
            (Some(_), Some(changes)) => &self.subjects()[changes.groups.in_first..],
            _ => self.subjects(),
        }
    }

    fn subjects(&self) -> &[Subject<'a>] {
        &self.comparison.subjects
    }

    /// Its drives each did work of their own, which is no ground to compare them.
    fn is_one_watch(&self) -> bool {
        matches!(self.timelines.as_slice(), [only] if only.is_watch())
    }

    fn is_outlier(&self, place: usize) -> bool {
        self.batch.as_ref().is_some_and(|batch| batch.rows[place].apart.is_some())
    }

    /// What was run, and when.
    fn title(&self) -> String {
        let mut titles: Vec<&str> = Vec::new();
        for timeline in &self.timelines {
            if !titles.contains(&timeline.info.plan.as_str()) {
                titles.push(&timeline.info.plan);
            }
        }
        let what = if titles.len() > 3 { "several tests".into() } else { titles.join("; ") };
        match self.timelines.as_slice() {
            [only] => tables::run(only),
            several => format!("{what}, in {} sessions", several.len()),
        }
    }
}
