//! The findings that one target's run owes: its plan's, and those that no plan asks for in so many words.

use super::checks::Faults;
use super::segment_stats::SegmentStats;
use super::sensors::SensorLog;
use super::sequencer::StopReason;
use super::verifier::{OwedFinding, Verifier};
use crate::plan::{self, DriveEvidence, Step};
use crate::record::{Evidence, Finding, SegmentStop};
use crate::steady::SteadyJudge;
use crate::units::Bytes;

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
            let finding = plan::integrity(drive, Evidence::default());
            Some(
                Finding { data: finding.data, ..Finding::new("integrity", message) }
                    .with("verified_bytes", Bytes(0)),
            )
        }
        OwedFinding::Verdict => Some(plan::integrity(drive, Evidence::default())),
    }
}

pub fn false_size(real: Bytes, claimed: Bytes) -> Finding {
    let message = format!("the drive holds only {real} ({} bytes) of the {claimed} that it claims", real.0);
    Finding::new("integrity", &message).judged(&Evidence::of_failure(message)).with("real_size_bytes", real)
}

/// The verdict that `--until-steady` asks for, on the load that ran last.
pub struct PendingSteadyVerdict {
    label: String,
    judge: Option<SteadyJudge>,
}

impl PendingSteadyVerdict {
    pub fn of(manual: &Step) -> Option<Self> {
        manual.until_steady.then(|| Self { label: manual.label(), judge: None })
    }

    pub fn segment_ended(&mut self, stats: &SegmentStats) {
        self.label.clone_from(&stats.segment.label);
        self.judge = stats.steady.as_ref().map(|steady| steady.judge.clone());
    }

    /// It fails only by giving up. `--duration` is the user's own limit on the wait, and decides nothing.
    pub fn finding(&self, reason: &StopReason) -> Finding {
        let finding = |stop| plan::steadiness(&self.label, self.judge.as_ref(), stop);
        match reason {
            StopReason::Steady => finding(SegmentStop::Steady),
            StopReason::NotSteady => {
                finding(SegmentStop::GaveUp).judged(&Evidence::of_failure(reason.to_string()))
            }
            StopReason::DurationOver => finding(SegmentStop::Finished),
            _ => finding(SegmentStop::Stopped).judged(&Evidence::of_gap(reason.to_string())),
        }
    }
}
