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
        quotes_best: bool,
        /// Those of its own table, and what its rounds track.
        limits: Vec<String>,
    },
    /// A test in which the drive's own results chose the loads.
    ChosenFrom(u64),
    WarmUp {
        load: Option<LoadIdentity>,
        time: Option<Nanos>,
    },
    Settling {
        load: LoadIdentity,
        steady_rule: Option<AskedRule>,
        time: Option<Nanos>,
        amounts: String,
    },
    Purge,
    Fills {
        passes: u32,
        /// Where it is not of the whole region.
        part: Option<(LoadIdentity, String)>,
        is_random: bool,
    },
    NoPreconditioning,
}

/// What was asked of a drive, in order, each with how often.
#[derive(Default)]
struct AskedTests {
    list: Vec<(AskedTest, usize)>,
    /// When each of those first began.
    starts: Vec<Nanos>,
    /// The last place of each.
    latest: HashMap<AskedTest, usize>,
}

impl AskedTests {
    /// `counts` is false where the drive's own results say how often. `may_recur` is for one that its test goes back to.
    fn add(&mut self, test: AskedTest, start: Nanos, counts: bool, may_recur: bool) {
        let known = self.latest.get(&test).filter(|place| may_recur || **place + 1 == self.list.len());
        match known {
            Some(place) => self.list[*place].1 += usize::from(counts),
            None => {
                self.latest.insert(test.clone(), self.list.len());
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
        tests.add(AskedTest::NoPreconditioning, Nanos::ZERO, false, false);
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
    let mut steps_seen = BTreeSet::new();
    for first in beginnings {
        let Segment { start, purpose, action, streams, goal, rule, .. } = first;
        let test = first.block().and_then(|block| history.test(block));
        let is_until_steady = test.is_some_and(|test| test.quote == Quote::Window);
        let settles = goal.steady || (is_until_steady && rule.min_fills > 0.0);
        let steady_rule = settles.then(|| AskedRule::of(rule));
        let amounts = format!("{:?}", Vec::from_iter(streams.iter().filter_map(|stream| stream.amount)));
        let time = if streams.iter().any(has_time_by_size) { None } else { goal.duration };
        let chosen_from = test.and_then(|test| test.chosen_from);
        let load = LoadIdentity::of(first, &info.geometry()).in_any_way();
        let is_later_turn = first.place.as_ref().is_some_and(|place| place.round > Some(1));
        // A step warms up again after a pause.
        let may_recur = is_later_turn
            || chosen_from.is_some()
            || !steps_seen.insert((first.step, *action == SegmentKind::Warmup));
        if *action == SegmentKind::Warmup {
            let load = chosen_from.is_none().then_some(load);
            tests.add(AskedTest::WarmUp { load, time: goal.duration }, *start, false, may_recur);
        } else if let Some(digest) = chosen_from {
            tests.add(AskedTest::ChosenFrom(digest), *start, false, may_recur);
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
            let part = (!streams.iter().all(is_whole)).then_some((load, amounts));
            let is_random = streams.iter().any(Stream::writes_at_random);
            if passes > 1 || part.is_some() || is_random || !is_one_plan {
                tests.add(AskedTest::Fills { passes, part, is_random }, *start, true, may_recur);
            }
        } else if *action == SegmentKind::Purge {
            tests.add(AskedTest::Purge, *start, false, may_recur);
        } else if *purpose == Purpose::Precondition {
            // The unit that `--precondition` settles in is the drive's own.
            let in_any_unit = |stream: &Stream| {
                let is_in_own_unit = goal.steady && stream.may_write_mapping_units();
                Stream {
                    block: if is_in_own_unit { Stream::default().block } else { stream.block },
                    ..stream.clone()
                }
            };
            let streams: Vec<Stream> = streams.iter().map(in_any_unit).collect();
            let load = LoadIdentity::of_streams(&streams, &info.geometry()).in_any_way();
            tests.add(
                AskedTest::Settling { load, steady_rule, time, amounts },
                *start,
                !is_until_steady,
                may_recur,
            );
        } else if *purpose == Purpose::Measure {
            let own_findings = history
                .findings
                .iter()
                .filter(|finding| finding.block == Some(test.map_or(0, |test| test.block)));
            let mut limits = Vec::new();
            for finding in own_findings {
                for LimitOutcome { name, on, metric, stated, every_s, .. } in finding.limits() {
                    limits
                        .push(format!("{:?} {name} {on:?} {metric:?} {stated} {every_s:?}", finding.stream));
                }
                if is_until_steady {
                    limits.extend(
                        finding
                            .tracks()
                            .iter()
                            .map(|track| format!("{} {}", track.name, track.metric.name())),
                    );
                }
            }
            let asked = AskedTest::Load {
                limits,
                load,
                quotes_best: test.is_some_and(|test| test.quote == Quote::Best),
                time,
                amounts,
                steady_rule,
                is_buffered: streams.iter().any(|stream| stream.buffered),
            };
            tests.add(asked, *start, !is_until_steady, may_recur);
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
