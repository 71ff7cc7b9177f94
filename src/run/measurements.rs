//! All that is measured of one target. It takes the workers' reports and the sensors' readings, and gives each to
//! the parts that need it. It decides nothing about the run.

use super::aggregator::Aggregator;
use super::checks::Checks;
use super::outbox::Outbox;
use super::segment_stats::SegmentStats;
use super::sensors::{SensorSample, Sensors};
use super::spikes::{SpikeFinder, Witnesses};
use super::thread_log::ThreadLog;
use super::watch_log::WatchLog;
use super::watchdog::Watchdog;
use crate::engine::WorkerReport;
use crate::load::Region;
use crate::plan::StepGroup;
use crate::record::{EventKind, Record, SegmentId, SegmentKind, Tick, Warning};
use crate::stats::{Gauge, Gauges};
use crate::sys::KernelCounters;
use crate::telemetry::{MeterFailure, SharedReading};
use crate::units::Nanos;
use std::ops::Range;

/// The time that every worker has finished with since the last look.
#[derive(Default)]
pub struct TimePassed {
    pub ticks: Vec<Tick>,
    pub has_ended_second: bool,
}

pub struct Measurements {
    pub aggregator: Aggregator,
    pub sensors: Sensors,
    pub checks: Checks,
    pub watchdog: Watchdog,
    pub spikes: SpikeFinder,
    watch_log: WatchLog,
    thread_log: ThreadLog,
    power_read_at: Option<Nanos>,
}

impl Measurements {
    pub fn new(sensors: Sensors, checks: Checks, region: Region, slow_when_watching: Option<Nanos>) -> Self {
        Self {
            aggregator: Aggregator::default(),
            sensors,
            checks,
            watchdog: Watchdog::default(),
            spikes: SpikeFinder::new(region, slow_when_watching),
            watch_log: WatchLog::default(),
            thread_log: ThreadLog::default(),
            power_read_at: None,
        }
    }

    /// `kernel` was read before the segment's first I/O. `group` is the part of the plan that is in hand.
    pub fn segment_begins(
        &mut self,
        mut stats: SegmentStats,
        kernel: Option<KernelCounters>,
        group: Option<&StepGroup>,
    ) {
        stats.meter.interval = self.sensors.polling.meter_interval();
        if stats.step_elapsed > Nanos::ZERO {
            stats.meter.go_on_from(self.power_read_at);
        }
        let is_unprepared = group.is_some_and(StepGroup::is_unprepared);
        self.checks.segment_begins(&stats.segment, kernel, &self.sensors.log, is_unprepared);
        self.spikes.segment_begins(&stats.segment);
        self.watchdog.segment_begins();
        self.sensors.segment_begins(stats.segment.action, group.is_some_and(|group| group.telemetry_off));
        self.aggregator.open(stats);
    }

    pub fn add_report(&mut self, mut report: WorkerReport, out: &mut Outbox) {
        self.watch_log.take_from(&mut report, out);
        let Some(stats) = self.aggregator.segment(report.segment) else { return };
        self.thread_log.take_from(&mut report, &stats.segment, out);
        let tally = &report.tally;
        // The flushes that are watched may be a neighbouring partition's. A device's own count as writes too.
        let flushes = if stats.segment.action == SegmentKind::Watch { 0 } else { tally.flush.count() };
        if tally.ios() + tally.errors + flushes + tally.discards > 0 {
            self.watchdog.io_completed();
        }
        self.checks.add_report(&report, stats.segment.streams.get(report.stream));
        self.spikes.add_report(&report);
        self.aggregator.add_report(report);
    }

    pub fn add_shared_reading(&mut self, now: Nanos, reading: &SharedReading, out: &mut Outbox) {
        match reading {
            SharedReading::Power(watts) => {
                self.sensors.log.take_power(now, watts);
                if watts.is_ok() {
                    self.power_read_at = Some(now);
                }
                let Some(stats) = self.aggregator.latest_mut() else { return };
                stats.meter.has_failed |= watts.is_err();
                // What it prints before its first reading is a heading.
                let is_no_number =
                    matches!(watts, Err(MeterFailure::NotWatts(_) | MeterFailure::SensorUnreadable));
                if is_no_number && self.power_read_at.is_some() {
                    stats.meter.spoil_at(now);
                }
                let power_w = watts
                    .as_ref()
                    .map(|watts| Gauge::weighted(watts.0, stats.meter.read_at(now)))
                    .unwrap_or_default();
                self.add_gauges(now, &Gauges { power_w, ..Gauges::default() });
            }
            SharedReading::Host(gauges) => self.add_gauges(now, gauges),
            SharedReading::Busiest(processes) => out.push(now, Record::Busiest(processes.clone())),
        }
    }

