//! Follows a fitted plan: says which step is next, and draws the findings as the results come in.
//!
//! Its caller goes round [`PlanCursor::next`], [`PlanCursor::add_segment`] and [`PlanCursor::finish_step`]. A
//! group's findings are drawn in the `next` that follows its last step, or else by [`PlanCursor::abandon`].
//! It logs each call, and [`PlanCursor::replay`] brings a new cursor to the same place from that log.

use super::findings::{self, DriveEvidence, FindingKind, FindingSpec, SegmentResult, StepResult};
use super::peaks::Peaks;
use super::search::Trial;
use super::{Plan, Repetition, Step, StepGroup, charts};
use crate::load::{self, Geometry};
use crate::record::{
    Departure, Evidence, Finding, PlanEstimate, PlanPosition, PlanProgress, Record, SegmentKind, SegmentStop,
    TrackedMetric,
};
use crate::steady::{RoundSums, WINDOW};
use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// A step to run now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextStep {
    pub step: Step,
    pub place: PlanPosition,
    /// Figures are wanted for each stretch of these lengths.
    pub periods: Vec<Nanos>,
    pub write_cache_off: bool,
}

/// A call that changed a cursor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CursorCall {
    Next(DriveEvidence),
    AddSegment(Box<SegmentResult>),
    FinishStep { stop: SegmentStop, leave_group: bool },
    Depart(Departure, String),
    AddGap,
    Abandon(String, DriveEvidence),
}

/// How far the current group has got.
#[derive(Default)]
struct GroupProgress {
    done: usize,
    /// The last rounds, each with a result for every step taken.
    rounds: VecDeque<Vec<StepResult>>,
    tracks: Vec<TrackedMetric>,
    /// Times the rounds had written the region, after each of them.
    fills: Vec<f64>,
    /// The latest round, from 1, in which a step was cut short.
    spoiled_round: Option<usize>,
    /// The latest in which the run was cut off and resumed.
    resumed_round: Option<usize>,
    missed_in_a_row: u32,
    trials: Vec<Trial>,
    end: Option<GroupOutcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum GroupOutcome {
    Complete,
    /// Its rates were not held, so the higher ones are not tried.
    RatesNotHeld,
    CutShort,
}

impl GroupProgress {
    fn is_steady(&self) -> bool {
        let rounds = self.tracks.first().map_or(0, |track| track.rounds.len());
        let window_is_whole =
            self.spoiled_round.max(self.resumed_round).is_none_or(|round| round + WINDOW <= rounds);
        window_is_whole && self.tracks.iter().all(TrackedMetric::is_steady)
    }
}

pub struct PlanCursor {
    plan: Plan,
    geometry: Geometry,
    /// What each group takes, worked out once.
    estimates: Vec<(usize, PlanEstimate)>,
    /// Each kind of verdict, with the last group that asks for it.
    verdict_kinds: Vec<(String, usize)>,
    index: usize,
    progress: GroupProgress,
    current: Option<StepResult>,
    steps_done: usize,
    peaks: Peaks,
    /// The first step that the operator skipped.
    skipped: Option<String>,
    departures: Vec<Finding>,
    output: Vec<Record>,
    stated_integrity: bool,
    log: Vec<CursorCall>,
}

impl StepGroup {
    /// The kinds of finding by which it passes or fails a drive.
    fn verdict_kinds(&self) -> Vec<&str> {
        let verdicts = self.specs.iter().filter(|spec| spec.is_verdict());
        let mut kinds: Vec<&str> = verdicts.map(|spec| spec.name.as_str()).collect();
        if matches!(self.flow, Repetition::Search(_)) {
            kinds.push("search");
        }
        if self.steps.iter().any(Step::checks_data) {
            kinds.push("integrity");
        }
        kinds
    }

    fn asks_health(&self) -> bool {
        self.specs.iter().any(|spec| matches!(spec.kind, FindingKind::Health))
    }
}

impl PlanCursor {
    pub fn new(plan: Plan, geometry: Geometry) -> Self {
        let mut verdict_kinds: Vec<(String, usize)> = Vec::new();
        for (index, group) in plan.groups.iter().enumerate() {
            for kind in group.verdict_kinds() {
                verdict_kinds.retain(|(known, _)| known != kind);
                verdict_kinds.push((kind.into(), index));
            }
        }
        Self {
            estimates: plan.groups.iter().map(|group| group.rest(0, &geometry)).collect(),
            verdict_kinds,
            plan,
            geometry,
            index: 0,
            progress: GroupProgress::default(),
            current: None,
            steps_done: 0,
            peaks: Peaks::default(),
            skipped: None,
            departures: Vec::new(),
            output: Vec::new(),
            stated_integrity: false,
            log: Vec::new(),
        }
    }

