//! Stretches of unchanged load, and what was counted in them.

use crate::load::{Operation, Stream};
use crate::stats::Totals;
use crate::steady::SteadyRule;
use crate::units::{Bytes, Nanos};
use serde::{Deserialize, Serialize};

/// The label of a segment that reads back what the step before it wrote.
pub const READ_BACK: &str = "read back";
/// The label of a warm-up after which threads are chosen, and how long it lasts.
pub const THREAD_TRIAL: &str = "trial of threads";
pub const THREAD_TRIAL_TIME: Nanos = Nanos::millis(300);

/// A segment's place among its target's, from 0.
pub type SegmentId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SegmentKind {
    Load,
    Fill,
    Purge,
    Idle,
    Warmup,
    Pause,
    Watch,
}

impl SegmentKind {
    /// Whether its figures belong in the results.
    pub fn is_measured(self) -> bool {
        matches!(self, Self::Load | Self::Fill | Self::Idle | Self::Watch)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Fill => "fill",
            Self::Purge => "purge",
            Self::Idle => "idle",
            Self::Warmup => "warm-up",
            Self::Pause => "pause",
            Self::Watch => "watch",
        }
    }
}

/// How trims reach a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrimMethod {
    IoUring,
    Ioctl,
    PunchHole,
    Nvme,
    #[default]
    Simulated,
}

impl TrimMethod {
    pub fn describe(self) -> &'static str {
        match self {
            Self::IoUring => "discards, queued through io_uring",
            Self::Ioctl => {
                "discards by the BLKDISCARD ioctl, from a thread for each in flight; Linux may pass them on one at a time"
            }
            Self::PunchHole => "holes punched in the file, which measures the file system and not the drive",
            Self::Nvme => "Dataset Management commands, of one range each",
            Self::Simulated => "simulated",
        }
    }
}

/// Where the search for the highest rate that keeps a latency stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldState {
    #[default]
    Searching,
    Held {
        iops: f64,
        latency: Nanos,
    },
    /// The limit is broken even at the lowest rate, which this is.
    Unmet {
        iops: f64,
    },
}

impl HoldState {
    pub fn held_iops(self) -> Option<f64> {
        if let Self::Held { iops, .. } = self { Some(iops) } else { None }
    }
}

/// A swept dial, and its value as shown.
pub type SweptValue = (String, String);

/// Where in a plan a segment lies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanPosition {
    /// Counts the plan's `[[step]]` tables.
    pub block: usize,
    /// The swept dials and their values here, outermost first.
    pub sweep: Vec<SweptValue>,
    /// From 1, where the steps are repeated.
    pub round: Option<usize>,
    /// From 1, where one step is run several times in a row.
    #[serde(default)]
    pub run: Option<u32>,
    pub precondition: bool,
    /// The step itself asked for that, to be compared with others that did not.
    #[serde(default)]
    pub write_cache_off: bool,
}

/// What will end a segment, where that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SegmentGoal {
    pub duration: Option<Nanos>,
    pub bytes: Option<Bytes>,
    pub steady: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub id: SegmentId,
    pub start: Nanos,
    pub action: SegmentKind,
    pub label: String,
    pub streams: Vec<Stream>,
    pub rule: SteadyRule,
    pub goal: SegmentGoal,
    pub place: Option<PlanPosition>,
    /// Where the run had set one.
    pub power_state: Option<u8>,
    /// Where it trims.
    pub trim_method: Option<TrimMethod>,
}

impl Segment {
    /// A plan's step may have the same label, but it has a place too.
    pub fn is_read_back(&self) -> bool {
        self.place.is_none() && self.label == READ_BACK
    }

    pub fn is_thread_trial(&self) -> bool {
        self.action == SegmentKind::Warmup && self.label == THREAD_TRIAL
    }
}

/// A tenth of a second on one target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub end: Nanos,
    pub read_ios: u64,
    pub write_ios: u64,
    pub trim_ios: u64,
    pub bytes: u64,
    /// I/Os in flight, summed over the tick.
    pub depth_us: u64,
    /// The age of the oldest I/O in flight at its end.
    pub oldest_us: u64,
    /// I/Os that are due and not yet submitted.
    pub backlog: u64,
}

impl Tick {
    pub fn ios_of(&self, operation: Operation) -> u64 {
        match operation {
            Operation::Read => self.read_ios,
            Operation::Write => self.write_ios,
            Operation::Trim => self.trim_ios,
        }
    }

    pub fn ios(&self) -> u64 {
        self.read_ios.saturating_add(self.write_ios).saturating_add(self.trim_ios)
    }
}

/// A second or a minute of one segment, cut short where the segment begins or ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub segment: SegmentId,
    pub start: Nanos,
    pub totals: Totals,
}

impl Interval {
    pub fn end(&self) -> Nanos {
        self.start + self.totals.span
    }
}

/// Why a segment ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SegmentStop {
    /// Its time or its bytes were done.
    Finished,
    Steady,
    GaveUp,
    Backlog,
    /// The operator turned a dial, or paused.
    Changed,
    Skipped,
    /// The whole run was ended.
    Stopped,
    Failed,
}

impl SegmentStop {
    /// Whether the run is being cut short, so that nothing more is begun or waited for.
    pub fn is_abrupt(self) -> bool {
        matches!(self, Self::Stopped | Self::Failed)
    }

    /// Whether a step ended before it had done what the plan asked.
    pub fn is_cut_short(self) -> bool {
        self == Self::Skipped || self.is_abrupt()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentEnd {
    pub segment: SegmentId,
    pub stop: SegmentStop,
    pub totals: Totals,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WarningCode {
    Unwritten,
    Cached,
    CopyOnWrite,
    CpuBound,
    BehindRate,
    QdNotReached,
    ForeignIo,
    HostBusy,
    Scheduler,
    Split,
    Capped,
    Throttled,
    CriticalWarning,
    NotPreconditioned,
    FallbackEngine,
    Shortened,
    Simulated,
    Sampled,
    LostEvents,
    /// One that a later version has added. Its message still says what it is.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
}
