//! One segment's figures while it runs, and the rows of seconds and minutes that are cut from them.

use super::criteria::CriterionWatch;
use super::outbox::Outbox;
use super::sensors::MeterCoverage;
use super::sequencer::{SegmentDone, SegmentSpec};
use super::steady_tracker::SteadyTracker;
use crate::engine::{CARRIED_OVER, EndedBy, JobEnd, JobProgress, ResumePoint, WorkerReport};
use crate::load::{self, Geometry};
use crate::plan::{Step, WriteLevels};
use crate::record::{Interval, Record, Segment, SegmentEnd, SegmentStop, TICK, Tick, Unseen, Warning};
use crate::stats::{Gauge, Gauges, Periods, ScanResult, Totals};
use crate::steady::Steadiness;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

const TICKS_PER_SECOND: u64 = Nanos::SECOND.0 / TICK.0;
const HALF_SECOND: Nanos = Nanos::millis(500);

/// A shorter row does not show how a segment ended.
const SHORTEST_ENDING: Nanos = Nanos::millis(200);

#[derive(Default)]
struct WorkerState {
    /// Known from its first report.
    stream: Option<usize>,
    /// It has nothing more to say about the time before this.
    heard: Nanos,
    behind: Nanos,
    in_flight: u32,
    /// The age of its oldest I/O in flight.
    oldest: Nanos,
    /// The mean latency in its last report that had any I/O.
    latency: Option<Nanos>,
    progress: Option<JobProgress>,
    job_end: Option<JobEnd>,
}

/// A segment as it would be if it ended now, which is how it does end if the run is cut off.
#[derive(Clone, Serialize, Deserialize)]
pub struct CutSegment {
    /// These three are not recorded yet.
    last_second: Interval,
    last_minute: Interval,
    stretch: Option<Interval>,
    #[serde(default)]
    pub latest: Option<Totals>,
    /// Without its warnings.
    pub end: SegmentEnd,
    /// Without their figures, which are saved apart.
    pub periods: Vec<Periods>,
    /// `None` until each has reported.
    pub workers: Option<Vec<JobProgress>>,
    pub done: SegmentDone,
    /// How long it was since every worker had been heard from.
    pub silence: Nanos,
}

impl CutSegment {
    /// The ticks that were recorded after it was saved are in no figure either, and may show slow I/Os.
    pub fn add_later_ticks(&mut self, ticks: &VecDeque<Tick>) {
        let unseen = &mut self.end.unseen;
        for tick in ticks.iter().filter(|tick| tick.end > self.last_second.end()) {
            let waited = Nanos::micros(tick.oldest_us);
            if waited > unseen.longest_unfinished {
                let depth = Nanos::micros(tick.depth_us).0.div_ceil(TICK.0);
                unseen.longest_unfinished = waited;
                unseen.unfinished_ios = unseen.unfinished_ios.max(depth).max(1);
            }
        }
    }
    /// Records what the segment had not yet when it was cut off, and its end.
    pub fn close(&self, warnings: Vec<Warning>, out: &mut Outbox) {
        let end = self.last_second.end();
        if self.last_second.totals.span > Nanos::ZERO {
            out.push(end, Record::Second(self.last_second.clone()));
        }
        if self.last_minute.totals.span > Nanos::ZERO {
            out.push(end, Record::Minute(self.last_minute.clone()));
        }
        if let Some(stretch) = &self.stretch {
            out.push(end, Record::Stretch(stretch.clone()));
        }
        out.push(end, Record::End(SegmentEnd { warnings, ..self.end.clone() }));
    }
}

#[derive(Clone, Copy, Default)]
struct TickCounts {
    ios: u64,
    written_bytes: u64,
}

