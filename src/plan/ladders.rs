//! A sweep's rates, which rise until the drive misses them. Each load of the sweep climbs a ladder of its own.

use super::Step;
use super::findings::StepResult;
use crate::load::Stream;
use crate::record::SegmentStop;

#[derive(Clone, Default)]
struct Ladder {
    /// What its rungs have in common.
    load: Vec<Stream>,
    label: Option<String>,
    power_state: Option<u8>,
    missed_in_a_row: u32,
    is_outrun: bool,
    has_been_carried: bool,
    /// The first of the rungs since then that missed their rates.
    missed: Option<String>,
}

#[derive(Clone, Default)]
pub struct Ladders {
    ladders: Vec<Ladder>,
    /// A rung that missed its rate, and turned out not to be the end of its ladder.
    stumble: Option<String>,
}

impl Ladders {
    fn of(&mut self, step: &Step) -> &mut Ladder {
        let without_rate =
            |stream: &Stream| Stream { rate: None, rate_share: None, replay: None, ..stream.clone() };
        let load: Vec<Stream> = step.streams.iter().map(without_rate).collect();
        let power_state = step.power_state_number();
        let is_it = |known: &Ladder| {
            known.load == load && known.label == step.label && known.power_state == power_state
        };
        match self.ladders.iter().rposition(is_it) {
            Some(place) => &mut self.ladders[place],
            None => self.ladders.push_mut(Ladder {
                load,
                label: step.label.clone(),
                power_state,
                ..Ladder::default()
            }),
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
