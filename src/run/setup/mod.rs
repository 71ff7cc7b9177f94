//! From options to a session. Everything that can be refused is refused here, before the first I/O.
//!
//! [`check`] looks and changes nothing, so a dry run ends after it. [`start`] then builds the session, and
//! [`opening`] words its first records. A run that is refused is told of its other [`obstacles`] too.

mod check;
mod obstacles;
mod opening;
mod start;

pub use check::{PlannedTarget, check_engine, check_memory, preview, slow_links};
pub use obstacles::with_the_rest;

use super::powercut::CutRun;
use super::{CutOffRun, RunOptions};
use crate::engine::{BackendKind, BlockProbes, RingOptions, probe_first_read};
use crate::load::Stream;
use crate::plan::Step;
use crate::powercut::CutTask;
use crate::record::WatchSource;
use crate::store::{RecordingPath, SessionWriter};
use crate::sys::BlockDevice;
use crate::target::{FileContents, Refusal, Target, WriteIntent};
use crate::units::Bytes;
use anyhow::{Context, Result, bail, ensure};
use check::{PowerStateReader, choose_backend, fit, inspect, unpolled};
use std::os::unix::net::UnixListener;

/// Checked, admitted and laid out.
pub struct PreparedRun {
    options: RunOptions,
    targets: Vec<PlannedTarget>,
    backend: BackendKind,
    /// Why the backend is not io_uring, if that was not by choice.
    fallback: Option<String>,
    writer: Option<SessionWriter>,
    cut_off: Option<CutOffRun>,
    /// The session's name, where it had to be taken before the start.
    listener: Option<UnixListener>,
    watch: PreparedWatch,
    powercut: Option<CutRun>,
}

#[derive(Default)]
struct PreparedWatch {
    source: WatchSource,
    /// One for each target, or none. They go to the engines.
    probes: Vec<Option<BlockProbes>>,
    untimed_because: Option<String>,
}

/// It is told of each file that is laid out: the bytes done and needed. It says whether to go on.
pub type LayoutProgress<'a> = &'a mut dyn FnMut(&Target, Bytes, Bytes) -> bool;

/// Where the kernel refuses an NVMe command with a registered buffer, the run goes without those.
fn read_once(target: &mut Target, buffered: bool, poll: bool) -> Result<()> {
    let first = probe_first_read(&target.handle(false, buffered)?, &target.geometry(), poll);
    let (Err(_), Some(passthrough)) = (&first, &mut target.passthrough) else { return first };
    passthrough.namespace.takes_registered_buffers = false;
    probe_first_read(&target.handle(false, buffered)?, &target.geometry(), poll)
}

fn open_probes(blocks: &[&BlockDevice]) -> Result<Vec<BlockProbes>> {
    let most = BlockProbes::most_at_once();
    ensure!(blocks.len() <= most, "this host can time {most} devices at once; name fewer");
    blocks.iter().map(|block| BlockProbes::open(block, blocks.len())).collect()
}

impl PreparedRun {
    /// Chooses the backend and opens the targets. Each is added once its work has been checked.
    fn open(options: RunOptions, targets: &mut [Target]) -> Result<Self> {
        ensure!(
            options.meter.is_none() || targets.len() == 1 || options.in_turn,
            "one power meter cannot tell several targets apart; run them with --in-turn, or one at a time"
        );
        let real = options.watch.is_none() && targets.iter().any(|target| target.model().is_none());
        let (backend, fallback) = if real { choose_backend(&options)? } else { (BackendKind::Null, None) };
        for target in targets {
            target.set_consent(options.consent.clone());
            if options.watch.is_none() {
                if options.plan.intent().is_some() {
                    target.check_leases()?;
                }
                target.open()?;
            }
        }
        Ok(Self {
            options,
            targets: Vec::new(),
            backend,
            fallback,
            writer: None,
            cut_off: None,
            listener: None,
            watch: PreparedWatch::default(),
            powercut: None,
        })
    }

    pub fn new(options: RunOptions, progress: LayoutProgress<'_>) -> Result<Self> {
        let asked = options.clone();
        Self::with_power_states(options, check::power_states_of, progress)
            .map_err(|first| with_the_rest(vec![first], &asked, false))
    }

    pub fn with_power_states(
        mut options: RunOptions,
        read_power_states: PowerStateReader,
        progress: LayoutProgress<'_>,
    ) -> Result<Self> {
        if let Some(CutTask::Check(task)) = &options.powercut
            && task.absence.is_some()
        {
            let absent = PlannedTarget {
                target: Target::finished(&task.witness.test.target),
                plan: options.plan.clone(),
            };
            let backend = choose_backend(&options)?.0;
            return Self { targets: vec![absent], backend, ..Self::open(options, &mut [])? }
                .made_ready(progress);
        }
        let mut targets = inspect(&options)?;
        check::take_planned_engine(&mut options, &targets);
        let mut run = Self::open(options, &mut targets)?;
        for target in &mut targets {
            check::take_engine(&run.options, target)?;
        }
        ensure!(
            run.backend != BackendKind::Null || run.options.ring == RingOptions::default(),
            "--poll and --sqpoll need a real target"
        );
        for target in targets {
            let plan = fit(&run.options, &target, run.backend, read_power_states)?;
            run.targets.push(PlannedTarget { target, plan });
        }
        run.made_ready(progress)
    }

