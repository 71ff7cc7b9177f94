//! When a recording that lies on the drive under test is synced: between steps, where that enters no figure, and
//! otherwise so seldom that a power cut loses under five minutes.

use crate::run::target_run::TargetRun;
use crate::store::SessionWriter;
use crate::units::Nanos;
use std::time::Instant;

const LONGEST_UNSYNCED: Nanos = Nanos::secs(280);
/// Steps shorter than this share a sync.
const SHORTEST_BETWEEN: Nanos = Nanos::SECOND;
/// A step is not held up for long by a recording that has stalled.
const PATIENCE: Nanos = Nanos::secs(2);

/// One target's wait for a sync, before its next step.
#[derive(Default)]
pub struct SyncWait {
    since: Option<Nanos>,
    /// A sync that covers it is under way.
    is_ordered: bool,
    last_synced: Option<Nanos>,
}

impl SyncWait {
    pub fn begin(&mut self, now: Nanos) {
        if self.last_synced.is_none_or(|last| now >= last + SHORTEST_BETWEEN) {
            self.since = Some(now);
            self.is_ordered = false;
        }
    }

    pub fn is_waiting(&self, now: Nanos) -> bool {
        self.since.is_some_and(|since| now < since + PATIENCE)
    }
}

/// The session's side.
#[derive(Default)]
pub struct RecordingSync {
    is_under_way: bool,
    due: Option<Nanos>,
}

impl RecordingSync {
    /// Tells the targets of a sync that is done.
    pub fn poll(&mut self, writer: &mut SessionWriter, epoch: Instant, runs: &mut [TargetRun]) {
        if !self.is_under_way {
            return;
        }
        let Some(span) = writer.poll_sync() else { return };
        let span = Nanos::from(span.start - epoch)..Nanos::from(span.end - epoch);
        self.is_under_way = false;
        for run in runs {
            let wait = &mut run.sync_wait;
            wait.last_synced = Some(span.end);
            if std::mem::take(&mut wait.is_ordered) {
                wait.since = None;
            }
            if run.target.model().is_none() {
                run.measurements.add_recording_sync(&span, &mut run.out);
            }
        }
    }

    /// For when all that the targets have recorded has been flushed.
    pub fn order_if_due(&mut self, writer: &mut SessionWriter, now: Nanos, runs: &mut [TargetRun]) {
        let is_wanted = runs.iter().any(|run| run.sync_wait.since.is_some());
        if !writer.on_target || self.is_under_way || !(is_wanted || self.due.is_none_or(|due| now >= due)) {
            return;
        }
        writer.sync();
        self.is_under_way = true;
        self.due = Some(now + LONGEST_UNSYNCED);
        for run in runs {
            run.sync_wait.is_ordered = true;
        }
    }
}
