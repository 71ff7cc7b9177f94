//! fio's terse form: a line for each entry, which is read by the numbers of its fields.

use super::FioReport;
use super::entry::{Direction, FioEntry, Spread, percentile_ns};
use crate::stats::Histogram;
use crate::units::text;

const PERCENTILE_FIELDS: usize = 20;

/// A name is the user's, and must not move the fields after it.
fn one_field(words: &str) -> String {
    text::plain(words).replace(';', ",")
}

fn in_microseconds(histogram: &Histogram) -> String {
    let times = Spread::of_times(histogram);
    format!("{};{};{:.6};{:.6}", times.min / 1000, times.max / 1000, times.mean / 1e3, times.deviation / 1e3)
}

fn add_direction(fields: &mut Vec<String>, direction: &Direction, entry: &FioEntry<'_>, version: u8) {
    let outputs = &entry.job.outputs;
    let counts =
        [direction.bytes / 1024, direction.kib_per_s(), direction.iops() as u64, direction.runtime_ms()];
    fields.extend(counts.iter().map(u64::to_string));
    fields.push(in_microseconds(&direction.submission));
    fields.push(in_microseconds(&direction.completion));
    let ranked = if outputs.has_lat_percentiles { &direction.latency } else { &direction.completion };
    let has_percentiles = outputs.has_lat_percentiles || outputs.has_clat_percentiles;
    for place in 0..PERCENTILE_FIELDS {
        fields.push(match outputs.percentiles.get(place) {
            Some(percent) if has_percentiles => {
                format!("{percent:.6}%={}", percentile_ns(ranked, *percent) / 1000)
            }
            _ => "0%=0".into(),
        });
    }
    fields.push(in_microseconds(&direction.latency));
    let Spread { min, max, mean, deviation, count } = direction.kib_per_s_samples;
    fields.push(format!("{min};{max};{:.6}%;{mean:.6};{deviation:.6}", direction.share_pct));
    if version == 5 {
        fields.push(count.to_string());
        let Spread { min, max, mean, deviation, count } = direction.iops_samples;
        fields.push(format!("{min};{max};{mean:.6};{deviation:.6};{count}"));
    }
}

fn line(entry: &FioEntry<'_>, report: &FioReport<'_>) -> String {
    let version = report.asked.terse_version;
    let mut fields = vec![version.to_string()];
    if version > 2 {
        fields.push(report.version.clone());
    }
    fields.extend([one_field(&entry.job.name), entry.job.group_id.to_string(), entry.error.to_string()]);
    for direction in entry.directions.iter().filter(|direction| version != 3 || direction.name != "trim") {
        add_direction(&mut fields, direction, entry, version);
    }
    let sending = &entry.sending;
    fields.extend(entry.cpu_pct().map(|pct| format!("{pct:.6}%")));
    fields.extend(
        [sending.context_switches, sending.major_faults, sending.minor_faults].iter().map(u64::to_string),
    );
    fields.extend(sending.depths.percentages().map(|pct| format!("{pct:.1}%")));
    let [nanoseconds, mut microseconds, milliseconds] = entry.latency_classes();
    microseconds[0].1 += nanoseconds.iter().map(|(_, pct)| pct).sum::<f64>();
    fields.extend(microseconds.iter().chain(&milliseconds).map(|(_, pct)| format!("{pct:.2}%")));
    if version > 2 {
        for disk in &report.disks {
            fields.push(disk.name.clone());
            let counts = disk.counts.iter().filter(|(name, _)| !name.ends_with("sectors"));
            fields.extend(counts.map(|(_, count)| count.to_string()));
            fields.push(format!("{:.2}%", disk.busy_pct));
        }
    }
    if let Some((count, first)) = entry.error_counts() {
        fields.push(format!("{count};{first}"));
    }
    fields.extend(entry.job.description.as_deref().map(one_field));
    fields.join(";") + "\n"
}

pub fn text(report: &FioReport<'_>) -> String {
    report.entries.iter().map(|entry| line(entry, report)).collect()
}
