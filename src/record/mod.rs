//! What happened. Screens, reports and the session file are all made from these.
//!
//! A [`Record`] is one thing that happened to a session or a target. [`segment`] has those about the load,
//! [`drive`] those about the drive, [`spike`] those about slow I/Os, [`plan_test`] how a test is drawn, and
//! [`finding`], [`found`], [`grid`] and [`verdict`] what was concluded.
//! [`watch`] has what only a watch records, and [`labels`] what the user calls a session.

mod drive;
mod finding;
mod found;
mod grid;
mod labels;
mod plan_test;
mod powercut;
mod segment;
mod spike;
mod table;
mod verdict;
mod watch;

pub use drive::{
    BusyProcess, DriveHealth, DriveInfo, GaugeSource, GaugeSources, TemperatureReading, WriteAmplification,
};
pub use finding::{Departure, Finding, LimitOutcome, TrackedMetric};
pub use found::{
    BadBlock, CachePlateau, CacheRecovery, FailedIos, Found, IntegrityFigures, LimitRow, PointFigures,
    SpanPoint, object,
};
pub use grid::{GridPoint, SweepGrid};
pub use labels::{Labels, Tag, parse_label};
pub use plan_test::{ChartSpec, ChartX, PlanTest, Quote, StepSelector, USUAL_TERMS};
pub use powercut::{CutDamage, CutFigures, CutStage, Promise};
pub use segment::{
    HoldState, Interval, PlanPosition, Purpose, Segment, SegmentEnd, SegmentGoal, SegmentId, SegmentKind,
    SegmentStop, StepId, SweptValue, Tick, TrimMethod, Unseen, Warning, WarningCode,
};
pub use spike::{Cause, CauseKind, DriveMap, SlowIo, SlowStretch, Spike, SpikeContext};
pub use table::Table;
pub use verdict::{Evidence, Judgement, Verdict};
pub use watch::{CAPTURE_LIMIT, PackedIos, SAMPLED_ABOVE_IOPS, WatchSource};

use crate::load::Stream;
use crate::stats::Workload;
use crate::steady::{Round, SteadyJudge, WriteCliff};
use crate::target::TargetInfo;
use crate::units::{Bytes, Nanos};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Counters are taken this often.
pub const TICK: Nanos = Nanos::millis(100);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// From the start of the session, on a clock that never jumps.
    pub at: Nanos,
    /// `None` for what concerns the whole session.
    pub target: Option<usize>,
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::VariantNames)]
#[serde(tag = "kind", content = "data", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Record {
    Session(Box<SessionInfo>),
    Status(TargetStatus),
    Test(Box<PlanTest>),
    Begin(Segment),
    Tick(Tick),
    Second(Interval),
    Minute(Interval),
    End(SegmentEnd),
    StepEnd {
        step: StepId,
        stop: SegmentStop,
    },
    Warnings {
        segment: SegmentId,
        warnings: Vec<Warning>,
    },
    Round {
        segment: SegmentId,
        round: Round,
    },
    Rejudged {
        segment: SegmentId,
        judge: SteadyJudge,
    },
    /// The figures of a segment's steady stretch so far.
    Stretch(Interval),
    Cliff {
        segment: SegmentId,
        cliff: Option<WriteCliff>,
    },
    Hold {
        segment: SegmentId,
        state: HoldState,
    },
    /// What a plan's repeated rounds follow.
    Tracks(Vec<TrackedMetric>),
    Drive {
        drive: usize,
        info: Box<DriveInfo>,
    },
    Health {
        drive: usize,
        health: Box<DriveHealth>,
    },
    Sources(GaugeSources),
    Busiest(Vec<BusyProcess>),
    /// Since the one before.
    Workload(Box<Workload>),
    /// Never shown, and only stored.
    Capture(PackedIos),
    /// Neither shown nor stored, and only for fio's outputs.
    #[serde(skip)]
    Thread(Box<crate::stats::ThreadSecond>),
    Spike(Box<Spike>),
    Map(Box<DriveMap>),
    Event(Event),
    Finding(Box<Finding>),
    /// Never shown. It is what a run needs to go on from here.
    Checkpoint(Checkpoint),
    Resumed(Resumption),
    /// Only ever seen live: nothing after it is recorded.
    RecordingStopped,
    Closed(SessionOutcome),
}

impl Record {
    /// The segment whose figures it adds to.
    pub fn segment(&self) -> Option<SegmentId> {
        match self {
            Self::Second(row) | Self::Minute(row) | Self::Stretch(row) => Some(row.segment),
            Self::End(SegmentEnd { segment, .. })
            | Self::Warnings { segment, .. }
            | Self::Round { segment, .. }
            | Self::Rejudged { segment, .. }
            | Self::Cliff { segment, .. }
            | Self::Hold { segment, .. } => Some(*segment),
            _ => None,
        }
    }

    /// An error, or an act of the operator's, which a kill must not take back once it has been shown.
    pub fn is_urgent(&self) -> bool {
        matches!(self, Self::Event(event) if matches!(event.kind, EventKind::Error | EventKind::Operator))
    }

