//! `iodyno export`.

use super::args::ExportFormat;
use super::print;
use super::sessions::find;
use crate::plan::export::{Export, SegmentToExport};
use crate::record::{SegmentKind, SegmentStop};
use crate::timeline::{Playback, tables};
use crate::units::{Nanos, text};
use anyhow::{Result, ensure};
use std::path::Path;

pub fn export(session: &Path, form: ExportFormat) -> Result<u8> {
    let timeline = Playback::open(&find(Some(session))?)?.timeline;
    ensure!(!timeline.is_watch(), "this session only watched a load, so there is none of its own to repeat");
    let history = &timeline.targets[0];
    let ran = history
        .segments
        .iter()
        .filter(|step| step.segment.action == SegmentKind::Purge || step.totals.span >= Nanos::millis(1));
    let steps = ran.map(|step| {
        let segment = &step.segment;
        let usual =
            [crate::load::describe(&segment.streams), segment.action.name().into()].contains(&segment.label);
        let counted =
            !segment.streams.is_empty() && segment.streams.iter().all(|stream| stream.amount.is_some());
        let by_amount = counted
            && step.stop == Some(SegmentStop::Finished)
            && segment
                .goal
                .bytes
                .is_some_and(|goal| step.totals.sum(|t| t.bytes()) as f64 >= goal.0 as f64 * 0.99);
        SegmentToExport {
            action: segment.action,
            label: (!usual).then(|| segment.label.clone()),
            streams: segment.streams.clone(),
            duration: step.totals.span,
            by_amount,
            power_state: segment.power_state,
        }
    });
    let export = Export {
        title: format!("As on {}: {}", history.info.name, timeline.info.title),
        provenance: text::plain(&format!(
            "What iodyno did on {}, {}.",
            tables::target(history),
            tables::date(timeline.info.started_unix_s)
        )),
        geometry: history.info.geometry(),
        size: history.info.size_bytes,
        steps: steps.collect(),
    };
    ensure!(!export.steps.is_empty(), "nothing ran in this session, so there is nothing to repeat");
    print(match form {
        ExportFormat::Plan => export.plan()?,
        ExportFormat::Fio => export.fio()?,
    })
}
