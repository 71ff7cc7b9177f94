//! Holds a running segment's seconds to the criteria that its fio jobs have for steady state.

use crate::load::Metric;
use crate::plan::JobCriterion;
use crate::stats::Totals;
use crate::steady::{SHORTEST_SAMPLE, SteadyFigure};
use std::collections::VecDeque;

pub struct CriterionWatch {
    job: JobCriterion,
    values: VecDeque<f64>,
    /// The job's own time or work is over, so nothing waits for it.
    has_ended: bool,
    is_met: bool,
}

impl CriterionWatch {
    pub fn new(job: &JobCriterion) -> Self {
        Self { job: job.clone(), values: VecDeque::new(), has_ended: false, is_met: false }
    }

    pub fn add_second(&mut self, all: &Totals) {
        let streams = all.streams.get(self.job.streams.clone()).unwrap_or_default().to_vec();
        let absent = streams.iter().map(|tally| tally.absent).min().unwrap_or_default();
        let own = Totals { span: all.span - absent, streams, ..Totals::default() };
        if own.span <= SHORTEST_SAMPLE {
            self.has_ended = !self.values.is_empty();
            return;
        }
        let criterion = &self.job.criterion;
        self.values.push_back(match criterion.figure {
            SteadyFigure::Iops => own.iops(),
            SteadyFigure::Bandwidth => own.bytes_per_s(),
            SteadyFigure::Latency => Metric::Mean.of(&own).unwrap_or_default() * 1e3,
        });
        if self.values.len() > criterion.seconds() {
            self.values.pop_front();
        }
        self.is_met = criterion.measure(self.values.make_contiguous()).is_met;
    }

    pub fn lets_step_end(&self) -> bool {
        self.is_met || self.has_ended
    }
}
