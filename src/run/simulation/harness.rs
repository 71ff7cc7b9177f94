//! Plays a scenario's script on a session, and on each session that resumes it.

use super::admin::{Hardware, SharedDrive, SlowAdmin, SlowPurger, SlowSensors};
use super::dice::Dice;
use super::drive::FaultyDrive;
use super::invariants;
use super::scenario::{OWNER, Scenario, ScriptEvent};
use crate::command::Command;
use crate::engine::{Engine, Simulator};
use crate::load::Region;
use crate::record::{Checkpoint, Entry, Record, SegmentKind, TICK};
use crate::run::link::ScreenServer;
use crate::run::session::SessionConnections;
use crate::run::setup::DriveInterfaces;
use crate::run::{CutOffRun, Inbox, PreparedRun, RunOptions, Session, SessionInput};
use crate::target::{Consent, Controller, Target};
use crate::timeline::Timeline;
use crate::units::Nanos;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::Rc;

/// Far beyond the longest scenario: three hung drives in turn, and a few long stops of the host.
const LONGEST_RUN: Nanos = Nanos::secs(1500);

/// All that there is to know of a run that has ended.
pub struct EndedRun {
    pub timeline: Timeline,
    pub entries: Vec<Entry>,
    pub drives: Vec<SharedDrive>,
    pub hardware: Hardware,
    /// When the owner of a run with no end left without detaching.
    pub orphaned_at: Option<Nanos>,
}

/// What outlasts a session: the drives, the recording and the rest of the script.
pub struct Harness<'a> {
    scenario: &'a Scenario,
    script: VecDeque<(Nanos, ScriptEvent)>,
    /// How far into the script the run is. It stands still while the host is stopped, and in a gap.
    script_time: Nanos,
    paths: Vec<PathBuf>,
    drives: Vec<SharedDrive>,
    hardware: Hardware,
    /// For each target, whether writing may begin: it is still the run's own, or the user has said so.
    is_own: Vec<bool>,
    has_consent: Vec<bool>,
    ever_had_consent: Vec<bool>,
    has_owner: bool,
    has_detached: bool,
    orphaned_at: Option<Nanos>,
    entries: Vec<Entry>,
    /// Each time that the session published, and how many entries there were then.
    commits: Vec<(Nanos, usize)>,
}

impl<'a> Harness<'a> {
    pub fn new(scenario: &'a Scenario, paths: Vec<PathBuf>, dice: &mut Dice) -> Self {
        let hardware = Hardware {
            clock: Rc::new(Cell::new(scenario.start)),
            delay: scenario.admin_delay,
            cache_is_on: Rc::new(Cell::new(true)),
            power_state: Rc::default(),
        };
        let region = Region { start: scenario.offset_kib << 10, len: scenario.size_kib << 10 };
        let mut drives = Vec::new();
        for (spec, path) in scenario.targets.iter().zip(&paths) {
            let contents = std::fs::read(path).unwrap();
            let drive =
                FaultyDrive::new(contents, region, spec.faults.clone(), hardware.clone(), dice.split());
            drives.push(Rc::new(RefCell::new(drive)));
        }
        Self {
            scenario,
            script: scenario.script.iter().cloned().collect(),
            script_time: Nanos::ZERO,
            is_own: scenario.targets.iter().map(|spec| !spec.is_foreign).collect(),
            has_consent: vec![scenario.allow_writes; paths.len()],
            ever_had_consent: vec![scenario.allow_writes; paths.len()],
            paths,
            drives,
            hardware,
            has_owner: true,
            has_detached: false,
            orphaned_at: None,
            entries: Vec::new(),
            commits: Vec::new(),
        }
    }

    fn now(&self) -> Nanos {
        self.hardware.clock.get()
    }

