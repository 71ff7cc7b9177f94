//! What each kind of finding holds. The names are those of the JSON, which scripts rely on.

use super::{CutFigures, Departure, LimitOutcome, StepId, SweepGrid, TrackedMetric, Verdict};
use crate::load::Region;
use crate::target::PurgeMethod;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One point of a table: its load, and a figure for each metric that the plan chose.
pub type PointFigures = Map<String, Value>;

/// For what `json!` made of braces.
pub fn object(value: Value) -> PointFigures {
    if let Value::Object(figures) = value { figures } else { PointFigures::new() }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Found {
    Departure {
        code: Departure,
    },
    Purge {
        method: PurgeMethod,
        true_purge: bool,
    },
    WriteCache,
    NoVerdict,
    Steady {
        reached: bool,
        rounds: usize,
        #[serde(default)]
        tracks: Vec<TrackedMetric>,
    },
    Limits {
        #[serde(default)]
        limits: Vec<LimitOutcome>,
        #[serde(default)]
        rows: Vec<LimitRow>,
    },
    Search {
        dial: String,
        value: Option<u64>,
    },
    Integrity(IntegrityFigures),
    #[strum(serialize = "integrity")]
    FalseSize {
        real_size_bytes: Bytes,
    },
    IoErrors {
        errors: Vec<FailedIos>,
    },
    /// Failed I/Os or bad blocks in a recording that stops before its run had judged them.
    #[strum(serialize = "io_errors")]
    FaultsSoFar {
        bad_blocks: u64,
    },
    Removed,
    Powercut(CutFigures),
    Health {
        new_media_errors: Option<u64>,
    },
    Logs {
        cautions: usize,
        /// A caution would fail it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        strict: bool,
        new_media_errors: Option<u64>,
        /// As `iodyno health` gives them.
        lines: Vec<Value>,
    },
    /// A question that was not asked of the drive.
    Open,
    SlcCache {
        cache_bytes: Option<Bytes>,
        plateaus: Vec<CachePlateau>,
        recovery: Vec<CacheRecovery>,
    },
    WorkingSet {
        points: Vec<SpanPoint>,
        reach_bytes: Option<Bytes>,
        /// The reach is the narrowest span, so it may be less.
        #[serde(default)]
        at_most: bool,
    },
    Surface {
        bad: Vec<Region>,
        slow: Vec<Region>,
        scanned_bytes: u64,
        bad_bytes: u64,
        slow_bytes: u64,
        unwritten_bytes: u64,
        gave_up: bool,
    },
    Table {
        points: Vec<PointFigures>,
    },
    Grid {
        grid: SweepGrid,
    },
    Answer,
    Fastest {
        fastest: Vec<String>,
        ranking: Vec<String>,
        points: Vec<PointFigures>,
    },
    Knee {
        load: String,
        qd: u32,
        iops: f64,
        bytes_per_s: f64,
        peak_iops: f64,
        /// Unknown in the first sessions.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        still_rising: Option<bool>,
        points: Vec<PointFigures>,
    },
    HighestRate {
        rate_iops: Option<f64>,
        /// No higher rate was shown to be too much. Unknown in older sessions.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        at_least: Option<bool>,
        /// What a later rung did, if that was clearly less.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        slowed_to_iops: Option<f64>,
        points: Vec<PointFigures>,
    },
    Ratio {
        ratio: Option<f64>,
        above: Option<bool>,
    },
    Cliff {
        at_s: Option<f64>,
        after_bytes: Option<Bytes>,
        from_iops: Option<f64>,
        to_iops: Option<f64>,
    },
    PowerStates {
        points: Vec<PointFigures>,
    },
    Hold {
        held_iops: Option<f64>,
    },
    Replay {
        trace: String,
        trace_ios: u64,
        trace_duration_s: f64,
        played_ios: u64,
        folded_ios: u64,
        resized_ios: u64,
        original: PointFigures,
        replays: Vec<PointFigures>,
    },
    /// One that a later version has added. Its message still says what it is.
    #[default]
    #[serde(other)]
    Other,
}

impl Found {
    /// For one whose figures are not the drive's.
    pub fn forget_conclusion(&mut self) {
        match self {
            Self::SlcCache { cache_bytes, recovery, .. } => {
                *cache_bytes = None;
                recovery.clear();
            }
            Self::WorkingSet { reach_bytes, .. } => *reach_bytes = None,
            _ => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CachePlateau {
    pub from_bytes: Bytes,
    pub bytes_per_s: f64,
    /// The drive had shown a sign of heat by its beginning.
    pub hot: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CacheRecovery {
    pub idle_s: f64,
    /// `None` if it was too little to see.
    pub cache_bytes: Option<Bytes>,
    /// The writing ended before the cache did.
    pub at_least: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanPoint {
    pub span_bytes: Bytes,
    pub iops: f64,
}

/// A step, or a period of one, against each limit in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitRow {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<StepId>,
    pub name: String,
    pub values: Vec<Option<f64>>,
    pub passed: bool,
    /// Sessions of format 1 have none.
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IntegrityFigures {
    pub verified_bytes: u64,
    pub unstamped_bytes: u64,
    pub trimmed_bytes: u64,
    pub bad_blocks: u64,
    pub errors_per_bit: Option<f64>,
    /// What the error rate is under, where there was none.
    pub bound_per_bit: Option<f64>,
    /// The first few.
    pub damage: Vec<BadBlock>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadBlock {
    pub kind: String,
    pub offset: u64,
}

/// Those that failed in one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedIos {
    pub error: String,
    pub errno: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nvme_status: Option<u16>,
    pub count: u64,
    /// The first few.
    pub offsets: Vec<u64>,
}
