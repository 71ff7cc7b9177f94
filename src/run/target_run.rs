//! One target's run. It tells the sequencer what has happened and carries out what that decides.
//!
//! It keeps no decisions of its own: each part owns its state, and this only passes things between them.
//! Targets know nothing of each other, except through a controller that they share.

use super::Outbox;
use super::aggregator::Aggregator;
use super::checks::Checks;
use super::conclusions::{self, PendingSteadyVerdict};
use super::hold::Governor;
use super::load_names::LoadNames;
use super::resume::{Checkpoints, Progress, SyncWait};
use super::segment_stats::{CutSegment, SegmentStats};
use super::sensors::Sensors;
use super::sequencer::{
    Phase, Preconditions, SegmentControl, SegmentCut, SegmentPurpose, SegmentSpec, Sequencer,
    SequencerAction, SequencerEvent, StopReason,
};
use super::settings::{DriveSettings, SettingNews};
use super::spikes::{SpikeFinder, Witnesses};
use super::threads;
use super::verifier::{OwedFinding, Verifier};
use super::watch_log::WatchLog;
use super::watchdog::Watchdog;
use crate::engine::{EndedBy, Engine, LoadSpec, ResumePoint, WorkerReport};
use crate::load::{self, Stream};
use crate::plan::{PlanCursor, Requirement, RequirementJudge, SegmentResult, StepGroup};
use crate::record::{
    self, Departure, EventKind, Finding, Record, Segment, SegmentEnd, SegmentGoal, SegmentId, TargetRunMode,
};
use crate::record::{HoldState, SegmentStop, TICK, TargetStatus};
use crate::stats::{Gauge, Gauges};
use crate::steady::Steadiness;
use crate::target::{PurgeMethod, Purged, Purger, Refusal, SizeCheck, Target, WriteIntent};
use crate::telemetry::{HostContention, SharedReading};
use crate::timeline::{SegmentHistory, TargetHistory};
use crate::trace::TraceShelf;
use crate::units::{Bytes, Nanos};
use anyhow::Result;
use std::ops::Range;
use std::task::Poll;

/// How long the last reading and the drive's settings are waited for. A stop must take under 3 s in all.
const READ_ON_STOP: Nanos = Nanos::millis(400);
const READ_AT_END: Nanos = Nanos::secs(4);
const RESTORE_ON_STOP: Nanos = Nanos::millis(2400);
const RESTORE_AT_END: Nanos = Nanos::secs(25);
/// Time for the checks, and to stop the load if they fail, before a delayed stream writes.
const GUARD_AHEAD: Nanos = Nanos::millis(250);

/// What a run is made of. The first four stand for the drive, real or simulated.
pub struct TargetRunParts {
    pub engine: Box<dyn Engine>,
    pub sensors: Sensors,
    pub settings: DriveSettings,
    pub purger: Box<dyn Purger>,
    pub target: Target,
    pub checks: Checks,
    pub sequencer: Sequencer,
    pub cursor: Option<PlanCursor>,
    pub requirements: RequirementJudge,
    /// `None` for a run with no end, which is not resumed.
    pub checkpoints: Option<Checkpoints>,
    pub seed: u64,
    pub traces: TraceShelf,
    pub slow_when_watching: Option<Nanos>,
}

/// A device's size is checked once in a run, at most.
enum SizeCheckState {
    NotBegun,
    Running(SizeCheck),
    Done,
}

pub struct TargetRun {
    pub target: Target,
    pub sensors: Sensors,
    pub checks: Checks,
    pub out: Outbox,
    pub sync_wait: SyncWait,
    /// `None` too once the run has been stopped in a way that it can go on from.
    checkpoints: Option<Checkpoints>,
    sequencer: Sequencer,
    cursor: Option<PlanCursor>,
    engine: Box<dyn Engine>,
    settings: DriveSettings,
    purger: Box<dyn Purger>,
    aggregator: Aggregator,
    verifier: Verifier,
    watchdog: Watchdog,
    spikes: SpikeFinder,
    /// That of the latest load that held a latency.
    governor: Option<Governor>,
    load_names: LoadNames,
    traces: TraceShelf,
    watch_log: WatchLog,
    size_check: SizeCheckState,
    steady_verdict: Option<PendingSteadyVerdict>,
    requirements: RequirementJudge,
    seed: u64,
    segments_begun: usize,
    findings_made: usize,
    /// Nothing else has had time to put data on the target since the last segment wrote to it.
    has_just_written: bool,
    /// When the running segment's delayed streams begin to change the target, latest first.
    delayed_writes: Vec<Nanos>,
    has_checked_size: bool,
    /// A step of it was cut short, or what it wrote did not outlast a gap.
    has_lost_preconditioning: bool,
    closing_since: Nanos,
    /// Time in which iodyno did not run since the run began to end, which the closing is given back.
    stopped_while_ending: Nanos,
    status: TargetStatus,
    told: Option<TargetStatus>,
}

impl TargetRun {
    pub fn new(parts: TargetRunParts) -> Self {
        let TargetRunParts {
            engine,
            sensors,
            settings,
            purger,
            target,
            checks,
            sequencer,
            cursor,
            requirements,
            checkpoints,
            seed,
            traces,
            slow_when_watching,
        } = parts;
        let mut run = Self {
            verifier: Verifier::new(target.stamped_layout),
            steady_verdict: sequencer.own_load().and_then(PendingSteadyVerdict::of),
            out: Outbox::new(),
            aggregator: Aggregator::default(),
            watchdog: Watchdog::default(),
            spikes: SpikeFinder::new(target.info.region, slow_when_watching),
            traces,
            watch_log: WatchLog::default(),
            governor: None,
            load_names: LoadNames::default(),
            size_check: SizeCheckState::NotBegun,
            segments_begun: 0,
            findings_made: 0,
            sync_wait: SyncWait::default(),
            checkpoints,
            has_just_written: false,
            delayed_writes: Vec::new(),
            has_checked_size: false,
            has_lost_preconditioning: false,
            closing_since: Nanos::ZERO,
            stopped_while_ending: Nanos::ZERO,
            status: TargetStatus::default(),
            told: None,
            target,
            sensors,
            checks,
            sequencer,
            cursor,
            requirements,
            engine,
            settings,
            purger,
            seed,
        };
        run.tell();
        run.wait_for_sync();
        run
    }

