//! Drives side by side, from one session or several.
//!
//! A [`Comparison`] matches the loads that its subjects ran. [`asked`] says whether those ran the same test, and [`unlike`]
//! how else their runs differ. Each goes by one of its [`names`]. [`batch`] gives each drive a row, and [`outliers`] finds
//! those that stand apart. [`side_by_side`] tabulates a comparison, and [`trend`] sets it against the date.
//! [`changes`] says whether two [`groups`] of runs really differ, by the arithmetic in [`interval`], and [`gate`] whether the
//! second is too much worse.

mod asked;
mod batch;
mod changes;
mod gate;
mod groups;
mod interval;
mod names;
mod outliers;
mod side_by_side;
mod trend;
mod unlike;

pub use batch::Batch;
pub use changes::{Change, Changes, Direction};
pub use gate::{Gate, GateLimits};
pub use groups::Groups;
pub use outliers::median;
pub use side_by_side::EVERY_FIGURE;
pub use trend::{Trend, TrendLoad, TrendRun};
pub use unlike::differences;

use crate::figures::{Gathered, LoadFigures, LoadIdentity, StepFigures};
use crate::load::{self, Metric, Stream};
use crate::record::{Purpose, Segment, SegmentKind, SessionDigest, Verdict};
use crate::timeline::{TargetHistory, Timeline};
use crate::units::Nanos;
use std::collections::{HashMap, HashSet};

/// One target of one session.
#[derive(Clone)]
pub struct Subject<'a> {
    /// From 0, which gives it its colour.
    pub place: usize,
    /// It marks its points in a chart.
    pub letter: String,
    /// As short as tells it from the others.
    pub name: String,
    /// Its session's place among those given, and its own among that session's targets.
    pub session: usize,
    pub target: usize,
    pub timeline: &'a Timeline,
    pub history: &'a TargetHistory,
}

/// A to Z, and then AA.
fn letter(place: usize) -> String {
    let last = char::from(b'A' + (place % 26) as u8);
    if place < 26 { last.into() } else { format!("{}{last}", letter(place / 26 - 1)) }
}

impl<'a> Subject<'a> {
    pub fn all(timelines: &[&'a Timeline]) -> Vec<Self> {
        let mut subjects = Vec::new();
        for (session, timeline) in timelines.iter().enumerate() {
            for (target, history) in timeline.targets.iter().enumerate() {
                let place = subjects.len();
                subjects.push(Self {
                    place,
                    letter: letter(place),
                    name: String::new(),
                    session,
                    target,
                    timeline,
                    history,
                });
            }
        }
        names::give(&mut subjects);
        subjects
    }

    /// Whether it is another of them again, from a session that was named twice.
    fn repeats_one_of(&self, subjects: &[Self]) -> bool {
        let is_same = |other: &Self| {
            other.timeline.info.id == self.timeline.info.id && other.history.info == self.history.info
        };
        subjects[..self.place].iter().any(is_same)
    }

    pub fn target_name(&self) -> &str {
        let info = &self.history.info;
        if info.scratch { &info.path } else { &info.name }
    }
}

#[derive(Clone)]
pub struct ComparedLoad<'a> {
    /// That of the first step that ran it.
    pub purpose: Purpose,
    pub load: String,
    /// The place of the stream that it is of, among its step's.
    stream: usize,
    /// For each subject that ran it.
    pub runs: Vec<Option<LoadFigures<'a>>>,
    /// What tells it from a load that has the same words.
    title: String,
}

impl ComparedLoad<'_> {
    pub fn values(&self, metric: Metric) -> Vec<Option<f64>> {
        self.runs.iter().map(|runs| metric.measured_in(&runs.as_ref()?.totals)).collect()
    }

    pub fn has_settled(&self) -> bool {
        self.runs.iter().flatten().any(|runs| runs.has_settled())
    }

    pub fn subjects(&self) -> usize {
        self.runs.iter().flatten().count()
    }
}

pub struct Comparison<'a> {
    pub subjects: Vec<Subject<'a>>,
    pub rows: Vec<ComparedLoad<'a>>,
}

/// The steps that are compared: all that have figures, but for those that only prepared the drive.
fn compared_steps(history: &TargetHistory) -> impl Iterator<Item = (&StepFigures, LoadIdentity)> {
    let is_compared = |step: &&StepFigures| {
        let is_measured_fill =
            step.first.action == SegmentKind::Fill && step.first.purpose == Purpose::Measure;
        (is_measured_fill || !step.first.prepares()) && step.totals.span > Nanos::ZERO
    };
    let steps = history.steps.iter().filter(is_compared);
    steps.map(|step| (step, LoadIdentity::of(&step.first, &history.info.geometry())))
}