    /// What those calls gave out is recorded already, and is dropped.
    pub fn replay(&mut self, calls: Vec<CursorCall>) {
        for call in calls {
            match call {
                CursorCall::Next(drive) => drop(self.next(&drive)),
                CursorCall::AddSegment(segment) => self.add_segment(*segment),
                CursorCall::FinishStep { stop, leave_group } => self.finish_step(stop, leave_group),
                CursorCall::Depart(code, message) => self.depart(code, message),
                CursorCall::AddGap => self.add_gap(),
                CursorCall::Abandon(why, drive) => self.abandon(&why, &drive),
            }
            self.log.clear();
            self.output.clear();
        }
        self.stated_integrity = false;
    }

    /// The calls since this was last asked.
    pub fn take_log(&mut self) -> Vec<CursorCall> {
        std::mem::take(&mut self.log)
    }

    /// The current group and those after it.
    pub fn rest(&self) -> Plan {
        Plan { groups: self.plan.groups[self.index..].to_vec(), ..Plan::default() }
    }

    /// The run was cut off here, and no window of rounds may span that.
    pub fn add_gap(&mut self) {
        self.log.push(CursorCall::AddGap);
        let steps = self.group().map_or(1, |group| group.steps.len().max(1));
        self.progress.resumed_round = Some(self.progress.done / steps + 1);
    }

    pub fn group(&self) -> Option<&StepGroup> {
        self.plan.groups.get(self.index)
    }

    /// Whether the plan that is under way has made its file fresh.
    pub fn has_made_fresh_file(&self) -> bool {
        let Some(current) = self.group() else { return false };
        let begun = if self.progress.done > 0 { self.index + 1 } else { self.index };
        let mut groups = self.plan.groups[..begun].iter();
        groups.any(|group| group.plan == current.plan && group.steps.iter().any(|step| step.is_fresh_file))
    }

    /// The kinds of verdict that the rest of the plan asks for.
    pub fn awaited(&self) -> Vec<String> {
        let to_come = self.verdict_kinds.iter().filter(|(_, last)| *last >= self.index);
        to_come.map(|(kind, _)| kind.clone()).collect()
    }

    /// Whether SMART must be read before [`PlanCursor::next`]: to begin a verdict on health, or to give one.
    pub fn needs_smart(&self) -> bool {
        let rest = &self.plan.groups[self.index..];
        if self.steps_done == 0 {
            return rest.iter().any(StepGroup::asks_health);
        }
        if self.progress.end.is_none() {
            return false;
        }
        let without_steps = rest.iter().skip(1).take_while(|group| group.steps.is_empty());
        rest.iter().take(1).chain(without_steps).any(StepGroup::asks_health)
    }

    /// The next step, or `None` when the plan is over.
    pub fn next(&mut self, drive: &DriveEvidence) -> Option<NextStep> {
        self.log.push(CursorCall::Next(drive.clone()));
        loop {
            for departure in self.group()?.departures.clone() {
                self.note_departure(departure);
            }
            if let Some(mut assignment) = self.next_in_group() {
                let Err(label) = self.peaks.set_rates(&mut assignment.step) else {
                    if self.progress.done == 0 {
                        self.output.push(Record::Test(Box::new(charts::test_of(self.group()?, self.index))));
                    }
                    self.current = Some(StepResult::new(assignment.step.clone()));
                    return Some(assignment);
                };
                let message =
                    format!("\"{label}\" gave no figure, so the steps that take a share of it were left out");
                self.note_departure(Finding::departure(Departure::Skipped, message));
                self.progress.end = Some(GroupOutcome::CutShort);
            }
            self.close_group(drive);
        }
    }

