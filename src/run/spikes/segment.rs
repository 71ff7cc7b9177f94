//! One segment's slow I/Os, and the spikes that they make.
//!
//! An I/O is slow if it takes several times the usual worst of a tick, for its stream and its kind. Until that is
//! known, the reports wait.

use super::position::SlowParts;
use super::usual::Usual;
use crate::engine::{TimedIo, WorkerReport};
use crate::load::{IoKind, Operation, Region};
use crate::record::{Segment, SegmentKind, SlowStretch, TICK};
use crate::stats::{Histogram, PositionMap};
use crate::units::Nanos;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

const TAIL_FACTOR: f64 = 4.0;
/// Under this the host's own jitter would make spikes all the time.
pub const LEAST_THRESHOLD: Nanos = Nanos::millis(1);
/// Slow I/Os further apart than this are two spikes.
const GAP: Nanos = Nanos::millis(400);
/// What goes on for this long is the new usual.
const LONGEST_SPIKE: Nanos = Nanos::secs(10);
const IOS_KEPT: usize = 12;
const WAITING_LIMIT: usize = 16_384;
const FLUSHES_KEPT: usize = 1024;

type Lane = (usize, IoKind);

pub fn can_hold_up_others(kind: IoKind) -> bool {
    matches!(kind, IoKind::Flush | IoKind::Data(Operation::Trim))
}

#[derive(Clone, Copy, Debug)]
pub struct SlowSample {
    pub io: TimedIo,
    pub stream: usize,
    pub threshold: Nanos,
    /// How long its thread waited for a core, in the ticks that the I/O touched.
    pub core_wait: Nanos,
    ticks_touched: u32,
}

/// Slow I/Os that came together.
#[derive(Debug)]
pub struct Burst {
    pub span: Range<Nanos>,
    /// When the first of them completed.
    first_end: Nanos,
    pub slow_ios: u64,
    /// Slowest first, and never empty.
    pub samples: Vec<SlowSample>,
    pub is_cut: bool,
}

/// One kind of I/O in one worker's report.
struct LaneReport {
    lane: Lane,
    latencies: Histogram,
    slowest: Vec<SlowSample>,
}

#[derive(Default)]
struct TickWorst {
    latencies: BTreeMap<Lane, Nanos>,
    core_wait: Nanos,
}

pub struct SegmentSpikes {
    pub segment: Segment,
    ticks: BTreeMap<u64, TickWorst>,
    tails: BTreeMap<Lane, Usual>,
    /// In the last tick that had any.
    latest_worst: BTreeMap<Lane, Nanos>,
    core_waits: Usual,
    waiting: Vec<LaneReport>,
    /// Each worker's last report: when it was made, and its wait for a core.
    last_reports: BTreeMap<usize, (Nanos, Nanos)>,
    /// Oldest first.
    bursts: Vec<Burst>,
    /// Our latest, of those that were not slow themselves.
    pub flushes_and_trims: VecDeque<TimedIo>,
    /// For each stream.
    maps: Vec<PositionMap>,
    slow_parts: Vec<SlowParts>,
}

impl SegmentSpikes {
    pub fn new(segment: Segment, region: Region) -> Self {
        Self {
            ticks: BTreeMap::new(),
            tails: BTreeMap::new(),
            latest_worst: BTreeMap::new(),
            core_waits: Usual::default(),
            waiting: Vec::new(),
            last_reports: BTreeMap::new(),
            bursts: Vec::new(),
            flushes_and_trims: VecDeque::new(),
            maps: vec![PositionMap::new(region); segment.streams.len()],
            slow_parts: segment.streams.iter().map(|_| SlowParts::default()).collect(),
            segment,
        }
    }

    fn threshold(&self, lane: Lane) -> Option<Nanos> {
        let (stream, kind) = lane;
        if let Some(given) = self.segment.streams[stream].slow {
            return Some(given);
        }
        let mut threshold = self.tails.get(&lane)?.value?.scaled(TAIL_FACTOR);
        // A slow part of the drive that the load often meets would pass for its usual tail.
        if let Some(fastest) = self.slow_parts[stream].fastest
            && kind != IoKind::Flush
        {
            threshold = threshold.min(fastest.scaled(0.8));
        }
        Some(threshold.max(LEAST_THRESHOLD))
    }

    pub fn stretches(&self) -> impl Iterator<Item = &SlowStretch> {
        self.slow_parts.iter().flat_map(|parts| &parts.stretches)
    }

    pub fn stretches_of(&self, stream: usize) -> &[SlowStretch] {
        &self.slow_parts[stream].stretches
    }

    /// How much longer than usual its thread waited for a core.
    pub fn unusual_core_wait(&self, sample: &SlowSample) -> Nanos {
        sample.core_wait - self.core_waits.value.unwrap_or_default().scaled(sample.ticks_touched.into())
    }

    /// Whether its I/Os were slow from waiting their turn at a rate that the load has not caught up with since.
    pub fn is_backlog(&self, burst: &Burst) -> bool {
        let SlowSample { io, stream, .. } = burst.samples[0];
        let half = io.latency.scaled(0.5);
        io.sent - io.start > half && self.latest_worst.get(&(stream, io.kind)) > Some(&half)
    }