    /// Goes on from `progress`, whose sequencer it was made with. `keeps_data` is false of a target that is new again.
    pub fn resume(&mut self, progress: Progress, history: &TargetHistory, keeps_data: bool, gap: &str) {
        let now = self.now();
        self.segments_begun = progress.segments_begun;
        self.findings_made = progress.findings_made;
        self.verifier = progress.verifier;
        self.checks.faults = progress.faults;
        self.steady_verdict = progress.steady_verdict;
        self.requirements = progress.requirements;
        self.has_checked_size = progress.has_checked_size;
        let is_emptied = !keeps_data && history.segments.iter().any(SegmentHistory::prepares);
        self.has_lost_preconditioning = progress.has_lost_preconditioning || is_emptied;
        self.closing_since = now;
        self.status.dials.clone_from(&history.status.dials);
        self.status.progress = self.cursor.as_ref().and_then(PlanCursor::progress);
        self.sensors.resume(now, &progress.health);
        self.settings.inherit(&progress.changed_settings, &self.target);
        if progress.has_checked_size {
            self.size_check = SizeCheckState::Done;
        }
        if let Some(map) = &history.map {
            self.spikes.resume(map.clone());
        }
        let cuts = progress
            .cuts
            .into_iter()
            .filter_map(|cut| self.close_cut_segment(cut, history, keeps_data))
            .collect();
        if self.sequencer.resume(progress.at, now, cuts).contains(&SequencerAction::ReadBackDone) {
            self.verifier.read_back_done();
        }
        if *self.sequencer.phase() == Phase::Waiting {
            self.verifier.resumed(!keeps_data);
            match &mut self.cursor {
                Some(cursor) if self.sequencer.has_plan() => {
                    cursor.add_gap();
                    cursor.depart(Departure::Resumed, gap);
                }
                _ => self.emit(Record::Finding(Box::new(Finding::departure(Departure::Resumed, gap)))),
            }
            if is_emptied {
                let message = "not preconditioned: the target was made anew after the gap";
                self.depart(Departure::NotPreconditioned, message);
            }
        }
        self.told = None;
        self.tell();
    }

    /// Ends a segment that was open when the run was cut off, as far as it was saved.
    fn close_cut_segment(
        &mut self,
        cut: CutSegment,
        history: &TargetHistory,
        keeps_data: bool,
    ) -> Option<SegmentCut> {
        let id = cut.last_second.segment;
        let open = self.sequencer.open_segments().iter().find(|segment| segment.id == id)?.clone();
        let recorded = history.segments.get(id)?;
        if recorded.stop.is_none() {
            self.out.extend(cut.closing_records(recorded.warnings.clone()));
        }
        if !self.awaited_verdicts().is_empty()
            && let Some(finding) = conclusions::unfinished_io(&cut)
        {
            self.emit(Record::Finding(Box::new(finding)));
        }
        let mut result = cut.result;
        let span = result.totals.span;
        let workers = cut.workers.as_deref().unwrap_or_default();
        self.verifier.segment_ended(&open.step, Some(workers), &result.totals, &self.target.geometry());
        result.warnings = recorded.warnings.iter().map(|warning| warning.code).collect();
        self.hold_to_requirements(&open, recorded.segment.power_state, &result);
        if let (SegmentPurpose::Step, Some(cursor)) = (open.purpose, &mut self.cursor) {
            cursor.add_segment(result);
        }
        Some(SegmentCut {
            segment: id,
            ended_by: cut.ended_by,
            done: ResumePoint::of(span, workers),
            fills: if keeps_data { cut.fills } else { 0.0 },
        })
    }

    /// Saves a checkpoint, if anything has been recorded that one must match.
    pub fn save_progress(&mut self) {
        let has_recorded = self.out.iter().any(|(_, record)| !matches!(record, Record::Tick(_)));
        let changed_settings = self.settings.changed();
        if has_recorded || self.checkpoints.as_ref().is_some_and(|saved| saved.is_behind(&changed_settings)) {
            self.save_checkpoint(None);
        }
    }

    /// `closing` is a segment that has left the aggregator, and that the other parts have not been told of yet.
    fn save_checkpoint(&mut self, closing: Option<&mut SegmentStats>) {
        self.take_plan_records();
        let calls = self.cursor.as_mut().map(PlanCursor::take_log).unwrap_or_default();
        let now = self.now();
        let Some(checkpoints) = &mut self.checkpoints else { return };
        checkpoints.add_calls(&calls);
        let open = closing.into_iter().chain(self.aggregator.open_segments());
        let progress = Progress {
            at: now,
            sequencer: self.sequencer.clone(),
            segments_begun: self.segments_begun,
            findings_made: self.findings_made,
            cuts: open.map(|stats| checkpoints.cut(stats, now)).collect(),
            verifier: self.verifier.without_written(),
            faults: self.checks.faults.clone(),
            health: self.sensors.baseline(),
            changed_settings: self.settings.changed(),
            steady_verdict: self.steady_verdict.clone(),
            has_lost_preconditioning: self.has_lost_preconditioning,
            requirements: self.requirements.clone(),
            has_checked_size: self.has_checked_size && matches!(self.size_check, SizeCheckState::Done),
        };
        let checkpoint = checkpoints.finish(&progress, self.verifier.written());
        self.emit(Record::Checkpoint(checkpoint));
    }

