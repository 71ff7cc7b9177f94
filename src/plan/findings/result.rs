//! What one step of a plan measured, over all the segments that pauses and dials cut it into.

use crate::load::{self, Arrivals, Stream};
use crate::plan::Step;
use crate::record::{Code, Stop};
use crate::stats::{Periods, Tally, Totals};
use crate::steady::{Cliff, Judge};
use crate::units::{Nanos, show};
use std::collections::BTreeSet;

/// The share of a rate that may be missing while it still counts as held.
const RATE_TOLERANCE: f64 = 0.01;

/// One segment's part of a step.
#[derive(Debug)]
pub struct SegmentResult {
    pub totals: Totals,
    pub periods: Vec<Periods>,
    /// How long each stream ran.
    pub stream_times: Vec<Nanos>,
    pub host_stopped: Nanos,
    pub warnings: Vec<Code>,
    pub judge: Option<Judge>,
    pub cliff: Option<Cliff>,
}

#[derive(Clone, Debug)]
pub struct StepResult {
    pub step: Step,
    pub totals: Totals,
    /// One series for each length of period that a limit asks for.
    pub periods: Vec<Periods>,
    pub stop: Stop,
    pub warnings: BTreeSet<Code>,
    pub judge: Option<Judge>,
    pub cliff: Option<Cliff>,
    /// Time in which iodyno itself did not run.
    pub host_stopped: Nanos,
    stream_times: Vec<Nanos>,
    segments: u32,
}

impl StepResult {
    pub fn new(step: Step) -> Self {
        Self {
            totals: Totals::default(),
            periods: Vec::new(),
            stop: Stop::Finished,
            warnings: BTreeSet::new(),
            judge: None,
            cliff: None,
            host_stopped: Nanos::ZERO,
            stream_times: vec![Nanos::ZERO; step.streams.len()],
            segments: 0,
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
        for (sum, time) in self.stream_times.iter_mut().zip(segment.stream_times) {
            *sum += time;
        }
        self.host_stopped += segment.host_stopped;
        self.warnings.extend(segment.warnings);
        self.judge = segment.judge;
        self.cliff = segment.cliff.or(self.cliff);
        self.segments += 1;
    }

    /// No more segments will be added.
    pub fn close(&mut self, stop: Stop) {
        self.stop = stop;
        self.totals.compact();
        for series in &mut self.periods {
            series.close(self.totals.span, self.step.duration.unwrap_or(Nanos::NEVER));
        }
    }

    /// Adds the same step's result from a later round.
    pub fn add_round(&mut self, later: &Self) {
        self.totals.merge(&later.totals);
        if self.periods.is_empty() {
            self.periods.clone_from(&later.periods);
        } else {
            for (series, more) in self.periods.iter_mut().zip(&later.periods) {
                series.append(more);
            }
        }
        for (sum, time) in self.stream_times.iter_mut().zip(&later.stream_times) {
            *sum += *time;
        }
        self.host_stopped += later.host_stopped;
        self.warnings.extend(&later.warnings);
        self.segments += later.segments;
        if !self.stop.is_cut_short() && later.stop != Stop::Finished {
            self.stop = later.stop;
        }
    }

    /// The share of its rate that a stream reached, if that is too little. `allowance` is the time by which it
    /// may be behind, besides the tolerance.
    fn share_if_missed(&self, stream: &Stream, tally: &Tally, time: Nanos, allowance: Nanos) -> Option<f64> {
        let rate = stream.rate_iops()?;
        let due = rate * time.as_secs();
        let done = (tally.ios() + tally.errors) as f64;
        // Each thread may be one short at the end of a segment, and a pause waits for the queue to empty.
        let pauses = f64::from(self.segments.saturating_sub(1));
        let at_ends = f64::from(stream.threads) * (pauses + 1.0) + f64::from(stream.depth()) * pauses;
        let by_chance = if stream.arrivals == Arrivals::Poisson { 5.0 * due.sqrt() } else { 0.0 };
        let tolerated = (due * RATE_TOLERANCE).max(at_ends).max(rate * allowance.as_secs()) + by_chance;
        (due - done > tolerated).then(|| done / due)
    }

    fn describe_miss(&self, stream: &Stream, share: f64) -> String {
        let who = if self.step.streams.len() > 1 { format!("\"{}\"", stream.name) } else { "it".into() };
        format!("{who} reached {} of its rate", show::percent(share))
    }

    /// Words for the first stream that did not keep to its rate over the whole step.
    pub fn missed_rate(&self) -> Option<String> {
        if self.stop == Stop::Backlog {
            return Some(format!("it fell {} behind its rate", self.step.max_backlog.unwrap_or_default()));
        }
        // What was in flight or due when a step was cut short is no sign of a slow drive.
        let allowance = if self.stop.is_cut_short() { Nanos::SECOND } else { Nanos::ZERO };
        for (index, (stream, tally)) in self.step.streams.iter().zip(&self.totals.streams).enumerate() {
            if let Some(share) = self.share_if_missed(stream, tally, self.stream_times[index], allowance) {
                return Some(self.describe_miss(stream, share));
            }
        }
        None
    }

    /// The same within one period, for the streams that run through the whole step.
    pub fn missed_rate_in(&self, period: &Totals) -> Option<String> {
        // An I/O counts in the period in which it completes, which may be the one after it was due.
        const CARRIED_OVER: Nanos = Nanos::millis(100);
        let idle = Tally::default();
        for (index, stream) in self.step.streams.iter().enumerate() {
            if stream.amount.is_some() || stream.duration.is_some() {
                continue;
            }
            let tally = period.streams.get(index).unwrap_or(&idle);
            if let Some(share) = self.share_if_missed(stream, tally, period.span, CARRIED_OVER) {
                return Some(self.describe_miss(stream, share));
            }
        }
        None
    }

    /// Whether the load generator, and not the drive, may be what held a rate back.
    pub fn is_cpu_bound(&self) -> bool {
        let paced = self.step.streams.iter().any(|stream| stream.rate.is_some());
        paced && self.warnings.contains(&Code::CpuBound)
    }

    /// Why its rates do not count as held, if they do not.
    pub fn shortfall(&self) -> Option<String> {
        if let Some(missed) = self.missed_rate() {
            return Some(missed);
        }
        if self.stop.is_cut_short() {
            return Some("it was cut short".into());
        }
        self.is_cpu_bound().then(|| "the load generator was out of CPU".into())
    }

    /// What tells it from the other points of its table.
    pub fn name(&self) -> String {
        match (&self.step.label, self.step.streams.as_slice()) {
            (Some(label), [_, _, ..]) => {
                let mut name = label.clone();
                for (dial, value) in &self.step.sweep {
                    name += &format!(" {dial} {value}");
                }
                name
            }
            (_, []) => self.step.label(),
            (_, streams) => load::describe(streams),
        }
    }

    /// With the figures of one stream alone. The others' rates are then unknown to it.
    pub fn only(&self, index: usize) -> Self {
        let mut totals = self.totals.clone();
        for (other, tally) in totals.streams.iter_mut().enumerate() {
            if other != index {
                *tally = Tally::default();
            }
        }
        let mut stream_times = vec![Nanos::ZERO; self.stream_times.len()];
        stream_times[index] = self.stream_times[index];
        Self { totals, stream_times, periods: Vec::new(), ..self.clone() }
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
