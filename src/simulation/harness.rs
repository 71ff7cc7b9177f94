//! Plays a scenario's script on a session, and on each session that resumes it.

use super::admin::{self, Hardware, SharedDrive, SlowAdmin, SlowPurger, SlowSensors};
use super::drive::FaultyDrive;
use super::engine::LoggedEngine;
use super::invariants;
use super::log::DriveLog;
use super::oracle::{self, Case};
use super::scenario::{OWNER, Scenario, ScriptEvent, TARGET_KIB};
use super::work::{self, Asked, Form, ROUND, TRACE};
use crate::command::Command;
use crate::plan::fio::Reporting;
use crate::record::{Entry, Record, TICK};
use crate::report::json;
use crate::run::link::ScreenServer;
use crate::run::{
    CutOffRun, DriveInterfaces, Inbox, PreparedRun, RunOptions, Session, SessionConnections, SessionInput,
};
use crate::store::{RecordingPath, SessionWriter};
use crate::target::{Consent, Controller, Target};
use crate::telemetry::{PowerMeterSource, SharedReading};
use crate::timeline::{Playback, TargetHistory};
use crate::units::{Nanos, Watts};
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use tempfile::TempDir;

/// Far beyond the longest scenario: three hung drives in turn, and a few long stops of the host.
const LONGEST_RUN: Nanos = Nanos::secs(2500);

/// All that there is to know of a run that has ended.
pub struct EndedRun {
    /// As it is read back from the store, and its JSON.
    pub playback: Playback,
    pub summary: Value,
    claims: Vec<Vec<Value>>,
    pub entries: Vec<Entry>,
    pub logs: Vec<DriveLog>,
    pub fio: Option<Reporting>,
    pub hardware: Hardware,
    /// When the owner of a run with no end left without detaching.
    pub orphaned_at: Option<Nanos>,
    _folders: [TempDir; 2],
}

impl EndedRun {
    pub fn case<'a>(&'a self, scenario: &'a Scenario, target: usize) -> Case<'a> {
        Case::new(
            scenario,
            target,
            &self.logs[target],
            &self.summary["targets"][target],
            &self.claims[target],
        )
    }
}

/// Each segment as the JSON has it; or for one that has no figures, such as a warm-up, what it was.
fn claims((history, summary): (&TargetHistory, &Value)) -> Vec<Value> {
    let mut listed = oracle::list(&summary["segments"]).iter().cloned();
    let mut claims = Vec::new();
    for each in &history.segments {
        let segment = &each.segment;
        claims.push(if segment.action.is_measured() { listed.next().unwrap() } else {
            serde_json::json!({
                "label": segment.label, "action": segment.action, "purpose": segment.purpose, "step": segment.step,
                "start_s": segment.start.as_secs(), "duration_s": each.totals.span.as_secs(), "ended": each.stop,
                "power_state": segment.power_state,
            })
        });
    }
    claims
}

/// `plan` stands in for the scenario's own.
fn command_line(scenario: &Scenario, folder: &Path, paths: &[PathBuf], plan: Option<&str>) -> Vec<String> {
    let work = &scenario.work;
    let trace = folder.join("trace");
    let file = folder.join("work");
    let with_trace = |text: &str| text.replace(TRACE, trace.to_str().unwrap());
    let (asked, text) = work.spelled(file.to_str().unwrap());
    std::fs::write(&trace, work::trace()).unwrap();
    let extension = if work.form == Form::Fio { "fio" } else { "toml" };
    std::fs::write(file.with_extension(extension), plan.map_or(with_trace(&text), Into::into)).unwrap();

    let targets: Vec<&str> = paths.iter().map(|path| path.to_str().unwrap()).collect();
    let mut line = match work.form {
        Form::Watch => format!("watch {} --round={}", targets[0], ROUND.exact()),
        Form::Fio => format!("fio --filename={} --seed={}", targets[0], scenario.seed),
        Form::Flags | Form::Plan => format!(
            "run {} --offset={}k --size={}k --round={} --min-fills=0 --seed={}",
            targets.join(" "),
            scenario.offset_kib,
            scenario.size_kib,
            ROUND.exact(),
            scenario.seed
        ),
    };
    line.extend((scenario.allow_writes && work.form != Form::Watch).then_some(" --allow-writes"));
    line.extend(scenario.in_turn.then_some(" --in-turn"));
    line.extend(work.needs_meter().then_some(" --power-cmd=meter"));
    let words = format!("iodyno {line} --headless --no-record");
    words.split(' ').map(String::from).chain(asked.iter().map(|word| with_trace(word))).collect()
}