    /// For a run that is being stopped: what it concludes from here on, a resumed run withdraws.
    fn save_last_checkpoint(&mut self, closing: Option<&mut SegmentStats>) {
        self.save_checkpoint(closing);
        self.checkpoints = None;
    }

    fn wait_for_sync(&mut self) {
        if self.checks.facts.holds_recording && self.target.model().is_none() {
            self.sync_wait.begin(self.engine.now());
        }
    }

    /// The recording was synced to a drive under test in this time.
    pub fn take_recording_sync(&mut self, sync: &Range<Nanos>) {
        let is_measuring = self.aggregator.latest().is_some_and(|stats| stats.segment.action.is_measured());
        if is_measuring && self.target.model().is_none() {
            self.checks.host.add_sync(sync.clone());
            let time = sync.end - sync.start;
            let message = format!("the recording was synced to the drive under test, which took {time}");
            self.out.push((sync.start, Record::event(EventKind::Info, message)));
        }
    }

    pub fn now(&self) -> Nanos {
        self.engine.now()
    }

    pub fn has_own_clock(&self) -> bool {
        self.engine.has_own_clock()
    }

    pub fn sequencer(&self) -> &Sequencer {
        &self.sequencer
    }

    pub fn is_over(&self) -> bool {
        *self.sequencer.phase() == Phase::Done
    }

    pub fn has_begun(&self) -> bool {
        self.segments_begun > 0 || self.has_checked_size
    }

    pub fn has_plan(&self) -> bool {
        self.sequencer.has_plan()
    }

    pub fn has_controller(&self) -> bool {
        self.settings.has_controller()
    }

    pub fn plan_sets_power_state(&self) -> bool {
        self.settings.plan_sets_power_state
    }

    /// The load that the dials start from: a plan's step, without its ends.
    pub fn dials(&self) -> Vec<Stream> {
        let shows_plan = self.sequencer.control() == TargetRunMode::Plan && !self.status.dials.is_empty();
        if !shows_plan {
            return self.sequencer.manual_streams(self.now());
        }
        self.status.dials.iter().map(|stream| Stream { scan: None, ..stream.without_times() }).collect()
    }

    /// The next instant at which it has something to do, besides each tick.
    pub fn wake(&self) -> Nanos {
        let now = self.now();
        let wakes = self.sequencer.wake().into_iter().chain(self.aggregator.wake(now));
        wakes.filter(|wake| *wake > now).min().unwrap_or(Nanos::NEVER)
    }

    pub fn note(&mut self, kind: EventKind, message: impl AsRef<str>) {
        self.emit(Record::event(kind, message));
    }

    /// A load that cannot begin ends the run.
    pub fn handle(&mut self, event: SequencerEvent) {
        if let Err(error) = self.try_handle(event) {
            self.refuse(&error);
        }
    }

    /// Makes the guard's checks for a load that the operator has asked for.
    pub fn admit_writes(&mut self) -> Result<(), Refusal> {
        // Searching a device would disturb the load, and all that it could find is being written over.
        if self.sequencer.running().is_some_and(|segment| segment.step.intent().is_some()) {
            return self.target.check_at_once();
        }
        self.target.admit(WriteIntent::Write)
    }

    /// If the load cannot begin, the one before it goes on.
    pub fn set_load(&mut self, streams: Vec<Stream>) -> Result<()> {
        let before = self.sequencer.clone();
        let is_stalled = self.watchdog.seems_stalled();
        if let Err(error) = self.try_handle(SequencerEvent::SetLoad { streams: streams.clone(), is_stalled })
        {
            self.sequencer = before;
            return Err(error);
        }
        self.status.dials = streams;
        Ok(())
    }

    pub fn set_round(&mut self, round: Nanos) -> Result<()> {
        if let Some(steady) = self.aggregator.latest_mut().and_then(|stats| stats.steady.as_mut()) {
            let rejudged = steady.rejudge(round)?;
            self.emit(rejudged);
        }
        self.handle(SequencerEvent::SetRound(round));
        self.note(EventKind::Operator, format!("a round is now {round}"));
        Ok(())
    }

    /// From the step that is under way on.
    pub fn require(&mut self, more: &[Requirement], typed: &str) -> Result<()> {
        self.requirements.leave_all_but(self.sequencer.manual(), self.settings.power_state());
        self.requirements.require(more)?;
        self.note(EventKind::Operator, format!("now required: {typed}"));
        self.tell();
        Ok(())
    }

    pub fn set_power_state(&mut self, state: u8) {
        self.settings.set_power_state(state);
    }

    pub fn take_reading(&mut self, reading: &SharedReading) {
        if matches!(self.sequencer.phase(), Phase::Waiting | Phase::Done) {
            return;
        }
        let mut gauges = Gauges::default();
        match reading {
            SharedReading::Power(watts) => {
                self.sensors.log.take_power(self.engine.now(), watts);
                gauges.power_w = watts.as_ref().map(|watts| Gauge::of(watts.0)).unwrap_or_default();
            }
            SharedReading::Host(host) => {
                gauges.host_cpu_pct = Gauge::of(host.cpu_pct);
                gauges.host_memory_pct = Gauge::of(host.memory_pct);
                gauges.io_pressure_pct = host.io_pressure_pct.map(Gauge::of).unwrap_or_default();
            }
            SharedReading::Busiest(processes) => return self.emit(Record::Busiest(processes.clone())),
        }
        self.add_gauges(&gauges);
    }

    pub fn take_contention(&mut self, reading: &HostContention) {
        if !self.has_own_clock() {
            self.checks.host.add_reading(reading.clone());
        }
    }

