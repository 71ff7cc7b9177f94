//! Decides what one target does next: which segment begins, when it ends, and when the run is over.
//!
//! It is a pure state machine. [`Sequencer::handle`] takes a [`SequencerEvent`] and the time, and gives
//! [`SequencerAction`]s for somebody else to carry out. It has no clock, file or thread, and all of its state can be saved.
//!
//! All that it runs are [`step`]s, from the plan or from the dials. Whenever nothing is running, [`Sequencer::go_on`]
//! looks at them afresh. So an operator's key needs only to change them and stop the load, whatever phase it finds.
//!
//! The [`Phase`] says what it waits for.
//!
//! | Phase | What happens |
//! |---|---|
//! | `ChoosingStep` | The `PlanCursor` gives the next step. |
//! | `ChoosingReadBack` | The `Verifier` gives the blocks that are to be read back. |
//! | `Preparing` | The run waits for what the step needs first, such as the write cache being off, or its power state. |
//! | `Starting` | The guard is passed, the engine gets the load, and `Begin` is recorded. |
//! | `Running` | Reports come in until the step's time or work is done, or the operator steps in. |
//! | `Draining` | No more I/O is issued, and what is in flight completes. Then `End` is recorded with the totals. |
//!
//! A step's segments are its trials of threads, its warm-up, what is measured, and its read-back. After a pause or a gap it
//! warms up again and goes on from its place. A dialled load is a step too. It takes the place of a step that follows the
//! dials, and any other step waits for it. Verified writes are read back before a load that does not go on from them may
//! write.
//!
//! When a step is over, `StepEnd` is recorded and the cursor gets its `StepResult`. That goes at once to the judge of
//! `--require` and to those of its group's limits. `Departures` says what it rested on that was not so. The group's other
//! findings are drawn once its steps are all in.

mod messages;
mod step;
mod stop_reason;
mod unread;

pub use messages::{
    Preconditions, ReadBack, SegmentDone, SegmentRole, SegmentSpec, SequencerAction, SequencerEvent,
};
pub use stop_reason::StopReason;

use crate::engine::{EndedBy, ResumePoint};
use crate::load::Stream;
use crate::marks::{self, Mark};
use crate::plan::{NextStep, Sequel, Step};
use crate::record::{
    Departure, EventKind, Purpose, SegmentId, SegmentKind, SegmentStop, StepId, TICK, TargetRunMode,
};
use crate::steady::SteadyRule;
use crate::target::WriteIntent;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use step::StepProgress;
use unread::UnreadWrites;

/// Segments that may be replaced and still have I/Os in flight. Past this, a new load waits for them.
const OPEN_LIMIT: usize = 8;

/// A segment that is replaced keeps its I/Os in flight, and the next has the time that they take. That may be this share of either.
const OVERLAP_TOLERATED: f64 = 0.01;

type Actions = Vec<SequencerAction>;

fn operator_note(message: impl Into<String>) -> SequencerAction {
    SequencerAction::Note(EventKind::Operator, message.into())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// For its turn.
    #[default]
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
    pub role: SegmentRole,
    pub step: Step,
    step_id: StepId,
    start: Nanos,
    duration: Option<Nanos>,
    /// That time is the end of the whole run, and not its own.
    ends_run: bool,
    /// Why it was told to end.
    stop: Option<SegmentStop>,
}

impl SegmentControl {
    /// When its time is up.
    fn until(&self) -> Option<Nanos> {
        Some(self.start + self.duration?)
    }

    fn has_workers(&self) -> bool {
        !self.step.streams.is_empty() || self.step.action == SegmentKind::Watch
    }

