//! Adds up the workers' audits of a target whose power was cut.

use crate::engine::{AuditResult, CutReport, CutWork, Expected, WorkerReport};
use crate::powercut::CheckTask;
use crate::record::Finding;
use crate::stats::{PartFinder, PartStats};
use std::sync::Arc;

pub struct CutChecking {
    task: CheckTask,
    expected: Arc<Expected>,
    audit: AuditResult,
    pub(super) awaited_workers: usize,
}

impl CutChecking {
    pub(super) fn new(task: &CheckTask) -> Self {
        let expected = Arc::new(task.witness.expected());
        Self { task: task.clone(), expected, audit: AuditResult::default(), awaited_workers: 0 }
    }

    pub(super) fn work(&self) -> CutWork {
        CutWork::Audit(self.expected.clone())
    }

    /// The last worker's report gains the losses that only all the stamps together prove.
    pub(super) fn take_from(&mut self, report: &mut WorkerReport) {
        let Some(CutReport::Audited(part)) = report.cut.take() else { return };
        self.audit.merge(*part);
        self.awaited_workers -= 1;
        if self.awaited_workers > 0 {
            return;
        }
        let finder = PartFinder::new(self.task.witness.test.target.region);
        for offset in self.audit.weigh_stamps(&self.expected) {
            report.tally.bad_blocks += 1;
            report.positions.push((finder.part_of(offset), PartStats::of_damaged_block()));
        }
    }

    pub fn finding(&self) -> Finding {
        if let Some(path) = &self.task.torn_count {
            // A series that finds no count there ends with an error.
            let _ = std::fs::write(path, self.audit.damage.torn.to_string());
        }
        self.task.finding(&self.audit, &self.expected)
    }
}