    /// iodyno did not run for this time.
    pub fn take_host_stop(&mut self, stop: &Range<Nanos>) {
        if self.has_own_clock() && !self.is_over() {
            // Its clock must pass the stop too, or the next segment would be dated before it.
            self.collect(self.now());
        }
        if matches!(self.sequencer.phase(), Phase::Waiting | Phase::Done) {
            return;
        }
        self.aggregator.add_host_stop(stop);
        self.checks.host.add_stop(stop.clone());
        let time = stop.end - stop.start;
        if self.sequencer.ending().is_some() {
            self.stopped_while_ending += time;
        }
        let message = format!("the host kept iodyno from running for {time}; that time is not the drive's");
        self.note(EventKind::Warning, message);
    }

    /// Does all that is due. A target with its own clock runs on to `until`.
    pub fn advance(&mut self, until: Nanos) {
        if !self.has_own_clock() {
            self.collect(until);
        }
        self.poll();
        while self.has_own_clock() && self.now() < until && !self.is_over() {
            self.collect(until.min(self.now().next_multiple(TICK)).min(self.wake()));
            self.poll();
        }
        self.save_progress();
    }

    fn emit(&mut self, record: Record) {
        self.findings_made += usize::from(matches!(record, Record::Finding(_)));
        self.out.push((self.now(), record));
    }

    fn group(&self) -> Option<&StepGroup> {
        self.cursor.as_ref()?.group()
    }

    fn depart(&mut self, code: Departure, message: impl AsRef<str>) {
        if let Some(cursor) = &mut self.cursor {
            cursor.depart(code, message);
        }
    }

    fn fail(&mut self, why: String) {
        self.note(EventKind::Error, &why);
        self.handle(SequencerEvent::End(StopReason::Failed(why)));
    }

    fn refuse(&mut self, error: &anyhow::Error) {
        let why = format!("{error:#}");
        self.note(EventKind::Error, &why);
        self.handle(SequencerEvent::End(StopReason::Refused(why)));
    }

    // What the sequencer asks for.

    fn try_handle(&mut self, event: SequencerEvent) -> Result<()> {
        let is_interrupted = matches!(&event, SequencerEvent::End(reason) if reason.is_interruption());
        let has_concluded = matches!(self.sequencer.phase(), Phase::Closing | Phase::Done);
        if is_interrupted && !has_concluded && self.sequencer.open_segments().is_empty() {
            self.save_last_checkpoint(None);
        }
        for action in self.sequencer.handle(self.now(), event) {
            match action {
                SequencerAction::FetchStep => {
                    if self.cursor.as_ref().is_some_and(PlanCursor::needs_smart) {
                        self.sensors.ask_for_smart(self.engine.now());
                    }
                }
                SequencerAction::FetchReadBack => {
                    let direct = self.target.handle(false, false).is_ok();
                    let read_back = self.verifier.next_read_back(&self.target.geometry(), direct);
                    self.handle(SequencerEvent::ReadBackChosen(read_back.map(Box::new)));
                }
                // `answer_sequencer` works at it for as long as that phase lasts.
                SequencerAction::Prepare(_) => {}
                SequencerAction::Start(spec) => {
                    self.start(*spec).inspect_err(|_| self.end_writing_if_idle())?;
                }
                SequencerAction::StopLoad => self.stop_load(),
                SequencerAction::ReadBackDone => self.verifier.read_back_done(),
                SequencerAction::FinishStep { step, stop, leave_sweep } => {
                    self.verifier.step_ended(&step, stop.is_cut_short() || stop == SegmentStop::Backlog);
                    self.has_lost_preconditioning |=
                        stop.is_cut_short() && self.group().is_some_and(|group| group.precondition);
                    if self.group().is_some_and(StepGroup::is_held_to_requirements) {
                        let is_rung = self.group().is_some_and(|group| group.open_ended);
                        self.requirements.finish_plan_step(&step, stop, is_rung);
                    }
                    if let Some(cursor) = &mut self.cursor {
                        cursor.finish_step(stop, leave_sweep);
                    }
                }
                SequencerAction::Note(kind, message) => self.note(kind, message),
                SequencerAction::Depart(code, message) => self.depart(code, message),
                SequencerAction::Conclude(reason) => self.conclude(&reason),
            }
        }
        Ok(())
    }

    /// Gives the sequencer the answer that it waits for, if that is ready, and says whether it was.
    fn answer_sequencer(&mut self) -> bool {
        match *self.sequencer.phase() {
            Phase::ChoosingStep => self.choose_step(),
            Phase::Preparing(needs) => self.prepare(needs),
            Phase::Closing => self.close(),
            _ => false,
        }
    }

    fn choose_step(&mut self) -> bool {
        if self.sensors.awaits_smart(self.now()) {
            return false;
        }
        let smart_gap = self.sensors.take_smart_gap();
        let drive =
            conclusions::drive_record(&self.verifier, &self.checks.faults, &self.sensors.log, smart_gap);
        let Some(cursor) = &mut self.cursor else { return false };
        let assignment = cursor.next(&drive);
        self.status.progress = cursor.progress();
        if cursor.take_stated_integrity() {
            self.verifier.stated();
        }
        self.wait_for_sync();
        self.handle(SequencerEvent::StepChosen(assignment.map(Box::new)));
        true
    }

    fn prepare(&mut self, needs: Preconditions) -> bool {
        if !self.settings.has_put_back_inherited() || self.sync_wait.is_waiting(self.now()) {
            return false;
        }
        if let SizeCheckState::Running(check) = &self.size_check {
            let Some(real_size) = check.poll() else { return false };
            self.end_size_check(real_size);
            return true;
        }
        let cache_is_ready = if needs.write_cache_off && self.target.model().is_none() {
            self.settings.turn_cache_off(&self.target)
        } else {
            self.settings.release_cache(false)
        };
        if !cache_is_ready {
            return false;
        }
        match self.settings.hold_power_state(needs.power_state, &self.target) {
            Poll::Pending => return false,
            Poll::Ready(Ok(())) => {}
            Poll::Ready(Err(error)) => {
                self.refuse(&error);
                return true;
            }
        }
        let wants_readings = self.group().is_none_or(|group| !group.telemetry_off);
        if needs.intent.is_some() && wants_readings {
            self.sensors.read_before_writes(self.engine.now());
            self.take_sensors();
            if self.sensors.awaits_first_reading(self.now()) {
                return false;
            }
        }
        let searched = match needs.intent {
            Some(intent) if !self.has_just_written => self.target.poll_signatures(intent),
            _ => Poll::Ready(Ok(())),
        };
        match searched {
            Poll::Pending => return false,
            Poll::Ready(Ok(()))
                if needs.check_size && matches!(self.size_check, SizeCheckState::NotBegun) =>
            {
                self.begin_size_check();
            }
            Poll::Ready(Ok(())) => self.handle(SequencerEvent::Prepared),
            Poll::Ready(Err(refusal)) => self.refuse(&refusal.into()),
        }
        true
    }

