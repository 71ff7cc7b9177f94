//! Builds a run for each prepared target, and the session around them.

use super::check::{PlannedTarget, slow_links, unpolled};
use super::{PreparedRun, opening};
use crate::engine::{
    BackendKind, BlockProbes, CpuPlacement, Engine, RingOptions, Simulator, SsdModel, WatchMeans, Watcher,
    WorkerPool,
};
use crate::nvme::NvmeCli;
use crate::plan::{Plan, PlanCursor};
use crate::record::{EventKind, GaugeSource, GaugeSources, Record, Warning, WarningCode};
use crate::run::checks::{Checks, TargetFacts};
use crate::run::link::{self, ScreenServer};
use crate::run::resume::{Checkpoints, SavedOptions};
use crate::run::screens::Screens;
use crate::run::sensors::{SensorLog, Sensors};
use crate::run::sequencer::Sequencer;
use crate::run::session::{Observer, SessionConnections};
use crate::run::settings::{DriveSettings, SharedController};
use crate::run::simulated::{SimulatedAdmin, SimulatedPurger, SimulatedSensors};
use crate::run::steering::Steering;
use crate::run::target_run::{TargetRun, TargetRunParts};
use crate::run::{CutOffRun, EngineChoice, Inbox, SensorPolling, Session, SessionInput};
use crate::store::{RecordingPath, folder};
use crate::sys::{self, BlockDevice, CounterSource};
use crate::target::{Controller, DevicePurger, NvmeAdmin, Purger, SimulatedModel, Target};
use crate::telemetry::{self, DrivePoller, DriveSensors, HostStopDetector, PowerMeter, ReadingSink};
use crate::units::{Nanos, show};
use anyhow::{Context, Result};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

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

impl DriveInterfaces {
    fn of_simulated_ssd(seed: u64, start: Nanos) -> Self {
        let ssd = Rc::new(RefCell::new(SsdModel::new(seed)));
        let mut engine = Simulator::new(ssd.clone());
        engine.collect(start, &mut Vec::new());
        Self {
            engine: Box::new(engine),
            sensors: Some(Box::new(SimulatedSensors::new(ssd.clone()))),
            controller: Some(Rc::new(RefCell::new(Controller::new(Box::new(SimulatedAdmin::new(
                ssd.clone(),
            )))))),
            is_namespace: true,
            purger: Box::new(SimulatedPurger::new(ssd)),
            counters: None,
        }
    }
}

/// By their folders in sysfs.
type Controllers = HashMap<Vec<PathBuf>, SharedController>;

/// The controller under a target that lies on one NVMe drive.
fn controller_of(target: &Target, known: &mut Controllers) -> Option<SharedController> {
    let [drive] = target.stack.drives.as_slice() else { return None };
    let folder = drive.controllers().into_iter().min()?;
    let admin = NvmeAdmin::new(NvmeCli::new(drive.node()), folder);
    let new = || Rc::new(RefCell::new(Controller::new(Box::new(admin))));
    Some(known.entry(drive.controllers()).or_insert_with(new).clone())
}

/// What the user should know of one target before its load begins.
fn remarks_on(target: &Target, plan: &Plan, ring: RingOptions) -> Vec<String> {
    let mut remarks = slow_links(target);
    // Older kernels take such I/O all the same.
    if ring.poll
        && let Some(why) = unpolled(target)
    {
        remarks.push(format!("{why}, so in spite of --poll its completions come by interrupt"));
    }
    let wants_cache_off = plan.groups.iter().any(|group| group.write_cache_off)
        || plan.steps().any(|step| step.write_cache_off);
    if wants_cache_off
        && target.device().is_some_and(BlockDevice::is_nvme)
        && let Err(why) = target.check_settings_allowed()
    {
        remarks.push(format!("the write cache will be left as it is, since {why}"));
    }
    remarks
}

