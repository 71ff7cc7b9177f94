//! The loop that owns a run: it takes what comes in, moves the targets on, and sends out what happened.

use super::link::{ClientId, ScreenServer};
use super::resume::RecordingSync;
use super::screens::{AfterLeaving, Screens};
use super::sequencer::{SequencerEvent, StopReason};
use super::steering::{CommandOutcome, Steering};
use super::target_run::TargetRun;
use crate::command::{Command, Reply};
use crate::compare;
use crate::record::{Entry, EventKind, OutputTroubles, Record, SessionOutcome, TICK, TargetRunMode, Verdict};
use crate::store::{RecordingTrouble, SessionWriter};

use crate::telemetry::{ContentionMeter, HostStopDetector, PowerMeter, SharedReading};
use crate::timeline::Timeline;
use crate::units::{Nanos, text};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Workers report just after each tick, so their reports are collected a little later.
const AFTER_TICK: Nanos = Nanos::millis(7);
/// How long the recording is waited for: from a stop, which must take under 3 s in all; or at the end.
const CLOSE_ON_STOP: Nanos = Nanos::millis(2900);
const CLOSE_AT_END: Nanos = Nanos::secs(30);
/// Past this many waiting, whoever sends one waits too.
const INPUT_LIMIT: usize = 1024;

pub enum SessionInput {
    Reading(SharedReading),
    Signal(i32),
    Joined(UnixStream),
    Command(ClientId, Command),
    Left(ClientId),
}

/// Reaches the session from any thread.
#[derive(Clone)]
pub struct Inbox(SyncSender<SessionInput>, Thread);

impl Inbox {
    /// For a session that will run on the calling thread.
    pub fn new() -> (Self, Receiver<SessionInput>) {
        let (sender, receiver) = sync_channel(INPUT_LIMIT);
        (Self(sender, thread::current()), receiver)
    }

    /// `false` once the session is over.
    pub fn send(&self, input: SessionInput) -> bool {
        let sent = self.0.send(input).is_ok();
        self.1.unpark();
        sent
    }
}

/// Sees each entry just after the timeline has.
pub type Observer<'a> = &'a mut dyn FnMut(&Timeline, &Entry);

/// A session's ties to the world outside it.
pub struct SessionConnections {
    pub inputs: Receiver<SessionInput>,
    pub server: ScreenServer,
    pub writer: Option<SessionWriter>,
    pub epoch: Instant,
    /// `None` with only simulated drives and nobody watching: then the clock runs as fast as it can.
    pub host_stops: Option<HostStopDetector>,
    /// Reads for as long as it is kept.
    pub _meter: Option<PowerMeter>,
}

/// How a session begins, or goes on after a gap.
pub struct Opening {
    /// All that was recorded before.
    pub timeline: Timeline,
    pub first: Entry,
    pub notes: Vec<Record>,
}

pub struct Session {
    pub timeline: Timeline,
    /// It saves checkpoints.
    pub(super) can_resume: bool,
    runs: Vec<TargetRun>,
    steering: Steering,
    screens: Screens,
    connections: SessionConnections,
    sync: RecordingSync,
    contention: ContentionMeter,
    contention_due: Nanos,
    signal: Option<i32>,
    entries: Vec<Entry>,
}

impl Session {
    pub(super) fn new(
        opening: Opening,
        runs: Vec<TargetRun>,
        steering: Steering,
        screens: Screens,
        connections: SessionConnections,
        observer: Observer<'_>,
    ) -> Self {
        let Opening { timeline, first, notes } = opening;
        let mut session = Self {
            timeline,
            can_resume: false,
            runs,
            steering,
            screens,
            connections,
            sync: RecordingSync::default(),
            contention: ContentionMeter::default(),
            contention_due: Nanos::ZERO,
            signal: None,
            entries: vec![first],
        };
        // Each target's first status goes out with it, so that a run that is killed at once says what it owed.
        session.publish(observer);
        for note in notes {
            session.announce(note);
        }
        session
    }

    /// Runs until every target is done.
    pub fn run(&mut self, observer: Observer<'_>) {
        let mut until = self.timeline.now;
        while self.step(until, observer) {
            if self.connections.host_stops.is_some() {
                until = self.sleep(until);
            } else if self.must_wait_for_recording() {
                thread::park_timeout(Duration::from_millis(5));
            } else {
                until += TICK;
            }
        }
        if let Some(writer) = &mut self.connections.writer {
            writer.end_gap();
        }
        self.publish(observer);
    }

    /// As it will be once it is closed, if all its outputs are written.
    pub fn ended_timeline(&self) -> Timeline {
        let mut timeline = self.timeline.clone();
        timeline.apply(Entry { at: self.now(), target: None, record: Record::Closed(self.outcome()) });
        timeline
    }

    fn now(&self) -> Nanos {
        self.runs.iter().map(TargetRun::now).fold(self.timeline.now, Nanos::max)
    }

