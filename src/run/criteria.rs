//! Holds a running segment's seconds to the criteria that its fio jobs have for steady state.

use crate::engine::WorkerReport;
use crate::load::{Metric, Stream};
use crate::plan::JobCriterion;
use crate::stats::{StreamStats, Totals};
use crate::steady::{SHORTEST_SAMPLE, SteadyFigure};
use std::collections::{BTreeMap, VecDeque};

pub struct CriterionWatch {
    job: JobCriterion,
    /// By the session's second, until that has its row.
    unwritten: BTreeMap<u64, StreamStats>,
    values: VecDeque<f64>,
    /// The job's own time or work is over, so nothing waits for it.
    has_ended: bool,
    is_met: bool,
}

impl CriterionWatch {
    pub fn new(job: &JobCriterion) -> Self {
        Self {
            job: job.clone(),
            unwritten: BTreeMap::new(),
            values: VecDeque::new(),
            has_ended: false,
            is_met: false,
        }
    }

    pub fn add_report(&mut self, second: u64, report: &WorkerReport, streams: &[Stream]) {
        if !self.job.streams.contains(&report.stream) {
            return;
        }
        let first_worker: usize = streams[..report.stream].iter().map(|stream| stream.threads as usize).sum();
        if self.job.clone.is_none_or(|clone| first_worker + clone == report.worker) {
            self.unwritten.entry(second).or_default().merge(&report.tally);
        }
    }

    /// `row` is of all the streams, and has the seconds before `next_second`.
    pub fn end_row(&mut self, row: &Totals, next_second: u64) {
        let later = self.unwritten.split_off(&next_second);
        let streams = std::mem::replace(&mut self.unwritten, later).into_values().collect();
        let span = self.job.streams.clone().map(|place| row.over_own_time(place).span).max();
        let own = Totals { span: span.unwrap_or_default(), streams, ..Totals::default() };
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