    fn begin_size_check(&mut self) {
        match self.target.check_size() {
            Ok(Some(check)) => {
                self.verifier.purged();
                self.has_checked_size = true;
                self.size_check = SizeCheckState::Running(check);
            }
            Ok(None) => self.size_check = SizeCheckState::Done,
            Err(error) => self.refuse(&error),
        }
    }

    fn end_size_check(&mut self, real_size: Option<Bytes>) {
        self.size_check = SizeCheckState::Done;
        if let Some(real_size) = real_size {
            let finding = conclusions::false_size(real_size, self.target.info.size_bytes);
            let why = finding.message.clone();
            self.emit(Record::Finding(Box::new(finding)));
            self.fail(why);
        }
    }

    /// Every segment begins here, so every write passes the guard here.
    fn start(&mut self, spec: SegmentSpec) -> Result<()> {
        let SegmentSpec { purpose, step, duration, place, periods, resume, retrace } = spec;
        if let Some(intent) = step.intent() {
            self.target.begin_writing(intent)?;
        }
        let purge = if step.action == record::SegmentKind::Purge {
            Some(self.target.purge(step.is_fresh_file)?)
        } else {
            None
        };
        let mut streams = Vec::new();
        for stream in &step.streams {
            streams.push((stream.clone(), self.target.handle(stream.changes_target(), stream.buffered)?));
        }
        if step.drops_cache {
            self.target.handle(false, true)?.drop_cache();
        }
        let id = self.segments_begun;
        let governor = Governor::new(id, &step.streams, self.governor.as_ref());
        if let Some(governor) = &governor {
            streams[governor.turned].0 = governor.first_stream();
        }
        let mut trim_method = None;
        if step.trims() {
            trim_method = Some(self.engine.trim_method(&*self.target.handle(false, true)?));
        }
        let geometry = self.target.geometry();
        let elapsed = resume.elapsed;
        let trace = step.replay().and_then(|replay| self.traces.get(replay));
        let played = resume.replayed.unwrap_or_default().time;
        let trace_time_left = step.replay().and_then(|replay| replay.time_left(played));
        let baseline =
            self.checks.baseline(&self.sensors.log, self.group().is_some_and(StepGroup::is_unprepared));
        let started = self.engine.start(&LoadSpec {
            segment: id,
            streams,
            geometry,
            trim_method: trim_method.unwrap_or_default(),
            // A warm-up is ended by the load that follows it, so that the queue need not empty between them.
            duration: if purpose == SegmentPurpose::WarmUp { None } else { duration },
            resume,
            rewind: step.streams.iter().any(|stream| stream.amount.is_some()),
            seed: self.seed,
            written: self.verifier.written(),
            retrace,
            periods: periods.clone(),
            trace,
        })?;
        if let Some(mut governor) = governor {
            self.state_hold();
            governor.begin(started.at + step.longest_delay());
            self.governor = Some(governor);
        }
        let is_manual = purpose == SegmentPurpose::Manual;
        let label = self.load_names.label(&step);
        let rule = step.steady_rule();
        let segment = Segment {
            id,
            start: started.at,
            action: step.action,
            label: match self.settings.power_state() {
                Some(state) if is_manual && step.streams.len() == 1 => format!("PS{state}"),
                _ => label,
            },
            streams: step.streams.clone(),
            rule: if self.has_lost_preconditioning { rule.without_preconditioning() } else { rule },
            goal: if is_manual {
                SegmentGoal { steady: step.until_steady, duration: trace_time_left, bytes: None }
            } else {
                step.goal(&geometry)
            },
            place,
            power_state: self.settings.power_state(),
            trim_method,
        };
        let mut stats = SegmentStats::new(
            segment.clone(),
            started.workers,
            load::written_region(&step.streams, &geometry),
        );
        stats.count_periods(&periods, elapsed, step.duration.unwrap_or(Nanos::NEVER - elapsed));
        self.segments_begun += 1;
        self.has_just_written = step.intent().is_some();
        self.delayed_writes = step.write_delays().into_iter().rev().map(|delay| started.at + delay).collect();
        self.aggregator.open(stats);
        self.checks.segment_begins(&segment, baseline);
        self.spikes.segment_begins(&segment);
        self.verifier.segment_begins(&step, elapsed > Nanos::ZERO, &geometry);
        self.watchdog.segment_begins();
        self.sensors.segment_begins(step.action, self.group().is_some_and(|group| group.telemetry_off));
        if !step.streams.is_empty() {
            self.status.dials = step.streams;
        }
        if let Some(purge) = purge {
            self.purger.start(purge);
        }
        self.emit(Record::Begin(segment));
        self.handle(SequencerEvent::Started { segment: id, at: started.at });
        Ok(())
    }

    fn stop_load(&mut self) {
        let now = self.now();
        match self.aggregator.latest_mut() {
            Some(stats) if !stats.has_workers() => stats.ends_at = Some(now.max(stats.segment.start)),
            _ => self.engine.stop(),
        }
    }

    fn end_writing_if_idle(&mut self) {
        if self.sequencer.open_segments().iter().all(|segment| segment.step.intent().is_none()) {
            self.target.end_writing();
        }
    }

