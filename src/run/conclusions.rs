//! The findings that one target's run owes though no plan asks for them in so many words.

use super::checks::Faults;
use super::segment_stats::CutSegment;
use super::sensors::SensorLog;
use super::verifier::{OwedFinding, Verifier};
use crate::load::Metric;
use crate::plan::{self, DriveEvidence};
use crate::record::{Evidence, Finding, Found, IntegrityFigures};
use crate::units::{Bytes, Nanos};

pub const STUCK: Nanos = Nanos::millis(500);

pub fn drive_record(
    verifier: &Verifier,
    faults: &Faults,
    sensor_log: &SensorLog,
    smart_gap: Option<String>,
) -> DriveEvidence {
    let mut integrity = verifier.integrity();
    integrity.damage = faults.damage();
    DriveEvidence {
        errors: faults.errors(),
        integrity,
        new_media_errors: sensor_log.new_media_errors(),
        critical_warning: sensor_log.warnings_seen,
        smart_gap,
    }
}

/// What verifying has shown, unless a plan's finding has said it all.
pub fn integrity(verifier: &Verifier, drive: &DriveEvidence) -> Option<Finding> {
    match verifier.unstated() {
        OwedFinding::Nothing => None,
        OwedFinding::Stamping => {
            let message = "nothing was verified: the blocks were stamped, for a later run to check";
            Some(Finding::new(Found::Integrity(IntegrityFigures::default()), message))
        }
        OwedFinding::Verdict => Some(plan::integrity(drive, Evidence::default())),
    }
}

pub fn false_size(real: Bytes, claimed: Bytes) -> Finding {
    let message = format!("the drive holds only {real} ({} bytes) of the {claimed} that it claims", real.0);
    Finding::new(Found::FalseSize { real_size_bytes: real }, &message).judged(&Evidence::of_failure(message))
}

/// It outlasts a resumption, since a drive that comes back has still gone away.
pub fn removed(why: &str) -> Finding {
    Finding::new(Found::Removed, why).judged(&Evidence::of_failure(why))
}

/// An I/O that was stuck when the run was cut off is in no figure, so no verdict can be trusted to have seen it.
pub fn unfinished_io(cut: &CutSegment) -> Option<Finding> {
    let slowest_seen = Nanos::from_secs(Metric::Max.of(&cut.end.totals).unwrap_or(0.0) / 1e6);
    let waited = cut.end.unseen.longest_unfinished.max(cut.silence);
    (waited > STUCK.max(slowest_seen)).then(|| {
        Finding::no_verdict(format!("an I/O had been waiting for {waited} when the run was cut off"))
    })
}
