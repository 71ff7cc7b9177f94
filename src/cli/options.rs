//! From flags to what a run needs, with the contradictions among them refused.

use super::args::{
    DemoArgs, EndFlags, EngineFlags, OutputFlags, PermissionFlags, RunArgs, SensorFlags, WatchArgs,
};
use super::{has_terminal, hints, say, sessions};
use crate::engine::RingOptions;
use crate::load::{Limit, Stream, line};
use crate::plan::{Plan, PlanInputs, Step};
use crate::record::SegmentKind;
use crate::report::STDOUT;
use crate::report::live::LivePaths;
use crate::run::{RunOptions, SensorPolling};
use crate::steady::SteadyRule;
use crate::store::RecordingPath;
use crate::sys;
use crate::target::{Consent, is_simulated};
use crate::telemetry::PowerMeterSource;
use crate::units::{Nanos, Percent, text};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub const HEADLESS_DURATION: Nanos = Nanos::secs(10);

impl OutputFlags {
    pub fn is_headless(&self) -> bool {
        !self.detach && (self.headless || !self.takers_of_stdout().is_empty() || !has_terminal())
    }

    /// The flags that each need stdout to themselves.
    pub fn takers_of_stdout(&self) -> Vec<String> {
        let has_lines = self.json_lines.as_deref() == Some(Path::new(STDOUT));
        let mut takers = self.forms.paths().takers_of_stdout();
        for (flag, is_given) in [
            ("--witness -", self.has_witness_on_stdout),
            ("--json-lines -", has_lines),
            ("--json", self.json),
            ("--detach", self.detach),
        ] {
            if is_given {
                takers.push(flag.into());
            }
        }
        takers
    }

    pub fn live_paths(&self) -> LivePaths {
        LivePaths { json_lines: self.json_lines.clone(), metrics_file: self.metrics_file.clone() }
    }
}

pub fn check_stdout(takers: &[String]) -> Result<()> {
    if let [first, second, ..] = takers {
        anyhow::bail!("{first} takes stdout, which {second} needs too; give it a file");
    }
    Ok(())
}

impl PermissionFlags {
    pub fn consent(&self) -> Consent {
        Consent::from_flags(self.allow_writes, &self.erase).with_settings(self.allow_settings)
    }
}

impl EngineFlags {
    pub fn apply_to(&self, options: &mut RunOptions) -> Result<()> {
        options.cpus = self.cpus.as_deref().map(sys::parse_cpu_list).transpose().context("--cpus")?;
        let allowed = sys::allowed_cpus();
        if let Some(stray) = options.cpus.iter().flatten().find(|cpu| !allowed.contains(cpu)) {
            anyhow::bail!(
                "--cpus: processor {stray} is not among those that this process may use: {}",
                allowed.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
            );
        }
        options.engine = self.engine;
        options.ring = RingOptions { poll: self.poll, sqpoll: self.sqpoll };
        options.seed = self.seed.unwrap_or(options.seed);
        Ok(())
    }
}

impl SensorFlags {
    /// The polling and the temperature limit stay as they are unless they are given.
    pub fn apply_to(&self, options: &mut RunOptions) -> Result<()> {
        options.polling = self.telemetry_interval.unwrap_or(options.polling);
        options.max_temp = self.max_temp.or(options.max_temp);
        ensure!(
            options.polling != SensorPolling::Off || options.max_temp.is_none(),
            "--max-temp needs the sensors, and --telemetry-interval is off; leave out one of them"
        );
        options.meter = match &self.power_cmd {
            Some(line) => Some(PowerMeterSource::Command(line.clone())),
            None => self.power_sensor.as_deref().map(PowerMeterSource::sensor).transpose()?,
        };
        Ok(())
    }
}

