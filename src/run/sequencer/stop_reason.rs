//! Why a target's run ends.

use crate::record::SegmentStop;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    /// With words for how its last step ended.
    PlanDone(String),
    DurationOver,
    /// The guard or the host would not let a load begin. That says nothing of the drive.
    Refused(String),
    Operator,
    Signal(i32),
    /// The drive failed, overheated or hung.
    Failed(String),
    /// It went away, and may come back.
    Vanished(String),
    /// It failed or fell silent in a test that waits for its power to go.
    MaybeCut(String),
}

impl StopReason {
    /// A reason gives way only to a more urgent one.
    pub fn urgency(&self) -> u8 {
        match self {
            Self::PlanDone(_) | Self::DurationOver => 0,
            Self::Refused(_) => 1,
            Self::Operator | Self::Signal(_) => 2,
            Self::MaybeCut(_) => 3,
            Self::Failed(_) | Self::Vanished(_) => 4,
        }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Vanished(_))
    }

    /// Whether nothing more is begun, not even a read-back.
    pub fn is_abrupt(&self) -> bool {
        self.is_failure() || self.is_interruption() || matches!(self, Self::MaybeCut(_))
    }

    /// Whether the run may be resumed.
    pub fn is_interruption(&self) -> bool {
        matches!(self, Self::Operator | Self::Signal(_) | Self::Vanished(_))
    }

    /// How it ends a step that is not done.
    pub fn stop(&self) -> SegmentStop {
        if self.is_failure() { SegmentStop::Failed } else { SegmentStop::Stopped }
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DurationOver => f.write_str("its duration is over"),
            Self::PlanDone(why)
            | Self::Refused(why)
            | Self::Failed(why)
            | Self::Vanished(why)
            | Self::MaybeCut(why) => f.write_str(why),
            Self::Operator => f.write_str("stopped by the operator"),
            Self::Signal(libc::SIGHUP) => f.write_str("its terminal went away"),
            Self::Signal(signal) => match signal_hook::low_level::signal_name(*signal) {
                Some(name) => write!(f, "stopped by {name}"),
                None => write!(f, "stopped by signal {signal}"),
            },
        }
    }
}
