//! `iodyno export`.

use super::args::ExportFormat;
use super::print;
use super::sessions::find;
use crate::load::{Stream, protected_by};
use crate::plan::export::{Export, SegmentToExport};
use crate::record::{SegmentKind, SegmentStop};
use crate::timeline::{Playback, SegmentHistory, tables};
use crate::units::{Nanos, text};
use anyhow::{Result, ensure};
use std::path::Path;

/// Without those that were still waiting for their delay when it ended, and with no hold on one of them.
fn streams_that_ran(step: &SegmentHistory) -> Vec<Stream> {
    let mut streams = step.segment.streams.clone();
    streams.retain(|stream| stream.delay.is_none_or(|delay| delay + Nanos::millis(1) < step.totals.span));
    for index in (0..streams.len()).rev() {
        if streams[index].hold.is_some() && protected_by(&streams, index).is_none() {
            streams.remove(index);
        }
    }
    streams
}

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
        let streams = streams_that_ran(step);
        let is_waiting = streams.is_empty() && !segment.streams.is_empty();
        SegmentToExport {
            action: if is_waiting { SegmentKind::Idle } else { segment.action },
            label: (!usual).then(|| segment.label.clone()),
            streams,
            duration: step.totals.span,
            by_amount,
            power_state: segment.power_state,
            held_iops: step.hold.held_iops(),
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
