//! From options to a session. Everything that can be refused is refused here, before the first I/O.

use super::lane::{Bench, Lane, Parts, Vitals};
use super::link::Hub;
use super::session::{Inbox, Input, Session};
use super::{EngineChoice, Options, Polling, Work};
use crate::engine::{
    Backend, Crew, Engine, Placement, RingOptions, Simulator, Ssd, Watcher, probe_polling, probe_ring,
};
use crate::load::{Stream, check_load};
use crate::plan::{Fit, Pilot, Plan, Step};
use crate::record::{Action, Code, EngineKind, EventKind, Record, SessionInfo, Source, Sources, Warning};
use crate::steady::Rule;
use crate::store::Writer;
use crate::sys::{self, Block, CounterSource};
use crate::target::{Intent, Model, Refusal, TARGET_LIMIT, Target};
use crate::telemetry::{self, DrivePoller, Meter, Outlet};
use crate::timeline::Timeline;
use crate::units::{Bytes, Nanos, show};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

/// A target with what would be done to it.
pub struct Preview {
    pub target: Target,
    pub plan: Option<Plan>,
}

pub(super) fn check_memory(streams: &[Stream], targets: usize) -> Result<()> {
    let needed = Bytes(
        streams
            .iter()
            .map(|stream| u64::from(stream.depth()).saturating_mul(stream.block.0))
            .fold(0, u64::saturating_add)
            .saturating_mul(targets as u64),
    );
    // Asking takes time, which a turn of the dial should not wait for.
    match (needed > Bytes::mib(256) && needed <= Bytes(crate::load::BUFFER_LIMIT.0 * targets as u64))
        .then(telemetry::available_memory)
        .flatten()
    {
        Some(free) if needed > free => bail!(
            "the buffers need {needed}, and only {free} of memory is free; lower the QD or the block size"
        ),
        _ => Ok(()),
    }
}

pub(super) fn check_engine(streams: &[Stream], target: &Target, ring: RingOptions) -> Result<()> {
    let unpollable = |stream: &Stream| stream.buffered || (stream.writes() && stream.flush.is_some());
    ensure!(
        !ring.poll || !streams.iter().any(unpollable),
        "--poll needs direct I/O with no flushes; leave out one or the other"
    );
    ensure!(
        target.model() != Some(Model::Null) || !streams.iter().any(|s| s.verify),
        "sim:null keeps no data to verify; use sim:ssd or a file"
    );
    Ok(())
}

/// The backend for real targets, and why it is not io_uring if that was not by choice.
fn choose_backend(options: &Options) -> Result<(Backend, Option<String>)> {
    let special = options.ring != RingOptions::default();
    if options.engine == Some(EngineChoice::Sync) {
        ensure!(
            !special,
            "--poll and --sqpoll belong to io_uring; leave them out, or leave out --engine sync"
        );
        return Ok((Backend::Blocking, None));
    }
    match probe_ring(options.ring) {
        Ok(()) => Ok((Backend::Ring(options.ring), None)),
        Err(why) if special => bail!("io_uring with --poll or --sqpoll is not available: {why}"),
        Err(why) if options.engine.is_some() => bail!("io_uring is not available: {why}; use --engine sync"),
        Err(why) => Ok((Backend::Blocking, Some(why))),
    }
}

fn inspect(options: &Options) -> Result<Vec<Target>> {
    ensure!(
        options.targets.len() <= TARGET_LIMIT,
        "{} targets are over the limit of {TARGET_LIMIT}",
        options.targets.len()
    );
    let mut targets: Vec<Target> = Vec::new();
    for path in &options.targets {
        let target = Target::inspect(path, (options.offset, options.size))?;
        if let Some(twin) = targets.iter().find(|earlier| earlier.overlaps(&target)) {
            bail!(
                "{} and {} are the same target, or one is part of the other; give each once",
                twin.info.path,
                target.info.path
            );
        }
        targets.push(target);
    }
    Ok(targets)
}

