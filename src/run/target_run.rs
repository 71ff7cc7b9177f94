//! One target's run. It tells the sequencer what has happened and carries out what that decides.
//!
//! Each part owns its state. This passes things between them, and decides which faults end the run.
//! Targets know nothing of each other, except through a controller that they share.

use super::cache_drop::CacheDrop;
use super::checks::{self, Checks, TargetFacts};
use super::closing::ClosingTime;
use super::generator::LoadGenerator;
use super::load_names::LoadNames;
use super::measurements::Measurements;
use super::outbox::Outbox;
use super::powercut::CutRun;
use super::resume::{Checkpoints, Gap, Progress, SavedTarget, SyncWait};
use super::segment_stats::{CutSegment, SegmentStats};
use super::sensors::{SensorLog, Sensors};
use super::sequencer::{
    Phase, Preconditions, SegmentControl, SegmentDone, SegmentRole, SegmentSpec, Sequencer, SequencerAction,
    SequencerEvent, StopReason,
};
use super::settings::{DriveSettings, SettingNews, SharedController};
use super::verifier::Verifier;
use super::write_checks::WriteChecks;
use super::{PlannedTarget, RunOptions, conclusions, threads};
use crate::engine::{Engine, LONGEST_SILENCE, WorkerReport};
use crate::load::{IoKind, Limit, MOST_LIMITS, Region, Stream};
use crate::plan::{DriveEvidence, IntegrityCounts, PlanCursor, SegmentResult, Step, StepGroup, WriteLevels};
use crate::powercut::Ending;
use crate::record::{
    Departure, EventKind, Finding, Found, Purpose, Record, Segment, SegmentId, SegmentKind, SegmentStop,
    TICK, TargetStatus,
};
use crate::stats::{Periods, Totals};
use crate::sys::CounterSource;
use crate::target::{PurgeMethod, Purged, Purger, Refusal, Target, TargetIndex, WriteIntent};
use crate::telemetry::{DriveSensors, ReadingExtent, SharedReading};
use crate::timeline::TargetHistory;
use crate::units::Nanos;
use anyhow::{Result, ensure};
use std::ops::Range;
use std::task::{Poll, ready};

/// All that a run knows of the drive behind a target, whether that is real or simulated.
pub struct DriveInterfaces {
    pub engine: Box<dyn Engine>,
    pub sensors: Option<Box<dyn DriveSensors>>,
    pub controller: Option<SharedController>,
    /// The target is a whole NVMe namespace.
    pub is_namespace: bool,
    pub purger: Box<dyn Purger>,
    pub counters: Option<CounterSource>,
}

pub struct TargetRun {
    pub target: Target,
    pub measurements: Measurements,
    pub settings: DriveSettings,
    pub out: Outbox,
    pub sync_wait: SyncWait,
    /// `None` again once it has said what it found.
    pub powercut: Option<CutRun>,
    sequencer: Sequencer,
    generator: LoadGenerator,
    cursor: PlanCursor,
    verifier: Verifier,
    write_checks: WriteChecks,
    cache_drop: CacheDrop,
    purger: Box<dyn Purger>,
    /// `None` for a run with no end, and once a run has been stopped in a way that it can go on from.
    checkpoints: Option<Checkpoints>,
    closing: ClosingTime,
    load_names: LoadNames,
    segments_begun: usize,
    status: TargetStatus,
    told: Option<TargetStatus>,
}

impl TargetRun {
    /// It must then [`TargetRun::begin`] or [`TargetRun::resume`].
    pub fn new(
        index: TargetIndex,
        PlannedTarget { target, plan }: PlannedTarget,
        facts: TargetFacts,
        drive: DriveInterfaces,
        options: &RunOptions,
    ) -> Self {
        let sensors = Sensors::new(drive.sensors, SensorLog::new(&target, options), options.polling);
        let slow_when_watching = options.watch.and_then(|watch| watch.slow);
        Self {
            sequencer: Sequencer::new(options.duration, facts.thread_per_io),
            measurements: Measurements::new(
                sensors,
                Checks::new(facts, drive.counters),
                target.info.region,
                slow_when_watching,
            ),
            sync_wait: SyncWait::default(),
            powercut: None,
            generator: LoadGenerator::new(drive.engine, options),
            settings: DriveSettings::new(drive.controller, index, drive.is_namespace, &plan),
            purger: drive.purger,
            cursor: PlanCursor::new(plan, target.geometry()),
            verifier: Verifier::new(target.stamped_layout),
            target,
            checkpoints: None,
            out: Outbox::default(),
            write_checks: WriteChecks::default(),
            cache_drop: CacheDrop::default(),
            closing: ClosingTime::default(),
            load_names: LoadNames::default(),
            segments_begun: 0,
            status: TargetStatus::default(),
            told: None,
        }
    }

    pub fn begin(&mut self, checkpoints: Option<Checkpoints>) {
        self.checkpoints = checkpoints;
        self.tell();
        self.wait_for_sync();
    }

