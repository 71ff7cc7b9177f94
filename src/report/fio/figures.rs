//! Each job's figures, from the steps that ran it, and each clone's, from what its thread told.

use crate::figures::{SegmentFigures, StepFigures};
use crate::load::{Operation, PerOperation, Stream};
use crate::plan::fio::{ReportedJob, Reporting};
use crate::record::{Segment, SegmentId, SegmentKind, TICK};
use crate::stats::{Histogram, SendingStats, StreamStats, ThreadSecond};
use crate::steady::SHORTEST_SAMPLE;
use crate::timeline::{TargetHistory, Timeline};
use crate::units::Nanos;
use std::collections::BTreeMap;

/// What one operation did in some time.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub span: Nanos,
    pub ios: u64,
    pub bytes: u64,
    pub latency_sum_ns: f64,
    pub submission_sum_ns: f64,
    pub latency_max_ns: f64,
    pub submission_max_ns: f64,
    pub completion_max_ns: f64,
}

impl Sample {
    /// One that follows it.
    pub fn add(&mut self, other: &Self) {
        self.span += other.span;
        self.ios += other.ios;
        self.bytes += other.bytes;
        self.latency_sum_ns += other.latency_sum_ns;
        self.submission_sum_ns += other.submission_sum_ns;
        self.latency_max_ns = self.latency_max_ns.max(other.latency_max_ns);
        self.submission_max_ns = self.submission_max_ns.max(other.submission_max_ns);
        self.completion_max_ns = self.completion_max_ns.max(other.completion_max_ns);
    }

    /// One of the same time.
    fn add_beside(&mut self, other: &Self) {
        let span = self.span.max(other.span);
        self.add(other);
        self.span = span;
    }

    pub fn iops(&self) -> f64 {
        self.ios as f64 / self.span.as_secs()
    }

    pub fn kib_per_s(&self) -> f64 {
        self.bytes as f64 / 1024.0 / self.span.as_secs()
    }
}

/// A second of a job, or the part of one in which it ran.
#[derive(Default)]
pub struct JobSecond {
    /// On the session's clock.
    pub end: Nanos,
    pub operations: PerOperation<Sample>,
}

/// Warm-ups, pauses and the operator's own loads belong to no job.
fn is_of_job(segment: &Segment, job: &ReportedJob) -> bool {
    segment.action == SegmentKind::Load && job.block.is_some() && segment.block() == job.block
}

fn timed_operations(stream: &Stream) -> impl Iterator<Item = Operation> {
    let is_timed = |operation: &Operation| stream.measures(*operation);
    Operation::ALL.into_iter().filter(is_timed)
}

fn sum_ns(histogram: &Histogram) -> f64 {
    histogram.mean_ns().unwrap_or_default() * histogram.count() as f64
}

/// What several clones did in one second.
#[derive(Clone, Copy, Default)]
pub struct SummedSecond {
    pub iops: f64,
    pub kib_per_s: f64,
    all: Sample,
}

impl SummedSecond {
    pub fn completion_ns(&self) -> f64 {
        (self.all.latency_sum_ns - self.all.submission_sum_ns) / self.all.ios.max(1) as f64
    }
}

/// In order, and only from the segments that `counts`.
pub fn summed_seconds<'a>(
    clones: impl Iterator<Item = &'a CloneFigures>,
    operations: &[Operation],
    counts: impl Fn(SegmentId) -> bool,
) -> Vec<SummedSecond> {
    let mut sums = BTreeMap::<u64, SummedSecond>::new();
    for clone in clones {
        for operation in operations {
            let mut seconds = clone.seconds.iter().filter(|((_, segment), _)| counts(*segment)).peekable();
            // A short piece, as before a pause, goes with the next.
            let mut sample = Sample::default();
            while let Some(((number, _), second)) = seconds.next() {
                sample.add(&second.operations[*operation]);
                let is_second_over = seconds.peek().is_none_or(|((next, _), _)| next != number);
                if is_second_over && sample.span > SHORTEST_SAMPLE {
                    let sum = sums.entry(*number).or_default();
                    sum.iops += sample.iops();
                    sum.kib_per_s += sample.kib_per_s();
                    sum.all.add(&std::mem::take(&mut sample));
                }
            }
        }
    }
    sums.into_values().collect()
}

/// The time in which something ran at all, and in which it did each operation.
#[derive(Clone, Copy, Default)]
pub struct Runtimes {
    pub span: Nanos,
    pub operations: PerOperation<Nanos>,
}

impl Runtimes {
    /// One of the streams that ran together.
    fn add_stream(&mut self, stream: &Stream, span: Nanos) {
        self.span = self.span.max(span);
        for operation in timed_operations(stream) {
            self.operations[operation] = self.operations[operation].max(span);
        }
    }

    fn add_later(&mut self, later: &Self) {
        self.span += later.span;
        for (operation, time) in later.operations.iter() {
            self.operations[operation] += *time;
        }
    }
}

