//! How far a step has got. Pauses, dials and gaps cut it into segments, and each goes on from the last.

use super::{SegmentRole, SegmentSpec};
use crate::engine::ResumePoint;
use crate::load::{self, Pattern, Replay, Stream, protected_by};
use crate::marks::{self, Mark};
use crate::plan::{FinishedStep, NextStep, PASSING, Sequel, Step, THREAD_TRIAL_TIME};
use crate::record::{Purpose, SegmentKind, SegmentStop, StepId};
use crate::run::threads::ThreadChoice;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepProgress {
    pub id: StepId,
    /// The first of the steps that have taken each other's place on the dials, or else its own id.
    pub origin: StepId,
    pub assignment: NextStep,
    pub resume: ResumePoint,
    /// Times that its segments have written the region.
    pub fills: f64,
    pub has_begun: bool,
    /// Its warm-up, or the run before it, has just run, with nothing else since.
    pub warmed_up: bool,
    /// It has been measured, with no gap or other load since, so the page cache is as the step itself left it.
    pub has_own_cache: bool,
    has_found_threads: bool,
    /// Why it is over, once it is.
    pub stop: Option<SegmentStop>,
    pub sequel: Sequel,
}

impl StepProgress {
    pub fn new(id: StepId, assignment: NextStep) -> Self {
        Self {
            id,
            origin: id,
            sequel: if assignment.place.is_some() { Sequel::NextStep } else { Sequel::GoesOn },
            assignment,
            resume: ResumePoint::default(),
            fills: 0.0,
            has_begun: false,
            warmed_up: false,
            has_own_cache: false,
            has_found_threads: false,
            stop: None,
        }
    }

    pub fn step(&self) -> &Step {
        &self.assignment.step
    }

    pub fn is_planned(&self) -> bool {
        self.assignment.place.is_some()
    }

    pub fn is_out_of_time(&self, elapsed: Nanos) -> bool {
        self.step().duration.is_some_and(|duration| elapsed >= duration)
    }

    /// Its streams, each with what is left of its delay and its own duration.
    pub fn streams_after(&self, elapsed: Nanos) -> Vec<Stream> {
        let mut streams = self.step().streams.clone();
        for stream in &mut streams {
            stream.spend(elapsed);
        }
        streams
    }

    /// Ends it, after it has run for `elapsed`, and gives the dialled step that ends as it would have.
    pub fn give_way(
        &mut self,
        id: StepId,
        streams: Vec<Stream>,
        elapsed: Nanos,
        thread_per_io: bool,
    ) -> Self {
        let step = Step {
            label: None,
            sweep: Vec::new(),
            warmup: None,
            drops_cache: false,
            duration: self.step().duration.map(|time| time - elapsed),
            ends_with_first: self.step().ends_with_first || load::replay_in(&streams).is_some(),
            streams,
            ..self.step().clone()
        };
        let mut heir = Self::new(id, NextStep { step, purpose: Purpose::Dialled, ..self.assignment.clone() });
        heir.origin = self.origin;
        heir.take_place(&self.step().streams, &self.resume, thread_per_io);
        let was_asked_for = self.assignment.purpose != Purpose::Dialled;
        let is_cut_short = was_asked_for && (self.step().has_end() || elapsed < PASSING);
        self.stop = Some(if is_cut_short { SegmentStop::Changed } else { SegmentStop::Finished });
        if self.is_planned() {
            self.sequel = Sequel::Replaced;
        }
        heir
    }

    /// Goes on from where other streams had got to, if it has their trace or their order of verified writes.
    pub fn take_place(&mut self, streams: &[Stream], place: &ResumePoint, thread_per_io: bool) {
        let own = &self.assignment.step.streams;
        if load::replay_in(own).and_then(Replay::digest) == load::replay_in(streams).and_then(Replay::digest)
        {
            self.resume.replayed = place.replayed;
        }
        if own.iter().zip(streams).any(|(own, other)| own.has_order_of(other, thread_per_io)) {
            marks::hit(Mark::VerifiedWritesKeepPlace);
            self.resume.verified_steps.clone_from(&place.verified_steps);
        }
    }

    /// `tried` are the streams of the trial.
    pub fn take_threads(&mut self, tried: &[Stream], choice: &ThreadChoice) {
        for (tried, threads) in tried.iter().zip(&choice.threads) {
            for stream in self.assignment.step.streams.iter_mut().filter(|stream| stream.name == tried.name) {
                stream.threads = *threads;
            }
        }
        self.has_found_threads = !choice.wants_trial;
    }

