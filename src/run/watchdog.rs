//! Notices a drive that has stalled, and decides when to stop waiting for it. Issued I/O cannot be cancelled.
//!
//! It counts only the time in which the run was there to see an I/O complete, so a host that stops the process
//! does not make a sound drive look stuck.

use super::sequencer::DrainTimeout;
use crate::marks::{self, Mark};
use crate::record::{EventKind, Record, TICK, Tick};
use crate::units::{Nanos, show};

const STALL: Nanos = Nanos::SECOND;
/// A run looks every tick. Of a longer gap, only this much counts.
const LONGEST_LOOK: Nanos = Nanos::millis(300);
const DRAIN_ON_STOP: Nanos = Nanos::millis(1500);
/// With no I/O completing. Mid-run it is past the driver's own 30 s.
const DRAIN_AT_END: Nanos = Nanos::secs(10);
const DRAIN_MID_RUN: Nanos = Nanos::secs(90);

/// The open segments are to be closed without the rest of their I/Os.
#[derive(Debug, PartialEq, Eq)]
pub struct GiveUp {
    /// `None` for a deep queue that was still draining when the run was stopped.
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct Watchdog {
    looked_at: Nanos,
    /// Since an I/O last completed, or a segment began.
    silence: Nanos,
    wait: DrainTimeout,
    /// Since `wait` last changed.
    waited: Nanos,
    stalled: bool,
    /// Of the latest stall.
    longest_stall: Nanos,
    /// At the last tick.
    stalled_for: Nanos,
    /// Of the oldest I/O's time in flight, as much as the run was there for.
    oldest: Nanos,
}

impl Watchdog {
    pub fn look(&mut self, now: Nanos) {
        let watched = (now - self.looked_at).min(LONGEST_LOOK);
        self.looked_at = now;
        self.silence += watched;
        self.waited += watched;
        self.oldest += watched;
    }

    pub fn io_completed(&mut self) {
        self.silence = Nanos::ZERO;
    }

    pub fn segment_begins(&mut self) {
        if !self.stalled {
            self.silence = Nanos::ZERO;
            // A target that waits for its turn has no ticks, which alone bring this down.
            self.oldest = Nanos::ZERO;
        }
    }

    pub fn stalled_for(&self) -> Nanos {
        self.stalled_for
    }

    /// Sooner than a stall is announced.
    pub fn seems_stalled(&self) -> bool {
        self.stalled_for >= TICK
    }

    /// An event, when a stall begins or ends.
    pub fn weigh_tick(&mut self, tick: &Tick) -> Option<Record> {
        let stalled_for = Nanos::micros(tick.oldest_us).min(self.silence);
        let until_now = std::mem::replace(&mut self.stalled_for, stalled_for);
        self.longest_stall = self.longest_stall.max(until_now);
        self.oldest = self.oldest.min(Nanos::micros(tick.oldest_us));
        if !self.stalled && stalled_for >= STALL {
            self.stalled = true;
            self.longest_stall = stalled_for;
            let message = format!("I/O is in flight, and none has completed for {stalled_for} so far");
            return Some(Record::event(EventKind::Stall, message));
        }
        if self.stalled && self.silence < STALL {
            self.stalled = false;
            let time = show::latency(self.longest_stall.0 as f64);
            return Some(Record::event(EventKind::Info, format!("the stall is over, after {time} or more")));
        }
        None
    }

    pub fn check(&mut self, wait: DrainTimeout, in_flight: u64) -> Option<GiveUp> {
        if self.wait != wait {
            self.wait = wait;
            self.waited = Nanos::ZERO;
        }
        let (waited, limit) = match wait {
            DrainTimeout::Hurried => (self.waited, DRAIN_ON_STOP),
            DrainTimeout::AtEnd => (self.waited.min(self.silence), DRAIN_AT_END),
            DrainTimeout::MidRun => (self.waited.min(self.silence), DRAIN_MID_RUN),
            DrainTimeout::ForWork if self.stalled => (self.silence, DRAIN_MID_RUN),
            // A stream that waits for one I/O may never end, while those beside it go on.
            DrainTimeout::ForWork if self.oldest > DRAIN_MID_RUN && in_flight > 0 => {
                return Some(GiveUp {
                    failure: Some("an I/O is stuck in the drive or its driver, while others complete".into()),
                });
            }
            DrainTimeout::ForWork | DrainTimeout::Unlimited => return None,
        };
        // With nothing in flight, the workers' last reports are on their way.
        if waited < limit + if in_flight == 0 { STALL } else { Nanos::ZERO } {
            return None;
        }
        let failure = if in_flight > 0 && self.silence >= STALL {
            let verb = if in_flight == 1 { "is" } else { "are" };
            Some(format!(
                "{} {verb} stuck in the drive or its driver, which does not answer",
                show::plural(in_flight, "I/O")
            ))
        } else if wait == DrainTimeout::Hurried {
            None
        } else {
            Some("a thread of the load is stuck in the kernel, and does not answer".into())
        };
        marks::hit(Mark::GaveUpOnDrive);
        Some(GiveUp { failure })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_for_a_turn_is_not_the_age_of_an_io() {
        let mut watchdog = Watchdog::default();
        for tick in 0..2 * DRAIN_MID_RUN.0 / TICK.0 {
            watchdog.look(Nanos(tick * TICK.0));
        }
        watchdog.segment_begins();
        assert_eq!(watchdog.check(DrainTimeout::ForWork, 1), None);
    }
}
