//! What plans conclude from their steps' results.

mod curves;
mod limits;
mod verdicts;

pub use limits::Limits;
pub use verdicts::{integrity, rounds, steadiness};

use super::Step;
use crate::load::{self, Geometry, Stream};
use crate::record::{Action, Code, Finding, Stop};
use crate::stats::{Metric, Tally, Totals};
use crate::steady::{Cliff, Judge};
use crate::units::{Nanos, Percent, show};
use anyhow::Result;
use std::collections::BTreeSet;

/// The share of a rate that must be achieved for it to count as held.
const HELD: f64 = 0.99;

/// A step's result, over all its segments.
#[derive(Clone, Debug)]
pub struct Measured {
    pub step: Step,
    pub totals: Totals,
    /// Whole periods only.
    pub periods: Vec<Totals>,
    pub stop: Stop,
    pub warnings: BTreeSet<Code>,
    pub judge: Option<Judge>,
    pub cliff: Option<Cliff>,
}

impl Measured {
    pub fn new(step: Step) -> Self {
        let (totals, warnings) = (Totals::default(), BTreeSet::new());
        Self { step, totals, periods: Vec::new(), stop: Stop::Finished, warnings, judge: None, cliff: None }
    }

    /// Why its rates do not count as held, if they do not.
    pub fn shortfall(&self) -> Option<String> {
        if self.stop == Stop::Backlog {
            return Some(format!("it fell {} behind its rate", self.step.max_backlog.unwrap_or_default()));
        }
        let rated = self.step.streams.iter().any(|stream| stream.rate.is_some());
        if self.warnings.contains(&Code::BehindRate) {
            let asked: f64 = self.step.streams.iter().filter_map(Stream::rate_iops).sum();
            let achieved = self
                .step
                .streams
                .iter()
                .zip(&self.totals.streams)
                .filter(|(stream, _)| stream.rate.is_some());
            let share = self.totals.per_second(achieved.map(|(_, tally)| tally.ios()).sum()) / asked;
            return Some(if share < HELD {
                format!("it reached {} of its rate", show::percent(share))
            } else {
                "a stream fell behind its rate".into()
            });
        }
        (rated && self.warnings.contains(&Code::CpuBound)).then(|| "the load generator was out of CPU".into())
    }

    /// What tells it from the other points of its table.
    fn name(&self) -> String {
        match (&self.step.label, self.step.streams.as_slice()) {
            (Some(label), [_, _, ..]) => self
                .step
                .sweep
                .iter()
                .fold(label.clone(), |name, (dial, value)| format!("{name} {dial} {value}")),
            (_, []) => self.step.label(),
            (_, streams) => load::describe(streams),
        }
    }

    /// As if it had only the named stream.
    fn narrowed(&self, stream: Option<&str>) -> Self {
        let Some(index) = self.step.streams.iter().position(|s| Some(s.name.as_str()) == stream) else {
            return self.clone();
        };
        let periods = self.periods.iter().map(|period| period.only(index)).collect();
        Self { totals: self.totals.only(index), periods, ..self.clone() }
    }
}

/// Each step's results over several rounds.
pub fn merged(rounds: &[Vec<Measured>]) -> Vec<Measured> {
    let mut merged = rounds.first().cloned().unwrap_or_default();
    for (sum, more) in rounds.iter().skip(1).flat_map(|round| round.iter().enumerate()) {
        let sum = &mut merged[sum];
        sum.totals.merge(&more.totals);
        sum.periods.extend_from_slice(&more.periods);
        sum.warnings.extend(&more.warnings);
        sum.stop = if sum.stop == Stop::Finished { more.stop } else { sum.stop };
    }
    merged
}

