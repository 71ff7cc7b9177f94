//! Carries out a screen's commands, on every target alike. It owns the questions that wait for a typed word.

use super::link::ClientId;
use super::sequencer::SequencerEvent;
use super::setup::{check_engine, check_memory};
use super::target_run::TargetRun;
use crate::command::{Command, Focus};
use crate::engine::BackendKind;
use crate::load::{self, Limit, Stream, check_load, line};
use crate::nvme::pages::PowerState;
use crate::plan;
use crate::record::{EventKind, SegmentKind, TargetRunMode};
use crate::steady::SteadyRule;
use crate::target::{Consent, Refusal, WriteIntent};
use crate::timeline::{IntervalPoint, TargetHistory, Timeline};
use crate::trace::TraceShelf;
use crate::units::{Bytes, Nanos, text};
use anyhow::{Context, Result, ensure};
use std::collections::HashMap;

const RECENT_SECONDS: usize = 5;
const TEXT_LIMIT: usize = 1000;
const WRONG_WORD: &str = "that is not the word, so nothing was changed";

/// What is left for the session to do.
pub enum CommandOutcome {
    Done,
    /// The command waits until `word` is typed.
    Ask {
        risk: String,
        word: String,
        question: PendingQuestion,
    },
    Note(String),
    Detach,
    Stop(Option<i32>),
}

/// A command that waits for a typed word, about one target.
#[derive(Clone)]
pub enum PendingQuestion {
    Load { target: usize, streams: Vec<Stream> },
    Resume { target: usize },
    PowerState { target: usize, state: u8 },
}

pub struct Steering {
    backend: BackendKind,
    traces: TraceShelf,
    questions: HashMap<ClientId, PendingQuestion>,
}

/// The targets that are not ending, with their places.
fn live(runs: &mut [TargetRun]) -> impl Iterator<Item = (usize, &mut TargetRun)> {
    runs.iter_mut().enumerate().filter(|(_, run)| run.sequencer().ending().is_none())
}

/// Those whose turn has come. The others will run what was asked.
fn under_way(runs: &mut [TargetRun]) -> impl Iterator<Item = (usize, &mut TargetRun)> {
    live(runs).filter(|(_, run)| run.sequencer().control() != TargetRunMode::Waiting)
}

fn tell_all(runs: &mut [TargetRun], event: &SequencerEvent) -> CommandOutcome {
    for (_, run) in live(runs) {
        run.handle(event.clone());
    }
    CommandOutcome::Done
}

/// The target on screen, or the first that is still going if that one is not.
fn focused(runs: &[TargetRun], focus: Focus) -> Result<usize> {
    let is_going = |index: &usize| runs.get(*index).is_some_and(|run| run.sequencer().ending().is_none());
    [focus.target].into_iter().chain(0..runs.len()).find(is_going).context("the run is ending")
}

fn ensure_steerable(runs: &mut [TargetRun]) -> Result<()> {
    for (_, run) in live(runs) {
        ensure!(!run.sequencer().is_watching(), "watching adds no load, so there is none to steer");
        ensure!(run.powercut.is_none(), "a power-cut test keeps to the load in its witness; q stops it");
        let is_purging =
            run.sequencer().open_segments().iter().any(|segment| segment.step.action == SegmentKind::Purge);
        ensure!(!is_purging, "a purge cannot be interrupted; wait for it to end");
    }
    Ok(())
}

/// A run that ends with its trace must keep that end, and one that ends otherwise must not be cut short by one.
fn check_ending(run: &TargetRun, streams: &[Stream]) -> Result<()> {
    let is_waiting = run.sequencer().control() == TargetRunMode::Overridden;
    let (Some(load), false) = (run.sequencer().on_dials(), is_waiting) else { return Ok(()) };
    let will_replay = load::replay_in(streams).is_some();
    ensure!(
        will_replay || load.replay().is_none(),
        "this run ends with its trace; stop it, and begin another"
    );
    ensure!(
        !will_replay || load.replay().is_some() || !load.has_end(),
        "a trace would end this run before its own end; stop it, and begin another with --trace"
    );
    Ok(())
}

/// To an fio command, its jobs' `offset` and `size` are what `--offset` and `--size` are to a run.
fn check_within_jobs(run: &TargetRun, streams: &[Stream]) -> Result<()> {
    let allowed = run.job_regions();
    let Some(first) = allowed.first() else { return Ok(()) };
    let geometry = run.target.geometry();
    for stream in streams.iter().filter(|stream| stream.changes_target()) {
        for region in stream.regions(&geometry) {
            ensure!(
                allowed.iter().any(|own| own.holds(region.start, region.len)),
                "that would write outside the jobs' ranges; add offset {} size {}",
                Bytes(first.start - geometry.region.start).exact(),
                Bytes(first.len).exact()
            );
        }
    }
    Ok(())
}