impl PreparedRun {
    fn facts(&self, target: &Target) -> TargetFacts {
        let mut standing = Vec::new();
        if target.model().is_none()
            && let Some(why) = &self.fallback
        {
            let message = format!(
                "io_uring is not available ({why}), so each I/O in flight takes a thread, which costs more CPU and adds \
                 latency; allow io_uring to avoid that."
            );
            standing.push(Warning { code: WarningCode::FallbackEngine, message });
        }
        if self.options.shorten > 1.0 {
            let message = format!(
                "The plan was shortened {} times, so the drive may not have settled; run without --shorten for figures to \
                 quote.",
                show::trimmed(self.options.shorten)
            );
            standing.push(Warning { code: WarningCode::Shortened, message });
        }
        if target.model().is_some() {
            let message = "This drive is simulated, so its figures say nothing of any real one; give a device or a file to \
                           measure one.";
            standing.push(Warning { code: WarningCode::Simulated, message: message.into() });
        }
        let cores = self.options.cpus.as_ref().map_or(sys::cores(), |cpus| cpus.len() as u32);
        TargetFacts {
            cores,
            cores_of_its_own: if self.options.in_turn { cores } else { cores / self.targets.len() as u32 },
            thread_per_io: target.model().is_none() && self.backend == BackendKind::Blocking,
            holds_recording: self.writer.as_ref().is_some_and(|writer| writer.on_target),
            standing,
            ..TargetFacts::of(target)
        }
    }

    /// Whether a target's run was over before a gap.
    fn is_finished(&self, index: usize) -> bool {
        self.cut_off.as_ref().is_some_and(|run| run.targets[index].progress.is_over())
    }

    fn engine(
        &self,
        index: usize,
        target: &Target,

        probes: Option<BlockProbes>,
        epoch: Instant,
    ) -> Result<Box<dyn Engine>> {
        let placement = match &self.options.cpus {
            Some(cpus) => {
                CpuPlacement::Pinned(cpus.clone(), index * cpus.len() / self.targets.len().max(index + 1))
            }
            None => {
                let local = target.stack.drives.first().and_then(BlockDevice::local_cpus);
                CpuPlacement::near(local.unwrap_or_default(), &sys::allowed_cpus())
            }
        };
        Ok(match target.model() {
            _ if let Some(watch) = self.options.watch
                && !self.is_finished(index) =>
            {
                let block = target.device().with_context(|| {
                    format!(
                        "{} is no block device; `iodyno list` shows what can be watched",
                        target.info.path
                    )
                })?;
                let counters = CounterSource::of(block).with_context(|| {
                    let queues = block.disk().queues();
                    let switches: Vec<String> = queues
                        .iter()
                        .map(|queue| format!("echo 1 > /sys/block/{}/queue/iostats", queue.name()))
                        .collect();
                    format!("the kernel keeps no count for it; run: {}", switches.join("; "))
                })?;
                Box::new(Watcher::new(WatchMeans { counters, probes, captures: watch.captures }, epoch))
            }
            Some(_) => Box::new(WorkerPool::new(BackendKind::Null, placement, epoch)),
            None => Box::new(WorkerPool::new(self.backend, placement, epoch)),
        })
    }

    fn devices(
        &mut self,
        index: usize,
        epoch: Instant,
        controllers: &mut Controllers,
    ) -> Result<DriveInterfaces> {
        let probes = self.watch.probes.take();
        let target = &self.targets[index].target;

        if target.model() == Some(SimulatedModel::Ssd) && self.options.watch.is_none() {
            return Ok(DriveInterfaces::of_simulated_ssd(
                self.options.seed.wrapping_add(index as u64),
                self.starts_at(),
            ));
        }
        let mut sensors: Option<Box<dyn DriveSensors>> = None;
        if !target.stack.drives.is_empty() {
            let drives = target.stack.drives.iter().map(|drive| (drive.clone(), NvmeCli::new(drive.node())));
            sensors = Some(Box::new(DrivePoller::start(drives.collect())?));
        }
        Ok(DriveInterfaces {
            engine: self.engine(index, target, probes, epoch)?,
            sensors,
            controller: controller_of(target, controllers),
            is_namespace: target.device().is_some_and(BlockDevice::is_nvme),
            purger: Box::new(DevicePurger::default()),
            counters: target.stack.counters(),
        })
    }

