//! A drive's facts, and its SMART before and after.

use super::Facts;
use crate::nvme::pages::{SmartLog, warning_words};
use crate::record::Table;
use crate::smartctl::DiskSmart;
use crate::timeline::{DriveHistory, TargetHistory};
use crate::units::show;

pub fn drive(drive: &DriveHistory) -> Facts {
    let info = &drive.info;
    let mut sector = info.sector_bytes.to_string();
    if let Some(bytes @ 1..) = info.metadata_bytes {
        sector += &format!(" + {bytes} B metadata");
    }
    if let Some(size) = info.physical_sector_bytes.filter(|size| *size != info.sector_bytes) {
        sector += &format!(", {size} physical");
    }
    let link = info.link.as_ref().map(|link| {
        if link.now == link.best {
            format!("{}, its best", link.now)
        } else {
            format!("{}, at best {}", link.now, link.best)
        }
    });
    let facts = [
        ("model", info.model.clone()),
        ("serial", info.serial.clone()),
        ("firmware", info.firmware.clone()),
        ("capacity", Some(format!("{} ({})", show::capacity(info.size_bytes.0 as f64), info.size_bytes))),
        ("sector", Some(sector)),
        ("PCIe link", link),
        ("scheduler", info.scheduler.clone()),
        ("write cache", info.write_cache.clone()),
        ("APST", info.apst.clone()),
        ("ASPM", info.aspm.clone()),
    ];
    let unknown: Vec<&str> =
        facts.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| *name).collect();
    let known = facts.into_iter().filter_map(|(name, value)| Some((name, value?)));
    known.chain((!unknown.is_empty()).then(|| ("unknown", unknown.join(", ")))).collect()
}

const SMART_COLUMNS: [&str; 4] = ["SMART", "at start", "now", "change"];

fn percent(pct: u64) -> String {
    format!("{pct}%")
}

fn bytes(bytes: u64) -> String {
    show::capacity(bytes as f64)
}

fn hours(hours: u64) -> String {
    format!("{} h", show::grouped(hours))
}

fn change_row(
    name: &str,
    then: Option<u64>,
    now: Option<u64>,
    shown: fn(u64) -> String,
) -> Option<Vec<String>> {
    let (then, now) = then.zip(now)?;
    let change = if now == then {
        String::new()
    } else {
        format!("{}{}", if now > then { "+" } else { "-" }, shown(now.abs_diff(then)))
    };
    Some(vec![name.into(), shown(then), shown(now), change])
}

fn smart_of_disk(before: &DiskSmart, after: &DiskSmart) -> Table {
    let mut table = Table::new(SMART_COLUMNS);
    let status = |smart: &DiskSmart| {
        show::or_unknown(smart.is_failing, |is_failing| if is_failing { "failing" } else { "passed" }.into())
    };
    let change = if after.is_failing == Some(true) { "it says so itself" } else { "" };
    table.rows.push(vec!["status".into(), status(before), status(after), change.into()]);
    let mut row = |name: &str, of: fn(&DiskSmart) -> Option<u64>, shown: fn(u64) -> String| {
        table.rows.extend(change_row(name, of(before), of(after), shown));
    };
    row("wear", |smart| smart.used_pct, percent);
    row("pending", |smart| smart.pending_sectors, show::grouped);
    row("reallocated", |smart| smart.reallocated_sectors, show::grouped);
    row("media errors", |smart| smart.uncorrectable_errors, show::grouped);
    row("link errors", |smart| smart.link_errors, show::grouped);
    row("data written", |smart| smart.written_bytes, bytes);
    row("logged errors", |smart| smart.error_log_entries, show::grouped);
    row("power-on", |smart| smart.power_on_hours, hours);
    table
}

/// SMART at the start and now.
pub fn smart(drive: &DriveHistory) -> Option<Table> {
    let first = drive.first.as_ref()?;
    let last = drive.last.as_ref()?;
    if let Some((before, after)) = first.disk.as_ref().zip(last.disk.as_ref()) {
        return Some(smart_of_disk(before, after));
    }
    let before = first.smart.as_ref()?;
    let after = last.smart.as_ref()?;
    let mut table = Table::new(SMART_COLUMNS);
    let mut row = |name: &str, of: fn(&SmartLog) -> Option<u64>, shown: fn(u64) -> String| {
        table.rows.extend(change_row(name, of(before), of(after), shown));
    };
    row("wear", |smart| Some(smart.used_pct.into()), percent);
    row("spare", |smart| Some(smart.spare_pct.into()), percent);
    row("media errors", |smart| Some(smart.media_errors), show::grouped);
    row("data written", |smart| Some(smart.written_bytes), bytes);
    row("data read", |smart| Some(smart.read_bytes), bytes);
    row("throttled", |smart| Some(smart.throttle_s), |seconds| format!("{} s", show::grouped(seconds)));
    let minutes = |minutes| format!("{} min", show::grouped(minutes));
    if after.over_warning_minutes > Some(0) {
        row("over warning", |smart| smart.over_warning_minutes, minutes);
    }
    if after.over_critical_minutes > Some(0) {
        row("over critical", |smart| smart.over_critical_minutes, minutes);
    }
    row("logged errors", |smart| Some(smart.error_log_entries), show::grouped);
    row("energy", |smart| smart.energy_wh, |energy| format!("{} Wh", show::grouped(energy)));
    row("power-on", |smart| Some(smart.power_on_hours), hours);
    let bits = |smart: &SmartLog| {
        if smart.critical_warning == 0 { "none".into() } else { format!("{:#04x}", smart.critical_warning) }
    };
    table
        .rows
        .insert(0, vec!["warning".into(), bits(before), bits(after), warning_words(after.critical_warning)]);
    let amplification = drive
        .write_amplification()
        .map(|figure| ["write amp.", "", &figure.describe(), figure.source.describe()].map(String::from));
    table.rows.splice(5..5, amplification.map(Vec::from));
    Some(table)
}

/// The same, once the run is no longer going.
pub fn smart_of_run(history: &TargetHistory, drive: &DriveHistory) -> Option<Table> {
    let after = if history.health_after(drive).is_some() { "after" } else { "last read" };
    Some(Table { columns: ["SMART", "before", after, "change"].map(String::from).into(), ..smart(drive)? })
}

/// What changed for the worse during the run, and any write amplification.
pub fn smart_news(drive: &DriveHistory) -> Option<String> {
    const OF_ANY_USE: [&str; 4] = ["data written", "data read", "energy", "power-on"];
    let is_amplified = drive.write_amplification().is_some_and(|figure| figure.factor >= 1.1);
    let mut news = Vec::new();
    for row in smart(drive)?.rows {
        let is_usual = OF_ANY_USE.contains(&row[0].as_str()) || (row[0] == "write amp." && !is_amplified);
        if is_usual || row[3].is_empty() {
            continue;
        }
        news.push(format!("{} {} ({})", row[0], row[2], row[3]));
    }
    (!news.is_empty()).then(|| format!("SMART of {}: {}", drive.info.name, news.join(", ")))
}
