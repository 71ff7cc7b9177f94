//! One target's part of the timeline.

use super::spikes::SpikeHistory;
use super::{Followed, IntervalPoint, PointValue, SECONDS_KEPT, TICKS_KEPT, replays};
use crate::load::{Replay, Stream};
use crate::plan::PRECONDITIONING;
use crate::record::{
    BusyProcess, Departure, DriveHealth, DriveInfo, DriveMap, Evidence, Finding, GaugeSource, GaugeSources,
    HoldState, Interval, PlanTest, Record, Segment, SegmentKind, SegmentStop, TICK, TargetRunMode,
    TargetStatus, Tick, TrackedMetric, Verdict, Warning, WarningCode, WriteAmplification,
};
use crate::stats::{StreamStats, Totals, Workload};
use crate::steady::{Steadiness, SteadyJudge, WriteCliff};
use crate::target::TargetInfo;
use crate::units::{Nanos, Watts, show};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::VecDeque;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentHistory {
    pub segment: Segment,
    /// So far, or in the end.
    pub totals: Totals,
    /// Its whole minutes, while it runs. A session opened part-way has these and only the latest seconds.
    minutes: Totals,
    pub stop: Option<SegmentStop>,
    pub warnings: Vec<Warning>,
    pub judge: SteadyJudge,
    /// While it is steady.
    pub stretch: Option<Box<Interval>>,
    pub cliff: Option<WriteCliff>,
    /// Of the stream that has a hold, if one has.
    pub hold: HoldState,
}

impl SegmentHistory {
    /// Its label, and its load where the label does not say that.
    pub fn title(&self) -> String {
        let Segment { label, streams, place, .. } = &self.segment;
        let load = crate::load::describe(&self.segment.streams);
        let sweep = place.iter().flat_map(|place| &place.sweep).filter(|(_, value)| !label.contains(value));
        let sweep = sweep.map(|(_, value)| format!(" {value}"));
        let title = match streams.len() {
            1 if *label != load => format!("{label}: {load}"),
            0 | 1 => label.clone(),
            _ => [label.clone()].into_iter().chain(sweep).collect(),
        };
        crate::load::in_power_state(title, self.segment.power_state)
    }

