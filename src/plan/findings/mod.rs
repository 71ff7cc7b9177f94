//! What plans conclude from their steps' results.
//!
//! A [`FindingSpec`] is a question that a step group asks. [`curves`] answers those about the shape of a sweep,
//! [`power`] the one about power states, and [`answers`] those that end in a sentence.
//! [`limits`], [`surface`] and [`verdicts`] answer those that pass or fail a drive, each by gathering [`Evidence`].
//! [`required`] holds every step of a run to the same limits, whether or not it has a plan.

mod answers;
mod curves;
mod limits;
mod power;
mod required;
mod result;
mod surface;
mod verdicts;

pub use answers::{AnswerSpec, FigureSpec, Pick};
pub use limits::{Bound, Limits};
pub use required::{Requirement, RequirementJudge};
pub use result::{SegmentResult, StepResult, StreamRun, merged, runs_folded};
pub use verdicts::{DriveEvidence, IntegrityCounts, integrity, rounds, steadiness};

use super::Step;
use crate::load::{Geometry, Stream};
use crate::nvme::pages::PowerState;
use crate::record::{Evidence, Finding, WarningCode};
use crate::stats::Metric;
use crate::units::{Nanos, Percent};
use anyhow::Result;
use serde::{Deserialize, Serialize};

/// Settings, or a label, that a step must have. With none, it takes every step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepSelector(pub Vec<(String, String)>);

