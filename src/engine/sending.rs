//! Measures how a job's I/Os are sent. Only a run that is to give fio's outputs has this.

use super::job::Job;
use crate::load::{Operation, PerOperation};
use crate::stats::{HistogramRecorder, SendingStats, ThreadDetail};
use crate::units::Nanos;
use std::thread::ThreadId;

#[derive(Debug)]
pub struct ThreadReport {
    /// Among its stream's.
    pub thread: usize,
    pub sending: SendingStats,
}

/// Context switches, and major and minor page faults, of the thread that asks.
fn thread_events() -> [u64; 3] {
    let usage = super::backend::thread_usage();
    [usage.ru_nvcsw + usage.ru_nivcsw, usage.ru_majflt, usage.ru_minflt].map(|count| count as u64)
}

pub struct SendingRecorder {
    thread: usize,
    counts: SendingStats,
    /// With the thread that they are of. `None` before its first I/O.
    events_reported: Option<(ThreadId, [u64; 3])>,
    /// A simulated drive's workers all share one thread.
    has_own_thread: bool,
    pub times_submissions: bool,
    batch: Vec<u16>,
    /// For each slot, when the kernel had taken its I/O.
    submitted: Vec<Option<Nanos>>,
    submission: PerOperation<HistogramRecorder>,
    completion: PerOperation<HistogramRecorder>,
}

impl SendingRecorder {
    pub fn of(job: &Job) -> Option<Box<Self>> {
        Some(Box::new(Self {
            times_submissions: job.thread_detail? == ThreadDetail::Submissions,
            thread: (job.rank.0 % job.stream.threads) as usize,
            counts: SendingStats::default(),
            events_reported: None,
            has_own_thread: job.handle.file().is_some(),
            batch: Vec::with_capacity(job.depth as usize),
            submitted: vec![None; job.depth as usize],
            submission: PerOperation::default(),
            completion: PerOperation::default(),
        }))
    }

    /// `in_flight` has these too.
    pub fn sent(&mut self, slots: &[u16], in_flight: u32) {
        self.events_reported.get_or_insert_with(|| (std::thread::current().id(), thread_events()));
        self.counts.depths.add_depth(in_flight, slots.len() as u64);
        self.counts.sent_at_once.add_batch(slots.len());
        self.batch.clear();
        self.batch.extend_from_slice(slots);
    }

    /// The kernel has taken those that were sent last.
    pub fn submitted(&mut self, now: Nanos) {
        for slot in &self.batch {
            self.submitted[usize::from(*slot)] = Some(now);
        }
    }

    pub fn reaped(&mut self, ios: usize) {
        if ios > 0 {
            self.counts.reaped_at_once.add_batch(ios);
        }
    }

    pub fn completed(&mut self, slot: u16, operation: Operation, sent: Nanos, now: Nanos) {
        if let Some(submitted) = self.submitted[usize::from(slot)] {
            self.submission[operation].record(submitted - sent);
            self.completion[operation].record(now - submitted);
        }
    }

    pub fn take(&mut self) -> Box<ThreadReport> {
        let mut sending = SendingStats {
            submission: PerOperation::from_fn(|operation| self.submission[operation].take()),
            completion: PerOperation::from_fn(|operation| self.completion[operation].take()),
            ..std::mem::take(&mut self.counts)
        };
        // The pool reports for a worker that is held in a call, and must not count its own events.
        if let Some((worker, reported)) = &mut self.events_reported
            && self.has_own_thread
            && *worker == std::thread::current().id()
        {
            let [switches, major, minor] = std::mem::replace(reported, thread_events());
            sending.context_switches = reported[0] - switches;
            sending.major_faults = reported[1] - major;
            sending.minor_faults = reported[2] - minor;
        }
        Box::new(ThreadReport { thread: self.thread, sending })
    }
}
