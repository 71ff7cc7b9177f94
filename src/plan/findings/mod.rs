//! What plans conclude from their steps' results.
//!
//! A [`FindingSpec`] is a question that a step group asks. [`curves`] answers those about the shape of a sweep,
//! [`power`] the one about power states, and [`answers`] those that end in a sentence.
//! [`slc_cache`] and [`working_set`] find what a consumer drive hides.
//! [`limits`], [`surface`], [`logs`] and [`verdicts`] answer those that pass or fail a drive, each by gathering [`Evidence`].
//! [`settling`] says what a step came to that was to settle: on a steady state, or on the rate of a hold.

mod answers;
mod curves;
pub mod limits;
mod logs;
mod power;
mod result;
pub mod settling;
mod slc_cache;
mod standing;
mod stretches;
mod surface;
mod verdicts;
mod working_set;

pub use answers::{AnswerSpec, FigureSpec, Pick};
pub use limits::{LimitJudge, Limits};
pub use logs::DriveLogs;
pub use result::{Point, RESTED, SegmentResult, StepResult, UNWRITTEN};
pub use slc_cache::WriteLevels;
pub use verdicts::{DriveEvidence, IntegrityCounts, integrity};

use super::Step;
use crate::load::{Geometry, Limit, Metric};
use crate::record::{Evidence, Finding, Found, StepSelector};
use crate::units::{Nanos, Percent};
use anyhow::Result;
use serde::{Deserialize, Serialize};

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
    Logs {
        is_strict: bool,
    },
    SlcCache,
    WorkingSet,
    /// What is left open, since its step was not run.
    Open(String),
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
    pub fn of_limits(limits: Limits) -> Self {
        let at = StepSelector::default();
        Self { name: "limits".into(), title: None, at, stream: None, kind: FindingKind::Limits(limits) }
    }

    pub fn of_open_question(words: &str) -> Self {
        let kind = FindingKind::Open(words.into());
        Self { name: "open".into(), title: None, at: StepSelector::default(), stream: None, kind }
    }

    /// Whether it passes or fails the drive.
    pub fn is_verdict(&self) -> bool {
        use FindingKind::*;
        matches!(self.kind, Limits(_) | Surface | Integrity | Health | Logs { .. })
    }

    /// The length of the periods that it needs a step's figures cut into.
    pub fn period(&self) -> Option<Nanos> {
        if let FindingKind::Limits(limits) = &self.kind { limits.every } else { None }
    }

    /// The fewest that a step needs for it to be answered.
    pub fn least_ios(&self) -> u64 {
        let FindingKind::Limits(limits) = &self.kind else { return 1 };
        limits.list.iter().filter_map(Limit::metric).map(Metric::least_samples).max().unwrap_or(1)
    }

    pub fn shorten(&mut self, by: f64) {
        if let FindingKind::Limits(Limits { every: Some(every), .. }) = &mut self.kind {
            *every = every.scaled(1.0 / by).max(Nanos::millis(1));
        }
    }

    /// Refuses a question that these steps could never answer.
    pub fn check(&self, steps: &[Step], geometry: &Geometry) -> Result<()> {
        let FindingKind::Limits(limits) = &self.kind else { return Ok(()) };
        let covered: Vec<&Step> = steps.iter().filter(|step| self.covers(step)).collect();
        // Its steps may have been left out for this target, and it is then not judged.
        if covered.is_empty() {
            return Ok(());
        }
        for limit in &limits.list {
            let limit = Limit { stream: limit.stream.clone().or(self.stream.clone()), ..limit.clone() };
            limits::check(&limit, limits.every, &covered, geometry)?;
        }
        Ok(())
    }

    /// Whether it is about this step.
    pub fn covers(&self, step: &Step) -> bool {
        let has_stream = self.stream.as_ref().is_none_or(|name| step.place_of_stream(name).is_some());
        step.action.is_measured() && step.is_taken_by(&self.at) && has_stream
    }

    pub fn sets_limit_on(&self, step: &Step) -> bool {
        self.covers(step) && self.judge().count() > 0
    }

    /// It has no limits unless the finding has.
    pub fn judge(&self) -> LimitJudge {
        let FindingKind::Limits(limits) = &self.kind else { return LimitJudge::default() };
        LimitJudge::new(limits, self.stream.as_deref())
    }

    /// `judge` has been given the steps that it covers. `missing` is what they lack of what the group asked.
    pub fn answer(
        &self,
        points: &[Point<'_>],
        judge: LimitJudge,
        missing: Evidence,
        drive: &DriveEvidence,
        geometry: &Geometry,
    ) -> Vec<Finding> {
        let mut findings = match &self.kind {
            FindingKind::Integrity => vec![verdicts::asked_integrity(drive, missing)],
            FindingKind::Surface => vec![surface::surface(points, geometry, missing)],
            FindingKind::Health => vec![verdicts::health(drive, missing)],
            FindingKind::Logs { is_strict } => vec![logs::logs(drive, *is_strict, missing)],
            FindingKind::Open(words) => vec![Finding::new(Found::Open, words)],
            FindingKind::Limits(_) => vec![judge.finding(missing)],
            _ if points.is_empty() => Vec::new(),
            FindingKind::Table(metrics) => vec![curves::table(points, metrics, self.title.is_some())],
            FindingKind::ReadsAndWrites(metrics) => {
                vec![curves::reads_and_writes(points, metrics, self.title.is_some())]
            }
            FindingKind::Answer(answer) => vec![answers::answer(points, answer)],
            FindingKind::Fastest => vec![answers::fastest(points)],
            FindingKind::Grid(metric) => curves::grids(points, *metric),
            FindingKind::Knee(within) => curves::knees(points, *within),
            FindingKind::HighestRate => curves::highest_rates(points),
            FindingKind::Ratio(ratio) => vec![curves::ratio(points, ratio)],
            FindingKind::PowerStates => vec![power::power_states(points)],
            FindingKind::SlcCache => vec![slc_cache::slc_cache(points)],
            FindingKind::WorkingSet => vec![working_set::working_set(points, geometry)],
            FindingKind::Cliff => {
                points.iter().flat_map(|point| point.results).map(settling::cliff).collect()
            }
        };
        for finding in &mut findings {
            self.put_in_its_words(finding, points);
        }
        findings
    }

    /// Why the figures of these points may not be the drive's.
    fn why_invalid(&self, points: &[Point<'_>]) -> Option<&'static str> {
        let steps = || points.iter().flat_map(|point| &point.load.counted);
        if matches!(self.kind, FindingKind::Surface) {
            None
        } else if steps().any(|step| step.has_read_unwritten()) {
            Some(UNWRITTEN)
        } else if steps().any(|step| step.is_spoiled_by_host()) {
            Some("the host kept iodyno from running for a part of it")
        } else {
            None
        }
    }

    fn put_in_its_words(&self, finding: &mut Finding, points: &[Point<'_>]) {
        finding.kind.clone_from(&self.name);
        finding.stream.clone_from(&self.stream);
        if let Some(title) = &self.title {
            finding.message = if finding.message.is_empty() {
                title.clone()
            } else {
                format!("{title}: {}", finding.message)
            };
            if let Found::Limits { limits, .. } = &mut finding.found
                && let [only] = limits.as_mut_slice()
            {
                let name = std::mem::replace(&mut only.name, title.clone());
                only.on = only.metric.is_none_or(|metric| metric.title() != name).then_some(name);
            }
        }
        if let Some(words) = points.iter().find_map(Point::describe_early_end) {
            finding.message += &format!("; but {words}");
        }
        let why_invalid = self.why_invalid(points);
        finding.valid = Some(why_invalid.is_none());
        // A verdict has weighed this already.
        if let Some(why) = why_invalid
            && !self.is_verdict()
        {
            finding.message = format!("Invalid, since {why}. {}", finding.message);
            finding.figures.clear();
            finding.found.forget_conclusion();
        }
    }
}
