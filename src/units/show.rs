//! Numbers for people: three significant digits and a unit.

/// Stands where a figure was not measured.
pub const UNKNOWN: &str = "–";
/// The figure, after a `~` if it is only an estimate.
pub fn estimate_if(is_estimate: bool, figure: String) -> String {
    if is_estimate { format!("~{figure}") } else { figure }
}

pub fn digits3(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 => 0,
        size if size >= 99.95 => 0,
        size if size >= 9.995 => 1,
        size if size >= 0.9995 => 2,
        size => (2.0 - (size * 1.0005).log10().floor()).min(9.0) as usize,
    };
    format!("{value:.decimals$}")
}

/// For values that were chosen and not measured: `50`, not `50.0`.
pub fn trimmed(value: f64) -> String {
    let digits = if value.abs() >= 10.0 { format!("{value:.2}") } else { digits3(value) };
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.').to_owned() } else { digits }
}

fn in_thousands(mut value: f64, units: &[&str], digits: fn(f64) -> String) -> String {
    let mut unit = 0;
    while value.abs() >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    format!("{}{}", digits(value), units[unit])
}

fn trimmed3(value: f64) -> String {
    trimmed(digits3(value).parse().unwrap_or(value))
}

const COUNTS: &[&str] = &["", "k", "M", "G", "T", "P"];
const TIMES: &[&str] = &[" ns", " µs", " ms", " s"];
const SIZES: &[&str] = &[" B", " kB", " MB", " GB", " TB", " PB"];

pub fn count(value: f64) -> String {
    in_thousands(value, COUNTS, digits3)
}

pub fn round_count(value: f64) -> String {
    in_thousands(value, COUNTS, trimmed3)
}

/// I/Os in flight, where a thousandth of one is as good as none.
pub fn depth(value: f64) -> String {
    if value < 0.1 { format!("{value:.3}") } else { digits3(value) }
}

pub fn latency(ns: f64) -> String {
    in_thousands(ns, TIMES, digits3)
}

pub fn round_latency(ns: f64) -> String {
    if ns == 0.0 { "0 s".into() } else { in_thousands(ns, TIMES, trimmed3) }
}

/// Decimal, as on a drive's label.
pub fn capacity(bytes: f64) -> String {
    in_thousands(bytes, SIZES, digits3)
}

pub fn bandwidth(bytes_per_s: f64) -> String {
    format!("{}/s", capacity(bytes_per_s))
}

pub fn round_bandwidth(bytes_per_s: f64) -> String {
    format!("{}/s", in_thousands(bytes_per_s, SIZES, trimmed3))
}

pub fn percent(fraction: f64) -> String {
    format!("{}%", digits3(fraction * 100.0))
}

/// How `now` differs from `before`: `+94%`.
pub fn change(before: f64, now: f64) -> String {
    if before <= 0.0 {
        return UNKNOWN.into();
    }
    match (now / before - 1.0) * 100.0 {
        pct if pct >= 999.5 => format!("×{}", count(now / before)),
        pct if pct.abs() < 0.05 => "0.0%".into(),
        pct if pct.abs() < 9.95 => format!("{pct:+.1}%"),
        pct => format!("{pct:+.0}%"),
    }
}

/// Every digit, in groups: `1,234,567`.
pub fn grouped(value: impl Into<u64>) -> String {
    indicatif::HumanCount(value.into()).to_string()
}

/// `1 step`, `2 steps`.
pub fn plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub fn or_unknown<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.into(), show)
}

/// A bar of one cell, for a height from 0 to 1.
pub fn bar(height: f64) -> char {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    BARS[(height.clamp(0.0, 1.0) * (BARS.len() - 1) as f64).round() as usize]
}
