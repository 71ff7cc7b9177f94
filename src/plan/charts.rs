//! A group of steps as screens and reports are told of it.

use super::findings::FindingKind;
use super::{Repetition, Step, StepGroup, digests};
use crate::load::Geometry;
use crate::load::Metric::{Iops, P50, P99, P99_9};
use crate::record::{ChartSpec, ChartX, PlanTest, SegmentKind};

/// For a group that names none: the key that was swept last goes along the bottom.
fn usual_charts(group: &StepGroup) -> Vec<ChartSpec> {
    let loads: Vec<&Step> = group.steps.iter().filter(|step| step.action == SegmentKind::Load).collect();
    if group.precondition || loads.is_empty() {
        return Vec::new();
    }
    let swept = loads.iter().find_map(|step| step.sweep.last()).map(|(key, _)| key.as_str());
    if swept == Some("rate") || matches!(group.flow, Repetition::Search(_)) {
        return vec![ChartSpec::new(ChartX::Iops, &[P50, P99, P99_9])];
    }
    let seeks_cliff = group.specs.iter().any(|spec| matches!(spec.kind, FindingKind::Cliff));
    if let [only] = loads.as_slice()
        && (seeks_cliff || only.until_steady)
    {
        return vec![ChartSpec::new(ChartX::Time, &[Iops])];
    }
    let x = match swept {
        Some(key) => ChartX::Key(key.into()),
        None if loads.iter().any(|step| step.streams != loads[0].streams) => ChartX::Load,
        None => return vec![ChartSpec::new(ChartX::Percentile, &[])],
    };
    vec![ChartSpec::new(x.clone(), &[Iops]), ChartSpec::new(x, &[P99])]
}

pub(super) fn test_of(group: &StepGroup, block: usize, geometry: &Geometry) -> PlanTest {
    PlanTest {
        block,
        plan: group.plan.clone(),
        title: group.plan_title.clone(),
        purpose: group.plan_purpose.clone(),
        precondition: group.precondition,
        prints_on_one_page: group.prints_on_one_page,
        quote: group.quote(),
        chosen_from: digests::of_choices(group, geometry),
        is_unconditional: group.is_unconditional,
        terms: Some(digests::of_terms(group)),
        knee_within: group.specs.iter().find_map(|spec| match spec.kind {
            FindingKind::Knee(within) => Some(within),
            _ => None,
        }),
        has_grid: group.specs.iter().any(|spec| matches!(spec.kind, FindingKind::Grid(_))),
        charts: group.charts.clone().unwrap_or_else(|| usual_charts(group)),
    }
}
