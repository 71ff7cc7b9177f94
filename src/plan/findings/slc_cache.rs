//! How large a drive's write cache is, how fast the drive is after it, and how much of it comes back with rest.

use super::{Point, StepResult};
use crate::load::Metric;
use crate::record::{CachePlateau, CacheRecovery, Finding, Found, SegmentKind, Table};
use crate::steady::{Plateau, SAME_LEVEL};
use crate::units::{Bytes, Nanos, show};
use serde::{Deserialize, Serialize};

/// Heat is read once a second, and believed a second later.
const SENSOR_LAG: Nanos = Nanos::secs(3);

const SHORTEST_PROBE: Nanos = Nanos::secs(2);

/// How one stretch of writing went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WriteLevels {
    pub plateaus: Vec<Plateau>,
    /// When the drive first showed a sign of heat.
    pub hot_after: Option<Nanos>,
}

impl WriteLevels {
    fn is_hot_at(&self, plateau: &Plateau) -> bool {
        self.hot_after.is_some_and(|hot| hot <= plateau.from + SENSOR_LAG)
    }

    /// The first plateau from which it never gets back to its speed before, with that speed.
    fn lasting_fall(&self) -> Option<(&Plateau, f64)> {
        for (place, plateau) in self.plateaus.iter().enumerate().skip(1) {
            let speed_before = plateau.from_bytes.0 as f64 / plateau.from.as_secs();
            if self.plateaus[place..].iter().all(|later| later.bytes_per_s < speed_before * SAME_LEVEL) {
                return Some((plateau, speed_before));
            }
        }
        None
    }
}

/// What the first writing showed.
struct Cache {
    size: Bytes,
    within: f64,
    after: f64,
}

impl Cache {
    /// The bytes that a later writing did at nearer the cache's speed than the flash's, and whether it came to their end.
    fn room_in(&self, probe: &StepResult) -> Option<(Bytes, bool)> {
        if probe.other_cause().is_some() {
            return None;
        }
        let levels = probe.levels.as_ref()?;
        let time = probe.figures.totals.span;
        let parting = (self.within * self.after).sqrt();
        match levels.plateaus.iter().find(|plateau| plateau.bytes_per_s < parting) {
            Some(slow) if levels.is_hot_at(slow) => None,
            // A level takes a second to show, so in a brief writing the two speeds are blended.
            Some(slow) if slow.from == Nanos::ZERO && time < SHORTEST_PROBE => None,
            Some(slow) => Some((slow.from_bytes, true)),
            None => {
                // Its last second may have been past the cache, so only what that speed cannot account for counts.
                let written = probe.written_bytes() as f64;
                let room = (written - self.after * time.as_secs()) / (1.0 - self.after / self.within);
                Some((Bytes(room.min(written) as u64), false))
            }
        }
    }

    /// `steps` begin with the first writing. A rest counts only if the cache was full before it, and nothing else came between.
    fn recoveries(&self, steps: &[&StepResult]) -> Vec<CacheRecovery> {
        let mut recoveries = Vec::new();
        for [before, idle, probe] in steps.array_windows() {
            let is_rest = idle.figures.first.action == SegmentKind::Idle && probe.step.writes();
            let is_unbroken = before.figures.first.id + 2 == probe.figures.first.id;
            let was_full = before.step.writes() && self.room_in(before).is_some_and(|(_, is_all)| is_all);
            if is_rest
                && is_unbroken
                && was_full
                && let Some((room, is_all)) = self.room_in(probe)
            {
                recoveries.push(CacheRecovery {
                    idle_s: idle.figures.totals.span.as_secs(),
                    cache_bytes: (room.0 > 0).then_some(room),
                    at_least: !is_all,
                });
            }
        }
        recoveries
    }
}

fn describe_recovery(recovery: &CacheRecovery) -> String {
    let at_least = if recovery.at_least { "at least " } else { "" };
    let size = recovery.cache_bytes.map_or("too little to see".into(), |size| size.to_string());
    format!("{at_least}{size} after {}", Nanos::from_secs(recovery.idle_s))
}

fn table(levels: &WriteLevels, written: Bytes) -> Table {
    let mut table = Table::new(["from", "to", "speed", "heat"]);
    for (place, plateau) in levels.plateaus.iter().enumerate() {
        let end = levels.plateaus.get(place + 1).map_or(written, |next| next.from_bytes);
        let heat = if levels.is_hot_at(plateau) { "the drive was hot" } else { "" };
        table.rows.push(vec![
            plateau.from_bytes.to_string(),
            end.to_string(),
            show::bandwidth(plateau.bytes_per_s),
            heat.into(),
        ]);
    }
    table.without_empty_columns()
}

