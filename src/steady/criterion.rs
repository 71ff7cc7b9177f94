//! fio's test for steady state, on a figure of each of the last seconds.

use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

/// A shorter part of a second would stretch the range of the samples.
pub const SHORTEST_SAMPLE: Nanos = Nanos::millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SteadyFigure {
    Iops,
    Bandwidth,
    Latency,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteadyCriterion {
    /// As in `iops_slope`.
    pub name: String,
    pub figure: SteadyFigure,
    /// Otherwise it is on the greatest distance from the mean.
    pub is_on_slope: bool,
    /// In IOPS, bytes a second or nanoseconds, unless it is a percentage of the mean.
    pub limit: f64,
    pub is_percent: bool,
    pub ramp: Nanos,
    pub window: Nanos,
}

#[derive(Clone, Copy, Default)]
pub struct CriterionResult {
    /// As in fio's, the one that the criterion is not on is zero. So are both, until the window is full.
    pub slope: f64,
    pub deviation: f64,
    /// In the unit of the limit.
    pub measured: f64,
    pub is_met: bool,
}

impl SteadyCriterion {
    pub fn seconds(&self) -> usize {
        (self.window.as_secs() as usize).max(1)
    }

    /// `values` are its figure in the latest [`Self::seconds`], or in all if there are fewer.
    pub fn measure(&self, values: &[f64]) -> CriterionResult {
        let mut result = CriterionResult::default();
        let mean = values.mean();
        if values.len() < self.seconds() || mean == 0.0 {
            return result;
        }
        if !self.is_on_slope {
            result.deviation = values.iter().map(|value| (value - mean).abs()).fold(0.0, f64::max);
        } else if values.len() > 1 {
            let places: Vec<f64> = (0..values.len()).map(|place| place as f64).collect();
            result.slope = places.iter().covariance(values.iter()) / places.iter().variance();
        }
        result.measured = if self.is_on_slope { result.slope } else { result.deviation };
        if self.is_percent {
            result.measured *= 100.0 / mean;
        }
        result.is_met = result.measured.abs() < self.limit;
        result
    }
}
