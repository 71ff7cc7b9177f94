//! What was done in a session, as a plan or an fio job that does it again.
//!
//! The recorded segments are turned back into steps here, and [`toml`] or [`fio`] writes them out. A load that was only
//! [`watched`] becomes one step that is like it.

mod fio;
mod toml;
pub mod watched;

use crate::load::{Geometry, Stream};
use crate::record::SegmentKind;
use crate::units::{Bytes, Nanos};

/// One segment as it ran, which becomes one step of the export.
pub struct SegmentToExport {
    pub action: SegmentKind,
    /// Unless it is only the load in words.
    pub label: Option<String>,
    pub streams: Vec<Stream>,
    pub duration: Nanos,
    /// It ended by moving its streams' amounts, and not by the clock.
    pub by_amount: bool,
    pub is_fresh_file: bool,
    /// What it wrote was then read back.
    pub read_back: bool,
    pub power_state: Option<u8>,
    pub held_iops: Option<f64>,
}

pub struct Export {
    pub title: String,
    /// Where and when it ran, in a line.
    pub provenance: String,
    /// Where it is only like what was done, and what it takes for granted.
    pub assumptions: Vec<String>,
    /// Sizes were seen and not chosen, so they may be fitted to another drive's sectors.
    pub may_round_sizes: bool,
    pub geometry: Geometry,
    pub size: Bytes,
    pub steps: Vec<SegmentToExport>,
}

impl SegmentToExport {
    fn millis(&self) -> u64 {
        ((self.duration.0 + 500_000) / 1_000_000).max(1)
    }
}

impl Export {
    /// Measured steps with the warm-up before each.
    fn with_warmups(&self) -> impl Iterator<Item = (&SegmentToExport, Option<u64>)> {
        let before = [None]
            .into_iter()
            .chain(self.steps.iter().map(|step| (step.action == SegmentKind::Warmup).then(|| step.millis())));
        self.steps.iter().zip(before).filter(|(step, _)| step.action != SegmentKind::Warmup)
    }
}
