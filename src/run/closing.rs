//! How long a run that has ended waits for its last reading, and for the drive's settings to be put back.

use crate::units::Nanos;

/// A stop must take under 3 s in all.
const READ_ON_STOP: Nanos = Nanos::millis(400);
const RESTORE_ON_STOP: Nanos = Nanos::millis(2400);
const READ_AT_END: Nanos = Nanos::secs(4);
const RESTORE_AT_END: Nanos = Nanos::secs(25);

#[derive(Default)]
pub struct ClosingTime {
    since: Nanos,
    /// Time in which iodyno did not run since the run began to end, which the closing is given back.
    host_stopped: Nanos,
}

impl ClosingTime {
    pub fn begin(&mut self, now: Nanos) {
        self.since = now;
    }

    pub fn add_host_stop(&mut self, time: Nanos) {
        self.host_stopped += time;
    }

    /// `hurried_since` is when the run was told to stop at once, if it was.
    pub fn has_time_to_read(&self, now: Nanos, hurried_since: Option<Nanos>) -> bool {
        let patience = if hurried_since.is_some() { READ_ON_STOP } else { READ_AT_END };
        now - self.host_stopped < self.since + patience
    }

    pub fn has_time_to_restore(&self, now: Nanos, hurried_since: Option<Nanos>) -> bool {
        let deadline = match hurried_since {
            Some(since) => since + RESTORE_ON_STOP,
            None => self.since + RESTORE_AT_END,
        };
        now - self.host_stopped < deadline
    }
}
