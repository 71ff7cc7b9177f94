//! Pass or fail against stated limits.

use super::StepResult;
use crate::load::{Geometry, Operation, Stream};
use crate::plan::Step;
use crate::record::{Evidence, Finding, LimitOutcome, SegmentStop, Table, Verdict, WarningCode};
use crate::stats::{Metric, Period, Totals};
use crate::units::{Nanos, Percent, show, text};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// A limit on one metric.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bound {
    /// `None` for all the I/Os.
    pub operation: Option<Operation>,
    pub metric: Metric,
    pub limit: f64,
}

impl Bound {
    /// From `p99.9` or `read.p99`, and a value.
    pub fn parse(name: &str, value: &str) -> Result<Self> {
        let (first, rest) = name.split_once(['.', '_']).unwrap_or_default();
        let operation = Operation::named(&text::word(first));
        let metric = Metric::parse(if operation.is_some() { rest } else { name })?;
        Ok(Self { operation, metric, limit: metric.parse_value(value)? })
    }

    pub(super) fn title(&self) -> String {
        match self.operation {
            Some(operation) => format!("{} {}", operation.name(), self.metric.title()),
            None => self.metric.title().into(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    pub at_most: Vec<Bound>,
    pub at_least: Vec<Bound>,
    /// Fewer than this share of I/Os may take this long or longer.
    pub over: Vec<(Nanos, Percent)>,
    /// Judged in every full period, and not over the whole step.
    pub every: Option<Nanos>,
    /// A step with one of these warnings is not judged.
    pub unless: Vec<WarningCode>,
    /// The plan's own words for a pass, and for a failure.
    pub then: Option<String>,
    pub otherwise: Option<String>,
}

/// One limit applied to one stretch.
#[derive(Clone)]
pub(super) struct LimitCheck {
    pub title: String,
    /// `None` for a share of the I/Os.
    metric: Option<Metric>,
    bound: f64,
    is_ceiling: bool,
    limit: String,
    pub value: Option<f64>,
    pub passed: bool,
}

impl LimitCheck {
    fn shown(&self) -> String {
        LimitOutcome::show(self.metric, self.value)
    }

    pub fn describe(&self) -> String {
        format!("{} is {}, and must be {}", self.title, self.shown(), self.limit)
    }

    pub fn is_worse_than(&self, other: Option<f64>) -> bool {
        match (self.value, other) {
            (Some(own), Some(other)) if self.is_ceiling => own > other,
            (Some(own), Some(other)) => own < other,
            (own, _) => own.is_some(),
        }
    }

    pub fn outcome(&self, worst: Option<f64>, verdict: Verdict) -> LimitOutcome {
        LimitOutcome {
            name: self.title.clone(),
            metric: self.metric,
            limit: self.bound,
            stated: self.limit.clone(),
            worst,
            verdict,
            periods: Vec::new(),
        }
    }
}

/// A part of a step over which the limits must hold.
struct Stretch {
    name: String,
    /// Of the stream that is judged, or of all.
    totals: Totals,
    missed_rate: Option<String>,
    kind: StretchKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StretchKind {
    Step,
    Period,
    /// What the whole periods leave out, together with enough before it to judge.
    Ending,
}

impl Limits {
    pub fn is_empty(&self) -> bool {
        self.at_most.is_empty() && self.at_least.is_empty() && self.over.is_empty()
    }

    pub(super) fn checks(&self, totals: &Totals) -> Vec<LimitCheck> {
        let bound = |bound: &Bound, is_ceiling: bool| {
            let Bound { operation, metric, limit } = *bound;
            let value = match operation {
                Some(operation) => metric.of(&totals.of_operation(operation)),
                None => metric.of(totals),
            };
            LimitCheck {
                title: bound.title(),
                metric: Some(metric),
                bound: limit,
                is_ceiling,
                limit: format!("at {} {}", if is_ceiling { "most" } else { "least" }, metric.show(limit)),
                value,
                passed: value.is_some_and(|value| if is_ceiling { value <= limit } else { value >= limit }),
            }
        };
        let latency = totals.all().combined().latency;
        let share = |&(time, limit): &(Nanos, Percent)| {
            let value = latency.share_over(time).map(|share| share * 100.0);
            LimitCheck {
                title: format!("over {time}"),
                metric: None,
                bound: limit.0,
                is_ceiling: true,
                limit: format!("under {limit}"),
                value,
                passed: value.is_some_and(|pct| pct < limit.0),
            }
        };
        let bounds =
            self.at_most.iter().map(|b| bound(b, true)).chain(self.at_least.iter().map(|b| bound(b, false)));
        bounds.chain(self.over.iter().map(share)).collect()
    }

    /// Refuses a limit that this step could never measure, since it could not pass whatever the drive did.
    pub(super) fn check(&self, step: &Step, streams: &[&Stream], geometry: &Geometry) -> Result<()> {
        let time = self.every.or(step.known_duration(geometry));
        let most_ios = |stream: &&Stream| {
            let paced = stream.rate_iops().zip(time).map(|(iops, time)| (iops * time.as_secs()).ceil());
            let counted = stream
                .amount_bytes(geometry)
                .map(|bytes| (bytes.0 as f64 / stream.mean_block_bytes()).ceil());
            paced.into_iter().chain(counted).fold(f64::INFINITY, f64::min)
        };
        for Bound { operation, metric, .. } in self.at_most.iter().chain(&self.at_least) {
            let mut ios = 0.0;
            for stream in streams.iter().filter(|stream| operation.is_none_or(|each| stream.does(each))) {
                ios +=
                    (most_ios(stream) * operation.map_or(1.0, |each| stream.share(each).fraction())).ceil();
            }
            if let Some(operation) = operation {
                let name = operation.name();
                ensure!(
                    ios > 0.0,
                    "there is a limit on {name}s, and this step does none; narrow the finding with \"at\""
                );
                ensure!(
                    ![Metric::FlushP99, Metric::Watts].contains(metric),
                    "{} does not belong to {name}s; leave out \"{name}.\"",
                    metric.name()
                );
            }
            if !metric.is_latency() {
                continue;
            }
            let name = metric.name();
            let least = metric.least_samples();
            ensure!(
                *metric != Metric::ResponseP99 || streams.iter().any(|stream| stream.is_paced()),
                "the limit on {name} needs a rate"
            );
            ensure!(
                *metric != Metric::FlushP99 || streams.iter().any(|stream| stream.flushes()),
                "the limit on {name} needs fdatasync or fsync"
            );
            ensure!(
                ios >= least as f64,
                "the limit on {name} needs {}, and there would be only {ios}; run it for longer, or limit a lower percentile",
                show::plural(least, "I/O")
            );
        }
        Ok(())
    }

    /// `stream` is the one that is judged, if it is not all of them.
    fn stretches(&self, point: &StepResult, stream: Option<usize>) -> Vec<Stretch> {
        let whole_step = |kind| {
            let totals = stream.map_or_else(|| point.totals.clone(), |index| point.totals_of(index));
            Stretch { name: point.name(), totals, missed_rate: None, kind }
        };
        let Some(series) = point.periods.iter().find(|series| Some(series.length) == self.every) else {
            let mut stretches = vec![whole_step(StretchKind::Step)];
            if point.step.until_steady
                && let Some(steady) = &point.stretch
            {
                // Its time before the cliff must not carry a step whose steady figures fall short.
                let totals = stream.map_or_else(|| steady.clone(), |index| steady.over_own_time(index));
                let name = format!("{}, once steady", point.name());
                stretches.push(Stretch { name, totals, missed_rate: None, kind: StretchKind::Ending });
            }
            return stretches;
        };
        let ran_through =
            |period: &Period| stream.is_none_or(|index| !period.absent_streams.contains(&index));
        let totals_in =
            |period: &Period| stream.map_or_else(|| period.totals.clone(), |index| period.totals.only(index));
        let unit = if series.length == Nanos::secs(3600) { "hour" } else { "period" };
        let mut stretches = Vec::new();
        for (number, period) in (1..).zip(&series.whole) {
            if ran_through(period) {
                let missed_rate = point.missed_rate_in(period);
                let name = format!("{unit} {number}");
                stretches.push(Stretch {
                    name,
                    totals: totals_in(period),
                    missed_rate,
                    kind: StretchKind::Period,
                });
            }
        }
        if stretches.is_empty() {
            return vec![whole_step(StretchKind::Step)];
        }
        if stream.is_some_and(|index| point.step.streams[index].delay.is_some()) {
            // The period in which it began has no row of its own.
            stretches.push(whole_step(StretchKind::Ending));
        }
        for ending in &series.endings {
            stretches.push(if ran_through(ending) {
                let name = format!("the last {unit}, to the end of the step");
                Stretch { name, totals: totals_in(ending), missed_rate: None, kind: StretchKind::Ending }
            } else {
                whole_step(StretchKind::Ending)
            });
        }
        stretches
    }

    fn weigh_stretch(&self, point: &StepResult, stretch: &Stretch) -> (Vec<LimitCheck>, Evidence) {
        let checks = self.checks(&stretch.totals);
        let mut evidence = Evidence::default();
        for check in &checks {
            if check.passed {
                evidence.met();
            } else if check.value.is_some() {
                evidence.fail(format!("{}: {}", stretch.name, check.describe()));
            } else {
                let LimitCheck { title, limit, .. } = check;
                evidence.gap(format!("{}: {title} could not be measured, and must be {limit}", stretch.name));
            }
        }
        if let Some(missed) = &stretch.missed_rate {
            evidence.fail(format!("{}: {missed}", stretch.name));
        }
        if stretch.kind != StretchKind::Period && point.stop.is_cut_short() {
            // The rest of the stretch might have made up for it.
            evidence.doubt(format!("{} was cut short", point.name()));
        }
        (checks, evidence)
    }

    /// The stretches that are worth a row. An ending is one only where it says more than the periods do.
    fn rows(&self, point: &StepResult, stream: Option<usize>) -> Vec<(String, Vec<LimitCheck>, Evidence)> {
        let mut rows = Vec::new();
        let mut worst = Verdict::Pass;
        for stretch in self.stretches(point, stream) {
            let (checks, evidence) = self.weigh_stretch(point, &stretch);
            if stretch.kind == StretchKind::Ending && evidence.verdict() <= worst {
                continue;
            }
            worst = worst.max(evidence.verdict());
            rows.push((stretch.name, checks, evidence));
        }
        rows
    }

    /// All the evidence on one step. A limit holds only at the load that was asked, so every stream's rate counts.
    pub(super) fn weigh(&self, point: &StepResult, stream: Option<usize>) -> Evidence {
        let name = point.name();
        let mut evidence = Evidence::default();
        let missed = point.missed_rate().map(|missed| format!("{name}: {missed}"));
        // A backlog ended the step, so it comes first; a rate that was only missed comes after the limits.
        let (before, after) =
            if point.stop == SegmentStop::Backlog { (missed, None) } else { (None, missed) };
        if let Some(backlog) = before {
            evidence.fail(backlog);
        }
        for (_, _, of_row) in self.rows(point, stream) {
            evidence.add(of_row);
        }
        if let Some(missed) = after {
            evidence.fail(missed);
        }
        let stopped = point.host_stopped;
        let stop_matters = evidence.verdict() != Verdict::Pass || point.is_spoiled_by_host();
        if stopped > Nanos::ZERO && stop_matters {
            evidence.doubt(format!("{name}: the host kept iodyno from running for {stopped}"));
        }
        if point.warnings.contains(&WarningCode::HostBusy) {
            evidence.qualify_failures("while the host was busy, which may be the cause");
        }
        if point.warnings.contains(&WarningCode::Unwritten) {
            evidence.gap(format!("{name}: the blocks read seem never to have been written"));
        }
        if let Some(code) = self.unless.iter().find(|code| point.warnings.contains(code)) {
            evidence.doubt(format!("{name} has the warning {code}, so its figures may not be the drive's"));
        }
        let errors = point.totals.sum(|tally| tally.errors);
        if errors > 0 {
            evidence.fail(format!("{name}: {} failed", show::plural(errors, "I/O")));
        }
        evidence
    }

    /// Each limit at its worst over one step.
    pub(super) fn worst_checks(&self, point: &StepResult, stream: Option<usize>) -> Vec<LimitCheck> {
        let mut worst = self.checks(&Totals::default());
        for check in &mut worst {
            check.value = None;
        }
        for stretch in self.stretches(point, stream) {
            keep_worse(&mut worst, self.checks(&stretch.totals));
        }
        worst
    }

    /// `verdict` is that of all the limits together, which may rest on more than their figures.
    fn outcomes(&self, points: &[(&StepResult, Option<usize>)], verdict: Verdict) -> Vec<LimitOutcome> {
        let mut worst = self.checks(&Totals::default());
        let mut periods = vec![Vec::new(); worst.len()];
        for check in &mut worst {
            check.value = None;
        }
        for &(point, stream) in points {
            keep_worse(&mut worst, self.worst_checks(point, stream));
            for stretch in
                self.stretches(point, stream).iter().filter(|each| each.kind == StretchKind::Period)
            {
                for (values, check) in periods.iter_mut().zip(self.checks(&stretch.totals)) {
                    values.push(check.value);
                }
            }
        }
        let is_broken = |check: &LimitCheck| check.value.is_some() && !check.passed;
        let is_explained =
            verdict == Verdict::Pass || (verdict == Verdict::Fail && worst.iter().any(is_broken));
        let mut outcomes = Vec::new();
        for (check, periods) in worst.iter().zip(periods) {
            let own = match check.value {
                Some(_) if is_explained && check.passed => Verdict::Pass,
                Some(_) if is_explained => Verdict::Fail,
                _ => Verdict::NotJudged,
            };
            outcomes.push(LimitOutcome { periods, ..check.outcome(check.value, own) });
        }
        outcomes
    }

    /// Each point comes with the one stream that is judged, if it is not all of them.
    pub(super) fn judge(&self, points: &[(&StepResult, Option<usize>)], missing: Evidence) -> Finding {
        let limits = self.checks(&Totals::default());
        let titles = limits.iter().map(|check| check.title.as_str());
        let mut table = Table::new([""].into_iter().chain(titles).chain(["result"]));
        let mut rows = Vec::new();
        let mut evidence = Evidence::default();
        for &(point, stream) in points {
            let of_point = self.weigh(point, stream);
            let of_rows = self.rows(point, stream);
            let is_whole_step = of_rows.len() == 1;
            for (name, checks, of_row) in of_rows {
                let verdict =
                    if is_whole_step { of_point.verdict() } else { of_row.verdict().min(of_point.verdict()) };
                let values: Vec<Option<f64>> = checks.iter().map(|check| check.value).collect();
                let passed = verdict == Verdict::Pass;
                rows.push(
                    serde_json::json!({"name": name, "values": values, "passed": passed, "verdict": verdict}),
                );
                let mut cells = vec![name];
                cells.extend(checks.iter().map(LimitCheck::shown));
                cells.push(if passed { "pass" } else { verdict.word() }.into());
                table.rows.push(cells);
            }
            evidence.add(of_point);
        }
        evidence.add(missing);
        let stated = limits.iter().map(|check| check.limit.as_str());
        table.rows.push(["limit"].into_iter().chain(stated).chain([""]).map(String::from).collect());
        let reason = evidence.reason().unwrap_or_default();
        let limits = self.outcomes(points, evidence.verdict());
        let message = match evidence.verdict() {
            Verdict::Pass => {
                let lead = self.then.as_deref().unwrap_or("within every limit");
                format!("{lead}: {}", describe_outcomes(&limits, rows.len() > 1))
            }
            Verdict::NotJudged => reason,
            Verdict::Fail => format!("{}: {reason}", self.otherwise.as_deref().unwrap_or("failed")),
        };
        Finding { table: Some(table), limits, ..Finding::new("limits", message) }
            .judged(&evidence)
            .with("rows", rows)
    }
}

fn keep_worse(worst: &mut [LimitCheck], checks: Vec<LimitCheck>) {
    for (worst, check) in worst.iter_mut().zip(checks) {
        if check.is_worse_than(worst.value) {
            *worst = check;
        }
    }
}

/// `p99 is 412 µs (at most 1.00 ms)`, for each limit.
pub(super) fn describe_outcomes(outcomes: &[LimitOutcome], is_of_several: bool) -> String {
    let at_worst = if is_of_several { " at worst" } else { "" };
    let describe =
        |each: &LimitOutcome| format!("{} is {}{at_worst} ({})", each.name, each.show_worst(), each.stated);
    outcomes.iter().map(describe).collect::<Vec<_>>().join(", ")
}