pub struct SegmentStats {
    pub segment: Segment,
    /// Of the rows that have been written.
    pub totals: Totals,
    /// The latest of those rows that is long enough to have figures.
    pub latest: Option<Totals>,
    pub periods: Vec<Periods>,
    pub steady: Option<SteadyTracker>,
    criteria: Vec<CriterionWatch>,
    /// When its latest second ended, it was steady and met those.
    has_met_criteria: bool,
    /// Set where its end is not its workers' to say: it has none, or was replaced.
    pub ends_at: Option<Nanos>,
    pub host_stopped: Nanos,
    pub meter: MeterCoverage,
    /// When the drive first showed a sign of heat in it.
    pub hot_since: Option<Nanos>,
    /// How long the threads of each stream, by its place, have been ready to run and had no core.
    pub core_waits: BTreeMap<usize, Nanos>,
    scan: Option<Box<ScanResult>>,
    /// How long its step ran before it. Periods count from the beginning of the step.
    pub step_elapsed: Nanos,
    /// Once its load has given way: from when its step only waits, and what has completed since it gave way.
    held_from: Option<Nanos>,
    drained: Option<Totals>,
    workers: Vec<WorkerState>,
    ticks: BTreeMap<u64, TickCounts>,
    seconds: BTreeMap<u64, Totals>,
    minute: Interval,
    half_second_ios: u64,
}

impl SegmentStats {
    pub fn new(segment: Segment, spec: &SegmentSpec, workers: usize, geometry: &Geometry) -> Self {
        let start = segment.start;
        let step_elapsed = spec.resume.elapsed;
        let step_time = spec.step.duration.map_or(Nanos::NEVER, |left| step_elapsed + left);
        let is_judged = workers > 0 && segment.action.is_measured();
        let streams = vec![Default::default(); segment.streams.len().max(1)];
        let written_region = load::written_region(&segment.streams, geometry);
        Self {
            totals: Totals { streams, ..Totals::default() },
            periods: spec.periods.iter().map(|length| Periods::new(*length, step_time)).collect(),
            steady: is_judged.then(|| SteadyTracker::new(&segment, written_region)),
            latest: None,
            criteria: spec.step.criteria.iter().map(CriterionWatch::new).collect(),
            has_met_criteria: false,
            ends_at: None,
            host_stopped: Nanos::ZERO,
            meter: MeterCoverage::new(start),
            hot_since: None,
            scan: None,
            core_waits: BTreeMap::new(),
            step_elapsed,
            held_from: None,
            drained: None,
            workers: (0..workers).map(|_| WorkerState { heard: start, ..WorkerState::default() }).collect(),
            ticks: BTreeMap::new(),
            seconds: BTreeMap::new(),
            minute: Interval { segment: segment.id, start, totals: Totals::default() },
            half_second_ios: 0,
            segment,
        }
    }

    /// Why it is to end before its time or its work is done, if it is.
    pub fn goal_reached(&self, step: &Step) -> Option<SegmentStop> {
        let most_overdue = self.workers.iter().map(|worker| worker.behind).max().unwrap_or_default();
        let has_criteria = !self.criteria.is_empty();
        match self.steady.as_ref()?.judge.steadiness() {
            Steadiness::Steady if step.until_steady && (!has_criteria || self.has_met_criteria) => {
                Some(SegmentStop::Steady)
            }
            Steadiness::OnlyFlat if step.until_steady => Some(SegmentStop::Finished),
            Steadiness::GaveUp if step.until_steady && !has_criteria => Some(SegmentStop::GaveUp),
            _ if step.max_backlog.is_some_and(|limit| most_overdue >= limit) => Some(SegmentStop::Backlog),
            _ if step.ends_with_first && self.has_ended_stream() => Some(SegmentStop::Finished),
            _ => None,
        }
    }

    pub fn write_levels(&self) -> WriteLevels {
        WriteLevels {
            plateaus: self.steady.as_ref().map(SteadyTracker::plateaus).unwrap_or_default(),
            hot_after: self.hot_since.map(|since| since - self.segment.start),
        }
    }

    pub fn has_workers(&self) -> bool {
        !self.workers.is_empty()
    }

    /// The instant up to which every worker has reported.
    pub fn heard(&self) -> Nanos {
        self.workers.iter().map(|worker| worker.heard).min().unwrap_or(Nanos::NEVER)
    }

    /// How long an I/O of its slowest worker takes at present. It is `NEVER` until each has completed one.
    pub fn io_time(&self) -> Nanos {
        let working = self.workers.iter().filter(|worker| worker.job_end.is_none());
        working.map(|worker| worker.latency.unwrap_or(Nanos::NEVER)).max().unwrap_or_default()
    }

