//! One target's part of the timeline.

use super::spikes::SpikeHistory;
use super::{IntervalPoint, PointValue, SECONDS_KEPT, TICKS_KEPT, replays};
use crate::figures::{Followed, LoadFigures, SegmentFigures, StepFigures};
use crate::load::Stream;
use crate::record::{
    BusyProcess, Departure, DriveHealth, DriveInfo, DriveMap, Evidence, Finding, Found, GaugeSource,
    GaugeSources, PlanTest, Purpose, Quote, Record, Segment, SegmentId, TICK, TargetRunMode, TargetStatus,
    Tick, TrackedMetric, Verdict, WarningCode, WriteAmplification,
};
use crate::stats::{KNEE_SHARE, StreamStats, Totals, Workload};
use crate::steady::SteadyJudge;
use crate::target::TargetInfo;
use crate::units::{Nanos, Percent, Watts, show};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriveHistory {
    pub info: DriveInfo,
    pub first: Option<DriveHealth>,
    pub last: Option<DriveHealth>,
}

impl DriveHistory {
    pub fn write_amplification(&self) -> Option<WriteAmplification> {
        let last = self.last.as_ref()?;
        last.amplification.or_else(|| last.amplification_of_old_session(self.first.as_ref()?))
    }

    /// The current power state and its ceiling.
    pub fn rated_power(&self) -> Option<(u8, Watts)> {
        let state = self.last.as_ref()?.power_state?;
        Some((state, self.info.power_states.get(usize::from(state))?.rated_w?))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetHistory {
    pub info: TargetInfo,
    pub status: TargetStatus,
    pub segments: Vec<SegmentFigures>,
    /// Those that were measured, in the order in which they began.
    pub steps: Vec<StepFigures>,
    pub ticks: VecDeque<Tick>,
    pub seconds: VecDeque<IntervalPoint>,
    pub minutes: Vec<IntervalPoint>,
    pub drives: Vec<DriveHistory>,
    pub sources: GaugeSources,
    /// The source of measured power, which outlasts a meter that has died.
    pub power_source: Option<String>,
    pub tests: Vec<PlanTest>,
    pub findings: Vec<Finding>,
    pub tracks: Vec<TrackedMetric>,
    pub busiest: Vec<BusyProcess>,
    pub workload: Option<Workload>,
    pub spikes: SpikeHistory,
    pub map: Option<DriveMap>,
}

const DRIVE_LIMIT: usize = 1024;

impl TargetHistory {
    /// Its points in time and its segments' bounds, which is all that a chart of IOPS needs.
    pub(super) fn outline(&self) -> Self {
        let mut outline = Self::new(self.info.clone());
        outline.ticks = self.ticks.clone();
        outline.seconds = self.seconds.clone();
        outline.minutes = self.minutes.clone();
        outline.spikes = self.spikes.clone();
        for segment in &self.segments {
            let mut bounds = segment.clone();
            bounds.totals = Arc::new(Totals { streams: Vec::new(), ..*segment.totals });
            bounds.warnings = Vec::new();
            bounds.stretch = None;
            outline.segments.push(bounds);
        }
        outline
    }

    pub(super) fn new(info: TargetInfo) -> Self {
        Self {
            info,
            status: TargetStatus::default(),
            segments: Vec::new(),
            steps: Vec::new(),
            ticks: VecDeque::new(),
            seconds: VecDeque::new(),
            minutes: Vec::new(),
            drives: Vec::new(),
            sources: GaugeSources::default(),
            power_source: None,
            tests: Vec::new(),
            findings: Vec::new(),
            tracks: Vec::new(),
            busiest: Vec::new(),
            workload: None,
            spikes: SpikeHistory::default(),
            map: None,
        }
    }

    fn drive(&mut self, index: usize) -> &mut DriveHistory {
        let index = index.min(DRIVE_LIMIT);
        self.drives.resize_with(self.drives.len().max(index + 1), DriveHistory::default);
        &mut self.drives[index]
    }

    /// The figures that a measured segment is a part of.
    fn place_of_step(&self, segment: &Segment) -> Option<usize> {
        let is_read_back = segment.purpose == Purpose::ReadBack;
        for (place, step) in self.steps.iter().enumerate().rev() {
            if step.first.step == segment.step && step.is_read_back() == is_read_back {
                return Some(place);
            }
            // Steps begin in the order of their numbers, so the search need not go back far.
            if step.first.step < segment.step && !step.is_read_back() {
                break;
            }
        }
        None
    }

    /// After one of its segments has begun or changed.
    pub(super) fn refresh_step(&mut self, id: SegmentId) {
        let segment = &self.segments[id].segment;
        if !segment.action.is_measured() {
            return;
        }
        let place = self.place_of_step(segment);
        let mut ids = place.map(|place| self.steps[place].segments.clone()).unwrap_or_default();
        if !ids.contains(&id) {
            ids.push(id);
        }
        let figures = StepFigures::of(ids.iter().filter_map(|id| self.segments.get(*id)));
        match (place, figures) {
            (Some(place), Some(figures)) => self.steps[place] = figures,
            (_, figures) => self.steps.extend(figures),
        }
    }

    pub(super) fn apply(&mut self, at: Nanos, record: Record) {
        match &record {
            Record::Second(row) => {
                let place = self.seconds.partition_point(|earlier| earlier.start <= row.start);
                self.seconds.insert(place, IntervalPoint::of(row));
                self.seconds.drain(..self.seconds.partition_point(|old| old.end <= at - SECONDS_KEPT));
            }
            Record::Minute(row) => {
                let place = self.minutes.partition_point(|earlier| earlier.start <= row.start);
                self.minutes.insert(place, IntervalPoint::of(row));
            }
            _ => {}
        }
        if let Some(id) = record.segment() {
            if let Some(figures) = self.segments.get_mut(id) {
                figures.apply(record);
                self.refresh_step(id);
            }
            return;
        }
        match record {
            Record::Status(status) => self.status = status,
            Record::Test(test) => {
                self.tests.pop_if(|known| known.block == test.block);
                self.tests.push(*test);
            }
            Record::Begin(segment) => {
                self.segments.push(SegmentFigures::new(Segment { id: self.segments.len(), ..segment }));
                self.refresh_step(self.segments.len() - 1);
            }
            Record::StepEnd { step, stop } => {
                let is_it = |each: &&mut StepFigures| each.first.step == step && !each.is_read_back();
                if let Some(step) = self.steps.iter_mut().rfind(is_it) {
                    step.stop = Some(stop);
                }
            }
            Record::Tick(tick) => {
                self.ticks.push_back(tick);
                self.ticks.drain(..self.ticks.partition_point(|old| old.end <= tick.end - TICKS_KEPT));
            }
            Record::Tracks(tracks) => self.tracks = tracks,
            Record::Drive { drive, info } => self.drive(drive).info = *info,
            Record::Health { drive, health } => {
                let drive = self.drive(drive);
                // SMART may come later than the first temperature.
                if drive.first.as_ref().is_none_or(|first| !first.has_smart() && health.has_smart()) {
                    drive.first = Some((*health).clone());
                }
                drive.last = Some(*health);
            }
            Record::Sources(sources) => {
                if let GaugeSource::From(name) = &sources.power {
                    self.power_source = Some(name.clone());
                }
                self.sources = sources;
            }
            Record::Busiest(processes) => self.busiest = processes,
            Record::Workload(part) => self.workload.get_or_insert_default().merge(&part),
            Record::Spike(spike) => self.spikes.add(at, *spike),
            Record::Map(map) => self.map = Some(*map),
            Record::Finding(finding) => self.findings.push(*finding),
            _ => {}
        }
    }

    /// The worst of its findings' verdicts. `None` where none was asked for, and nothing went wrong.
    pub fn verdict(&self) -> Option<Verdict> {
        if self.status.control == TargetRunMode::Failed {
            return Some(Verdict::Fail);
        }
        // That one step settled says nothing for a plan that did not go through.
        let went_through = !self.findings.iter().any(|finding| {
            let code = finding.departure_code();
            matches!(code, Some(Departure::NotSteady | Departure::Skipped | Departure::Unfinished))
        });
        let mut worst = None;
        for finding in self.findings.iter().chain(&self.finding_of_unended_run()) {
            if went_through || finding.verdict() != Some(Verdict::Pass) || !finding.is_about_steady_state() {
                worst = worst.max(finding.verdict());
            }
        }
        worst
    }

    /// Whether it passed, and all that was judged is that it settled.
    pub fn has_only_settled(&self) -> bool {
        let mut judged = self.findings.iter().filter(|finding| finding.verdict().is_some());
        self.verdict() == Some(Verdict::Pass) && judged.all(|finding| finding.is_about_steady_state())
    }

    /// With those that are drawn from its segments, and judge nothing.
    pub fn all_findings(&self) -> Vec<Finding> {
        let mut findings = self.findings.clone();
        findings.extend(self.finding_of_unended_run());
        findings.extend(replays::findings(self));
        findings
    }

    /// Where the run has not ended, one that stands for the verdicts that it still lacks.
    fn finding_of_unended_run(&self) -> Option<Finding> {
        if self.status.control.is_over() {
            return None;
        }
        if let Some(failure) = self.failure_so_far() {
            return Some(failure);
        }
        if self.status.has_missed_limit {
            let why = "a step had missed a required limit by the point at which the recording stops";
            let found = Found::Limits { limits: Vec::new(), rows: Vec::new() };
            return Some(Finding::new(found, why).judged(&Evidence::of_failure(why)));
        }
        let has_passed = self.findings.iter().any(|finding| finding.verdict() == Some(Verdict::Pass));
        let why = match self.status.awaited.as_slice() {
            [] if !has_passed => return None,
            [] => "the recording stops before the end of the run".into(),
            kinds => format!("the recording stops before the run had judged: {}", kinds.join(", ")),
        };
        Some(Finding::no_verdict(why))
    }

    /// Failed I/Os and bad blocks fail a run however it ends.
    fn failure_so_far(&self) -> Option<Finding> {
        let count = |of: fn(&StreamStats) -> u64| {
            self.segments.iter().map(|each| each.totals.sum(of)).fold(0, u64::saturating_add)
        };
        let errors = count(|tally| tally.errors);
        let bad_blocks = count(|tally| tally.bad_blocks);
        if errors == 0 && bad_blocks == 0 {
            return None;
        }
        let counts =
            format!("{} and {}", show::plural(bad_blocks, "bad block"), show::plural(errors, "I/O error"));
        let mut finding = Finding::new(
            Found::FaultsSoFar { bad_blocks },
            format!("{counts} by the point at which the recording stops"),
        );
        if bad_blocks > 0 {
            finding.kind = "integrity".into();
        }
        Some(finding.judged(&Evidence::of_failure(counts)))
    }

    /// What a drive said when the run was over. A reading from some time before a kill or a hang is not that.
    pub fn health_after<'a>(&self, drive: &'a DriveHistory) -> Option<&'a DriveHealth> {
        let has_lost_smart = |last: &&DriveHealth| last.has_smart() && self.sources.smart.name().is_none();
        drive.last.as_ref().filter(|last| self.status.control.is_over() && !has_lost_smart(last))
    }

