//! Whether a target's figures can be trusted, and what has gone wrong with its I/Os.
//!
//! [`Checks`] gathers what was observed around each segment, [`trust`] turns that and the target's [`facts`] into
//! warnings, and [`faults`] counts the I/Os that failed and the blocks that were bad.

mod facts;
mod faults;
mod trust;

pub use facts::TargetFacts;
pub use faults::Faults;

use super::segment_stats::SegmentStats;
use super::sensors::SensorLog;
use crate::record::{SegmentId, SegmentKind, Warning, WarningCode};
use crate::stats::StreamStats;
use crate::sys::{CounterSource, KernelCounters};
use crate::units::Nanos;
use std::collections::BTreeMap;
use trust::{Observations, OwnTraffic};

/// Before this, a running segment has shown too little.
const FIRST_LOOK: Nanos = Nanos::millis(1500);

/// The counts from which one segment's are taken.
pub struct Baseline {
    kernel_at_start: Option<KernelCounters>,
    ours_at_start: OwnTraffic,
    /// Read at an instant for which all our own I/O has since been reported.
    kernel_earlier: Option<KernelCounters>,
    critical_warning: u8,
    unprepared: bool,
    told: Vec<WarningCode>,
}

pub struct Checks {
    pub facts: TargetFacts,
    pub faults: Faults,
    /// `None` where the kernel does not count the target's I/O.
    counters: Option<CounterSource>,
    /// All of our own I/O so far.
    traffic: OwnTraffic,
    baselines: BTreeMap<SegmentId, Baseline>,
}

impl Checks {
    pub fn new(facts: TargetFacts, counters: Option<CounterSource>) -> Self {
        Self {
            facts,
            faults: Faults::default(),
            counters,
            traffic: OwnTraffic::default(),
            baselines: BTreeMap::new(),
        }
    }

    fn kernel_counters(&self) -> Option<KernelCounters> {
        self.counters.as_ref()?.read()
    }

    pub fn is_drive_gone(&self) -> bool {
        self.counters.is_some() && self.kernel_counters().is_none()
    }

    /// Taken before a segment's first I/O. `unprepared` says that its plan's preconditioning was left out.
    pub fn baseline(&self, sensor_log: &SensorLog, unprepared: bool) -> Baseline {
        Baseline {
            kernel_at_start: self.kernel_counters(),
            ours_at_start: self.traffic,
            kernel_earlier: None,
            critical_warning: sensor_log.critical_warning(),
            unprepared,
            told: Vec::new(),
        }
    }

    pub fn segment_begins(&mut self, id: SegmentId, baseline: Baseline) {
        // What the kernel counts from now on is not that of a segment that this one replaces.
        if let Some(replaced) = self.baselines.values_mut().next_back() {
            replaced.kernel_earlier = baseline.kernel_at_start;
        }
        self.baselines.insert(id, baseline);
    }

    pub fn add_report(&mut self, tally: &StreamStats) {
        self.traffic.add(tally);
    }

    fn warnings(
        &self,
        stats: &SegmentStats,
        baseline: &Baseline,
        sensor_log: &SensorLog,
        running: bool,
    ) -> Vec<Warning> {
        if !stats.segment.action.is_measured() {
            return self.facts.standing.clone();
        }
        let grown = |now: Option<KernelCounters>| Some(now?.since(&baseline.kernel_at_start?));
        let kernel_now =
            if stats.segment.action == SegmentKind::Watch { None } else { self.kernel_counters() };
        let drained = !running && stats.ends_at.is_none() && stats.job_ends().is_some();
        let kernel_compared = grown(if drained { kernel_now } else { baseline.kernel_earlier });
        let observed = Observations {
            served: grown(kernel_now),
            compared: kernel_compared.map(|kernel| (kernel, self.traffic.since(&baseline.ours_at_start))),
            heat: sensor_log.heat_since(stats.segment.start),
            cap: sensor_log.worst_cap(stats.segment.start),
            used_bytes: sensor_log.used_bytes(),
            critical_warning: baseline.critical_warning | sensor_log.critical_warning(),
            host_stopped: stats.host_stopped,
            unprepared: baseline.unprepared,
            running,
        };
        trust::assess(&self.facts, &stats.segment.streams, &stats.totals, &observed)
    }

    /// A running segment's warnings, if they have changed, so that the screen warns while there is time to act.
    pub fn review(&mut self, stats: &SegmentStats, sensor_log: &SensorLog) -> Option<Vec<Warning>> {
        let baseline = self.baselines.get(&stats.segment.id)?;
        let warnings = if stats.totals.span >= FIRST_LOOK {
            self.warnings(stats, baseline, sensor_log, true)
        } else {
            self.facts.standing.clone()
        };
        let kernel = self.kernel_counters();
        let baseline = self.baselines.get_mut(&stats.segment.id)?;
        baseline.kernel_earlier = kernel;
        baseline.critical_warning |= sensor_log.critical_warning();
        let codes: Vec<WarningCode> = warnings.iter().map(|warning| warning.code).collect();
        if baseline.told == codes {
            return None;
        }
        baseline.told = codes;
        Some(warnings)
    }

    pub fn segment_ended(&mut self, stats: &SegmentStats, sensor_log: &SensorLog) -> Vec<Warning> {
        match self.baselines.remove(&stats.segment.id) {
            Some(baseline) => self.warnings(stats, &baseline, sensor_log, false),
            None => Vec::new(),
        }
    }
}