    fn start(&mut self, prepared: PreparedRun) -> (Session, Inbox) {
        let admin = SlowAdmin::new(self.hardware.clone(), self.scenario.changes_fail);
        let controller = Rc::new(RefCell::new(Controller::new(Box::new(admin))));
        let mut devices = Vec::new();
        for (spec, drive) in self.scenario.targets.iter().zip(&self.drives) {
            let mut engine = Simulator::new(drive.clone());
            engine.collect(self.now(), &mut Vec::new());
            devices.push(DriveInterfaces {
                engine: Box::new(engine),
                sensors: Some(Box::new(SlowSensors::new(self.hardware.clone(), drive.clone(), spec.clone()))),
                controller: Some(controller.clone()),
                is_namespace: true,
                purger: Box::new(SlowPurger::new(self.hardware.clone(), drive.clone(), spec.refuses_format)),
                counters: None,
            });
        }
        let (inbox, inputs) = Inbox::new();
        let connections = SessionConnections {
            inputs,
            server: ScreenServer::new(&inbox),
            writer: None,
            epoch: std::time::Instant::now(),
            host_stops: None,
            _meter: None,
        };
        let facts = prepared.all_facts();
        let mut session =
            prepared.assemble(facts, devices, connections, &mut |_, entry| self.entries.push(entry.clone()));
        // A session's first entries are synced before it does anything.
        self.commits = vec![(Nanos::ZERO, self.entries.len())];
        if self.has_owner {
            session.screen_joined(OWNER);
        }
        (session, inbox)
    }

    fn make_happen(&mut self, session: &mut Session, inbox: &Inbox, event: ScriptEvent) {
        match event {
            ScriptEvent::Command(screen, command) => {
                self.has_detached |= screen == OWNER && command == Command::Detach;
                inbox.send(SessionInput::Command(screen, command));
            }
            ScriptEvent::Signal(signal) => drop(inbox.send(SessionInput::Signal(signal))),
            ScriptEvent::Joins(screen) => session.screen_joined(screen),
            ScriptEvent::Leaves(screen) => {
                if screen == OWNER && !self.has_detached && !self.scenario.has_end() {
                    self.orphaned_at = Some(self.now());
                }
                self.has_owner &= screen != OWNER;
                inbox.send(SessionInput::Left(screen));
            }
            ScriptEvent::HostStops(time) => {
                let stop = self.now()..self.now() + time;
                for drive in &self.drives {
                    drive.borrow_mut().frozen_until = stop.end;
                }
                self.hardware.clock.set(stop.end);
                session.host_stopped(&stop);
            }
            ScriptEvent::Intrusion(target) => self.intrude(target),
            ScriptEvent::Kill(_) => unreachable!("it ends the session"),
        }
    }

    fn intrude(&mut self, target: usize) {
        let file = std::fs::File::options().write(true).open(&self.paths[target]).unwrap();
        file.write_all_at(b"mine", 0).unwrap();
        self.is_own[target] = false;
    }

    /// `typed_word` says that the operator has just typed the word that allows writing.
    fn step(&mut self, session: &mut Session, typed_word: bool) -> bool {
        let first_new = self.entries.len();
        let now = self.now();
        let goes_on = session.step(now, &mut |_, entry| self.entries.push(entry.clone()));
        self.commits.push((now, self.entries.len()));
        for entry in &self.entries[first_new..] {
            let Some(target) = entry.target else { continue };
            match &entry.record {
                Record::Event(event) if typed_word && event.message == "the operator allowed writing" => {
                    self.has_consent[target] = true;
                    self.ever_had_consent[target] = true;
                }
                Record::Begin(segment)
                    if segment.action == SegmentKind::Purge
                        || segment.streams.iter().any(|stream| stream.changes_target()) =>
                {
                    assert!(
                        self.is_own[target] || self.has_consent[target],
                        "writing began without permission"
                    );
                }
                _ => {}
            }
        }
        // The run might be killed here, and its recording would hold just this.
        invariants::hold_at_any_time(self.scenario, &session.timeline);
        goes_on
    }

    /// Runs one session, until it ends or is killed. Says whether it is to be resumed.
    fn play(&mut self, prepared: PreparedRun) -> bool {
        let (mut session, inbox) = self.start(prepared);
        let mut goes_on = self.step(&mut session, false);
        while goes_on {
            let mut typed_word = false;
            match self.script.pop_front_if(|(at, _)| *at <= self.script_time) {
                Some((_, ScriptEvent::Kill(kill))) => {
                    self.kill(session, kill.unrecorded);
                    if let Some(target) = kill.intrusion {
                        self.intrude(target);
                    }
                    return true;
                }
                Some((_, event)) => {
                    typed_word = event == ScriptEvent::Command(OWNER, Command::Answer("write".into()));
                    self.make_happen(&mut session, &inbox, event);
                }
                None => {
                    let to_event = self.script.front().map_or(Nanos::NEVER, |(at, _)| *at - self.script_time);
                    let time = to_event.min(self.now().next_multiple(TICK) - self.now());
                    self.hardware.clock.set(self.now() + time);
                    self.script_time += time;
                }
            }
            goes_on = self.step(&mut session, typed_word);
            assert!(self.now() < LONGEST_RUN, "the run does not end");
        }
        session.close(&mut |_, entry| self.entries.push(entry.clone()));
        self.scenario.resumes_after_stop && session.timeline.outcome.is_some_and(|outcome| outcome.can_go_on)
    }

