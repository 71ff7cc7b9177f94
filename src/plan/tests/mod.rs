//! What the tests of plans share.

mod methods;
mod readers;

use super::*;
use crate::load::{Stream, WorkAmount};
use crate::nvme::pages::PowerState;
use crate::record::SegmentKind;
use crate::testing::geometry;
use crate::units::Bytes;

fn fit(sector_bytes: u64, cores: u32) -> FitContext {
    let geometry = geometry(Bytes::gib(1024), sector_bytes);
    FitContext {
        mapping_unit: Bytes::kib(4),
        geometry,
        thread_per_io: false,
        cores: Some(cores),
        shorten: 1.0,
        skip_precondition: false,
        fill_unwritten: false,
        allows_writes: true,
        target: FitTarget::ExistingFile,
        has_cache_setting: true,
        power_states: vec![PowerState { rated_w: None, operational: true, exit_latency_us: 0 }],
    }
}

/// Each step in words.
fn outline(plan: &Plan) -> Vec<String> {
    let words = |step: &Step| match (step.action, step.streams.first().and_then(|stream| stream.amount)) {
        (SegmentKind::Fill, Some(WorkAmount::Passes(passes))) => {
            format!("fill {} x{passes}", step.streams[0].shape())
        }
        (SegmentKind::Load, _) if step.until_steady => "settle".into(),
        (SegmentKind::Load, _) => step
            .streams
            .iter()
            .map(Stream::describe)
            .chain(step.duration.map(|time| format!("for {time}")))
            .collect::<Vec<_>>()
            .join(", "),
        (action, _) => action.name().into(),
    };
    plan.steps().map(words).collect()
}