    fn next_in_group(&self) -> Option<NextStep> {
        let group = self.group()?;
        if group.steps.is_empty() || self.progress.end.is_some() {
            return None;
        }
        let step = match &group.flow {
            Repetition::Search(search) => search.trial(&group.steps[0], search.next(&self.progress.trials)?),
            _ => group.steps[self.progress.done % group.steps.len()].clone(),
        };
        let repeated = matches!(group.flow, Repetition::Times(_) | Repetition::UntilSteady { .. });
        let place = PlanPosition {
            block: self.index,
            sweep: step.sweep.clone(),
            round: repeated.then_some(self.progress.done / group.steps.len() + 1),
            run: step.run,
            precondition: group.precondition,
            write_cache_off: step.write_cache_off,
        };
        let mut periods: Vec<Nanos> = group.specs.iter().filter_map(FindingSpec::period).collect();
        periods.sort_unstable();
        periods.dedup();
        let write_cache_off = group.write_cache_off || step.write_cache_off;
        Some(NextStep { step, place, periods, write_cache_off })
    }

    pub fn add_segment(&mut self, segment: SegmentResult) {
        self.log.push(CursorCall::AddSegment(Box::new(segment.clone())));
        if let Some(result) = &mut self.current {
            result.add(segment);
        }
    }

    pub fn depart(&mut self, code: Departure, message: impl AsRef<str>) {
        let known = self.departures.len();
        self.note_departure(Finding::departure(code, message.as_ref()));
        if self.departures.len() > known {
            self.log.push(CursorCall::Depart(code, message.as_ref().into()));
        }
    }

    /// Once for each plan.
    fn note_departure(&mut self, mut departure: Finding) {
        departure.plan = self.group().or(self.plan.groups.last()).map(|group| group.plan.clone());
        if !self.departures.contains(&departure) {
            self.departures.push(departure.clone());
            self.output.push(Record::Finding(Box::new(departure)));
        }
    }

    fn has_departed(&self, code: Departure, plan: &str) -> bool {
        self.departures.iter().any(|each| each.code == Some(code) && each.plan.as_deref() == Some(plan))
    }

    fn publish(&mut self, mut finding: Finding) {
        finding.plan = self.group().map(|group| group.plan.clone());
        finding.block = Some(self.index);
        let own = self.departures.iter().filter(|departure| departure.plan == finding.plan);
        let departures: Vec<&str> = own.map(|departure| departure.message.as_str()).collect();
        self.output.push(Record::Finding(Box::new(finding.with("departures", departures))));
    }

    /// Whether a finding has stated the run's integrity since the last call.
    pub fn take_stated_integrity(&mut self) -> bool {
        std::mem::take(&mut self.stated_integrity)
    }