/// Checks the work against one target, and gives the plan as it will run there.
fn fit(options: &Options, target: &Target, backend: Backend) -> Result<Option<Plan>> {
    let (geometry, real) = (target.geometry(), target.model().is_none());
    let thread_per_io = real && backend == Backend::Blocking;
    let (plan, hand) = match &options.work {
        Work::Hand(step) => check_load(&step.streams, &geometry, thread_per_io).map(|()| (None, Some(step))),
        Work::Plan(plan) => {
            let may_write = target.is_own() || options.consent.allows_writes();
            let fill_unwritten = plan.fills_if_unwritten()
                && may_write
                && target.layout_needed().0 == 0
                && target.looks_unwritten();
            let cores = (target.model() != Some(Model::Ssd))
                .then(|| options.cpus.as_ref().map_or(sys::cores(), |cpus| cpus.len() as u32));
            let Options { shorten, skip_precondition, .. } = *options;
            plan.fitted(&Fit { geometry, thread_per_io, cores, shorten, skip_precondition, fill_unwritten })
                .map(|plan| (Some(plan), None))
        }
    }
    .with_context(|| target.info.path.clone())?;
    let steps = || plan.iter().flat_map(Plan::steps).chain(hand);
    steps().try_for_each(|step| check_engine(&step.streams, target, options.ring))?;
    let buffers = |step: &&Step| {
        step.streams.iter().map(|stream| u64::from(stream.depth()) * stream.block.0).sum::<u64>()
    };
    steps().max_by_key(buffers).map_or(Ok(()), |step| {
        check_memory(&step.streams, if options.in_turn { 1 } else { options.targets.len() })
    })?;
    Ok(plan)
}

/// Opens nothing and needs no permission.
pub fn preview(options: &Options) -> Result<Vec<Preview>> {
    let backend = choose_backend(options)?.0;
    inspect(options)?
        .into_iter()
        .map(|target| Ok(Preview { plan: fit(options, &target, backend)?, target }))
        .collect()
}

/// Checked, admitted and laid out.
pub struct Prepared {
    options: Options,
    targets: Vec<Preview>,
    backend: Backend,
    fallback: Option<String>,
    writer: Option<Writer>,
}

impl Prepared {
    /// `progress` is told of each file that is laid out: the bytes done and needed. It says whether to go on.
    pub fn new(options: Options, progress: &mut dyn FnMut(&Target, Bytes, Bytes) -> bool) -> Result<Self> {
        let watching = matches!(&options.work, Work::Hand(step) if step.action == Action::Watch);
        let mut targets = inspect(&options)?;

        ensure!(
            options.meter.is_none() || targets.len() == 1 || options.in_turn,
            "one power meter cannot tell several targets apart; run them with --in-turn, or one at a time"
        );
        let real = !watching && targets.iter().any(|target| target.model().is_none());
        ensure!(real || options.ring == RingOptions::default(), "--poll and --sqpoll need a real target");
        let (backend, fallback) = if real { choose_backend(&options)? } else { (Backend::Null, None) };
        if !watching {
            targets.iter_mut().try_for_each(Target::open)?;
        }
        let targets =
            targets.into_iter().map(|target| Ok(Preview { plan: fit(&options, &target, backend)?, target }));
        let mut prepared =
            Self { targets: targets.collect::<Result<_>>()?, options, backend, fallback, writer: None };
        match if watching { prepared.open_recording() } else { prepared.make_ready(progress) } {
            Ok(()) => Ok(prepared),
            Err(error) => {
                prepared.writer.take().into_iter().for_each(Writer::discard);
                prepared.targets.iter().for_each(|each| each.target.abandon());
                Err(error)
            }
        }
    }

    fn steps<'a>(work: &'a Work, plan: Option<&'a Plan>) -> impl Iterator<Item = &'a Step> {
        plan.into_iter().flat_map(Plan::steps).chain(if let Work::Hand(step) = work {
            Some(step)
        } else {
            None
        })
    }

    fn open_recording(&mut self) -> Result<()> {
        let Some(destination) = self.options.record.clone() else { return Ok(()) };
        if let crate::store::Destination::File(path) = &destination {
            ensure!(
                !self.targets.iter().any(|each| each.target.is_at(path)),
                "--record names the target itself; choose another file"
            );
        }
        let drives = self.targets.iter().flat_map(|each| each.target.stack.drives.clone()).collect();
        self.writer = Some(Writer::create(destination, drives)?);
        Ok(())
    }

    fn make_ready(&mut self, progress: &mut dyn FnMut(&Target, Bytes, Bytes) -> bool) -> Result<()> {
        let ids = self.options.consent.check_ids(self.targets.iter().map(|each| &each.target));
        for Preview { target, plan } in self.targets.iter_mut().filter(|each| !each.target.is_own()) {
            let writes =
                Self::steps(&self.options.work, plan.as_ref()).any(Step::writes).then_some(Intent::Write);
            if let Some(intent) = plan.as_ref().and_then(Plan::intent).or(writes) {
                match target.admit(intent, &self.options.consent) {
                    Err(Refusal::NeedsConsent { .. }) if ids.is_err() => break,
                    admitted => admitted?,
                }
            }
        }
        ids?;
        self.open_recording()?;
        for Preview { target, plan } in &mut self.targets {
            let streams = || Self::steps(&self.options.work, plan.as_ref()).flat_map(|step| &step.streams);
            let (needed, direct) = (target.layout_needed(), streams().any(|stream| !stream.buffered));
            if target.is_own()
                && (needed.0 > 0
                    || streams().any(Stream::writes)
                    || plan.as_ref().and_then(Plan::intent).is_some())
            {
                target.admit(Intent::Purge, &self.options.consent)?;
            }
            let handle = target.handle(false, !direct)?;
            target.lay_out(streams().any(|stream| stream.verify), &mut |target, done| {
                progress(target, done, needed)
            })?;
            if self.options.ring.poll && target.model().is_none() {
                let unpolled =
                    target.stack.drives.iter().find(|drive| {
                        drive.paths().first().unwrap_or(drive).number("queue/io_poll") == Some(0)
                    });
                let why = unpolled.map_or(Ok(()), |drive| {
                    Err(anyhow!(
                        "{} has no polled queues; NVMe gets them from the option nvme.poll_queues=N",
                        drive.name()
                    ))
                });
                why.and_then(|()| probe_polling(&handle, &target.geometry()))
                    .with_context(|| format!("--poll does not work on {}", target.info.path))?;
            }
        }
        Ok(())
    }