    /// A simulated clock can run faster than any disk.
    fn must_wait_for_recording(&self) -> bool {
        let is_stopping =
            self.runs.iter().any(|run| run.sequencer().hurried_since().is_some() && !run.is_over());
        !is_stopping && self.connections.writer.as_ref().is_some_and(SessionWriter::is_backed_up)
    }

    /// Waits for the next thing that is due, and says how far simulated drives may then run.
    fn sleep(&mut self, until: Nanos) -> Nanos {
        let now = Nanos::from(self.connections.epoch.elapsed());
        let next_tick =
            if now < AFTER_TICK { AFTER_TICK } else { (now - AFTER_TICK).next_multiple(TICK) + AFTER_TICK };
        let real = self.runs.iter().filter(|run| !run.has_own_clock());
        let wake = real.map(TargetRun::wake).fold(next_tick, Nanos::min);
        thread::park_timeout((wake - now).into());
        // In whole ticks, so that a simulated drive does the same as when nobody watches; and a little at a time,
        // so that one that cannot keep up still hears the keys.
        (Nanos::from(self.connections.epoch.elapsed()).next_multiple(TICK) - TICK).min(until + TICK + TICK)
    }

    /// Does all that is due, with simulated drives run on to `until`. `false` once every target is done.
    pub fn step(&mut self, until: Nanos, observer: Observer<'_>) -> bool {
        let inputs: Vec<SessionInput> = self.connections.inputs.try_iter().take(INPUT_LIMIT).collect();
        for input in inputs {
            self.take(input);
        }
        self.read_contention();
        let epoch = self.connections.epoch;
        if let Some(writer) = &mut self.connections.writer {
            self.sync.poll(writer, epoch, &mut self.runs);
        }
        let mut may_begin = true;
        for index in 0..self.runs.len() {
            if self.runs[index].is_over() {
                continue;
            }
            // Asked before each target, so that none of them closes a segment without knowing.
            for stop in self.connections.host_stops.as_ref().map(HostStopDetector::take).unwrap_or_default() {
                self.host_stopped(&stop);
            }
            let run = &mut self.runs[index];
            if may_begin {
                run.handle(SequencerEvent::TurnBegins);
            }
            run.advance(until);
            // The next simulated drive's clock has yet to reach this one's.
            may_begin &= !self.timeline.info.in_turn || (run.is_over() && !run.has_own_clock());
        }
        self.publish(observer);
        if let Some(writer) = &mut self.connections.writer {
            self.sync.order_if_due(writer, epoch.elapsed().into(), &mut self.runs);
        }
        !self.runs.iter().all(TargetRun::is_over)
    }

    /// Once in a tick, for all the targets that are real.
    fn read_contention(&mut self) {
        if self.runs.iter().all(TargetRun::has_own_clock) {
            return;
        }
        let now = Nanos::from(self.connections.epoch.elapsed());
        if now < self.contention_due {
            return;
        }
        self.contention_due = now.next_multiple(TICK);
        if let Some(reading) = self.contention.read(now) {
            for run in self.runs.iter_mut().filter(|run| !run.has_own_clock()) {
                run.measurements.checks.host.add_reading(reading.clone());
            }
        }
    }

    pub fn host_stopped(&mut self, stop: &Range<Nanos>) {
        for run in &mut self.runs {
            // The simulated drive's clock stands still too.
            if run.target.ssd_design().is_none() {
                run.take_host_stop(stop);
            }
        }
    }

    pub fn screen_joined(&mut self, screen: ClientId) {
        self.screens.join(screen);
    }

    fn take(&mut self, input: SessionInput) {
        match input {
            SessionInput::Reading(reading) => {
                for run in &mut self.runs {
                    run.take_reading(&reading);
                }
            }
            SessionInput::Signal(signal) => self.stop(Some(signal)),
            SessionInput::Joined(stream) => {
                if let Some(screen) = self.connections.server.join(stream) {
                    self.screen_joined(screen);
                }
            }
            SessionInput::Command(screen, command) => self.carry_out(screen, command),
            SessionInput::Left(screen) => {
                self.steering.withdraw_question(screen);
                self.connections.server.leave(screen);
                match self.screens.leave(screen) {
                    AfterLeaving::Nothing => {}
                    AfterLeaving::Stop => self.stop(Some(libc::SIGHUP)),
                    AfterLeaving::CarryOn => {
                        for run in &mut self.runs {
                            run.handle(SequencerEvent::HandBack);
                            run.handle(SequencerEvent::Pause(false));
                        }
                    }
                }
            }
        }
    }

    fn carry_out(&mut self, screen: ClientId, command: Command) {
        match self.steering.carry_out(screen, command, &mut self.runs, &self.timeline) {
            Ok(CommandOutcome::Done) => {}
            Ok(CommandOutcome::Ask { risk, word, .. }) => {
                self.connections.server.reply(screen, Reply::Ask { risk, word });
            }
            Ok(CommandOutcome::Note(note)) => self.announce(Record::event(EventKind::Note, note)),
            Ok(CommandOutcome::Detach) => {
                if self.screens.detach(screen) {
                    self.announce(Record::event(EventKind::Operator, "detached"));
                }
            }
            Ok(CommandOutcome::Stop(signal)) => self.stop(signal),
            Err(error) => {
                self.connections.server.reply(screen, Reply::Refused(text::plain(&format!("{error:#}"))));
            }
        }
    }