    /// One for each worker, once all have closed.
    pub fn job_ends(&self) -> Option<Vec<&JobEnd>> {
        self.workers.iter().map(|worker| worker.job_end.as_ref()).collect()
    }

    pub fn ended_by(&self) -> EndedBy {
        let closings = self.job_ends().unwrap_or_default();
        closings.iter().map(|job_end| job_end.ended_by).max().unwrap_or(EndedBy::Request)
    }

    /// One for each worker, once all have reported.
    pub fn progress(&self) -> Option<Vec<JobProgress>> {
        self.workers.iter().map(|worker| worker.progress.clone()).collect()
    }

    pub fn longest_unfinished(&self) -> Nanos {
        self.workers.iter().map(|worker| worker.oldest).max().unwrap_or_default()
    }

    pub fn end_record(&self, totals: Totals, stop: SegmentStop, warnings: Vec<Warning>) -> SegmentEnd {
        let unseen = Unseen {
            host_stopped: self.host_stopped,
            unmetered: self.meter.unmetered(self.segment.start + totals.span),
            unfinished_ios: self.workers.iter().map(|worker| u64::from(worker.in_flight)).sum(),
            longest_unfinished: self.longest_unfinished(),
        };
        SegmentEnd { segment: self.segment.id, stop, totals, warnings, unseen, scan: self.scan.clone() }
    }

    /// Of its step's time. A long wait for the last I/Os at a pause is left out, or the streams would lose it.
    fn time_used(&self, span: Nanos) -> Nanos {
        let issuing = self.held_from.map_or(span, |from| from - self.segment.start);
        if span - issuing > CARRIED_OVER { issuing } else { span }
    }

    /// For a segment of this span: the wait that took none of its step's time, with its I/Os.
    fn long_wait(&self, span: Nanos) -> Option<Totals> {
        let drained = self.drained.as_ref()?;
        let wait = self.segment.start + self.time_used(span)..self.segment.start + span;
        (!wait.is_empty()).then(|| self.row(wait, [drained].into_iter()).totals)
    }

    /// For a segment that is closed.
    fn put_drained_in_periods(&mut self) {
        let long_wait = self.long_wait(self.totals.span);
        let Some(drained) = self.drained.take() else { return };
        for series in &mut self.periods {
            match &long_wait {
                Some(wait) => series.waits.merge(wait),
                None => series.at(self.step_elapsed + self.totals.span).merge(&drained),
            }
        }
    }

    /// `span` is how long it ran.
    pub fn done(&self, span: Nanos, workers: Option<&[JobProgress]>) -> SegmentDone {
        SegmentDone {
            ended_by: self.ended_by(),
            place: ResumePoint::of(self.time_used(span), workers.unwrap_or_default()),
            fills: self.steady.as_ref().map_or(0.0, |steady| steady.judge.fills()),
        }
    }

    pub fn cut(&self, now: Nanos) -> CutSegment {
        let heard = self.heard().min(now);
        let start = self.written_until();
        let mut end = heard.min(self.known_end().unwrap_or(Nanos::NEVER)).max(start);
        if end == start && self.has_unwritten_ios() {
            end = start + TICK;
        }
        let last_second = self.row(start..end, self.seconds.values());
        let mut last_minute = self.minute.clone();
        last_minute.totals.merge(&last_second.totals);
        let mut totals = self.totals.clone();
        totals.merge(&last_second.totals);
        let workers = self.progress();
        let mut periods: Vec<Periods> = self.periods.iter().map(Periods::emptied).collect();
        if let Some(wait) = self.long_wait(totals.span) {
            for series in &mut periods {
                series.waits.merge(&wait);
            }
        }
        CutSegment {
            last_second,
            last_minute,
            latest: self.latest.clone(),
            stretch: self.steady.as_ref().and_then(SteadyTracker::stretch),
            done: self.done(totals.span, workers.as_deref()),
            end: self.end_record(totals, SegmentStop::Stopped, Vec::new()),
            periods,
            workers,
            silence: now - heard,
        }
    }

