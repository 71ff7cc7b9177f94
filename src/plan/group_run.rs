//! One group of steps as it runs: which of them is next, when it is over, and what its findings come to.

use super::findings::{DriveEvidence, FindingSpec, LimitJudge, Point, StepResult, settling};
use super::ladders::Ladders;
use super::left_out::LeftOutSteps;
use super::search::{Search, Trial, best_of};
use super::{FinishedStep, Repetition, Sequel, Step, StepGroup};
use crate::load::{self, Operation};
use crate::record::{Departure, Evidence, Finding, PlanPosition, Purpose, SegmentKind, TrackedMetric};
use crate::steady::{FILLS_FOR_DRIFT, RoundSums, Steadiness, SteadyRule, WINDOW};
use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A step to run now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextStep {
    pub step: Step,
    pub purpose: Purpose,
    /// `None` for a dialled load for which the plan waits.
    pub place: Option<PlanPosition>,
    /// Figures are wanted for each stretch of these lengths.
    pub periods: Vec<Nanos>,
    pub write_cache_off: bool,
    /// The run is sure to end with it.
    pub is_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupOutcome {
    Complete,
    CutShort,
}

#[derive(Default)]
pub struct GroupRun {
    pub group: StepGroup,
    /// Steps that are over, in all rounds.
    pub done: usize,
    pub end: Option<GroupOutcome>,
    pub tracks: Vec<TrackedMetric>,
    /// Every run of each step, under the step's place in the group.
    results: BTreeMap<usize, Vec<StepResult>>,
    /// One for each of the group's findings.
    judges: Vec<LimitJudge>,
    trials: Vec<Trial>,
    /// What they rested on, and was not so.
    search_lacks: Option<String>,
    /// Times the rounds had written the region, after each of them.
    fills: Vec<f64>,
    /// Of each round, whatever is tracked.
    write_speeds: RoundSums,
    /// The latest round, from 1, in which a step was cut short.
    spoiled_round: Option<usize>,
    /// The latest that had a pause, a dial or a gap.
    resumed_round: Option<usize>,
    ladders: Ladders,
    /// The rungs of a ladder with a last rung that were not run, since a lower one was not held.
    passed_over: Vec<Step>,
    /// The plan has written as much as its steps need before they can be steady.
    pub has_fills: bool,
}

impl GroupRun {
    pub fn new(group: StepGroup) -> Self {
        Self { judges: group.specs.iter().map(FindingSpec::judge).collect(), group, ..Self::default() }
    }

    /// Of the step in hand, in the group.
    fn place(&self) -> usize {
        self.done % self.group.steps.len()
    }

    /// The one that is under way, from 1.
    fn round(&self) -> usize {
        self.done / self.group.steps.len().max(1) + 1
    }

    /// Whether the step in hand may be the last of a round that is judged for steady state.
    pub fn is_last_of_round(&self) -> bool {
        let is_last =
            (self.done + 1).is_multiple_of(self.group.steps.len()) || self.group.stop_after_missed.is_some();
        is_last && matches!(self.group.flow, Repetition::UntilSteady { .. })
    }

    pub fn has_results(&self) -> bool {
        !self.results.is_empty()
    }

    /// The load was broken off here, and no window of rounds may span that.
    pub fn add_gap(&mut self) {
        self.resumed_round = Some(self.round());
    }

    /// `block` is its place in the plan.
    pub fn next(&self, block: usize, is_last_group: bool) -> Option<NextStep> {
        let group = &self.group;
        if group.steps.is_empty() || self.end.is_some() {
            return None;
        }
        let step = match &group.flow {
            Repetition::Search(search) => search.trial(&group.steps[0], search.next(&self.trials)?),
            _ => group.steps[self.place()].clone(),
        };
        let is_repeated = matches!(group.flow, Repetition::Times(_) | Repetition::UntilSteady { .. });
        let place = PlanPosition {
            block,
            sweep: step.sweep.clone(),
            round: is_repeated.then(|| self.round()),
            run: step.run,
            precondition: group.precondition,
            write_cache_off: step.write_cache_off,
        };
        let mut periods: Vec<Nanos> = group.specs.iter().filter_map(FindingSpec::period).collect();
        periods.sort_unstable();
        periods.dedup();
        Some(NextStep {
            purpose: group.purpose(),
            place: Some(place),
            periods,
            write_cache_off: group.write_cache_off || step.write_cache_off,
            is_last: is_last_group
                && matches!(group.flow, Repetition::Once)
                && self.done + 1 == group.steps.len(),
            step,
        })
    }

    /// An open ladder ends with rungs that miss their rate, and no limit is about those.
    pub fn is_beyond_drive(&self, result: &StepResult) -> bool {
        let figures = &result.figures;
        self.group.open_ended
            && figures.missed_load().is_some()
            && !figures.is_cut_short()
            && !figures.is_spoiled_by_host()
    }

    /// Holds a step to the group's limits. Without a result, it was not measured.
    pub fn judge(&mut self, step: &Step, result: Option<&StepResult>, lacking: Option<&str>) {
        let is_beyond_drive = result.is_some_and(|result| self.is_beyond_drive(result));
        self.judge_rung(step, result, lacking, is_beyond_drive);
    }

    /// A rung that is beyond the drive is spared the limits on its whole ladder, but not one that names it.
    fn judge_rung(
        &mut self,
        step: &Step,
        result: Option<&StepResult>,
        lacking: Option<&str>,
        is_beyond_drive: bool,
    ) {
        let lowest = self.group.steps.iter().find(|rung| is_beyond_drive && rung.ladder == step.ladder);
        for (spec, judge) in self.group.specs.iter().zip(&mut self.judges) {
            if !spec.covers(step) || lowest.is_some_and(|lowest| spec.covers(lowest)) {
                continue;
            }
            match result {
                Some(result) => drop(judge.add(result, lacking)),
                None => judge.gap(format!("\"{}\" was not run", step.label())),
            }
        }
    }

    /// The group's findings are on its best trial alone, or on its last if none has passed.
    fn add_trial(&mut self, search: Search, step: &Step, result: Option<StepResult>, lacking: Option<&str>) {
        let value = search.next(&self.trials).unwrap_or_default();
        let new_judges = self.group.specs.iter().map(FindingSpec::judge).collect();
        let earlier_judges = std::mem::replace(&mut self.judges, new_judges);
        // The search goes on as usual, though its answer will not count.
        self.search_lacks = self.search_lacks.take().or(lacking.map(Into::into));
        self.judge(step, result.as_ref(), None);
        let mut of_limits = Evidence::default();
        let mut of_all_limits = Evidence::default();
        for spec in self.group.specs.iter().filter(|spec| spec.covers(step)) {
            if let Some(result) = &result {
                of_limits.add(spec.judge().of_overload(step, &search.raised(step)).add(result, None));
                of_all_limits.add(spec.judge().add(result, None));
            }
        }
        let mut trial = Trial::new(value, result.as_ref(), of_limits, of_all_limits);
        if let Some(result) = &result {
            search.weigh_depth(&mut trial, result);
        }
        let has_passed = trial.passed();
        self.trials.push(trial);
        if has_passed || best_of(&self.trials).is_none() {
            self.results = result.into_iter().map(|result| (0, vec![result])).collect();
        } else {
            self.judges = earlier_judges;
        }
    }

    /// Ends the step that [`GroupRun::next`] gave, and says whether a round ended with it.
    pub fn finish_step(
        &mut self,
        finished: &FinishedStep,
        result: Option<StepResult>,
        lacking: Option<&str>,
        region_bytes: u64,
    ) -> bool {
        let stop = finished.stop;
        let is_cut_short = stop.is_cut_short() || (result.is_none() && finished.step.action.is_measured());
        if is_cut_short {
            self.spoiled_round = Some(self.round());
        }
        if result.as_ref().is_some_and(|result| result.figures.segments.len() > 1) {
            self.add_gap();
        }
        if let (Some(most_missed), Some(result)) = (self.group.stop_after_missed, &result) {
            self.ladders.add(self.group.steps[self.place()].ladder, result, most_missed);
        }
        if let Repetition::Search(search) = self.group.flow {
            self.add_trial(search, &finished.step, result, lacking);
        } else {
            self.judge(&finished.step, result.as_ref(), lacking);
            if let Some(mut result) = result {
                result.periods.clear();
                let earlier_runs = result.step.run.map_or(0, |run| run as usize - 1);
                let place = self.place().saturating_sub(earlier_runs);
                self.results.entry(place).or_default().push(result);
            }
        }
        self.done += 1;
        self.pass_over_outrun_rungs();
        let has_ended_round = self.done.is_multiple_of(self.group.steps.len()) && !stop.is_abrupt();
        if has_ended_round && self.end_round(region_bytes) {
            self.end = Some(GroupOutcome::Complete);
        } else if finished.sequel == Sequel::NextGroup || stop.is_abrupt() {
            self.end = Some(GroupOutcome::CutShort);
        }
        has_ended_round
    }

    fn pass_over_outrun_rungs(&mut self) {
        while self.group.stop_after_missed.is_some() && !self.done.is_multiple_of(self.group.steps.len()) {
            let step = self.group.steps[self.place()].clone();
            if !self.ladders.is_outrun(step.ladder) {
                return;
            }
            // An open ladder has no last rung: being outrun is how it ends.
            if self.group.open_ended {
                self.judge_rung(&step, None, None, true);
            } else {
                self.passed_over.push(step);
            }
            self.done += 1;
        }
    }

    /// Says whether the group is over.
    fn end_round(&mut self, region_bytes: u64) -> bool {
        let rounds_done = self.done / self.group.steps.len();
        self.ladders.end_round();
        match &self.group.flow {
            Repetition::Once => true,
            Repetition::Search(search) => search.next(&self.trials).is_none(),
            Repetition::Times(times) => rounds_done >= *times as usize,
            &Repetition::UntilSteady { max_rounds, .. } => {
                let written_bytes: u64 = self.results.values().flatten().map(StepResult::written_bytes).sum();
                let fills = written_bytes as f64 / region_bytes as f64;
                let latest = self.results.values().filter_map(|results| results.last());
                self.write_speeds.push(
                    latest
                        .map(|result| result.figures.totals.of_operation(Operation::Write).bytes_per_s())
                        .sum(),
                    fills,
                );
                self.fills.push(fills);
                self.tracks = self.tracks_so_far(rounds_done);
                let has_had_window = self.resumed_round.is_none_or(|round| rounds_done >= round + WINDOW);
                (rounds_done >= max_rounds && has_had_window) || self.steadiness() != Steadiness::Unsteady
            }
        }
    }

    fn tracks_so_far(&self, rounds_done: usize) -> Vec<TrackedMetric> {
        let Repetition::UntilSteady { tracks: asked, .. } = &self.group.flow else { return Vec::new() };
        let mut tracks = Vec::new();
        for (selector, metric) in asked {
            for results in self.results.values() {
                let step = &results[0].step;
                if step.action != SegmentKind::Load || !step.is_taken_by(selector) {
                    continue;
                }
                let mut sums = RoundSums::default();
                let mut rounds = vec![0.0; rounds_done];
                for figures in results.iter().map(|result| &result.figures) {
                    let round = figures.first.place.as_ref().and_then(|place| place.round).unwrap_or(1);
                    rounds[round - 1] = metric.of(figures.quoted()).unwrap_or_default();
                }
                for (value, fills) in rounds.iter().zip(&self.fills) {
                    sums.push(*value, *fills);
                }
                let drift_pct = sums.drift().map(|drift| drift.pct);
                tracks.push(TrackedMetric {
                    drift_pct,
                    ..TrackedMetric::new(load::describe(&step.streams), *metric, rounds)
                });
            }
        }
        tracks
    }

    /// Of its rounds.
    fn steadiness(&self) -> Steadiness {
        let has_whole_window =
            self.spoiled_round.max(self.resumed_round).is_none_or(|round| round + WINDOW <= self.fills.len());
        if !has_whole_window || self.tracks.is_empty() || !self.tracks.iter().all(TrackedMetric::is_steady) {
            return Steadiness::Unsteady;
        }
        // A drive is also flat before its cliff.
        let fills = self.fills.last().copied().unwrap_or_default();
        let is_rehearsal =
            self.group.has_departure(Departure::Shortened) && self.group.steps.iter().any(Step::writes);
        let time =
            self.results.values().flatten().fold(Nanos::ZERO, |sum, result| sum + result.figures.totals.span);
        let is_too_early = self.group.steps.iter().any(|step| time < step.rule.min_duration);
        if !self.has_fills || is_too_early || self.may_be_drifting() {
            Steadiness::Unsteady
        } else if is_rehearsal && fills < SteadyRule::default().min_fills {
            Steadiness::OnlyFlat
        } else {
            Steadiness::Steady
        }
    }

    /// That of its writers.
    fn drift_rule(&self) -> Option<SteadyRule> {
        self.group.steps.iter().find(|step| step.writes()).map(|step| step.rule)
    }

    /// As for a segment, a speed's drift is waited for where a fill is, and is judged wherever it is known.
    fn may_be_drifting(&self) -> bool {
        let Some(SteadyRule { max_drift: Some(limit), min_fills, .. }) = self.drift_rule() else {
            return false;
        };
        let of_speeds =
            self.tracks.iter().filter(|track| track.metric.is_speed()).map(|track| track.drift_pct);
        let mut drifts = of_speeds.chain([self.write_speeds.drift().map(|drift| drift.pct)]);
        drifts.any(|drift_pct| drift_pct.map_or(min_fills >= FILLS_FOR_DRIFT, |pct| pct.abs() > limit.0))
    }

    /// What its rounds or its search came to.
    pub fn flow_finding(&self) -> Option<Finding> {
        match &self.group.flow {
            Repetition::UntilSteady { .. } if !self.tracks.is_empty() => Some(settling::rounds(
                self.tracks.clone(),
                self.steadiness(),
                self.drift_rule().and_then(|rule| rule.max_drift),
            )),
            Repetition::Search(search) if !self.trials.is_empty() => {
                Some(search.finding(&self.trials, self.search_lacks.as_deref()))
            }
            _ => None,
        }
    }

    /// The steps in the last window of its rounds. The tracked ones are steady only under what the others did.
    pub fn last_window(&self) -> Vec<&StepResult> {
        self.results.values().flat_map(|results| results.iter().rev().take(WINDOW)).collect()
    }

    /// What a group that was cut short has still not run.
    pub fn steps_not_run(&self) -> Option<LeftOutSteps> {
        let group = &self.group;
        let done = if matches!(group.flow, Repetition::Once) { self.done } else { 0 };
        let steps = group.steps.iter().skip(done).cloned().collect();
        // Rounds or a search that have begun give their own verdict.
        let flow = if self.flow_finding().is_some() { &Repetition::Once } else { &group.flow };
        LeftOutSteps::of(group, steps, flow, "was skipped")
    }

    /// How it fell short of running the steps that `is_wanted` takes.
    pub fn shortcoming(&self, is_wanted: impl Fn(&Step) -> bool) -> Option<String> {
        if self.group.is_stand_in {
            return Some("the step that asks for it was left out".into());
        }
        if !matches!(self.group.flow, Repetition::Once) && self.end != Some(GroupOutcome::Complete) {
            return Some("the step's repeats were cut short".into());
        }
        if self.group.open_ended
            && let Some(missed) = self.ladders.missed_below_top()
        {
            return Some(missed);
        }
        if matches!(self.group.flow, Repetition::UntilSteady { .. })
            && self.steadiness() != Steadiness::Steady
        {
            return Some("its rounds did not reach steady state".into());
        }
        let unrun = self
            .passed_over
            .iter()
            .chain(self.group.steps.iter().skip(self.done))
            .find(|step| is_wanted(step))?;
        Some(format!("\"{}\" was not run", unrun.label()))
    }

    /// Leaves out the results of the steps that were to have the write cache off.
    pub fn drop_cache_off_results(&mut self) {
        self.results.retain(|_, results| !results[0].step.write_cache_off);
    }

    /// `missing` says what else a finding lacks.
    pub fn findings(
        mut self,
        missing: impl Fn(&FindingSpec) -> Option<String>,
        drive: &DriveEvidence,
        geometry: &load::Geometry,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (spec, judge) in self.group.specs.iter().zip(std::mem::take(&mut self.judges)) {
            let why = missing(spec).or(self.search_lacks.clone());
            let why = why.or_else(|| self.shortcoming(|step| spec.covers(step)));
            let evidence = why.map(Evidence::of_gap).unwrap_or_default();
            let mut points = Vec::new();
            for results in self.results.values().filter(|results| spec.covers(&results[0].step)) {
                points.push(Point::of(results, self.group.quote(), spec.stream.as_deref()));
            }
            findings.extend(spec.answer(&points, judge, evidence, drive, geometry));
        }
        findings
    }
}
