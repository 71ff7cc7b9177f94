//! One spike close up, and latency against position.

use super::{Axis, Chart, ChartNote, ColorRole, Series, SeriesPoint, SeriesStyle, reach};
use crate::record::{DriveMap, Spike, TICK};
use crate::stats::PartStats;
use crate::units::scale::Scale;
use crate::units::{Bytes, Nanos, show};

/// The ticks that a spike has kept, and the completion of each of its slowest I/Os.
fn time_axis(spike: &Spike) -> Axis {
    let context = &spike.context;
    let slowest_end = spike.ios.first().map_or(spike.start, |io| io.at + io.latency);
    let start = if context.ios.is_empty() { slowest_end - Nanos::SECOND } else { context.start };
    let end = (start + TICK.scaled(context.ios.len() as f64)).max(slowest_end + TICK);
    let halves = ((start.as_secs() * 2.0).ceil() as u64..=(end.as_secs() * 2.0) as u64).take(8);
    let ticks = halves.map(|half| half as f64 / 2.0).collect();
    Axis::new(Scale::exact(start.as_secs(), end.as_secs(), ticks), |at| {
        format!("{}.{}", Nanos::from_secs(at.floor()).clock(), (at.fract() * 10.0).round())
    })
}

/// Each is a dot where it completed.
pub fn slow_ios(spike: &Spike) -> Chart {
    let x = time_axis(spike);
    let dots =
        spike.ios.iter().map(|io| SeriesPoint::at((io.at + io.latency).as_secs(), io.latency.0 as f64));
    let in_view = dots.filter(|dot| (x.scale.low..=x.scale.high).contains(&dot.x));
    let series = vec![
        Series::level("slow", ColorRole::Faint, x.scale.low, x.scale.high, spike.threshold.0 as f64),
        Series::marks("its slowest I/Os", ColorRole::Tail, '●', in_view),
    ];
    Chart { y: Axis::latency(reach(&series)), x, series, notes: Vec::new() }
}

fn by_tick(spike: &Spike, name: &str, ink: ColorRole, counts: &[u64], label: fn(f64) -> String) -> Chart {
    let mut points = Vec::new();
    for (index, count) in counts.iter().enumerate() {
        let start = spike.context.start.as_secs() + index as f64 * TICK.as_secs();
        let rate = *count as f64 / TICK.as_secs();
        points.extend([(start, rate), (start + TICK.as_secs(), rate)]);
    }
    let series = vec![Series::new(name, ink, SeriesStyle::Area, points)];
    Chart { x: time_axis(spike), y: Axis::from_zero(reach(&series), 2, label), series, notes: Vec::new() }
}

pub fn iops_around(spike: &Spike) -> Chart {
    by_tick(spike, "IOPS", ColorRole::Read, &spike.context.ios, show::round_count)
}

/// In bytes a second. `None` where others did nothing.
pub fn foreign_around(spike: &Spike) -> Option<Chart> {
    let bytes = &spike.context.foreign_bytes;
    bytes
        .iter()
        .any(|bytes| *bytes > 0)
        .then(|| by_tick(spike, "others", ColorRole::Warn, bytes, show::round_count))
}

pub fn map(map: &DriveMap) -> Chart {
    let positions = &map.positions;
    let line = |name: &str, ink, of: &dyn Fn(&PartStats) -> Option<f64>| {
        let mut runs = vec![Vec::new()];
        for (index, part) in positions.parts.iter().enumerate() {
            let region = positions.region_of(index..index + 1);
            match (of(part), runs.last_mut()) {
                (Some(ns), Some(run)) => {
                    run.extend(
                        [region.start, region.end()]
                            .map(|offset| SeriesPoint::at(offset as f64, ns.max(1.0))),
                    );
                }
                _ => runs.push(Vec::new()),
            }
        }
        runs.retain(|run| !run.is_empty());
        Series { name: name.into(), ink, shape: SeriesStyle::Line, runs }
    };
    let mut series = vec![
        line("max", ColorRole::FarTail, &PartStats::max_ns),
        line("mean, unwritten", ColorRole::Faint, &|part| {
            if part.is_unwritten() { part.mean_ns() } else { None }
        }),
        line("mean", ColorRole::Median, &|part| if part.is_unwritten() { None } else { part.mean_ns() }),
    ];
    series.retain(|series| !series.runs.is_empty());
    let mut notes = Vec::new();
    for (index, part) in positions.parts.iter().enumerate() {
        if part.errors > 0 || part.damaged > 0 {
            let x = positions.region_of(index..index + 1).start as f64;
            notes.push(ChartNote::upright(x, "✗", ColorRole::Bad));
        }
    }
    for slow in &map.slow {
        notes.push(ChartNote::upright(slow.region.start as f64, "slow", ColorRole::Warn));
    }
    let region = positions.region;
    let step = (region.len / 8).max(1).checked_next_power_of_two().unwrap_or(u64::MAX);
    let ticks =
        (region.start.div_ceil(step)..=region.end() / step).map(|count| (count * step) as f64).collect();
    let x = Axis::new(Scale::exact(region.start as f64, region.end() as f64, ticks), |offset| {
        Bytes(offset as u64).to_string()
    });
    Chart { x, y: Axis::latency(reach(&series)), series, notes }
}

pub const AXES_OF_MAP: [&str; 2] = ["position on the target", "latency"];
