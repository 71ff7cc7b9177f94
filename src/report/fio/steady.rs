//! fio's criterion for steady state, worked out from the last seconds of a job.

use super::figures::SummedSecond;
use crate::steady::{CriterionResult, SteadyCriterion, SteadyFigure};

fn figure_of(second: &SummedSecond, figure: SteadyFigure) -> f64 {
    match figure {
        SteadyFigure::Iops => second.iops,
        SteadyFigure::Bandwidth => second.kib_per_s * 1024.0,
        SteadyFigure::Latency => second.completion_ns(),
    }
}

pub struct SteadyWindow<'a> {
    pub criterion: &'a SteadyCriterion,
    seconds: Vec<SummedSecond>,
    pub result: CriterionResult,
}

impl<'a> SteadyWindow<'a> {
    pub fn of(criterion: &'a SteadyCriterion, all: &[SummedSecond]) -> Self {
        let seconds = all[all.len().saturating_sub(criterion.seconds())..].to_vec();
        let values: Vec<f64> = seconds.iter().map(|second| figure_of(second, criterion.figure)).collect();
        Self { criterion, seconds, result: criterion.measure(&values) }
    }

    pub fn each(&self, figure: SteadyFigure) -> Vec<u64> {
        self.seconds.iter().map(|second| figure_of(second, figure).round() as u64).collect()
    }

    pub fn mean(&self, figure: SteadyFigure) -> u64 {
        self.each(figure).iter().sum::<u64>() / self.seconds.len().max(1) as u64
    }

    pub fn unit(&self) -> &'static str {
        if self.criterion.is_percent { "%" } else { "" }
    }
}
