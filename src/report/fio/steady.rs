//! fio's criterion for steady state, worked out from the last seconds of a job.

use super::figures::{CloneFigures, SHORTEST_SAMPLE, Sample};
use crate::plan::fio::{SteadyCriterion, SteadyFigure};
use crate::record::SegmentId;
use statrs::statistics::Statistics;
use std::collections::BTreeMap;

/// Of all the clones together.
#[derive(Clone, Copy, Default)]
struct SteadySecond {
    iops: f64,
    bytes_per_s: f64,
    all: Sample,
}

impl SteadySecond {
    fn figure(&self, figure: SteadyFigure) -> f64 {
        match figure {
            SteadyFigure::Iops => self.iops,
            SteadyFigure::Bandwidth => self.bytes_per_s,
            SteadyFigure::Latency => {
                (self.all.latency_sum_ns - self.all.submission_sum_ns) / self.all.ios.max(1) as f64
            }
        }
    }
}

#[derive(Default)]
pub struct JobSeconds(BTreeMap<u64, SteadySecond>);

impl JobSeconds {
    pub fn add(&mut self, clone: &CloneFigures, segments: &[SegmentId]) {
        for ((number, segment), second) in &clone.seconds {
            for (_, sample) in second.operations.iter() {
                if segments.contains(segment) && sample.span > SHORTEST_SAMPLE {
                    let sum = self.0.entry(*number).or_default();
                    sum.iops += sample.iops();
                    sum.bytes_per_s += sample.kib_per_s() * 1024.0;
                    sum.all.add(sample);
                }
            }
        }
    }
}

pub struct SteadyWindow<'a> {
    pub criterion: &'a SteadyCriterion,
    seconds: Vec<SteadySecond>,
    /// As in fio's, the one that the criterion is not on is zero. So are both, until the window is full.
    pub slope: f64,
    pub deviation: f64,
    /// In the unit of the limit.
    pub measured: f64,
    pub is_attained: bool,
}

impl<'a> SteadyWindow<'a> {
    pub fn of(criterion: &'a SteadyCriterion, all: &JobSeconds) -> Self {
        let length = (criterion.window.as_secs() as usize).max(1);
        let earlier = all.0.len().saturating_sub(length);
        let seconds: Vec<SteadySecond> = all.0.values().copied().skip(earlier).collect();
        let values: Vec<f64> = seconds.iter().map(|second| second.figure(criterion.figure)).collect();
        let mut window =
            Self { criterion, seconds, slope: 0.0, deviation: 0.0, measured: 0.0, is_attained: false };
        let mean = values.iter().mean();
        if values.len() < length || mean == 0.0 {
            return window;
        }
        if !criterion.is_on_slope {
            window.deviation = values.iter().map(|value| (value - mean).abs()).fold(0.0, f64::max);
        } else if length > 1 {
            let places: Vec<f64> = (0..length).map(|place| place as f64).collect();
            window.slope = places.iter().covariance(values.iter()) / places.iter().variance();
        }
        window.measured = if criterion.is_on_slope { window.slope } else { window.deviation };
        if criterion.is_percent {
            window.measured *= 100.0 / mean;
        }
        window.is_attained = window.measured.abs() < criterion.limit;
        window
    }

    pub fn each(&self, figure: SteadyFigure) -> Vec<u64> {
        self.seconds.iter().map(|second| second.figure(figure).round() as u64).collect()
    }

    pub fn mean(&self, figure: SteadyFigure) -> u64 {
        self.each(figure).iter().sum::<u64>() / self.seconds.len().max(1) as u64
    }

    pub fn unit(&self) -> &'static str {
        if self.criterion.is_percent { "%" } else { "" }
    }
}
