//! From flags to what a run needs, with the contradictions among them refused.

use super::args::{DemoArgs, OutputFlags, RunArgs, SensorFlags, WatchArgs};
use super::{has_terminal, hints, say};
use crate::engine::RingOptions;
use crate::load::{Stream, line};
use crate::plan::{Plan, PlanInputs, Step};
use crate::record::SegmentKind;
use crate::run::{RunOptions, SensorPolling, Work};
use crate::steady::SteadyRule;
use crate::store::RecordingPath;
use crate::sys;
use crate::target::Consent;
use crate::telemetry::PowerMeterSource;
use crate::units::{Nanos, Percent, text};
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::PathBuf;

const HEADLESS_DURATION: Nanos = Nanos::secs(10);

impl OutputFlags {
    pub fn is_headless(&self) -> bool {
        !self.detach && (self.headless || self.json || !has_terminal())
    }
}

/// What every kind of run has.
fn common(
    targets: Vec<PathBuf>,
    work: Work,
    duration: Option<Nanos>,
    output: &OutputFlags,
    sensors: &SensorFlags,
    arguments: &[OsString],
) -> Result<RunOptions> {
    let has_end = duration.is_some() || !matches!(&work, Work::Manual(step) if !step.until_steady);
    ensure!(
        has_end || !output.detach,
        "--detach needs a run that has an end; add --duration, --until-steady, --preset or --plan"
    );
    let polling = sensors.telemetry_interval.unwrap_or_default();
    ensure!(
        polling != SensorPolling::Off || sensors.max_temp.is_none(),
        "--max-temp needs the sensors, and --telemetry-interval is off; leave out one of them"
    );
    let sensor = || sensors.power_sensor.as_deref().map(PowerMeterSource::sensor).transpose();
    let unique = crate::payload::unique();
    // Sorts by time, and is still unlike that of a run begun in the same instant.
    let id = format!("{}{:03x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f"), unique >> 52);
    let recording =
        output.record.clone().map_or_else(|| RecordingPath::Folder(id.clone()), RecordingPath::File);
    let typed = arguments
        .iter()
        .skip(1)
        .filter(|word| *word != "--serve")
        .map(|word| text::plain(&word.to_string_lossy()));
    Ok(RunOptions {
        duration: duration.or((!has_end && output.is_headless()).then_some(HEADLESS_DURATION)),
        seed: unique & u64::from(u32::MAX),
        polling,
        meter: sensors
            .power_cmd
            .clone()
            .map_or_else(sensor, |line| Ok(Some(PowerMeterSource::Command(line))))?,
        max_temp: sensors.max_temp,
        record: (!output.no_record).then_some(recording),
        on_screen: !output.is_headless(),
        command: ["iodyno".to_owned()].into_iter().chain(typed).collect(),
        ..RunOptions::new(targets, work, id)
    })
}

fn work(run: &RunArgs) -> Result<Work> {
    let flags = &run.plan;
    let given = run.load.given();
    let mut stream = Stream::default();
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
        let mut streams = vec![stream];
        for typed in &run.load.add {
            line::add_stream(&mut streams, typed)
                .with_context(|| format!("--add {}", text::quoted(typed)))?;
        }
        let step = Step {
            until_steady: run.ending.until_steady,
            ..Step::new(SegmentKind::Load, streams, run.ending.rule())
        };
        let usual_end = (run.output.is_headless() && !step.until_steady).then_some(HEADLESS_DURATION);
        if let Some(duration) = run.ending.duration.or(usual_end) {
            ensure!(
                step.longest_delay() < duration,
                "the run ends after {duration}, before a stream's delay does; give a longer --duration"
            );
        }
        return Ok(Work::Manual(step));
    }
    ensure!(
        run.load.add.is_empty(),
        "--add is for a single load; in a plan, give a step add = \"writer read 0 rate 50MB/s\""
    );
    ensure!(
        !run.ending.until_steady,
        "--until-steady is for a single load; in a plan, give a step until_steady = true"
    );
    let inputs = PlanInputs::new(
        stream,
        given.iter().any(|(key, _)| *key == "threads"),
        run.ending.rule(),
        &flags.set,
    )?;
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

pub fn of_run(run: &RunArgs, arguments: &[OsString]) -> Result<RunOptions> {
    let targets = if run.targets.is_empty() { vec![".".into()] } else { run.targets.clone() };
    let common = common(targets, work(run)?, run.ending.duration, &run.output, &run.sensors, arguments)?;
    let endless =
        common.duration.is_none() && matches!(&common.work, Work::Manual(step) if !step.until_steady);
    ensure!(
        !(run.region.in_turn && endless),
        "--in-turn needs each turn to end; add --duration, --until-steady, --preset or --plan"
    );
    let cpus = run.engine.cpus.as_deref().map(sys::parse_cpu_list).transpose().context("--cpus")?;
    let allowed = sys::allowed_cpus();
    if let Some(stray) = cpus.iter().flatten().find(|cpu| !allowed.contains(cpu)) {
        anyhow::bail!(
            "--cpus: processor {stray} is not among those that this process may use: {}",
            allowed.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
        );
    }
    Ok(RunOptions {
        offset: run.region.offset,
        size: run.region.size,
        shorten: run.plan.shorten,
        skip_precondition: run.plan.skip_precondition,
        in_turn: run.region.in_turn,
        consent: Consent::from_flags(run.permission.allow_writes, &run.permission.erase)
            .with_settings(run.permission.allow_settings),
        engine: run.engine.engine,
        ring: RingOptions { poll: run.engine.poll, sqpoll: run.engine.sqpoll },
        cpus,
        seed: run.engine.seed.unwrap_or(common.seed),
        ..common
    })
}

pub fn of_watch(watch: &WatchArgs, arguments: &[OsString]) -> Result<RunOptions> {
    let step = Step {
        until_steady: watch.ending.until_steady,
        ..Step::new(SegmentKind::Watch, Vec::new(), watch.ending.rule())
    };
    ensure!(
        watch.device.exists(),
        "{}: No such device; `iodyno list` shows the drives",
        watch.device.display()
    );
    common(
        vec![watch.device.clone()],
        Work::Manual(step),
        watch.ending.duration,
        &watch.output,
        &watch.sensors,
        arguments,
    )
}

pub fn of_demo(demo: &DemoArgs, arguments: &[OsString]) -> Result<RunOptions> {
    let writes = Stream { read: Percent::NONE, qd: Some(32), ..Stream::default() };
    let step = Step::new(
        SegmentKind::Load,
        vec![writes],
        SteadyRule { round: Nanos::secs(5), ..SteadyRule::default() },
    );
    let common = common(
        vec!["sim:ssd".into()],
        Work::Manual(step),
        Some(demo.duration),
        &demo.output,
        &SensorFlags::default(),
        arguments,
    )?;
    Ok(RunOptions { seed: demo.seed, ..common })
}
