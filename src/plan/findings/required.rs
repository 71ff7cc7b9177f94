//! `--require`: limits that each measured step of a run must meet, whether a plan or the operator chose it.

use super::limits::describe_outcomes;
use super::{Bound, Limits, SegmentResult, StepResult};
use crate::load::{Geometry, Operation, Stream};
use crate::plan::Step;
use crate::record::{Evidence, Finding, LimitOutcome, SegmentKind, SegmentStop, Table, Verdict};
use crate::stats::{Metric, Totals};
use crate::units::{Nanos, show, text};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

const REQUIREMENT_LIMIT: usize = 64;
/// A load that a dial passed through in less than this has no figures to speak of.
const PASSING: Nanos = Nanos::SECOND;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Requirement {
    /// `None` for all of a step's I/Os together.
    pub stream: Option<String>,
    pub bound: Bound,
    pub is_ceiling: bool,
}

impl Requirement {
    /// From `iops>=100k,read.max<=10ms`.
    pub fn parse_list(typed: &str) -> Result<Vec<Self>> {
        let typed = typed.replace('≤', "<=").replace('≥', ">=");
        let mut list = Vec::new();
        for item in typed.split([',', ';']).filter(|item| !item.trim().is_empty()) {
            ensure!(
                list.len() < REQUIREMENT_LIMIT,
                "it has more than the limit of {REQUIREMENT_LIMIT} limits"
            );
            ensure!(
                item.contains(['<', '>']) || !item.trim_start().starts_with(|c: char| c.is_ascii_digit()),
                "a comma ends a limit, so a number cannot have one; write it like 100k or 1.5ms"
            );
            list.push(Self::parse(item).with_context(|| text::quoted(item))?);
        }
        ensure!(!list.is_empty(), "it has no limit; write it like 'iops>=100k,p99<=500us'");
        Ok(list)
    }

    fn parse(typed: &str) -> Result<Self> {
        let Some((name, value)) = typed.split_once(['<', '>']) else {
            bail!(
                "a limit needs <= or >=, and a shell needs the list in quotes, as in 'iops>=100k,p99<=500us'"
            );
        };
        let name = name.trim().trim_end_matches('=').trim();
        let value = value.trim_start_matches('=').trim();
        let is_ceiling = typed.contains('<');
        let (first, rest) = name.split_once('.').unwrap_or_default();
        let names_stream =
            rest.starts_with(char::is_alphabetic) && Operation::named(&text::word(first)).is_none();
        if names_stream {
            return Ok(Self {
                stream: Some(text::plain(first)),
                bound: Bound::parse(rest, value)?,
                is_ceiling,
            });
        }
        Ok(Self { stream: None, bound: Bound::parse(name, value)?, is_ceiling })
    }

    pub fn add_to(&self, limits: &mut Limits) {
        if self.is_ceiling { limits.at_most.push(self.bound) } else { limits.at_least.push(self.bound) }
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        self.add_to(&mut limits);
        limits
    }

    fn name(&self) -> String {
        match &self.stream {
            Some(stream) => format!("{stream} {}", self.bound.title()),
            None => self.bound.title(),
        }
    }

    /// The streams of a step that give its figure. A step with none is not held to it.
    fn streams_in<'a>(&self, step: &'a Step) -> Vec<&'a Stream> {
        let gives_figure = |stream: &&Stream| {
            let has_metric = match self.bound.metric {
                Metric::FlushP99 => stream.flushes(),
                Metric::ResponseP99 => stream.is_paced(),
                _ => true,
            };
            has_metric
                && self.stream.as_ref().is_none_or(|name| stream.is_named(name))
                && self.bound.operation.is_none_or(|operation| stream.does(operation))
        };
        if step.action == SegmentKind::Load {
            step.streams.iter().filter(gives_figure).collect()
        } else {
            Vec::new()
        }
    }

    /// Refuses one that these steps could never pass.
    pub fn check(&self, steps: &[&Step], geometry: &Geometry) -> Result<()> {
        let mut is_measured = false;
        for step in steps {
            let streams = self.streams_in(step);
            if !streams.is_empty() {
                is_measured = true;
                self.limits()
                    .check(step, &streams, geometry)
                    .with_context(|| format!("step \"{}\"", step.label()))?;
            }
        }
        ensure!(is_measured, "no step of this run measures {}; leave that limit out", self.name());
        Ok(())
    }
}