    /// `history` is what was recorded of the target.
    pub fn resume(&mut self, saved: SavedTarget, history: &TargetHistory, gap: &Gap) {
        let now = self.now();
        let first_news = std::mem::take(&mut self.measurements.sensors.log.news);
        if !saved.progress.is_over() {
            self.checkpoints = Some(Checkpoints::after(&saved, &self.target.identity()));
            self.out.push_all(now, first_news);
        }
        let keeps_data = saved.identity.keeps_data();
        let progress = saved.progress;
        self.cursor = saved.cursor;
        self.sequencer = progress.sequencer;
        self.segments_begun = progress.segments_begun;
        self.out.findings_made = progress.findings_made;
        self.verifier = progress.verifier;
        self.write_checks.has_checked_size = progress.has_checked_size;
        self.closing.begin(now);
        self.status.dials.clone_from(&history.status.dials);
        self.status.progress = self.cursor.progress();
        self.measurements.checks.faults = progress.faults;
        self.measurements.sensors.resume(now, &progress.health);
        if let Some(map) = &history.map {
            self.measurements.spikes.resume(map.clone());
        }
        self.settings.inherit(&progress.changed_settings, &self.target);
        let mut cuts = Vec::new();
        for cut in progress.cuts {
            cuts.extend(self.close_cut_segment(cut, history));
        }
        let actions = self.sequencer.resume(progress.at, now, cuts, keeps_data);
        if let Err(error) = self.carry_out(actions) {
            self.refuse(&error);
        }
        if *self.sequencer.phase() == Phase::Waiting {
            self.verifier.resumed(!keeps_data);
            self.cursor.depart(Departure::Resumed, &gap.words);
            self.cursor.add_gap(keeps_data, gap.time);
        }
        self.tell();
        self.wait_for_sync();
    }

    /// Ends a segment that was open when the run was cut off, as far as it was saved.
    fn close_cut_segment(
        &mut self,
        mut cut: CutSegment,
        history: &TargetHistory,
    ) -> Option<(SegmentId, SegmentDone)> {
        let id = cut.end.segment;
        let open = self.sequencer.open_segments().iter().find(|segment| segment.id == id)?.clone();
        let recorded = history.segments.get(id)?;
        self.out.figures.insert(id, recorded.clone());
        let was_killed = recorded.stop.is_none();
        if was_killed {
            cut.add_later_ticks(&history.ticks);
            let facts = &self.measurements.checks.facts;
            let warnings =
                checks::warnings_of_cut_segment(facts, &recorded.warnings, &open.step.streams, &cut.end);
            cut.close(warnings, &mut self.out);
        }
        let unflushed = if was_killed { conclusions::unflushed_writes(&open.step.streams) } else { None };
        if !self.awaited_verdicts().is_empty()
            && let Some(finding) = unflushed.or(conclusions::unfinished_io(&cut))
        {
            self.state(finding);
        }
        let workers = cut.workers.as_deref().unwrap_or_default();
        self.verifier.segment_ended(&open.step, Some(workers), &cut.end.totals, &self.target.geometry());
        self.hand_in_figures(&open, cut.periods, None, cut.latest);
        Some((id, cut.done))
    }

    /// Gives the plan what a segment's records add up to, now that it is over.
    fn hand_in_figures(
        &mut self,
        segment: &SegmentControl,
        periods: Vec<Periods>,
        levels: Option<WriteLevels>,
        last_second: Option<Totals>,
    ) {
        if let Some(figures) = self.out.figures.remove(&segment.id)
            && (segment.role == SegmentRole::WarmUp
                || (segment.role == SegmentRole::Measured && segment.step.action.is_measured()))
        {
            self.cursor.add_segment(SegmentResult { figures, periods, levels, last_second });
        }
    }

    /// Saves a checkpoint, if anything has been recorded that one must match.
    pub fn save_progress(&mut self) {
        let changed_settings = self.settings.changed();
        let is_behind = self.checkpoints.as_ref().is_some_and(|saved| saved.is_behind(&changed_settings));
        if is_behind || self.out.has_more_than_ticks() {
            self.save_checkpoint(None);
        }
    }

    /// `closing` is a segment that has left the aggregator, and that the other parts have not been told of yet.
    fn save_checkpoint(&mut self, closing: Option<&mut SegmentStats>) {
        self.take_plan_records();
        let calls = self.cursor.take_log();
        let now = self.now();
        let Some(checkpoints) = &mut self.checkpoints else { return };
        checkpoints.add_calls(&calls);
        let open = closing.into_iter().chain(self.measurements.aggregator.open_segments());
        let progress = Progress {
            at: now,
            sequencer: self.sequencer.clone(),
            segments_begun: self.segments_begun,
            findings_made: self.out.findings_made,
            cuts: open.map(|stats| checkpoints.cut(stats, now)).collect(),
            verifier: self.verifier.without_written(),
            faults: self.measurements.checks.faults.clone(),
            health: self.measurements.sensors.baseline(),
            changed_settings: self.settings.changed(),
            has_checked_size: self.write_checks.has_checked_size,
        };
        let checkpoint = checkpoints.finish(&progress, &self.verifier.written);
        self.emit(Record::Checkpoint(checkpoint));
    }

