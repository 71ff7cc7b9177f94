//! What one step of a plan measured, over all the segments that pauses and dials cut it into.

use crate::load::{self, Arrivals, Replay, Stream};
use crate::plan::Step;
use crate::record::{SegmentStop, WarningCode};
use crate::stats::{Period, Periods, ScanResult, StreamStats, Totals};
use crate::steady::{SteadyJudge, WriteCliff};
use crate::units::{Nanos, show};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The share of a rate that may be missing while it still counts as held.
const RATE_TOLERANCE: f64 = 0.01;

/// The share of a step for which iodyno may have been stopped, where that does no visible harm.
const STOP_TOLERATED: f64 = 0.01;
/// A stream that lasts for less than this share of another has left it alone for long enough to matter.
const EARLY_END: f64 = 0.9;
/// An I/O counts where it completes, which may be this long after it was due.
const CARRIED_OVER: Nanos = Nanos::millis(100);

/// How one stream went, which may have ended before its step did.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct StreamRun {
    pub time: Nanos,
    /// The part of that time in which I/Os fell due.
    pub issuing: Nanos,
    /// I/Os that completed well after that.
    pub late_ios: u64,
}

fn describe_lag(lag: Nanos) -> String {
    format!("it fell {} behind its trace", show::latency(lag.0 as f64))
}

fn add_runs(sums: &mut [StreamRun], more: &[StreamRun]) {
    for (sum, run) in sums.iter_mut().zip(more) {
        sum.time += run.time;
        sum.issuing += run.issuing;
        sum.late_ios += run.late_ios;
    }
}

/// One segment's part of a step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SegmentResult {
    pub totals: Totals,
    pub periods: Vec<Periods>,
    pub streams: Vec<StreamRun>,
    pub host_stopped: Nanos,
    pub warnings: Vec<WarningCode>,
    pub judge: Option<SteadyJudge>,
    /// The figures of its steady stretch, if it ended steady.
    pub stretch: Option<Totals>,
    pub cliff: Option<WriteCliff>,
    pub scan: ScanResult,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepResult {
    pub step: Step,
    pub totals: Totals,
    /// One series for each length of period that a limit asks for.
    pub periods: Vec<Periods>,
    pub stop: SegmentStop,
    pub warnings: BTreeSet<WarningCode>,
    pub judge: Option<SteadyJudge>,
    /// The figures of its steady stretch, if it ended steady.
    pub stretch: Option<Totals>,
    pub cliff: Option<WriteCliff>,
    pub scan: ScanResult,
    /// Time in which iodyno itself did not run.
    pub host_stopped: Nanos,
    /// That of each of its rounds or runs.
    pub repeated_iops: Vec<f64>,
    streams: Vec<StreamRun>,
    segments: u32,
    rounds: u32,
}

impl StepResult {
    pub fn new(step: Step) -> Self {
        Self {
            totals: Totals::default(),
            periods: Vec::new(),
            stop: SegmentStop::Finished,
            warnings: BTreeSet::new(),
            judge: None,
            stretch: None,
            cliff: None,
            scan: ScanResult::default(),
            host_stopped: Nanos::ZERO,
            streams: vec![StreamRun::default(); step.streams.len()],
            repeated_iops: Vec::new(),
            segments: 0,
            rounds: 1,
            step,
        }
    }

    pub fn add(&mut self, segment: SegmentResult) {
        self.totals.merge(&segment.totals);
        if self.periods.is_empty() {
            self.periods = segment.periods;
        } else {
            for (series, more) in self.periods.iter_mut().zip(&segment.periods) {
                series.merge(more);
            }
        }
        add_runs(&mut self.streams, &segment.streams);
        self.host_stopped += segment.host_stopped;
        self.warnings.extend(segment.warnings);
        self.judge = segment.judge;
        self.stretch = segment.stretch;
        self.cliff = segment.cliff.or(self.cliff);
        self.scan.merge(&segment.scan);
        self.segments += 1;
    }

    /// No more segments will be added.
    pub fn close(&mut self, stop: SegmentStop) {
        self.stop = stop;
        self.totals.compact();
        if !stop.is_cut_short() {
            self.repeated_iops.push(self.totals.iops());
        }
        let mut stream_times = Vec::new();
        for (index, stream) in self.step.streams.iter().enumerate() {
            let start = stream.delay.unwrap_or_default();
            let has_own_end = self.streams.len() > 1 && stream.comes_to_an_end();
            stream_times
                .push(start..if has_own_end { start + self.streams[index].time } else { Nanos::NEVER });
        }
        for series in &mut self.periods {
            series.close(self.totals.span, self.step.duration.unwrap_or(Nanos::NEVER), &stream_times);
        }
    }

