//! fio's normal text. Scripts read it with grep and cut, so its spaces and units are as fio has them.

use super::FioReport;
use super::entry::{
    BATCH_CLASSES, DEPTH_CLASSES, Direction, FioEntry, GroupDirection, Spread, percentile_ns,
};
use crate::load::Operation;
use crate::plan::fio::Reporting;
use crate::stats::{Classes, Histogram};
use crate::steady::SteadyFigure;
use crate::units::{Nanos, text};
use std::collections::BTreeSet;
use std::fmt::{Result, Write};

const DECIMAL: (u64, [&str; 7]) = (1000, ["", "k", "M", "G", "T", "P", "E"]);
const BINARY: (u64, [&str; 7]) = (1024, ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
const UNIT_NAMES: [&str; 3] = ["nsec", "usec", "msec"];
const CLASSES_IN_LINE: usize = 5;

/// In at most so many characters before its prefix, as in `12.3k` and `1234k`.
fn number(value: u64, width: usize, (step, prefixes): (u64, [&str; 7])) -> String {
    let mut scaled = value as f64;
    let mut power = 0;
    while scaled >= 10f64.powi(width as i32) {
        scaled /= step as f64;
        power += 1;
    }
    let digits = (scaled as u64).to_string().len();
    let decimals = if power == 0 { 0 } else { width.saturating_sub(digits + 1) };
    format!("{scaled:.decimals$}{}", prefixes[power])
}

/// `7994KiB/s (8186kB/s)`.
fn both_ways(bytes: u64, per: &str) -> String {
    format!("{}B{per} ({}B{per})", number(bytes, 4, BINARY), number(bytes, 4, DECIMAL))
}

/// The power of 1,000 of the unit in which times are given that lie between these, and deviate by so much.
fn unit_of(least_ns: u64, most_ns: u64, deviation_ns: f64) -> u32 {
    let suits =
        |unit_ns: u64| least_ns > 2 * unit_ns && most_ns >= 100 * unit_ns && deviation_ns > unit_ns as f64;
    u32::from(suits(1000)) + u32::from(suits(1_000_000))
}

fn write_times(out: &mut String, name: &str, histogram: &Histogram) -> Result {
    let times = Spread::of_times(histogram);
    if times.count == 0 {
        return Ok(());
    }
    let power = unit_of(times.min, times.max, times.deviation);
    let unit_ns = 1000u64.pow(power);
    let [min, max] = [times.min, times.max].map(|ns| number(ns / unit_ns, 6, DECIMAL));
    let [mean, deviation] = [times.mean, times.deviation].map(|ns| ns / unit_ns as f64);
    let unit = UNIT_NAMES[power as usize];
    writeln!(out, "    {name} ({unit}): min={min}, max={max}, avg={mean:5.2}, stdev={deviation:5.2}")
}

fn write_percentiles(out: &mut String, name: &str, histogram: &Histogram, percents: &[f64]) -> Result {
    let times: Vec<u64> = percents.iter().map(|percent| percentile_ns(histogram, *percent)).collect();
    let (Some(least), Some(most), 1..) = (times.first(), times.last(), histogram.count()) else {
        return Ok(());
    };
    let power = unit_of(*least, *most, f64::INFINITY);
    let unit_ns = 1000u64.pow(power);
    let width = (most / unit_ns).to_string().len().max(5);
    let decimals_of =
        |percent: &f64| percent.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let decimals = percents.iter().map(decimals_of).fold(2, usize::max);
    let mut cells = Vec::new();
    for (percent, time) in percents.iter().zip(&times) {
        cells.push(format!(
            " {percent:room$.decimals$}th=[{:width$}]",
            time.div_ceil(unit_ns),
            room = decimals + 3
        ));
    }
    let lines: Vec<String> =
        cells.chunks((73 / (decimals + 10 + width)).max(1)).map(|line| line.join(",")).collect();
    writeln!(out, "    {name} percentiles ({}):", UNIT_NAMES[power as usize])?;
    writeln!(out, "     |{}", lines.join(",\n     |"))
}

fn write_samples(out: &mut String, direction: &Direction) -> Result {
    let Spread { min, max, mean, deviation, count } = direction.kib_per_s_samples;
    if count == 0 {
        return Ok(());
    }
    let (unit, kib) = if mean > 1024.0 * 1024.0 { ("MiB", 1024) } else { ("KiB", 1) };
    writeln!(
        out,
        "   bw ({unit:>5}/s): min={:5}, max={:5}, per={:.2}%, avg={:5.2}, stdev={:5.2}, samples={count}",
        min / kib,
        max / kib,
        direction.share_pct,
        mean / kib as f64,
        deviation / kib as f64
    )?;
    let Spread { min, max, mean, deviation, count } = direction.iops_samples;
    writeln!(
        out,
        "   iops        : min={min:5}, max={max:5}, avg={mean:5.2}, stdev={deviation:5.2}, samples={count}"
    )
}

fn write_direction(out: &mut String, direction: &Direction, entry: &FioEntry<'_>) -> Result {
    let outputs = &entry.job.outputs;
    writeln!(
        out,
        "  {}: IOPS={}, BW={}({}B/{}msec){}",
        direction.name,
        number(direction.iops() as u64, 4, DECIMAL),
        both_ways(direction.bytes_per_s(), "/s"),
        number(direction.bytes, 4, BINARY),
        direction.runtime_ms(),
        if direction.name == "read" || direction.name == "mixed" { "" } else { "; 0 zone resets" }
    )?;
    write_times(out, "slat", &direction.submission)?;
    write_times(out, "clat", &direction.completion)?;
    write_times(out, " lat", &direction.latency)?;
    if outputs.has_clat_percentiles {
        write_percentiles(out, "clat", &direction.completion, &outputs.percentiles)?;
    }
    if outputs.has_lat_percentiles {
        write_percentiles(out, "lat", &direction.latency, &outputs.percentiles)?;
    }
    write_samples(out, direction)
}

fn list_classes(names: [&str; 7], classes: &Classes) -> String {
    let shown = |pct: f64| if pct > 0.0 { pct.max(0.1) } else { 0.0 };
    let each =
        names.into_iter().zip(classes.percentages()).map(|(name, pct)| format!("{name}={:.1}%", shown(pct)));
    each.collect::<Vec<_>>().join(", ")
}

fn write_sending(out: &mut String, entry: &FioEntry<'_>) -> Result {
    let FioEntry { sending, tally, .. } = entry;
    let outputs = &entry.job.outputs;
    let [user, system] = entry.cpu_pct();
    writeln!(
        out,
        "  cpu          : usr={user:.2}%, sys={system:.2}%, ctx={}, majf={}, minf={}",
        sending.context_switches, sending.major_faults, sending.minor_faults
    )?;
    writeln!(out, "  IO depths    : {}", list_classes(DEPTH_CLASSES, &sending.depths))?;
    writeln!(out, "     submit    : {}", list_classes(BATCH_CLASSES, &sending.sent_at_once))?;
    writeln!(out, "     complete  : {}", list_classes(BATCH_CLASSES, &sending.reaped_at_once))?;
    let [reads, writes, trims] = Operation::ALL.map(|operation| tally.operations[operation].ios());
    writeln!(
        out,
        "     issued rwts: total={reads},{writes},{trims},{} short=0,0,0,0 dropped=0,0,0,0",
        tally.flush.count()
    )?;
    if let Some((count, first)) = entry.error_counts() {
        let cause = text::cause(&std::io::Error::from_raw_os_error(first));
        writeln!(out, "     errors    : total={count}, first_error={first}/<{cause}>")?;
    }
    writeln!(
        out,
        "     latency   : target={}, window={}, percentile={:.2}%, depth={}",
        outputs.latency_target.0 / 1000,
        outputs.latency_window.0 / 1000,
        outputs.latency_percentile,
        outputs.depth
    )
}

fn write_entry(out: &mut String, entry: &FioEntry<'_>, date: &str) -> Result {
    let job = entry.job;
    write!(out, "{}: (groupid={}, jobs={}): err={:2}", job.name, job.group_id, entry.threads, entry.error)?;
    if entry.error != 0 {
        write!(out, " (error={})", text::cause(&std::io::Error::from_raw_os_error(entry.error)))?;
    }
    writeln!(out, ": pid={}: {date}", std::process::id())?;
    if let Some(description) = &job.description {
        writeln!(out, "  Description  : [{}]", text::plain(description))?;
    }
    for direction in entry.directions.iter().filter(|direction| direction.runtime > Nanos::ZERO) {
        write_direction(out, direction, entry)?;
    }
    for (unit, classes) in UNIT_NAMES.into_iter().zip(entry.latency_classes()) {
        let used = classes.iter().filter(|(_, pct)| *pct > 1e-9);
        let cells: Vec<String> = used.map(|(end, pct)| format!("{end}={:.2}%", pct.max(0.01))).collect();
        for line in cells.chunks(CLASSES_IN_LINE) {
            writeln!(out, "  lat ({unit})   : {}", line.join(", "))?;
        }
    }
    if entry.tally.flush.count() > 0 {
        writeln!(out, "  fsync/fdatasync/sync_file_range:")?;
        write_times(out, "sync", &entry.tally.flush)?;
        write_percentiles(out, "sync", &entry.tally.flush, &job.outputs.percentiles)?;
    }
    write_sending(out, entry)?;
    if let Some(steady) = &entry.steady {
        let attained = if steady.result.is_met { "yes" } else { "no" };
        let criterion = steady.criterion;
        writeln!(
            out,
            "  steadystate  : attained={attained}, bw={}, iops={}, {} {}={:.3}{}",
            both_ways(steady.mean(SteadyFigure::Bandwidth), "/s"),
            steady.mean(SteadyFigure::Iops),
            criterion.name.trim_end_matches("_slope"),
            if criterion.is_on_slope { "slope" } else { "mean dev" },
            steady.result.measured,
            steady.unit()
        )?;
    }
    Ok(())
}

fn write_group(out: &mut String, entries: &[FioEntry<'_>], group_id: usize) -> Result {
    writeln!(out, "\nRun status group {group_id} (all jobs):")?;
    for name in ["read", "write", "trim", "mixed"] {
        let group = GroupDirection::of(entries, group_id, name);
        let range_of = |figure: fn(&Direction) -> u64| {
            let each = || group.parts.iter().map(|part| figure(part));
            each().min().zip(each().max())
        };
        let Some(((slowest, fastest), (shortest, longest))) =
            range_of(Direction::bytes_per_s).zip(range_of(Direction::runtime_ms))
        else {
            continue;
        };
        let [binary, decimal] = [BINARY, DECIMAL]
            .map(|base| format!("{}B/s-{}B/s", number(slowest, 4, base), number(fastest, 4, base)));
        writeln!(
            out,
            "{:>7}: bw={}, {binary} ({decimal}), io={}, run={shortest}-{longest}msec",
            name.to_uppercase(),
            both_ways(group.bytes_per_s(), "/s"),
            both_ways(group.bytes(), "")
        )?;
    }
    Ok(())
}

/// What fio prints before its jobs begin.
pub fn write_opening(out: &mut String, asked: &Reporting, version: &str) -> Result {
    for job in &asked.jobs {
        let [reads, writes, trims] = Operation::ALL.map(|operation| {
            let (least, most) = job.blocks[operation];
            format!("{}B-{}B", number(least.0, 4, BINARY), number(most.0, 4, BINARY))
        });
        writeln!(
            out,
            "{}: (g={}): rw={}, bs=(R) {reads}, (W) {writes}, (T) {trims}, ioengine={}, iodepth={}",
            job.name,
            job.group_id,
            job.mode.split(':').next().unwrap_or_default().replace("readwrite", "rw"),
            job.outputs.engine,
            job.outputs.depth
        )?;
        if job.clones > 1 {
            writeln!(out, "...")?;
        }
    }
    let count: u32 = asked.jobs.iter().map(|job| job.clones).sum();
    let kinds = if asked.jobs.iter().all(|job| job.is_threaded) {
        ["thread", "threads"]
    } else {
        ["process", "processes"]
    };
    writeln!(out, "{version}\nStarting {count} {}", kinds[usize::from(count > 1)])
}

pub fn write(out: &mut String, report: &FioReport<'_>) -> Result {
    writeln!(out)?;
    for entry in &report.entries {
        write_entry(out, entry, &report.date)?;
    }
    let groups: BTreeSet<usize> = report.entries.iter().map(|entry| entry.job.group_id).collect();
    for group_id in groups {
        write_group(out, &report.entries, group_id)?;
    }
    if !report.disks.is_empty() {
        writeln!(out, "\nDisk stats (read/write):")?;
    }
    for disk in &report.disks {
        let [
            reads,
            writes,
            read_sectors,
            written_sectors,
            read_merges,
            write_merges,
            read_ms,
            write_ms,
            queued_ms,
        ] = disk.counts.map(|(_, count)| count);
        writeln!(
            out,
            "  {}: ios={reads}/{writes}, sectors={read_sectors}/{written_sectors}, merge={read_merges}/{write_merges}, \
             ticks={read_ms}/{write_ms}, in_queue={queued_ms}, util={:.2}%",
            disk.name, disk.busy_pct
        )?;
    }
    if let Some(idleness) = &report.idleness {
        let system = idleness.system_pct.map_or("unknown".into(), |pct| format!("{pct:.2}%"));
        writeln!(out, "\nCPU idleness:\n  system: {system}")?;
        let each: Vec<String> = idleness.each_pct.iter().map(|pct| format!("{pct:.2}%")).collect();
        if !each.is_empty() {
            writeln!(out, "  percpu: {}", each.join(", "))?;
        }
        writeln!(out, "  unit work: mean=0.00us, stddev=0.00")?;
    }
    Ok(())
}
