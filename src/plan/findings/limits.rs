//! Pass or fail against stated limits.

use super::StepResult;
use crate::load::{Geometry, Operation, Stream};
use crate::plan::Step;
use crate::record::{Evidence, Finding, SegmentStop, Table, Verdict, WarningCode};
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

    fn title(&self) -> String {
        match self.operation {
            Some(operation) => format!("{} {}", operation.name(), self.metric.title()),
            None => self.metric.title().into(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub at_most: Vec<Bound>,
    pub at_least: Vec<Bound>,
    /// Fewer than this share of I/Os may take this long or longer.
    pub over: Vec<(Nanos, Percent)>,
    /// Judged in every full period, and not over the whole step.
    pub every: Option<Nanos>,
}

/// One limit applied to one stretch.
struct LimitCheck {
    title: String,
    limit: String,
    value: Option<f64>,
    shown: String,
    passed: bool,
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
    fn checks(&self, totals: &Totals) -> Vec<LimitCheck> {
        let bound = |bound: &Bound, most: bool| {
            let Bound { operation, metric, limit } = *bound;
            let value = match operation {
                Some(operation) => metric.of(&totals.of_operation(operation)),
                None => metric.of(totals),
            };
            let passed = value.is_some_and(|value| if most { value <= limit } else { value >= limit });
            let limit = format!("at {} {}", if most { "most" } else { "least" }, metric.show(limit));
            let shown = show::or_unknown(value, |value| metric.show(value));
            LimitCheck { title: bound.title(), limit, value, shown, passed }
        };
        let latency = totals.all().combined().latency;
        let share = |&(time, limit): &(Nanos, Percent)| {
            let value = latency.share_over(time).map(|share| share * 100.0);
            let shown = show::or_unknown(value, |pct| format!("{pct:.2}%"));
            let passed = value.is_some_and(|pct| pct < limit.0);
            LimitCheck {
                title: format!("over {time}"),
                limit: format!("under {limit}"),
                value,
                shown,
                passed,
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
            return vec![whole_step(StretchKind::Step)];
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
        for LimitCheck { title, limit, value, shown, passed } in &checks {
            if *passed {
                evidence.met();
            } else if value.is_some() {
                evidence.fail(format!("{}: {title} is {shown}, and must be {limit}", stretch.name));
            } else {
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
        let errors = point.totals.sum(|tally| tally.errors);
        if errors > 0 {
            evidence.fail(format!("{name}: {} failed", show::plural(errors, "I/O")));
        }
        evidence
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
                cells.extend(checks.into_iter().map(|check| check.shown));
                cells.push(if passed { "pass" } else { verdict.word() }.into());
                table.rows.push(cells);
            }
            evidence.add(of_point);
        }
        evidence.add(missing);
        let stated = limits.iter().map(|check| check.limit.as_str());
        table.rows.push(["limit"].into_iter().chain(stated).chain([""]).map(String::from).collect());
        let reason = evidence.reason().unwrap_or_default();
        let message = match evidence.verdict() {
            Verdict::Pass => "within every limit".into(),
            Verdict::NotJudged => reason,
            Verdict::Fail => format!("failed: {reason}"),
        };
        Finding { table: Some(table), ..Finding::new("limits", message) }.judged(&evidence).with("rows", rows)
    }
}
