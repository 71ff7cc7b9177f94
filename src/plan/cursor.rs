//! Follows a fitted plan: says which step is next, and draws the findings as the results come in.
//!
//! Its caller goes round [`PlanCursor::next`], [`PlanCursor::add_segment`] and [`PlanCursor::finish_step`]. A
//! group's findings are drawn in the `next` that follows its last step, or else by [`PlanCursor::conclude`].
//! It logs each call, and [`PlanCursor::replay`] brings a new cursor to the same place from that log.

use super::departures::Departures;
use super::fills::{self, Fills};
use super::findings::{
    DriveEvidence, FindingKind, FindingSpec, LimitJudge, SegmentResult, StepResult, settling,
};
use super::group::STEADY;
use super::group_run::{GroupOutcome, GroupRun, NextStep};
use super::left_out::LeftOutSteps;
use super::peaks::Peaks;
use super::reordering::Reordering;
use super::rests::Rests;
use super::{Plan, Repetition, Step, StepGroup, charts, work_left};
use crate::figures::StepFigures;
use crate::load::{Geometry, Limit, Region, Stream, WorkAmount};
use crate::record::{
    Departure, Evidence, Finding, Found, HoldState, PlanEstimate, PlanProgress, Purpose, Record, SegmentKind,
    SegmentStop, StepId,
};
use crate::steady::SteadyRule;
use crate::units::{Bytes, Nanos};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const CACHE_NOT_OFF: &str = "the write cache was not off in the steps that ask for that";

/// What the plan does once a step is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sequel {
    /// A dialled load has taken the step's place.
    Replaced,
    /// The step was dialled beside the plan, which was waiting.
    GoesOn,
    NextStep,
    NextGroup,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinishedStep {
    pub id: StepId,
    pub step: Step,
    pub purpose: Purpose,
    pub stop: SegmentStop,
    pub sequel: Sequel,
}

/// A call that changed a cursor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CursorCall {
    Next(DriveEvidence),
    AddSegment(Box<SegmentResult>),
    FinishStep(Box<FinishedStep>),
    Require(Vec<Limit>),
    Depart(Departure, String),
    AddGap {
        keeps_data: bool,
        #[serde(default)]
        time: Nanos,
    },
    Conclude(String, DriveEvidence),
}