/// The least that one stream has achieved of late, where a first rate starts from.
fn least_iops(history: &TargetHistory, stream: usize) -> f64 {
    let Some(step) = history.steps.iter().rfind(|step| step.totals.iops() > 0.0) else { return 1000.0 };
    let is_whole = |point: &&IntervalPoint| {
        step.segments.contains(&point.segment) && point.end - point.start >= Nanos::millis(500)
    };
    let seconds = history.seconds.iter().rev().take(RECENT_SECONDS).filter(is_whole);
    let least = seconds
        .map(|point| f64::from(point.streams.get(stream).unwrap_or(point).iops()))
        .filter(|iops| *iops > 0.0)
        .reduce(f64::min);
    least.unwrap_or_else(|| step.totals.over_own_time(stream).iops())
}

/// The question to ask before a target is written, if there is one.
fn pass_guard(run: &mut TargetRun, question: PendingQuestion) -> Result<Option<CommandOutcome>> {
    match run.admit_writes() {
        Ok(()) => Ok(None),
        Err(Refusal::Never(error)) => Err(error),
        Err(Refusal::NeedsConsent { risk, .. }) => {
            Ok(Some(CommandOutcome::Ask { risk, word: run.target.consent_word(), question }))
        }
    }
}

fn take_consent(run: &mut TargetRun, answer: &str) -> Result<()> {
    let consent = Consent::typed(&run.target, answer).context(WRONG_WORD)?;
    run.target.set_consent(consent);
    run.target.admit(WriteIntent::Write)?;
    run.note(EventKind::Operator, "the operator allowed writing");
    Ok(())
}

/// Asks first, if the state would slow anybody else.
fn set_power_state(run: &mut TargetRun, target: usize, typed: &str) -> Result<CommandOutcome> {
    let state = PowerState::parse_number(typed)?;
    ensure!(
        run.settings.has_controller(),
        "{} is not on one NVMe drive, so it has no power state",
        run.target.info.name
    );
    ensure!(!run.settings.plan_sets_power_state, "this plan sets the power state itself");
    let states = run.measurements.sensors.log.info(0).map_or(&[][..], |info| &info.power_states);
    ensure!(
        !states.is_empty(),
        "the drive's power states are unknown; that needs root, nvme-cli and telemetry"
    );
    PowerState::choose(states, state)?;
    let Some(uses) = run.target.describe_shared_use() else {
        run.settings.set_power_state(state);
        return Ok(CommandOutcome::Done);
    };
    let risk = format!("The drive is in use ({uses}), and its power state slows all of that too.");
    Ok(CommandOutcome::Ask {
        risk,
        word: "yes".into(),
        question: PendingQuestion::PowerState { target, state },
    })
}

/// The operator's own load is asked about. A plan's step that the guard refuses ends the plan.
fn resume(runs: &mut [TargetRun]) -> Result<CommandOutcome> {
    for (target, run) in live(runs) {
        if run.sequencer().on_dials().is_some_and(|step| step.intent().is_some())
            && let Some(ask) = pass_guard(run, PendingQuestion::Resume { target })?
        {
            return Ok(ask);
        }
    }
    Ok(tell_all(runs, &SequencerEvent::Pause(false)))
}

/// Adds to the run's limits, on every target. None can be taken back.
fn require(runs: &mut [TargetRun], focused: usize, typed: &str) -> Result<CommandOutcome> {
    ensure_steerable(runs)?;
    let required = Limit::parse_list(typed)?;
    if let Some(done) = runs.iter().find(|run| run.sequencer().ending().is_some()) {
        anyhow::bail!(
            "{} has finished, and could not be held to it; give the next run --require",
            done.target.info.name
        );
    }
    let run = &runs[focused];
    if let (Some(step), TargetRunMode::Running) = (run.sequencer().on_dials(), run.sequencer().control()) {
        for limit in &required {
            plan::check_limit(limit, None, &[step], &run.target.geometry())?;
        }
    }
    for (_, run) in live(runs) {
        run.require(&required, typed)?;
    }
    Ok(CommandOutcome::Done)
}

impl Steering {
    pub fn new(backend: BackendKind, traces: TraceShelf) -> Self {
        Self { backend, traces, questions: HashMap::new() }
    }

    pub fn withdraw_question(&mut self, screen: ClientId) {
        self.questions.remove(&screen);
    }