    /// Findings and tracks since the last call.
    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.output)
    }

    /// Ends the step that [`PlanCursor::next`] gave. `leave_group` skips the rest of its group.
    pub fn finish_step(&mut self, stop: SegmentStop, leave_group: bool) {
        self.log.push(CursorCall::FinishStep { stop, leave_group });
        let Some(mut result) = self.current.take() else { return };
        if stop.is_abrupt() && result.totals.span == Nanos::ZERO {
            self.progress.end = Some(GroupOutcome::CutShort);
            return;
        }
        result.close(stop);
        self.steps_done += 1;
        self.peaks.add(&result);
        let label = result.step.label();
        if stop == SegmentStop::Skipped {
            self.note_departure(Finding::departure(
                Departure::Skipped,
                format!("the operator cut \"{label}\" short"),
            ));
            self.skipped.get_or_insert_with(|| label.clone());
        }
        if result.step.until_steady && !stop.is_cut_short() {
            let caveat = load::describe_small_region(&result.step.streams, &self.geometry);
            let finding = findings::steadiness(&label, result.judge.as_ref(), stop, caveat);
            self.publish_steadiness(finding, stop == SegmentStop::Steady);
        }
        let Some(group) = self.plan.groups.get(self.index) else { return };
        let progress = &mut self.progress;
        // Only the drive's own shortfall is a reason not to try higher rates.
        let tells_of_drive = !stop.is_cut_short() && !result.is_spoiled_by_host();
        if result.shortfall().is_none() {
            progress.missed_in_a_row = 0;
        } else if tells_of_drive {
            progress.missed_in_a_row += 1;
        }
        if stop.is_cut_short() {
            progress.spoiled_round = Some(progress.done / group.steps.len() + 1);
        }
        let outrun = group.stop_after_missed.is_some_and(|limit| {
            progress.missed_in_a_row >= limit || (stop == SegmentStop::Backlog && tells_of_drive)
        });
        if let Repetition::Search(search) = &group.flow {
            let value = search.next(&progress.trials).unwrap_or_default();
            let trial = Trial { value, evidence: weigh_trial(group, &result) };
            // Only the best trial's figures are kept, or the last if none has passed.
            if trial.passed() || !progress.trials.iter().any(Trial::passed) {
                progress.rounds = [vec![result]].into();
            }
            progress.trials.push(trial);
        } else {
            match progress.rounds.back_mut() {
                Some(round) if !progress.done.is_multiple_of(group.steps.len()) => round.push(result),
                _ => progress.rounds.push_back(vec![result]),
            }
        }
        progress.done += 1;
        let round_is_over = progress.done.is_multiple_of(group.steps.len());
        if round_is_over && !stop.is_abrupt() && self.end_round() {
            self.progress.end = Some(GroupOutcome::Complete);
        } else if leave_group || stop.is_abrupt() {
            self.progress.end = Some(GroupOutcome::CutShort);
        } else if outrun {
            self.progress.end = Some(GroupOutcome::RatesNotHeld);
        }
    }

    /// A method that does not settle has been departed from, but nothing has failed.
    fn publish_steadiness(&mut self, finding: Finding, reached: bool) {
        if !reached {
            self.note_departure(Finding::departure(Departure::NotSteady, "steady state was not reached"));
        }
        self.publish(finding);
    }

    /// Says whether the group is over.
    fn end_round(&mut self) -> bool {
        let group = &self.plan.groups[self.index];
        let progress = &mut self.progress;
        let rounds_done = progress.done / group.steps.len();
        match &group.flow {
            Repetition::Once => true,
            Repetition::Search(search) => search.next(&progress.trials).is_none(),
            Repetition::Times(times) => {
                progress.rounds = [findings::merged(progress.rounds.make_contiguous())].into();
                rounds_done >= *times as usize
            }
            Repetition::UntilSteady { tracks, max_rounds } => {
                progress.rounds.drain(..progress.rounds.len().saturating_sub(WINDOW));
                let latest = progress.rounds.back().map_or(&[][..], Vec::as_slice);
                let written =
                    latest.iter().map(|result| result.totals.sum(|tally| tally.operations.write.bytes));
                let fills = written.sum::<u64>() as f64 / self.geometry.region.len as f64;
                progress.fills.push(progress.fills.last().copied().unwrap_or(0.0) + fills);
                let mut earlier = std::mem::take(&mut progress.tracks).into_iter();
                for (selector, metric) in tracks {
                    for result in latest {
                        if result.step.action != SegmentKind::Load || !selector.matches(&result.step) {
                            continue;
                        }
                        let mut rounds = earlier.next().map(|track| track.rounds).unwrap_or_default();
                        rounds.push(metric.of(&result.totals).unwrap_or_default());
                        let drift_pct = drift_pct(&rounds, &progress.fills);
                        let track = TrackedMetric::new(load::describe(&result.step.streams), *metric, rounds);
                        progress.tracks.push(TrackedMetric { drift_pct, ..track });
                    }
                }
                self.output.push(Record::Tracks(progress.tracks.clone()));
                let has_had_window = progress.resumed_round.is_none_or(|round| rounds_done >= round + WINDOW);
                (rounds_done >= *max_rounds && has_had_window) || progress.is_steady()
            }
        }
    }

    fn close_group(&mut self, drive: &DriveEvidence) {
        let mut progress = std::mem::take(&mut self.progress);
        let Some(group) = self.group().cloned() else { return };
        let mut results = findings::merged(progress.rounds.make_contiguous());
        let had_cache_on = self.has_departed(Departure::WriteCacheOn, &group.plan)
            && group.steps.iter().any(|step| step.write_cache_off);
        if had_cache_on {
            results.retain(|result| !result.step.write_cache_off);
        }
        let quoted = findings::runs_folded(&results, group.quotes_best);
        match &group.flow {
            Repetition::UntilSteady { .. } if !progress.tracks.is_empty() => {
                let reached = progress.is_steady();
                self.publish_steadiness(
                    findings::rounds(std::mem::take(&mut progress.tracks), reached),
                    reached,
                );
                self.output.push(Record::Tracks(Vec::new()));
            }
            Repetition::Search(search) if !progress.trials.is_empty() => {
                self.publish(search.finding(&progress.trials));
            }
            _ => {}
        }
        // An open sweep has no last step: being outrun is how it ends.
        let ran_out = group.open_ended && progress.end == Some(GroupOutcome::RatesNotHeld);
        let unrun = if ran_out { &[] } else { group.steps.get(progress.done..).unwrap_or_default() };
        let is_repeated = !matches!(group.flow, Repetition::Once);
        for spec in &group.specs {
            let about_whole_run = matches!(spec.kind, FindingKind::Health);
            let missing = match &self.skipped {
                _ if group.left_out => Some("the step that asks for it was left out".to_owned()),
                _ if had_cache_on => {
                    Some("the write cache was not off in the steps that ask for that".to_owned())
                }
                _ if self.has_departed(Departure::NotFresh, &group.plan) => {
                    Some(Departure::NOT_FRESH.to_owned())
                }
                Some(label) if about_whole_run => Some(format!("\"{label}\" was skipped")),
                _ if is_repeated && progress.end != Some(GroupOutcome::Complete) => {
                    Some("the step's repeats were cut short".to_owned())
                }
                _ if about_whole_run && progress.spoiled_round.is_some() => {
                    Some("the step was cut short".to_owned())
                }
                _ => None,
            };
            // A verdict is on every run.
            let results = if spec.is_verdict() { &results } else { &quoted };
            for finding in spec.answer(results, unrun, missing.as_deref(), drive) {
                self.publish(finding);
            }
            self.stated_integrity |= matches!(spec.kind, FindingKind::Integrity);
        }
        self.index += 1;
    }

    /// Ends the plan early. What was measured of the current group is still tabulated.
    pub fn abandon(&mut self, why: &str, drive: &DriveEvidence) {
        self.log.push(CursorCall::Abandon(why.into(), drive.clone()));
        if self.progress.end == Some(GroupOutcome::Complete) {
            self.close_group(drive);
        }
        if self.group().is_none() {
            return;
        }
        self.note_departure(Finding::departure(
            Departure::Unfinished,
            format!("the plan did not run to its end: {why}"),
        ));
        // A script must not take a drive that was never judged for one that passed.
        let awaited = self.awaited();
        if !awaited.is_empty() {
            self.publish(Finding::no_verdict(format!(
                "the plan ended before it had judged: {}",
                awaited.join(", ")
            )));
        }
        let mut results = self.progress.rounds.iter().flatten();
        if results.any(|result| result.totals.span > Nanos::ZERO) {
            self.close_group(drive);
        }
        self.index = self.plan.groups.len();
    }

    pub fn progress(&self) -> Option<PlanProgress> {
        let (mut steps_left, mut rest) = self.group()?.rest(self.progress.done + 1, &self.geometry);
        for (steps, estimate) in &self.estimates[self.index + 1..] {
            steps_left += steps;
            rest = rest.plus(*estimate, 1);
        }
        let step = self.steps_done + 1;
        Some(PlanProgress { title: self.plan.title.clone(), step, steps: step + steps_left, rest })
    }
}

fn drift_pct(rounds: &[f64], fills: &[f64]) -> Option<f64> {
    let mut sums = RoundSums::default();
    for (value, fills) in rounds.iter().zip(fills) {
        sums.push(*value, *fills);
    }
    sums.drift().map(|drift| drift.pct)
}

/// A trial passes if it holds its rates and meets its group's limits.
fn weigh_trial(group: &StepGroup, result: &StepResult) -> Evidence {
    if result.stop.is_cut_short() {
        return Evidence::of_gap("it was cut short");
    }
    let mut evidence = Evidence::default();
    match result.shortfall() {
        Some(shortfall) => evidence.fail(shortfall),
        None => evidence.met(),
    }
    for spec in &group.specs {
        evidence.add(spec.weigh(result).unwrap_or_default());
    }
    if result.host_stopped > Nanos::ZERO && evidence.reason().is_some() {
        evidence.doubt(format!("the host kept iodyno from running for {}", result.host_stopped));
    }
    evidence
}
