//! Each job's figures, from the steps that ran it, and its seconds for the logs.

use crate::figures::{SegmentFigures, StepFigures};
use crate::load::{Operation, PerOperation, Stream};
use crate::plan::fio::{ReportedJob, Reporting};
use crate::record::{Interval, Segment, SegmentKind, TICK};
use crate::stats::{StreamStats, Totals};
use crate::timeline::{TargetHistory, Timeline};
use crate::units::Nanos;

/// What one operation did in some time.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub span: Nanos,
    pub ios: u64,
    pub bytes: u64,
    pub latency_sum_ns: f64,
}

impl Sample {
    pub fn add(&mut self, other: &Self) {
        self.span += other.span;
        self.ios += other.ios;
        self.bytes += other.bytes;
        self.latency_sum_ns += other.latency_sum_ns;
    }

    pub fn iops(&self) -> f64 {
        self.ios as f64 / self.span.as_secs()
    }

    pub fn kib_per_s(&self) -> f64 {
        self.bytes as f64 / 1024.0 / self.span.as_secs()
    }
}

/// A second of a job, or the part of one in which it ran.
pub struct JobSecond {
    /// On the session's clock.
    pub end: Nanos,
    pub operations: PerOperation<Sample>,
}

/// Warm-ups, pauses and the operator's own loads belong to no job.
fn is_of_job(segment: &Segment, job: &ReportedJob) -> bool {
    segment.action == SegmentKind::Load && segment.block() == Some(job.block)
}

/// The job's streams in some time, each with its figures and the time in which it ran.
fn streams_of<'a>(
    job: &'a ReportedJob,
    segment: &'a Segment,
    totals: &'a Totals,
) -> impl Iterator<Item = (&'a Stream, &'a StreamStats, Nanos)> {
    let own =
        segment.streams.iter().zip(&totals.streams).filter(|(stream, _)| job.streams.contains(&stream.name));
    own.map(|(stream, tally)| (stream, tally, totals.span - tally.absent))
        .filter(|(.., span)| *span > Nanos::ZERO)
}

fn is_timed_for(stream: &Stream, operation: Operation) -> bool {
    stream.does(operation) || (operation == Operation::Read && stream.reads_back_as_it_goes())
}

#[derive(Default)]
pub struct JobFigures<'a> {
    /// `None` for a job that never began.
    pub start: Option<Nanos>,
    pub tally: StreamStats,
    /// The time in which it ran at all, and in which it did each operation.
    pub span: Nanos,
    pub runtimes: PerOperation<Nanos>,
    /// Its step was cut short while it still ran.
    pub is_cut_short: bool,
    pub steps: Vec<&'a StepFigures>,
    pub seconds: &'a [JobSecond],
}

impl<'a> JobFigures<'a> {
    fn of(job: &ReportedJob, history: &'a TargetHistory, seconds: &'a [JobSecond]) -> Self {
        let mut figures = Self { seconds, ..Self::default() };
        for step in history.steps.iter().filter(|step| is_of_job(&step.first, job)) {
            let mut span = Nanos::ZERO;
            for (stream, tally, own_span) in streams_of(job, &step.first, &step.totals) {
                figures.start.get_or_insert(step.first.start + stream.delay.unwrap_or_default());
                figures.tally.merge(tally);
                span = span.max(own_span);
                let has_ended = stream.delay.unwrap_or_default() + own_span + TICK < step.totals.span;
                figures.is_cut_short |= step.is_cut_short() && !has_ended;
                for operation in
                    Operation::ALL.into_iter().filter(|operation| is_timed_for(stream, *operation))
                {
                    figures.runtimes[operation] += own_span;
                }
            }
            figures.span += span;
            figures.steps.push(step);
        }
        figures
    }
}

/// For each job.
pub struct JobSeconds(Vec<Vec<JobSecond>>);

impl JobSeconds {
    pub fn new(asked: &Reporting) -> Self {
        Self(asked.jobs.iter().map(|_| Vec::new()).collect())
    }

    pub fn add(&mut self, asked: &Reporting, timeline: &Timeline, target: usize, second: &Interval) {
        let Some(SegmentFigures { segment, .. }) = timeline.targets[target].segments.get(second.segment)
        else {
            return;
        };
        for (job, seconds) in asked
            .jobs
            .iter()
            .zip(&mut self.0)
            .filter(|(job, _)| job.target == target && is_of_job(segment, job))
        {
            let mut operations = PerOperation::<Sample>::default();
            for (stream, tally, span) in streams_of(job, segment, &second.totals) {
                for (operation, stats) in
                    tally.operations.iter().filter(|(operation, _)| is_timed_for(stream, *operation))
                {
                    let latency_sum_ns = stats.latency.mean_ns().unwrap_or_default() * stats.ios() as f64;
                    operations[operation] =
                        Sample { span, ios: stats.ios(), bytes: stats.bytes, latency_sum_ns };
                }
            }
            // A segment's last row may run on for a sliver, and fio-plot rescales a log whose rows are further apart.
            let end = second.end().min(second.start.next_multiple(Nanos::SECOND));
            seconds.push(JobSecond { end, operations });
        }
    }

    /// For a run that is over.
    pub fn figures<'a>(&'a self, asked: &Reporting, timeline: &'a Timeline) -> Vec<JobFigures<'a>> {
        let jobs = asked.jobs.iter().zip(&self.0);
        jobs.map(|(job, seconds)| JobFigures::of(job, &timeline.targets[job.target], seconds)).collect()
    }
}