    fn bench(&self, target: &Target) -> Bench {
        let warning = |code, message: String| Warning { code, message };
        let standing = [
            self.fallback.as_ref().filter(|_| target.model().is_none()).map(|why| {
                let message = format!("io_uring is not available ({why}), so each I/O in flight takes a thread, which costs more CPU and adds latency; allow io_uring to avoid that.");
                warning(Code::FallbackEngine, message)
            }),
            (self.options.shorten > 1.0).then(|| {
                let by = show::trimmed(self.options.shorten);
                warning(Code::Shortened, format!("The plan was shortened {by} times, so the drive may not have settled; run without --shorten for figures to quote."))
            }),
            target.model().map(|_| warning(Code::Simulated, "This drive is simulated, so its figures say nothing of any real one; give a device or a file to measure one.".into())),
        ];
        // A disk that spins needs its scheduler.
        let in_the_way = |drive: &Block| {
            let name = drive.scheduler().filter(|name| name != "none")?;
            (drive.number("queue/rotational") != Some(1) || !drive.is_physical())
                .then(|| (drive.name(), name))
        };
        Bench {
            has_holes: target.has_holes(),
            is_file: target.stack.file_system.is_some(),
            memory_backed: target.stack.file_system.clone().filter(|_| target.stack.is_memory_backed()),
            scheduler: target.stack.drives.iter().find_map(in_the_way),
            cores: self.options.cpus.as_ref().map_or(sys::cores(), |cpus| cpus.len() as u32),
            thread_per_io: target.model().is_none() && self.backend == Backend::Blocking,
            standing: standing.into_iter().flatten().collect(),
        }
    }

    fn engine(&self, index: usize, target: &Target, hand: &Step, epoch: Instant) -> Result<Box<dyn Engine>> {
        let allowed = sys::allowed_cpus();
        let near = target
            .stack
            .drives
            .first()
            .and_then(Block::local_cpus)
            .map(|cpus| cpus.into_iter().filter(|cpu| allowed.contains(cpu)));
        let placement = match (&self.options.cpus, near.map(Vec::from_iter)) {
            (Some(cpus), _) => {
                Placement::Pinned(cpus.clone(), index * cpus.len() / self.targets.len().max(index + 1))
            }
            (None, Some(near)) if !near.is_empty() && near.len() < allowed.len() => Placement::Within(near),
            _ => Placement::Anywhere,
        };
        Ok(match target.model() {
            _ if hand.action == Action::Watch => {
                let block = target.block().with_context(|| {
                    format!(
                        "{} is no block device; `iodyno list` shows what can be watched",
                        target.info.path
                    )
                })?;
                let source = CounterSource::of(block).with_context(|| {
                    format!(
                        "the kernel keeps no count for it; run: echo 1 > /sys/block/{}/queue/iostats",
                        block.disk().name()
                    )
                })?;
                Box::new(Watcher::new(source, epoch))
            }
            Some(Model::Ssd) => {
                Box::new(Simulator::new(Ssd::new(self.options.seed.wrapping_add(index as u64))))
            }
            Some(Model::Null) => Box::new(Crew::new(Backend::Null, placement, epoch)),
            None => Box::new(Crew::new(self.backend, placement, epoch)),
        })
    }

    fn vitals(&self, target: &Target) -> Vitals {
        let all =
            |source: Source| Sources { temperature: source.clone(), power: source.clone(), smart: source };
        let sources = match self.options.polling {
            Polling::Off => all(Source::missing("telemetry is off", "leave out --telemetry-interval off")),
            _ if target.stack.drives.is_empty() && target.model() != Some(Model::Ssd) => {
                all(Source::missing("this target has no sensor", ""))
            }
            _ => Sources::default(),
        };
        let mut vitals = Vitals::new(
            sources,
            self.options.meter.as_ref().map(|meter| (meter.name(), self.meter_interval())),
            self.options.max_temp,
        );
        target
            .stack
            .drives
            .iter()
            .enumerate()
            .for_each(|(index, drive)| vitals.take_info(index, telemetry::describe_drive(drive)));
        vitals
    }