    fn sensor_log(&self, target: &Target) -> SensorLog {
        let all = |source: GaugeSource| GaugeSources {
            temperature: source.clone(),
            power: source.clone(),
            smart: source,
        };
        let sources = match self.options.polling {
            SensorPolling::Off => {
                all(GaugeSource::missing("telemetry is off", "leave out --telemetry-interval off"))
            }
            _ if target.stack.drives.is_empty() && target.model() != Some(SimulatedModel::Ssd) => {
                all(GaugeSource::missing("this target has no sensor", ""))
            }
            _ => GaugeSources::default(),
        };
        let mut sensor_log = SensorLog::new(
            sources,
            self.options.meter.as_ref().map(|meter| (meter.name(), self.meter_interval())),
            self.options.max_temp,
        );
        for (index, drive) in target.stack.drives.iter().enumerate() {
            sensor_log.take_info(index, telemetry::describe_drive(drive));
        }
        sensor_log
    }

    pub(super) fn meter_interval(&self) -> Nanos {
        if let SensorPolling::Every(interval) = self.options.polling { interval } else { Nanos::SECOND }
    }

    pub(super) fn has_end(&self) -> bool {
        self.options.has_end() || self.cut_off.is_some()
    }

    /// Where the session's clock starts.
    pub fn starts_at(&self) -> Nanos {
        self.cut_off.as_ref().map_or(Nanos::ZERO, CutOffRun::resumes_at)
    }

    fn saved_options(&self) -> SavedOptions {
        let options = &self.options;
        // Each worker's place is saved, and the engines deal a load out to unlike numbers of them.
        let engine = match self.backend {
            BackendKind::Blocking => EngineChoice::Sync,
            BackendKind::Nvme(_) => EngineChoice::Nvme,
            BackendKind::Ring(_) | BackendKind::Null => EngineChoice::Uring,
        };
        SavedOptions {
            engine: Some(engine),
            ring: options.ring,
            cpus: options.cpus.clone(),
            polling: options.polling,
            max_temp: options.max_temp,
            had_meter: options.meter.is_some(),
            watch: options.watch,
            is_read_only: options.consent.is_read_only(),
        }
    }

    /// Starts the session's clock. It must run on the calling thread.
    pub fn start(mut self, inbox: &Inbox, inputs: Receiver<SessionInput>) -> Result<Session> {
        let facts = self.all_facts();
        let epoch = Instant::now().checked_sub(self.starts_at().into()).context("the session is too long")?;
        match self.connect(inbox, inputs, epoch) {
            Ok((devices, connections)) => {
                if let (Some(RecordingPath::File(_)), Some(writer)) = (&self.options.record, &self.writer) {
                    folder::remember(&self.options.id, &writer.path);
                }
                Ok(self.assemble(facts, devices, connections, &mut |_, _| ()))
            }
            Err(error) => {
                if let Some(writer) = self.writer.take() {
                    writer.discard();
                }
                Err(error)
            }
        }
    }

    /// Asking a file for its holes takes time, so this comes before the clock starts.
    pub fn all_facts(&self) -> Vec<TargetFacts> {
        self.targets.iter().map(|each| self.facts(&each.target)).collect()
    }

    /// Starts the threads that the session listens to.
    fn connect(
        &mut self,
        inbox: &Inbox,
        inputs: Receiver<SessionInput>,
        epoch: Instant,
    ) -> Result<(Vec<DriveInterfaces>, SessionConnections)> {
        let mut controllers = Controllers::new();
        let mut devices = Vec::new();
        for index in 0..self.targets.len() {
            devices.push(self.devices(index, epoch, &mut controllers)?);
        }
        let sender = inbox.clone();
        let outlet: ReadingSink = Arc::new(move |reading| sender.send(SessionInput::Reading(reading)));
        let is_all_simulated = devices.iter().all(|each| each.engine.has_own_clock());
        let mut host_stops = None;
        if self.options.on_screen || self.options.meter.is_some() || !is_all_simulated {
            // The tracepoints say who issued each I/O, at less cost than a look at every process.
            let wants_busiest = self.watch.untimed_because.is_some();
            telemetry::watch_host(wants_busiest, outlet.clone())?;
            host_stops = Some(HostStopDetector::start(epoch)?);
        }
        let meter =
            self.options.meter.as_ref().map(|meter| PowerMeter::start(meter, self.meter_interval(), outlet));
        let server = ScreenServer::new(inbox);
        if let Some(listener) = self.listener.take().or_else(|| link::claim(&self.options.id).ok()) {
            server.listen(listener);
        }
        Ok((
            devices,
            SessionConnections {
                inputs,
                server,
                writer: None,
                epoch,
                host_stops,
                _meter: meter.transpose()?,
            },
        ))
    }