    /// That of the one drive that it lies on.
    pub fn firmware(&self) -> Option<&str> {
        if let [drive] = self.drives.as_slice() { drive.info.firmware.as_deref() } else { None }
    }

    /// A load from flags has none, nor has a session of format 1.
    pub fn test(&self, block: usize) -> Option<&PlanTest> {
        self.tests.get(self.tests.binary_search_by_key(&block, |test| test.block).ok()?)
    }

    pub fn current(&self) -> Option<&SegmentFigures> {
        self.segments.last()
    }

    /// The busiest stream of a load that is out of CPU, if `threads auto` could give it more.
    pub fn stream_short_of_threads(&self) -> Option<usize> {
        let SegmentFigures { segment, totals, warnings, .. } = self.current()?;
        warnings.iter().find(|warning| warning.code == WarningCode::CpuBound)?;
        let each = segment.streams.iter().zip(&totals.streams).enumerate();
        let (place, (stream, _)) =
            each.max_by_key(|(_, (stream, tally))| tally.cpu_time.0 / u64::from(stream.threads.max(1)))?;
        let has_room = stream.threads < stream.depth() && stream.bar_to_adding_threads().is_none();
        (has_room && !stream.adds_threads).then_some(place)
    }

    pub fn latest_streams(&self) -> &[Stream] {
        let mut loads = self.segments.iter().rev().map(|step| step.segment.streams.as_slice());
        loads.find(|streams| !streams.is_empty()).unwrap_or_default()
    }

