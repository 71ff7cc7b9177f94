//! What a plan says of one of its tests, so that a screen or a report can draw it from the segments.

use crate::load::{Metric, Stream};
use crate::nvme::pages::PowerState;
use crate::units::Percent;
use serde::{Deserialize, Serialize};

/// The [`PlanTest::terms`] of a test that has none of its own.
pub const USUAL_TERMS: u64 = 0;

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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prints_on_one_page: bool,
    /// Where the drive's own results choose its loads, a digest of the steps that they are chosen from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chosen_from: Option<u64>,
    /// Its plan runs it on every target.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unconditional: bool,
    /// A digest of any checks and ends that it asks for beyond the usual.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<u64>,
    /// The share of the peak at which its knee is, where it has a finding of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub knee_within: Option<Percent>,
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

/// Settings, or a label, that a step must have. With none, it takes every step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepSelector(pub Vec<(String, String)>);

impl StepSelector {
    pub fn takes(&self, label: &str, streams: &[Stream], power_state: Option<u8>) -> bool {
        self.0.iter().all(|(key, value)| match key.as_str() {
            "label" => {
                let names: Vec<&str> = streams.iter().map(|stream| stream.name.as_str()).collect();
                label.eq_ignore_ascii_case(value)
                    || (names.len() > 1 && names.join(" + ").eq_ignore_ascii_case(value))
            }
            "power_state" => PowerState::parse_number(value).is_ok_and(|number| power_state == Some(number)),
            _ => streams.iter().any(|stream| stream.has_setting(key, value)),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChartSpec {
    pub title: Option<String>,
    pub x: ChartX,
    /// One metric, or several latencies.
    pub y: Vec<Metric>,
    /// The key that has a line for each of its values. Each value of the other keys then has a chart.
    pub lines: Option<String>,
    pub at: StepSelector,
    pub stream: Option<String>,
    /// A level to draw, in the unit of `y`.
    pub limit: Option<f64>,
}

impl ChartSpec {
    pub fn new(x: ChartX, y: &[Metric]) -> Self {
        Self { x, y: y.to_vec(), ..Self::default() }
    }
}

/// What goes along the bottom.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChartX {
    /// A bar for each.
    #[default]
    Load,
    Key(String),
    /// The IOPS that each step achieved.
    Iops,
    Percentile,
    FlushPercentile,
    Time,
    Fills,
    /// Bytes written.
    Written,
    Position,
}
