//! Refuses what no run could have recorded, so that a damaged session is named before anything is made of it.

use crate::record::{DriveMap, Entry, Record, Table};
use crate::steady::SteadyRule;
use crate::target::TargetInfo;
use crate::units::{Bytes, Nanos};

/// Ten times the longest time that can be asked for.
const LONGEST: Nanos = Nanos::secs(36_500 * 86_400);
const LARGEST_SECTOR: Bytes = Bytes::gib(1);

pub fn is_time(time: Nanos) -> bool {
    time <= LONGEST
}

fn is_rule(rule: &SteadyRule) -> bool {
    rule.round > Nanos::ZERO && is_time(rule.round) && is_time(rule.min_duration)
}

fn is_target(target: &TargetInfo) -> bool {
    let end = target.region.start.checked_add(target.region.len);
    (Bytes(1)..=LARGEST_SECTOR).contains(&target.sector_bytes)
        && end.is_some_and(|end| end <= target.size_bytes.0)
}

pub fn is_plausible(entry: &Entry) -> bool {
    let record_is = match &entry.record {
        Record::Session(info) => info.targets.iter().all(is_target),
        Record::Begin(segment) => is_time(segment.start) && is_rule(&segment.rule),
        Record::Rejudged { judge, .. } => is_rule(&judge.rule),
        Record::End(ending) => is_time(ending.totals.span),
        Record::Stretch(stretch) => is_time(stretch.start) && is_time(stretch.totals.span),
        Record::Round { round, .. } => round.swing.is_none_or(|swing| is_time(swing.period)),
        Record::Spike(spike) => {
            let times = spike.ios.iter().flat_map(|io| [io.at, io.latency]);
            times.chain([spike.start, spike.duration, spike.context.start]).all(is_time)
        }
        Record::Map(map) => is_map(map),
        Record::Finding(finding) => {
            finding.table.iter().all(Table::is_whole)
                && finding
                    .grid()
                    .is_none_or(|grid| grid.table().is_whole() && grid.values.len() == grid.rows.len())
        }
        _ => true,
    };
    record_is && is_time(entry.at)
}

fn is_map(map: &DriveMap) -> bool {
    let mut regions = map.slow.iter().map(|slow| slow.region).chain([map.positions.region]);
    !map.positions.parts.is_empty()
        && regions.all(|region| region.start.checked_add(region.len).is_some())
        && map.scans.iter().all(|(_, scan)| is_map(scan))
}
