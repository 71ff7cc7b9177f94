//! Whether a target's figures can be trusted, and what has gone wrong with its I/Os.
//!
//! [`Checks`] gathers what was observed around each segment, [`trust`] turns that and the target's [`facts`] into
//! warnings, with what is known of the [`traffic`] on the drive and of the [`host`].
//! [`faults`] counts the I/Os that failed and the blocks that were bad.

mod facts;
mod faults;
mod host;
mod traffic;
mod trust;

pub use facts::TargetFacts;
pub use faults::Faults;
pub use host::overlap;
pub use traffic::Discernible;
pub use trust::{is_out_of_cpu, of_cut_segment as warnings_of_cut_segment};

use super::segment_stats::SegmentStats;
use super::sensors::SensorLog;
use crate::engine::WorkerReport;
use crate::load::Stream;
use crate::record::{Segment, SegmentId, SegmentKind, TrimMethod, Warning, WarningCode};
use crate::sys::{CounterSource, KernelCounters};
use crate::units::Nanos;
use host::HostLog;
use std::collections::BTreeMap;
use traffic::TrafficLog;
use trust::{Observations, OwnTraffic};

/// Before this, a running segment has shown too little.
const FIRST_LOOK: Nanos = Nanos::millis(1500);

/// The counts from which one segment's are taken.
#[derive(Default)]
struct Baseline {
    kernel_at_start: Option<KernelCounters>,
    ours_at_start: OwnTraffic,
    /// Read at an instant for which all our own I/O has since been reported.
    kernel_earlier: Option<KernelCounters>,
    told: Vec<WarningCode>,
    /// The seconds up to here have been looked at one by one.
    examined: Nanos,
    /// Each worker's wait for a core since then.
    core_waits: BTreeMap<usize, Nanos>,
    /// What has been gathered as the segment went on.
    observed: Observations,
}

#[derive(Default)]
pub struct Checks {
    pub facts: TargetFacts,
    pub faults: Faults,
    pub traffic: TrafficLog,
    pub host: HostLog,
    /// `None` where the kernel does not count the target's I/O.
    counters: Option<CounterSource>,
    /// All of our own I/O so far.
    own_traffic: OwnTraffic,
    baselines: BTreeMap<SegmentId, Baseline>,
}

impl Checks {
    pub fn new(facts: TargetFacts, counters: Option<CounterSource>) -> Self {
        Self { facts, counters, ..Self::default() }
    }

    pub fn kernel_counters(&self) -> Option<KernelCounters> {
        self.counters.as_ref()?.read()
    }

    pub fn is_drive_gone(&self) -> bool {
        self.counters.is_some() && self.kernel_counters().is_none()
    }

    /// `kernel_at_start` was read before its first I/O. `unprepared` says that its plan's preconditioning was left out.
    pub fn segment_begins(
        &mut self,
        segment: &Segment,
        kernel_at_start: Option<KernelCounters>,
        sensor_log: &SensorLog,
        unprepared: bool,
    ) {
        if segment.trim_method == Some(TrimMethod::PunchHole) {
            self.facts.has_holes = Some(true);
        }
        if let Some(counters) = kernel_at_start {
            self.traffic.add_kernel(segment.start, counters);
        }
        // What the kernel counts from now on is not that of a segment that this one replaces.
        if let Some(replaced) = self.baselines.values_mut().next_back() {
            replaced.kernel_earlier = kernel_at_start;
        }
        let critical_warning = sensor_log.critical_warning();
        let baseline = Baseline {
            kernel_at_start,
            ours_at_start: self.own_traffic,
            examined: segment.start,
            observed: Observations { critical_warning, unprepared, ..Observations::default() },
            ..Baseline::default()
        };
        self.baselines.insert(segment.id, baseline);
    }

    /// `stream` is the one that the report is of.
    pub fn add_report(&mut self, report: &WorkerReport, stream: Option<&Stream>) {
        let Some(baseline) = self.baselines.get_mut(&report.segment) else { return };
        if let Some(workload) = &report.workload {
            baseline.observed.coverage.merge(&workload.coverage);
        }
        let Some(stream) = stream else { return };
        for (operation, stats) in report.tally.operations.iter() {
            if self.facts.is_uncounted {
                self.traffic.add_uncounted(report.at, operation, stats.bytes);
                continue;
            }
            // A part of an I/O that failed may have been done.
            let failed = if stream.measures(operation) { report.tally.errors } else { 0 };
            let bytes = stats.bytes + failed * stream.block.0;
            self.own_traffic.add(operation, stats.ios() + failed, bytes);
            self.traffic.add_own(report.at, operation, bytes);
        }
        *baseline.core_waits.entry(report.worker).or_default() += report.core_wait;
    }

