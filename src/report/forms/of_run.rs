//! The forms that a run writes at its end, whether or not it is recorded.

use super::FormPaths;
use crate::record::{Entry, Record};
use crate::report::Report;
use crate::report::document::{Document, FINE_LIMIT};
use crate::timeline::{IntervalPoint, Timeline};

pub struct RunForms {
    paths: FormPaths,
    /// Each target's, while the run is short enough to be drawn from them. A timeline keeps only the latest.
    seconds: Vec<Vec<IntervalPoint>>,
    pub for_stdout: Option<String>,
}

impl RunForms {
    pub fn new(paths: FormPaths) -> Self {
        Self { paths, seconds: Vec::new(), for_stdout: None }
    }

    pub fn is_asked(&self) -> bool {
        !self.paths.is_empty()
    }

    pub fn tell(&mut self, timeline: &Timeline, entry: &Entry) {
        let (Record::Second(second), Some(target)) = (&entry.record, entry.target) else { return };
        // A resumed run has not seen its earlier seconds.
        if !self.is_asked() || timeline.now > FINE_LIMIT || !timeline.resumed.is_empty() {
            return self.seconds.clear();
        }
        self.seconds.resize(timeline.targets.len(), Vec::new());
        self.seconds[target].push(IntervalPoint::of(second));
    }

    /// Says what could not be written.
    pub fn finish(&mut self, timeline: &Timeline) -> Vec<String> {
        let report = Report::of(&[timeline]);
        match Document::of(&report, |subject| {
            Ok(self.seconds.get(subject.target).cloned().unwrap_or_default())
        }) {
            Ok(document) => {
                let written = self.paths.write(document);
                self.for_stdout = written.for_stdout;
                written.failures
            }
            Err(error) => vec![format!("{error:#}")],
        }
    }
}
