//! Follows a fitted plan: says which step is next, and draws the findings as the results come in.

use super::findings::{self, DriveRecord, Measured};
use super::search::Trial;
use super::{Block, Flow, Plan, Step};
use crate::load::Geometry;
use crate::record::{Action, Estimate, Finding, Place, Progress, Record, Stop, Track};
use crate::stats::{Metric, Totals};
use crate::steady::WINDOW;
use crate::units::Nanos;
use std::collections::VecDeque;

/// A step to run now.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub step: Step,
    pub place: Place,
    /// Figures are wanted for each stretch of this length.
    pub period: Option<Nanos>,
}

/// How far the current block has got.
#[derive(Default)]
struct Run {
    done: usize,
    /// The last rounds, each with a result for every step taken.
    rounds: VecDeque<Vec<Measured>>,
    tracks: Vec<Track>,
    missed_in_a_row: u32,
    trials: Vec<Trial>,
}

pub struct Pilot {
    plan: Plan,
    geometry: Geometry,
    /// What each block takes, worked out once.
    estimates: Vec<(usize, Estimate)>,
    index: usize,
    run: Run,
    steps_done: usize,
    departures: Vec<Finding>,
    output: Vec<Record>,
    stated_bytes: Option<u64>,
}

impl Pilot {
    pub fn new(plan: Plan, geometry: Geometry) -> Self {
        let estimates = plan.blocks.iter().map(|block| block.rest(0, &geometry)).collect();
        Self {
            plan,
            geometry,
            estimates,
            index: 0,
            run: Run::default(),
            steps_done: 0,
            departures: Vec::new(),
            output: Vec::new(),
            stated_bytes: None,
        }
    }

    pub fn block(&self) -> Option<&Block> {
        self.plan.blocks.get(self.index)
    }

    /// The next step, or `None` when the plan is over.
    pub fn next(&mut self, drive: &DriveRecord) -> Option<Assignment> {
        loop {
            let block = self.plan.blocks.get(self.index)?;
            let count = block.steps.len().max(1);
            let step = match &block.flow {
                Flow::Search(search) => block
                    .steps
                    .first()
                    .zip(search.next(&self.run.trials))
                    .map(|(step, value)| search.trial(step, value)),
                _ => block.steps.get(self.run.done % count).cloned(),
            };
            let repeated = matches!(block.flow, Flow::Times(_) | Flow::UntilSteady { .. });
            let (round, precondition) = (repeated.then_some(self.run.done / count + 1), block.precondition);
            let period = block.asks.iter().find_map(findings::Ask::period);
            block.departures.clone().into_iter().for_each(|departure| self.depart(departure));
            match step {
                Some(step) => {
                    let place = Place { block: self.index, sweep: step.sweep.clone(), round, precondition };
                    return Some(Assignment { step, place, period });
                }
                None => self.close_block(drive),
            }
        }
    }

    /// Notes a departure from the method, once for each plan.
    pub fn depart(&mut self, mut departure: Finding) {
        departure.plan = self.block().map(|block| block.plan.clone());
        if !self.departures.contains(&departure) {
            self.departures.push(departure.clone());
            self.output.push(Record::Finding(Box::new(departure)));
        }
    }

    fn publish(&mut self, mut finding: Finding) {
        finding.plan = self.block().map(|block| block.plan.clone());
        self.stated_bytes =
            finding.data.get("verified_bytes").and_then(serde_json::Value::as_u64).or(self.stated_bytes);
        let own = self.departures.iter().filter(|departure| departure.plan == finding.plan);
        let departures: Vec<&str> = own.map(|departure| departure.message.as_str()).collect();
        self.output.push(Record::Finding(Box::new(finding.with("departures", departures))));
    }

    /// How much verifying its findings have covered.
    pub fn verified_bytes_stated(&self) -> Option<u64> {
        self.stated_bytes
    }

