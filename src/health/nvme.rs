//! What an NVMe drive's logs mean.

use super::logs::NvmeLogs;
use super::{HealthLine, Standing, common};
use crate::nvme::pages::{ErrorClass, SmartLog, WARNING_OF_TEMPERATURE, warning_words};
use crate::units::show;

/// Spare runs low when it is within so many points of its threshold.
const SPARE_MARGIN_PCT: u8 = 10;
/// The revision of a drive whose own firmware has failed, and that runs on a rescue image.
const FALLEN_BACK: &str = "ERRORMOD";

pub fn lines(logs: &NvmeLogs) -> Vec<HealthLine> {
    let smart = &logs.smart;
    let mut lines = Vec::from_iter(firmware(logs));
    lines.extend([
        critical_warning(smart),
        spare(smart),
        common::wear(smart.used_pct.into(), Some(smart.written_bytes), Some(smart.power_on_hours)),
        common::media_errors(smart.media_errors),
        temperature(logs),
        time_too_hot(smart),
        unsafe_shutdowns(smart),
        error_log(logs),
        self_tests(logs),
        link(logs),
    ]);
    lines
}

fn firmware(logs: &NvmeLogs) -> Option<HealthLine> {
    let revision =
        logs.info.firmware.as_ref().filter(|revision| revision.eq_ignore_ascii_case(FALLEN_BACK))?;
    let meaning = "its firmware has failed, and it runs on a rescue image; its other figures mean nothing";
    Some(HealthLine::new("firmware", "firmware", revision).stands(Standing::Fault, meaning))
}

fn critical_warning(smart: &SmartLog) -> HealthLine {
    let bits = smart.critical_warning;
    let figure = if bits == 0 { "none".into() } else { format!("{bits:#04x}") };
    let line = HealthLine::new("critical_warning", "critical warnings", figure).with("bits", bits);
    if bits == 0 {
        line.stands(Standing::Sound, "the drive raises no alarm")
    } else if bits == WARNING_OF_TEMPERATURE {
        line.stands(Standing::Caution, format!("the drive says that {}", warning_words(bits)))
    } else {
        line.stands(Standing::Fault, format!("the drive says that {}", warning_words(bits)))
    }
}

fn spare(smart: &SmartLog) -> HealthLine {
    let threshold = smart.spare_threshold_pct;
    let line = HealthLine::new("spare", "spare", format!("{}%", smart.spare_pct))
        .with("spare_pct", smart.spare_pct)
        .with("threshold_pct", threshold);
    if smart.spare_pct == 0 && threshold == 0 {
        line.stands(Standing::Absent, "its threshold is 0% too, so the drive does not seem to report it")
    } else if smart.spare_pct < threshold {
        line.stands(
            Standing::Fault,
            format!("under its threshold of {threshold}%: it is running out of good blocks"),
        )
    } else if smart.spare_pct < 100 && smart.spare_pct <= threshold.saturating_add(SPARE_MARGIN_PCT) {
        line.stands(
            Standing::Caution,
            format!("near its threshold of {threshold}%: it has few good blocks left in reserve"),
        )
    } else {
        line.stands(
            Standing::Sound,
            format!("the share of its reserve blocks that is left; its threshold is {threshold}%"),
        )
    }
}

fn temperature(logs: &NvmeLogs) -> HealthLine {
    let reading = logs.smart.temperature_c;
    let line = HealthLine::new(
        "temperature",
        "temperature",
        reading.map_or("unknown".into(), |now| now.to_string()),
    )
    .with("temperature_c", reading)
    .with("warning_c", logs.info.warning_c)
    .with("critical_c", logs.info.critical_c);
    let Some(now) = reading else { return line.stands(Standing::Absent, "the drive gives none") };
    match (logs.info.warning_c, logs.info.critical_c, logs.unconfirmed_temperature) {
        (_, Some(limit), _) if now >= limit => {
            let standing = if logs.is_temperature_confirmed { Standing::Fault } else { Standing::Caution };
            line.stands(standing, format!("it has reached its critical limit of {limit}; cool it"))
        }
        (Some(limit), ..) if now >= limit => {
            line.stands(Standing::Caution, format!("it has reached its warning limit of {limit}; cool it"))
        }
        (.., Some(first)) => line
            .stands(Standing::Caution, format!("a second earlier it gave {first}, which is over its limit")),
        (Some(limit), ..) | (_, Some(limit), _) => {
            line.stands(Standing::Sound, format!("under its limit of {limit}"))
        }
        _ => line.stands(Standing::Absent, "the drive states no limit"),
    }
}