    /// For a run that is being stopped: what it concludes from here on, a resumed run withdraws.
    fn save_last_checkpoint(&mut self, closing: Option<&mut SegmentStats>) {
        self.save_checkpoint(closing);
        self.checkpoints = None;
    }

    fn wait_for_sync(&mut self) {
        if self.measurements.checks.facts.holds_recording && self.target.model().is_none() {
            self.sync_wait.begin(self.now());
        }
    }

    pub fn now(&self) -> Nanos {
        self.generator.engine.now()
    }

    pub fn has_own_clock(&self) -> bool {
        self.generator.engine.has_own_clock()
    }

    pub fn sequencer(&self) -> &Sequencer {
        &self.sequencer
    }

    pub fn is_over(&self) -> bool {
        *self.sequencer.phase() == Phase::Done
    }

    fn is_under_way(&self) -> bool {
        !matches!(self.sequencer.phase(), Phase::Waiting | Phase::Done)
    }

    pub fn has_begun(&self) -> bool {
        self.segments_begun > 0 || self.write_checks.has_written()
    }

    /// The load that the dials start from: the one that ran last, without the ends that a plan gave it.
    pub fn dials(&self) -> Vec<Stream> {
        if let Some(streams) = self.sequencer.streams_on_dials(self.now()) {
            return streams;
        }
        if self.status.dials.is_empty() {
            return vec![Stream::default()];
        }
        self.status.dials.iter().map(|stream| Stream { scan: None, ..stream.without_times() }).collect()
    }

    pub fn job_regions(&self) -> Vec<Region> {
        self.cursor.job_regions()
    }

    /// The next instant at which it has something to do, besides each tick.
    pub fn wake(&self) -> Nanos {
        let now = self.now();
        let wakes = self.sequencer.wake().into_iter().chain(self.measurements.aggregator.wake(now));
        wakes.filter(|wake| *wake > now).min().unwrap_or(Nanos::NEVER)
    }

    pub fn note(&mut self, kind: EventKind, message: impl AsRef<str>) {
        self.out.note(self.now(), kind, message);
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
        let io_time = self.measurements.io_time();
        if let Err(error) = self.try_handle(SequencerEvent::SetLoad { streams: streams.clone(), io_time }) {
            self.sequencer = before;
            return Err(error);
        }
        if let Some(step) = before.on_dials() {
            self.verifier.dialled_away(step, &streams);
        }
        self.status.dials = streams;
        Ok(())
    }

    pub fn set_round(&mut self, round: Nanos) -> Result<()> {
        if let Some(steady) =
            self.measurements.aggregator.latest_mut().and_then(|stats| stats.steady.as_mut())
        {
            let rejudged = steady.rejudge(round)?;
            self.emit(rejudged);
        }
        self.handle(SequencerEvent::SetRound(round));
        self.note(EventKind::Operator, format!("a round is now {round}"));
        Ok(())
    }

    /// From the step that is under way on.
    pub fn require(&mut self, more: &[Limit], typed: &str) -> Result<()> {
        ensure!(
            self.cursor.required_count() + more.len() <= MOST_LIMITS,
            "the run would have more than the limit of {MOST_LIMITS} limits"
        );
        self.cursor.require(more);
        self.note(EventKind::Operator, format!("now required: {typed}"));
        self.tell();
        Ok(())
    }

    pub fn take_reading(&mut self, reading: &SharedReading) {
        if self.is_under_way() {
            self.measurements.add_shared_reading(self.now(), reading, &mut self.out);
        }
    }

    /// iodyno did not run for this time.
    pub fn take_host_stop(&mut self, stop: &Range<Nanos>) {
        if self.has_own_clock() && !self.is_over() {
            // Its clock must pass the stop too, or the next segment would be dated before it.
            self.collect(self.now());
        }
        if !self.is_under_way() {
            return;
        }
        self.measurements.add_host_stop(stop);
        let time = stop.end - stop.start;
        if let Some(CutRun::Writing(writing)) = &mut self.powercut
            && time + Nanos::SECOND >= LONGEST_SILENCE
        {
            writing.held_up_until = Some(stop.end);
        }
        if self.sequencer.ending().is_some() {
            self.closing.add_host_stop(time);
        }
        let effect = if self.sequencer.is_watching() {
            "each second of that has its mean"
        } else {
            "that time is not the drive's"
        };
        let message = format!("the host kept iodyno from running for {time}; {effect}");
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
        self.out.push(self.now(), record);
    }

    fn state(&mut self, finding: Finding) {
        self.out.state(self.now(), finding);
    }

