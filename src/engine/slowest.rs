//! The slowest few I/Os since a worker's last report, and its I/Os by position.
//!
//! A worker keeps the slowest whatever their latency. The run decides which of them count as slow.

use crate::load::{IoKind, Region};
use crate::stats::{MAP_PARTS, PartFinder, PartStats};
use crate::units::Nanos;

const KEPT: usize = 8;
pub const POSITIONS_INTERVAL: Nanos = Nanos::millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedIo {
    pub kind: IoKind,
    pub offset: u64,
    pub len: u32,
    /// When it was submitted; or with a rate, when it was due.
    pub start: Nanos,
    pub latency: Nanos,
    pub sent: Nanos,
}

impl TimedIo {
    pub fn end(&self) -> Nanos {
        self.start + self.latency
    }
}

#[derive(Default)]
pub struct SlowestIos {
    /// Slowest first.
    kept: Vec<TimedIo>,
    /// What an I/O must exceed to be kept, which is all that most of them cost.
    pub bar: Nanos,
}

impl SlowestIos {
    #[cold]
    pub fn keep(&mut self, io: TimedIo) {
        self.kept.truncate(KEPT - 1);
        self.kept.insert(self.kept.partition_point(|kept| kept.latency >= io.latency), io);
        if self.kept.len() == KEPT {
            self.bar = self.kept[KEPT - 1].latency;
        }
    }

    pub fn move_into(&mut self, all: &mut Vec<TimedIo>) {
        all.append(&mut self.kept);
        self.bar = Nanos::ZERO;
    }
}

pub struct PositionRecorder {
    finder: PartFinder,
    parts: Box<[PartStats; MAP_PARTS]>,
}

impl PositionRecorder {
    pub fn new(region: Region) -> Self {
        Self { finder: PartFinder::new(region), parts: Box::new([PartStats::default(); MAP_PARTS]) }
    }

    #[inline]
    pub fn at(&mut self, offset: u64) -> &mut PartStats {
        &mut self.parts[self.finder.part_of(offset)]
    }

    /// The parts that have had I/Os, each with its place. It starts afresh.
    pub fn take(&mut self) -> Vec<(usize, PartStats)> {
        let used =
            self.parts.iter_mut().enumerate().filter(|(_, part)| part.ios + part.errors + part.damaged > 0);
        used.map(|(index, part)| (index, std::mem::take(part))).collect()
    }
}
