//! The sequencer alone: events in, actions out.

use super::*;
use crate::plan::NextStep;
use crate::record::PlanPosition;
use crate::steady::SteadyRule;
use crate::testing::stream;

const TIMER: SequencerEvent = SequencerEvent::Timer;

/// Answers at once all that a target would, and keeps the segments that were asked for.
struct Script {
    sequencer: Sequencer,
    now: Nanos,
    steps: Vec<Step>,
    owes_read_back: bool,
    started: Vec<SegmentSpec>,
    finished: Vec<SegmentStop>,
}

fn load(settings: &str) -> Step {
    Step::new(SegmentKind::Load, vec![stream(settings)], SteadyRule::default())
}

fn plan_done() -> StopReason {
    StopReason::PlanDone("done".into())
}

fn timed(settings: &str, seconds: u64) -> Step {
    Step { duration: Some(Nanos::secs(seconds)), ..load(settings) }
}

impl Script {
    fn of_plan(mut steps: Vec<Step>, duration: Option<Nanos>) -> Self {
        steps.reverse();
        let sequencer = Sequencer::new(duration, false);
        let mut script = Self {
            sequencer,
            now: Nanos::ZERO,
            steps,
            owes_read_back: true,
            started: Vec::new(),
            finished: Vec::new(),
        };
        script.tell(SequencerEvent::TurnBegins);
        script
    }

    /// The sequencer is saved and restored before every event.
    fn tell(&mut self, event: SequencerEvent) {
        self.sequencer = serde_json::from_str(&serde_json::to_string(&self.sequencer).unwrap()).unwrap();
        for action in self.sequencer.handle(self.now, event) {
            match action {
                SequencerAction::FetchStep => {
                    let assign = |step| NextStep {
                        step,
                        purpose: Purpose::Measure,
                        place: Some(PlanPosition::default()),
                        periods: Vec::new(),
                        write_cache_off: false,
                        is_last: false,
                    };
                    let next = self.steps.pop().map(assign).map(Box::new);
                    self.tell(next.map_or(SequencerEvent::End(plan_done()), SequencerEvent::StepChosen));
                }
                SequencerAction::FetchReadBack => {
                    let read_back = Box::new(ReadBack { stream: stream("verify on"), blocks: Vec::new() });
                    self.tell(SequencerEvent::ReadBackChosen(self.owes_read_back.then_some(read_back)));
                }
                SequencerAction::ReadBackDone | SequencerAction::ForgoReadBack => self.owes_read_back = false,
                SequencerAction::Prepare => self.tell(SequencerEvent::Prepared),
                SequencerAction::Start(spec) => {
                    self.started.push(*spec);
                    self.tell(SequencerEvent::Started { segment: self.started.len() - 1, at: self.now });
                }
                SequencerAction::FinishStep(finished) => self.finished.push(finished.stop),
                SequencerAction::Conclude(_) => self.tell(SequencerEvent::Closed),
                SequencerAction::StopLoad | SequencerAction::Note(..) | SequencerAction::Depart(..) => {}
            }
        }
    }

    /// The oldest open segment ends after so many seconds, once `event` has come.
    fn ends(&mut self, seconds: u64, event: SequencerEvent, ended_by: EndedBy) {
        let span = Nanos::secs(seconds);
        self.now += span;
        self.tell(event);
        let segment = self.sequencer.open_segments()[0].id;
        let place = ResumePoint {
            elapsed: span,
            done_bytes: vec![seconds * 4096],
            done_ios: vec![seconds],
            rhythms: Vec::new(),
            verified_steps: vec![seconds],
            replayed: None,
        };
        self.tell(SequencerEvent::SegmentEnded {
            segment,
            done: SegmentDone { ended_by, place, fills: 0.0 },
        });
    }

    fn roles(&self) -> Vec<SegmentRole> {
        self.started.iter().map(|spec| spec.role).collect()
    }
}

#[test]
fn a_paused_step_and_a_paused_read_back_go_on_from_where_they_were() {
    let mut script = Script::of_plan(vec![Step { read_back: true, ..timed("read 0, verify on", 10) }], None);
    script.ends(4, SequencerEvent::Pause(true), EndedBy::Request);
    script.ends(60, SequencerEvent::Pause(false), EndedBy::Request);
    script.ends(6, TIMER, EndedBy::Time);
    script.ends(1, SequencerEvent::Pause(true), EndedBy::Request);
    script.ends(60, SequencerEvent::Pause(false), EndedBy::Request);
    script.ends(2, TIMER, EndedBy::Work);
    use SegmentRole::{Measured, Pause, ReadBack};
    assert_eq!(script.roles(), [Measured, Pause, Measured, ReadBack, Pause, ReadBack]);
    assert_eq!(script.started[2].duration, Some(Nanos::secs(6)));
    assert_eq!(script.started[2].resume.done_bytes, [4 * 4096]);
    assert_eq!(script.started[5].resume.done_bytes, [4096]);
    assert_eq!(script.finished, [SegmentStop::Finished]);
    assert_eq!(script.sequencer.ending(), Some(&plan_done()));
}

#[test]
fn a_step_begins_only_once_all_of_its_warm_up_has_completed() {
    let mut script = Script::of_plan(vec![Step { warmup: Some(Nanos::SECOND), ..timed("read 0", 5) }], None);
    script.now = Nanos::SECOND;
    script.tell(TIMER);
    assert_eq!(*script.sequencer.phase(), Phase::Draining);
    assert_eq!(script.roles(), [SegmentRole::WarmUp]);
    script.ends(0, TIMER, EndedBy::Request);
    assert_eq!(script.roles(), [SegmentRole::WarmUp, SegmentRole::Measured]);
}

