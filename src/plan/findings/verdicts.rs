//! Findings about the drive itself: whether it settled, kept its data and stayed well.

use super::StepResult;
use crate::nvme::pages::warning_words;
use crate::record::{Evidence, Finding, SegmentStop, Table, TrackedMetric, Verdict};
use crate::stats::Metric;
use crate::steady::{Steadiness, SteadyJudge, WINDOW};
use crate::units::{Bytes, show};
use serde::{Deserialize, Serialize};

/// With no error in n bits, the rate is under this many in n, at 95% confidence.
const RULE_OF_THREE: f64 = 3.0;
const ENTERPRISE_LIMIT: f64 = 1e-16;

/// What verifying has shown so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IntegrityCounts {
    pub verified_bytes: u64,
    /// Read by a verifying load, and found to have no stamp.
    pub unstamped_bytes: u64,
    /// Read by a verifying load where the run had trimmed.
    pub trimmed_bytes: u64,
    pub bad_blocks: u64,
    /// The first bad blocks: what was wrong, and at which byte.
    pub damage: Vec<(String, u64)>,
    /// What was to be checked and was not.
    pub gaps: Vec<String>,
    /// Some region has not been read at all since verified writes went to it.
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
}

/// On one load that ran until steady. Only a load that settled has a verdict here. `caveat` is what limits it.
pub fn steadiness(
    label: &str,
    judge: Option<&SteadyJudge>,
    stop: SegmentStop,
    caveat: Option<String>,
) -> Finding {
    let judge = judge.cloned().unwrap_or_default();
    let count = show::plural(judge.rounds.len() as u64, "round");
    let reached = stop == SegmentStop::Steady;
    let mut message = match judge.window() {
        Some(window) if reached => format!("steady at {} IOPS after {count}", show::count(window.average)),
        _ if stop == SegmentStop::GaveUp => format!("not steady; gave up after {count}"),
        _ if judge.steadiness() == Steadiness::Waiting => {
            format!("ended after {count}, before a verdict on steady state was possible")
        }
        _ => format!("not steady after {count}"),
    };
    if let Some(criteria) = judge.describe_criteria() {
        message += &format!(" ({criteria})");
    }
    let remark = judge.describe_obstacle().or(judge.swing.map(|swing| swing.describe()));
    if let Some(remark) = remark {
        message += &format!("; {remark}");
    }
    if reached && let Some(caveat) = caveat {
        message += &format!("; but {caveat}");
    }
    let finding = passed_if(reached, Finding::new("steady", format!("{label}: {message}")));
    let finding = finding.with("reached", reached).with("rounds", judge.rounds.len());
    let drift_pct = judge.drift().map(|drift| drift.pct);
    let track = TrackedMetric { drift_pct, ..TrackedMetric::new(label.into(), Metric::Iops, judge.rounds) };
    Finding { tracks: vec![track], ..finding }
}

fn passed_if(reached: bool, finding: Finding) -> Finding {
    if !reached {
        return finding;
    }
    let mut evidence = Evidence::default();
    evidence.met();
    finding.judged(&evidence)
}

/// On steps that were repeated in rounds.
pub fn rounds(tracks: Vec<TrackedMetric>, reached: bool) -> Finding {
    let count = tracks.first().map_or(0, |track| track.rounds.len());
    let window = format!("results are over rounds {} to {count}", count.saturating_sub(WINDOW) + 1);
    let message = format!(
        "{} after {}; {window}",
        if reached { "steady" } else { "not steady" },
        show::plural(count as u64, "round")
    );
    let mut table = Table::new([
        "tracked",
        "average",
        "range (20% allowed)",
        "slope (10% allowed)",
        "drift (not judged)",
    ]);
    for track in &tracks {
        table.rows.push(vec![
            track.name.clone(),
            show::or_unknown(track.window, |window| track.metric.phrase(window.average)),
            show::or_unknown(track.window, |window| show::percent(window.range_pct / 100.0)),
            show::or_unknown(track.window, |window| show::percent(window.slope_pct / 100.0)),
            show::or_unknown(track.drift_pct, |drift| format!("{drift:+.1}%")),
        ]);
    }
    passed_if(reached, Finding { table: Some(table), tracks, ..Finding::new("steady", message) })
        .with("reached", reached)
        .with("rounds", count)
}

