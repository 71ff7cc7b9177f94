//! Decides what one target does next: which segment begins, when it ends, and when the run is over.
//!
//! It is a pure state machine. [`Sequencer::handle`] takes an [`Event`] and the time, and gives [`Action`]s for
//! somebody else to carry out. It has no clock, file or thread, and all of its state can be saved.
//!
//! Whenever nothing is running, [`Sequencer::go_on`] looks at that state afresh. So an operator's key needs only to
//! change the state and stop the load, whatever phase it finds.

mod messages;
mod step;
mod stop_reason;

pub use messages::{
    Preconditions, ReadBack, SegmentCut, SegmentPurpose, SegmentSpec, SequencerAction, SequencerEvent,
};
pub use stop_reason::StopReason;

use super::threads::ThreadChoice;
use crate::engine::{EndedBy, ResumePoint};
use crate::load::{self, Replay, Stream};
use crate::plan::Step;
use crate::record::{self, Departure, EventKind, SegmentId, SegmentStop, TargetRunMode};
use crate::trace::TracePlace;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use step::{StepProgress, thread_trial_for};

/// Segments that may be replaced and still have I/Os in flight. Past this, a new load waits for them.
const OPEN_LIMIT: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// For its turn.
    Waiting,
    ChoosingStep,
    ChoosingReadBack,
    Preparing(Preconditions),
    Starting(Box<SegmentControl>),
    /// The last of the open segments is issuing.
    Running,
    /// No open segment issues any more.
    Draining,
    Closing,
    Done,
}

/// A segment that has begun, and whose I/Os are not all in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentControl {
    pub id: SegmentId,
    pub purpose: SegmentPurpose,
    pub step: Step,
    start: Nanos,
    duration: Option<Nanos>,
    /// When its time is up.
    until: Option<Nanos>,
    /// That time is the end of the whole run, and not its own.
    ends_run: bool,
    /// Why it was told to end.
    stop: Option<SegmentStop>,
}

impl SegmentControl {
    fn has_workers(&self) -> bool {
        !self.step.streams.is_empty() || self.step.action == record::SegmentKind::Watch
    }