    fn stop(&mut self, signal: Option<i32>) {
        self.signal = self.signal.or(signal);
        for run in &mut self.runs {
            run.handle(SequencerEvent::End(signal.map_or(StopReason::Operator, StopReason::Signal)));
        }
    }

    fn announce(&mut self, record: Record) {
        self.entries.push(Entry { at: self.now(), target: None, record });
    }

    fn publish(&mut self, observer: Observer<'_>) {
        while let Some(trouble) = self.connections.writer.as_mut().and_then(SessionWriter::trouble) {
            self.tell_of(&trouble);
        }
        for (target, run) in self.runs.iter_mut().enumerate() {
            for (at, record) in run.out.records.drain(..) {
                self.entries.push(Entry { at, target: Some(target), record });
            }
        }
        for entry in std::mem::take(&mut self.entries) {
            if matches!(entry.record, Record::Thread(_)) {
                observer(&self.timeline, &entry);
                continue;
            }
            if let Some(writer) = &mut self.connections.writer {
                writer.write(entry.clone());
            }
            if matches!(entry.record, Record::Checkpoint(_) | Record::Capture(_)) {
                observer(&self.timeline, &entry);
                continue;
            }
            self.timeline.apply(entry.clone());
            observer(&self.timeline, &entry);
            self.connections.server.broadcast(entry);
        }
        if let Some(writer) = &mut self.connections.writer {
            writer.flush();
        }
        self.connections.server.catch_up(&self.timeline);
    }

    fn tell_of(&mut self, trouble: &RecordingTrouble) {
        let kind =
            if matches!(trouble, RecordingTrouble::HeldUp(_)) { EventKind::Info } else { EventKind::Warning };
        self.announce(Record::event(kind, trouble.to_string()));
        if matches!(trouble, RecordingTrouble::Stopped(_)) {
            self.announce(Record::RecordingStopped);
        }
    }

    pub fn close(&mut self, mut outputs: OutputTroubles, observer: Observer<'_>) {
        if let Some(writer) = &self.connections.writer
            && writer.has_lost_its_name()
        {
            outputs.has_lost_recording = true;
            let path = text::plain(&writer.path.to_string_lossy());
            outputs
                .failures
                .push(format!("the recording {path} was removed, moved or replaced during the run"));
        }
        let mut outcome = self.outcome();
        outcome.exit_status = outcome.exit_status.max(u8::from(!outputs.failures.is_empty()));

        outcome.outputs = outputs;
        self.announce(Record::Closed(outcome));
        // The file is whole before any screen hears that the run is over.
        if let Some(mut writer) = self.connections.writer.take()
            && let Some(closed) = self.entries.pop()
        {
            writer.write(closed.clone());
            for trouble in writer.close(self.patience_with_recording().into()) {
                self.tell_of(&trouble);
            }
            self.entries.push(closed);
        }
        self.publish(observer);
        self.connections.server.close(&self.timeline);
    }

    fn patience_with_recording(&self) -> Nanos {
        let stops = self
            .runs
            .iter()
            .filter(|run| run.sequencer().control() != TargetRunMode::Failed || self.signal.is_some());
        let Some(waited) = stops.filter_map(|run| Some(run.now() - run.sequencer().hurried_since()?)).min()
        else {
            return CLOSE_AT_END;
        };
        (CLOSE_ON_STOP - waited).max(Nanos::millis(500))
    }

    fn outcome(&self) -> SessionOutcome {
        let is_trouble = |run: &&TargetRun| {
            run.sequencer()
                .ending()
                .is_some_and(|ending| ending.is_failure() || matches!(ending, StopReason::Refused(_)))
        };
        let troubled = self.runs.iter().find(is_trouble);
        let digest = compare::digest_of(&self.timeline);
        let exit_status = match self.signal {
            Some(signal) => 128 + (signal & 0x7f) as u8,
            None if troubled.is_some() && !self.runs.iter().any(TargetRun::has_begun) => 2,
            None => u8::from(digest.verdict > Some(Verdict::Pass)),
        };
        let ending = troubled.or(self.runs.last()).and_then(|run| run.sequencer().ending());
        let mut reason = ending.map(StopReason::to_string).unwrap_or_default();
        if let Some(run) = troubled
            && self.runs.len() > 1
        {
            reason = format!("{}: {reason}", run.target.info.name);
        }
        let is_interrupted =
            |run: &TargetRun| run.sequencer().ending().is_some_and(StopReason::is_interruption);
        let can_go_on = self.can_resume && self.runs.iter().any(is_interrupted);
        SessionOutcome {
            exit_status,
            reason,
            can_go_on,
            digest: Some(digest),
            outputs: OutputTroubles::default(),
        }
    }
}
