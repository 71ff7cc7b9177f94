//! Sensors, each read on a thread of its own, so that a slow one holds up nothing.

mod drive;
mod host;
mod meter;
mod poller;

pub use drive::describe_drive;
pub use host::{HostSample, available_memory, describe_host, watch_host};
pub use meter::{Meter, MeterSource};
pub use poller::DrivePoller;

use crate::record::{DriveInfo, Health, Process, Sources};
use crate::units::Watts;

#[derive(Debug)]
pub enum Reading {
    Info {
        target: usize,
        drive: usize,
        info: Box<DriveInfo>,
    },
    /// One for each drive under the target, which is empty where nothing could be read.
    Drives {
        target: usize,
        healths: Vec<Health>,
        sources: Sources,
    },
    /// From the user's meter, or why there is none just now.
    Power(Result<Watts, String>),
    Host(HostSample),
    Busiest(Vec<Process>),
}

/// Hands a reading to the run. `false` once the run is over.
pub type Outlet = std::sync::Arc<dyn Fn(Reading) -> bool + Send + Sync>;
