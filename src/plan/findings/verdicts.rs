//! Findings about the drive itself: whether it kept its data and stayed well.

use crate::nvme::pages::warning_words;
use crate::record::{BadBlock, Evidence, Finding, Found, IntegrityFigures, Table, Verdict};
use crate::units::{Bytes, show};
use serde::{Deserialize, Serialize};

/// With no error in n bits, the rate is under this many in n, at 95% confidence.
const RULE_OF_THREE: f64 = 3.0;

/// What verifying has shown so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IntegrityCounts {
    pub verified_bytes: u64,
    /// Read by a verifying load, and found to have no stamp.
    pub unstamped_bytes: u64,
    /// Read by a verifying load where the run had trimmed.
    pub trimmed_bytes: u64,
    pub bad_blocks: u64,
    /// The first few.
    pub damage: Vec<BadBlock>,
    /// What was to be checked and was not.
    pub gaps: Vec<String>,
    /// Verified writes went to a region that has not all been read since.
    pub has_unread_writes: bool,
}

/// What the whole run has seen of the drive so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DriveEvidence {
    pub errors: u64,
    pub integrity: IntegrityCounts,
    /// As far as SMART has been read.
    pub new_media_errors: Option<u64>,
    pub critical_warning: u8,
    /// Why SMART is not known from before the first I/O until now, if it is not.
    pub smart_gap: Option<String>,
    /// Only where a finding asks for them.
    pub logs: super::DriveLogs,
}

/// `evidence` holds what the caller knows to be missing.
pub fn integrity(drive: &DriveEvidence, mut evidence: Evidence) -> Finding {
    let found = &drive.integrity;
    let checked = Bytes(found.verified_bytes);
    let faults = found.bad_blocks + drive.errors;
    let bits = checked.0 as f64 * 8.0;
    let rate = (bits > 0.0).then(|| faults as f64 / bits);
    for gap in &found.gaps {
        evidence.gap(gap);
    }
    if checked.0 > 0 {
        evidence.met();
    } else {
        evidence.gap("no block that carries a stamp was read");
    }
    // A block may have been read several times.
    let is_each_listed = found.bad_blocks <= (found.damage.len() as u64).max(1);
    let bad = if is_each_listed {
        show::plural(found.bad_blocks, "bad block")
    } else {
        format!("{} reads of bad blocks", show::grouped(found.bad_blocks))
    };
    let counts = format!("{bad} and {}", show::plural(drive.errors, "I/O error"));
    if faults > 0 {
        evidence.fail(&counts);
    }
    let reason = evidence.reason().unwrap_or_default();
    let mut message = match evidence.verdict() {
        Verdict::Pass => format!("{checked} read back with no error"),
        Verdict::NotJudged if checked.0 == 0 => format!("nothing was verified, since {reason}"),
        Verdict::NotJudged => format!("{checked} read back with no error, but {reason}"),
        Verdict::Fail => format!("{counts} in {checked} read back"),
    };

    if let Some(BadBlock { kind, offset }) = found.damage.first() {
        message += &format!("; the first is {kind} at offset {offset}");
    }
    if found.unstamped_bytes > 0 && evidence.verdict() != Verdict::NotJudged {
        message += &format!("; another {} read had no stamp to check", Bytes(found.unstamped_bytes));
    }
    if found.trimmed_bytes > 0 {
        message += &format!("; {} read had been trimmed, and may hold anything", Bytes(found.trimmed_bytes));
    }
    if faults > 0 {
        message += "; keep no data here until the cause is known";
    }
    let mut table = Table::new(["bad block", "offset in bytes"]);
    for block in &found.damage {
        table.rows.push(vec![block.kind.clone(), block.offset.to_string()]);
    }
    let figures = IntegrityFigures {
        verified_bytes: found.verified_bytes,
        unstamped_bytes: found.unstamped_bytes,
        trimmed_bytes: found.trimmed_bytes,
        bad_blocks: found.bad_blocks,
        errors_per_bit: rate,
        bound_per_bit: (bits > 0.0 && faults == 0).then(|| RULE_OF_THREE / bits),
        damage: found.damage.clone(),
    };
    Finding::new(Found::Integrity(figures), message).with_table(table).judged(&evidence)
}

/// For a plan that asks in so many words, and so about all that the run has stamped.
pub fn asked_integrity(drive: &DriveEvidence, mut evidence: Evidence) -> Finding {
    if drive.integrity.has_unread_writes {
        evidence
            .gap("some verified writes were never read; add read_back = true to the step that wrote them");
    }
    integrity(drive, evidence)
}

/// `evidence` holds what the caller knows to be missing.
pub fn health(drive: &DriveEvidence, mut evidence: Evidence) -> Finding {
    let counts = [
        (drive.errors, "I/O error"),
        (drive.integrity.bad_blocks, "bad block"),
        (drive.new_media_errors.unwrap_or(0), "new media error"),
    ];
    let mut faults = Vec::new();
    for (count, what) in counts {
        if count > 0 {
            faults.push(show::plural(count, what));
        }
    }
    if drive.critical_warning != 0 {
        faults.push(format!("a critical warning ({})", warning_words(drive.critical_warning)));
    }
    if !faults.is_empty() {
        evidence.fail(faults.join(", "));
    }
    match &drive.smart_gap {
        Some(why) => evidence.gap(format!("{why}, so media errors and warnings are unknown")),
        None if drive.new_media_errors.is_none() => evidence.gap("the drive gives no count of media errors"),
        None => evidence.met(),
    }
    for gap in &drive.integrity.gaps {
        evidence.gap(gap);
    }
    let reason = evidence.reason().unwrap_or_default();
    let message = match evidence.verdict() {
        Verdict::Pass => "no I/O error, bad block, new media error or critical warning".into(),
        Verdict::NotJudged => format!("no I/O error or bad block, but {reason}"),
        Verdict::Fail => reason,
    };
    Finding::new(Found::Health { new_media_errors: drive.new_media_errors }, message).judged(&evidence)
}
