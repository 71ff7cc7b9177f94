//! Why a target's run ends.

use crate::record::SegmentStop;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    PlanDone,
    DurationOver,
    TraceOver,
    Steady,
    NotSteady,
    /// The guard or the host would not let a load begin. That says nothing of the drive.
    Refused(String),
    Operator,
    Signal(i32),
    /// The drive failed, overheated, hung or went away.
    Failed(String),
}

impl StopReason {
    /// A reason gives way only to a more urgent one.
    pub fn urgency(&self) -> u8 {
        match self {
            Self::PlanDone | Self::DurationOver | Self::TraceOver | Self::Steady | Self::NotSteady => 0,
            Self::Refused(_) => 1,
            Self::Operator | Self::Signal(_) => 2,
            Self::Failed(_) => 3,
        }
    }

    /// Whether the run came to an end that was set for it.
    pub fn is_planned(&self) -> bool {
        self.urgency() == 0
    }

    /// Whether nothing more is begun, not even a read-back.
    pub fn is_abrupt(&self) -> bool {
        matches!(self, Self::Operator | Self::Signal(_) | Self::Failed(_))
    }

    /// Whether it says nothing of the drive or the work, so that the run may be resumed.
    pub fn is_interruption(&self) -> bool {
        matches!(self, Self::Operator | Self::Signal(_))
    }

    /// How it ends a step that is not done.
    pub fn stop(&self) -> SegmentStop {
        if matches!(self, Self::Failed(_)) { SegmentStop::Failed } else { SegmentStop::Stopped }
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PlanDone => f.write_str("the plan is done"),
            Self::DurationOver => f.write_str("its duration is over"),
            Self::TraceOver => f.write_str("the trace is over"),
            Self::Steady => f.write_str("steady state was reached"),
            Self::NotSteady => f.write_str("steady state was not reached"),
            Self::Refused(why) | Self::Failed(why) => f.write_str(why),
            Self::Operator => f.write_str("stopped by the operator"),
            Self::Signal(libc::SIGHUP) => f.write_str("its terminal went away"),
            Self::Signal(signal) => match signal_hook::low_level::signal_name(*signal) {
                Some(name) => write!(f, "stopped by {name}"),
                None => write!(f, "stopped by signal {signal}"),
            },
        }
    }
}
