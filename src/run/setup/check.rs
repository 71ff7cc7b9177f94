//! Checks the work against the targets and the host, and changes nothing.

use crate::engine::{BackendKind, RingOptions, SsdModel, probe_aio, probe_ring};
use crate::load::{Stream, buffer_bytes, check_load};
use crate::nvme::{NvmeCli, pages::PowerState};
use crate::plan::{FitContext, FitTarget, Plan, StepGroup};
use crate::run::{EngineChoice, RunOptions};
use crate::sys::StorageMap;
use crate::sys::{BlockDevice, PcieLink};
use crate::target::{Passthrough, SimulatedModel, TARGET_LIMIT, Target, TargetKind};
use crate::telemetry;
use crate::units::{Bytes, text};
use anyhow::{Context, Result, anyhow, bail, ensure};

/// Devices in one session that only watches.
const WATCH_LIMIT: usize = 256;

/// A target with what would be done to it.
pub struct PlannedTarget {
    pub target: Target,
    pub plan: Plan,
}

/// For a load that has passed [`check_load`], on so many targets at once.
pub fn check_memory(streams: &[Stream], targets: usize) -> Result<()> {
    let needed = Bytes(buffer_bytes(streams).0 * targets as u64);
    // Asking takes time, which a turn of the dial should not wait for.
    match (needed > Bytes::mib(256)).then(telemetry::available_memory).flatten() {
        Some(free) if needed > free => bail!(
            "the buffers need {needed}, and only {free} of memory is free; lower the QD or the block size"
        ),
        _ => Ok(()),
    }
}

fn can_poll(streams: &[Stream]) -> bool {
    !streams.iter().any(|stream| stream.buffered || stream.flushes())
}

/// It would do the others within the call that sends them, or not at all.
fn suits_aio(streams: &[Stream]) -> bool {
    !streams.iter().any(|stream| stream.buffered || stream.trims())
}

pub fn check_engine(streams: &[Stream], target: &Target, backend: BackendKind) -> Result<()> {
    ensure!(
        backend != BackendKind::Aio || suits_aio(streams),
        "--engine aio queues only direct reads, writes and flushes; leave out the trims or --buffered, or use --engine uring"
    );
    ensure!(
        !backend.polls() || can_poll(streams),
        "--poll needs direct I/O with no flushes; leave out one or the other"
    );
    ensure!(
        target.model() != Some(SimulatedModel::Null) || !streams.iter().any(|s| s.verify),
        "sim:null keeps no data to verify; use sim:ssd or a file"
    );
    ensure!(
        !streams.iter().any(Stream::trims)
            || target.device().is_none_or(|block| block.disk().number("queue/discard_max_bytes") != Some(0)),
        "{} takes no trims, as its discard_max_bytes is 0; leave them out",
        target.info.path
    );
    for stream in streams {
        target.check_files(stream)?;
        if let Some(passthrough) = &target.passthrough {
            check_passthrough(stream, passthrough)?;
        }
    }
    Ok(())
}

fn check_passthrough(stream: &Stream, passthrough: &Passthrough) -> Result<()> {
    ensure!(
        !stream.buffered,
        "--engine nvme goes round the page cache; leave out buffered, or use --engine uring"
    );
    ensure!(
        !stream.moves_data() || stream.block <= passthrough.namespace.transfer_limit,
        "a block of {} is over the drive's transfer limit of {}, and --engine nvme splits nothing; use smaller blocks, or \
         --engine uring",
        stream.block,
        passthrough.namespace.transfer_limit
    );
    let traced = stream.replay.as_ref().and_then(|replay| replay.contents.as_ref());
    let largest_trim = traced.map_or(stream.block, |contents| contents.operations.trim.largest);
    ensure!(
        !stream.trims() || largest_trim <= passthrough.trim_limit,
        "a trim of {largest_trim} is over the drive's limit of {} for one command; use smaller ones, or --engine uring",
        passthrough.trim_limit
    );
    Ok(())
}

