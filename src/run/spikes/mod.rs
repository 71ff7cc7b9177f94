//! Why a target was slow, and where.
//!
//! Each [`segment`] learns what is [`usual`] for its load, and groups the I/Os that are not into bursts. [`causes`]
//! says what else was measured during each, which makes it a spike. [`position`] finds the slow parts of the drive.

mod causes;
mod position;
mod segment;
#[cfg(test)]
mod tests;
mod usual;

pub use causes::Witnesses;

use super::checks::Discernible;
use crate::engine::WorkerReport;
use crate::load::{IoKind, Region, Stream};
use crate::record::{
    CauseKind, DriveMap, Record, Segment, SegmentId, SegmentKind, SlowIo, Spike, SpikeContext, TICK, Tick,
};
use crate::units::Nanos;
use causes::CauseFinder;
use segment::{Burst, SegmentSpikes};
use std::collections::VecDeque;

/// So many spikes are recorded as they come. After that it is the worst of each such time, until there is a lull.
const SPIKE_ALLOWANCE: u64 = 200;
const SPIKE_INTERVAL: Nanos = Nanos::secs(30);
const TICKS_KEPT: usize = 1200;
const SCANS_KEPT: usize = 8;
const CONTEXT_TICKS: u64 = 20;
/// A map is recorded whole, so that is done less often as the run goes on.
const MAP_INTERVALS: (Nanos, Nanos) = (Nanos::secs(2), Nanos::secs(300));
const MAP_INTERVAL_SHARE: f64 = 1.0 / 30.0;

pub struct SpikeFinder {
    open: Vec<SegmentSpikes>,
    causes: CauseFinder,
    slow_when_watching: Option<Nanos>,
    ticks: VecDeque<Tick>,
    /// Each recorded spike moves this on, and none is recorded while it is too far ahead.
    allowance_spent_until: Nanos,
    /// The worst of those that wait for the allowance.
    held: Option<Spike>,
    /// It has the slow stretches of the segments that are over.
    map: DriveMap,
    /// When the map is next recorded. `None` while it has not changed.
    map_due: Option<Nanos>,
    pub news: Vec<Record>,
    /// The slow I/Os of each spike that the host explains, recorded or not.
    pub held_by_host: Vec<(SegmentId, u64)>,
}

impl SpikeFinder {
    pub fn new(region: Region, slow_when_watching: Option<Nanos>) -> Self {
        Self {
            slow_when_watching,
            open: Vec::new(),
            causes: CauseFinder::default(),
            ticks: VecDeque::new(),
            allowance_spent_until: Nanos::ZERO,
            held: None,
            map: DriveMap::new(region),
            map_due: None,
            news: Vec::new(),
            held_by_host: Vec::new(),
        }
    }

    /// Goes on from the map of a run that was cut off.
    pub fn resume(&mut self, map: DriveMap) {
        self.map = map;
    }

    pub fn segment_begins(&mut self, segment: &Segment) {
        let mut segment = segment.clone();
        if segment.action == SegmentKind::Watch {
            // What is watched counts as one stream.
            segment.streams.push(Stream { slow: self.slow_when_watching, ..Stream::default() });
        }
        if !segment.action.is_measured() || segment.streams.is_empty() {
            return;
        }
        let region = self.map.positions.region;
        if segment.streams.iter().any(|stream| stream.scan.is_some())
            && self.map.of_scan(segment.step).is_none()
        {
            self.map.scans.drain(..self.map.scans.len().saturating_sub(SCANS_KEPT - 1));
            self.map.scans.push((segment.step, DriveMap::new(region)));
        }
        self.open.push(SegmentSpikes::new(segment, region));
    }

    pub fn add_report(&mut self, report: &WorkerReport) {
        let Some(spikes) = self.open.iter_mut().find(|spikes| spikes.segment.id == report.segment) else {
            return;
        };
        spikes.add_report(report);
        if !report.positions.is_empty() {
            self.map.positions.add(&report.positions);
            if let Some(scan) = scan_of(&mut self.map, spikes) {
                scan.positions.add(&report.positions);
            }
            let interval = report.at.scaled(MAP_INTERVAL_SHARE).clamp(MAP_INTERVALS.0, MAP_INTERVALS.1);
            self.map_due.get_or_insert(report.at + interval - Nanos::SECOND);
        }
    }

    /// Every worker has finished with this tick.
    pub fn add_tick(&mut self, tick: Tick, witnesses: Witnesses<'_>) {
        if self.ticks.len() == TICKS_KEPT {
            self.ticks.pop_front();
        }
        self.ticks.push_back(tick);
        for index in 0..self.open.len() {
            if tick.end.0.is_multiple_of(Nanos::SECOND.0) {
                self.open[index].find_slow_parts();
            }
            for burst in self.open[index].advance(tick.end) {
                self.add_spike(index, &burst, witnesses);
            }
        }
        self.record_held(tick.end);
        if self.map_due.is_some_and(|due| tick.end >= due) {
            self.record_map();
        }
    }

