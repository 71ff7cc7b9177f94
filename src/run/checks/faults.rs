//! Failed I/Os and bad blocks: counted by kind, with their first offsets.

use crate::engine::{Fault, FaultKind, Operation};
use crate::payload::stamp::Damage;
use crate::record::{Evidence, Finding, Table};
use crate::units::{show, text};
use std::collections::BTreeMap;

const OFFSETS_KEPT: usize = 16;

#[derive(Default)]
pub struct Faults(BTreeMap<(FaultKind, Operation), (u64, Vec<u64>)>);

fn damage_name(damage: Damage) -> &'static str {
    match damage {
        Damage::Corrupt => "corrupt",
        Damage::Misplaced => "misplaced",
        Damage::Stale => "stale",
    }
}

fn describe(kind: FaultKind, operation: Operation) -> String {
    let (what, cause) = (["read", "write", "flush"][operation as usize], |code| {
        text::cause(&std::io::Error::from_raw_os_error(code))
    });
    match kind {
        FaultKind::Errno(code) => format!("{what} failed: {} (errno {code})", cause(code)),
        FaultKind::Short => format!("short {what}: the drive was removed, or the target has shrunk"),
        FaultKind::Damage(damage) => format!("{} block", damage_name(damage)),
        FaultKind::Engine(code) => format!("io_uring failed: {}", cause(code)),
        FaultKind::Outside => "a write outside the region was stopped, which is a bug in iodyno".into(),
    }
}

impl Faults {
    /// Words for the first fault of each kind.
    pub fn add(&mut self, fault: &Fault) -> Option<String> {
        let (count, offsets) = self.0.entry((fault.kind, fault.operation)).or_default();
        if offsets.len() < OFFSETS_KEPT && !offsets.contains(&fault.offset) {
            offsets.push(fault.offset);
        }
        *count += fault.count;
        (*count == fault.count)
            .then(|| format!("{}, at offset {}", describe(fault.kind, fault.operation), fault.offset))
    }

    /// I/Os that failed.
    pub fn errors(&self) -> u64 {
        let failed = self.0.iter().filter(|((kind, _), _)| !matches!(kind, FaultKind::Damage(_)));
        failed.map(|(_, (count, _))| count).sum()
    }

    pub fn damage(&self) -> Vec<(&'static str, u64)> {
        let each = self
            .0
            .iter()
            .flat_map(|((kind, _), (_, offsets))| offsets.iter().map(move |offset| (*kind, *offset)));
        each.filter_map(|(kind, offset)| {
            if let FaultKind::Damage(damage) = kind { Some((damage_name(damage), offset)) } else { None }
        })
        .collect()
    }

    pub fn finding(&self) -> Option<Finding> {
        let errors: Vec<_> =
            self.0.iter().filter(|((kind, _), _)| !matches!(kind, FaultKind::Damage(_))).collect();
        let ((kind, operation), _) = errors.iter().max_by_key(|(_, (count, _))| count)?;
        let total = show::plural(self.errors(), "I/O");
        let mut table = Table::new(["error", "count", "first offsets"]);
        let mut data = Vec::new();
        for ((kind, operation), (count, offsets)) in errors.iter().copied() {
            let first: Vec<String> = offsets.iter().take(3).map(u64::to_string).collect();
            table.rows.push(vec![describe(*kind, *operation), show::grouped(*count), first.join(", ")]);
            let errno = if let FaultKind::Errno(code) = kind { Some(code) } else { None };
            data.push(serde_json::json!({"error": describe(*kind, *operation), "errno": errno, "count": count, "offsets": offsets}));
        }
        let message =
            format!("{total} failed, and count in no other figure; {}", describe(*kind, *operation));
        Some(
            Finding { table: Some(table), ..Finding::new("io_errors", message) }
                .judged(&Evidence::of_failure(format!("{total} failed")))
                .with("errors", data),
        )
    }
}
