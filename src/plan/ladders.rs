//! A sweep's rates, which rise until the drive misses them. Each load of the sweep climbs a ladder of its own.

use super::Step;
use super::findings::StepResult;

use crate::record::SegmentStop;
use std::collections::{BTreeMap, BTreeSet};

/// How far one ladder has been climbed in this round.
#[derive(Clone, Default)]
struct Climb {
    missed_in_a_row: u32,
    is_outrun: bool,
    has_been_carried: bool,
    /// The first of the rungs since then that missed their rates.
    missed: Option<String>,
}

#[derive(Clone, Default)]
pub struct Ladders {
    /// Under [`Step::ladder`].
    climbs: BTreeMap<usize, Climb>,
    /// A rung that missed its rate, and turned out not to be the end of its ladder.
    stumble: Option<String>,
}

/// The keys that these steps sweep of any of these dials, from the one with the most values down.
pub fn swept_keys<'a>(steps: impl IntoIterator<Item = &'a Step>, dials: &[&str]) -> Vec<&'a str> {
    let mut values = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (key, value) in steps.into_iter().flat_map(|step| &step.sweep) {
        if dials.contains(&key.rsplit('.').next().unwrap_or(key)) {
            values.entry(key).or_default().insert(value);
        }
    }
    let mut keys: Vec<&str> = values.keys().copied().collect();
    keys.sort_by_key(|key| values[key].len());
    keys.reverse();
    keys
}

impl Ladders {
    /// So many misses in a row end a ladder.
    pub fn add(&mut self, ladder: usize, result: &StepResult, most_missed: u32) {
        // Only the drive's own shortfall is a reason not to try higher rates.
        if result.figures.is_cut_short() || result.figures.is_spoiled_by_host() {
            return;
        }
        let climb = self.climbs.entry(ladder).or_default();
        climb.missed_in_a_row = if result.why_not_held().is_some() { climb.missed_in_a_row + 1 } else { 0 };
        climb.is_outrun =
            climb.missed_in_a_row >= most_missed || result.figures.stop == Some(SegmentStop::Backlog);
        if let Some(missed) = result.figures.missed_load() {
            climb.missed.get_or_insert(format!("{}: {missed}", result.step.name()));
        } else {
            climb.has_been_carried = true;
            let missed = climb.missed.take();
            self.stumble = self.stumble.take().or(missed);
        }
    }

    pub fn is_outrun(&self, ladder: usize) -> bool {
        self.climbs.get(&ladder).is_some_and(|climb| climb.is_outrun)
    }

    /// They are to be climbed again.
    pub fn end_round(&mut self) {
        self.stumble = self.missed_below_top();
        self.climbs.clear();
    }

    /// A missed rung that had no carried one before it, or that had one after it.
    pub fn missed_below_top(&self) -> Option<String> {
        let mut never_carried = self.climbs.values().filter(|climb| !climb.has_been_carried);
        self.stumble.clone().or_else(|| never_carried.find_map(|climb| climb.missed.clone()))
    }
}
