//! What was asked of a drive, and so whether two runs were of the same test.

use super::Subject;
use crate::figures::LoadIdentity;
use crate::load::{Stream, WorkAmount};
use crate::record::{Departure, Found, LimitOutcome, Purpose, Quote, Segment, SegmentKind};
use crate::steady::SteadyRule;
use crate::timeline::TargetHistory;
use crate::units::Nanos;
use std::collections::{BTreeSet, HashMap};

const SAME_SHARE: f64 = 0.001;

/// What must be so before a load is steady, with each fraction as its bits.
#[derive(Clone, PartialEq, Eq, Hash)]
struct AskedRule {
    round: Nanos,
    min_fills: u64,
    min_duration: Nanos,
    max_drift: Option<u64>,
}

impl AskedRule {
    fn of(rule: &SteadyRule) -> Self {
        Self {
            round: rule.round,
            min_fills: rule.min_fills.to_bits(),
            min_duration: rule.min_duration,
            max_drift: rule.max_drift.map(|limit| limit.0.to_bits()),
        }
    }
}

/// One thing that was asked of a drive.
#[derive(Clone, PartialEq, Eq, Hash)]
enum AskedTest {
    Load {
        load: LoadIdentity,
        time: Option<Nanos>,
        amounts: String,
        steady_rule: Option<AskedRule>,
        is_buffered: bool,
        /// Those of its own table.
        limits: Vec<String>,
    },
    /// A test in which the drive's own results chose the loads.
    ChosenFrom(u64),
    WarmUp(Option<Nanos>),
    /// Its load depends on the drive.
    Settling {
        steady_rule: Option<AskedRule>,
        time: Option<Nanos>,
        amounts: String,
    },
    Purge,
    Fills {
        passes: u32,
        /// Where it is not of the whole region.
        part: Option<LoadIdentity>,
    },
    NoPreconditioning,
}

/// What was asked of a drive, in order, each with how often.
#[derive(Default)]
struct AskedTests {
    list: Vec<(AskedTest, usize)>,
    /// When each of those first began.
    starts: Vec<Nanos>,
    /// The places of those since the drive was last filled or purged.
    recent: HashMap<AskedTest, usize>,
}

impl AskedTests {
    /// `counts` is false where the drive's own results say how often.
    fn add(&mut self, test: AskedTest, start: Nanos, counts: bool) {
        let changes_drive = matches!(test, AskedTest::Purge | AskedTest::Fills { .. });
        if changes_drive {
            self.recent.clear();
        }
        match self.recent.get(&test) {
            Some(place) => self.list[*place].1 += usize::from(counts),
            None => {
                self.recent.insert(test.clone(), self.list.len());
                self.list.push((test, 1));
                self.starts.push(start);
            }
        }
    }
}

fn has_time_by_size(stream: &Stream) -> bool {
    stream.is_paced() && matches!(stream.amount, Some(WorkAmount::Fills(_) | WorkAmount::Passes(_)))
}

/// One plan may give a single fill only to the drives that need it.
fn asked_tests(history: &TargetHistory, is_one_plan: bool) -> AskedTests {
    let info = &history.info;
    let mut tests = AskedTests::default();
    if history.findings.iter().any(|finding| finding.departure_code() == Some(Departure::NotPreconditioned)) {
        tests.add(AskedTest::NoPreconditioning, Nanos::ZERO, false);
    }
    // These have no figures, and so are not among the steps.
    let is_asked = |segment: &&Segment| {
        segment.action == SegmentKind::Purge
            || (segment.action == SegmentKind::Warmup && segment.purpose == Purpose::Measure)
    };
    let mut beginnings =
        Vec::from_iter(history.segments.iter().map(|figures| &*figures.segment).filter(is_asked));
    beginnings.extend(history.steps.iter().map(|step| &*step.first));
    beginnings.sort_by_key(|segment| segment.start);
    for first in beginnings {
        let Segment { start, purpose, action, streams, goal, rule, .. } = first;
        let test = first.block().and_then(|block| history.test(block));
        let is_until_steady = test.is_some_and(|test| test.quote == Quote::Window);
        let settles = goal.steady || (is_until_steady && rule.min_fills > 0.0);
        let steady_rule = settles.then(|| AskedRule::of(rule));
        let amounts = format!("{:?}", Vec::from_iter(streams.iter().filter_map(|stream| stream.amount)));
        let time = goal.duration.filter(|_| !streams.iter().any(has_time_by_size));
        if *action == SegmentKind::Warmup {
            tests.add(AskedTest::WarmUp(goal.duration), *start, false);
        } else if let Some(digest) = test.and_then(|test| test.chosen_from) {
            tests.add(AskedTest::ChosenFrom(digest), *start, false);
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
                tests.add(AskedTest::Fills { passes, part }, *start, false);
            }
        } else if *action == SegmentKind::Purge {
            tests.add(AskedTest::Purge, *start, false);
        } else if *purpose == Purpose::Precondition {
            tests.add(AskedTest::Settling { steady_rule, time, amounts }, *start, false);
        } else if *purpose == Purpose::Measure {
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
                time,
                amounts,
                steady_rule,
                is_buffered: streams.iter().any(|stream| stream.buffered),
            };
            tests.add(asked, *start, !is_until_steady);
        }
    }

    tests
}

/// Regions are alike if they are the same bytes, or the same part of their targets.
fn have_like_regions(one: &TargetHistory, other: &TargetHistory) -> bool {
    let [[start, len], [other_start, other_len]] = [one, other].map(|history| {
        let info = &history.info;
        [info.region.start, info.region.len].map(|bytes| bytes as f64 / info.size_bytes.0 as f64)
    });
    let is_near = |share: f64, other_share: f64| (share - other_share).abs() < len * SAME_SHARE;
    one.info.region == other.info.region || (is_near(start, other_start) && is_near(len, other_len))
}

fn verdict_kinds(history: &TargetHistory) -> BTreeSet<&'static str> {
    let mut kinds = BTreeSet::new();
    for finding in history.findings.iter().filter(|finding| finding.verdict().is_some()) {
        kinds.insert(match &finding.found {
            Found::Logs { strict: true, .. } => "strict logs",
            found => found.into(),
        });
    }
    kinds
}

/// For each of two runs, when it first did something else than the other. It is `NEVER` if it did not.
pub(super) fn alike_until(runs: [&Subject<'_>; 2]) -> [Nanos; 2] {
    let tests = runs.map(|run| asked_tests(run.history, false));
    let shared = tests[0].list.iter().zip(&tests[1].list).take_while(|(one, other)| one == other).count();
    tests.map(|tests| tests.starts.get(shared).copied().unwrap_or(Nanos::NEVER))
}

pub(super) fn ran_same_test(one: &Subject<'_>, other: &Subject<'_>) -> bool {
    let is_one_plan = one.timeline.info.plan == other.timeline.info.plan;
    asked_tests(one.history, is_one_plan).list == asked_tests(other.history, is_one_plan).list
        && have_like_regions(one.history, other.history)
        && verdict_kinds(one.history) == verdict_kinds(other.history)
}