#[test]
fn only_a_plain_pause_keeps_the_page_cache_of_a_step_that_drops_it() {
    let cases = [
        ("pattern sequential", None, vec![true, false]),
        ("pattern sequential", Some(Nanos::SECOND), vec![true, true, true, true]),
        // Its warm-up is there to fill the cache, and fills it no further the second time.
        ("pattern random", Some(Nanos::SECOND), vec![true, false, true, false]),
    ];
    for (pattern, warmup, drops) in cases {
        let step = Step { drops_cache: true, warmup, ..timed(&format!("buffered on, {pattern}"), 10) };
        let mut script = Script::of_plan(vec![step], None);
        let warm_up = |script: &mut Script| {
            if warmup.is_some() {
                script.ends(1, TIMER, EndedBy::Request);
            }
        };
        warm_up(&mut script);
        script.ends(4, SequencerEvent::Pause(true), EndedBy::Request);
        script.ends(60, SequencerEvent::Pause(false), EndedBy::Request);
        warm_up(&mut script);
        script.started.retain(|spec| spec.role != SegmentRole::Pause);
        assert_eq!(Vec::from_iter(script.started.iter().map(|spec| spec.step.drops_cache)), drops);
    }
}

#[test]
fn a_step_drops_the_page_cache_again_after_a_dialled_load() {
    let mut script = Script::of_plan(vec![Step { drops_cache: true, ..timed("buffered on", 10) }], None);
    let streams = vec![stream("buffered on, qd 8")];
    script.ends(1, SequencerEvent::SetLoad { streams, io_time: Nanos::ZERO }, EndedBy::Request);
    script.ends(1, SequencerEvent::HandBack, EndedBy::Request);
    assert_eq!(Vec::from_iter(script.started.iter().map(|spec| spec.step.drops_cache)), [true, false, true]);
}

#[test]
fn a_later_run_warms_up_unless_it_follows_straight_on_a_whole_one() {
    use SegmentRole::{Measured, Pause, WarmUp};
    let run = |number| Step { run: Some(number), warmup: Some(Nanos::SECOND), ..timed("read 0", 5) };
    let mut script = Script::of_plan((1..=3).map(run).collect(), None);
    script.ends(1, TIMER, EndedBy::Request);
    script.ends(5, TIMER, EndedBy::Time);
    script.ends(2, SequencerEvent::Pause(true), EndedBy::Request);
    script.ends(60, SequencerEvent::Pause(false), EndedBy::Request);
    script.ends(0, SequencerEvent::Skip { sweep: false }, EndedBy::Request);
    assert_eq!(script.roles(), [WarmUp, Measured, Measured, Pause, WarmUp, WarmUp]);
}

#[test]
fn a_duration_cuts_a_longer_step_and_not_one_of_its_own_length() {
    for (seconds, stop, reason) in
        [(5, SegmentStop::Finished, plan_done()), (6, SegmentStop::Stopped, StopReason::DurationOver)]
    {
        let mut script = Script::of_plan(vec![timed("", seconds)], Some(Nanos::secs(5)));
        script.ends(5, TIMER, EndedBy::Time);
        assert_eq!(script.finished, [stop]);
        assert_eq!(script.sequencer.ending(), Some(&reason));
    }
}

#[test]
fn a_failure_outranks_a_stop_and_nothing_begins_after_either() {
    let mut script =
        Script::of_plan(vec![Step { read_back: true, ..timed("read 0, verify on", 5) }, timed("", 5)], None);
    script.tell(SequencerEvent::End(StopReason::Operator));
    script.tell(SequencerEvent::End(StopReason::Failed("too hot".into())));
    script.ends(1, SequencerEvent::End(StopReason::Signal(libc::SIGINT)), EndedBy::Request);
    assert_eq!(script.roles(), [SegmentRole::Measured]);
    assert_eq!(script.sequencer.control(), TargetRunMode::Failed);
}

#[test]
fn a_dial_goes_on_in_the_order_of_verified_writes_or_else_reads_them_first() {
    use SegmentRole::{Measured, ReadBack};
    for (dialled, roles) in [("qd 8", &[Measured, Measured][..]), ("bs 8k", &[Measured, ReadBack])] {
        let load =
            Step::of_flags(SegmentKind::Load, vec![stream("read 0, verify on")], SteadyRule::default());
        let mut script = Script::of_plan(vec![Step { duration: Some(Nanos::secs(10)), ..load }], None);
        let streams = vec![stream(&format!("read 0, verify on, {dialled}"))];
        script.ends(4, SequencerEvent::SetLoad { streams, io_time: Nanos::ZERO }, EndedBy::Request);
        assert_eq!(script.roles(), roles);
        if roles[1] == Measured {
            assert_eq!(script.started[1].duration, Some(Nanos::secs(6)));
            assert_eq!(script.started[1].resume.verified_steps, [4]);
        }
    }
}

#[test]
fn a_paused_step_warms_up_again() {
    use SegmentRole::{Measured, Pause, WarmUp};
    let mut script = Script::of_plan(vec![Step { warmup: Some(Nanos::SECOND), ..timed("", 10) }], None);
    script.ends(1, TIMER, EndedBy::Request);
    script.ends(4, SequencerEvent::Pause(true), EndedBy::Request);
    script.ends(60, SequencerEvent::Pause(false), EndedBy::Request);
    script.ends(1, TIMER, EndedBy::Request);
    assert_eq!(script.roles(), [WarmUp, Measured, Pause, WarmUp, Measured]);
    assert_eq!(script.started[4].duration, Some(Nanos::secs(6)));
}
