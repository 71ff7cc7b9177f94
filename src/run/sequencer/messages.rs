//! What the sequencer is told, and what it asks for.

use super::StopReason;
use crate::engine::{EndedBy, ResumePoint, WrittenBlocks};
use crate::load::Stream;
use crate::plan::{FinishedStep, NextStep, Step};
use crate::record::{Departure, EventKind, PlanPosition, Purpose, SegmentId, SegmentStop, StepId};
use crate::run::threads::ThreadChoice;
use crate::target::WriteIntent;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub enum SequencerEvent {
    /// The targets before this one are done, or it need not wait for them.
    TurnBegins,
    /// Time has passed.
    Timer,
    /// Answers [`SequencerAction::FetchStep`], unless the plan is done.
    StepChosen(Box<NextStep>),
    /// Answers [`SequencerAction::FetchReadBack`]. `None` once all that is owed has been read.
    ReadBackChosen(Option<Box<ReadBack>>),
    /// Answers [`SequencerAction::Prepare`].
    Prepared,
    /// Answers [`SequencerAction::Start`].
    Started {
        segment: SegmentId,
        at: Nanos,
    },
    /// The running segment has settled, given up, fallen too far behind or finished its purge.
    GoalReached(SegmentStop),
    /// Comes just before the end of a trial that ran for its whole time.
    TrialJudged {
        segment: SegmentId,
        choice: ThreadChoice,
    },
    /// All of a segment's I/Os are in.
    SegmentEnded {
        segment: SegmentId,
        done: SegmentDone,
    },
    Pause(bool),
    Skip {
        sweep: bool,
    },
    /// The load has been checked, and has passed the guard.
    /// `io_time`, here and below, is how long an I/O takes at present. It is `NEVER` where that is unknown, or in a stall.
    SetLoad {
        streams: Vec<Stream>,
        io_time: Nanos,
    },
    SetRound(Nanos),
    HandBack,
    PowerStateChanged {
        io_time: Nanos,
    },
    /// It may come at any time, and takes the place of any answer.
    End(StopReason),
    /// Answers [`SequencerAction::Conclude`].
    Closed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SequencerAction {
    FetchStep,
    FetchReadBack,
    Prepare,
    /// Any segment that is running is replaced at that instant, without draining.
    Start(Box<SegmentSpec>),
    StopLoad,
    /// The read-back that was fetched last has been read to its end.
    ReadBackDone,
    /// What is owed will not be read back.
    ForgoReadBack,
    FinishStep(Box<FinishedStep>),
    Note(EventKind, String),
    Depart(Departure, &'static str),
    /// Draw the last findings, read the sensors once more and put the settings back.
    Conclude(StopReason),
}

/// How far a segment got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentDone {
    pub ended_by: EndedBy,
    /// It has no workers' places if they were not all heard from.
    pub place: ResumePoint,
    /// Times it wrote its region.
    pub fills: f64,
}

/// What must be true of the target before a segment begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preconditions {
    pub intent: Option<WriteIntent>,
    pub write_cache_off: bool,
    pub power_state: Option<u8>,
    pub check_size: bool,
    pub drops_cache: bool,
}

/// A segment's part in its step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SegmentRole {
    /// A short warm-up, which shows whether a load needs more threads.
    ThreadTrial,
    WarmUp,
    Measured,
    Pause,
    ReadBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentSpec {
    pub role: SegmentRole,
    pub step_id: StepId,
    pub purpose: Purpose,
    /// With only the time that it has left.
    pub step: Step,
    /// The step's time, or the run's if that is shorter.
    pub duration: Option<Nanos>,
    pub place: Option<PlanPosition>,
    pub periods: Vec<Nanos>,
    pub resume: ResumePoint,
    pub retrace: Vec<WrittenBlocks>,
}

impl SegmentSpec {
    pub fn new(role: SegmentRole, step: Step, step_id: StepId, purpose: Purpose) -> Self {
        Self {
            role,
            step_id,
            purpose,
            duration: step.duration,
            step,
            place: None,
            periods: Vec::new(),
            resume: ResumePoint::default(),
            retrace: Vec::new(),
        }
    }
}

/// A load that reads what one verifying load wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadBack {
    pub stream: Stream,
    /// For each worker.
    pub blocks: Vec<WrittenBlocks>,
}