/// What the whole run has seen of the drive so far.
#[derive(Clone, Debug, Default)]
pub struct DriveRecord {
    pub errors: u64,
    pub read_bytes: u64,
    pub verified_bytes: u64,
    pub bad_blocks: u64,
    /// The first bad blocks: what was wrong, and at which byte.
    pub damage: Vec<(&'static str, u64)>,
    /// `None` where SMART cannot be read.
    pub new_media_errors: Option<u64>,
    pub critical_warning: u8,
}

impl DriveRecord {
    pub fn count(&mut self, tally: &Tally, verifying: bool) {
        self.errors += tally.errors;
        self.read_bytes += if verifying { tally.read.bytes } else { 0 };
        self.verified_bytes += tally.verified_bytes;
        self.bad_blocks += tally.bad_blocks;
    }
}

/// Settings, or a label, that a step must have. With none, it takes every step.
#[derive(Clone, Debug, Default)]
pub struct Selector(pub Vec<(String, String)>);

impl Selector {
    pub fn matches(&self, step: &Step) -> bool {
        self.0.iter().all(|(key, value)| {
            let has = |stream: &Stream| {
                let mut set = stream.clone();
                set.set(key, value).is_ok() && set.settings() == stream.settings()
            };
            if key == "label" {
                step.label().eq_ignore_ascii_case(value)
            } else {
                step.streams.iter().any(has)
            }
        })
    }
}

#[derive(Clone, Debug)]
pub struct Ratio {
    pub metric: Metric,
    pub of: Selector,
    pub to: Selector,
    pub above: Option<f64>,
    pub then: String,
    pub otherwise: String,
}

#[derive(Clone, Debug)]
pub enum Question {
    Table(Vec<Metric>),
    Grid(Metric),
    Knee(Percent),
    HighestRate,
    Limits(Limits),
    Ratio(Ratio),
    Cliff,
    Integrity,
    Health,
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub kind: String,
    pub title: Option<String>,
    pub at: Selector,
    pub stream: Option<String>,
    pub question: Question,
}

impl Ask {
    /// Whether it passes or fails the drive.
    pub fn is_verdict(&self) -> bool {
        matches!(self.question, Question::Limits(_) | Question::Integrity | Question::Health)
    }

    pub fn period(&self) -> Option<Nanos> {
        if let Question::Limits(limits) = &self.question { limits.every } else { None }
    }

    pub fn shorten(&mut self, by: f64) {
        if let Question::Limits(Limits { every: Some(every), .. }) = &mut self.question {
            *every = every.scaled(1.0 / by).max(Nanos::millis(1));
        }
    }

    /// Refuses a question that this step could never answer.
    pub fn check(&self, step: &Step, geometry: &Geometry) -> Result<()> {
        let Question::Limits(limits) = &self.question else { return Ok(()) };
        let named = |stream: &&Stream| self.stream.as_ref().is_none_or(|name| *name == stream.name);
        let streams: Vec<&Stream> = step.streams.iter().filter(named).collect();
        if streams.is_empty() || !self.at.matches(step) {
            Ok(())
        } else {
            limits.check(step, &streams, geometry)
        }
    }

    /// The first of its limits that a result breaks.
    pub fn failure(&self, result: &Measured) -> Option<String> {
        let Question::Limits(limits) = &self.question else { return None };
        limits.breaches(&result.narrowed(self.stream.as_deref())).into_iter().next()
    }

    pub fn answer(&self, results: &[Measured], drive: &DriveRecord) -> Vec<Finding> {
        let wanted = |result: &&Measured| {
            matches!(result.step.action, Action::Load | Action::Idle | Action::Fill)
                && self.at.matches(&result.step)
        };
        let points: Vec<Measured> =
            results.iter().filter(wanted).map(|r| r.narrowed(self.stream.as_deref())).collect();
        let findings = match &self.question {
            Question::Integrity => vec![verdicts::integrity(drive)],
            Question::Health => vec![verdicts::health(drive)],
            _ if points.is_empty() => Vec::new(),
            Question::Table(metrics) => vec![curves::table(&points, metrics)],
            Question::Grid(metric) => curves::grids(&points, *metric),
            Question::Knee(within) => curves::knees(&points, *within),
            Question::HighestRate => vec![curves::highest_rate(&points)],
            Question::Limits(limits) => vec![limits.judge(&points)],
            Question::Ratio(ratio) => vec![curves::ratio(&points, ratio)],
            Question::Cliff => points.iter().map(verdicts::cliff).collect(),
        };
        let reads_nothing = points.iter().any(|point| point.warnings.contains(&Code::Unwritten));
        let finish = |mut finding: Finding| {
            finding.kind.clone_from(&self.kind);
            if let Some(title) = &self.title {
                finding.message = format!("{title}: {}", finding.message);
            }
            if reads_nothing {
                finding.message =
                    format!("Invalid, since the blocks read were never written. {}", finding.message);
                finding.passed = finding.passed.map(|_| false);
            }
            finding.with("valid", !reads_nothing)
        };
        findings.into_iter().map(finish).collect()
    }
}