    fn conclude(&mut self, reason: &StopReason) {
        self.closing_since = self.now();
        self.engine.shut_down();
        self.size_check = SizeCheckState::Done;
        self.spikes.finish();
        self.take_spikes();
        self.target.close();
        self.aggregator.finish(&mut self.out);
        let mut is_cut_short = *reason != StopReason::PlanDone;
        if let Some(load) = self.sequencer.own_load() {
            let has_not_begun = self.has_plan() || !self.has_begun();
            let has_end = load.ends_by_itself() || self.sequencer.deadline().is_some() || has_not_begun;
            self.verifier.step_ended(load, has_end && reason.is_abrupt());
            is_cut_short = if reason.is_interruption() { has_end } else { !reason.is_planned() };
        }
        let smart_gap = Some("the run ended before SMART was read again".into());
        let drive =
            conclusions::drive_record(&self.verifier, &self.checks.faults, &self.sensors.log, smart_gap);
        if let Some(cursor) = &mut self.cursor {
            cursor.abandon(&reason.to_string(), &drive);
            if cursor.take_stated_integrity() {
                self.verifier.stated();
            }
        }
        self.take_plan_records();
        let mut findings = Vec::new();
        findings.extend(self.steady_verdict.take().map(|goal| goal.finding(reason)));
        let why = reason.to_string();
        findings.extend(std::mem::take(&mut self.requirements).finding(is_cut_short.then_some(&why)));
        findings.extend(self.checks.faults.finding());
        findings.extend(conclusions::integrity(&self.verifier, &drive));
        if let StopReason::Refused(why) = reason {
            findings.push(Finding::no_verdict(format!("a load could not begin: {why}")));
        }
        for finding in findings {
            self.emit(Record::Finding(Box::new(finding)));
        }
        self.verifier.stated();
        self.status.progress = None;
        if self.has_begun() {
            self.sensors.read_last();
        }
    }

    fn close(&mut self) -> bool {
        let now = self.now() - self.stopped_while_ending;
        let hurried_since = self.sequencer.hurried_since();
        let (read_by, restore_by) = match hurried_since {
            Some(since) => (self.closing_since + READ_ON_STOP, since + RESTORE_ON_STOP),
            None => (self.closing_since + READ_AT_END, self.closing_since + RESTORE_AT_END),
        };
        let is_restored = self.settings.leave(hurried_since.is_some());
        if (!is_restored && now < restore_by) || (!self.sensors.is_up_to_date() && now < read_by) {
            return false;
        }
        self.settings.close();
        self.take_setting_news();
        self.sensors.log.record_last();
        self.handle(SequencerEvent::Closed);
        true
    }

    // What has happened.

    fn collect(&mut self, until: Nanos) {
        let mut reports = Vec::new();
        self.engine.collect(until, &mut reports);
        self.watchdog.look(self.engine.now());
        for report in reports {
            self.take_report(report);
        }
    }

    fn take_report(&mut self, mut report: WorkerReport) {
        self.watch_log.take_from(&mut report, &mut self.out);
        let Some(stats) = self.aggregator.segment(report.segment) else { return };
        let tally = &report.tally;
        // The flushes that are watched may be a neighbouring partition's. A device's own count as writes too.
        let flushes =
            if stats.segment.action == record::SegmentKind::Watch { 0 } else { tally.flush.count() };
        if tally.ios() + tally.errors + flushes + tally.discards > 0 {
            self.watchdog.io_completed();
        }
        let stream = stats.segment.streams.get(report.stream);
        if let Some(stream) = stream {
            self.verifier.add_report(stream, &report);
        }
        self.checks.add_report(&report, stream);
        self.spikes.add_report(&report);
        if let Some(governor) = &mut self.governor {
            governor.add_report(&report);
        }
        for fault in &report.faults {
            match self.checks.faults.add(fault) {
                Some(words) if fault.kind.is_fatal() => self.fail(words),
                Some(words) => self.note(EventKind::Error, words),
                None => {}
            }
        }
        self.aggregator.add_report(report);
    }

    fn poll(&mut self) {
        self.take_sensors();
        self.keep_time();
        loop {
            self.settings.poll();
            self.take_setting_news();
            self.take_sensors();
            self.take_purge();
            if !self.close_finished_segment() && !self.answer_sequencer() {
                break;
            }
        }
        self.give_up_if_stuck();
        self.tell();
    }

    fn keep_time(&mut self) {
        let now = self.now();
        let first_new = self.out.len();
        if let Some(tick) = self.aggregator.advance(now, &mut self.out) {
            self.sensors.log.notice_silence(now);
            if let Some(event) = self.watchdog.weigh_tick(&tick) {
                self.emit(event);
            }
            self.checks.read_traffic(now, tick.end, self.aggregator.latest().map(|stats| &stats.segment));
            for (_, record) in &self.out[first_new..] {
                if let Record::Tick(tick) = record {
                    self.spikes.add_tick(*tick, Witnesses { checks: &self.checks, sensors: &self.sensors });
                }
            }
            self.take_spikes();
            self.keep_hold(first_new);
        }
        if self.out[first_new..].iter().any(|(_, record)| matches!(record, Record::Second(_))) {
            self.review_second();
        }
        self.guard_delayed_writes();
        if let Some(stop) = self.goal_reached() {
            self.handle(SequencerEvent::GoalReached(stop));
        }
        self.handle(SequencerEvent::Timer);
    }

    /// A stream with a delay begins to write in the middle of its segment, so the guard is passed again just before.
    fn guard_delayed_writes(&mut self) {
        let now = self.now();
        let is_due = self.delayed_writes.pop_if(|begins| now + GUARD_AHEAD >= *begins).is_some();
        if is_due
            && self.sequencer.running().is_some()
            && let Err(refusal) = self.target.check_at_once()
        {
            self.refuse(&refusal.into());
        }
    }

