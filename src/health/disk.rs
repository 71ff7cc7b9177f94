//! What the report of a SATA or SAS drive means.

use super::{HealthLine, Standing, common};
use crate::nvme::pages::{SelfTest, SelfTestResult};
use crate::smartctl::{DiskSmart, FailedAttribute, Report, Transport};
use crate::units::show;

const UNREAD_LOG: &str = "the drive keeps this log, and smartctl could not read it";

pub fn lines(report: &Report) -> Vec<HealthLine> {
    let smart = DiskSmart::of(report);
    let mut lines = vec![
        status(report),
        age(&smart),
        wear(report, &smart),
        pending(&smart),
        reallocated(&smart),
        media_errors(&smart),
        temperature(report),
        self_tests(report),
    ];
    lines.extend(own_scans(report));
    lines.extend(error_log(report, &smart));
    lines.extend(link(report, &smart));
    lines.extend(attributes(report));
    let lacks_attributes = report.transport() == Some(Transport::Sata) && report.attribute_count() == 0;
    let has_only_status = smart.media_errors().is_none() && report.temperature().is_none();
    if smart.is_failing.is_some() && (lacks_attributes || has_only_status) {
        lines.push(common::unread("the report lacks the drive's counts; it needs all of `smartctl -x --json`, from a drive that gives them"));
    }
    lines
}

fn untold(kind: &str, title: &str) -> HealthLine {
    HealthLine::new(kind, title, "unknown").stands(Standing::Absent, "not given in a standard form")
}

fn counted(kind: &str, title: &str, count: u64) -> HealthLine {
    HealthLine::new(kind, title, show::grouped(count)).with("count", count)
}

pub fn status(report: &Report) -> HealthLine {
    let line = |figure: &str| HealthLine::new("status", "SMART status", figure);
    match report.is_failing() {
        Some(false) => line("passed").stands(Standing::Sound, "the drive raises no alarm"),
        Some(true) if report.has_only_warning() => {
            let what =
                report.failure_words().unwrap_or_else(|| "something that is no fault of its own".into());
            line("warning").stands(Standing::Caution, format!("the drive warns of: {what}"))
        }
        Some(true) => {
            let why = report.failure_words().map(|words| format!(": {words}")).unwrap_or_default();
            line("failed").stands(Standing::Fault, format!("the drive says that it is failing{why}"))
        }
        None => line("unknown").stands(
            Standing::Unread,
            "the drive gave none; SMART may be off, or a USB bridge or a RAID card may not pass it on",
        ),
    }
}

fn age(smart: &DiskSmart) -> HealthLine {
    let Some(hours) = smart.power_on_hours else { return untold("age", "age") };
    let mut meaning = "the time for which it has had power".to_owned();
    meaning.extend(smart.power_cycles.map(|cycles| format!(", in {}", show::plural(cycles, "power cycle"))));
    meaning
        .extend(smart.written_bytes.map(|bytes| format!(", with {} written", show::capacity(bytes as f64))));
    HealthLine::new("age", "age", format!("{} h", show::grouped(hours)))
        .with("power_on_hours", hours)
        .with("power_cycles", smart.power_cycles)
        .with("written_bytes", smart.written_bytes)
        .stands(Standing::Absent, meaning)
}

fn wear(report: &Report, smart: &DiskSmart) -> HealthLine {
    if report.has_unread_statistics() && (smart.used_pct.is_none() || smart.is_wear_estimated) {
        return HealthLine::new("wear", "wear", "unknown").stands(Standing::Unread, UNREAD_LOG);
    }
    let Some(used_pct) = smart.used_pct else { return untold("wear", "wear") };
    let line = common::wear(used_pct, smart.written_bytes, smart.power_on_hours);
    if !smart.is_wear_estimated {
        return line;
    }
    let standing = if line.standing == Standing::Sound { Standing::Sound } else { Standing::Caution };
    line.stands(standing, "the share of its endurance used, estimated from an attribute of the maker's")
}

fn pending(smart: &DiskSmart) -> HealthLine {
    let Some(count) = smart.pending_sectors else { return untold("pending", "pending sectors") };
    let line = counted("pending", "pending sectors", count);
    if count == 0 {
        line.stands(Standing::Sound, "it knows of no sector that it cannot read")
    } else {
        line.stands(
            Standing::Fault,
            "it could not read these, and what they hold is at risk until they are written again",
        )
    }
}

fn reallocated(smart: &DiskSmart) -> HealthLine {
    let Some(count) = smart.reallocated_sectors else { return untold("reallocated", "reallocated") };
    let line = counted("reallocated", "reallocated", count);
    if count == 0 {
        line.stands(Standing::Sound, "it has had to replace no sector")
    } else {
        line.stands(
            Standing::Caution,
            "sectors or blocks that it has replaced with spare ones; see that it does not grow",
        )
    }
}

fn media_errors(smart: &DiskSmart) -> HealthLine {
    if let Some(count) = smart.uncorrectable_errors {
        return common::media_errors(count);
    }
    let line = untold("media_errors", "media errors");
    if smart.media_errors().is_some() {
        return line;
    }
    line.stands(Standing::Unexplained, "the report has no count of errors or defects")
}

