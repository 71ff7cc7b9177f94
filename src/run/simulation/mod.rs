//! Whole runs on a simulated clock, over drives that hold their data and go wrong on cue.
//!
//! A seed gives a [`scenario`]: a plan or a load, targets, faults, keys, signals and screens. The real session runs
//! it, with the real guard on real files, and only the [`drive`] and its [`admin`] side stand in. Then the
//! [`invariants`] hold what the run recorded against what the drives saw.
//!
//! `IODYNO_SEEDS=7..8` chooses the seeds.

mod admin;
mod dice;
mod drive;
mod invariants;
mod scenario;

use super::link::ScreenServer;
use super::session::SessionConnections;
use super::setup::DriveInterfaces;
use super::{Inbox, PreparedRun, RunOptions, Session, SessionInput};
use crate::command::Command;
use crate::engine::{Engine, Simulator};
use crate::plan::{Plan, PlanInputs, Step};
use crate::record::{Entry, Record, SegmentKind, TICK};
use crate::steady::SteadyRule;
use crate::target::{Consent, Controller};
use crate::timeline::Timeline;
use crate::units::{Bytes, Nanos, SizeOrPercent};
use admin::{Hardware, SharedDrive, SlowAdmin, SlowPurger, SlowSensors};
use dice::Dice;
use drive::FaultyDrive;
use scenario::{OWNER, Scenario, ScriptEvent, TARGET_KIB, Work};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

const USUAL_SEEDS: Range<u64> = 0..400;
/// Far beyond the longest scenario: three hung drives in turn, and a few long stops of the host.
const LONGEST_RUN: Nanos = Nanos::secs(1500);

/// All that there is to know of a run that has ended.
struct EndedRun {
    timeline: Timeline,
    entries: Vec<Entry>,
    drives: Vec<SharedDrive>,
    hardware: Hardware,
    /// When the owner of a run with no end left without detaching.
    orphaned_at: Option<Nanos>,
}

fn target_paths(scenario: &Scenario, folder: &Path) -> Vec<PathBuf> {
    (0..scenario.targets.len()).map(|index| folder.join(format!("target{index}"))).collect()
}

fn options(scenario: &Scenario, folder: &Path, seed: u64) -> RunOptions {
    let work = match &scenario.work {
        Work::Manual { settings, until_steady } => {
            let rule = SteadyRule { round: Nanos::millis(200), min_fills: 0.0, ..SteadyRule::default() };
            let step = Step::new(SegmentKind::Load, vec![crate::testing::stream(settings)], rule);
            super::Work::Manual(Step { until_steady: *until_steady, ..step })
        }
        Work::Plan { tables, cache_off } => {
            let mut toml = String::from(if *cache_off { "write_cache = 'off'\n" } else { "" });
            for table in tables {
                toml += &format!("[[step]]\n{}", table.toml);
            }
            std::fs::write(folder.join("plan.toml"), toml).unwrap();
            super::Work::Plan(Plan::from_file(&folder.join("plan.toml"), &PlanInputs::default()).unwrap())
        }
    };
    RunOptions {
        offset: Some(SizeOrPercent::Bytes(Bytes::kib(scenario.offset_kib))),
        size: Some(SizeOrPercent::Bytes(Bytes::kib(scenario.size_kib))),
        duration: scenario.duration,
        in_turn: scenario.in_turn,
        consent: Consent::from_flags(scenario.allow_writes, &[]),
        on_screen: true,
        seed,
        ..RunOptions::new(target_paths(scenario, folder), work, String::new())
    }
}

/// A session in the middle of its run, and the hands that work on it.
struct Harness {
    session: Session,
    inbox: Inbox,
    paths: Vec<PathBuf>,
    drives: Vec<SharedDrive>,
    hardware: Hardware,
    /// For each target, whether writing may begin: it is still the run's own, or the user has said so.
    is_own: Vec<bool>,
    has_consent: Vec<bool>,
    has_detached: bool,
    orphaned_at: Option<Nanos>,
    entries: Vec<Entry>,
}

