//! The findings that one target's run owes: its plan's, and those that no plan asks for in so many words.

use super::checks::Faults;
use super::segment_stats::CutSegment;
use super::sensors::SensorLog;
use super::sequencer::StopReason;
use super::verifier::{OwedFinding, Verifier};
use crate::load::{Geometry, describe_small_region};
use crate::plan::{self, DriveEvidence, Step};
use crate::record::{Evidence, Finding, Segment, SegmentStop};
use crate::stats::Metric;
use crate::steady::SteadyJudge;
use crate::units::{Bytes, Nanos};
use serde::{Deserialize, Serialize};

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

/// An I/O that was stuck when the run was cut off is in no figure, so no verdict can be trusted to have seen it.
pub fn unfinished_io(cut: &CutSegment) -> Option<Finding> {
    let slowest_seen = Nanos::from_secs(Metric::Max.of(&cut.result.totals).unwrap_or(0.0) / 1e6);
    (cut.oldest > STUCK.max(slowest_seen)).then(|| {
        Finding::no_verdict(format!("an I/O had been waiting for {} when the run was cut off", cut.oldest))
    })
}

/// The verdict that `--until-steady` asks for, on the load that ran last.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingSteadyVerdict {
    label: String,
    judge: Option<SteadyJudge>,
    caveat: Option<String>,
}

impl PendingSteadyVerdict {
    pub fn of(manual: &Step) -> Option<Self> {
        manual.until_steady.then(|| Self { label: manual.label(), judge: None, caveat: None })
    }

    pub fn segment_ended(&mut self, segment: &Segment, judge: Option<SteadyJudge>, geometry: &Geometry) {
        self.label.clone_from(&segment.label);
        self.judge = judge;
        self.caveat = describe_small_region(&segment.streams, geometry);
    }

    /// It fails only by giving up. `--duration` is the user's own limit on the wait, and decides nothing.
    pub fn finding(&self, reason: &StopReason) -> Finding {
        let finding = |stop| plan::steadiness(&self.label, self.judge.as_ref(), stop, self.caveat.clone());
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
