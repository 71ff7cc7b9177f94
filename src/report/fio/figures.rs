//! Each job's figures, gathered from the seconds of the segments that ran it.

use crate::load::{Operation, PerOperation};
use crate::plan::fio::{ReportedJob, Reporting};
use crate::record::{Interval, Segment, SegmentId, SegmentKind};
use crate::stats::StreamStats;
use crate::timeline::Timeline;
use crate::units::Nanos;
use std::collections::BTreeMap;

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

#[derive(Default)]
pub struct JobFigures {
    /// `None` for a job that never began.
    pub start: Option<Nanos>,
    pub tally: StreamStats,
    /// The time in which it ran at all, and in which it did each operation.
    pub span: Nanos,
    pub runtimes: PerOperation<Nanos>,
    pub seconds: Vec<JobSecond>,
    /// The latest that ran its load.
    pub last_segment: Option<SegmentId>,
}

impl JobFigures {
    fn add(&mut self, job: &ReportedJob, segment: &Segment, second: &Interval) {
        let mut operations = PerOperation::<Sample>::default();
        let mut span = Nanos::ZERO;
        for (stream, tally) in segment.streams.iter().zip(&second.totals.streams) {
            if !job.streams.contains(&stream.name) {
                continue;
            }
            self.tally.merge(tally);
            let own_span = second.totals.span - tally.absent;
            if own_span > Nanos::ZERO {
                self.start.get_or_insert(segment.start + stream.delay.unwrap_or_default());
            }
            span = span.max(own_span);
            for (operation, stats) in tally.operations.iter() {
                if stream.does(operation) || (operation == Operation::Read && stream.reads_back_as_it_goes())
                {
                    let latency_sum_ns = stats.latency.mean_ns().unwrap_or_default() * stats.ios() as f64;
                    operations[operation] =
                        Sample { span: own_span, ios: stats.ios(), bytes: stats.bytes, latency_sum_ns };
                    self.runtimes[operation] += own_span;
                }
            }
        }
        self.span += span;
        if segment.place.is_some() {
            self.last_segment = Some(segment.id);
        }
        if span > Nanos::ZERO {
            // A segment's last row may run on for a sliver, and fio-plot rescales a log whose rows are further apart.
            let end = second.end().min(second.start.next_multiple(Nanos::SECOND));
            self.seconds.push(JobSecond { end, operations });
        }
    }
}

pub struct RunFigures {
    pub jobs: Vec<JobFigures>,
    /// For each target, the group of the plan that last ran.
    blocks: BTreeMap<usize, usize>,
}

impl RunFigures {
    pub fn new(asked: &Reporting) -> Self {
        Self { jobs: asked.jobs.iter().map(|_| JobFigures::default()).collect(), blocks: BTreeMap::new() }
    }

    /// Warm-ups, pauses and the operator's own loads belong to no job.
    pub fn add(&mut self, asked: &Reporting, timeline: &Timeline, target: usize, second: &Interval) {
        let Some(history) = timeline.targets[target].segments.get(second.segment) else { return };
        let segment = &history.segment;
        if let Some(place) = &segment.place {
            self.blocks.insert(target, place.block);
        }
        if segment.action != SegmentKind::Load || (segment.place.is_none() && !segment.is_read_back()) {
            return;
        }
        for (job, figures) in asked.jobs.iter().zip(&mut self.jobs) {
            if job.target == target && self.blocks.get(&target) == Some(&job.block) {
                figures.add(job, segment, second);
            }
        }
    }
}