pub fn cliff(point: &StepResult) -> Finding {
    let written = Bytes(point.totals.sum(|tally| tally.operations.write.bytes));
    let message = point.cliff.map_or("no write cliff was seen".into(), |cliff| cliff.describe());
    Finding::new("cliff", format!("{message}; {written} written in {}", point.totals.span))
        .with("at_s", point.cliff.map(|cliff| cliff.after.as_secs()))
        .with("after_bytes", point.cliff.map(|cliff| cliff.written))
        .with("from_iops", point.cliff.map(|cliff| cliff.from_iops))
        .with("to_iops", point.cliff.map(|cliff| cliff.to_iops))
        .with_figure("before the cliff", Metric::Iops, point.cliff.map(|cliff| cliff.from_iops))
        .with_figure("after the cliff", Metric::Iops, point.cliff.map(|cliff| cliff.to_iops))
}

/// What so many bytes with no error say of the error rate.
fn describe_bound(checked: Bytes, bound: f64) -> String {
    let against_limit = if bound <= ENTERPRISE_LIMIT {
        "is met".into()
    } else {
        format!("would take {} to show", show::capacity(RULE_OF_THREE / ENTERPRISE_LIMIT / 8.0))
    };
    format!(
        "{checked} read back with no error, which puts the error rate under {bound:.1e} a bit at 95% confidence; the \
         enterprise limit, 1 in 10^16, {against_limit}"
    )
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
    let counts = format!(
        "{} and {}",
        show::plural(found.bad_blocks, "bad block"),
        show::plural(drive.errors, "I/O error")
    );
    if faults > 0 {
        evidence.fail(&counts);
    }
    let reason = evidence.reason().unwrap_or_default();
    let mut message = match evidence.verdict() {
        Verdict::Pass => describe_bound(checked, RULE_OF_THREE / bits),
        Verdict::NotJudged if checked.0 == 0 => format!("nothing was verified, since {reason}"),
        Verdict::NotJudged => format!("{checked} read back with no error, but {reason}"),
        Verdict::Fail => format!("{counts} in {checked} read back"),
    };
    if let Some(rate) = rate.filter(|rate| *rate > 0.0) {
        message += &format!(", or {rate:.1e} errors a bit against the enterprise limit of 1 in 10^16");
    }
    if let Some((what, offset)) = found.damage.first() {
        message += &format!("; the first is {what} at offset {offset}");
    }
    if found.unstamped_bytes > 0 && evidence.verdict() != Verdict::NotJudged {
        message += &format!("; another {} read had no stamp to check", Bytes(found.unstamped_bytes));
    }
    if found.trimmed_bytes > 0 {
        message += &format!("; {} read had been trimmed, and may hold anything", Bytes(found.trimmed_bytes));
    }
    let mut table = Table::new(["bad block", "offset in bytes"]);
    let mut damage = Vec::new();
    for (what, offset) in &found.damage {
        table.rows.push(vec![what.clone(), offset.to_string()]);
        damage.push(serde_json::json!({"kind": what, "offset": offset}));
    }
    Finding { table: (!damage.is_empty()).then_some(table), ..Finding::new("integrity", message) }
        .judged(&evidence)
        .with("verified_bytes", checked)
        .with("unstamped_bytes", found.unstamped_bytes)
        .with("trimmed_bytes", found.trimmed_bytes)
        .with("bad_blocks", found.bad_blocks)
        .with("errors_per_bit", rate)
        .with("bound_per_bit", (bits > 0.0 && faults == 0).then(|| RULE_OF_THREE / bits))
        .with("damage", damage)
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
        None => evidence.met(),
    }
    for gap in &drive.integrity.gaps {
        evidence.gap(gap);
    }
    let reason = evidence.reason().unwrap_or_default();
    let message = match evidence.verdict() {
        Verdict::Pass => "no I/O error, bad block, new media error or critical warning".into(),
        Verdict::NotJudged => format!("no I/O error or bad block, but {reason}"),
        Verdict::Fail => format!("failed, with {reason}"),
    };
    Finding::new("health", message).judged(&evidence).with("new_media_errors", drive.new_media_errors)
}