    /// Adds the same step's result from a later round.
    pub fn add_round(&mut self, later: &Self) {
        self.totals.merge(&later.totals);
        match (&mut self.stretch, &later.stretch) {
            (Some(stretch), Some(more)) => stretch.merge(more),
            _ => self.stretch = None,
        }
        if self.periods.is_empty() {
            self.periods.clone_from(&later.periods);
        } else {
            for (series, more) in self.periods.iter_mut().zip(&later.periods) {
                series.append(more);
            }
        }
        add_runs(&mut self.streams, &later.streams);
        self.host_stopped += later.host_stopped;
        self.warnings.extend(&later.warnings);
        self.segments += later.segments;
        self.rounds += later.rounds;
        self.repeated_iops.extend(&later.repeated_iops);
        if !self.stop.is_cut_short() && later.stop != SegmentStop::Finished {
            self.stop = later.stop;
        }
    }

    /// How long a stream ran, if it began late, or has an end of its own and others may have run on.
    fn own_time(&self, index: usize) -> Option<Nanos> {
        let stream = &self.step.streams[index];
        ((stream.has_own_end() && self.streams.len() > 1) || stream.delay.is_some())
            .then_some(self.streams[index].time)
    }

    /// One stream's figures, over its own time.
    pub fn totals_of(&self, index: usize) -> Totals {
        Totals { span: self.own_time(index).unwrap_or(self.totals.span), ..self.totals.only(index) }
    }

    /// Each stream's name and figures, where it has those of several.
    pub fn streams_apart(&self) -> Vec<(&str, Totals)> {
        let mut streams = Vec::new();
        for (index, stream) in self.step.streams.iter().enumerate() {
            if self.streams[index].time > Nanos::ZERO {
                streams.push((stream.name.as_str(), self.totals_of(index)));
            }
        }
        if streams.len() > 1 { streams } else { Vec::new() }
    }

    /// Words for a stream that ran out of work long before the one that is measured beside it.
    pub fn describe_early_end(&self, measured: usize) -> Option<String> {
        let whole = self.streams[measured].time;
        let mut streams = self.step.streams.iter().zip(&self.streams);
        let (stream, run) =
            streams.find(|(stream, run)| stream.amount.is_some() && run.time < whole.scaled(EARLY_END))?;
        Some(format!("\"{}\" ran out of work after {} of the {whole}", stream.name, run.time))
    }

    /// Whether iodyno was stopped for so much of it that its figures are not the drive's.
    pub fn is_spoiled_by_host(&self) -> bool {
        self.host_stopped > self.totals.span.scaled(STOP_TOLERATED)
    }

    /// The share of its rate that a stream reached, if that is too little. `allowance` is the time by which it
    /// may be behind, where that is more than the tolerance.
    fn share_if_missed(&self, stream: &Stream, done: u64, time: Nanos, allowance: Nanos) -> Option<f64> {
        let rate = stream.rate_iops()?;
        let due = rate * time.as_secs();
        // Each thread may be one short at the end of a segment, and a pause catches I/Os in flight.
        let pauses = f64::from(self.segments.saturating_sub(self.rounds));
        let in_flight = f64::from(stream.depth()).min(rate * CARRIED_OVER.as_secs());
        let at_ends = f64::from(stream.threads * self.segments) + in_flight * pauses;
        let by_chance = if stream.arrivals == Arrivals::Poisson { 5.0 * due.sqrt() } else { 0.0 };
        let tolerated = (due * RATE_TOLERANCE).max(at_ends).max(rate * allowance.as_secs()) + by_chance;
        (due - done as f64 > tolerated).then(|| done as f64 / due)
    }

    fn describe_miss(&self, stream: &Stream, share: f64) -> String {
        let who = if self.step.streams.len() > 1 { format!("\"{}\"", stream.name) } else { "it".into() };
        format!("{who} reached {} of its rate", show::percent(share))
    }

    /// Words for the first stream that did not keep to its rate over the whole step.
    pub fn missed_rate(&self) -> Option<String> {
        if self.stop == SegmentStop::Backlog {
            return Some(format!("it fell {} behind its rate", self.step.max_backlog.unwrap_or_default()));
        }
        // What was in flight or due when a step was cut short is no sign of a slow drive.
        let allowance = if self.stop.is_cut_short() { Nanos::SECOND } else { Nanos::ZERO };
        for ((stream, tally), run) in self.step.streams.iter().zip(&self.totals.streams).zip(&self.streams) {
            if !Replay::has_kept_up(tally.lag, run.time) {
                return Some(describe_lag(tally.lag));
            }
            let in_time = (tally.ios() + tally.errors).saturating_sub(run.late_ios);
            if let Some(share) = self.share_if_missed(stream, in_time, run.issuing, allowance) {
                return Some(self.describe_miss(stream, share));
            }
        }
        None
    }