    pub fn finished(self) -> Option<FinishedStep> {
        let Self { id, sequel, stop, assignment: NextStep { step, purpose, .. }, .. } = self;
        Some(FinishedStep { id, step, purpose, stop: stop?, sequel })
    }

    /// A trial, its warm-up, or what is left of it. `is_fresh` says that nothing has been written since a purge.
    pub fn next_segment(&self, is_fresh: bool) -> SegmentSpec {
        let elapsed = self.resume.elapsed;
        let mut step = Step { streams: self.streams_after(elapsed), ..self.step().clone() };
        // Only a plain pause keeps the cache. A second warm-up would read ahead of the step.
        step.drops_cache &= !self.has_own_cache || step.warmup.is_some();
        let spec = |role, step| SegmentSpec {
            place: self.assignment.place.clone(),
            ..SegmentSpec::new(role, step, self.id, self.assignment.purpose)
        };
        if !self.has_found_threads
            && elapsed == Nanos::ZERO
            && let Some(trial) = thread_trial_for(&step, is_fresh)
        {
            return SegmentSpec { purpose: Purpose::Trial, ..spec(SegmentRole::ThreadTrial, trial) };
        }
        if step.warmup.is_some() && !self.warmed_up {
            if elapsed > Nanos::ZERO {
                marks::hit(Mark::WarmsUpAgain);
            }
            return spec(SegmentRole::WarmUp, warm_up_for(&step, |_| true));
        }
        // A load that goes in passes, or a trace, begins again, and must not meet its warm-up's blocks in the cache.
        let goes_in_passes = |stream: &Stream| {
            stream.buffered
                && (stream.drop_each_pass
                    || stream.replay.is_some()
                    || stream.pattern == Pattern::Sequential
                    || stream.visits_once()
                    || stream.random_map)
        };
        step.drops_cache &= step.planned_warmup().is_none() || step.streams.iter().any(goes_in_passes);
        step.duration = step.duration.map(|time| time - elapsed);
        if self.fills > 0.0 {
            step.rule.min_fills = step.steady_rule().min_fills;
            step.rule.has_given_fills = true;
            step.rule.credit_fills(self.fills);
        }
        SegmentSpec {
            periods: self.assignment.periods.clone(),
            resume: self.resume.clone(),
            ..spec(SegmentRole::Measured, step)
        }
    }
}

/// `None` unless a stream of it may add threads.
fn thread_trial_for(step: &Step, is_fresh: bool) -> Option<Step> {
    // A block that is trimmed twice, or written twice after a purge, is no longer what the step is there to measure.
    let spoils_step = |stream: &Stream| stream.trims() || (is_fresh && stream.writes());
    let mut trial = warm_up_for(step, |stream| !spoils_step(stream));
    trial.label = Some("trial of threads".into());
    trial.duration = Some(THREAD_TRIAL_TIME);
    for stream in &mut trial.streams {
        // A hold begins too slowly to tire a thread, so it is tried at the most that it may come to.
        if stream.hold.is_some() && stream.may_add_threads() {
            stream.qd = Some(stream.depth());
            stream.hold = None;
        }
    }
    trial.streams.iter().any(Stream::may_add_threads).then_some(trial)
}

fn warm_up_for(step: &Step, takes_part: impl Fn(&Stream) -> bool) -> Step {
    // A stream that has not begun yet, or whose time is over, has no part in it.
    let is_running = |stream: &&Stream| stream.delay.is_none() && stream.duration != Some(Nanos::ZERO);
    let running = step.streams.iter().filter(is_running).filter(|stream| takes_part(stream));
    let mut streams: Vec<Stream> = running.map(Stream::without_times).collect();
    if (0..streams.len())
        .any(|index| streams[index].hold.is_some() && protected_by(&streams, index).is_none())
    {
        streams.retain(|stream| stream.hold.is_none());
    }
    let mut warm_up = Step::new(SegmentKind::Warmup, streams, step.rule);
    warm_up.label = Some(format!("warm-up for {}", step.label.as_deref().unwrap_or("the next step")));
    warm_up.duration = step.warmup;
    warm_up.read_back = step.read_back;
    warm_up.drops_cache = step.drops_cache;
    warm_up.check_size = step.check_size;
    warm_up
}