    /// Whether a plan has drawn its own conclusions, so that a report need not.
    pub fn has_own_conclusions(&self) -> bool {
        self.findings.iter().any(|finding| {
            finding.plan.is_some() && !finding.is_about_method() && !self.is_of_preconditioning(finding)
        })
    }

    pub fn is_of_preconditioning(&self, finding: &Finding) -> bool {
        finding.block.and_then(|block| self.test(block)).is_some_and(|test| test.precondition)
    }

    pub fn measured(&self) -> impl DoubleEndedIterator<Item = &SegmentFigures> + Clone {
        self.segments.iter().filter(|history| history.segment.action.is_measured())
    }

    /// The points that reach into `from..`: seconds where they are kept that far back, and otherwise minutes,
    /// with the seconds that have no minute yet.
    pub fn points(&self, from: Nanos, now: Nanos) -> Vec<&IntervalPoint> {
        let coarse = from + SECONDS_KEPT < now + Nanos::MINUTE;
        let minutes = if coarse {
            &self.minutes[self.minutes.partition_point(|point| point.end <= from)..]
        } else {
            &[]
        };
        let covered = minutes.last().map_or(from, |point| point.end);
        minutes.iter().chain(self.seconds.iter().filter(|point| point.end > covered)).collect()
    }

    /// Those of the segment that a point is of.
    pub fn streams_at(&self, point: &IntervalPoint) -> &[Stream] {
        self.segments.get(point.segment).map_or(&[], |each| &each.segment.streams)
    }