/// The loads that one run did with unlike threads, or both direct and buffered, and so meant to compare.
fn loads_run_in_several_ways(subjects: &[Subject<'_>]) -> HashSet<LoadIdentity> {
    let mut several = HashSet::new();
    for subject in subjects {
        let mut first_ways = HashMap::new();
        for (_, load) in compared_steps(subject.history) {
            if *first_ways.entry(load.clone().in_any_way()).or_insert(load.clone()) != load {
                several.insert(load.in_any_way());
            }
        }
    }
    several
}

/// The subject that watched what a step replays whole, at its own speed and with nothing beside it.
fn watcher_of(step: &StepFigures, subjects: &[Subject<'_>]) -> Option<usize> {
    let [Stream { replay: Some(replay), .. }] = step.first.streams.as_slice() else { return None };
    let trace = replay.contents.as_deref()?;
    if replay.speed != 1.0 || replay.is_unpaced || replay.ios() != trace.entries() - trace.flushes.ios {
        return None;
    }
    let played = step.totals.all();
    if played.ios() + played.errors < replay.ios() {
        return None;
    }
    subjects.iter().position(|subject| {
        subject.history.workload.as_ref().is_some_and(|watched| watched.is_kept_in(trace))
    })
}

fn trace_time(step: &StepFigures) -> Option<Nanos> {
    Some(step.first.streams.first()?.replay.as_ref()?.duration().unwrap_or(Nanos::NEVER))
}

/// Which of a plan's steps of one load this is. Each has a row, as a drive may be slow in only one of them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    /// A search tries other loads in each run, so its trials take no turn from the plan's own steps.
    is_trial: bool,
    earlier: usize,
}

/// The turns that one run has had of one load.
#[derive(Default)]
struct Turns {
    /// Each as whether it is a search's, its group of the plan, and its place among that group's steps of this load.
    taken: Vec<(bool, Option<usize>, usize)>,
    /// The group and the round of the latest step, and its place there.
    latest: Option<([Option<usize>; 2], usize)>,
}

impl Turns {
    /// The rounds and the runs of one step are one turn.
    fn take(&mut self, segment: &Segment) -> Turn {
        let is_trial = segment.purpose == Purpose::Trial;
        let position = segment.place.as_ref();
        let round = [segment.block(), position.and_then(|position| position.round)];
        let is_further_run = position.and_then(|position| position.run).is_some_and(|run| run > 1);
        let place = match self.latest {
            Some((latest, place)) if latest == round => place + usize::from(!is_further_run),
            _ => 0,
        };
        let turn = (is_trial, segment.block(), place);
        if segment.purpose != Purpose::Dialled {
            self.latest = Some((round, place));
            if !self.taken.contains(&turn) {
                self.taken.push(turn);
            }
        }
        let mut of_its_kind = self.taken.iter().filter(|(is_search, ..)| *is_search == is_trial);
        Turn { is_trial, earlier: of_its_kind.position(|taken| *taken == turn).unwrap_or(0) }
    }
}

/// A dial that only came back to a load does not count. Its time before it settled says nothing of its steady figures.
fn figures_of<'a>(
    history: &TargetHistory,
    mut steps: Vec<&'a StepFigures>,
    stream: usize,
) -> Option<LoadFigures<'a>> {
    if steps.iter().any(|step| step.first.purpose != Purpose::Dialled) {
        steps.retain(|step| step.first.purpose != Purpose::Dialled);
    }
    let last = *steps.last()?;
    steps.retain(|step| step.first.block() == last.first.block());
    if !last.is_repeat() && last.settled().is_some() {
        steps.retain(|step| step.settled().is_some());
    }
    Some(history.load_figures(steps, Some(stream)))
}

/// `stream` is the place of the one that the row is of. `tells_way` names its threads and its buffering too.
fn new_row<'a>(
    history: &TargetHistory,
    segment: &Segment,
    stream: usize,
    tells_way: bool,
) -> ComparedLoad<'a> {
    let load = match segment.streams.as_slice() {
        [] => segment.title(),
        [only] => {
            let threads = if tells_way { only.threads } else { 1 };
            let words =
                Stream { threads, ..LoadIdentity::essence(only, &history.info.geometry()) }.describe();
            if tells_way && only.buffered { format!("{words} buffered") } else { words }
        }
        many => format!("{} in {}", many[stream].name, segment.title()),
    };
    let load = load::in_power_state(load, segment.power_state);
    let title = segment.own_label().map_or(load.clone(), |label| format!("{label}: {load}"));
    ComparedLoad { load, title, stream, purpose: segment.purpose, runs: Vec::new() }
}

