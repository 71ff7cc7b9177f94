//! A target's spikes and its map, in words.

use super::time;
use crate::load::Stream;
use crate::record::{DriveMap, SlowIo, Spike, Table};
use crate::stats::PartStats;
use crate::timeline::TargetHistory;
use crate::units::{Bytes, Nanos, show};
use std::ops::Range;

const PLACES_NAMED: usize = 3;

/// Under a rate it counts from the due time, and so may be more than the load's highest latency.
pub fn worst_latency(history: &TargetHistory, spike: &Spike) -> String {
    let own = history.segments.iter().rfind(|each| each.segment.id == spike.segment);
    let is_paced = own.is_some_and(|own| own.segment.streams.iter().any(Stream::is_paced));
    time(spike.worst()) + if is_paced { " from due" } else { "" }
}

pub fn spikes<'a>(history: &TargetHistory, spikes: impl IntoIterator<Item = &'a Spike>) -> Table {
    let mut table = Table::new(["when", "lasted", "slow I/Os", "worst", "seen at the same time"]);
    for spike in spikes {
        table.rows.push(vec![
            spike.start.clock(),
            time(spike.duration),
            show::grouped(spike.slow_ios),
            worst_latency(history, spike),
            spike.describe_causes(),
        ]);
    }
    table
}

/// The worst so many, in order of time.
pub fn worst_spikes(history: &TargetHistory, most: usize) -> Vec<&Spike> {
    let mut worst: Vec<&Spike> = history.spikes.listed.iter().collect();
    worst.sort_by_key(|spike| std::cmp::Reverse(spike.worst()));
    worst.truncate(most);
    worst.sort_by_key(|spike| spike.start);
    worst
}

/// `14 spikes, about every 5.00 s`.
pub fn describe_spikes(history: &TargetHistory) -> String {
    let mut words = show::plural(history.spikes.count, "spike");
    if let Some(period) = history.spikes.period() {
        words += &format!(", about every {}", time(period));
    }
    words
}

/// `read 4 KiB at 118 MiB`.
pub fn describe_io(io: &SlowIo) -> String {
    match io.place {
        Some(place) => format!("{} {} at {}", io.op, Bytes(place.len), Bytes(place.start)),
        None => io.op.clone(),
    }
}

/// The runs of neighbouring parts that have some quality.
fn runs(map: &DriveMap, has: fn(&PartStats) -> bool) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (index, part) in map.positions.parts.iter().enumerate() {
        match runs.last_mut() {
            _ if !has(part) => {}
            Some(run) if run.end == index => run.end += 1,
            _ => runs.push(index..index + 1),
        }
    }
    runs
}

fn some_of(mut places: Vec<String>) -> String {
    let more = places.len().saturating_sub(PLACES_NAMED);
    places.truncate(PLACES_NAMED);
    if more > 0 {
        places.push(format!("{more} more"));
    }
    places.join("; ")
}

/// What stands out in a map, each with its name.
pub fn map_facts(map: &DriveMap) -> super::Facts {
    let places = |has| {
        some_of(runs(map, has).into_iter().map(|run| map.positions.region_of(run).describe_ends()).collect())
    };
    let mut facts = Vec::new();
    if !map.slow.is_empty() {
        let stretches = map
            .slow
            .iter()
            .map(|slow| format!("{}, {}x the rest", slow.region.describe_ends(), show::digits3(slow.factor)));
        facts.push(("slow", some_of(stretches.collect())));
    }
    let all = map.positions.all();
    if all.errors > 0 {
        facts.push((
            "failed",
            format!("{}, within {}", show::plural(all.errors, "I/O"), places(|part| part.errors > 0)),
        ));
    }
    if all.damaged > 0 {
        let blocks = show::plural(all.damaged, "block");
        facts.push(("damaged", format!("{blocks}, within {}", places(|part| part.damaged > 0))));
    }
    let unwritten = map.positions.parts.iter().filter(|part| part.is_unwritten()).count();
    if unwritten > 0 {
        facts.push((
            "unwritten",
            format!("{unwritten} of the {} parts read as zeros or ones", map.positions.parts.len()),
        ));
    }
    facts
}

/// What an I/O must exceed, as the latest spike had it.
pub fn slow_threshold(history: &TargetHistory) -> Option<Nanos> {
    let given = history.current()?.segment.streams.iter().find_map(|stream| stream.slow);
    given.or(history.spikes.listed.last().map(|spike| spike.threshold))
}
