//! Estimates how many of a job's reads find nothing, from a sample of them.
//!
//! Blank reads are the fastest, so each sample stands for the reads that were passed over before it, and not for a time.

use super::job::Job;
use super::offsets::{Random, below};
use crate::load::Operation;
use crate::payload::is_sample_blank;
use crate::stats::StreamStats;
use rand_xoshiro::rand_core::SeedableRng;

/// So many reads of each tick are all looked at, and then ever fewer.
const SAMPLED_IN_FULL: u64 = 128;

pub struct BlankSampler {
    /// Every read over this size is looked at, since a few large ones may carry most of the bandwidth.
    large_bytes: u32,
    /// Even gaps would keep in step with a load that repeats.
    gaps: Random,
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
        let looks_at_all = job.stream.verify || job.stream.scan.is_some();
        Self {
            large_bytes: if looks_at_all {
                0
            } else {
                (2.0 * job.stream.mean_bytes_of(Operation::Read)) as u32
            },
            gaps: Random::seed_from_u64(job.seed.rotate_left(1)),
            sample_number: (job.done_ios as u32).wrapping_mul(workers).wrapping_add(rank),
            workers,
            passed_over: 0,
            to_pass_over: 0,
        }
    }

    #[inline]
    pub fn wants(&self, read_bytes: u32) -> bool {
        self.passed_over >= self.to_pass_over || read_bytes > self.large_bytes
    }

    #[inline]
    pub fn pass_over(&mut self) {
        self.passed_over += 1;
    }

    /// Says whether it is blank. `is_expected` says that the read holds the very data that its stream writes.
    pub fn sample(&mut self, read: &[u8], is_expected: bool, tally: &mut StreamStats) -> bool {
        self.sample_number = self.sample_number.wrapping_add(self.workers);
        let is_blank = !is_expected && is_sample_blank(read, self.sample_number);
        let mut stands_for = 1;
        if read.len() <= self.large_bytes as usize {
            stands_for += std::mem::take(&mut self.passed_over);
            self.to_pass_over = below(&mut self.gaps, 1 + 2 * (tally.sampled / SAMPLED_IN_FULL));
        }
        tally.sampled += stands_for;
        if is_blank {
            tally.blank += stands_for;
            tally.blank_bytes += stands_for * read.len() as u64;
        }

        is_blank
    }

    pub fn end_tick(&mut self) {
        self.passed_over = 0;
        self.to_pass_over = 0;
    }
}
