//! Slow I/Os: when they came together, what else was seen then, and where on the drive they lie.

use super::{SegmentId, StepId};
use crate::load::Region;
use crate::stats::PositionMap;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Host,
    ForeignIo,
    Throttled,
    SensorRead,
    OwnWrites,
    Position,
    /// One that a later version has added.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub kind: CauseKind,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowIo {
    /// When it was submitted; or with a rate, when it was due.
    pub at: Nanos,
    pub op: String,
    /// `None` for a flush.
    pub place: Option<Region>,
    pub latency: Nanos,
}

/// The ticks around a spike, which it keeps since a timeline keeps only the latest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpikeContext {
    /// Of the first tick.
    pub start: Nanos,
    pub ios: Vec<u64>,
    /// The least that others read, wrote and trimmed. Empty where the kernel keeps no count.
    pub foreign_bytes: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spike {
    pub segment: SegmentId,
    pub start: Nanos,
    pub duration: Nanos,
    pub slow_ios: u64,
    /// What its slowest I/O had to exceed.
    pub threshold: Nanos,
    /// Slowest first.
    pub ios: Vec<SlowIo>,
    pub causes: Vec<Cause>,
    pub context: SpikeContext,
    /// It went on, and was ended here for its length.
    pub is_cut: bool,
    /// Milder spikes near it that were not recorded.
    pub unlisted: u64,
    /// Set by the timeline. It is a little after the end, when the causes are known.
    #[serde(default)]
    pub recorded_at: Nanos,
}

impl Spike {
    pub fn worst(&self) -> Nanos {
        self.ios.first().map_or(Nanos::ZERO, |io| io.latency)
    }

    pub fn describe_causes(&self) -> String {
        if self.causes.is_empty() {
            return "nothing outside the drive was seen".into();
        }
        self.causes.iter().map(|cause| cause.message.as_str()).collect::<Vec<_>>().join("; ")
    }
}

/// Parts of the map in which even the fastest I/O of a load was slow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowStretch {
    pub region: Region,
    /// Its mean latency over that of a typical part.
    pub factor: f64,
}

/// Over all that has been measured so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriveMap {
    pub positions: PositionMap,
    pub slow: Vec<SlowStretch>,
    /// Those of the latest surface scans, each alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scans: Vec<(StepId, DriveMap)>,
}

impl DriveMap {
    pub fn new(region: Region) -> Self {
        Self { positions: PositionMap::new(region), slow: Vec::new(), scans: Vec::new() }
    }

    pub fn of_scan(&self, step: StepId) -> Option<&Self> {
        self.scans.iter().find(|(its_step, _)| *its_step == step).map(|(_, map)| map)
    }
}
