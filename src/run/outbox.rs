//! The records that one target has made and the session has not yet published.

use crate::record::{EventKind, Finding, Record};
use crate::units::Nanos;

#[derive(Default)]
pub struct Outbox {
    pub records: Vec<(Nanos, Record)>,
    /// In the whole run. A resumed run withdraws those that came after its checkpoint.
    pub findings_made: usize,
}

impl Outbox {
    pub fn push(&mut self, at: Nanos, record: Record) {
        if matches!(record, Record::Finding(_)) {
            self.findings_made += 1;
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
        self.records.iter().any(|(_, record)| !matches!(record, Record::Tick(_)))
    }
}