/// What one clone's thread has told, or all of a job's where they are not wanted apart.
#[derive(Default)]
pub struct CloneFigures {
    pub tally: StreamStats,
    pub sending: SendingStats,
    runtimes: BTreeMap<SegmentId, Runtimes>,
    /// By the session's second.
    pub seconds: BTreeMap<(u64, SegmentId), JobSecond>,
}

impl CloneFigures {
    fn add(&mut self, stream: &Stream, told: &ThreadSecond) {
        self.tally.merge(&told.tally);
        self.sending.merge(&told.sending);
        self.runtimes.entry(told.segment).or_default().add_stream(stream, told.ran_for);
        let second = self.seconds.entry((told.end.0.div_ceil(Nanos::SECOND.0), told.segment)).or_default();
        second.end = second.end.max(told.end);
        for operation in timed_operations(stream) {
            let stats = &told.tally.operations[operation];
            let latency_max_ns = stats.latency.max_ns().unwrap_or_default();
            second.operations[operation].add_beside(&Sample {
                span: told.span,
                ios: stats.ios(),
                bytes: stats.bytes,
                latency_sum_ns: sum_ns(&stats.latency),
                submission_sum_ns: sum_ns(&told.sending.submission[operation]),
                latency_max_ns,
                submission_max_ns: told.sending.submission[operation].max_ns().unwrap_or_default(),
                completion_max_ns: told.sending.completion[operation].max_ns().unwrap_or(latency_max_ns),
            });
        }
    }

    pub fn runtimes(&self) -> Runtimes {
        let mut all = Runtimes::default();
        for of_segment in self.runtimes.values() {
            all.add_later(of_segment);
        }
        all
    }
}

#[derive(Default)]
pub struct JobFigures<'a> {
    /// `None` for a job that never began.
    pub start: Option<Nanos>,
    pub tally: StreamStats,
    /// In no figure, but what went wrong in it fails the job.
    pub ramp: StreamStats,
    pub runtimes: Runtimes,
    /// Its step was cut short while it still ran.
    pub is_cut_short: bool,
    pub steps: Vec<&'a StepFigures>,
    pub clones: &'a [CloneFigures],
}

impl<'a> JobFigures<'a> {
    fn of(job: &ReportedJob, history: &'a TargetHistory, clones: &'a [CloneFigures]) -> Self {
        let mut figures = Self { clones, ..Self::default() };
        for step in history.steps.iter().filter(|step| is_of_job(&step.first, job)) {
            let mut runtimes = Runtimes::default();
            for (stream, tally) in step.first.streams.iter().zip(&step.totals.streams) {
                let span = step.totals.span - tally.absent;
                if !job.streams.contains(&stream.name) || span == Nanos::ZERO {
                    continue;
                }
                let delay = stream.delay.unwrap_or_default();
                figures.start.get_or_insert(step.first.start + delay);
                figures.tally.merge(tally);
                figures.is_cut_short |= step.is_cut_short() && delay + span + TICK >= step.totals.span;
                runtimes.add_stream(stream, span);
            }
            figures.runtimes.add_later(&runtimes);
            figures.steps.push(step);
        }
        for SegmentFigures { segment, totals, .. } in &history.segments {
            if segment.action != SegmentKind::Warmup || segment.block() != job.block {
                continue;
            }
            for (stream, tally) in segment.streams.iter().zip(&totals.streams) {
                if job.streams.contains(&stream.name) {
                    figures.ramp.merge(tally);
                    if tally.errors + tally.bad_blocks > 0 {
                        figures.start.get_or_insert(segment.start);
                    }
                }
            }
        }
        figures
    }
}

/// For each job.
pub struct ThreadFigures(Vec<Vec<CloneFigures>>);

impl ThreadFigures {
    pub fn new(asked: &Reporting) -> Self {
        Self(asked.jobs.iter().map(|_| Vec::new()).collect())
    }

    pub fn add(&mut self, asked: &Reporting, timeline: &Timeline, target: usize, told: &ThreadSecond) {
        let Some(segment) = timeline.targets[target].segments.get(told.segment).map(|each| &each.segment)
        else {
            return;
        };
        let stream = &segment.streams[told.stream];
        for (job, clones) in asked.jobs.iter().zip(&mut self.0) {
            if job.target == target && is_of_job(segment, job) && job.streams.contains(&stream.name) {
                let place = if job.is_told_by_clone() { told.thread } else { 0 };
                clones.resize_with(clones.len().max(place + 1), CloneFigures::default);
                clones[place].add(stream, told);
            }
        }
    }

    pub fn of_jobs<'a>(&'a self, asked: &Reporting, timeline: &'a Timeline) -> Vec<JobFigures<'a>> {
        let jobs = asked.jobs.iter().zip(&self.0);
        jobs.map(|(job, clones)| JobFigures::of(job, &timeline.targets[job.target], clones)).collect()
    }
}
