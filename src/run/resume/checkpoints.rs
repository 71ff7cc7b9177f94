//! What one target saves, and when.
//!
//! Its [`Progress`] is small, and is saved whole whenever anything is recorded. What grows with the run is saved in
//! parts of its own, each once: the plan's calls, the periods of a step, and what the target must hold.

use super::SavedOptions;
use crate::engine::WrittenRanges;
use crate::load::Geometry;
use crate::nvme::Feature;
use crate::plan::{CursorCall, Plan, PlanCursor};
use crate::record::{Checkpoint, SegmentId};
use crate::run::checks::Faults;
use crate::run::segment_stats::{CutSegment, SegmentStats};
use crate::run::sensors::HealthBaseline;
use crate::run::sequencer::{Phase, Sequencer};
use crate::run::verifier::Verifier;
use crate::stats::Period;
use crate::target::TargetIdentity;
use crate::units::Nanos;
use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const OPTIONS: &str = "options";
const IDENTITY: &str = "identity";
const PROGRESS: &str = "progress";
const PLAN: &str = "plan";
const WRITTEN: &str = "written";
const CHECKSUM: &str = "checksum";

fn call_name(number: usize) -> String {
    format!("call {number}")
}

fn periods_name(series: usize) -> String {
    format!("period {series} ")
}

pub fn read_part<T: DeserializeOwned>(checkpoint: &Checkpoint, name: &str) -> Result<T> {
    let state = checkpoint.0.get(name).with_context(|| format!("\"{name}\" is missing"))?;
    Ok(serde_json::from_str(state)?)
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub at: Nanos,
    pub sequencer: Sequencer,
    pub segments_begun: usize,
    pub findings_made: usize,
    /// The segments that were open, oldest first.
    pub cuts: Vec<CutSegment>,
    pub verifier: Verifier,
    pub faults: Faults,
    pub health: HealthBaseline,
    /// With the values that put them back.
    pub changed_settings: Vec<(Feature, u32)>,
    pub has_checked_size: bool,
}

impl Progress {
    pub fn is_over(&self) -> bool {
        *self.sequencer.phase() == Phase::Done
    }
}

/// The segments of a run use the same names in turn.
#[derive(Serialize, Deserialize)]
struct SavedPeriod {
    segment: SegmentId,
    index: usize,
    period: Period,
}

/// A run goes on from its saved state as it is, so a part that has changed or gone must be found out first.
#[derive(Clone, Default)]
struct PartSums {
    /// By the hash of each part's name.
    parts: HashMap<u64, u64>,
    whole: u64,
}

impl PartSums {
    fn set(&mut self, name: &str, state: &str) {
        let key = xxh3_64(name.as_bytes());
        let sum = xxh3_64_with_seed(state.as_bytes(), key);
        self.whole ^= sum ^ self.parts.insert(key, sum).unwrap_or(0);
    }
}

#[derive(Default)]
pub struct Checkpoints {
    /// The parts of the next.
    pending: Checkpoint,
    calls_saved: usize,
    sums: PartSums,
    written: WrittenRanges,
    changed_settings: Vec<(Feature, u32)>,
}

impl Checkpoints {
    pub fn new(options: &SavedOptions, identity: &TargetIdentity, plan: &Plan) -> Self {
        let mut checkpoints = Self::default();
        checkpoints.add(OPTIONS.into(), options);
        checkpoints.add(IDENTITY.into(), identity);
        checkpoints.add(PLAN.into(), plan);
        checkpoints
    }

    /// For a run that is resumed. A device without a lasting name is known by another identity in each boot.
    pub fn after(saved: &SavedTarget, identity: &TargetIdentity) -> Self {
        let mut checkpoints = Self { calls_saved: saved.calls, sums: saved.sums.clone(), ..Self::default() };
        checkpoints.add(IDENTITY.into(), identity);
        checkpoints
    }

    fn add(&mut self, name: String, state: &impl Serialize) {
        let state = serde_json::to_string(state).unwrap_or_default();
        self.sums.set(&name, &state);
        self.pending.0.insert(name, state);
    }

    pub fn add_calls(&mut self, calls: &[CursorCall]) {
        for call in calls {
            self.add(call_name(self.calls_saved), call);
            self.calls_saved += 1;
        }
    }

    /// Saves the segment's periods that have changed, and gives the rest of it.
    pub fn cut(&mut self, stats: &mut SegmentStats, now: Nanos) -> CutSegment {
        let segment = stats.segment.id;
        for (series, periods) in stats.periods.iter_mut().enumerate() {
            for (index, period) in periods.take_changed() {
                let name = format!("{}{index}", periods_name(series));
                self.add(name, &SavedPeriod { segment, index, period: period.clone() });
            }
        }
        stats.cut(now)
    }

    /// Whether it has something to save that no record goes with.
    pub fn is_behind(&self, changed_settings: &[(Feature, u32)]) -> bool {
        !self.pending.0.is_empty() || self.changed_settings != changed_settings
    }

    pub fn finish(&mut self, progress: &Progress, written: &WrittenRanges) -> Checkpoint {
        if self.written != *written {
            self.written = written.clone();
            self.add(WRITTEN.into(), written);
        }
        self.changed_settings.clone_from(&progress.changed_settings);
        self.add(PROGRESS.into(), progress);
        self.pending.0.insert(CHECKSUM.into(), self.sums.whole.to_string());
        std::mem::take(&mut self.pending)
    }
}

/// One target as its last checkpoint left it.
pub struct SavedTarget {
    pub identity: TargetIdentity,
    pub cursor: PlanCursor,
    pub progress: Progress,
    calls: usize,
    sums: PartSums,
}

impl SavedTarget {
    pub fn read(checkpoint: &Checkpoint, geometry: Geometry) -> Result<Self> {
        let mut sums = PartSums::default();
        for (name, state) in checkpoint.0.iter().filter(|(name, _)| *name != CHECKSUM) {
            sums.set(name, state);
        }
        ensure!(read_part::<u64>(checkpoint, CHECKSUM)? == sums.whole, "it is damaged");
        let mut progress: Progress = read_part(checkpoint, PROGRESS)?;
        progress.verifier.written = read_part(checkpoint, WRITTEN)?;
        for cut in &mut progress.cuts {
            for (series, periods) in cut.periods.iter_mut().enumerate() {
                for name in checkpoint.0.keys().filter(|name| name.starts_with(&periods_name(series))) {
                    let saved: SavedPeriod = read_part(checkpoint, name)?;
                    if saved.segment == cut.end.segment {
                        *periods.at(Nanos(periods.length.0.saturating_mul(saved.index as u64))) =
                            saved.period.totals;
                    }
                }
            }
        }
        let mut log = Vec::new();
        while checkpoint.0.contains_key(&call_name(log.len())) {
            log.push(read_part(checkpoint, &call_name(log.len()))?);
        }
        let calls = log.len();
        let mut cursor = PlanCursor::new(read_part(checkpoint, PLAN)?, geometry);
        cursor.replay(log);
        Ok(Self { identity: read_part(checkpoint, IDENTITY)?, cursor, progress, calls, sums })
    }

    /// All that it may yet do, which is what needs permission.
    pub fn rest(&self) -> Plan {
        if self.progress.is_over() {
            return Plan::default();
        }
        let mut rest = self.cursor.rest();
        // A dialled load may have taken the place of the step in hand.
        if let Some(step) = self.progress.sequencer.unfinished_steps().next()
            && step.follows_dials
            && step.has_end()
        {
            rest.groups.extend(Plan::of(step.clone()).groups);
        }
        rest
    }
}
