//! The public block traces that come as CSV: MSR Cambridge's and Alibaba's.

use super::builder::TraceBuilder;
use super::{TracedIo, lines};
use crate::load::{IoKind, Operation};
use crate::units::{Nanos, show, text};
use anyhow::{Result, bail, ensure};
use std::collections::BTreeMap;
use std::io::BufRead;

const DISKS_LISTED: usize = 40;
const DISKS_COUNTED: usize = 10_000;
/// A file may have billions of rows, and a refusal should not wait for them all.
const ROWS_SURVEYED: u64 = 2_000_000;
/// Rows may be a little out of order, so the clock begins before the first.
const LEAD: Nanos = Nanos::MINUTE;

/// Which column is which.
#[derive(Clone, Copy)]
pub struct Columns {
    count: usize,
    time: usize,
    /// These together name the disk.
    disk: &'static [usize],
    operation: usize,
    /// The length follows it.
    offset: usize,
    latency: Option<usize>,
    tick: Nanos,
}

const MSR: Columns =
    Columns { count: 7, time: 0, disk: &[1, 2], operation: 3, offset: 4, latency: Some(6), tick: Nanos(100) };
const ALIBABA: Columns =
    Columns { count: 5, time: 4, disk: &[0], operation: 1, offset: 2, latency: None, tick: Nanos::micros(1) };

fn fields_of(line: &str) -> Vec<&str> {
    line.split(',').map(|field| field.trim_matches('"')).collect()
}

fn operation_named(field: &str) -> Option<Operation> {
    let is_any_of = |names: [&str; 2]| names.iter().any(|name| field.eq_ignore_ascii_case(name));
    if is_any_of(["r", "read"]) {
        Some(Operation::Read)
    } else {
        is_any_of(["w", "write"]).then_some(Operation::Write)
    }
}

impl Columns {
    /// By a file's first line.
    pub fn of(words: &[&str]) -> Option<Self> {
        let line = words.concat();
        let fields = fields_of(&line);
        [MSR, ALIBABA].into_iter().find(|columns| {
            fields.len() == columns.count
                && (columns.is_header(&fields) || operation_named(fields[columns.operation]).is_some())
        })
    }

    fn is_header(&self, fields: &[&str]) -> bool {
        let name = fields[self.offset];
        name.starts_with(char::is_alphabetic) && name.to_lowercase().contains("offset")
    }

    /// `hm_1` for MSR's host and disk, as its files are named.
    fn disk_of(&self, fields: &[&str]) -> String {
        let parts: Vec<&str> = self.disk.iter().map(|column| fields[*column]).collect();
        parts.join("_").to_lowercase()
    }

    fn time_of(&self, ticks: u64) -> Nanos {
        Nanos(ticks.saturating_mul(self.tick.0)).min(Nanos::NEVER)
    }
}

fn list(disks: &BTreeMap<String, u64>, is_whole: bool) -> String {
    let mut busiest_first = Vec::from_iter(disks);
    busiest_first.sort_by_key(|(_, ios)| std::cmp::Reverse(**ios));
    let mut listed = Vec::new();
    for (name, ios) in busiest_first.into_iter().take(DISKS_LISTED) {
        listed.push(format!("{} ({})", text::clipped(&text::plain(name), 40), show::plural(*ios, "I/O")));
    }
    if disks.len() > DISKS_LISTED {
        listed.push(format!("{} more", disks.len() - DISKS_LISTED));
    }
    let scope = if is_whole {
        String::new()
    } else {
        format!(", in its first {} rows", show::grouped(ROWS_SURVEYED))
    };
    listed.join(", ") + &scope
}

/// Without a `chosen` disk, the file must have only one.
pub(super) fn read(
    input: impl BufRead,
    columns: Columns,
    chosen: Option<&str>,
    trace: &mut TraceBuilder,
) -> Result<()> {
    let chosen = chosen.map(|name| name.trim().to_lowercase().replace([',', ':'], "_"));
    let mut disks = BTreeMap::<String, u64>::new();
    let mut origin = None;
    let mut rows = 0;
    let mut empty = 0;
    let must_choose = |disks: &BTreeMap<String, u64>| chosen.is_none() && disks.len() > 1;
    let outcome = lines::read(input, |words| {
        let line = words.concat();
        let fields = fields_of(&line);
        ensure!(
            fields.len() == columns.count,
            "it has {} fields, and not {}; mend or remove the line",
            fields.len(),
            columns.count
        );
        if columns.is_header(&fields) {
            return Ok(());
        }
        let disk = columns.disk_of(&fields);
        let is_chosen = chosen.as_ref().is_none_or(|name| *name == disk);
        if disks.len() < DISKS_COUNTED {
            *disks.entry(disk).or_default() += 1;
        }
        rows += 1;
        if must_choose(&disks) || !is_chosen {
            ensure!(chosen.is_some() || rows < ROWS_SURVEYED, "it has several disks");
            return Ok(());
        }
        let Some(operation) = operation_named(fields[columns.operation]) else {
            bail!(
                "{} is neither a read nor a write; mend or remove the line",
                text::quoted(fields[columns.operation])
            );
        };
        let ticks: u64 = lines::number(fields.get(columns.time), "time")?;
        let origin = *origin.get_or_insert(ticks.saturating_sub(LEAD.0 / columns.tick.0));
        let io = TracedIo {
            at: columns.time_of(ticks.saturating_sub(origin)),
            kind: IoKind::Data(operation),
            is_durable: false,
            offset: lines::number(fields.get(columns.offset), "offset in bytes")?,
            len: lines::number(fields.get(columns.offset + 1), "length in bytes")?,
        };
        if io.len == 0 {
            empty += 1;
            return Ok(());
        }
        if let Some(column) = columns.latency {
            trace.add_latency(io.kind, columns.time_of(lines::number(fields.get(column), "response time")?));
        }
        trace.add(io)
    });
    ensure!(
        !must_choose(&disks),
        "it has the I/Os of several disks: {}; choose one with --trace-disk NAME, or in a plan with trace_disk",
        list(&disks, outcome.is_ok())
    );
    outcome?;
    if let (Some(name), None) = (&chosen, origin) {
        bail!("it has no disk {}; choose from {}", text::quoted(name), list(&disks, true));
    }
    if empty > 0 {
        trace.remarks.push(format!("{} of no length left out", show::plural(empty, "I/O")));
    }
    Ok(())
}
