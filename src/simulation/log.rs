//! What a drive was asked, and what it did. This and the scenario are all that the oracle believes.

use super::drive::InjectedFault;
use super::work::SIDE_BLOCK;
use crate::units::Nanos;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    Trim,
    Flush,
}

/// The worst that a read held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Held {
    Sound,
    /// Trimmed, or never written.
    Blank,
    /// For a verifying read: sectors that rightly have no stamp.
    Unstamped,
    /// For a verifying read: not what the run had put there.
    Damaged,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoggedIo {
    pub kind: Kind,
    pub sectors: Range<usize>,
    pub issued: Nanos,
    /// When the host could first see it.
    pub completed: Nanos,
    pub fault: Option<InjectedFault>,
    pub held: Held,
    pub is_cache_on: bool,
    pub power_state: u32,
}

/// All that the engine was started for at one time, which may be nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct LoggedLoad {
    pub segment: usize,
    pub start: Nanos,
    /// How long its step had run before.
    pub earlier: Nanos,
    /// When its time was up, or it was told to end.
    pub until: Nanos,
    pub verifies: bool,
    pub purges: bool,
    /// Those of its streams that have one, and then each that a hold turned to.
    pub rates: Vec<f64>,
    /// When a hold turned to each of the last of those.
    pub turned_at: Vec<Nanos>,
    pub threads: u32,
    /// The run was killed, or stopped and resumed, at this time, before the next load.
    pub cut_at: Option<Nanos>,
    pub ios: Vec<LoggedIo>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DriveLog {
    /// When the host did not run.
    pub host_stops: Vec<Range<Nanos>>,
    pub loads: Vec<LoggedLoad>,
    pub purges: Vec<(Nanos, Range<usize>)>,
}

impl LoggedIo {
    pub fn changes_target(&self) -> bool {
        matches!(self.kind, Kind::Write | Kind::Trim)
    }

    pub fn is_side(&self) -> bool {
        self.sectors.len() * 512 == SIDE_BLOCK
    }

    pub fn has_failed(&self) -> bool {
        self.fault == Some(InjectedFault::Error)
    }

    /// Whether it counts among a load's I/Os.
    pub fn is_counted(&self) -> bool {
        self.kind != Kind::Flush && !self.has_failed()
    }

    pub fn latency_ms(&self) -> f64 {
        (self.completed - self.issued).as_secs() * 1000.0
    }
}

impl DriveLog {
    pub fn ios(&self) -> impl Iterator<Item = &LoggedIo> {
        self.loads.iter().flat_map(|load| &load.ios)
    }

    pub fn has_struck(&self, fault: InjectedFault) -> bool {
        self.ios().any(|io| io.fault == Some(fault))
    }
}
