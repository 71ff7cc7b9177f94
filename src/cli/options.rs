//! From flags to what a run needs, with the contradictions among them refused.

use super::args::{Demo, Output, Run, Sensors, Watch};
use super::{has_terminal, hints, say};
use crate::engine::RingOptions;
use crate::load::Stream;
use crate::plan::{Inputs, Plan, Step};
use crate::record::Action;
use crate::run::{Options, Polling, Work};
use crate::steady::Rule;
use crate::store::Destination;
use crate::sys;
use crate::target::Consent;
use crate::telemetry::MeterSource;
use crate::units::{Nanos, Percent, text};
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::PathBuf;

const HEADLESS_DURATION: Nanos = Nanos::secs(10);

impl Output {
    pub fn is_headless(&self) -> bool {
        !self.detach && (self.headless || self.json || !has_terminal())
    }
}

/// What every kind of run has.
fn common(
    targets: Vec<PathBuf>,
    work: Work,
    duration: Option<Nanos>,
    output: &Output,
    sensors: &Sensors,
    arguments: &[OsString],
) -> Result<Options> {
    let has_end = duration.is_some() || !matches!(&work, Work::Hand(step) if !step.until_steady);
    ensure!(
        has_end || !output.detach,
        "--detach needs a run that has an end; add --duration, --until-steady, --preset or --plan"
    );
    let polling = sensors.telemetry_interval.unwrap_or_default();
    ensure!(
        polling != Polling::Off || sensors.max_temp.is_none(),
        "--max-temp needs the sensors, and --telemetry-interval is off; leave out one of them"
    );
    let sensor = || sensors.power_sensor.as_deref().map(MeterSource::sensor).transpose();
    let unique = crate::payload::unique();
    // Sorts by time, and is still unlike that of a run begun in the same instant.
    let id = format!("{}{:03x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f"), unique >> 52);
    let recording = output.record.clone().map_or_else(|| Destination::Folder(id.clone()), Destination::File);
    let typed = arguments
        .iter()
        .skip(1)
        .filter(|word| *word != "--serve")
        .map(|word| text::plain(&word.to_string_lossy()));
    Ok(Options {
        duration: duration.or((!has_end && output.is_headless()).then_some(HEADLESS_DURATION)),
        seed: unique & u64::from(u32::MAX),
        polling,
        meter: sensors.power_cmd.clone().map_or_else(sensor, |line| Ok(Some(MeterSource::Command(line))))?,
        max_temp: sensors.max_temp,
        record: (!output.no_record).then_some(recording),
        on_screen: !output.is_headless(),
        command: ["iodyno".to_owned()].into_iter().chain(typed).collect(),
        ..Options::new(targets, work, id)
    })
}

fn work(run: &Run) -> Result<Work> {
    let (flags, given, mut stream) = (&run.plan, run.load.given(), Stream::default());
    for (key, value) in &given {
        stream.set(key, value)?;
    }
    if flags.plan.is_empty() && flags.preset.is_empty() {
        for target in &run.targets {
            hints::refuse_plan_as_target(target)?;
        }
        let strays = [
            ("--set", !flags.set.is_empty()),
            ("--shorten", flags.shorten > 1.0),
            ("--skip-precondition", flags.skip_precondition),
        ];
        for (flag, given) in strays {
            ensure!(!given, "{flag} is for plans; add --preset or --plan, or leave it out");
        }
        return Ok(Work::Hand(Step {
            until_steady: run.ending.until_steady,
            ..Step::new(Action::Load, vec![stream], run.ending.rule())
        }));
    }
    ensure!(
        !run.ending.until_steady,
        "--until-steady is for a single load; in a plan, give a step until_steady = true"
    );
    let inputs =
        Inputs::new(stream, given.iter().any(|(key, _)| *key == "threads"), run.ending.rule(), &flags.set)?;
    hints::refuse_swapped(flags)?;
    let mut plan = Plan::default();
    for path in &flags.plan {
        plan.append(Plan::from_file(path, &inputs)?)?;
    }
    for name in flags.preset.iter().filter(|name| !name.trim().is_empty()) {
        plan.append(Plan::from_preset(name, &inputs)?)?;
    }
    inputs.check_all_used()?;
    let overruled = given
        .iter()
        .filter(|(key, _)| plan.keys_set.contains(*key))
        .map(|(key, _)| format!("--{key} applies only to steps that do not set {key} themselves"));
    let cap = run
        .ending
        .duration
        .map(|time| format!("--duration ends the whole run after {time}, wherever the plan has got to"));
    plan.notes.extend(overruled.chain(cap).collect::<Vec<_>>());
    // They become the session's first events, which a headless run prints anyway.
    if flags.dry_run || !run.output.is_headless() {
        for note in &plan.notes {
            say(format!("note: {note}"));
        }
    }
    Ok(Work::Plan(plan))
}

pub fn of_run(run: &Run, arguments: &[OsString]) -> Result<Options> {
    let targets = if run.targets.is_empty() { vec![".".into()] } else { run.targets.clone() };
    let common = common(targets, work(run)?, run.ending.duration, &run.output, &run.sensors, arguments)?;
    let endless = common.duration.is_none() && matches!(&common.work, Work::Hand(step) if !step.until_steady);
    ensure!(
        !(run.region.in_turn && endless),
        "--in-turn needs each turn to end; add --duration, --until-steady, --preset or --plan"
    );
    let (cpus, allowed) = (
        run.engine.cpus.as_deref().map(sys::parse_cpu_list).transpose().context("--cpus")?,
        sys::allowed_cpus(),
    );
    if let Some(stray) = cpus.iter().flatten().find(|cpu| !allowed.contains(cpu)) {
        anyhow::bail!(
            "--cpus: processor {stray} is not among those that this process may use: {}",
            allowed.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
        );
    }
    Ok(Options {
        offset: run.region.offset,
        size: run.region.size,
        shorten: run.plan.shorten,
        skip_precondition: run.plan.skip_precondition,
        in_turn: run.region.in_turn,
        consent: Consent::from_flags(run.permission.allow_writes, &run.permission.erase),
        engine: run.engine.engine,
        ring: RingOptions { poll: run.engine.poll, sqpoll: run.engine.sqpoll },
        cpus,
        seed: run.engine.seed.unwrap_or(common.seed),
        ..common
    })
}

pub fn of_watch(watch: &Watch, arguments: &[OsString]) -> Result<Options> {
    let step = Step {
        until_steady: watch.ending.until_steady,
        ..Step::new(Action::Watch, Vec::new(), watch.ending.rule())
    };
    ensure!(
        watch.device.exists(),
        "{}: No such device; `iodyno list` shows the drives",
        watch.device.display()
    );
    common(
        vec![watch.device.clone()],
        Work::Hand(step),
        watch.ending.duration,
        &watch.output,
        &watch.sensors,
        arguments,
    )
}

pub fn of_demo(demo: &Demo, arguments: &[OsString]) -> Result<Options> {
    let writes = Stream { read: Percent::NONE, qd: Some(32), ..Stream::default() };
    let step = Step::new(Action::Load, vec![writes], Rule { round: Nanos::secs(5), ..Rule::default() });
    let common = common(
        vec!["sim:ssd".into()],
        Work::Hand(step),
        Some(demo.duration),
        &demo.output,
        &Sensors::default(),
        arguments,
    )?;
    Ok(Options { seed: demo.seed, ..common })
}