    /// Ends the run for a reason that is an error.
    fn abort(&mut self, reason: StopReason) {
        self.note(EventKind::Error, reason.to_string());
        if let StopReason::Vanished(why) = &reason
            && self.sequencer.hurried_since().is_none()
        {
            self.state(conclusions::removed(why));
        }
        self.handle(SequencerEvent::End(reason));
    }

    /// The same where the drive is at fault, unless the run is waiting for its power to go.
    fn drive_failed(&mut self, reason: StopReason) {
        let Some(writing) = self.powercut.as_mut().and_then(CutRun::awaiting_cut) else {
            return self.abort(reason);
        };
        writing.suspect_cut(&*self.generator.engine);
        self.handle(SequencerEvent::End(StopReason::MaybeCut(reason.to_string())));
    }

    fn refuse(&mut self, error: &anyhow::Error) {
        self.abort(StopReason::Refused(format!("{error:#}")));
    }

    // What the sequencer asks for.

    fn try_handle(&mut self, event: SequencerEvent) -> Result<()> {
        let is_interrupted = matches!(&event, SequencerEvent::End(reason) if reason.is_interruption());
        if is_interrupted && let Some(writing) = self.powercut.as_mut().and_then(CutRun::awaiting_cut) {
            writing.told_to_stop_at.get_or_insert(self.generator.engine.now());
        }
        let has_concluded = matches!(self.sequencer.phase(), Phase::Closing | Phase::Done);
        if is_interrupted && !has_concluded && self.sequencer.open_segments().is_empty() {
            self.save_last_checkpoint(None);
        }
        let actions = self.sequencer.handle(self.now(), event);
        self.carry_out(actions)
    }

    fn carry_out(&mut self, actions: Vec<SequencerAction>) -> Result<()> {
        for action in actions {
            match action {
                SequencerAction::FetchStep => {
                    if self.cursor.needs_smart() {
                        self.measurements.sensors.ask_for_smart(self.now(), self.cursor.needs_logs());
                    }
                }
                SequencerAction::FetchReadBack => {
                    let direct = self.target.handle(false, false).is_ok();
                    let read_back = self.verifier.next_read_back(&self.target.geometry(), direct);
                    self.handle(SequencerEvent::ReadBackChosen(read_back.map(Box::new)));
                }
                // `answer_sequencer` works at it for as long as that phase lasts.
                SequencerAction::Prepare => self.cache_drop = CacheDrop::default(),
                SequencerAction::Start(spec) => {
                    self.start(&spec).inspect_err(|_| self.end_writing_if_idle())?;
                }
                SequencerAction::StopLoad => self.stop_load(),
                SequencerAction::ReadBackDone => self.verifier.read_back_done(),
                SequencerAction::ForgoReadBack => self.verifier.forgo_read_back(),
                SequencerAction::FinishStep(mut finished) => {
                    if self.cursor.has_left_work(&finished) {
                        finished.stop = SegmentStop::Short;
                    }
                    self.emit(Record::StepEnd { step: finished.id, stop: finished.stop });
                    self.verifier.step_ended(&finished);
                    self.cursor.finish_step(&finished);
                }
                SequencerAction::Note(kind, message) => self.note(kind, message),
                SequencerAction::Depart(code, message) => self.cursor.depart(code, message),
                SequencerAction::Conclude(reason) => self.conclude(&reason),
            }
        }
        Ok(())
    }

    /// Gives the sequencer the answer that it waits for, if that is ready, and says whether it was.
    fn answer_sequencer(&mut self) -> bool {
        match *self.sequencer.phase() {
            Phase::ChoosingStep => self.choose_step(),
            Phase::Preparing(needs) => {
                let Poll::Ready(outcome) = self.prepare(needs) else { return false };
                if let Err(error) = outcome {
                    self.refuse(&error);
                }
                true
            }
            Phase::Closing => self.close(),
            _ => false,
        }
    }

    fn choose_step(&mut self) -> bool {
        if self.measurements.sensors.awaits_smart(self.now()) {
            return false;
        }
        let logs = self.measurements.sensors.take_logs();
        let smart_gap = self.measurements.sensors.take_smart_gap();
        let next = self.cursor.next(&DriveEvidence { logs, ..self.drive_evidence(smart_gap) });
        self.take_plan_records();
        self.status.progress = self.cursor.progress();
        self.wait_for_sync();
        self.handle(match next {
            Some(next) => SequencerEvent::StepChosen(Box::new(next)),
            None => SequencerEvent::End(StopReason::PlanDone(self.cursor.describe_end().into())),
        });
        true
    }

    fn drive_evidence(&self, smart_gap: Option<String>) -> DriveEvidence {
        let Measurements { checks, sensors, .. } = &self.measurements;
        DriveEvidence {
            errors: checks.faults.errors(),
            integrity: IntegrityCounts { damage: checks.faults.damage(), ..self.verifier.integrity() },
            new_media_errors: sensors.log.new_media_errors(),
            critical_warning: sensors.log.warnings_seen,
            smart_gap,
            logs: Default::default(),
        }
    }