    pub fn event(kind: EventKind, message: impl AsRef<str>) -> Self {
        Self::Event(Event { kind, message: crate::units::text::plain(message.as_ref()) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EngineKind {
    IoUring,
    Nvme,
    Aio,
    PosixAio,
    Sync,
    Simulated,
}

impl EngineKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostInfo {
    pub name: Option<String>,
    pub kernel: Option<String>,
    pub cpu: Option<String>,
    pub cores: u32,
    pub memory_bytes: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionInfo {
    pub id: String,
    pub version: String,
    pub started_unix_s: i64,
    /// Past that second.
    #[serde(default)]
    pub started_ms: u16,
    pub command: Vec<String>,
    /// The title of its plan, or the words for its load.
    #[serde(rename = "title")]
    pub plan: String,
    #[serde(default)]
    pub labels: Labels,
    pub host: HostInfo,
    /// `None` when watching.
    pub engine: Option<EngineKind>,
    /// As `polled` or `sqpoll`.
    pub engine_options: Vec<String>,
    #[serde(default)]
    pub watch_source: WatchSource,
    /// Why a watch has only the counters.
    pub untimed_because: Option<String>,
    /// The watched device has no write cache, so the kernel sends it no flushes.
    #[serde(default)]
    pub is_write_through: bool,
    pub seed: u64,
    pub shorten: f64,
    /// Whether the run ends by itself.
    pub has_end: bool,
    /// False in older sessions, whose segments do not say which step they are of.
    #[serde(default)]
    pub records_steps: bool,

    pub in_turn: bool,
    pub telemetry_interval: Option<Nanos>,
    pub recording: Option<String>,
    pub targets: Vec<TargetInfo>,
}

impl SessionInfo {
    /// The user's, or else what was run.
    pub fn title(&self) -> &str {
        self.labels.title.as_deref().unwrap_or(&self.plan)
    }

    pub fn started_unix_ms(&self) -> i64 {
        self.started_unix_s.saturating_mul(1000).saturating_add(self.started_ms.into())
    }

    /// In RFC 3339.
    pub fn started(&self) -> Option<String> {
        jiff::Timestamp::from_second(self.started_unix_s).ok().map(|time| time.to_string())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetRunMode {
    /// For another target to finish.
    #[default]
    Waiting,
    #[serde(rename = "plan", alias = "hand", alias = "watching")]
    Running,
    /// The operator has the dials, and the plan waits.
    #[serde(rename = "taken")]
    Overridden,
    Done,
    Failed,
}

impl TargetRunMode {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Failed)
    }
}

/// Time and writing still to come, as far as they can be known beforehand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanEstimate {
    pub time: Nanos,
    /// Bytes that steps move at whatever speed the drive has.
    pub untimed_bytes: Bytes,
    pub written_bytes: Bytes,
    /// Steps write at whatever speed the drive has for this long.
    pub writing_time: Nanos,
    #[serde(default)]
    pub trims: bool,
    /// Some steps repeat or last until something happens, so this is the least.
    pub open: bool,
    /// Some steps may end before their work is done.
    #[serde(default)]
    pub may_write_less: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanProgress {
    pub title: String,
    /// From 1.
    pub step: usize,
    pub steps: usize,
    /// After the current step.
    pub rest: PlanEstimate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetStatus {
    pub control: TargetRunMode,
    pub paused: bool,
    pub writable: bool,
    pub dials: Vec<Stream>,
    pub progress: Option<PlanProgress>,

    /// The kinds of verdict that are still to come, so that a run that is killed is known to lack them.
    #[serde(default)]
    pub awaited: Vec<String>,
    /// A step has missed a limit of `--require`, whose verdict is stated only at the end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_missed_limit: bool,
    /// Only in a power-cut test, which cannot be steered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub powercut: Option<CutStage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    Note,
    /// Something that the operator did.
    Operator,
    Steady,
    Stall,
    Throttle,
    Critical,
    Warning,
    Error,
    /// Also any kind that a later version has added.
    #[serde(other)]
    Info,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_trouble(self) -> bool {
        !matches!(self, Self::Note | Self::Info | Self::Operator | Self::Steady)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionOutcome {
    pub exit_status: u8,
    pub reason: String,
    /// It was stopped before its end, and can be resumed.
    #[serde(default)]
    pub can_go_on: bool,
    /// `None` in an older session.
    #[serde(default)]
    pub digest: Option<SessionDigest>,
    #[serde(default)]
    pub outputs: OutputTroubles,
}

/// What a list of sessions would otherwise have to read the whole of each for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionDigest {
    pub verdict: Option<Verdict>,
    /// For each target.
    pub firmware: Vec<Option<String>>,
}

/// What did not reach the files and pipes that the user asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputTroubles {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_recording: bool,
    /// With any of these, the exit status is not 0.
    pub failures: Vec<String>,
    pub remarks: Vec<String>,
}

/// Named parts of a target's saved state. Each replaces the last of its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint(pub BTreeMap<String, String>);

/// A run that was cut off goes on. The session's clock leaves out the time between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resumption {
    pub unix_ms: i64,
    /// For each target. Later findings were drawn only because the run was ending, and are withdrawn.
    pub findings_kept: Vec<usize>,
    pub recording: Option<String>,
}
