//! What a run's figures and verdict ought to be, worked out the slow way from what was asked and what the drive did.
//!
//! It shares no code with the product. The product's summary is only a list of claims, which says which step each load
//! was for: [`claims`] holds those to what was asked, [`figures`] and [`holds`] hold each number to the drive's log, and
//! [`verdict`] says what the target deserves. No warning, message or departure of the product excuses anything.

mod claims;
mod figures;
mod holds;
mod verdict;
mod weights;

use super::log::{DriveLog, LoggedIo, LoggedLoad};
use super::scenario::{Scenario, TargetSpec};
use super::work::{Asked, Form};
use crate::units::Nanos;
use serde_json::Value;
use std::collections::BTreeMap;

const TICK: Nanos = Nanos::millis(100);

/// One segment of the summary, beside the load that the drive saw.
pub struct Part<'a> {
    pub claim: &'a Value,
    pub load: &'a LoggedLoad,
    /// When the recording says that it ended.
    end: Nanos,
}

/// The measured parts of one step, in order.
pub struct StepRun<'a> {
    pub parts: Vec<&'a Part<'a>>,
    /// Its table's place in the work. A dialled load and preconditioning have none.
    pub table: Option<usize>,
}

/// One target's side of a run that has ended.
pub struct Case<'a> {
    pub scenario: &'a Scenario,
    pub spec: &'a TargetSpec,
    pub log: &'a DriveLog,
    pub summary: &'a Value,
    pub parts: Vec<Part<'a>>,
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn time(seconds: &Value) -> Nanos {
    Nanos((number(seconds) * 1e9).round() as u64)
}

impl Part<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.claim["purpose"] == word || self.claim["action"] == word
    }

    pub fn has_figures(&self) -> bool {
        self.claim.get("ios").is_some()
    }

    fn span(&self) -> Nanos {
        self.end - self.load.start
    }

    /// For how long it was free to issue.
    fn issuing_time(&self) -> Nanos {
        self.load.until.min(self.end) - self.load.start
    }

    /// The I/Os that the run must have seen complete. One that is cut off or given up on may have seen a few more.
    pub fn seen(&self) -> impl Iterator<Item = &LoggedIo> {
        let may_lack_some = self.claim["ended"] == "stopped" || self.claim["ended"] == "failed";
        // Workers report once in a tick.
        let known_until = if may_lack_some && self.span() <= TICK { self.load.start } else { self.end };
        self.load
            .ios
            .iter()
            .filter(move |io| io.completed < if may_lack_some { known_until } else { Nanos::NEVER })
    }

    /// Those that the drive did in its time, whether the run saw them or not.
    fn done(&self) -> impl Iterator<Item = &LoggedIo> {
        let until = if self.is_whole() { Nanos::NEVER } else { self.end };
        self.load.ios.iter().filter(move |io| io.completed < until)
    }

    fn is_whole(&self) -> bool {
        self.seen().count() == self.load.ios.len()
    }
}

impl StepRun<'_> {
    pub fn seen(&self) -> impl Iterator<Item = &LoggedIo> {
        self.parts.iter().flat_map(|part| part.seen())
    }

    pub fn span(&self) -> Nanos {
        self.parts.iter().fold(Nanos::ZERO, |sum, part| sum + part.span())
    }

    pub fn issuing_time(&self) -> Nanos {
        self.parts.iter().fold(Nanos::ZERO, |sum, part| sum + part.issuing_time())
    }

    fn is(&self, word: &str) -> bool {
        self.parts[0].is(word)
    }
}

impl<'a> Case<'a> {
    pub fn new(
        scenario: &'a Scenario,
        target: usize,
        log: &'a DriveLog,
        summary: &'a Value,
        claims: &'a [Value],
    ) -> Self {
        let mut parts = Vec::new();
        for (id, claim) in claims.iter().enumerate() {
            let start = time(&claim["start_s"]);
            let load = log.loads.iter().rfind(|load| load.segment == id).expect("a segment that never ran");
            assert_eq!(load.start, start, "the start of segment {id}");
            parts.push(Part { claim, load, end: start + time(&claim["duration_s"]) });
        }
        Self { scenario, spec: &scenario.targets[target], log, summary, parts }
    }

    fn table_of(&self, part: &Part<'_>) -> Option<usize> {
        let work = &self.scenario.work;
        if matches!(work.form, Form::Flags | Form::Watch) {
            return part.is("measure").then_some(0);
        }
        if part.is("dialled") {
            return None;
        }
        let label = part.claim["label"].as_str()?;
        let is_only_table = work.tables.len() == 1 && part.is("measure");
        is_only_table.then_some(0).or_else(|| label.strip_prefix('t')?.parse().ok())
    }

    pub fn asked(&self, step: &StepRun<'_>) -> Option<&'a Asked> {
        Some(&self.scenario.work.tables[step.table?])
    }

    pub fn steps(&'a self) -> Vec<StepRun<'a>> {
        let mut steps = BTreeMap::<u64, StepRun<'a>>::new();
        for part in self
            .parts
            .iter()
            .filter(|part| !["warmup", "pause", "read_back"].iter().any(|word| part.is(word)))
        {
            let new = || StepRun { parts: Vec::new(), table: self.table_of(part) };
            steps.entry(number(&part.claim["step"]) as u64).or_insert_with(new).parts.push(part);
        }
        steps.into_values().collect()
    }

    pub fn was_cut_off(&self) -> bool {
        self.log.loads.iter().any(|load| load.cut_at.is_some())
    }

    pub fn check(&'a self) {
        let steps = self.steps();
        claims::check(self, &steps);
        figures::check(self, &steps);
        holds::check(self, &steps);
        weights::check(self, &steps);
        verdict::check(self, &steps);
    }
}