impl Harness {
    fn new(scenario: &Scenario, prepared: PreparedRun, paths: Vec<PathBuf>, dice: &mut Dice) -> Self {
        let hardware = Hardware {
            clock: Rc::new(Cell::new(scenario.start)),
            delay: scenario.admin_delay,
            cache_is_on: Rc::new(Cell::new(true)),
            power_state: Rc::default(),
        };
        let admin = SlowAdmin::new(hardware.clone(), scenario.changes_fail);
        let controller = Rc::new(RefCell::new(Controller::new(Box::new(admin))));
        let region = crate::load::Region { start: scenario.offset_kib << 10, len: scenario.size_kib << 10 };
        let mut drives = Vec::new();
        let mut devices = Vec::new();
        for (spec, path) in scenario.targets.iter().zip(&paths) {
            let contents = std::fs::read(path).unwrap();
            let drive =
                FaultyDrive::new(contents, region, spec.faults.clone(), hardware.clone(), dice.split());
            let drive = Rc::new(RefCell::new(drive));
            let mut engine = Simulator::new(drive.clone());
            engine.collect(scenario.start, &mut Vec::new());
            devices.push(DriveInterfaces {
                engine: Box::new(engine),
                sensors: Some(Box::new(SlowSensors::new(hardware.clone(), drive.clone(), spec.clone()))),
                controller: Some(controller.clone()),
                is_namespace: true,
                purger: Box::new(SlowPurger::new(hardware.clone(), drive.clone(), spec.refuses_format)),
                counters: None,
            });
            drives.push(drive);
        }
        let (inbox, inputs) = Inbox::new();
        let epoch = std::time::Instant::now();
        let connections = SessionConnections {
            inputs,
            server: ScreenServer::new(&inbox),
            writer: None,
            epoch,
            host_stops: None,
            _meter: None,
        };
        let facts = prepared.all_facts();
        let mut session = prepared.assemble(facts, devices, connections);
        session.screen_joined(OWNER);
        Self {
            session,
            inbox,
            is_own: scenario.targets.iter().map(|spec| !spec.is_foreign).collect(),
            has_consent: vec![scenario.allow_writes; paths.len()],
            paths,
            drives,
            hardware,
            has_detached: false,
            orphaned_at: None,
            entries: Vec::new(),
        }
    }

    fn now(&self) -> Nanos {
        self.hardware.clock.get()
    }

    fn make_happen(&mut self, scenario: &Scenario, event: ScriptEvent) {
        match event {
            ScriptEvent::Command(screen, command) => {
                self.has_detached |= screen == OWNER && command == Command::Detach;
                self.inbox.send(SessionInput::Command(screen, command));
            }
            ScriptEvent::Signal(signal) => drop(self.inbox.send(SessionInput::Signal(signal))),
            ScriptEvent::Joins(screen) => self.session.screen_joined(screen),
            ScriptEvent::Leaves(screen) => {
                if screen == OWNER && !self.has_detached && !scenario.has_end() {
                    self.orphaned_at = Some(self.now());
                }
                self.inbox.send(SessionInput::Left(screen));
            }
            ScriptEvent::HostStops(time) => {
                let stop = self.now()..self.now() + time;
                for drive in &self.drives {
                    drive.borrow_mut().frozen_until = stop.end;
                }
                self.hardware.clock.set(stop.end);
                self.session.host_stopped(&stop);
            }
            ScriptEvent::Intrusion(target) => {
                let file = std::fs::File::options().write(true).open(&self.paths[target]).unwrap();
                file.write_all_at(b"mine", 0).unwrap();
                self.is_own[target] = false;
            }
        }
    }

