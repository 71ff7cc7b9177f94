//! Builds a run for each prepared target, and the session around them.

use super::check::{has_thread_per_io, slow_links, unpolled};
use super::{PreparedRun, opening};
use crate::engine::{BackendKind, CpuPlacement, Engine, RingOptions, WatchMeans, Watcher, WorkerPool};
use crate::nvme::NvmeCli;
use crate::plan::Plan;
use crate::record::{EventKind, Warning, WarningCode};
use crate::run::checks::TargetFacts;
use crate::run::link::{self, ScreenServer};
use crate::run::resume::{Checkpoints, Gap, SavedOptions};
use crate::run::screens::Screens;
use crate::run::session::{Observer, SessionConnections};
use crate::run::settings::SharedController;
use crate::run::steering::Steering;
use crate::run::target_run::{DriveInterfaces, TargetRun};
use crate::run::{CutOffRun, EngineChoice, Inbox, Session, SessionInput, simulated};
use crate::store::{RecordingPath, folder};
use crate::sys::{self, BlockDevice, CounterSource};
use crate::target::{Controller, DevicePurger, NvmeAdmin, Target};
use crate::telemetry::{self, DrivePoller, DriveSensors, HostStopDetector, PowerMeter, ReadingSink};
use crate::units::{Nanos, show};
use anyhow::{Context, Result, bail, ensure};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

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

fn counters_to_watch(target: &Target, hears_events: bool) -> Result<CounterSource> {
    let Some(block) = target.device() else {
        bail!("{} is no block device; `iodyno list` shows what can be watched", target.info.path);
    };
    if block.is_multipath_partition() {
        ensure!(
            hears_events,
            "the kernel keeps no count for a partition of a multipath namespace; run it with sudo, or watch {}",
            block.disk().node().display()
        );
        return Ok(CounterSource::of_uncounted(block));
    }
    CounterSource::of(block).with_context(|| {
        let switch_on = |queue: &BlockDevice| format!("echo 1 > /sys/block/{}/queue/iostats", queue.name());
        let switches: Vec<String> = block.disk().queues().iter().map(switch_on).collect();
        format!("the kernel keeps no count for it; run: {}", switches.join("; "))
    })
}

impl PreparedRun {
    fn facts(&self, index: usize) -> TargetFacts {
        let target = &self.targets[index].target;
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
        let cores = self.options.cores();
        let at_once = (0..self.targets.len()).filter(|other| *other == index || !self.options.in_turn);
        let rivals: Vec<CpuPlacement> = at_once.map(|other| self.placement(other)).collect();
        TargetFacts {
            cores,
            cores_of_its_own: self.placement(index).share_of_cores(&rivals, cores),
            thread_per_io: has_thread_per_io(target, self.backend),
            holds_recording: self.writer.as_ref().is_some_and(|writer| writer.on_target),
            standing,
            ..TargetFacts::of(target)
        }
    }

    fn placement(&self, index: usize) -> CpuPlacement {
        match &self.options.cpus {
            Some(cpus) => CpuPlacement::Pinned(cpus.clone(), index * cpus.len() / self.targets.len()),
            None => {
                let local = self.targets[index].target.stack.drives.first().and_then(BlockDevice::local_cpus);
                CpuPlacement::near(local.unwrap_or_default(), &sys::allowed_cpus())
            }
        }
    }

    /// Whether a target's run was over before a gap.
    fn is_finished(&self, index: usize) -> bool {
        self.cut_off.as_ref().is_some_and(|run| run.targets[index].progress.is_over())
    }

    fn engine(&mut self, index: usize, epoch: Instant) -> Result<Box<dyn Engine>> {
        let target = &self.targets[index].target;
        if let Some(watch) = self.options.watch
            && !self.is_finished(index)
        {
            let probes = self.watch.probes.get_mut(index).and_then(Option::take);
            let counters = counters_to_watch(target, probes.is_some())?;
            let is_counted = !target.device().is_some_and(BlockDevice::is_multipath_partition);
            let means = WatchMeans { counters, is_counted, probes, captures: watch.captures };
            return Ok(Box::new(Watcher::new(means, epoch)));
        }
        let placement = self.placement(index);
        let backend = if target.model().is_some() { BackendKind::Null } else { self.backend };
        Ok(Box::new(WorkerPool::new(backend, placement, epoch)))
    }

