//! Sensors, each read on a thread of its own, so that a slow one holds up nothing.
//!
//! [`poller`] asks each NVMe [`drive`] or other [`disk`] on a schedule, [`meter`] reads the user's power meter and [`host`] the machine.
//! [`stops`] notices when this process itself did not run, and [`contention`] when it was kept waiting.
//! The run's `Sensors` collects their readings.

mod contention;
mod disk;
mod drive;
mod host;
mod meter;
mod poller;
mod stops;

pub use contention::{ContentionMeter, HostContention, find_neighbour};
pub use drive::describe_drive;
pub use host::{available_memory, describe_host, watch_host};
pub use meter::{MeterFailure, PowerMeter, PowerMeterSource};
pub use poller::DrivePoller;
pub use stops::HostStopDetector;

use crate::health::Checkup;
use crate::nvme::pages::ErrorEntry;
use crate::record::{BusyProcess, DriveHealth, DriveInfo, GaugeSources};
use crate::stats::Gauges;
use crate::units::{Nanos, Watts};

/// Counts the requests for a reading, so that an answer is known to be no older than its question.
pub type ReadingTicket = u64;

/// How much a reading takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadingExtent {
    Gauges,
    /// The drive's settings too, since one has changed.
    Settings,
    /// Also what is otherwise read seldom, since it holds up the load.
    InFull,
    /// That, and all the logs that `iodyno health` judges.
    Logs,
}

#[derive(Debug)]
pub enum DriveReading {
    /// One for each drive under the target.
    Checkups(Vec<Checkup>),
    Info {
        drive: usize,
        info: Box<DriveInfo>,
    },
    Health {
        /// One for each drive under the target, which is empty where nothing could be read.
        healths: Vec<DriveHealth>,
        sources: GaugeSources,
        /// Why nvme-cli or smartctl, which is there and may be used, gave no SMART.
        smart_failure: Option<String>,
        /// The drive's power is its mean over this time, up to now.
        power_span: Nanos,
    },
    /// The drive has counted more errors. Its log may not hold them all.
    Errors {
        drive: usize,
        count: u64,
        entries: Vec<ErrorEntry>,
    },
    /// The drives have just been sent commands for this long.
    Took(Nanos),
    /// All that was asked up to this request has been given.
    Answered(ReadingTicket),
}

/// The sensors of the drives under one target, real or simulated. No call waits.
pub trait DriveSensors {
    fn read_every(&mut self, interval: Option<Nanos>);

    fn read_now(&mut self, ticket: ReadingTicket, extent: ReadingExtent);

    /// A segment is about to end. Sensors that cost nothing to read close their mean here.
    fn segment_ends(&mut self) {}

    fn poll(&mut self, now: Nanos) -> Option<DriveReading>;
}

/// What concerns every target alike.
#[derive(Debug)]
pub enum SharedReading {
    /// From the user's meter, or why there is none just now.
    Power(Result<Watts, MeterFailure>),
    Host(Box<Gauges>),
    Busiest(Vec<BusyProcess>),
}

/// Hands a reading to the run. `false` once the run is over.
pub type ReadingSink = std::sync::Arc<dyn Fn(SharedReading) -> bool + Send + Sync>;