    /// The part of a point that is the followed stream's.
    pub fn part_of<'a>(&self, point: &'a IntervalPoint, followed: &Followed) -> &'a IntervalPoint {
        followed.place_in(self.streams_at(point)).and_then(|place| point.streams.get(place)).unwrap_or(point)
    }

    /// The latest value of a gauge, if it was read after `since`.
    pub fn latest(&self, since: Nanos, of: PointValue) -> Option<f64> {
        self.seconds.iter().rev().take_while(|point| point.end > since).find_map(of).map(f64::from)
    }

    /// Counters over the last second or so of the current segment, and the time that they cover.
    pub fn last_second(&self) -> Option<(Tick, Nanos)> {
        let start = self.current().filter(|current| current.stop.is_none())?.segment.start;
        let whole = self.ticks.iter().rev().take(10).take_while(|tick| tick.end - TICK >= start).count();
        let mut sum = *self.ticks.back()?;
        let count = whole.max(1);
        for tick in self.ticks.iter().rev().take(count).skip(1) {
            sum.read_ios += tick.read_ios;
            sum.write_ios += tick.write_ios;
            sum.trim_ios += tick.trim_ios;
            sum.bytes += tick.bytes;
            sum.depth_us += tick.depth_us;
        }
        Some((sum, TICK.scaled(count as f64)))
    }

    /// IOPS and bytes a second, while a segment runs.
    pub fn speed_now(&self) -> Option<(f64, f64)> {
        let (sum, span) = self.last_second()?;
        Some((sum.ios() as f64 / span.as_secs(), sum.bytes as f64 / span.as_secs()))
    }

    /// Whether a watch has had to estimate its count of writes, which is part of its IOPS.
    pub fn are_iops_estimated(&self) -> bool {
        self.segments.iter().any(|segment| segment.totals.are_iops_estimated())
    }

    /// For IOPS that were taken from its ticks, points or rounds.
    pub fn shown_iops(&self, iops: f64) -> String {
        show::estimate_if(self.are_iops_estimated(), show::count(iops))
    }

    /// The same for a mean latency, which then has some of the flushes' time.
    pub fn shown_mean(&self, ns: f64) -> String {
        show::estimate_if(self.are_iops_estimated(), show::latency(ns))
    }

    pub fn iops_now(&self) -> f64 {
        self.speed_now().map_or(0.0, |(iops, _)| iops)
    }

    /// The age of the oldest I/O, if none has completed for a while.
    pub fn stall(&self) -> Option<Nanos> {
        let last = self.last_second()?.0;
        let silent = self.ticks.iter().rev().take(5).all(|tick| tick.ios() == 0);
        Some(Nanos::micros(last.oldest_us)).filter(|age| silent && *age >= Nanos::millis(450))
    }

    pub fn knee_share_of(&self, step: &StepFigures) -> Percent {
        self.test_of(step).and_then(|test| test.knee_within).unwrap_or(KNEE_SHARE)
    }

    pub fn test_of(&self, step: &StepFigures) -> Option<&PlanTest> {
        self.test(step.first.block()?)
    }

    /// What stands for the repeats of one load, as their test quotes them.
    pub fn load_figures<'a>(&self, repeats: Vec<&'a StepFigures>, stream: Option<usize>) -> LoadFigures<'a> {
        let test = repeats.first().and_then(|step| self.test_of(step));
        LoadFigures::of(repeats, test.map_or(Quote::Window, |test| test.quote), stream)
    }

    /// How steady a step is, by its latest segment.
    pub fn judge_of(&self, step: &StepFigures) -> &SteadyJudge {
        &self.segments[step.segments[step.segments.len() - 1]].judge
    }

    /// Those that have figures, and that neither prepared the drive nor checked another's writes.
    pub fn loads(&self) -> impl DoubleEndedIterator<Item = &StepFigures> + Clone {
        let is_load = |step: &&StepFigures| !step.first.prepares() && !step.is_read_back();
        self.steps.iter().filter(is_load).filter(|step| step.totals.span > Nanos::ZERO)
    }

    /// The step whose figures stand for a target that is no longer under load.
    pub fn last_load(&self) -> Option<&StepFigures> {
        self.loads().next_back().or(self.steps.last())
    }
}