impl StepSelector {
    pub fn matches(&self, step: &Step) -> bool {
        self.0.iter().all(|(key, value)| match key.as_str() {
            "label" => {
                let names: Vec<&str> = step.streams.iter().map(|stream| stream.name.as_str()).collect();
                let goes_by_names = step.label.is_none() && names.len() > 1;
                step.label().eq_ignore_ascii_case(value)
                    || (goes_by_names && names.join(" + ").eq_ignore_ascii_case(value))
            }
            "power_state" => {
                PowerState::parse_number(value).is_ok_and(|number| step.power_state_number() == Some(number))
            }
            _ => step.streams.iter().any(|stream| stream.has_setting(key, value)),
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RatioSpec {
    pub metric: Metric,
    pub of: StepSelector,
    pub to: StepSelector,
    pub above: Option<f64>,
    pub then: String,
    pub otherwise: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FindingKind {
    Table(Vec<Metric>),
    /// With a row for each label, and its reads beside its writes.
    ReadsAndWrites(Vec<Metric>),
    Answer(AnswerSpec),
    Fastest,
    Grid(Metric),
    Knee(Percent),
    HighestRate,
    Limits(Limits),
    Ratio(RatioSpec),
    Cliff,
    PowerStates,
    Surface,
    Integrity,
    Health,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindingSpec {
    /// Its `kind` in JSON.
    pub name: String,
    pub title: Option<String>,
    pub at: StepSelector,
    pub stream: Option<String>,
    pub kind: FindingKind,
}

impl FindingSpec {
    /// Whether it passes or fails the drive.
    pub fn is_verdict(&self) -> bool {
        match self.kind {
            FindingKind::Limits(_) | FindingKind::Surface | FindingKind::Integrity | FindingKind::Health => {
                true
            }
            FindingKind::Table(_)
            | FindingKind::ReadsAndWrites(_)
            | FindingKind::Answer(_)
            | FindingKind::Fastest
            | FindingKind::Grid(_)
            | FindingKind::Knee(_)
            | FindingKind::HighestRate
            | FindingKind::Ratio(_)
            | FindingKind::PowerStates
            | FindingKind::Cliff => false,
        }
    }

    /// The length of the periods that it needs a step's figures cut into.
    pub fn period(&self) -> Option<Nanos> {
        if let FindingKind::Limits(limits) = &self.kind { limits.every } else { None }
    }

    /// The fewest that a step needs for it to be answered.
    pub fn least_ios(&self) -> u64 {
        let FindingKind::Limits(limits) = &self.kind else { return 1 };
        limits
            .at_most
            .iter()
            .chain(&limits.at_least)
            .map(|bound| bound.metric.least_samples())
            .max()
            .unwrap_or(1)
    }

    pub fn shorten(&mut self, by: f64) {
        if let FindingKind::Limits(Limits { every: Some(every), .. }) = &mut self.kind {
            *every = every.scaled(1.0 / by).max(Nanos::millis(1));
        }
    }

    /// Refuses a question that this step could never answer.
    pub fn check(&self, step: &Step, geometry: &Geometry) -> Result<()> {
        let FindingKind::Limits(limits) = &self.kind else { return Ok(()) };
        let named = |stream: &&Stream| self.stream.as_ref().is_none_or(|name| *name == stream.name);
        let streams: Vec<&Stream> = step.streams.iter().filter(named).collect();
        if streams.is_empty() || !self.at.matches(step) {
            Ok(())
        } else {
            limits.check(step, &streams, geometry)
        }
    }

    /// Whether it is about this step.
    fn covers(&self, step: &Step) -> bool {
        let has_stream = self.stream.is_none() || self.stream_index(step).is_some();
        step.action.is_measured() && self.at.matches(step) && has_stream
    }

    fn stream_index(&self, step: &Step) -> Option<usize> {
        let name = self.stream.as_ref()?;
        step.streams.iter().position(|stream| stream.name == *name)
    }

    /// How one result stands against its limits, if it has any.
    pub fn weigh(&self, result: &StepResult) -> Option<Evidence> {
        let FindingKind::Limits(limits) = &self.kind else { return None };
        self.covers(&result.step).then(|| limits.weigh(result, self.stream_index(&result.step)))
    }

    /// `unrun` are the group's steps that were to run and did not. `missing` says why else the results fall short
    /// of what the group asked.
    pub fn answer(
        &self,
        results: &[StepResult],
        unrun: &[Step],
        missing: Option<&str>,
        drive: &DriveEvidence,
    ) -> Vec<Finding> {
        let covered: Vec<&StepResult> = results.iter().filter(|result| self.covers(&result.step)).collect();
        let mut evidence = Evidence::default();
        if let Some(why) = missing {
            evidence.gap(why);
        }
        if let Some(step) = unrun.iter().find(|step| self.covers(step)) {
            evidence.gap(format!("\"{}\" was not run", step.label()));
        }
        let reads_nothing = covered.iter().any(|result| result.warnings.contains(&WarningCode::Unwritten));
        let invalid_since = if matches!(self.kind, FindingKind::Surface) {
            None
        } else if reads_nothing {
            Some("the blocks read seem never to have been written")
        } else if covered.iter().any(|result| result.is_spoiled_by_host()) {
            Some("the host kept iodyno from running for a part of it")
        } else {
            None
        };
        let mut points = Vec::new();
        for result in &covered {
            // A cliff lies before the steady stretch.
            let result =
                if matches!(self.kind, FindingKind::Cliff) { (*result).clone() } else { result.quoted() };
            points.push(match self.stream_index(&result.step) {
                Some(index) => result.only(index),
                None => result,
            });
        }
        let mut findings = match &self.kind {
            FindingKind::Integrity => {
                if drive.integrity.has_unread_writes {
                    evidence.gap("some verified writes were never read; add read_back = true");
                }
                vec![verdicts::integrity(drive, evidence)]
            }
            FindingKind::Surface => vec![surface::surface(&covered, evidence)],
            FindingKind::Health => vec![verdicts::health(drive, evidence)],
            FindingKind::Limits(limits) => {
                let points: Vec<_> =
                    covered.iter().map(|each| (*each, self.stream_index(&each.step))).collect();
                vec![limits.judge(&points, evidence)]
            }
            _ if points.is_empty() => Vec::new(),
            FindingKind::Table(metrics) => vec![curves::table(&points, metrics)],
            FindingKind::ReadsAndWrites(metrics) => vec![curves::reads_and_writes(&points, metrics)],
            FindingKind::Answer(answer) => vec![answers::answer(&points, answer)],
            FindingKind::Fastest => vec![answers::fastest(&points)],
            FindingKind::Grid(metric) => {
                let missed: Vec<bool> = covered.iter().map(|result| result.missed_rate().is_some()).collect();
                curves::grids(&points, &missed, *metric)
            }
            FindingKind::Knee(within) => curves::knees(&points, *within),
            FindingKind::HighestRate => vec![curves::highest_rate(&points)],
            FindingKind::Ratio(ratio) => vec![curves::ratio(&points, ratio)],
            FindingKind::PowerStates => vec![power::power_states(&points)],
            FindingKind::Cliff => points.iter().map(verdicts::cliff).collect(),
        };
        let early_end =
            covered.iter().find_map(|result| result.describe_early_end(self.stream_index(&result.step)?));
        for finding in &mut findings {
            finding.kind.clone_from(&self.name);
            if let Some(title) = &self.title {
                finding.message = format!("{title}: {}", finding.message);
                if let [only] = finding.limits.as_mut_slice() {
                    only.name.clone_from(title);
                }
            }
            if self.stream.is_some()
                && let Some(words) = &early_end
            {
                finding.message += &format!("; but {words}");
            }
            // A verdict has weighed this already.
            if let Some(why) = invalid_since
                && !self.is_verdict()
            {
                finding.message = format!("Invalid, since {why}. {}", finding.message);
                finding.figures.clear();
            }
            if let Some(stream) = &self.stream {
                finding.data.insert("stream".into(), stream.as_str().into());
            }
            finding.data.insert("valid".into(), invalid_since.is_none().into());
        }
        findings
    }
}