    pub fn carry_out(
        &mut self,
        screen: ClientId,
        command: Command,
        runs: &mut [TargetRun],
        timeline: &Timeline,
    ) -> Result<CommandOutcome> {
        // Anything but an answer withdraws the question.
        let question = self.questions.remove(&screen);
        let outcome = match command {
            Command::Turn(focus, dial, turn) => {
                let target = focused(runs, focus)?;
                ensure_steerable(runs)?;
                let mut streams = runs[target].dials();
                if let Some(stream) = streams.get_mut(focus.stream) {
                    let each =
                        under_way(runs).map(|(place, _)| least_iops(&timeline.targets[place], focus.stream));
                    let iops = each.fold(least_iops(&timeline.targets[target], focus.stream), f64::min);
                    dial.turn(stream, turn, &runs[target].target.geometry(), iops);
                }
                self.change_load(runs, target, streams)?
            }
            Command::Line(focus, line) => self.line(runs, focus, &line)?,
            Command::TogglePause => {
                ensure_steerable(runs)?;
                let is_paused = live(runs).any(|(_, run)| run.sequencer().is_paused());
                if is_paused { resume(runs)? } else { tell_all(runs, &SequencerEvent::Pause(true)) }
            }
            Command::Skip { sweep } => {
                let can_skip = runs.iter().any(|run| run.sequencer().can_skip());
                ensure!(can_skip, "there is no step of a plan to skip");
                ensure_steerable(runs)?;
                tell_all(runs, &SequencerEvent::Skip { sweep })
            }
            Command::HandBack => {
                let is_overridden =
                    live(runs).any(|(_, run)| run.sequencer().control() == TargetRunMode::Overridden);
                ensure!(is_overridden, "no plan is waiting for the dials");
                tell_all(runs, &SequencerEvent::HandBack)
            }
            Command::Answer(answer) => self.answer(runs, question.context("nothing was asked")?, &answer)?,
            Command::Note(note) => CommandOutcome::Note(note.trim().chars().take(TEXT_LIMIT).collect()),
            Command::Detach => CommandOutcome::Detach,
            Command::Stop(signal) => CommandOutcome::Stop(signal),
        };
        if let CommandOutcome::Ask { question, .. } = &outcome {
            self.questions.insert(screen, question.clone());
        }
        Ok(outcome)
    }

    fn line(&self, runs: &mut [TargetRun], focus: Focus, line: &str) -> Result<CommandOutcome> {
        ensure!(line.len() <= TEXT_LIMIT, "the line is over the limit of {TEXT_LIMIT} bytes");
        let target = focused(runs, focus)?;
        let (first_word, rest) = line.trim().split_once([' ', '=']).unwrap_or_default();
        if text::word(first_word.trim_start_matches(['-', ':'])) == "require" {
            return require(runs, target, rest.trim().trim_matches(['\'', '"']));
        }
        // A line that begins with a stream's name is no list of settings.
        let settings = line::settings(line).unwrap_or_default();
        if let Some((key, value)) = settings.iter().find(|(key, _)| line::ACTIONS.contains(&key.as_str())) {
            ensure!(settings.len() == 1, "give {key} on a line of its own");
            return match key.as_str() {
                "stop" => Ok(CommandOutcome::Stop(None)),
                "require" => require(runs, target, value),
                "round" => {
                    let round = SteadyRule::parse_round(value)?;
                    for (_, run) in live(runs) {
                        run.set_round(round)?;
                    }
                    Ok(CommandOutcome::Done)
                }
                _ => {
                    ensure_steerable(runs)?;
                    set_power_state(&mut runs[target], target, value)
                }
            };
        }
        ensure_steerable(runs)?;
        let mut streams = runs[target].dials();
        line::change(&mut streams, focus.stream, line)?;
        for stream in &mut streams {
            for note in self.traces.attach_while_running(stream)? {
                runs[target].note(EventKind::Info, note);
            }
        }
        self.change_load(runs, target, streams)
    }

    /// Nothing changes anywhere until every target has taken the load and passed the guard.
    fn change_load(
        &self,
        runs: &mut [TargetRun],
        from: usize,
        streams: Vec<Stream>,
    ) -> Result<CommandOutcome> {
        let has_load = |run: &TargetRun| {
            let settings = |stream: &Stream| (stream.name.clone(), stream.settings());
            streams.iter().map(settings).eq(run.dials().iter().map(settings))
        };
        if has_load(&runs[from])
            && live(runs).all(|(_, run)| run.sequencer().on_dials().is_none() || has_load(run))
        {
            return Ok(CommandOutcome::Done);
        }
        ensure_steerable(runs)?;
        for (_, run) in under_way(runs) {
            check_ending(run, &streams)?;
            check_load(&streams, &run.target.geometry(), run.measurements.checks.facts.thread_per_io)?;
            check_engine(&streams, &run.target, self.backend)?;
            check_within_jobs(run, &streams)?;
        }
        check_memory(&streams, under_way(runs).count())?;
        if streams.iter().any(Stream::changes_target) {
            for (target, run) in under_way(runs) {
                if let Some(ask) =
                    pass_guard(run, PendingQuestion::Load { target, streams: streams.clone() })?
                {
                    return Ok(ask);
                }
            }
        }
        for (_, run) in under_way(runs) {
            run.set_load(streams.clone())?;
        }
        Ok(CommandOutcome::Done)
    }

    fn answer(
        &self,
        runs: &mut [TargetRun],
        question: PendingQuestion,
        answer: &str,
    ) -> Result<CommandOutcome> {
        match question {
            PendingQuestion::Load { target, streams } => {
                take_consent(&mut runs[target], answer)?;
                self.change_load(runs, target, streams)
            }
            PendingQuestion::Resume { target } => {
                take_consent(&mut runs[target], answer)?;
                resume(runs)
            }
            PendingQuestion::PowerState { target, state } => {
                ensure!(text::word(answer) == "yes", WRONG_WORD);
                ensure!(runs[target].sequencer().ending().is_none(), "the run is ending");
                runs[target].settings.set_power_state(state);
                Ok(CommandOutcome::Done)
            }
        }
    }
}