    /// The next reading that the drive's sensors have ready.
    pub fn poll_sensors(&mut self, now: Nanos) -> Option<SensorSample> {
        let segment_start = self.aggregator.latest().map_or(Nanos::ZERO, |stats| stats.segment.start);
        let sample = self.sensors.poll(now, segment_start)?;
        self.add_gauges(now, &sample.gauges);
        if sample.has_power {
            self.power_read_at = Some(now);
        }
        if let Some(stats) = self.aggregator.latest_mut() {
            if sample.has_power {
                stats.meter.read_at(now);
            }
            if self.sensors.log.heat_since(segment_start).is_some() {
                stats.hot_since.get_or_insert(now);
            }
        }
        Some(sample)
    }

    fn add_gauges(&mut self, now: Nanos, gauges: &Gauges) {
        if let Some(stats) = self.aggregator.latest_mut() {
            stats.add_gauges(now, gauges);
        }
    }

    /// How long an I/O of the latest segment takes at present. It is `NEVER` where that is unknown, or in a stall.
    pub fn io_time(&self) -> Nanos {
        if self.watchdog.seems_stalled() {
            return Nanos::NEVER;
        }
        self.aggregator.latest().map_or(Nanos::ZERO, SegmentStats::io_time)
    }

    /// iodyno did not run for this time.
    pub fn add_host_stop(&mut self, stop: &Range<Nanos>) {
        self.aggregator.add_host_stop(stop);
        self.checks.host.add_stop(stop.clone());
    }

    /// The recording was synced to the drive under test in this time.
    pub fn add_recording_sync(&mut self, sync: &Range<Nanos>, out: &mut Outbox) {
        if !self.aggregator.latest().is_some_and(|stats| stats.segment.action.is_measured()) {
            return;
        }
        self.checks.host.add_sync(sync.clone());
        let time = sync.end - sync.start;
        let message = format!("the recording was synced to the drive under test, which took {time}");
        out.note(sync.start, EventKind::Info, message);
    }

    /// Records the ticks, seconds and minutes that are complete.
    pub fn advance(&mut self, now: Nanos, out: &mut Outbox) -> TimePassed {
        let first_new = out.records.len();
        let ticks = self.aggregator.advance(now, out);
        let Some(last_tick) = ticks.last() else { return TimePassed::default() };
        let has_ended_second =
            out.records[first_new..].iter().any(|(_, record)| matches!(record, Record::Second(_)));
        self.sensors.log.notice_silence(now);
        if let Some(stats) = self.aggregator.latest_mut() {
            stats.meter.has_failed |= self.sensors.log.is_power_missing();
        }
        if let Some(event) = self.watchdog.weigh_tick(last_tick) {
            out.push(now, event);
        }
        self.checks.read_traffic(now, last_tick.end, self.aggregator.latest().map(|stats| &stats.segment));
        for tick in &ticks {
            self.spikes.add_tick(*tick, Witnesses { checks: &self.checks, sensors: &self.sensors });
        }
        self.take_spikes(now, out);
        TimePassed { ticks, has_ended_second }
    }

    /// The latest segment's warnings, if they have changed.
    pub fn review(&mut self) -> Option<Vec<Warning>> {
        self.checks.review(self.aggregator.latest()?, &self.sensors.log)
    }

    pub fn close_segment(
        &mut self,
        id: SegmentId,
        now: Nanos,
        out: &mut Outbox,
    ) -> Option<(SegmentStats, Vec<Warning>)> {
        let stats = self.aggregator.close(id, now, out)?;
        // While another segment runs, our own count is behind the kernel's.
        if self.aggregator.latest().is_none() && stats.job_ends().is_some() {
            self.checks.read_traffic(now, now, Some(&stats.segment));
        }
        self.spikes.segment_ended(id, Witnesses { checks: &self.checks, sensors: &self.sensors });
        self.take_spikes(now, out);
        let warnings = self.checks.segment_ended(&stats, &self.sensors.log);
        Some((stats, warnings))
    }

    /// Records what is left when the run ends.
    pub fn finish(&mut self, now: Nanos, out: &mut Outbox) {
        self.spikes.finish();
        self.take_spikes(now, out);
        self.aggregator.finish(out);
    }

    fn take_spikes(&mut self, now: Nanos, out: &mut Outbox) {
        for (segment, count) in self.spikes.held_by_host.drain(..) {
            self.checks.add_ios_held_by_host(segment, count);
        }
        out.push_all(now, std::mem::take(&mut self.spikes.news));
    }
}