/// The backend for real targets, and why it is not io_uring if that was not by choice.
pub(super) fn choose_backend(options: &RunOptions) -> Result<(BackendKind, Option<String>)> {
    let special = options.ring != RingOptions::default();
    ensure!(
        !special || !matches!(options.engine, Some(EngineChoice::Sync | EngineChoice::Aio)),
        "--poll and --sqpoll belong to io_uring; leave them out, or leave out --engine"
    );
    if options.engine == Some(EngineChoice::Sync) {
        return Ok((BackendKind::Blocking, None));
    }
    if options.engine == Some(EngineChoice::PosixAio) {
        return Ok((BackendKind::PosixAio, None));
    }
    if options.engine == Some(EngineChoice::Aio) {
        if let Err(error) = probe_aio() {
            bail!("aio is not available: {}; leave out --engine", text::cause(&error));
        }
        return Ok((BackendKind::Aio, None));
    }
    match probe_ring(options.ring) {
        Ok(()) if options.engine == Some(EngineChoice::Nvme) => Ok((BackendKind::Nvme(options.ring), None)),
        Ok(()) => Ok((BackendKind::Ring(options.ring), None)),
        Err(why) if special => bail!("io_uring with --poll or --sqpoll is not available: {why}"),
        Err(why) if options.engine.is_some() => bail!("io_uring is not available: {why}; use --engine sync"),
        Err(why) => Ok((BackendKind::Blocking, Some(why))),
    }
}

pub(super) fn has_thread_per_io(target: &Target, backend: BackendKind) -> bool {
    target.model().is_none() && backend == BackendKind::Blocking
}

pub(super) fn take_engine(options: &RunOptions, target: &mut Target) -> Result<()> {
    target.keeps_cache = options.plan.keeps_cache;
    if options.engine == Some(EngineChoice::Nvme) { target.use_passthrough() } else { Ok(()) }
}

pub(super) fn inspect(options: &RunOptions) -> Result<Vec<Target>> {
    let limit = if options.watch.is_some() { WATCH_LIMIT } else { TARGET_LIMIT };
    ensure!(
        options.targets.len() <= limit,
        "{} targets are over the limit of {limit}",
        options.targets.len()
    );

    let map = if options.targets.len() > 1 { StorageMap::read() } else { StorageMap::default() };
    let mut targets: Vec<Target> = Vec::new();
    for path in &options.targets {
        let target = options.inspect(path)?;
        if options.watch.is_none()
            && let Some(twin) = targets.iter().find(|earlier| earlier.overlaps(&target, &map))
        {
            bail!(
                "{} and {} are the same target, or one is part of the other; give each once",
                twin.info.path,
                target.info.path
            );
        }
        targets.push(target);
    }
    check_controllers(options, &targets)?;
    tell_apart(&mut targets);
    Ok(targets)
}

/// Targets of one name go by their paths, or failing that by their places on the command line.
fn tell_apart(targets: &mut [Target]) {
    let given: Vec<_> = targets.iter().map(|target| target.info.clone()).collect();
    for (number, Target { info, .. }) in (1..).zip(targets) {
        if given.iter().filter(|other| other.path == info.path).count() > 1 {
            info.name = format!("{} #{number}", info.name);
        } else if given.iter().filter(|other| other.name == info.name).count() > 1 {
            info.name.clone_from(&info.path);
        }
    }
}

/// Two targets on one controller would need it in two states at once.
fn check_controllers(options: &RunOptions, targets: &[Target]) -> Result<()> {
    if options.in_turn || !options.plan.sets_power_state() {
        return Ok(());
    }
    let mut known = Vec::new();
    for target in targets {
        for controller in target.stack.drives.iter().flat_map(BlockDevice::controllers) {
            ensure!(
                !known.contains(&controller),
                "{} shares its drive with another target, and this plan sets the drive's power state; add --in-turn",
                target.info.path
            );
            known.push(controller);
        }
    }
    Ok(())
}

