//! Drives side by side, from one session or several.
//!
//! A [`Comparison`] matches the loads that its subjects ran, and [`unlike`] says how else their runs differ.
//! [`batch`] gives each drive a row, and [`outliers`] finds those that stand apart. [`changes`] says whether two groups
//! of runs really differ, by the arithmetic in [`interval`]. [`side_by_side`] tabulates a comparison.

mod batch;
mod changes;
mod interval;
mod outliers;
mod side_by_side;
mod unlike;

pub use batch::Batch;
pub use changes::{Change, Changes, Direction};
pub use side_by_side::SideBySide;

use crate::load::{self, Geometry, Stream};
use crate::record::Quote;
use crate::stats::{Metric, Totals};
use crate::timeline::{TargetHistory, Timeline, WholeStep};
use crate::units::{Rate, scale};
use std::collections::{BTreeMap, HashMap, HashSet};

/// One target of one session.
#[derive(Clone)]
pub struct Subject<'a> {
    /// From 0, which gives it its colour.
    pub place: usize,
    pub letter: String,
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
        for timeline in timelines {
            for history in &timeline.targets {
                let place = subjects.len();
                subjects.push(Self { place, letter: letter(place), timeline, history });
            }
        }
        subjects
    }

    fn steps(&self) -> Vec<WholeStep<'a>> {
        WholeStep::all(self.history.measured().filter(|step| !step.prepares()))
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

    pub fn name(&self) -> String {
        format!("{} {}", self.letter, self.target_name())
    }
}

/// What one subject did at one load.
#[derive(Clone, Default)]
pub struct LoadRuns {
    pub totals: Totals,
    /// Each of them, where a plan repeated the load.
    pub repeats: Vec<Totals>,
    /// The figures are those of a steady stretch.
    pub has_settled: bool,
    pub is_cut_short: bool,
    pub missed_rate: bool,
    pub threads: u32,
}

impl LoadRuns {
    /// `stream` is the place of the one whose figures these are.
    fn of(subject: &Subject<'_>, steps: &[&WholeStep<'_>], stream: usize) -> Self {
        let history = subject.history;
        let Some(last) = steps.last() else { return Self::default() };
        // A load counts as it last ran. Its time before it settled says nothing of its steady figures.
        let mut steps = steps.to_vec();
        steps.retain(|step| step.first.block() == last.first.block());
        if last.has_settled() {
            steps.retain(|step| step.has_settled());
        }
        if steps.iter().any(|step| !step.is_cut_short()) {
            steps.retain(|step| !step.is_cut_short());
        }
        let quote =
            last.first.block().and_then(|block| history.test(block)).map_or(Quote::Window, |test| test.quote);
        let mut runs = Self { has_settled: last.has_settled(), ..Self::default() };
        // A load from flags has something to fall short of only if the run was given an end.
        runs.is_cut_short =
            last.first.block().is_none() && subject.timeline.info.has_end && last.is_unfinished();
        for step in WholeStep::counted(&steps, quote) {
            runs.totals.merge(&step.quoted().over_own_time(stream));
            runs.is_cut_short |= step.is_cut_short();
            runs.missed_rate |= step.missed_rate;
            runs.threads = step.first.segment.streams.iter().map(|stream| stream.threads).sum();
        }
        for step in WholeStep::counted(&steps, if quote == Quote::Best { Quote::All } else { quote }) {
            if step.is_repeat() && !step.is_cut_short() {
                runs.repeats.push(step.quoted().over_own_time(stream));
            }
        }
        runs
    }

    /// The least and the greatest of its repeats, if it has several.
    pub fn range(&self, metric: Metric) -> Option<(f64, f64)> {
        let values: Vec<f64> = self.repeats.iter().map(|totals| metric.of(totals)).collect::<Option<_>>()?;
        if values.len() > 1 { scale::bounds(values) } else { None }
    }
}

#[derive(Clone)]
pub struct ComparedLoad {
    /// It only checks what another load wrote.
    pub is_read_back: bool,
    pub load: String,
    /// For each subject that ran it.
    pub runs: Vec<Option<LoadRuns>>,
    /// What tells it from a load that has the same words.
    title: String,
}

impl ComparedLoad {
    pub fn values(&self, metric: Metric) -> Vec<Option<f64>> {
        self.runs.iter().map(|runs| metric.of(&runs.as_ref()?.totals)).collect()
    }

    pub fn has_settled(&self) -> bool {
        self.runs.iter().flatten().any(|runs| runs.has_settled)
    }

    pub fn subjects(&self) -> usize {
        self.runs.iter().flatten().count()
    }
}

pub struct Comparison<'a> {
    pub subjects: Vec<Subject<'a>>,
    pub rows: Vec<ComparedLoad>,
}

