//! Sessions of formats 1 and 2 were first recorded without steps. This works them out, once, as such a session is read.

use super::{TargetHistory, Timeline};
use crate::figures::{LoadIdentity, SegmentFigures};
use crate::record::{
    Entry, Found, Purpose, Record, Segment, SegmentEnd, SegmentKind, SegmentStop, WarningCode,
};
use std::sync::Arc;

/// Does for an entry of such a session what [`Timeline::apply`] does.
pub fn apply(timeline: &mut Timeline, mut entry: Entry) {
    let has_end = timeline.info.has_end;
    let mut step_end = None;
    if let Some(history) = entry.target.and_then(|target| timeline.targets.get_mut(target)) {
        match &mut entry.record {
            Record::Begin(segment) => {
                segment.is_fresh_file = segment.action == SegmentKind::Purge && segment.label == "fresh file";
                place_in_step(segment, history);
            }
            Record::End(end) if let Some(each) = history.segments.get(end.segment) => {
                count_due_ios(end, &each.segment);
                step_end = end_of_unplanned_step(end, &each.segment, has_end);
            }
            Record::Finding(finding) if matches!(finding.found, Found::Search { .. }) => {
                mark_trials(history, finding.block);
            }
            _ => {}
        }
    }
    let Entry { at, target, .. } = entry;
    timeline.apply(entry);
    if let Some(record) = step_end {
        timeline.apply(Entry { at, target, record });
    }
}

fn goes_on_in(earlier: &SegmentFigures, next: &Segment, history: &TargetHistory) -> bool {
    let load = |segment: &Segment| {
        let streams: Vec<_> = segment.streams.iter().map(|stream| stream.without_times()).collect();
        (LoadIdentity::of_streams(&streams, &history.info.geometry()), segment.power_state)
    };
    matches!(earlier.stop, Some(SegmentStop::Changed | SegmentStop::Stopped))
        && earlier.segment.place == next.place
        && load(&earlier.segment) == load(next)
}

fn place_in_step(segment: &mut Segment, history: &TargetHistory) {
    let is_of_a_step = |each: &&SegmentFigures| {
        let is_purge = each.segment.action == SegmentKind::Purge;
        (each.segment.action.is_measured() || is_purge) && each.segment.purpose != Purpose::ReadBack
    };
    let earlier = || history.segments.iter().rev().filter(is_of_a_step);
    if segment.place.is_none() && segment.label == "read back" {
        segment.purpose = Purpose::ReadBack;
        segment.step =
            earlier().find(|each| each.segment.changes_target()).map_or(1, |each| each.segment.step);
        return;
    }
    // The operator may have taken the dials in the middle of a plan's step.
    let before = earlier().find(|each| segment.place.is_none() || each.segment.place.is_some());
    if let Some(before) = before.filter(|before| goes_on_in(before, segment, history)) {
        segment.step = before.segment.step;
        segment.purpose = before.segment.purpose;
        return;
    }
    let last_new = history.steps.iter().rfind(|step| !step.is_read_back()).map(|step| step.first.step);
    segment.step = last_new.max(earlier().next().map(|each| each.segment.step)).unwrap_or(0) + 1;
    let has_prepared_for_it = |each: &SegmentFigures| {
        each.segment.purpose == Purpose::Precondition && each.stop != Some(SegmentStop::Changed)
    };
    segment.purpose = match &segment.place {
        _ if segment.action == SegmentKind::Warmup && segment.label == "trial of threads" => Purpose::Trial,
        Some(place) if place.precondition => Purpose::Precondition,
        None if !before.is_none_or(has_prepared_for_it) => Purpose::Dialled,
        _ => Purpose::Measure,
    };
}

/// Its warning is all that says that a rate was missed.
fn count_due_ios(end: &mut SegmentEnd, segment: &Segment) {
    let span = end.totals.span;
    let is_behind = end.warnings.iter().any(|warning| warning.code == WarningCode::BehindRate);
    for (stream, tally) in segment.streams.iter().zip(&mut end.totals.streams) {
        tally.due_ios = match stream.rate_iops() {
            Some(iops) if is_behind => (iops * (span - tally.absent).as_secs()) as u64,
            _ => tally.ios().saturating_add(tally.errors),
        };
    }
}

/// A load that no plan chose had nothing to fall short of, unless the run was given an end.
fn end_of_unplanned_step(end: &SegmentEnd, segment: &Segment, has_end: bool) -> Option<Record> {
    let is_over = end.stop == SegmentStop::Changed || (end.stop == SegmentStop::Stopped && !has_end);
    let is_unplanned =
        segment.place.is_none() && segment.purpose != Purpose::ReadBack && segment.action.is_measured();
    (is_over && is_unplanned).then_some(Record::StepEnd { step: segment.step, stop: SegmentStop::Finished })
}

fn mark_trials(history: &mut TargetHistory, block: Option<usize>) {
    for id in 0..history.segments.len() {
        let segment = &mut history.segments[id].segment;
        if block.is_some() && segment.block() == block {
            Arc::make_mut(segment).purpose = Purpose::Trial;
            history.refresh_step(id);
        }
    }
}