    /// All of our own I/O before `settled` has been reported.
    pub fn read_traffic(&mut self, now: Nanos, settled: Nanos, latest: Option<&Segment>) {
        self.traffic.settle(settled);
        let Some(segment) = latest.filter(|segment| !segment.streams.is_empty()) else { return };
        if let Some(counters) = self.kernel_counters() {
            self.traffic.add_kernel(now, counters);
            let discernible = Discernible::under(&segment.streams, &self.facts);
            self.traffic.watch_for_neighbour(segment.start, &discernible, &self.facts.nodes);
        }
    }

    /// For each spike that was the host's doing.
    pub fn add_ios_held_by_host(&mut self, segment: SegmentId, count: u64) {
        if let Some(baseline) = self.baselines.get_mut(&segment) {
            baseline.observed.disturbances.ios_held_by_host += count;
        }
    }

    /// Looks at the time since it last did, so that a burst is not averaged away.
    fn examine_second(&mut self, segment: &Segment) {
        let Some(baseline) = self.baselines.get_mut(&segment.id) else { return };
        let span = baseline.examined..self.traffic.settled().max(baseline.examined);
        baseline.examined = span.end;
        let seen = &mut baseline.observed.disturbances;
        seen.core_wait += std::mem::take(&mut baseline.core_waits).into_values().max().unwrap_or_default();
        seen.stolen += self.host.contention(&span).stolen;
        let discernible = Discernible::under(&segment.streams, &self.facts);
        if let Some(foreign) = self.traffic.foreign(span.clone(), &discernible)
            && foreign.matters()
            && seen.foreign.is_none_or(|(_, known)| foreign.bytes() > known.bytes())
        {
            seen.foreign = Some((span.start, foreign));
        }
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
        let is_watch = stats.segment.action == SegmentKind::Watch;
        let kernel_now = if is_watch { None } else { self.kernel_counters() };
        let drained = !running && stats.ends_at.is_none() && stats.job_ends().is_some();
        let kernel_compared = grown(if drained { kernel_now } else { baseline.kernel_earlier });
        let observed = Observations {
            served: if self.facts.is_uncounted { None } else { grown(kernel_now) },
            compared: kernel_compared.map(|kernel| (kernel, self.own_traffic.since(&baseline.ours_at_start))),
            heat: sensor_log.heat_since(stats.segment.start),
            cap: sensor_log.worst_cap(stats.segment.start),
            used_bytes: sensor_log.used_bytes(),
            critical_warning: baseline.observed.critical_warning | sensor_log.critical_warning(),
            // A watched I/O is timed by the kernel, whether iodyno runs or not.
            host_stopped: if is_watch { Nanos::ZERO } else { stats.host_stopped },
            stalled_at_end: if is_watch && !running { stats.longest_unfinished() } else { Nanos::ZERO },
            ..baseline.observed.clone()
        };
        trust::assess(&self.facts, &stats.segment.streams, &stats.totals, &observed)
    }

    /// A running segment's warnings, if they have changed, so that the screen warns while there is time to act.
    pub fn review(&mut self, stats: &SegmentStats, sensor_log: &SensorLog) -> Option<Vec<Warning>> {
        self.examine_second(&stats.segment);
        let baseline = self.baselines.get(&stats.segment.id)?;
        let warnings = if stats.totals.span >= FIRST_LOOK {
            self.warnings(stats, baseline, sensor_log, true)
        } else {
            self.facts.standing.clone()
        };
        let kernel = self.kernel_counters();
        let baseline = self.baselines.get_mut(&stats.segment.id)?;
        baseline.kernel_earlier = kernel;
        baseline.observed.critical_warning |= sensor_log.critical_warning();
        let codes: Vec<WarningCode> = warnings.iter().map(|warning| warning.code).collect();
        if baseline.told == codes {
            return None;
        }
        baseline.told = codes;
        Some(warnings)
    }

    pub fn segment_ended(&mut self, stats: &SegmentStats, sensor_log: &SensorLog) -> Vec<Warning> {
        self.examine_second(&stats.segment);
        match self.baselines.remove(&stats.segment.id) {
            Some(baseline) => self.warnings(stats, &baseline, sensor_log, false),
            None => Vec::new(),
        }
    }
}