impl<'a> Comparison<'a> {
    pub fn of(subjects: Vec<Subject<'a>>) -> Self {
        let told_apart = loads_run_in_several_ways(&subjects);
        let steps = subjects.iter().flat_map(|subject| &subject.history.steps);
        let mut replayed = HashMap::new();
        for step in steps {
            replayed.extend(watcher_of(step, &subjects).zip(trace_time(step)));
        }
        let mut by_row = Gathered::new();
        for subject in &subjects {
            let mut turns = HashMap::<LoadIdentity, Turns>::new();
            for (step, load) in compared_steps(subject.history) {
                let watcher = if step.first.action == SegmentKind::Watch {
                    replayed.contains_key(&subject.place).then_some(subject.place)
                } else {
                    watcher_of(step, &subjects)
                };
                if watcher.is_some() {
                    by_row
                        .add((LoadIdentity::default(), Turn::default(), 0, false, watcher), (subject, step));
                    continue;
                }
                let tells_way = told_apart.contains(&load.clone().in_any_way());
                let load = if tells_way { load } else { load.in_any_way() };
                let turn = turns.entry(load.clone()).or_default().take(&step.first);
                // Several streams have a row each, since a blend of their latencies would describe none of them.
                for stream in 0..step.first.streams.len().max(1) {
                    by_row.add((load.clone(), turn, stream, tells_way, None), (subject, step));
                }
            }
        }
        let mut rows = Vec::new();
        for ((_, _, stream, tells_way, watcher), steps) in by_row.lists {
            let (first_subject, first_step) = steps[0];
            let mut row = new_row(first_subject.history, &first_step.first, stream, tells_way);
            if let Some(watcher) = watcher {
                row.title = format!("what {} watched", subjects[watcher].name);
                row.load = "the watched load and its replay".into();
            }
            row.runs.resize(subjects.len(), None);
            for own in steps.chunk_by(|(a, _), (b, _)| a.place == b.place) {
                let (subject, _) = own[0];
                let own = own.iter().map(|(_, step)| *step).collect();
                row.runs[subject.place] = figures_of(subject.history, own, stream);
            }
            // A replay has nothing of the quiet before the watch's first I/O and after its last.
            if let Some(watcher) = watcher
                && let Some(watched) = &mut row.runs[watcher]
            {
                watched.totals.span = watched.totals.span.min(replayed[&watcher]);
            }
            rows.push(row);
        }
        name_rows(&mut rows);
        Self { subjects, rows }
    }
}

fn name_rows(rows: &mut [ComparedLoad<'_>]) {
    let mut uses = HashMap::<String, usize>::new();
    for row in rows.iter() {
        *uses.entry(row.load.clone()).or_default() += 1;
    }
    let mut title_uses = HashMap::<String, usize>::new();
    for row in rows {
        if uses[&row.load] > 1 {
            row.load.clone_from(&row.title);
        }
        let turn = title_uses.entry(row.load.clone()).or_default();
        *turn += 1;
        if *turn > 1 {
            row.load += &format!(" (#{turn})");
        }
        if row.has_settled() {
            row.load += ", once steady";
        }
    }
}

/// That of its one target, or of their batch. A plan is fitted to each, so they may have been asked for different things.
fn verdict_of(timeline: &Timeline) -> Option<Verdict> {
    if let [only] = timeline.targets.as_slice() {
        return only.verdict();
    }
    Batch::of(&Comparison::of(Subject::all(&[timeline]))).verdict()
}

pub fn digest_of(timeline: &Timeline) -> SessionDigest {
    let firmware = timeline.targets.iter().map(|history| history.firmware().map(String::from));
    SessionDigest { verdict: verdict_of(timeline), firmware: firmware.collect() }
}

/// `sda, sdc to sdf`, of subjects in their order.
pub fn list_names(subjects: &[&Subject<'_>]) -> String {
    let mut parts = Vec::new();
    for run in subjects.chunk_by(|a, b| a.place + 1 == b.place) {
        match run {
            [first, _, _, .., last] => parts.push(format!("{} to {}", first.name, last.name)),
            few => parts.extend(few.iter().map(|subject| subject.name.clone())),
        }
    }
    parts.join(", ")
}