pub struct PlanCursor {
    plan: Plan,
    geometry: Geometry,
    /// What each group takes, worked out once.
    estimates: Vec<(usize, PlanEstimate)>,
    /// Each kind of verdict, with the last group that asks for it.
    verdict_kinds: Vec<(String, usize)>,
    /// The place in the plan of the group in hand, which is `None` once the plan is over.
    index: usize,
    run: Option<GroupRun>,
    steps_done: usize,
    /// Those of the steps that are not over.
    segments: BTreeMap<StepId, Vec<SegmentResult>>,
    /// Of the limits on the whole run.
    required: LimitJudge,
    peaks: Peaks,
    departures: Departures,
    /// A step has begun to prepare the drive, or has settled it.
    has_prepared: bool,
    /// The largest block that the latest preparing wrote at random.
    scattered_block: Option<Bytes>,
    /// Since the last purge or trim, if there was one.
    fills: Fills,
    reordering: Reordering,
    rests: Rests,
    is_purged: bool,
    /// Some finding has had a verdict.
    has_judged: bool,
    /// The host took a part of the latest warm-up.
    has_spoiled_warmup: bool,
    /// Those that were measured after such a one.
    cold_steps: BTreeSet<StepId>,
    /// Words for how the latest step ended.
    last_end: &'static str,
    /// The first step that was cut short.
    cut_short: Option<String>,
    output: Vec<Record>,
    log: Vec<CursorCall>,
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
        let mut required = LimitJudge::default();
        required.add_limits(&plan.required, None);
        Self {
            estimates: plan.groups.iter().map(|group| group.rest(0, &geometry)).collect(),
            run: plan.groups.first().cloned().map(GroupRun::new),
            verdict_kinds,
            plan,
            geometry,
            index: 0,
            steps_done: 0,
            segments: BTreeMap::new(),
            required,
            peaks: Peaks::default(),
            departures: Departures::default(),
            has_prepared: false,
            scattered_block: None,
            fills: Fills::default(),
            reordering: Reordering::default(),
            rests: Rests::default(),
            is_purged: false,
            has_judged: false,
            has_spoiled_warmup: false,
            cold_steps: BTreeSet::new(),
            last_end: "",
            cut_short: None,
            output: Vec::new(),
            log: Vec::new(),
        }
    }

    /// What those calls gave out is recorded already, and is dropped.
    pub fn replay(&mut self, calls: Vec<CursorCall>) {
        for call in calls {
            match call {
                CursorCall::Next(drive) => drop(self.next(&drive)),
                CursorCall::AddSegment(segment) => self.add_segment(*segment),
                CursorCall::FinishStep(finished) => self.finish_step(&finished),
                CursorCall::Require(limits) => self.require(&limits),
                CursorCall::Depart(code, message) => self.depart(code, message),
                CursorCall::AddGap { keeps_data, time } => self.add_gap(keeps_data, time),
                CursorCall::Conclude(why, drive) => self.conclude(&why, &drive),
            }
            self.log.clear();
            self.output.clear();
        }
    }

    /// The calls since this was last asked.
    pub fn take_log(&mut self) -> Vec<CursorCall> {
        std::mem::take(&mut self.log)
    }

    /// Findings, tests and tracks since this was last asked.
    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.output)
    }

    /// The group in hand and those after it.
    pub fn rest(&self) -> Plan {
        Plan { groups: self.plan.groups[self.index..].to_vec(), ..Plan::default() }
    }

    /// Where its fio jobs do their I/O. It is empty for any other plan.
    pub fn job_regions(&self) -> Vec<Region> {
        let streams = self.plan.steps().filter(|step| step.is_of_fio).flat_map(|step| &step.streams);
        streams.flat_map(|stream| stream.regions(&self.geometry)).collect()
    }

    pub fn group(&self) -> Option<&StepGroup> {
        self.plan.groups.get(self.index)
    }

    fn plan_name(&self) -> Option<&str> {
        self.group().or(self.plan.groups.last())?.plan_name()
    }

    /// Whether a step that was to prepare the drive did not, or what it did has been undone.
    pub fn is_unprepared(&self) -> bool {
        self.departures.is_unprepared() || self.departures.is_emptied()
    }

    pub fn has_missed_limit(&self) -> bool {
        self.required.has_failed()
    }

    pub fn required_count(&self) -> usize {
        self.required.count()
    }

    /// Whether anything but steady state is to have a verdict.
    fn is_run_judged(&self) -> bool {
        self.verdict_kinds.iter().any(|(kind, _)| kind != STEADY) || self.required.count() > 0
    }

    fn is_rehearsal(&self) -> bool {
        self.departures.find(Departure::Shortened, self.plan_name()).is_some()
    }

    /// Why the run ends, once the plan is over. One with no name goes by its step.
    pub fn describe_end(&self) -> &'static str {
        if self.plan_name().is_some() { "the plan is done" } else { self.last_end }
    }

    /// The kinds of verdict that are still to come.
    pub fn awaited(&self) -> Vec<String> {
        let mut kinds = self.awaited_of_groups();
        if self.required.count() > 0 && !kinds.iter().any(|kind| kind == "limits") {
            kinds.push("limits".into());
        }
        kinds
    }

    fn awaited_of_groups(&self) -> Vec<String> {
        let to_come = self.verdict_kinds.iter().filter(|(_, last)| *last >= self.index);
        to_come.map(|(kind, _)| kind.clone()).collect()
    }

    /// Whether SMART must be read before [`PlanCursor::next`]: to begin a verdict on health, or to give one.
    pub fn needs_smart(&self) -> bool {
        let rest = &self.plan.groups[self.index..];
        if self.steps_done == 0 {
            return rest.iter().any(StepGroup::asks_health);
        }
        if self.run.as_ref().is_none_or(|run| run.end.is_none()) {
            return false;
        }
        let without_steps = rest.iter().skip(1).take_while(|group| group.steps.is_empty());
        rest.iter().take(1).chain(without_steps).any(StepGroup::asks_health)
    }

    pub fn needs_write_levels(&self) -> bool {
        self.group()
            .is_some_and(|group| group.specs.iter().any(|spec| matches!(spec.kind, FindingKind::SlcCache)))
    }

    /// Whether that reading is to have all of the drive's logs.
    pub fn needs_logs(&self) -> bool {
        let mut specs = self.plan.groups[self.index..].iter().flat_map(|group| &group.specs);
        specs.any(|spec| matches!(spec.kind, FindingKind::Logs { .. }))
    }

    /// `None` for a plan with no name, whose one step says it all.
    pub fn progress(&self) -> Option<PlanProgress> {
        let run = self.run.as_ref().filter(|run| run.group.plan_name().is_some())?;
        let (mut steps_left, mut rest) = run.group.rest(run.done + 1, &self.geometry);
        for (steps, estimate) in &self.estimates[self.index + 1..] {
            steps_left += steps;
            rest = rest.plus(*estimate, 1);
        }
        let step = self.steps_done + 1;
        Some(PlanProgress { title: self.plan.title.clone(), step, steps: step + steps_left, rest })
    }

    /// The next step, or `None` when the plan is over.
    pub fn next(&mut self, drive: &DriveEvidence) -> Option<NextStep> {
        self.log.push(CursorCall::Next(drive.clone()));
        loop {
            for departure in self.group()?.departures.clone() {
                self.note(departure);
            }
            let run = self.run.as_mut()?;
            if let Some(mut next) = run.next(self.index, self.index + 1 == self.plan.groups.len()) {
                if let Some(lacking) = self.peaks.lacking(&next.step) {
                    self.departures.leave_unprepared(lacking);
                }
                let Err(label) = self.peaks.set_rates(&mut next.step) else {
                    if run.done == 0 && run.group.plan_name().is_some() {
                        let test = charts::test_of(&run.group, self.index, &self.geometry);
                        self.output.push(Record::Test(Box::new(test)));
                    }
                    return Some(next);
                };
                run.end = Some(GroupOutcome::CutShort);
                let message =
                    format!("\"{label}\" gave no figure, so the steps that take a share of it were left out");
                self.note(Finding::departure(Departure::Skipped, message));
            }
            let run = self.run.as_mut()?;
            let is_cut_short = run.end == Some(GroupOutcome::CutShort);
            let left_out = if is_cut_short { run.steps_not_run() } else { run.group.left_out.take() };
            if let Some(left_out) = left_out {
                self.do_without(&left_out);
            }
            self.close_group(drive);
        }
    }

    /// Whatever the reason that steps are not run, this is what the run then lacks.
    fn do_without(&mut self, left_out: &LeftOutSteps) {
        let words = left_out.describe();
        for step in &left_out.steps {
            self.peaks.add_unmeasured(step);
        }
        if left_out.are_measured || left_out.are_needed {
            self.cut_short.get_or_insert(words.clone());
        }
        if left_out.are_measured {
            self.required.gap(&words);
        }
        if left_out.are_needed {
            self.departures.leave_unprepared(format!("{words}, and the steps after it rest on it"));
        }
        if !left_out.verdicts.is_empty() {
            self.publish(Finding::no_verdict(format!(
                "{words}, so there is no verdict on: {}",
                left_out.verdicts.join(", ")
            )));
        }
    }

    /// From the step that is under way on.
    pub fn require(&mut self, limits: &[Limit]) {
        self.log.push(CursorCall::Require(limits.to_vec()));
        self.required.add_limits(limits, None);
    }

    pub fn depart(&mut self, code: Departure, message: impl AsRef<str>) {
        if self.note(Finding::departure(code, message.as_ref())) {
            self.log.push(CursorCall::Depart(code, message.as_ref().into()));
            // This may come to light only when the cache is put back, after the findings.
            if code == Departure::WriteCacheOn && (self.has_judged || self.is_run_judged()) {
                self.publish(Finding::no_verdict(format!("{CACHE_NOT_OFF}, so there is no verdict")));
            }
        }
    }

    /// Says whether it is news.
    fn note(&mut self, departure: Finding) -> bool {
        let plan = self.plan_name().map(Into::into);
        let Some(departure) = self.departures.note(departure, plan) else { return false };
        self.output.push(Record::Finding(Box::new(departure)));
        true
    }

    fn publish(&mut self, mut finding: Finding) {
        finding.plan = self.plan_name().map(Into::into);
        finding.block = Some(self.index);
        self.has_judged |= finding.verdict().is_some();
        finding.departures = Some(self.departures.messages(self.plan_name()));
        self.output.push(Record::Finding(Box::new(finding)));
    }

    /// The run was cut off here, for `time`. `keeps_data` is false of a target that is new again.
    pub fn add_gap(&mut self, keeps_data: bool, time: Nanos) {
        self.log.push(CursorCall::AddGap { keeps_data, time });
        self.rests.add(time);
        let Some(run) = &mut self.run else { return };
        run.add_gap();
        if keeps_data {
            return;
        }
        self.lose_fresh_file("it was made anew and written out after the gap");
        self.fills = Fills::default();
        if self.has_prepared {
            let message = "not preconditioned: the target was made anew after the gap";
            self.note(Finding::departure(Departure::NotPreconditioned, message));
            self.departures.leave_unprepared(message);
        }
    }

    /// Something besides the plan has written the target. Overwriting can be much faster than a first write.
    fn lose_fresh_file(&mut self, cause: &str) {
        let Some(run) = &self.run else { return };
        let begun = &self.plan.groups[..self.index + usize::from(run.done > 0)];
        let mut own =
            begun.iter().filter(|group| group.plan == run.group.plan).flat_map(|group| &group.steps);
        if own.any(|step| step.is_fresh_file) {
            self.note(Finding::departure(
                Departure::NotFresh,
                format!("the file was no longer fresh, since {cause}"),
            ));
        }
    }

    pub fn add_segment(&mut self, result: SegmentResult) {
        self.log.push(CursorCall::AddSegment(Box::new(result.clone())));
        let segment = result.figures.segment.clone();
        let is_of_method = self.group().is_some_and(|group| group.is_fill_of_method);
        self.rests.add_segment(&result.figures, self.departures.was_interrupted());
        if self.plan.must_stay_full && !is_of_method {
            self.reordering.add(&result.figures);
        }
        if segment.action == SegmentKind::Warmup {
            self.has_spoiled_warmup =
                StepFigures::of([&result.figures]).is_some_and(|figures| figures.is_spoiled_by_host());
            return;
        }
        if std::mem::take(&mut self.has_spoiled_warmup) {
            self.cold_steps.insert(segment.step);
        }
        if segment.purpose == Purpose::Dialled && segment.changes_target() {
            self.lose_fresh_file("the operator's load wrote to it");
            let trims = segment.streams.iter().any(Stream::trims);
            let is_vouched_for = self.group().is_some_and(StepGroup::is_unprepared);
            let undoes_fills = (self.has_prepared || is_vouched_for) && trims;
            let undoes_purge = self.is_purged && self.fills.is_empty();
            let undoes_scatter =
                self.scattered_block.is_some_and(|block| fills::undo_scatter(&segment.streams, block));
            if trims {
                self.fills = Fills::default();
            } else if undoes_scatter
                || segment.streams.iter().any(|stream| stream.writes() && !stream.writes_at_random())
            {
                self.fills.forget_random();
            }
            if segment.place.is_none() && (undoes_fills || undoes_purge || undoes_scatter) {
                self.departures.leave_unprepared("the operator's load undid the preconditioning");
            }
        } else {
            // Rounds that trim or write in order are there to measure that.
            let is_in_rounds =
                self.group().is_some_and(|group| matches!(group.flow, Repetition::UntilSteady { .. }));
            self.fills.add(&result.figures, &self.geometry);
            if !is_in_rounds || segment.action == SegmentKind::Fill {
                self.forget_undone_fills(&segment.streams);
            }
        }
        if segment.prepares() {
            self.take_preparing(&segment.streams);
        }
        self.segments.entry(segment.step).or_default().push(result);
    }

    fn forget_undone_fills(&mut self, streams: &[Stream]) {
        self.fills.forget_ordered();
        if streams.iter().any(Stream::trims) {
            self.fills = Fills::default();
        }
    }

    /// The steps after these streams rest on what they have written.
    fn take_preparing(&mut self, streams: &[Stream]) {
        self.has_prepared = true;
        if streams.iter().any(Stream::changes_target) {
            self.scattered_block = fills::scattered_block(streams);
        }
    }

    pub fn has_left_work(&self, finished: &FinishedStep) -> bool {
        let segments = self.segments.get(&finished.id).map_or(&[][..], Vec::as_slice);
        work_left::has_left_work(finished, segments, &self.geometry)
    }

    pub fn finish_step(&mut self, finished: &FinishedStep) {
        self.log.push(CursorCall::FinishStep(Box::new(finished.clone())));
        let mut result = StepResult::of(finished, self.segments.remove(&finished.id).unwrap_or_default());
        if let Some(result) = &mut result {
            result.rest = self.rests.end_step(result);
        }
        self.reordering.end_step(&finished.step);
        let was_asked_for = match finished.sequel {
            Sequel::GoesOn => false,
            Sequel::Replaced => finished.purpose != Purpose::Dialled && finished.step.has_end(),
            Sequel::NextStep | Sequel::NextGroup => true,
        };
        if was_asked_for {
            self.take_state_of_drive(finished, result.as_ref());
        }
        self.follow_fullness(finished);
        let mut lacking = self.departures.lacking(self.plan_name(), &finished.step);
        let settles_itself =
            self.group().is_some_and(|group| group.settles(std::slice::from_ref(&finished.step)));
        if !settles_itself && self.reordering.has_flattered(&self.geometry) {
            lacking.get_or_insert(
                "writes in order, or larger ones, undid the preconditioning for random writes".into(),
            );
        }

        if self.cold_steps.remove(&finished.id) && finished.step.warmup.is_some() {
            lacking.get_or_insert("the host kept iodyno from running during its warm-up".into());
        }
        self.hold_to_required(finished, result.as_ref(), lacking.as_deref());
        if result.is_none() {
            self.peaks.add_unmeasured(&finished.step);
        }
        if was_asked_for && let Some(finding) = settling::untried_hold(&finished.step, result.as_ref()) {
            self.publish(finding);
        }
        if let Some(result) = &result {
            self.peaks.add(result, lacking.as_deref());
            let was_dialled_away =
                finished.purpose == Purpose::Dialled && finished.sequel != Sequel::NextStep;
            if !was_dialled_away || result.figures.hold != HoldState::Searching {
                self.output.extend(settling::hold(result).map(|finding| Record::Finding(Box::new(finding))));
            }
        }
        let Some(run) = &mut self.run else { return };
        match finished.sequel {
            Sequel::GoesOn => {}
            Sequel::Replaced if result.is_none() && finished.purpose == Purpose::Dialled => {}
            Sequel::Replaced => run.judge(&finished.step, result.as_ref(), lacking.as_deref()),
            Sequel::NextStep | Sequel::NextGroup => {
                self.steps_done += 1;
                if run.is_last_of_round() {
                    // Whoever skips the preconditioning vouches for it.
                    let is_vouched_for = run.group.is_unprepared() && !self.departures.is_unprepared();
                    run.has_fills = is_vouched_for
                        || run.group.steps.iter().all(|step| self.fills.are_enough_for(step, &self.geometry));
                }
                self.last_end = describe_end(finished, result.as_ref());
                let has_ended_round =
                    run.finish_step(finished, result, lacking.as_deref(), self.geometry.region.len);
                if has_ended_round && !run.tracks.is_empty() {
                    self.output.push(Record::Tracks(run.tracks.clone()));
                }
            }
        }
    }

    fn follow_fullness(&mut self, FinishedStep { step, purpose, .. }: &FinishedStep) {
        let empties = step.action == SegmentKind::Purge || step.trims();
        if *purpose != Purpose::Dialled && self.group().is_some_and(|group| group.is_fill_of_method) {
            self.departures.refilled();
            self.reordering = Reordering::default();
        } else if empties && self.plan.must_stay_full {
            self.departures.empty_by(step);
        }
    }

    /// What a step of the plan has left for the later ones to rest on.
    fn take_state_of_drive(&mut self, finished: &FinishedStep, result: Option<&StepResult>) {
        let FinishedStep { step, stop, purpose, .. } = finished;
        let label = step.label();
        // Without its preconditioning, such a load must get past the cliff by itself.
        let prepares_itself =
            step.steady_rule().without_preconditioning().min_fills >= SteadyRule::default().min_fills;
        let mut lacking = self.departures.lacking(self.plan_name(), step).filter(|_| !prepares_itself);
        let is_vouched_for = self.group().is_some_and(StepGroup::is_unprepared);
        if *stop == SegmentStop::Steady
            && !is_vouched_for
            && let Some(why) = self.fills.describe_cold_part(step, &self.geometry)
        {
            self.departures.leave_unprepared(&why);
            lacking = Some(why);
        }
        if *stop == SegmentStop::Skipped {
            self.note(Finding::departure(Departure::Skipped, format!("the operator cut \"{label}\" short")));
        }
        if *stop == SegmentStop::Short {
            self.note(Finding::departure(
                Departure::Unfinished,
                format!("\"{label}\" ended before its work was done"),
            ));
        }
        if stop.is_cut_short() {
            self.cut_short.get_or_insert(format!("\"{label}\" was cut short"));
        }
        let prepares = *purpose == Purpose::Precondition || step.action == SegmentKind::Fill;
        let has_lost_time =
            step.duration.is_some() && result.is_some_and(|result| result.figures.is_spoiled_by_host());
        let keeps_its_work =
            |stream: &Stream| matches!(stream.amount, Some(WorkAmount::Fills(_) | WorkAmount::Passes(_)));
        let is_shortened = self.is_rehearsal()
            && !step.until_steady
            && step.action == SegmentKind::Load
            && step.streams.iter().any(|stream| stream.writes() && !keeps_its_work(stream));
        if (stop.is_cut_short() || has_lost_time || is_shortened) && (prepares || step.until_steady) {
            self.departures
                .leave_unprepared(format!("\"{label}\" was cut short, and the steps after it rest on it"));
        } else if step.action == SegmentKind::Purge {
            self.departures.purged();
            self.fills = Fills::default();
            self.is_purged = true;
        }
        if step.until_steady && step.writes() {
            self.take_preparing(&step.streams);
        }
        if !step.until_steady || (stop.is_cut_short() && !step.must_settle) {
            return;
        }
        match result {
            Some(result) => {
                let finding = settling::steadiness(result, &self.geometry);
                self.publish_settling(finding, step.must_settle.then_some(*stop), &[result], lacking);
            }
            None => self.publish(Finding::no_verdict(format!("\"{label}\" was to settle, and was not run"))),
        }
    }

    /// `must_settle` is how the step ended, if it fails by giving up. Its own duration ending it decides nothing.
    fn publish_settling(
        &mut self,
        mut finding: Finding,
        must_settle: Option<SegmentStop>,
        settled: &[&StepResult],
        lacking: Option<String>,
    ) {
        const NOT_STEADY: &str = "steady state was not reached";
        let is_reached = matches!(finding.found, Found::Steady { reached: true, .. });
        if !is_reached {
            self.note(Finding::departure(Departure::NotSteady, NOT_STEADY));
            self.departures.leave_unprepared(NOT_STEADY);
        }
        for result in settled {
            self.reordering.settle(&result.step.streams);
        }

        let is_run_judged = self.is_run_judged();
        let settling_count: usize = self.plan.groups.iter().map(StepGroup::settling_count).sum();
        let has_other_settling = settling_count > usize::from(must_settle.is_some());
        let is_rehearsal = self.is_rehearsal();
        let blank_reads = settled.iter().find_map(|result| result.describe_blank_reads());
        let cache_on = self.group().and_then(|group| self.describe_cache_on(group));
        let not_as_asked = blank_reads.or(cache_on).or(lacking);
        let evidence = match must_settle {
            _ if is_reached
                && let Some(why) = settled.iter().find_map(|result| result.why_another_load()) =>
            {
                finding.message += &format!("; but {why}");
                Evidence::of_gap(why)
            }
            _ if is_reached && let Some(why) = not_as_asked => {
                finding.message += &format!("; but {why}");
                if must_settle.is_none() && !is_run_judged {
                    return self.publish(finding);
                }
                Evidence::of_gap(why)
            }
            _ if is_reached => Evidence::of_success(),
            Some(SegmentStop::GaveUp) => Evidence::of_failure(NOT_STEADY),
            Some(SegmentStop::Finished) | None if !(is_run_judged || has_other_settling) || is_rehearsal => {
                return self.publish(finding);
            }
            _ => Evidence::of_gap(NOT_STEADY),
        };
        self.publish(finding.judged(&evidence));
    }

    fn hold_to_required(
        &mut self,
        finished: &FinishedStep,
        result: Option<&StepResult>,
        lacking: Option<&str>,
    ) {
        let is_measured = matches!(finished.purpose, Purpose::Measure | Purpose::Dialled);
        if !is_measured || self.required.count() == 0 {
            return;
        }
        let is_load = finished.step.is_held_to_required();
        match result {
            _ if !is_load && !finished.stop.is_cut_short() => {}
            _ if !is_load => self.required.gap(format!("\"{}\" was cut short", finished.step.label())),
            Some(result)
                if finished.purpose == Purpose::Measure
                    && self.run.as_ref().is_some_and(|run| run.is_beyond_drive(result)) => {}
            Some(result) => drop(self.required.add(result, lacking)),
            None if finished.purpose == Purpose::Dialled => {}
            None => self.required.gap(format!("\"{}\" was not run", finished.step.label())),
        }
    }

    fn describe_cache_on(&self, group: &StepGroup) -> Option<String> {
        self.departures.find(Departure::WriteCacheOn, self.plan_name())?;
        let asks_cache_off = group.write_cache_off || group.steps.iter().any(|step| step.write_cache_off);
        asks_cache_off.then(|| CACHE_NOT_OFF.into())
    }

    fn close_group(&mut self, drive: &DriveEvidence) {
        let Some(mut run) = self.run.take() else { return };
        if matches!(run.group.flow, Repetition::UntilSteady { .. }) {
            self.forget_undone_fills(&run.group.streams());
        }
        match run.flow_finding() {
            Some(mut finding) if finding.is_about_steady_state() => {
                settling::add_small_region(&mut finding, &run.group.streams(), &self.geometry);
                let stop = if run.end == Some(GroupOutcome::Complete) {
                    SegmentStop::GaveUp
                } else {
                    SegmentStop::Skipped
                };
                let must_settle = run.group.steps.iter().any(|step| step.must_settle);
                let lacking =
                    run.group.steps.iter().find_map(|step| self.departures.lacking(self.plan_name(), step));

                self.publish_settling(finding, must_settle.then_some(stop), &run.last_window(), lacking);
                self.output.push(Record::Tracks(Vec::new()));
                if run.group.steps.iter().any(Step::writes) {
                    self.take_preparing(&run.group.streams());
                }
            }
            Some(finding) => self.publish(finding),
            None => {}
        }
        let mut missing = self.departures.find(Departure::NotFresh, self.plan_name()).map(str::to_owned);
        if let Some(why) = self.describe_cache_on(&run.group) {
            run.drop_cache_off_results();
            missing = Some(why);
        }

        if run.group.purpose() == Purpose::Measure
            && !run.group.is_stand_in
            && let Some(why) = missing.clone().or_else(|| run.shortcoming(|_| true))
        {
            self.required.gap(why);
        }
        let missing_for = |spec: &FindingSpec| match spec.kind {
            FindingKind::Health | FindingKind::Logs { .. } => missing.clone().or(self.cut_short.clone()),
            _ => missing.clone(),
        };
        for finding in run.findings(missing_for, drive, &self.geometry) {
            self.publish(finding);
        }
        self.index += 1;
        self.run = self.group().cloned().map(GroupRun::new);
    }

    /// Draws the last findings. `why` the run ended matters if the plan is not over.
    pub fn conclude(&mut self, why: &str, drive: &DriveEvidence) {
        self.log.push(CursorCall::Conclude(why.into(), drive.clone()));
        if self.run.as_ref().is_some_and(|run| run.end == Some(GroupOutcome::Complete)) {
            self.close_group(drive);
        }
        let mut missing = Evidence::default();
        if let Some(run) = &self.run {
            let has_results = run.has_results();
            let unfinished = format!("the run did not reach its end: {why}");
            self.note(Finding::departure(Departure::Unfinished, &unfinished));
            missing.gap(unfinished);
            // A script must not take a drive that was never judged for one that passed.
            let awaited = self.awaited_of_groups();
            if !awaited.is_empty() {
                self.publish(Finding::no_verdict(format!(
                    "the run ended before it had judged: {}",
                    awaited.join(", ")
                )));
            }
            // What was measured of the group in hand is still tabulated.
            if has_results {
                self.close_group(drive);
            }
        }
        self.index = self.plan.groups.len();
        self.run = None;
        if self.required.count() > 0 {
            let finding = std::mem::take(&mut self.required).finding(missing);
            self.has_judged |= finding.verdict().is_some();
            self.output.push(Record::Finding(Box::new(finding)));
        }
    }
}

fn describe_end(FinishedStep { step, stop, .. }: &FinishedStep, result: Option<&StepResult>) -> &'static str {
    let span = result.map(|result| result.figures.totals.span);
    match stop {
        SegmentStop::Steady => "steady state was reached",
        SegmentStop::GaveUp => "steady state was not reached",
        _ if step.replay().is_some() && (step.duration.is_none() || span < step.duration) => {
            "the trace is over"
        }
        _ => "its duration is over",
    }
}