pub type PowerStateReader = fn(&Target) -> Result<Vec<PowerState>>;

pub(super) fn power_states_of(target: &Target) -> Result<Vec<PowerState>> {
    if target.ssd_design().is_some() {
        return Ok(SsdModel::power_states());
    }
    let drive = match target.stack.drives.as_slice() {
        [drive] if drive.is_nvme() => drive,
        _ => bail!(
            "the plan sets a power state, and this target is not on one NVMe drive; give one that is, or sim:ssd"
        ),
    };
    let identity = NvmeCli::new(drive.node()).identity().map_err(|failure| {
        anyhow!("the plan sets a power state, which needs root and nvme-cli, and nvme-cli {failure}")
    })?;
    Ok(identity.power_states)
}

/// Checks the work against one target, and gives the plan as it will run there.
pub(super) fn fit(
    options: &RunOptions,
    target: &Target,
    backend: BackendKind,
    read_power_states: PowerStateReader,
) -> Result<Plan> {
    let may_write = target.is_own() || options.consent.allows_writes();
    let mut context = FitContext {
        geometry: target.geometry(),
        mapping_unit: target.mapping_unit(),
        thread_per_io: has_thread_per_io(target, backend),
        cores: target.ssd_design().is_none().then(|| options.cores()),
        shorten: options.shorten,
        skip_precondition: options.skip_precondition,
        fill_unwritten: false,
        allows_writes: options.consent.allows_writes(),
        power_states: Vec::new(),
        target: match target.info.kind {
            TargetKind::Device => FitTarget::Device,
            TargetKind::Simulated => FitTarget::Simulated,
            TargetKind::File if target.is_new_file() => FitTarget::NewFile,
            TargetKind::File => FitTarget::ExistingFile,
        },
        has_cache_setting: target.device().is_some_and(BlockDevice::is_nvme),
    };
    let path = || target.info.path.clone();
    ensure!(
        !options.plan.checks_earlier_data || target.layout_needed().0 == 0,
        "{}: a job verifies what an earlier run wrote, so no file is made or grown, and {} that the jobs need is not there; name the files that were written, at the sizes that they had, and run any other job apart",
        path(),
        target.layout_needed()
    );
    ensure!(
        !options.plan.trims_only_devices || target.info.kind != TargetKind::File,
        "{}: the job trims, which fio does only to a device; name one, or punch holes in the file with `iodyno run --trim 100`",
        path()
    );
    let plan = match options.precondition {
        Some(method) => options.plan.preconditioned(method, &context)?,
        None => options.plan.clone(),
    };
    context.fill_unwritten =
        plan.fills_if_unwritten() && may_write && target.layout_needed().0 == 0 && target.looks_unwritten();
    if plan.sets_power_state() {
        context.power_states = read_power_states(target).with_context(path)?;
    }
    let plan = plan.fitted(&context).with_context(path)?;
    for step in plan.steps() {
        check_engine(&step.streams, target, backend)?;
    }
    if let Some(step) = plan.steps().max_by_key(|step| buffer_bytes(&step.streams)) {
        check_memory(&step.streams, if options.in_turn { 1 } else { options.targets.len() })?;
    }
    Ok(plan)
}

/// What is left of a run was fitted when it began, but it comes from a file, and the host may have changed.
pub(super) fn check_rest(rest: &Plan, target: &Target, backend: BackendKind) -> Result<()> {
    for step in rest.groups.iter().flat_map(StepGroup::listed) {
        check_load(&step.streams, &target.geometry(), has_thread_per_io(target, backend))?;
        check_engine(&step.streams, target, backend)?;
    }
    if let Some(step) = rest.steps().max_by_key(|step| buffer_bytes(&step.streams)) {
        check_memory(&step.streams, 1)?;
    }
    Ok(())
}