    /// Findings and tracks since the last call.
    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.output)
    }

    /// Takes the result of the step that [`Pilot::next`] gave. `leave_block` skips the rest of its table.
    pub fn finish(&mut self, mut result: Measured, leave_block: bool, drive: &DriveRecord) {
        result.periods.iter_mut().chain([&mut result.totals]).for_each(Totals::compact);
        self.steps_done += 1;
        if result.stop == Stop::Skipped {
            self.depart(Finding::departure(
                "skipped",
                format!("the operator cut \"{}\" short", result.step.label()),
            ));
        }
        if result.step.until_steady && result.stop != Stop::Skipped {
            let finding = findings::steadiness(&result.step.label(), result.judge.as_ref(), result.stop);
            self.judge_steadiness(finding, result.stop == Stop::Steady);
        }
        let Some(block) = self.plan.blocks.get(self.index) else { return };
        let run = &mut self.run;
        run.missed_in_a_row = if result.shortfall().is_some() { run.missed_in_a_row + 1 } else { 0 };
        let outrun = block
            .stop_after_missed
            .is_some_and(|limit| run.missed_in_a_row >= limit || result.stop == Stop::Backlog);
        if let Flow::Search(search) = &block.flow {
            let failure =
                result.shortfall().or_else(|| block.asks.iter().find_map(|ask| ask.failure(&result)));
            let value = search.next(&run.trials).unwrap_or_default();
            // Only the best trial's figures are kept, or the last if none has passed.
            if failure.is_none() || run.trials.iter().all(|(_, failure)| failure.is_some()) {
                run.rounds = [vec![result]].into();
            }
            run.trials.push((value, failure));
        } else {
            if run.done.is_multiple_of(block.steps.len()) {
                run.rounds.push_back(Vec::new());
            }
            run.rounds.back_mut().into_iter().for_each(|round| round.push(result.clone()));
        }
        run.done += 1;
        let round_over = run.done.is_multiple_of(block.steps.len());
        if leave_block || outrun || (round_over && self.end_round()) {
            self.close_block(drive);
        }
    }

    /// A method that does not settle has been departed from, but nothing has failed.
    fn judge_steadiness(&mut self, mut finding: Finding, reached: bool) {
        if !reached {
            self.depart(Finding::departure("not_steady", "steady state was not reached"));
            finding.passed = None;
        }
        self.publish(finding);
    }

    /// Whether the block is over.
    fn end_round(&mut self) -> bool {
        let (block, run) = (&self.plan.blocks[self.index], &mut self.run);
        let rounds_done = run.done / block.steps.len();
        match &block.flow {
            Flow::Once => true,
            Flow::Search(_) => false,
            Flow::Times(times) => {
                run.rounds = [findings::merged(run.rounds.make_contiguous())].into();
                rounds_done >= *times as usize
            }
            Flow::UntilSteady { tracks, max_rounds } => {
                run.rounds.drain(..run.rounds.len().saturating_sub(WINDOW));
                let latest = run.rounds.back().map_or(&[][..], Vec::as_slice);
                let followed = tracks.iter().flat_map(|(selector, metric)| {
                    latest
                        .iter()
                        .filter(|r| r.step.action == Action::Load && selector.matches(&r.step))
                        .map(move |r| (r, *metric))
                });
                let mut earlier = std::mem::take(&mut run.tracks).into_iter().map(|track| track.rounds);
                run.tracks.extend(followed.map(|(result, metric): (&Measured, Metric)| {
                    let mut rounds = earlier.next().unwrap_or_default();
                    rounds.push(metric.of(&result.totals).unwrap_or_default());
                    Track::new(crate::load::describe(&result.step.streams), metric, rounds)
                }));
                self.output.push(Record::Tracks(run.tracks.clone()));
                rounds_done >= *max_rounds || run.tracks.iter().all(Track::is_steady)
            }
        }
    }

    fn close_block(&mut self, drive: &DriveRecord) {
        let mut run = std::mem::take(&mut self.run);
        let Some(block) = self.plan.blocks.get(self.index).cloned() else { return };
        let results = findings::merged(run.rounds.make_contiguous());
        match &block.flow {
            Flow::UntilSteady { .. } if !run.tracks.is_empty() => {
                let reached = run.tracks.iter().all(Track::is_steady);
                self.judge_steadiness(findings::rounds(run.tracks), reached);
                self.output.push(Record::Tracks(Vec::new()));
            }
            Flow::Search(search) if !run.trials.is_empty() => self.publish(search.finding(&run.trials)),
            _ => {}
        }
        block
            .asks
            .iter()
            .flat_map(|ask| ask.answer(&results, drive))
            .for_each(|finding| self.publish(finding));
        self.index += 1;
    }

    /// Ends the plan early. What was measured of the current table is still tabulated, and nothing is passed.
    pub fn abandon(&mut self, cut: Option<Measured>, why: &str, drive: &DriveRecord) {
        if self.block().is_none() {
            return;
        }
        self.depart(Finding::departure("unfinished", format!("the plan did not run to its end: {why}")));
        // A script must not take a drive that was never judged for one that passed.
        if self.plan.blocks[self.index..].iter().flat_map(|block| &block.asks).any(findings::Ask::is_verdict)
        {
            self.publish(
                Finding::new("no_verdict", "the plan ended before it had judged the drive").judged(false),
            );
        }
        let first = self.output.len();
        let once = self.block().is_some_and(|block| matches!(block.flow, Flow::Once));
        if let Some(result) = cut.filter(|result| once && result.totals.span > Nanos::ZERO) {
            self.run.rounds.resize(1, Vec::new());
            self.run.rounds[0].push(result);
        }
        if !self.run.rounds.is_empty() {
            self.close_block(drive);
        }
        for record in &mut self.output[first..] {
            if let Record::Finding(finding) = record {
                finding.passed = finding.passed.filter(|passed| !passed);
            }
        }
        self.index = self.plan.blocks.len();
    }

    pub fn progress(&self) -> Option<Progress> {
        let here = self.block()?.rest(self.run.done + 1, &self.geometry);
        let later = self.estimates[self.index + 1..].iter();
        let (left, rest) =
            later.fold(here, |(steps, sum), (more, estimate)| (steps + more, sum.plus(*estimate, 1)));
        Some(Progress {
            title: self.plan.title.clone(),
            step: self.steps_done + 1,
            steps: self.steps_done + 1 + left,
            rest,
        })
    }
}
