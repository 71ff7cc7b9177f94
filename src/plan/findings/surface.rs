//! The verdict on a surface scan.

use super::Point;
use crate::load::Geometry;
use crate::record::{Evidence, Finding, Found, Table};
use crate::stats::ScanResult;
use crate::units::{Bytes, Nanos, show};

/// A block that takes this long in each of its reads is as good as lost.
const HOPELESS: Nanos = Nanos::millis(500);
/// With more of it unwritten than this, a scan has not tried the media.
const UNWRITTEN_LIMIT: f64 = 0.99;
/// A partition table takes a little.
const WHOLE_DRIVE: f64 = 0.99;
const ROWS_SHOWN: usize = 50;

/// `evidence` holds what the caller knows to be missing.
pub fn surface(points: &[Point<'_>], geometry: &Geometry, mut evidence: Evidence) -> Finding {
    let mut scan = ScanResult::default();
    let mut errors = 0;
    let mut host_stopped = Nanos::ZERO;
    for result in points.iter().flat_map(|point| point.results) {
        scan.merge(&result.scan);
        errors += result.figures.totals.sum(|tally| tally.errors);
        host_stopped = host_stopped.max(result.figures.unseen.host_stopped);
        if result.figures.is_cut_short() {
            evidence.gap("the scan was cut short");
        }
    }
    if scan.gave_up {
        evidence.gap("the scan gave up, as the drive took too long over its trouble");
    }
    let blank_share = scan.blank_bytes as f64 / scan.scanned_bytes.max(1) as f64;
    if blank_share > UNWRITTEN_LIMIT {
        evidence.gap("all of it reads as unwritten, so the media was not tried; write it first");
    } else if scan.scanned_bytes > 0 {
        evidence.met();
    }
    let mut said = vec![format!("{} scanned", Bytes(scan.scanned_bytes))];
    if let Some(drive) =
        geometry.drive.filter(|drive| (scan.scanned_bytes as f64) < drive.0 as f64 * WHOLE_DRIVE)
    {
        said[0] += &format!(", of a drive of {drive}");
    }
    if let Some(first) = scan.bad.listed.first() {
        let places = show::plural(scan.bad.listed.len() as u64, "place");
        let or_more = if scan.bad.is_all_listed() { "" } else { " or more" };
        evidence.fail(format!("{} cannot be read", Bytes(scan.bad.bytes)));
        said.push(format!(
            "{} cannot be read, in {places}{or_more}, from offset {}",
            Bytes(scan.bad.bytes),
            first.start
        ));
        if scan.unnarrowed_bytes > 0 {
            said.push(format!("{} of that was not narrowed to the sector", Bytes(scan.unnarrowed_bytes)));
        }
    } else if errors > 0 {
        let failure =
            format!("{} failed, and the same sectors could then be read", show::plural(errors, "read"));
        evidence.fail(&failure);
        said.push(failure);
    } else {
        said.push("no sector is unreadable".into());
    }
    if scan.slow.bytes > 0 {
        said.push(format!(
            "{} is slow, in {}, at up to {} a block against the usual {}",
            Bytes(scan.slow.bytes),
            show::plural(scan.slow.listed.len() as u64, "part"),
            show::latency(scan.slowest.0 as f64),
            show::latency(scan.typical.0 as f64)
        ));
        if scan.unconfirmed_bytes > 0 {
            said.push(format!("{} of that was not read again to make sure", Bytes(scan.unconfirmed_bytes)));
        }
    }

    if scan.slowest >= HOPELESS && scan.slowest - host_stopped < HOPELESS {
        evidence
            .gap(format!("the host kept iodyno from running for {host_stopped}, which may be what was slow"));
    } else if scan.slowest >= HOPELESS {
        evidence.fail(format!("a block takes {} to read", show::latency(scan.slowest.0 as f64)));
    }
    if scan.blank_bytes > 0 {
        said.push(format!(
            "{} reads as unwritten, which says nothing of the media there",
            show::percent(blank_share)
        ));
    }
    if scan.gave_up {
        said.push("it gave up there, as the drive took too long over its trouble".into());
    } else if evidence.verdict() == crate::record::Verdict::NotJudged {
        said.extend(evidence.reason());
    }
    let table = table(&scan);
    let found = Found::Surface {
        scanned_bytes: scan.scanned_bytes,
        bad_bytes: scan.bad.bytes,
        slow_bytes: scan.slow.bytes,
        unwritten_bytes: scan.blank_bytes,
        gave_up: scan.gave_up,
        bad: scan.bad.listed,
        slow: scan.slow.listed,
    };
    Finding::new(found, said.join("; ")).with_table(table).judged(&evidence)
}

fn table(scan: &ScanResult) -> Table {
    let mut table = Table::new(["what", "offset in bytes", "size"]);
    for (what, ranges) in [("unreadable", &scan.bad), ("slow", &scan.slow)] {
        for range in ranges.listed.iter().take(ROWS_SHOWN) {
            table.rows.push(vec![what.into(), range.start.to_string(), Bytes(range.len).to_string()]);
        }
    }
    table
}