/// `None` for a run that is rightly refused.
pub fn run(scenario: &Scenario, plan: Option<&str>) -> Option<EndedRun> {
    // Beside the build, since the usual folder for such files may have no direct I/O.
    let folder = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    let mut paths = Vec::new();
    for (index, spec) in scenario.targets.iter().enumerate() {
        paths.push(folder.path().join(format!("target{index}")));
        if spec.is_foreign {
            std::fs::write(&paths[index], vec![0x5a; (TARGET_KIB << 10) as usize]).unwrap();
        }
    }
    let (mut options, fio) =
        crate::cli::request_of(&command_line(scenario, folder.path(), &paths, plan)).unwrap();
    options.on_screen = true;
    if !scenario.work.has_end() {
        options.plan.groups[0].steps[0].duration = None;
    }
    let writes =
        scenario.work.tables.iter().any(Asked::changes_target) || scenario.work.precondition.is_some();
    let must_refuse = writes && !scenario.allow_writes && scenario.targets.iter().any(|spec| spec.is_foreign);
    let prepared =
        PreparedRun::with_power_states(options, |_| Ok(admin::POWER_STATES.into()), &mut |_, _, _| true);
    assert_eq!(prepared.is_err(), must_refuse, "{:?}", prepared.as_ref().err());
    let prepared = prepared.ok()?;
    Some(Harness::new(scenario, paths).run(prepared, fio, folder))
}

/// What outlasts a session: the drives, the recording and the rest of the script.
struct Harness<'a> {
    scenario: &'a Scenario,
    script: VecDeque<(Nanos, ScriptEvent)>,
    /// How far into the script the run is. It stands still while the host is stopped, and in a gap.
    script_time: Nanos,
    paths: Vec<PathBuf>,
    drives: Vec<SharedDrive>,
    hardware: Hardware,
    /// For each target, whether writing may begin: it is still the run's own, or the user has said so.
    is_own: Vec<bool>,
    has_consent: bool,
    /// When the meter next gives a reading.
    meter_due: Nanos,
    /// Each target and load that began without either.
    forbidden: Vec<(usize, usize)>,
    is_power_cut: bool,
    has_owner: bool,
    has_detached: bool,
    orphaned_at: Option<Nanos>,
    entries: Vec<Entry>,
    /// Each time that the session published, and how many entries there were then.
    commits: Vec<(Nanos, usize)>,
}

