//! Each step's result, as every other form quotes it.

use super::IoFiguresJson;
use crate::figures::StepFigures;
use crate::record::{Purpose, SegmentKind, SegmentStop, StepId};
use serde::Serialize;

#[derive(Serialize)]
pub struct StepJson<'a> {
    step: StepId,
    purpose: Purpose,
    label: &'a str,
    ended: Option<SegmentStop>,
    carried_load: bool,
    /// The time and the figures are then those of its steady stretch.
    settled: bool,
    duration_s: f64,
    #[serde(flatten)]
    figures: IoFiguresJson,
}

impl<'a> StepJson<'a> {
    pub fn of(step: &'a StepFigures) -> Self {
        let first = &step.first;
        Self {
            step: first.step,
            purpose: first.purpose,
            label: &first.label,
            ended: step.stop,
            carried_load: step.missed_load().is_none(),
            settled: step.settled().is_some(),
            duration_s: step.quoted().span.as_secs(),
            figures: IoFiguresJson::of(step.quoted(), &first.streams, first.action == SegmentKind::Watch),
        }
    }
}
