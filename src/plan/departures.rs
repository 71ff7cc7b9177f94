//! The ways in which a run has left its plans' methods, and what its later steps lack for that.

use super::Step;
use crate::load::Stream;
use crate::record::{Departure, Finding};

#[derive(Default)]
pub struct Departures {
    noted: Vec<Finding>,
    /// Why the drive is not in the state that the steps so far were to leave it in.
    unprepared: Option<String>,
    /// What has taken data off the drive since its last fill.
    emptied: Option<String>,
    /// The load that did so, if it was one alone.
    emptied_by: Vec<Stream>,
}

impl Departures {
    /// Gives it back unless its plan has departed so before.
    pub fn note(&mut self, mut departure: Finding, plan: Option<String>) -> Option<Finding> {
        departure.plan = plan;
        if self.noted.contains(&departure) {
            return None;
        }
        self.noted.push(departure.clone());
        Some(departure)
    }

    fn of(&self, plan: Option<&str>) -> impl Iterator<Item = &Finding> {
        self.noted.iter().filter(move |departure| departure.plan.as_deref() == plan)
    }

    pub fn find(&self, code: Departure, plan: Option<&str>) -> Option<&str> {
        let departure = self.of(plan).find(|departure| departure.departure_code() == Some(code))?;
        Some(&departure.message)
    }

    pub fn messages(&self, plan: Option<&str>) -> Vec<String> {
        self.of(plan).map(|departure| departure.message.clone()).collect()
    }

    pub fn was_interrupted(&self) -> bool {
        let mut codes = self.noted.iter().filter_map(Finding::departure_code);
        codes.any(Departure::is_interruption)
    }

    pub fn leave_unprepared(&mut self, why: impl Into<String>) {
        self.unprepared.get_or_insert(why.into());
    }

    /// After a purge, nothing rests on what came before.
    pub fn purged(&mut self) {
        self.unprepared = None;
    }

    pub fn empty_by(&mut self, step: &Step) {
        let is_alone = self.emptied.is_none() || self.emptied_by == step.streams;
        self.emptied_by = if is_alone { step.streams.clone() } else { Vec::new() };
        self.emptied.get_or_insert(format!("\"{}\" undid the preconditioning", step.label()));
    }

    pub fn refilled(&mut self) {
        self.emptied = None;
    }

    pub fn is_emptied(&self) -> bool {
        self.emptied.is_some()
    }

    pub fn is_unprepared(&self) -> bool {
        self.unprepared.is_some()
    }

    /// What a step of this plan would rest on, and is not so.
    pub fn lacking(&self, plan: Option<&str>, step: &Step) -> Option<String> {
        let lacking = self.find(Departure::NotFresh, plan).or(self.unprepared.as_deref());
        // A load that trims throughout is there to measure what it does itself.
        let outlasts_trims = |stream: &Stream| {
            stream.trims() && stream.comes_to_an_end() && step.streams.len() > 1 && !step.ends_with_first
        };
        let is_own_doing =
            step.trims() && self.emptied_by == step.streams && !step.streams.iter().any(outlasts_trims);
        lacking.or(self.emptied.as_deref().filter(|_| !is_own_doing)).map(Into::into)
    }
}
