//! Adds up one target's reports into ticks, and hands them on to the segments that are open.

use super::outbox::Outbox;
use super::segment_stats::SegmentStats;
use crate::engine::WorkerReport;
use crate::record::{Record, SegmentId, SegmentKind, TICK, Tick};
use crate::units::Nanos;
use std::collections::BTreeMap;
use std::ops::Range;

/// A worker that is stuck in the kernel is waited for this long, so that a stall still shows in time.
const PATIENCE: Nanos = Nanos::millis(400);

#[derive(Default)]
pub struct Aggregator {
    /// Oldest first.
    open: Vec<SegmentStats>,
    ticks: BTreeMap<u64, Tick>,
    /// `None` until the first segment.
    next_tick: Option<u64>,
}

impl Aggregator {
    /// The segment before it ends where it begins, if that one is still open.
    pub fn open(&mut self, stats: SegmentStats) {
        let start = stats.segment.start;
        self.next_tick.get_or_insert(start.0 / TICK.0);
        if let Some(replaced) = self.open.last_mut() {
            replaced.ends_at.get_or_insert(start);
        }
        self.open.push(stats);
    }

    pub fn latest(&self) -> Option<&SegmentStats> {
        self.open.last()
    }

    pub fn latest_mut(&mut self) -> Option<&mut SegmentStats> {
        self.open.last_mut()
    }

    /// Oldest first.
    pub fn open_segments(&mut self) -> &mut [SegmentStats] {
        &mut self.open
    }

    pub fn segment(&self, id: SegmentId) -> Option<&SegmentStats> {
        self.open.iter().find(|stats| stats.segment.id == id)
    }

    /// The next instant at which a segment is known to end.
    pub fn wake(&self, now: Nanos) -> Option<Nanos> {
        self.open.iter().filter_map(SegmentStats::end).filter(|end| *end > now).min()
    }

    pub fn add_report(&mut self, report: WorkerReport) {
        let Some(stats) = self.open.iter_mut().find(|stats| stats.segment.id == report.segment) else {
            return;
        };
        // What comes too late for its tick goes in the next, and is never lost.
        let index = (report.at.0 / TICK.0).max(self.next_tick.unwrap_or(0));
        let tick = self.ticks.entry(index).or_default();
        tick.read_ios += report.tally.operations.read.ios();
        tick.write_ios += report.tally.operations.write.ios();
        tick.trim_ios += report.tally.operations.trim.ios();
        tick.bytes += report.tally.bytes();
        tick.depth_us += (report.tally.depth_time.ns / 1e3) as u64;
        tick.oldest_us = tick.oldest_us.max(report.oldest.0 / 1000);
        tick.backlog += report.backlog;
        stats.add_report(index, report);
    }

    pub fn add_host_stop(&mut self, stop: &Range<Nanos>) {
        for stats in &mut self.open {
            stats.host_stopped += stop.end - stop.start.max(stats.segment.start);
        }
    }

    /// Writes out the ticks that every worker has finished with, and gives them.
    pub fn advance(&mut self, now: Nanos, out: &mut Outbox) -> Vec<Tick> {
        let heard = self.open.iter().map(SegmentStats::heard).min().unwrap_or(now);
        let Some(first) = self.next_tick else { return Vec::new() };
        // No drive can hold up a watch's thread, and after a stop it has the whole gap still to report.
        let is_watch = self.latest().is_some_and(|stats| stats.segment.action == SegmentKind::Watch);
        let patience = if is_watch { Nanos::NEVER } else { PATIENCE };
        let last = (heard.clamp(now - patience, now).0 / TICK.0).max(first);
        let mut news = Vec::new();
        let mut ticks = Vec::new();
        for index in first..last {
            let mut tick = self.take_tick(index);
            // A worker that has not been heard from is inside an I/O.
            tick.oldest_us = tick.oldest_us.max((tick.end - heard).0 / 1000);
            out.push(tick.end, Record::Tick(tick));
            for stats in &mut self.open {
                stats.end_tick(index, out, &mut news);
            }
            ticks.push(tick);
        }
        out.push_all(now, news);
        self.next_tick = Some(last);
        ticks
    }

    fn take_tick(&mut self, index: u64) -> Tick {
        Tick { end: Nanos((index + 1) * TICK.0), ..self.ticks.remove(&index).unwrap_or_default() }
    }

    /// At the end of the run, writes out the part of a tick that is left.
    pub fn finish(&mut self, out: &mut Outbox) {
        self.ticks.retain(|_, tick| tick.ios() > 0);
        let (Some(first), Some(&last)) = (self.next_tick.take(), self.ticks.keys().next_back()) else {
            return;
        };
        for index in first..=last {
            let tick = self.take_tick(index);
            out.push(tick.end, Record::Tick(tick));
        }
    }

    /// The first segment that is over.
    pub fn finished(&self, now: Nanos) -> Option<SegmentId> {
        let finished = self.open.iter().find(|stats| stats.end().is_some_and(|end| end <= now));
        finished.map(|stats| stats.segment.id)
    }

    /// Takes out a segment, even one whose I/Os are stuck.
    pub fn close(&mut self, id: SegmentId, now: Nanos, out: &mut Outbox) -> Option<SegmentStats> {
        let index = self.open.iter().position(|stats| stats.segment.id == id)?;
        let mut stats = self.open.remove(index);
        let mut news = Vec::new();
        stats.close(stats.known_end().unwrap_or(now), out, &mut news);
        out.push_all(now, news);
        Some(stats)
    }
}