    /// With `unrecorded`, the power is cut: the end of the recording is lost, and the drive forgets its settings.
    fn kill(&mut self, session: Session, unrecorded: Option<Nanos>) {
        let mut cache_is_on = self.hardware.cache_is_on.get();
        let mut power_state = self.hardware.power_state.get();
        drop(session);
        if let Some(unrecorded) = unrecorded {
            let kept = self.commits.iter().rfind(|(at, _)| *at <= self.now() - unrecorded);
            self.entries.truncate(kept.unwrap().1);
            cache_is_on = true;
            power_state = 0;
        }
        self.hardware.cache_is_on.set(cache_is_on);
        self.hardware.power_state.set(power_state);
        let cut_off = self.cut_off_run();
        invariants::hold_at_any_time(self.scenario, &cut_off.timeline);
        for (index, history) in cut_off.timeline.targets.iter().enumerate() {
            let progress = &cut_off.targets[index].progress;
            if !progress.is_over() {
                let loads = history.segments.iter().filter(|each| !each.segment.streams.is_empty());
                self.drives[index].borrow_mut().forget_unrecorded(progress.at, loads.count());
            }
        }
    }

    /// The recording as it would be read back.
    fn recorded(&self) -> (Timeline, Vec<Checkpoint>) {
        let mut timeline = Timeline::default();
        let mut checkpoints = vec![Checkpoint::default(); self.paths.len()];
        for entry in &self.entries {
            match (&entry.record, entry.target) {
                (Record::Checkpoint(parts), Some(target)) => checkpoints[target].0.extend(parts.0.clone()),
                _ => timeline.apply(entry.clone()),
            }
        }
        (timeline, checkpoints)
    }

    fn cut_off_run(&self) -> CutOffRun {
        let (timeline, checkpoints) = self.recorded();
        CutOffRun::new(timeline, &checkpoints).unwrap()
    }

    fn try_resume(&mut self, allow_writes: bool) -> anyhow::Result<PreparedRun> {
        let cut_off = self.cut_off_run();
        let consent = Consent::from_flags(allow_writes, &[]);
        let options = RunOptions { consent, on_screen: self.has_owner, ..cut_off.run_options() };
        self.has_consent.fill(allow_writes);
        PreparedRun::resume(options, cut_off, None, &mut |_, _, _| true)
    }

    /// With no permission, unless the guard asks for it.
    fn resume(&mut self) -> PreparedRun {
        let prepared = self.try_resume(false).unwrap_or_else(|refusal| {
            assert!(format!("{refusal:#}").contains("--allow-writes"), "{refusal:#}");
            self.ever_had_consent.fill(true);
            self.try_resume(true).unwrap()
        });
        self.hardware.clock.set(prepared.starts_at());
        for drive in &self.drives {
            drive.borrow_mut().frozen_until = Nanos::ZERO;
        }
        self.script.retain(|(_, event)| !event.is_visitors());
        prepared
    }

    pub fn run(mut self, mut prepared: PreparedRun) -> EndedRun {
        while self.play(prepared) {
            prepared = self.resume();
        }
        for (target, spec) in self.scenario.targets.iter().enumerate() {
            let is_untouched = self.drives[target].borrow().log.writes == 0;
            assert!(
                is_untouched || !spec.is_foreign || self.ever_had_consent[target],
                "somebody else's data was changed"
            );
            let is_marked = Target::inspect(&self.paths[target], Default::default()).unwrap().is_own();
            assert!(
                self.is_own[target] || !is_marked,
                "a file that another program changed is marked as iodyno's"
            );
        }
        let (timeline, _) = self.recorded();
        let Self { entries, drives, hardware, orphaned_at, .. } = self;
        EndedRun { timeline, entries, drives, hardware, orphaned_at }
    }
}
