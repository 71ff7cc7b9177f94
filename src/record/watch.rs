//! What only a watch records.

use crate::units::Nanos;
use serde::{Deserialize, Serialize};

pub const CAPTURE_LIMIT: u64 = 100_000_000;
/// Above this, timing every I/O would take more than a few percent of one thread. docs/performance.md has the cost.
pub const SAMPLED_ABOVE_IOPS: f64 = 10_000.0;

/// Where a watch's figures come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WatchSource {
    /// They give counts and mean latency.
    #[default]
    Counters,
    /// Tracepoints, from issue to the driver until completion.
    Requests,
    /// Tracepoints, from entering a device that has no requests until completion.
    Bios,
    /// Of several devices, some of each kind.
    Mixed,
}

/// I/Os in the order in which they were issued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackedIos {
    pub start: Nanos,
    pub count: u64,
    pub data: Vec<u8>,
}
