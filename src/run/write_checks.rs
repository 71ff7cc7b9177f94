//! Which of the target's checks are due before a write. The checks themselves are the [`Target`]'s.

use crate::plan::Step;
use crate::target::{Refusal, SizeCheck, Target, WriteIntent};
use crate::units::{Bytes, Nanos};
use anyhow::Result;
use std::task::Poll;

/// Time for the checks, and to stop the load if they fail, before a delayed stream writes.
const GUARD_AHEAD: Nanos = Nanos::millis(250);

#[derive(Default)]
pub struct WriteChecks {
    /// The check of the device's size, while it is under way. A run has one at most.
    size_check: Option<SizeCheck>,
    has_begun_size_check: bool,
    pub has_checked_size: bool,
    /// Nothing else has had time to put data on the target since the last segment wrote to it.
    has_just_written: bool,
    /// When the running segment's delayed streams begin to change the target, latest first.
    delayed_writes: Vec<Nanos>,
}

impl WriteChecks {
    /// Searches the target for somebody's data, unless all that it could find is our own.
    pub fn poll_signatures(&self, target: &mut Target, intent: WriteIntent) -> Poll<Result<(), Refusal>> {
        if self.has_just_written { Poll::Ready(Ok(())) } else { target.poll_signatures(intent) }
    }

    pub fn segment_begins(&mut self, step: &Step, start: Nanos) {
        self.has_just_written = step.intent().is_some();
        self.delayed_writes = step.write_delays().into_iter().rev().map(|delay| start + delay).collect();
    }

    /// Whether a stream is about to begin writing in the middle of its segment. It says so once for each.
    pub fn take_delayed_write(&mut self, now: Nanos) -> bool {
        self.delayed_writes.pop_if(|begins| now + GUARD_AHEAD >= *begins).is_some()
    }

    /// The check of the size writes to the target.
    pub fn has_written(&self) -> bool {
        self.has_begun_size_check || self.has_checked_size
    }

    /// Says whether a check was due, and has begun.
    pub fn begin_size_check(&mut self, target: &mut Target) -> Result<bool> {
        if !self.has_written() {
            self.size_check = target.check_size()?;
            self.has_begun_size_check = self.size_check.is_some();
        }
        Ok(self.size_check.is_some())
    }

    /// Ready with the real size, if a check has just found that to be less than the device claims.
    pub fn poll_size_check(&mut self) -> Poll<Option<Bytes>> {
        let Some(check) = &self.size_check else { return Poll::Ready(None) };
        let Some(real_size) = check.poll() else { return Poll::Pending };
        self.size_check = None;
        self.has_checked_size = true;
        Poll::Ready(real_size)
    }

    pub fn abandon_size_check(&mut self) {
        self.size_check = None;
    }
}
