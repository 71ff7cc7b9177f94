//! What one target's run is judged by: its plan, the operator's requirements, and a steady state that was asked for.

use super::conclusions::PendingSteadyVerdict;
use super::sequencer::{SegmentControl, SegmentPurpose, Sequencer, StopReason};
use crate::load::Geometry;
use crate::plan::{PlanCursor, RequirementJudge, SegmentResult, Step, StepGroup};
use crate::record::{Departure, Finding, PlanProgress, Record, Segment, SegmentStop};
use crate::steady::SteadyRule;

pub struct Criteria {
    /// `None` for a run without a plan.
    pub cursor: Option<PlanCursor>,
    pub requirements: RequirementJudge,
    pub steady_verdict: Option<PendingSteadyVerdict>,
    /// A step of it was cut short, or what it wrote did not outlast a gap.
    pub has_lost_preconditioning: bool,
}

impl Criteria {
    pub fn new(cursor: Option<PlanCursor>, requirements: RequirementJudge, sequencer: &Sequencer) -> Self {
        let steady_verdict = sequencer.own_load().and_then(PendingSteadyVerdict::of);
        Self { cursor, requirements, steady_verdict, has_lost_preconditioning: false }
    }

    fn group(&self) -> Option<&StepGroup> {
        self.cursor.as_ref()?.group()
    }

    fn is_held_to_requirements(&self) -> bool {
        self.group().is_some_and(StepGroup::is_held_to_requirements)
    }

    pub fn is_unprepared(&self) -> bool {
        self.group().is_some_and(StepGroup::is_unprepared)
    }

    pub fn is_telemetry_off(&self) -> bool {
        self.group().is_some_and(|group| group.telemetry_off)
    }

    pub fn needs_smart(&self) -> bool {
        self.cursor.as_ref().is_some_and(PlanCursor::needs_smart)
    }

    pub fn progress(&self) -> Option<PlanProgress> {
        self.cursor.as_ref()?.progress()
    }

    pub fn steady_rule(&self, step: &Step) -> SteadyRule {
        let rule = step.steady_rule();
        if self.has_lost_preconditioning { rule.without_preconditioning() } else { rule }
    }

    /// Only a plan has a method to depart from.
    pub fn depart(&mut self, code: Departure, message: impl AsRef<str>) {
        if let Some(cursor) = &mut self.cursor {
            cursor.depart(code, message);
        }
    }

    /// Something besides the plan has written the target. Overwriting can be much faster than a first write.
    pub fn lose_fresh_file(&mut self, cause: &str) {
        if self.cursor.as_ref().is_some_and(PlanCursor::has_made_fresh_file) {
            self.depart(Departure::NotFresh, format!("{}, since {cause}", Departure::NOT_FRESH));
            self.requirements.add_gap(Departure::NOT_FRESH);
        }
    }

    /// `--until-steady` is about the operator's load that ran last.
    pub fn add_steadiness(&mut self, segment: &Segment, result: &SegmentResult, geometry: &Geometry) {
        if let Some(verdict) = &mut self.steady_verdict {
            verdict.segment_ended(segment, result.judge.clone(), geometry);
        }
    }

    pub fn add_segment(
        &mut self,
        segment: &SegmentControl,
        power_state: Option<u8>,
        result: SegmentResult,
        sequencer: &Sequencer,
    ) {
        match segment.purpose {
            SegmentPurpose::Step => {
                if self.is_held_to_requirements() {
                    self.requirements.add_plan_segment(&segment.step, &result);
                }
                if let Some(cursor) = &mut self.cursor {
                    cursor.add_segment(result);
                }
            }
            SegmentPurpose::Manual => {
                self.requirements.add_manual_segment(&segment.step, power_state, &result);
                if segment.step.intent().is_some() {
                    self.lose_fresh_file("the operator's load wrote to it");
                }
            }
            SegmentPurpose::Pause if !sequencer.has_plan() && sequencer.deadline().is_some() => {
                let gap = format!("a pause took {} of the run's duration", result.totals.span);
                self.requirements.add_gap(&gap);
            }
            _ => {}
        }
    }

    pub fn finish_step(&mut self, step: &Step, stop: SegmentStop, leave_sweep: bool) {
        if stop.is_cut_short() && self.group().is_some_and(|group| group.precondition) {
            self.has_lost_preconditioning = true;
        }
        if self.is_held_to_requirements() {
            let is_rung = self.group().is_some_and(|group| group.open_ended);
            self.requirements.finish_plan_step(step, stop, is_rung);
        }
        if let Some(cursor) = &mut self.cursor {
            cursor.finish_step(stop, leave_sweep);
        }
    }

    pub fn take_plan_records(&mut self) -> Vec<Record> {
        self.cursor.as_mut().map(PlanCursor::take_records).unwrap_or_default()
    }

    /// The verdicts on the steady state and the requirements, for a run that has ended.
    pub fn take_verdicts(&mut self, reason: &StopReason, is_cut_short: bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(verdict) = self.steady_verdict.take() {
            findings.push(verdict.finding(reason));
        }
        let why = reason.to_string();
        let requirements = std::mem::take(&mut self.requirements);
        findings.extend(requirements.finding(is_cut_short.then_some(&why)));
        findings
    }

    /// The kinds of the verdicts that are still to come.
    pub fn awaited(&self, is_verifying: bool) -> Vec<String> {
        let mut kinds = self.cursor.as_ref().map(PlanCursor::awaited).unwrap_or_default();
        if self.steady_verdict.is_some() {
            kinds.push("steady".into());
        }
        if self.requirements.is_asked() && !kinds.iter().any(|kind| kind == "limits") {
            kinds.push("limits".into());
        }
        if is_verifying && !kinds.iter().any(|kind| kind == "integrity") {
            kinds.push("integrity".into());
        }
        kinds
    }
}
