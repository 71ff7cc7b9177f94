//! `iodyno export`.

use super::args::ExportFormat;
use super::sessions::find;
use super::{print, say};
use crate::figures::SegmentFigures;
use crate::load::{Stream, protected_by, replay_in};
use crate::plan::export::watched::{self, Likeness};
use crate::plan::export::{Export, SegmentToExport};
use crate::record::{Purpose, SegmentKind, SegmentStop, StepId};
use crate::report::io_model::{self, IoModel};
use crate::stats::{StreamStats, Totals};
use crate::store::SessionReader;
use crate::timeline::{Playback, Timeline, tables};
use crate::trace::captured;
use crate::trace::iolog::IologWriter;
use crate::units::{Bytes, Nanos, text};
use anyhow::{Result, ensure};
use std::collections::HashSet;
use std::io::BufWriter;
use std::path::Path;

/// Without those that were still waiting for their delay when it ended, and with no hold on one of them.
fn streams_that_ran(step: &SegmentFigures) -> Vec<Stream> {
    let mut streams = step.segment.streams.clone();
    streams.retain(|stream| stream.delay.is_none_or(|delay| delay + Nanos::millis(1) < step.totals.span));
    for index in (0..streams.len()).rev() {
        if streams[index].hold.is_some() && protected_by(&streams, index).is_none() {
            streams.remove(index);
        }
    }
    streams
}

/// Those of a session that put a load on.
fn of_run(timeline: &Timeline) -> Export {
    let history = &timeline.targets[0];
    let read_backs = history.steps.iter().filter(|step| step.first.purpose == Purpose::ReadBack);
    let steps_read_back: HashSet<StepId> = read_backs.map(|step| step.first.step).collect();
    let ran = history
        .segments
        .iter()
        // The exported load makes its own trials, and reads back its own writes.
        .filter(|step| step.segment.purpose != Purpose::ReadBack)
        .filter(|step| step.segment.action != SegmentKind::Warmup || step.segment.purpose != Purpose::Trial)
        .filter(|step| {
            let has_done_amount =
                step.stop == Some(SegmentStop::Finished) && step.segment.goal.bytes.is_some();
            step.segment.action == SegmentKind::Purge
                || has_done_amount
                || step.totals.span >= Nanos::millis(1)
        });
    let steps = ran.map(|step| {
        let segment = &step.segment;
        let usual =
            [crate::load::describe(&segment.streams), segment.action.name().into()].contains(&segment.label);
        let counted =
            !segment.streams.is_empty() && segment.streams.iter().all(|stream| stream.amount.is_some());
        let has_moved = |goal: Bytes| step.totals.sum(StreamStats::bytes) as f64 >= goal.0 as f64 * 0.99;
        let has_played_all =
            segment.streams.iter().zip(&step.totals.streams).any(|(stream, tally)| {
                stream.replay.as_ref().is_some_and(|replay| tally.ios() >= replay.ios())
            });
        let by_amount = step.stop == Some(SegmentStop::Finished)
            && (has_played_all || (counted && segment.goal.bytes.is_some_and(has_moved)));
        let streams = streams_that_ran(step);
        let is_waiting = streams.is_empty() && !segment.streams.is_empty();
        SegmentToExport {
            action: if is_waiting { SegmentKind::Idle } else { segment.action },
            label: (!usual).then(|| segment.label.clone()),
            duration: step.totals.span,
            by_amount,
            read_back: steps_read_back.contains(&segment.step) && streams.iter().any(|stream| stream.verify),
            streams,
            is_fresh_file: segment.is_fresh_file,
            power_state: segment.power_state,
            held_iops: step.hold.held_iops(),
        }
    });
    let mut assumptions = Vec::new();
    let is_cut_replay = |step: &SegmentFigures| {
        replay_in(&step.segment.streams).is_some() && step.stop != Some(SegmentStop::Finished)
    };
    if history.measured().rev().skip(1).any(is_cut_replay) {
        let caveat = "Each step plays its trace from the start, where the run went on from the place of a pause, dial or gap.";
        say(format!("warning: {caveat}"));
        assumptions.push(caveat.into());
    }
    Export {
        assumptions,
        may_round_sizes: false,
        title: format!("As on {}: {}", history.info.name, timeline.info.title()),
        provenance: text::plain(&format!(
            "What iodyno did on {}, {}.",
            tables::target(history),
            tables::date(timeline.info.started_unix_s)
        )),
        geometry: history.info.geometry(),
        size: history.info.size_bytes,
        steps: steps.collect(),
    }
}

fn of_watch(timeline: &Timeline) -> Export {
    let history = &timeline.targets[0];
    let mut totals = Totals::default();
    for segment in history.measured() {
        totals.merge(&segment.totals);
    }
    let Likeness { streams, assumptions } =
        watched::likeness(&totals, history.workload.as_ref(), history.info.sector_bytes);
    let mut steps = Vec::new();
    if !streams.is_empty() {
        steps.push(SegmentToExport {
            action: SegmentKind::Load,
            label: None,
            streams,
            duration: totals.span,
            by_amount: false,
            is_fresh_file: false,
            read_back: false,
            power_state: None,
            held_iops: None,
        });
    }
    Export {
        title: format!("Like the load on {}", history.info.name),
        provenance: text::plain(&format!(
            "A synthetic load like the one watched on {}, {}. It assumes the following.",
            tables::target(history),
            tables::date(timeline.info.started_unix_s)
        )),
        assumptions,
        may_round_sizes: true,
        geometry: history.info.geometry(),
        size: Bytes(history.info.region.len),
        steps,
    }
}

fn print_trace(session: &SessionReader) -> Result<u8> {
    captured::ensure_any(session)?;
    for loss in captured::describe_losses(session)? {
        say(format!("warning: {loss}"));
    }
    let mut log = IologWriter::new(BufWriter::new(std::io::stdout().lock()))?;
    captured::each_io(session, |io| Ok(log.write(&io)?))?;
    log.finish()?;
    Ok(0)
}

fn print_model(session: &Path, model_of: fn(&Timeline) -> Result<IoModel>) -> Result<u8> {
    let model = model_of(&Playback::open(session)?.timeline)?;
    for caveat in model.caveats {
        say(format!("warning: {caveat}"));
    }
    print(model.text)
}

pub fn steps_of(session: &Path) -> Result<Export> {
    let timeline = Playback::open(session)?.timeline;
    let export = if timeline.is_watch() { of_watch(&timeline) } else { of_run(&timeline) };
    ensure!(!export.steps.is_empty(), "nothing ran in this session, so there is nothing to repeat");
    Ok(export)
}

pub fn export(session: &Path, form: ExportFormat) -> Result<u8> {
    let session = find(Some(session))?;
    match form {
        ExportFormat::Plan => print(steps_of(&session)?.plan()?),
        ExportFormat::Fio => {
            let export = steps_of(&session)?;
            ensure!(
                export.steps.iter().all(|step| replay_in(&step.streams).is_none()),
                "this session replayed a trace, which fio takes as a file of its own; export the watch that captured it --as trace"
            );
            print(export.fio()?)
        }
        ExportFormat::Iocost => print_model(&session, io_model::iocost),
        ExportFormat::Seastar => print_model(&session, io_model::seastar),
        ExportFormat::Trace => print_trace(&SessionReader::open(&session)?),
    }
}
