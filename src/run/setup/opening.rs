//! The first records of a session, or of its next part after a gap.

use super::PreparedRun;
use super::check::unpolled;
use crate::engine::BackendKind;
use crate::record::{EngineKind, Entry, EventKind, Record, Resumption, SessionInfo};
use crate::run::CutOffRun;
use crate::run::resume::Gap;
use crate::run::session::Opening;
use crate::sys::{BlockDevice, StorageMap};
use crate::telemetry;
use crate::timeline::Timeline;
use crate::units::{Nanos, text};

pub fn of_new_run(run: &PreparedRun) -> Opening {
    let record = Record::Session(Box::new(describe(run)));
    let warnings = run.options.warnings.iter().map(|warning| Record::event(EventKind::Warning, warning));
    Opening {
        timeline: Timeline::default(),
        first: Entry { at: Nanos::ZERO, target: None, record },
        notes: notes(run).iter().map(|note| Record::event(EventKind::Info, note)).chain(warnings).collect(),
    }
}

pub fn of_resumed_run(run: &PreparedRun, cut_off: &CutOffRun) -> (Opening, Gap) {
    let timeline = cut_off.timeline.clone();
    let unix_ms = jiff::Timestamp::now().as_millisecond();
    let away = Nanos::secs((unix_ms.saturating_sub(timeline.unix_ms(timeline.now)) / 1000).max(1) as u64);
    let words = format!(
        "the run was cut off at {} and resumed {away} later, which lets the drive recover",
        timeline.now.clock()
    );
    let mut notes = vec![Record::event(EventKind::Operator, &words)];
    for ((saved, was), now) in cut_off.targets.iter().zip(&timeline.info.targets).zip(&run.targets) {
        if saved.progress.is_over() {
            continue;
        }
        if !saved.identity.keeps_data() {
            let message = format!("{} is new again: what the run had written to it is gone", was.name);
            notes.push(Record::event(EventKind::Warning, message));
        } else if now.target.info.path != was.path {
            let message = format!("{} is now {}", was.path, now.target.info.path);
            notes.push(Record::event(EventKind::Info, message));
        }
    }
    if let (Some(was), Some(now)) = (&timeline.info.host.kernel, telemetry::describe_host().kernel)
        && *was != now
    {
        notes.push(Record::event(EventKind::Warning, format!("the kernel was {was}, and is now {now}")));
    }
    if cut_off.options.had_meter && run.options.meter.is_none() {
        let message = "power is no longer measured: a session keeps no meter, so give --power-cmd or --power-sensor again";
        notes.push(Record::event(EventKind::Warning, message));
    }
    let findings_kept = cut_off.targets.iter().map(|saved| saved.progress.findings_made).collect();
    let record = Record::Resumed(Resumption { unix_ms, findings_kept, recording: recording(run) });
    (
        Opening { timeline, first: Entry { at: cut_off.resumes_at(), target: None, record }, notes },
        Gap { time: away, words },
    )
}

fn recording(run: &PreparedRun) -> Option<String> {
    run.writer.as_ref().map(|writer| writer.path.to_string_lossy().into_owned())
}

fn describe(run: &PreparedRun) -> SessionInfo {
    let options = &run.options;
    let engine = match run.backend {
        _ if options.watch.is_some() => None,
        BackendKind::Ring(_) => Some(EngineKind::IoUring),
        BackendKind::Nvme(_) => Some(EngineKind::Nvme),
        BackendKind::Aio => Some(EngineKind::Aio),
        BackendKind::PosixAio => Some(EngineKind::PosixAio),
        BackendKind::Blocking => Some(EngineKind::Sync),
        BackendKind::Null => Some(EngineKind::Simulated),
    };
    let now = jiff::Timestamp::now();
    let polled = options.ring.poll && run.targets.iter().all(|each| unpolled(&each.target).is_none());
    let switches = [(polled, "polled"), (options.ring.sqpoll, "sqpoll")];
    SessionInfo {
        id: options.id.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        started_unix_s: now.as_second(),
        started_ms: now.subsec_millisecond() as u16,
        command: options.command.iter().map(|word| text::plain(word)).collect(),
        plan: options.plan.title.clone(),
        labels: options.labels.clone(),
        host: telemetry::describe_host(),
        engine,
        engine_options: switches.into_iter().filter(|(on, _)| *on).map(|(_, name)| name.into()).collect(),
        watch_source: run.watch.source,
        untimed_because: run.watch.untimed_because.clone(),
        is_write_through: options.watch.is_some()
            && run.targets.iter().any(|each| each.target.device().is_some_and(BlockDevice::is_write_through)),
        seed: options.seed,
        shorten: options.shorten,
        has_end: run.has_end(),
        records_steps: true,

        in_turn: options.in_turn,
        telemetry_interval: options.polling.interval(options.watch.is_some()),
        recording: recording(run),
        targets: run.targets.iter().map(|each| each.target.info.clone()).collect(),
    }
}

fn shared_drive(run: &PreparedRun) -> Option<BlockDevice> {
    let [_, _, ..] = run.targets.as_slice() else { return None };
    let map = StorageMap::read();
    let mut of_earlier = Vec::new();
    for each in &run.targets {
        let own = map.disks_under(&each.target.stack.top);
        if let Some(shared) = own.iter().rfind(|disk| of_earlier.contains(*disk)) {
            return Some(shared.clone());
        }
        of_earlier.extend(own);
    }
    None
}

/// What is known from the start to colour the figures.
fn notes(run: &PreparedRun) -> Vec<String> {
    let mut notes = run.options.plan.notes.clone();
    notes.extend_from_slice(&run.options.notes);
    if let Some(why) = &run.watch.untimed_because {
        notes.push(format!(
            "only the kernel's counters are read, which give mean latency and no slow I/Os, since {why}"
        ));
    }
    if run.writer.as_ref().is_some_and(|writer| writer.on_target) {
        notes.push("the recording is on the drive under test, so its writes may show in the tail; --record FILE puts it elsewhere".into());
    }
    if let Some(drive) = shared_drive(run)
        && !run.options.in_turn
        && run.options.watch.is_none()
    {
        notes.push(format!(
            "several targets are on {}, so they share its speed and each sees the others as foreign I/O; --in-turn measures each alone",
            drive.name()
        ));
    }
    notes
}