    /// Goes through what a segment needs, in order. It is pending at the first thing that is still under way.
    fn prepare(&mut self, needs: Preconditions) -> Poll<Result<()>> {
        if !self.settings.has_put_back_inherited() || self.sync_wait.is_waiting(self.now()) {
            return Poll::Pending;
        }
        if let Some(real_size) = ready!(self.write_checks.poll_size_check()) {
            let finding = conclusions::false_size(real_size, self.target.info.size_bytes);
            let why = finding.message.clone();
            self.state(finding);
            self.abort(StopReason::Failed(why));
            return Poll::Ready(Ok(()));
        }
        let cache_is_ready = if needs.write_cache_off && self.target.model().is_none() {
            self.settings.turn_cache_off(&self.target)
        } else {
            self.settings.release_cache(false)
        };
        if !cache_is_ready {
            return Poll::Pending;
        }
        ready!(self.settings.hold_power_state(needs.power_state, &self.target))?;
        if needs.drops_cache {
            let streams = self.cursor.group().map(StepGroup::streams).unwrap_or_default();
            ready!(self.cache_drop.poll(&mut self.target, &streams))?;
        }
        if let Some(intent) = needs.intent {
            if !self.cursor.group().is_some_and(|group| group.telemetry_off) {
                self.measurements.sensors.read_before_writes(self.now());
                self.take_sensors();
                if self.measurements.sensors.awaits_first_reading(self.now()) {
                    return Poll::Pending;
                }
            }
            ready!(self.write_checks.poll_signatures(&mut self.target, intent))?;
        }
        if needs.check_size && self.write_checks.begin_size_check(&mut self.target)? {
            self.verifier.written.forget();
        } else {
            self.handle(SequencerEvent::Prepared);
        }
        Poll::Ready(Ok(()))
    }

    /// Every segment begins here, so every write passes the guard here.
    fn start(&mut self, spec: &SegmentSpec) -> Result<()> {
        let step = &spec.step;
        if let Some(intent) = step.intent() {
            self.target.begin_writing(intent)?;
        }
        let mut purge = None;
        if step.action == SegmentKind::Purge {
            purge = Some(self.target.purge(step.is_fresh_file)?);
        }
        let id = self.segments_begun;
        let kernel_at_start = self.measurements.checks.kernel_counters();
        let cut_work = self.powercut.as_ref().map(|cut| cut.work_in(step));
        let (started, trim_method) =
            self.generator.start(id, spec, &mut self.target, &self.verifier.written, cut_work)?;
        if let Some(cut) = &mut self.powercut {
            cut.segment_begins(step, started.workers);
        }
        self.segments_begun += 1;

        let segment = Segment { trim_method, ..self.describe_segment(id, started.at, spec) };
        let geometry = self.target.geometry();
        let stats = SegmentStats::new(segment.clone(), spec, started.workers, &geometry);
        self.measurements.segment_begins(stats, kernel_at_start, self.cursor.group());
        self.write_checks.segment_begins(step, started.at);
        self.verifier.segment_begins(step, &geometry);
        if !step.streams.is_empty() && spec.role != SegmentRole::ReadBack {
            self.status.dials.clone_from(&step.streams);
        }
        if let Some(purge) = purge {
            self.purger.start(purge);
        }
        self.emit(Record::Begin(segment));
        self.handle(SequencerEvent::Started { segment: id, at: started.at });
        Ok(())
    }

    fn describe_segment(&mut self, id: SegmentId, start: Nanos, spec: &SegmentSpec) -> Segment {
        let step = &spec.step;
        let power_state = self.settings.power_state();
        let mut label = self.load_names.label(step);
        let mut goal = step.goal(&self.target.geometry());
        if let (Purpose::Dialled, SegmentRole::Measured, Some(state)) = (spec.purpose, spec.role, power_state)
            && step.streams.len() == 1
        {
            label = format!("PS{state}");
        }
        let played = spec.resume.replayed.unwrap_or_default().time;
        if step.ends_with_first
            && let Some(left) = step.replay().and_then(|replay| replay.time_left(played))
        {
            goal.duration = goal.duration.min(Some(left + step.longest_delay()));
        }
        let rule = step.steady_rule();
        Segment {
            id,
            step: spec.step_id,
            purpose: spec.purpose,
            start,
            action: step.action,
            label,
            streams: step.streams.clone(),
            rule: if self.cursor.is_unprepared() { rule.without_preconditioning() } else { rule },
            goal,
            place: spec.place.clone(),
            power_state,
            trim_method: None,
            is_fresh_file: step.is_fresh_file,
        }
    }

    fn stop_load(&mut self) {
        let now = self.now();
        match self.measurements.aggregator.latest_mut() {
            Some(stats) if !stats.has_workers() => stats.ends_at = Some(now.max(stats.segment.start)),
            _ => self.generator.engine.stop(),
        }
    }