    /// The same within one period, for the streams that ran through it.
    pub fn missed_rate_in(&self, period: &Period) -> Option<String> {
        let lag = period.totals.streams.iter().map(|tally| tally.lag).max().unwrap_or_default();
        if !Replay::has_kept_up(lag, period.totals.span) {
            return Some(describe_lag(lag));
        }
        for (index, stream) in self.step.streams.iter().enumerate() {
            let done = period.totals.streams.get(index).map_or(0, |tally| tally.ios() + tally.errors);
            if !period.absent_streams.contains(&index)
                && let Some(share) = self.share_if_missed(stream, done, period.totals.span, CARRIED_OVER)
            {
                return Some(self.describe_miss(stream, share));
            }
        }
        None
    }

    /// Whether the load generator, and not the drive, may be what held a rate back.
    pub fn is_cpu_bound(&self) -> bool {
        let paced = self.step.streams.iter().any(Stream::is_paced);
        paced && self.warnings.contains(&WarningCode::CpuBound)
    }

    /// Why its rates do not count as held, if they do not.
    pub fn shortfall(&self) -> Option<String> {
        if self.is_spoiled_by_host() {
            return Some(format!("the host kept iodyno from running for {}", self.host_stopped));
        }
        if let Some(missed) = self.missed_rate() {
            return Some(missed);
        }
        if self.stop.is_cut_short() {
            return Some("it was cut short".into());
        }
        self.is_cpu_bound().then(|| "the load generator was out of CPU".into())
    }

    /// What tells it from the other points of its group.
    pub fn name(&self) -> String {
        let name = match (&self.step.label, self.step.streams.as_slice()) {
            (Some(label), [_, _, ..]) => {
                let mut name = label.clone();
                for (dial, value) in self.step.sweep.iter().filter(|(dial, _)| dial != "power_state") {
                    name += &format!(" {dial} {value}");
                }
                name
            }
            (_, []) => self.step.label(),
            (_, streams) => load::describe(streams),
        };
        load::in_power_state(name, self.step.power_state_number())
    }

    /// As tables and curves quote it: a step that ran until steady, by its steady stretch alone.
    pub fn quoted(&self) -> Self {
        let (Some(stretch), true) = (&self.stretch, self.step.until_steady) else {
            return self.clone();
        };
        let mut streams = Vec::new();
        for (index, run) in self.streams.iter().enumerate() {
            let time = stretch.over_own_time(index).span;
            streams.push(StreamRun { time, issuing: time, ..*run });
        }
        Self { totals: stretch.clone(), streams, periods: Vec::new(), ..self.clone() }
    }

    /// With the figures of one stream alone. The others' rates are then unknown to it.
    pub fn only(&self, index: usize) -> Self {
        let mut totals = self.totals_of(index);
        // The stream keeps its place, so that it still lines up with its settings.
        totals.streams.splice(0..0, vec![StreamStats::default(); index]);
        let mut streams = vec![StreamRun::default(); self.streams.len()];
        streams[index] = self.streams[index];
        Self { totals, streams, periods: Vec::new(), ..self.clone() }
    }
}

/// Each step's results over several rounds.
pub fn merged(rounds: &[Vec<StepResult>]) -> Vec<StepResult> {
    let mut merged = rounds.first().cloned().unwrap_or_default();
    for round in rounds.iter().skip(1) {
        for (sum, later) in merged.iter_mut().zip(round) {
            sum.add_round(later);
        }
    }
    merged
}

/// With one result for each step that was run several times in a row: all of its runs together, or the fastest.
pub fn runs_folded(results: &[StepResult], quotes_best: bool) -> Vec<StepResult> {
    let mut folded: Vec<StepResult> = Vec::new();
    for result in results {
        match folded.last_mut() {
            Some(earlier) if result.step.run > Some(1) => {
                let is_better = earlier.stop.is_cut_short() || result.totals.iops() > earlier.totals.iops();
                if !quotes_best {
                    earlier.add_round(result);
                } else if is_better && !result.stop.is_cut_short() {
                    *earlier = result.clone();
                }
            }
            _ => folded.push(result.clone()),
        }
    }
    folded
}
