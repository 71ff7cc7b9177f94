//! Steps that are not run, for whatever reason, and what a run then lacks.

use super::{Repetition, Step, StepGroup};
use crate::record::{Purpose, SegmentKind};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LeftOutSteps {
    pub steps: Vec<Step>,
    /// Words that follow a step's name.
    why: String,
    /// The kinds that they ask for by what they do, as a search does.
    pub verdicts: Vec<String>,
    /// `--require` is about them.
    pub are_measured: bool,
    /// The steps after them rest on them.
    pub are_needed: bool,
}

impl LeftOutSteps {
    pub fn of(group: &StepGroup, steps: Vec<Step>, flow: &Repetition, why: &str) -> Option<Self> {
        steps.first()?;

        let fills = steps.iter().any(|step| step.action == SegmentKind::Fill);
        Some(Self {
            why: why.into(),
            verdicts: super::group::verdicts_by_nature(&steps, flow).into_iter().map(Into::into).collect(),
            are_measured: group.purpose() == Purpose::Measure && steps.iter().any(Step::is_held_to_required),
            are_needed: group.precondition || fills || group.settles(&steps),
            steps,
        })
    }

    /// The drive is as they would have left it, or the user says so.
    pub fn needless(self) -> Self {
        Self { are_needed: false, ..self }
    }

    pub fn makes_difference(&self) -> bool {
        let may_be_peak = self.steps.iter().any(|step| step.label.is_some());
        self.are_measured || self.are_needed || may_be_peak || !self.verdicts.is_empty()
    }

    pub fn describe(&self) -> String {
        format!("\"{}\" {}", self.steps[0].label(), self.why)
    }
}
