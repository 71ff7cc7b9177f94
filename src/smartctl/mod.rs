//! SATA, SAS and USB drives, through smartctl's JSON.
//!
//! A [`report`] is what it printed, here or on another machine. Only [`counts`] whose meaning is the same for every
//! maker are taken from it. An NVMe drive behind a bridge gives the usual pages, which [`nvme`] rebuilds.

mod counts;
mod nvme;
mod report;

pub use counts::DiskSmart;
pub use report::{FailedAttribute, Report, Transport};

use crate::sys::tool::{self, ToolFailure};
use crate::units::Nanos;
use std::path::Path;

/// A disk may have to spin up, and some bridges take seconds over each log.
const TIME_LIMIT: Nanos = Nanos::secs(25);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Everything,
    /// What a run follows. Each log is a command that holds up the load.
    Counts,
    /// The same, and nothing from a disk that sleeps.
    CountsIfAwake,
}

pub fn read(node: &Path, extent: Extent) -> Result<Report, ToolFailure> {
    let mut arguments = match extent {
        Extent::Everything => vec!["-x"],
        _ => vec!["-i", "-H", "-A", "-l", "error", "-l", "devstat"],
    };
    if extent == Extent::CountsIfAwake {
        arguments.extend(["-n", "standby"]);
    }
    let node = node.to_string_lossy();
    arguments.extend(["--json", &node]);
    let output = tool::output("smartctl", &arguments, TIME_LIMIT)?;
    let Ok(report) = Report::parse(&output.stdout) else {
        if output.stderr.is_empty() {
            return Err(ToolFailure::Failed("it printed no JSON, which needs version 7 or later".into()));
        }
        return Err(ToolFailure::of(&output));
    };
    match report.why_unread() {
        Some(why) if !report.is_asleep() => Err(ToolFailure::Failed(why)),
        _ => Ok(report),
    }
}