    pub fn segment_ended(&mut self, id: SegmentId, witnesses: Witnesses<'_>) {
        let Some(index) = self.open.iter().position(|spikes| spikes.segment.id == id) else { return };
        for burst in self.open[index].finish() {
            self.add_spike(index, &burst, witnesses);
        }
        let ended = self.open.remove(index);
        add_stretches(&mut self.map, &ended);
    }

    /// The run is over.
    pub fn finish(&mut self) {
        self.news.extend(self.held.take().map(|spike| Record::Spike(Box::new(spike))));
        if self.map_due.is_some() {
            self.record_map();
        }
    }

    fn record_map(&mut self) {
        let mut map = self.map.clone();
        for spikes in &self.open {
            add_stretches(&mut map, spikes);
        }
        self.news.push(Record::Map(Box::new(map)));
        self.map_due = None;
    }

    fn add_spike(&mut self, index: usize, burst: &Burst, witnesses: Witnesses<'_>) {
        let spikes = &self.open[index];
        if spikes.is_backlog(burst) && causes::host(&burst.samples[0], spikes, witnesses.checks).is_none() {
            return;
        }
        let mut ios = Vec::new();
        for sample in &burst.samples {
            let io = sample.io;
            let place = (io.kind != IoKind::Flush).then_some(Region { start: io.offset, len: io.len.into() });
            ios.push(SlowIo { at: io.start, op: io.kind.name().into(), place, latency: io.latency });
        }
        let mut spike = Spike {
            segment: spikes.segment.id,
            start: burst.span.start,
            duration: burst.span.end - burst.span.start,
            slow_ios: burst.slow_ios,
            threshold: burst.samples[0].threshold,
            ios,
            causes: self.causes.find(burst, spikes, witnesses),
            context: self.context(burst, &spikes.segment, witnesses),
            is_cut: burst.is_cut,
            unlisted: 0,
            recorded_at: Nanos::ZERO,
        };
        if spike.causes.iter().any(|cause| cause.kind == CauseKind::Host) {
            self.held_by_host
                .push((spike.segment, causes::ios_held_by_host(burst, spikes, witnesses.checks)));
        }
        if let Some(earlier) = self.held.take() {
            let unlisted = earlier.unlisted + 1;
            if earlier.worst() > spike.worst() {
                spike = earlier;
            }
            spike.unlisted = unlisted;
        }
        self.held = Some(spike);
        self.record_held(burst.span.end);
    }

    fn record_held(&mut self, now: Nanos) {
        if self.allowance_spent_until < now + SPIKE_INTERVAL.scaled(SPIKE_ALLOWANCE as f64)
            && let Some(spike) = self.held.take()
        {
            self.allowance_spent_until = self.allowance_spent_until.max(now) + SPIKE_INTERVAL;
            self.news.push(Record::Spike(Box::new(spike)));
        }
    }

    /// The ticks from before its slowest I/O completed to a little after.
    fn context(&self, burst: &Burst, segment: &Segment, witnesses: Witnesses<'_>) -> SpikeContext {
        let last =
            self.ticks.partition_point(|tick| tick.end <= burst.samples[0].io.end() + TICK.scaled(5.0));
        let ticks = self
            .ticks
            .range(last.saturating_sub(CONTEXT_TICKS as usize)..last)
            .filter(|tick| tick.end > segment.start);
        let discernible = Discernible::under(&segment.streams, &witnesses.checks.facts);
        let mut context = SpikeContext::default();
        for tick in ticks {
            if context.ios.is_empty() {
                context.start = tick.end - TICK;
            }
            context.ios.push(tick.ios());
            // The kernel is read just after each tick.
            let middle = tick.end - TICK.scaled(0.5);
            if let Some(foreign) = witnesses.checks.traffic.foreign(middle..middle + Nanos(1), &discernible) {
                context.foreign_bytes.resize(context.ios.len() - 1, 0);
                context.foreign_bytes.push(foreign.bytes().0);
            }
        }
        context
    }
}

fn scan_of<'a>(map: &'a mut DriveMap, spikes: &SegmentSpikes) -> Option<&'a mut DriveMap> {
    map.scans.iter_mut().find(|(step, _)| *step == spikes.segment.step).map(|(_, scan)| scan)
}

/// A later finding for the same place replaces the earlier.
fn add_stretches(map: &mut DriveMap, spikes: &SegmentSpikes) {
    for stretch in spikes.stretches() {
        map.slow.retain(|earlier| !earlier.region.overlaps(stretch.region));
        map.slow.push(*stretch);
    }
    map.slow.sort_by_key(|stretch| stretch.region.start);
    if let Some(scan) = scan_of(map, spikes) {
        add_stretches(scan, spikes);
    }
}
