//! The sequencer alone: events in, actions out.

use super::*;
use crate::plan::NextStep;
use crate::record::PlanPosition;
use crate::steady::SteadyRule;
use crate::testing::stream;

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
    Step::new(record::SegmentKind::Load, vec![stream(settings)], SteadyRule::default())
}

fn timed(settings: &str, seconds: u64) -> Step {
    Step { duration: Some(Nanos::secs(seconds)), ..load(settings) }
}

impl Script {
    fn of_plan(mut steps: Vec<Step>, duration: Option<Nanos>) -> Self {
        steps.reverse();
        let sequencer = Sequencer::new(load(""), true, duration);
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
                        place: PlanPosition::default(),
                        periods: Vec::new(),
                        write_cache_off: false,
                    };
                    let next = self.steps.pop().map(assign).map(Box::new);
                    self.tell(SequencerEvent::StepChosen(next));
                }
                SequencerAction::FetchReadBack => {
                    let read_back = Box::new(ReadBack { stream: stream("verify on"), blocks: Vec::new() });
                    self.tell(SequencerEvent::ReadBackChosen(self.owes_read_back.then_some(read_back)));
                }
                SequencerAction::ReadBackDone => self.owes_read_back = false,
                SequencerAction::Prepare(_) => self.tell(SequencerEvent::Prepared),
                SequencerAction::Start(spec) => {
                    self.started.push(*spec);
                    self.tell(SequencerEvent::Started { segment: self.started.len() - 1, at: self.now });
                }
                SequencerAction::FinishStep { stop, .. } => self.finished.push(stop),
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
        self.tell(SequencerEvent::SegmentEnded {
            segment,
            ended_by,
            done: ResumePoint { elapsed: span, done_bytes: vec![seconds * 4096], replayed: None },
        });
    }

    fn purposes(&self) -> Vec<SegmentPurpose> {
        self.started.iter().map(|spec| spec.purpose).collect()
    }
}

#[test]
fn a_paused_step_and_a_paused_read_back_go_on_from_where_they_were() {
    let mut script = Script::of_plan(vec![Step { read_back: true, ..timed("read 0, verify on", 10) }], None);
    script.ends(4, SequencerEvent::Pause(true), EndedBy::Request);
    script.ends(60, SequencerEvent::Pause(false), EndedBy::Request);
    script.ends(6, SequencerEvent::Timer, EndedBy::Time);
    script.ends(1, SequencerEvent::Pause(true), EndedBy::Request);
    script.ends(60, SequencerEvent::Pause(false), EndedBy::Request);
    script.ends(2, SequencerEvent::Timer, EndedBy::Work);
    use SegmentPurpose::{Pause, ReadBack, Step as Measured};
    assert_eq!(script.purposes(), [Measured, Pause, Measured, ReadBack, Pause, ReadBack]);
    assert_eq!(script.started[2].duration, Some(Nanos::secs(6)));
    assert_eq!(script.started[2].resume.done_bytes, [4 * 4096]);
    assert_eq!(script.started[5].resume.done_bytes, [4096]);
    assert_eq!(script.finished, [SegmentStop::Finished]);
    assert_eq!(script.sequencer.ending(), Some(&StopReason::PlanDone));
}

#[test]
fn a_warm_up_is_replaced_without_a_gap_unless_it_verifies_its_writes() {
    for (settings, phase) in [("read 0", Phase::Running), ("read 0, verify on", Phase::Draining)] {
        let mut script =
            Script::of_plan(vec![Step { warmup: Some(Nanos::SECOND), ..timed(settings, 5) }], None);
        script.now = Nanos::SECOND;
        script.tell(SequencerEvent::Timer);
        assert_eq!(*script.sequencer.phase(), phase);
        script.ends(0, SequencerEvent::Timer, EndedBy::Request);
        assert_eq!(script.purposes(), [SegmentPurpose::WarmUp, SegmentPurpose::Step]);
    }
}

#[test]
fn a_duration_cuts_a_longer_step_and_not_one_of_its_own_length() {
    for (seconds, stop, reason) in [
        (5, SegmentStop::Finished, StopReason::PlanDone),
        (6, SegmentStop::Stopped, StopReason::DurationOver),
    ] {
        let mut script = Script::of_plan(vec![timed("", seconds)], Some(Nanos::secs(5)));
        script.ends(5, SequencerEvent::Timer, EndedBy::Time);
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
    assert_eq!(script.purposes(), [SegmentPurpose::Step]);
    assert_eq!(script.sequencer.control(), TargetRunMode::Failed);
}