/// The cache, or words on why none is named.
fn cache_of(first: &StepResult, levels: &WriteLevels) -> Result<Cache, String> {
    let written = Bytes(first.written_bytes());
    let Some((fall, within)) = levels.lasting_fall() else {
        let speed = show::bandwidth(first.figures.totals.bytes_per_s());
        let how_far = if first.figures.is_cut_short() { " before it was cut short" } else { "" };
        return Err(format!(
            "none found: it wrote {written} at {speed}{how_far}, with no lasting fall; a cache would not show if it were full within 0.2 s, in the last second, or later"
        ));
    };
    let change = format!(
        "from {} to {} after {}",
        show::bandwidth(within),
        show::bandwidth(fall.bytes_per_s),
        fall.from_bytes
    );
    if levels.is_hot_at(fall) {
        return Err(format!(
            "it fell {change}, but it was hot by then, so that may be heat and no cache; cool it and run again"
        ));
    }
    if let Some(cause) = first.other_cause() {
        return Err(format!("it fell {change}, but {cause}, so that may be no cache; run it again"));
    }
    if levels.plateaus.get(1) != Some(fall) {
        return Err(format!(
            "none found: it fell {change}, but its speed had gone up and down before, and a cache is steady"
        ));
    }
    if levels.plateaus[0].begins_with_burst {
        return Err(format!(
            "it began with a burst too brief to measure, which may be its cache; later it fell {change}"
        ));
    }
    if !fall.is_step_down {
        return Err(format!("none found: it slowed {change}, but by degrees, and a cache ends suddenly"));
    }
    Ok(Cache { size: fall.from_bytes, within, after: fall.bytes_per_s })
}

fn describe(cache: &Cache, first: &StepResult, levels: &WriteLevels) -> String {
    let mut words = format!("{} at {}", cache.size, show::bandwidth(cache.within));
    for plateau in levels.plateaus.iter().filter(|plateau| plateau.from_bytes >= cache.size) {
        words += &format!(", then {}", show::bandwidth(plateau.bytes_per_s));
        if levels.is_hot_at(plateau) {
            words += " while hot";
        }
    }
    if first.figures.totals.gauges.temperature_c.mean().is_none() {
        words += "; no temperature was read, so heat is not ruled out";
    }
    words
}

pub fn slc_cache(points: &[Point<'_>]) -> Finding {
    let all = points.iter().filter_map(|point| point.results.first());
    let steps: Vec<&StepResult> = all.skip_while(|result| !result.step.writes()).collect();
    let nothing = |plateaus| Found::SlcCache { cache_bytes: None, plateaus, recovery: Vec::new() };
    let Some((first, levels)) = steps.first().and_then(|first| Some((*first, first.levels.as_ref()?))) else {
        return Finding::new(
            nothing(Vec::new()),
            "not measured, since the writing was skipped or broken off, and a cache recovers meanwhile",
        );
    };
    let as_found = |plateau: &Plateau| CachePlateau {
        from_bytes: plateau.from_bytes,
        bytes_per_s: plateau.bytes_per_s,
        hot: levels.is_hot_at(plateau),
    };
    let plateaus = levels.plateaus.iter().map(as_found).collect();
    let table = table(levels, Bytes(first.written_bytes()));
    let cache = match cache_of(first, levels) {
        Ok(cache) => cache,
        Err(why) => return Finding::new(nothing(plateaus), why).with_table(table),
    };
    let recovery = cache.recoveries(&steps);
    // The drive was empty at first, and its cache is never larger than then.
    let most_back = recovery.iter().filter_map(|recovery| recovery.cache_bytes).max().unwrap_or_default();
    if most_back.0 as f64 * SAME_LEVEL > cache.size.0 as f64 {
        let message = format!(
            "none found: it fell after {}, but later wrote {most_back} without such a fall",
            cache.size
        );
        return Finding::new(nothing(plateaus), message).with_table(table);
    }
    let mut message = describe(&cache, first, levels);
    let rests = steps.iter().filter(|result| result.figures.first.action == SegmentKind::Idle).count();
    if !recovery.is_empty() {
        let parts: Vec<String> = recovery.iter().map(describe_recovery).collect();
        message += &format!("; with rest it gets back {}", parts.join(", "));
    }
    if recovery.len() < rests {
        let left_out = show::plural((rests - recovery.len()) as u64, "rest");
        message += &format!(
            "; {left_out} could not be measured, for a pause, heat, a disturbance, too little writing, or a cache that was not full"
        );
    }
    Finding::new(Found::SlcCache { cache_bytes: Some(cache.size), plateaus, recovery }, message)
        .with_table(table)
        .with_figure("in the cache", Metric::Bandwidth, Some(cache.within))
        .with_figure("after it", Metric::Bandwidth, Some(cache.after))
}
