//! Whether a step that prepares the drive, or checks its data, has ended with some of that work left.

use super::findings::SegmentResult;
use super::{FinishedStep, Step};
use crate::load::{Geometry, Operation, Stream, WorkAmount};
use crate::record::{Purpose, SegmentKind, SegmentStop, TICK};
use crate::units::{Bytes, Nanos};

fn has_done_amount(stream: &Stream, place: usize, segments: &[SegmentResult], geometry: &Geometry) -> bool {
    let Some(Bytes(asked_bytes)) = stream.amount_bytes(geometry) else { return true };
    let mut bytes = 0;
    let mut ios = 0;
    for segment in segments {
        for (operation, stats) in segment.figures.totals.streams[place].operations.iter() {
            // A writer's reading back is no part of its amount.
            if operation != Operation::Read || stream.reads() {
                bytes += stats.bytes;
                ios += stats.ios();
            }
        }
    }
    // Each thread's share of the bytes is rounded to its blocks.
    let rounding = stream.blocks().max().unwrap_or(stream.block).0 * u64::from(stream.threads);
    match stream.amount {
        Some(WorkAmount::Ios(asked_ios)) => ios >= asked_ios,
        Some(WorkAmount::Passes(_)) if stream.spare.is_none() => bytes >= asked_bytes,
        _ => bytes + rounding > asked_bytes,
    }
}

fn own_time(step: &Step, stream: &Stream) -> Option<Nanos> {
    stream.duration.or(step.duration.map(|time| time - stream.delay.unwrap_or_default()))
}

fn time_run(place: usize, segments: &[SegmentResult]) -> Nanos {
    let mut time = Nanos::ZERO;
    for segment in segments {
        time += segment.figures.totals.over_own_time(place).span;
    }
    time
}

pub fn has_left_work(finished: &FinishedStep, segments: &[SegmentResult], geometry: &Geometry) -> bool {
    let FinishedStep { step, purpose, stop, .. } = finished;
    if stop.is_cut_short() {
        return false;
    }
    // A load that is to settle needs no more of its amount once it has.
    let prepares =
        step.action == SegmentKind::Fill || (*purpose == Purpose::Precondition && !step.until_steady);
    if prepares && *stop == SegmentStop::Backlog {
        return true;
    }
    let has_other_end = step.duration.is_some() || step.ends_with_first || *stop != SegmentStop::Finished;
    for (place, stream) in step.streams.iter().enumerate() {
        let only_checks = stream.verify && !stream.changes_target();
        let may_have_ended_early = has_other_end || stream.duration.is_some();
        if !(prepares || only_checks) || !may_have_ended_early {
            continue;
        }
        let cap = own_time(step, stream).filter(|_| step.is_of_fio);
        let has_reached_cap = cap.is_some_and(|cap| time_run(place, segments) + TICK >= cap);
        let is_whole = match stream.amount {
            Some(_) => has_reached_cap || has_done_amount(stream, place, segments, geometry),
            // Steady state is an end that it asked for, which another job's end is not.
            None => {
                has_reached_cap || cap.is_none() || (*stop != SegmentStop::Finished && !step.ends_with_first)
            }
        };
        if !is_whole {
            return true;
        }
    }
    false
}