/// A stream without what makes no different load: how its offsets are dealt out, and a part that is the whole.
fn essence(stream: &Stream, geometry: &Geometry) -> Stream {
    let whole =
        stream.stride.is_none() && stream.region(geometry).is_ok_and(|region| region == geometry.region);
    let (offset, size) = if whole { (None, None) } else { (stream.offset, stream.size) };
    // Threads go too, since presets fit them to the host.
    let qd = stream.qd.or((stream.threads > 1).then(|| stream.depth()));
    Stream {
        qd,
        threads: 1,
        amount: None,
        slow: None,
        buffered: false,
        once: false,
        overlap: false,
        offset,
        size,
        ..stream.clone()
    }
}

/// The same for two loads that are the same, however their rates were spelled.
fn key(streams: &[Stream], step: &WholeStep<'_>) -> String {
    let settings =
        |stream: &Stream| Stream { rate: stream.most_iops().map(Rate::Iops), ..stream.clone() }.settings();
    let segment = &step.first.segment;
    let is_cache_off = segment.place.as_ref().is_some_and(|place| place.write_cache_off);
    format!("{:?}", (streams.iter().map(settings).collect::<Vec<_>>(), segment.power_state, is_cache_off))
}

fn essences(subject: &Subject<'_>, step: &WholeStep<'_>) -> Vec<Stream> {
    let geometry = subject.history.info.geometry();
    step.first.segment.streams.iter().map(|stream| essence(stream, &geometry)).collect()
}

/// The keys of the loads that one run did with unlike threads, or both direct and buffered, and so meant to compare.
fn loads_run_in_several_ways(subjects: &[Subject<'_>]) -> HashSet<String> {
    let mut several = HashSet::new();
    for subject in subjects {
        let mut first_ways = HashMap::new();
        for step in subject.steps() {
            let streams = &step.first.segment.streams;
            let way: Vec<(u32, bool)> =
                streams.iter().map(|stream| (stream.threads, stream.buffered)).collect();
            let key = key(&essences(subject, &step), &step);
            if *first_ways.entry(key.clone()).or_insert(way.clone()) != way {
                several.insert(key);
            }
        }
    }
    several
}

impl<'a> Comparison<'a> {
    pub fn of(subjects: Vec<Subject<'a>>) -> Self {
        let mut rows = Vec::<ComparedLoad>::new();
        let mut places = HashMap::new();
        let told_apart = loads_run_in_several_ways(&subjects);
        for subject in &subjects {
            let steps = subject.steps();
            let mut by_row = BTreeMap::<(usize, usize), Vec<&WholeStep<'_>>>::new();
            for step in &steps {
                let segment = &step.first.segment;
                let mut alone = essences(subject, step);
                if told_apart.contains(&key(&alone, step)) {
                    for (bare, stream) in alone.iter_mut().zip(&segment.streams) {
                        bare.threads = stream.threads;
                        bare.buffered = stream.buffered;
                    }
                }
                // Several streams have a row each, since a blend of their latencies would describe none of them.
                for stream in 0..alone.len().max(1) {
                    let row = *places.entry((key(&alone, step), stream)).or_insert(rows.len());
                    if row == rows.len() {
                        let load = match alone.as_slice() {
                            [] => step.first.title(),
                            [only] if only.buffered => format!("{} buffered", only.describe()),
                            [only] => only.describe(),
                            many => format!("{} in {}", many[stream].name, step.first.title()),
                        };
                        let load = load::in_power_state(load, segment.power_state);
                        let title =
                            step.first.own_label().map_or(load.clone(), |label| format!("{label}: {load}"));
                        rows.push(ComparedLoad {
                            load,
                            title,
                            is_read_back: segment.is_read_back(),
                            runs: vec![None; subjects.len()],
                        });
                    }
                    by_row.entry((row, stream)).or_default().push(step);
                }
            }
            for ((row, stream), steps) in by_row {
                rows[row].runs[subject.place] = Some(LoadRuns::of(subject, &steps, stream));
            }
        }
        name_rows(&mut rows);
        Self { subjects, rows }
    }

    /// Each thing in which the runs differ, besides their drives.
    pub fn unlike(&self) -> Vec<String> {
        unlike::differences(self)
    }
}

fn name_rows(rows: &mut [ComparedLoad]) {
    let mut uses = HashMap::<String, usize>::new();
    for row in rows.iter() {
        *uses.entry(row.load.clone()).or_default() += 1;
    }
    for row in rows {
        if uses[&row.load] > 1 {
            row.load.clone_from(&row.title);
        }
        if row.has_settled() {
            row.load += ", once steady";
        }
    }
}

/// `A, C to F`, of subjects in their order.
pub fn list_letters(subjects: &[&Subject<'_>]) -> String {
    let mut parts = Vec::new();
    for run in subjects.chunk_by(|a, b| a.place + 1 == b.place) {
        match run {
            [first, _, .., last] => parts.push(format!("{} to {}", first.letter, last.letter)),
            few => parts.extend(few.iter().map(|subject| subject.letter.clone())),
        }
    }
    parts.join(", ")
}