fn time_too_hot(smart: &SmartLog) -> HealthLine {
    let warning = smart.over_warning_minutes.unwrap_or(0);
    let critical = smart.over_critical_minutes.unwrap_or(0);
    let line = HealthLine::new(
        "time_too_hot",
        "time too hot",
        format!("{} min", show::grouped(warning.saturating_add(critical))),
    )
    .with("over_warning_minutes", warning)
    .with("over_critical_minutes", critical);
    if critical > 0 {
        let meaning =
            format!("{} min of that was over its critical limit, which ages flash", show::grouped(critical));
        line.stands(Standing::Caution, meaning)
    } else if warning > 0 {
        line.stands(Standing::Caution, "it has been over its warning limit, and never over its critical one")
    } else if smart.over_warning_minutes.is_none() {
        HealthLine::new("time_too_hot", "time too hot", "unknown")
            .stands(Standing::Absent, "the drive gives no count")
    } else {
        line.stands(Standing::Sound, "it has counted no time over its limits")
    }
}

fn unsafe_shutdowns(smart: &SmartLog) -> HealthLine {
    let cycles = smart.power_cycles.map(|count| format!(", in {}", show::plural(count, "power cycle")));
    let cycles = cycles.unwrap_or_default();
    HealthLine::new("unsafe_shutdowns", "unsafe shutdowns", show::grouped(smart.unsafe_shutdowns))
        .with("count", smart.unsafe_shutdowns)
        .with("power_cycles", smart.power_cycles)
        .stands(Standing::Sound, format!("power cuts without notice{cycles}; they are the host's doing"))
}

fn error_log(logs: &NvmeLogs) -> HealthLine {
    let count = logs.smart.error_log_entries;
    let line = HealthLine::new("error_log", "error log", show::grouped(count)).with("count", count);
    let entries = match &logs.errors {
        None if count == 0 => return line.stands(Standing::Sound, "it has never logged an error"),
        None => {
            let meaning = "most such entries are harmless, but the report does not list them; smartctl -x does, from version 7.4";
            return line.stands(Standing::Unexplained, meaning);
        }
        Some(Ok(entries)) => entries,
        Some(Err(failure)) => {
            return line.stands(Standing::Unread, format!("the log cannot be read: {failure}"));
        }
    };
    let line = line.with("entries", entries);
    let gravest_first = [
        (ErrorClass::Media, "of the media"),
        (ErrorClass::Internal, "inside the drive"),
        (ErrorClass::Io, "of I/Os"),
    ];
    for (class, what) in gravest_first {
        let of_class: Vec<_> = entries.iter().filter(|entry| entry.class() == class).collect();
        if let Some(latest) = of_class.last() {
            let errors = show::plural(of_class.len() as u64, "error");
            return line.stands(
                Standing::Caution,
                format!("it holds {errors} {what}; the latest is {}", latest.describe()),
            );
        }
    }
    if logs.has_unlisted_errors && count > entries.len() as u64 {
        let meaning =
            "those that the report lists are harmless, but it leaves some out; add -l error,256 to smartctl";
        return line.stands(Standing::Unexplained, meaning);
    }
    match (count, entries.len()) {
        (0, 0) => line.stands(Standing::Sound, "it has never logged an error"),
        (_, 0) => line.stands(Standing::Sound, "the log holds none of them now, as after a reset"),
        _ => line
            .stands(Standing::Sound, "the log holds only harmless entries, such as commands that it lacks"),
    }
}

fn self_tests(logs: &NvmeLogs) -> HealthLine {
    match &logs.self_tests {
        None => common::self_test_line("none").stands(Standing::Absent, "there is no log of them"),
        Some(Err(failure)) => common::self_test_line("unknown")
            .stands(Standing::Unread, format!("the log cannot be read: {failure}")),
        Some(Ok(tests)) => common::self_tests(tests, "nvme device-self-test"),
    }
}

fn link(logs: &NvmeLogs) -> HealthLine {
    let Some(link) = &logs.info.link else {
        return HealthLine::new("link", "PCIe link", "unknown").stands(Standing::Absent, "none is shown");
    };
    let line = HealthLine::new("link", "PCIe link", &link.now).with("link", link);
    match link.describe_shortfall() {
        Some(shortfall) => line.stands(Standing::Caution, shortfall),
        None => {
            let bandwidth = show::or_unknown(link.bytes_per_s, show::bandwidth);
            line.stands(Standing::Sound, format!("its best, which allows at most {bandwidth}"))
        }
    }
}