    /// The figures of the stream that is followed, over its own time.
    pub fn totals_of(&self, followed: &Followed) -> Cow<'_, Totals> {
        match followed.place_in(&self.segment.streams) {
            Some(place) => Cow::Owned(self.totals.over_own_time(place)),
            None => Cow::Borrowed(&self.totals),
        }
    }

    /// Its steady stretch, where that leaves out a beginning that was not steady.
    pub fn settled(&self) -> Option<&Interval> {
        // A fill is flat only because it ends before the cliff.
        let is_fill = self.segment.action == SegmentKind::Fill;
        self.stretch.as_deref().filter(|stretch| stretch.start > self.segment.start && !is_fill)
    }

    /// The figures that stand for its load: those of its steady stretch, if it settled into one.
    pub fn quoted(&self) -> &Totals {
        self.settled().map_or(&self.totals, |stretch| &stretch.totals)
    }

    /// The same for the stream that is followed.
    pub fn quoted_for(&self, followed: &Followed) -> Totals {
        match followed.place_in(&self.segment.streams) {
            Some(place) => self.quoted().over_own_time(place),
            None => self.quoted().clone(),
        }
    }

    /// The stream that is followed, or all of them.
    pub fn streams_of(&self, followed: &Followed) -> &[Stream] {
        let streams = &self.segment.streams;
        followed.place_in(streams).map_or(streams, |place| &streams[place..=place])
    }

    /// Whether a stream fell short of its fixed rate.
    pub fn has_missed_rate(&self, place: usize) -> bool {
        let lag = self.totals.streams.get(place).map_or(Nanos::ZERO, |tally| tally.lag);
        if !Replay::has_kept_up(lag, self.totals.span) {
            return true;
        }
        let is_behind = self.warnings.iter().any(|warning| warning.code == WarningCode::BehindRate);
        let asked = self.segment.streams.get(place).and_then(Stream::rate_iops);
        is_behind && asked.is_some_and(|asked| self.totals.over_own_time(place).iops() < asked * 0.99)
    }

    pub fn changes_target(&self) -> bool {
        self.segment.streams.iter().any(Stream::changes_target)
    }

    /// Whether it only made the drive ready for what was measured.
    pub fn prepares(&self) -> bool {
        matches!(self.segment.action, SegmentKind::Purge | SegmentKind::Fill)
            || self.segment.place.as_ref().is_some_and(|place| place.precondition)
    }

    /// The test of a plan that it belongs to.
    pub fn block(&self) -> Option<usize> {
        Some(self.segment.place.as_ref()?.block)
    }

    /// The label that its plan gave it.
    pub fn own_label(&self) -> Option<&str> {
        let Segment { label, streams, place, .. } = &self.segment;
        let is_own = place.is_some() && streams.len() < 2 && *label != crate::load::describe(streams);
        is_own.then_some(label)
    }

    pub fn depth(&self) -> u32 {
        self.segment.streams.iter().map(Stream::depth).sum()
    }
}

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
    pub segments: Vec<SegmentHistory>,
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
            bounds.totals.streams = Vec::new();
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

    fn edit(&mut self, segment: usize, change: impl FnOnce(&mut SegmentHistory)) {
        if let Some(history) = self.segments.get_mut(segment) {
            change(history);
        }
    }

    pub(super) fn apply(&mut self, at: Nanos, record: Record) {
        match record {
            Record::Status(status) => self.status = status,
            Record::Test(test) => {
                self.tests.retain(|known| known.block != test.block);
                self.tests.push(*test);
            }
            Record::Begin(segment) => self.segments.push(SegmentHistory {
                judge: SteadyJudge::new(segment.rule),
                segment,
                totals: Totals::default(),
                minutes: Totals::default(),
                stop: None,
                warnings: Vec::new(),
                stretch: None,
                cliff: None,
                hold: HoldState::default(),
            }),
            Record::Tick(tick) => {
                self.ticks.push_back(tick);
                self.ticks.drain(..self.ticks.partition_point(|old| old.end <= tick.end - TICKS_KEPT));
            }
            Record::Second(interval) => {
                let point = IntervalPoint::of(&interval);
                self.seconds
                    .insert(self.seconds.partition_point(|earlier| earlier.start <= point.start), point);
                self.seconds.drain(..self.seconds.partition_point(|old| old.end <= at - SECONDS_KEPT));
                self.edit(interval.segment, |segment| segment.totals.merge(&interval.totals));
            }
            Record::Minute(interval) => {
                let point = IntervalPoint::of(&interval);
                self.minutes
                    .insert(self.minutes.partition_point(|earlier| earlier.start <= point.start), point);
                self.edit(interval.segment, |segment| {
                    segment.minutes.merge(&interval.totals);
                    segment.totals.clone_from(&segment.minutes);
                });
            }
            Record::End(ending) => self.edit(ending.segment, |segment| {
                segment.totals = ending.totals;
                segment.minutes = Totals::default();
                segment.stop = Some(ending.stop);
                segment.warnings = ending.warnings;
                // This much stays in memory for every step of the run.
                segment.totals.compact();
                segment.segment.streams.shrink_to_fit();
                segment.warnings.shrink_to_fit();
            }),
            Record::Warnings { segment, warnings } => {
                self.edit(segment, |segment| segment.warnings = warnings);
            }
            Record::Round { segment, round } => self.edit(segment, |segment| {
                segment.judge.push(round);
                if segment.judge.steadiness() != Steadiness::Steady {
                    segment.stretch = None;
                }
            }),
            Record::Rejudged { segment, judge } => self.edit(segment, |segment| {
                segment.judge = judge;
                segment.stretch = None;
            }),
            Record::Stretch(stretch) => {
                self.edit(stretch.segment, |segment| segment.stretch = Some(Box::new(stretch)));
            }
            Record::Cliff { segment, cliff } => self.edit(segment, |segment| segment.cliff = cliff),
            Record::Hold { segment, state } => self.edit(segment, |segment| segment.hold = state),
            Record::Tracks(tracks) => self.tracks = tracks,
            Record::Drive { drive, info } => self.drive(drive).info = *info,
            Record::Health { drive, health } => {
                let drive = self.drive(drive);
                // SMART may come later than the first temperature.
                if drive.first.as_ref().is_none_or(|first| first.smart.is_none() && health.smart.is_some()) {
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
            Record::Finding(mut finding) => {
                finding.migrate();
                self.findings.push(*finding);
            }
            Record::Session(_)
            | Record::Event(_)
            | Record::Checkpoint(_)
            | Record::Capture(_)
            | Record::Resumed(_)
            | Record::RecordingStopped
            | Record::Closed(_) => {}
        }
    }

    /// The worst of its findings' verdicts. `None` where none was asked for, and nothing went wrong.
    pub fn verdict(&self) -> Option<Verdict> {
        if self.status.control == TargetRunMode::Failed {
            return Some(Verdict::Fail);
        }
        // That one step settled says nothing for a plan that did not go through.
        let went_through = !self.findings.iter().any(|finding| {
            let code = finding.code;
            matches!(code, Some(Departure::NotSteady | Departure::Skipped | Departure::Unfinished))
        });
        let mut worst = None;
        for finding in self.findings_so_far().iter() {
            if went_through || finding.verdict() != Some(Verdict::Pass) || finding.tracks.is_empty() {
                worst = worst.max(finding.verdict());
            }
        }
        worst
    }

    /// Whether it passed, and all that was judged is that it settled.
    pub fn has_only_settled(&self) -> bool {
        let mut judged = self.findings.iter().filter(|finding| finding.verdict().is_some());
        self.verdict() == Some(Verdict::Pass) && judged.all(|finding| !finding.tracks.is_empty())
    }

    /// With those that are drawn from its segments, and judge nothing.
    pub fn all_findings(&self) -> Cow<'_, [Finding]> {
        let mut findings = self.findings_so_far();
        for finding in replays::findings(self) {
            findings.to_mut().push(finding);
        }
        findings
    }

    /// Its findings; and where the run has not ended, one that stands for the verdicts that it still lacks.
    fn findings_so_far(&self) -> Cow<'_, [Finding]> {
        let has_passed = self.findings.iter().any(|finding| finding.verdict() == Some(Verdict::Pass));
        if self.status.control.is_over() {
            return Cow::Borrowed(&self.findings);
        }
        if let Some(failure) = self.failure_so_far() {
            return Cow::Owned([self.findings.clone(), vec![failure]].concat());
        }
        if self.status.awaited.is_empty() && !has_passed {
            return Cow::Borrowed(&self.findings);
        }
        let why = match self.status.awaited.as_slice() {
            [] => "the recording stops before the end of the run".into(),
            kinds => format!("the recording stops before the run had judged: {}", kinds.join(", ")),
        };
        let mut findings = self.findings.clone();
        findings.push(Finding::no_verdict(why));
        Cow::Owned(findings)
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
        let kind = if bad_blocks > 0 { "integrity" } else { "io_errors" };
        let finding = Finding::new(kind, format!("{counts} by the point at which the recording stops"));
        Some(finding.judged(&Evidence::of_failure(counts)).with("bad_blocks", bad_blocks))
    }

    /// That of the one drive that it lies on.
    pub fn firmware(&self) -> Option<&str> {
        if let [drive] = self.drives.as_slice() { drive.info.firmware.as_deref() } else { None }
    }

    /// Sessions of version 0.1.0 have none.
    pub fn test(&self, block: usize) -> Option<&PlanTest> {
        self.tests.iter().find(|test| test.block == block)
    }

    pub fn current(&self) -> Option<&SegmentHistory> {
        self.segments.last()
    }

    /// The busiest stream of a load that is out of CPU, if `threads auto` could give it more.
    pub fn stream_short_of_threads(&self) -> Option<usize> {
        let SegmentHistory { segment, totals, warnings, .. } = self.current()?;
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
    pub fn has_plan_findings(&self) -> bool {
        self.findings.iter().any(|finding| finding.plan.as_ref().is_some_and(|plan| plan != PRECONDITIONING))
    }

    pub fn measured(&self) -> impl DoubleEndedIterator<Item = &SegmentHistory> + Clone {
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

    /// The part of a point that is the followed stream's.
    pub fn part_of<'a>(&self, point: &'a IntervalPoint, followed: &Followed) -> &'a IntervalPoint {
        let place =
            self.segments.get(point.segment).and_then(|step| followed.place_in(&step.segment.streams));
        place.and_then(|place| point.streams.get(place)).unwrap_or(point)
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

    pub fn iops_now(&self) -> f64 {
        self.last_second().map_or(0.0, |(sum, span)| sum.ios() as f64 / span.as_secs())
    }

    /// The age of the oldest I/O, if none has completed for a while.
    pub fn stall(&self) -> Option<Nanos> {
        let last = self.last_second()?.0;
        let silent = self.ticks.iter().rev().take(5).all(|tick| tick.ios() == 0);
        Some(Nanos::micros(last.oldest_us)).filter(|age| silent && *age >= Nanos::millis(450))
    }
}