    /// When one of several streams came to its end, if it has.
    fn end_of_stream(&self, index: usize) -> Option<Nanos> {
        if self.segment.streams.len() == 1 {
            return None;
        }
        let mut last = None;
        for worker in self.workers.iter().filter(|worker| worker.stream == Some(index)) {
            last = last.max(Some(worker.job_end.as_ref()?.end));
        }
        last
    }

    fn has_ended_stream(&self) -> bool {
        let have_all_reported = self.workers.iter().all(|worker| worker.stream.is_some());
        let mut streams = self.segment.streams.iter().enumerate();
        have_all_reported
            && streams.any(|(index, stream)| stream.has_own_end() && self.end_of_stream(index).is_some())
    }

    /// Its end, once all of its I/Os are in.
    pub fn end(&self) -> Option<Nanos> {
        let last = self.job_ends()?.iter().map(|job_end| job_end.end).max();
        self.ends_at.or(last)
    }

    /// The same as soon as it is known, which for one that was replaced is before its I/Os are in.
    pub fn known_end(&self) -> Option<Nanos> {
        self.ends_at.or(self.end())
    }

    /// `tick` is the one that it counts in, which is later than its own if it came late.
    pub fn add_report(&mut self, tick: u64, report: WorkerReport) {
        let counts = self.ticks.entry(tick).or_default();
        counts.ios += report.tally.ios();
        counts.written_bytes += report.tally.operations.write.bytes;
        let second = self.seconds.entry(tick / TICKS_PER_SECOND).or_default();
        second.stream_mut(report.stream).merge(&report.tally);
        for watch in &mut self.criteria {
            watch.add_report(tick / TICKS_PER_SECOND, &report, &self.segment.streams);
        }
        *self.core_waits.entry(report.stream).or_default() += report.core_wait;
        if let Some(from) = report.held_from {
            self.held_from = Some(self.held_from.map_or(from, |earlier| earlier.min(from)));
            self.drained.get_or_insert_default().stream_mut(report.stream).merge(&report.tally);
        } else {
            let elapsed = self.step_elapsed + (report.at - self.segment.start);
            for series in &mut self.periods {
                series.at(elapsed).stream_mut(report.stream).merge(&report.tally);
            }
        }
        if let Some(found) = &report.scan {
            self.scan.get_or_insert_default().merge(found);
        }
        let heard = if report.job_end.is_some() { Nanos::NEVER } else { report.through };
        let earlier_latency = self.workers[report.worker].latency;
        self.workers[report.worker] = WorkerState {
            latency: report.mean_latency().or(earlier_latency),
            stream: Some(report.stream),
            heard,
            behind: report.behind,
            in_flight: report.in_flight,
            oldest: report.oldest,
            progress: Some(report.progress),
            job_end: report.job_end,
        };
    }

    pub fn add_gauges(&mut self, now: Nanos, gauges: &Gauges) {
        self.seconds.entry(now.0 / Nanos::SECOND.0).or_default().gauges.merge(gauges);
        if let Some(drained) = &mut self.drained {
            return drained.gauges.merge(gauges);
        }
        let elapsed = self.step_elapsed + (now - self.segment.start);
        for series in &mut self.periods {
            series.at(elapsed - Nanos(1)).gauges.merge(gauges);
        }
    }

    /// Every worker has finished with this tick.
    pub fn end_tick(&mut self, tick: u64, out: &mut Outbox, news: &mut Vec<Record>) {
        let end = Nanos((tick + 1) * TICK.0);
        if self.segment.start < end && self.ends_at.is_none_or(|own| end < own) {
            self.take_ticks(tick, end, news);
            if end.0.is_multiple_of(HALF_SECOND.0) {
                let iops = std::mem::take(&mut self.half_second_ios) as f64 / HALF_SECOND.as_secs();
                if self.segment.start + HALF_SECOND <= end {
                    let second = self.seconds.entry(tick / TICKS_PER_SECOND).or_default();
                    second.gauges.iops.merge(&Gauge::of(iops));
                }
            }
        }
        self.write_seconds(end.min(self.known_end().unwrap_or(Nanos::NEVER)), out, news);
    }