    fn end_writing_if_idle(&mut self) {
        if self.sequencer.open_segments().iter().all(|segment| segment.step.intent().is_none()) {
            self.target.end_writing();
        }
    }

    fn conclude(&mut self, reason: &StopReason) {
        let now = self.now();
        self.closing.begin(now);
        self.generator.engine.shut_down();
        self.write_checks.abandon_size_check();
        self.target.close();
        self.target.remove_if_requested(matches!(reason, StopReason::PlanDone(_)));
        self.measurements.finish(now, &mut self.out);
        let smart_gap = Some("the run ended before SMART was read again".into());
        let drive = self.drive_evidence(smart_gap);
        self.cursor.conclude(&reason.to_string(), &drive);
        self.take_plan_records();
        let mut findings = Vec::new();
        if self.powercut.is_none() {
            findings.extend(self.measurements.checks.faults.finding());
        }
        findings.extend(self.verifier.owed_finding(&drive));
        if let StopReason::Refused(why) = reason {
            findings.push(Finding::no_verdict(format!("a load could not begin: {why}")));
        }
        for finding in findings {
            self.state(finding);
        }
        self.verifier.stated();
        self.status.progress = None;
        if self.has_begun() {
            self.measurements.sensors.read_last();
        }
    }

    /// Says whether it is done. The errors of a target that has lost its power are no fault of its own.
    fn conclude_powercut(&mut self) -> bool {
        let now = self.now();
        let mut faults = self.measurements.checks.faults.finding();
        let finding = match &mut self.powercut {
            None => return true,
            Some(CutRun::Checking(checking)) => checking.finding(),
            Some(CutRun::Writing(writing)) => {
                let Poll::Ready(ending) = writing.poll_ending(now) else { return false };
                if ending == Ending::Vanished {
                    faults = None;
                }
                writing.finish(ending)
            }
        };
        self.powercut = None;
        for finding in [finding].into_iter().chain(faults) {
            self.state(finding);
        }
        true
    }

    fn close(&mut self) -> bool {
        if !self.conclude_powercut() {
            return false;
        }
        let now = self.now();
        let hurried_since = self.sequencer.hurried_since();
        let is_restored = self.settings.leave(hurried_since.is_some());
        if !is_restored && self.closing.has_time_to_restore(now, hurried_since) {
            return false;
        }
        if !self.measurements.sensors.is_up_to_date() && self.closing.has_time_to_read(now, hurried_since) {
            return false;
        }
        self.settings.close();
        self.take_setting_news();
        self.measurements.sensors.record_last();
        self.handle(SequencerEvent::Closed);
        true
    }

    // What has happened.

    fn collect(&mut self, until: Nanos) {
        let mut reports = Vec::new();
        self.generator.engine.collect(until, &mut reports);
        self.measurements.watchdog.look(self.now());
        for report in reports {
            self.take_report(report);
        }
    }

    fn take_report(&mut self, mut report: WorkerReport) {
        let mut faults = Vec::new();
        let mut is_watch = false;
        let mut has_to_stop = false;
        if let Some(stats) = self.measurements.aggregator.segment(report.segment) {
            is_watch = stats.segment.action == SegmentKind::Watch;
            if let Some(stream) = stats.segment.streams.get(report.stream) {
                self.verifier.add_report(stream, &report);
                has_to_stop = report.faults.iter().any(|fault| fault.kind.stops(stream));
            }
            self.generator.add_report(&report);
            faults = std::mem::take(&mut report.faults);
        }
        if let Some(cut) = &mut self.powercut {
            cut.take_from(&mut report);
        }
        // What follows a write that failed would rest on it.
        let must_succeed = matches!(self.powercut, Some(CutRun::Writing(_)));
        let has_gone = report.has_gone;
        self.measurements.add_report(report, &mut self.out);
        if has_gone {
            self.abort(StopReason::Vanished("the drive has been removed or replaced".into()));
        }
        for fault in faults {
            let Some(mut message) = self.measurements.checks.faults.add(&fault) else { continue };
            if fault.io_kind != IoKind::Flush {
                message.extend(
                    self.target.describe_place(fault.offset).map(|place| format!(", which is {place}")),
                );
            }
            if fault.kind.is_of_removal() {
                self.drive_failed(StopReason::Vanished(message));
            } else if must_succeed || (has_to_stop && !is_watch) {
                self.drive_failed(StopReason::Failed(message));
            } else {
                self.note(EventKind::Error, message);
            }
        }
        // An earlier stream may have met the same fault and gone on, so that it is no news.
        if has_to_stop && !is_watch && self.sequencer.hurried_since().is_none() {
            self.drive_failed(StopReason::Failed("it was to stop at its first fault".into()));
        }
    }

    fn poll(&mut self) {
        self.take_sensors();
        self.keep_time();
        self.keep_witness();
        loop {
            self.settings.poll();
            self.take_setting_news();
            self.take_sensors();
            self.take_purge();
            if let Some(id) = self.measurements.aggregator.finished(self.now()) {
                self.close_segment(id);
            } else if !self.answer_sequencer() {
                break;
            }
        }
        self.give_up_if_stuck();
        self.tell();
    }