/// How one requirement has stood so far. It does not grow with the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Standing {
    requirement: Requirement,
    steps: u64,
    met: u64,
    /// Loads that a dial only passed through.
    passed_over: u64,
    /// With the step that it is of.
    worst: Option<(f64, String)>,
    first_failure: Option<String>,
    first_gap: Option<String>,
}

impl Standing {
    fn weigh(&mut self, result: &StepResult, is_passing: bool) {
        let requirement = &self.requirement;
        if requirement.streams_in(&result.step).is_empty() {
            return;
        }
        let name = requirement.stream.as_ref();
        let stream = name.and_then(|name| result.step.streams.iter().position(|each| each.is_named(name)));
        let limits = requirement.limits();
        let check = limits.worst_checks(result, stream).remove(0);
        // Slow I/Os are a fact however short the step was.
        let has_slow_ios = requirement.bound.metric.is_latency() && check.value.is_some() && !check.passed;
        if is_passing && !has_slow_ios {
            self.passed_over += 1;
            return;
        }
        let evidence = limits.weigh(result, stream);
        self.steps += 1;
        match evidence.verdict() {
            Verdict::Pass => self.met += 1,
            Verdict::NotJudged => self.first_gap = self.first_gap.take().or(evidence.reason()),
            Verdict::Fail => self.first_failure = self.first_failure.take().or(evidence.reason()),
        }
        if check.is_worse_than(self.worst.as_ref().map(|(value, _)| *value)) {
            self.worst = check.value.map(|value| (value, result.name()));
        }
    }

    fn evidence(&self) -> Evidence {
        let mut evidence = Evidence::default();
        if self.met > 0 {
            evidence.met();
        }
        if let Some(failure) = &self.first_failure {
            evidence.fail(failure);
        }
        if let Some(gap) = &self.first_gap {
            evidence.gap(gap);
        } else if self.steps == 0 {
            evidence.gap(format!("no step measured {}", self.requirement.name()));
        }
        evidence
    }

    fn outcome(&self) -> LimitOutcome {
        let check = self.requirement.limits().checks(&Totals::default()).remove(0);
        let worst = self.worst.as_ref().map(|(value, _)| *value);
        LimitOutcome { name: self.requirement.name(), ..check.outcome(worst, self.evidence().verdict()) }
    }
}

/// Is given each measured segment as it ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RequirementJudge {
    standings: Vec<Standing>,
    /// The plan's step that is under way.
    step: Option<StepResult>,
    /// The load on the dials, with its power state. A pause does not end it.
    by_hand: Option<(StepResult, Option<u8>)>,
}

fn same_load(first: &Step, second: &Step) -> bool {
    first.streams.iter().map(Stream::without_times).eq(second.streams.iter().map(Stream::without_times))
}

impl RequirementJudge {
    pub fn new(required: &[Requirement]) -> Self {
        let standing = |requirement: &Requirement| Standing {
            requirement: requirement.clone(),
            steps: 0,
            met: 0,
            passed_over: 0,
            worst: None,
            first_failure: None,
            first_gap: None,
        };
        Self { standings: required.iter().map(standing).collect(), ..Self::default() }
    }

    pub fn require(&mut self, more: &[Requirement]) -> Result<()> {
        ensure!(
            self.standings.len() + more.len() <= REQUIREMENT_LIMIT,
            "the run would have more than the limit of {REQUIREMENT_LIMIT} limits"
        );
        self.standings.extend(Self::new(more).standings);
        Ok(())
    }

    pub fn is_asked(&self) -> bool {
        !self.standings.is_empty()
    }

    fn add_to(result: &mut StepResult, segment: &SegmentResult) {
        result.add(SegmentResult { periods: Vec::new(), ..segment.clone() });
        // Every summary quotes the steady stretch, so that must meet the limits too.
        result.step.until_steady = result.stretch.is_some();
    }

    pub fn add_plan_segment(&mut self, step: &Step, segment: &SegmentResult) {
        if self.is_asked() {
            Self::add_to(self.step.get_or_insert_with(|| StepResult::new(step.clone())), segment);
        }
    }

    /// `is_rung` says that the step is one of a ladder that goes on until its rate is not held.
    pub fn finish_plan_step(&mut self, step: &Step, stop: SegmentStop, is_rung: bool) {
        if let Some(mut result) = self.step.take() {
            result.close(stop);
            let is_beyond_drive = is_rung && result.missed_rate().is_some();
            if !is_beyond_drive {
                self.weigh(&result, false);
            }
        }
        if stop.is_cut_short() {
            self.add_gap(&format!("\"{}\" was cut short", step.label()));
        }
    }

