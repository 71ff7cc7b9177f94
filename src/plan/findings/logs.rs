//! The verdict on a drive's own logs, and on what changed in them during the run.

use super::DriveEvidence;
use crate::health::{Checkup, HealthLine, Standing};
use crate::nvme::pages::{WARNING_OF_TEMPERATURE, warning_words};
use crate::record::{Evidence, Finding, Found, Table, Verdict};
use crate::units::show;
use serde::{Deserialize, Serialize};

/// One for each drive under the target, or none if they were not read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DriveLogs {
    pub at_start: Vec<Checkup>,
    pub now: Vec<Checkup>,
}

/// These change in any run.
const OF_ANY_USE: [&str; 2] = ["temperature", "age"];

/// What the same line said at the start, if that was something else.
fn earlier_figure<'a>(line: &HealthLine, at_start: Option<&'a Checkup>) -> Option<&'a str> {
    let earlier = at_start?.lines.iter().find(|earlier| earlier.kind == line.kind)?;
    (earlier.figure != line.figure).then_some(&earlier.figure)
}

fn table(logs: &DriveLogs) -> Table {
    let mut table = Table::new(["its logs", "at start", "now", "stands", "meaning"]);
    for (place, checkup) in logs.now.iter().enumerate() {
        let identity = checkup.identity().join(", ");
        if !identity.is_empty() {
            table.rows.push(["drive", "", "", "", &identity].map(String::from).into());
        }
        for line in &checkup.lines {
            let earlier = earlier_figure(line, logs.at_start.get(place)).unwrap_or_default();
            table.rows.push(
                [&line.title, earlier, &line.figure, line.standing.word(), &line.meaning]
                    .map(String::from)
                    .into(),
            );
        }
    }
    table.without_empty_columns()
}

fn weigh(drive: &DriveEvidence, is_strict: bool, evidence: &mut Evidence) {
    let logs = &drive.logs;
    if let Some(count @ 1..) = drive.new_media_errors {
        evidence.fail(format!("the drive counted {} during the run", show::plural(count, "new media error")));
    }
    for checkup in &logs.now {
        evidence.add(checkup.evidence(is_strict));
    }
    // Writing can clear a fault, and a drive that had one an hour ago is not sound for that.
    for line in logs.at_start.iter().flat_map(|checkup| &checkup.lines) {
        match line.standing {
            Standing::Fault => evidence.fail(format!("at the start, {}", line.message())),
            Standing::Unread => evidence.gap(format!("at the start, {}", line.message())),
            _ => {}
        }
    }
    let alarms =
        if is_strict { drive.critical_warning } else { drive.critical_warning & !WARNING_OF_TEMPERATURE };
    if alarms != 0 {
        evidence.fail(format!("during the run the drive said that {}", warning_words(alarms)));
    }
    if logs.now.is_empty() || logs.at_start.is_empty() {
        evidence.gap("the drive's logs were not read both before and after; that needs a drive with SMART, and telemetry");
    }
    if let Some(why) = &drive.smart_gap {
        evidence.gap(why);
    }
}

/// `evidence` holds what the caller knows to be missing.
pub fn logs(drive: &DriveEvidence, is_strict: bool, mut evidence: Evidence) -> Finding {
    weigh(drive, is_strict, &mut evidence);
    let mut life = Vec::new();
    let mut cautions = Vec::new();
    let mut changes = Vec::new();
    for (place, checkup) in drive.logs.now.iter().enumerate() {
        life.extend(checkup.describe_life());
        for line in &checkup.lines {
            if line.standing == Standing::Caution {
                cautions.push(format!("{} {}", line.title, line.figure));
            }
            if let Some(earlier) = earlier_figure(line, drive.logs.at_start.get(place))
                && !OF_ANY_USE.contains(&line.kind.as_str())
            {
                changes.push(format!("{} from {earlier} to {}", line.title, line.figure));
            }
        }
    }
    let mut said = vec![match evidence.verdict() {
        Verdict::Pass => "its logs show no fault".into(),
        _ => evidence.reason().unwrap_or_default(),
    }];
    if !cautions.is_empty() {
        said.push(format!("{}: {}", show::plural(cautions.len() as u64, "caution"), cautions.join(", ")));
    }
    said.extend(life);
    if !changes.is_empty() {
        said.push(format!("changed meanwhile: {}", changes.join(", ")));
    } else if evidence.verdict() == Verdict::Pass {
        let has_counts = drive.new_media_errors.is_some();
        said.push(
            if has_counts {
                "no count of errors or wear changed meanwhile"
            } else {
                "it gives no count of errors"
            }
            .into(),
        );
    }
    let lines = drive.logs.now.iter().flat_map(|checkup| &checkup.lines);
    let found = Found::Logs {
        strict: is_strict,
        cautions: cautions.len(),
        new_media_errors: drive.new_media_errors,
        lines: lines.map(|line| line.json(is_strict)).collect(),
    };
    Finding::new(found, said.join("; ")).with_table(table(&drive.logs)).judged(&evidence)
}