    fn devices(
        &mut self,
        index: usize,
        epoch: Instant,
        controllers: &mut Controllers,
    ) -> Result<DriveInterfaces> {
        if let Some(design) = self.targets[index].target.ssd_design()
            && self.options.watch.is_none()
        {
            return Ok(simulated::ssd(
                design,
                self.options.seed.wrapping_add(index as u64),
                self.starts_at(),
            ));
        }
        let engine = self.engine(index, epoch)?;
        let target = &self.targets[index].target;
        let mut sensors: Option<Box<dyn DriveSensors>> = None;
        if !target.stack.drives.is_empty() {
            let drives = target.stack.drives.iter().map(|drive| (drive.clone(), NvmeCli::new(drive.node())));
            sensors = Some(Box::new(DrivePoller::start(drives.collect(), self.options.watch.is_some())?));
        }
        Ok(DriveInterfaces {
            engine,
            sensors,
            controller: controller_of(target, controllers),
            is_namespace: target.device().is_some_and(BlockDevice::is_nvme),
            purger: Box::new(DevicePurger::default()),
            counters: target.stack.counters(),
        })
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
            BackendKind::Aio => EngineChoice::Aio,
            BackendKind::PosixAio => EngineChoice::PosixAio,
            BackendKind::Blocking => EngineChoice::Sync,
            BackendKind::Nvme(_) => EngineChoice::Nvme,
            BackendKind::Ring(_) | BackendKind::Null => EngineChoice::Uring,
        };
        SavedOptions {
            engine,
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
        (0..self.targets.len()).map(|index| self.facts(index)).collect()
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
        let interval = self.options.polling.meter_interval();
        let meter = self.options.meter.as_ref().map(|meter| PowerMeter::start(meter, interval, outlet));
        let server = ScreenServer::new(inbox);
        if let Some(listener) = self.listener.take().or_else(|| link::claim(&self.options.id).ok()) {
            server.listen(listener);
        }
        let _meter = meter.transpose()?;
        Ok((devices, SessionConnections { inputs, server, writer: None, epoch, host_stops, _meter }))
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
        let can_resume = has_end
            && self.powercut.is_none()
            && self.targets.iter().all(|each| each.target.can_be_resumed());
        let (opening, gap) = match &self.cut_off {
            Some(cut_off) => opening::of_resumed_run(&self, cut_off),
            None => (opening::of_new_run(&self), Gap::default()),
        };
        let saved_options = self.saved_options();
        let mut saved_targets = self.cut_off.take().map(|run| run.targets).unwrap_or_default().into_iter();
        let mut runs = Vec::new();
        for ((planned, facts), mut drive) in self.targets.into_iter().zip(facts).zip(devices) {
            let index = runs.len();
            let remarks = remarks_on(&planned.target, &planned.plan, self.options.ring);
            let mut run;
            if let Some(saved) = saved_targets.next() {
                if saved.progress.is_over() {
                    drive.controller = None;
                }
                run = TargetRun::new(index, planned, facts, drive, &self.options);
                run.resume(saved, &opening.timeline.targets[index], &gap);
            } else {
                let checkpoints = can_resume
                    .then(|| Checkpoints::new(&saved_options, &planned.target.identity(), &planned.plan));
                run = TargetRun::new(index, planned, facts, drive, &self.options);
                run.powercut = self.powercut.take();
                run.begin(checkpoints);
            }
            for remark in remarks {
                run.note(EventKind::Warning, remark);
            }
            run.save_progress();
            runs.push(run);
        }
        connections.writer = self.writer;
        let screens = Screens::new(self.options.on_screen, has_end);
        let steering = Steering::new(self.backend, self.options.traces);
        let mut session = Session::new(opening, runs, steering, screens, connections, observer);
        session.can_resume = can_resume;
        session
    }
}
