//! Records what a watch learns beyond a run's own figures: the load's make-up, and the I/Os that it captures.

use super::outbox::Outbox;
use crate::engine::WorkerReport;
use crate::record::{CAPTURE_LIMIT, EventKind, Record};
use crate::stats::Workload;
use crate::units::{Nanos, show};

/// The make-up is recorded less often as the watch goes on.
const INTERVALS: (Nanos, Nanos) = (Nanos::SECOND, Nanos::secs(30));
const INTERVAL_SHARE: f64 = 1.0 / 30.0;

#[derive(Default)]
pub struct WatchLog {
    unrecorded: Workload,
    due: Nanos,
    captured: u64,
}

impl WatchLog {
    pub fn take_from(&mut self, report: &mut WorkerReport, out: &mut Outbox) {
        let Some(workload) = &report.workload else { return };
        let now = report.through;
        self.unrecorded.merge(workload);
        if let Some(ios) = report.captured.take() {
            self.unrecorded.captured += ios.count;
            self.captured += ios.count;
            out.push(now, Record::Capture(ios));
            if self.captured == CAPTURE_LIMIT {
                let limit = show::grouped(CAPTURE_LIMIT);
                let message = format!("the capture has reached its limit of {limit} I/Os, and keeps no more");
                out.note(now, EventKind::Warning, message);
            }
        }
        // A loss is recorded at once, so that no capture is stored without word of it.
        let has_loss = self.unrecorded.coverage.lost_events > 0;
        if now >= self.due || report.job_end.is_some() || has_loss {
            self.due = now + now.scaled(INTERVAL_SHARE).clamp(INTERVALS.0, INTERVALS.1);
            out.push(now, Record::Workload(Box::new(std::mem::take(&mut self.unrecorded))));
        }
    }
}
