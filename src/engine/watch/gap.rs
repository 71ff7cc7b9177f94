//! A watch that was stopped knows what the device did meanwhile, and not when. So each tick of the gap gets its mean.

use crate::engine::WorkerReport;
use crate::load::Operation;
use crate::record::TICK;
use crate::stats::StreamStats;

/// Takes out of a report that covers several ticks the share of the first. `None` once only one is left.
pub fn take_first_tick(report: &mut WorkerReport) -> Option<WorkerReport> {
    let end = report.at.next_multiple(TICK);
    if report.through - end < TICK {
        return None;
    }
    let share = (end - report.at).as_secs() / (report.through - report.at).as_secs();
    // Where there is under one I/O to a tick, rounding alone would put them all at the end.
    let chance = (end.0 / TICK.0) as f64 * std::f64::consts::GOLDEN_RATIO % 1.0;
    let part_of = |count: u64| (count as f64 * share + chance) as u64;
    let all = &mut report.tally;
    let mut tally =
        StreamStats { flush: all.flush.take_some(part_of(all.flush.count())), ..StreamStats::default() };
    for operation in Operation::ALL {
        let left = &mut all.operations[operation];
        let ios = part_of(left.ios());
        let bytes = left.bytes / left.ios().max(1) * ios;
        left.bytes -= bytes;
        tally.operations[operation].bytes = bytes;
        tally.operations[operation].is_count_estimated = left.is_count_estimated;
        tally.operations[operation].latency = left.latency.take_some(ios);
    }
    tally.discards = tally.operations.trim.ios();
    all.discards -= tally.discards;
    tally.depth_time.ns = all.depth_time.ns * share;
    all.depth_time.ns -= tally.depth_time.ns;
    let at = std::mem::replace(&mut report.at, end);
    Some(WorkerReport { segment: report.segment, at, through: end, tally, ..WorkerReport::default() })
}
