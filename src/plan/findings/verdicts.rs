//! Findings about the drive itself: whether it settled, kept its data and stayed well.

use super::{DriveRecord, Measured};
use crate::nvme::pages::warning_words;
use crate::record::{Finding, Stop, Table, Track};
use crate::stats::Metric;
use crate::steady::{Judge, PATIENCE, Verdict, WINDOW};
use crate::units::{Bytes, show};

/// With no error in n bits, the rate is under this many in n, at 95% confidence.
const RULE_OF_THREE: f64 = 3.0;
const ENTERPRISE_LIMIT: f64 = 1e-16;

/// On one load that ran until steady. It fails only by giving up: running out of time decides nothing.
pub fn steadiness(label: &str, judge: Option<&Judge>, stop: Stop) -> Finding {
    let rounds = judge.map_or(Vec::new(), |judge| judge.rounds.clone());
    let (count, window) = (show::plural(rounds.len() as u64, "round"), judge.and_then(Judge::window));
    let excursions = window.map(|window| format!(" ({})", window.describe())).unwrap_or_default();
    let reached = stop == Stop::Steady;
    let message = match window {
        Some(window) if reached => format!("steady at {} IOPS after {count}", show::count(window.average)),
        _ if stop == Stop::GaveUp => {
            format!("not steady; gave up {PATIENCE} rounds after a verdict became possible")
        }
        _ if judge.is_none_or(|judge| judge.verdict() == Verdict::Waiting) => {
            format!("ended after {count}, before a verdict on steady state was possible")
        }
        _ => format!("not steady after {count}"),
    };
    let passed = matches!(stop, Stop::Steady | Stop::GaveUp).then_some(reached);
    let finding = Finding { passed, ..Finding::new("steady", format!("{label}: {message}{excursions}")) };
    let finding = finding.with("reached", reached).with("rounds", rounds.len());
    Finding { tracks: vec![Track::new(label.into(), Metric::Iops, rounds)], ..finding }
}

/// On steps that were repeated in rounds.
pub fn rounds(tracks: Vec<Track>) -> Finding {
    let (count, reached) =
        (tracks.first().map_or(0, |track| track.rounds.len()), tracks.iter().all(Track::is_steady));
    let window = format!("results are over rounds {} to {count}", count.saturating_sub(WINDOW) + 1);
    let message = format!(
        "{} after {}; {window}",
        if reached { "steady" } else { "not steady" },
        show::plural(count as u64, "round")
    );
    let mut table = Table::new(["tracked", "average", "range (20% allowed)", "slope (10% allowed)"]);
    table.rows.extend(tracks.iter().map(|track| {
        let figures = track.window.map(|w| {
            [
                track.metric.phrase(w.average),
                show::percent(w.range_pct / 100.0),
                show::percent(w.slope_pct / 100.0),
            ]
        });
        [track.name.clone()]
            .into_iter()
            .chain(figures.unwrap_or_else(|| [show::UNKNOWN; 3].map(String::from)))
            .collect()
    }));
    Finding { table: Some(table), tracks, ..Finding::new("steady", message) }
        .judged(reached)
        .with("reached", reached)
        .with("rounds", count)
}

pub fn cliff(point: &Measured) -> Finding {
    let written = Bytes(point.totals.sum(|tally| tally.write.bytes));
    let message = point.cliff.map_or("no write cliff was seen".into(), |cliff| cliff.describe());
    Finding::new("cliff", format!("{message}; {written} written in {}", point.totals.span))
        .with("at_s", point.cliff.map(|cliff| cliff.after.as_secs()))
        .with("after_bytes", point.cliff.map(|cliff| cliff.written))
        .with("from_iops", point.cliff.map(|cliff| cliff.from_iops))
        .with("to_iops", point.cliff.map(|cliff| cliff.to_iops))
}

pub fn integrity(drive: &DriveRecord) -> Finding {
    let (checked, faults) = (Bytes(drive.verified_bytes), drive.bad_blocks + drive.errors);
    let (bits, unchecked) = (checked.0 as f64 * 8.0, Bytes(drive.read_bytes.saturating_sub(checked.0)));
    let (rate, bound) = (
        (bits > 0.0).then(|| faults as f64 / bits),
        (bits > 0.0 && faults == 0).then(|| RULE_OF_THREE / bits),
    );
    let mut message = match (bound, faults) {
        (Some(bound), _) => format!(
            "{checked} read back with no error, which puts the error rate under {bound:.1e} a bit at 95% confidence; the \
             enterprise limit, 1 in 10^16, {}",
            if bound <= ENTERPRISE_LIMIT {
                "is met".into()
            } else {
                format!("would take {} to show", show::capacity(RULE_OF_THREE / ENTERPRISE_LIMIT / 8.0))
            }
        ),
        (None, 0) => "nothing was verified, since no block that carries a stamp was read".into(),
        (None, _) => {
            let first = drive
                .damage
                .first()
                .map(|(what, offset)| format!("; the first is {what} at offset {offset}"));
            let rate = rate.map(|rate| {
                format!(", or {rate:.1e} errors a bit against the enterprise limit of 1 in 10^16")
            });
            let counts = format!(
                "{} and {}",
                show::plural(drive.bad_blocks, "bad block"),
                show::plural(drive.errors, "I/O error")
            );
            format!(
                "{counts} in {checked} read back{}{}",
                rate.unwrap_or_default(),
                first.unwrap_or_default()
            )
        }
    };
    if unchecked.0 > 0 && checked.0 > 0 {
        message += &format!("; another {unchecked} read had no stamp to check");
    }
    let mut table = Table::new(["bad block", "offset in bytes"]);
    table.rows.extend(drive.damage.iter().map(|(what, offset)| vec![(*what).into(), offset.to_string()]));
    let damage: Vec<_> = drive
        .damage
        .iter()
        .map(|(what, offset)| serde_json::json!({"kind": what, "offset": offset}))
        .collect();
    let (passed, table) =
        ((checked.0 > 0 || faults > 0).then_some(faults == 0), (!damage.is_empty()).then_some(table));
    Finding { passed, table, ..Finding::new("integrity", message) }
        .with("verified_bytes", checked)
        .with("bad_blocks", drive.bad_blocks)
        .with("errors_per_bit", rate)
        .with("bound_per_bit", bound)
        .with("damage", damage)
}

pub fn health(drive: &DriveRecord) -> Finding {
    let counts = [
        (drive.errors, "I/O error"),
        (drive.bad_blocks, "bad block"),
        (drive.new_media_errors.unwrap_or(0), "new media error"),
    ];
    let mut faults: Vec<String> = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| show::plural(count, what))
        .collect();
    faults.extend(
        (drive.critical_warning != 0)
            .then(|| format!("a critical warning ({})", warning_words(drive.critical_warning))),
    );
    let message = match (faults.is_empty(), drive.new_media_errors) {
        (false, _) => format!("failed, with {}", faults.join(", ")),
        (true, Some(_)) => "no I/O error, bad block, new media error or critical warning".into(),
        (true, None) => {
            "no I/O error or bad block; SMART could not be read, so media errors and warnings are unknown"
                .into()
        }
    };
    Finding::new("health", message).judged(faults.is_empty()).with("new_media_errors", drive.new_media_errors)
}