    fn meter_interval(&self) -> Nanos {
        if let Polling::Every(interval) = self.options.polling { interval } else { Nanos::SECOND }
    }

    fn describe(&self, hand: &Step) -> SessionInfo {
        let options = &self.options;
        let engine = match self.backend {
            _ if hand.action == Action::Watch => None,
            Backend::Ring(_) => Some(EngineKind::IoUring),
            Backend::Blocking => Some(EngineKind::Sync),
            Backend::Null => Some(EngineKind::Simulated),
        };
        let switches = [(options.ring.poll, "polled"), (options.ring.sqpoll, "sqpoll")];
        SessionInfo {
            id: options.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_unix_s: jiff::Timestamp::now().as_second(),
            command: options.command.clone(),
            title: if let Work::Plan(plan) = &options.work { plan.title.clone() } else { hand.label() },
            host: telemetry::describe_host(),
            engine,
            engine_options: switches.into_iter().filter(|(on, _)| *on).map(|(_, name)| name.into()).collect(),
            seed: options.seed,
            shorten: options.shorten,
            has_end: options.duration.is_some() || hand.until_steady || matches!(options.work, Work::Plan(_)),
            in_turn: options.in_turn,
            telemetry_interval: match options.polling {
                Polling::Off => None,
                Polling::Usual if engine.is_none() => Some(Nanos::secs(10)),
                _ => Some(self.meter_interval()),
            },
            recording: self.writer.as_ref().map(|writer| writer.path.to_string_lossy().into_owned()),
            targets: self.targets.iter().map(|each| each.target.info.clone()).collect(),
        }
    }

    /// Starts the session's clock. It must run on the calling thread.
    pub fn start(mut self, inbox: &Inbox, inputs: Receiver<Input>) -> Result<Session> {
        let hand = match &self.options.work {
            Work::Hand(step) => step.clone(),
            Work::Plan(_) => Step::new(Action::Load, vec![Stream::default()], Rule::default()),
        };
        let (info, sender) = (self.describe(&hand), inbox.clone());
        let outlet: Outlet = Arc::new(move |reading| sender.send(Input::Reading(reading)));
        let benches: Vec<Bench> = self.targets.iter().map(|each| self.bench(&each.target)).collect();
        let epoch = Instant::now();
        let engines = self
            .targets
            .iter()
            .enumerate()
            .map(|(index, each)| self.engine(index, &each.target, &hand, epoch));
        let engines = engines
            .collect::<Result<Vec<_>>>()
            .inspect_err(|_| self.writer.take().into_iter().for_each(Writer::discard))?;
        let mut lanes = Vec::new();
        for (index, ((Preview { target, plan }, engine), bench)) in
            std::mem::take(&mut self.targets).into_iter().zip(engines).zip(benches).enumerate()
        {
            let polled = self.options.polling != Polling::Off && !target.stack.drives.is_empty();
            lanes.push(Lane::new(Parts {
                poller: polled
                    .then(|| DrivePoller::start(index, target.stack.drives.clone(), outlet.clone()))
                    .transpose()?,
                vitals: self.vitals(&target),
                pilot: plan.map(|plan| Pilot::new(plan, target.geometry())),
                hand: hand.clone(),
                polling: self.options.polling,
                must_poll: self.options.max_temp.is_some(),
                duration: self.options.duration,
                seed: self.options.seed,
                target,
                engine,
                bench,
            }));
        }
        let unhurried =
            !self.options.on_screen && self.options.meter.is_none() && lanes.iter().all(Lane::has_own_clock);
        if !unhurried {
            telemetry::watch_host(info.engine.is_none(), outlet.clone())?;
        }
        let mut session = Session {
            timeline: Timeline::default(),
            lanes,
            consent: self.options.consent.clone(),
            ring: self.options.ring,
            pending: Default::default(),
            hub: Hub::new(&info.id, inbox),
            inputs,
            epoch,
            unhurried,
            detached: !self.options.on_screen,
            signal: None,
            entries: Vec::new(),
            _meter: self
                .options
                .meter
                .as_ref()
                .map(|meter| Meter::start(meter, self.meter_interval(), outlet))
                .transpose()?,
            writer: self.writer,
        };
        session.open(info);
        if session.writer.as_ref().is_some_and(|writer| writer.on_target) {
            let message = "the recording is on the drive under test, so its writes may show in the tail; --record FILE puts it elsewhere";
            session.announce(Record::event(EventKind::Info, message));
        }
        Ok(session)
    }
}
