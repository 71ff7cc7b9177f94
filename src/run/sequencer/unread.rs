//! Verified writes that have not been read back. Nothing else may write over them first, or damage would go unseen.

use super::step::StepProgress;
use super::{ReadBack, SegmentRole, SegmentSpec};
use crate::engine::ResumePoint;
use crate::plan::Step;
use crate::record::{PlanPosition, Purpose, SegmentKind, StepId};
use crate::steady::SteadyRule;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnreadWrites {
    /// The step that wrote last, and its [`StepProgress::origin`].
    pub step: StepId,
    pub origin: StepId,
    pub place: Option<PlanPosition>,
    /// Otherwise they are a warm-up's, which its step writes over as a later pass would.
    pub are_measured: bool,
    /// The part that is being read, and how far that has got.
    pub reading: Option<(Box<ReadBack>, ResumePoint)>,
    pub has_begun_reading: bool,
}

impl UnreadWrites {
    /// Whether they must be read before `next`, which is a segment of `step`.
    pub fn go_before(&self, step: &StepProgress, next: &SegmentSpec) -> bool {
        if step.origin < self.origin {
            // The dials have been handed back.
            return true;
        }
        if step.origin > self.origin {
            return next.step.intent().is_some();
        }
        let goes_on_after_them = next.role == SegmentRole::Measured && !next.resume.verified_steps.is_empty();
        self.has_begun_reading || (next.step.intent().is_some() && self.are_measured && !goes_on_after_them)
    }

    /// `None` until it is known what to read.
    pub fn segment(&self) -> Option<SegmentSpec> {
        let (read_back, resume) = self.reading.as_ref()?;
        let mut step = Step::new(SegmentKind::Load, vec![read_back.stream.clone()], SteadyRule::default());
        step.label = Some("read back".into());
        Some(SegmentSpec {
            place: self.place.clone(),
            retrace: read_back.blocks.clone(),
            resume: resume.clone(),
            ..SegmentSpec::new(SegmentRole::ReadBack, step, self.step, Purpose::ReadBack)
        })
    }
}