/// What every kind of run has.
pub fn common(
    targets: Vec<PathBuf>,
    plan: Plan,
    output: &OutputFlags,
    sensors: &SensorFlags,
    arguments: &[OsString],
) -> Result<RunOptions> {
    ensure!(
        plan.has_end() || !output.detach,
        "--detach needs a run that has an end; add --duration, --until-steady, --preset or --plan"
    );
    let unique = crate::payload::unique();
    // Sorts by time, and is still unlike that of a run begun in the same instant.
    let id = format!("{}{:03x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f"), unique >> 52);
    let recording =
        output.record.clone().map_or_else(|| RecordingPath::Folder(id.clone()), RecordingPath::File);
    let typed = arguments
        .iter()
        .skip(1)
        .filter(|word| *word != "--serve" && !word.to_string_lossy().starts_with(super::powercut::PART_FLAG))
        .map(|word| word.to_string_lossy().into_owned());
    let mut options = RunOptions {
        seed: unique & u64::from(u32::MAX),
        record: (!output.no_record).then_some(recording),
        on_screen: !output.is_headless(),
        command: ["iodyno".to_owned()].into_iter().chain(typed).collect(),
        ..RunOptions::new(targets, plan, id)
    };
    sensors.apply_to(&mut options)?;
    options.labels.change(output.title.as_deref(), &output.tag)?;
    Ok(options)
}

impl EndFlags {
    /// Gives a step the end that they ask for. With no screen to end it from, it has one in any case.
    fn end(&self, mut step: Step, output: &OutputFlags) -> Result<Plan> {
        step.until_steady = self.until_steady;
        step.duration = self.duration;
        if !step.has_end() && output.is_headless() {
            step.duration = Some(HEADLESS_DURATION);
        }
        ensure!(
            step.replay().is_none() || !step.until_steady,
            "a replay ends with its trace; leave out --until-steady"
        );
        if let Some(duration) = step.duration {
            ensure!(
                step.longest_delay() < duration,
                "the run ends after {duration}, before a stream's delay does; give a longer --duration"
            );
        }
        Ok(Plan::of(step))
    }
}

fn stream_of(run: &RunArgs) -> Result<Stream> {
    let mut stream = Stream::default();
    for (key, value) in &run.load.given() {
        stream.set(key, value).with_context(|| format!("--{key}"))?;
    }
    if let Some(replay) = &mut stream.replay
        && let Ok(session) = sessions::find(Some(Path::new(&replay.path)))
    {
        replay.path = session.to_string_lossy().into_owned();
    }
    Ok(stream)
}

/// The plan of one step that the flags stand for.
fn plan_of_flags(run: &RunArgs, stream: Stream, rule: SteadyRule) -> Result<Plan> {
    let flags = &run.plan;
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
        line::add_stream(&mut streams, typed).with_context(|| format!("--add {}", text::quoted(typed)))?;
    }
    run.ending.end(Step::of_flags(SegmentKind::Load, streams, rule), &run.output)
}

/// The load flags give `stream`, which each step starts from.
fn plan_of_files(run: &RunArgs, stream: Stream, rule: SteadyRule) -> Result<Plan> {
    let flags = &run.plan;
    let given = run.load.given();
    ensure!(
        run.load.add.is_empty(),
        "--add is for a single load; in a plan, give a step add = \"writer read 0 rate 50MB/s\""
    );
    ensure!(
        !run.ending.until_steady,
        "--until-steady is for a single load; in a plan, give a step until_steady = true"
    );
    let mut inputs = PlanInputs::new(stream, given.iter().map(|(key, _)| *key).collect(), rule, &flags.set)?;
    inputs.only_simulates =
        !run.targets.is_empty() && run.targets.iter().all(|target| is_simulated(&target.to_string_lossy()));
    hints::refuse_swapped(flags)?;
    let mut plan = Plan::default();
    for path in &flags.plan {
        plan.append(Plan::from_file(path, &inputs)?)?;
    }
    for name in flags.preset.iter().filter(|name| !name.trim().is_empty()) {
        plan.append(Plan::from_preset(name, &inputs)?)?;
    }
    inputs.check_all_used()?;
    let has_load = plan.steps().any(|step| step.action == SegmentKind::Load);
    if !has_load && let Some(key) = inputs.load_flag_beside(&PlanInputs::FOR_EVERY_STEP) {
        bail!("--{key} is for loads, and this plan has none; leave it out, or give a fill that key");
    }
    plan.reads_back_each_step = inputs.base.verify;
    for (key, _) in given {
        if plan.keys_set.contains(key) {
            plan.notes.push(format!("--{key} applies only to steps that do not set {key} themselves"));
        }
    }
    if let Some(time) = run.ending.duration {
        plan.notes.push(format!("--duration ends the whole run after {time}, wherever the plan has got to"));
    }
    Ok(plan)
}

