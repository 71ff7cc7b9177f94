//! Every drive's load, a row for each in each second. It judges nothing, and stores nothing.
//!
//! The [`roster`] says which drives there are and what they hold. Each [`drive`] is read as a watch reads one: from the
//! kernel's counters, and from its tracepoints while it is busy.

mod drive;
mod roster;
mod table;

pub use drive::{DriveRow, DriveState};
pub use roster::{Roster, devices_under};
pub use table::{HISTORY_COLUMN, table, totals_table};

use crate::engine::BlockProbes;
use crate::sys::BlockDevice;
use crate::units::Nanos;
use drive::{PastCounts, WatchedDrive};
use std::collections::HashMap;
use std::time::Instant;

/// One second of them all.
#[derive(Clone, Default)]
pub struct BoardReading {
    pub at: Nanos,
    pub rows: Vec<DriveRow>,
    /// Why there are no percentiles, if there can be none.
    pub untimed_because: Option<String>,
}

/// One line on what the counters alone cannot give.
pub fn describe_lack(untimed_because: &str) -> String {
    if rustix::process::geteuid().is_root() {
        format!("No p99, since {untimed_because}.")
    } else {
        "With sudo it also has p99, each slow I/O, and which program issued it.".into()
    }
}

pub struct Board {
    epoch: Instant,
    roster: Roster,
    drives: Vec<WatchedDrive>,
    /// What those did that have gone.
    gone: Vec<DriveRow>,
    /// The counters of devices that have no drive now, such as a free loop device or an empty card reader. The next
    /// drive goes on from them.
    vacant: HashMap<String, PastCounts>,
    untimed_because: Option<String>,
    most_timed: usize,
    reads_sensors: bool,
}

impl Board {
    pub fn new(roster: Roster, reads_sensors: bool) -> Self {
        let mut board = Self {
            epoch: Instant::now(),
            roster,
            drives: Vec::new(),
            gone: Vec::new(),
            vacant: HashMap::new(),
            untimed_because: None,
            most_timed: BlockProbes::most_at_once(),
            reads_sensors,
        };
        for block in BlockDevice::all().iter().flat_map(BlockDevice::with_partitions) {
            board.vacant.insert(block.name(), PastCounts::of(&block));
        }
        board.follow_roster();
        if let Some(drive) = board.drives.first() {
            board.untimed_because =
                BlockProbes::open(&drive.block, board.most_timed).err().map(|why| why.to_string());
        }
        board.choose_timed();
        board
    }

    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn retire(&mut self, drive: WatchedDrive) {
        self.vacant.insert(drive.block.name(), drive.past_counts());
        let row = DriveRow { state: DriveState::Gone, ..drive.row };
        match self.gone.iter_mut().find(|earlier| earlier.name == row.name) {
            Some(earlier) => earlier.add_totals_of(&row),
            None => self.gone.push(row),
        }
    }

    fn follow_roster(&mut self) {
        let now = self.now();
        // Another may have taken its name and its size.
        let lost: Vec<WatchedDrive> =
            self.drives.extract_if(.., |drive| drive.row.state == DriveState::Gone).collect();
        for drive in lost {
            self.retire(drive);
            self.roster.look_again();
        }
        let Some(listed) = self.roster.take_if_changed(now) else { return };
        let mut known = std::mem::take(&mut self.drives);
        for (block, holds) in listed {
            let mut drive = match known.iter().position(|drive| drive.block == block) {
                Some(place) => known.remove(place),
                None => {
                    let earlier = self.vacant.remove(&block.name()).unwrap_or_default();
                    let mut drive = WatchedDrive::new(block, now);
                    drive.count_since(earlier, now);
                    drive
                }
            };
            drive.row.holds = holds;
            self.drives.push(drive);
        }
        for drive in known {
            self.retire(drive);
        }
        for drive in &mut self.drives {
            if let Some(place) = self.gone.iter().position(|row| row.name == drive.row.name) {
                drive.row.is_replacement = true;
                drive.row.add_totals_of(&self.gone.remove(place));
            }
        }
    }

    /// The busiest drives are timed, as many as the host has room for.
    fn choose_timed(&mut self) {
        if self.untimed_because.is_some() {
            return;
        }
        let mut busiest: Vec<&mut WatchedDrive> = self.drives.iter_mut().collect();
        busiest.sort_by(|a, b| b.row.recent_ios().total_cmp(&a.row.recent_ios()));
        for (rank, drive) in busiest.into_iter().enumerate() {
            if rank < self.most_timed && (drive.row.recent_ios() > 0.0 || self.roster.has_few_named()) {
                drive.start_timing(self.epoch, self.most_timed);
            } else {
                drive.stop_timing();
            }
        }
    }

    /// Waits until the next whole second, or `until` if that is sooner. `is_stopped` may end it at once.
    pub fn next_reading(&mut self, until: Nanos, is_stopped: impl Fn() -> bool) -> BoardReading {
        /// How long a stop may go unnoticed.
        const PATIENCE: Nanos = Nanos::millis(100);
        let end = self.now().next_multiple(Nanos::SECOND).min(until);
        while self.now() < end && !is_stopped() {
            let now = self.now();
            let mut wake = end.min(now + PATIENCE);
            for drive in &mut self.drives {
                wake = wake.min(drive.poll(now));
            }
            std::thread::sleep((wake - self.now()).into());
        }
        let at = self.now();
        for drive in &mut self.drives {
            drive.end_second(self.epoch.elapsed().into(), self.reads_sensors);
        }
        self.follow_roster();
        self.choose_timed();
        self.reading(at)
    }

    /// A drive that has gone keeps its row, after the others.
    pub fn reading(&self, at: Nanos) -> BoardReading {
        let rows = self.drives.iter().map(|drive| &drive.row).chain(&self.gone).cloned().collect();
        BoardReading { at, rows, untimed_because: self.untimed_because.clone() }
    }
}
