//! The records that one target has made and the session has not yet published.

use crate::figures::SegmentFigures;
use crate::record::{EventKind, Finding, Record, SegmentId};
use crate::units::Nanos;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Outbox {
    pub records: Vec<(Nanos, Record)>,
    /// In the whole run. A resumed run withdraws those that came after its checkpoint.
    pub findings_made: usize,
    /// What the records of each open segment add up to. The run judges by these, and so by what a reader will see.
    pub figures: BTreeMap<SegmentId, SegmentFigures>,
}

impl Outbox {
    pub fn push(&mut self, at: Nanos, record: Record) {
        match &record {
            Record::Finding(_) => self.findings_made += 1,
            Record::Begin(segment) => {
                drop(self.figures.insert(segment.id, SegmentFigures::new(segment.clone())));
            }
            _ => {}
        }
        if let Some(figures) = record.segment().and_then(|id| self.figures.get_mut(&id)) {
            figures.apply(record.clone());
        }
        self.records.push((at, record));
    }

    pub fn push_all(&mut self, at: Nanos, records: Vec<Record>) {
        for record in records {
            self.push(at, record);
        }
    }

    pub fn note(&mut self, at: Nanos, kind: EventKind, message: impl AsRef<str>) {
        self.push(at, Record::event(kind, message));
    }

    pub fn state(&mut self, at: Nanos, finding: Finding) {
        self.push(at, Record::Finding(Box::new(finding)));
    }

    pub fn has_more_than_ticks(&self) -> bool {
        self.records.iter().any(|(_, record)| !matches!(record, Record::Tick(_) | Record::Thread(_)))
    }
}
