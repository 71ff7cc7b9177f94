//! A drive's facts, and its SMART before and after.

use super::Facts;
use crate::nvme::pages::{SmartLog, warning_words};
use crate::record::Table;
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

/// SMART at the start and now.
pub fn smart(drive: &DriveHistory) -> Option<Table> {
    let before = drive.first.as_ref()?.smart.as_ref()?;
    let after = drive.last.as_ref()?.smart.as_ref()?;
    let mut table = Table::new(["SMART", "at start", "now", "change"]);
    let mut row = |name: &str, of: fn(&SmartLog) -> Option<u64>, shown: fn(u64) -> String| {
        let Some((then, now)) = of(before).zip(of(after)) else { return };
        let change = if now == then {
            String::new()
        } else {
            format!("{}{}", if now > then { "+" } else { "-" }, shown(now.abs_diff(then)))
        };
        table.rows.push(vec![name.into(), shown(then), shown(now), change]);
    };
    let [percent, bytes]: [fn(u64) -> String; 2] =
        [|pct| format!("{pct}%"), |bytes| show::capacity(bytes as f64)];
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
    row("power-on", |smart| Some(smart.power_on_hours), |hours| format!("{} h", show::grouped(hours)));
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