pub(super) fn check_settings(plan: &Plan, target: &Target) -> Result<()> {
    if !plan.sets_power_state() {
        return Ok(());
    }
    let refusal = || format!("the plan sets the power state under {}", target.info.path);
    target.check_settings_allowed().with_context(refusal)
}

/// Why a target's completions cannot be polled, where its drive says so.
pub(super) fn unpolled(target: &Target) -> Option<String> {
    let lacks =
        |drive: &&BlockDevice| drive.queues().iter().any(|queue| queue.number("queue/io_poll") == Some(0));
    let drive = target.stack.drives.iter().chain(&target.stack.top).find(lacks)?;
    Some(format!("{} has no polled queues (NVMe gets them from the option nvme.poll_queues=N)", drive.name()))
}

/// Takes the engine and the polling that a plan asks for. Unlike a flag, polling gives way where it cannot work.
pub(super) fn take_planned_engine(options: &mut RunOptions, targets: &[Target]) {
    let plan = &mut options.plan;
    if !plan.poll && !plan.sqpoll && options.ring == RingOptions::default() {
        if plan.wants_sync_engine {
            options.engine.get_or_insert(EngineChoice::Sync);
        } else if plan.wants_aio_engine
            && plan.steps().all(|step| suits_aio(&step.streams))
            && probe_aio().is_ok()
        {
            options.engine.get_or_insert(EngineChoice::Aio);
        } else if plan.wants_posix_aio_engine {
            options.engine.get_or_insert(EngineChoice::PosixAio);
        }
    }
    let has_ring = |ring| {
        let are_real = targets.iter().all(|target| target.model().is_none());
        are_real
            && !matches!(options.engine, Some(EngineChoice::Sync | EngineChoice::Aio))
            && probe_ring(ring).is_ok()
    };
    if plan.sqpoll {
        if has_ring(RingOptions { sqpoll: true, ..options.ring }) {
            options.ring.sqpoll = true;
        } else {
            plan.notes.push(
                "no kernel thread polls for submissions, since that needs io_uring and a real target".into(),
            );
        }
    }
    if plan.poll && !options.ring.poll {
        let has_drives = targets.iter().all(|target| !target.stack.drives.is_empty());
        let obstacle = if !plan.steps().all(|step| can_poll(&step.streams)) {
            Some("that needs direct I/O with no flushes".into())
        } else if !has_drives || !has_ring(RingOptions { poll: true, ..options.ring }) {
            Some("that needs io_uring and a real drive".into())
        } else {
            targets.iter().find_map(unpolled)
        };
        match obstacle {
            Some(why) => plan.notes.push(format!("completions are not polled for, since {why}")),
            None => options.ring.poll = true,
        }
    }
}

/// What is wrong with the way that a target is attached.
pub fn slow_links(target: &Target) -> Vec<String> {
    let mut remarks = Vec::new();
    for drive in &target.stack.drives {
        if let Some(shortfall) = PcieLink::of(&drive.hardware()).and_then(|link| link.describe_shortfall()) {
            remarks.push(format!("{}: {shortfall}", drive.name()));
        }
    }
    remarks
}

pub(super) fn preview_one(
    options: &RunOptions,
    mut target: Target,
    backend: BackendKind,
) -> Result<PlannedTarget> {
    take_engine(options, &mut target)?;
    // Whether a file has holes decides whether it is filled first. One that cannot be read is taken to have none.
    if target.device().is_none() {
        let _ = target.open();
    }
    Ok(PlannedTarget { plan: fit(options, &target, backend, power_states_of)?, target })
}

/// Needs no permission to write. It opens no device, unless the plan needs the drive's power states or the engine its format.
pub fn preview(options: &mut RunOptions) -> Result<Vec<PlannedTarget>> {
    let targets = inspect(options)?;
    take_planned_engine(options, &targets);
    let backend = choose_backend(options)?.0;
    targets.into_iter().map(|target| preview_one(options, target, backend)).collect()
}
