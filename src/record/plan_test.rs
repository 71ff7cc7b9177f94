//! What a plan says of one of its tests, so that a screen or a report can draw it from the segments.

use crate::stats::Metric;
use serde::{Deserialize, Serialize};

/// One `[[step]]` table of a plan. It is recorded when its first step begins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanTest {
    /// As in its segments' places and in its findings.
    pub block: usize,
    /// The preset or file that it comes from, with that plan's title and purpose.
    pub plan: String,
    pub title: String,
    pub purpose: String,
    pub precondition: bool,
    pub quote: Quote,
    pub has_grid: bool,
    pub charts: Vec<ChartSpec>,
}

/// Which of a step's repeats stand for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quote {
    /// The last five, as in a steady-state window.
    Window,
    Best,
    #[default]
    #[serde(other)]
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartSpec {
    pub title: Option<String>,
    pub x: ChartX,
    /// One metric, or several latencies.
    pub y: Vec<Metric>,
    /// The key that has a line for each of its values. Each value of the other keys then has a chart.
    pub lines: Option<String>,
    /// Settings, or a label, that a step must have to be in it.
    pub at: Vec<(String, String)>,
    pub stream: Option<String>,
    /// A level to draw, in the unit of `y`.
    pub limit: Option<f64>,
}

impl ChartSpec {
    pub fn new(x: ChartX, y: &[Metric]) -> Self {
        Self { title: None, x, y: y.to_vec(), lines: None, at: Vec::new(), stream: None, limit: None }
    }
}

/// What goes along the bottom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChartX {
    /// A bar for each.
    Load,
    Key(String),
    /// The IOPS that each step achieved.
    Iops,
    Percentile,
    FlushPercentile,
    Time,
    Fills,
    Position,
}