impl<'a> Harness<'a> {
    fn new(scenario: &'a Scenario, paths: Vec<PathBuf>) -> Self {
        let hardware = Hardware {
            clock: Rc::new(Cell::new(scenario.start)),
            delay: scenario.admin_delay,
            cache_is_on: Rc::new(Cell::new(true)),
            power_state: Rc::default(),
        };

        let mut drives = Vec::new();
        for (spec, path) in scenario.targets.iter().zip(&paths) {
            let contents = std::fs::read(path).unwrap();
            let drive = FaultyDrive::new(
                contents,
                spec.clone(),
                hardware.clone(),
                scenario.seed + drives.len() as u64,
            );
            drives.push(Rc::new(RefCell::new(drive)));
        }
        Self {
            scenario,
            script: scenario.script.iter().cloned().collect(),
            script_time: Nanos::ZERO,
            is_own: scenario.targets.iter().map(|spec| !spec.is_foreign).collect(),
            has_consent: scenario.allow_writes,
            meter_due: scenario.start + Nanos::millis(150),
            paths,
            drives,
            hardware,
            forbidden: Vec::new(),
            is_power_cut: false,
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

    fn watched_load(&self) -> Option<(crate::load::Stream, std::sync::Arc<crate::target::TargetHandle>)> {
        if self.scenario.work.form != Form::Watch {
            return None;
        }
        let mut target = Target::inspect(&self.paths[0], Default::default()).unwrap();
        target.open().unwrap();
        Some((crate::testing::stream("qd 2"), target.handle(false, false).unwrap()))
    }

    fn start(&mut self, prepared: PreparedRun) -> (Session, Inbox) {
        let admin = SlowAdmin::new(self.hardware.clone(), self.scenario.changes_fail);
        let controller = Rc::new(RefCell::new(Controller::new(Box::new(admin))));
        let mut devices = Vec::new();
        for (spec, drive) in self.scenario.targets.iter().zip(&self.drives) {
            let engine = LoggedEngine::new(drive.clone(), self.now(), self.watched_load());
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
        let mut facts = prepared.all_facts();
        for each in &mut facts {
            each.cores_of_its_own = 4;
        }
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
                self.has_consent |= command == Command::Answer("write".into());
                self.has_detached |= screen == OWNER && command == Command::Detach;
                inbox.send(SessionInput::Command(screen, command));
            }
            ScriptEvent::Signal(signal) => drop(inbox.send(SessionInput::Signal(signal))),
            ScriptEvent::Joins(screen) => session.screen_joined(screen),
            ScriptEvent::Leaves(screen) => {
                if screen == OWNER && !self.has_detached && !self.scenario.work.has_end() {
                    self.orphaned_at = Some(self.now());
                }
                self.has_owner &= screen != OWNER;
                inbox.send(SessionInput::Left(screen));
            }
            ScriptEvent::HostStops(time) => {
                let stop = self.now()..self.now() + time;
                for drive in &self.drives {
                    drive.borrow_mut().stop_host(&stop);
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

    fn step(&mut self, session: &mut Session, inbox: &Inbox) -> bool {
        let now = self.now();
        if self.scenario.work.needs_meter()
            && now >= self.meter_due
            && self.scenario.meter_dies.is_none_or(|at| now < at)
        {
            inbox.send(SessionInput::Reading(SharedReading::Power(Ok(Watts(5.0)))));
            self.meter_due = now + Nanos::SECOND;
        }
        let begun: Vec<usize> = self.drives.iter().map(|drive| drive.borrow().log.loads.len()).collect();
        let goes_on = session.step(now, &mut |_, entry| self.entries.push(entry.clone()));
        self.commits.push((now, self.entries.len()));
        for (target, drive) in self.drives.iter().enumerate() {
            if !self.is_own[target] && !self.has_consent {
                self.forbidden
                    .extend((begun[target]..drive.borrow().log.loads.len()).map(|load| (target, load)));
            }
        }
        invariants::hold_at_any_time(self.scenario, &session.timeline);
        goes_on
    }

    /// Runs one session, until it ends or is killed. Gives its JSON unless it is to be resumed.
    fn play(&mut self, prepared: PreparedRun) -> Option<Value> {
        let (mut session, inbox) = self.start(prepared);
        while self.step(&mut session, &inbox) {
            match self.script.pop_front_if(|(at, _)| *at <= self.script_time) {
                Some((_, ScriptEvent::Kill(kill))) => {
                    self.kill(session, kill.unrecorded);
                    if let Some(target) = kill.intrusion {
                        self.intrude(target);
                    }
                    return None;
                }
                Some((_, event)) => self.make_happen(&mut session, &inbox, event),
                None => {
                    let to_event = self.script.front().map_or(Nanos::NEVER, |(at, _)| *at - self.script_time);
                    let time = to_event.min(self.now().next_multiple(TICK) - self.now());
                    self.hardware.clock.set(self.now() + time);
                    self.script_time += time;
                }
            }
            assert!(self.now() < LONGEST_RUN, "the run does not end");
        }
        session.close(Default::default(), &mut |_, entry| self.entries.push(entry.clone()));
        let can_go_on = session.timeline.outcome.as_ref().is_some_and(|outcome| outcome.can_go_on);
        (!can_go_on || !self.scenario.resumes_after_stop)
            .then(|| serde_json::to_value(json::summary(&session.timeline)).unwrap())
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
        self.is_power_cut = unrecorded.is_some();
    }

    /// Writes the recording to the store, and opens it again.
    fn stored(&self, folder: &Path) -> Playback {
        let path = folder.join(format!("session{}", crate::payload::unique()));
        let mut writer = SessionWriter::open(RecordingPath::File(path.clone()), Vec::new()).unwrap();
        for entry in self.entries.iter().filter(|entry| !matches!(entry.record, Record::Thread(_))) {
            writer.write(entry.clone());
        }
        assert!(writer.close(Nanos::secs(600).into()).is_empty());
        Playback::open(&path).unwrap()
    }

    /// With no permission, unless the guard asks for it.
    fn resume(&mut self, folder: &Path) -> PreparedRun {
        let playback = self.stored(folder);
        invariants::hold_at_any_time(self.scenario, &playback.timeline);
        let checkpoints: Vec<_> =
            (0..self.paths.len()).map(|target| playback.reader.checkpoint(target).unwrap()).collect();
        let cut_off = || CutOffRun::new(playback.timeline.clone(), &checkpoints).unwrap();
        for (drive, saved) in self.drives.iter().zip(cut_off().targets) {
            if !saved.progress.is_over() {
                // What was waiting for the next tick was not recorded either.
                drive.borrow_mut().cut_off(self.now(), saved.progress.at - TICK, self.is_power_cut);
            }
        }
        let try_resume = |allow_writes| {
            let consent = Consent::from_flags(allow_writes, &[]);
            let options = RunOptions {
                consent,
                on_screen: self.has_owner,
                meter: self.scenario.work.needs_meter().then(|| PowerMeterSource::Command("meter".into())),
                ..cut_off().run_options()
            };
            PreparedRun::resume(options, cut_off(), None, &mut |_, _, _| true)
        };
        let unpermitted = try_resume(false);
        let has_consent = unpermitted.is_err();
        let prepared = unpermitted.or_else(|_| try_resume(true)).unwrap();
        self.has_consent = has_consent;
        self.is_power_cut = false;
        self.hardware.clock.set(prepared.starts_at());
        self.script.retain(|(_, event)| !event.is_visitors());
        prepared
    }

    fn run(mut self, mut prepared: PreparedRun, fio: Option<Reporting>, files: TempDir) -> EndedRun {
        // In memory, since the store syncs.
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let live = loop {
            match self.play(prepared) {
                Some(summary) => break summary,
                None => prepared = self.resume(folder.path()),
            }
        };
        let logs: Vec<DriveLog> = self.drives.iter().map(|drive| drive.borrow().log.clone()).collect();
        for &(target, load) in &self.forbidden {
            let load = &logs[target].loads[load];
            assert!(
                !load.purges && !load.ios.iter().any(|io| io.changes_target()),
                "writing began without permission"
            );
        }
        for (path, is_own) in self.paths.iter().zip(&self.is_own) {
            let is_marked = Target::inspect(path, Default::default()).unwrap().is_own();
            assert!(*is_own || !is_marked, "a file that another program changed is marked as iodyno's");
        }

        let playback = self.stored(folder.path());
        let summary = serde_json::to_value(json::summary(&playback.timeline)).unwrap();
        assert_eq!(live, summary, "the session as it was live, and as it is stored");
        let claims =
            playback.timeline.targets.iter().zip(oracle::list(&summary["targets"])).map(claims).collect();
        let Self { entries, hardware, orphaned_at, .. } = self;
        EndedRun {
            playback,
            summary,
            claims,
            entries,
            logs,
            fio,
            hardware,
            orphaned_at,
            _folders: [files, folder],
        }
    }
}
