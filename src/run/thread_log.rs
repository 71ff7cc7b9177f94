//! Passes on each thread's own figures by the second, for fio's outputs.

use super::outbox::Outbox;
use crate::engine::WorkerReport;
use crate::record::{Record, Segment, SegmentId};
use crate::stats::ThreadSecond;
use crate::units::Nanos;
use std::collections::HashMap;

/// The second that is under way, for each worker of each segment.
#[derive(Default)]
pub struct ThreadLog(HashMap<(SegmentId, usize), ThreadSecond>);

impl ThreadLog {
    pub fn take_from(&mut self, report: &mut WorkerReport, segment: &Segment, out: &mut Outbox) {
        let (Some(own), Some(stream)) = (report.thread.take(), segment.streams.get(report.stream)) else {
            return;
        };
        let began = segment.start + stream.delay.unwrap_or_default();
        let key = (report.segment, report.worker);
        let mut second = self.0.remove(&key).unwrap_or_default();
        second.tally.merge(&report.tally);
        second.sending.merge(&own.sending);
        let earlier_end = began + second.ran_for;
        // It may come late, and has only what completed until then.
        let covered = report.at + Nanos(1);
        let end = match &report.job_end {
            Some(job_end) => job_end.end,
            None if covered >= earlier_end.next_multiple(Nanos::SECOND) => covered,
            None => return drop(self.0.insert(key, second)),
        };
        if report.job_end.is_none() {
            self.0.insert(key, ThreadSecond { ran_for: end - began, ..ThreadSecond::default() });
        }
        let second = ThreadSecond {
            segment: report.segment,
            stream: report.stream,
            thread: own.thread,
            // A stop of the host may have made it longer than a second.
            end: end.min(earlier_end.next_multiple(Nanos::SECOND)),
            span: end - earlier_end,
            ran_for: end - began,
            ..second
        };
        out.push(report.through, Record::Thread(Box::new(second)));
    }
}