    pub fn add_report(&mut self, report: &WorkerReport) {
        let Some(stream) = self.segment.streams.get(report.stream) else { return };
        let is_paced = stream.is_paced();
        self.maps[report.stream].add(&report.positions);
        let earlier = self.last_reports.insert(report.worker, (report.through, report.core_wait));
        let (earlier_end, earlier_wait) = earlier.unwrap_or_default();
        let tick = self.ticks.entry(report.at.0 / TICK.0).or_default();
        tick.core_wait = tick.core_wait.max(report.core_wait);
        for ios in report.slowest.chunk_by(|a, b| a.kind == b.kind) {
            let lane = (report.stream, ios[0].kind);
            let worst =
                self.ticks.entry(report.at.0 / TICK.0).or_default().latencies.entry(lane).or_default();
            *worst = ios[0].latency.max(*worst);
            let threshold = self.threshold(lane);
            if can_hold_up_others(ios[0].kind) {
                self.flushes_and_trims
                    .extend(ios.iter().filter(|io| threshold.is_some_and(|limit| io.latency <= limit)));
                self.flushes_and_trims.drain(..self.flushes_and_trims.len().saturating_sub(FLUSHES_KEPT));
            }
            if threshold.is_some_and(|limit| ios[0].latency <= limit) {
                continue;
            }
            let latencies = match ios[0].kind {
                IoKind::Flush => &report.tally.flush,
                IoKind::Data(operation) if is_paced => &report.tally.operations[operation].response,
                IoKind::Data(operation) => &report.tally.operations[operation].latency,
            };
            let sample = |io: &TimedIo| {
                let began_earlier = io.start < earlier_end;
                SlowSample {
                    io: *io,
                    stream: report.stream,
                    threshold: Nanos::ZERO,
                    core_wait: report.core_wait + if began_earlier { earlier_wait } else { Nanos::ZERO },
                    ticks_touched: 1 + u32::from(began_earlier),
                }
            };
            let mut report =
                LaneReport { lane, latencies: latencies.clone(), slowest: ios.iter().map(sample).collect() };
            if let Some(threshold) = threshold {
                self.judge(report, threshold);
            } else if self.waiting.len() < WAITING_LIMIT {
                report.latencies.compact();
                self.waiting.push(report);
            }
        }
    }

    fn judge(&mut self, report: LaneReport, threshold: Nanos) {
        let mut samples = report.slowest;
        let kept = samples.len();
        samples.retain(|sample| sample.io.latency > threshold);
        // Where all that were kept are slow, there may be more, and the histogram has their number.
        let by_histogram =
            report.latencies.share_over(threshold).unwrap_or(0.0) * report.latencies.count() as f64;
        let mut unkept =
            if samples.len() == kept { (by_histogram.round() as u64).saturating_sub(kept as u64) } else { 0 };
        for sample in samples {
            self.add_to_burst(SlowSample { threshold, ..sample }, 1 + std::mem::take(&mut unkept));
        }
    }

    fn add_to_burst(&mut self, sample: SlowSample, count: u64) {
        let io = sample.io;
        let is_near =
            |burst: &&mut Burst| io.start <= burst.span.end + GAP && burst.span.start <= io.end() + GAP;
        let Some(burst) = self.bursts.iter_mut().find(is_near) else {
            let span = io.start..io.end();
            return self.bursts.push(Burst {
                span,
                first_end: io.end(),
                slow_ios: count,
                samples: vec![sample],
                is_cut: false,
            });
        };
        burst.span = burst.span.start.min(io.start)..burst.span.end.max(io.end());
        burst.first_end = burst.first_end.min(io.end());
        burst.slow_ios += count;
        burst.samples.insert(burst.samples.partition_point(|kept| kept.io.latency >= io.latency), sample);
        burst.samples.truncate(IOS_KEPT);
    }

    fn learn_from_ticks(&mut self, through: Nanos) {
        let later = self.ticks.split_off(&(through.0 / TICK.0));
        for tick in std::mem::replace(&mut self.ticks, later).into_values() {
            let mut is_calm = true;
            for (lane, worst) in tick.latencies {
                self.latest_worst.insert(lane, worst);
                // A spike must not raise the bar that it is measured by.
                if self.threshold(lane).is_none_or(|limit| worst <= limit) {
                    self.tails.entry(lane).or_default().add(worst);
                } else {
                    is_calm = false;
                }
            }
            if is_calm {
                self.core_waits.add(tick.core_wait);
            }
        }
    }

    fn judge_waiting(&mut self) {
        for report in std::mem::take(&mut self.waiting) {
            match self.threshold(report.lane) {
                Some(threshold) => self.judge(report, threshold),
                None => self.waiting.push(report),
            }
        }
    }

    pub fn find_slow_parts(&mut self) {
        for (index, stream) in self.segment.streams.iter().enumerate() {
            // A real load does different things in different places, so their latencies say nothing of the drive.
            if self.segment.action != SegmentKind::Watch && stream.replay.is_none() {
                self.slow_parts[index] = SlowParts::of(&self.maps[index], stream);
            }
        }
    }

    /// Every report up to this instant is in. Gives the bursts that are over.
    pub fn advance(&mut self, through: Nanos) -> Vec<Burst> {
        self.learn_from_ticks(through);
        self.judge_waiting();
        for burst in &mut self.bursts {
            burst.is_cut = burst.span.end > burst.first_end + LONGEST_SPIKE;
            if burst.is_cut {
                self.tails.clear();
            }
        }
        self.bursts.extract_if(.., |burst| burst.is_cut || through > burst.span.end + GAP).collect()
    }

    /// The segment is over.
    pub fn finish(&mut self) -> Vec<Burst> {
        self.find_slow_parts();
        self.learn_from_ticks(Nanos::NEVER);
        for usual in self.tails.values_mut().chain([&mut self.core_waits]) {
            usual.learn();
        }
        self.judge_waiting();
        std::mem::take(&mut self.bursts)
    }
}