pub fn of_run(run: &RunArgs, arguments: &[OsString]) -> Result<RunOptions> {
    let targets = if run.targets.is_empty() { vec![".".into()] } else { run.targets.clone() };
    let stream = stream_of(run)?;
    let precondition = run.plan.precondition()?;
    let rule = run.ending.rule(precondition);
    let mut duration = None;
    let plan = if run.plan.plan.is_empty() && run.plan.preset.is_empty() {
        plan_of_flags(run, stream, rule)?
    } else {
        duration = run.ending.duration;
        plan_of_files(run, stream, rule)?
    };
    let common = common(targets, Plan { rule, ..plan }, &run.output, &run.sensors, arguments)?;
    ensure!(
        !run.region.in_turn || common.has_end(),
        "--in-turn needs each turn to end; add --duration, --until-steady, --preset or --plan"
    );
    let mut options = RunOptions {
        duration,
        offset: run.region.offset,
        size: run.region.size,
        shorten: run.plan.shorten,
        skip_precondition: run.plan.skip_precondition,
        precondition,
        in_turn: run.region.in_turn,
        consent: run.permission.consent(),
        ..common
    };
    run.engine.apply_to(&mut options)?;
    require(&mut options, &run.plan.require)?;
    options.read_traces()?;
    let dialled = options.plan.steps().filter(|step| step.follows_dials).flat_map(|step| &step.streams);
    options.warnings = dialled.filter_map(hints::for_rate).collect();
    Ok(options)
}

/// They become the session's first events, which a headless run prints anyway.
pub fn say_notes(options: &RunOptions) {
    for note in options.plan.notes.iter().chain(&options.notes) {
        say(format!("note: {note}"));
    }
    for warning in &options.warnings {
        say(format!("warning: {warning}"));
    }
}

/// Adds to the plan's own limits.
pub fn require(options: &mut RunOptions, typed: &[String]) -> Result<()> {
    if !typed.is_empty() {
        options.plan.required.extend(Limit::parse_list(&typed.join(",")).context("--require")?);
    }
    Ok(())
}

pub fn of_watch(watch: &WatchArgs, targets: Vec<PathBuf>, arguments: &[OsString]) -> Result<RunOptions> {
    let step = Step::of_flags(SegmentKind::Watch, Vec::new(), watch.ending.rule(None));
    let plan = watch.ending.end(step, &watch.output)?;
    let common = common(targets, plan, &watch.output, &watch.sensors, arguments)?;
    Ok(RunOptions { watch: Some(watch.watching.options()?), ..common })
}

pub fn of_demo(demo: &DemoArgs, arguments: &[OsString]) -> Result<RunOptions> {
    let writes = Stream { read: Percent::NONE, qd: Some(32), ..Stream::default() };
    let rule = SteadyRule { round: Nanos::secs(5), ..SteadyRule::default() };
    let step =
        Step { duration: Some(demo.duration), ..Step::of_flags(SegmentKind::Load, vec![writes], rule) };
    let common =
        common(vec!["sim:ssd".into()], Plan::of(step), &demo.output, &SensorFlags::default(), arguments)?;
    Ok(RunOptions { seed: demo.seed, ..common })
}