    /// Writes out all that is left.
    pub fn close(&mut self, end: Nanos, out: &mut Outbox, news: &mut Vec<Record>) {
        let mut end = end.max(self.segment.start);
        // Workers that were not heard from for a while may name an end for which rows are already written.
        if self.totals.span > Nanos::ZERO && end <= self.written_until() {
            end = self.written_until() + TICK;
        }
        self.take_ticks(u64::MAX, end, news);
        self.write_seconds(end, out, news);
        if end > self.written_until() || self.has_unwritten_ios() {
            self.write_row(end.max(self.written_until() + Nanos(1)), true, out, news);
        }
        self.put_drained_in_periods();
    }

    fn has_unwritten_ios(&self) -> bool {
        self.seconds.values().any(|part| part.sum(|tally| tally.ios() + tally.errors) > 0)
    }

    fn written_until(&self) -> Nanos {
        self.segment.start + self.totals.span
    }

    fn take_ticks(&mut self, through_tick: u64, end: Nanos, news: &mut Vec<Record>) {
        let later = self.ticks.split_off(&through_tick.saturating_add(1));
        let mut sum = TickCounts::default();
        for counts in std::mem::replace(&mut self.ticks, later).into_values() {
            sum.ios += counts.ios;
            sum.written_bytes += counts.written_bytes;
        }
        self.half_second_ios += sum.ios;
        if let Some(steady) = &mut self.steady {
            steady.tick(end - self.segment.start, sum.ios, sum.written_bytes, news);
        }
    }

    /// Writes the seconds that ended a tick or more before `reached`. A segment that ends sooner than that after a
    /// second keeps the sliver in that row, since the I/Os that drain would make a spike of a row so short.
    fn write_seconds(&mut self, reached: Nanos, out: &mut Outbox, news: &mut Vec<Record>) {
        loop {
            let second_end = self.written_until().next_multiple(Nanos::SECOND);
            if second_end + TICK > reached {
                return;
            }
            self.write_row(second_end, false, out, news);
        }
    }

    fn row<'a>(&self, span: Range<Nanos>, parts: impl Iterator<Item = &'a Totals>) -> Interval {
        let streams = vec![Default::default(); self.totals.streams.len()];
        let mut totals = Totals { span: span.end - span.start, streams, ..Totals::default() };
        for part in parts {
            totals.merge(part);
        }
        for (index, stream) in self.segment.streams.iter().enumerate() {
            let from = span.start.max(self.segment.start + stream.delay.unwrap_or_default());
            let end = self.end_of_stream(index).unwrap_or(span.end).min(span.end);
            // Streams that end together have one time, unless one of them drags on.
            let until = if stream.has_own_end() || span.end - end > CARRIED_OVER { end } else { span.end };
            totals.streams[index].absent = totals.span - (until - from);
        }
        Interval { segment: self.segment.id, start: span.start, totals }
    }

    fn write_row(&mut self, end: Nanos, is_last: bool, out: &mut Outbox, news: &mut Vec<Record>) {
        let later =
            if is_last { BTreeMap::new() } else { self.seconds.split_off(&(end.0 / Nanos::SECOND.0)) };
        let parts = std::mem::replace(&mut self.seconds, later);
        let row = self.row(self.written_until()..end, parts.values());
        if let Some(steady) = &mut self.steady {
            steady.second(&row, is_last, news);
            for watch in &mut self.criteria {
                watch.end_row(&row.totals, end.0 / Nanos::SECOND.0);
            }
            self.has_met_criteria = steady.judge.steadiness() == Steadiness::Steady
                && self.criteria.iter().all(CriterionWatch::lets_step_end);
        }
        if row.totals.span >= SHORTEST_ENDING {
            self.latest = Some(row.totals.clone());
        }
        self.totals.merge(&row.totals);
        self.minute.totals.merge(&row.totals);
        out.push(end, Record::Second(row));
        if is_last || end.0.is_multiple_of(Nanos::MINUTE.0) {
            let next = Interval { segment: self.segment.id, start: end, totals: Totals::default() };
            out.push(end, Record::Minute(std::mem::replace(&mut self.minute, next)));
        }
    }
}