    /// Gives the governor the ticks from this place in the outbox on, and passes on what it decides.
    fn keep_hold(&mut self, first_new: usize) {
        let running = self.sequencer.running().map(|segment| segment.id);
        let Some(governor) = self.governor.as_mut().filter(|governor| Some(governor.segment) == running)
        else {
            return;
        };
        let now = self.engine.now();
        let before = governor.state();
        for (_, record) in &self.out[first_new..] {
            if let Record::Tick(tick) = record {
                governor.end_tick(tick);
            }
        }
        if let Some(iops) = governor.take_new_rate(now) {
            self.engine.retune(governor.turned, iops);
        }
        let state = governor.state();
        if state != before {
            self.out.push((now, Record::Hold { segment: governor.segment, state }));
            if matches!(state, HoldState::Unmet { .. }) {
                self.out.push((now, Record::event(EventKind::Warning, governor.finding().message)));
            }
        }
    }

    /// Says where a hold stood, when its segment ends or is replaced by another that holds.
    fn state_hold(&mut self) {
        let Some(governor) = &self.governor else { return };
        let Some(stats) = self.aggregator.segment(governor.segment) else { return };
        let is_passing_dial = stats.segment.place.is_none()
            && governor.state() == HoldState::Searching
            && self.sequencer.ending().is_none()
            && stats.ended_by() == EndedBy::Request;
        if stats.segment.action.is_measured() && !is_passing_dial {
            self.emit(Record::Finding(Box::new(governor.finding())));
        }
    }

    fn take_spikes(&mut self) {
        for (segment, count) in self.spikes.held_by_host.drain(..) {
            self.checks.add_ios_held_by_host(segment, count);
        }
        for record in std::mem::take(&mut self.spikes.news) {
            self.emit(record);
        }
    }

    fn review_second(&mut self) {
        if self.checks.is_drive_gone() && self.sequencer.hurried_since().is_none() {
            self.fail("the drive has been removed".into());
        }
        self.check_power_state();
        let (Some(running), Some(stats)) = (self.sequencer.running(), self.aggregator.latest()) else {
            return;
        };
        let segment = running.id;
        if let Some(warnings) = self.checks.review(stats, &self.sensors.log) {
            self.emit(Record::Warnings { segment, warnings });
        }
    }

    /// A reset of the controller, or another program, can undo what the plan set.
    fn check_power_state(&mut self) {
        if let Some(planned) = self.sequencer.running().and_then(|segment| segment.step.power_state_number())
            && let Some(seen) = self.sensors.log.operational_power_state()
            && self.sensors.is_up_to_date()
            && seen != planned
        {
            let message =
                format!("the drive was found in power state {seen} during a step in power state {planned}");
            self.depart(Departure::PowerState, message);
        }
    }

    fn goal_reached(&self) -> Option<SegmentStop> {
        let step = &self.sequencer.running()?.step;
        let stats = self.aggregator.latest()?;
        match stats.steady.as_ref()?.judge.steadiness() {
            Steadiness::Steady if step.until_steady => Some(SegmentStop::Steady),
            Steadiness::GaveUp if step.until_steady => Some(SegmentStop::GaveUp),
            _ if step.max_backlog.is_some_and(|limit| stats.behind() >= limit) => Some(SegmentStop::Backlog),
            _ if step.ends_with_first && stats.has_ended_stream() => Some(SegmentStop::Finished),
            _ => None,
        }
    }

    fn add_gauges(&mut self, gauges: &Gauges) {
        let now = self.now();
        if let Some(stats) = self.aggregator.latest_mut() {
            stats.add_gauges(now, gauges);
        }
    }

    fn take_sensors(&mut self) {
        let segment_start = self.aggregator.latest().map_or(Nanos::ZERO, |stats| stats.segment.start);
        while let Some(sensed) = self.sensors.poll(self.engine.now(), segment_start) {
            self.add_gauges(&sensed.gauges);
            let adds_load = self.sequencer.control() != TargetRunMode::Watching || self.sensors.must_poll;
            let may_stop =
                self.sequencer.hurried_since().is_none() && !self.sequencer.open_segments().is_empty();
            if let Some(why) = sensed.too_hot
                && adds_load
                && may_stop
            {
                self.fail(why);
            }
        }
    }

    fn take_setting_news(&mut self) {
        for news in std::mem::take(&mut self.settings.news) {
            match news {
                SettingNews::Finding(message) => {
                    self.emit(Record::Finding(Box::new(Finding::new("write_cache", message))));
                }
                SettingNews::Event(kind, message) => self.note(kind, message),
                SettingNews::Departure(code, message) => self.depart(code, message),
                SettingNews::Changed if self.sequencer.ending().is_none() => self.sensors.read_now(true),
                SettingNews::Changed => {}
                SettingNews::PowerStateSet(state) => {
                    self.note(EventKind::Operator, format!("power state {state} was set"));
                    self.sensors.read_now(true);
                    self.handle(SequencerEvent::PowerStateChanged);
                }
            }
        }
        let runs_step =
            self.sequencer.running().is_some_and(|segment| segment.purpose == SegmentPurpose::Step);
        if runs_step && self.settings.is_cache_off_unasked() {
            self.depart(
                Departure::WriteCacheOff,
                "another target on the same drive had its write cache turned off",
            );
        }
    }

    fn take_purge(&mut self) {
        if self.sequencer.running().is_none() {
            return;
        }
        match self.purger.poll() {
            Some(Ok(Purged { method, shortfall })) => {
                self.verifier.purged();
                self.checks.facts.has_holes = self.target.has_holes();
                let is_true = shortfall.is_none() && method != PurgeMethod::FreshFile;
                let finding = Finding::new("purge", method.describe()).with("method", method);
                self.emit(Record::Finding(Box::new(finding.with("true_purge", is_true))));
                if let Some(why) = shortfall {
                    self.depart(
                        Departure::NoTruePurge,
                        format!("no true purge, since {why}: {}", method.describe()),
                    );
                }
                self.handle(SequencerEvent::GoalReached(SegmentStop::Finished));
            }
            Some(Err(error)) => self.fail(format!("{error:#}")),
            None => {}
        }
    }

