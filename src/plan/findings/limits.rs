//! Pass or fail against stated limits.

use super::Measured;
use crate::load::{Geometry, Stream};
use crate::plan::Step;
use crate::record::{Finding, Stop, Table};
use crate::stats::{Metric, Totals};
use crate::units::{Nanos, Percent, show};
use anyhow::{Result, ensure};

#[derive(Clone, Debug)]
pub struct Limits {
    pub at_most: Vec<(Metric, f64)>,
    pub at_least: Vec<(Metric, f64)>,
    /// Fewer than this share of I/Os may take this long or longer.
    pub over: Vec<(Nanos, Percent)>,
    /// Judged in every full period, and not over the whole step.
    pub every: Option<Nanos>,
}

/// One limit applied to one stretch.
struct Check {
    title: String,
    limit: String,
    value: Option<f64>,
    shown: String,
    passed: bool,
}

impl Limits {
    /// A figure that could not be measured has not met its limit.
    fn checks(&self, totals: &Totals) -> Vec<Check> {
        let bound = |&(metric, limit): &(Metric, f64), most: bool| {
            let value = metric.of(totals);
            let passed = value.is_some_and(|value| if most { value <= limit } else { value >= limit });
            let limit = format!("at {} {}", if most { "most" } else { "least" }, metric.show(limit));
            Check { title: metric.title().into(), limit, value, shown: metric.cell(totals), passed }
        };
        let latency = totals.all().both().latency;
        let share = |&(time, limit): &(Nanos, Percent)| {
            let value = latency.share_over(time).map(|share| share * 100.0);
            let (shown, passed) =
                (show::or_unknown(value, |pct| format!("{pct:.2}%")), value.is_some_and(|pct| pct < limit.0));
            Check { title: format!("over {time}"), limit: format!("under {limit}"), value, shown, passed }
        };
        let bounds =
            self.at_most.iter().map(|b| bound(b, true)).chain(self.at_least.iter().map(|b| bound(b, false)));
        bounds.chain(self.over.iter().map(share)).collect()
    }

    /// Refuses a limit that this step could never measure, since it would fail whatever the drive did.
    pub(super) fn check(&self, step: &Step, streams: &[&Stream], geometry: &Geometry) -> Result<()> {
        let time = self.every.or(step.known_duration(geometry));
        let most_ios = |stream: &&Stream| {
            let paced = stream.rate_iops().zip(time).map(|(iops, time)| (iops * time.as_secs()).ceil());
            let counted = stream
                .amount_bytes(geometry)
                .map(|bytes| (bytes.0 as f64 / stream.mean_block_bytes()).ceil());
            paced.into_iter().chain(counted).fold(f64::INFINITY, f64::min)
        };
        let ios: f64 = streams.iter().map(most_ios).sum();
        for (metric, _) in self.at_most.iter().chain(&self.at_least).filter(|(metric, _)| metric.is_latency())
        {
            let (name, least) = (metric.name(), metric.least_samples());
            ensure!(
                *metric != Metric::ResponseP99 || streams.iter().any(|stream| stream.rate.is_some()),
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

    fn stretches<'a>(&self, point: &'a Measured) -> Vec<(String, &'a Totals)> {
        let unit = if self.every == Some(Nanos::secs(3600)) { "hour" } else { "period" };
        match self.every {
            Some(_) if !point.periods.is_empty() => {
                (1..).zip(&point.periods).map(|(n, totals)| (format!("{unit} {n}"), totals)).collect()
            }
            _ => vec![(point.name(), &point.totals)],
        }
    }

    pub(super) fn breaches(&self, point: &Measured) -> Vec<String> {
        let mut breaches = Vec::new();
        for (name, totals) in self.stretches(point) {
            breaches.extend(self.checks(totals).into_iter().filter(|check| !check.passed).map(|check| {
                let value = if check.value.is_some() {
                    format!("is {}", check.shown)
                } else {
                    "could not be measured".into()
                };
                format!("{name}: {} {value}, and must be {}", check.title, check.limit)
            }));
        }
        breaches
    }

    pub(super) fn judge(&self, points: &[Measured]) -> Finding {
        let behind = points
            .iter()
            .filter(|point| point.stop == Stop::Backlog)
            .filter_map(|p| Some(format!("{}: {}", p.name(), p.shortfall()?)));
        let breaches: Vec<String> =
            behind.chain(points.iter().flat_map(|point| self.breaches(point))).collect();
        let limits = self.checks(&Totals::default());
        let mut table =
            Table::new([String::new()].into_iter().chain(limits.iter().map(|check| check.title.clone())));
        let mut rows = Vec::new();
        for (name, totals) in points.iter().flat_map(|point| self.stretches(point)) {
            let checks = self.checks(totals);
            let passed = checks.iter().all(|check| check.passed);
            rows.push(serde_json::json!({"name": name, "values": checks.iter().map(|c| c.value).collect::<Vec<_>>(), "passed": passed}));
            let cells =
                checks
                    .into_iter()
                    .map(|check| check.shown)
                    .chain([if passed { "pass" } else { "FAIL" }.into()]);
            table.rows.push([name].into_iter().chain(cells).collect());
        }
        table.columns.push("result".into());
        table.rows.push(
            ["limit".into()]
                .into_iter()
                .chain(limits.iter().map(|check| check.limit.clone()))
                .chain([String::new()])
                .collect(),
        );
        let cut_short = points.iter().any(|point| point.stop == Stop::Skipped || point.stop.is_abrupt());
        let message = match breaches.as_slice() {
            [] if cut_short => "within every limit so far, but cut short".into(),
            [] => "within every limit".into(),
            [only] => format!("failed: {only}"),
            [first, more @ ..] => format!("failed: {first} (and {} more)", more.len()),
        };
        let passed = Some(breaches.is_empty()).filter(|passed| !(*passed && cut_short));
        Finding { table: Some(table), passed, ..Finding::new("limits", message) }.with("rows", rows)
    }
}
