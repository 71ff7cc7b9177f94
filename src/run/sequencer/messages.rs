//! What the sequencer is told, and what it asks for.

use super::StopReason;
use crate::engine::{EndedBy, ResumePoint, WrittenBlocks};
use crate::load::Stream;
use crate::plan::{NextStep, Step};
use crate::record::{Departure, EventKind, PlanPosition, SegmentId, SegmentStop};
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
    /// Answers [`Action::FetchStep`]. `None` ends the plan.
    StepChosen(Option<Box<NextStep>>),
    /// Answers [`Action::FetchReadBack`]. `None` once all that is owed has been read.
    ReadBackChosen(Option<Box<ReadBack>>),
    /// Answers [`Action::Prepare`].
    Prepared,
    /// Answers [`Action::Start`].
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
        ended_by: EndedBy,
        done: ResumePoint,
    },
    Pause(bool),
    Skip {
        sweep: bool,
    },
    /// The load has been checked, and has passed the guard.
    SetLoad {
        streams: Vec<Stream>,
        /// No I/O has completed for a while.
        is_stalled: bool,
    },
    SetRound(Nanos),
    HandBack,
    PowerStateChanged,
    /// It may come at any time, and takes the place of any answer.
    End(StopReason),
    /// Answers [`Action::Conclude`].
    Closed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SequencerAction {
    FetchStep,
    FetchReadBack,
    Prepare(Preconditions),
    /// Any segment that is running is replaced at that instant, without draining.
    Start(Box<SegmentSpec>),
    StopLoad,
    /// The read-back that was fetched last has been read to its end.
    ReadBackDone,
    FinishStep {
        step: Box<Step>,
        stop: SegmentStop,
        leave_sweep: bool,
    },
    Note(EventKind, String),
    Depart(Departure, &'static str),
    /// Draw the last findings, read the sensors once more and put the settings back.
    Conclude(StopReason),
}

/// How far an open segment had got when the run was cut off.
pub struct SegmentCut {
    pub segment: SegmentId,
    pub ended_by: EndedBy,
    /// It has no workers' places if the segment had hardly begun.
    pub done: ResumePoint,
    /// Times it had written its region.
    pub fills: f64,
}

/// What must be true of the target before a segment begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preconditions {
    pub intent: Option<WriteIntent>,
    pub write_cache_off: bool,
    pub power_state: Option<u8>,
    pub check_size: bool,
}

/// Whose a segment's result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SegmentPurpose {
    Manual,
    Pause,
    /// A short warm-up, which shows whether a load needs more threads.
    ThreadTrial,
    WarmUp,
    Step,
    ReadBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentSpec {
    pub purpose: SegmentPurpose,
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
    pub fn new(purpose: SegmentPurpose, step: Step) -> Self {
        Self {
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
