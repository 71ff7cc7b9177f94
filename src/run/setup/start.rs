//! Builds a lane for each prepared target, and the session around them.

use super::Prepared;
use super::check::{Preview, unpolled};
use crate::engine::{Backend, Crew, Engine, Placement, Simulator, Ssd, Watcher};
use crate::load::Stream;
use crate::plan::{Pilot, Step};
use crate::record::{Action, Code, EngineKind, EventKind, Record, SessionInfo, Source, Sources, Warning};
use crate::run::lane::{Bench, Lane, Parts, Vitals};
use crate::run::link::Hub;
use crate::run::{Inbox, Input, Polling, Session, Work};
use crate::steady::Rule;
use crate::store::Writer;
use crate::sys::{self, Block, CounterSource};
use crate::target::{Model, Target};
use crate::telemetry::{self, DrivePoller, Meter, Outlet};
use crate::timeline::Timeline;
use crate::units::{Nanos, show};
use anyhow::{Context, Result};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

impl Prepared {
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
        let polled = options.ring.poll && self.targets.iter().all(|each| unpolled(&each.target).is_none());
        let switches = [(polled, "polled"), (options.ring.sqpoll, "sqpoll")];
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
        if let Work::Plan(plan) = &self.options.work {
            plan.notes.iter().for_each(|note| session.announce(Record::event(EventKind::Info, note)));
        }
        say_caveats(&mut session);
        Ok(session)
    }
}

/// What is known from the start to colour the figures, said once.
fn say_caveats(session: &mut Session) {
    for lane in session.lanes.iter_mut().filter(|_| session.ring.poll) {
        // Older kernels take such I/O all the same.
        if let Some(why) = unpolled(&lane.parts.target) {
            lane.event(
                EventKind::Warning,
                format!("{why}, so in spite of --poll its completions come by interrupt"),
            );
        }
    }
    if session.writer.as_ref().is_some_and(|writer| writer.on_target) {
        let message = "the recording is on the drive under test, so its writes may show in the tail; --record FILE puts it elsewhere";
        session.announce(Record::event(EventKind::Info, message));
    }
    let drives: Vec<&Block> = session.lanes.iter().flat_map(|lane| &lane.parts.target.stack.drives).collect();
    let shared = drives.iter().find(|drive| drives.iter().filter(|other| other == drive).count() > 1);
    if let Some(drive) = shared.filter(|_| !session.timeline.info.in_turn) {
        let message = format!(
            "several targets are on {}, so they share its speed and each sees the others as foreign I/O; --in-turn measures each alone",
            drive.name()
        );
        session.announce(Record::event(EventKind::Info, message));
    }
}