    /// Judges the load that was on the dials, unless this one is the same.
    pub fn leave_all_but(&mut self, step: &Step, power_state: Option<u8>) {
        let is_other = |(result, state): &mut (StepResult, Option<u8>)| {
            !same_load(&result.step, step) || *state != power_state
        };
        if let Some((mut result, _)) = self.by_hand.take_if(is_other) {
            result.close(SegmentStop::Finished);
            self.weigh(&result, result.totals.span < PASSING);
        }
    }

    pub fn add_manual_segment(&mut self, step: &Step, power_state: Option<u8>, segment: &SegmentResult) {
        if !self.is_asked() {
            return;
        }
        self.leave_all_but(step, power_state);
        let (result, _) = self.by_hand.get_or_insert_with(|| (StepResult::new(step.clone()), power_state));
        Self::add_to(result, segment);
    }

    fn weigh(&mut self, result: &StepResult, is_passing: bool) {
        for standing in &mut self.standings {
            standing.weigh(result, is_passing);
        }
    }

    pub fn add_gap(&mut self, why: &str) {
        for standing in &mut self.standings {
            standing.first_gap.get_or_insert_with(|| why.into());
        }
    }

    /// `cut_short` says why, if the run ended before it had done what it was asked to.
    pub fn finding(mut self, cut_short: Option<&str>) -> Option<Finding> {
        if let Some((mut result, _)) = self.by_hand.take() {
            result.close(if cut_short.is_some() { SegmentStop::Stopped } else { SegmentStop::Finished });
            // A pause or a stop may have left it no time to measure anything.
            let has_gap =
                cut_short.is_some() || self.standings.iter().any(|standing| standing.first_gap.is_some());
            self.weigh(&result, has_gap && result.totals.span < PASSING);
        }
        if let Some(why) = cut_short {
            self.add_gap(&format!("the run did not reach its end: {why}"));
        }
        let mut table = Table::new(["figure", "limit", "worst", "in", "steps that met it", "result"]);
        let mut evidence = Evidence::default();
        let mut limits = Vec::new();
        for standing in &self.standings {
            let outcome = standing.outcome();
            table.rows.push(vec![
                outcome.name.clone(),
                outcome.stated.clone(),
                outcome.show_worst(),
                show::or_unknown(standing.worst.as_ref(), |(_, step)| step.clone()),
                format!("{} of {}", standing.met, standing.steps),
                outcome.verdict.word().into(),
            ]);
            evidence.add(standing.evidence());
            limits.push(outcome);
        }
        let most_steps = self.standings.iter().map(|standing| standing.steps).max()?;
        let reason = evidence.reason().unwrap_or_default();
        let mut message = match evidence.verdict() {
            Verdict::Pass => format!("within every limit: {}", describe_outcomes(&limits, most_steps > 1)),
            Verdict::NotJudged => reason,
            Verdict::Fail => format!("failed: {reason}"),
        };
        let passed_over = self.standings.iter().map(|standing| standing.passed_over).max()?;
        if passed_over > 0 {
            message += &format!(", leaving out {} of under {PASSING}", show::plural(passed_over, "load"));
        }
        Some(Finding { table: Some(table), limits, ..Finding::new("limits", message) }.judged(&evidence))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(typed: &str) -> Vec<String> {
        let describe =
            |each: &Requirement| format!("{} {} {}", each.name(), each.is_ceiling, each.bound.limit);
        Requirement::parse_list(typed).unwrap().iter().map(describe).collect()
    }

    #[test]
    fn a_list_reads_the_same_however_it_is_typed() {
        let clean = words("iops>=100k,p99.99<=500us,read.max<=10ms,writer.write.p99.9<=1s");
        let expected = [
            "IOPS false 100000",
            "p99.99 true 500",
            "read max true 10000",
            "writer write p99.9 true 1000000",
        ];
        assert_eq!(clean, expected);
        assert_eq!(
            words(" IOPS ≥ 100000 ; P99_99 < 0.5 ms, Read.Max =< 10ms, writer.write.p99.9<=1s,"),
            clean
        );
    }

    #[test]
    fn a_list_that_is_ambiguous_is_refused_with_its_cause() {
        let cases = [
            ("iops", "in quotes"),
            ("iops=5", "<= or >="),
            ("iops>=100,000", "comma"),
            ("p99<=5", "unit"),
            ("p98<=5ms", "did you mean"),
            (" ", "no limit"),
        ];
        for (typed, cause) in cases {
            let error = format!("{:#}", Requirement::parse_list(typed).unwrap_err());
            assert!(error.contains(cause), "{typed}: {error}");
        }
    }
}
