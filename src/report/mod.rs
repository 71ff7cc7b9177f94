//! A session's results, for people and for programs.
//!
//! Each form reads a [`Report`]: [`text`] for a terminal, [`json`], [`csv`] and [`fio`] for programs, and [`html`] for a
//! browser. Those for people lead with the [`answer`], and then give the [`caveats`].

mod answer;
mod caveats;
pub mod csv;
pub mod fio;
pub mod html;
pub mod json;
pub mod live;
pub mod text;

use crate::compare::{Batch, Changes, Comparison, Subject};
use crate::timeline::{Timeline, tables};

/// One session or several, with what can be said of their targets together.
pub struct Report<'a> {
    timelines: Vec<&'a Timeline>,
    /// It has no rows where there is only one target.
    comparison: Comparison<'a>,
    batch: Option<Batch<'a>>,
    changes: Option<Changes>,
}

impl<'a> Report<'a> {
    pub fn of(timelines: &[&'a Timeline]) -> Self {
        Self::of_subjects(timelines, Subject::all(timelines))
    }

    /// With the first so many sessions against the rest.
    pub fn of_groups(timelines: &[&'a Timeline], sessions_in_first: usize) -> Self {
        let (subjects, in_first) = Changes::subjects(timelines, sessions_in_first);
        let mut report = Self::of_subjects(timelines, subjects);
        report.changes = Some(Changes::of(&report.comparison, in_first));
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
            if !titles.contains(&timeline.info.title.as_str()) {
                titles.push(&timeline.info.title);
            }
        }
        let what = if titles.len() > 3 { "several tests".into() } else { titles.join("; ") };
        match self.timelines.as_slice() {
            [only] => format!("{what}, {}", tables::date(only.info.started_unix_s)),
            several => format!("{what}, in {} sessions", several.len()),
        }
    }
}