    fn keep_time(&mut self) {
        let passed = self.measurements.advance(self.now(), &mut self.out);
        if let Some(running) = self.sequencer.running()
            && !passed.ticks.is_empty()
        {
            self.generator.keep_hold(running.id, &passed.ticks, &mut self.out);
        }
        if passed.has_ended_second {
            self.review_second();
        }
        self.guard_delayed_writes();
        if let Some(running) = self.sequencer.running()
            && let Some(stats) = self.measurements.aggregator.latest()
            && let Some(stop) = stats.goal_reached(&running.step)
        {
            self.handle(SequencerEvent::GoalReached(stop));
        }
        // Its work would take hours at the lowest rate.
        if let Some(running) = self.sequencer.running()
            && running.step.is_of_fio
            && self.generator.has_unmet_hold(running.id)
        {
            self.handle(SequencerEvent::GoalReached(SegmentStop::Backlog));
        }
        self.handle(SequencerEvent::Timer);
    }

    fn keep_witness(&mut self) {
        let is_silent = self.measurements.watchdog.stalled_for() >= LONGEST_SILENCE;
        let is_under_way = !self.sequencer.open_segments().is_empty();
        let Some(writing) = self.powercut.as_mut().and_then(CutRun::awaiting_cut) else { return };
        if !is_under_way || writing.is_cut_suspected() {
            return;
        }
        let was_ready = writing.is_ready();
        if let Err(error) = writing.tell_witness() {
            self.refuse(&error);
        } else if is_silent || writing.has_faltered {
            self.note(EventKind::Info, "the writing has ended; wait to see whether the target has gone");
            self.drive_failed(StopReason::Failed(format!("no I/O completed for {LONGEST_SILENCE}")));
        } else if writing.is_cut_by_operator && writing.is_ready() && !was_ready {
            self.note(EventKind::Info, "CUT THE POWER NOW: writes have been promised");
        }
    }

    /// A stream with a delay begins to write in the middle of its segment, so the guard is passed again just before.
    fn guard_delayed_writes(&mut self) {
        let is_due = self.write_checks.take_delayed_write(self.now());
        let (true, Some(running), Some(stats)) =
            (is_due, self.sequencer.running(), self.measurements.aggregator.latest())
        else {
            return;
        };
        let engine = &self.generator.engine;
        let has_begun =
            |stream: &Stream| stats.segment.start + stream.delay.unwrap_or_default() <= engine.now();
        if let Err(refusal) = self.target.check_before_delayed_write(&running.step.streams, has_begun) {
            self.refuse(&refusal.into());
        }
    }

    fn review_second(&mut self) {
        if self.measurements.checks.is_drive_gone() && self.sequencer.hurried_since().is_none() {
            self.drive_failed(StopReason::Vanished("the drive has been removed".into()));
        }
        self.check_power_state();
        let Some(segment) = self.sequencer.running().map(|running| running.id) else { return };
        if let Some(warnings) = self.measurements.review() {
            self.emit(Record::Warnings { segment, warnings });
        }
    }

    /// A reset of the controller, or another program, can undo what the plan set.
    fn check_power_state(&mut self) {
        if let Some(planned) = self.sequencer.running().and_then(|segment| segment.step.power_state_number())
            && let Some(seen) = self.measurements.sensors.log.operational_power_state()
            && self.measurements.sensors.is_up_to_date()
            && seen != planned
        {
            let message =
                format!("the drive was found in power state {seen} during a step in power state {planned}");
            self.cursor.depart(Departure::PowerState, message);
        }
    }

    fn take_sensors(&mut self) {
        while let Some(sensed) = self.measurements.poll_sensors(self.now()) {
            let heeds_heat = !self.sequencer.is_watching() || self.measurements.sensors.log.has_max_temp();
            let may_stop =
                self.sequencer.hurried_since().is_none() && !self.sequencer.open_segments().is_empty();
            if let Some(why) = sensed.too_hot
                && heeds_heat
                && may_stop
            {
                self.abort(StopReason::Failed(why));
            }
        }
    }

    fn take_setting_news(&mut self) {
        for news in std::mem::take(&mut self.settings.news) {
            match news {
                SettingNews::Finding(message) => self.state(Finding::new(Found::WriteCache, message)),
                SettingNews::Event(kind, message) => self.note(kind, message),
                SettingNews::Departure(code, message) => self.cursor.depart(code, message),
                SettingNews::Changed if self.sequencer.ending().is_none() => {
                    self.measurements.sensors.read_now(ReadingExtent::Settings);
                }
                SettingNews::Changed => {}
                SettingNews::PowerStateSet(state) => {
                    self.note(EventKind::Operator, format!("power state {state} was set"));
                    self.measurements.sensors.read_now(ReadingExtent::Settings);
                    self.handle(SequencerEvent::PowerStateChanged { io_time: self.measurements.io_time() });
                }
            }
        }
        let runs_step = self.sequencer.running().is_some_and(|segment| segment.role == SegmentRole::Measured);
        if runs_step && self.settings.is_cache_off_unasked() {
            let message = "another target on the same drive had its write cache turned off";
            self.cursor.depart(Departure::WriteCacheOff, message);
        }
    }