    /// `facts` and `devices` have one entry for each target.
    pub fn assemble(
        mut self,
        facts: Vec<TargetFacts>,
        devices: Vec<DriveInterfaces>,
        mut connections: SessionConnections,
        observer: Observer<'_>,
    ) -> Session {
        let has_end = self.has_end();
        let (opening, gap) = match &self.cut_off {
            Some(cut_off) => opening::of_resumed_run(&self, cut_off),
            None => (opening::of_new_run(&self), String::new()),
        };
        let saved_options = self.saved_options();
        let mut saved_targets = self.cut_off.take().map(|run| run.targets).unwrap_or_default().into_iter();
        let mut runs = Vec::new();
        for ((planned, facts), devices) in
            std::mem::take(&mut self.targets).into_iter().zip(facts).zip(devices)
        {
            let index = runs.len();
            let remarks = remarks_on(&planned.target, &planned.plan, self.options.ring);
            let identity = planned.target.identity();
            let mut run = match saved_targets.next() {
                None => {
                    let checkpoints =
                        has_end.then(|| Checkpoints::new(&saved_options, &identity, &planned.plan));
                    TargetRun::new(TargetRunParts {
                        checkpoints,
                        ..self.parts(index, planned, facts, devices)
                    })
                }
                Some(saved) => {
                    let is_over = saved.progress.is_over();
                    let checkpoints = (!is_over).then(|| Checkpoints::after(&saved, &identity));
                    let controller = if is_over { None } else { devices.controller };
                    let devices = DriveInterfaces { controller, ..devices };
                    let mut run = TargetRun::new(TargetRunParts {
                        checkpoints,
                        sequencer: saved.progress.sequencer.clone(),
                        cursor: saved.cursor,
                        ..self.parts(index, planned, facts, devices)
                    });
                    // Its first words were those of a run that has done nothing yet.
                    run.out.records.retain(|(_, record)| !is_over && !matches!(record, Record::Status(_)));
                    run.resume(
                        saved.progress,
                        &opening.timeline.targets[index],
                        saved.identity.keeps_data(),
                        &gap,
                    );
                    run
                }
            };
            for remark in remarks {
                run.note(EventKind::Warning, remark);
            }
            run.save_progress();
            runs.push(run);
        }
        connections.writer = self.writer;
        let screens = Screens::new(self.options.on_screen, has_end);
        Session::new(
            opening,
            runs,
            Steering::new(self.options.ring, self.options.traces),
            screens,
            connections,
            observer,
        )
    }

    /// For a run that begins at the beginning, and saves no checkpoints.
    fn parts(
        &self,
        index: usize,
        planned: PlannedTarget,
        facts: TargetFacts,
        devices: DriveInterfaces,
    ) -> TargetRunParts {
        let PlannedTarget { target, plan } = planned;
        let options = &self.options;
        let drives = if options.polling == SensorPolling::Off { None } else { devices.sensors };
        let mut settings = DriveSettings::new(devices.controller, index, devices.is_namespace);
        settings.plan_sets_power_state = plan.sets_power_state();
        settings.plan_keeps_cache_off = plan.keeps_cache_off();
        let sequencer = Sequencer::new(options.duration, facts.thread_per_io);
        TargetRunParts {
            engine: devices.engine,
            sensors: Sensors::new(
                drives,
                self.sensor_log(&target),
                options.polling,
                options.max_temp.is_some(),
            ),
            settings,
            purger: devices.purger,
            checks: Checks::new(facts, devices.counters),
            sequencer,
            cursor: PlanCursor::new(plan, target.geometry()),
            checkpoints: None,
            seed: options.seed,
            traces: options.traces.clone(),
            slow_when_watching: options.watch.and_then(|watch| watch.slow),
            target,
        }
    }
}
