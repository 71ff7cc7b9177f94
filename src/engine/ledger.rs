//! What verified writes have put where. They go in passes, so a count says what each block must hold.

use super::offsets::Course;
use crate::payload::stamp::Stamp;
use std::ops::Range;

/// One worker's verified writes in one segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passes {
    pub(super) course: Course,
    pub(super) first_pass: u64,
    /// The steps of the course that were taken.
    pub(super) steps: Range<u64>,
}

impl Passes {
    pub(super) fn pass_of_step(&self, step: u64) -> u64 {
        self.first_pass + step / self.course.blocks
    }

    /// The pass that last wrote the byte at `offset`.
    pub(super) fn pass_at(&self, offset: u64) -> Option<u64> {
        let place = self.course.place_of(offset)?;
        let last = self.steps.end.checked_sub(place + 1)? / self.course.blocks * self.course.blocks + place;
        (last >= self.steps.start).then(|| self.pass_of_step(last))
    }
}

#[derive(Clone, Debug)]
pub struct Ledger {
    run: u64,
    next_pass: u64,
    /// Oldest first.
    history: Vec<Passes>,
}

impl Ledger {
    /// Forgetting the oldest writes loses only the power to call their blocks stale.
    const KEPT: usize = 1024;

    pub fn new() -> Self {
        Self { run: crate::payload::unique(), next_pass: 1, history: Vec::new() }
    }

    pub(super) fn next_pass(&self) -> u64 {
        self.next_pass
    }

    pub(super) fn stamp(&self, pass: u64) -> Stamp {
        Stamp { run: self.run, pass }
    }

    pub(super) fn pass_at(&self, offset: u64) -> Option<u64> {
        self.history.iter().rev().find_map(|passes| passes.pass_at(offset))
    }

    pub fn add(&mut self, passes: Passes) {
        self.next_pass = self.next_pass.max(passes.pass_of_step(passes.steps.end) + 1);
        self.history.push(passes);
        self.history.drain(..self.history.len().saturating_sub(Self::KEPT));
    }

    /// After a purge, or writes that carry no stamp.
    pub fn forget(&mut self) {
        self.history.clear();
    }
}