    /// Finds the targets again, and admits them for what is left to do. `listener` holds the session's name.
    pub fn resume(
        options: RunOptions,
        cut_off: CutOffRun,
        listener: Option<UnixListener>,
        progress: LayoutProgress<'_>,
    ) -> Result<Self> {
        let mut found = Vec::new();
        for (saved, was) in cut_off.targets.iter().zip(&cut_off.timeline.info.targets) {
            found.push(if saved.progress.is_over() {
                Target::finished(was)
            } else {
                saved.identity.find(was)?
            });
        }
        let mut run = Self::open(options, &mut found)?;
        for (mut target, saved) in found.into_iter().zip(&cut_off.targets) {
            if !saved.progress.is_over() {
                check::take_engine(&run.options, &mut target)?;
            }
            let mut rest = saved.rest();
            for stream in rest.streams_mut() {
                run.options.traces.attach(stream)?;
            }
            check::check_rest(&rest, &target, run.backend)?;
            run.targets.push(PlannedTarget { target, plan: rest });
        }
        Self { cut_off: Some(cut_off), listener, ..run }.made_ready(progress)
    }

    fn made_ready(mut self, progress: LayoutProgress<'_>) -> Result<Self> {
        let outcome =
            if self.options.watch.is_some() { self.make_ready_to_watch() } else { self.make_ready(progress) };
        outcome.inspect_err(|_| self.abandon())?;
        Ok(self)
    }

    /// Removes the files that were made for a run that will not start.
    pub fn abandon(&mut self) {
        if let Some(writer) = self.writer.take() {
            writer.discard();
        }
        for each in &mut self.targets {
            each.target.abandon();
        }
    }

    fn open_recording(&mut self) -> Result<()> {
        let Some(destination) = self.options.record.clone() else { return Ok(()) };
        if let RecordingPath::File(path) = &destination {
            ensure!(
                !self.targets.iter().any(|each| each.target.is_at(path)),
                "--record names the target itself; choose another file"
            );
            for side in crate::store::side_files(path) {
                ensure!(
                    !self.targets.iter().any(|each| each.target.is_at(&side)),
                    "the recording would keep its log in {}, which is the target; choose another name for one of them",
                    side.display()
                );
            }
        }
        if let RecordingPath::Folder(_) = destination
            && let Err(why) = crate::store::folder::make()
        {
            self.options
                .warnings
                .push(format!("this run is not recorded, since {why}; --record FILE keeps it elsewhere"));
            return Ok(());
        }
        let drives = self.targets.iter().flat_map(|each| each.target.stack.top.clone()).collect();
        self.writer = Some(SessionWriter::open(destination, drives)?);
        Ok(())
    }

    fn make_ready_to_watch(&mut self) -> Result<()> {
        let blocks: Vec<&BlockDevice> = self.targets.iter().filter_map(|each| each.target.device()).collect();
        match open_probes(&blocks) {
            Ok(probes) => {
                let source = probes
                    .iter()
                    .map(|each| each.source)
                    .reduce(|one, next| if one == next { one } else { WatchSource::Mixed });
                self.watch.source = source.unwrap_or_default();
                self.watch.probes = probes.into_iter().map(Some).collect();
            }
            Err(why) if self.options.watch.is_some_and(|watch| watch.captures) => {
                bail!("--capture needs each I/O, and {why}")
            }
            Err(why) => self.watch.untimed_because = Some(why.to_string()),
        }
        self.open_recording()
    }

    fn make_ready(&mut self, progress: LayoutProgress<'_>) -> Result<()> {
        let mut ids = self.options.consent.check_ids(self.targets.iter().map(|each| &each.target));
        // The flags of the first part may name a drive that has finished.
        if self.cut_off.iter().flat_map(|run| &run.targets).any(|saved| saved.progress.is_over()) {
            ids = Ok(());
        }
        for PlannedTarget { target, plan } in self.targets.iter_mut().filter(|each| !each.target.is_own()) {
            let grows = (target.layout_needed().0 > 0).then_some(WriteIntent::Write);
            let writes = plan.steps().filter_map(Step::intent).max().or(grows);
            if let Some(intent) = writes {
                match target.admit(intent) {
                    Err(Refusal::NeedsConsent { .. }) if ids.is_err() => break,
                    admitted => admitted.map_err(|refusal| obstacles::with_way_round(refusal, plan))?,
                }
            }
        }
        ids?;
        for PlannedTarget { target, plan } in &self.targets {
            check::check_settings(plan, target)?;
        }
        self.open_recording()?;
        for PlannedTarget { target, plan } in &mut self.targets {
            let streams = || plan.steps().flat_map(|step| &step.streams);
            let needed = target.layout_needed();
            let direct = streams().any(|stream| !stream.buffered);
            if target.is_own() && (needed.0 > 0 || plan.intent().is_some()) {
                target.admit(WriteIntent::Purge)?;
            }
            target.handle(false, !direct)?;
            let first_step = plan.steps().next();
            let contents = if first_step.is_some_and(|step| step.is_fresh_file) {
                FileContents::Unwritten
            } else if streams().any(Stream::writes_stamps) {
                FileContents::Stamped
            } else {
                FileContents::Random
            };
            target.lay_out(&contents, &mut |target, done| progress(target, done, needed))?;
            if self.options.ring.poll && target.model().is_none() {
                let why = unpolled(target).map(|why| format!(", as {why}")).unwrap_or_default();
                let refusal = format!("--poll does not work on {}{why}", target.info.path);
                read_once(target, !direct, true).context(refusal)?;
            } else if target.passthrough.is_some() {
                let refusal = format!(
                    "--engine nvme, which needs Linux 5.19 and root, does not work on {}",
                    target.info.path
                );
                read_once(target, !direct, false).context(refusal)?;
            }
            self.powercut =
                CutRun::begin(&self.options, target, plan, check::has_thread_per_io(target, self.backend))?;
        }
        Ok(())
    }
}
