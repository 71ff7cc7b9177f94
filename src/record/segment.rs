//! Stretches of unchanged load, and what was counted in them.

use crate::load::{self, Operation, Stream};
use crate::stats::{ScanResult, Totals};
use crate::steady::SteadyRule;
use crate::units::{Bytes, Nanos};
use serde::{Deserialize, Serialize};

/// A segment's place among its target's, from 0.
pub type SegmentId = usize;

/// A step's place among its target's, from 1.
pub type StepId = usize;

/// What a segment is for. A warm-up and a pause have the purpose of their step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    /// It is what the run was asked to measure.
    #[default]
    Measure,
    Precondition,
    ReadBack,
    /// Of a search, or of a number of threads.
    Trial,
    /// The operator chose it during the run.
    Dialled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SegmentKind {
    #[default]
    Load,
    Fill,
    Purge,
    Idle,
    #[strum(serialize = "warm-up")]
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
        self.into()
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
    pub run: Option<u32>,
    pub precondition: bool,
    /// The step itself asked for that, to be compared with others that did not.
    #[serde(default)]
    pub write_cache_off: bool,
}

impl PlanPosition {
    /// It is 0 for a plan's first step, as for a load with no place.
    pub fn digest(&self) -> u64 {
        let Self { block, sweep, round, run, .. } = self;
        if *block == 0 && sweep.is_empty() && round.is_none() && run.is_none() {
            return 0;
        }
        xxhash_rust::xxh3::xxh3_64(format!("{block} {sweep:?} {round:?} {run:?}").as_bytes())
    }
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
    /// Older sessions lack these two, and are given them as they are read.
    #[serde(default)]
    pub step: StepId,
    #[serde(default)]
    pub purpose: Purpose,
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
    /// A purge that left a file's blocks allocated.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fresh_file: bool,
}

impl Segment {
    /// Its label, and its load where the label does not say that.
    pub fn title(&self) -> String {
        let Self { label, streams, place, .. } = self;
        let load = load::describe(streams);
        let sweep = place.iter().flat_map(|place| &place.sweep).filter(|(_, value)| !label.contains(value));
        let sweep = sweep.map(|(_, value)| format!(" {value}"));
        let title = match streams.len() {
            1 if *label != load => format!("{label}: {load}"),
            0 | 1 => label.clone(),
            _ => [label.clone()].into_iter().chain(sweep).collect(),
        };
        load::in_power_state(title, self.power_state)
    }

    /// The label that its plan gave it.
    pub fn own_label(&self) -> Option<&str> {
        let is_planned =
            self.place.is_some() && !matches!(self.purpose, Purpose::Dialled | Purpose::ReadBack);
        let is_own = is_planned && self.streams.len() < 2 && self.label != load::describe(&self.streams);
        is_own.then_some(&self.label)
    }

    /// Whether it only made the drive ready for what was measured.
    pub fn prepares(&self) -> bool {
        matches!(self.action, SegmentKind::Purge | SegmentKind::Fill) || self.purpose == Purpose::Precondition
    }

    /// The group of the plan that it belongs to.
    pub fn block(&self) -> Option<usize> {
        Some(self.place.as_ref()?.block)
    }

    pub fn changes_target(&self) -> bool {
        self.streams.iter().any(Stream::changes_target)
    }

    pub fn depth(&self) -> u32 {
        self.streams.iter().map(Stream::depth).sum()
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

/// Why a segment or a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SegmentStop {
    /// Its time or its bytes were done.
    Finished,
    Steady,
    GaveUp,
    Backlog,
    /// The operator turned a dial, or paused. A step ends so only if a dialled load takes the rest of its time.
    Changed,
    Skipped,
    /// Another of its ends came before the work that it was to fill or to check.
    Short,
    /// The whole run was ended.
    Stopped,
    Failed,
}

impl SegmentStop {
    /// Whether the run is being cut short, so that nothing more is begun or waited for.
    pub fn is_abrupt(self) -> bool {
        matches!(self, Self::Stopped | Self::Failed)
    }

    /// Whether a step ended before it had done what was asked.
    pub fn is_cut_short(self) -> bool {
        matches!(self, Self::Skipped | Self::Short | Self::Changed) || self.is_abrupt()
    }
}

/// Time in which the run could not see what the drive did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unseen {
    /// iodyno itself did not run.
    pub host_stopped: Nanos,
    /// Power was not read.
    pub unmetered: Nanos,
    /// I/Os that were in flight when the run was cut off. They are in no figure.
    pub unfinished_ios: u64,
    /// How long the oldest of those had waited.
    pub longest_unfinished: Nanos,
}

impl Unseen {
    pub fn merge(&mut self, other: &Self) {
        self.host_stopped += other.host_stopped;
        self.unmetered += other.unmetered;
        self.unfinished_ios = self.unfinished_ios.saturating_add(other.unfinished_ios);
        self.longest_unfinished = self.longest_unfinished.max(other.longest_unfinished);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentEnd {
    pub segment: SegmentId,
    pub stop: SegmentStop,
    pub totals: Totals,
    pub warnings: Vec<Warning>,
    #[serde(default)]
    pub unseen: Unseen,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scan: Option<Box<ScanResult>>,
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
    Merged,
    Capped,
    Throttled,
    CriticalWarning,
    NotPreconditioned,
    FallbackEngine,
    Shortened,
    Simulated,
    Sampled,
    LostEvents,
    EstimatedWrites,
    UnfinishedIos,
    /// One that a later version has added. Its message still says what it is.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
}