    fn take_purge(&mut self) {
        if self.sequencer.running().is_none() {
            return;
        }
        match self.purger.poll() {
            Some(Ok(Purged { method, shortfall })) => {
                self.verifier.written.forget();
                self.measurements.checks.facts.has_holes = self.target.has_holes();
                let true_purge = shortfall.is_none() && method != PurgeMethod::FreshFile;
                self.state(Finding::new(Found::Purge { method, true_purge }, method.describe()));
                if let Some(why) = shortfall {
                    let message = format!("no true purge, since {why}: {}", method.describe());
                    self.cursor.depart(Departure::NoTruePurge, message);
                }
                self.handle(SequencerEvent::GoalReached(SegmentStop::Finished));
            }
            Some(Err(error)) => self.abort(StopReason::Failed(format!("{error:#}"))),
            None => {}
        }
    }

    fn give_up_if_stuck(&mut self) {
        let in_flight = self.generator.engine.in_flight();
        let Some(give_up) = self.measurements.watchdog.check(self.sequencer.wait(), in_flight) else {
            return;
        };
        if let Some(why) = give_up.failure {
            self.drive_failed(StopReason::Failed(why));
        }
        while let Some(oldest) = self.sequencer.open_segments().first() {
            self.close_segment(oldest.id);
        }
    }

    fn close_segment(&mut self, id: SegmentId) {
        self.measurements.sensors.segment_ends();
        self.take_sensors();
        let now = self.now();
        let open = self.sequencer.open_segments().iter().find(|segment| segment.id == id).cloned();
        let closed = self.measurements.close_segment(id, now, &mut self.out);
        let (Some(open), Some((mut stats, warnings))) = (open, closed) else { return };
        let stop = self.sequencer.stop_of(&open, now, stats.ended_by());
        let is_last_open = self.sequencer.open_segments().len() == 1;
        if is_last_open && self.sequencer.ending().is_some_and(StopReason::is_interruption) {
            self.save_last_checkpoint(Some(&mut stats));
        }
        let geometry = self.target.geometry();
        let workers = stats.job_ends().and(stats.progress());
        self.verifier.segment_ended(&open.step, workers.as_deref(), &stats.totals, &geometry);
        if open.role == SegmentRole::ThreadTrial && stop == SegmentStop::Finished {
            let facts = &self.measurements.checks.facts;
            let choice =
                threads::after_trial(&open.step.streams, &stats.totals, &stats.core_waits, facts, &geometry);
            self.handle(SequencerEvent::TrialJudged { segment: id, choice });
        }
        self.emit(Record::End(stats.end_record(stats.totals.clone(), stop, warnings)));
        let levels = self.cursor.needs_write_levels().then(|| stats.write_levels());
        self.hand_in_figures(&open, std::mem::take(&mut stats.periods), levels, stats.latest.take());
        let done = stats.done(stats.totals.span, workers.as_deref());
        self.handle(SequencerEvent::SegmentEnded { segment: id, done });
        self.end_writing_if_idle();
    }

    fn take_plan_records(&mut self) {
        for record in self.cursor.take_records() {
            if matches!(&record, Record::Finding(finding) if matches!(finding.found, Found::Integrity(_))) {
                self.verifier.stated();
            }
            self.emit(record);
        }
    }

    /// Sends out the parts' news, and the status if that has changed.
    fn tell(&mut self) {
        self.out.push_all(self.now(), std::mem::take(&mut self.measurements.sensors.log.news));
        self.take_plan_records();
        self.status.control = self.sequencer.control();
        self.status.paused = self.sequencer.is_paused();
        self.status.writable = self.target.is_writable();

        self.status.awaited = self.awaited_verdicts();
        self.status.has_missed_limit = self.cursor.has_missed_limit();
        self.status.powercut = self.powercut.as_ref().map(CutRun::stage);
        if self.told.as_ref() != Some(&self.status) {
            self.told = Some(self.status.clone());
            self.emit(Record::Status(self.status.clone()));
        }
    }

    fn awaited_verdicts(&self) -> Vec<String> {
        let mut kinds = self.cursor.awaited();
        let is_verifying =
            self.sequencer.unfinished_steps().any(Step::checks_data) || self.verifier.owes_verdict();
        if is_verifying && !kinds.iter().any(|kind| kind == "integrity") {
            kinds.push("integrity".into());
        }
        if matches!(self.powercut, Some(CutRun::Checking(_))) {
            kinds.push("powercut".into());
        }
        kinds
    }
}