    fn is_cut_by_deadline(&self, now: Nanos, ended_by: EndedBy) -> bool {
        self.ends_run && ended_by != EndedBy::Work && self.until.is_some_and(|until| now >= until)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum ReadBackState {
    NotOwed,
    Owed,
    Reading(Box<ReadBack>, ResumePoint),
}

/// How long the I/Os in flight are worth waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DrainTimeout {
    /// The segment has a time of its own, or an operator to end it.
    #[default]
    Unlimited,
    /// The segment ends only by its work, which a drive that hangs would never finish.
    ForWork,
    MidRun,
    AtEnd,
    Hurried,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sequencer {
    phase: Phase,
    has_plan: bool,
    /// The operator has taken the dials from the plan.
    overridden: bool,
    paused: bool,
    /// The load on the dials.
    manual: Step,
    /// How far its trace has been played.
    #[serde(default)]
    replayed: TracePlace,
    #[serde(default)]
    has_found_threads: bool,
    /// The load for which the plan only prepares the drive. The run's duration is its own.
    after_plan: Option<Step>,
    step: Option<StepProgress>,
    read_back: ReadBackState,
    /// These two are the latest step's, and hold through pauses and dials.
    write_cache_off: bool,
    power_state: Option<u8>,
    /// Oldest first.
    open: Vec<SegmentControl>,
    duration: Option<Nanos>,
    /// Known once the first segment has begun.
    deadline: Option<Nanos>,
    ending: Option<StopReason>,
    /// When it was told to end at once.
    hurried_since: Option<Nanos>,
}

impl Sequencer {
    /// With a plan, `manual` is only where the dials start from.
    pub fn new(manual: Step, has_plan: bool, duration: Option<Nanos>) -> Self {
        Self {
            phase: Phase::Waiting,
            has_plan,
            overridden: false,
            paused: false,
            manual: Step { read_back: !has_plan, ..manual },
            replayed: TracePlace::default(),
            has_found_threads: false,
            after_plan: None,
            step: None,
            read_back: ReadBackState::NotOwed,
            write_cache_off: false,
            power_state: None,
            open: Vec::new(),
            duration,
            deadline: None,
            ending: None,
            hurried_since: None,
        }
    }

    /// For a load that begins once a plan has prepared the drive.
    pub fn after_plan(load: Step, duration: Option<Nanos>) -> Self {
        let dials = Step::new(record::SegmentKind::Load, load.streams.clone(), load.rule);
        Self { after_plan: Some(Step { read_back: true, ..load }), ..Self::new(dials, true, duration) }
    }

    /// The load that the run was given in place of a plan, whether or not it has begun.
    pub fn own_load(&self) -> Option<&Step> {
        if self.has_plan { self.after_plan.as_ref() } else { Some(&self.manual) }
    }

    pub fn has_plan(&self) -> bool {
        self.has_plan
    }

    pub fn has_duration(&self) -> bool {
        self.duration.is_some()
    }

    /// The run's duration, once that has begun to count.
    fn counted_duration(&self) -> Option<Nanos> {
        if self.after_plan.is_some() { None } else { self.duration }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn control(&self) -> TargetRunMode {
        match self.phase {
            Phase::Waiting => TargetRunMode::Waiting,
            Phase::Done if matches!(self.ending, Some(StopReason::Failed(_))) => TargetRunMode::Failed,
            Phase::Done => TargetRunMode::Done,
            _ if self.overridden => TargetRunMode::Overridden,
            _ if self.has_plan => TargetRunMode::Plan,
            _ if self.manual.action == record::SegmentKind::Watch => TargetRunMode::Watching,
            _ => TargetRunMode::Manual,
        }
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn manual(&self) -> &Step {
        &self.manual
    }

    /// The streams on the dials, each with what is left of its delay.
    pub fn manual_streams(&self, now: Nanos) -> Vec<Stream> {
        let mut streams = self.manual.streams.clone();
        if let Some(segment) = self.running().filter(|segment| segment.purpose == SegmentPurpose::Manual) {
            for stream in &mut streams {
                stream.spend(now - segment.start);
            }
        }
        streams
    }

    pub fn deadline(&self) -> Option<Nanos> {
        self.deadline
    }

    pub fn ending(&self) -> Option<&StopReason> {
        self.ending.as_ref()
    }

    pub fn hurried_since(&self) -> Option<Nanos> {
        self.hurried_since
    }

    pub fn open_segments(&self) -> &[SegmentControl] {
        &self.open
    }

    /// The segment that is issuing.
    pub fn running(&self) -> Option<&SegmentControl> {
        if self.phase == Phase::Running { self.open.last() } else { None }
    }

    /// When it next needs [`Event::Timer`].
    pub fn wake(&self) -> Option<Nanos> {
        self.running()?.until
    }

    pub fn wait(&self) -> DrainTimeout {
        let Some(last) = self.open.last() else { return DrainTimeout::Unlimited };
        let has_operator = last.purpose == SegmentPurpose::Manual && !last.step.ends_by_itself();
        match self.phase {
            _ if self.hurried_since.is_some() => DrainTimeout::Hurried,
            Phase::Draining if last.ends_run => DrainTimeout::AtEnd,
            Phase::Draining => DrainTimeout::MidRun,
            _ if last.until.is_none() && last.has_workers() && !has_operator => DrainTimeout::ForWork,
            _ => DrainTimeout::Unlimited,
        }
    }

    /// Why a segment ended, as its record says.
    pub fn stop_of(&self, segment: &SegmentControl, now: Nanos, ended_by: EndedBy) -> SegmentStop {
        if matches!(self.ending, Some(StopReason::Failed(_))) {
            return SegmentStop::Failed;
        }
        match segment.stop {
            Some(stop @ (SegmentStop::Steady | SegmentStop::GaveUp | SegmentStop::Backlog)) => stop,
            // Otherwise it had done all that it was to do before the order reached it.
            Some(stop @ (SegmentStop::Changed | SegmentStop::Stopped)) if ended_by == EndedBy::Request => {
                stop
            }
            _ if self.has_plan && segment.is_cut_by_deadline(now, ended_by) => SegmentStop::Stopped,
            _ => SegmentStop::Finished,
        }
    }

    pub fn handle(&mut self, now: Nanos, event: SequencerEvent) -> Vec<SequencerAction> {
        let mut actions = Vec::new();
        let out = &mut actions;
        match (event, &self.phase) {
            (_, Phase::Done) => {}
            (SequencerEvent::End(reason), _) => self.end(now, reason, out),
            (SequencerEvent::Closed, Phase::Closing) => self.phase = Phase::Done,
            (_, Phase::Closing) => {}
            (SequencerEvent::TurnBegins, Phase::Waiting) => self.go_on(now, None, out),
            (SequencerEvent::StepChosen(chosen), Phase::ChoosingStep) => {
                match chosen {
                    Some(assignment) => {
                        self.write_cache_off = assignment.write_cache_off;
                        self.power_state = assignment.step.power_state_number();
                        self.step = Some(StepProgress::new(*assignment));
                    }
                    None if let Some(load) = self.after_plan.take() => {
                        self.manual = load;
                        self.replayed = TracePlace::default();
                        self.has_found_threads = false;
                        self.has_plan = false;
                        self.overridden = false;
                    }
                    None => self.set_ending(now, StopReason::PlanDone),
                }
                self.go_on(now, None, out);
            }
            (SequencerEvent::ReadBackChosen(chosen), Phase::ChoosingReadBack) => {
                self.read_back = match chosen {
                    Some(read_back) => ReadBackState::Reading(read_back, ResumePoint::default()),
                    None => ReadBackState::NotOwed,
                };
                self.go_on(now, None, out);
            }
            (SequencerEvent::Prepared, &Phase::Preparing(needs)) => self.go_on(now, Some(needs), out),
            (SequencerEvent::Started { segment, at }, Phase::Starting(_)) => self.started(segment, at),
            (SequencerEvent::TrialJudged { segment, choice }, _) => self.take_threads(segment, &choice),
            (SequencerEvent::Timer, Phase::Running) => self.keep_time(now, out),
            (SequencerEvent::GoalReached(stop), Phase::Running) => self.stop_load(stop, out),
            (SequencerEvent::SegmentEnded { segment, ended_by, done }, Phase::Running | Phase::Draining) => {
                self.segment_ended(now, segment, ended_by, done, out);
                if self.open.is_empty() {
                    self.go_on(now, None, out);
                }
            }
            _ if self.ending.is_some() => {}
            (SequencerEvent::Pause(paused), _) => self.pause(now, paused, out),
            (SequencerEvent::Skip { sweep }, _) => self.skip(sweep, out),
            (SequencerEvent::SetLoad { streams, is_stalled }, _) => {
                self.set_load(now, streams, is_stalled, out);
            }
            (SequencerEvent::SetRound(round), _) => {
                for load in self.after_plan.iter_mut().chain([&mut self.manual]) {
                    load.rule.round = round;
                }
            }
            (SequencerEvent::HandBack, _) => self.hand_back(out),
            (SequencerEvent::PowerStateChanged, _) => self.power_state_changed(now, out),
            // An answer that an order to end has overtaken.
            _ => {}
        }
        actions
    }

    /// Asks for whatever comes next. No segment is open. `prepared` is what the target was made ready for just now.
    fn go_on(&mut self, now: Nanos, prepared: Option<Preconditions>, out: &mut Vec<SequencerAction>) {
        let step_is_over = self.step.as_ref().is_none_or(|step| step.stop.is_some());
        // A plan between two steps is asked first, since it may be done.
        let is_between_steps = self.follows_plan() && step_is_over;
        if self.deadline.is_some_and(|deadline| now >= deadline) && !is_between_steps {
            self.set_ending(now, StopReason::DurationOver);
        }
        self.cut_step_if_ending();
        if self.read_back == ReadBackState::NotOwed
            && let Some(progress) = self.step.take_if(|step| step.stop.is_some())
            && let Some(stop) = progress.stop
        {
            let step = Box::new(progress.assignment.step);
            out.push(SequencerAction::FinishStep { step, stop, leave_sweep: progress.leave_sweep });
        }
        let is_past_deadline = self.deadline.is_some_and(|deadline| now >= deadline);
        let spec = match (&self.read_back, &self.ending, &self.step) {
            (_, None, _) if self.paused && !is_past_deadline => SegmentSpec::new(
                SegmentPurpose::Pause,
                Step::new(record::SegmentKind::Pause, Vec::new(), self.manual.rule),
            ),
            (_, None, _) if !self.follows_plan() => self.manual_segment(),
            (ReadBackState::Owed, ..) => {
                return self.ask(Phase::ChoosingReadBack, SequencerAction::FetchReadBack, out);
            }
            (ReadBackState::Reading(read_back, resume), ..) => self.read_back_segment(read_back, resume),
            (_, Some(reason), _) => {
                return self.ask(Phase::Closing, SequencerAction::Conclude(reason.clone()), out);
            }
            (_, _, Some(step)) => step.next_segment(),
            (_, _, None) => return self.ask(Phase::ChoosingStep, SequencerAction::FetchStep, out),
        };
        let needs = Preconditions {
            intent: spec.step.intent(),
            write_cache_off: self.write_cache_off,
            power_state: self.power_state,
            check_size: spec.step.check_size,
        };
        if prepared == Some(needs) {
            self.start(now, spec, out);
        } else {
            self.ask(Phase::Preparing(needs), SequencerAction::Prepare(needs), out);
        }
    }

    fn ask(&mut self, phase: Phase, action: SequencerAction, out: &mut Vec<SequencerAction>) {
        self.phase = phase;
        out.push(action);
    }

    fn follows_plan(&self) -> bool {
        self.has_plan && !self.overridden
    }

    fn manual_segment(&self) -> SegmentSpec {
        if !self.has_found_threads
            && let Some(trial) = thread_trial_for(&self.manual)
        {
            return trial;
        }
        let mut spec = SegmentSpec::new(SegmentPurpose::Manual, self.manual.clone());
        if self.manual.replay().is_some() {
            spec.step.ends_with_first = true;
            spec.resume.replayed = Some(self.replayed);
        }
        spec
    }

    fn read_back_segment(&self, read_back: &ReadBack, resume: &ResumePoint) -> SegmentSpec {
        let mut step = Step::new(record::SegmentKind::Load, vec![read_back.stream.clone()], self.manual.rule);
        step.label = Some(record::READ_BACK.into());
        let mut spec = SegmentSpec::new(SegmentPurpose::ReadBack, step);
        spec.retrace.clone_from(&read_back.blocks);
        spec.resume = resume.clone();
        spec
    }

    fn start(&mut self, now: Nanos, mut spec: SegmentSpec, out: &mut Vec<SequencerAction>) {
        let run_time_left = match self.deadline {
            // The run's duration is for what is measured.
            None if spec.purpose == SegmentPurpose::ThreadTrial => None,
            None => self.counted_duration(),
            Some(deadline) if now < deadline && self.ending.is_none() => Some(deadline - now),
            // Only a read-back begins this late, and it takes as long as it takes.
            Some(_) => None,
        };
        let longest_stream =
            spec.step.streams.iter().map(|stream| stream.ends_after().unwrap_or(Nanos::NEVER)).max();
        let own_time = spec.duration.unwrap_or(Nanos::NEVER).min(longest_stream.unwrap_or(Nanos::NEVER));
        let ends_run = run_time_left.is_some_and(|left| left < own_time);
        if ends_run {
            spec.duration = run_time_left;
        } else if own_time < Nanos::NEVER {
            spec.duration = Some(own_time);
        }
        if let Some(step) = &mut self.step {
            step.warmed_up = false;
        }
        let segment = SegmentControl {
            id: 0,
            purpose: spec.purpose,
            step: spec.step.clone(),
            duration: spec.duration,
            start: now,
            until: None,
            ends_run,
            stop: None,
        };
        self.ask(Phase::Starting(Box::new(segment)), SequencerAction::Start(Box::new(spec)), out);
    }

    fn started(&mut self, id: SegmentId, at: Nanos) {
        let Phase::Starting(segment) = std::mem::replace(&mut self.phase, Phase::Running) else { return };
        if let Some(replaced) = self.open.last_mut() {
            replaced.stop.get_or_insert(SegmentStop::Changed);
        }
        if segment.purpose != SegmentPurpose::ThreadTrial {
            self.deadline = self.deadline.or(self.counted_duration().map(|duration| at + duration));
        }
        self.open.push(SegmentControl {
            id,
            start: at,
            until: segment.duration.map(|duration| at + duration),
            ..*segment
        });
    }

    /// Goes from the running segment to another, with no gap where that is safe.
    fn switch_to(&mut self, now: Nanos, spec: SegmentSpec, out: &mut Vec<SequencerAction>) {
        if self.phase != Phase::Running {
            return;
        }
        let steps = || self.open.iter().map(|segment| &segment.step).chain([&spec.step]);
        // What a verified read must find is known only once every earlier write is in.
        let must_drain = steps().any(Step::verifies) && steps().any(|step| step.intent().is_some());
        // So is the place from which a trace goes on.
        let must_drain = must_drain || steps().any(|step| step.replay().is_some());
        let is_out_of_time = self.deadline.is_some_and(|deadline| now >= deadline);
        if must_drain || is_out_of_time || self.open.len() >= OPEN_LIMIT {
            self.stop_load(SegmentStop::Changed, out);
        } else {
            self.start(now, spec, out);
        }
    }

    fn stop_load(&mut self, stop: SegmentStop, out: &mut Vec<SequencerAction>) {
        if self.phase == Phase::Running
            && let Some(segment) = self.open.last_mut()
        {
            segment.stop = Some(stop);
            self.ask(Phase::Draining, SequencerAction::StopLoad, out);
        }
    }

    fn keep_time(&mut self, now: Nanos, out: &mut Vec<SequencerAction>) {
        let Some(segment) = self.open.last() else { return };
        if segment.until.is_none_or(|until| now < until) {
            return;
        }
        match (segment.purpose, &mut self.step) {
            (SegmentPurpose::WarmUp, Some(step)) if !segment.ends_run => {
                step.warmed_up = true;
                let measured = step.next_segment();
                self.switch_to(now, measured, out);
            }
            // Workers keep their own time, so this only starts the wait for them.
            (purpose, _) if purpose != SegmentPurpose::WarmUp && segment.has_workers() => {
                self.phase = Phase::Draining;
            }
            _ => {
                self.warn_if_purging(out);
                self.stop_load(SegmentStop::Finished, out);
            }
        }
    }

    fn segment_ended(
        &mut self,
        now: Nanos,
        id: SegmentId,
        ended_by: EndedBy,
        done: ResumePoint,
        out: &mut Vec<SequencerAction>,
    ) {
        let Some(index) = self.open.iter().position(|segment| segment.id == id) else { return };
        if index + 1 == self.open.len() {
            self.phase = Phase::Draining;
        }
        let segment = self.open.remove(index);
        let stop = self.stop_of(&segment, now, ended_by);
        if segment.purpose == SegmentPurpose::Manual
            && let Some(replayed) = done.replayed
        {
            self.move_along_trace(now, &segment.step, replayed, out);
        }
        match (segment.purpose, &mut self.step, &mut self.read_back) {
            (SegmentPurpose::Step, Some(step), _) => {
                let replayed = done.replayed.or(step.resume.replayed);
                step.resume = ResumePoint { elapsed: step.resume.elapsed + done.elapsed, replayed, ..done };
                let stop = if stop == SegmentStop::Changed && step.is_out_of_time() {
                    SegmentStop::Finished
                } else {
                    stop
                };
                if step.stop.is_none() && stop != SegmentStop::Changed && !stop.is_cut_short() {
                    step.stop = Some(stop);
                    if step.assignment.step.read_back {
                        self.read_back = ReadBackState::Owed;
                    }
                }
            }
            // Its trace was shorter than its time.
            (SegmentPurpose::WarmUp, Some(step), _) if ended_by == EndedBy::Work => step.warmed_up = true,
            (SegmentPurpose::ReadBack, _, ReadBackState::Reading(..)) if stop == SegmentStop::Finished => {
                self.read_back = ReadBackState::Owed;
                out.push(SequencerAction::ReadBackDone);
            }
            (SegmentPurpose::ReadBack, _, ReadBackState::Reading(_, resume))
                if stop == SegmentStop::Changed =>
            {
                *resume = done;
            }
            (SegmentPurpose::ReadBack, ..) => self.read_back = ReadBackState::NotOwed,
            (SegmentPurpose::Manual, ..) if stop == SegmentStop::Steady => {
                self.set_ending(now, StopReason::Steady);
            }
            (SegmentPurpose::Manual, ..) if stop == SegmentStop::GaveUp => {
                self.set_ending(now, StopReason::NotSteady);
            }
            _ => {}
        }
        if segment.is_cut_by_deadline(now, ended_by) {
            self.set_ending(now, StopReason::DurationOver);
        }
    }

    /// The choice is for the step or the dials that the trial was of, unless they have changed since.
    fn take_threads(&mut self, id: SegmentId, choice: &ThreadChoice) {
        let Some(trial) = self.open.iter().find(|segment| segment.id == id) else { return };
        let follows_plan = self.follows_plan();
        let (load, has_found_threads) = match &mut self.step {
            Some(step) if follows_plan => (&mut step.assignment.step, &mut step.has_found_threads),
            _ => (&mut self.manual, &mut self.has_found_threads),
        };
        if *has_found_threads
            || thread_trial_for(load).is_none_or(|wanted| wanted.step.streams != trial.step.streams)
        {
            return;
        }
        for (tried, threads) in trial.step.streams.iter().zip(&choice.threads) {
            for stream in load.streams.iter_mut().filter(|stream| stream.name == tried.name) {
                stream.threads = *threads;
            }
        }
        *has_found_threads = !choice.wants_trial;
    }

    /// `played` is the load of a segment that has ended, which the dials may since have left.
    fn move_along_trace(
        &mut self,
        now: Nanos,
        played: &Step,
        replayed: TracePlace,
        out: &mut Vec<SequencerAction>,
    ) {
        let Some(replay) = self.manual.replay() else { return };
        if replay.digest() != played.replay().and_then(Replay::digest) {
            return;
        }
        if !replay.is_past_end(replayed.entry) {
            self.replayed = replayed;
        } else if self.has_plan {
            self.replayed = TracePlace::default();
            self.hand_back(out);
        } else {
            self.replayed = replayed;
            self.set_ending(now, StopReason::TraceOver);
        }
    }

    /// Takes up a state that was saved at `cut_at`, as if the run had been paused then. It waits for its turn again.
    pub fn resume(&mut self, cut_at: Nanos, now: Nanos, cuts: Vec<SegmentCut>) -> Vec<SequencerAction> {
        let mut actions = Vec::new();
        self.ending.take_if(|ending| ending.is_interruption());
        self.hurried_since = self.ending.as_ref().is_some_and(StopReason::is_abrupt).then_some(now);
        if matches!(self.phase, Phase::Closing | Phase::Done) {
            return actions;
        }
        self.manual.streams = self.manual_streams(cut_at);
        for cut in cuts {
            let Some(segment) = self.open.iter_mut().find(|segment| segment.id == cut.segment) else {
                continue;
            };
            // Its verdict's rounds are not saved, so even a segment that had just settled goes on.
            if segment.stop != Some(SegmentStop::Backlog) {
                segment.stop = Some(SegmentStop::Changed);
            }
            let mut done_before = Vec::new();
            match (segment.purpose, &mut self.step, &self.read_back) {
                (SegmentPurpose::Step, Some(step), _) => {
                    step.assignment.step.rule.credit_fills(cut.fills);
                    done_before.clone_from(&step.resume.done_bytes);
                }
                (SegmentPurpose::ReadBack, _, ReadBackState::Reading(_, resume)) => {
                    done_before.clone_from(&resume.done_bytes);
                }
                (SegmentPurpose::Manual, ..) => self.manual.rule.credit_fills(cut.fills),
                _ => {}
            }
            let mut done = cut.done;
            if done.done_bytes.is_empty() {
                done.done_bytes = done_before;
            }
            self.segment_ended(cut_at, cut.segment, cut.ended_by, done, &mut actions);
        }
        if let Some(deadline) = self.deadline.take_if(|deadline| *deadline > cut_at) {
            self.duration = Some(deadline - cut_at);
        }
        if let Some(step) = &mut self.step {
            step.warmed_up = false;
        }
        self.paused = false;
        self.overridden = false;
        self.phase = Phase::Waiting;
        actions
    }

    fn set_ending(&mut self, now: Nanos, reason: StopReason) {
        if self.ending.as_ref().is_some_and(|ending| ending.urgency() >= reason.urgency()) {
            return;
        }
        if reason.is_abrupt() {
            self.hurried_since.get_or_insert(now);
        } else if self.ending.is_none() && !self.has_plan {
            self.read_back = ReadBackState::Owed;
        }
        self.paused = false;
        self.ending = Some(reason);
    }

    /// With the run ending, the step that is under way will not be finished.
    fn cut_step_if_ending(&mut self) {
        let Some(reason) = &self.ending else { return };
        if let Some(step) = &mut self.step
            && step.stop.is_none()
        {
            step.stop = Some(reason.stop());
            // Reading needs no permission, and may show what became of the data.
            if matches!(reason, StopReason::Refused(_)) && step.assignment.step.read_back {
                self.read_back = ReadBackState::Owed;
            }
        }
        if reason.is_abrupt() {
            self.read_back = ReadBackState::NotOwed;
        }
    }

    fn end(&mut self, now: Nanos, reason: StopReason, out: &mut Vec<SequencerAction>) {
        if self.phase == Phase::Closing {
            // The findings stand. Only the waiting is cut short.
            if reason.is_abrupt() {
                self.hurried_since.get_or_insert(now);
            }
            return;
        }
        let stop = reason.stop();
        self.set_ending(now, reason);
        if let Phase::Starting(segment) = &self.phase {
            if segment.purpose == SegmentPurpose::ReadBack {
                self.read_back = ReadBackState::NotOwed;
            }
            self.phase = Phase::Running;
        }
        if self.open.is_empty() {
            self.go_on(now, None, out);
        } else {
            self.warn_if_purging(out);
            self.stop_load(stop, out);
        }
    }

    fn warn_if_purging(&self, out: &mut Vec<SequencerAction>) {
        if self.running().is_some_and(|segment| segment.step.action == record::SegmentKind::Purge) {
            let warning = "a purge cannot be called back: the drive may go on erasing for some minutes";
            out.push(SequencerAction::Note(EventKind::Warning, warning.into()));
        }
    }

    fn pause(&mut self, now: Nanos, paused: bool, out: &mut Vec<SequencerAction>) {
        if self.paused == paused {
            return;
        }
        self.paused = paused;
        self.manual.streams = self.manual_streams(now);
        out.push(SequencerAction::Note(
            EventKind::Operator,
            if paused { "paused" } else { "resumed" }.into(),
        ));
        if self.control() == TargetRunMode::Plan {
            out.push(SequencerAction::Depart(
                Departure::Paused,
                "the operator paused the plan, which lets the drive recover",
            ));
        }
        self.stop_load(SegmentStop::Changed, out);
    }

    fn skip(&mut self, sweep: bool, out: &mut Vec<SequencerAction>) {
        let Some(step) = &mut self.step else { return };
        if step.stop == Some(SegmentStop::Skipped) {
            return;
        }
        step.stop = Some(SegmentStop::Skipped);
        step.leave_sweep = sweep;
        self.read_back = ReadBackState::NotOwed;
        let what = if sweep { "the sweep from " } else { "" };
        out.push(SequencerAction::Note(
            EventKind::Operator,
            format!("skipped {what}\"{}\"", step.assignment.step.label()),
        ));
        if self.follows_plan() {
            self.stop_load(SegmentStop::Changed, out);
        }
    }

    fn set_load(
        &mut self,
        now: Nanos,
        streams: Vec<Stream>,
        is_stalled: bool,
        out: &mut Vec<SequencerAction>,
    ) {
        if load::replay_in(&streams).and_then(Replay::digest) != self.manual.replay().and_then(Replay::digest)
        {
            self.replayed = TracePlace::default();
        }
        self.has_found_threads = false;
        self.manual.streams = streams;
        let takes_from_plan = self.control() == TargetRunMode::Plan;
        self.overridden |= takes_from_plan;
        // A segment that is replaced ends at once, which would leave a stall out of its time.
        if (takes_from_plan || is_stalled) && !self.paused {
            self.stop_load(SegmentStop::Changed, out);
        } else {
            self.restart_manual(now, out);
        }
        if takes_from_plan {
            out.push(SequencerAction::Note(
                EventKind::Operator,
                "the operator took the dials; the plan waits".into(),
            ));
            out.push(SequencerAction::Depart(Departure::Operator, "the operator took the dials for a while"));
        }
    }

    fn restart_manual(&mut self, now: Nanos, out: &mut Vec<SequencerAction>) {
        if !self.paused {
            self.switch_to(now, self.manual_segment(), out);
        }
    }

    fn hand_back(&mut self, out: &mut Vec<SequencerAction>) {
        if self.overridden {
            self.overridden = false;
            out.push(SequencerAction::Note(
                EventKind::Operator,
                "the dials were handed back to the plan".into(),
            ));
            self.stop_load(SegmentStop::Changed, out);
        }
    }

    fn power_state_changed(&mut self, now: Nanos, out: &mut Vec<SequencerAction>) {
        if self.has_plan {
            out.push(SequencerAction::Depart(Departure::PowerState, "the operator changed the power state"));
        }
        // A new segment, so that each state has its own figures.
        if matches!(self.control(), TargetRunMode::Manual | TargetRunMode::Overridden) {
            self.manual.streams = self.manual_streams(now);
            self.restart_manual(now, out);
        }
    }
}

#[cfg(test)]
mod tests;
