//! Going on with a run that was cut off.
//!
//! A run that has an end saves [`checkpoints`] beside its records, and [`syncing`] makes them durable where the
//! recording lies on the drive under test. A [`CutOffRun`] is read from the last of them. It holds no permission and
//! no command to run: those come from the flags of `resume` alone.

mod checkpoints;
mod syncing;

pub use checkpoints::{Checkpoints, Progress, SavedTarget};
pub use syncing::{RecordingSync, SyncWait};

use super::{EngineChoice, RunOptions, SensorPolling, WatchOptions};
use crate::engine::RingOptions;
use crate::plan::Plan;
use crate::record::Checkpoint;
use crate::timeline::Timeline;
use crate::units::{Celsius, Nanos};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// The options that outlast a gap.
#[derive(Serialize, Deserialize)]
pub struct SavedOptions {
    pub engine: EngineChoice,
    pub ring: RingOptions,
    pub cpus: Option<Vec<usize>>,
    pub polling: SensorPolling,
    pub max_temp: Option<Celsius>,
    pub had_meter: bool,
    pub watch: Option<WatchOptions>,
    /// A permission must be given again, but a ban stays.
    pub is_read_only: bool,
}

/// The time between a run's being cut off and its resuming.
#[derive(Default)]
pub struct Gap {
    pub time: Nanos,
    pub words: String,
}

pub struct CutOffRun {
    /// As it was recorded.
    pub timeline: Timeline,
    pub options: SavedOptions,
    pub targets: Vec<SavedTarget>,
}

impl CutOffRun {
    /// With the latest checkpoint of each target.
    pub fn new(timeline: Timeline, checkpoints: &[Checkpoint]) -> Result<Self> {
        let unreadable = || {
            let version = &timeline.info.version;
            format!(
                "its saved state cannot be read; resume it with the build of iodyno {version} that recorded it, or begin a new run"
            )
        };
        ensure!(timeline.info.records_steps, unreadable());
        let mut targets = Vec::new();
        for (checkpoint, history) in checkpoints.iter().zip(&timeline.targets) {
            let target = SavedTarget::read(checkpoint, history.info.geometry()).with_context(unreadable)?;
            ensure!(
                target.progress.segments_begun == history.segments.len(),
                "its saved state does not match what it recorded; begin a new run"
            );
            targets.push(target);
        }
        let first = checkpoints.first().context("it has no target")?;
        let options = checkpoints::read_part(first, checkpoints::OPTIONS).with_context(unreadable)?;
        Ok(Self { timeline, options, targets })
    }

    /// Where the session's clock goes on: a little after all that is recorded, so that the gap shows in charts.
    pub fn resumes_at(&self) -> Nanos {
        let last = self.targets.iter().map(|target| target.progress.at).fold(self.timeline.now, Nanos::max);
        (last + Nanos::SECOND).next_multiple(Nanos::SECOND)
    }

    /// Headless, unrecorded, and with no permission.
    pub fn run_options(&self) -> RunOptions {
        let info = &self.timeline.info;
        let saved = &self.options;

        let allowed = crate::sys::allowed_cpus();
        RunOptions {
            shorten: info.shorten,
            in_turn: info.in_turn,
            seed: info.seed,
            engine: Some(saved.engine),
            ring: saved.ring,
            cpus: saved.cpus.clone().filter(|cpus| cpus.iter().all(|cpu| allowed.contains(cpu))),
            polling: saved.polling,
            max_temp: saved.max_temp,
            watch: saved.watch,
            ..RunOptions::new(Vec::new(), Plan::default(), info.id.clone())
        }
    }
}
