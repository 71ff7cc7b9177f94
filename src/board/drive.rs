//! One drive of the board: its counters, its timer while it is busy, and its thermometer.

use crate::engine::{BlockProbes, CounterReader, IoTimer};
use crate::load::{Operation, Region};
use crate::record::TICK;
use crate::stats::{Histogram, Totals};
use crate::sys::hwmon::HwmonChannel;
use crate::sys::{Background, BlockDevice, CounterSource, KernelCounters};
use crate::units::{Celsius, Nanos};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Instant;

const SECONDS_KEPT: usize = 60;
/// The last second of a list may be much shorter.
const SHORTEST_STALL_S: f64 = 0.9;
const SMOOTHING: f64 = 0.1;
/// Each reading is a command to the drive.
const SENSOR_INTERVAL: Nanos = Nanos::secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriveState {
    /// It has not been here for a second yet.
    New,
    Counted,
    /// The kernel keeps no count of it.
    Uncounted,
    Gone,
}

#[derive(Clone)]
pub struct DriveRow {
    pub name: String,
    pub node: PathBuf,
    pub holds: String,
    pub state: DriveState,
    /// An earlier drive had its name, and `in_all` has what that did too.
    pub is_replacement: bool,
    /// The counts are the kernel's, as are the times that the means come from.
    pub second: Totals,
    pub in_all: Totals,

    /// The mean number of requests in flight in this second.
    pub depth: f64,
    /// Requests were in flight all through this second, and none completed.
    pub is_stalled: bool,
    /// Of the I/Os that were timed in this second.
    pub p99_ns: Option<f64>,
    /// For each second of the last minute, oldest first.
    pub iops: VecDeque<f64>,
    /// Smoothed over some seconds, so that one burst does not make it the busiest.
    pub recent_depth: f64,
    pub temperature: Option<Celsius>,
}

impl DriveRow {
    /// Those that were seen to fail, since the watch began. The counts have them too.
    pub fn failed_ios(&self) -> u64 {
        self.in_all.sum(|tally| tally.errors)
    }

    pub fn add_totals_of(&mut self, namesake: &Self) {
        self.in_all.merge(&namesake.in_all);
    }

    pub fn recent_ios(&self) -> f64 {
        self.iops.iter().sum()
    }
}

#[derive(Default)]
struct Thermometer {
    /// It may never answer, and is not asked again until it has.
    asked: Option<Background<(Option<HwmonChannel>, Option<Celsius>)>>,
    channel: Option<HwmonChannel>,
    has_none: bool,
    due: Nanos,
}

/// What a device had counted when it last had no row.
#[derive(Default)]
pub struct PastCounts {
    incarnation: Option<u64>,
    counters: KernelCounters,
}

impl PastCounts {
    pub fn of(block: &BlockDevice) -> Self {
        let counters = CounterSource::of(block).and_then(|source| source.read());
        Self { incarnation: block.incarnation(), counters: counters.unwrap_or_default() }
    }
}

pub struct WatchedDrive {
    pub block: BlockDevice,
    incarnation: Option<u64>,
    pub row: DriveRow,
    counters: Option<CounterReader>,
    timer: Option<IoTimer>,
    cannot_be_timed: bool,
    counted_until: Nanos,
    /// So far in this second.
    counted: Totals,
    timed: Histogram,
    /// At the end of the last second.
    in_flight: u64,

    thermometer: Thermometer,
    is_nvme: bool,
}

impl WatchedDrive {
    pub fn new(block: BlockDevice, now: Nanos) -> Self {
        let counters = CounterSource::of(&block).map(|source| CounterReader::new(source, now));
        let row = DriveRow {
            name: block.get("dm/name").unwrap_or_else(|| block.name()),
            node: block.node(),
            holds: String::new(),
            state: if counters.is_some() { DriveState::New } else { DriveState::Uncounted },
            is_replacement: false,
            second: Totals::default(),
            in_all: Totals::default(),
            depth: 0.0,
            is_stalled: false,
            p99_ns: None,
            iops: VecDeque::new(),
            recent_depth: 0.0,
            temperature: None,
        };
        Self {
            is_nvme: block.disk().is_nvme(),
            incarnation: block.incarnation(),
            thermometer: Thermometer { has_none: !block.disk().is_physical(), ..Thermometer::default() },
            block,
            row,
            counters,
            timer: None,
            cannot_be_timed: false,
            counted_until: now,
            counted: Totals::default(),
            timed: Histogram::default(),
            in_flight: 0,
        }
    }

    /// For a drive that came during the watch. When it did this is not known, so it is in no second's figures.
    pub fn count_since(&mut self, past: PastCounts, now: Nanos) {
        let Some(counters) = &mut self.counters else { return };
        // A device that was made anew counts from zero, as does a zram that was reset.
        let is_same = self.incarnation == past.incarnation
            && counters.counters().read.ios >= past.counters.read.ios
            && counters.counters().write.ios >= past.counters.write.ios;
        counters.rewind_to(if is_same { past.counters } else { KernelCounters::default() });
        let counted = counters.report(now, self.timer.as_ref()).tally;

        self.row.in_all.stream_mut(0).merge(&counted);
    }

