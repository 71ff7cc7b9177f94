//! What the sequencer is told, and what it asks for.

use super::StopReason;
use crate::engine::{EndedBy, Resume, WrittenBlocks};
use crate::load::Stream;
use crate::plan::{Assignment, Step};
use crate::record::{Departure, EventKind, Place, SegmentId, Stop};
use crate::target::Intent;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The targets before this one are done, or it need not wait for them.
    TurnBegins,
    /// Time has passed.
    Timer,
    /// Answers [`Action::FetchStep`]. `None` ends the plan.
    StepChosen(Option<Box<Assignment>>),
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
    GoalReached(Stop),
    /// All of a segment's I/Os are in.
    SegmentEnded {
        segment: SegmentId,
        span: Nanos,
        ended_by: EndedBy,
        done_bytes: Vec<u64>,
    },
    Pause(bool),
    Skip {
        sweep: bool,
    },
    /// The load has been checked, and has passed the guard.
    SetLoad(Vec<Stream>),
    SetRound(Nanos),
    HandBack,
    PowerStateChanged,
    /// It may come at any time, and takes the place of any answer.
    End(StopReason),
    /// Answers [`Action::Conclude`].
    Closed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    FetchStep,
    FetchReadBack,
    Prepare(Needs),
    /// Any segment that is running is replaced at that instant, without draining.
    Start(Box<SegmentSpec>),
    StopLoad,
    /// The read-back that was fetched last has been read to its end.
    ReadBackDone,
    FinishStep {
        step: Box<Step>,
        stop: Stop,
        leave_sweep: bool,
    },
    Note(EventKind, String),
    Depart(Departure, &'static str),
    /// Draw the last findings, read the sensors once more and put the settings back.
    Conclude(StopReason),
}

/// What must be true of the target before a segment begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    pub intent: Option<Intent>,
    pub write_cache_off: bool,
}

/// Whose a segment's result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Manual,
    Pause,
    WarmUp,
    Step,
    ReadBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentSpec {
    pub purpose: Purpose,
    /// With only the time that it has left.
    pub step: Step,
    /// The step's time, or the run's if that is shorter.
    pub duration: Option<Nanos>,
    pub place: Option<Place>,
    pub periods: Vec<Nanos>,
    pub resume: Resume,
    pub retrace: Vec<WrittenBlocks>,
}

impl SegmentSpec {
    pub fn new(purpose: Purpose, step: Step) -> Self {
        Self {
            purpose,
            duration: step.duration,
            step,
            place: None,
            periods: Vec::new(),
            resume: Resume::default(),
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
