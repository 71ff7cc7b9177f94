//! How far a plan's step has got. Pauses and dials cut it into segments, and each goes on from the last.

use super::{SegmentPurpose, SegmentSpec};
use crate::engine::ResumePoint;
use crate::load::{Stream, protected_by};
use crate::plan::{NextStep, Step};
use crate::record::{SegmentKind, SegmentStop, THREAD_TRIAL, THREAD_TRIAL_TIME};
use crate::units::Nanos;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepProgress {
    pub assignment: NextStep,
    pub resume: ResumePoint,
    /// Its warm-up has just run, with nothing else since.
    pub warmed_up: bool,
    #[serde(default)]
    pub has_found_threads: bool,
    /// Why it is over, once it is.
    pub stop: Option<SegmentStop>,
    pub leave_sweep: bool,
}

impl StepProgress {
    pub fn new(assignment: NextStep) -> Self {
        Self {
            assignment,
            resume: ResumePoint::default(),
            warmed_up: false,
            has_found_threads: false,
            stop: None,
            leave_sweep: false,
        }
    }

    pub fn is_out_of_time(&self) -> bool {
        self.assignment.step.duration.is_some_and(|duration| self.resume.elapsed >= duration)
    }

    /// Its warm-up, or what is left of it.
    pub fn next_segment(&self) -> SegmentSpec {
        let mut step = self.assignment.step.clone();
        let elapsed = self.resume.elapsed;
        let mut spec = if !self.has_found_threads
            && let Some(trial) = thread_trial_for(&step)
        {
            trial
        } else if step.warmup.is_some() && !self.warmed_up && elapsed == Nanos::ZERO {
            SegmentSpec::new(SegmentPurpose::WarmUp, warm_up_for(step))
        } else {
            step.drops_cache &= step.warmup.is_none() && elapsed == Nanos::ZERO;
            step.duration = step.duration.map(|time| time - elapsed);
            for stream in &mut step.streams {
                stream.spend(elapsed);
            }
            let mut spec = SegmentSpec::new(SegmentPurpose::Step, step);
            spec.periods.clone_from(&self.assignment.periods);
            spec.resume = self.resume.clone();
            spec
        };
        spec.place = Some(self.assignment.place.clone());
        spec
    }
}

/// `None` unless a stream of it may add threads.
pub fn thread_trial_for(step: &Step) -> Option<SegmentSpec> {
    let mut trial = warm_up_for(step.clone());
    trial.label = Some(THREAD_TRIAL.into());
    trial.duration = Some(THREAD_TRIAL_TIME);
    for stream in &mut trial.streams {
        // A hold begins too slowly to tire a thread, so it is tried at the most that it may come to.
        if stream.hold.is_some() && stream.may_add_threads() {
            stream.qd = Some(stream.depth());
            stream.hold = None;
        }
    }
    trial
        .streams
        .iter()
        .any(Stream::may_add_threads)
        .then(|| SegmentSpec::new(SegmentPurpose::ThreadTrial, trial))
}

fn warm_up_for(step: Step) -> Step {
    // A stream with a delay has not begun yet, and so has no part in it.
    let mut streams: Vec<Stream> =
        step.streams.iter().filter(|stream| stream.delay.is_none()).map(Stream::without_times).collect();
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
