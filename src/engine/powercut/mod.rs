//! A worker's part in a power-cut test: it stamps blocks, keeps count of its [`promises`], or makes an [`audit`].
//!
//! Each writer goes round its own blocks in a fixed order. So one number says which of its writes were promised, and a
//! block's stamp says which write is the first that it lacks.

mod audit;
mod promises;

pub use audit::{Audit, AuditResult, Expected};
pub use promises::{LONGEST_SILENCE, Promises};

use crate::record::Promise;
use std::sync::Arc;

/// The `pass` in the stamps of the prepared region. An overwrite has its own number there, from 1.
pub const PREPARED: u64 = 0;

#[derive(Clone, Debug)]
pub enum CutWork {
    Prepare { run: u64 },
    Overwrite { run: u64, promise: Promise },
    Audit(Arc<Expected>),
}

pub enum CutState {
    Preparing { run: u64 },
    Overwriting(Promises),
    Auditing(Audit),
}

#[derive(Debug)]
pub enum CutReport {
    Promised {
        writes: u64,
        /// The drive has failed an I/O or fallen silent, and nothing that it says from then on is a promise.
        is_final: bool,
    },
    /// In a worker's last report.
    Audited(Box<AuditResult>),
}

impl CutState {
    pub fn new(work: &CutWork, depth: u32) -> Self {
        match work {
            CutWork::Prepare { run } => Self::Preparing { run: *run },
            CutWork::Overwrite { run, promise } => Self::Overwriting(Promises::new(*run, *promise, depth)),
            CutWork::Audit(expected) => Self::Auditing(Audit::new(expected.clone())),
        }
    }

    pub fn report(&mut self, is_last: bool) -> Option<CutReport> {
        match self {
            Self::Overwriting(promises) => Some(promises.report()),
            Self::Auditing(audit) if is_last => Some(CutReport::Audited(Box::new(audit.take_result()))),
            _ => None,
        }
    }
}
