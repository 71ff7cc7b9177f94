//! Owns a session: commands in, records out.
//!
//! [`setup`] checks the options and builds a [`Session`], which holds a [`target_run::TargetRun`] for each target.
//! In that, the [`sequencer`] decides what happens next, and each other part owns one kind of state:
//!
//! - The [`generator`] has the load, with the [`hold`] that turns a rate to keep a latency.
//! - [`measurements`] has the [`aggregator`]'s figures, the [`sensors`]' readings, the warnings of the [`checks`], the
//!   [`spikes`], the [`watchdog`]'s stalls, the [`thread_log`] and the [`watch_log`].
//! - The plan's cursor has the steps and judges them, and the [`verifier`] has what the target must hold.
//! - [`settings`] has the claims on the controller, and [`write_checks`] the checks that are due before a write.
//! - [`powercut`] has the witness of a power-cut test, or the audit after one.
//!
//! Records leave through the [`outbox`]. [`resume`] saves what a run needs to go on after it is cut off, and [`threads`]
//! judges the trials of `--threads auto`. Screens reach the session through [`link`], and [`steering`] carries out
//! their commands.

mod aggregator;
mod cache_drop;
mod checks;
mod closing;
mod conclusions;
mod criteria;
mod generator;
mod hold;
pub mod link;
mod load_names;
mod measurements;
mod outbox;
mod powercut;
mod resume;
mod screens;
mod segment_stats;
mod sensors;
mod sequencer;
mod session;
mod settings;
mod setup;
mod simulated;
mod spikes;
mod steady_stretch;
mod steady_tracker;
mod steering;
mod target_run;
mod thread_log;
mod threads;
mod verifier;
mod watch_log;
mod watchdog;
mod write_checks;

pub use resume::CutOffRun;
pub use session::{Inbox, Session, SessionInput};
pub use setup::{PlannedTarget, PreparedRun, preview, slow_links, with_the_rest};
#[cfg(test)]
pub use {session::SessionConnections, target_run::DriveInterfaces};

use crate::engine::RingOptions;
use crate::plan::{Plan, Precondition};
use crate::powercut::CutTask;
use crate::record::Labels;
use crate::stats::ThreadDetail;
use crate::store::RecordingPath;
use crate::sys::BlockDevice;
use crate::target::{Consent, FileRequest, RequestedRegion, Target};
use crate::telemetry::PowerMeterSource;
use crate::trace::TraceShelf;
use crate::units::{Celsius, Nanos, SizeOrPercent};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EngineChoice {
    Uring,
    Nvme,
    Aio,
    /// Only for fio jobs that ask for it.
    PosixAio,
    Sync,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SensorPolling {
    /// Each second under load, and seldom otherwise.
    #[default]
    Usual,
    Every(Nanos),
    Off,
}

impl SensorPolling {
    /// How often a drive is read. `is_idle` says that the run puts no load on it.
    fn interval(self, is_idle: bool) -> Option<Nanos> {
        match self {
            // Reading a sensor wakes a drive, which warms one that would otherwise sleep.
            Self::Usual if is_idle => Some(Nanos::secs(10)),
            Self::Usual => Some(Nanos::SECOND),
            Self::Every(interval) => Some(interval),
            Self::Off => None,
        }
    }

    /// The user's meter is read even where the drive's sensors are not.
    fn meter_interval(self) -> Nanos {
        self.interval(false).unwrap_or(Nanos::SECOND)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct WatchOptions {
    pub slow: Option<Nanos>,
    pub captures: bool,
}

/// All that the user asked for.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub targets: Vec<PathBuf>,
    /// What fio's jobs ask of the targets that are files.
    pub files: Vec<FileRequest>,
    pub offset: Option<SizeOrPercent>,
    pub size: Option<SizeOrPercent>,
    pub plan: Plan,
    /// Ends the whole run, wherever the plan has got to.
    pub duration: Option<Nanos>,
    pub shorten: f64,
    pub skip_precondition: bool,
    pub precondition: Option<Precondition>,
    pub in_turn: bool,
    pub consent: Consent,
    /// `None` lets io_uring give way where it is blocked.
    pub engine: Option<EngineChoice>,
    pub ring: RingOptions,
    pub cpus: Option<Vec<usize>>,
    pub seed: u64,
    pub polling: SensorPolling,
    pub meter: Option<PowerMeterSource>,
    pub max_temp: Option<Celsius>,
    pub id: String,
    pub labels: Labels,
    pub record: Option<RecordingPath>,
    /// Simulated drives keep to the wall clock, for somebody to watch.
    pub on_screen: bool,
    pub command: Vec<String>,
    /// About what was typed, to be said before the load begins.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// For a run that only watches somebody else's load.
    pub watch: Option<WatchOptions>,
    pub traces: TraceShelf,
    pub powercut: Option<CutTask>,
    /// What each thread is to tell besides, for fio's outputs.
    pub thread_detail: Option<ThreadDetail>,
}

impl RunOptions {
    /// Headless, unrecorded, and with no permission.
    pub fn new(targets: Vec<PathBuf>, plan: Plan, id: String) -> Self {
        Self { targets, plan, id, shorten: 1.0, ..Self::default() }
    }

    pub fn has_end(&self) -> bool {
        self.duration.is_some() || self.plan.has_end()
    }

    fn inspect(&self, target: &std::path::Path) -> anyhow::Result<Target> {
        let asked = RequestedRegion {
            offset: self.offset,
            size: self.size,
            needed: self.plan.file_size(),
            grows: false,
        };
        Target::inspect_requested(target, asked, &self.files)
    }

    /// Those whose own logs may be read.
    pub fn drives_to_ask<'a>(&self, target: &'a Target) -> &'a [BlockDevice] {
        if self.polling == SensorPolling::Off { &[] } else { &target.stack.drives }
    }

    /// How many the load may use.
    fn cores(&self) -> u32 {
        self.cpus.as_ref().map_or(crate::sys::cores(), |cpus| cpus.len() as u32)
    }

    /// Until this is done, a stream with a trace does not know what it will send.
    pub fn read_traces(&mut self) -> anyhow::Result<()> {
        for stream in self.plan.streams_mut() {
            self.notes.extend(self.traces.attach(stream)?);
        }
        Ok(())
    }
}
