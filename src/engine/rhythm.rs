//! What a worker carries over a pause, so that a step is the same load with pauses as without.

use crate::load::PerOperation;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

/// Where it is among its flushes, its pauses for thought and its caps. The default is a step's beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rhythm {
    pub(super) writes_since_flush: u32,
    pub(super) flushes_due: u32,
    pub(super) owes_last_flush: bool,
    /// I/Os before the next pause for thought.
    pub(super) burst_left: Option<u64>,
    pub(super) thought_left: Option<Nanos>,
    /// Until each operation is next under its cap.
    pub(super) cap_waits: PerOperation<Option<Nanos>>,
    /// Of its rate's schedule, once all of its work has been issued.
    pub(super) schedule_left: Nanos,
}
