//! One `[[step]]` table of a plan: its steps, how they repeat, and the findings that it asks for.

use super::findings::{FindingKind, FindingSpec};
use super::left_out::LeftOutSteps;
use super::search::Search;
use super::step::Step;
use crate::load::{Metric, Stream};
use crate::record::{ChartSpec, Finding, Purpose, Quote, StepSelector};
use serde::{Deserialize, Serialize};

/// The kind of the verdict on a step that must settle.
pub(super) const STEADY: &str = "steady";

/// One `[[step]]` table, with its sweeps expanded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepGroup {
    /// The preset or file that it comes from. It is empty for flags.
    pub plan: String,
    pub(super) plan_title: String,
    pub(super) plan_purpose: String,
    /// File and line, for messages.
    pub origin: String,
    pub steps: Vec<Step>,
    pub flow: Repetition,
    pub(super) specs: Vec<FindingSpec>,
    /// `None` leaves them to [`super::charts`].
    pub(super) charts: Option<Vec<ChartSpec>>,
    /// Of a step's runs, only the fastest is quoted.
    pub(super) quotes_best: bool,
    pub precondition: bool,
    /// Done once for all the plans of a run that name it, until the next purge.
    pub(super) shared: Option<String>,
    /// It fills the drive as `--precondition` asks.
    pub is_fill_of_method: bool,
    /// `None` once it has been fitted.
    pub(super) only_if: Option<Condition>,
    /// These two are as it was written, and are known once it has been fitted.
    #[serde(default)]
    pub(super) is_unconditional: bool,
    #[serde(default)]
    pub(super) sweep_digest: u64,
    /// The question that stays open where writes are not allowed. Its verdicts are then not asked for.
    pub(super) otherwise: Option<String>,
    /// A point whose size runs past the end is left out, and not refused.
    pub(super) skips_large_sizes: bool,
    pub(super) prints_on_one_page: bool,
    /// A size that runs past the end of a device is cut there, and not refused.
    pub(super) cuts_sizes: bool,
    pub(super) small_blocks: SmallBlockPolicy,
    /// A sweep with no last value, which runs until its rates are not held.
    pub open_ended: bool,

    /// Its steps in states that the drive lacks are dropped, and not refused.
    pub(super) sweeps_all_power_states: bool,
    pub(super) stop_after_missed: Option<u32>,
    pub write_cache_off: bool,
    pub telemetry_off: bool,
    pub(super) departures: Vec<Finding>,
    /// It takes the place of a group, or of steps, that were dropped when the plan was fitted.
    pub(super) is_stand_in: bool,

    pub(super) left_out: Option<LeftOutSteps>,
}

impl StepGroup {
    pub fn plan_name(&self) -> Option<&str> {
        (!self.plan.is_empty()).then_some(&self.plan)
    }

    /// `--require` is about those that measure. A search's trials are meant to fail.
    pub(super) fn purpose(&self) -> Purpose {
        match self.flow {
            _ if self.precondition => Purpose::Precondition,
            Repetition::Search(_) => Purpose::Trial,
            _ => Purpose::Measure,
        }
    }

    pub(super) fn quote(&self) -> Quote {
        match self.flow {
            Repetition::UntilSteady { .. } => Quote::Window,
            _ if self.quotes_best => Quote::Best,
            _ => Quote::All,
        }
    }

    /// The kinds of finding by which it passes or fails a drive.
    pub(super) fn verdict_kinds(&self) -> Vec<&str> {
        let verdicts = self.specs.iter().filter(|spec| spec.is_verdict());
        let mut kinds: Vec<&str> = verdicts.map(|spec| spec.name.as_str()).collect();
        kinds.extend(verdicts_by_nature(&self.steps, &self.flow));
        kinds.extend(self.left_out.iter().flat_map(|left_out| &left_out.verdicts).map(String::as_str));
        kinds
    }

    /// Whether these of its steps go on until the drive is steady.
    pub(super) fn settles(&self, steps: &[Step]) -> bool {
        matches!(self.flow, Repetition::UntilSteady { .. }) || steps.iter().any(|step| step.until_steady)
    }

    /// How many times it must settle.
    pub(super) fn settling_count(&self) -> usize {
        let each_round = self.steps.iter().filter(|step| step.must_settle && step.until_steady).count();
        match self.flow {
            Repetition::UntilSteady { .. } => usize::from(self.steps.iter().any(|step| step.must_settle)),
            Repetition::Times(times) => each_round * times as usize,
            _ => each_round,
        }
    }

    pub fn streams(&self) -> Vec<Stream> {
        self.steps.iter().flat_map(|step| step.streams.clone()).collect()
    }

    /// A search has its rates for limits.
    pub(super) fn has_limits(&self) -> bool {
        matches!(self.flow, Repetition::Search(_))
            || self.specs.iter().any(|spec| matches!(spec.kind, FindingKind::Limits(_)))
    }

    pub(super) fn asks_health(&self) -> bool {
        self.specs.iter().any(|spec| matches!(spec.kind, FindingKind::Health | FindingKind::Logs { .. }))
    }
}

/// The kinds of verdict that steps ask for by what they do, with no finding.
pub(super) fn verdicts_by_nature(steps: &[Step], flow: &Repetition) -> Vec<&'static str> {
    let mut kinds = Vec::new();
    if matches!(flow, Repetition::Search(_)) && !steps.is_empty() {
        kinds.push("search");
    }
    let has_rounds = matches!(flow, Repetition::UntilSteady { .. });
    if steps.iter().any(|step| step.must_settle && (step.until_steady || has_rounds)) {
        kinds.push(STEADY);
    }
    if steps.iter().any(|step| step.is_of_fio && step.streams.iter().any(|stream| stream.hold.is_some())) {
        kinds.push("hold");
    }
    if steps.iter().any(Step::checks_data) {
        kinds.push("integrity");
    }
    kinds
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Repetition {
    #[default]
    Once,
    Times(u32),
    UntilSteady {
        tracks: Vec<(StepSelector, Metric)>,
        max_rounds: usize,
    },
    Search(Search),
}

/// A group that has one is left out unless it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Condition {
    Unwritten,
    /// It is where `--precondition` goes.
    Asked,
    NewFile,
    WritesAllowed,
}

/// What becomes of a block size under the target's sector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum SmallBlockPolicy {
    #[default]
    Refuse,
    Skip,
    RoundUp,
}
