//! Failed I/Os and bad blocks: counted by kind, with their first offsets.

use crate::engine::{Fault, FaultKind, IoError};
use crate::load::IoKind;
use crate::nvme::pages::status_name;
use crate::payload::stamp::Damage;
use crate::record::{BadBlock, Evidence, FailedIos, Finding, Found, Table};
use crate::units::{show, text};
use serde::{Deserialize, Serialize};

const OFFSETS_KEPT: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
struct Occurrences {
    kind: FaultKind,
    io_kind: IoKind,
    count: u64,
    first_offsets: Vec<u64>,
}

/// In the order of their kinds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Faults(Vec<Occurrences>);

fn damage_name(damage: Damage) -> &'static str {
    match damage {
        Damage::Corrupt => "corrupt",
        Damage::Misplaced => "misplaced",
        Damage::Stale => "stale",
    }
}

fn describe(kind: FaultKind, io_kind: IoKind) -> String {
    let what = io_kind.name();
    let cause = |code| text::cause(&std::io::Error::from_raw_os_error(code));
    match kind {
        FaultKind::Failed(IoError::Errno(code)) => format!("{what} failed: {} (errno {code})", cause(code)),
        FaultKind::Failed(IoError::NvmeStatus(status)) => {
            format!("{what} failed: {} (NVMe status {status:#05x})", status_name(status))
        }
        FaultKind::Short => format!("short {what}: the drive was removed, or the target has shrunk"),
        FaultKind::Damage(damage) => format!("{} block", damage_name(damage)),
        FaultKind::Engine(code) => format!("the kernel's queue failed: {}", cause(code)),
        FaultKind::Trace => {
            "the trace's temporary copy could not be read, which is no fault of the target".into()
        }
        FaultKind::Outside => "a write outside the region was stopped, which is a bug in iodyno".into(),
    }
}

impl Faults {
    /// Gives words for the first fault of each kind.
    pub fn add(&mut self, fault: &Fault) -> Option<String> {
        let Fault { kind, io_kind, .. } = *fault;
        let place = self.0.partition_point(|seen| (seen.kind, seen.io_kind) < (kind, io_kind));
        if self.0.get(place).is_none_or(|seen| seen.kind != kind || seen.io_kind != io_kind) {
            self.0.insert(place, Occurrences { kind, io_kind, count: 0, first_offsets: Vec::new() });
        }
        let seen = &mut self.0[place];
        let is_first = seen.count == 0;
        seen.count += fault.count;
        if seen.first_offsets.len() < OFFSETS_KEPT && !seen.first_offsets.contains(&fault.offset) {
            seen.first_offsets.push(fault.offset);
        }
        is_first.then(|| format!("{}, at offset {}", describe(kind, io_kind), fault.offset))
    }

    fn failed(&self) -> impl Iterator<Item = &Occurrences> {
        self.0.iter().filter(|seen| !matches!(seen.kind, FaultKind::Damage(_)))
    }

    /// I/Os that failed.
    pub fn errors(&self) -> u64 {
        self.failed().map(|seen| seen.count).sum()
    }

    /// The first few.
    pub fn damage(&self) -> Vec<BadBlock> {
        let mut found = Vec::new();
        for seen in &self.0 {
            let FaultKind::Damage(damage) = seen.kind else { continue };
            for &offset in &seen.first_offsets {
                found.push(BadBlock { kind: damage_name(damage).into(), offset });
            }
        }
        found
    }

    /// `None` if no I/O failed.
    pub fn finding(&self) -> Option<Finding> {
        let commonest = self.failed().max_by_key(|seen| seen.count)?;
        let mut table = Table::new(["error", "count", "first offsets"]);
        let mut errors = Vec::new();
        for &Occurrences { kind, io_kind, count, ref first_offsets } in self.failed() {
            let error = describe(kind, io_kind);
            let first: Vec<String> = first_offsets.iter().take(3).map(u64::to_string).collect();
            table.rows.push(vec![error.clone(), show::grouped(count), first.join(", ")]);
            let errno = if let FaultKind::Failed(IoError::Errno(code)) = kind { Some(code) } else { None };
            let nvme_status =
                if let FaultKind::Failed(IoError::NvmeStatus(status)) = kind { Some(status) } else { None };
            errors.push(FailedIos { error, errno, nvme_status, count, offsets: first_offsets.clone() });
        }
        let failed = format!("{} failed", show::plural(self.errors(), "I/O"));
        let message = format!(
            "{failed}, and count in no other figure; {}",
            describe(commonest.kind, commonest.io_kind)
        );
        let finding = Finding::new(Found::IoErrors { errors }, message).with_table(table);
        Some(finding.judged(&Evidence::of_failure(failed)))
    }
}
