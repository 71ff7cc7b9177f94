//! What was asked of a drive, and so whether two runs were of the same test.

use super::Subject;
use crate::figures::{LoadIdentity, StepFigures};
use crate::load::{Stream, WorkAmount};
use crate::record::{
    Departure, Finding, Found, LimitOutcome, PlanTest, Purpose, Quote, Segment, SegmentKind, USUAL_TERMS,
};
use crate::steady::SteadyRule;
use crate::timeline::TargetHistory;
use crate::units::Nanos;
use std::collections::{BTreeMap, BTreeSet, HashMap};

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
        is_read_back: bool,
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
    /// The place of the one that began at each time.
    places: BTreeMap<Nanos, usize>,
}

impl AskedTests {
    /// `counts` is false where the drive's own results say how often. `may_recur` is for one that its test goes back to.
    fn add(&mut self, test: AskedTest, start: Nanos, counts: bool, may_recur: bool) {
        let known = self.latest.get(&test).filter(|place| may_recur || **place + 1 == self.list.len());
        match known.copied() {
            Some(place) => {
                self.list[place].1 += usize::from(counts);
                self.places.insert(start, place);
            }
            None => {
                self.places.insert(start, self.list.len());
                self.latest.insert(test.clone(), self.list.len());
                self.list.push((test, 1));
                self.starts.push(start);
            }
        }
    }
}

/// All that tells one of a finding's limits from another.
fn exactly(outcome: &LimitOutcome, finding: &Finding) -> String {
    let LimitOutcome { name, on, metric, limit, stated, every_s, .. } = outcome;
    format!("{:?} {name} {on:?} {metric:?} {limit} {stated} {every_s:?}", finding.stream)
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
    let place_of = |segment: &Segment| segment.place.as_ref().map(|place| (place.block, place.sweep.clone()));
    let read_backs = history.steps.iter().filter(|step| step.first.purpose == Purpose::ReadBack);
    let read_back_places = BTreeSet::from_iter(read_backs.map(|step| place_of(&step.first)));
    let mut steps_seen = BTreeSet::new();
    for first in beginnings {
        let Segment { start, purpose, action, streams, goal, rule, .. } = first;
        let test = first.block().and_then(|block| history.test(block));
        let is_until_steady = test.is_some_and(|test| test.quote == Quote::Window);
        let settles = goal.steady || (is_until_steady && rule.min_fills > 0.0);
        let steady_rule = settles.then(|| AskedRule::of(rule));
        let amounts =
            format!("{:?}", Vec::from_iter(streams.iter().map(|stream| (stream.amount, stream.duration))));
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
            let may_be_left_out = is_one_plan && test.is_none_or(|test| !test.is_unconditional);
            if passes > 1 || part.is_some() || is_random || !may_be_left_out {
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
                limits.extend(finding.limits().iter().map(|outcome| exactly(outcome, finding)));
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
                is_read_back: read_back_places.contains(&place_of(first)),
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

/// Those of its tests that have any. Older sessions do not say.
fn terms(history: &TargetHistory) -> Option<Vec<u64>> {
    let mut terms: Vec<u64> = history.tests.iter().map(|test| test.terms).collect::<Option<_>>()?;
    terms.retain(|terms| *terms != USUAL_TERMS);
    Some(terms)
}

/// In any test that both have at the same place of their plans.
pub(super) fn differ_in_terms([one, other]: [&TargetHistory; 2]) -> bool {
    let is_other = |test: &PlanTest| Some(test.terms? != other.test(test.block)?.terms?);
    one.tests.iter().any(|test| is_other(test) == Some(true))
}

/// What was held to a limit.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Held {
    /// The one at this place among those asked.
    Test(usize),
    Dialled(LoadIdentity),
}

/// Each limit with what was held to it, and how many of that test's steps went before `:require` was typed. Older sessions do not say.
fn limits_held(history: &TargetHistory, tests: &AskedTests) -> Option<BTreeMap<(Held, String), usize>> {
    let mut steps = HashMap::new();
    let mut counts = BTreeMap::<usize, usize>::new();
    for StepFigures { first, .. } in history.steps.iter().filter(|step| !step.is_read_back()) {
        if first.purpose == Purpose::Dialled {
            let load = LoadIdentity::of(first, &history.info.geometry()).in_any_way();
            steps.insert(first.step, (Held::Dialled(load), 0));
        } else if let Some(place) = tests.places.get(&first.start) {
            let earlier = counts.entry(*place).or_default();
            steps.insert(first.step, (Held::Test(*place), *earlier));
            *earlier += 1;
        }
    }
    let mut held = BTreeMap::new();
    for finding in &history.findings {
        let Found::Limits { limits, rows } = &finding.found else { continue };
        for row in rows {
            let Some((what, earlier)) = steps.get(&row.step?) else { continue };
            let left_out = if finding.block.is_none() { *earlier } else { 0 };
            for (outcome, _) in limits.iter().zip(&row.values).filter(|(_, value)| value.is_some()) {
                held.entry((what.clone(), exactly(outcome, finding))).or_insert(left_out);
            }
        }
    }
    Some(held)
}

/// How two runs that passed were not asked the same.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unlike {
    Tests,
    Limits,
}

pub(super) fn difference(runs: [&Subject<'_>; 2]) -> Option<Unlike> {
    let is_one_plan = runs[0].timeline.info.plan == runs[1].timeline.info.plan;
    let [one, other] = runs.map(|run| run.history);
    let tests = [one, other].map(|history| asked_tests(history, is_one_plan));
    let is_same_test = tests[0].list == tests[1].list
        && have_like_regions(one, other)
        && terms(one).zip(terms(other)).is_none_or(|(one, other)| one == other)
        && verdict_kinds(one) == verdict_kinds(other);
    if !is_same_test {
        return Some(Unlike::Tests);
    }
    (limits_held(one, &tests[0])? != limits_held(other, &tests[1])?).then_some(Unlike::Limits)
}