    fn close_finished_segment(&mut self) -> bool {
        let Some(id) = self.aggregator.finished(self.now()) else { return false };
        self.close_segment(id);
        true
    }

    fn give_up_if_stuck(&mut self) {
        let Some(give_up) = self.watchdog.check(self.sequencer.wait(), self.engine.in_flight()) else {
            return;
        };
        if let Some(why) = give_up.failure {
            self.fail(why);
        }
        while let Some(oldest) = self.sequencer.open_segments().first() {
            self.close_segment(oldest.id);
        }
    }

    fn close_segment(&mut self, id: SegmentId) {
        if self.governor.as_ref().is_some_and(|governor| governor.segment == id) {
            self.state_hold();
        }
        self.sensors.segment_ends();
        self.take_sensors();
        let now = self.now();
        let open = self.sequencer.open_segments().iter().find(|segment| segment.id == id).cloned();
        let (Some(open), Some(mut stats)) = (open, self.aggregator.close(id, now, &mut self.out)) else {
            return;
        };
        let ended_by = stats.ended_by();
        let stop = self.sequencer.stop_of(&open, now, ended_by);
        // While another segment runs, our own count is behind the kernel's.
        if self.aggregator.latest().is_none() && stats.job_ends().is_some() {
            self.checks.read_traffic(now, now, Some(&stats.segment));
        }
        self.spikes.segment_ended(id, Witnesses { checks: &self.checks, sensors: &self.sensors });
        self.take_spikes();
        let core_waits = self.checks.stream_core_waits(id);
        let warnings = self.checks.segment_ended(&stats, &self.sensors.log);
        let is_last_open = self.sequencer.open_segments().len() == 1;
        if is_last_open && self.sequencer.ending().is_some_and(StopReason::is_interruption) {
            self.save_last_checkpoint(Some(&mut stats));
        }
        let geometry = self.target.geometry();
        let workers = stats.job_ends().and(stats.progress());
        self.verifier.segment_ended(&open.step, workers.as_deref(), &stats.totals, &geometry);
        if open.purpose == SegmentPurpose::ThreadTrial && stop == SegmentStop::Finished {
            let choice = threads::after_trial(
                &open.step.streams,
                &stats.totals,
                &core_waits,
                &self.checks.facts,
                &geometry,
            );
            self.handle(SequencerEvent::TrialJudged { segment: id, choice });
        }
        let result = stats.take_result(warnings.iter().map(|warning| warning.code).collect());
        self.hold_to_requirements(&open, stats.segment.power_state, &result);
        match (open.purpose, &mut self.cursor, &mut self.steady_verdict) {
            (SegmentPurpose::Step, Some(cursor), _) => cursor.add_segment(result),
            (SegmentPurpose::Manual, _, Some(goal)) => {
                goal.segment_ended(&stats.segment, result.judge, &geometry);
            }
            _ => {}
        }
        let done = ResumePoint::of(stats.totals.span, workers.as_deref().unwrap_or_default());
        self.emit(Record::End(SegmentEnd { segment: id, stop, totals: stats.totals, warnings }));
        self.handle(SequencerEvent::SegmentEnded { segment: id, ended_by, done });
        self.end_writing_if_idle();
    }

    fn hold_to_requirements(
        &mut self,
        segment: &SegmentControl,
        power_state: Option<u8>,
        result: &SegmentResult,
    ) {
        match segment.purpose {
            SegmentPurpose::Step if self.group().is_some_and(StepGroup::is_held_to_requirements) => {
                self.requirements.add_plan_segment(&segment.step, result);
            }
            SegmentPurpose::Manual => {
                self.requirements.add_manual_segment(&segment.step, power_state, result);
            }
            SegmentPurpose::Pause if !self.has_plan() && self.sequencer.deadline().is_some() => {
                self.requirements
                    .add_gap(&format!("a pause took {} of the run's duration", result.totals.span));
            }
            _ => {}
        }
    }

    fn take_plan_records(&mut self) {
        for record in self.cursor.as_mut().map(PlanCursor::take_records).unwrap_or_default() {
            self.emit(record);
        }
    }

    /// Sends out the parts' news, and the status if that has changed.
    fn tell(&mut self) {
        for record in std::mem::take(&mut self.sensors.log.news) {
            self.emit(record);
        }
        self.take_plan_records();
        self.status.control = self.sequencer.control();
        self.status.paused = self.sequencer.is_paused();
        self.status.writable = self.target.is_writable();
        self.status.deadline = self.sequencer.deadline();
        self.status.awaited = self.awaited_verdicts();
        if self.told.as_ref() != Some(&self.status) {
            self.told = Some(self.status.clone());
            self.emit(Record::Status(self.status.clone()));
        }
    }

    fn awaited_verdicts(&self) -> Vec<String> {
        let mut kinds = self.cursor.as_ref().map(PlanCursor::awaited).unwrap_or_default();
        if self.steady_verdict.is_some() {
            kinds.push("steady".into());
        }
        if self.requirements.is_asked() && !kinds.iter().any(|kind| kind == "limits") {
            kinds.push("limits".into());
        }
        let will_verify = !matches!(self.sequencer.phase(), Phase::Closing | Phase::Done)
            && self.sequencer.own_load().unwrap_or(self.sequencer.manual()).checks_data();
        let is_verifying = will_verify || self.verifier.unstated() == OwedFinding::Verdict;
        if is_verifying && !kinds.iter().any(|kind| kind == "integrity") {
            kinds.push("integrity".into());
        }
        kinds
    }
}