fn own_scans(report: &Report) -> Option<HealthLine> {
    if report.has_halted_scan() {
        let line = HealthLine::new("own_scans", "own scans", "halted");
        return Some(line.stands(Standing::Caution, "its scan of itself has stopped on errors"));
    }
    let weak = report.scanned_sectors().iter().filter(|sector| sector.is_weak).count();
    let line = counted("own_scans", "own scans", weak as u64);
    (weak > 0).then(|| {
        line.stands(Standing::Caution, "sectors that it read only with effort, and has not replaced")
    })
}

/// There is one reading, which some drives get wrong, and the limits are advice. So it never fails.
fn temperature(report: &Report) -> HealthLine {
    let Some(now) = report.temperature() else { return untold("temperature", "temperature") };
    let line = HealthLine::new("temperature", "temperature", now.to_string())
        .with("temperature_c", now)
        .with("warning_c", report.warning_temperature())
        .with("critical_c", report.critical_temperature());
    match report.warning_temperature().or(report.critical_temperature()) {
        Some(limit) if now >= limit => {
            line.stands(Standing::Caution, format!("it has reached its limit of {limit}; cool it"))
        }
        Some(limit) => line.stands(Standing::Sound, format!("under its limit of {limit}")),
        None => line.stands(Standing::Absent, "the drive states no limit"),
    }
}

fn is_unread(report: &Report, log: &str, capability: &str) -> bool {
    report.failure_to_read(log).is_some() || report.may_have_failed_on(capability)
}

fn self_tests(report: &Report) -> HealthLine {
    let begins_with_failure =
        |tests: &Vec<SelfTest>| tests.first().is_some_and(|test| test.result == SelfTestResult::Failed);
    match report.self_tests() {
        tests if !tests.as_ref().is_some_and(begins_with_failure) && report.has_failed_last_self_test() => {
            common::self_test_line("1 failed").stands(Standing::Fault, "it failed its latest test")
        }
        Some(tests) => common::self_tests(&tests, "smartctl -t long"),
        None if report.tells_of_failed_self_test() => common::self_test_line("unknown").stands(
            Standing::Unread,
            "smartctl's exit status says that one failed, and the report does not list them",
        ),
        None if is_unread(report, "Self-test Log", "self_tests_supported") => {
            common::self_test_line("unknown").stands(Standing::Unread, UNREAD_LOG)
        }
        None => common::self_test_line("unknown").stands(Standing::Absent, "the report lists none"),
    }
}

fn error_log(report: &Report, smart: &DiskSmart) -> Option<HealthLine> {
    let Some(count) = smart.error_log_entries else {
        let line = HealthLine::new("error_log", "error log", "unknown").stands(Standing::Unread, UNREAD_LOG);
        return is_unread(report, "Error Log", "error_logging_supported").then_some(line);
    };
    let line = counted("error_log", "error log", count);
    Some(if count == 0 {
        line.stands(Standing::Sound, "it has never logged an error")
    } else {
        line.stands(
            Standing::Caution,
            "commands that have failed in its life; `smartctl -l xerror` lists the latest",
        )
    })
}

fn link(report: &Report, smart: &DiskSmart) -> Vec<HealthLine> {
    let mut lines = Vec::new();
    if let Some([now, best]) = report.link_speeds() {
        let line = HealthLine::new("link", "SATA link", format!("{now} Gb/s"));
        lines.push(if now < best {
            line.stands(
                Standing::Caution,
                format!("under the drive's best of {best} Gb/s; look at the port and the cable"),
            )
        } else {
            line.stands(Standing::Sound, "its best")
        });
    }
    if let Some(count) = smart.link_errors {
        let line = counted("link_errors", "link errors", count);
        lines.push(if count == 0 {
            line.stands(Standing::Sound, "no transfer has been damaged on the cable")
        } else {
            line.stands(
                Standing::Caution,
                "transfers that were damaged on a cable and sent again; they are not of the media",
            )
        });
    }
    lines
}

/// Each is held only to its maker's own threshold.
fn attributes(report: &Report) -> Option<HealthLine> {
    let count = report.attribute_count();
    if count == 0 {
        return None;
    }
    let failed = report.failed_attributes();
    let line = HealthLine::new("attributes", "attributes", format!("{} of {count}", failed.len()));
    let names = |is_wanted: fn(&&FailedAttribute) -> bool| {
        let names: Vec<&str> = failed.iter().filter(is_wanted).map(|each| each.name.as_str()).collect();
        names.join(", ")
    };
    let failing = names(|each| each.is_failing_now && each.is_prefailure);
    Some(if !failing.is_empty() {
        line.stands(
            Standing::Fault,
            format!("past the threshold at which its maker expects it to fail: {failing}"),
        )
    } else if report.has_unread_thresholds() {
        line.stands(Standing::Unread, "their thresholds cannot be read")
    } else if !failed.is_empty() {
        line.stands(
            Standing::Caution,
            format!("past a threshold of age, or past one earlier in its life: {}", names(|_| true)),
        )
    } else {
        line.stands(
            Standing::Absent,
            "none has reached its threshold; what the other raw values mean is unknown",
        )
    })
}