    /// `typed_word` says that the operator has just typed the word that allows writing.
    fn step(&mut self, scenario: &Scenario, typed_word: bool) -> bool {
        let first_new = self.entries.len();
        let until = self.now();
        let goes_on = self.session.step(until, &mut |_, entry| self.entries.push(entry.clone()));
        for entry in &self.entries[first_new..] {
            let Some(target) = entry.target else { continue };
            match &entry.record {
                Record::Event(event) if typed_word && event.message == "the operator allowed writing" => {
                    self.has_consent[target] = true;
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
        invariants::hold_at_any_time(scenario, &self.session.timeline);
        goes_on
    }

    fn run(mut self, scenario: &Scenario) -> EndedRun {
        let mut script: VecDeque<_> = scenario.script.iter().cloned().collect();
        let mut stopped_for = Nanos::ZERO;
        let mut goes_on = self.step(scenario, false);
        while goes_on {
            let due = script.front().map_or(Nanos::NEVER, |(at, _)| scenario.start + stopped_for + *at);
            let mut typed_word = false;
            if due > self.now() {
                self.hardware.clock.set(due.min(self.now().next_multiple(TICK)));
            } else if let Some((_, event)) = script.pop_front() {
                typed_word = event == ScriptEvent::Command(OWNER, Command::Answer("write".into()));
                if let ScriptEvent::HostStops(time) = event {
                    stopped_for += time;
                }
                self.make_happen(scenario, event);
            }
            goes_on = self.step(scenario, typed_word);
            assert!(self.now() < LONGEST_RUN, "the run does not end");
        }
        self.session.close(&mut |_, entry| self.entries.push(entry.clone()));
        for (target, spec) in scenario.targets.iter().enumerate() {
            let is_untouched = self.drives[target].borrow().log.writes == 0;
            assert!(
                is_untouched || !spec.is_foreign || self.has_consent[target],
                "somebody else's data was changed"
            );
            let is_marked =
                crate::target::Target::inspect(&self.paths[target], Default::default()).unwrap().is_own();
            assert!(
                self.is_own[target] || !is_marked,
                "a file that another program changed is marked as iodyno's"
            );
        }
        let Self { session, entries, drives, hardware, orphaned_at, .. } = self;
        EndedRun { timeline: session.timeline, entries, drives, hardware, orphaned_at }
    }
}

fn simulate(scenario: &Scenario, seed: u64, dice: &mut Dice) {
    // Beside the build, since the usual folder for such files may have no direct I/O.
    let folder = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    let paths = target_paths(scenario, folder.path());
    for (spec, path) in scenario.targets.iter().zip(&paths) {
        if spec.is_foreign {
            std::fs::write(path, vec![0x5a; (TARGET_KIB << 10) as usize]).unwrap();
        }
    }
    let options = options(scenario, folder.path(), seed);
    let writes = match &options.work {
        super::Work::Manual(step) => step.intent().is_some(),
        super::Work::Plan(_) => scenario.tables().iter().any(|table| table.writes),
    };
    let must_refuse = writes && !scenario.allow_writes && scenario.targets.iter().any(|spec| spec.is_foreign);
    match PreparedRun::with_power_states(options, |_| Ok(admin::POWER_STATES.into()), &mut |_, _, _| true) {
        Ok(prepared) => {
            assert!(!must_refuse, "a run that writes to somebody else's file was let in");
            invariants::hold_at_the_end(
                scenario,
                &Harness::new(scenario, prepared, paths, dice).run(scenario),
            );
        }
        Err(error) => assert!(must_refuse, "{error:#}"),
    }
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("IODYNO_SEEDS") else { return USUAL_SEEDS };
    let (first, end) = range.split_once("..").expect("IODYNO_SEEDS is a range, as in 0..50000");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_invariants_hold_for_every_seed() {
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let work = || {
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end {
                return;
            }
            let mut dice = Dice::new(seed);
            let scenario = Scenario::new(&mut dice);
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| simulate(&scenario, seed, &mut dice)))
                .is_err()
            {
                next.store(seeds.end, Ordering::Relaxed);
                panic!(
                    "{scenario:?}\nTo repeat it: IODYNO_SEEDS={seed}..{} cargo test --bin iodyno simulation",
                    seed + 1
                );
            }
        }
    };
    // More threads than cores, since much of a seed's time is spent waiting for its files.
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(work);
        }
    });
}
