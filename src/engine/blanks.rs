//! Estimates how many of a job's reads find nothing, from a sample of them.
//!
//! Blank reads are the fastest, so each sample stands for the reads that were passed over before it, and not for a time.

use super::job::Job;
use crate::payload::is_sample_blank;
use crate::stats::StreamStats;

/// So many reads of each tick are all looked at, and then ever fewer.
const SAMPLED_IN_FULL: u64 = 128;

#[derive(Default)]
pub struct BlankSampler {
    looks_at_all: bool,
    /// The stream's workers take the numbers in turn.
    sample_number: u32,
    workers: u32,
    /// Since the last sample.
    passed_over: u64,
    to_pass_over: u64,
}

impl BlankSampler {
    pub fn of(job: &Job) -> Self {
        let (rank, workers) = job.rank;
        Self {
            looks_at_all: job.stream.verify || job.stream.scan.is_some(),
            sample_number: (job.done_ios as u32).wrapping_mul(workers).wrapping_add(rank),
            workers,
            ..Self::default()
        }
    }

    #[inline]
    pub fn wants_next(&self) -> bool {
        self.passed_over >= self.to_pass_over
    }

    #[inline]
    pub fn pass_over(&mut self) {
        self.passed_over += 1;
    }

    /// Says whether it is blank. `is_expected` says that the read holds the very data that its stream writes.
    pub fn sample(&mut self, read: &[u8], is_expected: bool, tally: &mut StreamStats) -> bool {
        self.sample_number = self.sample_number.wrapping_add(self.workers);
        let is_blank = !is_expected && is_sample_blank(read, self.sample_number);
        let stands_for = 1 + std::mem::take(&mut self.passed_over);
        tally.sampled += stands_for;
        if is_blank {
            tally.blank += stands_for;
            tally.blank_bytes += stands_for * read.len() as u64;
        }
        if !self.looks_at_all {
            self.to_pass_over = tally.sampled / SAMPLED_IN_FULL;
        }
        is_blank
    }

    pub fn end_tick(&mut self) {
        self.passed_over = 0;
        self.to_pass_over = 0;
    }
}
