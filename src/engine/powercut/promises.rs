//! How many of one worker's writes the drive has promised to keep. The count may lag behind the truth, and never leads it.

use super::CutReport;
use crate::load::{IoKind, Operation};
use crate::payload::stamp::{self, Stamp};
use crate::record::Promise;
use crate::units::Nanos;
use std::collections::VecDeque;

/// A drive that is silent for so long may have lost its power and come back, with the driver hiding that. A flush that it
/// then completes says nothing of what was in its cache.
pub const LONGEST_SILENCE: Nanos = Nanos::secs(3);

pub struct Promises {
    run: u64,
    promise: Promise,
    /// The first so many writes have all completed.
    completed: u64,
    /// For each write after those, whether it has.
    later: VecDeque<bool>,
    /// For a write in flight, how many came before it. For a flush, how many it covers.
    by_slot: Vec<u64>,
    promised: u64,
    is_final: bool,
}

impl Promises {
    pub(super) fn new(run: u64, promise: Promise, depth: u32) -> Self {
        let by_slot = vec![0; depth as usize];
        Self { run, promise, completed: 0, later: VecDeque::new(), by_slot, promised: 0, is_final: false }
    }

    pub fn stamp_write(&mut self, slot: u16, bytes: &mut [u8], offset: u64) {
        let earlier = self.completed + self.later.len() as u64;
        self.later.push_back(false);
        self.by_slot[usize::from(slot)] = earlier;
        stamp::apply_with_promise(bytes, offset, Stamp { run: self.run, pass: earlier + 1 }, self.promised);
    }

    /// It covers no write that is still in flight.
    pub fn flush_issued(&mut self, slot: u16) {
        self.by_slot[usize::from(slot)] = self.completed;
    }

    pub fn io_succeeded(&mut self, slot: u16, kind: IoKind) {
        if self.is_final {
            return;
        }
        let number = self.by_slot[usize::from(slot)];
        if kind == IoKind::Flush {
            self.promised = self.promised.max(number);
        } else if kind == IoKind::Data(Operation::Write) {
            self.later[(number - self.completed) as usize] = true;
            while self.later.pop_front_if(|has_completed| *has_completed).is_some() {
                self.completed += 1;
            }
            if self.promise != Promise::Flush {
                self.promised = self.completed;
            }
        }
    }

    pub fn believe_no_more(&mut self) {
        self.is_final = true;
    }

    pub(super) fn report(&self) -> CutReport {
        CutReport::Promised { writes: self.promised, is_final: self.is_final }
    }
}
