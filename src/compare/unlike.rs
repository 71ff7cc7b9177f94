//! How runs differ besides their drives, any of which may be the cause of a difference in their figures.

use super::{ComparedLoad, Comparison, Subject, asked, list_names};
use crate::figures::{Gathered, LoadFigures};
use crate::record::{Departure, Finding, SegmentKind, WarningCode};
use crate::target::TargetKind;
use crate::timeline::{TargetHistory, tables};
use crate::units::{Nanos, scale, show};
use std::collections::BTreeSet;

/// Durations further apart than this are flagged.
const DURATION_RATIO: f64 = 1.2;

fn preconditioning(history: &TargetHistory) -> String {
    let mut steps = Vec::new();
    for step in history.segments.iter().filter(|step| step.segment.prepares()) {
        let written = step.totals.sum(|tally| tally.operations.write.bytes);
        steps.push(match step.segment.action {
            SegmentKind::Fill => {
                format!("fill x{:.0}", written as f64 / history.info.region.len.max(1) as f64)
            }
            _ => step.segment.label.clone(),
        });
    }
    steps.dedup();
    if steps.is_empty() { "none".into() } else { steps.join(", ") }
}

fn region(history: &TargetHistory) -> String {
    let info = &history.info;
    let is_whole_device = info.region.len == info.size_bytes.0 && info.kind == TargetKind::Device;
    if is_whole_device { "the whole device".into() } else { info.region.to_string() }
}

fn steady_state(history: &TargetHistory) -> String {
    let is_steady = history.loads().any(|step| step.steady().is_some());
    if is_steady { "reached" } else { "not reached, so its figures are over all its time" }.into()
}

/// Each value with the subjects that have it, unless they all have the same.
fn listed(subjects: &[Subject<'_>], of: impl Fn(&Subject<'_>) -> Option<String>) -> Option<String> {
    let mut holders = Gathered::new();
    for subject in subjects {
        if let Some(value) = of(subject) {
            holders.add(value, subject);
        }
    }
    let parts: Vec<String> =
        holders.lists.iter().map(|(value, holders)| format!("{} {value}", list_names(holders))).collect();
    (parts.len() > 1).then(|| parts.join("; "))
}

fn durations(comparison: &Comparison<'_>) -> Option<String> {
    let is_uneven = |row: &&ComparedLoad<'_>| {
        let spans = scale::bounds(row.runs.iter().flatten().map(|runs| runs.totals.span.as_secs()));
        !row.has_settled() && spans.is_some_and(|(short, long)| long > short * DURATION_RATIO)
    };
    let uneven: Vec<&ComparedLoad<'_>> = comparison.rows.iter().filter(is_uneven).collect();
    let row = uneven.first()?;
    let spans = listed(&comparison.subjects, |subject| {
        Some(row.runs[subject.place].as_ref()?.totals.span.to_string())
    })?;
    Some(format!(
        "{} ran for unlike times, as {}: {spans}",
        show::plural(uneven.len() as u64, "load"),
        row.load
    ))
}

fn threads_of(runs: &LoadFigures<'_>) -> u32 {
    runs.counted.last().iter().flat_map(|step| &step.first.streams).map(|stream| stream.threads).sum()
}

fn threads(comparison: &Comparison<'_>) -> Option<String> {
    let is_uneven = |row: &&ComparedLoad<'_>| {
        let counts = row.runs.iter().flatten().map(threads_of);
        counts.clone().min() != counts.max()
    };
    let row = comparison.rows.iter().find(is_uneven)?;
    Some(format!("the same depth was spread over unlike numbers of them, as in {}", row.load))
}

