//! Which of the target's checks are due before a write. The checks themselves are the [`Target`]'s.

use crate::plan::Step;
use crate::target::{Refusal, SizeCheck, Target, WriteIntent};
use crate::units::{Bytes, Nanos};
use anyhow::Result;
use std::task::Poll;

/// Time for the checks, and to stop the load if they fail, before a delayed stream writes.
const GUARD_AHEAD: Nanos = Nanos::millis(250);

/// A device's size is checked once in a run, at most.
#[derive(Default)]
enum SizeCheckState {
    #[default]
    NotBegun,
    Running(SizeCheck),
    Checked,
    /// The run ended during it.
    Abandoned,
    NotNeeded,
}

#[derive(Default)]
pub struct WriteChecks {
    size_check: SizeCheckState,
    /// Nothing else has had time to put data on the target since the last segment wrote to it.
    has_just_written: bool,
    /// When the running segment's delayed streams begin to change the target, latest first.
    delayed_writes: Vec<Nanos>,
}

impl WriteChecks {
    pub fn resume(&mut self, has_checked_size: bool) {
        if has_checked_size {
            self.size_check = SizeCheckState::Checked;
        }
    }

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

    pub fn may_check_size(&self) -> bool {
        matches!(self.size_check, SizeCheckState::NotBegun)
    }

    pub fn is_checking_size(&self) -> bool {
        matches!(self.size_check, SizeCheckState::Running(_))
    }

    pub fn has_checked_size(&self) -> bool {
        matches!(self.size_check, SizeCheckState::Checked)
    }

    /// The check of the size writes to the target.
    pub fn has_written(&self) -> bool {
        !matches!(self.size_check, SizeCheckState::NotBegun | SizeCheckState::NotNeeded)
    }

    pub fn begin_size_check(&mut self, target: &mut Target) -> Result<()> {
        self.size_check = match target.check_size()? {
            Some(check) => SizeCheckState::Running(check),
            None => SizeCheckState::NotNeeded,
        };
        Ok(())
    }

    /// Ready with the real size, if that is less than the device claims.
    pub fn poll_size_check(&mut self) -> Poll<Option<Bytes>> {
        let SizeCheckState::Running(check) = &self.size_check else { return Poll::Ready(None) };
        let Some(real_size) = check.poll() else { return Poll::Pending };
        self.size_check = SizeCheckState::Checked;
        Poll::Ready(real_size)
    }

    pub fn abandon_size_check(&mut self) {
        if self.is_checking_size() {
            self.size_check = SizeCheckState::Abandoned;
        }
    }
}
