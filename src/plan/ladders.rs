//! A sweep's rates, which rise until the drive misses them. Each load of the sweep climbs a ladder of its own.

use super::Step;
use super::findings::StepResult;
use crate::load::Stream;
use crate::record::SegmentStop;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Default)]
struct Ladder {
    /// What its rungs have in common.
    load: Option<Step>,
    missed_in_a_row: u32,
    is_outrun: bool,
    has_been_carried: bool,
    /// The first of the rungs since then that missed their rates.
    missed: Option<String>,
}

#[derive(Clone, Default)]
pub struct Ladders {
    /// The swept key whose values are the rungs.
    climbed: Option<String>,
    ladders: Vec<Ladder>,
    /// A rung that missed its rate, and turned out not to be the end of its ladder.
    stumble: Option<String>,
}

impl Ladders {
    /// Of the rates that are swept, the one with the most values is climbed.
    pub fn new(steps: &[Step]) -> Self {
        let mut values = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (key, value) in steps.iter().flat_map(|step| &step.sweep) {
            if ["rate", "scale", "speed"].contains(&key.rsplit('.').next().unwrap_or(key)) {
                values.entry(key).or_default().insert(value);
            }
        }
        let climbed = values.into_iter().max_by_key(|(_, values)| values.len()).map(|(key, _)| key.into());
        Self { climbed, ..Self::default() }
    }

    fn without_rung(&self, step: &Step) -> Step {
        let mut load = step.clone();
        load.sweep.retain(|(key, _)| Some(key) != self.climbed.as_ref());
        for stream in &mut load.streams {
            let climbs = match self.climbed.as_deref() {
                Some("rate") => stream.rate == step.streams[0].rate,
                Some(key) => key.rsplit_once('.').is_none_or(|(name, _)| stream.is_named(name)),
                None => true,
            };
            if climbs {
                *stream = Stream { rate: None, rate_share: None, replay: None, ..stream.clone() };
            }
        }
        load
    }

    fn of(&mut self, step: &Step) -> &mut Ladder {
        let load = Some(self.without_rung(step));
        match self.ladders.iter().rposition(|known| known.load == load) {
            Some(place) => &mut self.ladders[place],
            None => self.ladders.push_mut(Ladder { load, ..Ladder::default() }),
        }
    }

    /// `step` is the rung as it was planned. So many misses in a row end its ladder.
    pub fn add(&mut self, step: &Step, result: &StepResult, most_missed: u32) {
        // Only the drive's own shortfall is a reason not to try higher rates.
        if result.figures.is_cut_short() || result.figures.is_spoiled_by_host() {
            return;
        }
        let ladder = self.of(step);
        ladder.missed_in_a_row = if result.why_not_held().is_some() { ladder.missed_in_a_row + 1 } else { 0 };
        ladder.is_outrun =
            ladder.missed_in_a_row >= most_missed || result.figures.stop == Some(SegmentStop::Backlog);
        if let Some(missed) = result.figures.missed_load() {
            ladder.missed.get_or_insert(format!("{}: {missed}", result.step.name()));
        } else {
            ladder.has_been_carried = true;
            let missed = ladder.missed.take();
            self.stumble = self.stumble.take().or(missed);
        }
    }

    pub fn is_outrun(&mut self, step: &Step) -> bool {
        self.of(step).is_outrun
    }

    /// They are to be climbed again.
    pub fn end_round(&mut self) {
        self.stumble = self.missed_below_top();
        self.ladders.clear();
    }

    /// A missed rung that had no carried one before it, or that had one after it.
    pub fn missed_below_top(&self) -> Option<String> {
        let mut never_carried = self.ladders.iter().filter(|ladder| !ladder.has_been_carried);
        self.stumble.clone().or_else(|| never_carried.find_map(|ladder| ladder.missed.clone()))
    }
}