    /// At the last reading.
    pub fn past_counts(&self) -> PastCounts {
        let counters = self.counters.as_ref().map(CounterReader::counters).unwrap_or_default();
        PastCounts { incarnation: self.incarnation, counters }
    }

    pub fn start_timing(&mut self, epoch: Instant, sharers: usize) {
        if self.timer.is_some() || self.cannot_be_timed {
            return;
        }
        match BlockProbes::open(&self.block, sharers) {
            Ok(mut probes) => {
                probes.set_epoch(epoch);
                self.timer =
                    Some(IoTimer::start(probes, Region::whole(self.block.size()), false, self.in_flight > 0));
            }
            Err(_) => self.cannot_be_timed = true,
        }
    }

    pub fn stop_timing(&mut self) {
        self.timer = None;
    }

    /// Says when to call it again.
    pub fn poll(&mut self, now: Nanos) -> Nanos {
        if self.timer.is_some() && now >= self.counted_until.next_multiple(TICK) {
            self.count(now);
        }
        self.timer.as_mut().map_or(Nanos::NEVER, |timer| timer.poll(now).min(now.next_multiple(TICK)))
    }

    fn count(&mut self, now: Nanos) {
        let Some(counters) = &mut self.counters else { return };
        let mut report = counters.report(now, self.timer.as_ref());
        if report.has_gone {
            self.row.state = DriveState::Gone;
            return;
        }
        self.row.state = DriveState::Counted;
        self.counted.span += now - self.counted_until;
        self.counted_until = now;
        let mut counted = report.tally.clone();

        if let Some(timer) = &mut self.timer {
            timer.complete_report(&mut report, Some(counters.in_flight()));
            counted.errors += report.tally.errors;
            for operation in Operation::ALL {
                self.timed.merge(&report.tally.operations[operation].latency);
            }
            let was_all_timed =
                report.workload.is_some_and(|heard| heard.coverage.timed == heard.coverage.counted);
            if counted.operations.write.is_count_estimated && was_all_timed && counted.errors == 0 {
                let writes = &report.tally.operations.write;
                let time = writes.latency.mean_ns().unwrap_or_default() * writes.ios() as f64;
                counted.operations.write.latency = Histogram::mean_only(writes.ios(), Nanos(time as u64));
                counted.operations.write.is_count_estimated = false;
            }
        }

        self.counted.stream_mut(0).merge(&counted);
    }

    pub fn end_second(&mut self, now: Nanos, reads_sensors: bool) {
        self.count(now);
        let row = &mut self.row;
        row.second = std::mem::take(&mut self.counted);
        row.in_all.merge(&row.second);

        row.p99_ns = std::mem::take(&mut self.timed).percentile_ns(99.0);
        let in_flight = self.counters.as_ref().map_or(0, CounterReader::in_flight);
        let stuck = in_flight.min(std::mem::replace(&mut self.in_flight, in_flight));
        let done = row.second.all();
        let seconds = row.second.span.as_secs();
        row.is_stalled = stuck > 0 && done.ios() + done.flush.count() == 0 && seconds >= SHORTEST_STALL_S;
        row.depth = row.second.depth();
        row.recent_depth += (row.depth - row.recent_depth) * SMOOTHING;
        row.iops.push_back(row.second.iops());
        row.iops.drain(..row.iops.len().saturating_sub(SECONDS_KEPT));
        if reads_sensors {
            self.read_temperature(now);
        }
    }

    fn read_temperature(&mut self, now: Nanos) {
        let thermometer = &mut self.thermometer;
        if let Some(answer) = thermometer.asked.as_ref().and_then(Background::poll) {
            (thermometer.channel, self.row.temperature) = answer.unwrap_or_default();
            thermometer.has_none = thermometer.channel.is_none();
            thermometer.asked = None;
        }
        if thermometer.has_none || now < thermometer.due {
            return;
        }
        // To ask a disk that is idle could wake it, or keep it from sleeping.
        let may_ask = self.is_nvme || self.row.second.iops() > 0.0;
        if thermometer.asked.is_some() || !may_ask {
            self.row.temperature = None;
            return;
        }
        thermometer.due = now + SENSOR_INTERVAL;
        let known = thermometer.channel.clone();
        let disk = self.block.disk();
        thermometer.asked = Some(Background::start(move || {
            let channel = known.or_else(|| HwmonChannel::all(&disk).into_iter().next());
            let degrees = channel.as_ref().and_then(HwmonChannel::read);
            Ok((channel, degrees))
        }));
    }
}