    fn is_cut_by_deadline(&self, now: Nanos, ended_by: EndedBy) -> bool {
        self.ends_run && ended_by != EndedBy::Work && self.until().is_some_and(|until| now >= until)
    }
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sequencer {
    phase: Phase,
    paused: bool,
    /// Those that the plan has not been told the end of, oldest first. The last that is not over is in hand.
    steps: Vec<StepProgress>,
    steps_made: usize,
    unread: Option<UnreadWrites>,
    /// These three are those of the plan's latest step, and hold through pauses and dials.
    write_cache_off: bool,
    power_state: Option<u8>,
    rule: SteadyRule,
    /// Nothing has been written since a purge.
    is_fresh: bool,
    /// The plan's latest step has been measured to its end, and the drive has not rested since.
    is_warm: bool,
    /// The engine deals a load out to a worker for each I/O in flight.
    thread_per_io: bool,
    /// Oldest first.
    open: Vec<SegmentControl>,
    /// Of the whole run.
    duration: Option<Nanos>,
    /// Known once the first segment has begun.
    deadline: Option<Nanos>,
    ending: Option<StopReason>,
    /// When it was told to end at once.
    hurried_since: Option<Nanos>,
}

impl Sequencer {
    pub fn new(duration: Option<Nanos>, thread_per_io: bool) -> Self {
        Self { duration, thread_per_io, ..Self::default() }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn control(&self) -> TargetRunMode {
        match self.phase {
            Phase::Waiting => TargetRunMode::Waiting,
            Phase::Done if self.ending.as_ref().is_some_and(StopReason::is_failure) => TargetRunMode::Failed,
            Phase::Done => TargetRunMode::Done,
            _ if self.in_hand().is_some_and(|step| !step.is_planned()) => TargetRunMode::Overridden,
            _ => TargetRunMode::Running,
        }
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    fn in_hand(&self) -> Option<&StepProgress> {
        self.steps.iter().rfind(|step| step.stop.is_none())
    }

    /// The steps that are not over. The last is in hand, and one before it waits for the dials.
    pub fn unfinished_steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.steps.iter().filter(|step| step.stop.is_none()).map(StepProgress::step)
    }

    pub fn is_watching(&self) -> bool {
        self.unfinished_steps().any(|step| step.action == SegmentKind::Watch)
    }

    /// The step in hand, if a dialled load would take its place.
    pub fn on_dials(&self) -> Option<&Step> {
        self.unfinished_steps().next_back().filter(|step| step.follows_dials)
    }

    /// Its streams, each with what is left of its delay.
    pub fn streams_on_dials(&self, now: Nanos) -> Option<Vec<Stream>> {
        let step = self.in_hand().filter(|step| step.step().follows_dials)?;
        Some(step.streams_after(self.elapsed_in(step, now)))
    }

    fn elapsed_in(&self, step: &StepProgress, now: Nanos) -> Nanos {
        let is_its_own =
            |segment: &&SegmentControl| segment.step_id == step.id && segment.role == SegmentRole::Measured;
        step.resume.elapsed
            + self.open.iter().find(is_its_own).map_or(Nanos::ZERO, |segment| now - segment.start)
    }

    /// The step that a skip would end. One that follows the dials is ended by stopping the run.
    fn skippable(&self) -> Option<usize> {
        let step = self.steps.iter().position(StepProgress::is_planned)?;
        (!self.steps[step].step().follows_dials).then_some(step)
    }

    pub fn can_skip(&self) -> bool {
        self.skippable().is_some()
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

    /// When it next needs [`SequencerEvent::Timer`].
    pub fn wake(&self) -> Option<Nanos> {
        self.running()?.until()
    }

    pub fn wait(&self) -> DrainTimeout {
        let Some(last) = self.open.last() else { return DrainTimeout::Unlimited };
        let is_in_last_step = self.in_hand().is_some_and(|step| step.assignment.is_last);
        let ends_last_step = is_in_last_step && last.role == SegmentRole::Measured && last.stop.is_none();
        match self.phase {
            _ if self.hurried_since.is_some() => DrainTimeout::Hurried,
            Phase::Draining if last.ends_run || ends_last_step => DrainTimeout::AtEnd,
            Phase::Draining => DrainTimeout::MidRun,
            _ if last.duration.is_none() && last.has_workers() && last.step.has_end() => {
                DrainTimeout::ForWork
            }
            _ => DrainTimeout::Unlimited,
        }
    }

    /// Why a segment ended, as its record says.
    pub fn stop_of(&self, segment: &SegmentControl, now: Nanos, ended_by: EndedBy) -> SegmentStop {
        if self.ending.as_ref().is_some_and(StopReason::is_failure) {
            return SegmentStop::Failed;
        }
        match segment.stop {
            Some(stop @ (SegmentStop::Steady | SegmentStop::GaveUp | SegmentStop::Backlog)) => stop,
            // Otherwise it had done all that it was to do before the order reached it.
            Some(stop @ (SegmentStop::Changed | SegmentStop::Stopped)) if ended_by == EndedBy::Request => {
                stop
            }
            _ if segment.is_cut_by_deadline(now, ended_by) => SegmentStop::Stopped,
            _ => SegmentStop::Finished,
        }
    }

    pub fn handle(&mut self, now: Nanos, event: SequencerEvent) -> Actions {
        let mut actions = Vec::new();
        let out = &mut actions;
        match (event, &self.phase) {
            (_, Phase::Done) => {}
            (SequencerEvent::End(reason), _) => self.end(now, reason, out),
            (SequencerEvent::Closed, Phase::Closing) => self.phase = Phase::Done,
            (_, Phase::Closing) => {}
            (SequencerEvent::TurnBegins, Phase::Waiting) => self.go_on(now, None, out),
            (SequencerEvent::StepChosen(next), Phase::ChoosingStep) => {
                self.write_cache_off = next.write_cache_off;
                self.power_state = next.step.power_state_number();
                self.rule = next.step.rule;
                self.steps_made += 1;
                let mut step = StepProgress::new(self.steps_made, *next);
                step.warmed_up = self.is_warm && step.step().is_later_run();
                // It goes under a dialled load that came while it was being chosen.
                self.steps.insert(0, step);
                self.go_on(now, None, out);
            }
            (SequencerEvent::ReadBackChosen(chosen), Phase::ChoosingReadBack) => {
                match (chosen, &mut self.unread) {
                    (Some(read_back), Some(unread)) => {
                        unread.reading = Some((read_back, ResumePoint::default()));
                        unread.has_begun_reading = true;
                    }
                    _ => self.unread = None,
                }
                self.go_on(now, None, out);
            }
            (SequencerEvent::Prepared, &Phase::Preparing(needs)) => self.go_on(now, Some(needs), out),
            (SequencerEvent::Started { segment, at }, Phase::Starting(_)) => self.started(segment, at),
            (SequencerEvent::TrialJudged { segment, choice }, _) => {
                if let Some(trial) = self.open.iter().find(|open| open.id == segment)
                    && let Some(step) = self.steps.iter_mut().find(|step| step.id == trial.step_id)
                {
                    step.take_threads(&trial.step.streams, &choice);
                }
            }
            (SequencerEvent::Timer, Phase::Running) => self.keep_time(now, out),
            (SequencerEvent::GoalReached(stop), Phase::Running) => self.stop_load(stop, out),
            (SequencerEvent::SegmentEnded { segment, done }, Phase::Running | Phase::Draining) => {
                self.segment_ended(now, segment, done, out);
                if self.open.is_empty() {
                    self.go_on(now, None, out);
                } else {
                    self.finish_steps(out);
                }
            }
            _ if self.ending.is_some() => {}
            (SequencerEvent::Pause(paused), _) => self.pause(paused, out),
            // The rest are about the step in hand.
            (_, Phase::Waiting) => {}
            (SequencerEvent::Skip { sweep }, _) => self.skip(sweep, out),
            (SequencerEvent::SetLoad { streams, io_time }, _) => self.set_load(now, streams, io_time, out),
            (SequencerEvent::SetRound(round), _) => self.set_round(round, out),
            (SequencerEvent::HandBack, _) => self.hand_back(out),
            (SequencerEvent::PowerStateChanged { io_time }, _) => self.power_state_changed(now, io_time, out),
            // An answer that an order to end has overtaken.
            _ => {}
        }
        debug_assert!(self.open.len() <= OPEN_LIMIT);
        debug_assert!(self.unfinished_steps().count() <= 2, "only the plan's step waits for a dialled one");
        debug_assert!(self.phase != Phase::Closing || (self.steps.is_empty() && self.open.is_empty()));
        actions
    }

    fn is_past_deadline(&self, now: Nanos) -> bool {
        self.deadline.is_some_and(|deadline| now >= deadline)
    }

    /// Asks for whatever comes next. No segment is open. `prepared` is what the target was made ready for just now.
    fn go_on(&mut self, now: Nanos, prepared: Option<Preconditions>, out: &mut Actions) {
        debug_assert!(self.open.is_empty());
        // A plan between two steps is asked first, since it may be done.
        if self.is_past_deadline(now) && self.in_hand().is_some() {
            self.set_ending(now, StopReason::DurationOver);
        }
        self.cut_steps_if_ending(out);
        let mut skipped = self.steps.iter().filter(|step| step.stop == Some(SegmentStop::Skipped));
        if skipped.any(|step| self.unread.as_ref().is_some_and(|unread| unread.origin == step.origin)) {
            self.forgo_read_back(out);
        }
        self.finish_steps(out);
        let next = self.in_hand().map(|step| (step, step.next_segment(self.is_fresh)));
        let unread = self.unread.as_ref();
        let due =
            unread.filter(|unread| next.as_ref().is_none_or(|(step, next)| unread.go_before(step, next)));
        let spec = if self.paused && !self.is_past_deadline(now) {
            let pause = Step::new(SegmentKind::Pause, Vec::new(), self.rule);
            let (id, purpose) = next
                .map_or((self.steps_made, Purpose::Measure), |(step, _)| (step.id, step.assignment.purpose));
            SegmentSpec::new(SegmentRole::Pause, pause, id, purpose)
        } else if let Some(unread) = due {
            if next.is_some() {
                marks::hit(Mark::ReadBackBeforeOverwrite);
            }
            let Some(spec) = unread.segment() else {
                return self.ask(Phase::ChoosingReadBack, SequencerAction::FetchReadBack, out);
            };
            spec
        } else if let Some(reason) = &self.ending {
            return self.ask(Phase::Closing, SequencerAction::Conclude(reason.clone()), out);
        } else if let Some((_, spec)) = next {
            spec
        } else {
            return self.ask(Phase::ChoosingStep, SequencerAction::FetchStep, out);
        };
        let needs = Preconditions {
            intent: spec.step.intent(),
            write_cache_off: self.write_cache_off,
            power_state: self.power_state,
            check_size: spec.step.check_size,
            drops_cache: spec.step.must_drop_cache(),
        };
        if prepared == Some(needs) {
            self.start(now, spec, out);
        } else {
            self.ask(Phase::Preparing(needs), SequencerAction::Prepare, out);
        }
    }

    fn ask(&mut self, phase: Phase, action: SequencerAction, out: &mut Actions) {
        self.phase = phase;
        out.push(action);
    }

    /// Tells the plan of the steps that are over. One with which it moves on waits for all its I/Os and its read-back.
    fn finish_steps(&mut self, out: &mut Actions) {
        let is_done = |step: &mut StepProgress| {
            let is_unread = self.unread.as_ref().is_some_and(|unread| unread.origin == step.origin);
            let must_wait = match step.sequel {
                Sequel::Replaced | Sequel::GoesOn => {
                    self.open.iter().any(|segment| segment.step_id == step.id)
                }
                Sequel::NextStep | Sequel::NextGroup => is_unread || !self.open.is_empty(),
            };
            step.stop.is_some() && !must_wait
        };
        for finished in self.steps.extract_if(.., is_done).filter_map(StepProgress::finished) {
            out.push(SequencerAction::FinishStep(Box::new(finished)));
        }
    }

    fn start(&mut self, now: Nanos, mut spec: SegmentSpec, out: &mut Actions) {
        let run_time_left = match self.deadline {
            // The run's duration is for what is measured.
            None if spec.role == SegmentRole::ThreadTrial => None,
            None => self.duration,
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
        self.is_warm &= spec.role == SegmentRole::ReadBack;
        for step in &mut self.steps {
            step.warmed_up &= spec.role == SegmentRole::ThreadTrial && step.id == spec.step_id;
            step.has_own_cache &= step.id == spec.step_id || spec.role == SegmentRole::Pause;
            step.has_begun |= step.id == spec.step_id && spec.role != SegmentRole::Pause;
        }
        if let Some(intent) = spec.step.intent() {
            self.is_fresh = intent == WriteIntent::Purge;
        }
        let segment = SegmentControl {
            id: 0,
            role: spec.role,
            step: spec.step.clone(),
            step_id: spec.step_id,
            duration: spec.duration,
            start: now,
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
        if segment.role != SegmentRole::ThreadTrial {
            self.deadline = self.deadline.or(self.duration.map(|duration| at + duration));
        }
        self.open.push(SegmentControl { id, start: at, ..*segment });
    }

    /// Goes from the running segment to the next of the step in hand, with no gap where that is safe.
    fn switch(&mut self, now: Nanos, io_time: Nanos, out: &mut Actions) {
        let (Some(running), Some(step)) = (self.running(), self.in_hand()) else { return };
        let spec = step.next_segment(self.is_fresh);
        let next_time = if spec.step.streams.iter().any(Stream::comes_to_an_end) {
            Some(Nanos::ZERO)
        } else if spec.purpose == Purpose::Dialled {
            // Another dial may come at any time.
            Some(TICK)
        } else {
            spec.duration
        };
        let shorter_time = (now - running.start).min(next_time.unwrap_or(Nanos::NEVER));
        let would_blur_figures = io_time > shorter_time.scaled(OVERLAP_TOLERATED);
        let steps = || self.open.iter().map(|segment| &segment.step).chain([&spec.step]);
        // What a verified read must find is known only once every earlier write is in.
        let must_drain = steps().any(Step::verifies) && steps().any(|step| step.intent().is_some());
        // So is the place from which a trace goes on.
        let must_drain = must_drain || steps().any(|step| step.replay().is_some());
        // An I/O that is in no figure could stall the step, and its latency would not show.
        let must_drain = must_drain || running.role != SegmentRole::Measured;
        let ends_with_flush = running.step.streams.iter().any(Stream::ends_with_flush);
        let has_more_to_do = ends_with_flush
            || self.unread.is_some()
            || spec.step.must_drop_cache()
            || self.is_past_deadline(now);
        if must_drain || would_blur_figures || has_more_to_do || self.open.len() >= OPEN_LIMIT {
            marks::hit(Mark::DialWaitsForDrain);
            self.stop_load(SegmentStop::Changed, out);
        } else {
            self.start(now, spec, out);
        }
    }

    fn stop_load(&mut self, stop: SegmentStop, out: &mut Actions) {
        if self.phase == Phase::Running
            && let Some(segment) = self.open.last_mut()
        {
            segment.stop = Some(stop);
            self.ask(Phase::Draining, SequencerAction::StopLoad, out);
        }
    }

    fn keep_time(&mut self, now: Nanos, out: &mut Actions) {
        let Some(segment) = self.open.last() else { return };
        if segment.until().is_none_or(|until| now < until) {
            return;
        }
        let step = self.steps.iter_mut().find(|step| step.id == segment.step_id);
        match (segment.role, step) {
            (SegmentRole::WarmUp, Some(step)) if !segment.ends_run => {
                step.warmed_up = true;
                self.stop_load(SegmentStop::Changed, out);
            }
            // Workers keep their own time, so this only starts the wait for them.
            (role, _) if role != SegmentRole::WarmUp && segment.has_workers() => self.phase = Phase::Draining,
            _ => {
                self.warn_if_purging(out);
                self.stop_load(SegmentStop::Finished, out);
            }
        }
    }

    fn segment_ended(&mut self, now: Nanos, id: SegmentId, done: SegmentDone, out: &mut Actions) {
        let Some(index) = self.open.iter().position(|segment| segment.id == id) else { return };
        if index + 1 == self.open.len() {
            self.phase = Phase::Draining;
        }
        let segment = self.open.remove(index);
        let stop = self.stop_of(&segment, now, done.ended_by);
        if segment.is_cut_by_deadline(now, done.ended_by) {
            self.set_ending(now, StopReason::DurationOver);
        }
        if segment.role == SegmentRole::ReadBack {
            return self.read_back_ended(stop, done.place, out);
        }
        let Some(step) = self.steps.iter_mut().find(|step| step.id == segment.step_id) else { return };
        let origin = step.origin;
        if segment.step.owes_read_back() {
            debug_assert!(
                self.unread
                    .as_ref()
                    .is_none_or(|unread| unread.origin == origin && !unread.has_begun_reading)
            );
            let were_measured = self.unread.as_ref().is_some_and(|unread| unread.are_measured);
            let are_measured = were_measured || segment.role == SegmentRole::Measured;
            let place = step.assignment.place.clone();
            self.unread = Some(UnreadWrites {
                step: step.id,
                origin,
                place,
                are_measured,
                reading: None,
                has_begun_reading: false,
            });
        }
        if segment.role != SegmentRole::Measured {
            // Its trace was shorter than its time.
            step.warmed_up |= segment.role == SegmentRole::WarmUp && done.ended_by == EndedBy::Work;
            return;
        }
        step.resume.advance(done.place);
        step.fills += done.fills;
        step.has_own_cache = true;
        self.is_warm = step.is_planned() && !stop.is_cut_short();
        if stop == SegmentStop::Changed && step.is_out_of_time(step.resume.elapsed) {
            step.stop.get_or_insert(SegmentStop::Finished);
        } else if !stop.is_cut_short() {
            step.stop.get_or_insert(stop);
        }
        let place = step.resume.clone();
        for heir in self.steps.iter_mut().filter(|step| step.origin == origin && !step.has_begun) {
            heir.take_place(&segment.step.streams, &place, self.thread_per_io);
        }
    }

    fn read_back_ended(&mut self, stop: SegmentStop, place: ResumePoint, out: &mut Actions) {
        let Some(unread) = &mut self.unread else { return };
        match (stop, &mut unread.reading) {
            (SegmentStop::Finished, _) => {
                unread.reading = None;
                out.push(SequencerAction::ReadBackDone);
            }
            (SegmentStop::Changed, Some((_, resume))) => resume.advance(place),
            _ => self.forgo_read_back(out),
        }
    }

    fn forgo_read_back(&mut self, out: &mut Actions) {
        if self.unread.take().is_some() {
            marks::hit(Mark::ReadBackForgone);
            out.push(SequencerAction::ForgoReadBack);
        }
    }

    /// Takes up a state that was saved at `cut_at`, as if the run had been paused then. It waits for its turn again.
    /// `cuts` say how far its open segments had got. `keeps_data` is false of a target that is new again.
    pub fn resume(
        &mut self,
        cut_at: Nanos,
        now: Nanos,
        cuts: Vec<(SegmentId, SegmentDone)>,
        keeps_data: bool,
    ) -> Actions {
        let mut actions = Vec::new();
        self.ending.take_if(|ending| ending.is_interruption());
        self.hurried_since = self.ending.as_ref().is_some_and(StopReason::is_abrupt).then_some(now);
        if matches!(self.phase, Phase::Closing | Phase::Done) {
            return actions;
        }
        for (id, done) in cuts {
            // Even a segment that had just settled goes on, since its last rounds may not have been recorded.
            for segment in
                self.open.iter_mut().filter(|open| open.id == id && open.stop != Some(SegmentStop::Backlog))
            {
                segment.stop = Some(SegmentStop::Changed);
            }
            marks::hit(Mark::ResumedInSegment);
            self.segment_ended(cut_at, id, done, &mut actions);
        }
        if let Some(deadline) = self.deadline.take_if(|deadline| *deadline > cut_at) {
            self.duration = Some(deadline - cut_at);
        }
        for step in &mut self.steps {
            step.warmed_up = false;
            step.has_own_cache = false;
            if !keeps_data {
                step.fills = 0.0;
            }
            if !step.is_planned() {
                step.stop.get_or_insert(SegmentStop::Finished);
            }
        }
        self.is_warm = false;
        self.paused = false;
        self.phase = Phase::Waiting;
        actions
    }

    fn set_ending(&mut self, now: Nanos, reason: StopReason) {
        if self.ending.as_ref().is_some_and(|ending| ending.urgency() >= reason.urgency()) {
            return;
        }
        if reason.is_abrupt() {
            self.hurried_since.get_or_insert(now);
        }
        self.paused = false;
        self.ending = Some(reason);
    }

    /// With the run ending, no step goes on. One that has no end of its own has come to the only end that it can.
    fn cut_steps_if_ending(&mut self, out: &mut Actions) {
        let Some(reason) = &self.ending else { return };
        // Reading needs no permission, and may show what became of the data.
        let is_refused = matches!(reason, StopReason::Refused(_));
        let mut forgoes = reason.is_abrupt();
        for step in self.steps.iter_mut().filter(|step| step.stop.is_none()) {
            let is_its_end = !step.step().has_end() && !is_refused && !reason.is_failure();
            step.stop = Some(if is_its_end { SegmentStop::Finished } else { reason.stop() });
            forgoes |= !is_refused && self.unread.as_ref().is_some_and(|unread| unread.origin == step.origin);
        }
        if forgoes {
            self.forgo_read_back(out);
        }
    }

    fn end(&mut self, now: Nanos, reason: StopReason, out: &mut Actions) {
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
            if segment.role == SegmentRole::ReadBack {
                self.forgo_read_back(out);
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

    fn warn_if_purging(&self, out: &mut Actions) {
        if self.running().is_some_and(|segment| segment.step.action == SegmentKind::Purge) {
            let warning = "a purge cannot be called back: the drive may go on erasing for some minutes";
            out.push(SequencerAction::Note(EventKind::Warning, warning.into()));
        }
    }

    // The operator's keys.

    fn pause(&mut self, paused: bool, out: &mut Actions) {
        if self.paused == paused {
            return;
        }
        self.paused = paused;
        out.push(operator_note(if paused { "paused" } else { "resumed" }));
        if self.control() == TargetRunMode::Running {
            self.depart(Departure::Paused, "the operator paused the run, which lets the drive recover", out);
        }
        self.stop_load(SegmentStop::Changed, out);
    }

    /// A step that has no end is there to be explored, and has no method to depart from.
    fn depart(&self, code: Departure, message: &'static str, out: &mut Actions) {
        if self.steps.iter().filter(|step| step.is_planned()).all(|step| step.step().has_end()) {
            out.push(SequencerAction::Depart(code, message));
        }
    }

    fn skip(&mut self, sweep: bool, out: &mut Actions) {
        let Some(step) = self.skippable().map(|place| &mut self.steps[place]) else { return };
        if step.stop.replace(SegmentStop::Skipped) == Some(SegmentStop::Skipped) {
            return;
        }
        if sweep {
            step.sequel = Sequel::NextGroup;
        }
        let what = if sweep { "the sweep from " } else { "" };
        out.push(operator_note(format!("skipped {what}\"{}\"", step.step().label())));
        let id = step.id;
        if self.running().is_some_and(|segment| segment.step_id == id) {
            self.stop_load(SegmentStop::Changed, out);
        }
    }

    fn set_load(&mut self, now: Nanos, streams: Vec<Stream>, io_time: Nanos, out: &mut Actions) {
        let in_hand = self.steps.iter().rposition(|step| step.stop.is_none());
        let Some(index) = in_hand.filter(|index| self.steps[*index].step().follows_dials) else {
            return self.take_dials_from_plan(streams, out);
        };
        let elapsed = self.elapsed_in(&self.steps[index], now);
        if self.steps[index].is_out_of_time(elapsed) {
            return;
        }
        if self.steps[index].is_planned() {
            self.depart(Departure::Operator, "the operator changed the load", out);
        }
        let step = &mut self.steps[index];
        if step.has_begun || step.assignment.purpose != Purpose::Dialled {
            self.steps_made += 1;
            let heir = step.give_way(self.steps_made, streams, elapsed, self.thread_per_io);
            marks::hit(Mark::DialReplacesStep);
            self.steps.push(heir);
        } else {
            *step = step.give_way(step.id, streams, elapsed, self.thread_per_io);
        }
        if !self.paused {
            self.switch(now, io_time, out);
        }
    }

    fn take_dials_from_plan(&mut self, streams: Vec<Stream>, out: &mut Actions) {
        out.push(operator_note("the operator took the dials; the plan waits"));
        marks::hit(Mark::DialInterruptsPlan);
        self.depart(Departure::Operator, "the operator took the dials for a while", out);
        let next = NextStep {
            step: Step::of_flags(SegmentKind::Load, streams, self.rule),
            purpose: Purpose::Dialled,
            place: None,
            periods: Vec::new(),
            write_cache_off: self.write_cache_off,
            is_last: false,
        };
        self.steps_made += 1;
        self.steps.push(StepProgress::new(self.steps_made, next));
        if !self.paused {
            self.stop_load(SegmentStop::Changed, out);
        }
    }

    fn hand_back(&mut self, out: &mut Actions) {
        let Some(step) = self.steps.iter_mut().find(|step| step.stop.is_none() && !step.is_planned()) else {
            return;
        };
        step.stop = Some(SegmentStop::Finished);
        out.push(operator_note("the dials were handed back to the plan"));
        self.stop_load(SegmentStop::Changed, out);
    }

    fn set_round(&mut self, round: Nanos, out: &mut Actions) {
        let Some(step) = self.steps.iter_mut().rfind(|step| step.stop.is_none()) else { return };
        marks::hit(Mark::RoundChanged);
        step.assignment.step.rule.round = round;
        if step.is_planned() {
            self.depart(Departure::Operator, "the operator changed the length of a round", out);
        }
    }

    fn power_state_changed(&mut self, now: Nanos, io_time: Nanos, out: &mut Actions) {
        self.depart(Departure::PowerState, "the operator changed the power state", out);
        // A new step, so that each state has its own figures.
        if let Some(streams) = self.streams_on_dials(now) {
            self.set_load(now, streams, io_time, out);
        }
    }
}

#[cfg(test)]
mod tests;