/// Each thing in which the runs differ, besides their drives.
pub fn differences(comparison: &Comparison<'_>) -> Vec<String> {
    let each = |of: fn(&Subject<'_>) -> String| listed(&comparison.subjects, |subject| Some(of(subject)));
    let has_settled = comparison.rows.iter().any(ComparedLoad::has_settled);
    let shares_load = comparison.subjects.len() < 2 || comparison.rows.iter().any(|row| row.subjects() > 1);
    let found = [
        ("region", each(|subject| region(subject.history))),
        ("preconditioning", each(|subject| preconditioning(subject.history))),
        ("steady state", if has_settled { each(|subject| steady_state(subject.history)) } else { None }),
        ("duration", durations(comparison)),
        ("engine", each(|subject| tables::engine(subject.timeline, subject.history))),
        ("threads", threads(comparison)),
        ("shortening", each(|subject| format!("{}x", show::trimmed(subject.timeline.info.shorten)))),
        ("host", each(|subject| tables::host(subject.timeline))),
        (
            "recording",
            each(|subject| if subject.timeline.outcome.is_some() { "complete" } else { "incomplete" }.into()),
        ),
        ("load", (!shares_load).then(|| "no two of them ran the same one".into())),
    ];
    found.into_iter().filter_map(|(what, how)| Some(format!("{what}: {}", how?))).collect()
}

/// How far two runs did their loads in the same way.
pub(super) struct Likeness {
    /// It holds for all of their loads.
    difference: Option<&'static str>,
    alike_until: [Nanos; 2],
}

/// What the first of these that is true says.
fn first_true(differences: &[(bool, &'static str)]) -> Option<&'static str> {
    differences.iter().find(|(is_true, _)| *is_true).map(|(_, words)| *words)
}

impl Likeness {
    pub fn of(runs: [&Subject<'_>; 2]) -> Self {
        let differ_in = |of: fn(&Subject<'_>) -> String| of(runs[0]) != of(runs[1]);
        let departures = runs.map(|run| {
            run.history.findings.iter().filter_map(Finding::departure_code).collect::<BTreeSet<Departure>>()
        });
        let has_writes = runs[0].history.segments.iter().any(|each| each.segment.changes_target());
        let is_interrupted = departures[0].iter().any(|code| code.is_interruption());
        let [one, other] = runs.map(|run| &run.timeline.info);
        let difference = first_true(&[
            (differ_in(|run| region(run.history)), "on another region"),
            (differ_in(|run| tables::engine(run.timeline, run.history)), "with another engine"),
            (
                asked::differ_in_terms(runs.map(|run| run.history)),
                "with other checks, ends or drops of the cache",
            ),
            (one.shorten != other.shorten, "with another --shorten"),
            (one.in_turn != other.in_turn, "with or without --in-turn"),
            (
                departures[0] != departures[1],
                "with other departures, such as a pause or a dial in only one of the two",
            ),
            (
                has_writes && is_interrupted,
                "with a pause, a dial or a gap, in which a drive recovers from writes",
            ),
        ]);
        Self { difference, alike_until: asked::alike_until(runs) }
    }

    /// How the two differ in one load, as in "on another region". They are in the order of the runs.
    pub fn difference_in(&self, loads: [&LoadFigures<'_>; 2]) -> Option<&'static str> {
        let differ_in = |has: &dyn Fn(&LoadFigures<'_>) -> bool| has(loads[0]) != has(loads[1]);
        let differ_in_warning =
            |code| differ_in(&|load| load.counted.iter().any(|step| step.has_warning(code)));
        let is_after = |place: usize| {
            loads[place].counted.iter().any(|step| step.first.start >= self.alike_until[place])
        };
        let mut steps = loads.iter().flat_map(|load| &load.counted);
        let chose_threads =
            steps.clone().flat_map(|step| &step.first.streams).all(|stream| stream.adds_threads);
        let has_no_end = steps.any(|step| step.first.goal == Default::default());
        let [one, other] = loads.map(|load| load.totals.span.as_secs());
        let is_uneven = one.max(other) > one.min(other) * DURATION_RATIO && !loads[0].has_settled();
        // Then one has the figures of its steady stretch, and the other those of all its time.
        let has_one_settled = loads.iter().any(|load| load.has_settled())
            && differ_in(&|load| load.counted.iter().any(|step| step.steady().is_some()));
        self.difference.or(first_true(&[
            (is_after(0) || is_after(1), "for another length, or after other steps"),
            (has_no_end && is_uneven, "for another length"),
            (!chose_threads && threads_of(loads[0]) != threads_of(loads[1]), "with other threads"),
            (has_one_settled, "in another state, steady or not"),
            (differ_in_warning(WarningCode::Unwritten), "on blocks that only one of them had written"),
            (differ_in_warning(WarningCode::Cached), "with a cache that only one of them read from"),
            (differ_in_warning(WarningCode::CopyOnWrite), "on another kind of file system"),
        ]))
    }
}
