//! How runs differ besides their drives, any of which may be the cause of a difference in their figures.

use super::{ComparedLoad, Comparison, Subject, list_names};
use crate::figures::{Gathered, LoadIdentity, SegmentFigures};
use crate::load::{Stream, WorkAmount};
use crate::record::{Departure, LimitOutcome, Purpose, Quote, Segment, SegmentKind};
use crate::target::TargetKind;
use crate::timeline::{TargetHistory, tables};
use crate::units::{Nanos, scale, show};
use std::collections::HashMap;

/// Durations further apart than this are flagged.
const DURATION_RATIO: f64 = 1.2;
const SAME_SHARE: f64 = 0.001;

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

/// One thing that was asked of a drive.
#[derive(Clone, PartialEq, Eq, Hash)]
enum AskedTest {
    Load {
        load: LoadIdentity,
        time: Option<Nanos>,
        amounts: String,
        /// The length of a round and the fills, if it runs until steady.
        steady_rule: Option<(Nanos, u64)>,
        is_buffered: bool,
        /// Those of its own table.
        limits: Vec<String>,
    },
    /// A test in which the drive's own results chose the loads.
    ChosenFrom(u64),
    WarmUp(Option<Nanos>),
    /// How that is done depends on the drive.
    Settling,
    Purge,
    Fills {
        passes: u32,
        /// Where it is not of the whole region.
        part: Option<LoadIdentity>,
    },
    NoPreconditioning,
}

/// What was asked of a drive, in order, each with how often.
#[derive(Default, PartialEq)]
struct AskedTests {
    list: Vec<(AskedTest, usize)>,
    /// The places of those since the drive was last filled or purged.
    recent: HashMap<AskedTest, usize>,
}

impl AskedTests {
    /// `counts` is false where the drive's own results say how often.
    fn add(&mut self, test: AskedTest, counts: bool) {
        let changes_drive = matches!(test, AskedTest::Purge | AskedTest::Fills { .. });
        if changes_drive {
            self.recent.clear();
        }
        match self.recent.get(&test) {
            Some(place) => self.list[*place].1 += usize::from(counts),
            None => {
                self.recent.insert(test.clone(), self.list.len());
                self.list.push((test, 1));
            }
        }
    }
}

/// One plan may give a single fill only to the drives that need it.
fn asked_tests(history: &TargetHistory, is_one_plan: bool) -> AskedTests {
    let info = &history.info;
    let mut tests = AskedTests::default();
    // A purge has no figures, and so is not among the steps.
    let segments = history.segments.iter().map(|figures| &*figures.segment);
    let mut beginnings = Vec::from_iter(segments.filter(|segment| segment.action == SegmentKind::Purge));
    beginnings.extend(history.steps.iter().map(|step| &*step.first));
    beginnings.sort_by_key(|segment| segment.start);
    for first in beginnings {
        let Segment { purpose, action, streams, goal, rule, .. } = first;
        let test = first.block().and_then(|block| history.test(block));
        if let Some(digest) = test.and_then(|test| test.chosen_from) {
            tests.add(AskedTest::ChosenFrom(digest), false);
        } else if *purpose == Purpose::Precondition && *action == SegmentKind::Fill {
            let passes =
                if let Some(WorkAmount::Passes(passes)) = streams.first().and_then(|stream| stream.amount) {
                    passes
                } else {
                    1
                };
            let is_whole = |stream: &Stream| {
                stream.region(&info.geometry()).is_ok_and(|region| region == info.region)
                    && stream.counts_passes()
            };
            let part = (!streams.iter().all(is_whole))
                .then(|| LoadIdentity::of(first, &info.geometry()).in_any_way());
            if passes > 1 || part.is_some() || !is_one_plan {
                tests.add(AskedTest::Fills { passes, part }, false);
            }
        } else if *action == SegmentKind::Purge {
            tests.add(AskedTest::Purge, false);
        } else if *purpose == Purpose::Precondition {
            tests.add(AskedTest::Settling, false);
        } else if *purpose == Purpose::Measure {
            let amounts: Vec<_> = streams.iter().filter_map(|stream| stream.amount).collect();
            let own_findings = history
                .findings
                .iter()
                .filter(|finding| finding.block == Some(test.map_or(0, |test| test.block)));
            let mut limits = Vec::new();
            for finding in own_findings {
                for LimitOutcome { name, stated, every_s, .. } in finding.limits() {
                    limits.push(format!("{:?} {name} {stated} {every_s:?}", finding.stream));
                }
            }
            let asked = AskedTest::Load {
                limits,
                load: LoadIdentity::of(first, &info.geometry()).in_any_way(),
                // The time that an amount takes depends on the drive's size.
                time: if amounts.is_empty() { goal.duration } else { None },
                amounts: format!("{amounts:?}"),
                steady_rule: goal.steady.then_some((rule.round, rule.min_fills.to_bits())),
                is_buffered: streams.iter().any(|stream| stream.buffered),
            };
            let is_until_steady = test.is_some_and(|test| test.quote == Quote::Window);
            tests.add(asked, !is_until_steady);
        }
    }
    for SegmentFigures { segment, .. } in &history.segments {
        if segment.action == SegmentKind::Warmup && segment.purpose == Purpose::Measure {
            tests.add(AskedTest::WarmUp(segment.goal.duration), false);
        }
    }
    for finding in &history.findings {
        if finding.departure_code() == Some(Departure::NotPreconditioned) {
            tests.add(AskedTest::NoPreconditioning, false);
        }
    }
    tests
}

/// Regions are alike if they have the same size, or are the same share of their targets.
fn have_like_regions(one: &TargetHistory, other: &TargetHistory) -> bool {
    let share = |history: &TargetHistory| history.info.region.len as f64 / history.info.size_bytes.0 as f64;
    one.info.region.len == other.info.region.len || (share(one) - share(other)).abs() < SAME_SHARE
}

pub(super) fn ran_same_test(one: &Subject<'_>, other: &Subject<'_>) -> bool {
    let is_one_plan = one.timeline.info.title == other.timeline.info.title;
    asked_tests(one.history, is_one_plan) == asked_tests(other.history, is_one_plan)
        && have_like_regions(one.history, other.history)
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

fn threads(comparison: &Comparison<'_>) -> Option<String> {
    let is_uneven = |row: &&ComparedLoad<'_>| {
        let steps = row.runs.iter().flatten().flat_map(|runs| runs.counted.last());
        let counts = steps.map(|step| step.first.streams.iter().map(|stream| stream.threads).sum::<u32>());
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
